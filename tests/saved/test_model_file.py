"""Version 3: what it holds, what it must not hold, and how it fails."""

import json
import os
import stat

import made_up
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal

import selftrain as st
from selftrain.learning.views import scaled
from selftrain.saved.codecs import FLOATS
from selftrain.saved.model_file import _checksum


def save(estimator, X, y, path, **more):
    targets = ["y", "z"][: 1 if np.ndim(y) == 1 else 2]
    X = pd.DataFrame(X).rename(columns=str)
    st.SavedModel.from_estimator(estimator.fit(X, y), targets, **more).save(path)
    return json.loads(path.read_text())


def all_arrays(value):
    """Every array of numbers anywhere in the content of a file."""
    if isinstance(value, dict):
        if "data" in value:
            yield FLOATS.read(value)
        else:
            for each in value.values():
                yield from all_arrays(each)
    elif isinstance(value, list):
        try:
            yield np.array(value, dtype=float)
        except (ValueError, TypeError):
            for each in value:
                yield from all_arrays(each)


@given(
    arrays(some.sampled_from(["i1", "i4", "f2", "f4", "f8"]), array_shapes(min_side=0, max_side=7))
)
@settings(derandomize=True, max_examples=60, deadline=None)
def test_any_array_comes_back_exactly(array):
    with np.errstate(invalid="ignore"):  # A signalling NaN warns as it is cast.
        array = array.astype(float)
        back = FLOATS.read(json.loads(json.dumps(FLOATS.write(array), allow_nan=False)))
    assert_array_equal(back, array, strict=True)


@pytest.mark.parametrize("criterion", ["average", "loo"])
def test_a_linear_model_has_the_keys_that_programs_read(criterion, tmp_path):
    table, estimator = st.example_table(), st.SelfTrainingRegressorCV(criterion)
    names = {"id_columns": ["sample"], "roles": {"sample": "ID"}}
    content = save(estimator, table.iloc[:, 2:], table["sugar"], tmp_path / "model", **names)
    (target,), model = content["targets"], st.load_model(tmp_path / "model")
    assert (content["version"], content["features"]) == (3, list(table.columns[2:]))
    assert (target["coef"], target["intercept"]) == (estimator.coef_.tolist(), estimator.intercept_)
    assert target["error"]["mse"] == estimator.error_.mse
    assert target["error"]["residuals"] == estimator.error_.residuals.tolist()
    assert (model.id_columns, model.roles) == (["sample"], {"sample": "ID"})
    assert_allclose(model.predict_interval(table), estimator.predict_interval(table.iloc[:, 2:]))


@pytest.mark.parametrize("n_labelled", [7, 41])
def test_a_linear_file_holds_no_row_and_no_label(n_labelled, tmp_path, rng):
    X, y = made_up.spectra(rng, 100)
    X[0] += (
        30 * np.sin(np.arange(80)) + 40
    )  # It is the highest in every column, and unlike the rest.
    estimator = st.SelfTrainingRegressorCV()
    content = save(estimator, X, made_up.hide(y, n_labelled), tmp_path / "model")
    stored = [each for each in all_arrays(content) if each.size]
    numbers = np.concatenate([each.ravel() for each in stored])
    for secret in (X, y[:n_labelled], estimator.held_out_predictions_[:n_labelled]):
        assert not np.isin(secret, numbers).any()
    subspace = content["predictors"][0]["subspace"]
    origin, scales, directions = (
        FLOATS.read(subspace[key]) for key in ("origin", "scales", "directions")
    )
    assert directions.shape[1] <= n_labelled / 2
    if n_labelled > 10:  # Among fewer rows, no direction can be told from one row's own.
        odd = (X[0] - origin) * scales
        assert np.abs(odd @ directions).max() < 0.95 * np.linalg.norm(odd)


def test_a_linear_file_of_markers_keeps_few_directions_and_few_digits(tmp_path, rng):
    X = rng.binomial(2, rng.beta(0.5, 3, size=(3, 2000))[np.arange(40) % 3])
    content = save(st.SelfTrainingRegressorCV(), X, rng.normal(size=40), tmp_path / "model")
    directions = FLOATS.read(content["predictors"][0]["subspace"]["directions"])
    assert directions.shape[1] == 2  # Three families differ in two directions.
    assert all(len(np.unique(each)) < 64 for each in directions.T)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_only_a_new_file_that_holds_rows_is_private(tmp_path, rng):
    X, y = made_up.curved(rng, 30)
    previous = os.umask(0o022)
    try:
        save(st.FewLabelRegressor(), X, y, tmp_path / "kernel")
        save(st.SelfTrainingRegressorCV(), X, y, tmp_path / "linear")
    finally:
        os.umask(previous)
    modes = [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("kernel", "linear")]
    assert modes == [0o600, 0o644]


