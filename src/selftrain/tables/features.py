"""The features to fit: which columns they are, and their values in each file."""

import re

import numpy as np
import pandas as pd

from selftrain.checks import BoolArray, FloatArray
from selftrain.tables.cells import Cells
from selftrain.tables.columns import (
    are_whole,
    describe_doubtful_ids,
    find_ids,
    find_non_features,
    find_values_beside_markers,
    find_values_beside_spectrum,
    is_related,
    name_rows,
)
from selftrain.tables.markers import count_rarer_alleles
from selftrain.tables.names import is_unnamed, list_some
from selftrain.tables.samples import Roles, Samples, read_cells
from selftrain.tables.source import Source
from selftrain.tables.table import Table
from selftrain.tables.values import check_features, refuse_unreadable, take_columns, to_frame

_LAB_VALUE = "lab value"
_CODE_HEADER = re.compile(
    r"(batch|lot|site|loc(ation)?|env(ironment)?|trial|block|rep|herd|farm|instrument|lab|plate|run|day|year|season)"
    r"[ _.-]?(id|no|nr|number|code)?",
    re.IGNORECASE,
)


def reasons_to_set_aside(
    samples: Samples, roles: Roles, ids: dict[int, str], y: FloatArray
) -> dict[int, str]:
    """Why each column that is not a feature is not one. A later rule overrides an earlier."""
    cells, header = samples.cells, samples.cells.header
    everything = set(range(len(header.names)))
    reasons = (
        find_non_features(cells) | _unused_in_genotypes(samples, y) | samples.table.marked | ids
    )
    if roles.features:
        by_name = header.find_all(
            name for choice in roles.features for name in [choice, *choice.split(",")]
        )
        reasons = dict.fromkeys(everything - header.select(roles.features), "not in --features") | {
            column: reason for column, reason in reasons.items() if column not in by_name
        }
    reasons |= dict.fromkeys(header.select(roles.drop), "dropped")
    for role, names in [
        ("groups", [roles.groups]),
        ("weights", [roles.weights]),
        ("target", roles.targets),
    ]:
        reasons |= dict.fromkeys(header.find_all(names), role)
    for name in roles.covariates:
        held, column, _ = samples.locate(name)
        if held is cells:
            reasons.pop(column, None)
        elif (namesake := header.find(name)) is not None:
            reasons[namesake] = "taken from --labels"

    covariates = header.find_all(roles.covariates)
    candidates = everything - set(reasons) - covariates
    if roles.features:
        return reasons
    if beside := find_values_beside_spectrum(cells, candidates):
        reasons |= dict.fromkeys(beside, _LAB_VALUE)
        listed = list_some([header.names[column] for column in sorted(beside)])
        samples.notes.append(
            f"Columns beside the spectrum were taken for other lab values: {listed}. "
            "If new samples will have them too, keep all with --features '*', or some with --covariates."
        )
    elif beside := find_values_beside_markers(cells, candidates):
        samples.notes.append(
            f"Columns beside the markers or bits are features too: {list_some([header.names[at] for at in beside])}. "
            "If they are other traits, which new samples will lack, --drop them, or the error will be too low."
        )
    unchosen = ids.keys() - {samples.chosen_id, *range(samples.table.grid.n_id_columns)}
    samples.notes += describe_doubtful_ids(
        cells, unchosen, reasons | dict.fromkeys(covariates, "covariate")
    )
    return reasons


def _unused_in_genotypes(samples: Samples, y: FloatArray) -> dict[int, str]:
    """Markers that do not vary, and PLINK's SEX unless the labels depend on it, as other formats lack it."""
    header, numbers = samples.cells.header, samples.cells.numbers
    if not header.markers:
        return {}
    varies = np.fmax.reduce(numbers) > np.fmin.reduce(numbers)
    reasons = {column: "does not vary" for column in header.markers if not varies[column]}
    sex = header.find("SEX") if header.is_plink else None
    if sex is not None and not any(
        is_related(numbers[samples.rows, sex], labels) for labels in y.T
    ):
        reasons[sex] = "no clear effect"
    return reasons


