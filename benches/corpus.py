"""The largest runnable mappings among real exports, each on rows from `offcenter sample`."""

from __future__ import annotations

import json
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import Measure, binary, measure, scratch, table

MAPPINGS = 20
# A mapping gets fewer rows where its sources, Lookups and targets would hold more cells than this.
MOST_CELLS = 100_000_000
# Or where a pilot on a hundredth of the rows says that it would take longer than this.
MOST_SECONDS = 15


@dataclass(frozen=True)
class Trial:
    name: str
    rows: int
    read: int
    written: int
    cost: Measure

    def speed(self) -> float:
        return (self.read + self.written) / self.cost.seconds


def ask(*arguments: str | Path) -> dict[str, Any]:
    done = subprocess.run([binary(), *arguments, "--format=json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return dict(json.loads(done.stdout))


def largest(exports: Path) -> list[dict[str, Any]]:
    """By the audit's complexity. Of mappings that give the same data, only the first counts."""
    with scratch() as directory:
        audit = ask("audit", exports, "--out", directory)
    repeats = {number for it in audit["duplicates"] if it["same_data"] for number in it["mappings"][1:]}
    runnable = [it for number, it in enumerate(audit["mappings"]) if it["runnable"] and number not in repeats]
    return sorted(runnable, key=lambda it: -it["complexity"])[:MAPPINGS]


def widths(nodes: list[dict[str, Any]]) -> dict[str, int]:
    """By instance, the columns that it moves: those that are linked, and a Lookup's keys."""
    senders = {sender for node in nodes for port in node["ports"] for sender in port["from"]}

    def is_moved(node: dict[str, Any], port: dict[str, Any]) -> bool:
        is_sent, kind = f"{node['name']}.{port['name']}" in senders, port["settings"].get("port type", "")
        if node["kind"] == "Lookup":
            is_key = port["name"] in node["settings"].get("Lookup condition", "").split()
            return "LOOKUP" in kind and (is_sent or is_key or "RETURN" in kind)
        return bool(port["from"]) if node["kind"] == "Target" else is_sent

    return {node["name"]: sum(is_moved(node, port) for port in node["ports"]) for node in nodes}


def trial(mapping: dict[str, Any], rows: int) -> Trial:
    job = [mapping["place"].rsplit(":", 2)[0], f"--mapping={mapping['folder']}/{mapping['name']}"]
    nodes = ask("plan", *job)["plans"][0]["nodes"]
    columns = sum(len(node["ports"]) for node in nodes if node["kind"] in ("Source", "Lookup", "Target"))
    rows = min(rows, MOST_CELLS // columns // 1000 * 1000)
    pilot = timed(mapping["name"], job, nodes, max(rows // 100, 1))
    rows = min(rows, max(pilot.rows, int(pilot.rows * MOST_SECONDS / pilot.cost.seconds)))
    try:
        return timed(mapping["name"], job, nodes, rows)
    except subprocess.CalledProcessError as error:
        # It timed out, so its time grows faster than its rows.
        assert error.returncode == 137, error
        return pilot


def timed(name: str, job: list[str], nodes: list[dict[str, Any]], rows: int) -> Trial:
    with scratch() as directory:
        inputs = ask("sample", *job, f"--rows={rows}", "--out", directory)["inputs"]
        run: list[str | Path] = ["timeout", "-s9", "--foreground", str(2 * MOST_SECONDS), binary(), "run"]
        cost, printed = measure([*run, "--skip-commands", "--format=json"], Path(directory))
    session, width = json.loads(printed)["sessions"][0], widths(nodes)

    def cells(*roles: str) -> int:
        return sum((it["rows"] + it["rejected"]) * width[it["instance"]] for role in roles for it in session[role])

    return Trial(name, max(it["rows"] for it in inputs), cells("sources", "lookups"), cells("targets"), cost)


def report(exports: Path, rows: int) -> None:
    trials = [trial(mapping, rows) for mapping in largest(exports)]
    median = statistics.median(it.speed() for it in trials)
    add = table(
        "mapping", "rows", "cells read", "cells written", "time", "memory", "million cells / s", "of the median"
    )
    for it in trials:
        counts = (f"{count:,}" for count in (it.rows, it.read, it.written))
        share = f"{it.speed() / median:.2f}" + (" (slow)" if it.speed() < median / 4 else "")
        add(
            it.name,
            *counts,
            f"{it.cost.seconds:.2f} s",
            f"{it.cost.megabytes:.0f} MB",
            f"{it.speed() / 1e6:.1f}",
            share,
        )
    print(f"\nThe median is {median / 1e6:.1f} million cells a second. Slow is under a quarter of it.")
