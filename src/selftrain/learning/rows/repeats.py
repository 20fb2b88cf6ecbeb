"""Rows that are exact copies of each other, and the numbering of groups of rows."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from selftrain.checks import BoolArray, FloatArray, IntArray

_WIDTH = 64  # Columns compared at a time. So many tell most rows apart, and fit in the cache.


def find_repeats(X: FloatArray, X_index: IntArray) -> IntArray | None:
    """Number the rows ``X[X_index]`` in order of appearance, giving copies the same number.

    None if the columns take so few values that equal rows are expected by chance. New rows will
    then equal old ones too, so equality is no sign of a copy.
    """
    # Equal rows have equal sums, and sums are quick. Only rows that tie need a closer look.
    _, tie, tie_sizes = np.unique(X.sum(axis=1), return_inverse=True, return_counts=True)
    twin = np.arange(len(X))
    seen: dict[bytes, int] = {}
    for row in np.flatnonzero(tie_sizes[tie] > 1).tolist():
        twin[row] = seen.setdefault((X[row] + 0.0).tobytes(), row)  # Adding 0 turns -0 into 0.
    index, distinct = pd.factorize(twin[X_index])
    if len(distinct) == len(index):
        return index
    chance_pairs = float(math.comb(len(index) if len(distinct) < 3 else len(distinct), 2))
    for column in X.T:
        counts = np.unique(column[X_index], return_counts=True)[1]
        chance_pairs *= np.square(counts / len(index)).sum()
        if chance_pairs < 1:
            return index
    return None


def find_records(X: NDArray[Any], rows: IntArray, ignored: list[int]) -> IntArray:
    """Number some `rows` of `X` in order, giving one number to those equal but for some columns.

    It copies no more than a few columns, so that forty records of each line need not be held as
    forty rows. It may miss copies, which `find_repeats` then finds.
    """
    is_ignored = np.isin(np.arange(X.shape[1]), ignored)
    if is_ignored.all() or X.itemsize > 8:
        return np.arange(len(rows))
    bits = X.view(f"u{X.itemsize}")  # So NaN equals NaN.
    compared = np.flatnonzero(~is_ignored)
    probes = bits[:, compared[:: 1 + len(compared) // _WIDTH]][rows]
    guess = pd.factorize(np.array([probe.tobytes() for probe in probes], dtype=object))[0]
    if guess.max() + 1 == len(rows):
        return guess
    leaders = rows[first_of_each(guess)]
    is_copy = np.ones(len(rows), dtype=bool)
    for start in range(0, X.shape[1], _WIDTH):
        part = slice(start, start + _WIDTH)
        is_copy &= _are_equal(bits[:, part], rows, leaders, guess, is_ignored[part])
    return pd.factorize(np.where(is_copy, guess, len(rows) + np.arange(len(rows))))[0]


def _are_equal(
    block: NDArray[Any], rows: IntArray, leaders: IntArray, guess: IntArray, is_ignored: BoolArray
) -> BoolArray:
    """Whether each row equals its leader. Rows are gathered along the way that they are stored."""
    axis = 1 if block.strides[0] < block.strides[1] else 0
    stored = block.T if axis else block
    own = stored if len(rows) == len(block) else stored.take(rows, axis)
    differs = own != (block[leaders].T if axis else block[leaders]).take(guess, axis)
    differs = differs.T if axis else differs
    differs[:, is_ignored] = False
    return np.asarray(~differs.any(axis=1))


def first_of_each(index: IntArray) -> IntArray:
    """The first row that has each number."""
    return np.unique(index, return_index=True)[1]


def merge_groups(first: IntArray, second: IntArray) -> IntArray:
    """Number the rows so that two which share a group in either numbering share one."""
    _, leaders, index = np.unique(second, return_index=True, return_inverse=True)
    return link(first, np.arange(len(first)), leaders[index])


def link(groups: IntArray, rows: IntArray, partners: IntArray) -> IntArray:
    """`groups`, renumbered from 0, once each of `rows` has joined its partner's group."""
    if (groups[rows] != groups[partners]).any():
        from scipy.sparse import coo_array, csgraph

        size = int(groups.max()) + 1
        links = coo_array((np.ones(len(rows)), (groups[rows], groups[partners])), (size, size))
        groups = csgraph.connected_components(links, directed=False)[1][groups]
    return np.unique(groups, return_inverse=True)[1]
