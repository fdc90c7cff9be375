"""A database through JDBC. The export's SQL runs in the database, as it did under PowerCenter."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pyspark.sql import DataFrame, SparkSession

#: Where Debian keeps the JDBC drivers, and its package for each.
DRIVERS = {
    "org.postgresql.Driver": ("/usr/share/java/postgresql.jar", "libpostgresql-jdbc-java"),
    "org.sqlite.JDBC": ("/usr/share/java/sqlite-jdbc.jar", "libxerial-sqlite-jdbc-java"),
}


def jars() -> list[str]:
    """The drivers that `JDBC_JARS` lists, as `PATH` would, and then Debian's."""
    given = [str(Path(it).resolve(strict=True)) for it in os.environ.get("JDBC_JARS", "").split(os.pathsep) if it]
    return given + [jar for jar, _ in DRIVERS.values() if Path(jar).exists()]


def require(spark: SparkSession, driver: str) -> None:
    java: Any = spark._jvm
    if (
        not java.java.lang.Thread.currentThread()
        .getContextClassLoader()
        .getResource(driver.replace(".", "/") + ".class")
    ):
        raise LookupError(
            f"Spark lacks the JDBC driver {driver}; install Debian's {DRIVERS[driver][1]}, or name its jar in JDBC_JARS"
        )


@dataclass
class Connection:
    names: Sequence[str]
    #: What its SQL is written for: `sqlite`, `postgres`, or `original` for the export's own database.
    engine: str
    url: str = ""
    schema: str = ""
    #: The schemas that are files beside a SQLite database, and the functions that its SQL calls through `pc`.
    attached: Sequence[str] = ()
    functions: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)


@dataclass
class Change:
    """What the rows of this label do to a table: `insert`, `update`, `upsert` or `delete`."""

    label: str
    action: str
    columns: Sequence[str]
    keys: Sequence[str] = ()


class Database:
    def read(self, query: str, columns: Sequence[str], strings: Sequence[str]) -> DataFrame:
        """The first columns of a result, as text under these names. Those in `strings` go to string ports."""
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
            require(spark, "org.postgresql.Driver")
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

    def read(self, query: str, columns: Sequence[str], strings: Sequence[str]) -> DataFrame:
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
