"""A file with what the user said about it, and the rows that every format turns it into."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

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
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"--separator must be one character, or 'tab'; got {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ','; got {self.decimal!r}.")


class Source(NamedTuple):
    """`options` were given for the command's TABLE. For any other file, `is_main` is false and they are hints."""

    path: Path
    sheet: str | None = None
    options: ReadOptions = ReadOptions()
    is_main: bool = True
    decimal: str | None = None  # given for this very file
    expected: Collection[str] = ()  # names in its header


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[Any]  # text, typed values, or None


class Grid(NamedTuple):
    """A file's rows, and whatever its format already says about them."""

    rows: Iterator[Row]
    header: list[str] | None = None  # None if it is still to be found among the rows
    n_id_columns: int = 0  # at the left
    decimal: str | None = None  # the mark to expect, unless the cells show another
    n_rows: int = 0  # if it is known before they are read
    other_sheets: Sequence[str] = ()
    notes: Sequence[str] = ()
    may_be_turned: bool = True  # false if the format says which way the samples run


def check_width(path: Path, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{path} is over the limit of {MAX_COLUMNS:,} columns. Keep fewer features."
        )
