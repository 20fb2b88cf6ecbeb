"""How the features that the spiked sampler does not track absorb a residual.

Their rows Z are standard Gaussian. Given a residual r, they take the coefficients
``w = Z' (Z Z' + penalty)^-1 r``. Every r lies in a few known directions, so only that corner of the
inverse is drawn. Trials are the last axis. docs/samplers.md has the derivation.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from selftrain.checks import FloatArray
from selftrain.numerics.shrinkage import effective_ridge
from selftrain.parallel import stop_if_interrupted
from selftrain.research.simulation import stacks

TOLERANCE = 1e-6  # on the corner, relative to its scatter between trials


class BulkShape(NamedTuple):
    n_samples: int
    n_features: int
    penalty: float
    n_directions: int  # in which residuals lie


class Bulk(Protocol):
    root: FloatArray  # the corner is the inverse of ``root root'``

    def squared_norm(self, whitened: FloatArray) -> FloatArray:
        """``|w|^2``, given ``root^-1 r``."""


class RidgelessBulk:
    """With no penalty, the corner's inverse is a Wishart matrix."""

    def __init__(self, shape: BulkShape, n_trials: int, rng: np.random.Generator) -> None:
        degrees = shape.n_features - shape.n_samples + shape.n_directions
        (self.root,) = stacks.bartlett_factors([degrees], shape.n_directions, n_trials, rng)

    def squared_norm(self, whitened: FloatArray) -> FloatArray:
        return np.asarray(np.square(whitened).sum(axis=0))


class _Link(NamedTuple):
    """One block of Z, which joins a block of rows to one of features, or the reverse."""

    coupling: FloatArray  # ``root^-1 block'``
    root: FloatArray  # of the continued fraction beyond the block
    leads_to_features: bool


class RidgeBulk:
    """In suitable bases Z is block bidiagonal, and the corner is a continued fraction."""

    def __init__(self, shape: BulkShape, n_trials: int, rng: np.random.Generator) -> None:
        blocks = draw_blocks(shape, n_trials, rng)
        shifts = shape.penalty, 1.0  # for a block of rows, and for one of features
        self.root = math.sqrt(shifts[len(blocks) % 2]) * np.eye(blocks[-1].shape[1])[..., None]
        self._links = []
        for index, block in reversed(list(enumerate(blocks))):
            stop_if_interrupted()
            coupling = stacks.solve_lower(self.root, block.swapaxes(0, 1))
            self._links.append(_Link(coupling, self.root, leads_to_features=index % 2 == 0))
            self.root = stacks.cholesky(stacks.shifted_gram(coupling, shifts[index % 2]))

    def squared_norm(self, whitened: FloatArray) -> FloatArray:
        """By back-substitution. The derivative in the penalty would lose digits to cancellation."""
        total = np.zeros(whitened.shape[1])
        values = stacks.solve_transposed(self.root, whitened.copy())
        for link in reversed(self._links):
            values = stacks.solve_transposed(link.root, stacks.multiply(link.coupling, values))
            if link.leads_to_features:
                total += np.square(values).sum(axis=0)
        return total


def draw_blocks(shape: BulkShape, n_trials: int, rng: np.random.Generator) -> list[FloatArray]:
    """Z's blocks from its corner on: a diagonal one, the transpose of the next, and so on."""
    n, p, _, width = shape
    degrees = [(p, n)[index % 2] - (index + 1) // 2 * width for index in range(count_blocks(shape))]
    factors = stacks.bartlett_factors(degrees, width, n_trials, rng)
    heights = [width, *(factor.shape[1] for factor in factors)]  # the last blocks may be narrow
    return [factor[:height] for factor, height in zip(factors, heights, strict=False)]


def count_blocks(shape: BulkShape) -> int:
    """All of Z's blocks, or as many as can move the corner by `TOLERANCE`."""
    n, p, penalty, width = shape
    n_row_blocks, n_feature_blocks = -(-n // width), -(-p // width)
    n_blocks = min(2 * n_row_blocks - 1, 2 * n_feature_blocks)

    # Each pair of blocks multiplies the influence of all later ones by at most this rate.
    tau = effective_ridge(np.ones(1), float(n), penalty / n, np.array([float(p)]))
    log_rate = math.log(p / n) - 2 * math.log1p(tau)
    negligible = max(TOLERANCE / math.sqrt(min(n, p)), 1e-16)
    n_pairs = math.ceil(math.log(negligible) / min(log_rate, -1e-15))
    # With a small penalty, a cut that made a wide Z tall, or a tall one wide, would always be felt.
    return min(n_blocks, 2 * n_pairs + (p >= n))
