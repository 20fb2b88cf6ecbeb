"""Gaps that mean something, masks, and the many ways to store a time or a category."""

import made_up
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import selftrain as st
from selftrain.learning.rows.columns import Columns
from selftrain.learning.rows.encoder import learn_encoder


def test_a_gap_that_stands_for_none_is_learnt(rng):
    dose = rng.uniform(4, 8, 200) * (rng.random(200) < 0.7)
    X = np.column_stack([np.where(dose > 0, dose, np.nan), rng.normal(size=200)])
    model = st.FewLabelRegressor().fit(X[:80], dose[:80] + 0.1 * rng.normal(size=80))
    assert made_up.mse(model.predict(X[80:]), dose[80:]) < 0.1  # The median would give 11.


def test_failed_calls_and_failed_wavelengths_get_no_indicators(rng):
    for X in (made_up.markers(rng, 60, 100)[0], made_up.spectra(rng, 60)[0]):
        X[rng.random(X.shape) < 0.03] = np.nan
        assert not len(learn_encoder(Columns(None), X, X[:0]).indicators)


@pytest.mark.parametrize("dtype", [float, int])
def test_a_masked_cell_is_a_gap(dtype, rng):
    X, mask = rng.integers(50, size=(90, 4)).astype(dtype), rng.random((90, 4)) < 0.1
    y, with_gaps = X[:, 0] + rng.normal(size=90), np.where(mask, np.nan, X)
    masked = np.ma.array(np.where(mask, -99, X), mask=mask)
    expected = st.FewLabelRegressor().fit(with_gaps[:50], y[:50], unlabelled=with_gaps[50:])
    model = st.FewLabelRegressor().fit(masked[:50], y[:50], unlabelled=masked[50:])
    saved = st.SavedModel.from_estimator(model, ["y"], "abcd")
    for each in (model, saved):
        assert_allclose(each.predict(masked), expected.predict(with_gaps))
    with pytest.raises(ValueError, match="contains NaN"):
        st.SelfTrainingRegressorCV().fit(masked, y)


DAYS = pd.Series(pd.date_range("2020-01-01", periods=60)).mask(np.arange(60) == 3)
SPANS = (DAYS - DAYS[0]) / 100
CODES = pd.Series(np.arange(60) % 3 * 5)


def arrow(values, kind=None):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))


@pytest.mark.parametrize(
    ("twin", "column"),
    [
        (DAYS, DAYS.dt.date),
        (DAYS, DAYS.dt.to_period("D")),
        (DAYS, DAYS.dt.to_period("D").astype(object)),
        (DAYS, arrow(DAYS)),
        (DAYS, arrow(DAYS.dt.date, pa.date32())),
        (SPANS, arrow(SPANS)),
        (SPANS, arrow((DAYS[0] + SPANS).dt.time, pa.time64("us"))),
        (CODES.astype("category"), arrow(pa.array(CODES).dictionary_encode())),
    ],
)
def test_times_and_dictionaries_are_treated_as_their_twins(twin, column, rng):
    y, other = np.arange(60) / 10 + (CODES == 5) + rng.normal(size=60), rng.normal(size=60)
    expected, found = (
        st.FewLabelRegressor().fit(X, y).predict(X)
        for X in (pd.DataFrame({"a": each, "b": other}) for each in (twin, column))
    )
    assert_allclose(found, expected, atol=1e-8)  # rounding
