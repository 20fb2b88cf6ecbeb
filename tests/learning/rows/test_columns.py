"""Gaps, extreme values, categories, covariates, and the names of columns."""

import dask.dataframe as dd
import made_up
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import selftrain as st

both = pytest.mark.parametrize("estimator", [st.FewLabelRegressor, st.SelfTrainingRegressorCV])


@pytest.fixture
def table(rng):
    """A frame as pandas reads one, and labels that follow three of its columns."""
    frame = pd.DataFrame(rng.normal(size=(160, 3)), columns=["a", "b", "c"])
    frame["site"] = rng.choice(["north", "south", "east"], 160)
    frame["irrigated"] = rng.random(160) < 0.5
    frame["grade"] = pd.Categorical(rng.integers(3, size=160))
    frame["count"] = pd.array(rng.integers(9, size=160), dtype="Int64")
    frame["name"] = [f"private {row}" for row in range(160)]
    y = frame["a"] + frame["site"].map({"north": 2, "south": -2, "east": 0}) + frame["irrigated"]
    frame.loc[rng.random(160) < 0.1, ["b", "count", "grade"]] = np.nan
    return frame, y.to_numpy(dtype=float) + 0.1 * rng.normal(size=160)


def test_a_frame_fits_as_it_is(table):
    X, y = table
    model = st.FewLabelRegressor().fit(X, made_up.hide(y, 80))
    assert made_up.mse(model.predict(X[80:]), y[80:]) < 3 * 0.1**2
    assert model.is_unfamiliar(X[80:]).mean() < 0.1


def test_an_unseen_category_is_flagged_and_its_interval_spans_the_known_ones(table):
    X, y = table
    model = st.FewLabelRegressor().fit(X, y)
    known, unseen = (X[:1].assign(site=site) for site in ("east", "west"))
    assert [model.is_unfamiliar(row)[0] for row in (known, unseen)] == [False, True]
    assert np.ptp(model.predict_interval(unseen)) > 4 > 1 > np.ptp(model.predict_interval(known))


def test_a_gap_widens_the_interval_as_far_as_its_column_matters(table):
    X, y = table
    model = st.FewLabelRegressor().fit(X, y)
    whole, idle, vital = (
        np.ptp(model.predict_interval(X[:1].assign(**gap)))
        for gap in ({}, {"c": np.nan}, {"a": np.nan})
    )
    assert idle < 1.2 * whole
    assert vital > 2  # the column's spread is 1


def test_a_column_that_was_empty_may_hold_anything_later(table):
    X, y = table
    model = st.FewLabelRegressor().fit(X.assign(pool=np.nan), y)
    assert_allclose(model.predict(X.assign(pool="good")), model.predict(X.assign(pool=np.nan)))


@pytest.mark.parametrize("value", [1e35, -1e300, np.inf])
@pytest.mark.parametrize("row", [3, 70], ids=["labelled", "unlabelled"])
@pytest.mark.filterwarnings("ignore:.*look mistyped")  # Its label no longer fits its features.
def test_an_extreme_value_harms_no_prediction(value, row, rng):
    X = rng.normal(size=(100, 5))
    y = X.sum(axis=1) + 0.1 * rng.normal(size=100)
    X[row, 2] = value
    model = st.FewLabelRegressor().fit(X, made_up.hide(y, 50))
    errors = np.abs(model.predict(X) - y)
    assert errors[row] < 8  # the column's whole range
    assert np.delete(errors, row).mean() < 0.4
    assert model.is_unfamiliar(X)[row]


def test_a_linear_fit_refuses_an_extreme_label_row(rng):
    X = rng.normal(size=(30, 5))
    X[3, 2] = 1e35
    with pytest.raises(ValueError, match=r"Feature 3 .* FewLabelRegressor"):
        st.SelfTrainingRegressorCV().fit(X, rng.normal(size=30))


def test_a_short_gap_in_a_spectrum_is_bridged(rng):
    X, y = made_up.spectra(rng, 100)
    model = st.FewLabelRegressor().fit(X[:60], y[:60])
    X[:, 38] = np.nan
    assert made_up.mse(model.predict(X[60:]), y[60:]) < 0.1 * y.var()


@both
def test_covariates_are_not_shrunk(estimator, rng):
    X, y = pd.DataFrame(rng.normal(size=(60, 300))).add_prefix("m"), rng.normal(size=60)
    X["sex"] = rng.integers(2, size=60)
    plain = estimator(covariates=["sex"]).fit(X, y)
    for covariates in (["sex"], [300], [-1]):
        moved = estimator(covariates=covariates).fit(X, y + 0.5 * X["sex"])
        assert_allclose(
            moved.predict(X) - plain.predict(X), 0.5 * X["sex"], atol=1e-5
        )  # the information's ridge
        assert_allclose(moved.error_.residuals, plain.error_.residuals, atol=1e-5)


