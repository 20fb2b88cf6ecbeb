"""Orthonormal eigenbases, as rotations of the last axis that need no p x p matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from selftrain.checks import FloatArray


@dataclass(frozen=True, eq=False)
class Axes:
    """The features themselves."""

    def to_eigen(self, vectors: FloatArray) -> FloatArray:
        return vectors

    def from_eigen(self, coordinates: FloatArray) -> FloatArray:
        return coordinates


@dataclass(frozen=True, eq=False)
class Directions:
    """k given orthonormal columns, completed to a basis by a reflection of rank k."""

    columns: FloatArray

    def to_eigen(self, vectors: FloatArray) -> FloatArray:
        p, k = self.columns.shape
        if k == p:
            return vectors @ self.columns
        coordinates = self._reflect(vectors)
        coordinates[..., :k] = vectors @ self.columns
        return coordinates

    def from_eigen(self, coordinates: FloatArray) -> FloatArray:
        p, k = self.columns.shape
        vectors = coordinates[..., :k] @ self.columns.T
        if k < p:
            rest = coordinates.copy()
            rest[..., :k] = 0
            vectors += self._reflect(rest)
        return vectors

    def _reflect(self, vectors: FloatArray) -> FloatArray:
        return np.asarray(vectors - 2 * (vectors @ self._mirrors) @ self._mirrors.T)

    @cached_property
    def _mirrors(self) -> FloatArray:
        """Normals of the reflection that swaps the columns' span with the first k axes."""
        k = self.columns.shape[1]
        left, cosines, right = np.linalg.svd(self.columns[:k])
        mirrors = self.columns @ right.T
        mirrors[:k] += left
        return np.asarray(mirrors / np.sqrt(2 + 2 * cosines))


@dataclass(frozen=True, eq=False)
class Waves:
    """Eigenvectors of an AR(1) covariance: sine waves whose frequencies are slightly uneven.

    Wave k is ``sin((j - c) f_k + k pi / 2)`` with ``c = (p + 1) / 2``. As ``f_k`` is within
    ``pi / (p + 1)`` of ``k pi / (p + 1)``, a short Taylor series of FFTs applies them all at once.
    """

    n_features: int
    correlation: float

    @cached_property
    def frequencies(self) -> FloatArray:
        """Roots of ``(p + 1) f + 2 atan2(rho sin f, 1 - rho cos f) = k pi``, by bisection."""
        p, rho = self.n_features, self.correlation
        targets = np.pi * np.arange(1, p + 1)
        frequencies = targets / (p + 1)
        for halving in range(1, 54):
            phase = np.arctan2(rho * np.sin(frequencies), 1 - rho * np.cos(frequencies))
            frequencies -= (
                np.sign((p + 1) * frequencies + 2 * phase - targets) * np.pi / (p + 1) / 2**halving
            )
        return frequencies

    def to_eigen(self, vectors: FloatArray) -> FloatArray:
        positions, offsets, norms = self._series
        return self._sum_series(vectors, positions, offsets) / norms

    def from_eigen(self, coordinates: FloatArray) -> FloatArray:
        positions, offsets, norms = self._series
        return self._sum_series(coordinates / norms, offsets, positions)

    @cached_property
    def _series(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        p, index = self.n_features, np.arange(1, self.n_features + 1)
        offsets = (p + 1) * self.frequencies - np.pi * index
        overlap = (-1.0) ** index * np.sin(p * self.frequencies) / np.sin(self.frequencies)
        return index / (p + 1) - 0.5, offsets, np.sqrt((p - overlap) / 2)

    def _sum_series(self, values: FloatArray, inner: FloatArray, outer: FloatArray) -> FloatArray:
        """Entry k is the sum over j of ``values_j sin(j k pi / (p + 1) + inner_j outer_k)``."""
        p = self.n_features
        padded = np.zeros((*values.shape[:-1], 2 * p + 2))
        padded[..., 1 : p + 1] = values
        total, factor = np.zeros(values.shape), np.ones(p, dtype=complex)
        for order in range(1, 23):  # (pi / 2) ** 22 / 22! is below rounding error
            total -= (factor * np.fft.rfft(padded)[..., 1 : p + 1]).imag
            padded[..., 1 : p + 1] *= inner
            factor *= -1j * outer / order
        return total


Basis: TypeAlias = Axes | Directions | Waves


def same_basis(first: Basis, second: Basis) -> bool:
    if isinstance(first, Directions) and isinstance(second, Directions):
        return first is second or np.array_equal(first.columns, second.columns)
    return type(first) is type(second) and (
        not isinstance(first, Waves) or first.correlation == getattr(second, "correlation", None)
    )
