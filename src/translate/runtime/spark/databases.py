"""A server through JDBC, or a SQLite file. The export's SQL runs in the database, as it did under PowerCenter."""

from __future__ import annotations

import argparse
import json
import os
import re
import sqlite3
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pyspark.sql import DataFrame, SparkSession

from . import functions as pc


@dataclass
class Connection:
    names: Sequence[str]
    #: What its SQL is written for: `sqlite`, `postgres`, or `original` for the export's own database.
    engine: str
    url: str = ""
    schema: str = ""
    #: The schemas that are files beside a SQLite database, and the functions that its SQL calls through `pc`.
    attached: Sequence[str] = ()
    functions: Mapping[str, Callable[[Arguments], Any]] = field(default_factory=dict)


@dataclass
class Change:
    """What the rows of this label do to a table: `insert`, `update`, `upsert` or `delete`."""

    label: str
    action: str
    columns: Sequence[str]
    keys: Sequence[str] = ()


class Database:
    quote = '"'

    def read(self, query: str, columns: Sequence[str]) -> DataFrame:
        """The first columns of a result, as text under these names."""
        raise NotImplementedError

    def run(self, statement: str) -> None:
        raise NotImplementedError

    def commit(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def required(self, table: str) -> list[str] | None:
        """The columns that take no NULL and have no default, in lower case. None if there is no such table."""
        raise NotImplementedError

    def put(self, rows: DataFrame) -> str:
        """Writes rows to a table of their own, and gives its name."""
        raise NotImplementedError

    def name(self, column: str) -> str:
        return '"' + column.lower().replace('"', '""') + '"'

    def update(self, table: str, rows: str, matching: str, columns: Sequence[str]) -> str:
        assignments = ", ".join(f"{it} = s.{it}" for it in columns)
        return f"update {table} as t set {assignments} from {rows} s where {matching}"

    def ignoring_duplicates(self) -> str:
        return " on conflict do nothing"

    def may_create(self) -> bool:
        return True

    def execute(self, statements: Sequence[str]) -> None:
        for statement in statements:
            self.run(statement)
        self.commit()

    def create(self, table: str, statement: str) -> None:
        if self.required(table) is None:
            if not self.may_create():
                raise LookupError(f"there is no table {table}; create it, or use --create-tables")
            self.execute([statement])

    def stage(self, rows: DataFrame, table: str, changes: Sequence[Change], strict: bool) -> Callable[[], None]:
        """Gives what applies the rows. Unless `strict`, one that the table refuses is left out, as PowerCenter does."""
        rows = rows.localCheckpoint()
        rounds = rows.selectExpr("max(pc_round)").collect()[0][0] or 0 if "pc_round" in rows.columns else 1
        staged, required = self.put(rows), [] if strict else self.required(table) or []

        def statements(change: Change, number: int) -> list[str]:
            tests = [f"{self.name('pc_round')} = {number}"] * ("pc_round" in rows.columns) + ["1 = 1"]
            tests += [f"{self.name('pc_change')} = '{change.label}'"] * ("pc_change" in rows.columns)
            given = [it.lower() for it in change.columns]
            tests += [f"{self.name(it)} is not null" for it in required if it in given and change.action != "delete"]
            chosen, names = f"(select * from {staged} where {' and '.join(tests)})", [self.name(it) for it in given]
            keys = [self.name(it) for it in change.keys]
            matching = " and ".join(f"t.{it} = s.{it}" for it in keys)
            if change.action == "delete":
                return [f"delete from {table} where ({', '.join(keys)}) in (select {', '.join(keys)} from {chosen} s)"]
            is_new = f"not exists (select 1 from {table} t where {matching})" if change.action == "upsert" else "1 = 1"
            insert = (
                f"insert into {table} ({', '.join(names)}) select {', '.join(names)} from {chosen} s where {is_new}"
            )
            insert += f" order by {self.name('pc_position')}" * ("pc_position" in rows.columns)
            inserts = [insert + ("" if strict else self.ignoring_duplicates())] * all(it in given for it in required)
            updates = [self.update(table, chosen, matching, [it for it in names if it not in keys] or keys)]
            return {"insert": inserts, "update": updates, "upsert": updates + inserts}[change.action]

        def apply() -> None:
            for number in range(1, rounds + 1):
                for change in changes:
                    for statement in statements(change, number):
                        self.run(statement)

        return apply


class Server(Database):
    def __init__(self, spark: SparkSession, connection: Connection, url: str, creates: bool) -> None:
        self.spark, self.is_postgres, self.creates = spark, connection.engine == "postgres", creates
        self.staged: list[str] = []
        self.options = {"url": url}
        if url.startswith("postgres"):
            parts = urlsplit(url)
            self.options = {"url": f"jdbc:postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}?{parts.query}"}
            password = unquote(parts.password or "") or os.environ.get("PGPASSWORD", "")
            self.options |= {"user": unquote(parts.username or ""), "password": password}
        if self.options["url"].startswith("jdbc:postgresql:"):
            self.options |= {"driver": "org.postgresql.Driver", "stringtype": "unspecified"}
            self.options |= {"currentSchema": connection.schema} if connection.schema else {}
        elif self.is_postgres:
            raise ValueError(f"the SQL of {connection.names[0]} was written for PostgreSQL")
        java: Any = spark._jvm
        properties = java.java.util.Properties()
        properties.putAll(self.options)
        self.connection = java.java.sql.DriverManager.getConnection(self.options["url"], properties)
        self.connection.setAutoCommit(False)

    def name(self, column: str) -> str:
        return super().name(column) if self.is_postgres or not re.fullmatch(r"\w+", column) else column

    def read(self, query: str, columns: Sequence[str]) -> DataFrame:
        if self.is_postgres:
            names = [f"pc_{number}" for number in range(len(columns))]
            query = (
                f"select {', '.join(f'cast({it} as text)' for it in names)} from (\n{query}\n) q ({', '.join(names)})"
            )
        rows = self.spark.read.format("jdbc").options(**self.options, query=query, fetchsize=10_000).load()
        rows = rows.toDF(*(f"pc_{number}" for number in range(len(rows.columns))))
        return rows.selectExpr(*(f"cast(pc_{number} as string) as {name}" for number, name in enumerate(columns)))

    def run(self, statement: str) -> None:
        try:
            self.connection.createStatement().execute(statement)
        except Exception:
            self.connection.rollback()
            raise

    def commit(self) -> None:
        self.connection.commit()

    def close(self) -> None:
        self.connection.rollback()
        self.execute([f"drop table {name}" for name in self.staged])
        self.connection.close()

    def required(self, table: str) -> list[str] | None:
        statement = self.connection.createStatement()
        if not self.is_postgres:
            statement.executeQuery(f"select * from {table} where 1 = 0")
            return []
        relation = "to_regclass('" + table.replace("'", "''") + "')"
        result = statement.executeQuery(
            "select attname, attnotnull and not atthasdef and attidentity = '' "
            f"from pg_attribute where attrelid = {relation} and attnum > 0"
        )
        columns = {}
        while result.next():
            columns[result.getString(1).lower()] = result.getBoolean(2)
        return [name for name, is_required in columns.items() if is_required] if columns else None

    def put(self, rows: DataFrame) -> str:
        self.staged.append(f"pc_{uuid.uuid4().hex[:20]}")
        local = [
            f"cast(`{it}` as timestamp_ntz) as `{it}`" if kind == "timestamp" else f"`{it}`" for it, kind in rows.dtypes
        ]
        rows = rows.selectExpr(*local).toDF(*(it if self.is_postgres else it.upper() for it in rows.columns))
        rows.write.format("jdbc").options(**self.options, dbtable=self.staged[-1]).save()
        return self.staged[-1]

    def update(self, table: str, rows: str, matching: str, columns: Sequence[str]) -> str:
        if self.is_postgres:
            return super().update(table, rows, matching, columns)
        assignments = ", ".join(f"{it} = s.{it}" for it in columns)
        return f"merge into {table} t using {rows} s on ({matching}) when matched then update set {assignments}"

    def ignoring_duplicates(self) -> str:
        return super().ignoring_duplicates() if self.is_postgres else ""

    def may_create(self) -> bool:
        return self.creates


class Arguments:
    """What SQL gives `pc`. If one that the code reads is NULL, so is the result."""

    class NullError(Exception):
        pass

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values

    def given(self, place: int, empty_too: bool = True) -> Any:
        value = self.values[place]
        if value is None or (empty_too and value == ""):
            raise self.NullError
        return value.decode() if isinstance(value, bytes) else value

    def date(self, place: int) -> datetime:
        return pc.date(self.given(place))

    def number(self, place: int) -> float:
        value = self.given(place)
        return value if isinstance(value, int) else float(value)

    def text(self, place: int) -> str:
        value = self.given(place, empty_too=False)
        return value if isinstance(value, str) else str(pc.to_string(value))


class Sqlite(Database):
    """It lives where the driver does, and its rows pass through files of JSON lines."""

    def __init__(self, spark: SparkSession, connection: Connection, file: Path, scratch: Path) -> None:
        self.spark, self.scratch = spark, scratch
        file.parent.mkdir(parents=True, exist_ok=True)
        self.connection = sqlite3.connect(file, timeout=600)
        self.connection.executescript("pragma foreign_keys = on; pragma case_sensitive_like = on")
        for schema in connection.attached:
            beside = next(it for it in file.parent.iterdir() if it.name.lower() == f"{schema}.db")
            self.connection.execute("attach ? as ?", (str(beside), schema))

        def call(code: str, *values: Any) -> Any:
            try:
                result = connection.functions[code](Arguments(values))
            except Arguments.NullError:
                return None
            if isinstance(result, float) and result.is_integer() and abs(result) < 1e15:
                return int(result)
            return self.spelled(result) if isinstance(result, datetime) else result

        self.connection.create_function("pc", -1, call, deterministic=True)

    @staticmethod
    def spelled(moment: datetime) -> str:
        return re.sub(r"(\.\d{3})000$", r"\1", moment.isoformat(" "))

    def read(self, query: str, columns: Sequence[str]) -> DataFrame:
        def text(value: Any) -> Any:
            is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
            return value.decode() if isinstance(value, bytes) else int(value) if is_whole else value

        path = self.scratch / f"{uuid.uuid4().hex}.json"
        with path.open("w") as file:
            for row in self.connection.execute(query):
                print(
                    json.dumps(
                        {it: str(text(value)) for it, value in zip(columns, row, strict=False) if value is not None}
                    ),
                    file=file,
                )
        return self.spark.read.json(str(path), ", ".join(f"{it} string" for it in columns))

    def run(self, statement: str) -> None:
        self.connection.execute(statement)

    def commit(self) -> None:
        self.connection.commit()

    def close(self) -> None:
        self.connection.close()

    def required(self, table: str) -> list[str] | None:
        schema, dot, name = table.rpartition(".")
        columns = self.connection.execute(f"pragma {schema}{dot}table_info({name})").fetchall()
        return [it[1].lower() for it in columns if it[3] and it[4] is None] if columns else None

    def put(self, rows: DataFrame) -> str:
        name, kinds = f"pc_{uuid.uuid4().hex}", dict(rows.dtypes)
        rows.write.json(str(self.scratch / name), timestampFormat="yyyy-MM-dd HH:mm:ss.SSSSSS")

        def value(column: str, given: Any) -> Any:
            if given is not None and kinds[column] == "timestamp":
                return self.spelled(pc.date(given))
            # A numeric column would round such a number to 15 digits, but leaves a blob as it is.
            if given is not None and kinds[column].startswith("decimal"):
                return given.encode() if len(re.sub(r"\D", "", given).strip("0")) > 15 else float(given)
            return float(given) if given is not None and kinds[column] == "double" else given

        self.run(f"create temporary table {name} ({', '.join(map(self.name, kinds))})")
        for part in sorted((self.scratch / name).glob("part-*")):
            with part.open(encoding="utf-8", newline="\n") as lines:
                found = (json.loads(line, parse_float=str) for line in lines)
                given = ([value(column, row.get(column)) for column in kinds] for row in found)
                self.connection.executemany(f"insert into {name} values ({', '.join('?' * len(kinds))})", given)
        return name


def connect(spark: SparkSession, connection: Connection, given: argparse.Namespace, scratch: Path) -> Database:
    flags, name = dict(given.connection), connection.names[0]
    variable = "CONNECTION_" + re.sub(r"\W", "_", name).strip("_").upper()
    urls = [
        *(flags.get(it.upper()) for it in connection.names),
        flags.get("*"),
        os.environ.get(variable),
        connection.url,
    ]
    url = next(filter(None, urls), "")
    if not url:
        raise LookupError(f"the connection {name} is not bound; use --connection '{name}=URL' or set {variable}")
    if url.startswith("sqlite:") != (connection.engine == "sqlite"):
        raise ValueError(f"the SQL of {name} was written for another kind of database ({connection.engine})")
    if url.startswith("sqlite:"):
        return Sqlite(spark, connection, Path(given.root) / url.removeprefix("sqlite:"), scratch)
    return Server(spark, connection, url, given.create_tables)
