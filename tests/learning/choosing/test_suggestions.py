"""Choosing rows to label."""

import tracemalloc

import made_up
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import selftrain as st
from selftrain.learning.choosing import suggestions
from selftrain.learning.choosing.design import Uncertainty, prior


def test_gains_are_the_literal_fall_in_total_variance(rng):
    X = rng.normal(size=(15, 4))
    K, uncertainty = prior(X), Uncertainty(X, np.arange(15) < 3)
    for row in (7, 9):
        uncertainty.label(row)

    def total_variance(rows):
        return np.trace(
            K - K[:, rows] @ np.linalg.solve(K[rows][:, rows] + 0.3 * np.eye(len(rows)), K[rows])
        )

    known = [0, 1, 2, 7, 9]
    assert_allclose(
        uncertainty.gains(),
        [total_variance(known) - total_variance([*known, row]) for row in range(15)],
    )


def test_means_are_those_of_a_process_on_the_rows_that_have_values(rng):
    X, y = rng.normal(size=(15, 4)), made_up.hide(rng.normal(size=15), 5)
    K, centred = prior(X), y[:5] - y[:5].mean()
    expected = y[:5].mean() + K[:, :5] @ np.linalg.pinv(K[:5, :5] + 0.3 * np.eye(5)) @ centred
    assert_allclose(Uncertainty(X, np.arange(15) < 8).means(y), expected)


def test_suggested_rows_teach_more_than_random_ones(rng):
    ratios = []
    for _ in range(10):
        X = rng.normal(size=(300, 8))
        signal = X.sum(axis=1)
        y = signal + 0.5 * rng.normal(size=300)
        chosen, random = (
            made_up.mse(X @ np.linalg.lstsq(X[rows], y[rows])[0], signal)
            for rows in (st.suggest_rows(X, 12), range(12))
        )
        ratios.append(np.log(chosen / random))
    assert np.exp(np.mean(ratios)) < 0.6


def test_labels_so_far_turn_the_choice_to_a_new_batch(rng):
    X = rng.normal(size=(200, 10)) + 6 * (np.arange(200) >= 170)[:, None]
    chosen = st.suggest_rows(X, 10, made_up.hide(np.ones(200), 60))
    assert chosen[0] >= 170
    assert chosen.min() >= 60


@pytest.mark.parametrize(
    "form", [pd.DataFrame, sparse.csr_array, np.ndarray.tolist, lambda X: X * 1e-6]
)
def test_the_choice_is_deterministic_and_a_longer_list_extends_it(form, rng):
    X = rng.normal(size=(80, 12))
    assert_array_equal(st.suggest_rows(form(X), 20)[:8], st.suggest_rows(X, 8))


@pytest.mark.parametrize("n_scans", [2, 3, 12])
def test_no_sample_is_proposed_twice(n_scans, rng):
    samples = rng.permutation(30 * n_scans) % 30
    X = made_up.spectra(rng, 30)[0][samples] + 2e-4 * rng.normal(size=(len(samples), 80))
    y = np.where(np.arange(len(X)) < 4, 1.0, np.nan)
    assert len(set(samples[st.suggest_rows(X, 22, y)]) - set(samples[:4])) == 22


def test_named_groups_count_once_across_batches_of_candidates(monkeypatch, rng):
    monkeypatch.setattr(suggestions, "_CANDIDATES", 30)
    monkeypatch.setattr(suggestions, "_PICKS", 7)
    groups = np.arange(120) % 40
    with pytest.warns(UserWarning, match="Only 39 of the 50"):
        chosen = st.suggest_rows(
            rng.normal(size=(120, 9)), 50, made_up.hide(np.ones(120), 1), groups
        )
    assert sorted(groups[chosen]) == list(range(1, 40))


def test_failed_scans_are_not_proposed(rng):
    X = made_up.spectra(rng, 100)[0]
    X[0], X[1], X[2], X[3, 10:] = 0, 3, np.nan, np.nan
    X[4] = 3 + 0.3 * rng.normal(size=80)
    X[5, 40] += 2
    X[6] *= 20
    X[7, 50:] = 0
    assert st.suggest_rows(X, 80).min() > 7


def test_gaps_and_categories_are_taken(rng):
    X = pd.DataFrame(
        {"a": rng.normal(size=60), "b": rng.normal(size=60), "site": np.repeat(list("xyz"), 20)}
    )
    X.loc[::7, "b"] = np.nan
    assert set(X["site"][st.suggest_rows(X, 5)]) == set("xyz")


def test_memory_does_not_follow_the_pool(rng):
    X = rng.standard_normal((200_000, 20), dtype=np.float32)
    tracemalloc.start()
    st.suggest_rows(X, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6  # some twenty matrices over the candidates


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones(5), 2), "a column for each feature"),
        ((np.eye(5), 0), "n_rows"),
        ((np.eye(5), 4, [1, 2, np.nan, np.nan, None]), "only 3 lack a label"),
        ((np.eye(5), 2, [1]), "X has 5 rows"),
        ((np.eye(5), 2, None, [1, 2]), "groups must have"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        st.suggest_rows(*arguments)
