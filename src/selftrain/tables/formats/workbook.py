"""Excel and OpenDocument workbooks.

A small workbook can unpack to billions of cells, and the library that reads it aborts when memory
runs out. So it runs in `sheet_process`, whose memory is capped.
"""

from collections.abc import Iterator

from selftrain.checks import GIB, free_memory
from selftrain.tables.cells import Cells
from selftrain.tables.formats.grid import Grid, Request, Row, from_rows, take_head
from selftrain.tables.formats.isolated import run_isolated
from selftrain.tables.source import Source

# A sheet is loaded whole, so larger ones would need many gigabytes.
MAX_BYTES = 2**29
MAX_CELLS = 50_000_000  # in a sheet
MAX_MEMORY = 6 * GIB


def read_workbook(source: Source) -> Grid:
    path, memory = source.path, min(free_memory(), MAX_MEMORY)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Save it as CSV.")
    crashed = (
        f"{path} is damaged, or unpacks to more than the {memory / GIB:.1f} GiB of memory that it "
        "may use. Delete any stray cells far from the table, or save the sheet as CSV."
    )
    request = (str(path), source.sheet, MAX_CELLS, memory)
    ((name, cells, other_sheets),) = run_isolated("sheet_process.py", request, crashed)
    rows = [Row(*each) for each in enumerate(cells, 1)]

    def blocks(request: Request) -> Iterator[Cells]:
        yield from_rows(request.header, rows[request.header.first_row - 1 :])

    return Grid(f"sheet {name!r}", blocks, head=take_head(path, rows), other_sheets=other_sheets)
