"""Each sample's cells and labels, from one file or two."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from selftrain.checks import FloatArray, IntArray
from selftrain.tables.cells import Cells
from selftrain.tables.codes import refuse_suspects
from selftrain.tables.file import TableFile
from selftrain.tables.groups import find_groups
from selftrain.tables.ids import name_rows, sample_names
from selftrain.tables.join import Join, join, shared_columns
from selftrain.tables.source import Choices, Source
from selftrain.tables.summaries import refuse_summary_rows
from selftrain.tables.values import read_labels


def split_names(given: Sequence[str], files: Sequence[TableFile]) -> list[str]:
    """``a,b`` is two names, unless it is the name of a column."""
    names = []
    for each in given:
        names += [each] if any(file.header.has(each) for file in files) else each.split(",")
    return list(dict.fromkeys(name.strip() for name in names))


@dataclass
class Samples:
    """The table's rows, each repeated for each of its records among the labels."""

    table: TableFile
    labels: TableFile | None
    choices: Choices
    join: Join
    notes: list[str] = field(default_factory=list)

    @property
    def cells(self) -> Cells:
        return self.table.read()

    def locate(self, name: str) -> tuple[TableFile, int, IntArray]:
        """The file that holds a column, its place there, and each sample's row there, or -1."""
        if self.labels and (column := self.labels.header.find(name)) is not None:
            return self.labels, column, self.join.records
        return self.table, self.table.header.require(name), self.join.rows

    def spelling(self, name: str) -> str:
        """A column's name as its file has it."""
        file, column, _ = self.locate(name)
        return file.header.names[column]

    def numbers(self, name: str, remedy: str) -> FloatArray:
        """Of a target or the weights."""
        file, column, rows = self.locate(name)
        option = "--decimal" if file is self.table else "--labels-decimal"
        values = read_labels(file.read(), column, remedy, option, self.notes)
        if not file.codes.trusts_numbers:
            refuse_suspects(file.read(), [column], are_labels=True)
        return np.append(values, np.nan)[rows]

    def targets(self, names: Sequence[str]) -> FloatArray:
        """A column for each."""
        remedy = "Give a number. For an unlabelled row, empty the cell or name it with --missing."
        y = np.empty((len(self.join.rows), len(names)))
        for name, labels in zip(names, y.T, strict=True):
            labels[:] = self.numbers(name, remedy)
            self._add_own_labels(name, labels)
            # Some instruments write 0 for "not measured". It may also be real, so it is kept.
            n_zeros = (labels == 0).sum()
            rest = np.unique(labels[np.abs(labels) > 0]) if n_zeros else labels[:0]
            if len(rest) >= 10 and rest[0] > np.ptp(rest) / 3:
                self.notes.append(
                    f"{n_zeros:,} value(s) of {name!r} are 0, far below the rest. If they were "
                    f"not measured, add --missing {name}=0."
                )
        return y

    def _add_own_labels(self, name: str, labels: FloatArray) -> None:
        """The table may have earlier labels, or an instrument's guesses under the same name.

        Guesses stand in the rows that the lab measured too, and differ from its values there.
        """
        column = self.table.header.find(name)
        if column is None or self.locate(name)[0] is self.table:
            return
        try:
            own = replace(self, labels=None, notes=[]).numbers(name, "")
        except ValueError:  # They are no numbers, and so no labels.
            return
        if not (is_more := np.isnan(labels) & ~np.isnan(own)).any():
            return
        theirs = f"{is_more.sum():,} more value(s) of {name!r} in {self.table.path}"
        if (np.abs(own - labels) > 1e-9 * np.abs(labels)).any():
            self.notes.append(
                f"{theirs} were not used, as that column disagrees with the file of labels. "
                "If they are labels, copy them to that file."
            )
        else:
            labels[is_more] = own[is_more]
            self.notes.append(f"{theirs} were used beside the file of labels.")

    def by_table_row(self, y: FloatArray) -> FloatArray:
        """A label for each row of the table that has any."""
        labels = np.full(len(self.cells), np.nan)
        is_known = ~np.isnan(values := _any_label(y))
        labels[self.join.rows[is_known]] = values[is_known]
        return labels

    def identify(self, ids: Collection[int], y: FloatArray) -> tuple[pa.Array, IntArray | None]:
        """Each sample's name and group. `ids` are the table's ID columns."""
        cells, key, rows = self.cells, self.join.key, self.join.rows
        refuse_summary_rows(cells, ids)

        def for_samples(texts: pa.Array) -> pa.Array:
            return texts if len(rows) == len(cells) else texts.take(rows)

        named = None
        if self.choices.groups:
            file, column, places = self.locate(self.choices.groups)
            named = sample_names(file.read(), column).take(pa.array(places, mask=places < 0))
        others = [for_samples(sample_names(cells, column)) for column in ids if column not in key]
        chosen = for_samples(sample_names(cells, *key)) if key else None
        groups = find_groups(named, chosen, others, _any_label(y), self.notes)
        return for_samples(name_rows(cells, ids, key)), groups


