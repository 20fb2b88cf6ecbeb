"""Replicates and clusters are held out whole, and ordinary rows are not."""

import numpy as np
import pytest

import selftrain as st
from selftrain.learning.rows.repeats import find_records
from selftrain.learning.rows.replicates import by_gap
from selftrain.learning.rows.scales import standardise

both = pytest.mark.parametrize("estimator", [st.FewLabelRegressor, st.SelfTrainingRegressorCV])


def clusters(rng, n_samples, size, noise):
    """Features that say nothing of the labels, which are shared within a cluster but for noise."""
    X = rng.normal(size=(n_samples, 100)).repeat(size, axis=0)
    y = rng.normal(size=n_samples).repeat(size)
    return X + noise * rng.normal(size=X.shape), y + 0.2 * rng.normal(size=len(y))


@both
@pytest.mark.parametrize("has_pool", [True, False], ids=["pool", "no pool"])
@pytest.mark.parametrize(("size", "noise"), [(3, 0.3), (3, 0.6), (6, 0.6)])
def test_noisy_replicates_with_labels_of_their_own_are_found(estimator, has_pool, size, noise, rng):
    (X, y), (pool, _) = clusters(rng, 24, size, noise), clusters(rng, 40, size, noise)
    error = estimator().fit(X, y, unlabelled=pool if has_pool else None).error_
    assert 20 <= error.n_groups <= 24  # Joining a few samples too many does no harm.
    assert error.measures["model"].r2 < 0.2  # Held out by row, it would be over 0.7.
    assert not error.unlabelled_differ


def test_clusters_that_the_new_rows_share_are_not_held_out(rng):
    X, y = clusters(rng, 15, 12, 0.6)
    is_labelled = np.arange(180) % 3 == 0
    model = st.SelfTrainingRegressorCV().fit(X, np.where(is_labelled, y, np.nan))
    true = np.mean((model.predict(X) - y)[~is_labelled] ** 2)
    assert model.error_.n_groups == 60
    assert model.error_.mse == pytest.approx(true, rel=0.5)  # 2.5 standard errors


def test_the_levels_of_a_category_are_no_clusters(rng):
    X = np.column_stack([np.eye(12)[np.arange(72) % 12], rng.normal(size=(72, 2))])
    y = X[:, :12] @ rng.normal(size=12) + 0.1 * rng.normal(size=72)
    assert st.FewLabelRegressor().fit(X, y).error_.n_groups == 72


def test_replicates_that_share_a_column_are_still_found(rng):
    X, y = clusters(rng, 24, 3, 0.3)
    X[:, 0] = np.arange(72) // 3 % 2
    assert st.FewLabelRegressor().fit(X, y).error_.n_groups == 24


def test_rows_from_another_instrument_cut_nothing(rng):
    X = rng.normal(size=(120, 30))
    model = st.SelfTrainingRegressorCV().fit(X[:60], X[:60, 0], unlabelled=X[60:] + 5)
    assert model.error_.n_groups == 60


@pytest.mark.parametrize("n_features", [1, 3, 10, 60])
@pytest.mark.parametrize("law", ["normal", "lognormal"])
def test_independent_rows_have_no_gap(n_features, law, rng):
    for n in (14, 20, 30, 60) * 5:
        X = standardise(getattr(rng, law)(size=(n, n_features)))
        assert by_gap(X, np.arange(n), wide_only=False).max() + 1 == n


def test_outliers_beside_one_great_cluster_are_no_replicates(rng):
    X = rng.normal(size=(80, 40))
    X[:12] *= 8
    X[40:] = X[40:] / 10 + X[39]
    assert by_gap(X - X.mean(axis=0), np.arange(80), wide_only=False).max() + 1 == 80


@pytest.mark.parametrize("order", ["C", "F"])
def test_records_are_rows_that_are_equal_but_for_their_covariates(order, rng):
    lines = rng.integers(3, size=(6, 200)).astype(float)
    lines[1, 7], lines[5] = np.nan, lines[4]
    lines[5, 102] += 1  # The quick first look skips this column.
    index = np.array([0, 1, 2, 1, 3, 0, 4, 5, 4])
    X = np.array(np.column_stack([np.arange(9), lines[index]]), order=order)
    assert find_records(X, np.arange(9), [0]).tolist() == index.tolist()
    assert find_records(X, np.array([1, 2, 3]), [0]).tolist() == [0, 1, 0]
