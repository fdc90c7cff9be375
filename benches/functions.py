"""A job for each function, which reads its argument from a file and writes its result beside the row's number."""

from __future__ import annotations

from jobs import Job
from tables import DATES, TABLES

TEXT, WHOLE, FRACTION = "string(200)", "bigint", "decimal(15,2)"
Calls = list[tuple[str, str | None, str | None]]


def plain(name: str, argument: str = "X", duckdb: str | None = None, polars: str | None = None) -> tuple[str, str, str]:
    """A function of one number that all three know."""
    return f"{name}({argument})", f"{duckdb or name}({argument})", f"({argument}).{polars or name.lower()}()"


# By table and result type: the call, then its counterparts in DuckDB and Polars where there are any.
SCALARS: dict[tuple[str, str], Calls] = {
    ("texts", TEXT): [
        ("SUBSTR(T, 3, 9)", "substr(t, 3, 9)", "T.str.slice(2, 9)"),
        ("LTRIM(T)", "ltrim(t)", "T.str.strip_chars_start(' ')"),
        ("RTRIM(T, ' 0123456789')", "rtrim(t, ' 0123456789')", "T.str.strip_chars_end(' 0123456789')"),
        ("LPAD(T, 32, '*')", "lpad(t, 32, '*')", "T.str.pad_start(32, '*')"),
        ("RPAD(T, 32, '.')", "rpad(t, 32, '.')", "T.str.pad_end(32, '.')"),
        ("CONCAT(T, 'end')", "t || 'end'", "T + 'end'"),
        ("UPPER(T)", "upper(t)", "T.str.to_uppercase()"),
        ("LOWER(T)", "lower(t)", "T.str.to_lowercase()"),
        ("INITCAP(SUBSTR(T, 1, 7))", None, "T.str.head(7).str.to_titlecase()"),
        ("REVERSE(T)", "reverse(t)", "T.str.reverse()"),
        ("CHR(65 + MOD(ID, 26))", "chr(65 + id % 26)", None),
        ("REPLACECHR(1, T, 'a1', '_')", "translate(t, 'a1', '__')", "T.str.replace_many(['a', '1'], ['_', '_'])"),
        ("REPLACESTR(1, T, 'an', 'AN')", "replace(t, 'an', 'AN')", "T.str.replace_all('an', 'AN', literal=True)"),
        ("REG_EXTRACT(T, '.*-([0-9]+) ')", "regexp_extract(t, '^.*-([0-9]+) $', 1)", "T.str.extract('^.*-([0-9]+) $')"),
        ("REG_REPLACE(T, '[0-9]+', 'n')", "regexp_replace(t, '[0-9]+', 'n', 'g')", "T.str.replace_all('[0-9]+', 'n')"),
        ("SOUNDEX(T)", None, None),
        ("METAPHONE(T)", None, None),
        ("GREATEST(T, ' m')", "greatest(t, ' m')", "pl.max_horizontal(T, lit(' m'))"),
        ("IIF(ID > 500, T, 'low')", "if(id > 500, t, 'low')", "pl.when(ID > 500).then(T).otherwise(lit('low'))"),
        (
            "DECODE(MOD(ID, 3), 0, T, 1, 'one', 'two')",
            "CASE id % 3 WHEN 0 THEN t WHEN 1 THEN 'one' ELSE 'two' END",
            None,
        ),
        ("CHOOSE(1 + MOD(ID, 3), T, 'b', 'c')", "[t, 'b', 'c'][1 + id % 3]", None),
        ("MD5(T)", "md5(t)", None),
        ("SHA256(T)", "sha256(t)", None),
        ("ENC_BASE64(T)", "base64(encode(t))", "T.str.encode('base64')"),
        ("ENC_HEX(T)", "hex(t)", "T.str.encode('hex')"),
        ("LAG(T, 1)", "lag(t) OVER ()", "T.shift(1)"),
        ("LEAD(T, 1)", "lead(t) OVER ()", "T.shift(-1)"),
        ("CONVERT_BASE(TO_CHAR(ID), 10, 16)", "to_base(id, 16)", None),
    ],
    ("texts", WHOLE): [
        ("LENGTH(T)", "length(t)", "T.str.len_chars()"),
        ("INSTR(T, '-')", "instr(t, '-')", None),
        ("ASCII(SUBSTR(T, 2))", "ascii(substr(t, 2))", None),
        ("CHRCODE(SUBSTR(T, 3))", "unicode(substr(t, 3))", None),
        ("ISNULL(T)", "(t IS NULL)::INT", "T.is_null().cast(int)"),
        ("IS_SPACES(T)", "(trim(t) = '')::INT", "(T.str.strip_chars() == '').cast(int)"),
        (
            "REG_MATCH(T, ' [a-m].*-[0-9]{3} ')",
            "regexp_full_match(t, ' [a-m].*-[0-9]{3} ')::INT",
            "T.str.contains('^ [a-m].*-[0-9]{3} $').cast(int)",
        ),
        ("SQL_LIKE(T, '%an%-1%')", "(t LIKE '%an%-1%')::INT", "T.str.contains('an.*-1').cast(int)"),
        (
            "IN(SUBSTR(T, 2, 2), 'ma', 'ri', 'to', 'ka')",
            "(substr(t, 2, 2) IN ('ma', 'ri', 'to', 'ka'))::INT",
            "T.str.slice(1, 2).is_in(['ma', 'ri', 'to', 'ka']).cast(int)",
        ),
        (
            "INDEXOF(SUBSTR(T, 2, 2), 'ma', 'ri', 'to')",
            "coalesce(list_position(['ma', 'ri', 'to'], substr(t, 2, 2)), 0)",
            None,
        ),
        ("CRC32(T)", None, None),
        (
            "BINARY_LENGTH(DEC_BASE64(ENC_BASE64(T)))",
            "octet_length(from_base64(base64(encode(t))))",
            "T.str.encode('base64').str.decode('base64').bin.size()",
        ),
        (
            "BINARY_LENGTH(DEC_HEX(ENC_HEX(T)))",
            "octet_length(unhex(hex(t)))",
            "T.str.encode('hex').str.decode('hex').bin.size()",
        ),
        ("BINARY_COMPARE(DEC_HEX(ENC_HEX(T)), DEC_HEX('20'))", None, None),
        ("BINARY_LENGTH(BINARY_CONCAT(BINARY_SECTION(DEC_HEX(ENC_HEX(T)), 2, 5), DEC_HEX('20')))", None, None),
        ("LENGTH(EBCDIC_ISO88591(DEC_HEX(ENC_HEX(T))))", None, None),
        ("LENGTH(AES_DECRYPT(AES_ENCRYPT(T, 'sixteen byte key'), 'sixteen byte key'))", None, None),
        ("BINARY_LENGTH(DECOMPRESS(COMPRESS(T)))", None, None),
    ],
    ("numerals", FRACTION): [
        ("TO_INTEGER(T, TRUE)", "trunc(t::DOUBLE)::INT", "T.cast(float).cast(pl.Int32)"),
        ("TO_BIGINT(T, TRUE)", "trunc(t::DOUBLE)::BIGINT", "T.cast(float).cast(int)"),
        ("TO_DECIMAL(T, 2)", "t::DECIMAL(15,2)", "T.cast(pl.Decimal(15, 2))"),
        ("TO_FLOAT(T)", "t::DOUBLE", "T.cast(float)"),
    ],
    ("numerals", WHOLE): [
        (
            "IS_NUMBER(T)",
            "(try_cast(t AS DOUBLE) IS NOT NULL)::INT",
            "T.cast(float, strict=False).is_not_null().cast(int)",
        )
    ],
    ("numbers", TEXT): [("TO_CHAR(X)", "x::VARCHAR", "X.cast(str)")],
    ("numbers", FRACTION): [
        ("X * 3 + ID / 7 - 1", "x * 3 + id / 7 - 1", "X * 3 + ID / 7 - 1"),
        ("ROUND(X / 7, 2)", "round(x / 7, 2)", "(X / 7).round(2)"),
        ("TRUNC(X)", "trunc(x)", "X.truncate()"),
        *map(plain, ("FLOOR", "CEIL", "SQRT", "SIN", "COS")),
        plain("ABS", "X - 500"),
        plain("SIGN", "X - 500"),
        plain("LN", polars="log"),
        *(plain(name, "X / 1000") for name in ("EXP", "TAN", "SINH", "COSH", "TANH")),
        ("MOD(X, 7)", "x % 7", "X % 7"),
        ("POWER(X, 1.5)", "pow(x, 1.5)", "X.pow(1.5)"),
        ("LOG(3, X)", "log(3, x)", "X.log(3)"),
        ("LEAST(X, ID, 700)", "least(x, id, 700)", "pl.min_horizontal(X, ID, 700)"),
        ("FV(0.01, 12, X)", None, None),
        ("PV(0.01, 12, X)", None, None),
        ("PMT(0.01, 12, X)", None, None),
        ("NPER(0.01, 900, -X - 10)", None, None),
        ("RATE(24, -X - 500, 9000)", None, None),
        ("CUME(X)", "sum(x) OVER (ROWS UNBOUNDED PRECEDING)", "X.cum_sum()"),
        ("MOVINGSUM(X, 20)", "if(id >= 20, sum(x) OVER (ROWS 19 PRECEDING), NULL)", "X.rolling_sum(20)"),
        ("MOVINGAVG(X, 20)", "if(id >= 20, avg(x) OVER (ROWS 19 PRECEDING), NULL)", "X.rolling_mean(20)"),
        ("FLOOR(RAND())", "floor(random())", None),
        ("SETVARIABLE($$V, X)", None, None),
        ("SETMAXVARIABLE($$V, X)", None, None),
    ],
    ("dates", "date"): [
        ("ADD_TO_DATE(D, 'MM', 5)", "d + INTERVAL 5 MONTH", "D.dt.offset_by('5mo')"),
        ("ADD_TO_DATE(D, 'DD', 40)", "d + INTERVAL 40 DAY", "D + pl.duration(days=40)"),
        ("TRUNC(D, 'MM')", "date_trunc('month', d)", "D.dt.truncate('1mo')"),
        ("ROUND(D, 'HH')", "date_trunc('hour', d + INTERVAL 30 MINUTE)", "D.dt.round('1h')"),
        ("SET_DATE_PART(D, 'DD', 3)", "d - to_days(day(d) - 3)", "D.dt.replace(day=3)"),
        ("LAST_DAY(D)", "last_day(d) + d::TIME", "D.dt.month_end()"),
        (
            "MAKE_DATE_TIME(2000 + MOD(ID, 30), 4, 9)",
            "make_date(2000 + id % 30, 4, 9)",
            "pl.datetime(2000 + ID % 30, 4, 9)",
        ),
    ],
    ("dates", FRACTION): [
        (
            "DATE_DIFF(D, TO_DATE('2019', 'YYYY'), 'DD')",
            "epoch(d - TIMESTAMP '2019-01-01') / 86400",
            "(D - pl.datetime(2019, 1, 1)).dt.total_seconds() / 86400",
        )
    ],
    ("dates", WHOLE): [
        ("DATE_COMPARE(D, SYSTIMESTAMP())", "sign(epoch(d - current_localtimestamp()))", None),
        ("GET_DATE_PART(D, 'MM')", "month(d)", "D.dt.month()"),
    ],
    ("dates", TEXT): [("TO_CHAR(D, 'DY DD MON YYYY')", "strftime(d, '%a %d %b %Y')", "D.dt.strftime('%a %d %b %Y')")],
    ("stamps", "date"): [
        ("TO_DATE(T, 'DD/MM/YYYY HH24:MI')", "strptime(t, '%d/%m/%Y %H:%M')", "T.str.to_datetime('%d/%m/%Y %H:%M')")
    ],
    ("stamps", WHOLE): [
        (
            "IS_DATE(T, 'MM/DD/YYYY HH24:MI')",
            "(try_strptime(t, '%m/%d/%Y %H:%M') IS NOT NULL)::INT",
            "T.str.to_datetime('%m/%d/%Y %H:%M', strict=False).is_not_null().cast(int)",
        )
    ],
}

