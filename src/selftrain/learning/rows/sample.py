"""A bounded sample of rows that pass by once."""

from collections.abc import Iterable, Iterator

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.rows.pool import Block, dense, split_rows


class Sample:
    """Keeps up to `size` rows, in order.

    Each row draws a random key, and those with the lowest keys stay. So which rows are kept
    depends on their positions alone, and not on the blocks that they came in.
    """

    def __init__(self, size: int, n_features: int) -> None:
        self.n_seen = 0
        self._size, self._n_features = size, n_features
        # An even stride could fall in step with a pattern in the rows.
        self._rng = np.random.default_rng(0)
        self._parts: list[tuple[FloatArray, Block]] = []  # keys, and rows in their own type
        self._n_kept, self._highest_key = 0, 1.0

    def add(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            for part in split_rows(block):
                keys = self._rng.random(part.shape[0])
                kept = np.flatnonzero(keys <= self._highest_key)
                self._parts.append((keys[kept], part[kept]))
                self.n_seen += part.shape[0]
                self._n_kept += len(kept)
                if self._n_kept > 1.25 * self._size:
                    self._thin()

    def watch(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Pass the blocks on, sampling them on the way."""
        for block in blocks:
            self.add([block])
            yield block

    def rows(self) -> FloatArray:
        """A new matrix of the rows."""
        self._thin()
        rows, start = np.empty((self._n_kept, self._n_features)), 0
        for keys, part in self._parts:
            rows[start : start + len(keys)] = dense(part)
            start += len(keys)
        return rows

    def _thin(self) -> None:
        if self._n_kept <= self._size:
            return
        all_keys = np.concatenate([keys for keys, _ in self._parts])
        self._highest_key = np.partition(all_keys, self._size - 1)[self._size - 1]
        for index, (keys, part) in enumerate(self._parts):  # in place, so as to free each in turn
            kept = np.flatnonzero(keys <= self._highest_key)
            self._parts[index] = keys[kept], part[kept]
        self._parts = [(keys, part) for keys, part in self._parts if len(keys)]
        self._n_kept = sum(len(keys) for keys, _ in self._parts)
