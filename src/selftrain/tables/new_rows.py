"""Rows for a fitted model: read by the roles that it keeps, predicted, and flagged if odd."""

from collections.abc import Collection, Iterator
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
from selftrain.tables.codes import refuse_coded_calls, refuse_suspects
from selftrain.tables.file import TableFile
from selftrain.tables.ids import find_ids, find_numbered, find_remarks
from selftrain.tables.matching import match_features
from selftrain.tables.names import is_unnamed
from selftrain.tables.numbers import DECORATED
from selftrain.tables.samples import open_files, read_samples
from selftrain.tables.source import Choices, Source
from selftrain.tables.values import check_features, refuse_unreadable, to_frame

Flags = Iterator[tuple[int, str]]  # a row, and what is wrong with it


class Predicted(NamedTuple):
    """`X` is the frame that the model takes. A blank row's forecast is NaN, and it has a flag."""

    X: pd.DataFrame
    forecast: Forecast
    flags: NDArray[np.object_]  # empty for an ordinary row
    is_blank: BoolArray


class LabelledRows(NamedTuple):
    """As `Predicted`. `y` has a column for each of the model's targets, with NaN for a gap."""

    X: pd.DataFrame
    forecast: Forecast
    flags: NDArray[np.object_]
    is_blank: BoolArray
    y: FloatArray
    row_names: list[str]
    groups: IntArray | None  # Replicates share a number.
    notes: list[str]


class ModelReader:
    """Finds a model's features in `file`, apart from those that come from `elsewhere`."""

    def __init__(self, model: SavedModel, file: TableFile, elsewhere: Collection[str] = ()) -> None:
        self._model, self._file = model, file
        self._categories, self._covariates = model.categories, model.covariates
        self._strings = model.strings
        wanted = [name for name in model.features if name not in elsewhere]
        self._match = match_features(file, wanted, self._covariates, fills_gaps=not model.is_linear)
        columns, texts = self._match.columns, {*self._categories, *self._strings}
        numeric = {name: column for name, column in columns.items() if name not in texts}
        self._numeric = list(numeric.values())
        self.verbatim = {columns[name] for name in texts if name in columns}
        self.ranges = np.full((2, len(file.header.names)), np.nan)
        self.ranges[:, self._numeric] = model.ranges[list(numeric)]

    def id_columns(self, cells: Cells) -> list[int]:
        """Those that were IDs in the fit or, if the file has none of them, any that look so."""
        header = cells.header
        kept = header.find_all(name for name in self._model.id_columns if not is_unnamed(name))
        skipped = {*self._match.columns.values(), *header.find_all(self._model.targets)}
        if kept and not any(map(is_unnamed, self._model.id_columns)):
            return sorted(kept)
        skipped |= find_remarks(cells).keys()
        others = [column for column in range(len(header.names)) if column not in skipped]
        return sorted(
            {*kept, *find_ids(cells, skipped, None)} or find_numbered(cells, others, None)
        )

    @np.errstate(over="ignore", invalid="ignore")  # Cells may be huge or infinite.
    def predict(
        self, cells: Cells, rows: IntArray | None = None, more: pd.DataFrame | None = None
    ) -> Predicted:
        """For all of `cells`, or for those `rows`. `more` has their features from elsewhere."""
        X, rows = self._read(cells), np.arange(len(cells)) if rows is None else rows
        X = X if np.array_equal(rows, X.index) else X.take(rows).reset_index(drop=True)
        X = pd.concat([X, more], axis=1).reindex(columns=self._model.features)

        flags = _first_flags(len(cells), self._unreadable_rows(cells))[rows]
        flags = np.where(flags == "", _first_flags(len(X), self._unusable_rows(X)), flags)
        is_blank = np.asarray(flags != "")
        if is_blank.all():  # The model needs a row, to say what a forecast holds.
            stand_in = pd.DataFrame(0.0, [0], X.columns)
            forecast = Forecast(*(part[:0] for part in self._model.forecast(stand_in)))
        else:
            forecast = self._model.forecast(X[~is_blank] if is_blank.any() else X)
        forecast = Forecast(*(_spread(part, is_blank) for part in forecast))

        words = _first_flags(len(cells), self._rows_with_words(cells))[rows]
        for later in (words, _first_flags(len(X), self._doubtful_rows(X, forecast))):
            flags = np.where(flags == "", later, flags)
        return Predicted(X, forecast, flags, is_blank)

    def _read(self, cells: Cells) -> pd.DataFrame:
        self._match.recode(cells)
        for column, ticks in cells.header.durations.items():
            # Before model files kept roles, a duration was fitted in its file's own ticks.
            seen, new = (np.abs(each[:, column]).max() for each in (self.ranges, cells.ranges))
            if not self._model.roles and seen > np.sqrt(ticks) * new:
                cells.numbers[:, column] *= ticks
        refuse_unreadable(cells, self._numeric)
        if not self._file.codes.trusts_numbers:
            refuse_coded_calls(cells, self._numeric, self.ranges)
            refuse_suspects(cells, self._numeric, self.ranges)
        return to_frame(cells, self._match.columns, self._categories, self._strings)

    def _unreadable_rows(self, cells: Cells) -> Flags:
        names = cells.header.names
        for row in np.flatnonzero(np.isin(cells.row_numbers, list(cells.misfits))).tolist():
            length = cells.misfits[cells.row_numbers[row]]
            yield row, f"{length} cells where the header has {len(names)}"
        # A gap in place of <0.1 would lose its size, and a linear model fills no gaps.
        pattern = "(?s).*" if self._model.is_linear else DECORATED
        for row, column in cells.find_words(self._numeric, pattern):
            yield row, f"not a number in {names[column]}"

    def _unusable_rows(self, X: pd.DataFrame) -> Flags:
        is_measured, is_gap = ~X.columns.isin(self._covariates), X.isna().to_numpy()
        if is_measured.any() and "mutations" not in self._strings.values():
            yield from _flag(is_gap[:, is_measured].all(axis=1), "no values")
        for name, is_unreadable in self._model.unreadable(X).items():
            yield from _flag(is_unreadable, f"cannot read {name}")
        if self._model.is_linear:
            is_huge = np.abs(X.to_numpy(dtype=float)) > MAX_LINEAR_VALUE
            faults = {"no value for": is_gap & is_measured, "too large a value in": is_huge}
            for fault, is_faulty in faults.items():
                for row in np.flatnonzero(is_faulty.any(axis=1)).tolist():
                    yield row, f"{fault} {X.columns[is_faulty[row].argmax()]}"

    def _rows_with_words(self, cells: Cells) -> Flags:
        for row, column in cells.find_words(self._numeric):
            yield row, f"a word in {cells.header.names[column]} was read as a gap"

    def _doubtful_rows(self, X: pd.DataFrame, forecast: Forecast) -> Flags:
        is_measured = ~X.columns.isin([*self._covariates, *self._strings])
        n_gaps = X.isna().to_numpy()[:, is_measured].sum(axis=1)
        yield from _flag(2 * n_gaps > is_measured.sum(), "mostly gaps")
        for name, levels in self._categories.items():
            if levels:  # A column of names has none, and is not used.
                known = set(levels)
                new = [text for text in X[name].dropna().unique() if as_level(text) not in known]
                yield from _flag(X[name].isin(new).to_numpy(), f"new category in {name}")
        yield from _flag(forecast.is_unfamiliar.any(axis=1), "unfamiliar")


