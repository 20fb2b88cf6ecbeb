"""Labelled rows, made ready for fitting: repeats merged, weighted and grouped."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.rows.replicates import find_repeats, find_replicates, merge_groups

MIN_GROUPS = 3
MAX_REFERENCE_ROWS = (
    500  # the rank of a curved kernel, which keeps time and memory linear in the labelled rows
)
_MAX_SAMPLE_ROWS = 6  # on average; a larger group with several labels is a batch of samples


@dataclass(frozen=True, eq=False)
class Labelled:
    """The distinct rows of one target. `given_*` describe the rows as they came.

    Fits work on *scaled* values: centred, and then multiplied by the root of their row's weight.
    """

    X: FloatArray
    covariates: FloatArray
    y: FloatArray
    weights: FloatArray
    groups: IntArray  # 0, 1, ...; a group is held out together
    has_intercept: bool
    given_index: IntArray  # the distinct row of each given row
    given_y: FloatArray
    given_weights: FloatArray

    @cached_property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def is_grouped(self) -> bool:
        return self.n_groups < len(self.y)

    @cached_property
    def groups_are_samples(self) -> bool:
        """Whether a group's mean says nearly all that its rows do, as it does for replicates but not for a year."""
        if len(self.y) <= _MAX_SAMPLE_ROWS * self.n_groups:
            return True
        return bool(
            np.square(self.merge_scaled(self.scaled_y)).sum()
            >= 0.99 * np.square(self.scaled_y).sum()
        )

    @property
    def n_free(self) -> int:
        """The dimension of the labels once centring has taken its share."""
        return len(self.y) - self.has_intercept

    @cached_property
    def roots(self) -> FloatArray:
        return np.sqrt(self.weights)

    @cached_property
    def constant(self) -> FloatArray:
        """The unit vector that centring removes from scaled values, or zero."""
        return np.asarray(self.has_intercept * self.roots / np.linalg.norm(self.roots))

    def scaled(self, values: FloatArray) -> FloatArray:
        if self.has_intercept:
            values = (
                values - values[0]
            )  # shifting by a real row first makes constant columns exactly zero
            values -= self._mean(values)
        return (values.T * self.roots).T if self._is_weighted else values

    @cached_property
    def _is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @cached_property
    def scaled_X(self) -> FloatArray:
        return self.scaled(self.X)

    @cached_property
    def scaled_y(self) -> FloatArray:
        return self.scaled(self.y)

    @cached_property
    def whitening(self) -> FloatArray:
        """The matrix that makes the scaled covariates orthonormal, and drops those that repeat others."""
        sizes = np.abs(self.covariates).max(axis=0)
        sizes[sizes == 0] = 1
        _, singular, right = np.linalg.svd(
            self.scaled(self.covariates / sizes), full_matrices=False
        )
        kept = singular > 1e-10 * np.linalg.norm(self.roots)
        return np.asarray(right[kept].T / singular[kept] / sizes[:, None])

    @cached_property
    def white_covariates(self) -> FloatArray:
        return np.asarray(self.scaled(self.covariates) @ self.whitening)

    def offset(self, values: FloatArray) -> FloatArray:
        """The weighted mean, which the intercept stands for. Zero if there is no intercept."""
        return np.asarray(self.has_intercept * self._mean(values))

    def _mean(self, values: FloatArray) -> FloatArray:
        # BLAS would leave its threads spinning.
        return np.asarray(np.einsum("i,i...", self.weights, values) / self.weights.sum())

    def intercept(self, coef: FloatArray) -> FloatArray:
        return np.asarray(self.offset(self.y) - coef @ self.offset(self.X))

    def predictions(self, labels: FloatArray, scaled_residuals: FloatArray) -> FloatArray:
        """The predictions that leave these residuals, on the scale of `labels`."""
        return np.asarray(
            self.offset(labels) + ((self.scaled(labels) - scaled_residuals).T / self.roots).T
        )

    def mean_square(self, scaled_residuals: FloatArray) -> FloatArray:
        """The weighted mean squared error over the given rows. The residuals have rows on their first axis."""
        perfect = self.predictions(self.y, np.zeros(len(self.y)))
        unavoidable = self.given_weights @ np.square(self.given_y - perfect[self.given_index])
        return np.asarray(
            (np.square(scaled_residuals).sum(axis=0) + unavoidable) / self.weights.sum()
        )

    @cached_property
    def _by_group(self) -> tuple[IntArray, IntArray]:
        order = np.argsort(self.groups, kind="stable")
        return order, np.searchsorted(self.groups[order], np.arange(self.n_groups))

    def sum_groups(self, values: FloatArray) -> FloatArray:
        """Add up the rows of `values` within each group."""
        order, starts = self._by_group
        return np.add.reduceat(values[order], starts) if self.is_grouped else values[order]

    def merge_scaled(self, scaled: FloatArray) -> FloatArray:
        """Scaled values of these rows as scaled values of `group_means`."""
        shares = np.sqrt(self.weights / self.sum_groups(self.weights)[self.groups])
        return self.sum_groups((scaled.T * shares).T)

    @cached_property
    def group_means(self) -> "Labelled":
        """One row for each group. It has no features: `merge_scaled` gives them in any view."""
        weights = self.sum_groups(self.weights)
        shares = self.weights / weights[self.groups]
        return replace(
            self,
            X=np.zeros((self.n_groups, 0)),
            covariates=self.sum_groups(self.covariates * shares[:, None]),
            y=self.sum_groups(self.y * shares),
            weights=weights,
            groups=np.arange(self.n_groups),
            given_index=self.groups[self.given_index],
        )

    def subset(self, kept: BoolArray) -> "Labelled":
        given = kept[self.given_index]
        return replace(
            self,
            X=self.X[kept],
            covariates=self.covariates[kept],
            y=self.y[kept],
            weights=self.weights[kept],
            groups=np.unique(self.groups[kept], return_inverse=True)[1],
            given_index=(np.cumsum(kept) - 1)[self.given_index[given]],
            given_y=self.given_y[given],
            given_weights=self.given_weights[given],
        )

    def with_labels(self, given_y: FloatArray) -> "Labelled":
        """The same rows, for another target."""
        return replace(
            self, y=_merge_labels(given_y, self.given_weights, self.given_index), given_y=given_y
        )

    @cached_property
    def reference(self) -> IntArray:
        """The rows that a model keeps: all or, if there are too many, an even spread over the groups."""
        n = len(self.y)
        if n <= MAX_REFERENCE_ROWS:
            return np.arange(n)
        return self._by_group[0].take(np.linspace(0, n - 1, MAX_REFERENCE_ROWS).round().astype(int))

    @cached_property
    def first_given(self) -> IntArray:
        """The first given row of each distinct row."""
        return np.unique(self.given_index, return_index=True)[1]

    def folds(self, most: int) -> list[BoolArray]:
        """Whole groups, dealt out in turn."""
        n_folds = min(self.n_groups, most)
        return [self.groups % n_folds == fold for fold in range(n_folds)]


