"""The state of a chunk of trials while it runs. Arrays have the trials on their first axis."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.graph import Weights
from selftrain.research.simulation.normals import draw_normals

Value = TypeVar("Value")


class Chunk:
    """Keeps each estimate, draw and factorisation for as long as some fit needs it.

    An estimate is kept under its number. Anything else has a tuple as its key.
    """

    def __init__(self, size: int, n_coordinates: int, rng: np.random.Generator) -> None:
        self.size, self.rng, self._shape = size, rng, (size, n_coordinates)
        self.kept: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self.kept:
            self.kept[key] = make()
        value: Value = self.kept[key]
        return value

    def mix(self, estimates: Weights) -> FloatArray:
        """A combination of estimates. It may be one of them itself, so do not overwrite it."""
        mixed: FloatArray | None = None
        for number, weight in estimates.items():
            term = self.kept[number] if weight == 1 else weight * self.kept[number]
            mixed = term if mixed is None else mixed + term
        if mixed is None:
            return np.zeros(self._shape)
        return mixed if mixed.ndim == 2 else np.full(self._shape, mixed)  # a fixed vector

    def noise(self, draws: Weights, n_rows: int) -> FloatArray:
        """A combination of the numbered draws of noise on some rows."""
        shape = self.size, n_rows
        mixed = np.zeros(shape)
        for number, weight in draws.items():
            mixed += weight * self.once(("noise", number), lambda: draw_normals(shape, self.rng))
        return mixed
