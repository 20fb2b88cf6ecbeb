import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pictures import both_panels_show_data
from sklearn.datasets import load_diabetes
from sklearn.metrics.pairwise import rbf_kernel

import selftrain as st
from selftrain.research.data import splitting

DATA = ["--data", "lab.csv", "--target", "target"]


@pytest.fixture
def frame(scratch_folder):
    frame = load_diabetes(as_frame=True, scaled=False).frame[:200]
    frame.to_csv("lab.csv", index=False)
    return frame


def by_hand(X, y, share, seed, *, standardise=False, kernel=None):
    is_test = splitting.choose_test_rows(np.arange(len(y)), share, seed)
    X, y = (X - X[~is_test].mean()).fillna(0), y - y[~is_test].mean()
    if standardise:
        X /= X[~is_test].std(ddof=0)
    return st.Dataset(X[~is_test], y[~is_test], X[is_test], y[is_test], kernel)


def test_one_command_goes_from_a_table_to_theory_beside_resampling(frame, cli):
    result = cli("simulate", *DATA, "--rounds", 1, "-o", "risk.csv", "--plot", "risk.png")
    assert "150 rows of 10 centred columns to draw from, and 50 to test on" in result.out
    assert "n = 75; 200 resamplings" in result.out
    case = by_hand(frame.iloc[:, :-1], frame["target"], 0.25, 0), st.Schedule(1, 75)
    table = pd.read_csv("risk.csv")
    assert_allclose(table["theory"], st.deterministic_risk(*case).total)
    assert_allclose(table["simulated"], st.simulate_risk(*case, 200, 0).mean)
    assert both_panels_show_data("risk.png")


def test_categories_gaps_and_unlabelled_rows_reach_simulate_and_sweep(frame, cli):
    frame = frame.assign(sex=frame["sex"].map({1: "first", 2: "second"}))
    frame.loc[:4, "bmi"] = frame.loc[190:, "target"] = np.nan
    frame.assign(unused=1.5).to_csv("lab.csv", index=False, sep=";", decimal=",")
    options = [*DATA, "--standardise", "--kernel", "gaussian", "--test-share", 0.4, "--seed", 3]
    result = cli("simulate", *options, "--ridge", 0.01, "--rounds", 1, "--trials", 0, "--json")
    assert "10 row(s) have no label" in result.err
    assert "5 gap(s)" in result.err

    X = pd.get_dummies(frame.iloc[:190, :-1], dtype=float)
    data = by_hand(X, frame["target"][:190], 0.4, 3, standardise=True, kernel=rbf_kernel)
    expected = st.deterministic_risk(data, st.Schedule(1, 57, 0.01)).total
    assert_allclose(json.loads(result.out)["theory"], expected)
    cli("sweep", "ridge=0.01,1", "rounds=1", *options, "--trials", 2, "-o", "out.csv")
    assert_allclose(pd.read_csv("out.csv")["theory"][:2], expected)


def test_the_rows_of_one_sample_stay_on_one_side(frame, cli):
    frame.assign(patient=np.arange(200) // 40).to_csv("lab.csv", index=False)
    out = cli("simulate", *DATA, "--groups", "patient", "--rounds", 0, "--trials", 0).out
    assert "160 rows of 10 centred columns to draw from, and 40 to test on" in out


def test_a_caution_is_printed_and_brings_the_median(frame, cli):
    result = cli("simulate", *DATA, "-n", 12, "--rounds", 0, "--json")
    summary = json.loads(result.out)
    assert f"Caution: {summary['caution']}" in result.err
    assert summary["median"] < summary["simulated"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (DATA[:2], "needs --target"),
        (DATA[2:], "--target applies to a table"),
        (["--id", "age"], "--id applies to a table"),
        ([*DATA, "--spikes", 5], "--spikes describes made-up rows"),
        ([*DATA, "--rows", "rademacher"], "--rows describes made-up rows"),
        ([*DATA, "--covariates", "sex"], "--covariates does not apply"),
        ([*DATA, "--error-rates"], "known truth"),
        ([*DATA, "--test-share", 1], "between 0 and 1"),
        ([*DATA, "-n", 151], "only 150 rows"),
        ([*DATA, "--hard-labels", "yes"], "no hard labels"),
        ([*DATA, "-o", "lab.csv", "--force"], "also an input"),
        (["-o", "lab.csv"], "is not a table of risks"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message, frame, cli):
    before = Path("lab.csv").read_bytes()
    assert message in cli("simulate", *options, fails=True).err
    assert Path("lab.csv").read_bytes() == before


@pytest.mark.parametrize("command", [["simulate"], ["sweep", "rounds=1"]])
def test_a_command_replaces_its_own_outputs_and_others_only_by_force(command, frame, cli):
    for force in (["--force"], []):
        cli(*command, "--trials", 0, "-o", "lab.csv", *force)
    assert "theory" in pd.read_csv("lab.csv")
