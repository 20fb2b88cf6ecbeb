"""Text as people save it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    CLEAN,
    read,
    saved,
)

from selftrain.tables.formats import text
from selftrain.tables.source import Source

pytestmark = pytest.mark.usefixtures("scratch_folder")

X = np.array([[0.5, -1.25, 1200], [0.25, 2, 3], [1.5, 3.75, 4], [2, 1e-05, 5]])

Y = np.array([[1.5], [np.nan], [2.25], [np.nan]])

EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_clean(data):
    assert_array_equal(data.X, X)
    assert_array_equal(data.y, Y)
    assert data.features == ["450", "453", "µ"]


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": EUROPEAN,
    "grouped digits": EUROPEAN.replace("1200", "1.200,0"),
    "quoted thousands": CLEAN.replace("1200", '"1,200.0"'),
    "mixed decimal marks": EUROPEAN.replace("2,25", "2.25").replace("3,75", "3.75"),
    "padded": EUROPEAN.replace(";", " ;  "),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "line break in a name": CLEAN.replace("A2", '"A\n2"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Spectra, batch 7\nExported 2024\n\n" + CLEAN,
    "padded title": "sep=;\nSpectra;;;;\n;;;;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\nA3", "\n\n,,,,\n  \nA3") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "comment lines": "# key: value\n" * 9 + CLEAN,
    "title that names the target": "Analyte,Größe,%\n" + CLEAN,
    "lab numbers": CLEAN.replace("sample", "Lab No.").replace("\nA", "\n10"),
    "remarks": CLEAN.replace("\n", ",\n").replace("µ,", "µ,Remarks").replace(",3,", ",3,checked"),
    "no final newline": CLEAN.strip(),
    "minus sign": CLEAN.replace("-1.25", "\u22121.25"),
    "capitals": CLEAN.replace("Größe", " GRÖSSE ").replace("NA", "n/a"),
    "unnamed index": CLEAN.replace("sample", "").replace("\nA", "\n"),
    "row names from R": CLEAN.replace("sample,", ""),
    "numeric ID": CLEAN.replace("sample", "Sample_ID").replace("\nA", "\n10"),
    "units": CLEAN.replace("\nA1", "\n,%,AU,AU,1/cm\nA1"),
    "types and roles": CLEAN.replace("\nA1", "\nstring,c,c,c,c\nmeta,class\nA1"),
    "roles above": "KEY,GRÖSSE,INPUT,INPUT,INPUT\n" + CLEAN,
    "header again": CLEAN.replace("A3", "sample,Größe,450,453,µ\nA3"),
    "remark of two lines": CLEAN.replace("\n", ",\n")
    .replace("µ,", "µ,notes")
    .replace(",3,", ',3,"wet,\ndark"'),
    "names under any header": CLEAN.replace("sample", "Probe"),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_text_as_people_save_it(content):
    assert_clean(read(saved(content), "größe"))


def test_other_formats():
    frame = pd.read_csv(saved(CLEAN).path)
    frame.set_index("sample").rename_axis(None).to_parquet("table.parquet")
    assert_clean(read(Source(Path("table.parquet")), "größe"))
    np.savez("table.npz", **{name: column.tolist() for name, column in frame.items()})
    assert_clean(read(Source(Path("table.npz")), "größe"))
    np.save("table.npy", np.hstack([Y, X]))
    assert_array_equal(read(Source(Path("table.npy")), "0").X, X)

    with pd.ExcelWriter("table.xlsx", engine="openpyxl") as book:
        (frame[["450", "453"]] * 2).to_excel(book, sheet_name="Old")
        frame.rename(columns={"450": 450}).to_excel(
            book, sheet_name="Data", startrow=2, startcol=1, index=False
        )
    assert_clean(read(Source(Path("table.xlsx"), "data"), "größe"))
    with pytest.raises(ValueError, match=r"--sheet: \['Old', 'Data'\]"):
        read(Source(Path("table.xlsx")))


@pytest.mark.parametrize("name", ["{}", '"{}"', '"{};"'])
def test_later_chunks_follow_the_same_rules(name, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 9000)
    rows = "".join(f"{name.format(str(i).rjust(99, 's'))};{i};{i % 7}\n" for i in range(900))
    data = read(saved(f"id;y;x\n{rows}é;1;2,5\n".encode("cp1252")), "y")
    assert_array_equal(data.X["x"], [*np.arange(900) % 7, 2.5])
    with pytest.raises(ValueError, match="row 902, column 'y'"):
        read(saved(f"id;y;x\n{rows}last;oops;1\n"), "y")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.25", "<0.1"), "row 4, column 'Größe': '<0.1'"),
        (CLEAN.replace("2.25", "inf"), "row 4, column 'Größe': 'inf'"),
        (
            CLEAN.replace("3.75", "<0.1").replace("0.25", "(0.2)"),
            r"row 3, column '450'.*2 such cells.*--missing",
        ),
        (CLEAN.replace("A2", '"A2'), "row 3: .*quote"),
        (CLEAN.replace("A2", '"A2').replace("A3", 'A3"'), "row 3: .*quote"),
        ("1.5,0.5,1\n2,0.25,2\n1,1.5,3\n3,0.1,-2\n", "has no header"),
        (CLEAN.replace("3.75", "3,75"), "row 4: 6 cells"),
        (CLEAN.replace(",3.75,4", ""), "row 4: 3 cells"),
        (CLEAN.replace("453", "Größe"), "2 columns called 'Größe'"),
        (CLEAN.replace("Größe", "Grösser"), "no column 'größe'"),
        (
            EUROPEAN.replace("3,75", "3.75").replace("1200", "1.200"),
            "'1.200' could stand for decimals or thousands",
        ),
        ("Größe;x\n10,050;0.1257\n9,125;0.5\n", "'10,050' could stand for decimals or thousands"),
        (CLEAN + CLEAN.split("\n", 1)[1] + ",1,2,3,4\n", "last row .* has no ID"),
        ("a,b,Größe\n" + "1,2,3\n1,2,\n" * 9 + "1,3\n", "row 20: 2 cells"),
        ("Größe,x,z\n1,1005mg,1\n2,1006mg,3\n", "column 'x': '1005mg'"),
        (CLEAN.replace("453", ""), "Column 4 .* has values but no name"),
        (CLEAN + "Total,3.75,4.25,4.5,1212\n", "summary row, 'Total'"),
        ("Größe;x\n1;1,234\n2;2,500\n", "decimals or thousands"),
        ("Größe,x,z\n1,1.5 mg,1\n2,2.5 mg,3\n", "column 'x': '1.5 mg'"),
        ("Größe,m1,m2\n,1,1\n,0,0.9\n5,A,B\n6,A,H\n7,B,B\n", "'m1'.*extra header rows"),
        ("Größe,x\n,1\nNA,2\n", "no labelled rows"),
        ("Größe,x\n", "no rows"),
        ("\n\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not text"),
    ],
)
def test_bad_tables_get_a_message(content, message):
    with pytest.raises(ValueError, match=message):
        read(saved(content), "größe")


@pytest.mark.parametrize(
    "suffix", ["xlsx", "xls", "parquet", "npy", "npz", "gz", "xz", "bz2", "zip", "mat", "RData"]
)
def test_damaged_files_get_a_message(suffix):
    with pytest.raises(ValueError, match=f"table.{suffix}"):
        read(saved(CLEAN, f"table.{suffix}"))


def test_limits(monkeypatch):
    wide = ",".join(["y", *(f"g{i}" for i in range(100_000))]) + "\n" + ("1," * 100_000 + "2\n") * 3
    assert read(saved(wide), "y").X.shape == (3, 100_000)
    with pytest.raises(ValueError, match="limit of 2,000,000 columns"):
        read(saved("y" + ",1" * 2_000_000 + "\n"), "y")
    monkeypatch.setattr(text, "MAX_LINE", 1000)
    with pytest.raises(ValueError, match="line over the limit of 1,000"):
        read(saved(wide), "y")


def test_a_remark_of_two_lines_may_straddle_two_blocks(monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS_PER_COLUMN", 0)
    content = "y,x,notes\n" + "".join(f'{row},{row}.5,"wet\ndark"\n' for row in range(6))
    for size in range(20, 36, 3):
        monkeypatch.setattr(text, "_BLOCK_CHARACTERS", size)
        data = read(saved(content))
        assert_array_equal(data.X["x"], np.arange(6) + 0.5)
        assert data.row_names == list("234567")


def test_a_clean_file_is_parsed_by_arrow_alone(monkeypatch):
    monkeypatch.setattr(text, "from_rows", None)
    for name in ("clean", "decimal commas", "spaces", "all quoted", "trailing separators"):
        assert_clean(read(saved(FORMS[name]), "größe"))


def test_a_quote_in_the_last_column_cannot_swallow_rows_far_below_the_header():
    rows = [f"{row},{row}.5,fine" for row in range(200)]
    rows[180] = '180,180.5,"cloudy'
    with pytest.raises(ValueError, match=r"row 182: .*quote"):
        read(saved("\n".join(["y,x,notes", *rows])))
