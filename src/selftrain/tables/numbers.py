"""Cells as people write them: numbers with a decimal point or comma, gaps, and words."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selftrain.checks import BoolArray, FloatArray
from selftrain.tables.cells import TEXT, Cells, as_mask, blank, matches
from selftrain.tables.source import Source

GAPS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "\u2013", "\u2014", ".", "?")
UNCLEAR = "[-+\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 and 1.234 are numbers under either mark
DECORATED = r"[<>≤≥~$€£(]?=?\s*[-+]?[\d.,]*\d([dD][-+]\d+)?\s*\D{0,8}"  # <0.1, 1.5 mg, (0.5)
_NAMED_NUMBERS = {"true": 1.0, "false": 0.0} | {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
}
_OTHER = {".": ",", ",": "."}
_GROUPING = " '\u2019\u00a0\u202f\u2009"
_MAY_BE_NUMBER = f"[-+\u2212.,0-9][-+\u2212.,0-9eE{_GROUPING}]*|(?i:true|false|[-+]?inf(inity)?)"
_STARTS_NUMBER = np.isin(np.arange(256), list("-+\u2212.,0123456789tTfFiI".encode()))
_NUMBER = {
    # One sign groups all of a number's thousands, so the comma in 1 234,567 is decimal.
    mark: re.compile(
        rf"[-+\u2212]?((\d+|[1-9]\d{{0,2}}(?P<sign>[{other}{_GROUPING}])\d{{3}}((?P=sign)\d{{3}})*)"
        rf"(\{mark}\d*)?|\{mark}\d+)([eE][-+\u2212]?\d+)?"
    )
    for mark, other in _OTHER.items()
}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}\u2212", ".-", other + _GROUPING) for mark, other in _OTHER.items()
}


def as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell).strip()


def as_number(text: str, marks: str = ".,") -> float:
    """The value under the first of the decimal `marks` that fits, or NaN."""
    for mark in marks:
        if _NUMBER[mark].fullmatch(text):
            return float(text.translate(_TO_PYTHON[mark]))
    return _NAMED_NUMBERS.get(text.lower(), np.nan)


def _marks_shown(cells: Iterable[Any]) -> Counter[str]:
    """How many cells are numbers under only one decimal mark, for each mark."""
    texts = (cell.strip() for cell in cells if isinstance(cell, str))
    fits = ([mark for mark in ".," if _NUMBER[mark].fullmatch(text)] for text in texts)
    return Counter(marks[0] for marks in fits if len(marks) == 1)


def _starts_as_number(texts: pa.Array) -> BoolArray:
    """The first byte rules out IDs such as S12 ten times faster than a pattern does."""
    _, offsets, content = texts.buffers()
    starts = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts)]
    first_bytes = np.frombuffer(content or b" ", np.uint8).take(starts, mode="clip")
    return np.asarray(_STARTS_NUMBER.take(first_bytes))


class NumberReader:
    """Reads the numbers that a format left as text.

    Only cells such as 1,234 depend on the file's decimal mark, which its other cells show.
    `sample` is some of its first cells, and `usual` is the mark that its format suggests.
    """

    def __init__(self, source: Source, sample: Iterable[Any], usual: str | None) -> None:
        self._usual, self._hint = usual, source.options.decimal
        self._largest = defaultdict[int, float](float)  # of each column's clear values so far
        shown = _marks_shown(sample)
        # --decimal may have been meant for another file, so it never overrules this one.
        is_unopposed = not shown and usual is None and source.is_main
        self._given = source.decimal or (
            self._hint if self._hint in shown or is_unopposed else None
        )
        self._known = self._given or max(shown, key=shown.__getitem__, default=None)

    @property
    def mark(self) -> str | None:
        return self._known or self._usual

    def read(self, cells: Cells, verbatim: Collection[int], ranges: FloatArray | None) -> Cells:
        """Fill in `cells.numbers`. Keep only the texts that hold words, or are `verbatim`.

        `ranges` has the lowest and highest value that each column is known to take, or NaN.
        """
        if not cells.texts:
            return cells
        columns, n_rows = np.array(list(cells.texts)), len(cells)
        flat = pc.utf8_trim_whitespace(pa.concat_arrays(list(cells.texts.values())))
        is_gap = as_mask(pc.less_equal(pc.binary_length(flat), max(map(len, GAPS))))
        is_gap[is_gap] = as_mask(
            pc.is_in(pc.ascii_lower(flat.filter(is_gap)), pa.array(GAPS, TEXT))
        )
        flat = blank(flat, is_gap)
        may_be_number = _starts_as_number(flat)
        may_be_number[may_be_number] = matches(flat.filter(may_be_number), _MAY_BE_NUMBER)
        places = np.flatnonzero(may_be_number)
        rows, owners, texts = places % n_rows, columns[places // n_rows], flat.take(places)

        mark = rf"\{self.mark}?" if self.mark else ""
        is_plain = matches(texts, rf"-?\d+{mark}\d*([eE][-+]?\d+)?")
        plain = pc.replace_substring(texts.filter(is_plain), ",", ".").cast(pa.float64())
        cells.numbers[rows[is_plain], owners[is_plain]] = plain.to_numpy()
        if not is_plain.all():
            self._read_odd(
                cells, texts.filter(~is_plain), rows[~is_plain], owners[~is_plain], ranges
            )

        is_word = as_mask(flat.is_valid())
        is_word[places] = np.isnan(cells.numbers[rows, owners])
        has_words = np.asarray(is_word.reshape(len(columns), n_rows).any(axis=1))
        # Each column is copied, as a slice would keep the text of all the numbers in memory.
        kept = {
            column: pa.concat_arrays([flat.slice(at * n_rows, n_rows)])
            for at, column in enumerate(columns.tolist())
            if has_words[at] or column in verbatim
        }
        return replace(cells, texts=kept)

    def _read_odd(
        self, cells: Cells, texts: pa.Array, rows: Any, columns: Any, ranges: FloatArray | None
    ) -> None:
        """Grouped thousands, the other decimal mark and the like. Each spelling is read once."""
        encoded = texts.dictionary_encode()
        spellings, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        if self._known is None and (shown := _marks_shown(spellings)):
            self._known = shown.most_common(1)[0][0]
        is_unclear = matches(texts, UNCLEAR)
        values = np.array([as_number(text) for text in spellings])[codes]
        cells.numbers[rows, columns] = np.where(is_unclear, np.nan, values)

        unclear = defaultdict(list)
        for at in np.flatnonzero(is_unclear).tolist():
            unclear[int(columns[at]), spellings[codes[at]][-4]].append(at)
        for column in {column for column, _ in unclear}:
            numbers = np.abs(cells.numbers[:, column])
            self._largest[column] = np.fmax.reduce(numbers, initial=self._largest[column])
        for (column, mark), places in unclear.items():
            decimals = np.array([as_number(spellings[code], mark) for code in codes[places]])
            seen = np.nan if ranges is None else np.abs(ranges[:, column]).max()
            if (is_decimal := self._is_decimal(mark, column, decimals, seen)) is not None:
                read = decimals if is_decimal else np.round(1000 * decimals)
                cells.numbers[rows[places], column] = read

    def _is_decimal(self, mark: str, column: int, decimals: FloatArray, seen: float) -> bool | None:
        """Whether `mark` stands for decimals or thousands in a column. None if either may be."""
        if self._given or mark == self._known:
            return mark == self._known
        if not np.isnan(seen):  # 30 is halfway, as a factor, to the reading 1,000 times larger.
            return bool(seen < 30 * np.median(np.abs(decimals)))
        if self._known:
            return False if self._largest[column] >= 100 else None
        if self._hint:
            return True if mark == self._hint else None
        return True if mark == "." and self._largest[column] < 10 else None