def test_a_few_labels_repair_a_new_batch(rng):
    (old, old_y), (new, new_y) = made_up.spectra(rng, 40), made_up.spectra(rng, 60)
    X = pd.DataFrame(np.vstack([old, new])).assign(batch=["old"] * 40 + ["new"] * 60)
    y = np.concatenate([old_y, new_y + 2])
    model = st.FewLabelRegressor(["batch"]).fit(X, made_up.hide(y, 45))
    assert made_up.mse(model.predict(X[45:]), y[45:]) < 0.1  # the offset alone would give 4


@both
@pytest.mark.parametrize("names", [list("abcd"), [10, 20, 30, 40], [0, 1, 2, 3]])
@pytest.mark.parametrize(
    "form", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)], ids=["pandas", "dask"]
)
def test_columns_are_never_matched_by_position(estimator, names, form, rng):
    X = pd.DataFrame(rng.normal(size=(30, 4)), columns=names)
    y, turned = X[names[0]].to_numpy(), form(X[names[::-1]])
    model = estimator().fit(form(X), y)
    for call in (model.predict, model.predict_interval, model.is_unfamiliar):
        with pytest.raises(ValueError, match="same order"):
            call(turned)
    assert_allclose(st.SavedModel.from_estimator(model, ["y"]).predict(turned), model.predict(X))
    with pytest.raises(ValueError, match="same order"):
        estimator().fit(X, y, unlabelled=turned)


def test_a_saved_model_is_the_estimator_and_holds_no_names(table, tmp_path):
    X, y = table
    model = st.FewLabelRegressor(["irrigated"]).fit(
        X, np.column_stack([made_up.hide(y, 80), made_up.hide(y**2, 60)])
    )
    st.SavedModel.from_estimator(model, ["y", "z"]).save(tmp_path / "model.json")
    saved, X = (
        st.load_model(tmp_path / "model.json"),
        X.assign(site=X["site"].mask(X.index == 5, "west")),
    )
    assert_allclose(
        saved.predict_interval(X.iloc[:, ::-1].assign(more=1)),
        model.predict_interval(X),
        atol=1e-10,
    )
    assert_array_equal(saved.is_unfamiliar(X), model.is_unfamiliar(X))
    assert "private" not in (tmp_path / "model.json").read_text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: st.FewLabelRegressor(["sex"]).fit(X, y), "'sex', which is no name"),
        (lambda X, y: st.FewLabelRegressor("site").fit(X, y), "must be a list"),
        (lambda X, y: st.FewLabelRegressor(["a", "b", "site"]).fit(X[:5], y[:5]), "too many for 5"),
        (lambda X, y: st.FewLabelRegressor(n_jobs=0).fit(X, y), "n_jobs"),
        (
            lambda X, y: st.FewLabelRegressor().fit(X, y).predict(X.assign(a="n.d.")),
            "'a' holds numbers.*'n.d.'",
        ),
        (
            lambda X, y: st.SelfTrainingRegressorCV("loo", covariates=["a"]).fit(X[["a", "c"]], y),
            "penalise every",
        ),
    ],
)
def test_bad_columns_are_named(call, message, table):
    with pytest.raises(ValueError, match=message):
        call(*table)


def test_ignored_settings_give_a_warning(table):
    X, y = table
    with pytest.warns(UserWarning, match="ignores ridges, n_rounds"):
        st.SelfTrainingRegressorCV(ridges=[1.0], n_rounds=3).fit(X[["a", "c"]], y)


def test_a_column_that_was_nearly_constant_cannot_explode(rng):
    X = np.column_stack([rng.normal(size=200), np.arange(200) < 3])
    model = st.FewLabelRegressor().fit(X, X.sum(axis=1) + 0.1 * rng.normal(size=200))
    near, far = model.predict([[0, 10], [0, 45]])
    assert far == near < 5  # 30 standard deviations beyond the range is 4.6


def test_letter_case_matters_only_in_genotypes(rng):
    X = pd.DataFrame(
        {"site": rng.choice(["Süd", "nord"], 60), "locus": rng.choice(["AA", "Aa", "aa"], 60)}
    )
    y = (X["site"] == "nord") + X["locus"].str.count("A")
    model = st.FewLabelRegressor().fit(X, y)
    retyped = X.assign(site=X["site"].str.upper().str.normalize("NFD"))
    assert_allclose(model.predict(retyped), y, atol=0.01)  # the labels have no noise
    assert not model.is_unfamiliar(retyped).any()
