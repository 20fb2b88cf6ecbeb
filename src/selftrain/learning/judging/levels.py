"""The levels of covariates, such as sites or years. Each gets an error of its own."""

from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.rows.columns import MAX_CATEGORIES, UNSEEN, Columns

# A covariate of numbers has levels if its values repeat this often on average, as codes for sites
# do. Otherwise it is a measurement, such as age.
_MIN_ROWS_FOR_EACH = 5


class Factor(NamedTuple):
    """A covariate that has levels."""

    position: int
    name: str
    values: FloatArray  # of each level, ascending
    level_names: list[str]
    numbers: IntArray  # each row's level


def find_factors(columns: Columns, positions: list[int], values: FloatArray) -> list[Factor]:
    """`values` has a column for each of `positions`, as `Columns.to_numbers` gives it."""
    factors = []
    for position, column in zip(positions, values.T, strict=True):
        levels, numbers = np.unique(column, return_inverse=True)  # Gaps are one level, the last.
        known = columns.categories.get(position)
        most = min(max(len(column) // _MIN_ROWS_FOR_EACH, 2), MAX_CATEGORIES)
        if len(levels) > 1 and (known or len(levels) <= most):
            names = [_level_name(level, known) for level in levels.tolist()]
            name = columns.names[position] if columns.names else str(position)
            factors.append(Factor(position, name, levels, names, numbers))
    return factors


def _level_name(value: float, categories: list[str] | None) -> str:
    if np.isnan(value):
        return "(gap)"
    if categories is None:
        return f"{value:.12g}"
    return "(other)" if value == UNSEEN else categories[int(value)]
