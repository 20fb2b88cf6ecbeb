"""A ridge fit to all the rows, in which each row has a ridge of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # It loads its submodules on first use.

from selftrain.checks import FloatArray
from selftrain.numerics.ridge import MAX_CONDITION
from selftrain.parallel import one_blas_thread
from selftrain.research.data.features import Features
from selftrain.research.data.population import MAX_ROWS

# Up to this many rows for each direction, storing N x N is quicker than working from the features.
_DENSE_ROWS_PER_DIRECTION = 20
# Without the N x N matrix, this many rows are examined for close neighbours. Each costs N x rank.
_ROWS_EXAMINED = 200


class UnsettledError(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "The theory's equations cannot be solved accurately for these rows with so little "
            "ridge. Use more ridge, or resample with simulate_risk."
        )


class Modes(NamedTuple):
    """Directions that the fit shrinks independently. The hat matrix is ``rows @ rows.T``."""

    rows: FloatArray  # (N, rank), with orthogonal columns
    axes: FloatArray  # (rank, rank): each mode as a unit vector of coefficients
    precisions: FloatArray  # A mode's coefficient is its coordinate over the root of this.
    is_well_conditioned: bool


@dataclass(frozen=True, eq=False)
class Smoother:
    """The fit ``K (K + diag d)^-1``, in units where each row and its label are divided by sqrt(d).

    In these units the hat matrix, which takes labels to fitted values, is symmetric.
    """

    features: Features
    row_ridges: FloatArray

    @cached_property
    def modes(self) -> Modes:
        scaled = self.features.rows / np.sqrt(self.row_ridges)[:, None]
        squares, axes = np.linalg.eigh(scaled.T @ scaled)
        precisions = 1 + np.maximum(squares, 0)
        if precisions[-1] < MAX_CONDITION * precisions[0]:
            return Modes(scaled @ (axes / np.sqrt(precisions)), axes, precisions, True)
        left, singular, right = np.linalg.svd(scaled, full_matrices=False)
        precisions = 1 + singular**2
        return Modes(left * (singular / np.sqrt(precisions)), right.T, precisions, False)

    @property
    def leverages(self) -> FloatArray:
        return self._hat[0]

    @property
    def slack(self) -> FloatArray:
        """One less the leverage, kept above rounding error."""
        return np.asarray(np.maximum(1 - self.leverages, 1e-14))

    @property
    def novelty(self) -> FloatArray:
        """v: the part of each row's squared length that the other rows do not explain."""
        return np.asarray(self.row_ridges * self.leverages / self.slack)

    @cached_property
    def _hat(self) -> tuple[FloatArray, FloatArray | None]:
        """The hat matrix's diagonal, and the squares of its other entries if they are stored."""
        n_rows, rank = self.features.rows.shape
        is_dense = n_rows <= min(MAX_ROWS, _DENSE_ROWS_PER_DIRECTION * rank)
        trace = np.sum(self.features.squared_lengths / self.row_ridges)
        if is_dense and n_rows <= 3 * rank and trace < MAX_CONDITION:
            # One inverse is several times quicker than the modes, and accurate at this trace.
            inverse = self._lower_inverse()
            leverages = np.maximum(1 - inverse.diagonal(), 0)
            np.square(inverse, out=inverse)
            squares = inverse + inverse.T
        else:
            rows = self.modes.rows
            leverages = np.einsum("ij,ij->i", rows, rows)
            if not is_dense:
                return leverages, None
            squares = np.square(rows @ rows.T)
        np.fill_diagonal(squares, 0)
        return leverages, squares

    def _lower_inverse(self) -> FloatArray:
        """The lower triangle of the identity less the hat matrix."""
        scales = self.row_ridges**-0.5
        matrix = self.features.gram * scales
        matrix *= scales[:, None]
        matrix.flat[:: len(matrix) + 1] += 1
        lapack = scipy.linalg.lapack
        with one_blas_thread():
            factor, _ = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
            return np.asarray(lapack.dpotri(factor, lower=True, overwrite_c=True)[0])

    def from_others(self, variances: FloatArray) -> FloatArray:
        """The variance of each row's fitted value that is due to noise in the other labels."""
        leverages, squares = self._hat
        if squares is not None:
            return np.asarray(squares @ variances)
        rows = self.modes.rows
        scatter = (rows.T * variances) @ rows
        return np.asarray(np.einsum("ij,ij->i", rows @ scatter, rows) - leverages**2 * variances)

    def with_feedback(self, direct: FloatArray, gains: FloatArray, rtol: float) -> FloatArray:
        """Solve ``u = direct + gains * from_others(u)``, by conjugate gradients."""
        roots, size = np.sqrt(gains), np.abs(direct).max() or 1.0
        operator = scipy.sparse.linalg.LinearOperator(
            (len(roots), len(roots)),
            matvec=lambda values: values - roots * self.from_others(roots * values),
            dtype=float,
        )
        first_echo = roots * self.from_others(direct / size)
        echo, failed = scipy.sparse.linalg.cg(operator, first_echo, rtol=rtol)
        if failed:
            raise UnsettledError
        return np.asarray(direct + size * roots * echo)

    def closeness(self, weights: FloatArray) -> FloatArray:
        """For each row, the weighted sum of the fourth powers of its partial correlations.

        It is large for a row that is explained by a few others, and small if by many.
        """
        squares, weights = self._hat[1], weights / self.slack**2
        if squares is not None:
            return np.asarray(np.square(squares) @ weights / self.slack**2)
        # Rows of like leverage are taken to be alike, and those of high leverage matter most.
        rows, by_leverage = self.modes.rows, np.argsort(-self.leverages)
        places = np.unique(np.geomspace(1, len(rows), _ROWS_EXAMINED).astype(int) - 1)
        sums = []
        for index in by_leverage[places]:
            entries = rows @ rows[index]
            entries[index] = 0
            sums.append(np.square(entries * entries) @ weights / self.slack[index] ** 2)
        return np.asarray(np.interp(np.argsort(by_leverage), places, sums))
