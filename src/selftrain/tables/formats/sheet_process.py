"""The program that `workbook` runs: a pickled request in, one sheet's rows out. It imports little, to start quickly."""

import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetVisibleEnum,
)

_TOO_LARGE = "Delete any stray cells far from the table, or save the sheet as CSV."


def read_sheet(
    path: str, wanted: str | None, max_cells: int
) -> tuple[list[tuple[int, list[Any]]], list[str]]:
    """The numbered rows of the `wanted` sheet, or of the only visible table, and the other filled sheets' names."""
    with CalamineWorkbook.from_path(path) as book:
        names = [
            each.name
            for each in book.sheets_metadata
            if (
                each.name.casefold() == wanted.casefold()
                if wanted
                else each.visible == SheetVisibleEnum.Visible
            )
        ]
        has_merges = not path.lower().endswith(".ods")  # the library cannot list them there
        sheets = (book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in names)
        filled = [sheet for sheet in sheets if sheet.height]
        tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
        if len(tables) != 1:
            raise ValueError(
                f"Choose a sheet of {path} that holds the table with --sheet: {book.sheet_names}. "
                "Name a sheet of targets with --labels-sheet, and one of more rows with --unlabelled-sheet."
            )
    (sheet,) = tables
    if (sheet.total_height + 1) * (sheet.total_width + 1) > max_cells:
        raise ValueError(
            f"Sheet {sheet.name!r} of {path} is over the limit of {max_cells:,} cells. {_TOO_LARGE}"
        )
    rows: list[list[Any]] = sheet.to_python(
        skip_empty_area=False, preserve_errors=True, empty_as_none=True
    )
    for cells in rows:
        cells[:] = (cell.value if isinstance(cell, CellError) else cell for cell in cells)
    if path.lower().endswith((".xlsx", ".xlsm")):
        for row, column, formula in _formulas_without_values(path, sheet.name):
            if row < len(rows) and column < len(rows[row]) and rows[row][column] is None:
                rows[row][column] = formula
    if has_merges:
        _fill_merged_rows(sheet, rows)
    first_column = (sheet.start or (0, 0))[1]
    numbered = [(number, cells[first_column:]) for number, cells in enumerate(rows, 1)]
    return numbered, [other.name for other in filled if other is not sheet]


def _fill_merged_rows(sheet: CalamineSheet, rows: list[list[Any]]) -> None:
    """A cell merged downwards holds for each of its rows. One merged sideways, as titles are, stays one cell."""
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for cells in rows[top + 1 : bottom + 1]:
            cells[left : left + 1] = rows[top][left : left + 1]


def _formulas_without_values(path: str, sheet_name: str) -> Iterator[tuple[int, int, str]]:
    """Programs other than spreadsheets save formulas uncomputed, and the library takes those for empty cells."""
    with ZipFile(path) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
        sheet = next(each for each in sheets if each.get("name") == sheet_name)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    for _, element in (
        ElementTree.iterparse(BytesIO(xml)) if re.search(rb"<(\w+:)?f[ />]", xml) else ()
    ):
        if not element.tag.endswith("}row"):
            continue
        for cell in element.iterfind("{*}c[{*}f]"):
            # A formula whose value is the empty text has the type "str".
            is_uncomputed = not cell.findtext("{*}v") and cell.get("t") != "str"
            if is_uncomputed and (place := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))):
                column = sum(
                    (ord(letter) - ord("A") + 1) * 26**at
                    for at, letter in enumerate(reversed(place[1]))
                )
                yield int(place[2]) - 1, column - 1, f"={cell.findtext('{*}f')}"
        element.clear()


def main() -> None:
    path, wanted, max_cells, memory = pickle.load(sys.stdin.buffer)
    if sys.platform != "win32":
        import resource

        with suppress(ValueError):  # macOS does not take this limit
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    answer: object
    try:
        answer = read_sheet(path, wanted, max_cells)
    except ValueError as refusal:
        answer = refusal
    except CalamineError as error:
        remedy = "If it is text, or another kind of workbook, give it the ending of its kind. Otherwise save it again."
        answer = ValueError(
            f"{path} could not be read as a workbook: {error}. {_TOO_LARGE if 'limit' in str(error) else remedy}"
        )
    pickle.dump(answer, sys.stdout.buffer)


if __name__ == "__main__":
    main()
