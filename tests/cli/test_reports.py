"""What `fit`, `evaluate` and `suggest` say and draw."""

import json
import re
from pathlib import Path

import made_up
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_allclose
from scipy import stats

import selftrain as st
from selftrain.learning.judging.measures import compare_errors
from selftrain.plots import canvas

FIT = "fit", "old.csv", "--target", "oil", "--output", "model.json"


def scans(rng, n, prefix="S", **more):
    X, y = made_up.spectra(rng, n, **more)
    table = pd.DataFrame(X, columns=(1000 + 2 * np.arange(80)).astype(str))
    return pd.concat(
        [pd.DataFrame({"sample": [f"{prefix}{row}" for row in range(n)], "oil": y}), table], axis=1
    )


@pytest.fixture
def old(scratch_folder, rng):
    table = scans(rng, 120)
    table.loc[50:, "oil"] = np.nan
    table.to_csv("old.csv", index=False)
    return table


@pytest.fixture
def drawn(monkeypatch):
    """The figures that are saved, laid out."""
    figures, save = [], canvas.save_figure

    def keep(figure, path):
        save(figure, path)
        FigureCanvasAgg(figure).draw()
        figures.append(figure)

    monkeypatch.setattr(canvas, "save_figure", keep)
    return figures


def test_the_report_shows_the_estimators_own_figures(cli, old):
    error = st.FewLabelRegressor().fit(old.iloc[:, 2:], old["oil"]).error_
    (target,) = json.loads(cli(*FIT, "--json").out)["targets"]
    assert_allclose(
        [target[key] for key in ("mse", "ridge_mse", "gain")],
        [error.mse, error.ridge_mse, error.gain],
    )
    assert target["rounds"] is None

    out = cli(*FIT).out
    for name, title in [
        ("model", "this model"),
        ("ridge", "ridge alone"),
        ("mean", "predicting the mean"),
    ]:
        each, shown = (
            error.measures[name],
            re.search(rf"{title} +(\S+) ± (\S+) +(\S+) +(\S+) +(\S+)", out).groups(),
        )
        expected = each.rmse, each.rmse_standard_error, each.r2, each.rpd, each.bias
        assert_allclose(np.array(shown, dtype=float), expected, atol=0.005)  # as rounded
    assert "holds the features of 50 labelled rows" in out
    assert "paper's rounds" not in out
    assert "paper's rounds" in cli(*FIT, "--rounds", 2).out
    assert "Stop at round" in cli(*FIT, "--criterion", "loo").out


def test_a_gain_is_shown_as_a_fall_in_the_error(cli):
    cli("example")
    out = cli("fit", "example.csv", "--target", "sugar").out
    assert re.search(r"helped: they changed the MSE by -0\.\d+", out)


def test_a_wrong_label_and_an_odd_scan_are_named(cli, old):
    old.loc[7, "oil"] += 20
    old.iloc[99, 40:44] += 1
    old.to_csv("old.csv", index=False)
    (target,) = json.loads(cli(*FIT, "--json").out)["targets"]
    assert (target["worst"][0]["id"], target["worst"][0]["value"]) == (
        "S7",
        pytest.approx(old["oil"][7]),
    )
    assert "S99" in target["unfamiliar"]
    assert "'S7' alone carries most of the error" in cli(*FIT).out


def test_a_useless_model_and_differing_rows_are_called_so(cli, old, rng):
    old.assign(oil=rng.permutation(old["oil"])).to_csv("old.csv", index=False)
    assert "not clearly better than predicting the mean" in cli(*FIT).out
    old.assign(oil=0 * old["oil"] + 7).to_csv("old.csv", index=False)
    assert "Every label is the same" in cli(*FIT).out
    old[:50].to_csv("old.csv", index=False)
    scans(rng, 40, "N", shift=2).drop(columns="oil").to_csv("new.csv", index=False)
    out = cli(*FIT, "--unlabelled", "new.csv").out
    assert "unlabelled rows differ" in out
    assert "not clearly better" not in out


@pytest.mark.parametrize("options", [[], ["--linear"]])
def test_the_report_finds_the_band_and_the_columns_that_matter(options, cli, old, rng):
    relied_on = json.loads(cli(*FIT, "--json", *options).out)["targets"][0]["relied_on"]
    band = max(relied_on["bands"], key=lambda band: band["share"])
    assert (
        1020 <= int(band["first"]) < int(band["last"]) <= 1060
    )  # the peak is at 1040, and 12 wide
    assert sum(relied_on["views"].values()) == pytest.approx(1)

    X = pd.DataFrame(rng.normal(size=(80, 30)) * np.geomspace(1, 100, 30)).add_prefix("d")
    X.assign(oil=2 * X["d3"] / X["d3"].std() - X["d20"] / X["d20"].std()).to_csv(
        "old.csv", index=False
    )
    first, second, *_ = json.loads(cli(*FIT, "--json", *options).out)["targets"][0]["relied_on"][
        "columns"
    ]
    assert (first["name"], second["name"]) == ("d3", "d20")
    assert_allclose(
        [first["share"], second["share"]], [0.8, 0.2], atol=0.05
    )  # 4 to 1, less what others take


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
    assert "error is above what fit promised" in cli("evaluate", "model.json", "new.csv").out
    new.drop(columns="oil").to_csv("new.csv", index=False)
    assert "'oil'" in cli("evaluate", "model.json", "new.csv", fails=True).err


