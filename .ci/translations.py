"""Verifies the samples, the golden cases and one real workflow on Spark or dbt."""

from __future__ import annotations

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

SHARED, SAMPLES = Path("../shared"), Path("samples")
#: A name, the arguments of `verify`, and a part of the reason if it must be refused.
Case = tuple[str, list[str], str]


def samples() -> Iterator[Case]:
    def root(name: str) -> list[str]:
        return [f"--root={SAMPLES / name}"]

    yield "split-by-group", root("split-by-group"), ""
    yield "files-per-department", root("files-per-department"), ""
    yield "slowly-changing-dimension", root("slowly-changing-dimension"), ""
    for name in ("before", "after"):
        yield name, [str(SAMPLES / f"before-and-after/{name}.xml"), *root("before-and-after")], ""
    yield "transaction-control", root("transaction-control"), "commit points"
    yield "looping-workflows", root("looping-workflows"), "pmcmd"
    yield "COMPTIME", [str(SHARED / "corpus/HHS+Informatica/COMPTIME"), "--workflow=wf_COMPTIME", "--sample"], ""


def golden(scratch: Path) -> Iterator[Case]:
    for folder in sorted(it.parent.resolve() for it in SHARED.glob("golden/*/case.json")):
        case, root = json.loads((folder / "case.json").read_text("utf-8")), scratch / folder.name
        (root / "tables").mkdir(parents=True)
        for table, file in case.get("tables", {}).items():
            shutil.copyfile(folder / file, root / f"tables/{table}.csv")
        given = {"source": {name: folder / file for name, file in case.get("sources", {}).items()}}
        given |= {"target": {name: root / name for name in case.get("targets", {})}}
        given |= {"param": case.get("params", {}), "set": case.get("set", {}), "connection": {"*": "csv:tables"}}
        plain = (
            case["run"] | {"root": root, "source-dir": folder / "in"} | ({"now": case["now"]} if "now" in case else {})
        )
        options = [f"--{flag}={key}={value}" for flag, pairs in given.items() for key, value in pairs.items()]
        yield folder.name, [str(folder / "export"), *options, *(f"--{key}={it}" for key, it in plain.items())], ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options, such as --engine, go to `verify`.")
    parser.add_argument("--golden", type=int, metavar="N", help="takes a seeded N of the golden cases")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of names")
    given, more = parser.parse_known_args()
    wrong = 0
    with tempfile.TemporaryDirectory() as scratch:
        real = list(golden(Path(scratch)))
        chosen = real if given.golden is None else random.Random(1).sample(real, given.golden)
        cases = [case for case in [*samples(), *chosen] if any(part in case[0] for part in given.only)]
        for name, arguments, reason in cases:
            start = time.monotonic()
            done = subprocess.run(
                [os.environ["OFFCENTER"], "verify", *arguments, *more], capture_output=True, text=True
            )
            refused = done.stdout.endswith("refused\n") and reason in done.stdout
            right = refused if reason else done.returncode == 0 and ": the same " in done.stdout
            wrong += not right
            said = done.stdout.splitlines()[-1] if right else f"WRONG\n{done.stdout}{done.stderr}"
            print(f"{name} ({time.monotonic() - start:.0f} s): {said}", flush=True)
    print(f"{len(cases) - wrong} of {len(cases)} as expected")
    return int(wrong > 0 or not cases)


if __name__ == "__main__":
    sys.exit(main())
