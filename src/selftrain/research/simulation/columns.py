"""The columns that a fit sees: some of the features, rescaled, or random combinations of them all."""

import math
from dataclasses import dataclass, field

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.research.simulation.fit_sampler import Trials
from selftrain.research.simulation.normals import draw_normals


@dataclass(frozen=True)
class AllColumns:
    size: int

    def of(self, X: FloatArray, trials: Trials) -> FloatArray:
        return X

    def to_coef(self, fitted: FloatArray, trials: Trials) -> FloatArray:
        return fitted


@dataclass(frozen=True)
class ScaledColumns:
    """Features times `scales`, less those whose scale is 0. Equal scales compare equal, so fits share work."""

    size: int
    key: bytes
    scales: FloatArray = field(compare=False)

    @property
    def shown(self) -> BoolArray:
        return np.asarray(self.scales > 0)

    def of(self, X: FloatArray, trials: Trials) -> FloatArray:
        columns = X.compress(self.shown, axis=-1)
        columns *= self.scales[self.shown]
        return columns

    def to_coef(self, fitted: FloatArray, trials: Trials) -> FloatArray:
        coef = np.zeros((len(fitted), len(self.scales)))
        coef[:, self.shown] = fitted
        return np.asarray(coef * self.scales)


@dataclass(frozen=True)
class RandomColumns:
    size: int
    features: int  # their number in the graph
    n_inputs: int

    def of(self, X: FloatArray, trials: Trials) -> FloatArray:
        return np.asarray(X @ self._matrix(trials).mT)

    def to_coef(self, fitted: FloatArray, trials: Trials) -> FloatArray:
        return np.asarray(np.vecmat(fitted, self._matrix(trials)))

    def _matrix(self, trials: Trials) -> FloatArray:
        shape = trials.size, self.size, self.n_inputs
        return trials.once(
            ("features", self.features),
            lambda: draw_normals(shape, trials.rng) / math.sqrt(self.size),
        )


Columns = AllColumns | ScaledColumns | RandomColumns


def scale_columns(scales: FloatArray) -> Columns:
    if (scales == 1).all():
        return AllColumns(len(scales))
    return ScaledColumns(int(np.count_nonzero(scales)), scales.tobytes(), scales)