def test_markers_and_their_directions_are_packed_small(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(scaled, "_MAX_EXACT_FEATURES", 1000)
    frequencies = rng.uniform(0.1, 0.9, size=(4, 3000))[np.arange(160) % 4]
    X = rng.binomial(2, frequencies)
    y = made_up.hide(np.arange(160) % 4 + rng.normal(size=160), 60)
    estimator = st.FewLabelRegressor()
    content = save(estimator, X, y, tmp_path / "model")
    assert (
        len(content["predictors"][0]["rows"]["features"]["data"]) < 0.35 * 60 * 3000
    )  # two bits each, in base 64
    directions = next(step["directions"] for step in content["steps"] if step["kind"] == "filter")
    assert len(directions["data"]) < 2 * np.prod(directions["shape"])
    exact = estimator.predict(pd.DataFrame(X).rename(columns=str))
    assert_allclose(st.load_model(tmp_path / "model").predict(X), exact, atol=1e-9)  # rounding


def test_a_model_with_everything_comes_back_whole(tmp_path, rng):
    X = pd.DataFrame(rng.normal(size=(150, 5))).add_prefix("x").assign(site=["a", "b", "c"] * 50)
    X.loc[::7, "x1"] = np.nan
    z = np.maximum(np.sin(2 * X["x0"]) + X["x2"] + (X["site"] == "a"), 0)
    Y = np.column_stack([made_up.hide(z + 0.05 * rng.normal(size=150), 25), z])
    estimator = st.FewLabelRegressor(["site"])
    save(estimator, X, Y, tmp_path / "model")
    model, new = st.load_model(tmp_path / "model"), X.assign(site=X["site"].mask(X.index < 3))
    assert model.errors[0].helped_by == [1]
    assert repr(model.errors[0].by_level) == repr(estimator.error_[0].by_level)  # NaN is in both.
    assert_allclose(model.predict_interval(new), estimator.predict_interval(new), atol=1e-9)
    assert_allclose(model.predict(new, True), estimator.predict(new, True), atol=1e-9)
    assert_allclose(
        model.predict(X[:3].drop(columns="site")), estimator.predict(new[:3]), atol=1e-9
    )


def test_fitted_rows_are_recognised_by_features_and_covariates(tmp_path, rng):
    X = pd.DataFrame(rng.normal(size=(60, 4))).assign(year=np.arange(60) % 2)
    estimator = st.SelfTrainingRegressorCV(covariates=["year"])
    save(estimator, X, made_up.hide(X[0], 40), tmp_path / "model")
    model, is_fitted = st.load_model(tmp_path / "model"), np.arange(60) < 40
    assert_array_equal(model.find_fitted(X), [is_fitted, is_fitted])
    assert_array_equal(model.find_fitted(X.assign(year=2)), [is_fitted, np.zeros(60)])

    few_values = rng.integers(2, size=(40, 3))
    save(st.SelfTrainingRegressorCV(), few_values, rng.normal(size=40), tmp_path / "model")
    assert not st.load_model(tmp_path / "model").find_fitted(few_values)[0].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content["steps"][0].update(kind="wavelet"), "step 'wavelet'.*Upgrade"),
        (lambda content: content["views"][0].update(kernels=["tree"]), "kernel 'tree'.*Upgrade"),
        (lambda content: content["predictors"][0].update(kind="net"), "predictor 'net'.*Upgrade"),
        (lambda content: content.update(version=4), "newer format version 4.*Upgrade"),
        (lambda content: content.pop("views"), "damaged"),
    ],
)
def test_a_sound_file_from_a_later_release_asks_for_an_upgrade(change, message, tmp_path, rng):
    content = save(st.FewLabelRegressor(), *made_up.curved(rng, 30), tmp_path / "model")
    del content["sha256"]
    change(content)
    (tmp_path / "model").write_text(json.dumps(content | {"sha256": _checksum(content)}))
    with pytest.raises(ValueError, match=message):
        st.load_model(tmp_path / "model")


@pytest.mark.parametrize(
    "damage", [lambda text: text[:-40], lambda text: text.replace("7", "8", 1), lambda text: "[]"]
)
def test_a_damaged_file_is_refused(damage, tmp_path, rng):
    save(st.SelfTrainingRegressorCV(), *made_up.curved(rng, 30), tmp_path / "model")
    (tmp_path / "model").write_text(damage((tmp_path / "model").read_text()))
    with pytest.raises(ValueError, match="damaged, or is not a selftrain model"):
        st.load_model(tmp_path / "model")
