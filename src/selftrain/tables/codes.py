"""Codes for a missing value, such as -999: erasing those given, and suspecting others."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow.compute as pc

from selftrain.checks import FloatArray
from selftrain.tables.cells import Cells, as_mask, blank
from selftrain.tables.ids import named_ids
from selftrain.tables.names import Header
from selftrain.tables.numbers import as_number, as_text

_NINES = [-9, -99, -99.9, -99.99] + [
    sign * (10**digits - less)
    for sign in (-1, 1)
    for digits in range(3, 8)
    for less in (1, 0.1, 0.01)
]
_MANY_MARKERS = 20  # Fewer columns could hold 0, 1, 2 and 9 by chance.


def split_code(given: str) -> tuple[str | None, str]:
    """The columns and the code of COLUMN=CODE. A code such as <=0.1 names no columns."""
    columns, _, code = given.rpartition("=")
    return (columns, code.strip()) if columns.strip("<>~ ") else (None, given.strip())


def _customary_codes(header: Header) -> list[str]:
    """Those of PLINK's and TASSEL's own tables."""
    if header.is_plink:
        return ["-9", "SEX=0"]
    return ["-999"] if header.names[0] == "<Trait>" else []


class MissingCodes:
    """The codes that hold for one file. `erased` has the columns in which each bare one was met."""

    def __init__(self, header: Header, given: Sequence[str]) -> None:
        self.erased = defaultdict[str, set[int]](set)
        self.unplaced = set(given)  # those that name no column of this file
        self.trusts_numbers = "none" in map(str.lower, given)
        self._given, self._codes = given, []
        for each in [*given, *_customary_codes(header)]:
            choice, code = split_code(each)
            with suppress(ValueError):  # The column may be in another file.
                is_chosen = np.full(len(header.names), not choice)
                if choice:
                    is_chosen[list(header.select([choice]))] = True
                else:
                    is_chosen[named_ids(header)] = False
                self._codes.append((each, code, is_chosen))
                self.unplaced.discard(each)

    def erase(self, cells: Cells) -> Cells:
        """In place."""
        for given, code, is_chosen in self._codes:
            is_code = (cells.numbers == as_number(code)) & is_chosen
            cells.numbers[is_code] = np.nan
            for column in (column for column in cells.texts if is_chosen[column]):
                is_word = as_mask(pc.equal(pc.utf8_lower(cells.texts[column]), code.lower()))
                cells.texts[column] = blank(cells.texts[column], is_word | is_code[:, column])
            if given == code and given in self._given:
                self.erased[code].update(np.flatnonzero(is_code.any(axis=0)).tolist())
        return cells

    def refuse_ordinary(
        self, code: str, cells: Cells, features: Sequence[int], target: str
    ) -> None:
        """A code for a target, such as 0, must not erase the same value where it is a real one."""
        columns = sorted(self.erased[code].intersection(features))
        (low, high), value = cells.ranges[:, columns], as_number(code)
        if ((value == 0) | ((low < value) & (value < high))).any():
            raise ValueError(
                f"--missing {code} would also erase cells in {len(columns):,} feature(s) of "
                f"{cells.header.path}, where {code} looks like a real value. For the target alone, "
                f"give --missing {shlex.quote(f'{target}={code}')}. For all, give '*={code}'."
            )


def refuse_suspects(
    cells: Cells,
    columns: Sequence[int],
    seen: FloatArray | None = None,
    *,
    are_labels: bool = False,
) -> None:
    """Refuse a column's lowest or highest value if it looks like a code.

    Labels are checked more strictly than features, because the encoder bounds a wild feature.
    `seen` has every column's range in the fit, which shows up a code even in a single new row.
    """
    for ends in cells.ranges[:, np.array(columns, dtype=int)]:
        for at in np.flatnonzero(np.isin(ends, _NINES) | are_labels).tolist():
            values = cells.numbers[:, columns[at]]
            if _is_code(
                ends[at], values if seen is None else np.append(values, seen[:, columns[at]])
            ):
                raise _suspicion(cells, columns[at], ends[at])


def _suspicion(cells: Cells, column: int, value: float) -> ValueError:
    code, count = as_text(value), (cells.numbers[:, column] == value).sum()
    name = cells.header.names[column]
    return ValueError(
        f"{cells.header.path}, column {name!r}: {code} looks like a code for a missing value "
        f"({count:,} cell(s) there). If it is, add --missing {code}, or for this column alone "
        f"--missing {shlex.quote(f'{name}={code}')}. If it is a real value, add --missing none."
    )


def _is_code(value: float, column: FloatArray) -> bool:
    """For a column's lowest or highest value: it is far from the rest, or the only negative one."""
    if value not in _NINES and (value % 1 or not value):
        return False
    rest = column[np.isfinite(column) & (column != value)]
    if not len(rest):
        return False
    gap, spread = np.abs(rest - value).min(), np.ptp(rest)
    is_repeated, is_lone_negative = (column == value).sum() > 1, value < 0 <= rest.min()
    if value in _NINES and value < 0:
        return bool(gap > 2 * spread or is_lone_negative)
    if value in _NINES and gap > 10 * spread:  # Counts have long tails, so this needs a wider gap.
        return bool(is_repeated or (column % 1 > 0).any())
    if not is_repeated or value % 1 or len(np.unique(rest)) < 5:
        return False
    if is_lone_negative:
        return bool(gap > 2 * spread or (value == -1 and rest.min() > 0))
    is_one_digit_repeated = value > 10 and len(set(as_text(value))) == 1  # 99, 888
    return bool(gap > (2 if is_one_digit_repeated else 100) * spread)


