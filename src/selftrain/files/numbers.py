"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selftrain.checks import FloatArray

MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "\u2013", "\u2014", ".", "?"])
_GAPS = " '\u2019\u00a0\u202f\u2009"


def _number_pattern(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_other(decimal)}{_GAPS}]\d{{3}})+"
    return rf"^[-+]?((\d+|{grouped})(\{decimal}\d*)?|\{decimal}\d+)([eE][-+]?\d+)?$"


def _other(decimal: str) -> str:
    return "," if decimal == "." else "."


def _is_number(cells: Any, decimal: str) -> Any:
    return pc.match_substring_regex(pc.replace_substring(cells, "\u2212", "-"), _number_pattern(decimal))


class NumberReader:
    """Reads one file's cells. The first cells that show its decimal mark settle it for the rest.

    Only cells such as 1,234 depend on that. 12,5 is clear even in a file of points, but it shows that
    the file mixes the marks, and then 1,234 is unclear again.
    """

    def __init__(self, decimal: str | None) -> None:
        self._decimal, self._given = decimal, decimal is not None
        self._mixes_marks = self._relied_on_mark = False

    def read(self, cells: Any) -> FloatArray:
        """Trimmed cells as floats. Anything that is not clearly a number becomes NaN."""
        marks = _marks_in(cells)
        if self._decimal is None and marks:
            self._decimal = _find_decimal(cells[:20_000]) or (_find_decimal(cells) if "," in marks else None)
        decimal = self._decimal or "."
        if _other(decimal) not in marks:
            with suppress(pa.ArrowInvalid):
                plain = pc.replace_substring(cells, ",", ".") if decimal == "," else cells
                return np.asarray(plain.cast(pa.float64()))

        values = _read_with(cells, decimal)
        if self._given or _other(decimal) not in marks:
            return values
        others = _read_with(cells, _other(decimal))
        only_other = np.isnan(values) & ~np.isnan(others)
        unclear = np.asarray(pc.match_substring(cells, _other(decimal))) & ~np.isnan(values + others)
        self._mixes_marks |= bool(only_other.any())
        if self._mixes_marks and self._relied_on_mark:
            return values  # too late to doubt the earlier cells, so refuse the ones that raise the doubt
        if self._mixes_marks or self._decimal is None:
            return np.where(unclear, np.nan, np.where(only_other, others, values))
        self._relied_on_mark |= bool(unclear.any())
        return values


def has_unclear_mark(cell: str) -> bool:
    """Whether a cell that was not read is a number under some choice of decimal mark."""
    return any(_is_number(pa.array([cell]), decimal)[0].as_py() for decimal in ".,") and "e" not in cell.lower()


def _read_with(cells: Any, decimal: str) -> FloatArray:
    digits = pc.if_else(_is_number(cells, decimal), cells, "nan")
    for pattern, replacement in [(rf"[{_other(decimal)}{_GAPS}]|^\+", ""), ("\u2212", "-"), (",", ".")]:
        digits = pc.replace_substring_regex(digits, pattern, replacement)
    return np.asarray(digits.cast(pa.float64()))


def _marks_in(cells: Any) -> set[str]:
    text = bytes(cells.buffers()[2] or b"")
    return {mark for mark in ".," if mark.encode() in text}


def _find_decimal(cells: Any) -> str | None:
    """The mark under which more cells are numbers. A cell such as 1,234 fits both, and decides nothing."""
    point, comma = (pc.sum(_is_number(cells, decimal)).as_py() or 0 for decimal in ".,")
    return None if point == comma else "." if point > comma else ","
