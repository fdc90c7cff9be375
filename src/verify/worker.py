"""Runs translated projects for `offcenter verify`: each line of input is a JSON request, and gets an answer."""

from __future__ import annotations

import contextlib
import importlib
import io
import json
import os
import sqlite3
import sys
import time
import traceback
import uuid
import warnings
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

Request = dict[str, Any]


def run_project(request: Request, more: list[str]) -> str | None:
    """Gives the cause if it fails."""
    sys.path.insert(0, request["project"])
    importlib.invalidate_caches()
    try:
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            status = importlib.import_module("main").main(request["arguments"] + more)
        errors = printed.getvalue().partition("error: ")[2]
        return errors.partition("\n\nJVM stacktrace")[0].strip() or "the workflow failed" if status else None
    finally:
        sys.path.remove(request["project"])
        for name in [it for it in sys.modules if it.split(".")[0] in ("main", "mappings", "powercenter")]:
            del sys.modules[name]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def warehouse_type(declared: str) -> str:
    """From a column's type in SQLite."""
    declared = declared.lower()
    words = {"int": "bigint", "char": "text", "text": "text", "date": "timestamp", "time": "timestamp", "blob": "text"}
    if declared.startswith(("decimal(", "numeric(")) and int(declared[8:].split(",")[0].rstrip(")")) <= 38:
        return declared
    return next((kind for word, kind in words.items() if word in declared), "double precision" if declared else "text")


def as_field(value: Any) -> str:
    text = value.decode() if isinstance(value, bytes) else str(value)
    return "" if value is None else quoted(text)


def for_sqlite(value: Any) -> Any:
    if isinstance(value, Decimal):
        is_wide = len(value.normalize().as_tuple().digits) > 15
        return (
            int(value)
            if value == int(value) and abs(value) < 2**63
            else f"{value:f}".encode()
            if is_wide
            else float(value)
        )
    if isinstance(value, datetime):
        text = value.isoformat(" ")
        return text.removesuffix("000") if value.microsecond else text
    return f"{value} 00:00:00" if isinstance(value, date) else value


