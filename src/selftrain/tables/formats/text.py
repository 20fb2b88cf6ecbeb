"""Delimited text, compressed or not."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from charset_normalizer import from_bytes
from clevercsv import Detector

from selftrain.tables.source import Grid, Row, Source

MAX_LINE = 2**26  # characters
_SAMPLE_CHARACTERS = 30_000
_QUOTED = re.compile(
    r'"(?<![^,;|\s]")(?:[^"]|"")*"?'
)  # a quote within a cell, as in 6" deep, opens nothing
_LONE_VALUE = re.compile(r"\s*([-+]?\d+,\d+|\"[^\"]*\"|[^,;|\s]*)\s*")


def read_text(source: Source) -> Grid:
    given = source.options if source.is_main else None
    encoding = (given and given.encoding) or _find_encoding(source)
    separator = (given and given.separator) or _find_separator(source, encoding)
    return Grid(_rows(source.path, encoding, separator), decimal="." if separator == "," else None)


def _open_zipped(path: Path, _mode: str) -> Any:
    with ZipFile(path) as archive:
        names = [
            name
            for name in archive.namelist()
            if not name.endswith("/") and not name.startswith("__MACOSX")
        ]
        if len(names) != 1:
            raise ValueError(
                f"{path} holds {len(names)} files. Unpack it, and name the one with the table."
            )
        return archive.open(names[0])


_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zipped,
}


def _open(path: Path) -> Any:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


def _find_encoding(source: Source) -> str:
    with _open(source.path) as file:
        parts = iter(lambda: file.read(2**16) + file.readline(2**16), b"")
        sample = next((part for part in parts if not part.isascii() or b"\0" in part), b"")
    sample += b"\n" * (len(sample) % 2)  # a UTF-16 sample may end in half a character
    allowed = ["utf_8", "utf_16", "cp1252", *filter(None, [source.options.encoding])]
    matches = from_bytes(sample, cp_isolation=allowed, threshold=10, enable_fallback=False)
    names = [name for match in matches for name in match.could_be_from_charset]
    if not names:
        raise _not_text(source.path)
    # Few other bytes are valid Unicode, and almost any are valid Windows-1252, which the library may rank first.
    return min(names, key=lambda name: (name not in ("utf_8", "utf_16"), name == "cp1252"))


def _not_text(path: Path) -> ValueError:
    return ValueError(
        f"{path} is not text in UTF-8, UTF-16 or Windows-1252. If it is a workbook or compressed, give it the "
        "ending of its kind. Otherwise save it as CSV, or name its encoding with --encoding."
    )


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with _open(path) as binary, io.TextIOWrapper(binary, encoding) as file:
            while line := file.readline(MAX_LINE):
                if "\0" in line:
                    raise _not_text(path)
                if len(line) == MAX_LINE:
                    raise ValueError(
                        f"{path} has a line over the limit of {MAX_LINE:,} characters. Keep fewer columns."
                    )
                yield line.lstrip("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} could not be read as text: {error}. Name its encoding with --encoding."
        ) from None


def _find_separator(source: Source, encoding: str) -> str:
    filled = (
        line for line in _lines(source.path, encoding) if line.strip() and not line.startswith("# ")
    )
    lines = [line.strip(" \n") for line in islice(filled, 100)]
    if all(map(_LONE_VALUE.fullmatch, lines[1:])) and not any("," in line for line in lines[:1]):
        return "\t"  # a single column, perhaps with decimal commas
    # The library counts cells, so it needs whole lines. A title would mislead it, and the header breaks ties.
    start = next((at for at, line in enumerate(lines) if _names_any(line, source.expected)), 0)
    n_lines = min(max(_SAMPLE_CHARACTERS // len(lines[-1]), 3), 100)
    sample = re.sub("  +", " ", _QUOTED.sub("x", "\n".join(lines[start : start + n_lines])))
    dialect = Detector().detect(
        sample, delimiters=[*",;\t| ", *filter(None, [source.options.separator])]
    )
    return (dialect and dialect.delimiter) or ","


def _names_any(line: str, names: Collection[str]) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", line, re.IGNORECASE) for name in names)


def _rows(path: Path, encoding: str, separator: str) -> Iterator[Row]:
    lines = _lines(path, encoding)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number, width, lines_read = 0, 2, 0
    try:
        for cells in reader:
            if reader.line_num > lines_read + 1 and any(
                _holds_a_row(cell, separator, width) for cell in cells
            ):
                raise csv.Error("a quoted cell runs on into the rows below")
            number, width, lines_read = number + 1, max(width, len(cells)), reader.line_num
            yield Row(number, cells)
    except csv.Error as error:
        raise ValueError(
            f'{path}, row {number + 1}: {error}. Look there for a quote (") that is never closed, and remove it.'
        ) from None


def _holds_a_row(cell: str, separator: str, width: int) -> bool:
    """Tells rows that a stray quote has swallowed from a remark of several lines."""
    return "\n" in cell and cell.count(separator) >= (width - 1) / 2 and any(map(str.isdigit, cell))
