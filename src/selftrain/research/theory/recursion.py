"""Deterministic equivalents of the risk. docs/theory.md states the recursion."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, check_memory, check_number
from selftrain.numerics.angles import error_rate
from selftrain.numerics.shrinkage import effective_ridge
from selftrain.parallel import stop_if_interrupted
from selftrain.research.overflow import refusing_overflow
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.reduced import ReducedProblem, reduce_problem
from selftrain.research.settings.schedule import Round, Schedule
from selftrain.research.theory.curve import RiskCurve

_LIMIT_SAMPLES = 2**200  # finite-size terms are then far below rounding error


@dataclass(frozen=True, eq=False)
class _Shrinkage:
    """What a round does along each eigendirection of its training covariance."""

    tau: float
    mass: FloatArray  # s, times the multiplicity
    kept: FloatArray  # q = s / (s + tau)
    kept_squared: FloatArray
    spread: FloatArray  # g = s / (s + tau)^2: where the round's noise lands
    leak: FloatArray  # tau^2 g, times the multiplicity: how much of the teacher acts as noise
    spare_samples: float  # n - sum q^2
    rotation: FloatArray | None


class _Latest:
    """The mean and variance of the latest estimate along each direction, round after round.

    A noisy round at the interpolation threshold adds infinite variance. Its pattern over the
    directions follows the same recursion as any other variance, and is kept apart, in `_unbounded`.
    """

    def __init__(self, reduced: ReducedProblem) -> None:
        size = len(reduced.coef)
        # The mean stays 0 beyond the last true coefficient, unless the rounds mix the directions.
        self.coef = reduced.coef if reduced.rotates else np.trim_zeros(reduced.coef, "b")
        self.mean = np.zeros(len(self.coef))
        self._variance = np.zeros((size, size) if reduced.rotates else size)
        self._test_mass = reduced.counts * reduced.test_variances
        self._unbounded: FloatArray | None = None
        self._n_blow_ups = 0  # the rounds that added to `_unbounded`

    @property
    def stochastic_risk(self) -> float:
        if self._unbounded is not None and self._test_mass @ _diagonal(self._unbounded) > 0:
            return math.inf
        return float(self._test_mass @ _diagonal(self._variance))

    def mix_with_truth(self, real_weight: float) -> None:
        self.mean += real_weight * (self.coef - self.mean)
        self._variance *= (1 - real_weight) ** 2
        if real_weight == 1:
            self._unbounded, self._n_blow_ups = None, 0

    def take_signs(self, shrinkage: _Shrinkage, noise_std: float) -> tuple[float, float]:
        """Replace the teacher by the linear part of its signs.

        Returns the slope of that part, and the standard deviation of the rest, which acts as noise.
        """
        pattern, n_blow_ups = self._unbounded, self._n_blow_ups
        self._unbounded, self._n_blow_ups = None, 0
        if pattern is not None and (size := _mean_square(0 * self.mean, pattern, shrinkage)) > 0:
            if n_blow_ups > 1:
                raise ValueError(
                    "Hard labels follow several noisy rounds at the interpolation threshold, where "
                    "the theory gives no number. Add some ridge, or change n_samples."
                )
            # The infinite variance alone decides the signs.
            self.mean, self._variance = 0 * self.mean, pattern * (2 / math.pi / size)
            return 0.0, math.sqrt(1 - 2 / math.pi)

        signal = _mean_square(self.mean, self._variance, shrinkage)
        label_std = math.hypot(math.sqrt(signal), noise_std)
        if label_std == 0:  # the sign of 0 is 0
            return 0.0, 0.0
        slope = math.sqrt(2 / math.pi) / label_std
        self.mean, self._variance = slope * self.mean, slope * (slope * self._variance)
        return slope, math.sqrt(1 - slope * (slope * signal))

    def refit(self, shrinkage: _Shrinkage, noise_std: float) -> float:
        """Replace the teacher by its student. Returns the noise that the round adds."""
        self.mean, self._variance, noise = _refit(self.mean, self._variance, shrinkage, noise_std)
        blows_up = shrinkage.spare_samples == 0 and noise_std > 0
        if not blows_up and self._unbounded is None:
            return noise
        if blows_up:
            self._n_blow_ups += 1
        pattern = 0 * self._variance if self._unbounded is None else self._unbounded
        _, pattern, leaked = _refit(
            0 * self.mean, pattern, replace(shrinkage, spare_samples=1), float(blows_up)
        )
        self._unbounded = pattern / (pattern.max() or 1)
        return math.inf if leaked else noise


@refusing_overflow()
def schedule_risk(problem: Problem, schedule: Schedule) -> RiskCurve:
    """The risk of every round by Theorem 4.2, which is exact as n and p grow together.

    Costs O(rounds x p), or O(rounds x p^3) if training and test covariances have different
    eigenvectors and are not both of low rank. A noisy ridgeless round with as many rows as the
    covariance's rank has infinite risk.
    """
    rounds = schedule.rounds(problem)
    reduced = reduce_problem(problem, (step.covariance for step in rounds))
    estimate = _Latest(reduced)
    coef = estimate.coef
    test_variances = reduced.test_variances[: len(coef)]
    curves = np.empty((7, len(rounds)))
    for index, (step, shrinkage) in enumerate(
        zip(rounds, _shrinkages(reduced, rounds), strict=True)
    ):
        stop_if_interrupted()
        if step.real_weight:
            estimate.mix_with_truth(step.real_weight)
        slope, noise_std = 1.0, step.noise_std
        if step.hard_labels:
            slope, noise_std = estimate.take_signs(shrinkage, noise_std)
        noise = estimate.refit(shrinkage, noise_std)
        weighted = test_variances * estimate.mean
        curves[:, index] = (
            test_variances.dot(np.square(estimate.mean - coef)),
            estimate.stochastic_risk,
            shrinkage.tau,
            problem.n_features * noise,
            slope,
            weighted.dot(coef),
            weighted.dot(estimate.mean),
        )
    systematic, stochastic, taus, noises, slopes, overlaps, signals = curves
    true_signal = float(test_variances @ np.square(coef))
    error_rates = error_rate(overlaps, signals + stochastic, true_signal)
    covariance = problem.covariance
    eigenvalues = covariance.first_eigenvalues(min(len(covariance.leading) + 1, problem.n_features))
    survival = partial(_survival, reduced, rounds, slopes, len(eigenvalues))
    return RiskCurve(systematic, stochastic, taus, noises, eigenvalues, error_rates, survival)


def spiked_risk(
    spikes: ArrayLike, signal: ArrayLike, aspect_ratio: float, n_rounds: int, noise_std: float = 1.0
) -> RiskCurve:
    """The ridgeless risk under a spiked covariance as p grows with ``p / n = aspect_ratio``.

    This is Theorem 3.2 for one spike and Theorem 3.6 for several.

    Parameters
    ----------
    spikes, signal
        The variance of each spike, and the coefficient on it, not squared.
    aspect_ratio
        p / n.
    n_rounds
        Rounds after round 0.
    noise_std
        The standard deviation of the noise on real labels.

    Returns
    -------
    RiskCurve
        The risk of each round, and its two parts.

    Examples
    --------
    >>> st.spiked_risk(spikes=[25], signal=[1], aspect_ratio=2, n_rounds=20).best_round
    2
    """
    ratio = check_number("aspect_ratio", aspect_ratio, low=1e-20, high=1e20)
    problem = Problem.spiked(int(ratio * _LIMIT_SAMPLES), spikes, signal, noise_std)
    return schedule_risk(problem, Schedule(n_rounds, _LIMIT_SAMPLES))


def _shrinkages(reduced: ReducedProblem, rounds: list[Round]) -> Iterator[_Shrinkage]:
    @lru_cache(maxsize=4)
    def solve(n_samples: int, ridge: float, covariance: Covariance) -> _Shrinkage:
        variances, rotation = reduced.spectra[covariance]
        tau = effective_ridge(variances, float(n_samples), ridge, reduced.counts)
        shifted = np.where(variances > 0, variances + tau, 1.0)
        kept = variances / shifted
        spread = kept / shifted
        # The fixed point gives n - sum q^2 as a sum of positive terms, which cannot cancel.
        spare = (
            (n_samples * ridge / tau + tau * (reduced.counts @ spread))
            if tau
            else (n_samples - covariance.rank)
        )
        leak = reduced.counts * tau * (tau * spread)
        mass = reduced.counts * variances
        return _Shrinkage(tau, mass, kept, np.square(kept), spread, leak, float(spare), rotation)

    return (solve(step.n_samples, step.ridge, step.covariance) for step in rounds)


def _refit(
    mean: FloatArray, variance: FloatArray, shrinkage: _Shrinkage, noise_std: float
) -> tuple[FloatArray, FloatArray, float]:
    """The student's mean and variance from the teacher's, and the noise that the round adds."""
    rotation, kept = shrinkage.rotation, shrinkage.kept
    if rotation is not None:
        mean, variance = mean @ rotation, rotation.T @ variance @ rotation
    noise = noise_std**2 + float(
        shrinkage.leak[: len(mean)] @ np.square(mean) + shrinkage.leak @ _diagonal(variance)
    )
    noise = noise / shrinkage.spare_samples if shrinkage.spare_samples else 0.0
    mean = kept[: len(mean)] * mean
    variance *= shrinkage.kept_squared if variance.ndim == 1 else np.outer(kept, kept)
    _diagonal(variance)[:] += noise * shrinkage.spread
    if rotation is not None:
        mean, variance = rotation @ mean, rotation @ variance @ rotation.T
    return mean, variance, noise


def _mean_square(mean: FloatArray, variance: FloatArray, shrinkage: _Shrinkage) -> float:
    """Of an estimate's predictions on the round's own rows."""
    if shrinkage.rotation is not None:
        mean, variance = (
            mean @ shrinkage.rotation,
            shrinkage.rotation.T @ variance @ shrinkage.rotation,
        )
    return float(
        shrinkage.mass[: len(mean)] @ np.square(mean) + shrinkage.mass @ _diagonal(variance)
    )


def _diagonal(variance: FloatArray) -> FloatArray:
    """A writeable view of the variances, whether or not their covariances are stored too."""
    return variance if variance.ndim == 1 else np.einsum("ii->i", variance)


def _survival(
    reduced: ReducedProblem, rounds: list[Round], slopes: FloatArray, n_columns: int
) -> FloatArray:
    """The diagonal of the linear map from the true coefficients to each round's mean estimate."""
    check_memory(
        2 * len(rounds) * n_columns, "The survival factors", "Use fewer rounds or features."
    )
    identity = np.eye(len(reduced.coef)) if reduced.rotates else np.ones(len(reduced.coef))
    transfer: FloatArray = identity
    survival = np.empty((len(rounds), n_columns))
    last = n_columns - 1
    shrinkages = _shrinkages(reduced, rounds)
    for row, step, slope, shrinkage in zip(survival, rounds, slopes, shrinkages, strict=True):
        transfer = slope * ((1 - step.real_weight) * transfer + step.real_weight * identity)
        if shrinkage.rotation is None:
            transfer = transfer * shrinkage.kept
        else:
            transfer = (transfer @ shrinkage.rotation * shrinkage.kept) @ shrinkage.rotation.T
        shares = _diagonal(transfer)
        row[:last] = shares[:last]
        row[last] = np.average(shares[last:], weights=reduced.counts[last:])
    return survival
