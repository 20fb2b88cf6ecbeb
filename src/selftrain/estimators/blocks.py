"""Rows from arrays, frames, sparse matrices, Dask arrays and streams, a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.rows.columns import as_table, is_dask_frame
from selftrain.learning.rows.pool import Block, dense, is_sparse, split_rows

# It validates rows against those of the fit, and returns them as a matrix of numbers.
Check: TypeAlias = Callable[[Any], Any]


def is_dask(X: Any) -> bool:
    return hasattr(X, "numblocks")


def blocks(X: Any, wanted: BoolArray | None = None) -> Iterator[Block]:
    """The wanted rows of a checked matrix, in order. A block with no row left out is a view."""
    if wanted is not None and not wanted.any():
        return
    start = 0
    for stored in X.blocks.ravel() if is_dask(X) else [X]:
        if wanted is not None and not wanted[start : start + stored.shape[0]].any():
            start += stored.shape[0]
            continue
        if is_dask(stored):
            stored = stored.compute()
        for block in [stored] if is_sparse(stored) else split_rows(stored):
            mask = None if wanted is None else wanted[start : start + block.shape[0]]
            start += block.shape[0]
            if mask is None or mask.all():
                yield block
            elif mask.any():
                yield block[np.flatnonzero(mask)]


@dataclass(frozen=True)
class MoreRows:
    """The `unlabelled` argument of `fit`: a checked matrix, or a stream of checked blocks."""

    source: Any
    n_rows: int | None  # None for a stream of unknown length

    @classmethod
    def of(cls, unlabelled: Any, check: Check) -> "MoreRows":
        if unlabelled is None:
            return cls((), 0)
        if is_dask_frame(unlabelled):
            return cls(_stream(unlabelled.partitions, check), None)
        unlabelled = as_table(unlabelled)
        is_array = hasattr(unlabelled, "__array__") and len(unlabelled.shape) == 2
        is_rows = isinstance(unlabelled, list) and unlabelled and np.ndim(unlabelled[0]) == 1
        if is_array or is_rows or is_sparse(unlabelled):
            matrix = check(unlabelled)
            return cls(matrix, matrix.shape[0])
        is_iterable = isinstance(unlabelled, Iterable) or hasattr(unlabelled, "ravel")
        if isinstance(unlabelled, str) or not is_iterable:
            raise ValueError(
                "unlabelled must be a matrix of rows, or an iterable of such matrices."
            )
        return cls(_stream(unlabelled, check), None)

    @property
    def at_hand(self) -> bool:
        """Whether rows can be read again, and in any order, at no cost."""
        return self.n_rows is not None and not is_dask(self.source)

    def blocks(self) -> Iterator[Block]:
        if self.n_rows is None:
            return (block for block in self.source)
        return blocks(self.source) if self.n_rows else iter(())


def _stream(batches: Iterable[Any], check: Check) -> Iterator[Block]:
    for batch in batches:
        for block in blocks(check(batch.compute() if hasattr(batch, "compute") else batch)):
            yield block.copy()  # The stream may reuse its buffer.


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
