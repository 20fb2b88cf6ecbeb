"""Labelled rows that measure one sample. Held out apart, each would predict its twin and flatter the error."""

import math
from collections.abc import Iterator

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray

_MAX_NEIGHBOURS = 64  # so up to this many scans of a sample are found by their nearness alone
_WINDOW = 512  # rows compared at a time
_MIN_DISTINCT_LABELS = 12
_TIMES_CHANCE = 4
_MIN_SPECTRUM, _MAX_ROUGHNESS = (
    24,
    0.2,
)  # columns, and the mean squared step between them once standardised
_GAP_IF_EQUAL, _GAP_IF_UNEQUAL = (
    0.5,
    0.25,
)  # distance within a set over distance to the next row, by its labels


def find_repeats(X: FloatArray) -> IntArray | None:
    """Number the rows in order of appearance, giving copies of one measurement the same number.

    None if the columns take so few values that equal rows are expected by chance. New rows will then
    equal old ones too, so equality is no sign of a copy.
    """
    n = len(X)
    # Equal rows have equal sums, and sums are quick. Only rows that tie need a closer look.
    _, tie, tie_sizes = np.unique(X.sum(axis=1), return_inverse=True, return_counts=True)
    twin = np.arange(n)
    seen: dict[bytes, int] = {}
    for row in np.flatnonzero(tie_sizes[tie] > 1).tolist():
        twin[row] = seen.setdefault((X[row] + 0.0).tobytes(), row)  # adding 0 turns -0 into 0
    distinct, index = np.unique(twin, return_inverse=True)
    if len(distinct) == n:
        return index
    chance_pairs = math.comb(n if len(distinct) < 3 else len(distinct), 2) * 1.0
    for column in X.T:
        chance_pairs *= np.square(np.unique(column, return_counts=True)[1] / n).sum()
        if chance_pairs < 1:
            return index
    return None


def find_replicates(X: FloatArray, labels: FloatArray) -> IntArray:
    """Number the rows, giving near-copies the same number. `labels` has a column for each target.

    docs/uncertainty.md states the two rules. Only rows with similar labels can leak, so each row is
    compared with those next to it in the order of the labels, and the cost is linear in the rows.
    """
    samples: IntArray = np.arange(len(X))
    for features in likenesses(X) if len(X) >= 6 else []:
        samples = merge_groups(samples, _find_in(features, labels))
    return samples


def likenesses(X: FloatArray) -> Iterator[FloatArray]:
    """The forms in which scans of one sample are near each other: standardised and, for spectra, as shapes."""
    yield (standard := _standardised(X))
    if X.shape[1] >= _MIN_SPECTRUM and np.square(np.diff(standard[:100])).mean() < _MAX_ROUGHNESS:
        # Packing a sample again tilts, shifts and scales its spectrum, often by more than samples differ.
        trends = np.linalg.qr(np.vander(np.linspace(-1, 1, X.shape[1]), 2)).Q
        shapes = X - X @ trends @ trends.T
        yield _standardised(
            shapes / np.maximum(np.linalg.norm(shapes, axis=1, keepdims=True), 1e-300)
        )


def _standardised(X: FloatArray) -> FloatArray:
    spreads = X.std(axis=0)
    return np.asarray(
        (X - X.mean(axis=0)) / np.where(spreads > 1e-13 * np.abs(X[0]), spreads, np.inf)
    )


def _find_in(X: FloatArray, labels: FloatArray) -> IntArray:
    order = np.lexsort(labels.T[::-1])
    label_numbers = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    samples: IntArray = np.arange(len(X))
    for start in range(0, max(len(X) - _MAX_NEIGHBOURS, 1), _WINDOW - _MAX_NEIGHBOURS):
        window = order[start : start + _WINDOW]
        neighbours, distances = nearest(X[window])
        numbers = label_numbers[window]
        all_equal = np.logical_and.accumulate(numbers[neighbours] == numbers[:, None], axis=1)
        n_joined = np.maximum(
            _nearer_than_other_labels(numbers, all_equal),
            find_near_copies(distances, all_equal[:, :-1]),
        )
        rows, places = np.nonzero(np.arange(neighbours.shape[1]) < n_joined[:, None])
        samples = _link(samples, window[rows], window[neighbours[rows, places]])
    return samples


def nearest(X: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each row's nearest other rows, in order, and their distances. A sample has at most a third of the rows."""
    n_neighbours = max(min(_MAX_NEIGHBOURS, len(X) // 3), 1)
    gram = X @ X.T
    lengths = gram.diagonal()
    squares = lengths[:, None] + lengths - 2 * gram
    squares[squares < 1e-14 * lengths.max()] = 0  # rounding error
    np.fill_diagonal(squares, np.inf)
    neighbours = np.argpartition(squares, n_neighbours - 1)[:, :n_neighbours]
    neighbours = np.take_along_axis(
        neighbours, np.argsort(np.take_along_axis(squares, neighbours, axis=1)), axis=1
    )
    return neighbours, np.sqrt(np.take_along_axis(squares, neighbours, axis=1))


def _nearer_than_other_labels(label_numbers: IntArray, all_equal: BoolArray) -> IntArray:
    """How many of each row's nearest rows share its label, where that can be no coincidence."""
    n = len(label_numbers)
    _, index, counts = np.unique(label_numbers, return_inverse=True, return_counts=True)
    n_sharing = counts[index]
    is_rare = (n_sharing <= max(4, n / 10)) & (len(counts) >= min(_MIN_DISTINCT_LABELS, n / 4))
    n_equal = all_equal.sum(axis=1) * is_rare
    by_chance = (n_sharing[is_rare] - 1).sum() / (n - 1)
    return np.asarray(n_equal * (np.count_nonzero(n_equal) > _TIMES_CHANCE * by_chance))


def find_near_copies(distances: FloatArray, labels_are_equal: BoolArray | bool = False) -> IntArray:
    """How many of each row's nearest rows come before a wide gap, if many rows have such a gap."""
    limits = np.where(labels_are_equal, _GAP_IF_EQUAL, _GAP_IF_UNEQUAL) * distances[:, 1:]
    # Rows at no distance are for `find_repeats` to judge.
    is_gap = (distances[:, :-1] < limits) & (distances[:, :-1] > 0)
    n_before = count_before_gap(is_gap)
    return np.asarray(n_before * (np.count_nonzero(n_before) > len(distances) / 2))


def count_before_gap(is_gap: BoolArray) -> IntArray:
    """How many of each row's neighbours come before its last gap. `is_gap` marks those that one follows."""
    return np.asarray((is_gap * np.arange(1, is_gap.shape[1] + 1)).max(axis=1, initial=0))


def merge_groups(first: IntArray, second: IntArray) -> IntArray:
    """Number the rows so that two which share a group in either numbering share one in the result."""
    _, leaders, index = np.unique(second, return_index=True, return_inverse=True)
    return _link(first, np.arange(len(first)), leaders[index])


def _link(groups: IntArray, rows: IntArray, partners: IntArray) -> IntArray:
    """`groups`, renumbered from 0, once each of `rows` has joined its partner's group."""
    from scipy.sparse import coo_array, csgraph

    size = int(groups.max()) + 1
    links = coo_array((np.ones(len(rows)), (groups[rows], groups[partners])), shape=(size, size))
    return np.unique(
        csgraph.connected_components(links, directed=False)[1][groups], return_inverse=True
    )[1]
