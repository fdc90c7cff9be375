"""A job for each transformation that no headline job isolates, and for each awkward shape of data or logic."""

from __future__ import annotations

from jobs import Job
from tables import DATES

OUT = f"target out < it\n{DATES}\n"
SHORT = "ID, CUSTOMER_ID, PRODUCT, QUANTITY, PRICE"
DEPTH = 60
LIMITS = [(step * 8, f"'b{step}'") for step in range(1, DEPTH + 1)]
CODES = [(f"'S{100 + step}'", f"'region {step}'") for step in range(DEPTH)]


def copied(table: str) -> Job:
    return Job(f"target out < {table}\n{DATES}\n", f"FROM {table}", table)


def computed(ports: str) -> str:
    return f"expression it < orders\n  ID, in STORE, in PRICE, in QUANTITY\n  {ports}\ntarget out < it\n"


TRANSFORMATIONS = {
    "Source Qualifier": copied("orders"),
    "Filter": Job(
        f"filter it < orders\n  @Filter Condition = QUANTITY > 10 AND STATUS = 'OPEN'\n{OUT}",
        "FROM orders WHERE quantity > 10 AND status = 'OPEN'",
        "orders.filter(QUANTITY > 10, STATUS == 'OPEN')",
    ),
    "Router and Union": Job(
        f"router r < orders\n  {SHORT}\n  group A = QUANTITY > 8\n  group B = PRICE < 200\nunion it < r.A, r.B\n{OUT}",
        f"WITH t AS (SELECT {SHORT} FROM orders) FROM t WHERE quantity > 8 UNION ALL FROM t WHERE price < 200",
        f"pl.concat([orders.select({SHORT}).filter(test) for test in (QUANTITY > 8, PRICE < 200)])",
    ),
    "Sorter, distinct": Job(
        f"sorter it < orders\n  key STORE, key QUANTITY, key STATUS\n  @Distinct = YES\n{OUT}",
        "SELECT DISTINCT store, quantity, status FROM orders ORDER BY ALL",
        "orders.select(STORE, QUANTITY, STATUS).unique().sort(pl.all(), nulls_last=True)",
        ordered=True,
    ),
    "Rank": Job(
        "rank it < orders\n  by CUSTOMER_ID, rank ID, PRODUCT, PRICE\n  @Number of Ranks = 3\n"
        "target out < it\n  CUSTOMER_ID, ID, PRODUCT, PRICE\n",
        """SELECT customer_id, id, product, price FROM orders
        QUALIFY row_number() OVER (PARTITION BY customer_id ORDER BY id DESC) <= 3""",
        "orders.select(CUSTOMER_ID, ID, PRODUCT, PRICE).filter(ID.rank(descending=True).over(CUSTOMER_ID) <= 3)",
    ),
    "Normalizer": Job(
        "normalizer it < orders\n  ID int\n  WORD string < NAME STORE PRODUCT\ntarget out < it\n  ID, WORD\n",
        "SELECT id, unnest([name, store, product]) FROM orders",
        "orders.unpivot(['NAME', 'STORE', 'PRODUCT'], index='ID').drop('variable')",
    ),
    "Sequence Generator": Job(
        f"sequence q\n  @Reset = YES\ntarget out < q, orders\n  NEXTVAL, {SHORT}\n",
        f"SELECT row_number() OVER (), {SHORT} FROM orders",
        f"orders.select({SHORT}).with_row_index(offset=1)",
        ordered=True,
    ),
    "Update Strategy": Job(
        f"strategy it < orders\n  {SHORT}\n"
        f"  @Update Strategy Expression = IIF(QUANTITY > 9, DD_UPDATE, DD_INSERT)\n{OUT}",
        f"SELECT {SHORT} FROM orders",
        f"orders.select({SHORT})",
    ),
    "Joiner, full outer": Job(
        "joiner it < customers, orders\n  master CUSTOMER, master CITY, ID, CUSTOMER_ID\n"
        f"  @Join Condition = CUSTOMER = CUSTOMER_ID\n  @Join Type = Full Outer Join\n{OUT}",
        "SELECT customer, city, id, customer_id FROM orders FULL JOIN customers ON customer = customer_id",
        """orders.join(customers, left_on=CUSTOMER_ID, right_on=CUSTOMER, how="full")
            .select(CUSTOMER, CITY, ID, CUSTOMER_ID)""",
    ),
    "Lookup, unconnected": Job(
        "lookup products\n  in WANTED string(10), lookup CODE string(10), return CATEGORY string(12)\n"
        "  @Lookup condition = CODE = WANTED\n  @SKIPROWS = 1\n"
        f"expression it < orders\n  ID, in PRODUCT\n  out KIND string(12) = :LKP.products(PRODUCT)\n{OUT}",
        "SELECT id, category FROM orders LEFT JOIN products ON code = product",
        "orders.join(products, left_on=PRODUCT, right_on=CODE, how='left').select(ID, CATEGORY)",
    ),
    "Lookup, dynamic": Job(
        "lookup customers < orders\n  lookup CUSTOMER int < CUSTOMER_ID, ID, CUSTOMER_ID\n"
        "  @Lookup condition = CUSTOMER = CUSTOMER_ID\n  @Dynamic Lookup Cache = YES\n  @SKIPROWS = 1\n"
        "filter it < customers\n  ID, CUSTOMER_ID, NewLookupRow\n  @Filter Condition = NewLookupRow = 1\n"
        "target out < it\n  ID, CUSTOMER_ID\n",
        "SELECT min(id), customer_id FROM orders ANTI JOIN customers ON customer = customer_id GROUP BY ALL",
        """orders.join(customers, left_on=CUSTOMER_ID, right_on=CUSTOMER, how="anti")
            .group_by(CUSTOMER_ID).agg(ID.min()).select(ID, CUSTOMER_ID)""",
    ),
    "Aggregator, sorted input": Job(
        "expression e < orders\n  in ID, QUANTITY\n  out BATCH int = TRUNC(ID / 8)\n"
        f"aggregator it < e\n  by BATCH, in QUANTITY\n  out UNITS int = SUM(QUANTITY)\n  @Sorted Input = YES\n{OUT}",
        "SELECT id // 8, sum(quantity) FROM orders GROUP BY ALL",
        "orders.group_by(ID // 8).agg(QUANTITY.sum())",
    ),
}

