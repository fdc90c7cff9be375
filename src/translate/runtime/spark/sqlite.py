"""A SQLite file, whose rows the executors read and write through JDBC.

SQLite has no server, so Python's own copy of it runs the export's statements, and supplies their function `pc`.
"""

from __future__ import annotations

import re
import sqlite3
import uuid
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from . import functions as pc
from .databases import Connection, Database, require

_DRIVER = "org.sqlite.JDBC"
_PATIENCE = 600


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


def _spelled(real: str, is_string: bool) -> str:
    """Spark SQL for a real number's text: all its digits, or the 15 that a string port gets."""
    digits = f"format_string('%.14e', {real})" if is_string else real
    plain = f"regexp_replace(cast(cast({digits} as decimal(38, 21)) as string), '[.]?0+$', '')"
    other = (
        f"raise_error('a string port cannot take the number ' || {real})" if is_string else f"cast({real} as string)"
    )
    is_plain = f"abs({real}) >= 1e-4 and abs({real}) < 1e15"
    return f"case when {real} = 0 then '0' when {is_plain} then {plain} when {real} is not null then {other} end"


def _stored(column: str, kind: str) -> str:
    """SQLite's SQL for a number as a column should get it, given a double or a decimal's text."""
    whole = f"cast({column} as integer)"
    if kind == "double":
        return f"iif({column} = {whole} and abs({column}) < 1e15, {whole}, {column})"
    short = f"iif(instr({column}, '.'), rtrim(rtrim({column}, '0'), '.'), {column})"
    # A numeric column would round such a number to 15 digits, but leaves a blob as it is.
    is_wide = f"length(ltrim(replace({short}, '.', ''), '-0')) > 15"
    return f"iif(cast({whole} as text) = {short}, {whole}, iif({is_wide}, cast({column} as blob), {column}))"


class Sqlite(Database):
    def __init__(self, spark: SparkSession, connection: Connection, file: Path, scratch: Path) -> None:
        require(spark, _DRIVER)
        self.spark, self.file, self.is_alone = spark, file, not connection.attached
        # Rows wait in a file of their own, so that the executors never write while the database is locked.
        self.waiting = scratch / f"{uuid.uuid4().hex}.db"
        file.parent.mkdir(parents=True, exist_ok=True)
        self.connection = sqlite3.connect(file, timeout=_PATIENCE)
        self.connection.executescript("pragma foreign_keys = on; pragma case_sensitive_like = on")
        for schema in connection.attached:
            beside = next((it for it in file.parent.iterdir() if it.name.lower() == f"{schema}.db"), None)
            if beside is None:
                raise LookupError(f"there is no {schema}.db beside {file}")
            self.connection.execute("attach ? as ?", (str(beside), schema))
        self.connection.execute("attach ? as pc_waiting", [str(self.waiting)])
        self.connection.execute("pragma pc_waiting.synchronous = off")

        def call(code: str, *values: Any) -> Any:
            try:
                result = connection.functions[code](Arguments(values))
            except Arguments.NullError:
                return None
            if isinstance(result, float) and result.is_integer() and abs(result) < 1e15:
                return int(result)
            return re.sub(r"(\.\d{3})000$", r"\1", result.isoformat(" ")) if isinstance(result, datetime) else result

        self.connection.create_function("pc", -1, call, deterministic=True)

    @staticmethod
    def options(file: Path) -> dict[str, str]:
        pragmas = {"busy_timeout": str(_PATIENCE * 1000), "case_sensitive_like": "true"}
        return {"url": f"jdbc:sqlite:{file.resolve().as_uri()}", "driver": _DRIVER} | pragmas

    def waiting_table(self, columns: Sequence[str]) -> str:
        """Its columns have no types, and so change no value."""
        name = f"pc_{uuid.uuid4().hex}"
        self.execute([f"create table pc_waiting.{name} ({', '.join(columns)})"])
        return name

    def read(self, query: str, columns: Sequence[str], strings: Sequence[str]) -> DataFrame:
        width = len(self.connection.execute(f"select * from (\n{query}\n) limit 0").description)
        names, file = [f"pc_{number}" for number in range(width)], self.file
        # A JDBC connection has neither `pc` nor the other schemas, so such a query's result becomes a table first.
        if "pc(" in query or not self.is_alone:
            table = self.waiting_table(names)
            self.execute([f"insert into pc_waiting.{table}\n{query}"])
            query, file = f"select * from {table}", self.waiting
        # Any column can hold any type, and SQLite's own text of a real number lacks digits.
        used = dict(zip(columns, names, strict=False))
        halves = (
            f"iif(typeof({it}) = 'real', null, cast({it} as text)) as {it}, "
            f"iif(typeof({it}) = 'real', {it}, null) as {it}r"
            for it in used.values()
        )
        query = f"with pc_result ({', '.join(names)}) as (\n{query}\n) select {', '.join(halves)} from pc_result"
        types = ", ".join(f"{it} string, {it}r double" for it in used.values())
        rows = self.spark.read.format("jdbc").options(**self.options(file), query=query, customSchema=types).load()
        return rows.selectExpr(
            *(f"coalesce({it}, {_spelled(f'{it}r', column in strings)}) as {column}" for column, it in used.items())
        )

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
        def sent(column: str, kind: str) -> str:
            if kind == "timestamp":
                return f"regexp_replace(date_format({column}, 'yyyy-MM-dd HH:mm:ss.SSSSSS'), '([.]000)?000$', '')"
            return f"cast({column} as string)" if kind.startswith("decimal") else column

        table = self.waiting_table([self.name(it) for it in rows.columns])
        spelled = rows.selectExpr(*(f"{sent(f'`{it}`', kind)} as `{it}`" for it, kind in rows.dtypes))
        # SQLite takes one writer at a time.
        options = self.options(self.waiting) | {"dbtable": table, "numPartitions": "1", "synchronous": "off"}
        spelled.write.format("jdbc").options(**options, isolationLevel="SERIALIZABLE").mode("append").save()
        numbers = [(self.name(it), kind) for it, kind in rows.dtypes if kind.startswith(("double", "decimal"))]
        assignments = ", ".join(f"{it} = {_stored(it, kind)}" for it, kind in numbers)
        self.execute([f"update pc_waiting.{table} set {assignments}"] * bool(numbers))
        return f"pc_waiting.{table}"
