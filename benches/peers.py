"""Makes the data, runs jobs in DuckDB and Polars, and checks their rows: a line of JSON in, and a line out.

Each peer gets the schema, writes its own fastest format, and keeps row order only where the job calls for it.
"""

from __future__ import annotations

import json
import math
import re
import sys
import time
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from jobs import Job, copy
from tables import MACROS, TABLES

TYPES: dict[str, tuple[str, pl.DataType]] = {
    "int": ("INTEGER", pl.Int32()),
    "bigint": ("BIGINT", pl.Int64()),
    "double": ("DOUBLE", pl.Float64()),
    "decimal": ("DOUBLE", pl.Float64()),
    "string": ("VARCHAR", pl.String()),
    "date": ("TIMESTAMP", pl.Datetime("us")),
}


def schema(name: str) -> dict[str, tuple[str, pl.DataType]]:
    def types(ty: str) -> tuple[str, pl.DataType]:
        kind, *size = re.findall(r"\w+", ty)
        return (ty, pl.Decimal(*map(int, size))) if kind == "decimal" and TABLES[name].exact else TYPES[kind]

    return {column: types(ty) for column, ty, _ in TABLES[name].columns}


def generate(name: str, rows: int) -> None:
    table, database = TABLES[name], duckdb.connect()
    count = table.rows if isinstance(table.rows, int) else int(rows * table.rows)
    columns = ", ".join(f"{sql} AS {column}" for column, _, sql in table.columns)
    database.execute(f"{MACROS} COPY (SELECT {columns} FROM range({count}) t(i)) TO 'SrcFiles/{name}.csv' (QUOTE '')")


def in_duckdb(job: Job, memory_limit: int | None) -> float:
    assert job.duckdb
    database = duckdb.connect(config={"memory_limit": f"{memory_limit}B"} if memory_limit else {})
    database.execute(f"SET preserve_insertion_order = {job.ordered}")
    for name in job.tables():
        types = {column: types[0] for column, types in schema(name).items()}
        options = f"columns={types}, header=true, auto_detect=false, ignore_errors={name == 'dirty'}"
        database.execute(f"CREATE VIEW {name} AS FROM read_csv('SrcFiles/{name}.csv', {options})")
    start = time.perf_counter()
    try:
        database.execute(job.duckdb if job.duckdb.endswith(";") else copy(job.duckdb))
    except duckdb.OutOfMemoryException:
        return math.inf
    return time.perf_counter() - start


def in_polars(job: Job, _memory_limit: int | None) -> float:
    names: dict[str, Any] = {"pl": pl, "lit": pl.lit, "AMOUNT": pl.col("AMOUNT")}
    for name in job.tables():
        types = {column: types[1] for column, types in schema(name).items()}
        names[name] = pl.scan_csv(f"SrcFiles/{name}.csv", schema=types, ignore_errors=name == "dirty")
        names |= {column: pl.col(column) for column in types}
    frames = eval(f"({job.polars})", names)
    frames = {"out.csv": frames} if isinstance(frames, pl.LazyFrame) else frames
    outputs = [(f"polars/{name}", it) for name, it in frames.items()] if isinstance(frames, dict) else frames
    sinks = [
        frame.sink_csv(
            place,
            include_header=False,
            float_precision=2,
            maintain_order=job.ordered or not isinstance(place, str),
            mkdir=True,
            lazy=True,
        )
        for place, frame in outputs
    ]
    start = time.perf_counter()
    pl.collect_all(sinks, engine="streaming")
    return time.perf_counter() - start


def same_rows(job: Job, peer: str) -> bool:
    """As many files, with the same rows in them. Numbers and dates are compared by value."""
    database = duckdb.connect()
    database.execute(
        """CREATE MACRO value(c) AS
            coalesce(try_cast(c AS DECIMAL(38,8))::VARCHAR, try_cast(c AS TIMESTAMP)::VARCHAR, c);
        CREATE MACRO file(path) AS TABLE
            FROM read_csv(path, header=false, all_varchar=true, delim=',', hive_partitioning=false)"""
    )
    ours, theirs = (sorted(Path(directory).rglob("*.csv")) for directory in ("offcenter", peer))
    if job.tolerance:
        # Hexadecimal digits and the names of days and months come in either case.
        differing = f"""SELECT count(*) FROM file('{ours[0]}') a(k, v) FULL JOIN file('{theirs[0]}') b(k, v) USING (k)
            WHERE CASE WHEN upper(a.v) IS NOT DISTINCT FROM upper(b.v) THEN false
                WHEN abs(try_cast(a.v AS DOUBLE) - try_cast(b.v AS DOUBLE)) <= {job.tolerance} THEN false
                ELSE value(a.v) IS DISTINCT FROM value(b.v) END"""
        return database.sql(differing).fetchall() == [(0,)]

    def digest(path: Path) -> str:
        row = [f"value({name})" for name in database.sql(f"FROM file('{path}') LIMIT 0").columns]
        row += ["row_number() OVER ()"] * job.ordered
        hashes = f"SELECT hash({', '.join(row)}) h FROM file('{path}')"
        return str(database.sql(f"SELECT count(*), sum(h) FROM ({hashes})").fetchall())

    return bool(ours) and sorted(map(digest, ours)) == sorted(map(digest, theirs))


def answer(request: list[Any]) -> object:
    match request:
        case ["versions"]:
            return f"DuckDB {duckdb.__version__}, Polars {pl.__version__}"
        case ["generate", name, rows]:
            generate(name, rows)
            return None
        case ["check", job, peer]:
            return same_rows(Job(**job), peer)
        case [peer, job, memory_limit]:
            return {"duckdb": in_duckdb, "polars": in_polars}[peer](Job(**job), memory_limit)
    raise ValueError(request)


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
