import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from real_rows import diabetes, gaussian_kernel, inner_product, literal_theory, uneven
from sklearn.datasets import load_digits

import selftrain as st
from selftrain.research.data import smoother, theory
from selftrain.research.risk import predict_risk

MIXED = st.Schedule(3, [25, 15, 15, 40], [0.01, 0.1, 0.1, 0.02], [0.3, 0, 0.5], [0, 0.4, -0.5])


def assert_near(curve, simulated, finite_size):
    allowed = 4 * simulated.standard_error + finite_size * curve.total
    assert (np.abs(curve.total - simulated.mean) <= allowed).all(), (curve.total, simulated.mean)


@pytest.mark.parametrize(
    ("data", "schedule"),
    [
        (uneven(60, 90), st.Schedule(3, 20)),
        (uneven(60, 90), MIXED),
        (uneven(60, 12), MIXED),
        (uneven(90, 3), MIXED),
        (uneven(60, 80, rank=30), st.Schedule(2, 12, label_noise_std=0.5)),
        (uneven(60, 5, gaussian_kernel), MIXED),
    ],
    ids=["ridgeless", "wide", "tall", "low-rank form", "rank-deficient", "kernel"],
)
def test_the_theory_is_that_of_the_documented_equations(data, schedule):
    curve = predict_risk(data, schedule)
    expected = literal_theory(data, schedule)
    assert_allclose([curve.systematic, curve.stochastic], expected, rtol=1e-5)  # d is within 1e-6.


@pytest.mark.parametrize("scale", [1e-40, 1, 1e40])
def test_the_shortcuts_of_a_large_rank_keep_five_digits_at_any_scale(scale, monkeypatch):
    data = uneven(60, 90)
    expected = predict_risk(data, MIXED).total
    monkeypatch.setattr(theory, "_SINGLE_PRECISION_RANK", 0)
    monkeypatch.setattr(theory, "_PANEL", 25)
    scaled = st.Dataset(data.X / scale, data.y * scale, data.X_test / scale, data.y_test * scale)
    schedule = replace(
        MIXED,
        ridge=np.divide(MIXED.ridge, scale**2),
        label_noise_std=np.multiply(MIXED.label_noise_std, scale),
    )
    assert_allclose(predict_risk(scaled, schedule).total / scale**2, expected, rtol=1e-5)


def test_columns_of_very_different_scales_do_not_change_least_squares():
    data, schedule = uneven(30, 16), st.Schedule(1, 24, label_noise_std=0.5)
    scales = np.logspace(0, -9, 16)
    scaled = replace(data, X=data.X * scales, X_test=data.X_test * scales)
    # The weakest direction keeps about seven digits.
    assert_allclose(predict_risk(scaled, schedule).total, predict_risk(data, schedule).total, 1e-4)


@pytest.mark.parametrize(
    ("data", "schedule"),
    [
        (diabetes(), st.Schedule(2, 60, 1e-4, label_noise_std=0.5, real_weight=0.3)),
        (diabetes(), st.Schedule(1, 80, label_noise_std=1)),
        (uneven(200, 300), st.Schedule(2, 60)),
    ],
    ids=["mixed labels", "least squares", "interpolating"],
)
def test_theory_meets_resampling(data, schedule):
    assert_near(
        st.deterministic_risk(data, schedule), st.simulate_risk(data, schedule, 300, 0), 0.02
    )


@pytest.mark.parametrize("ridge", [0, 0.3])
def test_repeated_rows_with_different_labels(ridge, rng):
    data = uneven(90, 150)
    rows = np.repeat(np.arange(90), np.arange(90) % 5 + 1)
    data = replace(data, X=data.X[rows], y=data.y[rows] + 2 * rng.normal(size=len(rows)))
    data = replace(data, X_test=data.X[::3], y_test=data.y[::3])
    schedule = st.Schedule(2, 90, ridge, label_noise_std=[1.5, 0], real_weight=[0, 0.5])
    assert_near(predict_risk(data, schedule), st.simulate_risk(data, schedule, 300, 0), 0.01)


def test_the_theory_is_exact_for_rows_that_do_not_overlap():
    # Each level's fit is the mean of its drawn labels, or 0 if none is drawn.
    X, y = np.eye(2)[[0, 0, 0, 1]], np.array([1.0, 2, 6, 4])
    data = st.Dataset(X, y, np.eye(2), [1, 3])
    pairs = [[a, b] for a in range(4) for b in range(a)]
    risks = [np.mean((np.linalg.pinv(X[pair]) @ y[pair] - [1, 3]) ** 2) for pair in pairs]
    assert_allclose(predict_risk(data, st.Schedule(0, 2)).total, np.mean(risks), rtol=1e-6)


@pytest.mark.parametrize("ridge", [0, 0.1])
@pytest.mark.parametrize("n_columns", [8, 50])
def test_drawing_all_rows_leaves_nothing_to_chance(n_columns, ridge):
    data, schedule = uneven(30, n_columns), st.Schedule(2, 30, ridge)
    curve = st.deterministic_risk(data, schedule)
    assert_allclose(curve.total, st.simulate_risk(data, schedule, 1, 0).mean, rtol=1e-6)
    assert not curve.stochastic.any()


