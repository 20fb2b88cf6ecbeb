"""The program that `workbook` runs to get a sheet's rows. It imports little, to start quickly."""

import pickle
import posixpath
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from io import BytesIO
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

_TOO_LARGE = "Delete any stray cells far from the table, or save the sheet as CSV."


def read_sheet(path: str, wanted: str | None, max_cells: int) -> tuple[str, Any, list[str]]:
    """The name and rows of the `wanted` sheet or the only visible table, and the other sheets."""
    has_merges = not path.lower().endswith(".ods")  # The library cannot list them there.
    with CalamineWorkbook.from_path(path) as book:
        listed = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        if wanted:
            names = [each.name for each in listed if each.name.casefold() == wanted.casefold()]
        else:
            names = [each.name for each in listed if each.visible == SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in names)
        filled = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if len(tables) != 1:
        raise ValueError(
            f"Choose the sheet of {path} that holds the table with --sheet: "
            f"{[each.name for each in listed]}. Name a sheet of targets with --labels-sheet, "
            "and one of more rows with --unlabelled-sheet."
        )
    (sheet,) = tables
    if (sheet.total_height + 1) * (sheet.total_width + 1) > max_cells:
        limit = f"{max_cells:,} cells"
        raise ValueError(
            f"Sheet {sheet.name!r} of {path} is over the limit of {limit}. {_TOO_LARGE}"
        )
    typed = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    rows = [list(map(_as_number_or_text, cells)) for cells in typed]
    if path.lower().endswith((".xlsx", ".xlsm")):
        for row, column, formula in _uncomputed_formulas(path, sheet.name):
            if row < len(rows) and column < len(rows[row]):
                rows[row][column] = formula
    if has_merges:
        _fill_merged_rows(sheet, rows)
    first_column = (sheet.start or (0, 0))[1]
    others = [other.name for other in filled if other is not sheet]
    return sheet.name, [cells[first_column:] for cells in rows], others


def _as_number_or_text(cell: Any) -> Any:
    if cell is None or isinstance(cell, float | int | str):
        return cell
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell.value if isinstance(cell, CellError) else str(cell)


def _fill_merged_rows(sheet: CalamineSheet, rows: list[list[Any]]) -> None:
    """A cell merged downwards holds for each of its rows. A title merged sideways is one cell."""
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for cells in rows[top + 1 : bottom + 1]:
            cells[left : left + 1] = rows[top][left : left + 1]


def _read_part(archive: ZipFile, name: str) -> bytes:
    """Programs differ in the letter case and the slashes of a part's name."""
    spellings = {each.replace("\\", "/").lower(): each for each in archive.namelist()}
    return archive.read(spellings[name.lower()])


def _follow(archive: ZipFile, part: str, attribute: str, ending: str) -> str:
    """The name of the part that `part` links to, by the link whose `attribute` has this end."""
    folder, name = posixpath.split(part)
    links = ElementTree.fromstring(
        _read_part(archive, posixpath.join(folder, f"_rels/{name}.rels"))
    )
    link = next(each for each in links if f"/{each.get(attribute)}".endswith(f"/{ending}"))
    target = link.attrib["Target"].replace("\\", "/")
    return posixpath.normpath(posixpath.join(folder, target)).lstrip("/")


def _uncomputed_formulas(path: str, sheet_name: str) -> Iterator[tuple[int, int, str]]:
    """Programs other than spreadsheets save a formula with no value, or with 0 and a reminder."""
    with ZipFile(path) as archive:
        part = _follow(archive, "", "Type", "officeDocument")
        book = ElementTree.fromstring(_read_part(archive, part))
        sheet = next(each for each in book.findall(".//{*}sheet") if each.get("name") == sheet_name)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        xml = _read_part(archive, _follow(archive, part, "Id", link))
    if not re.search(rb"<(\w+:)?f[ />]", xml):
        return
    is_stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book)
    for _, element in ElementTree.iterparse(BytesIO(xml)):
        if element.tag.endswith("}row"):
            for cell in element.iterfind("{*}c[{*}f]"):
                value, place = cell.findtext("{*}v"), cell.get("r", "")
                # A formula whose value is the empty text has the type "str".
                is_empty = not value and cell.get("t") != "str"
                if place and (is_empty or (is_stale and value == "0")):
                    yield *_as_position(place), f"={cell.findtext('{*}f')}"
            element.clear()


def _as_position(place: str) -> tuple[int, int]:
    """The row and column of a cell such as AB12, counting from 0."""
    letters, column = place.rstrip("0123456789"), 0
    for letter in letters:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(place[len(letters) :]) - 1, column - 1


def main() -> None:
    path, wanted, max_cells, memory = pickle.load(sys.stdin.buffer)
    if sys.platform != "win32":
        import resource

        with suppress(ValueError):  # macOS does not take this limit.
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    answer: object
    try:
        answer = read_sheet(path, wanted, max_cells)
    except ValueError as refusal:
        answer = refusal
    except CalamineError as error:
        misnamed = "If it is text, or another kind of workbook, give it the ending of its kind."
        remedy = _TOO_LARGE if "limit" in str(error) else f"{misnamed} Otherwise save it again."
        answer = ValueError(f"{path} could not be read as a workbook: {error}. {remedy}")
    pickle.dump(answer, sys.stdout.buffer)


if __name__ == "__main__":
    main()