def test_evaluate_takes_a_version_1_model(cli):
    Path("new.csv").write_text("id,a,b,y\ns1,1,2,3\n")
    assert (
        "this model"
        in cli(
            "evaluate", Path(__file__).parents[1] / "fixtures/models/model-v1.json", "new.csv"
        ).out
    )


@pytest.mark.parametrize("n_new", [3, 50])
def test_an_honest_promise_is_seldom_called_broken(n_new, rng):
    verdicts = []
    for _ in range(2000):
        old, new = rng.normal(size=60) ** 2, rng.normal(size=n_new) ** 2
        verdicts.append(compare_errors(new.mean(), n_new, old.mean(), stats.sem(old), 60))
    assert 0.01 < verdicts.count("above") / 2000 < 0.04  # 0.025, within four standard errors
    assert 0.01 < verdicts.count("below") / 2000 < 0.04


def overprinted(labels):
    boxes = [label.get_window_extent() for label in labels if label.get_text()]
    return any(box.overlaps(other) for index, box in enumerate(boxes) for other in boxes[:index])


def test_pictures_show_the_data_and_keep_long_names_apart(cli, old, drawn, rng):
    names = {name: f"absorbance at a wavelength of {name} nm $x$" for name in old.columns[2:]}
    old.assign(wax=old["oil"] ** 2).rename(columns=names).to_csv("old.csv", index=False)
    cli(*FIT, "--target", "wax", "--plot", "fit.png")
    new = scans(rng, 30, "N").rename(columns=names)
    new.to_csv("new.csv", index=False)
    cli("evaluate", "model.json", "new.csv", "--plot", "evaluate.svg")
    model, (fit, evaluation) = st.load_model("model.json"), drawn
    assert (len(fit.axes), len(evaluation.axes)) == (6, 3)

    agreement, errors, reliance = fit.axes[:3]
    assert_allclose(
        agreement.lines[1].get_xydata().T,
        [old["oil"][:50], old["oil"][:50] - model.errors[0].residuals],
    )
    assert_allclose(
        [bar.get_height() for bar in errors.patches],
        [each.rmse for each in model.errors[0].measures.values()],
    )
    assert sum(bar.get_width() for bar in reliance.patches) == pytest.approx(1)
    assert reliance.get_yticklabels()[0].get_text() == "1000 to 1008"
    assert_allclose(
        evaluation.axes[0].lines[1].get_xydata().T, [new["oil"], model.predict(new)[:, 0]]
    )
    assert sum(len(line.get_xdata()) for line in evaluation.axes[2].lines[1:]) == 30
    for ax in fit.axes + evaluation.axes:
        assert not overprinted(ax.get_xticklabels())
        assert not overprinted(ax.get_yticklabels())

    cli(*FIT, "--drop", "wax", "--plot", "fit.png", "--rounds", 1)
    assert drawn[-1].axes[3].get_title() == "The paper's rounds"


def test_suggest_lists_unlabelled_samples_and_its_list_takes_labels(cli, old):
    expected = old["sample"][st.suggest_rows(old.iloc[:, 2:], 12, old["oil"])].tolist()
    assert (
        json.loads(cli("suggest", "old.csv", "-n", 12, "--target", "oil", "--json").out)[
            "suggested"
        ]
        == expected
    )
    assert (
        re.findall(r"\d +(S\d+)", cli("suggest", "old.csv", "-n", 12, "--target", "oil").out)
        == expected
    )

    old[:50].drop(columns="oil").to_csv("scans.csv", index=False)
    for _ in range(2):
        cli("suggest", "scans.csv", "-o", "next.csv")
    listed = pd.read_csv("next.csv")
    listed.assign(oil=old.set_index("sample")["oil"][listed["id"]].to_numpy()).to_csv(
        "next.csv", index=False
    )
    assert "--force" in cli("suggest", "scans.csv", "-o", "next.csv", fails=True).err
    assert (
        "20 labelled and 30 unlabelled"
        in cli("fit", "scans.csv", "--labels", "next.csv", "--target", "oil").out
    )
    assert "only 50 lack a label" in cli("suggest", "scans.csv", "-n", 51, fails=True).err


def test_suggest_takes_a_repeated_id_for_one_sample(cli, rng):
    table = scans(rng, 60).drop(columns="oil")
    table.assign(sample=[f"S{row // 3}" for row in range(60)]).to_csv("scans.csv", index=False)
    assert (
        len(set(json.loads(cli("suggest", "scans.csv", "-n", 19, "--json").out)["suggested"])) == 19
    )
