"""Labelled rows, made ready for fitting: repeats merged, weighted and grouped."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.cached import cached
from selftrain.learning.rows.repeats import find_repeats, first_of_each, merge_groups

# A kernel model keeps this many labelled rows at most. More would fit large sets a little better,
# but time and memory would no longer be linear in the labelled rows.
MAX_REFERENCE_ROWS = 500
# Labs seldom scan one sample more often than this. Larger groups are taken for batches of
# different samples, unless their labels agree.
_MAX_SAMPLE_ROWS = 6


@dataclass(frozen=True, eq=False)
class Labelled:
    """The rows of one target, with copies merged. `given_*` describe the rows as they came.

    Rows that differ only in their covariates, such as one line in several trials, share a row of
    `X`. Fits work on *scaled* values: centred, and then multiplied by the root of the row's weight.
    """

    X: FloatArray
    X_index: IntArray  # each row's place in X
    covariates: FloatArray
    y: FloatArray
    weights: FloatArray
    groups: IntArray  # 0, 1, ...; a group is held out together
    has_intercept: bool
    given_index: IntArray  # the row into which each given row was merged
    given_y: FloatArray
    given_weights: FloatArray
    # It numbers the rows of X as the groups did before any were merged to match the new rows.
    samples: IntArray

    @cached
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def is_grouped(self) -> bool:
        return self.n_groups < len(self.y)

    @property
    def given_groups(self) -> IntArray:
        return self.groups[self.given_index]

    @cached
    def groups_are_samples(self) -> bool:
        """Whether a group's mean says nearly all that its rows do: so for scans, not for years."""
        if len(self.y) <= _MAX_SAMPLE_ROWS * self.n_groups:
            return True
        of_means = self.merge_scaled(self.scaled_y, self.groups)
        return bool(of_means @ of_means >= 0.99 * (self.scaled_y @ self.scaled_y))

    @property
    def n_free(self) -> int:
        """The dimension of the labels once centring has taken its share."""
        return len(self.y) - self.has_intercept

    @cached
    def roots(self) -> FloatArray:
        return np.sqrt(self.weights)

    @cached
    def constant(self) -> FloatArray:
        """The unit vector that centring removes from scaled values, or zero."""
        if not self.has_intercept:
            return np.zeros(len(self.y))
        return np.asarray(self.roots / np.linalg.norm(self.roots))

    def scaled(self, values: FloatArray) -> FloatArray:
        if self.has_intercept:
            values = values - values[0]  # This makes constant columns exactly zero.
            values -= self.offset(values)
        return self.weighted(values)

    def weighted(self, values: FloatArray) -> FloatArray:
        """As `scaled`, but not centred. It makes no copy if every weight is 1."""
        return (values.T * self.roots).T if self._is_weighted else values

    @cached
    def _is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @cached
    def scaled_X(self) -> FloatArray:
        return self.distinct.scaled(self.X)

    @cached
    def scaled_y(self) -> FloatArray:
        return self.scaled(self.y)

    @cached
    def whitening(self) -> FloatArray:
        """The matrix that makes the scaled covariates orthonormal, less any that repeat others."""
        if not self.covariates.size:
            return np.zeros((0, 0))
        sizes = np.abs(self.covariates).max(axis=0)
        sizes[sizes == 0] = 1
        triangle = np.linalg.qr(self.scaled(self.covariates / sizes), mode="r")
        _, singular, right = np.linalg.svd(triangle, full_matrices=False)
        kept = singular > 1e-10 * np.linalg.norm(self.roots)
        return np.asarray(right[kept].T / singular[kept] / sizes[:, None])

    @cached
    def white_covariates(self) -> FloatArray:
        return np.asarray(self.scaled(self.covariates) @ self.whitening)

    def offset(self, values: FloatArray) -> FloatArray:
        """The weighted mean, which the intercept stands for. Zero if there is no intercept."""
        if not self.has_intercept:
            return np.zeros(values.shape[1:])
        return np.asarray(np.einsum("i,i...", self._shares, values))  # BLAS's threads would spin.

    @cached
    def _shares(self) -> FloatArray:
        return np.asarray(self.weights / self.weights.sum())

    def intercept(self, coef: FloatArray) -> FloatArray:
        return np.asarray(self.offset(self.y) - coef @ self.distinct.offset(self.X))

    def predictions(self, labels: FloatArray, scaled_residuals: FloatArray) -> FloatArray:
        """The predictions that leave these residuals, on the scale of `labels`."""
        return np.asarray(labels - (scaled_residuals.T / self.roots).T)

    def mean_square(self, scaled_residuals: FloatArray) -> FloatArray:
        """The weighted mean squared error over the given rows, which are the first axis."""
        unavoidable = self.given_weights @ np.square(self.given_y - self.y[self.given_index])
        total = np.square(scaled_residuals).sum(axis=0) + unavoidable
        return np.asarray(total / self.weights.sum())

    def sum_groups(self, values: FloatArray) -> FloatArray:
        """Add up the rows of `values` within each group."""
        return sum_by(self.groups, values)

    def merge_scaled(self, scaled: FloatArray, index: IntArray) -> FloatArray:
        """Scaled values of these rows, as scaled values of their means within `index`."""
        return sum_by(index, (scaled.T * self._root_shares(index)).T)

    def spread_scaled(self, merged: FloatArray, index: IntArray) -> FloatArray:
        """The reverse of `merge_scaled`: each row gets the value of its mean."""
        return np.asarray((merged[index].T * self._root_shares(index)).T)

    def _root_shares(self, index: IntArray) -> FloatArray:
        return np.asarray(np.sqrt(self.weights / np.bincount(index, self.weights)[index]))

    @property
    def distinct(self) -> "Labelled":
        """One row for each row of `X`, with the mean label and covariates of its records."""
        return self if len(self.X) == len(self.y) else self._distinct

    @cached
    def _distinct(self) -> "Labelled":
        return self._means(self.X_index, self.X)

    @cached
    def group_means(self) -> "Labelled":
        """One row for each group. It has no features: `merge_scaled` gives them in any view."""
        return self._means(self.groups, np.zeros((self.n_groups, 0)))

    def _means(self, index: IntArray, X: FloatArray) -> "Labelled":
        weights = np.bincount(index, self.weights)
        shares = self.weights / weights[index]
        return replace(
            self,
            X=X,
            X_index=np.arange(len(X)),
            covariates=sum_by(index, self.covariates * shares[:, None]),
            y=sum_by(index, self.y * shares),
            weights=weights,
            groups=self.groups[first_of_each(index)],
            given_index=index[self.given_index],
            samples=self.samples[self.X_index[first_of_each(index)]],
        )

    def without_groups(self, is_left_out: BoolArray) -> "Labelled":
        """`is_left_out` has an entry for each group. The features stay behind in each `Space`."""
        kept = ~is_left_out[self.groups]
        given = kept[self.given_index]
        used, X_index = np.unique(self.X_index[kept], return_inverse=True)
        return replace(
            self,
            X=np.zeros((len(used), 0)),
            X_index=X_index,
            covariates=self.covariates[kept],
            y=self.y[kept],
            weights=self.weights[kept],
            groups=(np.cumsum(~is_left_out) - 1)[self.groups[kept]],
            given_index=(np.cumsum(kept) - 1)[self.given_index[given]],
            given_y=self.given_y[given],
            given_weights=self.given_weights[given],
            samples=self.samples[used],
        )

    def merge_given(self, values: FloatArray) -> FloatArray:
        """A value for each row, from one for each given row."""
        return _weighted_means(values, self.given_weights, self.given_index)

    def with_labels(self, given_y: FloatArray) -> "Labelled":
        """The same rows, for another target."""
        return replace(self, y=self.merge_given(given_y), given_y=given_y)

    @cached
    def reference(self) -> IntArray:
        """The rows of `X` that a kernel model keeps."""
        return self.spread_over_groups(MAX_REFERENCE_ROWS)

    def spread_over_groups(self, most: int) -> IntArray:
        """All rows of `X` or, if there are too many, an even spread of them."""
        if len(self.X) <= most:
            return np.arange(len(self.X))
        order = np.argsort(self.distinct.groups, kind="stable")
        return order.take(np.linspace(0, len(order) - 1, most).round().astype(int))

    def folds(self, most: int) -> list[BoolArray]:
        """Which groups are in each fold. They are dealt out in turn."""
        n_folds = min(self.n_groups, most)
        return [np.arange(self.n_groups) % n_folds == fold for fold in range(n_folds)]


