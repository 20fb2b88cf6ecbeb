"""Delimited text, compressed or not."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes
from clevercsv import Detector

from selftrain.tables.cells import TEXT, Cells
from selftrain.tables.formats.grid import Grid, Request, Row, from_arrow, from_rows, take_head
from selftrain.tables.numbers import GAPS
from selftrain.tables.source import Source

MAX_LINE = 2**26  # characters
# Each block costs some time for each column, so a wide table is read in larger ones.
_BLOCK_CHARACTERS = 2**22
_BLOCK_CHARACTERS_PER_COLUMN = 1500
# The library that finds the separator is slow on a larger sample, and less sure on a smaller.
_SAMPLE_CHARACTERS = 2500
_SAMPLE_CELLS = 150  # in a line
_LONE_VALUE = re.compile(r"\s*([-+]?\d+,\d+|\"[^\"]*\"|[^,;|\s]*)\s*")
_NULLS = [spelling for gap in GAPS for spelling in {gap, gap.upper(), gap.title()}]
_WIDE = 1000  # Arrow keeps kilobytes for each column to look for all those spellings.


def read_text(source: Source) -> Grid:
    given = source.options if source.is_main else None
    encoding = (given and given.encoding) or _find_encoding(source)
    separator = (given and given.separator) or _find_separator(source, encoding)
    text = Text(source.path, encoding, separator)
    with _decoded(source.path, encoding) as file:
        head = take_head(source.path, text.rows(_lines(source.path, file)))
    kind = f"text in {encoding}, separated by {separator!r}"
    return Grid(kind, text.blocks, head=head, decimal="." if separator == "," else None)


def read_spaced_rows(path: Path) -> Iterator[Row]:
    """The rows of a small file whose cells are separated by spaces or tabs."""
    encoding = _find_encoding(Source(path))
    with _decoded(path, encoding) as file:
        yield from Text(path, encoding, " ").rows(_lines(path, file))


class Text(NamedTuple):
    path: Path
    encoding: str
    separator: str

    def blocks(self, request: Request) -> Iterator[Cells]:
        size = max(_BLOCK_CHARACTERS, _BLOCK_CHARACTERS_PER_COLUMN * request.row_length)
        number = request.header.first_row
        with _decoded(self.path, self.encoding) as file:
            lines = _lines(self.path, file)
            deque(islice(self.rows(lines), number - 1), maxlen=0)
            while text := file.read(min(size, 4 * MAX_LINE)):
                text = self._tidy(_to_end_of_row(text, lines))
                if cells := self._parse(text, number, request):
                    number += len(cells)
                    yield cells
                else:
                    rows = list(self.rows(io.StringIO(text), number))
                    number += len(rows)
                    yield from_rows(request.header, rows)

    def _tidy(self, text: str) -> str:
        """Remove the padding that Arrow would take for a cell, or for a part of one."""
        if "\0" in text:
            raise _not_text(self.path)
        text = text.replace("\ufeff", "")
        if self.separator == " ":
            text = text.replace("\t", " ")
            while "  " in text:
                text = text.replace("  ", " ")
            return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
        return text

    def _parse(self, text: str, number: int, request: Request) -> Cells | None:
        """None unless each line is one row of the right length."""
        width, content = len(request.header.names), text.encode()
        has_quotes = '"' in text
        if not self.separator.isascii() or (has_quotes and f'{self.separator} "' in text):
            return None
        names = list(map(str, range(request.row_length)))
        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(content) + 1, column_names=names
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False)
        # A stray word fails the first attempt. The second leaves every cell as text.
        for text_columns in (request.text_columns, range(width)):
            types = [pa.float64()] * width + [pa.null()] * (len(names) - width)
            for column in text_columns:
                types[column] = TEXT
            converting = pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)),
                check_utf8=False,
                null_values=_NULLS if width < _WIDE else ["", "NA"],
                decimal_point=request.decimal or "\x7f",  # With no mark known, fractions fail.
            )
            with suppress(pa.ArrowInvalid):
                table = pyarrow.csv.read_csv(
                    pa.BufferReader(content), reading, parsing, converting, pa.system_memory_pool()
                )
                if has_quotes and table.num_rows != text.count("\n", 0, -1) + 1:
                    return None
                return from_arrow(request.header, number, table, text_columns)
        return None

    def rows(self, lines: Iterable[str], number: int = 1) -> Iterator[Row]:
        """For the first rows, which may be titles, and for those that Arrow cannot place."""
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        width, n_lines = 2, 0
        try:
            for cells in reader:
                if reader.line_num > n_lines + 1 and self._has_swallowed_rows(cells, width):
                    raise csv.Error("a quoted cell runs on into the rows below")
                yield Row(number, cells)
                number, width, n_lines = number + 1, max(width, len(cells)), reader.line_num
        except csv.Error as error:
            remedy = 'Look there for a quote (") that is never closed, and remove it.'
            raise ValueError(f"{self.path}, row {number}: {error}. {remedy}") from None

    def _has_swallowed_rows(self, cells: list[str], width: int) -> bool:
        """Tell the work of a stray quote from a remark of several lines."""
        return any(
            cell.count(self.separator) >= (width - 1) / 2 and any(map(str.isdigit, cell))
            for cell in cells
            if "\n" in cell
        )


def _to_end_of_row(text: str, lines: Iterator[str]) -> str:
    """Finish the last line, and any quoted cell of up to 100 lines that is open there."""
    parts = [text, next(lines, "")]
    n_quotes = (text.count('"') if '"' in text else 0) + parts[1].count('"')
    while n_quotes % 2 and len(parts) < 100:
        parts.append(next(lines, ""))
        n_quotes += parts[-1].count('"')
    return "".join(parts)


def _open_zipped(path: Path, _mode: str) -> Any:
    with ZipFile(path) as archive:
        files = (name for name in archive.namelist() if not name.endswith("/"))
        names = [name for name in files if not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise ValueError(f"{path} holds {len(names)} files. Unpack it, and name the table.")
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
    sample += b"\n" * (len(sample) % 2)  # A UTF-16 sample may end in half a character.
    allowed = ["utf_8", "utf_16", "cp1252", *filter(None, [source.options.encoding])]
    matches = from_bytes(sample, cp_isolation=allowed, threshold=10, enable_fallback=False)
    names = [name for match in matches for name in match.could_be_from_charset]
    if not names:
        raise _not_text(source.path)
    # Few other bytes are valid Unicode, but almost any are valid Windows-1252, so that comes last.
    return min(names, key=lambda name: (name not in ("utf_8", "utf_16"), name == "cp1252"))


def _not_text(path: Path) -> ValueError:
    return ValueError(
        f"{path} is not text in UTF-8, UTF-16 or Windows-1252. If it is a workbook or compressed, "
        "give it the ending of its kind. Otherwise save it as CSV, or give --encoding."
    )


@contextmanager
def _decoded(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with _open(path) as binary, io.TextIOWrapper(binary, encoding) as file:
            yield file
    except (UnicodeError, LookupError) as error:
        remedy = "Name its encoding with --encoding."
        raise ValueError(f"{path} could not be read as text: {error}. {remedy}") from None


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        if "\0" in line:
            raise _not_text(path)
        if len(line) == MAX_LINE:
            limit = f"{MAX_LINE:,} characters"
            raise ValueError(f"{path} has a line over the limit of {limit}. Keep fewer columns.")
        yield line.lstrip("\ufeff")


def _find_separator(source: Source, encoding: str) -> str:
    with _decoded(source.path, encoding) as file:
        lines = (line.strip(" \n") for line in _lines(source.path, file))
        filled = (line for line in lines if line.strip() and not line.startswith(("# ", "##")))
        first = list(islice(_up_to(filled, _BLOCK_CHARACTERS), 100))
    if all(map(_LONE_VALUE.fullmatch, first[1:])) and not any("," in line for line in first[:1]):
        return "\t"  # It has a single column, perhaps with decimal commas.
    # A title would mislead the library, so it starts at the header if that is known.
    start = next((at for at, line in enumerate(first) if _names_any(line, source.expected)), 0)
    n_lines = max(_SAMPLE_CHARACTERS // len(first[-1]), 3)
    delimiters = [*",;\t| ", *filter(None, [source.options.separator])]
    sample = _shorten(first[start : start + n_lines], delimiters)
    dialect = Detector().detect(sample, delimiters=delimiters)
    return (dialect and dialect.delimiter) or ","


def _up_to(lines: Iterable[str], n_characters: int) -> Iterator[str]:
    for line in lines:
        yield line
        if (n_characters := n_characters - len(line)) < -2 * len(line):
            return


def _shorten(lines: list[str], marks: list[str]) -> str:
    """The library compares the lines' numbers of cells, so each is cut after as many marks."""
    commonest = max(marks, key=lambda mark: min(line.count(mark) for line in lines))
    cut = (line.split(commonest, _SAMPLE_CELLS)[:_SAMPLE_CELLS] for line in lines)
    return "\n".join(map(commonest.join, cut))


def _names_any(line: str, names: Collection[str]) -> bool:
    present = (name for name in names if name.lower() in line.lower())
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", line, re.I) for name in present)
