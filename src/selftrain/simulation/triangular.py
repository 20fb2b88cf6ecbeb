"""The triangular sampler: draw only the R of the design's QR factorisation, for many trials at once."""

import numpy as np

from selftrain.checks import FloatArray
from selftrain.model.schedule import Round
from selftrain.simulation.eigenbasis import EigenbasisSampler
from selftrain.simulation.normals import draw_normals
from selftrain.simulation.sampler import Cost


class TriangularSampler(EigenbasisSampler):
    """A fit does not change when its rows are rotated, so min(n, p) rows of Bartlett's factor suffice.

    Row i starts at the i-th strongest direction. Dividing it by that direction's scale leaves a
    well-conditioned Gram matrix, however steep the spectrum.
    """

    name = "triangular"
    batch_floats = 2**18

    def shrinking_cost(self, step: Round) -> Cost:
        p = step.covariance.rank
        n = min(step.n_samples, p)
        seconds = 2e-6 + 8e-9 * n * p + 2.6e-11 * n * n * p + 8e-9 * n * n + 1.5e-11 * n**3
        return Cost(6e-5, seconds, 2 * n * (p + n))

    def shrink(self, teachers: FloatArray, variances: FloatArray, step: Round, rng: np.random.Generator) -> FloatArray:
        n_trials, p = teachers.shape
        n = min(step.n_samples, p)
        index = np.arange(n)
        row_scales = 1 / np.sqrt(variances[:n] + step.ridge)

        X = draw_normals((n_trials, n, p), rng)
        X[:, index, index] = np.sqrt(rng.chisquare(step.n_samples - index, (n_trials, n)))
        X[:, :, :n] *= index[:, None] <= index
        X *= np.sqrt(variances)
        y = np.matvec(X, teachers)
        if step.noise_std:
            y += step.noise_std * rng.standard_normal(y.shape)

        gram = X @ X.mT
        gram[:, index, index] += step.n_samples * step.ridge
        gram *= np.outer(row_scales, row_scales)
        dual = row_scales * np.linalg.solve(gram, (row_scales * y)[..., None])[..., 0]
        return np.asarray(np.vecmat(dual, X))
