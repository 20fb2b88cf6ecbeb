"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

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


def reads_as_number(cells: Any, decimal: str) -> Any:
    return pc.match_substring_regex(pc.replace_substring(cells, "\u2212", "-"), _number_pattern(decimal))


class NumberReader:
    """Reads one file's cells. The first cells that show its decimal mark settle it for the rest."""

    def __init__(self, decimal: str | None) -> None:
        self.decimal = decimal

    def read(self, cells: Any) -> FloatArray:
        """Trimmed cells as floats. Anything that is not a number becomes NaN."""
        marks = _marks_in(cells)
        if self.decimal is None:
            self.decimal = _find_decimal(cells[:20_000]) or (_find_decimal(cells) if "," in marks else None)
        if self.decimal is None and "," in marks:
            return self._read_carefully(cells, ".", without=",")
        decimal = self.decimal or "."
        if _other(decimal) not in marks:
            plain = pc.replace_substring(cells, ",", ".") if decimal == "," else cells
            try:
                return np.asarray(plain.cast(pa.float64()))
            except pa.ArrowInvalid:
                pass
        return self._read_carefully(cells, decimal)

    def _read_carefully(self, cells: Any, decimal: str, without: str = "\0") -> FloatArray:
        valid = pc.and_not(reads_as_number(cells, decimal), pc.match_substring(cells, without))
        digits = pc.replace_substring_regex(pc.if_else(valid, cells, "nan"), rf"[{_other(decimal)}{_GAPS}]|^\+", "")
        return np.asarray(
            pc.replace_substring(pc.replace_substring(digits, "\u2212", "-"), ",", ".").cast(pa.float64())
        )

    def explain(self, cell: str) -> str | None:
        """Why a cell that is a number under some convention was not read as one."""
        if not any(reads_as_number(pa.array([cell]), decimal)[0].as_py() for decimal in ".,"):
            return None
        if self.decimal is None:
            return "its comma could mark decimals or thousands. Say which mark is the decimal one with --decimal"
        return f"the file's decimal mark is {self.decimal!r}. Use one mark throughout, or name it with --decimal"


def _marks_in(cells: Any) -> set[str]:
    text = bytes(cells.buffers()[2] or b"")
    return {mark for mark in ".," if mark.encode() in text}


def _find_decimal(cells: Any) -> str | None:
    """The mark under which more cells are numbers. A cell such as 1,234 fits both, and decides nothing."""
    point, comma = (pc.sum(reads_as_number(cells, decimal)).as_py() or 0 for decimal in ".,")
    return None if point == comma else "." if point > comma else ","
