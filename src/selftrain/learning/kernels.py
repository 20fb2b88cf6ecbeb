"""Kernels between any rows and the reference rows."""

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.cached import cached

# The squared length scale of each Matern 3/2 kernel, as a multiple of the median squared distance
# between rows. The stack mixes them, so they need only bracket the range that real sets want.
SQUARED_LENGTHS = {"smooth": 32.0, "local": 2.0, "near": 0.35}


class Comparison:
    """Some rows beside the reference rows, in one view. Every kernel comes from the same products.

    `products` has shape (rows, reference rows). The lengths are squared.
    """

    def __init__(
        self, products: FloatArray, lengths: FloatArray, reference_lengths: FloatArray
    ) -> None:
        self.products, self.lengths, self._reference_lengths = products, lengths, reference_lengths
        self._grams: dict[tuple[str, float], FloatArray] = {}

    @classmethod
    def among(cls, products: FloatArray) -> "Comparison":
        """Of rows with themselves."""
        return cls(products, products.diagonal(), products.diagonal())

    @property
    def squared_distances(self) -> FloatArray:
        squares = self.lengths[:, None] + self._reference_lengths
        squares -= 2 * self.products
        return np.asarray(np.maximum(squares, 0, out=squares))

    @cached
    def distances(self) -> FloatArray:
        return np.sqrt(self.squared_distances)

    @cached
    def median_squared_distance(self) -> float:
        """Among rows that are compared with themselves."""
        distances = self.distances[np.tri(len(self.products), dtype=bool)]
        apart = np.sort(distances[distances > 1e-6 * distances.max()])
        middle = apart[(len(apart) - 1) // 2 : len(apart) // 2 + 1]
        return float(np.square(middle).mean()) if len(apart) else 1.0

    def gram(self, kernel: str, unit: float) -> FloatArray:
        """Shape (rows, reference rows). `unit` is the reference rows' median squared distance."""
        if kernel == "linear":
            return self.products
        if (kernel, unit) not in self._grams:
            exponents = self.distances * -rate(kernel, unit)
            gram = np.exp(exponents)
            gram *= np.subtract(1, exponents, out=exponents)
            self._grams[kernel, unit] = gram
        return self._grams[kernel, unit]

    def diagonal(self, kernel: str) -> FloatArray:
        """The kernel between each row and itself."""
        return self.lengths if kernel == "linear" else np.ones(len(self.lengths))


def rate(kernel: str, unit: float) -> float:
    """The r of the curved kernel ``(1 + r d) exp(-r d)`` at distance d."""
    return float(np.sqrt(3 / (SQUARED_LENGTHS[kernel] * unit)))
