"""The fixed point that the matrix-free sampler solves for one fit. docs/samplers.md derives it."""

import math
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.simulation.gmres import TOLERANCE, Gmres
from selftrain.research.simulation.revealed import Resolvent, widen


class Splitting(NamedTuple):
    """Constants that speed the solver up. The solution does not depend on them."""

    tau: float
    kept: float  # the mean of s / (s + tau)
    lost: float  # 1 - kept, without cancellation
    kappa: float
    n_steps: int  # predicted


class FitEquations:
    """The equations of one set of rows and one ridge, for any labels."""

    def __init__(
        self, variances: FloatArray, split: Splitting, resolvent: Resolvent, n_trials: int
    ) -> None:
        self._split, self._resolvent = split, resolvent
        self._stds, self._shifted = np.sqrt(variances), variances + split.tau
        self._lost_ratio = split.tau / self._shifted / split.lost
        self._contrast = 1 - self._lost_ratio
        # Plain iteration is as fast for large n, but can diverge for small n. GMRES cannot.
        self._gmres = Gmres(n_trials, split.n_steps + 4)

    def solve(self, teachers: FloatArray, noise: FloatArray | None) -> FloatArray:
        """The students of `teachers`.

        `noise` is the resolvent's response to the noise on their labels, over the share kept.
        """
        whitened = teachers * self._stds
        source = whitened * -self._lost_ratio
        if noise is not None:
            noise = self._resolvent.span.expand(noise)
            source += self._contrast * noise
            whitened += noise
        solution = self._gmres.solve(self._left_side, self._resolvent.reveal(source))
        return np.asarray((whitened + self._scatter(solution)) * (self._stds / self._shifted))

    def _left_side(self, coordinates: FloatArray) -> FloatArray:
        fed_back = self._resolvent.reveal(self._contrast * self._scatter(coordinates))
        return widen(coordinates, fed_back.shape[1]) - fed_back

    def _scatter(self, coordinates: FloatArray) -> FloatArray:
        centred = self._resolvent.scatter(coordinates, self._split.kept, self._split.lost)
        return self._resolvent.span.expand(centred)


def find_splitting(n: int, ridge: float, covariance: Covariance) -> Splitting:
    p = covariance.rank
    variances, counts = covariance.distinct_eigenvalues()
    counts *= variances > 0
    tau = covariance.effective_ridge(n, ridge)
    kept, lost = variances / (variances + tau), tau / (variances + tau)
    mean_kept, mean_lost = float(counts @ kept / p), float(counts @ lost / p)
    kappa = n * ridge * mean_lost / (mean_kept * tau)

    # For large n and p, each step multiplies the squared residual by this rate.
    spread = counts @ np.square(lost - mean_lost) / p
    rate = spread * p / n / max(1 - mean_kept**2 * p / n, mean_lost)
    n_steps = 1 + 2 * math.log(TOLERANCE) / math.log(min(max(rate, 1e-30), 1 - 1e-9))
    return Splitting(tau, mean_kept, mean_lost, kappa, math.ceil(min(n_steps, n + 1, p)))
