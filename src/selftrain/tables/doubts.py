"""Doubtful columns: those that the unlabelled rows lack, and how much of a target one explains."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.tables.cells import Cells
from selftrain.tables.ids import labels_agree, possible_ids

_LEAST_SHARE = 0.1  # A column that explains less can neither help a model much nor flatter it.
_CHANCE = 0.01  # A higher level would catch more with few labels, but ask more needless questions.
_N_STEPS = 5  # enough to follow a hump, and few enough to show with few labels
_MIN_UNLABELLED = 3  # Fewer rows can all lack a value by chance.
_N_COMPARED = 500  # So many labelled rows, and unlabelled rows, show how often a column is filled.


def find_lacking(
    cells: Cells, columns: list[int], labels: FloatArray, more: Cells | None
) -> list[int]:
    """The columns that are known where a label is, and seldom elsewhere, as lab values are.

    `more` is the file of unlabelled rows, if there is one.
    """
    if not columns:
        return []
    not_ids = np.delete(np.arange(len(cells.header.names)), possible_ids(cells.header))
    has_values = ~cells.is_empty_in(not_ids.tolist())
    labelled = _filled(cells, ~np.isnan(labels) & has_values, columns)
    unlabelled = _filled(cells, np.isnan(labels) & has_values, columns)
    if more is not None:
        names = [cells.header.names[column] for column in columns]
        present = more.header.find_each(names)
        found = _filled(more, np.ones(len(more), dtype=bool), list(present.values()))
        in_order = np.zeros((len(found), len(columns)), dtype=bool)
        in_order[:, [name in present for name in names]] = found
        unlabelled = np.vstack([unlabelled, in_order])
    if len(unlabelled) < _MIN_UNLABELLED or not len(labelled):
        return []
    return list(np.compress(unlabelled.mean(axis=0) < labelled.mean(axis=0) / 4, columns).tolist())


def _filled(cells: Cells, among: BoolArray, columns: list[int]) -> BoolArray:
    rows = np.flatnonzero(among)[:: 1 + among.sum() // _N_COMPARED]
    is_filled = ~np.isnan(cells.numbers[np.ix_(rows, np.array(columns, dtype=int))])
    for at, column in enumerate(columns):
        if column in cells.texts:
            is_filled[:, at] = cells.is_filled(column)[rows]
    return np.asarray(is_filled)


def share_explained(codes: IntArray, numbers: FloatArray, y: FloatArray) -> float:
    """The share of the variance of `y` that a column explains, or 0 if small or within chance.

    The column is tried as categories, by its `codes`, and by its `numbers` as a line and as steps.
    Ranks are used throughout, so that one wild value decides nothing.
    """
    rows = np.flatnonzero(~np.isnan(y))
    if labels_agree(codes, y):  # Any value that replicates share would explain them all.
        rows = rows[np.unique(codes[rows], return_index=True)[1]]
    labels, ranks = (pd.Series(each[rows]).rank().to_numpy() for each in (y, numbers))
    if len(np.unique(labels)) < 2:
        return 0.0
    is_number = ~np.isnan(ranks)
    steps = np.where(is_number, _N_STEPS * (ranks - 1) // max(is_number.sum(), 1), -1)
    line = _by_line(ranks[is_number], labels[is_number])
    return max(_by_levels(codes[rows], labels), _by_levels(steps, labels), line)


def _by_levels(levels: FloatArray | IntArray, labels: FloatArray) -> float:
    _, codes, sizes = np.unique(levels, return_inverse=True, return_counts=True)
    means = np.bincount(codes, labels) / sizes
    return _beyond_chance(means[codes].var() / labels.var(), len(sizes) - 1, len(labels))


def _by_line(values: FloatArray, labels: FloatArray) -> float:
    if min(len(np.unique(values)), len(np.unique(labels))) < 2:
        return 0.0
    return _beyond_chance(np.corrcoef(values, labels)[0, 1] ** 2, 1, len(labels))


def _beyond_chance(share: float, n_fitted: int, n_rows: int) -> float:
    """The adjusted share, if the F test finds it real and it is large enough."""
    n_free = n_rows - 1 - n_fitted
    if min(n_fitted, n_free) < 1:
        return 0.0
    left = max(1 - share, 1e-12) / n_free
    adjusted = 1 - left * (n_rows - 1)
    is_real = fdtrc(n_fitted, n_free, share / n_fitted / left) < _CHANCE
    return float(adjusted) if is_real and adjusted >= _LEAST_SHARE else 0.0
