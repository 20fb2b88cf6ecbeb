"""A linear model, which keeps none of the user's rows. See docs/uncertainty.md."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.predicting.belief import Belief
from selftrain.learning.predicting.reference import NOVELTY_PENALTY
from selftrain.learning.predicting.variance import Process, variance_of_unknown
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.rows.pool import split_rows
from selftrain.learning.rows.scales import centre, column_quantiles, reciprocals

# The directions come from this many rows, and this many are kept. More of either would see fainter
# changes in new rows, but cost a larger decomposition and a larger file.
_MAX_ROWS, _MAX_DIRECTIONS = 128, 50
# The penalty is this many times the variance of the strongest direction that is not kept. Dropping
# those directions then changes a distance little. A larger factor would blur the kept ones too.
_ABOVE_THE_REST = 3
_MAX_SHARE = 0.9  # of a direction that one row may account for; beyond it, the direction is the row


@dataclass(frozen=True, eq=False)
class Subspace:
    """The leading directions of the labelled rows, as PLS packages keep them for T² and Q.

    A row's *distance* is its squared length, once scaled, less a share of its part along each
    direction. The share is near 1 where the labelled rows vary much.
    """

    origin: FloatArray
    scales: FloatArray  # 0 for a covariate
    directions: FloatArray
    shares: FloatArray
    floor: float

    def distances(self, X: FloatArray) -> FloatArray:
        scaled = X - self.origin
        scaled *= self.scales
        known = np.square(scaled @ self.directions) @ self.shares
        return np.asarray(self.floor + np.maximum(np.vecdot(scaled, scaled) - known, 0))


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """For some `targets`, by position, that are known in the same rows.

    A row's variance for each is its `noise` plus its `growth` times the row's distance.
    """

    targets: list[int]
    coef: FloatArray  # (targets, columns)
    intercept: FloatArray
    noise: FloatArray
    growth: FloatArray
    subspace: Subspace
    covariates: IntArray  # positions in the table; a gap in one stands for its mean
    covariate_covariance: FloatArray
    ranges: FloatArray  # (2, columns), rounded outwards

    def mean(self, X: FloatArray, traits: FloatArray) -> FloatArray:
        return np.asarray(self.filled(X) @ self.coef.T + self.intercept)

    def belief(self, X: FloatArray, traits: FloatArray) -> Belief:
        distances = self.subspace.distances(self.filled(X))
        is_unknown, never = np.isnan(X[:, self.covariates]), np.zeros(len(X), dtype=bool)
        of_covariates = [
            variance_of_unknown(is_unknown, coef, self.covariate_covariance)
            for coef in self.coef[:, self.covariates]
        ]
        variances = self.noise + np.outer(distances, self.growth)
        of_covariates_by_row = np.transpose(of_covariates)
        return Belief(
            self.mean(X, traits), variances, of_covariates_by_row, distances, never, never
        )

    def filled(self, X: FloatArray) -> FloatArray:
        has_gaps = np.isnan(X[:, self.covariates]).any()
        return np.where(np.isnan(X), self.subspace.origin, X) if has_gaps else X


def coefficients(predictors: Iterable[object]) -> tuple[FloatArray, FloatArray]:
    """Those of the linear ones, in the order of the targets: (targets, columns) and (targets,)."""
    linear = [each for each in predictors if isinstance(each, LinearPredictor)]
    order = np.argsort([target for each in linear for target in each.targets])
    coef = np.vstack([each.coef for each in linear])
    return coef[order], np.concatenate([each.intercept for each in linear])[order]


class Surveyed(NamedTuple):
    subspace: Subspace  # over the features, without the covariates
    distances: FloatArray  # of each distinct labelled row, when its group is held out
    ranges: FloatArray


def survey(rows: Labelled) -> Surveyed:
    """It keeps at most half as many directions as rows, so that no row can be rebuilt."""
    kept = rows.spread_over_groups(_MAX_ROWS)
    subspace, gram, left = _subspace(rows.X[kept], rows.has_intercept)
    is_exposed = (np.square(left) > _MAX_SHARE).any(axis=1)
    if is_exposed.any() and (~is_exposed).sum() > 2:
        kept = kept[~is_exposed]
        subspace, gram, left = _subspace(rows.X[kept], rows.has_intercept)
    distances = np.zeros(len(rows.X))
    if len(kept) < len(rows.X) and rows.X.size:
        distances = np.concatenate([subspace.distances(block) for block in split_rows(rows.X)])
    penalties = np.full(len(kept), subspace.floor * len(kept))
    process = Process(gram, penalties, gram[:, :0], has_intercept=rows.has_intercept)
    distances[kept] = process.held_out_variance(rows.distinct.groups[kept])
    return Surveyed(subspace, np.maximum(distances, subspace.floor), rough_ranges(rows.X))


def _subspace(X: FloatArray, has_intercept: bool) -> tuple[Subspace, FloatArray, FloatArray]:
    """With the rows' Gram matrix, and its leading eigenvectors."""
    least, low, high, most = column_quantiles(X, [0, 0.1, 0.9, 1])
    # A scale that the extreme rows set would make those rows look more ordinary than new ones. A
    # column that is seldom other than zero has nothing else to go by.
    scales = reciprocals(np.where(high > low, high - low, most - least), X[0])
    centred, origin = centre(X) if has_intercept else (X, np.zeros(X.shape[1]))
    scaled = centred * scales
    gram = scaled @ scaled.T
    squares, left = (each[..., ::-1] for each in np.linalg.eigh(gram))
    least_penalty = NOVELTY_PENALTY * float(gram.trace() or 1.0)
    n_kept = min(len(X) // 2, _MAX_DIRECTIONS, np.count_nonzero(squares > least_penalty / 100))
    penalty = max(_ABOVE_THE_REST * squares[n_kept], least_penalty)
    squares, left = squares[:n_kept], left[:, :n_kept]
    directions = scaled.T @ (left / np.sqrt(squares))
    floor = float(penalty / len(X))  # what is not known of the mean
    return Subspace(origin, scales, directions, squares / (squares + penalty), floor), gram, left


def rough_ranges(X: FloatArray) -> FloatArray:
    """Each column's range, rounded outwards. One spectrum is often the highest in every column."""
    low, high = X.min(axis=0), X.max(axis=0)
    step = 2 ** np.floor(np.log2(np.where(high > low, high - low, 1) / 2))
    return np.array([np.floor(low / step) * step, np.ceil(high / step) * step])
