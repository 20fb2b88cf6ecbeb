"""Where a held-out error comes from: a column that was not used, a weak level, or a few rows."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.judging.measures import Measures, centred_ranks

# A cause is named if luck would give one so strong this seldom, counting all that were tried.
_CHANCE = 0.005
# A column must explain this share of the squared error. Less would lower the RMSE by under a tenth.
_LEAST_SHARE = 0.2
# A level is weak if its RMSE is this many times that of all rows. Real trials differ by less than
# this as a matter of course, and naming them all would bury the one that matters.
_WEAK_RATIO = 1.5
# A level is thin if it has fewer labels than this, while the levels average several times as many.
_FEW_LABELS, _THIN_RATIO = 10, 3
# Up to this many rows are named for carrying the error, and only one in so many. Each must be this
# many times as far out as the others' RMSE. Looser limits would name the tail of any skewed target.
_MAX_DOMINANT, _LABELS_FOR_EACH_DOMINANT, _FAR_APART = 3, 20, 6


class Explanation(NamedTuple):
    column: str
    share: float  # of the variance of the residuals


def explain_residuals(
    residuals: FloatArray, unused: pd.DataFrame, n_groups: int
) -> Explanation | None:
    """The column of `unused` that explains most of the residuals, if any explains much."""
    found, ranks = [], centred_ranks(residuals)
    for name, column in unused.items():
        fit = _ColumnFit(column)
        # Rows of one group err together, so only groups count as evidence.
        n_free = min(n_groups, fit.n_rows) - 1 - fit.n_effects
        if not 0 < fit.n_effects <= n_free:
            continue
        # The test is on ranks, so that one wild residual cannot pass it.
        of_ranks = min(fit.share_of(ranks), 1 - 1e-12)
        ratio = (of_ranks / fit.n_effects) / ((1 - of_ranks) / n_free)
        left = (1 - fit.share_of(residuals)) * (fit.n_rows - 1) / (fit.n_rows - 1 - fit.n_effects)
        share = (1 - left) * fit.n_rows / len(residuals)
        if (
            share >= _LEAST_SHARE
            and fdtrc(fit.n_effects, n_free, ratio) < _CHANCE / unused.shape[1]
        ):
            found.append(Explanation(str(name), share))
    return max(found, key=lambda each: each.share, default=None)


class _ColumnFit:
    """Least squares on one column: a mean for each level, or a line if it is a measurement."""

    def __init__(self, column: "pd.Series[float]") -> None:
        is_number = pd.api.types.is_numeric_dtype(column)
        self._rows = np.asarray(np.isfinite(column) if is_number else column.notna())
        self._known = column[self._rows]
        self._levels, distinct = pd.factorize(self._known)
        self.n_rows = len(self._known)
        # Numbers that repeat often may be codes, such as those of batches, and have no order.
        self._is_line = is_number and len(distinct) > max(math.sqrt(self.n_rows), 1)
        self.n_effects = 1 if self._is_line else len(distinct) - 1

    def share_of(self, values: FloatArray) -> float:
        centred = values[self._rows] - values[self._rows].mean()
        if self._is_line:
            line = self._known.to_numpy(dtype=float) / self._known.abs().max()
            line -= line.mean()
            explained = (line @ centred) ** 2 / (line @ line)
        else:
            explained = np.sum(np.bincount(self._levels, centred) ** 2 / np.bincount(self._levels))
        return float(explained / (centred @ centred or 1.0))


def find_weak_levels(by_level: dict[str, Measures], overall: Measures) -> list[str]:
    """The levels for which the overall error does not speak, from the largest error down."""
    weak, typical_size = [], overall.n_rows / len(by_level)
    for name, own in by_level.items():
        n_others = overall.n_rows - own.n_rows
        of_others = (overall.mse * overall.n_rows - own.mse * own.n_rows) / n_others
        chance = fdtrc(own.n_rows, n_others, own.mse / of_others) if of_others > 0 else 0.0
        is_worse = own.rmse > _WEAK_RATIO * overall.rmse and chance < _CHANCE / len(by_level)
        if is_worse or own.n_rows < min(_FEW_LABELS, typical_size / _THIN_RATIO):
            weak.append(name)
    return sorted(weak, key=lambda name: -by_level[name].mse)


def find_dominant_rows(residuals: FloatArray) -> IntArray:
    """The few rows that stand far apart and carry most of the squared error, the worst first."""
    squares = np.square(residuals)
    order = np.argsort(-squares, kind="stable")
    for size in range(min(_MAX_DOMINANT, len(order) // _LABELS_FOR_EACH_DOMINANT), 0, -1):
        own, others = squares[order[:size]], squares[order[size:]]
        if own.sum() > others.sum() and own[-1] > _FAR_APART**2 * others.mean():
            return order[:size]
    return order[:0]
