"""The two kinds of predictor, against explicit formulas."""

import pickle

import made_up
import numpy as np
import pytest
from numpy.testing import assert_allclose

import selftrain as st
from selftrain.learning.predicting.linear import survey
from selftrain.learning.rows.labelled import prepare_labelled


def test_a_members_noise_is_its_penalty_over_the_mean_weight(rng):
    (X, y), weights = made_up.curved(rng, 40), rng.uniform(1, 9, 40)
    (blend,) = st.FewLabelRegressor().fit(X, y, weights)._model.predictors[0].blends
    for part in blend.parts:
        assert part.noise == pytest.approx(part.member.penalty / weights.mean())


def test_a_member_that_is_unsure_of_a_row_loses_weight_there(rng):
    (blend,) = st.FewLabelRegressor().fit(*made_up.curved(rng, 40))._model.predictors[0].blends
    usual = np.array([part.usual_doubt for part in blend.parts])
    is_first = np.arange(len(usual)) == 0
    doubts = np.array([usual, usual * np.where(is_first, 100, 1)])
    ordinary, unsure = blend.mix(blend.weights, np.tile(is_first * 1.0, (2, 1)), doubts)[0]
    first = blend.weights[0]
    assert_allclose([ordinary, unsure], [first, 0.1 * first / (1 - 0.9 * first)])


def test_with_every_direction_kept_a_distance_is_mahalanobis(rng):
    X = rng.normal(size=(70, 4)) @ rng.normal(size=(4, 4))
    subspace = survey(prepare_labelled(X[:60], X[:60, 0], fit_intercept=True)).subspace
    centred = X - X[:60].mean(axis=0)
    leverages = np.vecdot(centred[60:] @ np.linalg.inv(centred[:60].T @ centred[:60]), centred[60:])
    # The directions are rounded to about a percent of a distance.
    distances = subspace.distances(subspace.split(X[60:]), subspace.least_penalty)
    assert_allclose(distances / subspace.least_penalty, 1 / 60 + leverages, rtol=0.02)


@pytest.mark.parametrize("n_labelled", [40, 300])
def test_held_out_distances_are_like_those_of_new_rows(n_labelled, rng):
    X = rng.normal(size=(700, 150)) / np.arange(1, 151) @ rng.normal(size=(150, 150))
    found = survey(prepare_labelled(X[:n_labelled], X[:n_labelled, 0], fit_intercept=True))
    penalty, split = found.subspace.least_penalty, found.subspace.split(X[300:])
    ratio = np.median(found.subspace.distances(split, penalty)) / np.median(
        found.distances(penalty)
    )
    assert 0.9 < ratio < 1.25  # Dropping the weak directions can add a third at most.


def test_a_pickle_holds_no_factorisation_and_predicts_the_same(rng):
    X, y = made_up.curved(rng, 300)
    model = st.FewLabelRegressor().fit(X, y)
    intervals, pickled = model.predict_interval(X), pickle.dumps(model)
    assert len(pickled) < 8 * 300**2
    assert_allclose(pickle.loads(pickled).predict_interval(X), intervals, atol=1e-7)
