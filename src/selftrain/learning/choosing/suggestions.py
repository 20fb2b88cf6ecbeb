"""Choosing rows to label, a shortlist at a time. docs/suggest.md gives the method."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.choosing.design import Uncertainty
from selftrain.learning.choosing.screening import find_failed, separations
from selftrain.learning.rows.columns import learn_columns
from selftrain.learning.rows.encoder import learn_encoder
from selftrain.learning.rows.molecules import Molecules, MoleculeSketch
from selftrain.learning.rows.pool import block_rows, dense, split_rows
from selftrain.learning.rows.recipes import Recipe

_CANDIDATES = 1000  # Rows compared at a time. The best of a larger pool are hardly better.
_PICKS = 200  # Taking more from them would leave too little to choose among.
_MAX_PART_ROWS = 20_000  # Enough to repay the checks of each part, in little memory.


@dataclass(frozen=True, eq=False)
class Candidates:
    """All rows, labelled or not. Those of one sample share a number in `samples`."""

    table: Any
    samples: IntArray
    covariates: list[int]
    recipes: dict[int, Recipe]

    def take(self, rows: IntArray) -> Any:
        return self.table.iloc[rows] if isinstance(self.table, pd.DataFrame) else self.table[rows]

    def parts(self, rows: IntArray) -> Iterator[Any]:
        """The same as `take`, in parts of a bounded size."""
        step = min(block_rows(self.table.shape[1]), _MAX_PART_ROWS)
        return (self.take(rows[start : start + step]) for start in range(0, len(rows), step))

    def sketcher(self, sample: IntArray) -> Callable[[IntArray], Iterator[FloatArray]]:
        """A function that gives blocks of rows as finite numbers, as quickly as can be."""
        table = self.take(sample)
        recipes: dict[int, Any] = {
            position: MoleculeSketch() if isinstance(recipe, Molecules) else recipe
            for position, recipe in self.recipes.items()
        }
        columns = learn_columns(table, np.ones(len(sample), dtype=bool), recipes)
        numbers = dense(columns.to_numbers(table))
        encoder = learn_encoder(columns, numbers, numbers[:0])
        return lambda rows: (
            encoder.encode(dense(block)).values
            for part in self.parts(rows)
            for block in split_rows(columns.to_numbers(part))
        )

    def encode(self, rows: IntArray) -> tuple[FloatArray, BoolArray]:
        """Some rows as finite numbers, and which of them are not worth a label."""
        table = self.take(rows)
        columns = learn_columns(table, np.ones(len(rows), dtype=bool), self.recipes)
        numbers = dense(columns.to_numbers(table))
        # A covariate, such as the plate, may be known only once a row has been measured.
        lacking = [at for at in self.covariates if np.isnan(numbers[:, at]).any()]
        is_unreadable = np.isnan(numbers[:, [span.start for span in columns.spans.values()]])
        is_readable = np.asarray(~is_unreadable.any(axis=1))
        if not is_readable.any():
            return numbers, ~is_readable
        encoded = learn_encoder(columns, numbers[is_readable], numbers[:0], lacking).encode(numbers)
        if self.recipes:  # An unusual molecule or sequence is no failed measurement.
            return encoded.values, ~is_readable
        return encoded.values, find_failed(np.delete(numbers, lacking, axis=1), encoded)


class Strategy(Protocol):
    """What to look for among the rows that wait."""

    @property
    def n_known(self) -> int:
        """How many labelled or chosen rows a shortlist is compared with."""

    @property
    def n_picks(self) -> int:
        """The most rows to take from one shortlist."""

    def shortlist(self, n_waiting: int) -> IntArray:
        """The places in the queue of the rows to compare next."""

    def requeue(self, waiting: IntArray, listed: IntArray, is_left: BoolArray) -> IntArray:
        """The queue afterwards. `is_left` says which listed rows could still be chosen."""

    def scorer(self, rows: IntArray, uncertainty: Uncertainty) -> Callable[[IntArray], FloatArray]:
        """A function that scores the rows, given their separations from the known ones."""


class Informative:
    """The strategy that takes the rows whose labels would teach most about all the rows."""

    @property
    def n_known(self) -> int:
        return _CANDIDATES

    @property
    def n_picks(self) -> int:
        return _PICKS

    def shortlist(self, n_waiting: int) -> IntArray:
        return np.arange(min(n_waiting, _CANDIDATES))

    def requeue(self, waiting: IntArray, listed: IntArray, is_left: BoolArray) -> IntArray:
        return np.append(waiting[len(listed) :], waiting[listed[is_left]])

    def scorer(self, rows: IntArray, uncertainty: Uncertainty) -> Callable[[IntArray], FloatArray]:
        # A neighbour of a known row may be its replicate, so it waits until no row is farther.
        return lambda apart: np.where(apart == apart.max(), uncertainty.gains(), -np.inf)


def choose_rows(
    candidates: Candidates, labelled: IntArray, waiting: IntArray, n_rows: int, strategy: Strategy
) -> IntArray:
    """Up to `n_rows` of the `waiting` rows, best first. Earlier rows are looked at sooner."""
    samples, chosen = candidates.samples, waiting[:0]
    while len(chosen) < n_rows:
        known = np.concatenate([chosen[::-1], labelled])
        waiting = waiting[~np.isin(samples[waiting], samples[known])]
        if not len(waiting):
            warnings.warn(
                f"Only {len(chosen):,} of the {n_rows:,} rows could be chosen. The others are "
                "replicates of labelled or chosen rows, cannot be read, or look like failed "
                "measurements.",
                stacklevel=4,
            )
            break
        listed = strategy.shortlist(len(waiting))
        n_picks = min(n_rows - len(chosen), strategy.n_picks)
        picks, left = _choose(
            candidates, known[: strategy.n_known], waiting[listed], n_picks, strategy
        )
        chosen = np.append(chosen, picks)
        waiting = strategy.requeue(waiting, listed, np.isin(waiting[listed], left))
    return chosen


def _choose(
    candidates: Candidates, known: IntArray, listed: IntArray, n_picks: int, strategy: Strategy
) -> tuple[IntArray, IntArray]:
    """The `listed` rows that are picked, and those that still could be."""
    rows = np.concatenate([known, listed])
    X, is_failed = candidates.encode(rows)
    X, rows = X[~is_failed], rows[~is_failed]
    is_known, samples = np.isin(rows, known), candidates.samples[rows]
    if is_known.all():
        return rows[:0], rows[:0]
    apart = np.where(samples[:, None] == samples, 0, separations(X))
    from_known = apart[is_known].min(axis=0, initial=apart.max(initial=1))
    uncertainty = Uncertainty(X, is_known)
    score = strategy.scorer(rows, uncertainty)
    picks: list[int] = []
    while len(picks) < n_picks and from_known.any():
        scores = np.where(from_known > 0, score(from_known), -np.inf)
        # Rounding must not break a tie.
        pick = int(np.argmax(scores >= scores.max() - 1e-9 * abs(scores.max())))
        uncertainty.label(pick)
        from_known = np.minimum(from_known, apart[pick])
        picks.append(pick)
    return rows[picks], rows[from_known > 0]
