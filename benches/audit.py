"""Times `offcenter audit` on a directory of exports against importing it. Exits 1 if it misses its bar."""

from __future__ import annotations

import argparse
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

from common import REPOSITORY, binary, scratch

BAR = 2.0


def timed(command: list[str | Path], root: str) -> tuple[float, float, str]:
    """Wall and processor seconds, and the messages."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    messages = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False).stderr
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, messages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", nargs="?", type=Path, default=REPOSITORY.parent / "shared" / "corpus")
    exports, offcenter = parser.parse_args().exports.resolve(), binary()
    imports, audits = [], []
    with scratch() as root:
        for _ in range(int(os.environ.get("RUNS", "9"))):
            # A run that names no mapping of the exports stops as soon as they are imported.
            imports.append(timed([offcenter, "run", exports, "--mapping", "none"], root))
            audits.append(timed([offcenter, "audit", exports, "--out", "audit"], root))
    assert "no mapping named none" in imports[0][2] and "index.html" in audits[0][2], imports[0][2] + audits[0][2]
    ratios = []
    for name, times in {
        "wall": [min(run[0] for run in runs) for runs in (imports, audits)],
        "processor": [min(run[1] for run in runs) for runs in (imports, audits)],
    }.items():
        ratios.append(times[1] / times[0])
        print(f"{name:10} import {times[0]:.3f} s, audit {times[1]:.3f} s, ratio {ratios[-1]:.2f} (at most {BAR})")
    return int(ratios[0] > BAR)


if __name__ == "__main__":
    sys.exit(main())
