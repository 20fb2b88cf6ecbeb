"""Which rows must be held out together."""

import re
from collections import Counter

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.rows.replicates import merge_groups
from selftrain.tables.columns import labels_agree
from selftrain.tables.join import id_key
from selftrain.tables.names import list_some

_SCAN_SUFFIX = re.compile(
    r"([ _.#-]+[a-z]{0,5} ?\d{1,2}|(?<=\d)[ _.-]?[a-z])(\.[a-z]+)?$", re.IGNORECASE
)


def find_groups(
    named: list[str] | None,
    ids: dict[int, list[str]],
    chosen: int | None,
    y: FloatArray,
    notes: list[str],
) -> IntArray | None:
    """Rows that share a sample's ID, or a value of the column that the user `named`, get one number.

    `ids` has the text of each ID column, and `chosen` is the one that --id or a join singled out.
    """
    labelled = ~np.isnan(y)
    samples = _repeated_samples(ids, chosen, y) or _numbered_scans(ids, y)
    for texts in samples:
        counts = Counter(map(id_key, texts))
        repeated = dict.fromkeys(text for text in texts if text and counts[id_key(text)] > 1)
        notes.append(
            f"{len(repeated):,} repeated ID(s) are held out together: {list_some(repeated)}."
        )
    if named is None:
        return _merge(samples) if samples else None

    # An unlabelled row is never held out, so it must not tie two groups together.
    named = [text if is_labelled else "" for text, is_labelled in zip(named, labelled, strict=True)]
    groups = _merge([named, *samples])
    n_named, n_merged = len(set(_merge([named])[labelled])), len(set(groups[labelled]))
    if n_merged < min(n_named, 3):
        notes.append(
            "The --groups share their samples, so none can be held out alone. Samples are held out instead."
        )
        return _merge(samples)
    if n_merged < n_named:
        notes.append(
            f"Groups that share a sample are held out together, which leaves {n_merged:,} of {n_named:,}."
        )
    return groups


def _repeated_samples(
    ids: dict[int, list[str]], chosen: int | None, y: FloatArray
) -> list[list[str]]:
    """The ID columns whose repeats are one sample, and not, say, the first scan of every sample."""
    keys = {column: list(map(id_key, texts)) for column, texts in ids.items()}
    repeating = {column: each for column, each in keys.items() if _repeats(each)}
    columns = [
        column
        for column in repeating
        if column == chosen or labels_agree(keys[column], y, tolerance=0.05)
    ]
    if chosen is None and not columns:
        labelled = {
            column: np.compress(~np.isnan(y), each).tolist() for column, each in repeating.items()
        }
        # The labelled rows decide, unless none of them repeats.
        repeating = {
            column: each for column, each in labelled.items() if _repeats(each)
        } or repeating
        counts = {column: Counter(filter(None, each)) for column, each in repeating.items()}
        many = [
            column
            for column, each in counts.items()
            if len(each) >= max(3, min(each.total() ** 0.5, 10))
        ]
        columns = sorted(many, key=lambda column: -len(counts[column]))[:1]
    return [ids[column] for column in columns]


def _numbered_scans(ids: dict[int, list[str]], y: FloatArray) -> list[list[str]]:
    """S1_1 and S1_2, or S1a and S1b, are scans of S1 if such rows share their labels."""
    stems = ([_SCAN_SUFFIX.sub("", text) for text in texts] for texts in ids.values())
    return [texts for texts in stems if labels_agree(texts, y, tolerance=0.05)]


def _repeats(keys: list[str]) -> bool:
    return len(set(keys) - {""}) < sum(map(bool, keys))


def _merge(columns: list[list[str]]) -> IntArray:
    """Link each row to the first with its value in any column. A gap stands alone."""
    groups: IntArray = np.arange(len(columns[0]))
    for texts in columns:
        first: dict[str, int] = {}
        firsts = [
            first.setdefault(id_key(text), row) if text else row for row, text in enumerate(texts)
        ]
        groups = merge_groups(groups, np.array(firsts))
    return groups
