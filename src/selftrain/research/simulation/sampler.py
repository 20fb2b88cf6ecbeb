"""What every sampler offers, and the loop over the rounds of a schedule."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from selftrain.checks import FloatArray
from selftrain.numerics.angles import error_rate
from selftrain.parallel import stop_if_interrupted
from selftrain.research.settings.covariance import EPSILON, Covariance
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.signs import FLOATS_PER_SIGN, SECONDS_PER_SIGN


@dataclass(frozen=True)
class Cost:
    """The predicted cost of one fit. The constants are timings on one core; only ratios matter."""

    per_chunk: float  # seconds of interpreter overhead, shared by a chunk of trials
    per_trial: float  # seconds of arithmetic
    n_floats: float  # working memory of one trial


class Sampler(ABC):
    """Draws estimates, for a chunk of trials, from their exact finite-sample law."""

    name: ClassVar[str]
    chunk_floats: ClassVar[int]  # the working memory at which a chunk of trials runs fastest
    two_core_share: ClassVar[float] = 0.55  # time on two cores, over time on one

    def __init__(self, problem: Problem, n_results: int) -> None:
        self.problem, self.n_results = problem, n_results

    @abstractmethod
    def costs(self) -> list[tuple[Cost, int]]:
        """Predict the cost of each kind of fit, and count them, without allocating anything of their size."""

    @abstractmethod
    def scores(self, n_trials: int, rng: np.random.Generator) -> FloatArray:
        """Risks and error rates, shape (trials, 2, results)."""

    def risks(self, n_trials: int, rng: np.random.Generator) -> FloatArray:
        return self.scores(n_trials, rng)[:, 0]

    @abstractmethod
    def path(self, rng: np.random.Generator) -> FloatArray:
        """One trial's coefficients, shape (results, p)."""


class RoundSampler(Sampler):
    """Runs a schedule. Estimates have shape (trials, coordinates), in coordinates of the sampler's choosing."""

    def __init__(self, problem: Problem, rounds: list[Round]) -> None:
        super().__init__(problem, len(rounds))
        self.rounds = rounds

    @property
    def coef(self) -> FloatArray:
        """The true coefficients in this sampler's coordinates."""
        return self.problem.coef

    def variances(self, covariance: Covariance) -> FloatArray | None:
        """Along this sampler's coordinates, if every covariance is diagonal in them."""
        return None

    def risk(self, errors: FloatArray) -> FloatArray:
        variances = self.variances(self.problem.covariance)
        return (
            self.problem.covariance.squared_norm(errors)
            if variances is None
            else np.square(errors) @ variances
        )

    @abstractmethod
    def cost(self, step: Round) -> Cost:
        """Predict the cost of a round, without allocating anything of its size."""

    @abstractmethod
    def fit(self, teachers: FloatArray, step: Round, rng: np.random.Generator) -> FloatArray:
        """Fit fresh rows labelled by each teacher, with the round's noise and ridge."""

    def costs(self) -> list[tuple[Cost, int]]:
        costs = []
        for step, count in Counter(self.rounds).items():
            cost, n = self.cost(step), step.n_samples if step.hard_labels else 0
            seconds, n_floats = SECONDS_PER_SIGN * n, FLOATS_PER_SIGN * n
            cost = Cost(cost.per_chunk, cost.per_trial + seconds, cost.n_floats + n_floats)
            costs.append((cost, count))
        return costs

    def errors(
        self, n_trials: int, rng: np.random.Generator
    ) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Each round's estimates, and the true coefficients as seen from the same origin."""
        estimates, coef = np.zeros((n_trials, len(self.coef))), self.coef
        for step in self.rounds:
            stop_if_interrupted()
            previous, coef = coef, self._uncertain_coefs.get(step, self.coef)
            if coef is not previous:
                estimates = estimates + (coef - previous)
            if step.real_weight:
                estimates = (1 - step.real_weight) * estimates + step.real_weight * coef
            estimates = self.fit(estimates, step, rng)
            yield estimates, coef

    @cached_property
    def _uncertain_coefs(self) -> dict[Round, FloatArray]:
        """The true coefficients, less any that are both huge and kept whole by the round.

        Beside such a coefficient the noise would round away. Moving the origin to it changes nothing else.
        """
        test_variances = self.variances(self.problem.covariance)
        if test_variances is None:
            return {}
        is_huge = np.sqrt(EPSILON * test_variances) * np.abs(self.coef) > self.problem.noise_std
        coefs = {}
        for step in set(self.rounds) if is_huge.any() else ():
            tau = step.covariance.effective_ridge(step.n_samples, step.ridge)
            is_certain = is_huge & (np.asarray(self.variances(step.covariance)) > tau / EPSILON)
            if is_certain.any() and not step.hard_labels:
                coefs[step] = np.where(is_certain, 0.0, self.coef)
        return coefs

    def scores(self, n_trials: int, rng: np.random.Generator) -> FloatArray:
        scores = []
        for shifted, coef in self.errors(n_trials, rng):
            estimates = shifted + (self.coef - coef)
            scores.append([self.risk(shifted - coef), self.error_rate(estimates)])
        return np.array(scores).T

    def error_rate(self, estimates: FloatArray) -> FloatArray:
        overlaps = estimates @ self._weighted_coef
        return error_rate(overlaps, self.risk(estimates), float(self.coef @ self._weighted_coef))

    @cached_property
    def _weighted_coef(self) -> FloatArray:
        variances = self.variances(self.problem.covariance)
        if variances is None:
            return self.problem.covariance.multiply(self.coef)
        return np.asarray(variances * self.coef)

    def path(self, rng: np.random.Generator) -> FloatArray:
        return np.concatenate([each + (self.coef - coef) for each, coef in self.errors(1, rng)])


def least_squares_noise(step: Round, n_trials: int, rng: np.random.Generator) -> FloatArray:
    """For each trial, the scale of the whitened error of a fit whose rows span all features.

    That error is this scale times a standard Gaussian vector: a multivariate t.
    """
    spare = step.n_samples - step.covariance.rank + 1
    return step.noise_std / np.sqrt(rng.chisquare(float(spare), (n_trials, 1)))
