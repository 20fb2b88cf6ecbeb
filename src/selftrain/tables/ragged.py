"""Rows with more or fewer cells than the header."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from selftrain.tables.names import is_unnamed
from selftrain.tables.numbers import as_number, as_text
from selftrain.tables.source import Row

REMARKS_HEADER = re.compile(r"(note|remark|comment|description)s?", re.IGNORECASE)


class RowLengths:
    """Some programs leave off a row's empty last cells. But a short row may also have lost a cell further left,
    which would put the rest under the wrong names. `targets` are the columns that are often empty.
    """

    def __init__(self, names: list[str], targets: Collection[int], head: list[Row]) -> None:
        self._names, self._targets, self._head = names, targets, head
        self._n_named = max(
            (column + 1 for column, name in enumerate(names) if not is_unnamed(name)), default=0
        )
        self._accepted: set[int] = set()

    def find_misfits(self, rows: list[Row]) -> dict[int, int]:
        """The length of each row whose cells cannot be placed, by its number."""
        width = len(self._names)
        misfits = [
            row for row in rows if len(row.cells) > width and any(map(as_text, row.cells[width:]))
        ]
        for length in {len(row.cells) for row in rows if len(row.cells) < self._n_named}:
            misfits += self._misfits_of_length(length, rows)
        return {row.number: len(row.cells) for row in misfits}

    def _misfits_of_length(self, length: int, rows: list[Row]) -> list[Row]:
        positions = [at for at, row in enumerate(rows) if len(row.cells) == length]
        short = [rows[at] for at in positions]
        lacking = range(length, self._n_named)
        longer = [row.cells for row in [*self._head, *rows] if len(row.cells) > length]
        if not longer:
            is_spare = (
                column in self._targets or REMARKS_HEADER.fullmatch(self._names[column])
                for column in lacking
            )
            return [] if all(is_spare) else short

        last_cells = [row.cells[-1] for row in short]
        in_place = _resemble(last_cells, [cells[length - 1] for cells in longer])
        shifted = _resemble(
            last_cells, [cells[length] for cells in longer] + [cells[-1] for cells in longer]
        )
        if length not in self._accepted:
            is_rare = len(short) <= min(3, len(rows) / 10)
            is_plain = np.mean(in_place) > 0.5 > np.mean(shifted)
            is_regular = 4 * len(short) >= len(rows) or positions[0] == len(rows) - len(short)
            if is_rare or not (
                is_plain or (is_regular and any(column in self._targets for column in lacking))
            ):
                return short
            self._accepted.add(length)
        moved = [
            row
            for row, fits, fits_next in zip(short, in_place, shifted, strict=True)
            if fits_next and not fits
        ]
        # A few rows beyond the range of a few others prove nothing, unless the two columns are clearly apart.
        return moved if 2 * len(moved) > len(short) or np.mean(shifted) < 0.5 else []


def _resemble(cells: Sequence[Any], column: Sequence[Any]) -> list[bool]:
    """Whether each cell could come from `column`: a word among words, or a number near its numbers."""
    texts = [text for text in map(as_text, column) if text]
    numbers = [number for number in map(as_number, texts) if not np.isnan(number)]
    low, high = min(numbers, default=np.nan), max(numbers, default=np.nan)
    margin = high - low if len(numbers) >= 5 and high > low else max(high - low, abs(high))
    values = [as_number(as_text(cell)) for cell in cells]
    return [
        len(numbers) < len(texts) if np.isnan(value) else low - margin <= value <= high + margin
        for value in values
    ]