SHAPES = {
    "500 columns": copied("wide"),
    "10 KB strings": Job(
        "expression it < essays\n  ID, in BODY\n  out SIZE int = LENGTH(BODY)\n"
        f"  out LOUD string(12000) = UPPER(REPLACESTR(1, BODY, 'ab', '_'))\n{OUT}",
        "SELECT id, length(body), upper(replace(body, 'ab', '_')) FROM essays",
        "essays.select(ID, SIZE=BODY.str.len_chars(),"
        " LOUD=BODY.str.replace_all('ab', '_', literal=True).str.to_uppercase())",
    ),
    "all NULL": copied("sparse"),
    "one group": Job(
        "aggregator it < orders\n  in QUANTITY, in PRICE, in NOTE\n  out UNITS bigint = SUM(QUANTITY)\n"
        f"  out MEAN decimal(9,2) = AVG(PRICE)\n  out TOP string = MAX(NOTE)\n{OUT}",
        "SELECT sum(quantity), round(avg(price), 2), max(note) FROM orders",
        "orders.select(QUANTITY.sum(), PRICE.mean(), NOTE.max())",
    ),
    "all groups distinct": Job(
        "aggregator it < orders\n  by NOTE, in PRICE\n  out N int = COUNT(*)\n"
        f"  out TOTAL decimal(15,2) = SUM(PRICE)\n{OUT}",
        "SELECT note, count(*), round(sum(price), 2) FROM orders GROUP BY note",
        "orders.group_by(NOTE).agg(pl.len(), PRICE.sum())",
    ),
    # The peers only drop the rows, while offcenter also keeps each with its cause.
    "a tenth unreadable": Job(
        f"target out < dirty\n{DATES}\n",
        "FROM dirty WHERE quantity IS NOT NULL",
        "dirty.filter(QUANTITY.is_not_null())",
    ),
    "a tenth rejected": Job(
        f"strategy it < orders\n  @Update Strategy Expression = IIF(QUANTITY > 18, DD_REJECT, DD_INSERT)\n{OUT}",
        "FROM orders WHERE quantity <= 18",
        "orders.filter(QUANTITY <= 18)",
    ),
    f"{DEPTH} nested IIF": Job(
        computed("out R string = " + "".join(f"IIF(PRICE < {a}, {b}, " for a, b in LIMITS) + "'top'" + ")" * DEPTH),
        "SELECT id, CASE " + " ".join(f"WHEN price < {a} THEN {b}" for a, b in LIMITS) + " ELSE 'top' END FROM orders",
        "orders.select(ID, pl"
        + "".join(f".when(PRICE < {a}).then(lit({b}))" for a, b in LIMITS)
        + ".otherwise(lit('top')))",
    ),
    f"DECODE of {DEPTH}": Job(
        computed("out R string = DECODE(STORE, " + "".join(f"{a}, {b}, " for a, b in CODES) + "'other')"),
        "SELECT id, CASE store " + " ".join(f"WHEN {a} THEN {b}" for a, b in CODES) + " ELSE 'other' END FROM orders",
        "orders.select(ID, STORE.replace_strict({" + ", ".join(f"{a}: {b}" for a, b in CODES) + "}, default='other'))",
    ),
    "true recurrence": Job(
        computed("var v = IIF(ID = 1, PRICE, 0.75 * v + 0.25 * PRICE)\n  out R decimal(9,2) = v"),
        None,
        "orders.select(ID, PRICE.ewm_mean(alpha=0.25, adjust=False))",
        tolerance=0.011,
    ),
    "range lookup": Job(
        "lookup bands < orders\n  lookup LOW int, lookup HIGH int, lookup BAND string(10), ID, CUSTOMER_ID\n"
        "  @Lookup condition = LOW <= CUSTOMER_ID AND HIGH >= CUSTOMER_ID\n  @SKIPROWS = 1\n"
        "target out < bands\n  ID, BAND\n",
        "SELECT id, if(high >= customer_id, band, NULL) FROM orders ASOF LEFT JOIN bands ON customer_id >= low",
        """orders.select(ID, CUSTOMER_ID).sort(CUSTOMER_ID).join_asof(bands, left_on=CUSTOMER_ID, right_on=LOW)
            .select(ID, pl.when(HIGH >= CUSTOMER_ID).then(BAND))""",
    ),
    "high-precision sums": Job(
        "aggregator it < ledger\n  by FEE, in AMOUNT, in RATE\n  out TOTAL decimal(28,4) = SUM(AMOUNT)\n"
        f"  out TOP decimal(7,4) = MAX(RATE)\n{OUT}session\n  @Enable high precision = YES\n",
        "SELECT fee, sum(amount), max(rate) FROM ledger GROUP BY fee",
        "ledger.group_by(FEE).agg(AMOUNT.sum(), RATE.max())",
    ),
}
