"""Rows of totals or means, which would pass for samples."""

from collections.abc import Collection

import numpy as np

from selftrain.checks import FloatArray
from selftrain.tables.cells import Cells, matches
from selftrain.tables.ids import sample_names

_SUMMARY = r"(?i)((grand |sub)?totals?|sum|mean|avg|average|median)( ?\(.*\)| of .*| values?)?:?"
# Max and SD may also be a sample's name, so these count only in the last row.
_LAST_SUMMARY = r"(?i)(min(imum)?|max(imum)?|sd|sem|st(d|d?\.? ?dev)\.?|%? ?(cv|rsd) ?%?|count):?"
_FOOT = 10  # rows
_N_SEARCHED = 5000  # rows at the end; a longer table with subtotals has one among these too
_N_COMPARED = 50  # columns


def refuse_summary_rows(cells: Cells, ids: Collection[int]) -> None:
    """A summary shows by its name among the `ids`, or by its values."""
    # A word in a first column of numbers may also name a summary.
    columns = ids or ({0} & cells.texts.keys()) - cells.text_columns
    rows, foot = [], range(max(len(cells) - _FOOT, 5), len(cells))
    for column in columns:
        names = sample_names(cells, column)
        start = max(len(cells) - _N_SEARCHED, 0)
        rows += (start + np.flatnonzero(matches(names[start:], _SUMMARY))).tolist()
        rows += [len(cells) - 1] if matches(names[-1:], _LAST_SUMMARY)[0] else []
        if ids and len(names) > 5 and names.null_count == 1 and not names[-1].is_valid:
            remedy = "Give it one or, if it is a summary, remove it."
            raise ValueError(f"Only the last row of {cells.header.path} has no ID. {remedy}")
    if ids:  # A name without a digit, among names with one, is suspect already.
        names = sample_names(cells, min(ids))
        is_numbered = matches(names[:100], r".*\d.*").mean() > 0.5
        suspects = np.compress(~matches(names[foot.start :], r".*\d.*"), foot).tolist()
        rows += [row for row in suspects if _equals_summary(cells, row, is_suspect=is_numbered)]
    elif cells.header.first_row > 1:  # Nobody types a row of means into a binary file.
        rows += [row for row in foot if _equals_summary(cells, row, is_suspect=False)]
    if rows:
        name = f", {cells.text(min(columns))[min(rows)].as_py()!r}" if columns else ""
        remedy = "Remove all such rows, or rename the sample."
        raise ValueError(f"{cells.place(min(rows))} is a summary row{name}. {remedy}")


def _equals_summary(cells: Cells, row: int, *, is_suspect: bool) -> bool:
    """Whether a row holds the means or the sums of those above. A suspect one may be rounded."""
    values, above = cells.numbers[row, :_N_COMPARED], cells.numbers[:row, :_N_COMPARED]
    stds = np.ma.masked_invalid(above[:: 1 + row // 200]).std(axis=0).filled(0)
    allowed = 0.05 * stds if is_suspect else np.clip(_rounding(values), 1e-6 * stds, 0.02 * stds)
    varies = (stds > 0) & np.isfinite(values)
    # The first column rules out nearly every row, so the others are seldom summed.
    for columns in (np.flatnonzero(varies)[:1], np.flatnonzero(stds > 0)):
        sums, counts = (
            np.nansum(above[:, columns], axis=0),
            (~np.isnan(above[:, columns])).sum(axis=0),
        )
        is_equal = np.abs(values[columns] - np.array([sums / counts, sums])) <= allowed[columns]
        if not (is_suspect or is_equal.all(axis=1).any()):
            return False  # The centre point of a design equals the means, but for its response.
    if is_suspect:
        return bool(varies.sum() >= 2 and is_equal[:, varies[columns]].mean(axis=1).max() >= 0.9)
    return bool(varies.sum() >= 4)


def _rounding(values: FloatArray) -> float:
    """Half a unit in the last decimal place that any of `values` uses."""
    exact = (place for place in range(10) if not (np.abs(values.round(place) - values) > 0).any())
    return 0.5 * 10.0 ** -next(exact, 16)
