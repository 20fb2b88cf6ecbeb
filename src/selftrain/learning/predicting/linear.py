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
# A direction is kept only if it has this many times that variance. Weaker ones hardly change a
# distance, and each would tell a little more of the rows.
_STANDING_OUT = 1.5
_MAX_SHARE = 0.9  # of a direction that one row may account for; beyond it, the direction is the row


@dataclass(frozen=True, eq=False)
class Subspace:
    """The leading directions of the labelled rows, as PLS packages keep them for T² and Q.

    A row's *distance* is what ridge on those rows would not know of it: its squared length, once
    scaled, less a share of its part along each direction. A smaller penalty takes a larger share.
    """

    origin: FloatArray
    scales: FloatArray  # 0 for a covariate
    directions: FloatArray
    squares: FloatArray  # the sum of the rows' squares along each direction
    n_rows: int
    least_penalty: float  # The distance at this one is the row's novelty.

    def split(self, X: FloatArray) -> FloatArray:
        """Each row's squared length, and then its square along each direction."""
        scaled = X - self.origin
        scaled *= self.scales
        return np.column_stack([np.vecdot(scaled, scaled), np.square(scaled @ self.directions)])

    def distances(self, split: FloatArray, penalty: float) -> FloatArray:
        known = split[:, 1:] @ (self.squares / (self.squares + penalty))
        of_the_mean = penalty / self.n_rows
        return np.asarray(of_the_mean + np.maximum(split[:, 0] - known, 0))


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """For some `targets`, by position, that are known in the same rows.

    A row's variance for each is its `noise` plus its `growth` times the row's distance at its
    penalty.
    """

    targets: list[int]
    coef: FloatArray  # (targets, columns)
    intercept: FloatArray
    noise: FloatArray
    growth: FloatArray
    penalties: FloatArray
    subspace: Subspace
    covariates: IntArray  # positions in the table; a gap in one stands for its mean
    covariate_covariance: FloatArray
    ranges: FloatArray  # (2, columns), rounded outwards

    def mean(self, X: FloatArray, traits: FloatArray) -> FloatArray:
        return np.asarray(self.filled(X) @ self.coef.T + self.intercept)

    def belief(self, X: FloatArray, traits: FloatArray) -> Belief:
        split = self.subspace.split(self.filled(X))
        novelty = self.subspace.distances(split, self.subspace.least_penalty)
        distances = np.transpose([self.subspace.distances(split, each) for each in self.penalties])
        is_unknown, never = np.isnan(X[:, self.covariates]), np.zeros(len(X), dtype=bool)
        of_covariates = [
            variance_of_unknown(is_unknown, coef, self.covariate_covariance)
            for coef in self.coef[:, self.covariates]
        ]
        variances = self.noise + distances * self.growth
        of_covariates_by_row = np.transpose(of_covariates)
        return Belief(
            self.mean(X, traits),
            variances,
            0 * variances,
            of_covariates_by_row,
            novelty,
            never,
            never,
        )

    def trait_coef(self, at: int) -> dict[int, float]:
        """None is left: related traits are folded into the coefficients."""
        return {}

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
    """The labelled rows in their subspace, which is over the features without the covariates."""

    rows: Labelled
    subspace: Subspace
    kept: IntArray  # the distinct rows that gave the directions
    gram: FloatArray  # of those
    spectrum: FloatArray  # all its eigenvalues
    split: FloatArray  # of every distinct row
    ranges: FloatArray

    def distances(self, penalty: float) -> FloatArray:
        """Of each distinct row, as they would be if its group had not given any direction."""
        distances, rows = self.subspace.distances(self.split, penalty), self.rows
        noises = np.full(len(self.kept), penalty)
        process = Process(self.gram, noises, self.gram[:, :0], has_intercept=rows.has_intercept)
        distances[self.kept] = process.held_out_variance(rows.distinct.groups[self.kept])
        return np.maximum(distances, penalty / len(self.kept))

    def penalty_for(self, leverage: float) -> float:
        """At which ridge on the kept rows would have about this mean leverage."""
        penalties = self.subspace.least_penalty * 2.0 ** np.arange(40)
        leverages = (self.spectrum / (self.spectrum + penalties[:, None])).mean(axis=1)
        return float(penalties[max(int((leverages >= leverage).sum()) - 1, 0)])


def survey(rows: Labelled) -> Surveyed:
    """It keeps only a few rounded directions: too little to rebuild the rows from."""
    kept = rows.spread_over_groups(_MAX_ROWS)
    subspace, gram, spectrum, left = _subspace(rows.X[kept], rows.has_intercept)
    is_exposed = (np.square(left) > _MAX_SHARE).any(axis=1)
    if is_exposed.any() and (~is_exposed).sum() > 2:
        kept = kept[~is_exposed]
        subspace, gram, spectrum, left = _subspace(rows.X[kept], rows.has_intercept)
    split = np.concatenate([subspace.split(block) for block in split_rows(rows.X)])
    return Surveyed(rows, subspace, kept, gram, spectrum, split, rough_ranges(rows.X))


def _subspace(
    X: FloatArray, has_intercept: bool
) -> tuple[Subspace, FloatArray, FloatArray, FloatArray]:
    """With the rows' Gram matrix, its eigenvalues, and its leading eigenvectors."""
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
    n_kept = np.count_nonzero(squares[:n_kept] > _STANDING_OUT * squares[n_kept])
    leading, left = squares[:n_kept].copy(), left[:, :n_kept]
    unexplained = penalty / len(X) + np.maximum(squares[n_kept:], 0).sum() / len(X)
    directions = _coarse(scaled.T @ (left / np.sqrt(leading)), leading / len(X), gram, unexplained)
    subspace = Subspace(origin, scales, directions, leading, len(X), float(penalty))
    return subspace, gram, np.maximum(squares, 0), left


def _coarse(
    directions: FloatArray, variances: FloatArray, gram: FloatArray, unexplained: float
) -> FloatArray:
    """Rounded as far as moves a typical distance by a percent or so.

    Exact directions are equations that columns of small whole numbers, such as markers, could be
    solved from. Much of such rows is `unexplained`, so theirs keep only a digit.
    """
    typical_entry, length = 1 / np.sqrt(max(len(directions), 1)), np.sqrt(gram.diagonal().mean())
    steps = np.minimum(0.02 * unexplained / (np.sqrt(variances) * length), typical_entry)
    steps = 2 ** np.floor(np.log2(steps))
    return np.asarray(np.round(directions / steps) * steps)


def rough_ranges(X: FloatArray) -> FloatArray:
    """Each column's range, rounded outwards. One spectrum is often the highest in every column."""
    low, high = X.min(axis=0), X.max(axis=0)
    step = 2 ** np.floor(np.log2(np.where(high > low, high - low, 1) / 2))
    return np.array([np.floor(low / step) * step, np.ceil(high / step) * step])
