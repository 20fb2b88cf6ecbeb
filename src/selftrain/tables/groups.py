"""Which rows must be held out together."""

from collections.abc import Sequence
from functools import reduce
from itertools import filterfalse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.rows.repeats import merge_groups
from selftrain.tables.cells import as_codes, as_mask
from selftrain.tables.ids import labels_agree

_SCAN_SUFFIX = r"(?:[ _.#-]+[a-z]{0,5} ?\d{1,2}|(\d)[ _.-]?[a-z])(?:\.[a-z]+)?$"
# The share of the labels' variance that may lie within a sample. A higher one would admit sloppier
# replicates, but also a strong category.
_WITHIN_SAMPLES = 0.05
_N_SCREENED = 1000  # labelled rows that show whether scans are numbered


def find_groups(
    named: pa.Array | None,
    key: pa.Array | None,
    ids: Sequence[pa.Array],
    y: FloatArray,
    notes: list[str],
) -> IntArray | None:
    """Rows that share a sample's ID, or a value of the column that the user `named`, get a number.

    `key` is the ID that --id or a join singled out, and `ids` are the other IDs.
    """
    samples = _repeated_samples(key, ids, y) or _numbered_scans([key, *ids] if key else ids, y)
    if named is None:
        return _merge(samples) if samples else None
    # An unlabelled row is never held out, so it must not tie two groups together.
    labelled = ~np.isnan(y)
    codes = np.where(labelled, _codes(named), -1)
    groups = _merge([codes, *samples])
    n_named, n_merged = (len(np.unique(each[labelled])) for each in (_merge([codes]), groups))
    if n_merged < min(n_named, 3):
        notes.append("The --groups all share samples, so samples are held out in their place.")
        return _merge(samples)
    if n_merged < n_named:
        notes.append(f"Groups that share a sample were merged: {n_merged:,} of {n_named:,} remain.")
    return groups


def _codes(texts: pa.Array) -> IntArray:
    return as_codes(pc.ascii_lower(texts))


def _rise(texts: pa.Array) -> bool:
    """Whether IDs run as S9, S10, S11 do. Then none repeats, which is slower to find by hashing."""
    lowered = pc.ascii_lower(texts)
    steps = np.diff(pc.binary_length(lowered).fill_null(0))
    return bool(((steps > 0) | ((steps == 0) & as_mask(pc.less(lowered[:-1], lowered[1:])))).all())


def _repeats(codes: IntArray, among: BoolArray | bool = True) -> bool:
    return bool((np.bincount(codes[(codes >= 0) & among]) > 1).any())


def _repeated_samples(
    key: pa.Array | None, ids: Sequence[pa.Array], y: FloatArray
) -> list[IntArray]:
    """The IDs whose repeats are one sample, and not, say, the first scan of every sample."""
    repeating = list(filter(_repeats, map(_codes, filterfalse(_rise, ids))))
    samples = [codes for codes in repeating if labels_agree(codes, y, _WITHIN_SAMPLES)]
    if key is not None:
        return [*filter(_repeats, [_codes(key)]), *samples]
    if samples or not repeating:
        return samples
    # The finest ID is taken, if it leaves enough groups. The labelled rows decide, if any repeats.
    rows = ~np.isnan(y)
    rows |= not any(_repeats(codes, rows) for codes in repeating)
    repeating = [codes for codes in repeating if _repeats(codes, rows)]
    counts = [len(np.unique(codes[rows & (codes >= 0)])) for codes in repeating]
    is_enough = max(counts) >= max(3, min(rows.sum() ** 0.5, 10))
    return [repeating[np.argmax(counts)]] if is_enough else []


def _numbered_scans(ids: Sequence[pa.Array], y: FloatArray) -> list[IntArray]:
    """S1_1 and S1_2, or S1a and S1b, are scans of S1 if such rows share their labels."""

    def stems(texts: pa.Array) -> IntArray:
        return as_codes(pc.replace_substring_regex(pc.ascii_lower(texts), _SCAN_SUFFIX, r"\1"))

    rows = np.flatnonzero(~np.isnan(y))[:_N_SCREENED]
    return [
        stems(texts)
        for texts in ids
        if labels_agree(stems(texts.take(rows)), y[rows], _WITHIN_SAMPLES)
    ]


def _merge(columns: list[IntArray]) -> IntArray:
    """Rows that share a code in any column share a number. A gap stands alone."""
    rows = np.arange(len(columns[0]))
    return reduce(merge_groups, (np.where(codes < 0, -1 - rows, codes) for codes in columns), rows)
