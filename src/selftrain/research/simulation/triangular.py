"""The triangular sampler: draw only the R of the design's QR factorisation, for many fits at once."""

from collections.abc import Iterator
from copy import copy

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.eigenbasis import EigenbasisSampler
from selftrain.research.simulation.grams import cholesky, solve_factored
from selftrain.research.simulation.normals import draw_normals
from selftrain.research.simulation.sampler import Cost
from selftrain.research.simulation.signs import hard_labels

_STOCK_FLOATS = 2**18


class TriangularSampler(EigenbasisSampler):
    """A fit does not change when its rows are rotated, so min(n, p) rows of Bartlett's factor suffice.

    Row i starts at the i-th strongest direction, so the Gram matrix is well conditioned but for the
    scale of its rows. Cholesky's method is blind to that scale, however steep the spectrum.
    """

    name = "triangular"
    chunk_floats = 2**20
    _stock: list[
        tuple[FloatArray, FloatArray]
    ]  # designs and their factors, drawn ahead for coming rounds
    _n_rounds_ahead: int  # the most rounds that may yet be drawn ahead

    def shrinking_cost(self, step: Round) -> Cost:
        p = step.covariance.rank
        n = min(step.n_samples, p)
        seconds = 3e-6 + 6.5e-9 * n * p + 2.3e-11 * n * n * p + 1e-9 * n * n + 1e-11 * n**3
        return Cost(4e-5, seconds, 2 * n * (p + n))

    def errors(
        self, n_trials: int, rng: np.random.Generator
    ) -> Iterator[tuple[FloatArray, FloatArray]]:
        own = copy(self)  # chunks run side by side, and each needs its own stock of designs
        are_alike = (
            len({(step.n_samples, step.ridge, step.covariance) for step in self.rounds}) == 1
        )
        own._stock, own._n_rounds_ahead = [], len(self.rounds) if are_alike else 0
        return EigenbasisSampler.errors(own, n_trials, rng)

    def shrink(
        self, teachers: FloatArray, variances: FloatArray, step: Round, rng: np.random.Generator
    ) -> FloatArray:
        n_trials, p = teachers.shape
        if not self._stock:
            # Designs do not depend on the teacher, so small ones are drawn for several like rounds at once.
            room = _STOCK_FLOATS // (n_trials * p * min(step.n_samples, p))
            n_rounds = max(min(self._n_rounds_ahead, room), 1)
            self._n_rounds_ahead -= n_rounds
            X, lower = _draw_designs(n_rounds * n_trials, variances, step, rng)
            self._stock = [
                (X[start::n_rounds], lower[start::n_rounds]) for start in range(n_rounds)
            ]
        X, lower = self._stock.pop()
        y = np.matvec(X, teachers)
        if step.hard_labels:
            y = hard_labels(y, step, rng).head
        elif step.noise_std:
            y += step.noise_std * rng.standard_normal(y.shape)
        return np.asarray(np.vecmat(solve_factored(lower, y), X))


def _draw_designs(
    count: int, variances: FloatArray, step: Round, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Designs, and the Cholesky factors of their penalised Gram matrices."""
    X = draw_triangular(count, step.n_samples, variances, rng)
    gram = X @ X.mT
    if step.ridge:
        np.einsum("tii->ti", gram)[:] += step.n_samples * step.ridge
    return X, cholesky(gram)


def draw_triangular(
    count: int, n_samples: int, variances: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Upper trapezoidal designs with the Gram matrix ``X'X`` of `n_samples` Gaussian rows."""
    p = len(variances)
    n = min(n_samples, p)
    index = np.arange(n)
    scales = np.sqrt(variances) * (index[:, None] < np.arange(p))
    X = np.empty((count, n, p))
    half = n // 2
    X[:, half:, :half] = 0
    for part in (np.s_[..., :half, :], np.s_[..., half:, half:]):
        np.multiply(draw_normals(X[part].shape, rng, np.float32), scales[part], out=X[part])
    X[:, index, index] = np.sqrt(
        rng.chisquare(float(n_samples) - index, (count, n)) * variances[:n]
    )
    return X
