"""The shortcuts in choosing columns change no choice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import selftrain as st
from selftrain.learning import linear_fit
from selftrain.learning.fitting.promoted import _Columns, choose_columns
from selftrain.learning.fitting.space import Space
from selftrain.learning.rows.labelled import prepare_labelled
from selftrain.learning.views.view import RAW


@pytest.mark.parametrize("shape", [(50, 300), (120, 15)], ids=["wide", "tall"])
def test_ruling_columns_out_by_a_bound_equals_trying_them_all(shape, monkeypatch, rng):
    spaces = []
    for strength in (0, 0.4, 0.6, 1, 3):
        X = rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
        y = strength * (X[:, 0] - X[:, 1]) + rng.normal(size=len(X))
        rows = prepare_labelled(X, y, fit_intercept=True)
        spaces.append(Space(RAW, rows, X - X.mean(axis=0)))
    bounded = [choose_columns(space, [space.rows])[0].scales for space in spaces]
    make_exact = _Columns.make_exact
    monkeypatch.setattr(
        _Columns, "make_exact", lambda self, wanted: make_exact(self, wanted | True)
    )
    assert_array_equal(bounded, [choose_columns(space, [space.rows])[0].scales for space in spaces])
    assert (bounded[-1][:2] > 1).all()


def test_the_bound_is_below_the_exact_value(rng):
    X = rng.normal(size=(30, 80)) + 3 * rng.normal(size=(30, 1))
    rows = prepare_labelled(X, X[:, 0], fit_intercept=True)
    left, squares, _ = Space(RAW, rows, X).design("linear").basis
    columns, centred = _Columns(X, rows, X, left, squares), X - X.mean(axis=0)
    bounds = columns.own.copy()
    columns.make_exact(np.ones(80, dtype=bool))
    residual_map = np.linalg.inv(np.eye(30) + centred @ centred.T / columns.penalties[6])
    assert_allclose(columns.own[6], np.vecdot(centred.T @ residual_map, centred.T))
    assert (bounds <= columns.own).all()


def test_looking_in_the_raw_view_first_changes_no_fit(monkeypatch, rng):
    X = rng.uniform(size=(150, 200))
    labels = [strength * X[:, 0] + rng.normal(size=150) for strength in np.linspace(0.6, 1.6, 6)]
    screened = [st.SelfTrainingRegressorCV().fit(X, y) for y in labels]
    assert 0 < sum("promoted columns" in each.view_weights_ for each in screened) < 6
    monkeypatch.setattr(linear_fit, "_has_plain_favourite", lambda *_: True)
    for y, model in zip(labels, screened, strict=True):
        assert_allclose(model.coef_, st.SelfTrainingRegressorCV().fit(X, y).coef_, atol=1e-12)