AGGREGATES: Calls = [
    ("COUNT(X)", "count(x)", "X.count()"),
    ("SUM(X, X > 50)", "sum(x) FILTER (x > 50)", "X.filter(X > 50).sum()"),
    ("AVG(X)", "avg(x)", "X.mean()"),
    ("MIN(X)", "min(x)", "X.min()"),
    ("MAX(X)", "max(x)", "X.max()"),
    ("FIRST(X)", "arg_min(x, id)", "X.first()"),
    ("LAST(X)", "arg_max(x, id)", "X.last()"),
    ("MEDIAN(X)", "median(x)", "X.median()"),
    ("PERCENTILE(X, 50)", "quantile_cont(x, 0.5)", "X.quantile(0.5, 'linear')"),
    ("VARIANCE(X)", "variance(x)", "X.var()"),
    ("STDDEV(X)", "stddev(x)", "X.std()"),
]


def scalar(table: str, ty: str, call: str, duckdb: str | None, polars: str | None) -> Job:
    argument = TABLES[table].columns[1][0]
    variable = "variable $$V double = 0\n" if "$$V" in call else ""
    return Job(
        f"{variable}expression it < {table}\n  ID, in {argument}\n  out R {ty} = {call}\ntarget out < it\n{DATES}\n",
        duckdb and f"SELECT id, {f'round({duckdb}, 2)' if ty == FRACTION else duckdb} FROM {table}",
        polars and f"{table}.select(ID, R={polars})",
        ordered=" OVER " in (duckdb or ""),
        tolerance=0.011,
    )


def aggregate(call: str, duckdb: str | None, polars: str | None) -> Job:
    return Job(
        "expression e < numbers\n  in ID, X\n  out K int = MOD(ID, 1000)\n"
        f"aggregator it < e\n  by K, in X\n  out R {FRACTION} = {call}\ntarget out < it\n",
        f"SELECT id % 1000, {duckdb} FROM numbers GROUP BY ALL",
        f"numbers.group_by(ID % 1000).agg({polars})",
        tolerance=0.011,
    )


FUNCTIONS = {it[0]: scalar(table, ty, *it) for (table, ty), calls in SCALARS.items() for it in calls}
FUNCTIONS |= {it[0]: aggregate(*it) for it in AGGREGATES}
