"""The matrix-free sampler: solve a round's equations while drawing only what the solver touches.

docs/samplers.md derives the fixed point that is solved here.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.eigenbasis import EigenbasisSampler
from selftrain.research.simulation.gmres import TOLERANCE, Gmres
from selftrain.research.simulation.revealed import Projector, Resolvent, RidgeResolvent, widen
from selftrain.research.simulation.sampler import Cost
from selftrain.research.simulation.signs import hard_labels


@dataclass(frozen=True)
class Splitting:
    """Constants that speed the solver up. The solution does not depend on them."""

    tau: float
    kept: float  # the mean of s / (s + tau)
    lost: float  # 1 - kept, without cancellation
    kappa: float
    n_steps: int  # predicted


class MatrixFreeSampler(EigenbasisSampler):
    """Any spectrum, with or without ridge, in O(p K^2) time and O(p K) memory for K solver steps."""

    name = "matrix-free"
    two_core_share = 0.8  # its many short calls queue for the interpreter
    chunk_floats = 2**21

    def __init__(self, problem: Problem, rounds: list[Round]) -> None:
        super().__init__(problem, rounds)
        self._splitting = lru_cache(maxsize=None)(split_round)

    def shrinking_cost(self, step: Round) -> Cost:
        k, p = self._splitting(step).n_steps, step.covariance.rank
        spans = 2 if step.ridge else 1
        per_step = 2e-6 + 4e-8 * k + spans * p * (1.2e-8 + 9e-10 * k)
        return Cost(
            2e-4 + k * (1.2e-4 + 5e-5 * spans), k * per_step, (2 * spans * p + 3 * k) * (k + 4)
        )

    def shrink(
        self, teachers: FloatArray, variances: FloatArray, step: Round, rng: np.random.Generator
    ) -> FloatArray:
        split = self._splitting(step)
        (n_trials, p), n, room = teachers.shape, step.n_samples, split.n_steps + 4
        if step.hard_labels:
            rows = RidgeResolvent(n_trials, n, p, split.kappa, room, rng)
            labels = hard_labels(rows.predict(teachers * np.sqrt(variances)), step, rng).head
            equations = FitEquations(variances, split, rows, n_trials)
            return equations.solve(0 * teachers, rows.respond(labels))
        resolvent: Resolvent = (
            RidgeResolvent(n_trials, n, p, split.kappa, room, rng)
            if step.ridge
            else Projector(n_trials, n, p, room, rng)
        )
        noise = step.noise_std * resolvent.draw_noise() if step.noise_std else None
        return FitEquations(variances, split, resolvent, n_trials).solve(teachers, noise)


class FitEquations:
    """The equations of one set of rows and one ridge, for any labels."""

    def __init__(
        self, variances: FloatArray, split: Splitting, resolvent: Resolvent, n_trials: int
    ) -> None:
        self._split, self._resolvent = split, resolvent
        self._stds, self._shifted = np.sqrt(variances), variances + split.tau
        self._lost_ratio = split.tau / self._shifted / split.lost
        self._contrast = 1 - self._lost_ratio
        # Plain iteration converges as fast for large n, but can diverge for small n. GMRES cannot.
        self._gmres = Gmres(n_trials, split.n_steps + 4)

    def solve(self, teachers: FloatArray, noise: FloatArray | None) -> FloatArray:
        """The students of `teachers`. `noise` is the resolvent's response to the noise on their labels."""
        whitened = teachers * self._stds
        source = whitened * -self._lost_ratio
        if noise is not None:
            noise = self._resolvent.span.expand(noise / self._split.kept)
            source += self._contrast * noise
            whitened += noise
        solution = self._gmres.solve(self._left_side, self._resolvent.reveal(source))
        return np.asarray((whitened + self._scatter(solution)) * (self._stds / self._shifted))

    def _left_side(self, coordinates: FloatArray) -> FloatArray:
        fed_back = self._resolvent.reveal(self._contrast * self._scatter(coordinates))
        return widen(coordinates, fed_back.shape[1]) - fed_back

    def _scatter(self, coordinates: FloatArray) -> FloatArray:
        """F less its mean, applied to a vector along which it has been revealed."""
        image = self._resolvent.apply(coordinates)
        centred = (image - self._split.lost * widen(coordinates, image.shape[1])) / self._split.kept
        return self._resolvent.span.expand(centred)


def split_round(step: Round) -> Splitting:
    covariance, n, p = step.covariance, step.n_samples, step.covariance.rank
    variances, counts = covariance.distinct_eigenvalues()
    counts *= variances > 0
    tau = covariance.effective_ridge(n, step.ridge)
    kept, lost = variances / (variances + tau), tau / (variances + tau)
    mean_kept, mean_lost = float(counts @ kept / p), float(counts @ lost / p)
    kappa = n * step.ridge * mean_lost / (mean_kept * tau)

    # For large n and p, each step multiplies the squared residual by this rate.
    spread = counts @ np.square(lost - mean_lost) / p
    rate = spread * p / n / max(1 - mean_kept**2 * p / n, mean_lost)
    n_steps = 1 + 2 * math.log(TOLERANCE) / math.log(min(max(rate, 1e-30), 1 - 1e-9))
    return Splitting(tau, mean_kept, mean_lost, kappa, math.ceil(min(n_steps, n + 1, p)))
