"""Ridge systems for a chunk of trials, each factorised once. Trials are the first axis."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np
import scipy  # it loads scipy.linalg on first use

from selftrain.checks import FloatArray
from selftrain.numerics.ridge import RidgeSolver

# Takes a right side for each of the trials that the slice picks, and gives their solutions.
Solver: TypeAlias = Callable[[FloatArray, slice], FloatArray]

EVERY_TRIAL = slice(None)
_LEAST_PIVOT = 1e-9  # relative; below it, rounding would come within sight of a simulated mean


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


def cholesky_solver(gram: FloatArray, penalties: FloatArray | float) -> Solver | None:
    """Solves ``(gram + diag(penalties)) x = b``. None if that would be inaccurate."""
    diagonal = np.einsum("tii->ti", gram)
    original = diagonal.copy()
    diagonal += penalties  # in place, and undone below, because a copy would double the memory
    try:
        upper = np.linalg.cholesky(gram.mT).mT  # transposed into the order that LAPACK reads
    except np.linalg.LinAlgError:
        return None
    finally:
        diagonal[:] = original
    if (np.square(upper.diagonal(0, 1, 2)) < _LEAST_PIVOT * (original + penalties)).any():
        return None

    def solve(values: FloatArray, trials: slice) -> FloatArray:
        # The checks of `cho_solve` would cost more than a small solve.
        substitute, pairs = scipy.linalg.lapack.dpotrs, zip(upper[trials], values, strict=True)
        return np.array([substitute(factor, each)[0] for factor, each in pairs])

    return solve


def spectral_solver(eigenvalues: FloatArray, vectors: FloatArray, penalty: float) -> Solver | None:
    """The same from an eigendecomposition, which serves any number of penalties."""
    shifted = eigenvalues + penalty
    if (shifted[:, 0] <= _LEAST_PIVOT * shifted[:, -1]).any():
        return None

    def solve(values: FloatArray, trials: slice) -> FloatArray:
        rotation = vectors[trials]
        return np.asarray(np.matvec(rotation, np.vecmat(values, rotation) / shifted[trials]))

    return solve


def gram_fitter(
    inverse: Solver, designs: list[FloatArray], repeats: FloatArray | float, *, is_wide: bool
) -> Solver:
    """The map from the designs' stacked labels to their coefficients.

    `inverse` solves with the penalised Gram matrix: that of the rows if `is_wide`, and else that of
    the columns, in which each row counts `repeats` times.
    """
    if is_wide and len(designs) == 1:  # the usual case, in which small fits feel every call
        return lambda labels, trials: np.vecmat(inverse(labels, trials), designs[0][trials])
    bounds = list(pairwise(accumulate((design.shape[1] for design in designs), initial=0)))

    def pull_back(values: FloatArray, trials: slice) -> FloatArray:
        first, *others = (
            np.vecmat(values[:, start:stop], design[trials])
            for (start, stop), design in zip(bounds, designs, strict=True)
        )
        return np.asarray(sum(others, first))

    if is_wide:
        return lambda labels, trials: pull_back(inverse(labels, trials), trials)
    return lambda labels, trials: inverse(pull_back(labels * repeats, trials), trials)


def careful_fitter(designs: list[FloatArray], repeats: FloatArray, penalties: FloatArray) -> Solver:
    """The same, one trial at a time, by SVD where need be. Unequal penalties become extra rows."""
    roots, is_even = np.sqrt(repeats), bool((penalties == penalties[0]).all())
    extra = np.zeros((0, len(penalties))) if is_even else np.diag(np.sqrt(penalties))
    penalty = penalties[0] if is_even else 0.0
    solvers = [
        RidgeSolver(np.vstack([np.vstack(pieces) * roots[:, None], extra]), penalty)
        for pieces in zip(*designs, strict=True)
    ]

    def solve(labels: FloatArray, trials: slice) -> FloatArray:
        padded = np.pad(labels * roots, [(0, 0), (0, len(extra))])
        pairs = zip(solvers[trials], padded, strict=True)
        return np.array([solver.solve(each) for solver, each in pairs])

    return solve
