"""Explicit features for any kernel, so that theory and resampling need only linear regression.

A fit to some of the rows lies in the span of all of them. So coordinates in that span, of which
there are no more than rows, give every prediction that the kernel would.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # It loads scipy.linalg on first use.

from selftrain.checks import FloatArray, check_memory
from selftrain.numerics.ridge import MAX_CONDITION
from selftrain.parallel import one_blas_thread

EPSILON = float(np.finfo(float).eps)

# How far a kernel may be from symmetric and positive semi-definite, as a share of its largest
# entry. It lets in a kernel that was computed in single precision, and keeps out a sigmoid kernel.
_KERNEL_TOLERANCE = 1e-4
# A direction of a kernel counts if it is this many times the rounding error. A smaller margin would
# let a ridgeless fit take rounding for a feature, and a larger one would drop real directions.
_ROUNDING_MARGIN = 10


@dataclass(frozen=True, eq=False)
class Features:
    """The coordinates of the distinct rows and of the test rows."""

    rows: FloatArray  # (distinct rows, rank), with independent columns
    test_rows: FloatArray  # (test rows, rank)
    resolution: float  # A squared singular value below this is only rounding error.

    def __post_init__(self) -> None:
        if not self.rank:
            raise ValueError("The rows, or their kernel, are 0 throughout. Give rows that vary.")

    @property
    def rank(self) -> int:
        return int(self.rows.shape[1])

    @cached_property
    def strengths(self) -> FloatArray:
        """The sum of squares in each direction, descending. They stand in for the eigenvalues."""
        return np.sort(np.einsum("ij,ij->j", self.rows, self.rows))[::-1]

    @cached_property
    def squared_lengths(self) -> FloatArray:
        return np.asarray(np.einsum("ij,ij->i", self.rows, self.rows))

    @cached_property
    def gram(self) -> FloatArray:
        return np.asarray(self.rows @ self.rows.T)


def linear_features(X: FloatArray, X_test: FloatArray) -> Features:
    n_rows, n_columns = X.shape
    check_memory(5 * X.size + 2 * X_test.size, "Factorising the rows", "Use fewer rows.")
    if 2 * n_columns >= n_rows:
        # The Gram matrix is several times quicker than an SVD, but it hides weak directions. It
        # serves if it shows them all, less the one that centring removes.
        features = kernel_features(X @ X.T, X_test @ X.T)
        strongest, weakest = features.strengths[[0, -1]]
        if features.rank >= min(n_rows - 1, n_columns) and strongest < MAX_CONDITION * weakest:
            return features
    _, singular, directions = np.linalg.svd(X, full_matrices=False)
    rounding = max(X.shape) * EPSILON * singular[0]
    basis = directions[singular > rounding].T
    return Features(X @ basis, X_test @ basis, rounding**2)


def kernel_features(gram: FloatArray, test_gram: FloatArray) -> Features:
    """A pivoted Cholesky factor of the Gram matrix, which stops where only rounding is left."""
    largest = float(np.abs(gram).max())
    if np.abs(gram - gram.T).max() > _KERNEL_TOLERANCE * largest:
        raise ValueError("The kernel is not symmetric: kernel(A, A) differs from its transpose.")
    # Rounding comes from the factorisation, and from the entries if they have less precision.
    rounding = max(len(gram) * EPSILON, len(gram) ** 0.5 * float(np.finfo(gram.dtype).eps))
    resolution = _ROUNDING_MARGIN * rounding * largest

    with one_blas_thread():
        factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram, tol=resolution, lower=True)
    order = pivots - 1  # LAPACK counts from 1.
    factor = np.tril(factor[:, :rank])
    rest = order[rank:]
    unexplained = gram[np.ix_(rest, rest)] - factor[rank:] @ factor[rank:].T
    if np.abs(unexplained).max(initial=0) > _KERNEL_TOLERANCE * largest:
        raise ValueError(
            "The kernel is not positive semi-definite on these rows, so ridge regression is not "
            "defined for it. Check that it is a similarity and not a distance."
        )
    with one_blas_thread():
        test_rows = scipy.linalg.solve_triangular(
            factor[:rank], test_gram[:, order[:rank]].T, lower=True, check_finite=False
        )
    return Features(factor[np.argsort(order)], test_rows.T, resolution)
