"""Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_files import (
    WAVELENGTHS,
    read,
    spectra,
)

from selftrain.tables.source import Source

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(101, 125, name="t"), pd.Index(np.arange(24) ** 2 % 31, name="t")]
)
def test_a_parquet_index_is_the_id(index):
    spectra().drop(columns="sample").set_axis(index).to_parquet("a.parquet")
    data = read(Source(Path("a.parquet")))
    assert (data.id_columns, data.row_names, data.features) == (
        ["t"],
        list(map(str, index)),
        WAVELENGTHS,
    )


def test_a_range_index_that_no_longer_fits_the_rows_is_ignored():
    frame = spectra().drop(columns="sample").set_axis(pd.RangeIndex(101, 125, name="t"))
    pq.write_table(pa.Table.from_pandas(frame).slice(4), "a.parquet")
    assert read(Source(Path("a.parquet"))).id_columns == []


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_durations_are_seconds_and_long_ids_keep_their_digits(unit):
    waits, ids = np.arange(24) * 90, 2**60 + np.arange(24)
    frame = spectra()[["y", "900"]].assign(wait=pd.to_timedelta(waits, "s").as_unit(unit), id=ids)
    frame.to_parquet("a.parquet")
    data = read(Source(Path("a.parquet")))
    assert (data.X["wait"].tolist(), data.row_names) == (waits.tolist(), list(map(str, ids)))
