"""The options of every command that reads a table."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from selftrain.tables.source import ReadOptions, Source

TablePath = Annotated[
    Path,
    Argument(
        help="CSV, text, Excel, Parquet or NumPy with a row for each sample; or PLINK, VCF or HapMap."
    ),
]
IdColumn = Annotated[
    str | None, Option("--id", help="The column of sample IDs, if it is not obvious.")
]
Features = Annotated[list[str] | None, Option(help="Use only these: a,b or 'nm*' or first:last.")]
Drop = Annotated[list[str] | None, Option(help="Leave these out; written like --features.")]
ModelPath = Annotated[Path, Argument(help="A file written by selftrain fit.")]
Coverage = Annotated[float, Option(help="The share of true values that the intervals should hold.")]
Force = Annotated[bool, Option("--force", help="Let --output replace a file of any kind.")]


def _option(*names: str, help: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Reading files")


@dataclass(frozen=True)
class Reading:
    """How to read TABLE."""

    sheet: Annotated[str | None, _option(help="The sheet of TABLE, if it has several.")] = None
    encoding: Annotated[str | None, _option(help="If not UTF-8, UTF-16 or Windows-1252.")] = None
    separator: Annotated[str | None, _option(help="The character between cells, or 'tab'.")] = None
    decimal: Annotated[str | None, _option(help="The decimal mark: '.' or ','.")] = None
    missing: Annotated[
        list[str] | None, _option(help="A code for a missing value, such as -999. Repeatable.")
    ] = None
    transpose: Annotated[bool, _option("--transpose", help="Each column is a sample.")] = False

    def source(self, path: Path) -> Source:
        options = ReadOptions(
            self.encoding, self.separator, self.decimal, self.missing or (), self.transpose
        )
        return Source(path, self.sheet, options)


@dataclass(frozen=True)
class Labels:
    """Where the targets are, if not in TABLE."""

    labels: Annotated[
        Path | None, Option(help="A second file that holds the targets, joined by ID.")
    ] = None
    labels_sheet: Annotated[
        str | None, _option(help="The sheet of --labels, or another sheet of TABLE.")
    ] = None
    labels_decimal: Annotated[str | None, _option(help="The decimal mark of --labels.")] = None

    def source(self, table: Source) -> Source | None:
        return _beside(
            table, self.labels, self.labels_sheet, ReadOptions(decimal=self.labels_decimal).decimal
        )


@dataclass(frozen=True)
class Unlabelled:
    """Where more rows are."""

    unlabelled: Annotated[Path | None, Option(help="A file of more rows, without targets.")] = None
    unlabelled_sheet: Annotated[
        str | None, _option(help="The sheet of --unlabelled, or another sheet of TABLE.")
    ] = None

    def source(self, table: Source) -> Source | None:
        return _beside(table, self.unlabelled, self.unlabelled_sheet)


def _beside(
    table: Source, path: Path | None, sheet: str | None, decimal: str | None = None
) -> Source | None:
    return (
        Source(path or table.path, sheet, table.options, decimal=decimal) if path or sheet else None
    )


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each keyword-only parameter of the types above as its fields, and gather their values again."""
    parameters = inspect.signature(command).parameters.values()
    bundles = {
        each.name: each.annotation
        for each in parameters
        if each.annotation in (Reading, Labels, Unlabelled)
    }
    fields = {name: inspect.signature(bundle).parameters for name, bundle in bundles.items()}

    @wraps(command)
    def gathering(**options: Any) -> None:
        gathered = {
            name: bundle(**{field: options.pop(field) for field in fields[name]})
            for name, bundle in bundles.items()
        }
        command(**options, **gathered)

    spread = [
        field for each in parameters for field in fields.get(each.name, {each.name: each}).values()
    ]
    vars(gathering)["__signature__"] = inspect.Signature(
        [each.replace(kind=each.KEYWORD_ONLY) for each in spread]
    )
    gathering.__annotations__ = {each.name: each.annotation for each in spread}
    return gathering
