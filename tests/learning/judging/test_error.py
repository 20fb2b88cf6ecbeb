"""The error answers the user's question: unweighted, within levels, and for a fair sample."""

import made_up
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selftrain as st

both = pytest.mark.parametrize("estimator", [st.FewLabelRegressor, st.SelfTrainingRegressorCV])


@both
def test_weights_steer_the_fit_but_not_the_error(estimator, rng):
    X, is_precise = rng.normal(size=(80, 5)), np.arange(80) % 4 == 0
    y = X.sum(axis=1) + np.where(is_precise, 0.05, 1) * rng.normal(size=80)
    weighted, plain = estimator().fit(X, y, np.where(is_precise, 400, 1)), estimator().fit(X, y)
    assert weighted.error_.mse == pytest.approx(np.mean(weighted.error_.residuals**2))
    assert weighted.error_.mse > 0.5  # Three rows in four have noise 1.
    errors = [made_up.mse(each.predict(X), X.sum(axis=1)) for each in (weighted, plain)]
    assert errors[0] < errors[1] / 5


@both
def test_the_unit_of_the_weights_changes_no_interval(estimator, rng):
    (X, y), weights = made_up.curved(rng, 50), rng.uniform(0.5, 2, 50)
    one, other = (
        estimator().fit(X, y, unit * weights).predict_interval(2 * X) for unit in (1, 500)
    )
    assert_allclose(one, other, atol=1e-6)


def test_trials_alone_earn_the_features_no_credit(rng):
    lines, trials = np.divmod(np.arange(200), 4)
    X = pd.DataFrame(rng.normal(size=(50, 30))[lines]).assign(trial=pd.Categorical(trials))
    y = 5 * trials + rng.normal(size=200)
    error = st.FewLabelRegressor(["trial"]).fit(X, y).error_
    by_trial = y.reshape(50, 4)
    of_other_lines = (by_trial.sum(axis=0) - by_trial) / 49
    assert error.baseline_mse == pytest.approx(made_up.mse(of_other_lines, by_trial))
    assert error.n_groups == 50
    assert abs(error.measures["model"].r2) < 0.1  # Across the trials it would be 0.97.


def test_held_out_predictions_stand_where_their_labels_do(rng):
    X, y = made_up.curved(rng, 90)
    y[::3], weights = np.nan, np.where(np.arange(90) == 4, 0, 1)
    model = st.FewLabelRegressor().fit(X, y, weights)
    is_fitted = ~np.isnan(y) & (weights > 0)
    assert np.isnan(model.held_out_predictions_[~is_fitted]).all()
    assert_allclose((y - model.held_out_predictions_)[is_fitted], model.error_.residuals)


@both
def test_labels_chosen_by_value_are_no_fair_sample_but_one_odd_row_is_no_alarm(estimator, rng):
    X = rng.normal(size=(250, 12))
    y = X[:, :3].sum(axis=1) + rng.normal(size=250)
    top = np.where(y > np.quantile(y, 0.8), y, np.nan)
    assert estimator().fit(X, top).error_.unlabelled_differ
    X[-1] *= 30
    assert not estimator().fit(X[100:], made_up.hide(y[100:], 50)).error_.unlabelled_differ


def test_random_splits_are_seldom_called_unfair_and_never_cut(rng):
    errors = []
    for _ in range(25):
        X, y = made_up.descriptors(rng, 120, 10)
        errors.append(st.SelfTrainingRegressorCV().fit(X, made_up.hide(y, 40)).error_)
    assert sum(error.unlabelled_differ for error in errors) <= 1  # One in 130 is expected.
    assert {error.n_groups for error in errors} == {40}
