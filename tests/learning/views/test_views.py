"""Each kind of view earns its place on the data that call for it, and stays away from the rest."""

import made_up
import numpy as np
import pytest
from scipy.signal import savgol_filter
from sklearn.linear_model import RidgeCV

import selftrain as st
from selftrain.learning.rows.pool import Pool
from selftrain.learning.views.scaled import find_directions
from selftrain.learning.views.spectra import Derivative, spectral_views
from selftrain.learning.views.view import View


def weight(model, word):
    return sum(share for name, share in model.view_weights_.items() if word in name)


@pytest.mark.parametrize(
    ("make", "word", "limit"),
    [
        (made_up.counts, "counts", 0.1),
        (made_up.descriptors, "ranks", 0.3),
        (made_up.curved, "kernel", 0.2),
        (made_up.markers, "promoted", 0.2),
        (made_up.skewed, "log target", 0.5),
    ],
)
def test_a_view_beats_ridge_on_its_kind_of_data(make, word, limit, rng):
    X, y = make(rng, 500)
    model = st.FewLabelRegressor().fit(X[:200], made_up.hide(y[:200], 80))
    ridge = RidgeCV(X.var(axis=0).sum() * np.logspace(-7, 2, 28)).fit(X[:80], y[:80])
    assert weight(model, word) > 0.5
    # Ridge cannot follow these data, so the gain is large. The limits ask for most of it.
    assert made_up.mse(model.predict(X[200:]), y[200:]) < limit * made_up.mse(
        ridge.predict(X[200:]), y[200:]
    )


def test_derivatives_remove_baselines_and_scatter(rng):
    X, y = made_up.spectra(rng, 200)
    assert weight(st.FewLabelRegressor().fit(X, made_up.hide(y, 15)), "derivative") > 0.5
    first, second, normalised = spectral_views(X)
    tilt = rng.normal(size=(200, 1)) * np.linspace(0, 1, 80)
    for view, changed in [
        (first, X + tilt[:, -1:]),
        (second, X + tilt),
        (normalised, 1.3 * X + tilt),
    ]:
        np.testing.assert_allclose(view.features(changed), view.features(X), atol=1e-8)


def test_evidence_that_held_out_errors_contradict_is_not_followed(rng):
    X, y = made_up.spectra(
        rng, 500
    )  # forty labels just span the baselines, which no view's prior expects
    flexible, linear = (
        made_up.mse(estimator().fit(X[:200], made_up.hide(y[:200], 40)).predict(X[200:]), y[200:])
        for estimator in (st.FewLabelRegressor, st.SelfTrainingRegressorCV)
    )
    assert flexible < 1.2 * linear


def test_views_stay_away_from_data_that_do_not_call_for_them(rng):
    X, y = made_up.markers(rng, 60, 100)
    model = st.FewLabelRegressor().fit(
        np.repeat(X, 30, axis=1)[:, :300], y
    )  # linked markers look smooth
    assert {name.split(",")[0] for name in model.view_weights_} <= {
        *("raw", "standardised", "tail-scaled", "flattened", "promoted columns")
    }


@pytest.mark.parametrize("estimator", [st.FewLabelRegressor, st.SelfTrainingRegressorCV])
def test_unlabelled_rows_reveal_a_spike(estimator, rng):
    problem = st.Problem.spiked(200, [25], [1])
    X = problem.covariance.sample(1600, rng) @ np.linalg.qr(rng.normal(size=(200, 200))).Q
    signal = X @ np.linalg.eigh(np.cov(X.T)).eigenvectors[:, -1]
    y = made_up.hide(signal + rng.normal(size=1600), 100)
    model, alone = estimator().fit(X, y), estimator().fit(X[:100], y[:100])
    assert weight(model, "self-trained") > 0.5
    assert made_up.mse(model.predict(X), signal) < 0.3 * made_up.mse(alone.predict(X), signal)


def test_the_linear_estimator_promotes_a_column_and_stays_linear(rng):
    X, y = made_up.markers(rng, 80)
    model = st.SelfTrainingRegressorCV().fit(X, y)
    assert model.coef_[0] == pytest.approx(2, abs=0.3)  # four standard errors
    assert np.abs(model.coef_[1:]).max() < 0.2
    predictions = model.predict(X, return_std=True)[0]
    np.testing.assert_allclose(predictions, X @ model.coef_ + model.intercept_)


def test_a_far_row_does_not_explode_on_the_log_scale(rng):
    X, y = made_up.skewed(rng, 80)
    model = st.FewLabelRegressor().fit(X, y)
    assert (
        y.max() < model.predict(np.full((1, 12), 5.0))[0] < 10 * y.max()
    )  # the exponential would give 3e6


def test_the_linear_estimator_damps_strong_directions_that_carry_no_signal(rng):
    X, y = made_up.spectra(rng, 200)
    model = st.SelfTrainingRegressorCV().fit(X, made_up.hide(y, 80))
    assert weight(model, "damped") > max(weight(model, "self-trained"), 0.1)


@pytest.mark.parametrize(("order", "window"), [(1, 11), (2, 15), (2, 21)])
@pytest.mark.parametrize("stop", [26, 54, 99])
def test_a_derivative_is_scipys(order, window, stop, rng):
    X = rng.normal(size=(3, 100))
    expected = X.copy()
    expected[:, 2:stop] = savgol_filter(X[:, 2:stop], window, polyorder=2, deriv=order)
    np.testing.assert_allclose(Derivative(2, stop, order, window, False)(X), expected, atol=1e-12)


def test_flattening_shrinks_the_strongest_directions_towards_the_next(rng):
    X = rng.normal(size=(4000, 6)) * [9, 6, 3, 2, 1.5, 1]
    (found,) = find_directions([View("plain")], Pool.of(X), X[:50])
    variances = np.linalg.eigvalsh(np.cov(X.T))
    expected = variances * np.minimum(variances[-3] / variances, 1) ** 0.7
    flattened = np.linalg.eigvalsh(np.cov(found.flattened().features(X).T))
    np.testing.assert_allclose(flattened, expected, rtol=1e-6)
