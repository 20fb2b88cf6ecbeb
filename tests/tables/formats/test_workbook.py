"""Workbooks."""

import re
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    FRAME,
    assert_same,
    assert_spectra,
    read,
    replicates,
    spectra,
)

from selftrain.tables.formats import workbook
from selftrain.tables.source import Source

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_merged_cells_hold_for_each_row():
    frame = replicates()
    frame.assign(scan=frame.index % 3).set_index(["sample", "y", "scan"]).to_excel(
        "book.xlsx", merge_cells=True
    )
    data = read(Source(Path("book.xlsx")))
    assert_array_equal([data.groups, data.y[:, 0]], [frame.index // 3, frame["y"]])


def test_hidden_sheets_are_passed_over():
    with pd.ExcelWriter("a.xlsx", engine="openpyxl") as book:
        spectra().to_excel(book, sheet_name="new", index=False)
        spectra(9).to_excel(book, sheet_name="old", index=False)
        book.sheets["old"].sheet_state = "hidden"
    assert_same(read(Source(Path("a.xlsx"))), spectra())


def test_small_workbooks_that_unpack_to_too_much_are_refused(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_MEMORY", 2**28)
    monkeypatch.setattr(workbook, "MAX_CELLS", 10**5)
    for last, message in [(1000, "limit of 100,000 cells"), (9000, "0.2 GiB of memory")]:
        book = openpyxl.Workbook()
        book.active["A1"] = book.active.cell(last, last).value = "y"
        book.save("a.xlsx")
        with pytest.raises(ValueError, match=message):
            read(Source(Path("a.xlsx")))


def test_errors_and_uncomputed_formulas_in_a_workbook():
    FRAME.assign(y=["#REF!", "#DIV/0!", *FRAME["y"][2:]]).to_excel("book.xlsx", index=False)
    data = read(Source(Path("book.xlsx")))
    assert_spectra(data, FRAME["y"].mask(FRAME.index < 2))
    assert "spreadsheet error, so it was read as empty (2 such" in data.notes[0]
    FRAME.assign(y=["=1+2", "=C3", *FRAME["y"][2:]]).to_excel("book.xlsx", index=False)
    with pytest.raises(ValueError, match=r"row 2, column 'y'.*no saved value \(2 such"):
        read(Source(Path("book.xlsx")))


def test_a_formula_that_gives_empty_text_is_a_gap():
    FRAME.assign(y=['=""', *FRAME["y"][1:]]).to_excel("made.xlsx", index=False)
    with ZipFile("made.xlsx") as made, ZipFile("book.xlsx", "w") as book:
        for name in made.namelist():  # as Excel saves it once it is computed
            book.writestr(name, made.read(name).replace(b'<c r="B2">', b'<c r="B2" t="str">'))
    assert_spectra(read(Source(Path("book.xlsx"))), FRAME["y"].mask(FRAME.index == 0))


def repacked(change):
    """A copy of made.xlsx with `change` applied to the name and the content of each part."""
    with ZipFile("made.xlsx") as made, ZipFile("book.xlsx", "w") as book:
        for name in made.namelist():
            book.writestr(change(name.encode()).decode(), change(made.read(name)))
    return Source(Path("book.xlsx"))


def test_a_formula_saved_as_zero_until_it_is_recalculated_is_refused():
    FRAME.assign(y=["=1+2", *FRAME["y"][1:]]).to_excel("made.xlsx", index=False)
    stale = repacked(lambda part: re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>0</v>", part))
    with pytest.raises(ValueError, match="no saved value"):
        read(stale)
    Path("book.xlsx").replace("made.xlsx")
    assert read(repacked(lambda part: part.replace(b' fullCalcOnLoad="1"', b""))).y[0, 0] == 0


def test_a_chart_sheet_and_another_name_for_the_main_part_do_no_harm():
    with pd.ExcelWriter("made.xlsx", engine="openpyxl") as book:
        FRAME.to_excel(book, index=False)
        book.book.create_chartsheet().add_chart(openpyxl.chart.BarChart())
    assert_spectra(read(repacked(lambda part: part.replace(b"workbook.xml", b"book2.xml"))))
