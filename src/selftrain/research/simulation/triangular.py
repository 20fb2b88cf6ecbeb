"""The triangular sampler, which draws only the R of each Gaussian design's QR factorisation."""

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.chunk import Chunk
from selftrain.research.simulation.columns import Eigenvectors
from selftrain.research.simulation.explicit import ExplicitSampler
from selftrain.research.simulation.least_squares import (
    is_least_squares,
    least_squares,
    least_squares_cost,
)
from selftrain.research.simulation.normals import draw_normals
from selftrain.research.simulation.signs import hard_labels
from selftrain.research.simulation.trials import Cost


class TriangularSampler(ExplicitSampler):
    """Rotating its rows changes no fit, so min(n, p) rows of Bartlett's factor suffice.

    Row i starts at the i-th strongest direction, so the Gram matrix is well conditioned but for the
    scale of its rows. Cholesky's method is blind to that scale, however steep the spectrum.
    """

    name = "triangular"

    def draw(
        self, count: int, n_samples: int, covariance: Covariance, rng: np.random.Generator
    ) -> FloatArray:
        return draw_triangular(count, n_samples, self.eigenvectors[covariance].variances, rng)

    def drawn_columns(self, covariance: Covariance) -> Eigenvectors:
        return self.eigenvectors[covariance]

    def take_signs(self, predictions: FloatArray, round_: Round, chunk: Chunk) -> FloatArray:
        return hard_labels(predictions, round_, chunk.rng).head

    def fresh_cost(self, round_: Round) -> Cost:
        if is_least_squares(round_):
            return least_squares_cost(self.n_coordinates)
        rank = round_.covariance.rank
        return self.explicit_cost(min(round_.n_samples, rank), rank)

    def fit_fresh(self, teachers: FloatArray, round_: Round, chunk: Chunk) -> FloatArray:
        if not is_least_squares(round_):
            return super().fit_fresh(teachers, round_, chunk)
        axes = self.eigenvectors[round_.covariance]
        students = least_squares(axes.project(teachers), axes.variances, round_, chunk.rng)
        return axes.embed(students.head)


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
