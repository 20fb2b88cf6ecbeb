"""Linear algebra on a stack of tiny matrices.

Trials are the last axis, along which NumPy is far faster than a call to LAPACK for each.
"""

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.simulation.normals import draw_normals


def bartlett_factors(
    degrees: list[int], size: int, n_trials: int, rng: np.random.Generator
) -> list[FloatArray]:
    """For each number of degrees of freedom, a lower triangular L for which ``L L'`` is Wishart.

    With fewer degrees than `size`, L has only that many columns.
    """
    factors = np.zeros((len(degrees), size, size, n_trials))
    factors[:, np.tri(size, k=-1, dtype=bool)] = draw_normals(
        (len(degrees), size * (size - 1) // 2, n_trials), rng
    )
    for factor, count in zip(factors, degrees, strict=True):
        for row in range(min(size, count)):
            factor[row, row] = np.sqrt(rng.chisquare(float(count - row), n_trials))
    return [factor[:, : min(size, count)] for factor, count in zip(factors, degrees, strict=True)]


def shifted_gram(matrix: FloatArray, shift: float) -> FloatArray:
    """``matrix' matrix + shift I``."""
    gram: FloatArray = np.einsum("kit,kjt->ijt", matrix, matrix)
    for row in range(len(gram)):
        gram[row, row] += shift
    return gram


def multiply(matrix: FloatArray, vectors: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("ijt,jt->it", matrix, vectors))


def cholesky(matrix: FloatArray) -> FloatArray:
    """Overwrites the lower triangle with the factor. The solvers below read nothing else."""
    for column in range(len(matrix)):
        if column:
            matrix[column:, column] -= multiply(matrix[column:, :column], matrix[column, :column])
        matrix[column:, column] /= np.sqrt(matrix[column, column])
    return matrix


def solve_lower(lower: FloatArray, values: FloatArray) -> FloatArray:
    """``lower^-1 values``, for vectors or matrices. Overwrites `values`."""
    for row in range(len(lower)):
        if row:
            values[row] -= np.einsum("jt,j...t->...t", lower[row, :row], values[:row])
        values[row] /= lower[row, row]
    return values


def solve_transposed(lower: FloatArray, values: FloatArray) -> FloatArray:
    """``lower'^-1 values``. Overwrites `values`."""
    return solve_lower(lower.swapaxes(0, 1)[::-1, ::-1], values[::-1])[::-1]
