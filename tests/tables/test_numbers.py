"""Decimal marks and grouped thousands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    FRAME,
    assert_spectra,
    read,
    saved,
)

from selftrain.tables.source import ReadOptions, Source

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_options_settle_what_is_ambiguous():
    assert_array_equal(read(saved("y;x\n1,5;850\n2;1.200\n"), "y").X, [[850], [1200]])
    assert read(saved("y;x\n1;1,234\n", decimal=","), "y").X.iloc[0, 0] == 1.234
    assert read(saved("y;x\n1;1,234\n", decimal="."), "y").X.iloc[0, 0] == 1234
    assert read(
        saved("y:ж\n1:2\n".encode("cp1251"), encoding="cp1251", separator=":"), "y"
    ).features == ["ж"]


def test_numbers_in_typed_files_do_not_depend_on_the_decimal_option():
    frame = pd.DataFrame({"y": [10.057, 2.5], "flag": [True, False]})
    frame.to_excel("table.xlsx", startcol=1)
    frame.to_parquet("table.parquet")
    for name in ("table.xlsx", "table.parquet"):
        data = read(Source(Path(name), options=ReadOptions(decimal=",")), "y")
        assert_array_equal(np.hstack([data.y, data.X]), [[10.057, 1], [2.5, 0]])


def test_options_for_the_table_leave_the_labels_alone():
    scans = FRAME.drop(columns="y").assign(sample="ж" + FRAME["sample"])
    options = {"decimal": ",", "separator": ":", "encoding": "cp1251"}
    source = saved(scans.to_csv(index=False, sep=":", decimal=",").encode("cp1251"), **options)
    labels = scans[["sample"]].assign(y=FRAME["y"].map("{:.3f}".format))
    assert_spectra(read(source, "y", saved(labels, "labels.csv", **options)))
    unclear = saved(labels.to_csv(index=False, sep=";"), "labels.csv", **options)
    with pytest.raises(ValueError, match="--labels-decimal"):
        read(source, "y", unclear)
    assert_spectra(read(source, "y", unclear._replace(decimal=".")))


@pytest.mark.parametrize("cell", ["1 246,624", "1'246,624", "1.246,624"])
def test_three_decimals_after_grouped_thousands_are_decimals(cell):
    data = read(saved(f"id;y;a\ns1;1,5;{cell}\ns2;2,5;7,25\ns3;3,5;1 000 000\n"))
    assert data.X["a"].tolist() == [1246.624, 7.25, 1e6]


def test_every_kind_of_number_is_read_in_a_column_that_also_has_a_word():
    cells = ["+1", "-2", "\u22123", ".5", "7", "True", "false", "Inf", "lost"]
    data = read(saved("y,x,z\n" + "".join(f"1.5,{cell},2\n" for cell in cells)))
    assert_array_equal(data.X["x"], [1, -2, -3, 0.5, 7, 1, 0, np.inf, np.nan])
