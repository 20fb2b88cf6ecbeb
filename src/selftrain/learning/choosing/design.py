"""How much a label at each row would teach about all the rows, under the members' mean prior."""

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.kernels import Comparison
from selftrain.learning.rows.pool import Pool
from selftrain.learning.rows.scales import centre
from selftrain.learning.rows.spectrum import find_band
from selftrain.learning.views import flexible_views

# The variance of a label about the signal, whose own variance is 1. With less, the choice spreads
# to the edges of the data, and with more it repeats the main directions.
NOISE = 0.3
_UNEVEN = 0.3  # Totals that vary by this share of their mean are taken for depths of counting.


class Uncertainty:
    """The covariance K of the signal among the rows, given labels, whose values play no part."""

    def __init__(self, X: FloatArray, is_labelled: BoolArray) -> None:
        self._start = prior(X)
        self._labelled = np.flatnonzero(is_labelled)
        self._cross = cross = self._start[is_labelled]
        if is_labelled.any():
            self._start -= cross.T @ np.linalg.solve(
                cross[:, is_labelled] + NOISE * np.eye(len(cross)), cross
            )
        # K is ``start - taken' taken``. Forming it after each label would cost more than all else.
        self._taken = np.zeros((0, len(X)))
        self._variances = self._start.diagonal().copy()
        self._squared_lengths = np.vecdot(self._start, self._start)  # of the rows of K

    def gains(self) -> FloatArray:
        """How far a label at each row would lower the sum of all the rows' variances."""
        return np.asarray(self._squared_lengths / (self._variances + NOISE))

    def means(self, labels: FloatArray) -> FloatArray:
        """The prediction for each row, from the `labels` of the labelled rows that are not NaN."""
        has_value = ~np.isnan(labels[self._labelled])
        rows, cross = self._labelled[has_value], self._cross[has_value]
        origin = labels[rows].mean() if len(rows) else 0.0
        duals = np.linalg.solve(cross[:, rows] + NOISE * np.eye(len(rows)), labels[rows] - origin)
        return np.asarray(origin + duals @ cross)

    def stds(self) -> FloatArray:
        return np.sqrt(np.maximum(self._variances, 1e-12))

    def label(self, row: int) -> None:
        """This takes ``change change'`` from K."""
        change = (self._start[row] - self._taken[:, row] @ self._taken) / np.sqrt(
            self._variances[row] + NOISE
        )
        times_change = self._start @ change - (self._taken @ change) @ self._taken
        self._squared_lengths += change**2 * (change @ change) - 2 * change * times_change
        self._variances -= change**2
        self._taken = np.vstack([self._taken, change])


def prior(X: FloatArray) -> FloatArray:
    """The mean of the members' kernels, centred and of unit variance, plus 1 for the mean label."""
    total, count = np.zeros((len(X), len(X))), 0
    if not X.size:
        return 1 + total
    # Among counts, the longest rows are the least noisy. Favouring them would flatter the error.
    equal_lengths = (
        X.min() >= 0
        and X.sum(axis=1).std() > _UNEVEN * X.sum(axis=1).mean()
        and not find_band(X)[1]
    )
    for view in flexible_views(X, Pool.of(X)):
        features = centre(view.features(X))[0]
        own = Comparison.among(features @ features.T)
        for kernel in view.kernels:
            gram = own.gram(kernel, 1.0 if kernel == "linear" else own.median_squared_distance)
            means = gram.mean(axis=0)
            gram = gram - means
            gram -= (means - means.mean())[:, None]
            if (variance := gram.diagonal().mean()) > 0:
                lengths = np.sqrt(gram.diagonal() + 1e-6 * variance)
                gram /= np.outer(lengths, lengths) if equal_lengths else variance
                total, count = total + gram, count + 1
    return 1 + total / max(count, 1)
