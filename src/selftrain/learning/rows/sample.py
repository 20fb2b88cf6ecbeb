"""A bounded sample of rows that pass by once."""

from collections.abc import Iterable, Iterator

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.rows.pool import Block, dense, split_rows


class Sample:
    """Keeps up to `size` rows, in order. Which ones depends on their positions alone, and not on the blocks."""

    def __init__(self, size: int, n_features: int) -> None:
        self.n_seen = 0
        self._size = size
        self._rng = np.random.default_rng(
            0
        )  # an even stride could fall in step with a pattern in the rows
        self._rows, self._keys = [np.zeros((0, n_features))], np.zeros(0)
        self._highest_key = 1.0

    def add(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            for part in split_rows(block):
                keys = self._rng.random(part.shape[0])
                kept = np.flatnonzero(keys <= self._highest_key)
                self._rows.append(dense(part[kept]))
                self._keys = np.append(self._keys, keys[kept])
                self.n_seen += part.shape[0]
                if len(self._keys) > 1.5 * self._size:
                    self._thin()

    def watch(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Pass the blocks on, sampling them on the way."""
        for block in blocks:
            self.add([block])
            yield block

    @property
    def rows(self) -> FloatArray:
        self._thin()
        return self._rows[0]

    def _thin(self) -> None:
        rows = self._rows[0] if len(self._rows) == 1 else np.concatenate(self._rows)
        if len(rows) > self._size:
            kept = np.sort(np.argsort(self._keys)[: self._size])
            rows, self._keys = rows[kept], self._keys[kept]
            self._highest_key = self._keys.max()
        self._rows = [rows]
