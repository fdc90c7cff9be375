"""What the benchmarks share: the binary, a scratch directory on tmpfs, packages from PyPI, and timing."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
TARGET = REPOSITORY / "target"


@dataclass(frozen=True, order=True)
class Measure:
    seconds: float
    megabytes: float
    processor: float = 0.0


@cache
def binary() -> Path:
    """The release build, or the binary that OFFCENTER names."""
    if named := os.environ.get("OFFCENTER"):
        return Path(named).resolve()
    subprocess.run(["cargo", "build", "--quiet", "--release", "--locked"], cwd=REPOSITORY, check=True)
    return TARGET / "release" / "offcenter"


@cache
def sketcher() -> Path:
    subprocess.run(["cargo", "build", "--quiet", "--locked", "--example", "sketch"], cwd=REPOSITORY, check=True)
    return TARGET / "debug" / "examples" / "sketch"


def export(sketch: str) -> str:
    """The export for a sketch; tests/suite/fixture.rs describes those."""
    return subprocess.run([sketcher()], input=sketch, stdout=subprocess.PIPE, text=True, check=True).stdout


def table(*titles: str) -> Callable[..., None]:
    """Prints the head of a Markdown table, and gives the function that prints a row."""

    def add(*cells: str) -> None:
        print("| " + " | ".join(cells) + " |", flush=True)

    add(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))
    return add


@cache
def python_with(*packages: str) -> Path:
    """An interpreter that has these packages."""
    home = TARGET / "bench-venv"
    python = home / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *packages], check=True)
    return python


def scratch() -> tempfile.TemporaryDirectory[str]:
    """On tmpfs where there is one, so that no disk is measured."""
    return tempfile.TemporaryDirectory(prefix="offcenter-", dir="/dev/shm" if Path("/dev/shm").is_dir() else None)


def measure(command: Sequence[str | Path], directory: Path, status: int = 0) -> tuple[Measure, str]:
    """A whole process's times and peak resident memory, and what it printed. It must exit with `status`."""
    with tempfile.TemporaryFile("w+") as printed:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=directory, stdout=printed)
        _, ended, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(ended)
        if process.returncode != status:
            raise subprocess.CalledProcessError(process.returncode, command)
        printed.seek(0)
        return Measure(seconds, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime), printed.read()