def _any_label(y: FloatArray) -> FloatArray:
    """Each row's first label, or NaN."""
    labels = y[:, 0] if y.shape[1] else np.full(len(y), np.nan)
    for column in y.T[1:]:
        labels = np.where(np.isnan(labels), column, labels)
    return labels


def open_files(
    source: Source, choices: Choices, labels_source: Source | None
) -> tuple[TableFile, TableFile | None]:
    """The table, and its labels if they are in their own file or in its only other sheet."""
    targets, wanted = choices.targets, choices.about_labels
    if labels_source is not None:
        if not targets:
            raise ValueError("--labels needs --target, to say which of its columns to use.")
        labels = TableFile(labels_source._replace(is_main=False, expected=wanted))
        # The names that two files share mark out the table's header.
        names = (name for name in labels.header.names[:20] if name[:1].isalpha())
        shared = [name for name in names if name not in targets]
        return TableFile(source._replace(expected=[*choices.ids] or shared)), labels
    table = TableFile(source._replace(expected=wanted))
    if targets and len(table.grid.other_sheets) == 1 and not any(map(table.header.has, targets)):
        labels = TableFile(source._replace(sheet=table.grid.other_sheets[0], expected=wanted))
        if any(map(labels.header.has, targets)):
            return table, labels
    return table, None


def read_samples(
    table: TableFile,
    labels: TableFile | None,
    choices: Choices,
    verbatim: Collection[int] = (),
    ranges: FloatArray | None = None,
) -> Samples:
    """`verbatim` and `ranges` are for the table, as in `TableFile.read`."""
    files = [table, labels] if labels else [table]
    ids, covariates = split_names(choices.ids, files), split_names(choices.covariates, files)
    choices = replace(choices, ids=ids, covariates=covariates)
    _check_choices(table, files[-1], choices)
    header, named = table.header, [*choices.ids, choices.groups]
    values = files[-1].header.find_all([*choices.targets, choices.weights])
    shared = shared_columns(header, labels.header, values) if labels else {}
    cells = table.read({*header.find_all(named), *shared.values(), *verbatim}, ranges)

    given = choices.ids
    if (
        not given
        and header.is_plink
        and len(cells.text(header.plink_ids[-1]).unique()) < len(cells)
    ):
        given = [header.names[column] for column in header.plink_ids]  # IIDs restart in a family.
    key = tuple(header.find(name) for name in given)
    joined = Join(np.arange(len(cells)), np.zeros(0, dtype=int))
    if labels:
        found = labels.read({*labels.header.find_all([*named, *choices.covariates]), *shared})
        used = labels.header.find_all([*choices.about_labels, *choices.covariates])
        joined = join(cells, found, given, values, used)
    if not joined.key:
        joined = joined._replace(key=tuple(column for column in key if column is not None))
    notes = [note for file in files for note in file.notes]
    return Samples(table, labels, choices, joined, [*notes, *joined.notes])


def _check_choices(table: TableFile, holder: TableFile, choices: Choices) -> None:
    """`holder` is the file that must have the targets."""
    header = holder.header
    if absent := [name for name in choices.targets if not header.has(name)]:
        if header.markers and not header.is_plink:
            fault = f"{holder.path} holds genotypes, but no {absent[0]!r}."
            raise ValueError(f"{fault} Give a file of traits with --labels.")
        if all(map(header.has, parts := absent[0].split(","))):
            raise ValueError(f"Give each target by itself: --target {' --target '.join(parts)}.")
        holder.refuse_if_names_start_rows(absent)
    columns = [header.require(name) for name in choices.targets]
    if len(set(columns)) < len(columns):
        raise ValueError("A target is named twice. Give each --target once.")
    for option, names in [("--id", choices.ids), ("--covariates", choices.covariates)]:
        for name in (name for name in names if header.find(name) in columns):
            raise ValueError(f"{name!r} cannot be both {option} and --target.")
    for name in [*choices.ids, *choices.about_labels, *choices.covariates]:
        if not header.has(name):
            table.header.require(name)
