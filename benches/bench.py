"""A root with the benchmark's data, in which offcenter and its peers take turns at a job."""

from __future__ import annotations

import json
import math
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from common import Measure, binary, export, measure, python_with, scratch
from jobs import Job


@dataclass
class Race:
    own: Measure
    # Seconds by peer, without its start-up. One that runs out of memory takes for ever.
    peers: dict[str, float]

    def ratio(self) -> float:
        return min(self.peers.values()) / self.own.seconds


@dataclass
class Bench:
    root: Path
    rows: int
    # In a process of their own, or their memory would count towards offcenter's peak.
    peers: subprocess.Popen[str]
    offcenter: Path = field(default_factory=binary)

    def ask(self, *request: object) -> Any:  # noqa: ANN401
        assert self.peers.stdin and self.peers.stdout
        print(json.dumps(request), file=self.peers.stdin, flush=True)
        return json.loads(self.peers.stdout.readline())

    def prepare(self, job: Job) -> None:
        """Writes job.xml, and the tables that it reads."""
        (self.root / "job.xml").write_text(export(job.sketch()))
        for table in job.tables():
            if not self.file(table).exists():
                self.ask("generate", table, self.rows)

    def file(self, table: str) -> Path:
        return self.root / "SrcFiles" / f"{table}.csv"

    def clear(self, directory: str) -> None:
        shutil.rmtree(self.root / directory, ignore_errors=True)
        (self.root / directory).mkdir()

    def run(self, options: Sequence[str] = ()) -> Measure:
        """Runs job.xml into the directory `offcenter`."""
        self.clear("offcenter")
        self.clear("BadFiles")
        return measure([self.offcenter, "run", "job.xml", "--target-dir=offcenter", *options], self.root)[0]

    def run_peer(self, peer: str, job: Job, memory_limit: int | None = None) -> float:
        self.clear(peer)
        return float(self.ask(peer, asdict(job), memory_limit))

    def race(self, name: str, job: Job, repeats: int, memory_limit: int | None = None) -> Race:
        """The best time of each. They take turns, so that a busy moment falls on all of them."""
        self.prepare(job)
        peers = [peer for peer in ("duckdb", "polars") if getattr(job, peer)]
        options = [f"--memory-limit={memory_limit}"] if memory_limit else []
        rounds = [
            (self.run(options), {peer: self.run_peer(peer, job, memory_limit) for peer in peers})
            for _ in range(repeats)
        ]
        for peer in peers:
            if math.isfinite(rounds[-1][1][peer]) and not self.ask("check", asdict(job), peer):
                sys.exit(f"{name}: the rows of {peer} differ")
        return Race(min(it[0] for it in rounds), {peer: min(it[1][peer] for it in rounds) for peer in peers})


@contextmanager
def bench(rows: int) -> Iterator[Bench]:
    command = [python_with("duckdb", "polars"), Path(__file__).resolve().with_name("peers.py")]
    with (
        scratch() as root,
        subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peers,
    ):
        Path(root, "SrcFiles").mkdir()
        yield Bench(Path(root), rows, peers)
