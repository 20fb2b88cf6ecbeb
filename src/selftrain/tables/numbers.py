"""Cells as people write them: numbers with a decimal point or comma, gaps, and words."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from fastnumbers import try_array

from selftrain.checks import FloatArray
from selftrain.tables.source import Source

MISSING = frozenset(
    ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "\u2013", "\u2014", ".", "?"]
)
UNCLEAR = re.compile(
    r"[-+\u2212]?[1-9]\d{0,2}([.,])\d{3}"
)  # 1,234 and 1.234 are numbers under either mark
DECORATED = re.compile(
    r"[<>≤≥~$€£(]?=?\s*[-+]?[\d.,]*\d([dD][-+]\d+)?\s*\D{0,8}"
)  # <0.1, 1.5 mg, (0.5)
_BOOLEANS = {"true": 1.0, "false": 0.0}
_OTHER = {".": ",", ",": "."}
_GROUPING = " '\u2019\u00a0\u202f\u2009"
_NUMBER = {
    mark: re.compile(
        # One sign groups all of a number's thousands, so the comma in 1 234,567 is decimal.
        rf"[-+\u2212]?((\d+|[1-9]\d{{0,2}}(?P<sign>[{other}{_GROUPING}])\d{{3}}((?P=sign)\d{{3}})*)(\{mark}\d*)?"
        rf"|\{mark}\d+)([eE][-+\u2212]?\d+)?"
    )
    for mark, other in _OTHER.items()
}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}\u2212", ".-", other + _GROUPING) for mark, other in _OTHER.items()
}


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)


def as_number(text: str, marks: str = ".,") -> float:
    """The value under the first of the decimal `marks` that fits, or NaN."""
    for mark in marks:
        if _NUMBER[mark].fullmatch(text):
            return float(text.translate(_TO_PYTHON[mark]))
    return _BOOLEANS.get(text.lower(), np.nan)


def _marks_shown(cells: Iterable[Any]) -> Counter[str]:
    """How many cells are numbers under only one decimal mark, for each mark."""
    texts = (cell.strip() for cell in cells if isinstance(cell, str))
    fits = ([mark for mark in ".," if _NUMBER[mark].fullmatch(text)] for text in texts)
    return Counter(marks[0] for marks in fits if len(marks) == 1)


class NumberReader:
    """Reads one file's cells. Only cells such as 1,234 depend on its decimal mark, which its other cells show.

    `sample` is some of its first cells, `usual` the mark that its format suggests, and `missing` its codes for a
    gap. `ranges` has the lowest and highest value that each column is known to take.
    """

    def __init__(
        self,
        source: Source,
        width: int,
        sample: Sequence[Any],
        usual: str | None,
        missing: Sequence[str],
    ) -> None:
        self.ranges: FloatArray | None = None
        self._width, self._usual, self._hint = width, usual, source.options.decimal
        self._missing = MISSING | {code.strip().lower() for code in missing}
        self._codes = [
            number for code in missing if not np.isnan(number := as_number(code.strip()))
        ]
        self._largest = np.zeros(
            width
        )  # of the clear values in columns that also have unclear ones

        shown = _marks_shown(sample)
        self._mark = max(shown, key=shown.__getitem__, default=None)
        # --decimal may have been meant for another file, so it never overrules this one.
        unopposed = not shown and usual is None and source.is_main
        self._given = source.decimal or (self._hint if self._hint in shown or unopposed else None)
        self._mark = self._given or self._mark

    def read(self, rows: list[list[Any]]) -> tuple[FloatArray, dict[int, str]]:
        """The rows as a matrix. A gap or a word is NaN, and the words are also given by their flattened position."""
        matrix = np.empty((len(rows), self._width))
        for cells, row in zip(rows, matrix, strict=True):
            try_array(self._as_python_writes_them(cells), row, on_fail=np.nan, on_type_error=np.nan)
        values, unread = matrix.ravel(), np.flatnonzero(np.isnan(matrix)).tolist()
        rest = ((at, as_text(rows[at // self._width][at % self._width])) for at in unread)
        words = {at: text for at, text in rest if text.lower() not in self._missing}
        if self._mark is None and (shown := _marks_shown(set(words.values()))):
            self._mark = shown.most_common(1)[0][0]

        numbers = {text: as_number(text) for text in set(words.values())}
        unclear: dict[tuple[int, str], list[int]] = {}
        for at, text in words.items():
            if match := UNCLEAR.fullmatch(text):
                unclear.setdefault((at % self._width, match[1]), []).append(at)
            else:
                values[at] = numbers[text]
        for (column, mark), places in unclear.items():
            self._largest[column] = np.fmax.reduce(matrix[:, column], initial=self._largest[column])
            decimals = np.array([as_number(words[at], mark) for at in places])
            if (is_decimal := self._is_decimal(mark, column, decimals)) is not None:
                values[places] = decimals if is_decimal else np.round(1000 * decimals)

        words = {at: text for at, text in words.items() if np.isnan(values[at])}
        if self._codes:
            values[np.isin(values, self._codes)] = np.nan
        return matrix, words

    def _as_python_writes_them(self, cells: list[Any]) -> list[Any]:
        """Make the file's decimal mark a point, and spoil any other, so that those cells are looked at singly."""
        if (self._mark or self._usual) == ".":
            return cells

        def rewrite(text: str) -> str:
            return text.replace(".", "!").replace(",", "." if self._mark else "!")

        try:
            return rewrite("\0".join(cells)).split("\0")  # much quicker than cell by cell
        except TypeError:
            return [rewrite(cell) if isinstance(cell, str) else cell for cell in cells]

    def _is_decimal(self, mark: str, column: int, decimals: FloatArray) -> bool | None:
        """Whether `mark` stands for decimals or thousands in a column's unclear cells. None if either is plausible."""
        if self._given or mark == self._mark:
            return mark == self._mark
        if self.ranges is not None and (known := np.abs(self.ranges[:, column]).max()) >= 0:
            return bool(
                known < 30 * np.median(np.abs(decimals))
            )  # 30 is halfway to the reading 1,000 times larger
        if self._mark:
            return False if self._largest[column] >= 100 else None
        if self._hint:
            return True if mark == self._hint else None
        return True if mark == "." and self._largest[column] < 10 else None
