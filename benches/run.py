#!/usr/bin/env python3
"""Prints every ratio of docs/performance.md. A job must give the same rows in offcenter, DuckDB and Polars."""

from __future__ import annotations

import argparse
import os
import re
from pathlib import Path

import chart
import corpus
import folder
import scale
from bench import Race, bench
from common import REPOSITORY, table
from functions import FUNCTIONS
from jobs import JOBS, Job
from shapes import SHAPES, TRANSFORMATIONS

WIDTH = {"transformations": TRANSFORMATIONS, "shapes": SHAPES, "functions": FUNCTIONS}
SECTIONS = ["jobs", *WIDTH, "scale", "folder", "corpus"]


def races(jobs: dict[str, Job], rows: int, repeats: int, only: str) -> dict[str, Race]:
    found = {}
    with bench(rows) as root:
        print(f"{rows:,} rows, {len(os.sched_getaffinity(0))} cores, {root.ask('versions')}\n")
        add = table("job", "offcenter", "its memory", "DuckDB", "Polars", "faster peer / offcenter")
        for name in filter(re.compile(only).search, jobs):
            found[name] = race = root.race(name, jobs[name], repeats)
            peers = [f"{race.peers[it]:.3f} s" if it in race.peers else "" for it in ("duckdb", "polars")]
            ratio = f"{race.ratio():.2f}" if race.peers else ""
            add(name, f"{race.own.seconds:.3f} s", f"{race.own.megabytes:.0f} MB", *peers, ratio)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=SECTIONS, metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--rows", type=int, default=2_000_000, help="for jobs; scale has ten times, the rest half")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", default="", metavar="REGEX", help="for the names of jobs")
    parser.add_argument("--exports", type=Path, default=REPOSITORY.parent / "shared" / "corpus")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draws the jobs' ratios as SVG")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    fewer = min(given.repeats, 2)
    for section in given.sections:
        print(f"\n## {section}\n", flush=True)
        if section == "jobs":
            found = races(JOBS, given.rows, given.repeats, given.only)
            if given.chart:
                given.chart.write_text(chart.bars({name: race.ratio() for name, race in found.items()}))
        elif section in WIDTH:
            races(WIDTH[section], given.rows // 2, fewer, given.only)
        elif section == "scale":
            scale.report(given.rows, fewer)
        elif section == "folder":
            folder.report(given.exports.resolve(), fewer)
        else:
            corpus.report(given.exports.resolve(), given.rows // 2)


if __name__ == "__main__":
    main()
