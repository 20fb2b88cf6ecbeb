"""A fitted model for all its targets. The estimators and the model file share it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.judging.familiarity import Familiarity, Novelty
from selftrain.learning.judging.intervals import Calibration
from selftrain.learning.predictor import Predictor, Reference, mean, moments
from selftrain.learning.rows.encoder import encode
from selftrain.learning.rows.pool import Block, dense

_UNFAMILIAR_WIDTH = 1.5  # no held-out residual speaks for such a row, so its interval gets a margin
_BATCH_VALUES = 2**23
_MAX_BATCH_ROWS = 4096  # each is compared with every reference row


@dataclass(frozen=True, eq=False)
class Target:
    error: ErrorEstimate
    calibration: Calibration
    predictor: (
        Predictor | None
    )  # this and the next are None from a version 1 file, where every row has variance 1
    familiarity: Familiarity | None
    coef: FloatArray | None = None  # for a linear model, which predicts by these two alone
    intercept: float = 0.0


class Forecast(NamedTuple):
    """Each has shape (rows, targets)."""

    predictions: FloatArray
    variances: FloatArray
    is_unfamiliar: BoolArray


@dataclass(frozen=True, eq=False)
class Model:
    """It takes blocks of numbers from `Columns.to_numbers`, and gives results with a column for each target."""

    targets: list[Target]

    @property
    def is_linear(self) -> bool:
        return self.targets[0].coef is not None

    def predict(self, blocks: Iterable[Block]) -> FloatArray:
        return np.concatenate([self._predict(part) for part in _batches(blocks)])

    def forecast(self, blocks: Iterable[Block]) -> Forecast:
        parts = [self._forecast(part) for part in _batches(blocks)]
        return Forecast(*(np.concatenate(each) for each in zip(*parts, strict=True)))

    def intervals(self, forecast: Forecast, coverage: float) -> FloatArray:
        """Lower and upper ends, on a new last axis."""
        pairs = zip(self.targets, forecast.variances.T, strict=True)
        half_widths = np.column_stack(
            [target.calibration.half_widths(column, coverage) for target, column in pairs]
        )
        half_widths *= np.where(forecast.is_unfamiliar, _UNFAMILIAR_WIDTH, 1)
        return np.stack(
            [forecast.predictions - half_widths, forecast.predictions + half_widths], axis=-1
        )

    def _predict(self, X: FloatArray) -> FloatArray:
        if self.is_linear:
            return np.column_stack(
                [X @ np.asarray(target.coef) + target.intercept for target in self.targets]
            )
        predictions = np.empty((len(X), len(self.targets)))
        for reference, predictors in self._by_reference().items():
            predictions[:, list(predictors)] = mean(
                list(predictors.values()), encode(reference.encoder, X).values
            )
        return predictions

    def _forecast(self, X: FloatArray) -> Forecast:
        shape = len(X), len(self.targets)
        predictions, variances, is_unfamiliar = (
            np.empty(shape),
            np.ones(shape),
            np.zeros(shape, dtype=bool),
        )
        for reference, predictors in self._by_reference().items():
            rows, columns = encode(reference.encoder, X), list(predictors)
            predictions[:, columns], variances[:, columns] = moments(
                list(predictors.values()), rows
            )
            novelty = Novelty(reference).of(rows.values)
            for index in columns:
                if familiarity := self.targets[index].familiarity:
                    is_unfamiliar[:, index] = rows.is_strange | familiarity.is_beyond(
                        variances[:, index], novelty
                    )
        return Forecast(
            self._predict(X) if self.is_linear else predictions, variances, is_unfamiliar
        )

    def _by_reference(self) -> dict[Reference, dict[int, Predictor]]:
        sharing: dict[Reference, dict[int, Predictor]] = defaultdict(dict)
        for index, target in enumerate(self.targets):
            if target.predictor:
                sharing[target.predictor.reference][index] = target.predictor
        return sharing


def _batches(blocks: Iterable[Block]) -> Iterator[FloatArray]:
    """The rows, in batches that are small enough to hold and large enough to repay preparing the reference rows."""
    held: list[FloatArray] = []
    for block in blocks:
        size = min(max(_BATCH_VALUES // block.shape[1], 1), _MAX_BATCH_ROWS)
        for start in range(0, max(block.shape[0], 1), size):  # no rows give one empty batch
            part = dense(block[start : start + size])
            if sum(map(len, held)) + len(part) > size:
                yield np.concatenate(held)
                held = []
            held.append(part)
    yield np.concatenate(held)
