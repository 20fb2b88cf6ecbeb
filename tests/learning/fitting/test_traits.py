"""A target with few labels learns from a related one, and its claimed error stays honest."""

import made_up
import numpy as np
import pytest
from numpy.testing import assert_allclose

import selftrain as st

both = pytest.mark.parametrize("estimator", [st.FewLabelRegressor, st.SelfTrainingRegressorCV])


def two_traits(rng, n_test=500):
    """They share their signal, and most of their noise, which a new row will not reveal."""
    X = rng.normal(size=(160 + n_test, 40))
    z = X.sum(axis=1) / 4 + rng.normal(size=len(X))
    return X, z + 0.3 * rng.normal(size=len(X)), z


@both
def test_a_related_trait_helps_and_is_not_read_off_the_held_out_rows(estimator, rng):
    gains, claims = [], []
    for _ in range(5):
        X, y, z = two_traits(rng)
        Y = np.column_stack([made_up.hide(y, 30), z])[:160]
        model, alone = estimator().fit(X[:160], Y), estimator().fit(X[:160], Y[:, 0])
        error = made_up.mse(model.predict(X[160:])[:, 0], y[160:])
        assert (model.error_[0].helped_by, model.error_[1].helped_by) == ([1], [])
        assert model.error_[0].mse_without_traits == pytest.approx(alone.error_.mse)
        gains.append(error / made_up.mse(alone.predict(X[160:]), y[160:]))
        claims.append(model.error_[0].mse / error)
    assert np.mean(gains) < 0.7  # Knowing the signal would give about 0.4.
    # A trial's own spread is 0.26. With the trait as measured, the claim would be about 0.1.
    assert 0.65 < np.mean(claims) < 1.35


def test_an_unrelated_trait_and_one_with_no_more_labels_change_nothing(rng):
    X, y, z = two_traits(rng, n_test=0)
    few = made_up.hide(y, 30)
    unrelated = rng.normal(size=160)
    unrelated[:30] -= np.polyval(np.polyfit(y[:30], unrelated[:30], 1), y[:30])
    alone = st.FewLabelRegressor().fit(X, few).predict(X)
    for other in (unrelated, made_up.hide(z, 35)):
        model = st.FewLabelRegressor().fit(X, np.column_stack([few, other]))
        assert_allclose(model.predict(X)[:, 0], alone, atol=1e-9)


def test_a_slip_in_the_helping_trait_does_not_reach_the_helped_one(rng):
    X, y, z = two_traits(rng, n_test=0)
    Y = np.column_stack([made_up.hide(y, 30), z + 20])
    clean = st.SelfTrainingRegressorCV().fit(X, Y).error_[0].mse
    Y[3, 1] *= 10
    with pytest.warns(UserWarning, match="of target 1 look mistyped"):
        assert st.SelfTrainingRegressorCV().fit(X, Y).error_[0].mse < 1.2 * clean


def test_a_linear_model_folds_the_trait_into_its_coefficients(rng):
    X, y, z = two_traits(rng, n_test=0)
    z[:5] = np.nan  # These rows of the target lack the trait, and get its prediction.
    model = st.SelfTrainingRegressorCV().fit(X, np.column_stack([made_up.hide(y + 7, 30), z]))
    assert model.error_[0].helped_by == [1]
    assert_allclose(model.predict(X, return_std=True)[0], X @ model.coef_.T + model.intercept_)
    assert abs(np.mean(model.predict(X)[:, 0] - y - 7)) < 0.4  # four standard errors


@both
def test_a_trait_on_other_records_of_the_same_lines_does_not_leak(estimator, rng):
    lines = rng.normal(size=(120, 200))
    X = np.column_stack([np.arange(160) >= 120, np.vstack([lines, lines[:40]])])
    values = lines[:, :50].sum(axis=1) / 10 + rng.normal(size=120)
    Y = np.full((160, 2), np.nan)
    Y[:120, 0], Y[120:, 1] = values, values[:40] + 0.1 * rng.normal(size=40)
    error = estimator(covariates=[0]).fit(X, Y).error_[1]
    assert error.helped_by == [0]
    assert error.mse > 0.6  # No model can go below 1, and this is two standard errors under that.


def test_what_is_unknown_of_the_trait_widens_the_helped_interval(rng):
    X = np.column_stack([np.arange(160) % 2, rng.normal(size=(160, 4))])
    z = 10 * X[:, 0] + 3 * X[:, 1] + 0.3 * rng.normal(size=160)
    Y = np.column_stack([made_up.hide(z + 0.05 * rng.normal(size=160), 30), z])
    model = st.FewLabelRegressor([0]).fit(X, Y)
    stds = model.predict([[np.nan, 0, 0, 0, 0], [1, np.nan, 0, 0, 0]], return_std=True)[1]
    assert (stds[:, 0] > 0.8 * stds[:, 1]).all()  # The two traits are nearly one.
    assert model.feature_importances_[2:].sum() < 0.05


@both
def test_a_trait_on_other_scans_of_the_same_samples_is_not_used(estimator, rng):
    samples = rng.normal(size=(100, 200))
    X = np.vstack([samples, samples[:30]]) + 0.1 * rng.normal(size=(130, 200))
    values, Y = samples[:, :50].sum(axis=1) / 7, np.full((130, 2), np.nan)
    Y[:100, 0], Y[100:, 1] = values, values[:30]
    assert estimator().fit(X, Y).error_[1].helped_by == []
    if estimator is st.FewLabelRegressor:
        X[rng.random(X.shape) < 0.02] = np.nan
        assert estimator().fit(X, Y).error_[1].helped_by == []
