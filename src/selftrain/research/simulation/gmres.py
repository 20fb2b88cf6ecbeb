"""GMRES for a chunk of trials, on vectors that lengthen as more of a random matrix is revealed."""

from collections.abc import Callable

import numpy as np

from selftrain.checks import FloatArray
from selftrain.parallel import stop_if_interrupted
from selftrain.research.simulation.revealed import Span, widen

TOLERANCE = 1e-5  # on the residual, relative to the source


class Gmres:
    """Solves ``operator(x) = source``. It keeps its search directions for later sources."""

    def __init__(self, n_trials: int, n_steps: int) -> None:
        self._directions = Span(n_trials, n_steps, 2 * n_steps)
        self._images = Span(n_trials, n_steps, 2 * n_steps)
        self._columns: list[FloatArray] = []  # each direction's image, as coordinates in `_images`

    def solve(self, operator: Callable[[FloatArray], FloatArray], source: FloatArray) -> FloatArray:
        """`operator` must be the same linear map in every call."""
        allowed = TOLERANCE**2 * np.vecdot(source, source)
        candidate = residual = source - _combine(
            self._images, self._images.overlaps(source), source.shape[1]
        )
        while (unsolved := np.vecdot(residual, residual) > allowed).any():
            stop_if_interrupted()
            if not self._directions.absorb(candidate)[unsolved, -1].all():
                raise ValueError(
                    "The matrix-free solver stalled on rounding error. Use method='triangular'."
                )
            image = operator(self._directions.newest[:, : candidate.shape[1]])
            self._columns.append(self._images.absorb(image))
            candidate = self._images.newest[:, : image.shape[1]]
            residual = widen(residual, image.shape[1])
            residual = residual - candidate * np.vecdot(candidate, residual)[:, None]

        size = len(self._columns)
        upper = np.zeros((len(source), size, size))
        for index, column in enumerate(self._columns):
            upper[:, : index + 1, index] = column
        diagonal = np.einsum("tii->ti", upper)
        diagonal[diagonal == 0] = 1  # a trial whose space was exhausted, while others went on
        coordinates = np.linalg.solve(upper, self._images.overlaps(source)[..., None])[..., 0]
        return _combine(self._directions, coordinates, residual.shape[1])


def _combine(span: Span, coordinates: FloatArray, width: int) -> FloatArray:
    return widen(span.expand(coordinates)[:, :width], width)
