"""The headline jobs, each as a mapping, in DuckDB and in Polars."""

from __future__ import annotations

import re
from dataclasses import dataclass

from tables import DATES, TABLES, source


@dataclass(frozen=True)
class Job:
    # Without its sources, which are the tables that it names.
    mapping: str
    # A query, or a script of COPY statements.
    duckdb: str | None = None
    # An expression that gives a frame, or frames by the names of their files.
    polars: str | None = None
    # The order of its rows counts.
    ordered: bool = False
    # Rows are matched by their first column, and numbers may differ by this much.
    tolerance: float = 0

    def sources(self) -> list[str]:
        inputs = {it for line in re.findall(r"^\w+ \w+ < (.*)", self.mapping, re.M) for it in line.split(", ")}
        return [name for name in TABLES if name in inputs and f"lookup {name} " not in self.mapping]

    def tables(self) -> list[str]:
        return self.sources() + [name for name in TABLES if re.search(rf"^lookup {name}\b", self.mapping, re.M)]

    def sketch(self) -> str:
        return "".join(map(source, self.sources())) + self.mapping


def copy(query: str, name: str = "out.csv", options: str = "") -> str:
    return f"COPY ({query}) TO 'duckdb/{name}' (HEADER false{options});"


ROUTED = "ID, CUSTOMER_ID, STORE, PRODUCT, QUANTITY, PRICE, ORDERED, CATEGORY, COST"
JOINED = "ID, CUSTOMER_ID, PRODUCT, QUANTITY, PRICE, ORDERED, CITY, SEGMENT"
RUNNING = "STORE, ID, CUSTOMER_ID, PRODUCT, QUANTITY, PRICE"
PEOPLE = "ID, SURNAME, STREET, TOWN, COUNTRY, EMAIL, SEEN, SCORE"

