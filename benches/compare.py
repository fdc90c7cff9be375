"""Times `offcenter compare` against the same checks in DuckDB. Exits 1 if it is slower at any."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from common import binary, measure, python_with, scratch

ROWS = int(os.environ.get("ROWS", "2000000"))
RUNS = int(os.environ.get("RUNS", "3"))
TEXTS = ["NAME", "CITY", "SOLD", "NOTE"]
COLUMNS = ["ID", *TEXTS, "QUANTITY", "PRICE"]

# The right side is shuffled, lacks some rows, has others, and differs in a few names and by a little in many prices.
MAKE = f"""
CREATE TABLE made AS SELECT n AS ID, 'name ' || hash(n) % 1000000 AS NAME, 'city ' || hash(n, 1) % 99 AS CITY,
    DATE '2020-01-01' + (hash(n, 2) % 2000)::INT AS SOLD, md5(n::TEXT) AS NOTE, hash(n, 3) % 50 AS QUANTITY,
    (hash(n, 4) % 1000000 / 100)::DECIMAL(9, 3) AS PRICE FROM range({ROWS} + 100) AS numbers(n);
COPY (FROM made WHERE ID < {ROWS}) TO 'a.csv';
COPY (SELECT * REPLACE (IF(ID % 1000 = 0, 'other', NAME) AS NAME, PRICE + IF(ID % 50 = 0, 0.001, 0) AS PRICE)
    FROM made WHERE ID >= 200 ORDER BY hash(ID, 5)) TO 'b.csv'
"""
PEER = """
import duckdb, json, sys, time
database = duckdb.connect()
database.execute("SET preserve_insertion_order = false; SET enable_progress_bar = false")
start = time.perf_counter()
counts = database.execute(sys.argv[1]).fetchone()
print(json.dumps([time.perf_counter() - start, [int(count) for count in counts]]))
"""


def side(name: str, price: str) -> str:
    types = {column: "VARCHAR" for column in COLUMNS} | {"PRICE": price}
    return f"read_csv('{name}.csv', header = true, auto_detect = false, columns = {types})"


def by_key(price: str, price_differs: str) -> str:
    differs = [f"a.{column} IS DISTINCT FROM b.{column}" for column in COLUMNS[1:-1]] + [price_differs]
    return (
        f"SELECT count_if(a.ID = b.ID AND ({' OR '.join(differs)})), count_if(b.ID IS NULL), count_if(a.ID IS NULL) "
        f"FROM {side('a', price)} AS a FULL JOIN {side('b', price)} AS b ON a.ID = b.ID"
    )


def bags_with_tolerance() -> str:
    """Pairs the rows that agree in all else in the order of their prices."""
    exact = ", ".join(COLUMNS[:-1])
    numbered = "(SELECT *, row_number() OVER (PARTITION BY {} ORDER BY PRICE) AS place FROM {})"
    a, b = (numbered.format(exact, side(name, "DOUBLE")) for name in "ab")
    unpaired = "count_if({0}.PRICE IS NOT NULL AND NOT coalesce(abs(a.PRICE - b.PRICE) <= 0.005, false))"
    return f"SELECT 0, {unpaired.format('a')}, {unpaired.format('b')} FROM {a} a FULL JOIN {b} b USING ({exact}, place)"


# Each query gives the changed, the missing and the extra rows.
CHECKS = {
    "bags": (
        [],
        "SELECT 0, sum(greatest(n, 0)), sum(greatest(-n, 0)) FROM (SELECT sum(n) AS n FROM "
        f"(SELECT *, 1 AS n FROM {side('a', 'VARCHAR')} UNION ALL SELECT *, -1 FROM {side('b', 'VARCHAR')}) "
        f"GROUP BY {', '.join(COLUMNS)})",
    ),
    "by key": (["--key=ID"], by_key("VARCHAR", "a.PRICE IS DISTINCT FROM b.PRICE")),
    "by key, tolerance": (
        ["--key=ID", "--numeric=PRICE", "--tolerance=0.005"],
        by_key("DOUBLE", "abs(a.PRICE - b.PRICE) > 0.005"),
    ),
    "bags, tolerance": (["--numeric=PRICE", "--tolerance=0.005"], bags_with_tolerance()),
}


def main() -> int:
    offcenter, python, met = binary(), python_with("duckdb"), True
    with scratch() as directory:
        root = Path(directory)
        subprocess.run([python, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", MAKE], cwd=root, check=True)
        print(f"{ROWS} rows, {(root / 'a.csv').stat().st_size / 1e6:.0f} MB a side")
        for name, (options, query) in CHECKS.items():
            command: list[str | Path] = [offcenter, "compare", "a.csv", "b.csv", "--format=json", *options]
            ours, theirs = [], []
            for _ in range(RUNS):
                own, printed = measure(command, root, status=1)
                peer, answer = measure([python, "-c", PEER, query], root)
                seconds, counts = json.loads(answer)
                assert [json.loads(printed)[kind] for kind in ("changed", "missing", "extra")] == counts, name
                ours.append(own)
                theirs.append((seconds, peer))
            best, (seconds, peer) = min(ours), min(theirs)
            tight, spilled = measure([*command, "--memory-limit=64MiB"], root, status=1)
            assert spilled == printed, f"{name}: the report differs under a memory limit"
            met &= best.seconds <= seconds
            print(
                f"{name:18} offcenter {best.seconds:.2f} s ({best.processor:.2f} CPU), {best.megabytes:.0f} MB; "
                f"DuckDB {seconds:.2f} s ({peer.processor:.2f} CPU), {peer.megabytes:.0f} MB; "
                f"{seconds / best.seconds:.2f}x as fast; within 64 MiB {tight.seconds:.2f} s, {tight.megabytes:.0f} MB",
                flush=True,
            )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