def prepare_labelled(
    X: FloatArray,
    y: FloatArray,
    *,
    fit_intercept: bool,
    weights: FloatArray | None = None,
    groups: IntArray | None = None,
    covariates: FloatArray | None = None,
) -> Labelled:
    """Merging a repeat into one heavier row changes no fit, and stops it from predicting its twin.

    `y` may have a column for each target. The result is then for the first.
    """
    given_y = y.reshape(len(y), -1)[:, 0]
    weights = np.ones(len(y)) if weights is None else weights
    covariates = np.zeros((len(y), 0)) if covariates is None else covariates
    repeats = find_repeats(X)
    repeats = find_repeats(np.column_stack([y, X])) if repeats is None else repeats
    index = repeats = np.arange(len(y)) if repeats is None else repeats
    if covariates.size:  # one genotype at two sites is two rows of one group
        index = np.unique(np.column_stack([repeats, covariates]), axis=0, return_inverse=True)[
            1
        ].ravel()
    groups = repeats if groups is None else merge_groups(repeats, groups)
    first = np.unique(index, return_index=True)[1]
    return Labelled(
        X=X if np.array_equal(first, np.arange(len(y))) else X[first],
        covariates=covariates[first],
        y=_merge_labels(given_y, weights, index),
        weights=np.bincount(index, weights),
        groups=groups[first],
        has_intercept=fit_intercept,
        given_index=index,
        given_y=given_y,
        given_weights=weights,
    )


def _merge_labels(y: FloatArray, weights: FloatArray, index: IntArray) -> FloatArray:
    first = y[np.unique(index, return_index=True)[1]]
    return np.asarray(
        first + np.bincount(index, weights * (y - first[index])) / np.bincount(index, weights)
    )


def prepare_for_tuning(
    X: FloatArray,
    labels: FloatArray,
    *,
    fit_intercept: bool,
    weights: FloatArray,
    groups: IntArray | None,
    covariates: FloatArray,
) -> list[Labelled]:
    """The rows of each column of `labels`, arranged so that no held-out row can be read off the others.

    Rows that came centred get an intercept even if none was asked for. It changes no coefficient.
    """
    rows = prepare_labelled(
        X, labels, fit_intercept=fit_intercept, weights=weights, covariates=covariates
    )
    first = rows.first_given
    samples = merge_groups(rows.groups, find_replicates(rows.X, labels[first]))
    if groups is not None:
        samples = _with_named_groups(samples[rows.given_index], groups)[first]
    rows = replace(rows, groups=samples, has_intercept=fit_intercept or _came_centred(rows))
    if rows.n_groups < MIN_GROUPS:
        raise ValueError(
            f"Tuning needs at least {MIN_GROUPS} labelled samples in y, where replicates and groups count once; "
            f"got {rows.n_groups} sample(s) or group(s). Label more, or name smaller groups."
        )
    if covariates.size and rows.n_free - rows.whitening.shape[1] < 2:
        raise ValueError(
            f"The covariates need {rows.whitening.shape[1]} coefficients, too many for {len(rows.y)} labelled rows. "
            "Name fewer covariates, or label more rows."
        )
    # Numbering groups from the most central outwards makes folds independent of the order of the rows.
    outlying = rows.sum_groups(np.vecdot(rows.scaled_X, rows.scaled_X)) / rows.sum_groups(
        rows.weights
    )
    rows = replace(rows, groups=np.argsort(np.argsort(outlying, kind="stable"))[rows.groups])
    return [rows.with_labels(column) for column in labels.T]


def _with_named_groups(samples: IntArray, named: IntArray) -> IntArray:
    merged = merge_groups(samples, named)
    n_merged, n_named = int(merged.max()) + 1, len(np.unique(named))
    if n_merged >= MIN_GROUPS or n_named < MIN_GROUPS:
        return merged
    warnings.warn(
        f"The same samples were measured in several of the {n_named} groups, so no group can be held out without "
        "its samples being fitted too. Samples are held out instead: the error is for new samples in these groups.",
        UserWarning,
        stacklevel=2,
    )
    return samples


def _came_centred(rows: Labelled) -> bool:
    """Whether wide rows sum to zero. Each is then minus the sum of the rest, unless the rest are centred anew."""
    total = np.einsum("i,ij", rows.weights, rows.X)
    by_chance = np.square(rows.weights) @ np.vecdot(rows.X, rows.X)
    return bool(2 * rows.X.shape[1] >= len(rows.y) and total @ total < 1e-4 * by_chance)
