"""What a model is good for: giving values, putting samples in order, or neither."""

import math

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.judging.measures import Measures

# Ranking is clear, or hinted at, if luck would do as well this seldom. Higher limits would
# recognise a weak model from fewer labels, but would praise more noise. The top tenth gets the
# benefit of more doubt, as it has few rows and they are the ones that users act on.
_CLEAR, _HINT, _HINT_OF_TOP = 0.005, 0.05, 0.1
# Many labels can prove a rank correlation that is too weak to use. This is the least that counts.
_LEAST_CORRELATION = 0.1
# Random tenths stand for luck. More or larger ones would cost time, and change few verdicts.
_N_DRAWS, _MAX_DRAWN = 1000, 500


def judge_ranking(measures: Measures, deviations: FloatArray, n_groups: int) -> str:
    """Whether the predictions put the labels in order: "clear", "hinted" or "none".

    `deviations` are the labels less their mean, or less that of their level. The top tenth counts
    too, as a rank correlation misses a model that finds a few good samples among many dead ones.
    """
    of_correlation = _chance_of_correlation(measures.rank_correlation, n_groups)
    if of_correlation <= _CLEAR:
        return "clear"
    of_top = _chance_of_top_gain(measures.top_gain, deviations, n_groups)
    if of_top <= _CLEAR:
        return "clear"
    return "hinted" if of_correlation <= _HINT or of_top <= _HINT_OF_TOP else "none"


def judge_skill(model: Measures, baseline: Measures, ranking: str) -> str:
    """One of "predicts", "ranks", "may rank" and "none"."""
    # A held-out mean does worse than the labels' own mean, so beating it alone is not enough.
    to_beat = min(baseline.rmse, math.sqrt(model.label_variance))
    if model.rmse + model.rmse_standard_error < to_beat:
        return "predicts"
    return {"clear": "ranks", "hinted": "may rank", "none": "none"}[ranking]


def top_multiple(measures: Measures, labels: FloatArray) -> float:
    """The top tenth's mean label over the mean of all. NaN unless the labels are amounts."""
    mean = float(labels.mean())
    return 1 + measures.top_gain / mean if labels.min() >= 0 and mean > 0 else math.nan


def _chance_of_correlation(correlation: float, n_groups: int) -> float:
    """By Fisher's transform, with each group as one observation."""
    if not correlation >= _LEAST_CORRELATION or n_groups < 5:
        return 1.0
    # A handful of rows can be in perfect order by luck, so a correlation of 1 is not certainty.
    score = math.atanh(min(correlation, 1 - 1 / n_groups)) * math.sqrt(n_groups - 3)
    return math.erfc(score / math.sqrt(2)) / 2


def _chance_of_top_gain(gain: float, deviations: FloatArray, n_groups: int) -> float:
    """How often a random tenth does as well. Labels can be too skewed for a normal law to say."""
    if not gain > 0:
        return 1.0
    rng, size = np.random.default_rng(0), min(math.ceil(n_groups / 10), _MAX_DRAWN)
    gains = np.array([rng.choice(deviations, size, replace=False) for _ in range(_N_DRAWS)])
    return float(np.mean(gains.mean(axis=1) >= gain * (1 - 1e-9)))
