"""Intervals, flags and replicates. Coverage is a mean over seeded trials."""

from dataclasses import replace

import made_up
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

import selftrain as st
from selftrain.learning.predicting.variance import Process

both = pytest.mark.parametrize("estimator", [st.FewLabelRegressor, st.SelfTrainingRegressorCV])


def covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


def test_variances_are_those_of_a_gaussian_process(rng):
    X, noises, groups = (
        rng.normal(size=(9, 20)),
        rng.uniform(1, 2, size=8),
        np.array([0, 0, 1, 2, 2, 2, 3, 4]),
    )
    K = X @ X.T
    process = Process(K[:8, :8], noises, X[:8, :0], has_intercept=False)

    def literal(row, train):
        return K[row, row] - K[row, train] @ np.linalg.solve(
            K[train][:, train] + np.diag(noises[train]), K[row, train]
        )

    assert_allclose(process.variance(K[8:, :8], K[8, 8:], X[8:, :0]), [literal(8, np.arange(8))])
    expected = [literal(row, np.flatnonzero(groups != groups[row])) for row in range(8)]
    assert_allclose(process.held_out_variance(groups), expected)


@both
def test_another_instrument_is_flagged_covered_and_reported(estimator, rng):
    (X, y), (shifted, shifted_y) = made_up.spectra(rng, 360), made_up.spectra(rng, 100, shift=1.5)
    shifted += 0.01 * np.sin(np.arange(80))
    model = estimator().fit(X[:60], y[:60], unlabelled=shifted)
    assert model.is_unfamiliar(shifted).mean() > 0.9
    assert model.is_unfamiliar(X[60:]).mean() < 0.05  # about 1 in 60 by chance
    assert covered(model, shifted, shifted_y) > 0.85
    assert 0.8 < covered(model, X[60:], y[60:]) < 0.98  # 60 labels fix it to about 0.04
    assert model.error_.unlabelled_differ
    assert model.error_.unlabelled_mse > 3 * model.error_.mse
    assert not estimator().fit(X, made_up.hide(y, 60)).error_.unlabelled_differ


@both
def test_a_row_farther_out_gets_a_wider_interval(estimator, rng):
    X = rng.normal(size=(30, 5))
    model = estimator().fit(X, X.sum(axis=1) + rng.normal(size=30))
    rows = np.outer([0, 2, 5, 15], np.ones(5))
    assert (np.diff(np.ptp(model.predict_interval(rows), axis=1)) > 0).all()
    assert model.is_unfamiliar(rows)[[0, -1]].tolist() == [False, True]
    assert (
        np.ptp(model.predict_interval(rows, 0.5), axis=1)
        < np.ptp(model.predict_interval(rows), axis=1)
    ).all()


@both
@pytest.mark.parametrize("n", [9, 12])
def test_intervals_cover_with_very_few_labels(estimator, n, rng):
    shares = []
    for _ in range(25):
        X = rng.normal(size=(n + 200, 10))
        y = X[:, 0] + 0.5 * rng.normal(size=len(X))
        shares.append(covered(estimator().fit(X[:n], y[:n]), X[n:], y[n:]))
    assert (
        np.mean(shares) > 0.85
    )  # a trial's own spread is 0.1, so this is 2.5 standard errors below 0.9


@pytest.mark.parametrize("criterion", ["average", "loo"])
def test_intervals_cover_for_wide_centred_rows_without_an_intercept(criterion, rng):
    X = rng.normal(size=(1060, 300))
    y = X[:, :30].sum(axis=1) + rng.normal(size=1060)
    X, y = X - X[:60].mean(axis=0), y - y[:60].mean()
    model = st.SelfTrainingRegressorCV(criterion, fit_intercept=False).fit(X[:60], y[:60])
    assert model.intercept_ == 0
    assert covered(model, X[60:], y[60:]) > 0.8


@both
def test_four_harvests_give_finite_wide_intervals(estimator, rng):
    def harvests(n_years):
        years = np.arange(25 * n_years) // 25
        X = rng.normal(size=(len(years), 5))
        return (
            X,
            X[:, 0] + rng.normal(size=n_years)[years] + 0.2 * rng.normal(size=len(years)),
            years,
        )

    shares = []
    for _ in range(12):
        X, y, years = harvests(4)
        model = estimator().fit(X, y, groups=years)
        assert model.error_.n_groups == 4
        assert np.isfinite(model.predict_interval(X)).all()
        shares.append(covered(model, *harvests(40)[:2]))
    assert np.mean(shares) > 0.8  # a trial's own spread is 0.15


def scans(rng, n_samples, n_scans):
    X = rng.normal(size=(n_samples, 60))
    y, samples = (
        X[:, 0] + rng.normal(size=n_samples),
        rng.permutation(n_samples * n_scans) % n_samples,
    )
    return X[samples] + 0.05 * rng.normal(size=(len(samples), 60)), y[samples], samples


