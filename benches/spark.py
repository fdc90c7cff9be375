#!/usr/bin/env python3
"""Times one job natively and as its translation on local Spark, and checks that both wrote the same rows."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess

from bench import bench
from common import python_with
from jobs import JOBS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", default="aggregate", choices=JOBS)
    parser.add_argument("--rows", type=int, default=2_000_000)
    given = parser.parse_args()
    os.environ |= {"OFFCENTER_PYTHON": str(python_with("pyspark[sql]")), "SPARK_LOCAL_IP": "127.0.0.1"}
    with bench(given.rows) as it:
        it.prepare(JOBS[given.job])
        for name, options in (("native", []), ("spark", ["--engine=spark"])):
            print(f"{name}: {it.run(options).seconds:.2f} s", flush=True)
            shutil.move(it.root / "offcenter", it.root / name)
        # Sums that are added in another order may round to another cent.
        subprocess.run([it.offcenter, "compare", "native", "spark", "--tolerance=0.011"], cwd=it.root, check=True)


if __name__ == "__main__":
    main()
