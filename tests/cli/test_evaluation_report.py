"""What `evaluate` says."""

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


def test_evaluate_scores_new_rows(cli, old, rng):
    cli(*FIT)
    new = scans(rng, 60, "N")
    new.iloc[0, 2:] = np.nan
    new.drop(columns="oil").to_csv("new.csv", index=False)
    new.iloc[::-1, :2].to_csv("lab.csv", index=False)
    report = json.loads(
        cli(
            "evaluate", "model.json", "new.csv", "--labels", "lab.csv", "--json", "--coverage", 0.8
        ).out
    )

    model, y = st.load_model("model.json"), new["oil"][1:]
    errors, (lower, upper) = model.predict(new[1:]) - y, model.predict_interval(new[1:], 0.8).T
    (target,) = report["targets"]
    measures = target["measures"]
    assert_allclose(
        [measures["model"][key] for key in ("rmse", "bias")],
        [np.sqrt(np.mean(errors**2)), errors.mean()],
    )
    assert_allclose(measures["mean"]["bias"], old["oil"].mean() - y.mean())
    assert_allclose(target["covered"], np.mean((lower <= y) & (y <= upper)))
    assert (target["verdict"], target["worst"][0]["id"]) == (
        "as promised",
        f"N{errors.abs().idxmax()}",
    )
    assert [row["id"] for row in report["not_predicted"]] == ["N0"]

    new.assign(oil=new["oil"] + 1)[1:4].to_csv("new.csv", index=False)
    assert "is above what fit promised" in cli("evaluate", "model.json", "new.csv").out
    new.drop(columns="oil").to_csv("new.csv", index=False)
    assert "'oil'" in cli("evaluate", "model.json", "new.csv", fails=True).err


@pytest.mark.parametrize("name", ["model-v1", "model-v2"])
def test_old_model_files_are_evaluated(name, cli, rng):
    path = Path(__file__).parents[1] / f"fixtures/models/{name}.json"
    model = st.load_model(path)
    rows = pd.DataFrame({"a": [1, 2, 4], "b": [2, 0, 1]})
    if name == "model-v2":
        rows = pd.read_csv(path.with_name("model-v2-rows.csv"))
    labels = model.predict(rows).reshape(len(rows), -1)[:, 0] + 0.01
    rows.assign(**{model.targets[0]: labels}).to_csv("new.csv", index=False)
    target = only_target(cli("evaluate", path, "new.csv", "--json"))
    assert target["measures"]["model"]["bias"] == pytest.approx(-0.01)
    assert target["n_seen_in_fit"] == 0
    assert "cannot recognise its own rows" in cli("evaluate", path, "new.csv").out


def test_fitted_rows_are_left_out_and_counted(cli, old, rng):
    cli(*FIT)
    out = cli("evaluate", "model.json", "old.csv", "--plot", "none.svg").out
    assert "every row was used in the fit (50 labelled rows)" in out
    assert "promise" not in out
    seen = only_target(cli("evaluate", "model.json", "old.csv", "--json"))
    assert (seen["n_seen_in_fit"], seen["mse"], seen["verdict"]) == (50, None, "no new rows")

    new = scans(rng, 20, "N")
    pd.concat([old[:30], new]).to_csv("mixed.csv", index=False)
    mixed = only_target(cli("evaluate", "model.json", "mixed.csv", "--json"))
    errors = st.load_model("model.json").predict(new) - new["oil"]
    assert (mixed["n_seen_in_fit"], mixed["n_labelled"]) == (30, 20)
    assert mixed["mse"] == pytest.approx(np.mean(errors**2))
    assert mixed["worst"][0]["id"] == f"N{errors.abs().idxmax()}"
    assert set(mixed) == set(seen)
    assert "Left out 30 rows" in cli("evaluate", "model.json", "mixed.csv").out


def test_a_new_year_has_an_offset_and_is_still_ranked(cli, rng):
    values = save_lines(rng)
    trials(rng, values[:60], A=0, B=5, C=10).to_csv("trials.csv", index=False)
    cli(*FIT_TRIALS, "--covariates", "env")
    evaluate = "evaluate", "model.json", "lines.csv", "--labels", "later.csv"
    trials(rng, values[60:], D=-4, E=15).to_csv("later.csv", index=False)
    target = only_target(cli(*evaluate, "--json"))
    assert (target["verdict"], target["new_levels"]) == ("above", {"env": ["D", "E"]})
    assert target["correlation"] > 0.9  # 1.8 / hypot(1.8, 0.5) is 0.96; across levels it is 0.2
    assert target["measures"]["without_offset"]["rmse"] == pytest.approx(0.5, rel=0.3)  # 3 s.e.
    assert (target["flagged"], target["n_known_samples"]) == ([], 0)
    out = cli(*evaluate).out
    for words in ("by an offset alone", "It ranks well", "too high at 'D'", "too low at 'E'"):
        assert words in out

    trials(rng, values[:20], A=0, D=5).to_csv("later.csv", index=False)
    target = only_target(cli(*evaluate, "--json"))
    assert [target[key] for key in ("n_seen_in_fit", "n_known_samples", "n_labelled")] == [20] * 3
    assert "new samples may do worse" in cli(*evaluate).out


def test_rows_are_held_to_the_promise_of_their_own_site(cli, rng):
    save_sites(rng).to_csv("rest.csv", index=False)
    fit = "fit", "sites.csv", "-t", "y", "--covariates", "site", "-o", "model.json", "--json"
    promised = only_target(cli(*fit))["by_level"]["site"]["New"]["mse"]
    target = only_target(cli("evaluate", "model.json", "rest.csv", "--json"))
    assert target["promised_mse"] == pytest.approx(promised)
    assert (target["verdict"], target["promised_by"]) == ("as promised", "site")


def test_a_bias_breaks_a_promise_that_bad_labels_had_made_loose(cli, rng):
    table = scans(rng, 120)
    table.loc[:1, "oil"] += [4, -4]
    table.to_csv("old.csv", index=False)
    out = cli(*FIT).out
    assert "'S0'" in out
    assert "'S1'" in out
    new = scans(rng, 100, "N")
    new.assign(oil=new["oil"] + 0.4).to_csv("new.csv", index=False)
    target = only_target(cli("evaluate", "model.json", "new.csv", "--json"))
    assert (target["verdict"], target["broken_by"]) == ("above", ["bias", "coverage"])
    out = cli("evaluate", "model.json", "new.csv").out
    assert "the promise of fit is broken" in out
    assert re.search(r"average 0\.[34]\d+ too low", out)


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_a_few_rows_each_in_its_own_level_make_no_claim_to_rank(n_rows, cli, rng):
    values = save_lines(rng)
    trials(rng, values[:60], A=0, B=5, C=10).to_csv("trials.csv", index=False)
    cli(*FIT_TRIALS, "--covariates", "env")
    trials(rng, values[60:], A=0, B=5, C=10)[::31][:n_rows].to_csv("later.csv", index=False)
    evaluate = "evaluate", "model.json", "lines.csv", "--labels", "later.csv"
    target = only_target(cli(*evaluate, "--json"))
    assert (target["correlation"], target["measures"]["model"]["r2"]) == (None, None)
    assert "rank" not in cli(*evaluate, "--plot", "few.svg").out
