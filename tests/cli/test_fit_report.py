"""What `fit` says and writes."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report_tables import (
    FIT,
    FIT_TRIALS,
    only_target,
    save_lines,
    save_sites,
    scans,
    trials,
)

import selftrain as st
from selftrain.cli import fit_report


def test_the_report_shows_the_estimators_own_figures(cli, old):
    error = st.FewLabelRegressor().fit(old.iloc[:, 2:], old["oil"]).error_
    target = only_target(cli(*FIT, "--json"))
    for key in ("mse", "ridge_mse", "gain", "baseline_mse"):
        assert target[key] == pytest.approx(getattr(error, key))
    assert (target["rounds"], target["skill"], target["by_level"]) == (None, "predicts", {})
    released = """measures mse standard_error ridge_mse ridge_standard_error n_labelled n_groups
        n_unlabelled verdict gain gain_standard_error labelled_only_mse interval_90 unfamiliar worst
        unlabelled_differ unlabelled_mse relied_on n_rows_in_model rounds"""
    assert set(released.split()) <= set(target)

    out = cli(*FIT).out
    assert out.startswith("oil: expect an error (RMSE) of")
    keys = [
        "rmse",
        "rmse_standard_error",
        "r2",
        "rpd",
        "bias",
        "sep",
        "slope",
        "correlation",
        "rank_correlation",
    ]
    for name, title in [("model", "this model"), ("ridge", "ridge alone")]:
        shown = re.search(rf"{title} +(.*)", out)[1].replace("±", "").split()
        expected = [getattr(error.measures[name], key) for key in keys]
        assert_allclose(np.array(shown, dtype=float), expected, atol=0.005)  # as rounded
    assert re.search(r"predicting the mean .* - +- +-\n", out)
    assert "Set aside: sample (ID)" in out
    assert "paper's rounds" not in out
    assert "paper's rounds" in cli(*FIT, "--rounds", 2).out
    assert "Stop at round" in cli(*FIT, "--criterion", "loo").out


def test_the_report_says_what_the_file_holds_and_who_can_read_it(cli, old):
    out = cli(*FIT).out
    assert "which only you can read" in out
    assert "holds the features of 50 labelled rows" in out
    Path("model.json").chmod(0o644)
    assert "only you" not in cli(*FIT).out
    assert "but no rows or IDs" in cli(*FIT, "--linear").out


def test_unlabelled_rows_are_mentioned_only_if_they_matter(cli, rng):
    cli("example")
    out = cli("fit", "example.csv", "--target", "sugar").out
    with_them, without = re.search(
        r"rows helped: the RMSE is (\S+) with them and (\S+)", out
    ).groups()
    assert float(with_them) < float(without)
    trials(rng, save_lines(rng)[:60], A=0).to_csv("trials.csv", index=False)
    assert "unlabelled" not in cli(*FIT_TRIALS).out


def test_a_wrong_label_and_an_odd_scan_are_named(cli, old):
    old.loc[7, "oil"], old.loc[3, "oil"] = 100.0, np.nan
    old.iloc[99, 40:44] += 1
    old.to_csv("old.csv", index=False)
    report = json.loads(cli(*FIT, "--json", "--held-out", "held.csv").out)
    (target,) = report["targets"]
    assert [(row["id"], row["value"]) for row in target["suspect"]] == [("S7", 100)]
    assert target["worst"][0]["id"] == "S7"
    assert "S99" in target["unfamiliar"]
    assert not any("mistyped" in note for note in report["notes"])
    held = pd.read_csv("held.csv").set_index("sample")
    assert held["flag"].dropna().to_dict() == {"S7": "suspect oil"}
    squares = (held["oil"] - held["held_out_prediction"]) ** 2

    out = cli(*FIT).out
    assert "mistyped: 'S7' (100" in out
    shown = re.search(r"is (\S+) with them and (\S+) without. Correct", out).groups()
    expected = np.sqrt([squares.mean(), squares.drop("S7").mean()])
    assert_allclose(np.array(shown, dtype=float), expected, atol=0.05)  # as rounded
    assert "mistyped" not in cli(*FIT, "--exclude", "S7").out


def test_held_out_predictions_keep_to_their_rows_and_replace_no_data(cli, old):
    old["wax"] = (old["oil"] ** 2).where(old.index % 5 > 0)
    old.loc[1, "oil"], old.loc[2, "sample"] = np.nan, "=1+1"
    old.to_csv("old.csv", index=False)
    for _ in range(2):
        cli(*FIT, "-t", "wax", "--held-out", "held.csv")
    held = pd.read_csv("held.csv")
    expected = st.FewLabelRegressor().fit(old.iloc[:, 2:-1], old[["oil", "wax"]])
    predictions = held[["held_out_prediction_oil", "held_out_prediction_wax"]]
    assert_allclose(predictions, expected.held_out_predictions_[:50], rtol=1e-6)
    assert_allclose(held[["oil", "wax"]], old[["oil", "wax"]][:50])
    assert held["sample"][:4].tolist() == ["S0", "S1", "'=1+1", "S3"]
    held.assign(remark="checked").to_csv("held.csv", index=False)
    assert "--force" in cli(*FIT, "--held-out", "held.csv", fails=True).err
    assert "also an input" in cli(*FIT, "--held-out", "old.csv", fails=True).err
    assert len(cli(*FIT, "--drop", "wax", "--held-out", "-").out.splitlines()) == 1 + 49


def test_a_useless_model_and_differing_rows_are_called_so(cli, old, rng):
    old.assign(oil=rng.permutation(old["oil"])).to_csv("old.csv", index=False)
    out = cli(*FIT).out
    assert "not clearly better than predicting the mean" in out
    assert "Do not rely on it" in out
    old.assign(oil=0 * old["oil"] + 7).to_csv("old.csv", index=False)
    assert "Every label is the same" in cli(*FIT).out
    old[:50].to_csv("old.csv", index=False)
    scans(rng, 40, "N", shift=2).drop(columns="oil").to_csv("new.csv", index=False)
    out = cli(*FIT, "--unlabelled", "new.csv").out
    assert "unlabelled rows differ" in out
    assert "not clearly better" not in out


def test_a_model_that_finds_the_best_is_not_dismissed(cli, rng):
    table = pd.DataFrame(rng.normal(size=(150, 6))).add_prefix("x")
    table["y"] = np.where(table["x0"] > 1, rng.lognormal(0, 2.5, 150), 0.01 * rng.random(150))
    table.to_csv("library.csv", index=False)
    out = cli("fit", "library.csv", "-t", "y", "--held-out", "held.csv").out
    held = pd.read_csv("held.csv")
    multiple = held.nlargest(15, "held_out_prediction")["y"].mean() / held["y"].mean()
    assert "not clearly better" in out
    assert f"or {multiple:.1f} times the mean" in out
    assert "Do not rely" not in out


def test_trials_give_no_credit_to_markers_that_are_noise(cli, rng):
    values = save_lines(rng)[:60]
    trials(rng, 0 * values, A=0, B=5, C=10).to_csv("trials.csv", index=False)
    target = only_target(cli(*FIT_TRIALS, "--covariates", "env", "--json"))
    assert (target["skill"], target["unlabelled_differ"]) == ("none", False)
    assert target["baseline_mse"] == pytest.approx(0.25, rel=0.35)  # three standard errors
    assert target["correlation"] < 0.2
    assert [target["by_level"]["env"][name]["n_labelled"] for name in "ABC"] == [60] * 3
    out = cli(*FIT_TRIALS, "--covariates", "env").out
    assert "not clearly better than the covariates alone" in out
    assert "predicting the mean" not in out
    assert "may not hold" not in out
    assert "add --covariates env" in cli(*FIT_TRIALS).out


def test_linear_takes_a_covariate_that_only_the_labels_have(cli, rng):
    table = trials(rng, save_lines(rng)[:60], A=0, B=5)
    table.assign(env=1.0 * (table["env"] == "B")).to_csv("trials.csv", index=False)
    cli(*FIT_TRIALS, "--covariates", "env", "--linear")
    assert st.load_model("model.json").coef[0, -1] == pytest.approx(5, abs=0.3)  # three s.e.


def test_a_site_with_few_labels_gets_its_own_error(cli, rng):
    save_sites(rng)
    out = cli("fit", "sites.csv", "-t", "y", "--covariates", "site", "--held-out", "held.csv").out
    held = pd.read_csv("held.csv").query("site == 'New'")
    shown = re.search(r"the RMSE is (\S+) at 'New' \(from 5 labels\)\.", out.splitlines()[1])[1]
    expected = np.sqrt(np.mean((held["y"] - held["held_out_prediction"]) ** 2))
    assert float(shown) == pytest.approx(expected, abs=0.005)  # as rounded


def test_the_report_says_which_trait_helped_which(cli, rng):
    table = pd.DataFrame(rng.normal(size=(260, 40))).add_prefix("x")
    signal = table.sum(axis=1)
    table["few"] = (signal + rng.normal(size=260))[:30]
    table.assign(many=signal + rng.normal(size=260)).to_csv("traits.csv", index=False)
    out = cli("fit", "traits.csv", "-t", "few", "-t", "many").out
    (shown,) = re.findall(r"of '(\w+)' helped '(\w+)': its RMSE is (\S+) with them and (\S+)", out)
    assert shown[:2] == ("many", "few")
    assert float(shown[2]) < 0.5 * float(shown[3])


def test_bounds_are_applied_and_stated(cli, old):
    assert "never go below 0;" in cli(*FIT).out
    assert "--bounds" not in cli(*FIT, "--bounds", "none").out
    assert "never go above 20;" in cli(*FIT, "--bounds", ",20").out
    assert "stay between -5 and 14;" in cli(*FIT, "--bounds", "-5,14").out
    assert st.load_model("model.json").predict_interval(old, 0.999).max() == 14
    for wrong in ("5", "3,1", "a,b", "1,2,3", "nan,1"):
        assert "--bounds must be" in cli(*FIT, "--bounds", wrong, fails=True).err
    assert "outside the bounds" in cli(*FIT, "--bounds", "0,10", fails=True).err
    assert "straight line" in cli(*FIT, "--bounds", "0,20", "--linear", fails=True).err


def test_sequences_are_reported_on_and_an_unreadable_one_is_left_out(cli, rng):
    letters = rng.choice(list("ACDEFGHIKL"), (80, 6))
    table = pd.DataFrame({"id": [f"V{row}" for row in range(80)], "seq": map("".join, letters)})
    table["y"] = 3 * np.isin(letters[:, 0], list("ACDEF")) + 0.3 * rng.normal(size=80)
    table.loc[2, "seq"] = "?"
    table[:60].to_csv("old.csv", index=False)
    fit = "fit", "old.csv", "-t", "y", "--features", "seq", "-o", "model.json"
    target = only_target(cli(*fit, "--json", "--held-out", "held.csv", "--plot", "fit.svg"))
    assert (target["n_labelled"], target["skill"]) == (59, "predicts")
    assert pd.read_csv("held.csv")["id"][:3].tolist() == ["V0", "V1", "V3"]
    assert "or sequences" in cli(*fit, "--linear", fails=True).err
    table.to_csv("new.csv", index=False)
    assert "Left out 1 row that could not" in cli("evaluate", "model.json", "new.csv").out


def test_a_large_table_is_checked_by_a_sample(cli, old, monkeypatch):
    monkeypatch.setattr(fit_report, "_MAX_SAMPLED_ROWS", 60)
    old.iloc[100:, 40:44] += 1
    old.to_csv("old.csv", index=False)
    named = only_target(cli(*FIT, "--json"))["unfamiliar"]
    flagged = old["sample"][st.load_model("model.json").is_unfamiliar(old)]
    assert set() < set(named) < set(flagged)
    assert "in a sample of 60" in cli(*FIT).out


@pytest.mark.parametrize("options", [[], ["--linear"]])
def test_the_report_finds_the_band_and_the_columns_that_matter(options, cli, old, rng):
    relied_on = only_target(cli(*FIT, "--json", *options))["relied_on"]
    band = max(relied_on["bands"], key=lambda band: band["share"])
    # The peak is at 1040, and is 12 wide.
    assert 1020 <= int(band["first"]) < int(band["last"]) <= 1060
    assert sum(relied_on["views"].values()) == pytest.approx(1)

    X = pd.DataFrame(rng.normal(size=(80, 30)) * np.geomspace(1, 100, 30)).add_prefix("d")
    X.assign(oil=2 * X["d3"] / X["d3"].std() - X["d20"] / X["d20"].std()).to_csv(
        "old.csv", index=False
    )
    first, second, *_ = only_target(cli(*FIT, "--json", *options))["relied_on"]["columns"]
    assert (first["name"], second["name"]) == ("d3", "d20")
    # They are 4 to 1, less what the others take.
    assert_allclose([first["share"], second["share"]], [0.8, 0.2], atol=0.05)


def test_linear_refuses_gaps_and_covariates_reach_the_model(cli, old):
    old.insert(2, "batch", np.where(np.arange(120) % 2, "a", "b"))
    old["oil"] += 0.1 * (old["batch"] == "a")
    old.to_csv("old.csv", index=False)
    assert (
        "hold categories: 'batch'" in cli(*FIT, "--linear", "--covariates", "batch", fails=True).err
    )
    cli(*FIT, "--covariates", "batch")
    expected = (
        st.FewLabelRegressor(["batch"]).fit(old.iloc[:, 2:], old["oil"]).predict(old.iloc[:, 2:])
    )
    assert_allclose(st.load_model("model.json").predict(old), expected, atol=1e-6)
