"""Ridge and minimum-norm fits: through the Gram matrix where that is accurate, else by SVD."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # it loads scipy.linalg on first use
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, check_floats, check_number

# A Gram matrix loses about 1e-16 times its condition number, and results are promised to 1e-6.
MAX_CONDITION = 1e8
# Projecting in single precision loses about 1e-7 times the root of the condition number. A higher
# limit would speed up more designs, and keep fewer than five digits.
_MAX_CONDITION_IN_SINGLE = 1e6
_SINGLE_RANGE = 1e12  # the product of three such numbers still fits in single precision
_PANEL = 64  # rows; a wider panel wastes arithmetic on its inverse, and a narrower one wastes calls
_EPSILON = float(np.finfo(float).eps)


class Factors(NamedTuple):
    """``X = left @ axes.T``, where `left` is orthonormal and ``axes.T @ axes = diag(squares)``."""

    left: FloatArray
    squares: FloatArray  # squared singular values, descending
    axes: FloatArray


def svd_factors(X: FloatArray) -> Factors:
    """The SVD, less the singular values that are only rounding error."""
    left, singular, right = np.linalg.svd(X, full_matrices=False)
    rank = np.count_nonzero(singular > max(X.shape) * _EPSILON * singular.max(initial=0))
    return Factors(left[:, :rank], singular[:rank] ** 2, right[:rank].T * singular[:rank])


class RidgeSolver:
    """Minimises ``|y - Xb|^2 + penalty |b|^2`` for many y. With no penalty, b is the shortest."""

    def __init__(self, X: FloatArray, penalty: float) -> None:
        self._X, self._wide = X, X.shape[0] <= X.shape[1]
        self._gram = X @ X.T if self._wide else X.T @ X
        diagonal = np.einsum("ii->i", self._gram)
        unpenalised = diagonal.copy()
        diagonal += penalty
        self._lower, self._condition = _cholesky_and_condition(self._gram)
        diagonal[:] = unpenalised
        if self._lower is None:
            self._left, squares, axes = svd_factors(X)
            self._right = axes / (squares + penalty)

    def solve(self, y: FloatArray) -> FloatArray:
        if self._lower is None:
            return np.asarray(self._right @ (self._left.T @ y))
        if self._wide:
            return np.asarray(self._X.T @ _cholesky_solve(self._lower, y))
        return _cholesky_solve(self._lower, self._X.T @ y)

    def refit(self, teachers: FloatArray, *, roughly: bool = False) -> FloatArray:
        """The fit to the labels ``X @ teachers``, for each column.

        With `roughly`, five digits suffice. A wide design then works in single precision wherever
        that keeps them, which takes half the time.
        """
        if self._lower is None:
            return self.solve(self._X @ teachers)
        if not self._wide:
            return _cholesky_solve(self._lower, self._gram @ teachers)
        sizes = self._lower.diagonal().max(), np.abs(teachers).max(initial=0)
        in_range = all(1 / _SINGLE_RANGE < size < _SINGLE_RANGE for size in sizes)
        is_single = roughly and in_range and self._condition < _MAX_CONDITION_IN_SINGLE
        precision: type = np.float32 if is_single else np.float64
        X: FloatArray = np.asarray(self._X, precision)
        lower: FloatArray = np.asarray(self._lower, precision)
        return np.asarray(X.T @ _cholesky_solve(lower, X @ np.asarray(teachers, precision)))


def accurate_cholesky(gram: FloatArray) -> FloatArray | None:
    """The lower Cholesky factor, or None if `gram` is too ill conditioned for it."""
    return _cholesky_and_condition(gram)[0]


def _cholesky_and_condition(gram: FloatArray) -> tuple[FloatArray | None, float]:
    norm = np.abs(gram).sum(axis=0).max(initial=0)
    if not 0 < norm < np.inf:
        return None, math.inf
    try:
        lower = np.linalg.cholesky(gram.T)  # the same matrix, in LAPACK's order
    except np.linalg.LinAlgError:
        return None, math.inf
    inverse_condition, _ = scipy.linalg.lapack.dpocon(lower.T, norm)
    if not inverse_condition > 1 / MAX_CONDITION:
        return None, math.inf
    return lower, float(1 / inverse_condition)


def _cholesky_solve(lower: FloatArray, values: FloatArray) -> FloatArray:
    """Solve ``lower lower' x = values``.

    Many columns are substituted a panel of rows at a time, in NumPy. On those, SciPy's BLAS threads
    would fight with NumPy's, and a round would take over twice as long.
    """
    if values.size == len(lower):
        return np.asarray(scipy.linalg.cho_solve((lower.T, False), values, check_finite=False))
    panels = [slice(start, start + _PANEL) for start in range(0, len(lower), _PANEL)]
    inverses = [np.linalg.inv(lower[panel, panel]) for panel in panels]
    x = np.empty(values.shape, lower.dtype)
    for panel, inverse in zip(panels, inverses, strict=True):
        x[panel] = inverse @ (values[panel] - lower[panel, : panel.start] @ x[: panel.start])
    for panel, inverse in zip(panels[::-1], inverses[::-1], strict=True):
        x[panel] = inverse.T @ (x[panel] - lower[panel.stop :, panel].T @ x[panel.stop :])
    return x


def ridge_fit(X: ArrayLike, y: ArrayLike, ridge: float) -> FloatArray:
    """Minimise ``|y - Xb|^2 / n + ridge |b|^2``, with no intercept.

    Parameters
    ----------
    X
        Of shape (n, p).
    y
        n labels, or a column of them for each target.
    ridge
        At least 0, which gives the minimum-norm fit.

    Returns
    -------
    ndarray
        p coefficients, with a column for each target if `y` has columns.

    Examples
    --------
    >>> st.ridge_fit([[1], [1]], [2, 4], ridge=1).round(4)
    array([1.5])
    """
    rows, labels = check_floats("X", X, 2), check_floats("y", y, 1, 2)
    if len(rows) != len(labels) or not len(rows):
        raise ValueError(
            "X and y must have the same, positive number of rows; "
            f"got {len(rows)} and {len(labels)}."
        )
    return RidgeSolver(rows, len(rows) * check_number("ridge", ridge)).solve(labels)


def minimum_norm_fit(X: ArrayLike, y: ArrayLike) -> FloatArray:
    """The shortest b among those that minimise ``|y - Xb|``.

    Parameters
    ----------
    X
        Of shape (n, p).
    y
        n labels, or a column of them for each target.

    Returns
    -------
    ndarray
        p coefficients, with a column for each target if `y` has columns.

    Examples
    --------
    >>> st.minimum_norm_fit([[1, 1]], [2]).round(4)
    array([1., 1.])
    """
    return ridge_fit(X, y, 0.0)


def project_onto_rows(X: ArrayLike, vectors: ArrayLike) -> FloatArray:
    """Project a vector, or each column of a matrix, onto the span of the rows of `X`.

    Parameters
    ----------
    X
        Of shape (n, p).
    vectors
        p values, or columns of them.

    Returns
    -------
    ndarray
        Of the same shape as `vectors`.

    Examples
    --------
    >>> st.project_onto_rows([[1, 1]], [4, 0]).round(4)
    array([2., 2.])
    """
    rows, values = check_floats("X", X, 2), check_floats("vectors", vectors, 1, 2)
    if len(values) != rows.shape[1]:
        raise ValueError(
            f"vectors must have {rows.shape[1]} rows, one for each column of X; got {len(values)}."
        )
    return RidgeSolver(rows, 0.0).solve(rows @ values)
