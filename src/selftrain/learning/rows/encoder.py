"""Gaps, extreme values and categories turned into finite numbers. See docs/columns.md."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.cached import cached
from selftrain.learning.rows.columns import UNSEEN, Columns
from selftrain.learning.rows.pool import Block, split_columns, split_rows
from selftrain.learning.rows.spectrum import MIN_BAND, find_band, rows_to_judge

# A value over this many spreads from the median is extreme. A nearer fence would catch the real
# tails of descriptors, and a farther one would let one wrong cell dominate every distance.
_FENCE = 50
# Other values are held within this many standard deviations of the ordinary range. Without that,
# a column that was nearly constant in the fit would explode when it is standardised.
_MAX_SCORE = 30
_MAX_BRIDGED = 0.2  # With a larger share of gaps, too little of a spectrum is left to bridge from.
MAX_LINEAR_VALUE = 1e70  # Its fourth power is finite.
_GAP = -2  # The code of a missing category, which is a category like any other.


class Encoded(NamedTuple):
    values: FloatArray
    guessed: BoolArray  # cells that stand in for a gap, an extreme value or an unseen category
    has_odd_cell: BoolArray  # rows with an extreme value or an unseen category

    @property
    def is_strange(self) -> BoolArray:
        """Rows that have an odd cell, or are mostly guessed."""
        n_guessed = np.count_nonzero(self.guessed, axis=1)
        return np.asarray(self.has_odd_cell | (2 * n_guessed > self.guessed.shape[1]))


def side_by_side(parts: list[Encoded]) -> Encoded:
    values, guessed, has_odd_cell = zip(*parts, strict=True)
    return Encoded(np.hstack(values), np.hstack(guessed), np.any(has_odd_cell, axis=0))


@dataclass(frozen=True, eq=False)
class Numbers:
    """The treatment of numeric columns. Each array has an entry for each of `positions`."""

    positions: IntArray
    middle: FloatArray  # It fills the gaps.
    spread: FloatArray  # Nine in ten of the values that differ from the middle are this near it.
    unit: FloatArray
    low: FloatArray  # The range and standard deviation are of the values that are not extreme.
    high: FloatArray
    std: FloatArray
    band_start: int  # These columns, among `positions`, form a spectrum.
    band_stop: int

    def encode(self, X: FloatArray) -> Encoded:
        values = X.take(self.positions, axis=1)
        guessed, has_odd_cell = np.zeros(values.shape, dtype=bool), np.zeros(len(X), dtype=bool)
        lowest, highest = self._unchanged_range
        is_ordinary = ((lowest <= values) & (values <= highest)).all(axis=1)
        if len(rows := np.flatnonzero(~is_ordinary)):
            values[rows], guessed[rows], has_odd_cell[rows] = self._mend(values[rows])
        if (self.unit != 1).any():
            values /= self.unit
        return Encoded(values, guessed, has_odd_cell)

    @cached
    def _unchanged_range(self) -> tuple[FloatArray, FloatArray]:
        lowest = np.maximum(self.middle - _FENCE * self.spread, self.low - _MAX_SCORE * self.std)
        highest = np.minimum(self.middle + _FENCE * self.spread, self.high + _MAX_SCORE * self.std)
        return lowest, highest

    def _mend(self, values: FloatArray) -> Encoded:
        gaps, extreme = np.isnan(values), _is_extreme(values, self.middle, self.spread)
        if extreme.any():
            values = np.where(extreme, np.clip(values, self.low, self.high), values)
        np.clip(values, *self._unchanged_range, out=values)
        self._bridge(values, gaps)
        np.copyto(values, self.middle, where=gaps)
        return Encoded(values, gaps | extreme, np.asarray(extreme.any(axis=1)))

    def _bridge(self, values: FloatArray, gaps: BoolArray) -> None:
        """Fill short gaps in a spectrum from their neighbours, as a median would be a spike."""
        band = slice(self.band_start, self.band_stop)
        middle, std, n_gaps = self.middle[band], self.std[band], gaps[:, band].sum(axis=1)
        places = np.arange(len(middle))
        for row in np.flatnonzero((n_gaps > 0) & (n_gaps <= _MAX_BRIDGED * len(middle))):
            known, scores = ~gaps[row, band], (values[row, band] - middle) / std
            bridged = middle + std * np.interp(places, places[known], scores[known])
            values[row, band], gaps[row, band] = np.where(known, values[row, band], bridged), False


@dataclass(frozen=True, eq=False)
class OneHot:
    """A column of categories, as a column of 0 and 1 for each of `codes`.

    A category that is not among them gets their `shares` of the labelled rows.
    """

    position: int
    codes: IntArray
    shares: FloatArray

    @classmethod
    def of(cls, position: int, labelled: FloatArray) -> Self:
        """`labelled` is the column's value in each labelled row."""
        codes, counts = np.unique(np.nan_to_num(labelled, nan=_GAP).astype(int), return_counts=True)
        seen = codes != UNSEEN
        return cls(position, codes[seen], counts[seen] / max(counts[seen].sum(), 1))

    def encode(self, X: FloatArray) -> Encoded:
        codes = np.nan_to_num(X[:, self.position], nan=_GAP)
        matches = codes[:, None] == self.codes
        unseen = ~matches.any(axis=1, keepdims=True)
        values = np.where(unseen, self.shares, matches)
        return Encoded(values, unseen & ~matches, unseen[:, 0] & (codes != _GAP))


