"""A session on Spark. Each step is a temporary view under its transformation's name."""

from __future__ import annotations

import argparse
import atexit
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql.functions import regexp_replace

from . import files, workflow
from . import functions as pc
from .databases import Change, Connection, Database, Server, jars
from .sqlite import Sqlite

Ports = dict[str, Any]

#: Results depend on the first five.
SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.variable.substitute": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    # These would paste each nested function's arguments into it, until the plan fills the driver's memory.
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.optimizer.excludedRules": ",".join(
        f"org.apache.spark.sql.catalyst.optimizer.{rule}"
        for rule in ("CollapseProject", "PushDownPredicates", "PushPredicateThroughNonJoin")
    ),
}
_CLOCKS = {"today": "{} 00:00:00", "second": "{} {:%H:%M:%S}", "moment": "{} {}", "date": "{} {}"}


@dataclass
class Parameters:
    #: From the parameter file. Only `--param` outranks them.
    given: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)
    #: They are code, and so part of the translation.
    fixed: dict[str, str] = field(default_factory=dict)
    #: Each name, and where its value is saved between runs.
    saved: dict[str, str] = field(default_factory=dict)


def connect(spark: SparkSession, connection: Connection, given: argparse.Namespace, scratch: Path) -> Database:
    flags, name = dict(given.connection), connection.names[0]
    variable = "CONNECTION_" + re.sub(r"\W", "_", name).strip("_").upper()
    urls = [*(flags.get(it.upper()) for it in connection.names), flags.get("*"), os.environ.get(variable)]
    url = next(filter(None, urls), connection.url)
    if not url:
        raise LookupError(f"the connection {name} is not bound; use --connection '{name}=URL' or set {variable}")
    if url.startswith("sqlite:") != (connection.engine == "sqlite"):
        raise ValueError(f"the SQL of {name} was written for another kind of database ({connection.engine})")
    if url.startswith("sqlite:"):
        return Sqlite(spark, connection, Path(given.root) / url.removeprefix("sqlite:"), scratch)
    return Server(spark, connection, url, given.create_tables)


@dataclass
class Opening:
    """The first rows of each of a source's files, and the steps that convert their fields."""

    instance: str
    rows: dict[Path, DataFrame]
    dates: Sequence[str]
    steps: dict[str, str] = field(default_factory=dict)

    def misread(self, spark: SparkSession, read: str, rows: DataFrame) -> int:
        converted = rows
        rows.createOrReplaceTempView(read)
        for name, query in self.steps.items():
            converted = spark.sql(query)
            converted.createOrReplaceTempView(name)
        return rows.count() - converted.count()

    def check(self, spark: SparkSession, read: str) -> None:
        """A wrong date format or decimal mark would skip nearly every row, and empty the targets without a word."""
        if not any(re.search(r"\n\s*where ", query) for query in self.steps.values()):
            return
        real = {name: spark.table(name) for name in (read, *self.steps)}
        for path, rows in self.rows.items():
            rows = rows.localCheckpoint()
            count, misread = rows.count(), self.misread(spark, read, rows)
            problem = f"{path} contradicts the definition of {self.instance}: {misread} of its first {count} rows have"
            # A file may hold nothing but a header that nobody skips.
            is_header = count == 1 and not rows.drop(rows.columns[0]).where("concat_ws('', *) rlike '[0-9]'").count()
            if count and not is_header and misread * 10 >= count * 9:
                raise ValueError(f"{problem} a number or a date that cannot be read")
            # Only the days past the 12th fail in such a file. The others would load as other dates.
            if self.dates and misread >= 2 and misread * 3 >= count:
                swapped = {it: regexp_replace(it, r"^(\s*)(\d\d?)(\D)(\d\d?)", "$1$4$3$2") for it in self.dates}
                if self.misread(spark, read, rows.withColumns(swapped)) * 5 <= misread:
                    raise ValueError(f"{problem} a date that fits only with day and month swapped")
        for name, frame in real.items():
            frame.createOrReplaceTempView(name)


