"""Proportions on a square-root scale, for counts of words, reads or species."""

from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.rows.pool import Pool, split_rows
from selftrain.learning.rows.scales import reciprocals
from selftrain.learning.views.view import CURVED, Scale, View


@dataclass(frozen=True, eq=False)
class RootShare:
    """The root of each value's share of its row. A negative value counts as 0."""

    def __call__(self, X: FloatArray) -> FloatArray:
        counts = np.maximum(X, 0)
        totals = counts.sum(axis=1, keepdims=True)
        counts /= np.where(totals > 0, totals, 1)
        return np.sqrt(counts, out=counts)


COUNTS = View("counts", (RootShare(),))


def are_counts(X: FloatArray) -> bool:
    return X.shape[1] >= 2 and bool(X.min() >= 0)


def pool_of_shares(X: FloatArray) -> Pool:
    return Pool(map(COUNTS.features, split_rows(X)), COUNTS.features(X[:1])[0], borrowed=True)


def count_views(X: FloatArray) -> list[View]:
    """If no value is negative."""
    if not are_counts(X):
        return []
    origin, sums, squares = COUNTS.features(X[:1])[0], np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for block in split_rows(X):  # A whole copy of wide rows would double the memory of the fit.
        shares = COUNTS.features(block) - origin
        sums += shares.sum(axis=0)
        squares += np.einsum("ij,ij->j", shares, shares)
    stds = np.sqrt(np.maximum(squares / len(X) - (sums / len(X)) ** 2, 0))
    standardise = Scale(reciprocals(stds, origin))
    return [COUNTS, View("counts, standardised", (*COUNTS.steps, standardise), CURVED)]
