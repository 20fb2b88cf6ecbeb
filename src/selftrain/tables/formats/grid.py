"""What every format gives: its header or its first rows, and a way to read the rest as `Cells`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from selftrain.tables.cells import TEXT, Cells
from selftrain.tables.names import Header, is_unnamed
from selftrain.tables.numbers import as_text
from selftrain.tables.source import check_width

BLOCK_CELLS = 2**21  # Larger blocks are hardly quicker, and `predict` holds a few at a time.
_MIN_ROWS = 16  # in a block, as each block costs some time for each column
_HEAD_ROWS = 130  # The header must be among the first 100, and the rows below it show what it is.
_HEAD_CELLS = 2**16


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[Any]  # text, numbers, or None


@dataclass
class Request:
    """How the rows are to be read. The reader adds to it what each block teaches."""

    header: Header
    row_length: int  # more than the header's, if the rows end in separators
    text_columns: set[int]
    decimal: str | None  # None until the file shows it
    is_whole: bool  # whether all rows will be held, so that one block is best


class Grid(NamedTuple):
    """A format that names its columns gives a `header`. Any other gives its `head` of rows."""

    kind: str  # for `inspect`
    blocks: Callable[[Request], Iterator[Cells]]
    header: Header | None = None
    head: Sequence[Row] = ()
    decimal: str | None = None  # the mark to expect, unless the cells show another
    n_rows: int = 0  # if it is known before they are read
    other_sheets: Sequence[str] = ()
    notes: Sequence[str] = ()
    may_be_turned: bool = True  # false if the format says which way the samples run


def by_slices(
    header: Header, n_rows: int, read: Callable[[slice, Request], tuple[Any, dict[int, pa.Array]]]
) -> Callable[[Request], Iterator[Cells]]:
    """The `blocks` of a format that can `read` the numbers and the texts of any slice of rows."""

    def blocks(request: Request) -> Iterator[Cells]:
        size = n_rows if request.is_whole else max(BLOCK_CELLS // len(header.names), _MIN_ROWS)
        for start in range(0, n_rows, size):
            numbers, texts = read(slice(start, start + size), request)
            yield Cells(header, np.arange(start + 1, start + 1 + len(numbers)), numbers, texts)

    return blocks


def take_head(path: Path, rows: Iterable[Row]) -> list[Row]:
    """The first rows that hold anything: fewer of them in a very wide table."""
    head, n_cells = [], 0
    for row in rows:
        check_width(path, len(row.cells))
        if any(map(as_text, row.cells)) and not str(row.cells[0]).startswith("##"):
            head.append(row)
            n_cells += len(row.cells)
            if len(head) == _HEAD_ROWS or n_cells > max(_HEAD_CELLS, 6 * len(row.cells)):
                break
    return head


def from_rows(header: Header, rows: Sequence[Row]) -> Cells:
    """For a sheet, or for text whose rows are ragged. Empty cells beyond the header are ignored."""
    width = n_named = len(header.names)
    while n_named and is_unnamed(header.names[n_named - 1]):
        n_named -= 1
    rows = [row for row in rows if any(map(as_text, row.cells))]
    misfits = {
        number: len(cells)
        for number, cells in rows
        if len(cells) < n_named or any(map(as_text, cells[width:]))
    }
    padded = ((cells + [None] * (width - len(cells)))[:width] for _, cells in rows)
    numbers, texts = np.full((len(rows), width), np.nan, order="F"), {}
    for column, cells in enumerate(zip(*padded, strict=True)):
        numbers[:, column] = [None if isinstance(cell, str) else cell for cell in cells]
        written = [cell if isinstance(cell, str) else None for cell in cells]
        if any(written):
            texts[column] = pa.array(written, TEXT)
    return Cells(header, np.array([row.number for row in rows], dtype=int), numbers, texts, misfits)


def from_arrow(header: Header, first_row: int, table: pa.Table, texts: Collection[int]) -> Cells:
    """`table` has numbers in every column but `texts`."""
    n_rows, width = table.num_rows, len(header.names)
    written = {column: table.column(column).cast(TEXT).combine_chunks() for column in texts}
    # One call makes the whole matrix, with a column of NaN in the place of each column of text.
    sources = np.arange(width)
    sources[list(texts)] = table.num_columns
    padded = table.append_column("", pa.array(np.full(n_rows, np.nan))).select(sources.tolist())
    parts = [batch.to_tensor(True, row_major=False).to_numpy() for batch in padded.to_batches()]
    numbers = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return Cells(header, first_row + np.arange(n_rows), numbers, written)
