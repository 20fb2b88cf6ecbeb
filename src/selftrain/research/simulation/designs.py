"""Explicit rows: independent entries of some kind, or rows of a user's matrix."""

import math

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, check_choice, check_floats, check_number
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.problem import Problem
from selftrain.research.simulation.normals import draw_normals

ENTRIES = ("gaussian", "rademacher", "student-t")


# Error rates use at most this many rows of a matrix. More would cost more than the fits themselves.
_MAX_TEST_ROWS = 2000


class RowSource:
    """Draws ``X = Z Sigma^(1/2)`` with independent entries in Z, or centred rows of a matrix."""

    def __init__(self, rows: str | ArrayLike, degrees_of_freedom: float) -> None:
        self.degrees_of_freedom = check_number("degrees_of_freedom", degrees_of_freedom)
        if degrees_of_freedom <= 2:
            raise ValueError(
                "degrees_of_freedom must exceed 2, for a finite variance; "
                f"got {degrees_of_freedom}."
            )
        self.kind = check_choice("rows", rows, ENTRIES) if isinstance(rows, str) else "matrix"
        self._matrix = None if isinstance(rows, str) else _centred(rows)

    def check(self, problem: Problem, n_samples: int, ridge: float, covariance: Covariance) -> None:
        """Refuse a batch that cannot be drawn, or not fitted accurately with this ridge."""
        if self._matrix is None:
            refuse_too_steep(n_samples, ridge, covariance)
        elif len(self._matrix) < n_samples or self._matrix.shape[1] != problem.n_features:
            raise ValueError(
                f"rows must have {problem.n_features} columns and at least {n_samples} rows; "
                f"got {self._matrix.shape}."
            )
        elif covariance is not problem.covariance:
            raise ValueError(
                "rows of a matrix have their own covariance. Leave the training covariance unset."
            )

    def draw(
        self, count: int, n_samples: int, covariance: Covariance, rng: np.random.Generator
    ) -> FloatArray:
        """A stack of `count` designs."""
        if self._matrix is not None:
            picks = [rng.choice(len(self._matrix), n_samples, replace=False) for _ in range(count)]
            return self._matrix[np.array(picks)]
        shape = count * n_samples, covariance.n_features
        if self.kind == "gaussian":
            entries = draw_normals(shape, rng)
        elif self.kind == "rademacher":
            entries = 2.0 * rng.integers(2, size=shape, dtype=np.int8) - 1
        else:
            entries = rng.standard_t(self.degrees_of_freedom, shape)
            entries *= math.sqrt(1 - 2 / self.degrees_of_freedom)
        return covariance.correlate(entries).reshape(count, n_samples, -1)

    def test_rows(self, rng: np.random.Generator) -> FloatArray | None:
        """The rows of the matrix, or a fair sample of many. None if the entries are independent."""
        if self._matrix is None or len(self._matrix) <= _MAX_TEST_ROWS:
            return self._matrix
        return self._matrix[rng.choice(len(self._matrix), _MAX_TEST_ROWS, replace=False)]


def _centred(rows: ArrayLike) -> FloatArray:
    matrix = check_floats("rows", rows, 2)
    # A ridgeless fit would take the rounding in a low-rank matrix for features, so project it away.
    span = Covariance.from_data(rows)
    coordinates = span.basis.to_eigen(matrix - matrix.mean(axis=0))
    return span.basis.from_eigen(coordinates * (span.eigenvalues > 0))


def refuse_too_steep(n_samples: int, ridge: float, covariance: Covariance) -> None:
    """Arithmetic that mixes directions loses those below its rounding error, and their risk."""
    variances, counts = covariance.distinct_eigenvalues()
    order = np.argsort(-variances)
    order = order[counts[order] > 0]
    reached = np.searchsorted(np.cumsum(counts[order]), float(min(n_samples, covariance.rank)))
    if variances[order[reached]] + ridge < 1e-24 * variances[order[0]]:
        raise ValueError(
            "The covariance's eigenvalues span over 24 orders of magnitude. That can be simulated "
            "only for a Schedule with Gaussian rows, one set of eigenvectors and method='auto'. "
            "Use fewer rows, or some ridge."
        )