@both
@pytest.mark.parametrize(("n_samples", "n_scans"), [(30, 2), (9, 12), (250, 3)])
def test_replicates_are_found_when_nothing_names_them(estimator, n_samples, n_scans, rng):
    X, y, samples = scans(rng, n_samples, n_scans)
    found = estimator().fit(X, y).error_
    assert found.n_groups == n_samples
    assert_allclose(
        found.residuals, estimator().fit(X, y, groups=samples).error_.residuals, atol=1e-8
    )


def test_replicates_with_their_own_lab_values_are_found(rng):
    X, y, _ = scans(rng, 25, 3)
    assert st.FewLabelRegressor().fit(X, y + 0.01 * rng.normal(size=75)).error_.n_groups == 25


def test_a_search_that_drops_the_groups_is_not_flattered(rng):
    X, y, _ = scans(rng, 30, 3)
    search = GridSearchCV(st.SelfTrainingRegressorCV(), {"fit_intercept": [True]}, cv=2).fit(X, y)
    assert search.best_estimator_.error_.mse > 0.7  # the noise alone is 1


@pytest.mark.parametrize("n_values", [2, 5, 20])
def test_equal_scores_alone_make_no_replicates(n_values, rng):
    X = rng.normal(size=(120, 4))
    scores = pd.qcut(X[:, 0] + 0.2 * rng.normal(size=120), n_values, labels=False)
    assert st.SelfTrainingRegressorCV().fit(X, scores).error_.n_groups > 100


def test_named_groups_are_merged_with_replicates(rng):
    X, y, samples = scans(rng, 24, 3)
    named = np.where(
        samples < 12, samples // 2, 100 + np.arange(72)
    )  # six pairs of samples, and no more is known
    assert st.FewLabelRegressor().fit(X, y, groups=named).error_.n_groups == 6 + 12

    days = pd.Series(samples).groupby(samples).cumcount()
    with pytest.warns(UserWarning, match="Samples are held out instead"):
        assert st.FewLabelRegressor().fit(X, y, groups=days).error_.n_groups == 24


def test_an_unfamiliar_row_gets_a_wider_margin(rng):
    X = rng.normal(size=(29, 5))
    estimator = st.FewLabelRegressor().fit(X, X[:, 0] + rng.normal(size=29))
    saved, rows = (
        st.SavedModel.from_estimator(estimator, ["y"], "abcde"),
        np.outer([0, 20], np.ones(5)),
    )
    ordinary, far = np.ptp(saved.predict_interval(rows), axis=1) / np.sqrt(
        saved.forecast(rows).variances[:, 0]
    )
    assert far == pytest.approx(1.5 * ordinary, rel=0.02)  # The two sides tilt a little.


def test_a_blend_is_a_mixture_of_its_parts(rng):
    X, y = made_up.curved(rng, 40)
    predictor = st.FewLabelRegressor().fit(X, y)._model.predictors[0]
    (blend,) = predictor.blends
    alone = [replace(blend, parts=[part]) for part in blend.parts]
    means, variances, *_ = replace(predictor, blends=alone).belief(2 * X, None)
    usual = [part.scale * part.usual_doubt for part in blend.parts]
    weights = blend.weights * (usual / variances) ** blend.sharpness
    weights /= weights.sum(axis=1, keepdims=True)
    mean, variance, *_ = predictor.belief(2 * X, None)
    assert_allclose(mean[:, 0], np.vecdot(weights, means))
    assert_allclose(variance[:, 0], np.vecdot(weights, variances + means**2) - mean[:, 0] ** 2)


@both
def test_a_change_that_the_model_ignores_is_still_flagged(estimator, rng):
    X = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 40)) + 1e-3 * rng.normal(size=(100, 40))
    model = estimator().fit(X[:50], X[:50].sum(axis=1) + rng.normal(size=50))
    changed = X[50:] + 0.01 * rng.normal(size=(50, 40))
    assert (
        np.abs(model.predict(changed) - model.predict(X[50:])).mean() < 0.3
    )  # well within the noise
    assert model.is_unfamiliar(changed).all()


def test_scans_of_a_repacked_sample_are_found(rng):
    X, y = (np.repeat(each, 3, axis=0) for each in made_up.spectra(rng, 30))
    X = (
        X * rng.uniform(0.8, 1.2, (90, 1))
        + rng.normal(size=(90, 1))
        + 2e-4 * rng.normal(size=X.shape)
    )
    assert st.SelfTrainingRegressorCV().fit(X, y + 0.01 * rng.normal(size=90)).error_.n_groups == 30
    assert len(set(st.suggest_rows(X, 24) // 3)) == 24
