"""One round of real rows, replaced by a fit to all the rows in which each has a ridge of its own.

On average, fitting a random n of the N rows acts like fitting all of them with ``(K + diag d)^-1``.
This module finds the row ridges d. docs/real-data.md derives the equations and names the symbols.
"""

from typing import NamedTuple

import numpy as np
import scipy  # It loads its submodules on first use.

from selftrain.checks import FloatArray
from selftrain.parallel import stop_if_interrupted
from selftrain.research.data.population import Population
from selftrain.research.data.smoother import Smoother, UnsettledError

# A ridgeless fit is taken as the limit of this ridge, relative to the weakest variance that the
# fit can reach. A larger one biases the risk, and a smaller one costs as many digits in rounding.
_VANISHING_RIDGE = 1e-9
# The relative error in d at which to stop. The risk then has about as many correct digits. Where
# rounding keeps the error from falling so far, the second one is accepted.
_TOLERANCE = 1e-6
_TOLERANCE_IF_STALLED = 1e-3
# Newton's method may change log d by this much in a step. More can overshoot, and less is slow.
_LONGEST_STEP = 4.0
_MAX_STEPS = 100


class Moments(NamedTuple):
    """Averages over the draws of a round, with an entry for each distinct row."""

    row_ridges: FloatArray  # The d that gives the row its mean gain.
    gain_variance: FloatArray  # c: the variance of the gain, over its squared mean.
    noise_share: FloatArray  # What new label noise of variance 1 adds to the row's variance.
    copies_share: FloatArray  # What a variance of 1 among the labels of its copies adds.


class DrawnCopies:
    """The law of how many copies of each distinct row a round draws. Most rows have one copy."""

    def __init__(self, population: Population, n_samples: int, penalty: float) -> None:
        copies = population.copies
        # Each entry of these arrays is one outcome: a row, and a number of its copies.
        self._rows = np.repeat(np.arange(len(copies)), copies + 1)
        first_outcome = np.cumsum(copies + 1) - (copies + 1)
        self._drawn = np.arange(len(self._rows)) - first_outcome[self._rows]
        self._copies = copies[self._rows]
        self._penalty = penalty
        n_others = population.n_rows - self._copies
        ways = _log_choose(self._copies, self._drawn) + _log_choose(
            n_others, n_samples - self._drawn
        )
        self._chances = np.exp(ways - _log_choose(population.n_rows, n_samples))
        self._chances /= np.bincount(self._rows, self._chances)[self._rows]

    def moments(self, novelty: FloatArray) -> Moments:
        """A row's gain is the factor from its held-out residual to its weight in the fit."""
        drawn, divisor = self._drawn, np.maximum(self._drawn, 1)
        stiffness = self._penalty + drawn * novelty[self._rows]
        gains = drawn / stiffness
        mean_gain = self._mean(gains)
        relative = gains / mean_gain[self._rows]
        # This is the variance of a mean of some of the copies, which are drawn without replacement.
        of_a_subset = (self._copies - drawn) / (divisor * np.maximum(self._copies - 1, 1))
        return Moments(
            row_ridges=self._mean(self._penalty / stiffness) / mean_gain,
            gain_variance=self._mean((relative - 1) ** 2),
            noise_share=self._mean(relative**2 / divisor),
            copies_share=self._mean(relative**2 * of_a_subset),
        )

    def _mean(self, values: FloatArray) -> FloatArray:
        return np.bincount(self._rows, self._chances * values)


def _log_choose(total: FloatArray | int, chosen: FloatArray | int) -> FloatArray:
    """The logarithm of a binomial coefficient, which is -inf for an impossible choice."""
    log_gamma = scipy.special.gammaln
    return np.asarray(log_gamma(total + 1) - log_gamma(chosen + 1) - log_gamma(total - chosen + 1))


def solve_row_ridges(
    population: Population, n_samples: int, ridge: float
) -> tuple[Smoother, Moments]:
    """Newton's method in log d, whose Jacobian is diagonally dominant wherever it is taken."""
    features = population.features
    weakest = features.strengths[min(n_samples, features.rank - 1)] / population.n_rows
    penalty = n_samples * max(ridge, _VANISHING_RIDGE * weakest)
    copies = DrawnCopies(population, n_samples, penalty)
    lowest = copies.moments(np.zeros(len(features.rows))).row_ridges
    highest = copies.moments(features.squared_lengths).row_ridges

    row_ridges = np.clip(_shared_ridge(population, n_samples, penalty), lowest, highest)
    last_error = np.inf
    for _ in range(_MAX_STEPS):
        stop_if_interrupted()
        smoother = Smoother(features, row_ridges)
        moments = copies.moments(smoother.novelty)
        ratios = moments.row_ridges / row_ridges
        gains = moments.gain_variance / (ratios * smoother.slack**2)
        step = smoother.with_feedback(np.log(ratios), gains, rtol=1e-4)
        error = np.abs(step).max()
        if error < _TOLERANCE or last_error <= error < _TOLERANCE_IF_STALLED:
            return smoother, moments
        step = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        row_ridges, last_error = np.clip(row_ridges * np.exp(step), lowest, highest), error
    raise UnsettledError


def _shared_ridge(population: Population, n_samples: int, penalty: float) -> FloatArray:
    """A first guess at d, from the one effective ridge that Gaussian rows would have."""
    strengths, n_rows = population.features.strengths, population.n_rows
    share = n_samples / n_rows

    def excess(log_ridge: float) -> float:
        ridge = np.exp(log_ridge)
        leverage = np.sum(strengths / (strengths + ridge)) / n_rows
        return float(share - leverage - (1 - leverage) * penalty / ridge)

    if share == 1:
        return penalty / population.copies
    bracket = np.log([penalty, 2 * (penalty + strengths.sum()) / share])
    return np.asarray(np.exp(scipy.optimize.brentq(excess, *bracket)) / population.copies)