def _flag(applies: BoolArray | np.bool_, flag: str) -> Flags:
    return ((row, flag) for row in np.flatnonzero(applies).tolist())


def _first_flags(n_rows: int, found: Flags) -> NDArray[np.object_]:
    flags = np.full(n_rows, "", dtype=object)
    for row, flag in found:
        flags[row] = flags[row] or flag
    return flags


def _spread(part: NDArray[np.generic], is_blank: BoolArray) -> np.ndarray:
    """A field of a forecast, with NaN or false put in for the blank rows."""
    filler = np.nan if part.dtype.kind == "f" else 0
    whole = np.full((len(is_blank), *part.shape[1:]), filler, dtype=part.dtype)
    whole[~is_blank] = part
    return whole


@np.errstate(over="ignore", invalid="ignore")
def read_labelled_rows(
    model: SavedModel, source: Source, labels: Source | None = None, ids: Collection[str] = ()
) -> LabelledRows:
    """The rows that have any of the model's targets. Covariates may be among the labels."""
    table, labels_file = open_files(source, Choices(model.targets, list(ids)), labels)
    files, holder = list(filter(None, [table, labels_file])), (labels_file or table).header
    targets = [name for name in model.targets if holder.has(name)] or model.targets
    brought = holder.find_each(model.features) if labels_file else {}
    elsewhere = [name for name in brought if name in model.covariates or not table.header.has(name)]

    key = [name for name, role in model.roles.items() if role == "key" and not is_unnamed(name)]
    has_key = all(file.header.has(name) for file in files for name in key)
    named = (name for name, role in model.roles.items() if role == "groups")
    groups = next((name for name in named if any(file.header.has(name) for file in files)), None)
    choices = Choices(targets, list(ids or (key if has_key else ())), groups, covariates=elsewhere)
    reader = ModelReader(model, table, elsewhere)
    samples = read_samples(table, labels_file, choices, reader.verbatim, reader.ranges)

    found = pd.DataFrame(samples.targets(targets), columns=targets)
    y = found.reindex(columns=model.targets).to_numpy()
    if not (kept := ~np.isnan(y).all(axis=1)).any():
        raise ValueError(f"No row has a value for {targets[0]!r}, so there is nothing to compare.")
    names, row_groups = samples.identify({*reader.id_columns(samples.cells), *samples.join.key}, y)
    more = None
    if labels_file and elsewhere:
        cells, columns = labels_file.read(), {name: brought[name] for name in elsewhere}
        texts = [columns[name] for name in model.categories if name in columns]
        refuse_unreadable(cells, columns.values(), "--labels-decimal")
        samples.notes += check_features(cells, columns.values(), texts)
        more = to_frame(cells, columns, model.categories).reindex(samples.join.records[kept])
        more = more.reset_index(drop=True)
    return LabelledRows(
        *reader.predict(samples.cells, samples.join.rows[kept], more),
        y[kept],
        names.filter(kept).to_pylist(),
        None if row_groups is None else row_groups[kept],
        samples.notes,
    )
