"""Deterministic equivalents of the risk. docs/theory.md states the recursion."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, check_memory, check_number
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
class _Filter:
    """What a round does along each eigendirection of its training covariance."""

    tau: float
    kept: FloatArray  # q = s / (s + tau)
    kept_squared: FloatArray
    spread: FloatArray  # g = s / (s + tau)^2: where the round's noise lands
    leak: FloatArray  # tau^2 g, times the multiplicity: how much of the teacher acts as noise
    spare_samples: float  # n - sum q^2
    rotation: FloatArray | None


@refusing_overflow()
def schedule_risk(problem: Problem, schedule: Schedule) -> RiskCurve:
    """The risk of every round by Theorem 4.2, which is exact as n and p grow together.

    Costs O(rounds x p), or O(rounds x p^3) if training and test covariances have different
    eigenvectors and are not both of low rank. A noisy ridgeless round with as many rows as the
    covariance's rank has infinite risk.
    """
    rounds = schedule.rounds(problem)
    reduced = reduce_problem(problem, (step.covariance for step in rounds))
    size = len(reduced.coef)
    # The mean estimate stays 0 beyond the last true coefficient, unless the rounds mix the directions.
    coef = reduced.coef if reduced.rotates else np.trim_zeros(reduced.coef, "b")
    mean = np.zeros(len(coef))
    variance = np.zeros((size, size) if reduced.rotates else size)
    test_mass = reduced.counts * reduced.test_variances
    unbounded: FloatArray | None = (
        None  # the pattern of any infinite variance, which follows the same recursion
    )
    curves = np.empty((4, len(rounds)))
    for index, (step, filter_) in enumerate(zip(rounds, _filters(reduced, rounds), strict=True)):
        stop_if_interrupted()
        if step.real_weight:
            mean += step.real_weight * (coef - mean)
            variance *= (1 - step.real_weight) ** 2
        mean, variance, noise = _refit(mean, variance, filter_, step.noise_std)
        stochastic = test_mass @ _diagonal(variance)
        at_threshold = filter_.spare_samples == 0 and step.noise_std > 0
        if at_threshold or unbounded is not None:
            teacher = 0 * variance if unbounded is None else unbounded * (step.real_weight != 1)
            _, unbounded, leaked = _refit(
                0 * mean, teacher, replace(filter_, spare_samples=1), float(at_threshold)
            )
            unbounded /= unbounded.max() or 1
            stochastic = math.inf if test_mass @ _diagonal(unbounded) > 0 else stochastic
            noise = math.inf if leaked else noise
        systematic = reduced.test_variances[: len(coef)] @ np.square(mean - coef)
        curves[:, index] = systematic, stochastic, filter_.tau, problem.n_features * noise
    covariance = problem.covariance
    eigenvalues = covariance.first_eigenvalues(min(len(covariance.leading) + 1, problem.n_features))
    systematic, stochastic, taus, noises = curves
    survival = partial(_survival, reduced, rounds, len(eigenvalues))
    return RiskCurve(systematic, stochastic, taus, noises, eigenvalues, survival)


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
        Of the noise on real labels.

    Returns
    -------
    RiskCurve

    Examples
    --------
    >>> st.spiked_risk(spikes=[25], signal=[1], aspect_ratio=2, n_rounds=20).best_round
    2
    """
    ratio = check_number("aspect_ratio", aspect_ratio, low=1e-20, high=1e20)
    problem = Problem.spiked(int(ratio * _LIMIT_SAMPLES), spikes, signal, noise_std)
    return schedule_risk(problem, Schedule(n_rounds, _LIMIT_SAMPLES))


def _filters(reduced: ReducedProblem, rounds: list[Round]) -> Iterator[_Filter]:
    @lru_cache(maxsize=4)
    def solve(n_samples: int, ridge: float, covariance: Covariance) -> _Filter:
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
        return _Filter(tau, kept, np.square(kept), spread, leak, float(spare), rotation)

    return (solve(step.n_samples, step.ridge, step.covariance) for step in rounds)


def _refit(
    mean: FloatArray, variance: FloatArray, filter_: _Filter, noise_std: float
) -> tuple[FloatArray, FloatArray, float]:
    """The student's mean and variance from the teacher's, and the noise that the round adds."""
    rotation, kept = filter_.rotation, filter_.kept
    if rotation is not None:
        mean, variance = mean @ rotation, rotation.T @ variance @ rotation
    noise = noise_std**2 + float(
        filter_.leak[: len(mean)] @ np.square(mean) + filter_.leak @ _diagonal(variance)
    )
    noise = noise / filter_.spare_samples if filter_.spare_samples else 0.0
    mean = kept[: len(mean)] * mean
    variance *= filter_.kept_squared if variance.ndim == 1 else np.outer(kept, kept)
    _diagonal(variance)[:] += noise * filter_.spread
    if rotation is not None:
        mean, variance = rotation @ mean, rotation @ variance @ rotation.T
    return mean, variance, noise


def _diagonal(variance: FloatArray) -> FloatArray:
    """A writeable view of the variances, whether or not their covariances are stored too."""
    return variance if variance.ndim == 1 else np.einsum("ii->i", variance)


def _survival(reduced: ReducedProblem, rounds: list[Round], n_columns: int) -> FloatArray:
    """The diagonal of the linear map from the true coefficients to each round's mean estimate."""
    check_memory(
        2 * len(rounds) * n_columns, "The survival factors", "Use fewer rounds or features."
    )
    identity = np.eye(len(reduced.coef)) if reduced.rotates else np.ones(len(reduced.coef))
    transfer: FloatArray = identity
    survival = np.empty((len(rounds), n_columns))
    last = n_columns - 1
    for row, step, filter_ in zip(survival, rounds, _filters(reduced, rounds), strict=True):
        transfer = (1 - step.real_weight) * transfer + step.real_weight * identity
        if filter_.rotation is None:
            transfer = transfer * filter_.kept
        else:
            transfer = (transfer @ filter_.rotation * filter_.kept) @ filter_.rotation.T
        shares = _diagonal(transfer)
        row[:last], row[last] = (
            shares[:last],
            np.average(shares[last:], weights=reduced.counts[last:]),
        )
    return survival
