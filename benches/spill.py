#!/usr/bin/env python3
"""Runs each transformation that holds rows on ten times the memory limit, and checks its bytes and its peak."""

from __future__ import annotations

import argparse
import hashlib
import sys

from bench import bench
from common import table
from jobs import JOBS, Job
from tables import source

SLACK_MEGABYTES = 64
AGAIN = source("orders").replace("source orders", "source again") + "  @session.Source filename = orders.csv\n"
CACHED = """
  lookup K int, lookup C int, lookup N string(30), lookup S string(8), lookup P string(10), lookup Q int
  lookup R decimal(9,2), lookup O string(19), lookup T string(10), lookup E string(40)
"""
FROM_ORDERS = "  @SKIPROWS = 1\n  @session.Lookup source filename = orders.csv\n"

SPILLING = {
    "Sorter": JOBS["sort"].mapping,
    "Aggregator": """
aggregator a < orders
  by NOTE, *
  out TOTAL decimal(15,2) = SUM(PRICE)
target out < a
""",
    "Rank": """
rank r < orders
  by CUSTOMER_ID, rank PRICE, *
  @Number of Ranks = 15
target out < r
""",
    "Joiner": f"""{AGAIN}
joiner j < again, orders
  master K < again.ID, master N < again.NAME, master E < again.NOTE, master O < again.ORDERED
  ID < orders.ID, CUSTOMER_ID < orders.CUSTOMER_ID
  @Join Condition = K = CUSTOMER_ID
  @Join Type = Full Outer Join
target out < j
""",
    "Lookup": f"""
lookup l < orders{CACHED}  CUSTOMER_ID
  @Lookup condition = K = CUSTOMER_ID
{FROM_ORDERS}target out < l
""",
    "Lookup, range": f"""
lookup l < orders{CACHED}  CUSTOMER_ID
  @Lookup condition = K > CUSTOMER_ID
{FROM_ORDERS}target out < l
""",
    "Lookup, dynamic": """
lookup products < orders
  lookup K string(40) < NOTE, lookup N string(30) < NAME, lookup S string(8) < STORE, NOTE, NAME, STORE
  @Lookup condition = K = NOTE
  @Dynamic Lookup Cache = YES
  @SKIPROWS = 1
target out < products
""",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    faults = []
    with bench(parser.parse_args().rows) as it:
        add = table("transformation", "in memory", "under a tenth of its input")
        for name, mapping in SPILLING.items():
            it.prepare(Job(mapping))
            limit = it.file("orders").stat().st_size // 10
            measures, digests = [], set()
            for options in [], [f"--memory-limit={limit}"]:
                measures.append(it.run(options))
                with (it.root / "offcenter" / "out.csv").open("rb") as written:
                    digests.add(hashlib.file_digest(written, "sha256").digest())
            add(name, *(f"{own.seconds:.2f} s, {own.megabytes:.0f} MB" for own in measures))
            checks = {
                "its bytes differ": len(digests) > 1,
                "it passed the limit": measures[1].megabytes > limit / 2**20 + SLACK_MEGABYTES,
                "it left a temporary file": any((it.root / ".offcenter" / "staging").iterdir()),
            }
            faults += [f"{name}: {fault}" for fault, found in checks.items() if found]
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
