"""Cuts a flat file into fields of text, and puts such fields together again. Bytes pass as Latin-1 characters."""

from __future__ import annotations

import gzip
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import reduce
from pathlib import Path, PureWindowsPath
from typing import IO
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from . import mainframe
from .workflow import matches

_BOM = b"\xef\xbb\xbf"
_TEXTUAL = ("text", "date", "number", "file")
#: By its mark, or by a NUL in each of eight characters.
_UTF_16 = rb"\xff\xfe|\xfe\xff|([^\0]\0){8}|(\0[^\0]){8}"


def literal(text: str) -> str:
    return "'" + re.sub(r"[\x00-\x1f'\\\x7f-\xff]", lambda found: f"\\u{ord(found[0]):04X}", text) + "'"


def in_any_case(path: Path) -> Path:
    if path.exists() or not path.parent.is_dir():
        return path
    return next((it for it in sorted(path.parent.iterdir()) if it.name.lower() == path.name.lower()), path)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()


def _open(path: Path, mode: str, packed: bool) -> IO[bytes]:
    return gzip.open(path, mode) if packed else path.open(mode)  # type: ignore[return-value]


@dataclass
class Field:
    name: str
    #: `text`, `number`, `date`, `file` for the file's own name, or a mainframe storage.
    kind: str = "text"
    _: KW_ONLY
    #: A delimited field's place from 0, or a fixed one's first byte.
    at: int = 0
    width: int = 0
    scale: int = 0

    @property
    def column(self) -> str:
        return "`" + self.name.replace("`", "``") + "`"


@dataclass
class Source:
    path: str
    is_list: bool = False
    #: With this, `path` is a directory.
    pattern: str | None = None

    def files(self, path: Path, staged: Mapping[Path, Path]) -> list[Path]:
        if self.pattern is not None:
            return matches(path, self.pattern)
        if not self.is_list:
            return [path]
        names = filter(None, map(str.strip, staged.get(path, path).read_text("utf-8-sig").splitlines()))
        found = ((path.parent / name.replace("\\", "/"), PureWindowsPath(name).name) for name in names)
        return [listed if listed.exists() else in_any_case(path.parent / base) for listed, base in found]


@dataclass(kw_only=True)
class Layout:
    encoding: str = "UTF-8"
    skip_rows: int = 0
    line_end: str = "\n"
    #: A NUL byte ends its string, and does not skip its row.
    nul_ends_text: bool = False

    def characters(self) -> str:
        """One for each byte. A byte that the code page leaves out stands for itself."""
        return "".join(bytes([byte]).decode(self.encoding, "ignore") or chr(byte) for byte in range(256))

    def recoded(self, value: str, to_bytes: bool) -> str:
        if self.encoding == "UTF-8":
            return (
                f"decode(encode({value}, 'UTF-8'), 'ISO-8859-1')"
                if to_bytes
                else f"decode(encode({value}, 'ISO-8859-1'), 'UTF-8')"
            )
        pairs = [(own, chr(byte)) for byte, own in enumerate(self.characters()) if own != chr(byte)]
        own, raw = (literal("".join(pair[side] for pair in pairs)) for side in (0, 1))
        return f"translate({value}, {own if to_bytes else raw}, {raw if to_bytes else own})" if pairs else value

    def encoded(self, text: str) -> bytes:
        return text.encode() if self.encoding == "UTF-8" else bytes(map(self.characters().index, text))

    def lines(self, spark: SparkSession, path: Path, head: bytes) -> DataFrame:
        """A column `raw` of the file's records."""
        end = (
            self.line_end[-1:] if self.line_end.strip("\r\n") else "\n" if b"\n" in head or b"\r" not in head else "\r"
        )
        lines = spark.read.text(re.sub(r"([][{}*?\\])", r"\\\1", str(path)), lineSep=end)
        return lines.selectExpr(r"regexp_replace(decode(cast(value as binary), 'ISO-8859-1'), '\\r\\z', '') as raw")

    def fields(self, records: DataFrame, fields: Sequence[Field]) -> tuple[DataFrame, list[str]]:
        """The records that are rows, and the SQL of each field."""
        raise NotImplementedError

    def line(self, fields: Sequence[Field]) -> str:
        raise NotImplementedError

    def lines_to_skip(self, name: Path, head: bytes, fields: Sequence[Field]) -> int:
        """Fails where a file's opening shows that it has another layout."""
        return self.skip_rows

    def read(self, spark: SparkSession, name: Path, path: Path, fields: Sequence[Field]) -> DataFrame:
        """The file that is known as `name` is at `path` while it is staged."""
        with _open(path, "rb", path.suffix == ".gz") as file:
            head = file.read(1 << 20)
        if re.match(_UTF_16, head) and all(it.kind in _TEXTUAL for it in fields):
            raise ValueError(f"{name} is in UTF-16, which this project cannot read")
        layout = replace(self, encoding="UTF-8") if head.startswith(_BOM) else self
        records = layout.lines(spark, path, head)
        if head.startswith(_BOM):
            records = records.selectExpr(f"regexp_replace(raw, {literal('^' + _BOM.decode('latin-1'))}, '') as raw")
        if skip := layout.lines_to_skip(name, head.removeprefix(_BOM), fields):
            records = records.where(f"monotonically_increasing_id() >= {skip}")
        rows, values = layout.fields(records, fields)
        values = [literal(str(name)) if it.kind == "file" else sql for it, sql in zip(fields, values, strict=True)]
        if self.nul_ends_text:
            values = [f"substring_index({sql}, chr(0), 1)" for sql in values]
        rows = rows.selectExpr(
            *(f"{sql} as {it.column}" for it, sql in zip(fields, values, strict=True)), "0 as pc_row"
        )
        tests = " and ".join(f"contains({it.column}, chr(0)) is not true" for it in fields)
        return rows.where(tests) if tests and not self.nul_ends_text else rows


