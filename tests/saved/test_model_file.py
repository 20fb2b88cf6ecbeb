import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selftrain as st
from selftrain.saved import version_1

VERSION_1 = Path(__file__).parents[1] / "fixtures/models/model-v1.json"


def test_a_version_1_model_opens():
    model = st.load_model(VERSION_1)
    content = json.loads(VERSION_1.read_text())["targets"][0]
    assert (model.features, model.targets, model.id_columns) == (["a", "b"], ["y"], ["id"])
    expected = content["intercept"] + np.dot(content["coef"], [1, 2])
    margin = np.sort(np.abs(content["error"]["residuals"]))[18]  # the 19th of 20, as ceil(0.9 x 21)
    assert_allclose(model.predict_interval([[1, 2]]), [[expected - margin, expected + margin]])
    assert np.isinf(model.predict_interval([[1, 2]], 0.99)).all()


@pytest.mark.parametrize("n_groups", [3, 9, 13])
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_a_version_1_model_with_groups_keeps_its_intervals(n_groups, coverage):
    content = json.loads(VERSION_1.read_text())
    error = content["targets"][0]["error"]
    error["n_groups"] = n_groups
    level = np.ceil((n_groups + 1) * coverage) / n_groups
    margin = (
        np.quantile(np.abs(error["residuals"]), level, method="inverted_cdf")
        if level <= 1
        else np.inf
    )
    model = st.SavedModel(*version_1.read(content))
    assert_allclose(np.ptp(model.predict_interval([[1, 2]], coverage)), 2 * margin)
    assert not model.is_unfamiliar([[1e9, 2]])[0]


def test_a_version_2_model_opens_and_gives_what_it_gave():
    path = VERSION_1.with_name("model-v2.json")
    assert {
        step["kind"] for view in json.loads(path.read_text())["views"] for step in view["steps"]
    } == {*("scale", "filter", "rank", "root share", "derivative")}
    model, rows = st.load_model(path), pd.read_csv(path.with_name("model-v2-rows.csv"))
    recorded = rows[["lower", "upper"]]
    assert_allclose(model.predict_interval(rows), recorded, rtol=1e-6)  # BLAS may differ
    assert model.is_unfamiliar(rows).tolist() == rows["unfamiliar"].tolist()
    assert model.errors[0].measures["model"].mse == model.errors[0].mse


@pytest.mark.parametrize("criterion", ["average", "loo"])
def test_a_linear_model_keeps_its_coefficients_where_version_1_had_them(criterion, tmp_path):
    table = st.example_table()
    estimator = st.SelfTrainingRegressorCV(criterion).fit(table.iloc[:, 2:], table["sugar"])
    st.SavedModel.from_estimator(estimator, ["sugar"]).save(tmp_path / "model")
    (target,) = json.loads((tmp_path / "model").read_text())["targets"]
    assert (target["coef"], target["intercept"]) == (estimator.coef_.tolist(), estimator.intercept_)
    assert target["error"]["mse"] == estimator.error_.mse
    assert_allclose(
        st.load_model(tmp_path / "model").predict_interval(table),
        estimator.predict_interval(table.iloc[:, 2:]),
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: text.replace("7", "8", 1), "damaged"),
        (lambda text: "[]", "not a selftrain model"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "newer format version 3"),
    ],
)
def test_damaged_and_newer_models_are_refused(damage, message, tmp_path):
    (tmp_path / "model").write_text(damage(VERSION_1.read_text()))
    with pytest.raises(ValueError, match=message):
        st.load_model(tmp_path / "model")
