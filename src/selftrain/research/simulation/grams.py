"""Ridge systems for a chunk of trials, each factorised once. Arrays have trials on their first axis."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
import scipy  # it loads scipy.linalg on first use

from selftrain.checks import FloatArray

Solver: TypeAlias = Callable[[FloatArray], FloatArray]

_LEAST_PIVOT = (
    1e-9  # relative; below it, rounding error would come within sight of a simulated mean
)


def extend_gram(
    gram: FloatArray | None, earlier: list[FloatArray], design: FloatArray
) -> FloatArray:
    """``X X'`` for the `earlier` designs stacked on one more, given that of the earlier ones."""
    if gram is None:
        return np.asarray(design @ design.mT)
    old = gram.shape[1]
    extended = np.empty((len(gram), old + design.shape[1], old + design.shape[1]))
    extended[:, :old, :old] = gram
    extended[:, old:, :old] = np.concatenate([design @ each.mT for each in earlier], axis=2)
    extended[:, :old, old:] = extended[:, old:, :old].mT
    extended[:, old:, old:] = design @ design.mT
    return extended


def cholesky(gram: FloatArray) -> FloatArray:
    return np.linalg.cholesky(gram.mT)  # the same matrices, in the order that LAPACK reads fastest


def solve_factored(lower: FloatArray, values: FloatArray) -> FloatArray:
    """Solve ``lower lower' x = values``. The checks of `cho_solve` would cost more than a small solve."""
    solve = scipy.linalg.lapack.dpotrs
    return np.array([solve(upper, each)[0] for upper, each in zip(lower.mT, values, strict=True)])


def cholesky_solver(gram: FloatArray, penalties: FloatArray) -> Solver | None:
    """Solves ``(gram + diag(penalties)) x = b``. None if that would be inaccurate."""
    diagonal = np.einsum("tii->ti", gram)
    original = diagonal.copy()
    diagonal += penalties  # in place, and undone below, because a copy would double the memory
    try:
        lower = cholesky(gram)
    except np.linalg.LinAlgError:
        return None
    finally:
        diagonal[:] = original
    if (np.square(np.einsum("tii->ti", lower)) < _LEAST_PIVOT * (original + penalties)).any():
        return None
    return partial(solve_factored, lower)


def spectral_solver(eigenvalues: FloatArray, vectors: FloatArray, penalty: float) -> Solver | None:
    """The same from an eigendecomposition, which serves any number of penalties."""
    shifted = eigenvalues + penalty
    if (shifted[:, 0] <= _LEAST_PIVOT * shifted[:, -1]).any():
        return None
    return lambda values: np.matvec(vectors, np.vecmat(values, vectors) / shifted)
