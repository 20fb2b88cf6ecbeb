"""The one step that guesses: from files and options to the layout, the join and the roles."""

from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.tables.calls import find_letter_markers
from selftrain.tables.file import TableFile
from selftrain.tables.ids import find_ids
from selftrain.tables.roles import ASIDE, ID, Role, Roles, decide_roles, roles_by_options
from selftrain.tables.samples import Samples, open_files, read_samples
from selftrain.tables.source import Choices, Source


class Decision(NamedTuple):
    samples: Samples  # the files, with their layouts, and the join
    unlabelled: TableFile | None
    y: FloatArray  # a column for each target
    roles: Roles  # of the table's columns
    labels_roles: Roles

    @property
    def files(self) -> list[TableFile]:
        return list(filter(None, [self.samples.table, self.samples.labels, self.unlabelled]))

    @property
    def roles_by_file(self) -> dict[TableFile, Roles]:
        table, labels = self.samples.table, self.samples.labels
        return {table: self.roles} | ({labels: self.labels_roles} if labels else {})


@np.errstate(over="ignore", invalid="ignore")  # Cells may be huge or infinite.
def decide(
    source: Source, choices: Choices, labels: Source | None, unlabelled: Source | None
) -> Decision:
    samples = read_samples(*open_files(source, choices, labels), choices)
    table = samples.table
    if letters := find_letter_markers(samples.cells):
        table.count_letters(letters)
    more = unlabelled and _read_unlabelled(unlabelled, samples)
    files = filter(None, [table, samples.labels, more])
    for code in set.intersection(*(file.codes.unplaced for file in files)):
        raise ValueError(f"--missing {code} names no column. Give CODE, or COLUMN=CODE.")
    y = samples.targets(choices.targets)
    roles = decide_roles(samples, y, more.read() if more else None)
    return Decision(samples, more or None, y, roles, _roles_among_labels(samples))


def _read_unlabelled(source: Source, samples: Samples) -> TableFile:
    """The table's ranges settle whether 1,234 is a thousand there."""
    header, choices = samples.table.header, samples.choices
    names = [name for name in header.names if name and name not in header.repeated]
    expected = [name for name in names[-5:] if name not in choices.targets]
    file = TableFile(source._replace(is_main=False, expected=expected))
    columns = file.header.find_each(names)
    ranges = np.full((2, len(file.header.names)), np.nan)
    own = list(header.find_each(list(columns)).values())
    ranges[:, list(columns.values())] = samples.cells.ranges[:, own]
    file.read(file.header.find_all(choices.ids), ranges)
    return file


def _roles_among_labels(samples: Samples) -> Roles:
    roles = Roles({}, usual=Role(ASIDE, "in the file of labels"))
    if samples.labels:
        header, choices = samples.labels.header, samples.choices
        ids = find_ids(samples.labels.read(), header.find_all(choices.targets), None)
        roles.settled |= {column: Role(ID, reason) for column, reason in ids.items()}
        roles.settled |= dict.fromkeys(samples.join.labels_key, Role(ID, "the key"))
        roles.settled |= roles_by_options(header, choices)
    return roles
