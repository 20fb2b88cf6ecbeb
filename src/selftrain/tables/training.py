"""The rows to fit, read by a `Decision`. Nothing is guessed here."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.tables.cells import TEXT, Cells
from selftrain.tables.codes import refuse_suspects
from selftrain.tables.decision import Decision
from selftrain.tables.file import TableFile
from selftrain.tables.ids import find_ids, find_remarks, name_rows
from selftrain.tables.markers import counts_commoner_allele
from selftrain.tables.matching import match_features
from selftrain.tables.names import Spellings, list_some
from selftrain.tables.roles import ASIDE, COVARIATE, FEATURE, ID, Roles
from selftrain.tables.samples import Samples
from selftrain.tables.summaries import refuse_summary_rows
from selftrain.tables.values import check_features, refuse_unreadable, to_frame

_CODE_NAME = re.compile(
    r"(batch|lot|site|loc(ation)?|env(ironment)?|trial|block|rep|herd|farm|instrument|lab|plate"
    r"|run|day|year|season)[ _.-]?(id|no|nr|number|code)?",
    re.IGNORECASE,
)
_NEVER_FACTORS = ("empty", "repeated name", "taken from --labels")
_MAX_UNUSED = 100  # More columns of a file than this were left out as a block, and are no factors.


@dataclass
class TrainingRows:
    """`X` has floats, categories and strings, and `y` a column for each target. NaN is a gap.

    `ids` are the rows' IDs, or their numbers in the file. `covariates` are among the `features`.
    `unused` has, for the same rows, the columns of both files that were set aside.
    """

    X: pd.DataFrame
    y: FloatArray
    weights: FloatArray | None
    groups: IntArray | None
    ids: pa.Array
    unused: pd.DataFrame
    targets: list[str]
    covariates: list[str]
    id_columns: list[str]
    roles: dict[str, str]  # what a model keeps, so that new rows are read in the same way
    set_aside: dict[str, str]
    notes: list[str]

    @cached_property
    def row_names(self) -> list[str]:
        return list(self.ids.to_pylist())

    @property
    def features(self) -> list[str]:
        return list(self.X.columns.tolist())

    @property
    def categories(self) -> list[str]:
        return list(self.X.select_dtypes("category").columns)

    @property
    def gaps(self) -> dict[str, int]:
        """How many cells are gaps, for each feature that has any."""
        counts = self.X.isna().sum()
        return {str(name): count for name, count in counts[counts > 0].items()}

    @property
    def labelled(self) -> BoolArray:
        """Which labels take part in the fit, in the shape of `y`."""
        return ~np.isnan(self.y) & (True if self.weights is None else self.weights[:, None] > 0)


@np.errstate(over="ignore", invalid="ignore")  # Cells may be huge or infinite.
def rows_of(decision: Decision, *, needs_labels: bool = True) -> TrainingRows:
    """With `needs_labels`, a target that has no values is refused. There need be no target."""
    samples, _, y, roles, _ = decision
    choices, names = samples.choices, samples.cells.header.names
    for name, column in zip(choices.targets, y.T, strict=True):
        if needs_labels and np.isnan(column).all():
            raise ValueError(f"No row has a value for {name!r}, so there are no labelled rows.")
    ids, groups = samples.identify(roles.ids, y)
    if roles.question:
        raise ValueError(roles.question)
    weights = _read_weights(samples, choices.weights, y) if choices.weights else None
    X, more_ids, is_empty = _read_features(decision)
    ids, n_more = pa.concat_arrays([ids, more_ids]), len(more_ids)
    y = np.pad(y, [(0, n_more), (0, 0)], constant_values=np.nan)
    weights = None if weights is None else np.pad(weights, (0, n_more))
    groups = None if groups is None else np.append(groups, groups.max() + 1 + np.arange(n_more))
    unused = _read_unused(decision).reindex(X.index)

    if is_empty.any():
        listed = list_some(ids.filter(is_empty).to_pylist())
        samples.notes.append(f"{is_empty.sum():,} row(s) with no features were left out: {listed}.")
    if not (kept := ~is_empty & ~_find_excluded(ids, choices.exclude)).all():
        X, unused = (frame[kept].reset_index(drop=True) for frame in (X, unused))
        y, ids = y[kept], ids.filter(kept)
        weights, groups = (None if each is None else each[kept] for each in (weights, groups))

    return TrainingRows(
        *(X, y, weights, groups, ids, unused),
        targets=list(map(samples.spelling, choices.targets)),
        covariates=list(map(samples.spelling, choices.covariates)),
        id_columns=[names[column] for column in roles.ids],
        roles=_roles_to_keep(samples, roles),
        set_aside=_describe_set_aside(names, roles),
        notes=samples.notes + roles.notes,
    )


def _describe_set_aside(names: list[str], roles: Roles) -> dict[str, str]:
    return {
        names[at] or f"column {at + 1}": role.reason if role.name == ASIDE else role.name
        for at, role in sorted(roles.settled.items())
        if role.name not in ("target", FEATURE, COVARIATE) and (names[at] or role.reason != "empty")
    }


def _roles_to_keep(samples: Samples, roles: Roles) -> dict[str, str]:
    """The model has its own lists of the features, covariates and targets."""
    header, groups = samples.cells.header, samples.choices.groups
    kept = {header.names[at]: "key" if at in samples.join.key else ID for at in roles.ids}
    kept |= {header.names[column]: "duration" for column in header.durations}
    return kept | ({samples.spelling(groups): "groups"} if groups else {})


def _read_weights(samples: Samples, name: str, y: FloatArray) -> FloatArray:
    weights = samples.numbers(name, "Give a weight of 0 or more.")
    if not (weights[~np.isnan(y).all(axis=1)] >= 0).all():
        raise ValueError(f"Column {name!r} must give each labelled row a weight of 0 or more.")
    return weights


def _find_excluded(ids: pa.Array, given: Sequence[str]) -> BoolArray:
    if not given:
        return np.zeros(len(ids), dtype=bool)
    present = Spellings(ids.to_pylist())
    lists = ([each] if present.match([each]) else each.split(",") for each in given)
    wanted = [name.strip() for names in lists for name in names]
    found = present.match(wanted)
    if unknown := [name for name in wanted if name not in found]:
        known = list_some(ids[:3].to_pylist())
        raise ValueError(f"--exclude {unknown[0]!r} is no sample's ID. The IDs start {known}.")
    return np.isin(ids.to_pylist(), list(found.values()))


def _read_features(decision: Decision) -> tuple[pd.DataFrame, pa.Array, BoolArray]:
    """The features of all rows, the IDs of the unlabelled file, and the rows that have no value."""
    samples, more, _, roles, _ = decision
    cells, rows = samples.cells, samples.join.rows
    covariates = {
        samples.spelling(name): samples.locate(name) for name in samples.choices.covariates
    }
    columns = _name_features(cells, roles, covariates)
    strings = [cells.header.names[column] for column in roles.strings]
    texts = (cells.header.names[at] for at in cells.text_columns if at not in roles.strings)
    categories = {name: list[str]() for name in texts if name in columns}
    for name, (file, column, _) in covariates.items():
        if not file.read().is_filled(column).any():
            raise ValueError(f"The covariate {name!r} is empty. Fill it in, or leave it out.")
        if _holds_codes(file.read(), column):
            categories[name] = []

    def frame_of(file: TableFile, columns: Mapping[str, int]) -> tuple[pd.DataFrame, BoolArray]:
        samples.notes += _check(file, columns, [*categories, *strings], samples)
        measured = [column for name, column in columns.items() if name not in covariates]
        # An empty list of mutations is the wild type.
        may_be_empty = not measured or any(roles[at].reason == "mutations" for at in roles.strings)
        is_empty = file.read().is_empty_in(measured) & (not may_be_empty)
        return to_frame(file.read(), columns, categories, strings), is_empty

    X, is_empty = frame_of(samples.table, columns)
    if len(rows) > len(X):
        X, is_empty = X.take(rows).reset_index(drop=True), is_empty[rows]
    _refuse_erased_features(samples, list(columns.values()))
    more_ids = pa.nulls(0, TEXT)
    if more:
        match = match_features(more, list(columns), covariates, fills_gaps=True)
        match.recode(more.read())
        frame, is_also_empty = frame_of(more, match.columns)
        X, is_empty = pd.concat([X, frame], ignore_index=True), np.append(is_empty, is_also_empty)
        more_ids = _name_unlabelled(more, samples, match.columns.values())
    brought = {name: at for name, (file, at, _) in covariates.items() if file is samples.labels}
    if samples.labels and brought:
        frame = frame_of(samples.labels, brought)[0].reindex(samples.join.records)
        X = pd.concat([X, frame.reset_index(drop=True)], axis=1)
    for name in categories:
        X[name] = X[name].astype("category")
    if strings:
        X.attrs["strings"] = strings  # This tells the estimator to make features of them.
    return X, more_ids, is_empty


def _name_features(cells: Cells, roles: Roles, covariates: Collection[str]) -> dict[str, int]:
    """The column of each feature. Markers are recoded, in place, to count their rarer allele.

    Each format has its own habit, and the model is not symmetric, so this makes all formats agree.
    """
    header, columns = cells.header, roles.columns(len(cells.header.names))
    if not columns:
        raise ValueError(
            f"{header.path} has no feature columns left. Run selftrain inspect to see why, and "
            "check --separator, --features and --drop."
        )
    names = list(header.names)
    if header.markers:
        markers = [at for at in columns if at in header.markers and names[at] not in covariates]
        recoded = np.compress(counts_commoner_allele(cells.numbers[:, markers]), markers).tolist()
        cells.numbers[:, recoded] = 2 - cells.numbers[:, recoded]
        for column in recoded:
            names[column] = str(header.markers[column].swapped())
    return {names[column]: column for column in columns}


def _holds_codes(cells: Cells, column: int) -> bool:
    """For a covariate. Batches 1, 2 and 3 each need an offset. For two, a slope is the same."""
    is_numbered = cells.is_whole(column) and pd.Series(cells.numbers[:, column]).nunique() > 2
    is_code = is_numbered and _CODE_NAME.fullmatch(cells.header.names[column])
    return column in cells.text_columns or bool(is_code)


def _check(
    file: TableFile, columns: Mapping[str, int], texts: Collection[str], samples: Samples
) -> list[str]:
    cells, positions = file.read(), list(columns.values())
    option = "--labels-decimal" if file is samples.labels else "--decimal"
    refuse_unreadable(cells, positions, option)
    if not file.codes.trusts_numbers:
        refuse_suspects(cells, positions)
    return check_features(cells, positions, [columns[name] for name in texts if name in columns])


def _refuse_erased_features(samples: Samples, features: list[int]) -> None:
    for name in samples.choices.targets:
        file, column, _ = samples.locate(name)
        for code in [code for code, columns in file.codes.erased.items() if column in columns]:
            samples.table.codes.refuse_ordinary(code, samples.cells, features, name)


def _name_unlabelled(file: TableFile, samples: Samples, features: Collection[int]) -> pa.Array:
    cells, choices = file.read(), samples.choices
    samples.notes += file.notes
    if any(cells.is_filled(column).any() for column in file.header.find_all(choices.targets)):
        samples.notes.append(f"The target values in {file.path} were not used.")
    key = [column for column in map(file.header.find, choices.ids) if column is not None]
    ids = find_ids(cells, {*features, *find_remarks(cells)}, None)
    refuse_summary_rows(cells, ids)
    return name_rows(cells, ids, key)


def _read_unused(decision: Decision) -> pd.DataFrame:
    samples, frames = decision.samples, [pd.DataFrame(index=range(len(decision.y)))]
    for file, roles in decision.roles_by_file.items():
        cells, names = file.read(), file.header.names
        aside = sorted(roles.settled) if roles.usual.name == FEATURE else range(len(names))
        aside = [at for at in aside if roles[at].name == ASIDE and at not in file.header.markers]
        usable = [at for at in aside if names[at] and roles[at].reason not in _NEVER_FACTORS]
        if named := {names[column]: column for column in usable[:_MAX_UNUSED]}:
            texts = [name for name, column in named.items() if column in cells.text_columns]
            frame = to_frame(cells, named, dict.fromkeys(texts, ()))
            rows = samples.join.rows if file is samples.table else samples.join.records
            frame = frame.astype(dict.fromkeys(texts, "category")).reindex(rows)
            frames.append(frame.reset_index(drop=True))
    unused = pd.concat(frames, axis=1)
    return unused.loc[:, ~unused.columns.duplicated(keep="last")]
