"""A fitted model for all its targets. The estimators and the model file share it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.judging.familiarity import Familiarity
from selftrain.learning.judging.fingerprints import Fingerprints
from selftrain.learning.judging.intervals import Calibration
from selftrain.learning.predicting.kernel import KernelPredictor
from selftrain.learning.predicting.linear import LinearPredictor
from selftrain.learning.rows.pool import Block, dense

Predictor: TypeAlias = KernelPredictor | LinearPredictor

# No held-out residual speaks for an unfamiliar row, so its interval gets this margin. It is about
# what the benchmark's second instrument needs to reach 90%.
_UNFAMILIAR_WIDTH = 1.5
# Rows are predicted in batches. Small ones stay in the cache, but each rereads the reference rows.
_BATCH_VALUES, _MIN_BATCH_ROWS, _MAX_BATCH_ROWS = 2**19, 64, 2048


@dataclass(frozen=True, eq=False)
class Target:
    """How far to trust one target's predictions."""

    error: ErrorEstimate
    calibration: Calibration
    familiarity: Familiarity
    fingerprints: Fingerprints


class Forecast(NamedTuple):
    """Each has shape (rows, targets)."""

    predictions: FloatArray
    variances: FloatArray
    is_unfamiliar: BoolArray


@dataclass(frozen=True, eq=False)
class Model:
    """It takes blocks from `Columns.to_numbers`, and gives results with a column for each target.

    A predictor may use the predictions of those before it.
    """

    predictors: list[Predictor]
    bounds: FloatArray  # (targets, 2)
    targets: list[Target]
    # As in `Columns`. The last column of each marks the strings that have something new to the fit.
    spans: dict[int, range] = field(default_factory=dict)

    def predict(self, blocks: Iterable[Block]) -> FloatArray:
        return np.concatenate([self._predict(X) for X in _batches(blocks)])

    def forecast(self, blocks: Iterable[Block]) -> Forecast:
        parts = [self._forecast(X) for X in _batches(blocks)]
        return Forecast(*(np.concatenate(each) for each in zip(*parts, strict=True)))

    def stds(self, forecast: Forecast) -> FloatArray:
        """The standard deviation of each true value about its prediction, noise included."""
        spreads = [target.calibration.spread for target in self.targets]
        return np.asarray(_widths(forecast) * spreads)

    def intervals(self, forecast: Forecast, coverage: float) -> FloatArray:
        """Lower and upper ends, on a new last axis."""
        reaches = np.array([target.calibration.quantiles.at(coverage) for target in self.targets])
        is_finite = np.isfinite(reaches)
        distances = _widths(forecast)[..., None] * np.where(is_finite, reaches, 0)
        for index, target in enumerate(self.targets):
            tilts = target.calibration.profile.tilts(forecast.predictions[:, index])
            distances[:, index] *= tilts[:, None] ** [-1, 1]
        ends = forecast.predictions[..., None] + np.where(is_finite, distances, np.inf) * [-1, 1]
        return np.asarray(np.clip(ends, self.bounds[:, :1], self.bounds[:, 1:]))

    def _predict(self, X: FloatArray) -> FloatArray:
        predictions = np.zeros((len(X), len(self.bounds)))
        for predictor in self.predictors:
            own = predictor.targets
            predictions[:, own] = np.clip(predictor.mean(X, predictions), *self.bounds[own].T)
        predictions[self._is_unreadable(X)] = np.nan
        return predictions

    def _forecast(self, X: FloatArray) -> Forecast:
        predictions, variances = np.zeros((2, len(X), len(self.bounds)))
        is_unfamiliar = np.zeros(predictions.shape, dtype=bool)
        unknown = np.zeros(predictions.shape)  # the standard deviation that gaps alone cause
        for predictor in self.predictors:
            found = predictor.belief(X, predictions)
            for at, index in enumerate(predictor.targets):
                target, variance = self.targets[index], found.variance[:, at]
                predictions[:, index] = np.clip(found.mean[:, at], *self.bounds[index])
                is_unfamiliar[:, index] = found.is_strange | found.has_new_level
                is_unfamiliar[:, index] |= target.familiarity.is_beyond(variance, found.novelty)
                is_unfamiliar[:, index] |= target.familiarity.has_far_covariate(X)
                # A gap that moves a related trait moves this target too, perhaps the same way.
                unknown[:, index] = np.sqrt(found.of_guesses[:, at] + found.of_covariates[:, at])
                for trait, coef in predictor.trait_coef(at).items():
                    unknown[:, index] += abs(coef) * unknown[:, trait]
                more = np.maximum(unknown[:, index] ** 2 - found.of_guesses[:, at], 0)
                variance = target.calibration.variances(variance, predictions[:, index], X)
                variances[:, index] = variance + more / (target.calibration.spread or 1) ** 2
        is_unfamiliar[X[:, [span[-1] for span in self.spans.values()]].any(axis=1)] = True
        blank = self._is_unreadable(X)
        predictions[blank], variances[blank], is_unfamiliar[blank] = np.nan, np.nan, True
        return Forecast(predictions, variances, is_unfamiliar)

    def _is_unreadable(self, X: FloatArray) -> BoolArray:
        """Nothing is known of a molecule or sequence that cannot be read, so nothing is guessed."""
        return np.asarray(np.isnan(X[:, [span.start for span in self.spans.values()]]).any(axis=1))


def _widths(forecast: Forecast) -> FloatArray:
    return np.sqrt(forecast.variances) * np.where(forecast.is_unfamiliar, _UNFAMILIAR_WIDTH, 1)


def _batches(blocks: Iterable[Block]) -> Iterator[FloatArray]:
    """The rows, in batches of a convenient size whatever the blocks that they come in."""
    held: list[FloatArray] = []
    for block in blocks:
        size = min(max(_BATCH_VALUES // max(block.shape[1], 1), _MIN_BATCH_ROWS), _MAX_BATCH_ROWS)
        for start in range(0, max(block.shape[0], 1), size):  # No rows give one empty batch.
            part = dense(block[start : start + size])
            if sum(map(len, held)) + len(part) > size:
                yield _joined(held)
                held = []
            held.append(part)
    yield _joined(held)


def _joined(parts: list[FloatArray]) -> FloatArray:
    return np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(parts))
