"""Feature covariances, stored as eigenvalues and an eigenbasis."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import (
    FloatArray,
    IntArray,
    Seed,
    check_count,
    check_floats,
    check_memory,
    check_number,
)
from selftrain.numerics.shrinkage import effective_ridge
from selftrain.research.settings.bases import Axes, Basis, Directions, Waves

EPSILON = float(np.finfo(float).eps)
MAX_SIZE = 1e100  # rows or features; products of a few such counts must stay finite


@dataclass(frozen=True, eq=False)
class Covariance:
    """A covariance matrix. Build one with a named constructor; only `dense` stores p x p.

    The first ``len(leading)`` directions of `basis` have the variances `leading`, and all the
    others share the variance `bulk`.

    Attributes
    ----------
    n_features, eigenvalues, rank
        Its size p, its p eigenvalues, and how many of those are positive.

    Examples
    --------
    >>> st.Covariance.ar1(2, correlation=0.5).multiply(np.eye(2)).round(4)
    array([[1. , 0.5],
           [0.5, 1. ]])
    """

    n_features: int
    leading: FloatArray
    bulk: float
    basis: Basis

    @classmethod
    def spiked(
        cls, n_features: int, spikes: ArrayLike, directions: ArrayLike | None = None
    ) -> Self:
        """Variance ``spikes[j]`` along direction j and 1 elsewhere.

        Parameters
        ----------
        n_features
            The size p.
        spikes
            The variance of each spike.
        directions
            Orthonormal columns, one for each spike. The default is the first features.

        Returns
        -------
        Covariance

        Examples
        --------
        >>> st.Covariance.spiked(4, spikes=[25, 5]).eigenvalues
        array([25.,  5.,  1.,  1.])
        """
        p = check_size("n_features", n_features)
        variances = check_floats("spikes", spikes, 1, nonnegative=True)
        k = len(variances)
        if k > p:
            raise ValueError(f"spikes has {k} entries, more than n_features={p}.")
        if directions is None:
            return cls(p, variances, 1.0, Axes())
        columns = check_floats("directions", directions, 1, 2)
        columns = columns.reshape(len(columns), -1)
        if columns.shape != (p, k):
            raise ValueError(
                f"directions must have shape {(p, k)}, a column a spike; got {columns.shape}."
            )
        if not np.allclose(columns.T @ columns, np.eye(k), rtol=0, atol=1e-6):
            raise ValueError(
                "directions must have orthonormal columns. numpy.linalg.qr makes them so."
            )
        return cls(p, variances, 1.0, Directions(columns))

    @classmethod
    def diagonal(cls, variances: ArrayLike) -> Self:
        """Independent features with the given variances.

        Parameters
        ----------
        variances
            One for each feature. Zeros are allowed.

        Returns
        -------
        Covariance

        Examples
        --------
        >>> st.Covariance.diagonal([3, 0, 1]).rank
        2
        """
        return cls._from_eigenvalues(
            check_floats("variances", variances, 1, nonnegative=True), Axes()
        )

    @classmethod
    def power_law(cls, n_features: int, exponent: float) -> Self:
        """Independent features with variances ``1 / i ** exponent``, i = 1 ... p.

        Parameters
        ----------
        n_features
            The size p.
        exponent
            At least 0.

        Returns
        -------
        Covariance

        Examples
        --------
        >>> st.Covariance.power_law(2, exponent=2).eigenvalues
        array([1.  , 0.25])
        """
        p = check_size("n_features", n_features)
        # With a greater exponent, the last variances would underflow.
        power = check_number("exponent", exponent, high=round(250 / math.log10(p + 1)))
        check_memory(3 * p, f"A power law with n_features={p:,}", "Use fewer features.")
        return cls._from_eigenvalues(np.arange(1.0, p + 1) ** -power, Axes())

    @classmethod
    def ar1(cls, n_features: int, correlation: float) -> Self:
        """Entries ``correlation ** abs(i - j)``.

        Parameters
        ----------
        n_features
            The size p.
        correlation
            Of neighbouring features, strictly between -1 and 1.

        Returns
        -------
        Covariance

        Examples
        --------
        >>> st.Covariance.ar1(2, correlation=0.5).eigenvalues.round(4)
        array([1.5, 0.5])
        """
        p = check_size("n_features", n_features)
        rho = check_number("correlation", correlation, low=-1, high=1)
        if abs(rho) == 1:
            raise ValueError(f"correlation must be strictly between -1 and 1; got {rho:g}.")
        check_memory(20 * p, f"An AR(1) covariance with n_features={p:,}", "Use fewer features.")
        waves = Waves(p, rho)
        spread = (1 - rho) ** 2 + 4 * rho * np.sin(waves.frequencies / 2) ** 2
        return cls._from_eigenvalues((1 - rho**2) / spread, waves)

    @classmethod
    def dense(cls, matrix: ArrayLike) -> Self:
        """Any symmetric positive semi-definite matrix.

        Parameters
        ----------
        matrix
            Of shape (p, p).

        Returns
        -------
        Covariance

        Examples
        --------
        >>> st.Covariance.dense([[1, 1], [1, 1]]).rank
        1
        """
        values = check_floats("matrix", matrix, 2)
        p = len(values)
        if values.shape != (p, p) or p == 0:
            raise ValueError(f"matrix must be square and not empty; got shape {values.shape}.")
        rounding = 1e-6 if _is_single(matrix) else 1e-10
        if np.abs(values - values.T).max() > rounding * np.abs(values).max():
            raise ValueError(
                "matrix must be symmetric. Pass (matrix + matrix.T) / 2 if that was meant."
            )
        if np.count_nonzero(values) == np.count_nonzero(values.diagonal() > 0):
            return cls.diagonal(values.diagonal())
        check_memory(4 * p * p, f"A dense {p:,} x {p:,} matrix", "Use a structured covariance.")
        eigenvalues, vectors = np.linalg.eigh(values)
        if eigenvalues[0] < -rounding * eigenvalues[-1]:
            raise ValueError(
                f"matrix must be positive semi-definite; it has eigenvalue {eigenvalues[0]:g}."
            )
        return cls._from_eigenvalues(
            zero_rounding(eigenvalues)[::-1], Directions(vectors[:, ::-1].copy())
        )

    @classmethod
    def from_data(cls, X: ArrayLike) -> Self:
        """The covariance of a row picked at random from `X`. Stores no more numbers than `X` has.

        Parameters
        ----------
        X
            Two or more rows of p features.

        Returns
        -------
        Covariance

        Examples
        --------
        >>> st.Covariance.from_data([[0, 5], [4, 5]]).eigenvalues.round(4)
        array([4., 0.])
        """
        rows = check_floats("X", X, 2)
        n, p = rows.shape
        if n < 2 or p < 1:
            raise ValueError(
                f"X must have at least two rows and one column; got shape {rows.shape}."
            )
        check_memory(4 * n * p, f"The covariance of {n:,} x {p:,} data", "Use fewer rows.")
        centred = rows - rows[0]
        centred -= centred.mean(axis=0)
        # The values were rounded before centring, each to its own size and in its own type.
        rounding = (n**0.5 + p**0.5) * float(
            np.finfo(np.float32 if _is_single(X) else np.float64).eps
        )
        sizes = np.abs(rows).max(axis=0)
        rank = np.linalg.matrix_rank(
            centred / np.where(sizes > 0, sizes, 1), tol=rounding + max(n, p) * EPSILON
        )
        _, singular, right = np.linalg.svd(centred, full_matrices=False)
        return cls(p, singular[:rank] ** 2 / n, 0.0, Directions(right[:rank].T))

    @classmethod
    def _from_eigenvalues(cls, eigenvalues: FloatArray, basis: Basis) -> Self:
        if not len(eigenvalues):
            raise ValueError("variances must have at least one entry.")
        unlike_last = np.flatnonzero(eigenvalues != eigenvalues[-1])
        n_leading = unlike_last[-1] + 1 if len(unlike_last) else 0
        return cls(len(eigenvalues), eigenvalues[:n_leading], float(eigenvalues[-1]), basis)

    @cached_property
    def eigenvalues(self) -> FloatArray:
        """All p eigenvalues, in the order of `basis`."""
        check_memory(
            self.n_features, "A list of all eigenvalues", "Use `leading` and `bulk` instead."
        )
        return self.first_eigenvalues(self.n_features)

    def first_eigenvalues(self, count: int) -> FloatArray:
        """The first `count` eigenvalues, where `count` is at least ``len(leading)``."""
        return np.concatenate([self.leading, np.full(count - len(self.leading), self.bulk)])

    def distinct_eigenvalues(self) -> tuple[FloatArray, FloatArray]:
        """The leading eigenvalues and then the bulk's, with how often each occurs."""
        counts = np.append(np.ones(len(self.leading)), float(self.n_features - len(self.leading)))
        return np.append(self.leading, self.bulk), counts

    @cached_property
    def rank(self) -> int:
        n_bulk = self.n_features - len(self.leading)
        return int(np.count_nonzero(self.leading)) + (n_bulk if self.bulk > 0 else 0)

    @cached_property
    def support(self) -> IntArray | slice:
        """The directions with variance, strongest first; a slice if they are in order already."""
        variances, first = self.eigenvalues, slice(self.rank)
        if (variances[:-1] >= variances[1:]).all():
            return first
        return np.argsort(-variances, kind="stable")[first]

    def effective_ridge(self, n_samples: int, ridge: float) -> float:
        """The tau for which a fit keeps, on average, ``s / (s + tau)`` of a variance s."""
        variances, counts = self.distinct_eigenvalues()
        return effective_ridge(variances, n_samples, ridge, counts)

    def multiply(self, vectors: FloatArray) -> FloatArray:
        """Apply Sigma to each row of `vectors`.

        Parameters
        ----------
        vectors
            An array whose last axis has p entries.

        Returns
        -------
        ndarray
            Of the same shape.

        Examples
        --------
        >>> st.Covariance.diagonal([4, 1]).multiply(np.ones(2))
        array([4., 1.])
        """
        return self.basis.from_eigen(self.basis.to_eigen(vectors) * self.eigenvalues)

    def squared_norm(self, vectors: FloatArray) -> FloatArray:
        """``v' Sigma v`` for each row v of `vectors`.

        Parameters
        ----------
        vectors
            An array whose last axis has p entries.

        Returns
        -------
        ndarray
            Of that shape, less its last axis.

        Examples
        --------
        >>> st.Covariance.diagonal([4, 1]).squared_norm(np.array([[1, 0], [1, 2]]))
        array([4., 8.])
        """
        return np.square(self.basis.to_eigen(vectors)) @ self.eigenvalues

    def correlate(self, entries: FloatArray) -> FloatArray:
        """Give this covariance to rows of independent unit-variance entries. May overwrite them.

        This applies the symmetric root, except that AR(1) takes the entries as its innovations.
        """
        if isinstance(self.basis, Waves):
            rho = self.basis.correlation
            entries[:, 1:] *= np.sqrt(1 - rho**2)
            lag = 1
            while lag < self.n_features and abs(rho) ** lag > EPSILON:  # the recursion, by doubling
                entries[:, lag:] += rho**lag * entries[:, :-lag]
                lag *= 2
            return entries
        coordinates = self.basis.to_eigen(entries)
        coordinates *= np.sqrt(self.eigenvalues)
        return self.basis.from_eigen(coordinates)

    def sample(self, n_samples: int, rng: Seed = None) -> FloatArray:
        """Draw Gaussian rows with this covariance.

        Parameters
        ----------
        n_samples
            The number of rows.
        rng
            A seed or generator.

        Returns
        -------
        ndarray
            Of shape (n_samples, p).

        Examples
        --------
        >>> st.Covariance.ar1(3, correlation=0.5).sample(10, rng=0).shape
        (10, 3)
        """
        shape = check_count("n_samples", n_samples), self.n_features
        check_memory(
            3 * shape[0] * shape[1], f"Drawing {shape[0]:,} x {shape[1]:,}", "Draw fewer rows."
        )
        return self.correlate(np.random.default_rng(rng).standard_normal(shape))


def check_size(name: str, value: object) -> int:
    """A number of rows or features."""
    return check_count(name, value, high=MAX_SIZE)


def check_covariance(name: str, value: object) -> Covariance | None:
    if not isinstance(value, Covariance | None):
        raise ValueError(f"{name} must be a Covariance or None. Wrap a matrix in Covariance.dense.")
    return value


def _is_single(values: ArrayLike) -> bool:
    return np.asarray(values).dtype == np.float32


def zero_rounding(eigenvalues: FloatArray) -> FloatArray:
    """Set eigenvalues that are only rounding error to zero, as they would inflate the rank."""
    noise = max(len(eigenvalues) * EPSILON * eigenvalues.max(), -4 * eigenvalues.min())
    return np.where(eigenvalues > noise, eigenvalues, 0.0)
