"""Each sample's cells and labels, from one file or two."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from selftrain.checks import FloatArray, IntArray
from selftrain.tables.cells import Cells
from selftrain.tables.columns import PEDIGREE, find_ids, name_rows, possible_ids, sample_names
from selftrain.tables.groups import find_groups
from selftrain.tables.join import join
from selftrain.tables.names import Header
from selftrain.tables.source import Source
from selftrain.tables.summaries import refuse_summary_rows
from selftrain.tables.table import Table
from selftrain.tables.values import (
    check_features,
    read_labels,
    refuse_missing_codes,
    refuse_unreadable,
    to_frame,
)

_TARGET_REMEDY = (
    "Give a number. For an unlabelled row leave the cell empty, or name that text with --missing."
)


@dataclass(frozen=True)
class Roles:
    """The columns that the user named. `covariates` are always features, and may be in the file of labels."""

    targets: Sequence[str]
    id: str | None = None
    groups: str | None = None
    weights: str | None = None
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    covariates: Sequence[str] = ()

    @property
    def about_labels(self) -> list[str]:
        return [*self.targets, *filter(None, (self.groups, self.weights))]

    def with_covariates_split(self, headers: Sequence[Header]) -> Self:
        """``a,b`` is two covariates, unless it is the name of a column."""
        lists = (
            [name] if any(each.has(name) for each in headers) else name.split(",")
            for name in self.covariates
        )
        return replace(
            self, covariates=list(dict.fromkeys(name.strip() for names in lists for name in names))
        )


class Identity(NamedTuple):
    ids: dict[int, str]  # the table's ID columns, with the reasons
    row_names: list[str]
    groups: IntArray | None


@dataclass
class Samples:
    """`rows` are those of `cells`, repeated for each record of labels. `records` are those of `labels`, or -1."""

    table: Table
    cells: Cells
    rows: IntArray
    labels: Cells | None = None
    records: IntArray = field(default_factory=lambda: np.zeros(0, dtype=int))
    chosen_id: int | None = None  # by --id, or for the join
    notes: list[str] = field(default_factory=list)

    def locate(self, name: str) -> tuple[Cells, int, IntArray]:
        """The cells that hold a column, its position there, and each sample's row there. The labels come first."""
        if self.labels is not None and (column := self.labels.header.find(name)) is not None:
            return self.labels, column, self.records
        return self.cells, self.cells.header.require(name), self.rows

    def spelling(self, name: str) -> str:
        """A column's name as its file has it."""
        cells, column, _ = self.locate(name)
        return cells.header.names[column]

    def text(self, name: str) -> list[str]:
        cells, column, rows = self.locate(name)
        texts = [*sample_names(cells, column), ""]
        return [texts[row] for row in rows]

    def numbers(self, name: str, remedy: str) -> FloatArray:
        cells, column, rows = self.locate(name)
        option = "--decimal" if cells is self.cells else "--labels-decimal"
        values = read_labels(cells, column, remedy, option, self.notes)
        refuse_missing_codes(
            values[:, None], [name], cells.header.path, self.table.source.options, are_labels=True
        )
        return np.append(values, np.nan)[rows]

    def targets(self, names: Sequence[str]) -> FloatArray:
        y = (
            np.array([self.numbers(name, _TARGET_REMEDY) for name in names])
            .reshape(-1, len(self.rows))
            .T
        )
        for name, labels in zip(names, y.T, strict=True):
            # Some instruments write 0 for "not measured". It may as well be real, so it is not refused.
            rest, n_zeros = np.unique(labels[np.abs(labels) > 0]), int((labels == 0).sum())
            if n_zeros and len(rest) >= 10 and rest[0] > np.ptp(rest) / 3:
                self.notes.append(
                    f"{n_zeros:,} value(s) of {name!r} are 0, far below the rest. Empty any that were not measured."
                )
        return y

    def from_labels(
        self, names: Sequence[str], categories: Mapping[str, Sequence[str]]
    ) -> pd.DataFrame:
        """Features, such as the site of each record, that are in the file of labels."""
        if self.labels is None:
            return pd.DataFrame(index=range(len(self.rows)))
        columns = {name: self.labels.header.require(name) for name in names}
        refuse_unreadable(self.labels, list(columns.values()), "--labels-decimal")
        self.notes += check_features(self.labels, columns, categories, self.table.source.options)
        return (
            to_frame(self.labels, columns, categories).reindex(self.records).reset_index(drop=True)
        )

    def identify(
        self, taken: Collection[int], y: FloatArray, groups: str | None = None
    ) -> Identity:
        """`taken` columns are not IDs. `y` has each sample's labels, and `groups` is the column of --groups."""
        any_label, by_row = np.full(len(y), np.nan), np.full(len(self.cells), np.nan)
        for labels in y.T:
            any_label = np.where(np.isnan(any_label), labels, any_label)
        by_row[self.rows] = any_label
        chosen = {} if self.chosen_id is None else {self.chosen_id: "ID"}
        ids = find_ids(self.cells, self.table.grid.n_id_columns, taken, by_row) | chosen
        texts = {
            column: np.take(sample_names(self.cells, column), self.rows).tolist()
            for column, reason in ids.items()
            if reason != PEDIGREE
        }
        return Identity(
            ids,
            np.take(name_rows(self.cells, chosen or texts), self.rows).tolist(),
            find_groups(
                self.text(groups) if groups else None, texts, self.chosen_id, any_label, self.notes
            ),
        )


