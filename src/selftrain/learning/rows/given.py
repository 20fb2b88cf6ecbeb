"""From the rows that a user gave to the groups that a self-tuning fit holds out."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.rows import replicates
from selftrain.learning.rows.columns import Columns
from selftrain.learning.rows.labelled import Labelled, prepare_labelled
from selftrain.learning.rows.repeats import first_of_each, merge_groups
from selftrain.learning.rows.spectrum import find_band

MIN_GROUPS = 3  # One is held out, and tuning then needs two.
_MIN_ROWS_FOR_REPLICATES = 6


class TooFewLabelsError(ValueError):
    """Choosing rows needs to tell this error from others, as it can do without a model."""


class Given(NamedTuple):
    """Some targets that are known in the same rows, and those rows as they came."""

    targets: list[int]
    columns: Columns
    covariates: list[int]  # positions in the table
    positions: IntArray  # of the rows, in the user's X
    X: FloatArray  # Records that differ only in their covariates share one row here.
    X_index: IntArray
    covariate_values: FloatArray
    all_labels: FloatArray  # It has a column for every target, with NaN for the others' gaps.
    weights: FloatArray
    groups: IntArray | None

    @property
    def labels(self) -> FloatArray:
        return self.all_labels[:, self.targets]

    def records(self, rows: IntArray, covariate_values: FloatArray) -> FloatArray:
        """Some of the rows, whole, with these covariates."""
        records = self.X[self.X_index[rows]]
        records[:, self.covariates] = covariate_values
        return records


def prepare_for_tuning(
    given: Given,
    features: FloatArray,
    covariates: FloatArray,
    unlabelled: FloatArray,
    *,
    fit_intercept: bool,
) -> list[Labelled]:
    """Each target's rows, arranged so that no held-out row can be read off the others.

    `features` are those of ``given.X``, and `unlabelled` those of some other rows. Rows that came
    centred get an intercept even if none was asked for. It changes no coefficient.
    """
    rows = prepare_labelled(
        features,
        given.labels,
        fit_intercept=fit_intercept,
        weights=given.weights,
        covariates=covariates,
        X_index=given.X_index,
    )
    has_intercept = fit_intercept or _came_centred(rows.distinct)
    samples, groups = _find_groups(rows, given, unlabelled)
    # Numbering groups from the most central outwards makes folds independent of the rows' order.
    remoteness = rows.distinct.weights * _squared_distances(rows.X, rows.distinct.offset(rows.X))
    outlying = np.bincount(groups, remoteness) / np.bincount(groups, rows.distinct.weights)
    groups = np.argsort(np.argsort(outlying, kind="stable"))[groups]
    rows = replace(rows, groups=groups[rows.X_index], has_intercept=has_intercept, samples=samples)
    _refuse_too_few(rows)
    return [rows, *(rows.with_labels(column) for column in given.labels.T[1:])]


def _find_groups(rows: Labelled, given: Given, unlabelled: FloatArray) -> tuple[IntArray, IntArray]:
    """The sample of each row of ``rows.X``, and its group, which may join several samples."""
    n, owners = len(rows.X), rows.X_index[rows.given_index]
    labels = given.labels[first_of_each(owners)]
    order = np.argsort(labels[:, 0], kind="stable")
    new = unlabelled[np.random.default_rng(0).permutation(len(unlabelled))[: replicates.N_PROBES]]
    has_ties = len(np.unique(labels[:, 0])) < n
    forms = []
    if len(new) or has_ties or find_band(rows.X)[1] or replicates.may_have_gaps(rows.X):
        forms = list(replicates.likenesses(np.vstack([rows.X, new]) if len(new) else rows.X))
    groups: IntArray = np.arange(n)
    for form in forms if n >= _MIN_ROWS_FOR_REPLICATES else []:
        # New rows say which clusters matter. Without them, any clear cluster is held out whole.
        knows_new_rows = len(new) >= replicates.MIN_NEW_ROWS
        groups = merge_groups(groups, replicates.by_equal_labels(form[:n], labels))
        groups = merge_groups(groups, replicates.by_gap(form[:n], order, wide_only=knows_new_rows))
    if given.groups is not None:
        groups = _with_named_groups(groups[owners], given.groups)[first_of_each(owners)]
    samples = groups
    for form in forms if len(new) else []:
        groups = replicates.as_far_as_new_rows(form[:n], form[n:], groups, order)
    return samples, groups


def _squared_distances(X: FloatArray, point: FloatArray) -> FloatArray:
    step = 1 + 2**16 // max(X.shape[1], 1)  # Blocks that stay in the cache halve the time.
    differences = (X[start : start + step] - point for start in range(0, len(X), step))
    return np.concatenate([np.vecdot(block, block) for block in differences])


def _with_named_groups(samples: IntArray, named: IntArray) -> IntArray:
    merged = merge_groups(samples, named)
    n_merged, n_named = int(merged.max()) + 1, len(np.unique(named))
    if n_merged >= MIN_GROUPS or n_named < MIN_GROUPS:
        return merged
    warnings.warn(
        f"The same samples were measured in several of the {n_named} groups, so no group can be "
        "held out without its samples being fitted too. Samples are held out instead: the error "
        "is for new samples in these groups.",
        UserWarning,
        stacklevel=2,
    )
    return samples


def _refuse_too_few(rows: Labelled) -> None:
    if rows.n_groups < MIN_GROUPS:
        raise TooFewLabelsError(
            f"Tuning needs at least {MIN_GROUPS} labelled samples in y, where replicates and "
            f"groups count once; got {rows.n_groups} sample(s) or group(s). Label more, or name "
            "smaller groups."
        )
    n_effects = rows.whitening.shape[1]
    if n_effects and rows.n_free - n_effects < 2:
        raise TooFewLabelsError(
            f"The covariates need {n_effects} coefficients, too many for {len(rows.y)} labelled "
            "rows. Name fewer covariates, or label more rows."
        )


def _came_centred(rows: Labelled) -> bool:
    """Whether wide rows sum to zero. Each is then minus the sum of the rest, which would leak."""
    total = np.einsum("i,ij", rows.weights, rows.X)
    by_chance = np.square(rows.weights) @ np.vecdot(rows.X, rows.X)
    return bool(2 * rows.X.shape[1] >= len(rows.y) and total @ total < 1e-4 * by_chance)
