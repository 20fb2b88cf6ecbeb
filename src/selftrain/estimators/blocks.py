"""Rows from arrays, memory maps, sparse matrices, Dask arrays and streams, a block at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import validate_data

from selftrain.checks import BoolArray, FloatArray, check_memory
from selftrain.learning.rows.columns import Columns, as_pandas, column_names, is_dask_frame
from selftrain.learning.rows.encoder import check_linear_values
from selftrain.learning.rows.pool import Block, dense, is_sparse, split_rows


def is_dask(X: Any) -> bool:
    return hasattr(X, "numblocks")


def check_rows(estimator: Any, X: Any, *, reset: bool, min_rows: int = 1) -> Any:
    """Validate, converting only frames. A Dask array is checked later, as it is computed."""
    columns: Columns = estimator._columns
    X = as_pandas(X)
    if names := column_names(X):
        if any(isinstance(name, str) for name in X.columns):
            X = X.set_axis(names, axis=1)  # scikit-learn refuses names of mixed types
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        _check_order(names, columns.names or [])
        return _check_values(
            estimator, columns.to_numbers(X) if _takes_gaps(estimator) else X, min_rows
        )
    if is_dask(X):
        if X.ndim != 2:
            raise ValueError(f"X must have 2 axes; got shape {X.shape}.")
        X = X.compute_chunk_sizes() if np.isnan(X.shape).any() else X
        return validate_data(estimator, X.rechunk({1: -1}), reset=reset, skip_check_array=True)
    if columns.categories:
        X = columns.to_numbers(validate_data(estimator, X, reset=reset, skip_check_array=True))
        return _check_values(estimator, X, min_rows)
    return validate_data(
        estimator, _check_values(estimator, X, min_rows), reset=reset, skip_check_array=True
    )


def _takes_gaps(estimator: Any) -> bool:
    return bool(get_tags(estimator).input_tags.allow_nan)


def _check_values(estimator: Any, X: Any, min_rows: int) -> Any:
    finite = not _takes_gaps(estimator)
    X = check_array(
        X,
        accept_sparse="csr",
        ensure_all_finite=finite,
        ensure_min_samples=min_rows,
        estimator=estimator,
        input_name="X",
    )
    if finite:
        check_linear_values(X)
    if is_sparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _check_order(names: list[str], fitted: list[str]) -> None:
    """scikit-learn compares only names that are text."""
    positions = {name: position for position, name in enumerate(fitted)}
    if names != fitted and (
        moved := [name for at, name in enumerate(names) if positions.get(name, at) != at]
    ):
        raise ValueError(
            f"The feature names must be in the same order as they were in fit, but {moved[0]!r} has moved. "
            "Select the columns in that order."
        )


def blocks(estimator: Any, X: Any, wanted: BoolArray | None = None) -> Iterator[Block]:
    """The wanted rows of a checked matrix, in order. A block with no row left out is a view."""
    if wanted is not None and not wanted.any():
        return
    start = 0
    for stored in X.blocks.ravel() if is_dask(X) else [X]:
        if wanted is not None and not wanted[start : start + stored.shape[0]].any():
            start += stored.shape[0]
            continue
        if is_dask(stored):
            stored = _check_values(estimator, stored.compute(), 0)
        for block in [stored] if is_sparse(stored) else split_rows(stored):
            mask = None if wanted is None else wanted[start : start + block.shape[0]]
            start += block.shape[0]
            if mask is None or mask.all():
                yield block
            elif mask.any():
                yield block[np.flatnonzero(mask)]


def take_dense(estimator: Any, X: Any, wanted: BoolArray) -> FloatArray:
    """The wanted rows as one float64 matrix, which may be `X` itself."""
    n, p = int(wanted.sum()), X.shape[1]
    check_memory(
        6 * n * p,
        f"Fitting {n:,} labelled rows of {p:,} features",
        "Use fewer labelled rows or features.",
    )
    if is_dask(X):
        return np.concatenate([dense(block) for block in blocks(estimator, X, wanted)])
    return np.ascontiguousarray(dense(X if wanted.all() else X[np.flatnonzero(wanted)]))


@dataclass(frozen=True)
class MoreRows:
    """The `unlabelled` argument of `fit`: a matrix, or a stream of blocks."""

    source: Any
    n_rows: int | None  # None for a stream of unknown length

    @classmethod
    def check(cls, estimator: Any, unlabelled: Any) -> "MoreRows":
        if unlabelled is None:
            return cls((), 0)
        if is_dask_frame(unlabelled):
            return cls(_stream(estimator, unlabelled.partitions), None)
        unlabelled = as_pandas(unlabelled)
        is_nested_list = isinstance(unlabelled, list) and unlabelled and np.ndim(unlabelled[0]) == 1
        if (
            is_nested_list
            or is_sparse(unlabelled)
            or (hasattr(unlabelled, "__array__") and len(unlabelled.shape) == 2)
        ):
            matrix = check_rows(estimator, unlabelled, reset=False, min_rows=0)
            return cls(matrix, matrix.shape[0])
        if isinstance(unlabelled, str) or not (
            isinstance(unlabelled, Iterable) or hasattr(unlabelled, "ravel")
        ):
            raise ValueError(
                "unlabelled must be a matrix of rows, or an iterable of such matrices."
            )
        return cls(_stream(estimator, unlabelled), None)

    @property
    def at_hand(self) -> bool:
        """Whether rows can be read again, and in any order, at no cost."""
        return self.n_rows is not None and not is_dask(self.source)

    def blocks(self, estimator: Any) -> Iterator[Block]:
        return (
            blocks(estimator, self.source)
            if self.n_rows
            else iter(self.source if self.n_rows is None else ())
        )


def _stream(estimator: Any, batches: Iterable[Any]) -> Iterator[Block]:
    for batch in batches:
        rows = batch.compute() if hasattr(batch, "compute") else batch
        for block in blocks(estimator, check_rows(estimator, rows, reset=False, min_rows=0)):
            yield block.copy()  # the stream may reuse its buffer


def shuffled_blocks(
    X: Any, wanted: BoolArray, step: int, rng: np.random.Generator
) -> Iterator[Block]:
    order = rng.permutation(np.flatnonzero(wanted))
    return (X[order[start : start + step]] for start in range(0, len(order), step))


def rebatch(source: Iterable[Block], batch_size: int) -> Iterator[FloatArray]:
    """Dense batches of exactly `batch_size` rows. Rows that do not fill a last batch are left."""
    parts: list[FloatArray] = []
    missing = batch_size
    for block in source:
        start = 0
        while start < block.shape[0]:
            parts.append(dense(block[start : start + missing]))
            start, missing = start + len(parts[-1]), missing - len(parts[-1])
            if not missing:
                yield parts[0] if len(parts) == 1 else np.concatenate(parts)
                parts, missing = [], batch_size
