"""Times loads and reads of a million rows against psql and the sqlite3 shell. Exits 1 if one misses its bar.

It drops and creates the table BENCH on the server that POSTGRES_URL names.
`source tests/servers/postgres.sh` starts one. With ODBC_URL set, the binary needs the feature `odbc`.
"""

from __future__ import annotations

import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import odbc_floor
from common import Measure, binary, export, measure, scratch

Command = Sequence[str | Path]

ROWS = 1_000_000
# The loop of single statements would take minutes on more.
UPSERTS = 50_000
RUNS = int(os.environ.get("RUNS", "5"))
# What other drivers are sent. It has no bar, since psqlODBC runs an array as single statements.
PORTABLE = "array binds"

COLUMNS = "ID int, NAME string(16), CITY string(12), PRICE decimal(9,2), SOLD date"
ISO = "  @Datetime Format = A  19 yyyy-mm-dd hh24:mi:ss\n"
TABLE = "  @DATABASETYPE = Oracle\n"
LOAD = f"source in\n  {COLUMNS}\n{ISO}target BENCH < in\n  key ID, NAME, CITY, PRICE, SOLD\n{TABLE}"
JOBS = {
    "load": LOAD,
    "read": f"source BENCH\n  {COLUMNS}\n{TABLE}target out < BENCH\n{ISO}",
    "upsert": LOAD + "  @session.Update else Insert = YES\nsession\n  @Treat source rows as = Update\n",
}
CREATE = (
    "DROP TABLE IF EXISTS BENCH; CREATE TABLE BENCH "
    "(ID INT PRIMARY KEY, NAME VARCHAR(16), CITY VARCHAR(12), PRICE DECIMAL(9, 2), SOLD TIMESTAMP)"
)


def rows(count: int) -> Iterator[str]:
    pick = random.Random(1)
    return (
        f"{number},name {pick.randrange(10**6)},city {pick.randrange(99)},{pick.randrange(10**6) / 100:.2f},"
        f"2024-{pick.randint(1, 12):02}-{pick.randint(1, 28):02} 08:{pick.randrange(60):02}:00\n"
        for number in range(count)
    )


def single_statements(lines: Iterable[str]) -> Iterator[str]:
    """An update for each row, and an insert for each odd one, which the table lacks."""
    yield "PREPARE u AS UPDATE BENCH SET NAME = $2, CITY = $3, PRICE = $4, SOLD = $5 WHERE ID = $1;\n"
    yield "PREPARE i AS INSERT INTO BENCH VALUES ($1, $2, $3, $4, $5);\nBEGIN;\n"
    for number, line in enumerate(lines):
        values = "('" + line.strip().replace(",", "', '") + "');\n"
        yield from (f"EXECUTE {name}{values}" for name in ("ui" if number % 2 else "u"))
    yield "COMMIT;\n"


def main() -> int:
    offcenter, url = binary(), os.environ["POSTGRES_URL"]
    os.environ["PGOPTIONS"] = "-c client_min_messages=warning"
    psql: list[str | Path] = ["psql", "-qAt", "-v", "ON_ERROR_STOP=1", url]
    odbc = os.environ.get("ODBC_URL")
    servers = {"PostgreSQL": url} | ({"ODBC": odbc, PORTABLE: f"{odbc};Portable=1"} if odbc else {})
    met = True
    with scratch() as directory:
        root = Path(directory)
        for name, sketch in JOBS.items():
            (root / f"{name}.xml").write_text(export(sketch))
        # No file is held whole, since a child's peak memory starts from this process's.
        for name, lines in {
            "all.csv": rows(ROWS),
            "some.csv": rows(UPSERTS),
            "even.csv": islice(rows(UPSERTS), 0, None, 2),
            "loop.sql": single_statements(rows(UPSERTS)),
        }.items():
            with (root / name).open("w") as file:
                file.writelines(lines)

        def run(job: str, connection: str, *more: str) -> Command:
            return [offcenter, "run", f"{job}.xml", f"--connection=DB={connection}", *more]

        def output(command: Command) -> str:
            return subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE, text=True).stdout

        def compare(
            title: str,
            bar: float,
            commands: dict[str, Command],
            before: Command,
            result: Callable[[], str],
            floors: Sequence[str] = (),
        ) -> None:
            """The first command is the peer, and all must leave the same result. `floors` time the bare driver."""
            nonlocal met
            times: dict[str, list[Measure]] = {name: [] for name in commands}
            results = set()
            for _ in range(RUNS):
                for name, command in commands.items():
                    output(before)
                    times[name].append(measure(command, root)[0])
                    results.add(result())
            assert len(results) == 1, f"{title}: the results differ"
            (peer, theirs), *ours = ((name, min(each)) for name, each in times.items())
            for name, best in ours:
                ratio = best.seconds / theirs.seconds
                missed = ratio > bar and name != PORTABLE
                met &= not missed
                print(
                    f"{title:20}{name:12}{best.seconds:6.2f} s{best.megabytes:5.0f} MB"
                    f"{ratio:6.2f}x {peer} (at most {bar}x){'  MISSED' if missed else ''}",
                    flush=True,
                )
            for job in floors if odbc else ():
                command = [sys.executable, odbc_floor.__file__, job, "all.csv"]
                seconds = min((output(before), float(output(command)))[1] for _ in range(RUNS))
                print(f"  the driver alone, {job:12}{seconds:6.2f} s{seconds / theirs.seconds:14.2f}x {peer}")

        def jobs(job: str, option: str) -> dict[str, Command]:
            return {name: run(job, connection, option) for name, connection in servers.items()}

        summary = "SELECT COUNT(*), ROUND(SUM(PRICE)), MAX(NAME), MIN(SOLD) FROM BENCH"
        sqlite = ["sqlite3", "bench.db"]
        compare(
            "load",
            1.0,
            {".import": [*sqlite, ".import --csv all.csv BENCH"]}
            | {"SQLite": run("load", "sqlite:bench.db", "--source=in=all.csv")},
            [*sqlite, CREATE],
            lambda: output([*sqlite, summary]),
        )
        compare(
            "load",
            1.2,
            {"\\copy": [*psql, "-c", "\\copy BENCH from all.csv csv"], **jobs("load", "--source=in=all.csv")},
            [*psql, "-c", CREATE],
            lambda: output([*psql, "-c", summary]),
            ["array-binds", "unnest"],
        )
        compare(
            "read",
            1.2,
            {"\\copy to": [*psql, "-c", "\\copy BENCH to out.csv csv"], **jobs("read", "--target=out=out.csv")},
            ["rm", "-f", "out.csv"],
            lambda: output(["sh", "-c", "sort out.csv | cksum"]),
            ["fetch"],
        )
        compare(
            "update else insert",
            0.2,
            {"the loop": [*psql, "-f", "loop.sql"], **jobs("upsert", "--source=in=some.csv")},
            [*psql, "-c", CREATE, "-c", "\\copy BENCH from even.csv csv"],
            lambda: output([*psql, "-c", summary]),
        )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
