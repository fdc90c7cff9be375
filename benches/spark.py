#!/usr/bin/env python3
"""Times one job natively and as its translation on local Spark, and checks that both wrote the same rows."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
from pathlib import Path

from common import binary, export, measure, python_with, scratch
from jobs import JOBS
from run import SCRIPT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", default="aggregate", choices=JOBS)
    parser.add_argument("--rows", type=int, default=2_000_000)
    given = parser.parse_args()
    offcenter, python = binary(), python_with("duckdb", "polars", "pyspark[sql]")
    os.environ |= {"OFFCENTER_PYTHON": str(python), "SPARK_LOCAL_IP": "127.0.0.1"}
    with scratch() as directory:
        root = Path(directory)
        (root / "SrcFiles").mkdir()
        (root / "job.xml").write_text(export(JOBS[given.job]))
        measure([python, SCRIPT, "generate", str(given.rows)], root)
        for name, options in (("native", []), ("spark", ["--engine=spark"])):
            print(f"{name}: {measure([offcenter, 'run', 'job.xml', *options], root)[0].seconds:.2f} s", flush=True)
            shutil.move(root / "TgtFiles", root / name)
        # Sums that are added in another order may round to another cent.
        subprocess.run([offcenter, "compare", "native", "spark", "--tolerance=0.011"], cwd=root, check=True)


if __name__ == "__main__":
    main()
