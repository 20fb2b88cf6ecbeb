"""Each value's rank in its column, for descriptors whose scales and tails differ."""

from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.rows.pool import split_columns
from selftrain.learning.rows.scales import column_quantiles
from selftrain.learning.views.view import CURVED, View

_N_QUANTILES = 33  # Each costs a pass over the rows, and finer ranks are lost in a label's noise.


@dataclass(frozen=True, eq=False)
class Rank:
    """How many of a column's `quantiles` lie below the value, less how many lie above."""

    quantiles: FloatArray

    def __call__(self, X: FloatArray) -> FloatArray:
        ranks = np.zeros(X.shape, dtype=np.int8)
        for quantile in self.quantiles:
            ranks += (quantile < X).view(np.int8) - (quantile > X).view(np.int8)
        return ranks.astype(float)


def rank_views(X: FloatArray) -> list[View]:
    """Unless no column has over three values, as with genotypes, whose ranks say nothing new."""
    shares = np.linspace(0, 1, _N_QUANTILES).tolist()
    quantiles = np.hstack([column_quantiles(X[:, part], shares) for part in split_columns(X)])
    if np.count_nonzero(np.diff(quantiles, axis=0), axis=0).max(initial=0) < 3:
        return []
    return [View("ranks", (Rank(np.ascontiguousarray(quantiles)),), CURVED)]
