"""Rows of totals or means, which would pass for samples."""

import re
from collections.abc import Collection

import numpy as np

from selftrain.checks import FloatArray
from selftrain.tables.cells import Cells
from selftrain.tables.columns import sample_names

_CERTAIN = r"(grand |sub)?totals?|sum|mean|avg|average|median"
_POSSIBLE = r"min(imum)?|max(imum)?|sd|sem?|st(d|d?\.? ?dev)\.?|%? ?(cv|rsd) ?%?|range|count|n"  # or a name: Max, SD
_FOOT = 10  # rows


def refuse_summary_rows(cells: Cells, ids: Collection[int]) -> None:
    for column in ids or [0]:
        names = sample_names(cells, column)
        if (row := _named_as_summary(names)) is None:
            row = _equal_to_summary(cells, names if ids else None)
        if row is not None:
            raise ValueError(
                f"{cells.place(row)} is a summary row, {names[row]!r}. Remove all such rows, or rename the sample."
            )
        if ids and len(names) > 5 and not names[-1] and all(names[:-1]):
            raise ValueError(
                f"Only the last row of {cells.header.path} has no ID. Give it one or, if it is a summary, remove it."
            )


def _named_as_summary(names: list[str]) -> int | None:
    certain = re.compile(rf"({_CERTAIN})( ?\(.*\)| of .*| values?)?:?", re.IGNORECASE)
    possible = re.compile(rf"({_POSSIBLE})( ?\(.*\))?:?", re.IGNORECASE)
    if len(names[-1]) > 1 and possible.fullmatch(names[-1]):
        names = [*names[:-1], "total"]
    return next((row for row, name in enumerate(names) if certain.fullmatch(name)), None)


def _equal_to_summary(cells: Cells, names: list[str] | None) -> int | None:
    """A row at the foot that holds the means or sums of the rows above, whatever it is called."""
    numbers = cells.numbers[:, :50]
    # A name without a digit, among names with one, is suspect already, so its values may be rounded.
    is_numbered = names is not None and 2 * sum(
        bool(re.search(r"\d", name)) for name in names[:100]
    ) > len(names[:100])
    for row in range(max(len(cells) - _FOOT, 5), len(cells)):
        if names and re.search(r"\d", names[row]):
            continue
        above = np.ma.masked_invalid(numbers[:row])
        std = above.std(axis=0)
        allowed = (
            0.05 * std if is_numbered else np.clip(_rounding(numbers[row]), 1e-6 * std, 0.02 * std)
        )
        varies = ((allowed > 0) & np.isfinite(numbers[row])).filled(False)
        for summary in (above.mean(axis=0), above.sum(axis=0)):
            is_equal = (np.abs(numbers[row] - summary) <= allowed).filled(False)
            # The centre point of a designed experiment equals the means too, but for its response.
            is_whole_row = varies.sum() >= 4 and is_equal[(std > 0).filled(False)].all()
            if is_whole_row or (
                is_numbered and varies.sum() >= 2 and is_equal[varies].mean() >= 0.9
            ):
                return row
    return None


def _rounding(values: FloatArray) -> float:
    """Half a unit in the last decimal place that any of `values` uses."""
    places = (
        place for place in range(10) if np.array_equal(values.round(place), values, equal_nan=True)
    )
    return 0.5 * 10.0 ** -next(places, 16)
