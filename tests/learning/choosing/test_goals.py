"""Looking for the best rows."""

import json

import made_up
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import selftrain as st
from selftrain.learning.choosing import goals
from selftrain.learning.choosing.goals import Surrogate, labels_to_fit, rank_rows
from selftrain.learning.choosing.suggestions import Candidates


@pytest.fixture
def plane(rng):
    X = rng.normal(size=(400, 6))
    signal = X @ [2, -1, 1, 0.5, 0, 0]
    return X, signal, made_up.hide(signal + 0.2 * rng.normal(size=400), 40)


@pytest.mark.parametrize("goal", ["max", "min", 1.5])
def test_the_chosen_rows_are_among_the_best(goal, plane):
    X, signal, y = plane
    misses = abs(signal - {"max": 99, "min": -99}.get(goal, goal))
    chosen = st.suggest_rows(X, 10, y, goal=goal)
    assert len(set(chosen) - set(range(40))) == 10
    assert np.median(misses[chosen]) < np.quantile(misses, 0.08)


def test_only_the_order_of_the_labels_matters_and_not_the_form_of_the_rows(plane):
    X, _, y = plane
    chosen = st.suggest_rows(X, 8, y, goal="max")
    assert_array_equal(st.suggest_rows(pd.DataFrame(X), 8, np.exp(3 * y), goal="max"), chosen)
    assert_array_equal(st.suggest_rows(sparse.csr_array(X), 12, y, goal="max")[:8], chosen)


def test_normal_scores_keep_the_effects_of_covariates(rng):
    plate = (np.arange(200) % 2.0)[:, None]
    labels = 100 * plate[:, 0] + np.repeat(rng.lognormal(size=100), 2)
    scores = labels_to_fit("max", labels, plate)
    assert_allclose(scores[1::2] - scores[::2], 100, atol=0.6)  # Rounding breaks the ties.
    assert abs(stats.skew(scores[::2])) < 0.1


def test_the_untuned_process_counts_only_beside_few_noisy_labels(rng):
    few, many = rng.normal(size=30), rng.normal(size=400)
    assert goals.untuned_share("max", few, 0.8) == pytest.approx(0.5, abs=0.01)
    assert goals.untuned_share("max", few, 1e-4) < 0.02
    assert goals.untuned_share("max", many, 0.8) == goals.untuned_share(0.3, few, 0.8) == 0


def test_a_batch_is_more_varied_than_the_best_predictions(monkeypatch, rng):
    X = rng.normal(size=(600, 6))
    X[300:] = [2, 0, 0, 0, 0, 0] + 0.15 * rng.normal(size=(300, 6))  # one crowd of good rows
    X[40:60, 0] = 1.9
    X[60:300, 0] = np.minimum(X[60:300, 0], 1)
    y = made_up.hide(X[:, 0] + 0.3 * rng.normal(size=600), 40)
    X[40:60, 1:] *= 0.7

    def spread():
        return X[st.suggest_rows(X, 12, y, goal="max")].var(axis=0).sum()

    varied = spread()
    monkeypatch.setattr(goals, "_VARIETY", 0)
    assert varied > 1.15 * spread()


def test_copies_and_failed_scans_are_not_proposed(plane):
    X, signal, y = plane
    X[100:105], X[105], X[106] = X[signal[:40].argmax()], 1e6, np.nan
    X[107:112] = [3, -2, 2, 1, 0, 0]
    chosen = set(st.suggest_rows(X, 30, y, goal="max"))
    assert not chosen & set(range(100, 107))
    assert len(chosen & set(range(107, 112))) == 1


def test_a_plate_effect_is_not_taken_for_merit(rng):
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["useful", "decoy", "other"])
    X["plate"] = np.where(X["decoy"] > 0, "late", "early")
    y = made_up.hide(
        (X["useful"] + 0.3 * rng.normal(size=300) + 8.0 * (X["plate"] == "late")).to_numpy(), 40
    )
    X.loc[40:, "plate"] = None
    chosen = X.iloc[st.suggest_rows(X, 12, y, goal="max", covariates=["plate"])]
    assert chosen["useful"].mean() > 1.5  # The best twelfth of a normal sample averages 1.85.
    assert chosen["decoy"].min() < 0
    without_effect = y - 8.0 * (X["plate"] == "late")
    rows = st.suggest_rows(X, 12, without_effect, goal="max", covariates=["plate"])
    # The plate's variance still evens out the deviations, which can swap the last row.
    assert len(set(rows) & set(chosen.index)) >= 11


