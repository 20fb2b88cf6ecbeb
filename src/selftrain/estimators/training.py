"""The checked arguments of one call to `fit`, and the pieces that each target takes from them."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, tee
from typing import Any, NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray, check_memory
from selftrain.estimators.blocks import MoreRows, blocks, is_dask, rebatch, shuffled_blocks
from selftrain.learning.fitting.rounds import Batch, student_batch
from selftrain.learning.rows.columns import Columns
from selftrain.learning.rows.given import Given
from selftrain.learning.rows.pool import Block, Pool, dense
from selftrain.learning.rows.repeats import find_records, first_of_each
from selftrain.learning.rows.sample import Sample


class Batching(NamedTuple):
    """How the paper's rounds take the unlabelled rows."""

    n_rounds: int
    batch_size: int
    ridge: float
    centre: bool
    seed: int | None  # None takes the rows in order


@dataclass(frozen=True, eq=False)
class Training:
    columns: Columns
    covariates: list[int]
    X: Any
    labels: FloatArray  # (rows, targets)
    weights: FloatArray
    groups: IntArray | None
    more: MoreRows

    def __post_init__(self) -> None:
        if self._missing.all(axis=1).any():
            raise ValueError(
                "y has no labelled rows for a target. At least one entry must be a number, not NaN."
            )
        if not self._known.any(axis=1).all():
            raise ValueError(
                "sample_weight is zero for all labelled rows. At least one weight must be positive."
            )

    @property
    def n_features(self) -> int:
        return int(self.X.shape[1])

    @property
    def n_targets(self) -> int:
        return int(self.labels.shape[1])

    @cached_property
    def _missing(self) -> BoolArray:
        return np.asarray(np.isnan(self.labels.T))

    @cached_property
    def _known(self) -> BoolArray:
        return np.asarray(~self._missing & (self.weights > 0))

    def labelled_sets(self) -> Iterator[Given]:
        """The targets, in sets that are known in the same rows, from most labels to fewest."""
        sets: dict[bytes, list[int]] = {}
        for target in np.argsort(-self._known.sum(axis=1), kind="stable").tolist():
            sets.setdefault(self._missing[target].tobytes(), []).append(target)
        return map(self.labelled, sets.values())

    def labelled(self, targets: list[int]) -> Given:
        positions = np.flatnonzero(self._known[targets[0]])
        X, rows = self.X, positions
        if not isinstance(X, np.ndarray):
            X, rows = self._take(X, positions), np.arange(len(positions))
        X_index = (
            find_records(X, rows, self.covariates) if self.covariates else np.arange(len(rows))
        )
        return Given(
            targets=targets,
            columns=self.columns,
            covariates=self.covariates,
            positions=positions,
            X=self._take(X, rows[first_of_each(X_index)]),
            X_index=X_index,
            covariate_values=dense(X[rows[:, None], self.covariates]),
            all_labels=self.labels[positions],
            weights=self.weights[positions],
            groups=None if self.groups is None else self.groups[positions],
        )

    @staticmethod
    def _take(X: Any, rows: IntArray) -> FloatArray:
        """Some rows, in order, as one float64 matrix, which may be `X` itself."""
        n, p = len(rows), X.shape[1]
        remedy = "Use fewer labelled rows or features."
        check_memory(6 * n * p, f"Fitting {n:,} labelled rows of {p:,} features", remedy)
        if is_dask(X):
            wanted = np.isin(np.arange(X.shape[0]), rows)
            return np.concatenate([dense(block) for block in blocks(X, wanted)])
        return np.ascontiguousarray(dense(X if n == X.shape[0] else X[rows]))

    def count_unlabelled(self, target: int) -> int | None:
        """None if some come from a stream."""
        n_more = self.more.n_rows
        return None if n_more is None else int(self._missing[target].sum()) + n_more

    def sample_more_rows(self, size: int) -> Sample:
        """Of the `unlabelled` argument. This spends a stream."""
        sample = Sample(size, self.n_features)
        sample.add(self.more.blocks())
        return sample

    def pool(self, size: int) -> tuple[Pool | None, Sample]:
        """The features of all rows, unless every one is labelled, and `sample_more_rows`.

        Both come from one pass, as a stream allows no other.
        """
        sample = Sample(size, self.n_features)
        if self.more.n_rows == 0 and not self._missing.any():
            return None, sample
        used = np.asarray((self._known | self._missing).any(axis=0))
        origin = self._take(self.X, np.flatnonzero(used)[:1])[0]
        source: Iterable[Block] = chain(blocks(self.X, used), sample.watch(self.more.blocks()))
        if self.covariates:
            kept = np.delete(np.arange(self.n_features), self.covariates)
            origin, source = origin[kept], (block[:, kept] for block in source)
        borrowed = self.more.at_hand and not is_dask(self.X) and not self.covariates
        return Pool(source, origin, borrowed=borrowed), sample

    def unlabelled(self, target: int, more: Sample) -> Sample:
        """A sample of all the rows that lack this target, given one of `unlabelled`."""
        if not self._missing[target].any():
            return more
        sample = deepcopy(more)
        sample.add(blocks(self.X, self._missing[target]))
        return sample

    def batches(self, target: int, how: Batching, sample: Sample | None = None) -> Iterator[Batch]:
        """From the unlabelled rows of X, and then from the others. `sample` sees those used."""
        size, more, missing = how.batch_size, self.more, self._missing[target]
        check_memory(5 * size * self.n_features, f"A batch of {size:,} rows", "Lower batch_size.")
        own, others = blocks(self.X, missing), self._more_blocks[target]
        if how.seed is not None:
            rng = np.random.default_rng(how.seed)
            if not is_dask(self.X):
                own = shuffled_blocks(self.X, missing, size, rng)
            if more.at_hand and more.n_rows:
                others = shuffled_blocks(more.source, np.ones(more.n_rows, dtype=bool), size, rng)
        source = islice(rebatch(chain(own, others), size), how.n_rounds)
        for X in sample.watch(source) if sample else source:
            yield student_batch(X, how.ridge, centre=how.centre)

    @cached_property
    def _more_blocks(self) -> list[Iterator[Block]]:
        """A stream can be read only once, so with several targets the blocks read are kept."""
        if self.more.n_rows is None and self.n_targets > 1:
            return list(tee(self.more.blocks(), self.n_targets))
        return [self.more.blocks() for _ in range(self.n_targets)]