def prepare_labelled(
    X: FloatArray,
    y: FloatArray,
    *,
    fit_intercept: bool,
    weights: FloatArray | None = None,
    groups: IntArray | None = None,
    covariates: FloatArray | None = None,
    X_index: IntArray | None = None,
) -> Labelled:
    """Merging a copy into one heavier row changes no fit, and stops it from predicting its twin.

    `y` may have a column for each target. The result is then for the first. If there is an
    `X_index`, it gives the row of `X` that each label belongs to.
    """
    given_y = y.reshape(len(y), -1)[:, 0]
    weights = np.ones(len(y)) if weights is None else weights
    covariates = np.zeros((len(y), 0)) if covariates is None else covariates
    X_index = np.arange(len(y)) if X_index is None else X_index
    repeats = find_repeats(X, X_index)
    if repeats is None:  # Equal features are no sign of a copy here, but equal labels too may be.
        repeats = find_repeats(np.column_stack([y, X[X_index]]), np.arange(len(y)))
    index = repeats = np.arange(len(y)) if repeats is None else repeats
    if covariates.size:  # One line at two sites is two rows of one group.
        keys = np.column_stack([repeats, covariates + 0.0])
        index = pd.factorize(np.array([row.tobytes() for row in keys], dtype=object))[0]
    groups = repeats if groups is None else merge_groups(repeats, groups)
    first, distinct = first_of_each(index), X_index[first_of_each(repeats)]
    return Labelled(
        X=X if np.array_equal(distinct, np.arange(len(X))) else X[distinct],
        X_index=repeats[first],
        covariates=covariates[first],
        y=_weighted_means(given_y, weights, index),
        weights=np.bincount(index, weights),
        groups=groups[first],
        has_intercept=fit_intercept,
        given_index=index,
        given_y=given_y,
        given_weights=weights,
        samples=groups[first_of_each(repeats)],
    )


def _weighted_means(values: FloatArray, weights: FloatArray, index: IntArray) -> FloatArray:
    first = values[first_of_each(index)]  # Means about it are exact where the values are equal.
    shifts = np.bincount(index, weights * (values - first[index])) / np.bincount(index, weights)
    return np.asarray(first + shifts)


def sum_by(index: IntArray, values: FloatArray) -> FloatArray:
    """Add up the rows of `values` that share a number. `index` uses every number from 0 up."""
    size = int(index.max()) + 1
    if size == len(index):
        sums = np.empty(values.shape, values.dtype)
        sums[index] = values
        return sums
    from scipy.sparse import csc_array

    adding = csc_array((np.ones(len(index)), index, np.arange(len(index) + 1)))
    flat = values.reshape(len(index), values[0].size)
    return np.asarray(adding @ flat).reshape(size, *values.shape[1:])


def groups_by_size(groups: IntArray) -> list[IntArray]:
    """For each size above 1, the rows of the groups of that size, with shape (groups, size)."""
    counts = np.bincount(groups)
    if counts.max() == 1:
        return []
    order = np.argsort(groups, kind="stable")
    sizes = counts[groups[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes[sizes > 1])]
