"""Gaps, extreme values and categories turned into finite numbers. docs/columns.md gives the rules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.rows.columns import UNSEEN, Columns
from selftrain.learning.rows.pool import Block
from selftrain.learning.rows.spectrum import find_band

_FENCE = 50  # spreads from the median, beyond which a value is extreme
_MAX_SCORE = 30  # standard deviations beyond the ordinary range
_MAX_BRIDGED = 0.2  # of a spectrum
MAX_LINEAR_VALUE = 1e70  # its fourth power is finite
_GAP = -2  # the code of a missing category, which is a category like any other


class Encoded(NamedTuple):
    values: FloatArray
    guessed: BoolArray  # cells that stand in for a gap, an extreme value or an unseen category
    is_strange: BoolArray  # rows with an extreme value, an unseen category, or mostly gaps


@dataclass(frozen=True, eq=False)
class Numbers:
    """The treatment of the numeric columns that vary. Each array has an entry for each of `positions`."""

    positions: IntArray
    median: FloatArray
    spread: (
        FloatArray  # nine in ten of the values that differ from the median are within this of it
    )
    low: FloatArray  # the range and standard deviation of the values that are not extreme
    high: FloatArray
    std: FloatArray
    band_start: int  # the columns, among `positions`, that form a spectrum
    band_stop: int

    def encode(self, X: FloatArray) -> Encoded:
        values = X.take(self.positions, axis=1)
        gaps, extreme = np.isnan(values), _is_extreme(values, self.median, self.spread)
        if extreme.any():
            values = np.where(extreme, np.clip(values, self.low, self.high), values)
        # A column that was nearly constant would otherwise explode when standardised.
        np.clip(
            values, self.low - _MAX_SCORE * self.std, self.high + _MAX_SCORE * self.std, out=values
        )
        if gaps.any():
            self._bridge(values, gaps)
            values = np.where(gaps, self.median, values)
        return Encoded(
            values / _safe_unit(self.spread), gaps | extreme, np.asarray(extreme.any(axis=1))
        )

    def _bridge(self, values: FloatArray, gaps: BoolArray) -> None:
        """Fill short gaps in a spectrum from their neighbours, in place. A median there would be a spike."""
        band = slice(self.band_start, self.band_stop)
        median, std, n_gaps = self.median[band], self.std[band], gaps[:, band].sum(axis=1)
        places = np.arange(len(median))
        for row in np.flatnonzero((n_gaps > 0) & (n_gaps <= _MAX_BRIDGED * len(median))):
            known, scores = ~gaps[row, band], (values[row, band] - median) / std
            bridged = median + std * np.interp(places, places[known], scores[known])
            values[row, band], gaps[row, band] = np.where(known, values[row, band], bridged), False


@dataclass(frozen=True, eq=False)
class Levels:
    """A column of categories becomes a column of 0 and 1 for each of `codes`. An unseen one gets their `shares`."""

    position: int
    codes: IntArray
    shares: FloatArray

    def encode(self, X: FloatArray) -> Encoded:
        codes = np.nan_to_num(X[:, self.position], nan=_GAP)
        matches = codes[:, None] == self.codes
        unseen = ~matches.any(axis=1, keepdims=True)
        return Encoded(
            np.where(unseen, self.shares, matches),
            unseen & ~matches,
            unseen[:, 0] & (codes != _GAP),
        )


@dataclass(frozen=True, eq=False)
class Encoder:
    numbers: Numbers
    levels: list[Levels]

    def encode(self, X: FloatArray) -> Encoded:
        """`X` comes from `Columns.to_numbers`."""
        values, guessed, is_strange = self.numbers.encode(X)
        if self.levels:
            parts = [levels.encode(X) for levels in self.levels]
            values = np.hstack([values, *(part.values for part in parts)])
            guessed = np.hstack([guessed, *(part.guessed for part in parts)])
            is_strange = is_strange | np.any([part.is_strange for part in parts], axis=0)
        return Encoded(values, guessed, is_strange | (2 * guessed.sum(axis=1) > guessed.shape[1]))

    @property
    def sources(self) -> IntArray:
        """The position in the table of the column that each encoded column comes from."""
        repeated = [np.full(len(levels.codes), levels.position) for levels in self.levels]
        return np.concatenate([self.numbers.positions, *repeated])


def encode(encoder: Encoder | None, X: FloatArray) -> Encoded:
    """With no encoder, as for a linear model, the columns are taken as they are."""
    if encoder is not None:
        return encoder.encode(X)
    return Encoded(X, np.zeros(X.shape, dtype=bool), np.zeros(len(X), dtype=bool))


def check_linear_values(X: Block) -> None:
    """With no encoder, a model can take only finite values of moderate size."""
    largest = max(float(X.max()), -float(X.min())) if X.size else 0.0
    if not largest <= MAX_LINEAR_VALUE:
        raise ValueError(
            f"X holds {'NaN' if np.isnan(largest) else f'a value of size {largest:.3g}'}, and a linear model takes "
            f"numbers up to {MAX_LINEAR_VALUE:g}. Correct it, or use the default model, FewLabelRegressor."
        )


def learn_encoder(columns: Columns, labelled: FloatArray, unlabelled: FloatArray) -> Encoder:
    """Numbers are learnt from all rows. A category needs a label to mean anything."""
    levels = []
    for position in [position for position, names in columns.categories.items() if names]:
        codes, counts = np.unique(
            np.nan_to_num(labelled[:, position], nan=_GAP).astype(int), return_counts=True
        )
        if (seen := codes != UNSEEN).any():
            levels.append(Levels(position, codes[seen], counts[seen] / counts[seen].sum()))
    X = np.vstack([labelled, unlabelled])
    X[np.isinf(X)] = np.nan
    X[:, list(columns.categories)] = np.nan
    return Encoder(_learn_numbers(X), levels)


def _learn_numbers(X: FloatArray) -> Numbers:
    """`X` holds finite values and NaN."""
    positions = np.flatnonzero(np.fmax.reduce(X) > np.fmin.reduce(X))
    X = X.take(positions, axis=1)
    median = _lower_quantile(X, 0.5)
    with np.errstate(over="ignore"):
        distances = np.minimum(np.abs(X - median), 1e300)
    distances[distances == 0] = np.nan  # or a column of mostly zeros would have no spread
    spread = _lower_quantile(distances, 0.9)
    X[_is_extreme(X, median, spread)] = np.nan
    scores = (X - median) / spread
    std = spread * np.nanstd(scores, axis=0)
    return Numbers(
        positions, median, spread, np.fmin.reduce(X), np.fmax.reduce(X), std, *find_band(scores)
    )


def _lower_quantile(X: FloatArray, share: float) -> FloatArray:
    """Of each column, ignoring NaN. `np.nanquantile` loops over the columns in Python."""
    ordered = np.sort(np.ascontiguousarray(X.T))  # NaN goes last
    n_known = np.count_nonzero(~np.isnan(ordered), axis=1)
    return np.asarray(ordered[np.arange(len(ordered)), (share * (n_known - 1)).astype(int)])


def _is_extreme(X: FloatArray, median: FloatArray, spread: FloatArray) -> BoolArray:
    return np.asarray((median + _FENCE * spread < X) | (median - _FENCE * spread > X))


def _safe_unit(spread: FloatArray) -> FloatArray:
    """Columns keep their units, unless their fourth powers would overflow or vanish."""
    return np.where((spread > 1e-50) & (spread < 1e50), 1, spread)
