"""The checked arguments of one call to `fit`, and the pieces that each target takes from them."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cached_property
from itertools import chain, islice, tee
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, check_random_state, get_tags

from selftrain.checks import FloatArray, IntArray, check_floats, check_memory
from selftrain.estimators.blocks import (
    MoreRows,
    blocks,
    check_rows,
    is_dask,
    rebatch,
    shuffled_blocks,
    take_dense,
)
from selftrain.learning.data import Given
from selftrain.learning.fitting.rounds import Batch, student_batch
from selftrain.learning.rows.columns import Columns, as_pandas, column_names, find_categories
from selftrain.learning.rows.pool import Block, Pool
from selftrain.learning.rows.sample import Sample

MAX_LABEL = 1e150


def check_targets(y: Any, n_rows: int) -> FloatArray:
    """`y` as floats with one or two axes, where NaN marks a missing label."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = np.ma.filled(y.astype(float), np.nan) if np.ma.isMaskedArray(y) else y
    if isinstance(y, pd.Series | pd.DataFrame):
        y = y.to_numpy(dtype=object, na_value=np.nan)  # pd.NA among objects is no float
    targets: FloatArray = check_array(
        y, ensure_2d=False, dtype=np.float64, ensure_all_finite="allow-nan", input_name="y"
    )
    if len(targets) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows and y has {len(targets)}. Give y a NaN for each unlabelled row."
        )
    if (np.abs(targets) > MAX_LABEL).any():
        raise ValueError(
            f"y holds a value over {MAX_LABEL:g}, too large to square. Correct it, or change its units."
        )
    return targets