def numbered(spark: SparkSession, frames: Sequence[DataFrame], fields: Sequence[Field]) -> DataFrame:
    """The rows of several files. The first of `fields` names the column that orders them."""
    nothing = ", ".join(f"{it.column} string" for it in fields[1:] or [Field("pc_row")])
    rows = reduce(DataFrame.unionAll, frames) if frames else spark.createDataFrame([], nothing)
    return rows.selectExpr(f"monotonically_increasing_id() as {fields[0].column}", *(it.column for it in fields[1:]))


@dataclass(kw_only=True)
class Delimited(Layout):
    #: Any of them ends a field, and the first is written.
    delimiters: Sequence[str] = (",",)
    several_as_one: bool = False
    quote: str = ""
    escape: str = ""
    keeps_escape: bool = False
    #: An empty line is a NULL, and not nothing.
    has_one_column: bool = False
    #: As RFC 4180 quotes, and not every string.
    quotes_as_needed: bool = False

    @property
    def blanks(self) -> str:
        """A line of nothing else is no row."""
        return "".join(it for it in " \t\f\r" if it not in self.delimiters)

    def lines_to_skip(self, name: Path, head: bytes, fields: Sequence[Field]) -> int:
        lines = [it.decode(self.encoding, "replace").strip(self.blanks) for it in head.splitlines()]
        rows = list(filter(None, lines[self.skip_rows :][:100]))
        others = [other for other in ",;|\t" if all(other in row for row in rows)]
        if rows and others and not self.has_one_column and not any(it in row for it in self.delimiters for row in rows):
            raise ValueError(f"{name} contradicts its definition: its delimiter is {others[0]!r}")

        def is_header(line: str) -> bool:
            parts = [_letters(it) for it in re.split("|".join(map(re.escape, self.delimiters)), line)]
            stored = [it for it in fields if it.kind != "file"]
            return sum(parts[it.at : it.at + 1] == [_letters(it.name)] for it in stored) * 2 > len(stored)

        header = next((at for at, line in enumerate(lines[:20]) if is_header(line)), -1)
        if not 0 < self.skip_rows <= header:
            return self.skip_rows
        # Empty lines may push the header down, but a title may not.
        if sum(map(bool, lines[:header])) >= self.skip_rows:
            raise ValueError(f"{name} contradicts its definition: the column names are on line {header + 1}")
        return header + 1

    def fields(self, records: DataFrame, fields: Sequence[Field]) -> tuple[DataFrame, list[str]]:
        end = f"(?:{'|'.join(map(re.escape, self.delimiters))}){'+' * self.several_as_one}"
        quote, escape = re.escape(self.quote), re.escape(self.escape if self.escape != self.quote else "")
        inside = f"(?:{f'{escape}{quote}|' if escape else ''}{quote}{quote}|[^{quote}])*+"
        text = self.recoded("raw", False)
        parts = f"split({text}, {literal(end)})"
        if quote or escape:
            plain = f"(?:{f'{escape}{end}|' if escape else ''}(?!{end}).)*+"
            pattern = f"(?s)({f'{quote}{inside}{quote}(?:(?!{end}).)*+|' if quote else ''}{plain}){end}"
            parts = f"regexp_extract_all({text} || {literal(self.delimiters[0])}, {literal(pattern)}, 1)"
        kept = "$1$2" if self.keeps_escape else "$2"

        def value(field: Field) -> str:
            sql = f"get(parts, {field.at})"
            plain = f"regexp_replace({sql}, {literal(f'({escape})({end})')}, '{kept}')" if escape else sql
            if not quote:
                return f"nullif({plain}, '')"
            closed = literal(f"(?s)^{quote}({inside}){quote}")
            pairs = literal(f"(?:({escape or '(?!)'})|{quote})({quote})")
            return (
                f"nullif(case when not startswith({sql}, {literal(self.quote)}) then {plain} "
                f"when {sql} rlike {closed} then regexp_replace(regexp_extract({sql}, {closed}, 1), {pairs}, '{kept}') "
                f"when {sql} is not null then raise_error('a quote does not close on its line: ' || {sql}) end, '')"
            )

        rows = records if self.has_one_column else records.where(f"btrim(raw, {literal(self.blanks)}) <> ''")
        return rows.selectExpr(f"{parts} as parts"), [value(field) for field in fields]

    def line(self, fields: Sequence[Field]) -> str:
        delimiter, quote = self.delimiters[0], literal(self.quote)

        def value(field: Field) -> str:
            sql, special = field.column, self.quote or delimiter
            if field.kind != "text":
                return sql
            escaped = f"replace({sql}, {literal(special)}, {literal(self.escape + special)})" if self.escape else sql
            quoted = f"{quote} || {escaped} || {quote}" if self.quote else escaped
            needs = literal(rf"\A\z|[\"\r\n]|{re.escape(delimiter)}")
            return f"if({sql} rlike {needs}, {quoted}, {sql})" if self.quotes_as_needed else quoted

        values = ", ".join(f"coalesce({value(field)}, '')" for field in fields)
        return self.recoded(f"concat_ws({literal(delimiter)}, {values})", True)


