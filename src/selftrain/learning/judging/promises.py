"""Whether a model keeps, on new rows, the promise of its held-out error. See docs/report.md."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, fdtri, stdtrit

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.judging.covariates import Levels
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.judging.measures import Measures, Within, mean_and_error, measure
from selftrain.learning.rows.columns import as_level

# The chance that each test fails a kept promise. Together they make about one in 40. Higher ones
# would notice a drift from fewer new labels, but would raise more false alarms.
_ERROR_CHANCE, _BIAS_CHANCE, _COVERAGE_CHANCE = 0.015, 0.005, 0.005
# Many new rows can prove a fault that is too small to matter. A bias counts from this share of the
# errors' standard deviation, and a loss of coverage from this multiple of the misses allowed.
_LEAST_BIAS, _LEAST_MISSES = 0.25, 1.5
# The tails of the new errors can cut a group's worth to this. A lower limit would excuse more bad
# luck on skewed targets, but would let a gross failure on a few rows excuse itself.
_LEAST_WORTH = 0.25
# An offset is worth naming if it makes up this share of the squared error.
_LEAST_OFFSET_SHARE = 0.2


class Promise(NamedTuple):
    """The error that the fit expects of some rows, and how firmly it knows that."""

    mse: float
    standard_error: float
    n_groups: float  # the independent labels behind it
    bias: float = 0.0
    covariate: str | None = None  # whose levels set it


def promise_for(error: ErrorEstimate, levels: dict[str, Levels]) -> Promise:
    """Each row is promised the error of its own level, or the overall one if its level is new.

    Of several covariates, the one that gives the largest error decides.
    """
    bias = -float(error.residuals.mean())
    overall = Promise(error.mse, error.standard_error, error.n_groups, bias)
    promises = [_of_levels(error, name, levels[name], overall) for name in error.by_level]
    return max(promises, key=lambda promise: promise.mse, default=overall)


def _of_levels(error: ErrorEstimate, covariate: str, levels: Levels, overall: Promise) -> Promise:
    known = {as_level(name): each for name, each in error.by_level[covariate].items()}
    counts = dict(zip(levels.keys, levels.counts.tolist(), strict=True))
    parts = [(count, _of_level(known[key])) for key, count in counts.items() if key in known]
    if not parts:
        return overall
    parts.append((sum(count for key, count in counts.items() if key not in known), overall))
    shares = np.array([count for count, _ in parts]) / len(levels.numbers)
    mses, errors, sizes, biases = np.array([promise[:4] for _, promise in parts], dtype=float).T
    if not (mse := float(shares @ mses)):
        return overall
    # This is Satterthwaite's count. A sample may be in every level, so it cannot exceed the groups.
    n_groups = 1 / float(np.sum((shares * mses / mse) ** 2 / sizes))
    repeats = max(n_groups / overall.n_groups, 1)
    standard_error = math.hypot(*(shares * errors))
    if repeats > 1:
        standard_error = max(standard_error, overall.standard_error * mse / overall.mse)
    return Promise(mse, standard_error, n_groups / repeats, float(shares @ biases), covariate)


def _of_level(level: Measures) -> Promise:
    if math.isnan(level.standard_error):  # One group has no scatter, so a normal law stands in.
        return Promise(level.mse, math.sqrt(2) * level.mse, 1, level.bias)
    return Promise(level.mse, level.standard_error, level.n_rows, level.bias)


def compare_errors(found: Measures, n_groups: int, promise: Promise) -> str:
    """Whether the error is "above", "below" or "as promised", given that both are estimates.

    It is an F test. If either set of errors has heavy tails, a group is worth less than one degree
    of freedom in both, because a few dozen labels often miss a tail altogether.
    """
    of_new = max(_worth(found.mse, found.standard_error, n_groups), _LEAST_WORTH)
    worth = min(_worth(promise.mse, promise.standard_error, promise.n_groups), of_new)
    chances = [_ERROR_CHANCE, 1 - _ERROR_CHANCE]
    low, high = promise.mse * fdtri(worth * n_groups, worth * promise.n_groups, chances)
    return "above" if found.mse > high else "below" if found.mse < low else "as promised"


def _worth(mse: float, standard_error: float, n_groups: float) -> float:
    """The degrees of freedom of one group, which are 1 for normal errors."""
    return min(2 * (mse / standard_error) ** 2 / n_groups, 1.0) if standard_error > 0 else 1.0


def find_breaches(
    errors: FloatArray, groups: IntArray, covered: float, coverage: float, promise: Promise
) -> list[str]:
    """Which of "error", "bias" and "coverage" are worse than promised, beyond chance.

    `errors` are predictions less labels, and `covered` is the share that their intervals held.
    """
    n_groups, found = len(np.unique(groups)), measure(0 * errors, errors, groups)
    breaches = {
        "error": compare_errors(found, n_groups, promise) == "above",
        "bias": _is_biased(errors, groups, n_groups, promise),
        "coverage": _covers_too_few(covered, coverage, n_groups, promise),
    }
    return [name for name, is_breached in breaches.items() if is_breached]


def _is_biased(errors: FloatArray, groups: IntArray, n_groups: int, promise: Promise) -> bool:
    """A t test. The fit knew its own mean only so well, which leaves every model a small bias."""
    bias, standard_error = mean_and_error(errors, groups)
    size = min(abs(bias), abs(bias - promise.bias))
    spread = math.sqrt(standard_error**2 + promise.mse / promise.n_groups)
    n_free = max(min(n_groups, promise.n_groups) - 1, 1)
    is_clear = size > stdtrit(n_free, 1 - _BIAS_CHANCE / 2) * spread
    return bool(is_clear and size > _LEAST_BIAS * errors.std())


def _covers_too_few(covered: float, coverage: float, n_groups: int, promise: Promise) -> bool:
    """A beta-binomial test, as intervals that were set from few labels cover a random share."""
    if 1 - covered < _LEAST_MISSES * (1 - coverage):
        return False
    inside, outside = (promise.n_groups + 1) * np.array([coverage, 1 - coverage])
    held = np.arange(math.ceil(covered * n_groups - 1e-9) + 1)
    missed = n_groups - held
    log_ways = -math.log(n_groups + 1) - betaln(held + 1, missed + 1)
    log_chances = log_ways + betaln(held + inside, missed + outside) - betaln(inside, outside)
    return bool(np.exp(log_chances).sum() < _COVERAGE_CHANCE)


def measure_without_offsets(
    labels: FloatArray, predictions: FloatArray, groups: IntArray, within: Within
) -> Measures | None:
    """As if each level's mean error had been taken away. None if no error would be left."""
    n_free = len(labels) - 1 - within.rank
    if n_free < 1:
        return None
    found = measure(labels, labels + within(predictions - labels), groups, within)
    # The offsets were fitted to these very rows, which flatters what is left by this much.
    flattery = len(labels) / n_free
    return replace(found, mse=found.mse * flattery, standard_error=found.standard_error * flattery)


def has_offsets(model: Measures, without: Measures, n_groups: int, n_offsets: int) -> bool:
    """Whether offsets make up much of the error, by an F test."""
    n_free = min(model.n_rows - n_offsets, max(n_groups - 1, 1))
    if without.mse >= (1 - _LEAST_OFFSET_SHARE) * model.mse:
        return False
    explained = (model.mse - without.mse) * n_groups / n_offsets + without.mse
    return bool(explained > fdtri(n_offsets, n_free, 1 - 2 * _BIAS_CHANCE) * without.mse)
