"""Evaluates each scalar vector's translation on DuckDB, PostgreSQL (at POSTGRES_URL) and Spark."""

from __future__ import annotations

import argparse
import atexit
import importlib
import json
import math
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

Vector = dict[str, Any]
#: Runs a statement, and gives its rows.
Engine = Callable[[str], list[Any]]


def duckdb() -> Engine:
    connection = importlib.import_module("duckdb").connect()
    return lambda text: connection.execute(text).fetchall()


def postgres() -> Engine:
    connection = importlib.import_module("psycopg2").connect(os.environ["POSTGRES_URL"])
    connection.autocommit = True
    cursor = connection.cursor()
    return lambda text: cursor.execute(text) or (cursor.fetchall() if cursor.description else [])


def spark() -> Engine:
    settings = {"spark.sql.ansi.enabled": "true", "spark.sql.session.timeZone": "UTC", "spark.ui.enabled": "false"}
    settings |= {"spark.sql.variable.substitute": "false", "spark.log.level": "OFF"}
    settings |= {"spark.sql.optimizer.excludedRules": "org.apache.spark.sql.catalyst.optimizer.CollapseProject"}
    settings |= {"spark.ui.showConsoleProgress": "false"}
    settings |= {"spark.driver.host": "127.0.0.1", "spark.sql.codegen.wholeStage": "false"}
    builder = importlib.import_module("pyspark.sql").SparkSession.builder
    session = builder.master("local[1]").config(map=settings).getOrCreate()
    atexit.register(session.stop)
    return lambda text: session.sql(text).collect()


def translated(vector: Vector, platform: str) -> dict[str, Any]:
    precision = ["--high-precision"] * vector.get("high_precision", False)
    command = [os.environ["OFFCENTER"], "eval", "--format=json", f"--to={platform}", *precision, "--", vector["expr"]]
    done = subprocess.run(command, capture_output=True, text=True)
    if not done.stdout:
        raise RuntimeError(done.stderr)
    return dict(json.loads(done.stdout))


def is_right(vector: Vector, value: object, fails: bool | None) -> bool:
    if vector.get("error") or fails:
        return bool(vector.get("error") and fails)
    expected = vector["expect"]
    if isinstance(value, Decimal | float) and isinstance(expected, int | float):
        return math.isclose(value, expected, rel_tol=1e-14, abs_tol=vector.get("tolerance", 0))
    return bool(value == expected)


def check(name: str, engine: Engine, vectors: list[Vector]) -> int:
    created: set[str] = set()
    refused: Counter[str] = Counter()
    wrong = 0
    for vector in vectors:
        sql = translated(vector, "spark" if name == "spark" else "dbt")
        if "error" in sql:
            refused[sql["error"].removesuffix(" cannot be translated")] += 1
            continue
        try:
            for routine in (it for it in sql["routines"][name] if it not in created):
                engine(routine)
                created.add(routine)
            [got] = engine(f"select {sql['value']}, ({sql['fails']}) or ({sql['aborts']})")
        except Exception as cause:
            got = (str(cause)[:300], None)
        if not is_right(vector, *got):
            wrong += 1
            print(f"{name}: {vector['expr']}: expected {vector.get('expect', 'a row error')!r}, got {tuple(got)!r}")
    right = len(vectors) - refused.total() - wrong
    print(f"{name}: {right} right, {wrong} wrong, {refused.total()} refused: {dict(sorted(refused.items()))}")
    return wrong + (right == 0)


def main() -> int:
    engines = {it.__name__: it for it in (duckdb, postgres, spark)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("--engines", nargs="+", choices=engines, default=list(engines))
    parser.add_argument("--every", type=int, default=1, metavar="N", help="takes only each Nth vector")
    given = parser.parse_args()
    vectors = [json.loads(line) for line in given.vectors.read_text("utf-8").splitlines()][:: given.every]
    return int(sum(check(name, engines[name](), vectors) for name in given.engines) > 0)


if __name__ == "__main__":
    sys.exit(main())
