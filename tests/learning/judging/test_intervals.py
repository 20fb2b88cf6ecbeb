"""Intervals follow the prediction, each level of a covariate, the bounds and the groups."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selftrain as st
from selftrain.learning.judging.bounds import find_bounds
from selftrain.learning.judging.intervals import calibrate, quantiles_of
from selftrain.learning.rows import labelled

both = pytest.mark.parametrize("estimator", [st.FewLabelRegressor, st.SelfTrainingRegressorCV])


def is_covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return (lower <= y) & (y <= upper)


@both
def test_both_ends_of_a_skewed_target_are_covered_by_lopsided_intervals(estimator, rng):
    shares, leans = [], []
    for _ in range(6):
        X = rng.normal(size=(720, 6))
        y = np.exp(0.4 * X[:, :4].sum(axis=1) + 0.5 * rng.normal(size=720))
        model = estimator().fit(X[:120], y[:120])
        predictions, (lower, upper) = model.predict(X[120:]), model.predict_interval(X[120:]).T
        inside = is_covered(model, X[120:], y[120:])[np.argsort(predictions)]
        shares.append([inside[:60].mean(), inside.mean(), inside[-60:].mean()])
        leans.append(np.median(upper - predictions) / np.median(predictions - lower))
    # A trial's own spread is 0.08 at the ends. One width for all covers 0.6 at the top.
    assert (np.mean(shares, axis=0) > [0.82, 0.87, 0.82]).all()
    assert np.mean(shares, axis=0)[1] < 0.96
    assert np.mean(leans) > 1.2 or estimator is st.SelfTrainingRegressorCV  # A line errs both ways.


def test_an_end_whose_own_rows_are_missed_is_widened(rng):
    predictions, scores = np.arange(200.0), rng.normal(size=200)
    scores[[188, 193, 197]] = 40  # Rare hits among the highest predictions.
    calibration = calibrate(scores, predictions, np.ones(200), np.arange(200), [])[0]
    ends = np.array([100.0, 199.0])
    multiples = calibration.profile.sizes(ends) * calibration.profile.tilts(ends)
    middle, top = multiples * calibration.quantiles.at(0.9)[1]
    assert middle < 4
    assert top > 30


def test_the_width_is_smooth_in_the_number_of_groups(rng):
    scores = rng.normal(size=2000)
    widths = np.array(
        [sum(quantiles_of(scores, n_groups).at(0.9)) / 2 for n_groups in range(4, 40)]
    )
    # Student's t gives 2.35 for four groups and 1.83 for ten. The largest score would be over 3.
    assert_allclose(widths[[0, 6, -1]], [2.35, 1.83, 1.69], rtol=0.06)
    assert (np.diff(widths) < 0.005).all()


@both
def test_a_site_with_five_labels_has_its_own_error_and_intervals(estimator, rng):
    shares = []
    for _ in range(8):
        X = pd.DataFrame(rng.normal(size=(305, 3))).assign(site=np.arange(305) >= 100)
        y = X[0] + X["site"] * (3 + 2 * X[1]) + 0.2 * rng.normal(size=305)
        model = estimator(covariates=["site"]).fit(X, y.mask(X.index >= 105))
        old, new = (model.error_.by_level["site"][level] for level in "01")
        assert (old.n_rows, new.n_rows) == (100, 5)
        assert new.mse == pytest.approx(np.mean(model.error_.residuals[100:] ** 2))
        assert np.ptp(model.predict_interval(X[:100]), axis=1).mean() < 1.5  # The noise needs 0.66.
        shares.append(is_covered(model, X[105:], y[105:]).mean())
    assert np.mean(shares) > 0.8  # The old site's intervals would cover 0.2.


@both
def test_an_unknown_covariate_is_the_average_level_and_raises_no_alarm(estimator, rng):
    X = pd.DataFrame(rng.normal(size=(160, 4))).assign(year=(np.arange(160) % 4 == 0) * 1.0)
    y = (X[0] + 8 * X["year"] + 0.3 * rng.normal(size=160)).mask(X.index >= 60)
    X.loc[60:, "year"] = np.nan
    model, new = estimator(covariates=["year"]).fit(X, y), X[60:]
    at_each = [model.predict(new.assign(year=year)) for year in (0, 1)]
    assert_allclose(model.predict(new), np.average(at_each, axis=0, weights=[3, 1]), atol=0.02)
    assert_allclose(model.predict(new, return_std=True)[1], 8 * np.sqrt(3 / 16), rtol=0.1)
    assert not model.error_.unlabelled_differ
    assert model.is_unfamiliar(new).mean() < 0.1


@both
def test_the_standard_deviation_includes_the_noise(estimator, rng):
    X = rng.normal(size=(900, 5))
    y = X.sum(axis=1) + 2 * rng.normal(size=900)
    predictions, stds = estimator().fit(X[:300], y[:300]).predict(X[300:], return_std=True)
    assert np.std((y[300:] - predictions) / stds) == pytest.approx(1, abs=0.15)  # three errors


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.linspace(1, 9, 40), [0, np.inf]),
        (np.linspace(-1, 9, 40), [-np.inf, np.inf]),
        (np.clip(np.linspace(-9, 120, 40), -5, 100), [-np.inf, 100]),
        (np.clip(np.linspace(0, 9, 40), 2, 99), [2, np.inf]),
        (np.repeat([1.0, 2, 3, 4, 5], [4, 10, 12, 10, 4]), [0, np.inf]),
        (np.repeat([-1.0, 1], 20), [-1, 1]),
    ],
)
def test_bounds_are_zero_or_a_pile(labels, expected):
    assert find_bounds("auto", labels, np.arange(40)).tolist() == expected


def test_the_scans_of_one_sample_are_no_pile():
    assert (
        find_bounds("auto", np.repeat([1.0, 2, 3], [6, 2, 2]), np.repeat([0, 1, 2], [6, 2, 2]))[0]
        == 0
    )


def test_bounds_hold_predictions_intervals_and_held_out_predictions(rng):
    X = rng.normal(size=(260, 4))
    y = np.maximum(X[:, 0] + 0.3 * rng.normal(size=260), 0)
    for bounds, low, high in [("auto", 0, np.inf), ((None, 5), -np.inf, 5)]:
        model = st.FewLabelRegressor(bounds=bounds).fit(X[:60], y[:60])
        assert model.bounds_.tolist() == [low, high]
        for values in (
            model.predict(4 * X),
            model.predict_interval(4 * X),
            model.held_out_predictions_,
        ):
            assert low <= values.min() <= values.max() <= high
    assert st.FewLabelRegressor(bounds=None).fit(X[:60], y[:60]).predict(X).min() < 0
    for bounds, message in [
        ((0, 1), "outside the bounds"),
        ((2, 1), "bounds must"),
        ("no", "bounds"),
    ]:
        with pytest.raises(ValueError, match=message):
            st.FewLabelRegressor(bounds=bounds).fit(X, y)


@both
def test_a_covariate_far_from_the_labelled_values_is_flagged(estimator, rng):
    X = np.column_stack([np.zeros(50), rng.uniform(30, 50, 50), rng.normal(size=(50, 3))])
    model = estimator(covariates=[0, 1]).fit(X, X[:, 2] + 0.3 * rng.normal(size=50))
    rows = [[0, 52, 0, 0, 0], [1, 40, 0, 0, 0], [0, 200, 0, 0, 0]]
    assert model.is_unfamiliar(rows).tolist() == [False, True, True]


def test_intervals_do_not_collapse_with_one_more_label_than_features(rng):
    ratios = []
    for _ in range(12):
        X = rng.normal(size=(120, 19))
        model = st.FewLabelRegressor().fit(X[:20], X[:20].sum(axis=1) + 0.3 * rng.normal(size=20))
        ratios.append(np.mean(model.predict(X[20:], return_std=True)[1] ** 2) / model.error_.mse)
    assert min(ratios) > 0.2  # Without a floor on the doubts, some are under 0.01.


@pytest.mark.parametrize("site", ["new", None], ids=["small level", "gap"])
def test_a_rare_noisy_level_keeps_its_scale_among_many_labels(site, monkeypatch, rng):
    monkeypatch.setattr(labelled, "MAX_REFERENCE_ROWS", 20)
    X = pd.DataFrame(rng.normal(size=(200, 2))).assign(site=[site] * 8 + ["a", "b", "c"] * 64)
    y = X[0] + np.where(X.index < 8, 3, 0.2) * rng.normal(size=200)
    model = st.FewLabelRegressor(["site"]).fit(X, y)
    stds = model.predict(X, return_std=True)[1]
    assert stds[:8].mean() > 8 * stds[8:].mean()  # The noise is 15 times as large.