@dataclass(frozen=True, eq=False)
class Encoder:
    """It encodes some of a table's columns. `indicators` are numbers whose gaps get a column."""

    numbers: Numbers
    levels: list[OneHot]
    indicators: IntArray  # among `numbers`

    def encode(self, X: FloatArray) -> Encoded:
        """`X` comes from `Columns.to_numbers`."""
        parts = [self.numbers.encode(X), *(levels.encode(X) for levels in self.levels)]
        if len(at := self.indicators):
            # An indicator takes its column's scale, so that it counts in the unscaled view too.
            sizes = 2 * self.numbers.std[at] / self.numbers.unit[at]
            marks = np.isnan(X[:, self.numbers.positions[at]]) * sizes
            parts.append(Encoded(marks, np.zeros(marks.shape, dtype=bool), parts[0].has_odd_cell))
        return parts[0] if len(parts) == 1 else side_by_side(parts)

    def values(self, *tables: FloatArray) -> FloatArray:
        """The encoded rows of each table in turn, made a block at a time to save memory."""
        values, start = np.empty((sum(map(len, tables)), len(self.sources))), 0
        for block in (block for table in tables for block in split_rows(table)):
            values[start : start + len(block)] = self.encode(block).values
            start += len(block)
        return values

    @property
    def sources(self) -> IntArray:
        """The position in the table of the column that each encoded column comes from."""
        repeated = [np.full(len(levels.codes), levels.position) for levels in self.levels]
        positions = self.numbers.positions
        return np.concatenate([positions, *repeated, positions[self.indicators]])

    def moved_to(self, positions: IntArray) -> Self:
        """For a table in which this one's columns stand at `positions`."""
        numbers = replace(self.numbers, positions=positions[self.numbers.positions])
        levels = [replace(each, position=int(positions[each.position])) for each in self.levels]
        return replace(self, numbers=numbers, levels=levels)


def check_linear_values(X: Block, covariates: list[int]) -> None:
    """A linear model takes only finite values of moderate size, but for gaps in `covariates`."""
    if not X.size:
        return
    if covariates and isinstance(X, np.ndarray):
        ends = np.array([X.min(axis=0), X.max(axis=0)], dtype=float)
        ends[:, covariates] = np.fmax.reduce(np.abs(X[:, covariates]), initial=0)
        X = ends
    largest = max(float(X.max()), -float(X.min()))
    if not largest <= MAX_LINEAR_VALUE:
        what = "NaN" if np.isnan(largest) else f"a value of size {largest:.3g}"
        raise ValueError(
            f"X contains {what}, and a linear model takes numbers up to {MAX_LINEAR_VALUE:g}. "
            "Correct it, or use the default model, FewLabelRegressor."
        )


def learn_encoder(
    columns: Columns,
    labelled: FloatArray,
    unlabelled: FloatArray,
    left_out: list[int] | None = None,
) -> Encoder:
    """Numbers are learnt from all rows. A category or a gap needs a label to mean anything."""
    left_out = left_out or []
    usable = [at for at, names in columns.categories.items() if names and at not in left_out]
    levels = [OneHot.of(position, labelled[:, position]) for position in usable]
    numbers = _learn_numbers(labelled, unlabelled, [*columns.categories, *left_out])
    levels = [each for each in levels if len(each.codes)]
    return Encoder(numbers, levels, _columns_with_telling_gaps(numbers, labelled))


