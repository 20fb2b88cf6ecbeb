"""The moments of a pool of rows, from one pass over its blocks."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from selftrain.checks import FloatArray, check_memory

Block: TypeAlias = Any  # rows of any numeric type, dense or CSR

_CHEAP_SCATTER = 2000  # up to this many features, forming p x p beats rereading the rows


def is_sparse(block: Block) -> bool:
    return sparse.issparse(block)


def block_rows(n_features: int) -> int:
    """Rows to handle at a time: about 8 MB, but enough for efficient products if rows are long."""
    return max(2**20 // max(n_features, 1), min(128, 2**24 // max(n_features, 1)), 1)


def dense(block: Block) -> FloatArray:
    return np.asarray(block.toarray() if is_sparse(block) else block, dtype=np.float64)


def split_rows(block: Block) -> Iterator[Block]:
    step = block_rows(block.shape[1])
    return (block[start : start + step] for start in range(0, block.shape[0], step))


def split_columns(X: FloatArray) -> list[slice]:
    """Runs of columns that are small enough to copy. There is at least one."""
    step = block_rows(max(len(X), 1))
    return [slice(start, start + step) for start in range(0, max(X.shape[1], 1), step)]


class Pool:
    """Keeps the rows while they are smaller than their p x p scatter matrix, and then only that.

    `borrowed` says that the blocks are views of the caller's array, which cost nothing to keep.
    """

    def __init__(self, blocks: Iterable[Block], origin: FloatArray, *, borrowed: bool) -> None:
        p = len(origin)
        self.n_rows = 0
        self.origin = origin  # a real row: sums about it stay accurate, and constant columns give 0
        self._sums = np.zeros((4, p))
        self._kept: list[Block] = []
        self._scatter: FloatArray | None = None
        stored = 0
        for block in blocks:
            self.n_rows += block.shape[0]
            self._add_powers(block)
            self._kept.append(block)
            stored += block.size
            if stored > p * p and (p <= _CHEAP_SCATTER or not borrowed):
                self._fold()

    @classmethod
    def of(cls, X: FloatArray) -> "Pool":
        return cls([X], X[0], borrowed=True)

    def _add_powers(self, block: Block) -> None:
        if is_sparse(block):
            p = block.shape[1]
            values = block.data - self.origin[block.indices]
            n_zeros = block.shape[0] - np.bincount(block.indices, minlength=p)
            powers, zero_powers = np.ones(len(values)), n_zeros.astype(float)
            for sums in self._sums:
                powers *= values
                zero_powers *= -self.origin
                sums += np.bincount(block.indices, powers, p) + zero_powers
            return
        for part in split_rows(block):
            values = part - self.origin
            squares = np.square(values)
            self._sums[:2] += values.sum(axis=0), squares.sum(axis=0)
            self._sums[2:] += (
                np.einsum("ij,ij->j", squares, values),
                np.einsum("ij,ij->j", squares, squares),
            )

    def _fold(self) -> None:
        p = len(self.origin)
        if self._scatter is None:
            check_memory(
                2 * p * p,
                f"The covariance of {p:,} features",
                "Pass a memory-mapped array, not a stream.",
            )
            self._scatter = np.zeros((p, p))
        for block in self._kept:
            for part in split_rows(block):
                values = dense(part) - self.origin
                self._scatter += values.T @ values
        self._kept.clear()

    @property
    def variances(self) -> FloatArray:
        first, second = self._sums[:2] / self.n_rows
        return np.asarray(np.maximum(second - first**2, 0))

    @property
    def fourth_moments(self) -> FloatArray:
        first, second, third, fourth = self._sums / self.n_rows
        central = fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4
        return np.asarray(np.maximum(central, self.variances**2))

    def multiply(self, vectors: FloatArray) -> FloatArray:
        """The pool's covariance times the columns of `vectors`."""
        offset = self._sums[0] / self.n_rows
        if self._scatter is not None:
            return np.asarray(
                self._scatter @ vectors / self.n_rows - np.outer(offset, offset @ vectors)
            )
        mean = self.origin + offset
        mean_scores = mean @ vectors
        total, score_sums = np.zeros(vectors.shape), np.zeros(vectors.shape[1])
        for block in self._kept:
            rows = block if is_sparse(block) else dense(block)
            scores = rows @ vectors - mean_scores
            total += rows.T @ scores
            score_sums += scores.sum(axis=0)
        return np.asarray((total - np.outer(mean, score_sums)) / self.n_rows)
