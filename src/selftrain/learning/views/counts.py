"""Proportions on a square-root scale, for counts of words, reads or species, whose totals vary by row."""

from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.views.scaled import standardise
from selftrain.learning.views.view import CURVED, View


@dataclass(frozen=True, eq=False)
class RootShare:
    """The root of each value's share of its row. A negative value counts as 0."""

    def __call__(self, X: FloatArray) -> FloatArray:
        counts = np.maximum(X, 0)
        totals = counts.sum(axis=1, keepdims=True)
        counts /= np.where(totals > 0, totals, 1)
        return np.sqrt(counts, out=counts)


COUNTS = View("counts", (RootShare(),))


def count_views(X: FloatArray) -> list[View]:
    """If no value is negative."""
    if X.shape[1] < 2 or X.min() < 0:
        return []
    return [
        COUNTS,
        View("counts, standardised", (*COUNTS.steps, standardise(COUNTS.features(X))), CURVED),
    ]
