"""Rows of totals or means."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from table_files import (
    FRAME,
    read,
    saved,
)

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.mark.parametrize("names", [["Mean", "SD", "CV%"], ["Mittelwert", "Streuung", "VK"]])
def test_summary_rows_are_refused(names):
    numbers = FRAME.set_index("sample")
    foot = pd.DataFrame(
        [numbers.mean(), numbers.std(), numbers.std() / numbers.mean()], names
    ).round(3)
    with pytest.raises(ValueError, match=f"row 26 is a summary row, '{names[0]}'"):
        read(saved(pd.concat([numbers, foot]).to_csv(index_label="sample")))


def test_rounded_means_are_refused_in_a_table_without_ids():
    numbers = FRAME.drop(columns="sample")
    with pytest.raises(ValueError, match="row 26 is a summary row"):
        read(saved(pd.concat([numbers, numbers.agg(["mean", "std"]).round(3)])))


@pytest.mark.parametrize("response", [3.0, np.nan])
def test_the_centre_point_of_a_design_is_no_summary(response):
    corners = pd.DataFrame(product([-1, 1], repeat=4), columns=list("abcd")).assign(
        y=FRAME["y"][:16]
    )
    assert len(read(saved(corners.to_csv(index=False) + f"0,0,0,0,{response}\n")).X) == 17


def test_a_summary_in_the_unlabelled_file_is_refused():
    more = saved(FRAME.to_csv(index=False) + "Mean,,1,1,1,1,1,1\n", "more.csv")
    with pytest.raises(ValueError, match=r"more\.csv, row 26 is a summary row"):
        read(saved(FRAME), unlabelled=more)
