"""Labels that look mistyped are fitted as their held-out predictions, so that they bend nothing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.fitting.stacking import Stack
from selftrain.learning.rows.labelled import Labelled

# A residual over this many scales is suspect. A lower limit catches smaller slips, but costs clean
# data the real labels in their tails. `make accuracy ONLY=typos` shows both sides.
_LIMIT = 8.0
# The limit grows by this many times the deviation that the model did predict. It is out of reach of
# all but gross slips if the labels' tail is this many times as long as their other side. Lower
# values would take the real tails of the benchmark's soil and protein sets for slips.
_AMPLIFIED, _LONG_TAIL = 6.0, 6.0
_PILE = 0.1  # A shorter tail is long too if this share of the labels sits on the other end.
_MAX_REFITS = 3  # A gross slip hides smaller ones until it is mended.
_MIN_GROUPS = 8  # With fewer, the scale itself is too uncertain.
_NORMAL_MEDIAN, _NORMAL_90TH = 0.674, 1.645  # of the size of a standard normal variable


class Mended(NamedTuple):
    rows: Labelled  # with the suspect labels replaced
    stacks: list[Stack]
    is_suspect: BoolArray  # for each given row


def mend(
    rows: Labelled,
    stacks: list[Stack],
    refit: Callable[[Labelled], list[Stack]],
    levels: list[IntArray],
) -> Mended:
    """The first of `stacks` judges. Each of `levels` numbers the given rows by one covariate."""
    labels, is_suspect = rows.given_y, np.zeros(len(rows.given_y), dtype=bool)
    for attempt in range(_MAX_REFITS if rows.n_groups >= _MIN_GROUPS else 0):
        predictions = stacks[0].held_out[rows.given_index]
        found = _find_suspects(labels, predictions, levels) & _can_be_judged(rows, levels)
        # The first replacements come from a model that the slips had bent, so they are made again.
        if not (found | is_suspect).any() or (attempt > 1 and np.array_equal(found, is_suspect)):
            break
        is_suspect, sound = found, labels[~found]
        replacements = np.clip(predictions, sound.min(), sound.max())
        rows = rows.with_labels(np.where(is_suspect, replacements, labels))
        stacks = refit(rows)
    return Mended(rows, stacks, is_suspect)


def _can_be_judged(rows: Labelled, levels: list[IntArray]) -> BoolArray:
    """A label that nearly alone fixes a covariate's effect cannot be checked against the others."""
    white = rows.white_covariates
    can: BoolArray = (np.vecdot(white, white) < 0.5)[rows.given_index]
    for numbers in levels:
        pairs = np.unique(numbers * rows.n_groups + rows.given_groups)
        can &= np.bincount(pairs // rows.n_groups)[numbers] >= 3  # groups at the row's level
    return can


def _find_suspects(
    labels: FloatArray, predictions: FloatArray, levels: list[IntArray]
) -> BoolArray:
    sizes = np.abs(labels - predictions)
    scales = np.full(len(sizes), np.quantile(sizes, 0.9, method="lower") / _NORMAL_90TH)
    if sizes.max() <= _LIMIT * scales[0]:
        return np.zeros(len(sizes), dtype=bool)
    # A site whose every label fits badly has a larger error of its own, and no slips.
    for numbers in levels:
        for level in np.unique(numbers[sizes > _LIMIT * scales]):
            own = numbers == level
            scales[own] = np.maximum(scales[own], np.median(sizes[own]) / _NORMAL_MEDIAN)
    ordered, n_outer = np.sort(labels), max(round(0.06 * len(labels)), 1)
    low, middle, high = ordered[[n_outer, len(labels) // 2, -1 - n_outer]]
    is_above = labels > predictions
    own_side = np.where(is_above, high - middle, middle - low)
    skew = own_side / np.maximum(high - low - own_side, 1e-9 * own_side + 1e-300)
    # In a long tail, a real extreme is mostly a row that the model saw was high, but not how high.
    seen = np.maximum(np.where(is_above, predictions - middle, middle - predictions), 0)
    limits = _LIMIT * scales + _AMPLIFIED * np.clip(skew - 1, 0, 1) * seen
    # Where most labels crowd at one end, a rare one far from it is what the user is looking for.
    at_lowest, at_highest = (float(np.mean(labels == end)) for end in ordered[[0, -1]])
    at_other_end = np.where(is_above, at_lowest, at_highest)
    is_long = (skew >= _LONG_TAIL) | ((skew >= 2) & (at_other_end >= _PILE))
    limits = np.where(is_long, np.maximum(limits, np.clip(skew, 30, 100) ** 2 * own_side), limits)
    # If the prediction is the wild one, the row's features are at fault, and not its label.
    is_wild = np.abs(predictions - np.clip(predictions, ordered[0], ordered[-1])) > sizes / 2
    # A value that many rows have, such as a class's number, is no slip of the finger.
    n_sharing = np.searchsorted(ordered, labels, "right") - np.searchsorted(ordered, labels)
    is_common = n_sharing > max(len(labels) / 8, 3)
    return np.asarray((sizes > np.maximum(limits, (high - low) / 3)) & ~is_wild & ~is_common)