@dataclass(kw_only=True)
class Fixed(Layout):
    width: int
    bytes_between: int = 1
    line_sequential: bool = False
    null: str = ""
    repeats_null: bool = False
    strips_blanks: bool = False
    #: NULL is written as blanks or zero, and a number starts at its field's first byte.
    is_mainframe: bool = False

    @property
    def is_ebcdic(self) -> bool:
        return self.encoded(" ") == b"\x40"

    def lines(self, spark: SparkSession, path: Path, head: bytes) -> DataFrame:
        opening = head.removeprefix(_BOM).splitlines()[self.skip_rows :][:100]
        lengths = [len(line) for line in opening if line.strip(b" ") or len(line) >= self.width]
        fitting = sum(self.width <= it < self.width + self.bytes_between for it in lengths)
        fits = fitting * 2 > len(lengths) and (b"\n" in head or b"\r" in head or len(head) <= self.width)
        if not self.is_ebcdic and (self.line_sequential or (self.line_end and fits)):
            return super().lines(spark, path, head)
        width, step = self.width, self.width + self.bytes_between
        block = step * ((8 << 20) // step + 1)

        def records(start: int) -> Iterator[tuple[str]]:
            with _open(path, "rb", path.suffix == ".gz") as file:
                file.seek(start)
                data = file.read(block).decode("latin-1")
            for record in (data[at : at + width] for at in range(0, len(data), step)):
                yield (record if len(record) == width else record.rstrip("\r\n\x1a"),)

        with _open(path, "rb", path.suffix == ".gz") as file:
            starts = range(len(_BOM) * head.startswith(_BOM), file.seek(0, 2), block)
        return spark.createDataFrame(
            spark.sparkContext.parallelize(starts, len(starts) or 1).flatMap(records), "raw string"
        )

    def fields(self, records: DataFrame, fields: Sequence[Field]) -> tuple[DataFrame, list[str]]:
        def value(field: Field) -> str:
            raw = f"substr(raw, {field.at + 1}, {field.width})"
            text, null = self.recoded(raw, False), self.encoded(self.null).decode("latin-1")
            if field.kind == "number":
                text = rf"coalesce(nullif(btrim({text}, ' \t\r\n'), ''), '0')"
            elif field.kind in ("text", "date", "file"):
                text = f"nullif(rtrim({text}), '')" if self.strips_blanks else text
            else:
                text = f"pc_read_mainframe({raw}, '{field.kind}', {field.width}, {field.scale}, {self.is_ebcdic})"
            flagged = (
                f"{raw} = {literal(null * field.width)}" if self.repeats_null else f"startswith({raw}, {literal(null)})"
            )
            is_null = f" or {flagged}" if null and not field.kind.endswith(("packed", "binary")) else ""
            return f"if({raw} = ''{is_null}, null, {text})"

        if any(field.kind not in _TEXTUAL for field in fields):
            records.sparkSession.udf.register("pc_read_mainframe", mainframe.read, "string")
        if self.encoding == "UTF-8":
            # A field that ends inside a character skips its row.
            texts = (it for it in fields if it.kind in ("text", "date", "number"))
            bounds = ", ".join(f"substr(raw, {it.at + 1}, {it.width})" for it in texts) or "''"
            records = records.where(f"is_valid_utf8(cast(encode(concat_ws(' ', {bounds}), 'ISO-8859-1') as string))")
        blank = literal(self.encoded(" ").decode("latin-1"))
        return records.where(f"length(raw) >= {self.width} or btrim(raw, {blank}) <> ''"), [value(it) for it in fields]

    def line(self, fields: Sequence[Field]) -> str:
        blank, values, end = literal(self.encoded(" ").decode("latin-1")), [], 0
        for field in sorted(fields, key=lambda field: field.at):
            null = "" if self.is_mainframe else self.null * (field.width if self.repeats_null else 1)
            text, pad = self.recoded(f"coalesce({field.column}, {literal(null)})", True), "rpad"
            if field.kind == "number" and not self.is_mainframe:
                text = f"if({field.column} is null, {text}, lpad({text}, {field.width}, {blank}))"
            elif field.kind not in ("text", "date", "number"):
                text = f"pc_write_mainframe({field.column}, '{field.kind}', {field.width}, {self.is_ebcdic})"
            values += [f"repeat({blank}, {field.at - end})"] * (field.at > end) + [
                f"{pad}({text}, {field.width}, {blank})"
            ]
            end = field.at + field.width
        return f"concat({', '.join(values)})"


@dataclass
class Target:
    path: str
    fields: Sequence[Field]
    _: KW_ONLY
    header: str = ""
    appends: bool = False
    order: str = ""
    #: The column `pc_file` names each row's file.
    is_named: bool = False

    def holdable(self, rows: DataFrame, layout: Layout) -> DataFrame:
        """PowerCenter rejects a row that the file's code page cannot hold."""
        if layout.encoding == "UTF-8":
            return rows
        others = literal("[^" + "".join(f"\\x{{{ord(it):X}}}" for it in layout.characters()) + "]")
        texts = ", ".join(it.column for it in self.fields if it.kind == "text")
        return rows.where(f"not concat_ws('', {texts}) rlike {others}") if texts else rows

    def write(self, rows: DataFrame, layout: Layout, path: Path, staged: dict[Path, Path], scratch: Path) -> None:
        """The executors write parts, which are then joined out of sight."""
        spark, parts = rows.sparkSession, scratch / uuid.uuid4().hex
        if isinstance(layout, Fixed) and layout.is_mainframe:
            spark.udf.register("pc_write_mainframe", mainframe.write, "string")
        self.holdable(rows, layout).createOrReplaceTempView("pc_rows")
        line = f"cast(encode({layout.line([it for it in self.fields if it.kind != 'file'])}, 'ISO-8859-1') as string)"
        end, order = layout.encoded(layout.line_end), f" order by {self.order}" if self.order else ""
        if self.is_named:
            order = f" distribute by pc_file sort by pc_file{f', {self.order}' if self.order else ''}"
        ordered = spark.sql(f"select * from pc_rows{order}")
        writer = ordered.selectExpr(f"{line} as line", *["pc_file"] * self.is_named).write.option(
            "lineSep", end.decode() or "\n"
        )
        (writer.partitionBy("pc_file") if self.is_named else writer).text(str(parts))
        for directory in sorted(parts.glob("pc_file=*")) if self.is_named else [parts]:
            name = PureWindowsPath(unquote(directory.name.partition("=")[2]).replace("__HIVE_DEFAULT_PARTITION__", ""))
            own = (
                path.parent / (name.name if name.anchor or ".." in name.parts else name.as_posix())
                if name.name
                else path
            )
            before, staged[own] = staged.get(own, own), scratch / f"{uuid.uuid4().hex}{own.suffix}"
            if self.appends and before.exists():
                shutil.copyfile(before, staged[own])
            with _open(staged[own], "ab", own.suffix == ".gz") as file:
                file.write(layout.encoded(self.header))
                for part in sorted(directory.glob("part-*")):
                    with part.open("rb") as lines:
                        while block := lines.read(
                            layout.width + 1 if isinstance(layout, Fixed) and not end else 1 << 20
                        ):
                            file.write(block if end else block[:-1])

    def keep(self, rows: DataFrame, layout: Layout, path: Path, staged: dict[Path, Path], scratch: Path) -> None:
        """The same rows as CSV with a header."""
        header = ",".join('"' + it.name.replace('"', '""') + '"' for it in self.fields) + "\n"
        plain = Target("", [Field(it.name) for it in self.fields], header=header, order=self.order)
        csv = Delimited(quote='"', escape='"', quotes_as_needed=True)
        plain.write(self.holdable(rows, layout), csv, path, staged, scratch)