class Session:
    def __init__(self, job: Job, key: str, parameters: Parameters, assigned: dict[str, str], scratch: Path) -> None:
        self.job, self.key, self.parameters, self.scratch = job, key, parameters, scratch
        state = job.state.read()
        saved = {name: state[where] for name, where in parameters.saved.items() if where in state}
        self.values = parameters.defaults | saved | assigned | parameters.given | dict(job.given.param)
        for name, value in parameters.fixed.items():
            if self.values.setdefault(name, value) != value:
                raise ValueError(f"{name} is code, so it stays {value!r} until the export is translated again")
        self.finals: dict[str, str] = {}
        #: By the name of the last step of each source.
        self.openings: dict[str, Opening] = {}
        self.staged: dict[Path, Path] = {}
        self.loads: list[Callable[[], None]] = []
        self.databases: dict[str, Database] = {}

    def paste(self, text: str) -> str:
        """`{NAME}` becomes a Spark literal, and `{NAME:form}` a part of a path or of a database's SQL."""

        def value(found: re.Match[str]) -> str:
            name, form = found.groups()
            if name not in self.values:
                raise ValueError(f"{name} has no value; give it with --param")
            text = self.values[name]
            if form in _CLOCKS:
                text = _CLOCKS[form].format(pc.date(text).date(), pc.date(text).time())
            if form == "number" and not re.fullmatch(r"\s*[-+]?[0-9.]+([eE][-+]?[0-9]+)?\s*", text):
                raise ValueError(f"{name} must be a number, not {text!r}")
            if form == "name" and (re.search(r"[/\\]", text) or text == ".."):
                raise ValueError(f"{name} is part of a file's name, and cannot be {text!r}")
            if form in (None, "date"):
                return files.literal(text)
            return {"text": text.replace("'", "''"), "number": f" {text}"}.get(form, text)

        return re.sub(r"\{((?:[^{}\s:]*[$/][^{}:\n]+)|[A-Z]+STARTTIME)(?::(\w+))?\}", value, text)

    def path(self, instance: str, default: str, flags: list[tuple[str, str]]) -> Path:
        given = dict(flags).get(instance.upper())
        return Path(given).resolve() if given else files.in_any_case(self.job.root / self.paste(default))

    def database(self, name: str) -> Database:
        if name not in self.databases:
            self.databases[name] = connect(self.job.spark, self.job.connections[name], self.job.given, self.scratch)
        return self.databases[name]

    def keep(self, name: str, frame: DataFrame, shared: bool) -> None:
        """A step that several others read is computed once, so that they all see the same rows."""
        (frame.localCheckpoint() if shared else frame).createOrReplaceTempView(name)

    def step(self, name: str, query: str, *, shared: bool = False) -> None:
        self.keep(name, self.job.spark.sql(self.paste(query)), shared)
        source = name if name in self.openings else re.sub(r"_\d+$", "", name)
        if source in self.openings:
            self.openings[source].steps[name] = self.paste(query)
        if name in self.openings:
            self.openings.pop(name).check(self.job.spark, f"{name}_1")

    def query(
        self,
        name: str,
        database: str,
        query: str,
        columns: Sequence[str],
        *,
        strings: Sequence[str] = (),
        shared: bool = False,
    ) -> None:
        self.keep(name, self.database(database).read(self.paste(query), columns, strings), shared)

    def read_file(
        self, name: str, instance: str, source: files.Source, layout: files.Layout, fields: Sequence[files.Field]
    ) -> None:
        path = self.path(instance, source.path, self.job.given.source)
        paths = [path] if instance.upper() in dict(self.job.given.source) else source.files(path, self.staged)
        each = [(it, layout.read(self.job.spark, it, self.staged.get(it, it), fields[1:])) for it in paths]
        self.keep(name, files.numbered(self.job.spark, [rows for _, rows in each], fields), False)
        firsts = {path: files.numbered(self.job.spark, [rows.limit(100)], fields) for path, rows in each}
        self.openings[name.removesuffix("_1")] = Opening(
            instance, firsts, [it.name for it in fields if it.kind == "date"]
        )

    def recurrence(
        self, name: str, source: str, position: str, start: Ports, advance: Callable[[Row, Ports], None], added: str
    ) -> None:
        """`advance` makes each row's ports of the last one's. `added` declares them, and the flag of a row error."""

        def each(rows: Iterable[Row]) -> Iterator[tuple[Any, ...]]:
            ports = dict(start)
            for row in rows:
                try:
                    advance(row, ports)
                    yield (*row, *ports.values(), False)
                except pc.RowError:
                    yield (*row, *ports.values(), True)

        ordered = self.job.spark.table(source).repartition(1).sortWithinPartitions(position)
        schema = ", ".join(f"`{name}` {kind}" for name, kind in ordered.dtypes)
        self.keep(name, self.job.spark.createDataFrame(ordered.rdd.mapPartitions(each), f"{schema}, {added}"), True)

    def take_results(self, step: str) -> None:
        """These few rows are all that the driver is ever sent."""
        rows = sorted(self.job.spark.table(step).collect(), key=lambda row: (row["kind"] != "abort", row["place"]))
        for kind, name, value, _ in rows:
            if kind == "abort":
                raise pc.AbortError(f"aborted: {name}: {value}")
            if kind == "sequence":
                self.values[name] = value
                self.job.state.save({self.parameters.saved[name]: value})
            else:
                self.finals[name.upper()] = (
                    str(int(self.finals.get(name.upper(), 0)) + int(value)) if kind == "count" else value
                )

    def write_file(self, step: str, instance: str, target: files.Target, layout: files.Layout) -> None:
        path, rows = self.path(instance, target.path, self.job.given.target), self.job.spark.table(step)
        target.write(rows, layout, path, self.staged, self.scratch)
        if self.job.given.keep_rows:
            kept = Path(self.job.given.keep_rows) / f"{self.key}.{re.sub(r'[^A-Za-z0-9_]', '_', instance)}.csv"
            target.keep(rows, layout, kept, self.staged, self.scratch)

    def execute(self, database: str, statement: str, *, may_fail: bool = False) -> None:
        try:
            self.database(database).execute([self.paste(statement)])
        except Exception as cause:
            if not may_fail:
                raise
            print(f"warning: {self.key}: {cause}", file=sys.stderr)

    def create(self, database: str, table: str, statement: str) -> None:
        self.database(database).create(table, statement)

    def load(self, step: str, database: str, table: str, changes: Sequence[Change], *, strict: bool = False) -> None:
        """The rows wait beside their table until `commit`, since other steps may yet read it."""
        self.loads.append(self.database(database).stage(self.job.spark.table(step), table, changes, strict))

    def commit(self) -> None:
        while self.loads:
            self.loads.pop(0)()
        for database in self.databases.values():
            database.commit()

    def finish(self) -> dict[str, str]:
        for path, staged in self.staged.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                shutil.copymode(path, staged)
            shutil.move(staged, path)
        final = self.values | self.finals
        self.job.state.save({where: final[name] for name, where in self.parameters.saved.items() if "$$" in name})
        return final