class Warehouse:
    """Schemas that are made for one request, in DuckDB or on a PostgreSQL server."""

    def __init__(self, request: Request) -> None:
        self.scratch, self.url = Path(request["project"]), request["warehouse"]
        self.own = f"verify_{uuid.uuid4().hex[:12]}" if self.url else "main"
        self.schemas = {
            it["source"]: f"{self.own}_{it['source']}"[:63] for it in [{"source": "files"}, *request["tables"]]
        }
        os.environ |= {"DUCKDB_PATH": str(self.scratch / "warehouse.duckdb"), "DBT_SCHEMA": self.own}
        if self.url:
            parts = urlsplit(self.url)
            given = {
                "PGHOST": parts.hostname,
                "PGPORT": parts.port,
                "PGUSER": parts.username,
                "PGPASSWORD": parts.password,
            }
            os.environ |= {
                name: unquote(str(value)) for name, value in (given | {"PGDATABASE": parts.path[1:]}).items() if value
            }

    @contextlib.contextmanager
    def cursor(self) -> Iterator[Any]:
        if self.url:
            connection = importlib.import_module("psycopg2").connect(self.url)
            connection.autocommit = True
        else:
            connection = importlib.import_module("duckdb").connect(os.environ["DUCKDB_PATH"])
        with contextlib.closing(connection):
            yield connection.cursor() if self.url else connection

    def load(self, cursor: Any, table: Request) -> None:
        with contextlib.closing(sqlite3.connect(table["file"])) as source:
            found = source.execute(
                'select name, type, "notnull", pk from pragma_table_info(?)', [table["name"]]
            ).fetchall()
            if not found:
                return
            kinds = table.get("types") or [warehouse_type(it[1]) for it in found]
            columns = [
                f"{quoted(it[0].lower())} {kind}{' not null' * it[2]}" for it, kind in zip(found, kinds, strict=True)
            ]
            keys = ", ".join(quoted(it[0].lower()) for it in found if it[3])
            columns = ["pc_row_order bigint"] * ("types" in table) + columns + [f"primary key ({keys})"] * bool(keys)
            rows = source.execute(
                f"select {'rowid, ' * ('types' in table)}* from {quoted(table['name'])} order by rowid"
            )
            with (self.scratch / "rows.csv").open("w", encoding="utf-8", newline="") as file:
                file.writelines(",".join(map(as_field, row)) + "\n" for row in rows)
        name = f"{self.schemas[table['source']]}.{quoted(table['name'].lower())}"
        cursor.execute(f"create table {name} ({', '.join(columns)})")
        with (self.scratch / "rows.csv").open(encoding="utf-8", newline="") as file:
            if self.url:
                cursor.copy_expert(f"copy {name} from stdin (format csv)", file)
            else:
                options = "header false, auto_detect false, allow_quoted_nulls false, quote '\"', escape '\"'"
                cursor.execute(f"copy {name} from ? (format csv, {options})", [file.name])

    def unload(self, cursor: Any, schema: str, name: str, file: str) -> None:
        """Replaces the rows of the SQLite table of this name."""
        cursor.execute("select table_schema, table_name from information_schema.tables")
        if (schema, name.lower()) not in cursor.fetchall():
            return
        cursor.execute(f"select * from {schema}.{quoted(name.lower())}")
        columns = [quoted(it[0]) for it in cursor.description]
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(file)) as target, target:
            target.execute(f"create table if not exists {quoted(name)} ({', '.join(columns)})")
            target.execute(f"delete from {quoted(name)}")
            insert = f"insert into {quoted(name)} ({', '.join(columns)}) values ({', '.join('?' * len(columns))})"
            while rows := cursor.fetchmany(10_000):
                target.executemany(insert, (list(map(for_sqlite, row)) for row in rows))


def run_dbt(request: Request) -> str | None:
    """The tables go from SQLite into the warehouse, and those that change come back."""
    warehouse = Warehouse(request)
    try:
        with warehouse.cursor() as cursor:
            for schema in warehouse.schemas.values():
                cursor.execute(f"create schema {schema}")
            for table in request["tables"]:
                warehouse.load(cursor, table)
        more = ["--quiet", "--schemas", json.dumps(warehouse.schemas)] + ["--target", "postgres"] * bool(warehouse.url)
        failure = run_project(request, more)
        with warehouse.cursor() as cursor:
            for table in (it for it in request["tables"] if it.get("is_written")):
                warehouse.unload(cursor, warehouse.schemas[table["source"]], table["name"], table["file"])
            for model in request["models"]:
                warehouse.unload(cursor, warehouse.own, model, request["kept"])
        return failure
    finally:
        if warehouse.url:
            with warehouse.cursor() as cursor:
                cursor.execute(
                    f"drop schema if exists {', '.join([warehouse.own, *warehouse.schemas.values()])} cascade"
                )
        else:
            # The adapter would keep its database open for the next project.
            importlib.import_module("dbt.adapters.duckdb").DuckDBConnectionManager.close_all_connections()


def main() -> None:
    # Spark's own process and the projects print too, so the answers get an output of their own.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True
    os.environ |= {"TZ": "UTC", "PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable)}
    getattr(time, "tzset", lambda: None)()
    try:
        for module in sys.argv[1:]:
            importlib.import_module(module)
    except ImportError as cause:
        print(json.dumps({"missing": str(cause)}), file=answers)
        return
    print("{}", file=answers)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            failure = run_dbt(request) if "tables" in request else run_project(request, [])
        except Exception as cause:
            failure = "".join(traceback.format_exception_only(cause)).strip()
        print(json.dumps({"failure": failure}), file=answers)


if __name__ == "__main__":
    main()
