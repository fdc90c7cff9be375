"""Prints the seconds that the ODBC driver alone takes to load or read the table BENCH, with its buffers ready."""

from __future__ import annotations

import ctypes
import os
import sys
import time
from itertools import islice

BATCH = 10_000
WIDTH = 32
TYPES = ["int4", "varchar", "varchar", "numeric", "timestamp"]
# From sql.h and sqlext.h.
CHAR, VARCHAR, INPUT, TERMINATED = 1, 12, 1, -3
ODBC_VERSION, PARAMSET_SIZE, ROW_ARRAY_SIZE, NO_DATA = 200, 22, 27, 100


class Driver:
    def __init__(self, text: str) -> None:
        self.library = ctypes.CDLL("libodbc.so.2")
        self.seconds = 0.0
        environment, connection, self.statement = (ctypes.c_void_p() for _ in range(3))
        self.call("SQLAllocHandle", 1, None, ctypes.byref(environment))
        self.call("SQLSetEnvAttr", environment, ODBC_VERSION, 3, 0)
        self.call("SQLAllocHandle", 2, environment, ctypes.byref(connection))
        self.call("SQLDriverConnect", connection, None, text.encode(), TERMINATED, None, 0, None, 0)
        self.call("SQLAllocHandle", 3, connection, ctypes.byref(self.statement))

    def call(self, name: str, *arguments: object) -> int:
        """Only the time inside these calls counts."""
        wide = [ctypes.c_ssize_t(it) if isinstance(it, int) else it for it in arguments]
        start = time.perf_counter()
        status = ctypes.c_short(getattr(self.library, name)(*wide)).value
        self.seconds += time.perf_counter() - start
        assert status >= 0, f"{name} failed"
        return status

    def fetch(self) -> None:
        self.call("SQLExecDirect", self.statement, b"SELECT * FROM BENCH", TERMINATED)
        self.call("SQLSetStmtAttr", self.statement, ROW_ARRAY_SIZE, 2048, 0)
        buffers = [(ctypes.create_string_buffer(2048 * WIDTH), (ctypes.c_ssize_t * 2048)()) for _ in TYPES]
        for number, (cells, lengths) in enumerate(buffers, 1):
            self.call("SQLBindCol", self.statement, number, CHAR, cells, WIDTH, lengths)
        while self.call("SQLFetch", self.statement) != NO_DATA:
            pass

    def insert(self, sql: str, columns: list[list[str]]) -> None:
        self.call("SQLSetStmtAttr", self.statement, PARAMSET_SIZE, len(columns[0]), 0)
        width = max(len(cell) for column in columns for cell in column) + 1
        buffers = ["".join(cell.ljust(width, "\0") for cell in column).encode() for column in columns]
        for number, cells in enumerate(buffers, 1):
            self.call("SQLBindParameter", self.statement, number, INPUT, CHAR, VARCHAR, width, 0, cells, width, None)
        self.call("SQLExecDirect", self.statement, sql.encode(), TERMINATED)
        self.call("SQLFreeStmt", self.statement, 0)


def main(job: str, path: str) -> None:
    driver = Driver(os.path.expandvars(os.environ["ODBC_URL"].removeprefix("odbc:")) + ";UseDeclareFetch=1;Fetch=10000")
    if job == "fetch":
        driver.fetch()
    with open(path) as file:
        while job != "fetch" and (rows := [line.strip().split(",") for line in islice(file, BATCH)]):
            columns = [list(column) for column in zip(*rows, strict=True)]
            if job == "unnest":
                arrays = ", ".join(f"unnest(CAST(? AS {name}[]))" for name in TYPES)
                driver.insert(f"INSERT INTO BENCH SELECT {arrays}", [["{" + ",".join(it) + "}"] for it in columns])
            else:
                driver.insert("INSERT INTO BENCH VALUES (?, ?, ?, ?, ?)", columns)
    print(driver.seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
