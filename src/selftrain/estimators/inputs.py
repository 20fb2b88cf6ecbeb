"""The one way in for the arguments of `fit` and `predict`: each is checked, and made numbers."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from selftrain.checks import BoolArray, FloatArray, IntArray, check_floats
from selftrain.estimators.blocks import is_dask
from selftrain.learning.rows.columns import Columns, as_table, column_names
from selftrain.learning.rows.encoder import check_linear_values
from selftrain.learning.rows.pool import is_sparse
from selftrain.learning.rows.recipes import Expanded

# Sums of the squares of larger labels could overflow.
MAX_LABEL = 1e150


@dataclass(frozen=True, eq=False)
class Reader:
    """It turns rows with the columns of a fit into a checked matrix of numbers."""

    columns: Columns
    takes_gaps: bool
    covariates: list[int]  # These may have gaps in any case.

    def read(self, table: Any, min_rows: int = 1) -> Any:
        """`table` comes from `as_table`. A Dask array is checked later, as it is computed."""
        if is_dask(table):
            if table.ndim != 2:
                raise ValueError(f"X must have 2 axes; got shape {table.shape}.")
            table = table.compute_chunk_sizes() if np.isnan(table.shape).any() else table
            return table.rechunk({1: -1}).map_blocks(self._values, 0, meta=table._meta)
        if names := column_names(table):
            _check_order(names, self.columns.names or [])
        numbers = self.columns.to_numbers(table)
        if isinstance(numbers, Expanded):
            return replace(numbers, numbers=self._values(numbers.numbers, min_rows))
        return self._values(numbers, min_rows)

    def _values(self, X: Any, min_rows: int) -> Any:
        X = check_array(
            as_table(X),
            accept_sparse="csr",
            ensure_all_finite=False,
            ensure_min_samples=min_rows,
            input_name="X",
        )
        if not self.takes_gaps:
            check_linear_values(X, self.covariates)
        if is_sparse(X) and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X


def _check_order(names: list[str], fitted: list[str]) -> None:
    """scikit-learn compares only names that are text."""
    if names == fitted:
        return
    positions = {name: position for position, name in enumerate(fitted)}
    if moved := [name for at, name in enumerate(names) if positions.get(name, at) != at]:
        raise ValueError(
            f"The feature names must be in the same order as they were in fit, but {moved[0]!r} "
            "has moved. Select the columns in that order."
        )


def check_targets(y: Any, n_rows: int) -> FloatArray:
    """`y` as floats with one or two axes, where NaN marks a missing label."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = as_table(y)
    if isinstance(y, pd.Series | pd.DataFrame):
        y = y.to_numpy(dtype=object, na_value=np.nan)  # Among objects, pd.NA is no float.
    targets: FloatArray = check_array(
        y, ensure_2d=False, dtype=np.float64, ensure_all_finite="allow-nan", input_name="y"
    )
    if len(targets) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows and y has {len(targets)}. Give y a NaN for each unlabelled row."
        )
    if (np.abs(targets) > MAX_LABEL).any():
        raise ValueError(
            f"y holds a value over {MAX_LABEL:g}, too large to square. Correct it, or change its "
            "units."
        )
    return targets


def check_weights(sample_weight: Any, has_label: BoolArray) -> FloatArray:
    """Weights of unlabelled rows are never used, so they may be anything."""
    weights = np.ones(len(has_label))
    if sample_weight is not None:
        given = np.asarray(sample_weight, dtype=float)
        if given.shape not in ((), weights.shape):
            raise ValueError(
                f"sample_weight must have one entry for each of {len(weights)} rows; "
                f"got {given.shape}."
            )
        of_labelled = (weights * given)[has_label]
        weights[has_label] = check_floats("sample_weight", of_labelled, 1, nonnegative=True)
    return weights


def without_unreadable(weights: FloatArray, X: Any, has_label: BoolArray) -> FloatArray:
    """A labelled row whose molecule or sequence cannot be read teaches nothing, so it gets 0."""
    if not isinstance(X, Expanded):
        return weights
    labelled = np.flatnonzero(has_label)
    if len(rows := labelled[X[labelled].is_unreadable().any(axis=1)]):
        examples = [str(cells[rows[0]])[:60] for cells in X.cells]
        warnings.warn(
            f"{len(rows):,} labelled row(s) were left out, because a molecule or sequence in them "
            f"cannot be read. The first has {', '.join(map(repr, examples))}.",
            stacklevel=3,
        )
    return np.where(np.isin(np.arange(len(weights)), rows), 0, weights)


def number_groups(groups: Any, has_label: BoolArray) -> IntArray:
    labels = np.asarray(groups, dtype=object)
    if labels.shape != has_label.shape:
        raise ValueError(
            f"groups must have one entry for each of {len(has_label)} rows; "
            f"got shape {labels.shape}."
        )
    numbers = pd.factorize(labels)[0]
    if (numbers[has_label] < 0).any():
        raise ValueError(
            "groups is missing for a labelled row. Give each such row a group, if only its own."
        )
    return numbers
