"""The columns that a fit sees: eigenvectors, rescaled features, or random combinations of them."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.simulation.chunk import Chunk
from selftrain.research.simulation.normals import draw_normals


@dataclass(frozen=True)
class Eigenvectors:
    """The directions along which a covariance has variance, strongest first."""

    covariance: Covariance
    is_rotated: bool  # against the coordinates of the estimates

    @property
    def size(self) -> int:
        return self.covariance.rank

    @cached_property
    def variances(self) -> FloatArray:
        return self.covariance.eigenvalues[self.covariance.support]

    def project(self, vectors: FloatArray) -> FloatArray:
        """From the coordinates of the estimates to these directions, along the last axis."""
        rotated = self.covariance.basis.to_eigen(vectors) if self.is_rotated else vectors
        return rotated[..., self.covariance.support]

    def embed(self, projected: FloatArray) -> FloatArray:
        """The way back from `project`."""
        covariance, vectors = self.covariance, projected
        if self.size < covariance.n_features or not isinstance(covariance.support, slice):
            vectors = np.zeros((*projected.shape[:-1], covariance.n_features))
            vectors[..., covariance.support] = projected
        return covariance.basis.from_eigen(vectors) if self.is_rotated else vectors


@dataclass(frozen=True)
class AllColumns:
    size: int

    def project(self, vectors: FloatArray) -> FloatArray:
        return vectors

    def embed(self, projected: FloatArray) -> FloatArray:
        return projected


@dataclass(frozen=True)
class ScaledColumns:
    """Features times `scales`, less those whose scale is 0.

    Equal scales compare equal, so that fits share their work.
    """

    size: int
    key: bytes
    scales: FloatArray = field(compare=False)

    @property
    def shown(self) -> BoolArray:
        return np.asarray(self.scales > 0)

    def project(self, vectors: FloatArray) -> FloatArray:
        columns = vectors.compress(self.shown, axis=-1)
        columns *= self.scales[self.shown]
        return columns

    def embed(self, projected: FloatArray) -> FloatArray:
        coef = np.zeros((len(projected), len(self.scales)))
        coef[:, self.shown] = projected
        return np.asarray(coef * self.scales)


@dataclass(frozen=True)
class RandomColumns:
    size: int
    features: int  # their number in the graph
    n_inputs: int

    def matrix(self, chunk: Chunk) -> FloatArray:
        shape = chunk.size, self.size, self.n_inputs
        return chunk.once(
            ("features", self.features),
            lambda: draw_normals(shape, chunk.rng) / math.sqrt(self.size),
        )


Columns = Eigenvectors | AllColumns | ScaledColumns | RandomColumns


def scale_columns(scales: FloatArray) -> Columns:
    if (scales == 1).all():
        return AllColumns(len(scales))
    return ScaledColumns(int(np.count_nonzero(scales)), scales.tobytes(), scales)


def design_of(X: FloatArray, columns: Columns, chunk: Chunk) -> FloatArray:
    """The rows `X` as a fit sees them."""
    if isinstance(columns, RandomColumns):
        return np.asarray(X @ columns.matrix(chunk).mT)
    return columns.project(X)


def coefficients_of(fitted: FloatArray, columns: Columns, chunk: Chunk) -> FloatArray:
    """The estimates whose weights on the columns are `fitted`."""
    if isinstance(columns, RandomColumns):
        return np.asarray(np.vecmat(fitted, columns.matrix(chunk)))
    return columns.embed(fitted)
