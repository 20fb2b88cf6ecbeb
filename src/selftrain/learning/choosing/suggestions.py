"""Which rows are most worth labelling. docs/suggest.md gives the method."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from selftrain.checks import BoolArray, FloatArray, IntArray, check_count
from selftrain.learning.choosing.design import Uncertainty
from selftrain.learning.choosing.screening import find_failed, separations
from selftrain.learning.rows.columns import Columns, as_table, find_categories
from selftrain.learning.rows.encoder import learn_encoder
from selftrain.learning.rows.pool import dense, is_sparse

MAX_ROWS = 10_000
_CANDIDATES = 1000  # rows compared at a time. The best of a larger pool are hardly better.
_PICKS = 200  # from them


def suggest_rows(
    X: ArrayLike, n_rows: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
) -> IntArray:
    """Choose the rows whose labels would most improve predictions for all the rows.

    The choice is deterministic. It leaves out failed scans, and replicates of labelled or chosen rows.

    Parameters
    ----------
    X
        All rows, labelled or not: an array, a memory map, a sparse matrix or a DataFrame. It may hold gaps,
        and a DataFrame may hold categories.
    n_rows
        How many to choose. If there are fewer distinct samples, those are returned with a warning.
    y
        Labels so far, with NaN where there is none. With several columns, a row needs all to count as labelled.
        Only which rows have labels matters, and not their values.
    groups
        Rows that share a value are one sample. Near-copies are recognised without it.

    Returns
    -------
    ndarray
        Positions of the rows, best first.

    Examples
    --------
    >>> import selftrain as st
    >>> table = st.example_table()
    >>> rows = st.suggest_rows(table.iloc[:, 2:], 5, table["sugar"])
    >>> table["sugar"].iloc[rows].isna().tolist()
    [True, True, True, True, True]
    """
    table = _check_table(X)
    n_rows = check_count("n_rows", n_rows, high=MAX_ROWS)
    is_labelled, samples = (
        _find_labelled(y, table.shape[0]),
        _number_samples(groups, table.shape[0]),
    )
    if n_rows > (n_unlabelled := int((~is_labelled).sum())):
        raise ValueError(
            f"{n_rows:,} rows were asked for, but only {n_unlabelled:,} lack a label. Ask for fewer."
        )

    order = np.random.default_rng(0).permutation(
        len(samples)
    )  # an even stride could fall in step with a pattern
    labelled, waiting, chosen = order[is_labelled[order]], order[~is_labelled[order]], order[:0]
    while len(chosen) < n_rows:
        known = np.concatenate([chosen[::-1], labelled])
        waiting = waiting[~np.isin(samples[waiting], samples[known])]
        if not len(waiting):
            warnings.warn(
                f"Only {len(chosen):,} of the {n_rows:,} rows could be chosen. The others are replicates of "
                "labelled or chosen rows, or look like failed measurements.",
                stacklevel=2,
            )
            break
        rows = np.concatenate([known[:_CANDIDATES], waiting[:_CANDIDATES]])
        values, is_failed = _encode(table, rows)
        rows, n_picks = rows[~is_failed], min(n_rows - len(chosen), _PICKS)
        picks, left = _choose(values[~is_failed], np.isin(rows, known), samples[rows], n_picks)
        chosen, waiting = (
            np.append(chosen, rows[picks]),
            np.append(waiting[_CANDIDATES:], rows[left]),
        )
    return chosen


def _check_table(X: Any) -> Any:
    table = as_table(X)
    if not isinstance(table, pd.DataFrame):
        table = table.tocsr() if is_sparse(table) else np.asarray(table)
    if table.ndim != 2 or not all(table.shape):
        raise ValueError(
            f"X must have a row for each sample and a column for each feature; got shape {table.shape}."
        )
    return table


def _find_labelled(y: Any, n: int) -> BoolArray:
    if y is None:
        return np.zeros(n, dtype=bool)
    is_missing = np.ma.filled(np.ma.asarray(pd.isna(y)), True)
    if is_missing.shape[:1] != (n,):
        raise ValueError(
            f"X has {n} rows and y has shape {is_missing.shape}. Give y a NaN for each unlabelled row."
        )
    return np.asarray(~is_missing.reshape(n, -1).any(axis=1))


def _number_samples(groups: Any, n: int) -> IntArray:
    if groups is None:
        return np.arange(n)
    if np.shape(groups) != (n,):
        raise ValueError(
            f"groups must have one entry for each of {n} rows; got shape {np.shape(groups)}."
        )
    numbers = pd.factorize(np.asarray(groups, dtype=object))[0]
    return np.where(
        numbers < 0, n + np.arange(n), numbers
    )  # a row with no group is a sample of its own


def _encode(table: Any, rows: IntArray) -> tuple[FloatArray, BoolArray]:
    """Some rows as finite numbers, and which of them look like failed measurements."""
    if isinstance(table, pd.DataFrame):
        columns = Columns(None, find_categories(table.iloc[rows], np.ones(len(rows), dtype=bool)))
        numbers = columns.to_numbers(table.iloc[rows])
    else:
        columns, numbers = Columns(None), dense(table[rows])
    encoded = learn_encoder(columns, numbers, numbers[:0]).encode(numbers)
    return encoded.values, find_failed(numbers, encoded)


def _choose(
    X: FloatArray, is_known: BoolArray, samples: IntArray, n_picks: int
) -> tuple[list[int], BoolArray]:
    """The rows picked, and which could still be."""
    picks: list[int] = []
    if is_known.all():
        return picks, ~is_known
    apart = separations(X) * (samples[:, None] != samples)
    from_chosen = apart[is_known].min(axis=0, initial=apart.max(initial=1))
    uncertainty = Uncertainty(X, is_known)
    while len(picks) < n_picks and from_chosen.any():
        # A neighbour of a chosen row may be its replicate, so it waits until no row is farther.
        gains = np.where(from_chosen == from_chosen.max(), uncertainty.gains(), -np.inf)
        pick = int(
            np.argmax(gains >= gains.max() - 1e-9 * abs(gains.max()))
        )  # rounding must not break a tie
        uncertainty.label(pick)
        from_chosen = np.minimum(from_chosen, apart[pick])
        picks.append(pick)
    return picks, np.asarray(from_chosen > 0)
