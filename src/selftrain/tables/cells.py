"""Rows that have been read, as a matrix of numbers and a few columns of text."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.tables.names import Header

TEXT = pa.large_string()
_N_SAMPLED = 200  # rows that show what kind of values a column holds; more would only cost time
_CACHED_FLOATS = 2**17  # so many stay in the processor's cache between two passes


def cached_parts(matrix: NDArray[Any]) -> list[slice]:
    """Slices of rows that fit in the processor's cache, if the matrix is stored row by row."""
    step = max(_CACHED_FLOATS // matrix.shape[1], 8) if matrix.flags.c_contiguous else len(matrix)
    return [slice(start, start + step) for start in range(0, len(matrix), step)]


def as_mask(flags: pa.Array) -> BoolArray:
    """Arrow's booleans, with a null for false."""
    return np.asarray((flags.fill_null(False) if flags.null_count else flags).to_numpy(False))


def matches(texts: pa.Array, pattern: str) -> BoolArray:
    return as_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def blank(texts: pa.Array, where: BoolArray) -> pa.Array:
    return pc.if_else(where, pa.scalar(None, TEXT), texts) if where.any() else texts


def as_codes(texts: pa.Array) -> IntArray:
    """A number for each distinct text, counting from 0 in order of appearance, and -1 for a gap."""
    return np.asarray(texts.dictionary_encode().indices.fill_null(-1), dtype=int)


def numbers_as_text(numbers: FloatArray) -> pa.Array:
    """In one spelling, with null for NaN. A whole number has no decimal point and no exponent."""
    is_whole = (np.round(numbers) == numbers) & (np.abs(numbers) < 2**62)
    whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(TEXT)
    rest = pa.array(numbers, mask=is_whole | np.isnan(numbers)).cast(TEXT)
    return pc.if_else(is_whole, whole, rest)


@dataclass(frozen=True, eq=False)
class Cells:
    """`numbers` has NaN for a gap or a word.

    `texts` has the cells as they were written, for the columns that hold a word or may hold IDs.
    It has a null for a gap, and for a cell that the file gave as a number.
    """

    header: Header
    row_numbers: IntArray  # as an editor or a spreadsheet shows them
    numbers: FloatArray
    texts: dict[int, pa.Array] = field(default_factory=dict)
    misfits: dict[int, int] = field(default_factory=dict)  # lengths of ragged rows, by number

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        texts = {
            column: pa.concat_arrays([part._written(column) for part in parts])
            for column in {column for part in parts for column in part.texts}
        }
        return cls(
            parts[0].header,
            np.concatenate([part.row_numbers for part in parts]),
            np.concatenate([part.numbers for part in parts]),
            texts,
            {number: length for part in parts for number, length in part.misfits.items()},
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def without(self, rows: BoolArray) -> "Cells":
        if not rows.any():
            return self
        kept = pa.array(~rows)
        texts = {column: each.filter(kept) for column, each in self.texts.items()}
        return Cells(self.header, self.row_numbers[~rows], self.numbers[~rows], texts, self.misfits)

    def _written(self, column: int) -> pa.Array:
        return self.texts[column] if column in self.texts else pa.nulls(len(self), TEXT)

    def text(self, column: int) -> pa.Array:
        """Each cell as it was written if that is known, so that 007 is not 7."""
        written = self._written(column)
        if not written.null_count:
            return written
        return pc.coalesce(written, numbers_as_text(self.numbers[:, column]))

    def levels(self, column: int) -> pa.Array:
        """A column's words, and its numbers in one spelling, so that 01 and 1.0 are both 1."""
        return pc.coalesce(numbers_as_text(self.numbers[:, column]), self._written(column))

    def words(self, column: int) -> pa.Array:
        """The cells that are neither a number nor a gap, with null for the rest."""
        return blank(self._written(column), ~np.isnan(self.numbers[:, column]))

    def is_filled(self, column: int) -> BoolArray:
        is_number = ~np.isnan(self.numbers[:, column])
        return (
            is_number | as_mask(self.texts[column].is_valid())
            if column in self.texts
            else is_number
        )

    def is_empty_in(self, columns: Sequence[int]) -> BoolArray:
        """The rows that have no value in any of `columns`."""
        is_empty = np.ones(len(self), dtype=bool)
        # The middle column is usually a feature, and settles nearly every row.
        for column in chain(columns[len(columns) // 2 :][:1], columns):
            is_empty &= ~self.is_filled(column)
            if not is_empty.any():
                break
        return is_empty

    @cached_property
    def text_columns(self) -> set[int]:
        """Those that are mostly words, unless their numbers vary more, which makes them strays."""
        found = set()
        for column in self.texts:
            words, numbers = self.words(column), self.numbers[:, column]
            numbers = numbers[~np.isnan(numbers)]
            is_mostly_words = len(words) - words.null_count > len(numbers)
            if is_mostly_words and (
                not len(numbers) or pc.count_distinct(words).as_py() >= len(pd.unique(numbers))
            ):
                found.add(column)
        return found

    @cached_property
    def ranges(self) -> FloatArray:
        """Each column's lowest and highest number, or NaN if it has none."""
        ranges = np.full((2, self.numbers.shape[1]), np.nan)
        for rows in cached_parts(self.numbers):
            np.fmin(ranges[0], np.fmin.reduce(self.numbers[rows]), out=ranges[0])
            np.fmax(ranges[1], np.fmax.reduce(self.numbers[rows]), out=ranges[1])
        return ranges

    def sample(self, columns: Sequence[int]) -> FloatArray:
        """The numbers in `columns`, for rows from all over the table."""
        return self.numbers[:: 1 + len(self) // _N_SAMPLED][:, list(columns)]

    def is_whole(self, column: int) -> bool:
        numbers = self.numbers[:, column]
        return column not in self.text_columns and not (np.floor(numbers) < numbers).any()

    def place(self, row: int, column: int | None = None) -> str:
        """Where to look in the file."""
        across, down = ("column", "row") if self.header.is_turned else ("row", "column")
        place = f"{self.header.path}, {across} {self.row_numbers[row]}"
        return place if column is None else f"{place}, {down} {self.header.names[column]!r}"

    def find_words(self, columns: Iterable[int], pattern: str = "(?s).*") -> list[tuple[int, int]]:
        """The row and column of each word in `columns` that matches `pattern`, row after row."""
        worded = sorted(self.texts.keys() & columns)
        if not worded:
            return []
        words = pa.concat_arrays([self.words(column) for column in worded])
        rows, places = np.nonzero(matches(words, pattern).reshape(len(worded), -1).T)
        return list(zip(rows.tolist(), np.take(worded, places).tolist(), strict=True))

    def describe(self, found: Collection[tuple[int, int]], fault: str) -> str:
        """Show the first of the cells that were `found`, and count them all."""
        row, column = next(iter(found))
        text = self.text(column)[row].as_py()
        count = f" ({len(found):,} such cells)" if len(found) > 1 else ""
        return f"{self.place(row, column)}: {text[:40]!r} {fault}{count}."

    def refuse(self, found: Collection[tuple[int, int]], fault: str, remedy: str) -> None:
        if found:
            raise ValueError(f"{self.describe(found, fault)} {remedy}")

    def refuse_misfits(self, header_row: int) -> None:
        """A short row may have lost any of its cells, so none of them can be placed."""
        if self.misfits:
            (number, length), width = min(self.misfits.items()), len(self.header.names)
            count = f" ({len(self.misfits):,} such rows)" if len(self.misfits) > 1 else ""
            if length > width:
                remedy = "Name every column, and quote any cell that holds the separator."
            else:
                remedy = "Write NA in each empty cell, or delete the row if it is no sample."
            raise ValueError(
                f"{self.header.path}, row {number}: {length} cells, where the header has "
                f"{width}{count}. The table starts at row {header_row}. {remedy}"
            )
