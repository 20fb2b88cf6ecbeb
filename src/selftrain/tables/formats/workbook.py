"""Excel and OpenDocument workbooks.

A small workbook can unpack to billions of cells, and the library that reads it aborts when memory runs out.
So it runs in a process of its own, `sheet_process`, whose memory is capped.
"""

import pickle
import subprocess
import sys
from pathlib import Path

from selftrain.checks import GIB, free_memory
from selftrain.tables.source import Grid, Row, Source

MAX_BYTES = 2**29
MAX_CELLS = 50_000_000  # in a sheet
MAX_MEMORY = 6 * GIB


def read_workbook(source: Source) -> Grid:
    path = source.path
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(
            f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a workbook. Save it as CSV."
        )
    memory = min(free_memory(), MAX_MEMORY)
    finished = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("sheet_process.py")],
        input=pickle.dumps((str(path), source.sheet, MAX_CELLS, memory)),
        capture_output=True,
    )
    if finished.returncode:
        raise ValueError(
            f"{path} is damaged, or unpacks to more than the {memory / GIB:.1f} GiB of memory that it may use. "
            "Delete any stray cells far from the table, or save the sheet as CSV."
        )
    answer = pickle.loads(finished.stdout)
    if isinstance(answer, ValueError):
        raise answer
    rows, other_sheets = answer
    return Grid((Row(*row) for row in rows), other_sheets=other_sheets)
