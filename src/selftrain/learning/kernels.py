"""Kernels between any rows and the reference rows."""

from functools import cached_property

import numpy as np

from selftrain.checks import FloatArray

# The squared length scale of each Matern 3/2 kernel, as a multiple of the median squared distance between rows.
_SQUARED_LENGTHS = {"smooth": 32.0, "local": 2.0}


class Comparison:
    """Some rows beside the reference rows, both as features of one view. Every kernel shares the one product."""

    def __init__(self, features: FloatArray, reference: FloatArray, *, centre: bool) -> None:
        self.features = features
        self._reference, self._centre = reference, centre
        self._grams: dict[tuple[str, float], FloatArray] = {}

    @cached_property
    def _products(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The inner products, and the squared lengths of the rows and of the reference rows."""
        origin = self._reference.mean(axis=0) * self._centre
        reference = self._reference - origin
        rows = reference if self.features is self._reference else self.features - origin
        return rows @ reference.T, np.vecdot(rows, rows), np.vecdot(reference, reference)

    @cached_property
    def squared_distances(self) -> FloatArray:
        products, lengths, reference_lengths = self._products
        return np.asarray(np.maximum(lengths[:, None] + reference_lengths - 2 * products, 0))

    @cached_property
    def _distances(self) -> FloatArray:
        return np.sqrt(self.squared_distances)

    @cached_property
    def median_squared_distance(self) -> float:
        """Among rows that are compared with themselves."""
        squares = self.squared_distances
        apart = squares[np.tri(len(squares), dtype=bool) & (squares > 1e-12 * squares.max())]
        return float(np.median(apart)) if len(apart) else 1.0

    def gram(self, kernel: str, unit: float) -> FloatArray:
        """Shape (rows, reference rows). `unit` is the reference rows' own median squared distance."""
        if kernel == "linear":
            return self._products[0]
        if (kernel, unit) not in self._grams:
            exponents = self._distances * -np.sqrt(3 / (_SQUARED_LENGTHS[kernel] * unit))
            gram = self._grams[kernel, unit] = np.exp(exponents)
            gram *= np.subtract(1, exponents, out=exponents)
        return self._grams[kernel, unit]

    def mean_slopes(self, kernel: str, unit: float, coef: FloatArray) -> FloatArray:
        """The gradient of ``design @ coef`` in the features, averaged over the rows."""
        if kernel == "linear":
            return coef
        rate = np.sqrt(3 / (_SQUARED_LENGTHS[kernel] * unit))
        pulls = (
            rate**2 * np.exp(-rate * self._distances) * coef
        )  # of each row towards each reference row
        origin = self._reference[0]
        total = pulls.sum(axis=0) @ (self._reference - origin) - pulls.sum(axis=1) @ (
            self.features - origin
        )
        return np.asarray(total / len(pulls))

    def diagonal(self, kernel: str) -> FloatArray:
        """The kernel between each row and itself."""
        return self._products[1] if kernel == "linear" else np.ones(len(self.features))

    def design(self, kernel: str, unit: float) -> FloatArray:
        """The columns that a member's coefficients multiply."""
        return self.features if kernel == "linear" else self.gram(kernel, unit)
