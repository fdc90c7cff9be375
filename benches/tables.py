"""The benchmark's data. Every value is a hash of its row's number, so it is the same on every run."""

from __future__ import annotations

from dataclasses import dataclass

DATES = "  @Datetime Format = A  19 yyyy-mm-dd hh24:mi:ss"

MACROS = """
CREATE MACRO below(n, i, salt) AS (hash(i, salt) % n::UBIGINT)::BIGINT;
CREATE MACRO one_of(words, i, salt) AS words[1 + below(len(words), i, salt)];
CREATE MACRO word(i, salt) AS left(md5((i * 31 + salt)::VARCHAR), 4 + below(7, i, salt));
CREATE MACRO syllable(i, salt) AS
    one_of(['ma', 'ri', 'son', 'ber', 'lin', 'ka', 'to', 'vic', 'del', 'an', 'st', 'or', 'mü', 'gé', 'ña', 'ło'],
        i, salt);
CREATE MACRO name(i, salt) AS syllable(i, salt) || syllable(i, salt + 50) || syllable(i, salt + 90);
CREATE MACRO cents(n, i, salt) AS (below(n, i, salt) / 100)::DECIMAL(9,2);
CREATE MACRO moment(i, salt) AS TIMESTAMP '2020-01-01' + to_seconds(below(1.5e8, i, salt));
CREATE MACRO email(n) AS word(n, 1) || '.' || n || '@example.org';
"""


@dataclass(frozen=True)
class Table:
    # Each is a name, a type as a sketch spells it, and SQL for its value in row `i`.
    columns: list[tuple[str, str, str]]
    # A fixed number of rows, or else a share of the benchmark's.
    rows: int | float = 1.0
    # Its decimals have more digits than a Double.
    exact: bool = False


def short_words(count: int, salt: int) -> str:
    return " || ' ' || ".join(f"word(i, {salt + number})" for number in range(count))


ORDER_COLUMNS = [
    ("ID", "int", "i + 1"),
    ("CUSTOMER_ID", "int", "1 + below(100000, i, 1)"),
    ("NAME", "string(30)", f"repeat(' ', below(3, i, 2)) || {short_words(2, 3)}"),
    ("STORE", "string(8)", "'S' || (100 + below(100, i, 5))"),
    ("PRODUCT", "string(10)", "'P-' || (100000 + below(55000, i, 6))"),
    ("QUANTITY", "int", "1 + below(20, i, 7)"),
    ("PRICE", "decimal(9,2)", "cents(50000, i, 8)"),
    ("ORDERED", "date", "moment(i, 9)"),
    ("STATUS", "string(10)", "one_of(['Shipped', 'OPEN', 'Delivered', 'Cancelled', NULL], i, 10)"),
    ("NOTE", "string(40)", short_words(3, 11)),
]
KINDS = [
    ("int", "below(100000, i, {})"),
    ("string(10)", "'w' || below(1e6, i, {})"),
    ("decimal(9,2)", "cents(1e6, i, {})"),
]
ID = ORDER_COLUMNS[0]

TABLES = {
    "orders": Table(ORDER_COLUMNS),
    "products": Table(
        [
            ("CODE", "string(10)", "'P-' || (100000 + i)"),
            ("CATEGORY", "string(12)", "word(below(40, i, 1), 2)"),
            ("COST", "decimal(9,2)", "cents(30000, i, 3)"),
        ],
        50_000,
    ),
    "customers": Table(
        [
            ("CUSTOMER", "int", "1 + i"),
            ("CITY", "string(20)", "word(below(900, i, 1), 2)"),
            ("SEGMENT", "string(12)", "one_of(['retail', 'trade', 'public'], i, 3)"),
        ],
        95_000,
    ),
    "ledger": Table(
        [
            ("ID", "bigint", "9000000000 + i"),
            ("ACCOUNT", "string(12)", "'AC' || (1000000 + below(500000, i, 1))"),
            ("AMOUNT", "decimal(20,4)", "below(1e18, i, 2)::DECIMAL(24,0) * 0.0001"),
            ("RATE", "decimal(7,4)", "(5000 + below(20000, i, 3)) * 0.0001"),
            ("FEE", "decimal(9,2)", "below(99999, i, 4) * 0.01"),
            ("MEMO", "string(40)", short_words(4, 5)),
        ],
        exact=True,
    ),
    "people": Table(
        [
            ID,
            ("SURNAME", "string(30)", "name(i, 1)"),
            ("STREET", "string(60)", "below(300, i, 2) || ' rue ' || name(i, 3) || '-' || name(i, 4)"),
            ("TOWN", "string(30)", "'Saint-' || name(below(900, i, 5), 6)"),
            ("COUNTRY", "string(20)", "one_of(['Österreich', 'España', 'France', 'Polska', 'Türkiye', NULL], i, 7)"),
            ("EMAIL", "string(40)", "email(below(250000, i, 8))"),
            ("SEEN", "date", "moment(i, 9)"),
            ("SCORE", "decimal(9,2)", "cents(100000, i, 10)"),
        ]
    ),
    "accounts": Table(
        [("LOGIN", "string(40)", "email(i)"), ("OWNER", "string(30)", "name(i, 1)"), ("TIER", "int", "below(9, i, 2)")],
        200_000,
    ),
    "bands": Table(
        [("LOW", "int", "i * 50"), ("HIGH", "int", "i * 50 + 39"), ("BAND", "string(10)", "word(i, 1)")], 2000
    ),
    "wide": Table([ID, *((f"C{n}", KINDS[n % 3][0], KINDS[n % 3][1].format(n)) for n in range(499))], 0.04),
    "essays": Table([ID, ("BODY", "string(12000)", f"left(repeat({short_words(5, 1)} || ' é ', 400), 10000)")], 0.02),
    "sparse": Table([ID, *((f"C{n}", KINDS[n % 3][0], "NULL") for n in range(30))]),
    "dirty": Table(
        [
            (name, ty, f"if(below(10, i, 20) = 0, 'n/a', ({sql})::VARCHAR)" if name == "QUANTITY" else sql)
            for name, ty, sql in ORDER_COLUMNS
        ]
    ),
    # One for each kind of argument, so that a function's job reads little else.
    "texts": Table(
        [ID, ("T", "string(40)", "' ' || name(i, 1) || ' ' || word(i, 2) || '-' || below(999, i, 3) || ' '")]
    ),
    "numbers": Table([ID, ("X", "double", "cents(100000, i, 1) + 1")]),
    "numerals": Table([ID, ("T", "string(12)", "cents(1e7, i, 1)")]),
    "dates": Table([ID, ("D", "date", "moment(i, 1)")]),
    "stamps": Table([ID, ("T", "string(20)", "strftime(moment(i, 1), '%d/%m/%Y %H:%M')")]),
}


def source(table: str) -> str:
    """Its part of a sketch."""
    ports = ", ".join(f"{name} {ty}" for name, ty, _ in TABLES[table].columns)
    return f"source {table}\n  {ports}\n  @SKIPROWS = 1\n{DATES}\n"