def refuse_coded_calls(
    cells: Cells, columns: Sequence[int], seen: FloatArray | None = None
) -> None:
    """Allele counts of 0 to 2 often have -1, 5 or 9 for a missing call, or run from -1 to 1."""
    low, high = ranges = cells.ranges[:, list(columns)]
    if seen is not None:
        _refuse_other_coding(cells, columns, ranges, seen[:, list(columns)])
        low, high = np.fmin(low, seen[0, list(columns)]), np.fmax(high, seen[1, list(columns)])
    may_be_calls = ((low == -1) & (high == 2)) | ((low >= 0) & np.isin(high, (5, 9)))
    if seen is not None:  # Scores of 1 to 5 are no calls, though a few rows of them may look so.
        may_be_calls &= (seen[0, list(columns)] >= 0) & (seen[1, list(columns)] <= 2)
    suspects = np.compress(may_be_calls, columns)
    are_calls = np.isin(np.nan_to_num(cells.sample(suspects.tolist())), (-1, 0, 1, 2, 5, 9))
    coded = suspects[are_calls.all(axis=0)]
    # Other counts reach 5 or 9 too, but then more of them stop at 3 or 4.
    if len(coded) >= max(_MANY_MARKERS, 5 * np.isin(high, (3, 4)).sum()):
        lowest, highest = cells.ranges[:, coded[0]]
        raise _suspicion(cells, coded[0], lowest if lowest < 0 else highest)


def _refuse_other_coding(
    cells: Cells, columns: Collection[int], new: FloatArray, seen: FloatArray
) -> None:
    """The coding -1, 0, 1 shows in the range of the markers as a whole."""
    are_markers = np.isin(seen, (-1, 0, 1, 2)).all(axis=0) & np.isin(new, (-1, 0, 1, 2)).all(axis=0)
    if are_markers.sum() < max(_MANY_MARKERS, len(columns) / 2):
        return
    spans = [(each[0, are_markers].min(), each[1, are_markers].max()) for each in (new, seen)]
    if sorted(spans) == [(-1, 1), (0, 2)]:
        own, fitted = ("-1, 0, 1" if low < 0 else "0, 1, 2" for low, _ in spans)
        raise ValueError(
            f"The codings differ: {cells.header.path} has its markers as {own}, but the fitted "
            f"file had them as {fitted}. Recode one of the two."
        )
