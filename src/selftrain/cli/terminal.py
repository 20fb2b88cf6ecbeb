"""Printing. Users' text is shown as it is, and is never taken for markup or a control code."""

import json
import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from pathlib import Path

import typer

from selftrain.output import is_standard_output


def printable(text: str) -> str:
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def say(text: str = "", *, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    for sign, plain in [("±", "+/-"), ("R²", "R2")]:
        if not sign[-1].encode(encoding, "ignore"):
            text = text.replace(sign, plain)
    typer.echo(printable(text).encode(encoding, "backslashreplace").decode(encoding), err=err)


def clear_of(output: Path | None) -> AbstractContextManager[object]:
    """Print to standard error here if `output` takes standard output. Write it outside this."""
    return redirect_stdout(sys.stderr) if is_standard_output(output) else nullcontext()


@contextmanager
def noting_warnings(notes: list[str]) -> Iterator[None]:
    """Warnings belong in the report, where they are read."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    notes += dict.fromkeys(str(warning.message) for warning in caught)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([_format(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _format(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "-" if math.isnan(value) else f"{value:#.4g}".rstrip(".")


def to_json(value: object) -> str:
    """Strict JSON, in which an infinite or undefined number is null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2)
