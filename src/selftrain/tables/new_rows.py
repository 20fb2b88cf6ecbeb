"""Rows for a fitted model: read by what it knows of each column, predicted, and flagged if they are odd."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.model import Forecast
from selftrain.learning.rows.columns import as_level
from selftrain.learning.rows.encoder import MAX_LINEAR_VALUE
from selftrain.saved.saved_model import SavedModel
from selftrain.tables.cells import Cells
from selftrain.tables.numbers import DECORATED
from selftrain.tables.samples import Roles, open_tables, read_samples
from selftrain.tables.source import Source
from selftrain.tables.table import Table
from selftrain.tables.values import (
    matching,
    refuse_missing_codes,
    refuse_unreadable,
    take_columns,
    to_frame,
)


class Predicted(NamedTuple):
    """`X` is the frame that the model takes. A blank row's `forecast` is NaN, and its flag says why."""

    X: pd.DataFrame
    forecast: Forecast
    flags: NDArray[np.object_]  # empty for an ordinary row
    is_blank: BoolArray


class LabelledRows(NamedTuple):
    """`y` has a column for each of the model's targets, with NaN for a gap. Replicates share a number in `groups`."""

    X: pd.DataFrame
    forecast: Forecast
    flags: NDArray[np.object_]
    is_blank: BoolArray
    y: FloatArray
    row_names: list[str]
    groups: IntArray | None
    notes: list[str]


def _seen_ranges(model: SavedModel) -> pd.DataFrame:
    """The lowest and highest value of each feature in fitting, or NaN."""
    ranges, predictor = np.full((2, len(model.features)), np.nan), model.model.targets[0].predictor
    if predictor and (encoder := predictor.reference.encoder):
        ranges[:, encoder.numbers.positions] = encoder.numbers.low, encoder.numbers.high
    elif predictor:  # a version 1 file has none
        ranges[:] = predictor.reference.rows.min(axis=0), predictor.reference.rows.max(axis=0)
    return pd.DataFrame(ranges, columns=model.features)


def _covariates(model: SavedModel) -> set[str]:
    if not (predictor := model.model.targets[0].predictor):
        return set()
    encoder, columns = predictor.reference.encoder, predictor.reference.covariate_columns
    return {model.features[at] for at in (encoder.sources[columns] if encoder else columns)}