JOBS = {
    "cleanse": Job(
        """
expression clean < orders
  ID, in RAW_NAME < NAME, STORE, in QUANTITY, in PRICE, in ORDERED, in RAW_STATUS < STATUS, in RAW_NOTE < NOTE
  out NAME string(30) = UPPER(LTRIM(RTRIM(RAW_NAME)))
  out STATUS string(10) = IIF(ISNULL(RAW_STATUS), 'unknown', LOWER(RAW_STATUS))
  out AMOUNT decimal(12,2) = ROUND(QUANTITY * PRICE, 2)
  out DAY string(10) = TO_CHAR(ORDERED, 'YYYY-MM-DD')
  out NOTE string(12) = SUBSTR(RAW_NOTE, 1, 12)
filter kept < clean
  @Filter Condition = STATUS <> 'cancelled' AND AMOUNT > 20
target out < kept
  ID, NAME, STORE, STATUS, AMOUNT, DAY, NOTE
""",
        """FROM (SELECT id, upper(trim(name)), store, coalesce(lower(status), 'unknown') AS status,
            round(quantity * price, 2) AS amount, ordered::DATE, left(note, 12) FROM orders)
        WHERE status <> 'cancelled' AND amount > 20""",
        """orders.select(ID, NAME.str.strip_chars(" ").str.to_uppercase(), STORE,
            STATUS.str.to_lowercase().fill_null("unknown"), (QUANTITY * PRICE).round(2).alias("AMOUNT"),
            ORDERED.dt.date(), NOTE.str.head(12)).filter(STATUS != "cancelled", AMOUNT > 20)""",
    ),
    "lookup": Job(
        f"""
lookup products < orders
  lookup CODE string(10), lookup CATEGORY string(12), lookup COST decimal(9,2)
  ID, CUSTOMER_ID, STORE, PRODUCT, QUANTITY, PRICE, ORDERED
  @Lookup condition = CODE = PRODUCT
  @SKIPROWS = 1
router split < products
  {ROUTED}
  group UNKNOWN = ISNULL(CATEGORY)
  group LOSS = PRICE < COST
target unknown < split.UNKNOWN
{DATES}
target loss < split.LOSS
{DATES}
target rest < split.DEFAULT
{DATES}
""",
        f"CREATE OR REPLACE TEMP TABLE t AS SELECT {ROUTED} FROM orders LEFT JOIN products ON code = product;"
        + copy("FROM t WHERE category IS NULL", "unknown.csv")
        + copy("FROM t WHERE price < cost", "loss.csv")
        + copy("FROM t WHERE price >= cost", "rest.csv"),
        f"""{{name: orders.join(products, left_on=PRODUCT, right_on=CODE, how="left").select({ROUTED}).filter(test)
            for name, test in [("unknown.csv", CATEGORY.is_null()), ("loss.csv", PRICE < COST),
                ("rest.csv", PRICE >= COST)]}}""",
    ),
    "aggregate": Job(
        f"""
aggregator totals < orders
  by CUSTOMER_ID, in QUANTITY, in PRICE, in ORDERED
  out ORDERS int = COUNT(*)
  out UNITS int = SUM(QUANTITY)
  out SPENT decimal(15,2) = SUM(QUANTITY * PRICE)
  out LATEST date = MAX(ORDERED)
target out < totals
{DATES}
""",
        """SELECT customer_id, count(*), sum(quantity), round(sum(quantity * price), 2), max(ordered)
        FROM orders GROUP BY customer_id""",
        """orders.group_by(CUSTOMER_ID)
            .agg(pl.len(), QUANTITY.sum(), (QUANTITY * PRICE).sum().alias("SPENT"), ORDERED.max())""",
    ),
    "sort": Job(
        f"""
sorter sorted < orders
  key ORDERED, key ID, *
target out < sorted
  ID, CUSTOMER_ID, NAME, STORE, PRODUCT, QUANTITY, PRICE, ORDERED, STATUS, NOTE
{DATES}
""",
        "FROM orders ORDER BY ordered, id",
        "orders.sort(ORDERED, ID)",
        ordered=True,
    ),
    "running": Job(
        f"""
sorter sorted < orders
  key {RUNNING}
expression running < sorted
  *
  var v_new int = STORE <> v_store
  var v_total = IIF(v_new, 0, v_total) + PRICE
  var v_store string(8) = STORE
  out TOTAL decimal(15,2) = v_total
  out NEW int = v_new
  out FILE string(20) = STORE || '.csv'
control split < running
  @Transaction Control Condition = IIF(NEW, TC_COMMIT_BEFORE, TC_CONTINUE_TRANSACTION)
target out < split
  {RUNNING}, TOTAL, filename FileName < FILE
""",
        copy(
            f"""SELECT {RUNNING}, round(sum(price) OVER (PARTITION BY store ORDER BY id ROWS UNBOUNDED PRECEDING), 2)
            FROM orders""",
            "stores",
            ", FORMAT csv, PARTITION_BY store, WRITE_PARTITION_COLUMNS true",
        ),
        f"""[(pl.PartitionBy("polars/stores", key="STORE", include_key=True),
            orders.select({RUNNING}, TOTAL=PRICE.cum_sum().over(STORE)))]""",
    ),
    "join": Job(
        f"""
joiner joined < customers, orders
  master CUSTOMER, master CITY, master SEGMENT, ID, CUSTOMER_ID, PRODUCT, QUANTITY, PRICE, ORDERED
  @Join Condition = CUSTOMER = CUSTOMER_ID
target out < joined
  {JOINED}
{DATES}
""",
        f"SELECT {JOINED} FROM orders JOIN customers ON customer = customer_id",
        f"orders.join(customers, left_on=CUSTOMER_ID, right_on=CUSTOMER).select({JOINED})",
    ),
    "precision": Job(
        """
expression convert < ledger
  ID, ACCOUNT, AMOUNT, in RATE, in FEE
  out GROSS decimal(28,8) = AMOUNT * RATE
  out NET decimal(28,8) = AMOUNT * RATE - FEE
target out < convert
session
  @Enable high precision = YES
""",
        "SELECT id, account, amount, amount * rate AS gross, gross - fee FROM ledger",
        """ledger.select(ID, ACCOUNT, AMOUNT, GROSS=(gross := AMOUNT.cast(pl.Decimal(28, 8)) * RATE),
            NET=gross - FEE)""",
    ),
    "accents": Job(
        """
expression clean < people
  ID, in SURNAME, in STREET, in TOWN, in COUNTRY, in EMAIL
  out CAPITALS string(30) = UPPER(SURNAME)
  out ADDRESS string(100) = REPLACESTR(1, STREET, 'rue', 'r.') || ' / ' || LOWER(TOWN)
  out CODE string(3) = UPPER(SUBSTR(COUNTRY, 1, 3))
  out USER string(40) = SUBSTR(EMAIL, 1, INSTR(EMAIL, '@') - 1)
  out LETTERS int = LENGTH(STREET)
target out < clean
""",
        """SELECT id, upper(surname), replace(street, 'rue', 'r.') || ' / ' || lower(town), upper(left(country, 3)),
            split_part(email, '@', 1), length(street) FROM people""",
        """people.select(ID, SURNAME.str.to_uppercase(),
            STREET.str.replace_all("rue", "r.", literal=True) + " / " + TOWN.str.to_lowercase(),
            COUNTRY.str.head(3).str.to_uppercase(), EMAIL.str.split_exact("@", 1).struct[0],
            LETTERS=STREET.str.len_chars())""",
    ),
    "text groups": Job(
        f"""
aggregator totals < people
  by COUNTRY, by TOWN, in SURNAME, in SEEN, in SCORE
  out PEOPLE int = COUNT(*)
  out TOTAL decimal(15,2) = SUM(SCORE)
  out FIRST_NAME string(30) = MIN(SURNAME)
  out LATEST date = MAX(SEEN)
target out < totals
{DATES}
""",
        "SELECT country, town, count(*), round(sum(score), 2), min(surname), max(seen) FROM people GROUP BY ALL",
        "people.group_by(COUNTRY, TOWN).agg(pl.len(), SCORE.sum(), SURNAME.min(), SEEN.max())",
    ),
    "text sort": Job(
        f"""
sorter sorted < people
  key TOWN, key desc SURNAME, key SEEN, key ID, *
target out < sorted
  {PEOPLE}
{DATES}
""",
        "FROM people ORDER BY town, surname DESC, seen, id",
        "people.sort(TOWN, SURNAME, SEEN, ID, descending=[False, True, False, False])",
        ordered=True,
    ),
    "text join": Job(
        """
joiner joined < accounts, people
  master LOGIN, master OWNER, master TIER, ID, SURNAME, EMAIL, SCORE
  @Join Condition = LOGIN = EMAIL
  @Join Type = Master Outer Join
target out < joined
  ID, SURNAME, EMAIL, SCORE, OWNER, TIER
""",
        "SELECT id, surname, email, score, owner, tier FROM people LEFT JOIN accounts ON login = email",
        """people.join(accounts, left_on=EMAIL, right_on=LOGIN, how="left")
            .select(ID, SURNAME, EMAIL, SCORE, OWNER, TIER)""",
    ),
}
