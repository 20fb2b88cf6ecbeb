"""The reader in Python."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_files import FRAME, WAVELENGTHS, replicates, saved

import selftrain as st

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_a_table_gives_the_estimator_what_the_command_gives_it(cli):
    frame = replicates(12).assign(site=["a", "b"] * 18, w=np.arange(36) % 4 + 1)
    frame.loc[:2, "y"] = -999
    options = {"covariates": "site", "weights": "w", "missing": -999, "exclude": "S5"}
    table = st.read_table(saved(frame).path, "y", **options)
    model = st.FewLabelRegressor(table.covariates).fit(
        table.X, table.y, table.weights, table.groups
    )
    arguments = [f"--{name}={value}" for name, value in options.items()]
    report = json.loads(cli("fit", "table.csv", "-t", "y", "--json", *arguments).out)
    assert report["targets"][0]["mse"] == pytest.approx(model.error_.mse)
    assert table.ids.tolist() == [name for name in frame["sample"] if name != "S5"]
    assert (table.y.name, table.y.count(), table.groups.nunique()) == ("y", 30, 11)


def test_the_roles_cover_both_files_and_y_follows_the_form_of_the_target():
    scans = saved(FRAME.drop(columns="y")).path
    labels = saved(FRAME[["sample", "y"]].assign(z=1.5)[::-1], "lab.csv").path
    table = st.read_table(scans, ["y"], labels=labels)
    pd.testing.assert_frame_equal(table.y, FRAME[["y"]])
    assert_array_equal(table.X, FRAME[WAVELENGTHS])
    assert table.roles["role"].to_dict() == (
        {"sample": "ID", "y": "target", "z": "set aside"} | dict.fromkeys(WAVELENGTHS, "feature")
    )
    assert st.read_table(scans).y is None