def test_as_many_rows_as_the_rank_give_infinite_risk_only_with_noise():
    data = uneven(80, 30, rank=10)
    schedule = st.Schedule(3, [40, 10, 40, 40], real_weight=[0.5, 0, 1])
    with pytest.warns(UserWarning, match="Round 1 fits as many rows as their rank, 10"):
        curve = st.deterministic_risk(data, schedule)
    assert np.isinf(curve.total).tolist() == [False, True, True, False]
    teacher, copy = predict_risk(data, st.Schedule(1, [40, 10])).total
    assert_allclose(copy, teacher, rtol=1e-3)  # The vanishing ridge acts by its root here.


def test_rows_of_a_matrix_follow_their_own_theory_and_not_the_gaussian_one():
    X = uneven(250, 120).X ** 3
    problem = st.Problem(st.Covariance.from_data(X), np.eye(120)[0], noise_std=20)
    schedule = st.Schedule(1, 60, real_weight=0.3, label_noise_std=5)
    curve = predict_risk(problem, schedule, X + 7)
    simulated = st.simulate_risk(problem, schedule, 200, 0, rows=X)
    assert_near(curve, simulated, 0.05)
    assert (simulated.mean > 3 * st.deterministic_risk(problem, schedule).total).all()


def test_rows_of_a_matrix_are_scored_by_the_problems_covariance(rng):
    X = uneven(40, 12, rank=6).X
    problem = st.Problem(st.Covariance.ar1(12, 0.7), rng.normal(size=12), noise_std=0)
    schedule = st.Schedule(1, 40, 0.2)
    expected = st.simulate_risk(problem, schedule, 1, 0, rows=X).mean
    assert_allclose(st.deterministic_risk(problem, schedule, rows=X).total, expected, rtol=1e-6)


def test_many_gaussian_rows_approach_the_gaussian_theory(rng):
    problem = st.Problem(st.Covariance.power_law(20, 1), np.ones(20))
    schedule = st.Schedule(2, 60, 0.01)
    X = problem.covariance.sample(12_000, rng)
    curve = st.deterministic_risk(problem, schedule, rows=X)
    assert_allclose(curve.total, st.deterministic_risk(problem, schedule).total, rtol=0.05)  # 1/p


def test_rare_features_without_ridge_get_a_caution():
    X, y = load_digits(return_X_y=True)
    X, y = X[:500] - X[:500].mean(axis=0), y[:500] - 4.5
    data = st.Dataset(X[100:], y[100:], X[:100], y[:100])
    with pytest.warns(UserWarning, match="off by more than 8% from round 0") as caught:
        curve = st.deterministic_risk(data, st.Schedule(1, 80))
    assert (str(caught[0].message), caught[0].filename) == (curve.caution, __file__)
    assert st.deterministic_risk(data, st.Schedule(1, 80, ridge=1)).caution is None


def test_the_low_rank_form_gives_the_same_measure_of_closeness(monkeypatch):
    features, weights = uneven(40, 6).population.features, np.linspace(1, 2, 40)
    dense = smoother.Smoother(features, weights).closeness(weights)
    monkeypatch.setattr(smoother, "_DENSE_ROWS_PER_DIRECTION", 0)
    assert_allclose(smoother.Smoother(features, weights).closeness(weights), dense)


@pytest.mark.parametrize("seed", range(40))
def test_any_small_case_is_solved_and_ignores_the_order_of_rows(seed):
    rng = np.random.default_rng(seed)
    size, n_columns = rng.integers(2, 40), rng.integers(1, 30)
    X = rng.poisson(rng.choice([0.1, 0.5, 5]), (size, n_columns)) * np.logspace(0, -2, n_columns)
    X[0, 0] = 1
    y, order = rng.normal(size=size), rng.permutation(size)
    kernel = [None, inner_product, gaussian_kernel][seed % 3]
    ridge = rng.choice([0, 1e-3, 1, 1e30])
    schedule = st.Schedule(2, rng.integers(1, size + 1, 3), ridge, 0.2, rng.choice([0, 0.5]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        curve = st.deterministic_risk(st.Dataset(X, y, X, y, kernel), schedule)
        shuffled = st.deterministic_risk(st.Dataset(X[order], y[order], X, y, kernel), schedule)
    assert (curve.stochastic >= 0).all()
    assert curve.caution or np.allclose(curve.total, shuffled.total, rtol=1e-4)


@pytest.mark.parametrize("weakest", [1e-6, 1e-9])
def test_weak_directions_are_not_lost_in_a_gram_matrix(weakest, rng):
    data, schedule = uneven(30, 16), st.Schedule(0, 24)
    mixing = np.c_[[1] * 15 + [weakest]] * np.linalg.qr(rng.normal(size=(16, 16)))[0]
    mixed = replace(data, X=data.X @ mixing, X_test=data.X_test @ mixing)
    # Least squares ignores the mixing. The Gram matrix would keep four digits, or lose directions.
    expected = st.simulate_risk(data, schedule, 3, 0).risks
    assert_allclose(st.simulate_risk(mixed, schedule, 3, 0).risks, expected, rtol=1e-13 / weakest)


def test_a_negative_zero_does_not_hide_a_repeated_row():
    data = st.Dataset([[0.0, 1], [-0.0, 1], [1, 0]], [1, 2, 3], [[1, 1]], [0])
    assert data.population.copies.tolist() == [2, 1]


def test_the_caution_grows_near_the_rank_but_not_for_a_student_that_adds_little():
    data = uneven(400, 100)
    assert predict_risk(data, st.Schedule(0, 108)).caution
    assert predict_risk(data, st.Schedule(0, 200)).caution is None
    assert predict_risk(data, st.Schedule(1, [200, 104], ridge=[0, 1e-4])).caution is None