@pytest.mark.parametrize("case", ["none", "few", "equal", "two samples"])
def test_with_too_few_labels_the_goal_waits(case, plane):
    X, signal, y = plane
    y = {"none": None, "few": made_up.hide(signal, 8), "equal": 0 * y, "two samples": y}[case]
    groups = (
        np.maximum(np.arange(100), 39) - (np.arange(100) < 20) if case == "two samples" else None
    )
    arguments = X[:100], 5, None if y is None else y[:100], groups
    assert_array_equal(st.suggest_rows(*arguments, goal="max"), st.suggest_rows(*arguments))


@pytest.mark.parametrize("goal", ["max", 0.5])
@pytest.mark.parametrize("is_rough", [False, True])
def test_sifting_keeps_the_best_rows(goal, is_rough, monkeypatch, rng):
    monkeypatch.setattr(goals, "_N_SIFTED", 500)
    X = rng.normal(size=(30_000, 5))
    values = X[:, 0] * X[:, 1] if is_rough else X[:, 0] - X[:, 1] ** 2 + 0.3 * np.sin(X[:, 2])
    predicted = []

    def predict(rows):
        predicted.append(len(rows))
        return values[rows]

    model = Surrogate(predict, None, None, 0)
    ranked = rank_rows(
        goal, model, Candidates(X, np.arange(30_000), [], {}), rng.permutation(30_000)
    )
    best = np.argsort(-goals.merits(goal, values))
    assert sorted(ranked) == list(range(30_000))
    assert np.isin(best[:20], ranked[:20]).mean() >= 0.7  # Five guards let a few slip.
    assert is_rough or sum(predicted) < 8000


def test_a_large_pool_and_a_long_list(rng):
    X = rng.normal(size=(5000, 4))
    chosen = st.suggest_rows(X, 120, made_up.hide(X[:, 0], 30), goal="min")
    assert len(set(chosen)) == 120
    assert X[chosen, 0].max() < np.quantile(X[:, 0], 0.1)


@pytest.mark.parametrize("goal", ["best", True, np.nan, [1]])
def test_a_bad_goal_is_named(goal):
    with pytest.raises(ValueError, match="goal must be 'max', 'min', or a number"):
        st.suggest_rows(np.eye(5), 2, goal=goal)


def test_a_goal_needs_one_target(plane):
    X, _, y = plane
    with pytest.raises(ValueError, match="one target, but there are 2"):
        st.suggest_rows(X, 2, np.column_stack([y, y]), goal="max")


def test_the_command_lists_predictions_and_intervals(cli, plane):
    X, _, y = plane
    table = pd.DataFrame(X, columns=list("abcdef")).assign(y=y)
    table.set_axis([f"S{i}" for i in range(400)]).to_csv("rows.csv", index_label="id")
    command = "suggest", "rows.csv", "-t", "y", "-n", 6, "--goal", "-1.5"
    for _ in range(2):  # A list with nothing added may be replaced.
        cli(*command, "-o", "next.csv")
    listed, rows = pd.read_csv("next.csv"), st.suggest_rows(X, 6, y, goal=-1.5)
    model = st.FewLabelRegressor().fit(X, y)
    assert listed["id"].tolist() == [f"S{row}" for row in rows]
    assert_allclose(listed["prediction"], model.predict(X[rows]))
    assert_allclose(listed[["lower", "upper"]], model.predict_interval(X[rows]))
    assert_allclose(json.loads(cli(*command, "--json").out)["upper"], listed["upper"])
    assert "--goal must be" in cli(*command[:-1], "high", fails=True).err
    assert "would teach most" in cli("suggest", "rows.csv", "--goal", "max").out
