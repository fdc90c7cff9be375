"""The commands that read exports, on 100 MB of real ones, and the README's sample."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import time
from pathlib import Path

from common import binary, measure, python_with, scratch, table

MEGABYTES = 100
# It prints its time without its start-up. A file that it cannot parse still counts.
PCPARSE = """
import contextlib, pathlib, time, pcparse
start = time.perf_counter()
for path in pathlib.Path("old").iterdir():
    with contextlib.suppress(Exception):
        pcparse.parse_file(path)
print(time.perf_counter() - start)
"""


def fill(root: Path, exports: Path) -> int:
    """Copies of the exports under new folder names, twice over: each file of `new` has other version numbers."""
    files = sorted(path for path in exports.glob("*/**/*") if path.is_file())
    size = copy = 0
    while size < MEGABYTES * 10**6:
        number, path = copy // len(files), files[copy % len(files)]
        names = rb'((?:<FOLDER\s[^>]*?\bNAME|\bFOLDERNAME)\s*=\s*")'
        text = re.sub(names, rb"\1c%d_" % number, path.read_bytes())
        for side, content in ("old", text), ("new", re.sub(rb'(VERSIONNUMBER\s*=\s*")', rb"\g<1>1", text)):
            (root / side).mkdir(exist_ok=True)
            (root / side / f"{copy}.xml").write_bytes(content)
        size, copy = size + len(text), copy + 1
    return size


def report(exports: Path, repeats: int) -> None:
    offcenter, python = binary(), python_with("pcparse")
    with scratch() as directory:
        root = Path(directory)
        size = fill(root, exports)
        listed = json.loads(measure([offcenter, "check", "old", "--format=json"], root, 1)[1])
        runnable = [it for it in listed["mappings"] if it["runnable"]]
        name = next(f"{it['folder']}/{it['name']}" for it in runnable)
        parsing = min(float(measure([python, "-c", PCPARSE], root)[1]) for _ in range(repeats))
        print(f"{size / 1e6:.0f} MB, {len(listed['mappings'])} mappings; pcparse parses them in {parsing:.2f} s\n")
        add = table("command", "time", "pcparse / offcenter")
        for status, *command in [
            (1, "check", "old"),
            (0, "plan", "old"),
            (0, "diff", "old", "new"),
            (0, "lineage", "old"),
            (0, "audit", "old", "--out=out"),
            (0, "translate", "old", f"--mapping={name}", "--to=spark", "--partial", "--out=out"),
        ]:
            times = []
            for _ in range(repeats):
                shutil.rmtree(root / "out", ignore_errors=True)
                start = time.perf_counter()
                done = subprocess.run(
                    [offcenter, *map(str, command)], cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
                )
                times.append(time.perf_counter() - start)
                assert done.returncode == status, done.stderr[-2000:]
            add(str(command[0]), f"{min(times):.2f} s", f"{parsing / min(times):.1f}")
        measure([offcenter, "example", "split-by-group"], root)
        sample = min(measure([offcenter, "run", "--root=split-by-group"], root)[0] for _ in range(20))
    print(f"\nThe README's sample takes {sample.seconds * 1000:.1f} ms.")
