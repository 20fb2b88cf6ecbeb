"""Reading a table by what the model knows of its columns, and flagging odd rows."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from table_files import saved, spectra

import selftrain as st
from selftrain.saved import schema, version_1
from selftrain.tables.formats import text
from selftrain.tables.new_rows import read_labelled_rows
from selftrain.tables.predictions import write_predictions
from selftrain.tables.source import Source

pytestmark = pytest.mark.usefixtures("scratch_folder")


def summing(*features):
    """A linear model that knows no rows, with intervals of one to each side."""
    names = "mse", "standard_error", "ridge_mse", "ridge_standard_error", "gain_standard_error"
    error = dict.fromkeys(names, 1) | {"residuals": [1] * 20, "n_groups": 20, "n_unlabelled": 0}
    target = {"name": "y", "coef": [1] * len(features), "intercept": 0, "error": error}
    content = {"features": features, "id_columns": ["id"], "targets": [target]}
    return st.SavedModel(schema.read(version_1.migrate(content)))


def fitted(frame, estimator=None, targets=("y",)):
    estimator = (estimator or st.FewLabelRegressor()).fit(
        frame.drop(columns=list(targets)), frame[list(targets)]
    )
    return st.SavedModel.from_estimator(estimator, targets)


def predicted(content, *features, model=None):
    write_predictions(model or summing(*features), saved(content), Path("out.csv"), 0.9)
    return pd.read_csv("out.csv", dtype={"flag": object}).fillna({"flag": ""})


@pytest.fixture(scope="module")
def sites():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.uniform(0, 4, 40), "b": rng.uniform(0, 4, 40), "site": ["01", "N"] * 20}
    )
    return fitted(
        frame.assign(y=frame["a"] + 10 * (frame["site"] == "N")), st.FewLabelRegressor(["site"])
    )


def test_a_row_that_cannot_be_predicted_is_a_flagged_blank():
    out = predicted(
        "id,a,b\ns1,1,2\ns2,,\ns3,,2\ns4,1,ERR\ns5,1\ns6,inf,1\ns7,1e308,1e308\ns8,3,4\n", "a", "b"
    )
    assert_allclose(out[["prediction", "lower"]], [[3, 2], *[[np.nan] * 2] * 6, [7, 6]])
    assert out["flag"].tolist() == [
        *("", "no values", "no value for a", "not a number in b", "2 cells where the header has 3"),
        *("too large a value in a", "too large a value in a", ""),
    ]
    with pytest.raises(ValueError, match=r"No row .* can be predicted: no value for b"):
        predicted("id,a,b\ns1,1,\n", "a", "b")


def test_a_model_that_fills_gaps_gets_them_and_its_categories(sites):
    rows = ["01,1,2", "N,3,2", "S,2,2", "N,ERR,2", "N,<2,2", "N,,", "N,1e30,2"]
    out = predicted(
        "id,site,a,b\n" + "".join(f"s{at},{row}\n" for at, row in enumerate(rows)), model=sites
    )
    X = pd.DataFrame({"site": ["01", "N", "S", "N"], "a": [1, 3, 2, np.nan], "b": 2})
    assert_allclose(out["prediction"][:4], sites.predict(X))
    assert_allclose(out[["lower", "upper"]][:4], sites.predict_interval(X))
    assert out["prediction"].isna().tolist() == [False] * 4 + [True, True, False]
    assert out["flag"].tolist() == [
        *("", "", "new category in site", "a word in a was read as a gap", "not a number in a"),
        *("no values", "unfamiliar"),
    ]


@pytest.mark.parametrize(
    "estimator", [st.FewLabelRegressor(), st.SelfTrainingRegressorCV()], ids=["default", "linear"]
)
def test_the_range_seen_in_fitting_settles_thousands_and_shows_up_codes(estimator):
    counts = "id;a\ns1;950\ns2;1.500\n"
    with pytest.raises(ValueError, match="decimals or thousands"):
        predicted(counts, "a")
    for seen, expected in [(np.linspace(800, 2500, 20), 1500), (np.linspace(0.5, 2, 20), 1.5)]:
        model = fitted(pd.DataFrame({"a": seen, "y": seen}), estimator)
        assert predicted(counts, model=model)["prediction"][1] == pytest.approx(
            model.predict([[expected]])[0]
        )
    with pytest.raises(ValueError, match="--missing -999"):
        predicted("id,a\ns1,-999\n", model=model)


def test_labelled_rows_are_read_and_flagged_as_predict_would(sites):
    content = "id,site,a,b,y\ns1,N,1,2,11\ns2,N,2,2,\ns1,N,<2,2,11\ns3,S,3,2,4\n"
    rows, out = read_labelled_rows(sites, saved(content)), predicted(content, model=sites).drop(1)
    assert (rows.row_names, rows.flags.tolist()) == (["s1", "s1", "s3"], out["flag"].tolist())
    assert_array_equal([rows.y[:, 0], rows.is_blank], [[11, 11, 4], [False, True, False]])
    assert_allclose(rows.forecast.predictions[:, 0], out["prediction"])
    assert_allclose(sites.predict(rows.X[~rows.is_blank]), out["prediction"].dropna())
    assert_array_equal(read_labelled_rows(sites, saved(content), ids=["id"]).groups, [0, 0, 2])


def test_labelled_rows_take_covariates_and_some_targets_from_their_labels(sites):
    scans, labels = (
        saved("id,a,b\ns1,1,2\ns2,2,2\ns3,3,1\n"),
        "id,site,y\ns3,01,3\ns1,N,11\ns3,N,13\n",
    )
    rows = read_labelled_rows(sites, scans, saved(labels, "labels.csv"))
    assert rows.X.to_dict("list") == {"a": [1, 3, 3], "b": [2, 1, 1], "site": ["N", "01", "N"]}
    assert_array_equal([rows.y[:, 0], rows.groups], [[11, 3, 13], [0, 2, 2]])

    frame = spectra()
    both = fitted(frame.drop(columns="sample").assign(z=frame["y"] * 2), targets=["z", "y"])
    assert_array_equal(
        read_labelled_rows(both, saved(frame)).y.T, [np.full(24, np.nan), frame["y"]]
    )
    with pytest.raises(ValueError, match="nothing to compare"):
        read_labelled_rows(both, saved(frame.assign(y=np.nan)))


def test_names_match_after_r_but_not_across_alleles():
    assert predicted("id,X1000,dry.mass\ns1,1,2\n", "1000", "dry mass")["prediction"][0] == 3
    assert predicted("id,1000.0\ns1,1\n", "X1000")["prediction"][0] == 1
    with pytest.raises(ValueError, match="markers that count other alleles"):
        predicted("id,m1_G\ns1,1\n", "m1_A")


def test_memory_does_not_grow_with_the_table(monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 30_000)
    model, peaks = summing(*(f"x{column}" for column in range(20))), []
    for n_rows in (2000, 10_000):
        source = saved(",".join(model.features) + "\n" + (",".join(["1.5"] * 20) + "\n") * n_rows)
        tracemalloc.start()
        assert write_predictions(model, source, Path("out.csv"), 0.9).n_rows == n_rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("estimator", [st.FewLabelRegressor, st.SelfTrainingRegressorCV])
def test_an_absent_covariate_gives_the_average_level(estimator, rng):
    frame = pd.DataFrame({"a": rng.uniform(0, 4, 40), "late": [0, 1] * 20})
    model = fitted(frame.assign(y=frame["a"] + 10 * frame["late"]), estimator(covariates=["late"]))
    written = write_predictions(model, saved("id,a\ns1,2\n"), Path("out.csv"), 0.9)
    assert written.notes == [
        "table.csv lacks 'late', so its predictions are for the average level."
    ]
    assert pd.read_csv("out.csv")["prediction"][0] == pytest.approx(7, abs=0.5)  # not 2, or 12


def test_absent_features_are_shown_beside_the_columns_that_are_there():
    with pytest.raises(ValueError, match=r"features: 'm900'.*other columns: 'id', '900'"):
        predicted("id,900\ns1,1\n", "m900")


def test_evaluate_joins_as_the_fit_did(cli):
    frame = spectra().assign(year=[2023] * 12 + [2024] * 12, sample=list("abcdefghijkl") * 2)
    scans, labels = saved(frame.drop(columns="y")), saved(frame[["year", "sample", "y"]], "y.csv")
    cli("fit", "table.csv", "--labels", "y.csv", "-t", "y", "--id", "year,sample", "-o", "m.json")
    assert_array_equal(
        read_labelled_rows(st.load_model("m.json"), scans, labels).y[:, 0], frame["y"]
    )


@pytest.mark.parametrize("per_second", [1, 1e9], ids=["in seconds", "in ticks, as older files are"])
def test_a_duration_is_read_in_the_unit_that_was_fitted(per_second):
    seconds = np.arange(20.0)
    model = fitted(pd.DataFrame({"wait": seconds * per_second, "y": seconds}))
    pd.DataFrame({"wait": pd.to_timedelta([5, 9], "s").as_unit("ns")}).to_parquet("a.parquet")
    write_predictions(model, Source(Path("a.parquet")), Path("out.csv"), 0.9)
    assert_allclose(pd.read_csv("out.csv")["prediction"], [5, 9], atol=0.5)
