"""Rows that have been read."""

from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from selftrain.checks import FloatArray, IntArray
from selftrain.tables.names import Header
from selftrain.tables.numbers import as_text


@dataclass(frozen=True, eq=False)
class Cells:
    """`numbers` has NaN for a gap or a word. The words are listed apart, as most tables have few."""

    header: Header
    row_numbers: IntArray
    numbers: FloatArray
    word_positions: IntArray  # in `numbers`, flattened
    word_texts: list[str]
    verbatim: dict[int, list[str]]  # columns that may hold IDs, in which 007 is not 7
    misfits: dict[int, int]  # the length of each row that does not fit the header, by its number
    is_transposed: bool

    @classmethod
    def stack(cls, parts: Iterable[Self]) -> Self:
        """Each part's numbers are let go as they are added, so that a table is never held twice."""
        numbers, rest = array("d"), []
        for part in parts:
            rest.append(
                replace(
                    part, numbers=np.zeros(0), word_positions=part.word_positions + len(numbers)
                )
            )
            numbers.frombytes(part.numbers.data.cast("B"))
        return replace(
            rest[0],
            row_numbers=np.concatenate([part.row_numbers for part in rest]),
            numbers=np.frombuffer(numbers).reshape(-1, len(rest[0].header.names)),
            word_positions=np.concatenate([part.word_positions for part in rest]),
            word_texts=[text for part in rest for text in part.word_texts],
            verbatim={
                column: [text for part in rest for text in part.verbatim[column]]
                for column in rest[0].verbatim
            },
            misfits={number: length for part in rest for number, length in part.misfits.items()},
        )

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def words(self) -> pd.DataFrame:
        """The `row`, `column` and `text` of each word, row after row."""
        rows, columns = np.divmod(self.word_positions, self.numbers.shape[1])
        return pd.DataFrame(
            {"row": rows, "column": columns, "text": pd.Series(self.word_texts, dtype=object)}
        )

    def words_in(self, columns: Collection[int]) -> pd.DataFrame:
        return self.words[self.words["column"].isin(columns)]

    @cached_property
    def _words_by_column(self) -> dict[Any, Any]:
        return self.words.groupby("column").indices

    @cached_property
    def text_columns(self) -> set[int]:
        """Those that are mostly words, unless their numbers vary more: then the words are strays."""
        found = set()
        for column, places in self._words_by_column.items():
            numbers = self.numbers[~np.isnan(self.numbers[:, column]), column]
            if len(places) > len(numbers) and len({self.word_texts[at] for at in places}) >= len(
                set(numbers)
            ):
                found.add(int(column))
        return found

    def values(self, column: int) -> NDArray[np.object_]:
        """A column's words, and its numbers in one spelling. A gap is empty."""
        texts = np.full(len(self), "", dtype=object)
        is_number = ~np.isnan(self.numbers[:, column])
        texts[is_number] = list(map(as_text, self.numbers[is_number, column].tolist()))
        places = self._words_by_column.get(column, [])
        texts[self.word_positions[places] // self.numbers.shape[1]] = [
            self.word_texts[at] for at in places
        ]
        return texts

    def text(self, column: int) -> list[str]:
        """As it was written, if the column was kept so."""
        return self.verbatim.get(column) or self.values(column).tolist()

    def place(self, row: int, column: int | None = None) -> str:
        """Where to look in the file."""
        across, down = ("column", "row") if self.is_transposed else ("row", "column")
        place = f"{self.header.path}, {across} {self.row_numbers[row]}"
        return place if column is None else f"{place}, {down} {self.header.names[column]!r}"

    def refuse(self, words: pd.DataFrame, fault: str, remedy: str) -> None:
        """Raise an error that shows the first of `words` and counts them all, if there are any."""
        if len(words):
            row, column, text = words.iloc[0]
            count = f" ({len(words):,} such cells)" if len(words) > 1 else ""
            raise ValueError(f"{self.place(row, column)}: {text[:40]!r} {fault}{count}. {remedy}")