class Training:
    """Checking the arguments also records the columns on `estimator`, as scikit-learn's own checks do."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any, unlabelled: Any
    ) -> None:
        self._estimator = estimator
        X = as_pandas(X)
        categories = {}
        if column_names(X) and get_tags(estimator).input_tags.allow_nan:
            has_label = np.asarray(
                ~np.isnan(check_targets(y, len(X))).reshape(len(X), -1).all(axis=1)
            )
            categories = find_categories(X, has_label)
        self.columns = estimator._columns = Columns(column_names(X), categories)
        self._X = check_rows(estimator, X, reset=True)
        n_rows, self.n_features = self._X.shape
        targets = check_targets(y, n_rows)
        self.single_target = targets.ndim == 1
        self._targets = targets.reshape(n_rows, -1).T
        self.n_targets = len(self._targets)
        self._missing = np.isnan(self._targets)
        if self._missing.all(axis=1).any():
            raise ValueError(
                "y has no labelled rows for a target. At least one entry must be a number, not NaN."
            )
        has_label = np.asarray(~self._missing.all(axis=0))
        self._weights = _check_weights(sample_weight, has_label)
        self._groups = None if groups is None else _number_groups(groups, has_label)
        self._known = ~self._missing & (self._weights > 0)
        if not self._known.any(axis=1).all():
            raise ValueError(
                "sample_weight is zero for all labelled rows. At least one weight must be positive."
            )
        self._more = MoreRows.check(estimator, unlabelled)

    def targets_by_rows(self) -> list[list[int]]:
        """The targets, in sets that are known in the same rows."""
        sets: dict[bytes, list[int]] = {}
        for target, missing in enumerate(self._missing):
            sets.setdefault(missing.tobytes(), []).append(target)
        return list(sets.values())

    def labelled(self, targets: list[int]) -> Given:
        known = self._known[targets[0]]
        groups = None if self._groups is None else self._groups[known]
        X = take_dense(self._estimator, self._X, known)
        return Given(X, self._targets[targets][:, known].T, self._weights[known], groups)

    def count_unlabelled(self, target: int) -> int | None:
        """None if some come from a stream."""
        return (
            None
            if self._more.n_rows is None
            else int(self._missing[target].sum()) + self._more.n_rows
        )

    def sample_more_rows(self, size: int) -> Sample:
        """Of the `unlabelled` argument. This spends a stream."""
        sample = Sample(size, self.n_features)
        sample.add(self._more.blocks(self._estimator))
        return sample

    def pool(self, left_out: list[int], size: int) -> tuple[Pool | None, Sample]:
        """All rows, less some columns, unless every one is labelled; and `sample_more_rows`, from the same pass."""
        sample = Sample(size, self.n_features)
        if self._more.n_rows == 0 and not self._missing.any():
            return None, sample
        used = np.asarray((self._known | self._missing).any(axis=0))
        origin = take_dense(self._estimator, self._X, np.arange(len(used)) == used.argmax())[0]
        source: Iterable[Block]
        source = chain(
            blocks(self._estimator, self._X, used), sample.watch(self._more.blocks(self._estimator))
        )
        if left_out:
            kept = np.delete(np.arange(self.n_features), left_out)
            origin, source = origin[kept], (block[:, kept] for block in source)
        borrowed = self._more.at_hand and not is_dask(self._X) and not left_out
        return Pool(source, origin, borrowed=borrowed), sample

    def unlabelled(self, target: int, more: Sample) -> Sample:
        """A sample of all the rows that lack this target, given one of the `unlabelled` argument."""
        sample = deepcopy(more)
        sample.add(blocks(self._estimator, self._X, self._missing[target]))
        return sample

    def batches(
        self, target: int, n_rounds: int, batch_size: int, sample: Sample | None = None
    ) -> Iterator[Batch]:
        """Up to `n_rounds` batches, from the unlabelled rows of X and then from the others. `sample` sees them."""
        estimator, more, missing = self._estimator, self._more, self._missing[target]
        check_memory(
            5 * batch_size * self.n_features, f"A batch of {batch_size:,} rows", "Lower batch_size."
        )
        own, others = blocks(estimator, self._X, missing), self._more_blocks[target]
        if estimator.shuffle:
            rng = np.random.default_rng(self._seed)
            if not is_dask(self._X):
                own = shuffled_blocks(self._X, missing, batch_size, rng)
            if more.at_hand and more.n_rows:
                others = shuffled_blocks(
                    more.source, np.ones(more.n_rows, dtype=bool), batch_size, rng
                )
        source = islice(rebatch(chain(own, others), batch_size), n_rounds)
        for X in sample.watch(source) if sample else source:
            yield student_batch(X, estimator.student_ridge, centre=estimator.fit_intercept)

    @cached_property
    def _seed(self) -> int:
        state = self._estimator.random_state
        if isinstance(state, np.random.Generator):
            return int(state.integers(2**31))
        return int(check_random_state(state).randint(2**31 - 1))

    @cached_property
    def _more_blocks(self) -> list[Iterator[Block]]:
        """A stream can be read only once, so with several targets the blocks that are read are kept."""
        if self._more.n_rows is None and self.n_targets > 1:
            return list(tee(self._more.blocks(self._estimator), self.n_targets))
        return [self._more.blocks(self._estimator) for _ in range(self.n_targets)]


def _check_weights(sample_weight: Any, has_label: Any) -> FloatArray:
    """Weights of unlabelled rows are never used, so they may be anything."""
    weights = np.ones(len(has_label))
    if sample_weight is not None:
        given = np.asarray(sample_weight, dtype=float)
        if given.shape not in ((), weights.shape):
            raise ValueError(
                f"sample_weight must have one entry for each of {len(weights)} rows; got {given.shape}."
            )
        weights[has_label] = check_floats(
            "sample_weight", (weights * given)[has_label], 1, nonnegative=True
        )
    return weights


def _number_groups(groups: Any, has_label: Any) -> IntArray:
    labels = np.asarray(groups, dtype=object)
    if labels.shape != has_label.shape:
        raise ValueError(
            f"groups must have one entry for each of {len(has_label)} rows; got shape {labels.shape}."
        )
    numbers = pd.factorize(labels)[0]
    if (numbers[has_label] < 0).any():
        raise ValueError(
            "groups is missing for a labelled row. Give each such row a group, if only its own."
        )
    return numbers
