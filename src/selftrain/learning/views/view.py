"""A view is a way to present the features, learnt without labels. Ridge on each is a new prior."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.cached import cached

LINEAR = ("linear",)
CURVED = ("smooth", "local")


class Step(Protocol):
    """A frozen dataclass of numbers and arrays. It maps rows to rows of the same length."""

    def __call__(self, X: FloatArray) -> FloatArray: ...


@dataclass(frozen=True, eq=False)
class Scale:
    """Multiplies each feature by its scale."""

    scales: FloatArray

    def __call__(self, X: FloatArray) -> FloatArray:
        return np.asarray(X * self.scales)


@dataclass(frozen=True, eq=False)
class Filter:
    """Multiplies each of some orthonormal directions by its gain.

    The directions are learnt from the pool, so each row of the pool has pulled them a little
    towards itself. `inflation` is the share of such a row's score that comes from that pull.
    """

    directions: FloatArray
    gains: FloatArray
    inflation: FloatArray

    def __call__(self, X: FloatArray) -> FloatArray:
        filtered: FloatArray = (X @ self.directions * (self.gains - 1)) @ self.directions.T
        filtered += X
        return filtered

    def own_effect(self, scores: FloatArray, slopes: FloatArray) -> FloatArray:
        """The part of a pool row's prediction that a new row would lack.

        `scores` are the filtered rows along the directions, and `slopes` are each fit's
        coefficients along them, with a column for each fit.
        """
        shares = self.inflation * (1 - self.gains**-2)
        return np.asarray(scores * shares @ slopes)


@dataclass(frozen=True, eq=False)
class View:
    """`steps` are applied in turn. Each of `kernels` then gives a member of the stack.

    The scales and filters at the end of `steps` are its *rescaling*, and the steps before them are
    its *transform*. Rescaling is linear and cheap, so views that differ in nothing else share one
    transformed copy of the rows.
    """

    name: str
    steps: tuple[Step, ...] = ()
    kernels: tuple[str, ...] = LINEAR

    @cached
    def transform(self) -> tuple[Step, ...]:
        steps = self.steps
        while steps and isinstance(steps[-1], Scale | Filter):
            steps = steps[:-1]
        return steps

    @property
    def filter(self) -> Filter | None:
        last = self.steps[-1] if self.steps else None
        return last if isinstance(last, Filter) else None

    def features(self, X: FloatArray) -> FloatArray:
        return apply(self.steps, X)

    def rescale(self, transformed: FloatArray) -> FloatArray:
        return apply(self.steps[len(self.transform) :], transformed)

    def pull_back(self, coef: FloatArray) -> FloatArray:
        """Coefficients on the transformed rows, from those on the rescaled ones.

        This is the transpose of `rescale`. A scale and a filter are each their own transpose.
        """
        return apply(self.steps[len(self.transform) :][::-1], coef)


RAW = View("raw")


def apply(steps: tuple[Step, ...], X: FloatArray) -> FloatArray:
    for step in steps:
        X = step(X)
    return X
