"""What the user said about the files and their columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# This admits the densest genotyping arrays, and refuses a large file that lacks line ends.
MAX_COLUMNS = 2_000_000


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a matter to be worked out."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()
    transpose: bool = False

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            vars(self)["separator"] = "\t"
        separator = self.separator
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError(f"--separator must be one character, or 'tab'; got {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ','; got {self.decimal!r}.")


class Source(NamedTuple):
    """The `options` were given for the main table, so for any other file they are only hints."""

    path: Path
    sheet: str | None = None
    options: ReadOptions = ReadOptions()
    is_main: bool = True
    decimal: str | None = None  # given for this very file
    expected: Collection[str] = ()  # names that tell its header from a title

    def beside(
        self, path: Path | None, sheet: str | None, decimal: str | None = None
    ) -> "Source | None":
        """A second file, or another sheet of this one, if either is named."""
        if not (path or sheet):
            return None
        checked = ReadOptions(decimal=decimal).decimal
        return Source(path or self.path, sheet, self.options, is_main=False, decimal=checked)


@dataclass(frozen=True)
class Choices:
    """The columns and samples that the user named. Covariates may be in the file of labels."""

    targets: Sequence[str] = ()
    ids: Sequence[str] = ()
    groups: str | None = None
    weights: str | None = None
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    covariates: Sequence[str] = ()
    exclude: Sequence[str] = ()

    @property
    def about_labels(self) -> list[str]:
        return [*self.targets, *filter(None, (self.groups, self.weights))]


def check_width(path: Path, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        limit = f"{MAX_COLUMNS:,} columns"
        raise ValueError(f"{path} is over the limit of {limit}. Keep fewer features.")
