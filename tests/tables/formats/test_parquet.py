"""Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd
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