class ModelReader:
    """Finds a model's features in `table`, apart from those that come from `elsewhere`."""

    def __init__(self, model: SavedModel, table: Table, elsewhere: list[str] | None = None) -> None:
        self._model, self._options = model, table.source.options
        self.categories = {
            model.features[at]: levels for at, levels in model.columns.categories.items()
        }
        wanted = [name for name in model.features if name not in (elsewhere or ())]
        self.columns = table.match_features(wanted, gaps=not model.model.is_linear)
        self._numeric = {
            name: column for name, column in self.columns.items() if name not in self.categories
        }
        self.verbatim = {column for name, column in self.columns.items() if name in self.categories}
        self.ranges = np.full((2, len(table.header.names)), np.nan)
        self.ranges[:, list(self._numeric.values())] = _seen_ranges(model)[list(self._numeric)]

    @np.errstate(over="ignore", invalid="ignore")  # cells may be huge or infinite
    def predict(
        self, cells: Cells, rows: IntArray | None = None, more: pd.DataFrame | None = None
    ) -> Predicted:
        """For all of `cells`, or for those `rows`. `more` has the features from elsewhere, for the same rows."""
        X = self._read(cells)
        rows = np.arange(len(cells)) if rows is None else rows
        X = X if np.array_equal(rows, X.index) else X.take(rows).reset_index(drop=True)
        X = pd.concat([X, more], axis=1).reindex(columns=self._model.features)

        flags = _first_flags(len(cells), self._unreadable_rows(cells))[rows]
        flags = np.where(flags == "", _first_flags(len(X), self._unusable_rows(X)), flags)
        is_blank, shape = np.asarray(flags != ""), (len(X), len(self._model.targets))
        forecast = Forecast(
            np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, dtype=bool)
        )
        if not is_blank.all():
            for whole, part in zip(
                forecast, self._model.forecast(X[~is_blank] if is_blank.any() else X), strict=True
            ):
                whole[~is_blank] = part

        for doubts in (
            _first_flags(len(cells), self._rows_with_words(cells))[rows],
            _first_flags(len(X), self._doubtful_rows(X, forecast)),
        ):
            flags = np.where(flags == "", doubts, flags)
        return Predicted(X, forecast, flags, is_blank)

    def _read(self, cells: Cells) -> pd.DataFrame:
        numeric = list(self._numeric.values())
        refuse_unreadable(cells, numeric)
        numbers = take_columns(cells.numbers, numeric)
        refuse_missing_codes(
            numbers, list(self._numeric), cells.header.path, self._options, self.ranges[:, numeric]
        )
        return to_frame(cells, self.columns, self.categories)

    def _unreadable_rows(self, cells: Cells) -> Iterator[tuple[int, str]]:
        names = cells.header.names
        for row in np.flatnonzero(np.isin(cells.row_numbers, list(cells.misfits))).tolist():
            yield (
                row,
                f"{cells.misfits[cells.row_numbers[row]]} cells where the header has {len(names)}",
            )
        words = cells.words_in(list(self._numeric.values()))
        # A gap in place of <0.1 would be filled with a typical value.
        for row, column, _ in (
            words if self._model.model.is_linear else matching(words, DECORATED)
        ).to_numpy():
            yield row, f"not a number in {names[column]}"

    def _unusable_rows(self, X: pd.DataFrame) -> Iterator[tuple[int, str]]:
        is_measured = ~X.columns.isin(_covariates(self._model))
        for row in np.flatnonzero(
            X.isna().to_numpy()[:, is_measured].all(axis=1) & is_measured.any()
        ).tolist():
            yield row, "no values"
        if self._model.model.is_linear:
            sizes = np.abs(X.to_numpy())
            for fault, is_faulty in [
                ("no value for", np.isnan(sizes)),
                ("too large a value in", sizes > MAX_LINEAR_VALUE),
            ]:
                for row in np.flatnonzero(is_faulty.any(axis=1)).tolist():
                    yield row, f"{fault} {X.columns[is_faulty[row].argmax()]}"

    def _rows_with_words(self, cells: Cells) -> Iterator[tuple[int, str]]:
        for row, column, _ in cells.words_in(list(self._numeric.values())).to_numpy():
            yield row, f"a word in {cells.header.names[column]} was read as a gap"

    def _doubtful_rows(self, X: pd.DataFrame, forecast: Forecast) -> Iterator[tuple[int, str]]:
        doubts = {"mostly gaps": X.isna().to_numpy().mean(axis=1) > 0.5}
        for name, levels in self.categories.items():
            if levels:  # a column of names has none, and is not used
                doubts[f"new category in {name}"] = (
                    X[name].notna() & ~X[name].map(as_level).isin(levels)
                ).to_numpy()
        doubts["unfamiliar"] = forecast.is_unfamiliar.any(axis=1)
        return (
            (row, flag)
            for flag, applies in doubts.items()
            for row in np.flatnonzero(applies).tolist()
        )


def _first_flags(n_rows: int, found: Iterator[tuple[int, str]]) -> NDArray[np.object_]:
    flags = np.full(n_rows, "", dtype=object)
    for row, flag in found:
        flags[row] = flags[row] or flag
    return flags


@np.errstate(over="ignore", invalid="ignore")
def read_labelled_rows(
    model: SavedModel, source: Source, labels: Source | None = None, id_column: str | None = None
) -> LabelledRows:
    """The rows that have any of the model's targets. As in fitting, covariates may be among the labels."""
    table, labels_table = open_tables(source, Roles(model.targets, id_column), labels)
    holder = (labels_table or table).header
    targets = [name for name in model.targets if holder.has(name)] or model.targets
    shared, covariates = (
        [name for name in model.features if labels_table and holder.has(name)],
        _covariates(model),
    )
    elsewhere = [name for name in shared if name in covariates or not table.header.has(name)]
    roles = Roles(targets, id_column, covariates=elsewhere)
    reader = ModelReader(model, table, elsewhere)
    samples = read_samples(table, labels_table, roles, reader.verbatim, reader.ranges)

    y = (
        pd.DataFrame(samples.targets(targets), columns=targets)
        .reindex(columns=model.targets)
        .to_numpy()
    )
    kept = ~np.isnan(y).all(axis=1)
    if not kept.any():
        raise ValueError(
            f"No row has a value for {model.targets[0]!r}, so there is nothing to compare. Fill some in."
        )
    _, row_names, groups = samples.identify(
        {*reader.columns.values(), *table.header.find_all(targets)}, y
    )
    more = samples.from_labels(elsewhere, reader.categories)[kept].reset_index(drop=True)
    return LabelledRows(
        *reader.predict(samples.cells, samples.rows[kept], more),
        y[kept],
        np.compress(kept, row_names).tolist(),
        None if groups is None else groups[kept],
        samples.notes,
    )
