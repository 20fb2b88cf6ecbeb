"""Seeded tables that mix every awkward thing. A fit either works, whole, or says why it cannot."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selftrain as st

EXPECTED = (
    "Tuning needs at least|The covariates need|no labelled rows|sample_weight is zero|far beyond"
)


def odd_table(rng, is_linear):
    n_lines, p = rng.choice([4, 7, 12, 25, 45]), rng.choice([0, 1, 2, 6, 40])
    lines = rng.integers(n_lines, size=3 * n_lines) if rng.random() < 0.4 else np.arange(n_lines)
    values = [rng.normal, rng.lognormal, lambda size: rng.integers(2, size=size)][rng.integers(3)]
    X = pd.DataFrame(values(size=(n_lines, p))[lines] * 10.0 ** rng.integers(-6, 7)).add_prefix("x")
    X["flat"], n = 1.0, len(lines)
    sites = rng.integers(rng.integers(1, 4), size=n)
    covariates = ["site"] if rng.random() < 0.5 else None
    X["site"] = sites if is_linear else pd.Categorical(sites)
    signal = (
        X.iloc[:, 0] / (X.iloc[:, 0].std() or 1) + sites + rng.choice([0, 0.5]) * rng.normal(size=n)
    )
    shape = [np.exp, np.round, np.positive, np.zeros_like, lambda y: np.maximum(y, 1)][
        rng.integers(5)
    ]
    Y = np.column_stack([shape(np.clip(signal, -9, 9)), signal + 0.1 * rng.normal(size=n)])
    Y[rng.random(n) < rng.choice([0, 0.6]), 0] = np.nan
    if not is_linear and p:
        X.iloc[rng.random(n) < rng.choice([0, 0.3]), 0] = np.nan
    weights = rng.choice([0, 1, 1, 1, 9.0], n) if rng.random() < 0.3 else None
    groups = rng.integers(max(n // 3, 3), size=n) if rng.random() < 0.3 else None
    return X, Y, covariates, weights, groups


@pytest.mark.parametrize("seed", range(24))
def test_an_odd_table_gives_finite_ordered_results_that_survive_saving(seed, tmp_path):
    is_linear = seed % 2
    X, Y, covariates, weights, groups = odd_table(np.random.default_rng(seed), is_linear)
    estimator = st.SelfTrainingRegressorCV if is_linear else st.FewLabelRegressor
    model, refusal = estimator(covariates=covariates), ""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            model.fit(X, Y, weights, groups)
        except ValueError as error:
            refusal = str(error)
    if refusal:
        assert re.search(EXPECTED, refusal)
        return
    (predictions, stds), intervals = model.predict(X, True), model.predict_interval(X, 0.5)
    assert np.isfinite([predictions, stds]).all()
    assert np.isfinite([error.mse for error in model.error_]).all()
    assert (intervals[..., 0] <= predictions).all()
    assert (predictions <= intervals[..., 1]).all()
    assert np.isfinite(model.feature_importances_).all()
    st.SavedModel.from_estimator(model, ["y", "z"]).save(tmp_path / "model.json")
    rounding = 1e-4 * (1 + np.nanmax(np.abs(Y)))  # Labels without noise get the least penalty.
    loaded = st.load_model(tmp_path / "model.json")
    assert_allclose(loaded.predict_interval(X, 0.5), intervals, rtol=1e-4, atol=rounding)
