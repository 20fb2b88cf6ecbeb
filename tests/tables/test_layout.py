"""Titles, rows of units and roles, and tables that lie on their side."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    FRAME,
    WAVELENGTHS,
    assert_spectra,
    read,
    saved,
)

pytestmark = pytest.mark.usefixtures("scratch_folder")

TARGET_LAST = FRAME[["sample", *WAVELENGTHS, "y"]]


def without_cells(frame, rows, column, separator=","):
    lines = [line.split(",") for line in frame.to_csv(index=False).splitlines()]
    for row in rows:
        del lines[row + 1][column]
    return "\n".join(map(separator.join, lines))


def test_a_table_in_columns_as_r_writes_it_and_with_a_lost_cell():
    turned = "a b c\ny 1.5 2.5 4\nx 0.1 0.2 0.7\nz 3 1 2\n"
    data = read(saved(turned, transpose=True))
    assert (data.row_names, data.X["x"].tolist()) == (["a", "b", "c"], [0.1, 0.2, 0.7])
    with pytest.raises(ValueError, match="row 3: 3 cells"):
        read(saved(turned.replace(" 0.2", ""), transpose=True))


@pytest.mark.parametrize("rows", [range(8, 24), range(0, 24, 2), [2, 5, 11, 17]])
def test_short_rows_are_refused_wherever_the_cell_was_lost(rows):
    with pytest.raises(ValueError, match=f"row {rows[0] + 2}: 7 cells.*Write NA"):
        read(saved(without_cells(TARGET_LAST, rows, -1)))
    with pytest.raises(ValueError, match=f"7 cells, where the header has 8 .{len(rows)} such rows"):
        read(saved(without_cells(TARGET_LAST, rows, 3)))
    with pytest.raises(ValueError, match="7 cells"):
        read(saved(without_cells(FRAME, rows, 1, "  ")), drop=["950"])


@pytest.mark.parametrize(
    ("name", "values"), [("cm-1", 1e7 / np.arange(900, 960, 10)), ("", np.arange(6) / 10 + 0.3)]
)
def test_a_second_axis_is_refused(name, values):
    axis = ",".join([name, "", *map("{:.1f}".format, values)])
    with pytest.raises(ValueError, match=r"row 2 .* second row of wavelengths"):
        read(saved(FRAME.to_csv(index=False).replace("\n", f"\n{axis}\n", 1)))


@pytest.mark.parametrize("frame", [FRAME, TARGET_LAST], ids=["target first", "target last"])
def test_samples_in_columns(frame):
    turned = frame.set_index("sample").T.to_csv()
    with pytest.raises(ValueError, match="--transpose"):
        read(saved(turned))
    assert_spectra(read(saved("A title\n" + turned, transpose=True)))


def test_replicates_in_columns_keep_their_ids():
    turned = (
        FRAME.assign(sample=[f"S{row // 3}" for row in range(24)]).set_index("sample").T.to_csv()
    )
    assert_array_equal(read(saved(turned, transpose=True)).groups, FRAME.index // 3)


def test_samples_in_columns_with_labels_in_rows():
    turned, labels = (
        FRAME.set_index("sample")[WAVELENGTHS].T.to_csv(index_label="nm"),
        FRAME[["sample", "y"]][::-1],
    )
    with pytest.raises(ValueError, match="--transpose"):
        read(saved(turned), "y", saved(labels, "labels.csv"))
    assert_spectra(
        read(saved(turned, transpose=True), "y", saved(labels, "labels.csv", transpose=True))
    )


@pytest.mark.parametrize("row", [0, 1], ids=["above", "below"])
def test_a_row_of_roles_sets_columns_aside(row):
    lines = FRAME.to_csv(index=False).splitlines()
    lines.insert(row, "meta,class,ignore" + ",input" * 5)
    data = read(saved("\n".join(lines)))
    assert (data.features, data.set_aside["900"]) == (WAVELENGTHS[1:], "marked ignore")


def test_a_long_list_of_settings_above_the_header_is_skipped():
    settings = "".join(f"Setting {number},on\n" for number in range(90))
    assert read(saved(settings + FRAME.to_csv(index=False))).X.shape == (24, 6)


def test_a_short_row_of_roles_is_skipped():
    lines = FRAME.to_csv(index=False).splitlines()
    assert_spectra(read(saved("\n".join([lines[0], "d" + ",c" * 7, "class", *lines[1:]]))))


def test_a_table_between_other_lines_is_pointed_out():
    above = "!accession,GSM1,GSM2\n!about,age: 4,age: 5\n!table_begin\nID_REF,GSM1,GSM2\n"
    with pytest.raises(ValueError, match=r"row 9: 1 cells.*starts at row 4"):
        read(saved(above + "p0,1.5,2\np1,3,4\np2,3,5\np3,1,4\n!table_end\n"), None)


def test_the_map_of_a_turned_table_holds_no_samples():
    turned = "Marker,Chrom,Position,a,b,c\nm1,1,5000,0,1,2\nm2,1,7000,2,2,0\n"
    data = read(saved(turned, transpose=True), None)
    assert (data.row_names, data.X["m2"].tolist()) == (["a", "b", "c"], [2, 2, 0])


def test_a_level_called_average_is_no_summary():
    frame = FRAME[["y", "900"]].assign(state=["Poor", "Good", "Average"] * 8)
    assert len(read(saved(frame[["state", "900", "y"]])).X) == 24