def read_features(
    samples: Samples,
    roles: Roles,
    reasons: dict[int, str],
    y: FloatArray,
    unlabelled: Source | None,
) -> tuple[pd.DataFrame, list[str]]:
    """The features of the samples and of the unlabelled file, and that file's row names. This adds to `reasons`."""
    cells, header, options = samples.cells, samples.cells.header, samples.table.source.options
    usable = [column for column in range(len(header.names)) if column not in reasons]
    refuse_unreadable(cells, usable)
    is_filled = _is_filled(cells, usable)[samples.rows]
    usable = _keep_usable(samples, roles, usable, is_filled, y, reasons)
    if unnamed := [column for column in usable if is_unnamed(header.names[column])]:
        raise ValueError(
            f"Column {unnamed[0] + 1} of {header.path} has values but no name. Name it, or delete it."
        )
    columns = header.find_features(
        [header.names[column] for column in usable]
    )  # which refuses a repeated name

    covariates = {samples.spelling(name): samples.locate(name) for name in roles.covariates}
    categories: dict[str, list[str]] = {
        header.names[column]: [] for column in cells.text_columns.intersection(usable)
    }
    categories |= {
        name: [] for name, (held, column, _) in covariates.items() if _holds_codes(held, column)
    }
    X = to_frame(cells, columns, categories)
    X = X if len(samples.rows) == len(X) else X.take(samples.rows).reset_index(drop=True)
    parts, more_names = [(cells, columns)], list[str]()
    if unlabelled is not None:
        more, matched, more_names = _read_unlabelled(unlabelled, samples, roles, columns)
        X = pd.concat([X, to_frame(more, matched, categories)], ignore_index=True)
        y = np.pad(y, [(0, len(more)), (0, 0)], constant_values=np.nan)
        usable = _keep_usable(samples, roles, usable, X.notna().to_numpy(), y, reasons)
        X = X[[header.names[column] for column in usable]]
        parts.append((more, matched))
    for part, found in parts:
        kept = {name: column for name, column in found.items() if columns[name] not in reasons}
        samples.notes += check_features(part, kept, categories, options)

    brought = [name for name, (held, _, _) in covariates.items() if held is not cells]
    if brought:
        X = pd.concat([X, samples.from_labels(brought, categories)], axis=1)
    for name in X.columns.intersection(list(categories)):
        X[name] = X[name].astype("category")
    markers = [header.names[column] for column in usable if column in header.markers]
    if markers := [name for name in markers if name not in covariates]:
        X = count_rarer_alleles(X, markers)
    return X, more_names


def _holds_codes(cells: Cells, column: int) -> bool:
    """For a covariate. Batches 1, 2 and 3 each need an offset of their own; for two, a slope is the same."""
    is_numbered = are_whole(cells, column) and pd.Series(cells.numbers[:, column]).nunique() > 2
    return column in cells.text_columns or (
        is_numbered and bool(_CODE_HEADER.fullmatch(cells.header.names[column]))
    )


def _is_filled(cells: Cells, columns: list[int]) -> BoolArray:
    is_filled = ~np.isnan(cells.numbers)
    words = cells.words_in(cells.text_columns)
    is_filled[words["row"], words["column"]] = True
    return take_columns(is_filled, columns)


def _keep_usable(
    samples: Samples,
    roles: Roles,
    columns: list[int],
    is_filled: BoolArray,
    y: FloatArray,
    reasons: dict[int, str],
) -> list[int]:
    """Less the empty columns and the lab values, which join `reasons`."""
    header = samples.cells.header
    covariates = header.find_all(roles.covariates)
    empty = np.compress(~is_filled.any(axis=0), columns).tolist()
    if unfilled := covariates.intersection(empty):
        raise ValueError(
            f"The covariate {header.names[min(unfilled)]!r} is empty. Fill it in, or leave it out."
        )
    lab_values = np.compress(_find_lab_values(is_filled, ~np.isnan(y)), columns).tolist()
    if lab_values := [
        column for column in lab_values if column not in covariates and column not in header.markers
    ]:
        listed = list_some([header.names[column] for column in lab_values])
        if len(lab_values) > max(len(columns) - len(empty) - len(lab_values), 10):
            raise ValueError(
                f"Most columns of {header.path} are empty in the unlabelled rows: {listed}. If they are other lab "
                "values, name the true features with --features. If those rows are incomplete, remove them."
            )
        samples.notes.append(
            f"Columns that are known only where the target is are lab values, not features: {listed}."
        )
    reasons |= dict.fromkeys(empty, "empty") | dict.fromkeys(lab_values, _LAB_VALUE)
    if not (usable := [column for column in columns if column not in reasons]):
        raise ValueError(
            f"{header.path} has no feature columns left. Check the separator, --features and --drop."
        )
    return usable


def _find_lab_values(is_filled: BoolArray, labelled: BoolArray) -> BoolArray:
    """The columns that are known where a target is, and seldom or never elsewhere. New rows will lack them too."""
    found = np.zeros(is_filled.shape[1], dtype=bool)
    has_values = is_filled.any(axis=1)
    for known in labelled.T:
        if (known & has_values).any() and (~known & has_values).any():
            found |= is_filled[~known & has_values].mean(axis=0) < 0.25 * is_filled[
                known & has_values
            ].mean(axis=0)
    return found


def _read_unlabelled(
    source: Source, samples: Samples, roles: Roles, columns: dict[str, int]
) -> tuple[Cells, dict[str, int], list[str]]:
    """Its cells, its column for each of the table's `columns`, and its rows' names."""
    table = Table(source._replace(is_main=False), list(columns)[:5], roles.targets)
    remedy = "Add them or, if they are lab values, leave them out with --drop."
    matched = table.match_features(
        list(columns), remedy, optional=list(map(samples.spelling, roles.covariates))
    )
    numbers = take_columns(samples.cells.numbers, [columns[name] for name in matched])
    ranges = np.full((2, len(table.header.names)), np.nan)
    ranges[:, list(matched.values())] = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    cells = read_cells(table, table.header.find_all([roles.id]), ranges)
    refuse_unreadable(cells, list(matched.values()))
    samples.notes += table.notes
    if any(any(cells.values(column)) for column in table.header.find_all(roles.targets)):
        samples.notes.append(
            f"The target values in {table.path} were not used: its rows count as unlabelled."
        )
    ids = table.header.find_all([roles.id]) or find_ids(
        cells, table.grid.n_id_columns, set(matched.values())
    )
    return cells, matched, name_rows(cells, ids)
