"""The options of every command that reads a table, in groups for `with_option_groups`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from selftrain.tables.source import Choices, ReadOptions, Source

if TYPE_CHECKING:
    from selftrain.tables.decision import Decision

_of_reading = partial(Option, rich_help_panel="Reading files")
_of_roles = partial(Option, rich_help_panel="Columns and samples")

_TABLE_HELP = "Text, Excel, Parquet or NumPy with a row for each sample; or PLINK, VCF or HapMap."
TablePath = Annotated[Path, Argument(help=_TABLE_HELP)]
IdColumns = Annotated[
    list[str] | None,
    _of_roles("--id", help="The column of sample IDs, if it is not obvious; or several, as a,b."),
]
ModelPath = Annotated[Path, Argument(help="A file written by selftrain fit.")]
Coverage = Annotated[float, Option(help="The share of true values that the intervals should hold.")]
Force = Annotated[bool, Option("--force", help="Let an output replace a file of any kind.")]


@dataclass(frozen=True)
class ReadingOptions:
    """How to read TABLE."""

    sheet: Annotated[str | None, _of_reading(help="The sheet of TABLE, if it has several.")] = None
    encoding: Annotated[str | None, _of_reading(help="If not UTF-8, UTF-16 or cp1252.")] = None
    separator: Annotated[str | None, _of_reading(help="The mark between cells, or 'tab'.")] = None
    decimal: Annotated[str | None, _of_reading(help="The decimal mark: '.' or ','.")] = None
    missing: Annotated[
        list[str] | None,
        _of_reading(help="A code for a gap, such as -999, or COLUMN=CODE. Repeatable."),
    ] = None
    transpose: Annotated[bool, _of_reading("--transpose", help="Each column is a sample.")] = False

    def source(self, path: Path) -> Source:
        missing = self.missing or ()
        options = ReadOptions(self.encoding, self.separator, self.decimal, missing, self.transpose)
        return Source(path, self.sheet, options)


def _only(option: str, paths: list[Path] | None) -> Path | None:
    """A repeated option would otherwise keep its last file, and lose the others in silence."""
    if paths and len(paths) > 1:
        raise ValueError(
            f"{option} takes one file, but got {len(paths)}. Gather their rows in one."
        )
    return paths[0] if paths else None


@dataclass(frozen=True)
class LabelOptions:
    """Where the targets are, if not in TABLE."""

    label_files: Annotated[
        list[Path] | None,
        Option("--labels", help="A second file that holds the targets, joined by ID."),
    ] = None
    labels_sheet: Annotated[
        str | None, _of_reading(help="The sheet of --labels, or another sheet of TABLE.")
    ] = None
    labels_decimal: Annotated[str | None, _of_reading(help="The decimal mark of --labels.")] = None

    @property
    def labels(self) -> Path | None:
        return _only("--labels", self.label_files)

    def source(self, table: Source) -> Source | None:
        return table.beside(self.labels, self.labels_sheet, self.labels_decimal)


@dataclass(frozen=True)
class UnlabelledOptions:
    """Where more rows are."""

    unlabelled_files: Annotated[
        list[Path] | None, Option("--unlabelled", help="A file of more rows, without targets.")
    ] = None
    unlabelled_sheet: Annotated[
        str | None, _of_reading(help="The sheet of --unlabelled, or another sheet of TABLE.")
    ] = None

    @property
    def unlabelled(self) -> Path | None:
        return _only("--unlabelled", self.unlabelled_files)

    def source(self, table: Source) -> Source | None:
        return table.beside(self.unlabelled, self.unlabelled_sheet)


@dataclass(frozen=True)
class RoleOptions:
    """What the columns are, and which samples to leave out."""

    ids: IdColumns = None
    features: Annotated[
        list[str] | None, _of_roles(help="Use only these: a,b or 'nm*' or first:last.")
    ] = None
    drop: Annotated[
        list[str] | None, _of_roles(help="Leave these out; written like --features.")
    ] = None
    covariates: Annotated[
        list[str] | None, _of_roles(help="Columns, such as batch, to fit with no penalty.")
    ] = None
    groups: Annotated[
        str | None, _of_roles(help="The column whose equal values are held out together.")
    ] = None
    weights: Annotated[
        str | None, _of_roles(help="The column of weights for the labelled rows.")
    ] = None
    exclude: Annotated[
        list[str] | None, _of_roles(metavar="ID", help="Leave this sample out. Repeatable.")
    ] = None

    def choices(self, targets: Sequence[str] | None) -> Choices:
        given = {name: value for name, value in vars(self).items() if value}
        return Choices(targets or (), **given)


def decide_reading(
    table: Path,
    targets: Sequence[str] | None,
    roles: RoleOptions,
    reading: ReadingOptions,
    labels: LabelOptions,
    unlabelled: UnlabelledOptions | None = None,
) -> "Decision":
    """Read the files by the options. `tables.training.rows_of` makes the rows to fit from this."""
    from selftrain.tables.decision import decide

    source = reading.source(table)
    more = unlabelled.source(source) if unlabelled else None
    return decide(source, roles.choices(targets), labels.source(source), more)
