"""The headline jobs on ten times the rows and on one thread, and a sort under a memory limit."""

from __future__ import annotations

import math
from dataclasses import replace

from bench import bench
from common import table
from jobs import JOBS

NAMES = ["cleanse", "lookup", "aggregate", "sort", "running", "join", "precision"]


def report(rows: int, repeats: int) -> None:
    add = table("job", f"time per row, {10 * rows:,} / {rows:,}", "memory at the larger", "one thread / two")
    with bench(rows) as small, bench(10 * rows) as large:
        for name in NAMES:
            small.prepare(JOBS[name])
            large.prepare(JOBS[name])
            rounds = [
                (small.run(["--threads=1"]), small.run(["--threads=2"]), large.run(["--threads=2"]))
                for _ in range(repeats)
            ]
            one, two, more = (min(it) for it in zip(*rounds, strict=True))
            growth, gain = more.seconds / two.seconds / 10, one.seconds / two.seconds
            add(name, f"{growth:.2f}", f"{more.megabytes:.0f} MB", f"{gain:.2f}")
        limit = large.file("orders").stat().st_size // 10
        race = large.race("sort", replace(JOBS["sort"], polars=None), 1, limit)
    seconds = race.peers["duckdb"]
    peer = "runs out of memory" if math.isinf(seconds) else f"takes {seconds:.1f} s, a ratio of {race.ratio():.2f}"
    print(
        f"\nUnder a limit of {limit / 2**20:.0f} MB, the larger sort takes {race.own.seconds:.1f} s and"
        f" {race.own.megabytes:.0f} MB. DuckDB {peer}."
    )
