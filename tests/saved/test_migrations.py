"""Files of earlier releases, beside what those releases predicted from them."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selftrain as st
from selftrain.saved import schema, version_1

MODELS = Path(__file__).parents[1] / "fixtures" / "models"
VERSION_1 = MODELS / "model-v1.json"


def test_a_version_1_model_opens():
    model = st.load_model(VERSION_1)
    content = json.loads(VERSION_1.read_text())["targets"][0]
    assert (model.features, model.targets, model.id_columns) == (["a", "b"], ["y"], ["id"])
    expected = content["intercept"] + np.dot(content["coef"], [1, 2])
    margin = np.sort(np.abs(content["error"]["residuals"]))[18]  # the 19th of 20, as ceil(0.9 x 21)
    assert_allclose(model.predict_interval([[1, 2]]), [[expected - margin, expected + margin]])
    assert model.errors[0].half_width() == margin
    assert np.isinf(model.predict_interval([[1, 2]], 0.99)).all()


@pytest.mark.parametrize("n_groups", [3, 9, 13])
@pytest.mark.parametrize("coverage", [0.5, 0.75, 0.9])
def test_a_version_1_model_with_groups_keeps_its_intervals(n_groups, coverage):
    content = json.loads(VERSION_1.read_text())
    error = content["targets"][0]["error"]
    error["n_groups"] = n_groups
    level, sizes = np.ceil((n_groups + 1) * coverage) / n_groups, np.abs(error["residuals"])
    margin = np.quantile(sizes, level, method="inverted_cdf") if level <= 1 else np.inf
    model = st.SavedModel(schema.read(version_1.migrate(content)))
    assert_allclose(np.ptp(model.predict_interval([[1, 2]], coverage)), 2 * margin)
    assert not model.is_unfamiliar([[1e9, 2]])[0]


def test_the_first_version_2_model_gives_what_it_gave():
    model, rows = st.load_model(MODELS / "model-v2.json"), pd.read_csv(MODELS / "model-v2-rows.csv")
    assert_allclose(model.predict_interval(rows), rows[["lower", "upper"]], rtol=1e-6)
    assert model.is_unfamiliar(rows).tolist() == rows["unfamiliar"].tolist()
    assert model.errors[0].measures["model"].mse == model.errors[0].mse


@pytest.mark.parametrize("name", ["spectra", "counts", "table", "linear", "rounds"])
def test_a_version_2_model_gives_what_it_gave_and_can_be_saved_again(name, tmp_path):
    old, again = tmp_path / "old.json", tmp_path / "again.json"
    old.write_bytes(gzip.decompress((MODELS / f"v2-{name}.json.gz").read_bytes()))
    rows = pd.read_csv(MODELS / f"v2-{name}-rows.csv")
    recorded = json.loads((MODELS / f"v2-{name}-results.json").read_text())
    st.load_model(old).save(again)
    for model in map(st.load_model, (old, again)):
        # The least penalty leaves a variance about seven digits, and BLAS may differ.
        assert_allclose(model.predict(rows), recorded["predictions"], rtol=1e-8)
        for coverage, ends in recorded["intervals"].items():
            assert_allclose(model.predict_interval(rows, float(coverage)), ends, rtol=1e-5)
        assert model.is_unfamiliar(rows).tolist() == recorded["is_unfamiliar"]
        assert model.is_linear == (name in ("linear", "rounds"))
        if model.is_linear:
            assert_allclose(model.predict(rows), rows @ model.coef[0] + model.intercept[0])
