"""A slip of the finger is named and not followed. A real extreme is left alone."""

import made_up
import numpy as np
import pytest

import selftrain as st

both = pytest.mark.parametrize("estimator", [st.FewLabelRegressor, st.SelfTrainingRegressorCV])


@both
@pytest.mark.parametrize("factors", [[10], [0.1], [1000, 10]])
def test_mistyped_labels_are_named_and_counted_but_not_followed(estimator, factors, rng):
    X = rng.normal(size=(300, 8))
    y = 20 + X.sum(axis=1) + 0.5 * rng.normal(size=300)
    labels, wrong = np.where(np.arange(300) % 5 == 2, y, np.nan), [12, 57][: len(factors)]
    clean = estimator().fit(X, labels)
    labels[wrong] *= factors
    with pytest.warns(UserWarning, match="look mistyped"):
        model = estimator().fit(X, labels)
    error = model.error_
    assert (clean.error_.suspect.tolist(), error.suspect.tolist()) == ([], wrong)
    assert made_up.mse(model.predict(X), y) < 1.1 * made_up.mse(clean.predict(X), y)
    assert error.mse == pytest.approx(np.nanmean((labels - model.held_out_predictions_) ** 2))
    assert error.mse_without_suspect == pytest.approx(clean.error_.mse, rel=0.3)  # two fewer labels
    widths = [np.ptp(each.predict_interval(X), axis=1).mean() for each in (model, clean)]
    assert widths[0] < 1.2 * widths[1]


def test_the_hits_of_a_screen_and_a_long_tail_are_no_slips(rng):
    for _ in range(4):
        X, skewed = made_up.skewed(rng, 80)
        hits = np.exp(3 * rng.normal(size=80) - 5)
        for y in (skewed, hits):
            assert not len(st.FewLabelRegressor().fit(X, y).error_.suspect)


def test_a_noisy_site_has_no_slips(rng):
    X = np.column_stack([np.arange(105) < 5, rng.normal(size=(105, 3))])
    y = X[:, 1] + 0.05 * rng.normal(size=105)
    y[:5] += [3, -3, 2, -2, 2.5]
    assert not len(st.FewLabelRegressor([0]).fit(X, y).error_.suspect)


@both
def test_the_only_label_of_a_site_is_no_slip(estimator, rng):
    X = np.column_stack([np.arange(60) == 0, rng.normal(size=(60, 3))])
    model = estimator(covariates=[0]).fit(X, 20 * X[:, 0] + X[:, 1] + 0.2 * rng.normal(size=60))
    assert model.predict([[1, 0, 0, 0]])[0] == pytest.approx(20, abs=1)  # five times the noise