class Job:
    def __init__(self, given: argparse.Namespace, home: Path, connections: Mapping[str, Connection]) -> None:
        self.given, self.connections, self.root = given, connections, Path(given.root).resolve()
        self.state = workflow.State(given)
        found = jars()
        drivers: dict[str, Any] = {"spark.driver.extraClassPath": os.pathsep.join(found)} if found else {}
        builder = SparkSession.builder.appName(home.name).config(map=drivers | SETTINGS | dict(given.conf))
        self.spark = (builder.master(given.master) if given.master else builder).getOrCreate()
        atexit.register(self.spark.stop)
        java: Any = self.spark.sparkContext._jsc
        for jar in found if connections else []:
            java.addJar(jar)
        for routine in (home / "routines.sql").read_text("utf-8").split(";\n\n")[:-1]:
            self.spark.sql(routine)


def main(
    job: workflow.Workflow,
    sessions: Mapping[str, ModuleType],
    connections: Mapping[str, Connection],
    home: Path,
    arguments: Sequence[str] | None,
) -> int:
    parser = workflow.options(f"Runs {job.name} on Spark.", home)
    parser.add_argument("--master", help="a URL such as local[*] or spark://host:7077")
    parser.add_argument("--conf", type=lambda it: it.split("=", 1), action="append", default=[], metavar="KEY=VALUE")
    for flag, value in (("source", "INSTANCE=FILE"), ("target", "INSTANCE=FILE"), ("connection", "NAME=URL")):
        parser.add_argument(f"--{flag}", type=workflow.pair, action="append", default=[], metavar=value)
    parser.add_argument("--create-tables", action="store_true", help="creates missing target tables on a server too")
    parser.add_argument("--keep-rows", metavar="DIR", help="also writes each file target's rows there, as CSV")
    given = parser.parse_args(arguments)
    for flag, known in (("source", "SOURCES"), ("target", "TARGETS")):
        names = sorted({name.upper() for module in sessions.values() for name in getattr(module, known, ())})
        for name in sorted(dict(getattr(given, flag)).keys() - set(names)):
            parser.error(f"--{flag}: there is no file instance {name}, only: {', '.join(names)}")
    # The executors then need no copy of this project.
    for module in (sys.modules[__package__], *sessions.values()):
        cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]
    spark = Job(given, home, connections)

    def run(key: str, assigned: dict[str, str]) -> dict[str, str]:
        with tempfile.TemporaryDirectory(prefix="staging-", dir=spark.root) as scratch:
            session = Session(spark, key, sessions[key].PARAMETERS, assigned, Path(scratch))
            try:
                sessions[key].run(session)
                return session.finish()
            finally:
                for database in session.databases.values():
                    database.close()

    return workflow.execute(job, given, run)
