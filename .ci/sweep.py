"""Samples and runs each distinct mapping, session and workflow of a corpus that PowerCenter marks valid."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Java, a stored procedure or an outside application; or an export that is incomplete, or invalid to PowerCenter.
FOREIGN = {"unsupported-java", "unsupported-stored-procedure", "unsupported-application"}
UNUSABLE = {"invalid-mapping", "missing-object"}
LEAST_RUN, LEAST_WRITTEN = 0.95, 0.85


@dataclass(frozen=True)
class Job:
    kind: str
    name: str
    file: Path
    project: Path
    codes: frozenset[str]

    def __str__(self) -> str:
        return f"{self.file} --{self.kind} {self.name}"


def offcenter(*arguments: str | Path) -> dict[str, Any]:
    """Its report, or what it said in place of one."""
    command = [os.environ["OFFCENTER"], *arguments, "--format=json"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    except subprocess.TimeoutExpired:
        return {"refusal": "timed out"}
    return dict(json.loads(done.stdout)) if done.stdout else {"refusal": done.stderr}


def jobs(corpus: Path, kinds: list[str]) -> list[Job]:
    """`check` lists an object once, however many exports of a project repeat it."""
    found = []
    for project in sorted(path for path in corpus.iterdir() if path.is_dir()):
        report = offcenter("check", project)
        for kind in kinds:
            for it in report[f"{kind}s"]:
                codes = frozenset(problem["code"] for problem in it["problems"])
                found.append(Job(kind, f"{it['folder']}/{it['name']}", Path(it["file"]), project, codes))
    return found


def sample(job: Job, scratch: str) -> tuple[Path, Path, dict[str, Any]]:
    """The job's own file decides among versions, and its project supplies what that file lacks."""
    for number, exports in enumerate((job.file, job.project)):
        root = Path(scratch, str(number))
        report = offcenter("sample", exports, f"--{job.kind}={job.name}", "--out", root)
        if "[missing-object]" not in str(report):
            break
    return exports, root, report


def sweep(job: Job) -> Counter[str]:
    if job.codes & (FOREIGN | UNUSABLE):
        return Counter({"left out": 1})
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        exports, root, report = sample(job, scratch)
        if "refusal" not in report:
            report = offcenter("run", exports, f"--{job.kind}={job.name}", "--root", root, "--skip-commands")
    sessions = report.get("sessions", [])
    errors = [it["error"] for it in sessions if it["error"]] + report.get("errors", [report.get("refusal")])
    if any(f"[{code}]" in error for code in FOREIGN | UNUSABLE for error in errors):
        return Counter({"left out": 1})
    succeeded = report.get("status") == "succeeded"
    aborted = any(error.startswith("[aborted]") for error in errors) and all(
        error.startswith(("[aborted]", "[task-failed]")) for error in errors
    )
    rows = [target["rows"] for it in sessions if not it["error"] for target in it["targets"]]
    if not (succeeded and all(rows)) or time.monotonic() - start > 5:
        why = " ".join(str(errors[0]).split())[:400] if errors else f"targets got {rows} rows"
        print(f"{job} ({time.monotonic() - start:.0f} s): {why}", flush=True)
    return Counter(
        {
            "counted": 1,
            "run": succeeded or aborted,
            "write rows": succeeded and any(rows),
            "targets": sum(len(it["targets"]) for it in sessions),
            "targets with rows": sum(map(bool, rows)),
        }
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--kinds", nargs="+", default=["mapping", "session", "workflow"])
    parser.add_argument("--only", default="", help="a part of the file's or the job's name")
    options = parser.parse_args()
    chosen = [job for job in jobs(options.corpus, options.kinds) if options.only in str(job)]
    totals: dict[str, Counter[str]] = {kind: Counter() for kind in options.kinds}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for job, counts in zip(chosen, pool.map(sweep, chosen), strict=True):
            totals[job.kind].update(counts)
    columns = ["left out", "counted", "run", "write rows", "targets", "targets with rows"]
    print("| | " + " | ".join(columns) + " |\n|---|" + "---:|" * len(columns))
    for kind, counts in totals.items():
        print(f"| {kind}s | " + " | ".join(str(counts[column]) for column in columns) + " |")
    return any(
        not it["counted"] or it["run"] < LEAST_RUN * it["counted"] or it["write rows"] < LEAST_WRITTEN * it["counted"]
        for it in totals.values()
    )


if __name__ == "__main__":
    sys.exit(main())
