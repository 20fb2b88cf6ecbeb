"""Features, targets, groups and weights from a lab's files, with an account of what was read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.tables.features import read_features, reasons_to_set_aside
from selftrain.tables.names import list_some
from selftrain.tables.samples import Roles, Samples, open_tables, read_samples
from selftrain.tables.source import Source

__all__ = ["Roles", "TrainingRows", "read_dataset"]


@dataclass
class TrainingRows:
    """`X` has float and category columns, with NaN for a gap. `y` has a column for each target, likewise.

    `row_names` are the rows' IDs, or their numbers in the file. `covariates` are among the `features`.
    """

    X: pd.DataFrame
    y: FloatArray
    weights: FloatArray | None
    groups: IntArray | None
    row_names: list[str]
    targets: list[str]
    covariates: list[str]
    id_columns: list[str]
    set_aside: dict[str, str]
    notes: list[str]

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


@np.errstate(over="ignore", invalid="ignore")  # cells may be huge or infinite
def read_dataset(
    source: Source,
    roles: Roles,
    labels: Source | None = None,
    unlabelled: Source | None = None,
    *,
    needs_labels: bool = True,
) -> TrainingRows:
    """With `needs_labels`, a target that has no values is refused. There need not be any target."""
    table, labels_table = open_tables(source, roles, labels)
    roles = roles.with_covariates_split([each.header for each in (table, labels_table) if each])
    samples = read_samples(table, labels_table, roles)
    header, notes = table.header, samples.notes
    y = samples.targets(roles.targets)
    for name, column in zip(roles.targets, y.T, strict=True):
        if needs_labels and np.isnan(column).all():
            raise ValueError(
                f"No row has a value for {name!r}, so there are no labelled rows. Fill some in."
            )
    weights = None if roles.weights is None else _read_weights(samples, roles.weights, y)
    taken = header.find_all([*roles.targets, roles.weights, *roles.covariates])
    ids, row_names, groups = samples.identify(taken, y, roles.groups)

    reasons = reasons_to_set_aside(samples, roles, ids, y)
    X, more_names = read_features(samples, roles, reasons, y, unlabelled)
    y = np.pad(y, [(0, len(more_names)), (0, 0)], constant_values=np.nan)
    weights = None if weights is None else np.pad(weights, (0, len(more_names)))
    groups = (
        None if groups is None else np.append(groups, groups.max() + 1 + np.arange(len(more_names)))
    )
    row_names += more_names

    targets, covariates = (
        list(map(samples.spelling, names)) for names in (roles.targets, roles.covariates)
    )
    is_measured = ~X.columns.isin(covariates)
    kept = (X.notna().to_numpy() & is_measured).any(axis=1) | ~is_measured.any()
    if not kept.all():
        empty = np.compress(~kept, row_names).tolist()
        notes.append(
            f"{len(empty):,} row(s) with no feature values were left out: {list_some(empty)}."
        )
        X, y, row_names = (
            X[kept].reset_index(drop=True),
            y[kept],
            np.compress(kept, row_names).tolist(),
        )
        weights, groups = (None if each is None else each[kept] for each in (weights, groups))

    set_aside = {
        header.names[column] or f"column {column + 1}": reason
        for column, reason in sorted(reasons.items())
        if reason != "target" and (header.names[column] or reason != "empty")
    }
    id_columns = [header.names[column] for column in ids]
    return TrainingRows(
        X, y, weights, groups, row_names, targets, covariates, id_columns, set_aside, notes
    )


def _read_weights(samples: Samples, name: str, y: FloatArray) -> FloatArray:
    weights = samples.numbers(name, "Give a weight of 0 or more.")
    if not (weights[~np.isnan(y).all(axis=1)] >= 0).all():
        raise ValueError(f"Column {name!r} must give each labelled row a weight of 0 or more.")
    return weights