def open_tables(
    source: Source, roles: Roles, labels_source: Source | None
) -> tuple[Table, Table | None]:
    """The table, and its labels if they are elsewhere: in their own file, or in a workbook's only other sheet."""
    targets = roles.targets
    if labels_source is not None:
        if not targets:
            raise ValueError(
                "--labels needs --target, to say which of its columns holds the labels."
            )
        labels = Table(labels_source._replace(is_main=False), roles.about_labels, targets)
        # The names that two files share mark out the table's header.
        shared = [
            name for name in labels.header.names[:20] if name not in targets and name[:1].isalpha()
        ]
        return Table(source, [roles.id] if roles.id else shared, targets), labels
    table = Table(source, roles.about_labels, targets)
    if targets and len(table.grid.other_sheets) == 1 and not any(map(table.header.has, targets)):
        labels = Table(
            source._replace(sheet=table.grid.other_sheets[0]), roles.about_labels, targets
        )
        if any(map(labels.header.has, targets)):
            return table, labels
    return table, None


def read_samples(
    table: Table,
    labels: Table | None,
    roles: Roles,
    verbatim: Collection[int] = (),
    ranges: FloatArray | None = None,
) -> Samples:
    """`verbatim` and `ranges` are for the table, as in `Table.read`."""
    _check_roles(table, labels or table, roles)
    named = [roles.id, roles.groups]
    shared = [name for name in labels.header.names[:20] if table.header.has(name)] if labels else []
    cells = read_cells(table, table.header.find_all([*named, *shared]).union(verbatim), ranges)
    chosen = table.header.find(roles.id)
    if labels is None:
        return Samples(table, cells, np.arange(len(cells)), chosen_id=chosen, notes=[*table.notes])
    found = read_cells(labels, labels.header.find_all([*named, *shared, *roles.covariates]))
    wanted = labels.header.find_all([*roles.about_labels, *roles.covariates])
    rows, records, id_column, notes = join(table, cells, labels, found, roles.id, wanted)
    chosen = chosen if id_column is None else id_column
    return Samples(table, cells, rows, found, records, chosen, table.notes + labels.notes + notes)


def _check_roles(table: Table, holder: Table, roles: Roles) -> None:
    """`holder` is the table that must have the targets."""
    if absent := [name for name in roles.targets if not holder.header.has(name)]:
        if holder.header.markers and not holder.header.is_plink:
            raise ValueError(
                f"{holder.path} holds genotypes, but no {absent[0]!r}. Give a file of traits with --labels."
            )
        holder.refuse_if_names_start_rows(absent)
    columns = [holder.header.require(name) for name in roles.targets]
    if len(set(columns)) < len(columns):
        raise ValueError("A target is named twice. Give each --target once.")
    for option, name in [
        ("--id", roles.id),
        *(("--covariates", name) for name in roles.covariates),
    ]:
        if holder.header.find(name) in columns:
            raise ValueError(f"{name!r} cannot be both {option} and --target.")
    for name in filter(None, [roles.id, *roles.about_labels, *roles.covariates]):
        if not holder.header.has(name):
            table.header.require(name)


def read_cells(table: Table, verbatim: set[int], ranges: FloatArray | None = None) -> Cells:
    """Any column that may hold IDs is kept as it was written too."""
    cells = table.read(verbatim.union(possible_ids(table.header, table.grid.n_id_columns)), ranges)
    refuse_summary_rows(cells, find_ids(cells, table.grid.n_id_columns, ()))
    return cells