def learn_covariate_encoder(
    columns: Columns, positions: list[int], labelled: FloatArray
) -> Encoder:
    """For a table of the covariates alone. A gap in any of them stands for the average level."""
    categories = {
        index: columns.categories[position]
        for index, position in enumerate(positions)
        if position in columns.categories
    }
    encoder = learn_encoder(Columns(None, categories), labelled, labelled[:0])
    numbers = encoder.numbers
    means = np.nanmean(np.clip(labelled[:, numbers.positions], numbers.low, numbers.high), axis=0)
    numbers = replace(numbers, middle=means, band_start=0, band_stop=0)
    return Encoder(numbers, encoder.levels, np.zeros(0, dtype=int))


def _learn_numbers(labelled: FloatArray, unlabelled: FloatArray, left_out: list[int]) -> Numbers:
    is_number = ~np.isin(np.arange(labelled.shape[1]), left_out)
    largest = max(labelled, unlabelled, key=len)
    summaries, judged = [], []
    for part in split_columns(largest):
        # Each column becomes a contiguous row, because sorting those is much quicker.
        values = np.hstack([labelled[:, part].T, unlabelled[:, part].T])
        values = np.ascontiguousarray(values)
        values[np.isinf(values)] = np.nan
        varies = is_number[part] & (np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1))
        is_number[part] = varies
        summary, scores = _summarise(values if varies.all() else values[varies])
        summaries.append(summary)
        judged.append(rows_to_judge(scores.T).astype(np.float32))
    middle, spread, low, high, std = np.hstack(summaries)
    # Columns keep their units, unless their fourth powers would overflow or vanish.
    unit = np.where((spread > 1e-50) & (spread < 1e50), 1, spread)
    band = find_band(np.hstack(judged))
    return Numbers(np.flatnonzero(is_number), middle, spread, unit, low, high, std, *band)


def _summarise(columns: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each column's median, spread, low, high and standard deviation, and its values in spreads.

    `columns` has a row for each column, of finite values and NaN. It is overwritten.
    """
    ordered = np.sort(columns)  # NaN goes last.
    n_known = np.count_nonzero(~np.isnan(ordered), axis=1, keepdims=True)
    median = np.take_along_axis(ordered, (n_known - 1) // 2, axis=1)
    with np.errstate(over="ignore"):
        distances = np.minimum(np.abs(ordered - median), 1e300)
    distances.sort()
    # Values equal to the median are skipped, or a column of mostly zeros would have no spread.
    n_equal = np.count_nonzero(distances == 0, axis=1, keepdims=True)
    place = n_equal + (0.9 * (n_known - n_equal - 1)).astype(int)
    spread = np.take_along_axis(distances, place, axis=1)
    ends = np.hstack([ordered[:, :1], np.take_along_axis(ordered, n_known - 1, axis=1)])
    if _is_extreme(ends, median, spread).any():
        columns[_is_extreme(columns, median, spread)] = np.nan
        ends = np.column_stack([np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)])
    scores = np.subtract(columns, median, out=columns)
    scores /= spread
    variance = np.vecdot(scores, scores) / scores.shape[1] - np.square(scores.mean(axis=1))
    variance[np.isnan(variance)] = np.nanvar(scores[np.isnan(variance)], axis=1)
    return np.array([median[:, 0], spread[:, 0], *ends.T, spread[:, 0] * np.sqrt(variance)]), scores


def _is_extreme(X: FloatArray, middle: FloatArray, spread: FloatArray) -> BoolArray:
    return np.asarray((middle + _FENCE * spread < X) | (middle - _FENCE * spread > X))


def _columns_with_telling_gaps(numbers: Numbers, labelled: FloatArray) -> IntArray:
    """A gap may mean "none" or "below the limit", so the model is shown where the gaps are.

    Two kinds mean only that a reading failed: those in a spectrum, and those in a block of
    markers, where indicators would double the columns with noise.
    """
    has_gaps = np.isnan(labelled.max(axis=0))[numbers.positions]
    has_gaps[numbers.band_start : numbers.band_stop] = False
    gappy = np.flatnonzero(has_gaps)
    values = labelled[:, numbers.positions[gappy]]
    is_marker = (np.isnan(values) | np.isin(values, [-1, 0, 1, 2, 3, 4])).all(axis=0)
    return gappy[~is_marker] if is_marker.sum() >= MIN_BAND else gappy
