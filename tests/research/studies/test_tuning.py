from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import selftrain as st

POWER_LAW = st.Problem(st.Covariance.power_law(200, 1), [1] * 10 + [0] * 190, noise_std=0.5)


def last_risk(problem, schedule):
    return st.deterministic_risk(problem, schedule).total[-1]


@pytest.mark.parametrize(
    ("spike", "ridge", "rounds"), [(25, 0.4411, 0.6160), (1000, 0.0796, 0.0662)]
)
def test_known_ridge_against_the_best_round(spike, ridge, rounds):
    tuned = st.best_ridge(st.Problem.spiked(2 * 10**12, [spike], [1]), 10**12)
    assert_allclose(
        [tuned.risk, st.spiked_risk([spike], [1], 2, 50).total.min()], [ridge, rounds], atol=5.1e-5
    )


def test_best_ridge_has_the_isotropic_closed_form():
    assert st.best_ridge(
        st.Problem.spiked(300, [1], [2], noise_std=0.5), 100
    ).ridge == pytest.approx(3 / 16, rel=1e-5)


def test_known_best_real_weight():
    problem = st.Problem(st.Covariance.diagonal(np.ones(10)), np.ones(10))
    tuned = st.best_real_weight(problem, st.Schedule(100, 30, label_noise_std=1))
    assert tuned.schedule.real_weight == pytest.approx(0.618034, abs=1e-6)


def test_joint_tuning_and_budget_split_match_brute_force():
    problem, schedule = st.make_case(n_samples=50, n_rounds=8)

    def least(schedules):
        return min(st.deterministic_risk(problem, each).total.min() for each in schedules)

    ridges = np.geomspace(1e-3, 10, 300)
    for student, scheduled in [(None, ridges), (0, [[ridge] + [0] * 8 for ridge in ridges])]:
        brute = least(replace(schedule, ridge=ridge) for ridge in scheduled)
        assert (
            0.999 * brute
            < st.best_ridge_and_round(problem, schedule, student_ridge=student).risk
            <= brute
        )

    split = st.best_budget_split(problem, 50, 300)
    assert split.risk == pytest.approx(
        least(st.Schedule(300 // n, [50] + [n] * (300 // n)) for n in range(1, 301))
    )
    assert 0 < sum(split.schedule.n_samples[1:]) <= 300


@pytest.mark.parametrize(
    ("spike", "noise_std"), [(1000, 3), (1000, 1), (100, 2), (10_000, 3), (300, 0.5)]
)
def test_the_best_ridge_is_in_the_deepest_of_the_rounds_valleys(spike, noise_std):
    problem, schedule = st.make_case(spikes=spike, noise_std=noise_std)
    ridges = [0, *np.geomspace(1e-3, 30, 300)]
    brute = min(
        st.deterministic_risk(problem, replace(schedule, ridge=ridge)).total.min()
        for ridge in ridges
    )
    assert (
        0.999 * brute < st.best_ridge_and_round(problem, schedule).risk <= brute
    )  # the grid's steps are 3.5%


@pytest.mark.parametrize(
    ("spike", "noise_std", "ridge", "budget"),
    [(1000, 3, 0, 400), (100, 2, 0.1, 350), (9, 1, 0, 90)],
)
def test_the_budget_split_is_the_best_of_all(spike, noise_std, ridge, budget):
    problem = st.Problem.spiked(160, [spike], [1], noise_std)
    splits = [
        st.Schedule(budget // size, [80] + [size] * (budget // size), ridge)
        for size in range(1, budget + 1)
    ]
    brute = min(st.deterministic_risk(problem, split).total.min() for split in splits)
    assert st.best_budget_split(problem, 80, budget, ridge=ridge).risk == pytest.approx(
        brute, rel=1e-12
    )


@pytest.mark.parametrize("bounds", [(0, 1), (-3, 4)])
def test_the_real_weight_is_the_best_within_its_bounds(bounds):
    schedule = st.Schedule(3, 100, ridge=0.1)
    brute = min(
        last_risk(POWER_LAW, replace(schedule, real_weight=w)) for w in np.linspace(*bounds, 281)
    )
    tuned = st.best_real_weight(POWER_LAW, schedule, bounds=bounds)
    assert 0.999 * brute < tuned.risk <= brute
    assert (tuned.schedule.real_weight > 1) == (bounds[1] > 1)


@pytest.mark.parametrize(
    ("ridge", "share", "before", "after"),
    [(0.002, 3.2474, 0.2350, 0.1334), (0.1, -1.7514, 0.3279, 0.1032)],
)
def test_known_best_share_of_the_teacher(ridge, share, before, after):
    fits = st.make_chain(st.Schedule(1, 100, ridge), "same-rows")
    mix = st.best_mix(POWER_LAW, fits)
    assert_allclose(
        [mix.weights[1], last_risk(POWER_LAW, fits[:1]), mix.risk],
        [share, before, after],
        atol=5.1e-5,
    )
    mixed_labels = st.make_chain(
        st.Schedule(1, 100, ridge, real_weight=mix.weights[0]), "same-rows"
    )
    assert last_risk(POWER_LAW, mixed_labels) == pytest.approx(mix.risk)


def test_a_mix_copes_with_repeated_and_infinite_fits():
    small, square, large = (st.Fit(st.Rows(n).labelled()) for n in (300, 200, 500))
    mix = st.best_mix(POWER_LAW, [small, square, large, small])
    # Independent unbiased fits are best weighted by their precisions, here 2 and 6.
    assert_allclose([*mix.weights, mix.risk], [0.125, 0, 0.75, 0.125, 0.125])


@pytest.mark.parametrize(
    "shape", [1.0, np.append(np.arange(1.0, 200), np.inf)], ids=["one ridge", "by feature"]
)
def test_the_best_ridge_of_a_teacher_matches_brute_force(shape):
    def chain(ridge):
        real = st.Rows(100).labelled()
        teacher = st.Fit(real, ridge=ridge)
        return teacher, st.Fit(real, st.Rows(150).labelled(teacher), ridge=0.01)

    teacher, student = chain(shape)
    tuned = st.best_ridge_of_fit(POWER_LAW, teacher, judged_by=student)
    brute = min(
        last_risk(POWER_LAW, chain(factor * shape)) for factor in np.geomspace(1e-5, 1, 100)
    )
    assert 0.998 * brute < tuned.risk <= brute  # the grid's steps are 12%
    assert last_risk(POWER_LAW, chain(tuned.ridge)) == pytest.approx(tuned.risk)
    with pytest.raises(ValueError, match="does not learn"):
        st.best_ridge_of_fit(POWER_LAW, student, judged_by=teacher)


def test_a_longer_chain_mixes_better_until_it_is_refused():
    chain = st.make_chain(st.Schedule(8, 100, ridge=10), "same-rows")
    risks = [st.best_mix(POWER_LAW, chain[:size]).risk for size in range(1, 6)]
    assert (np.diff(risks) < -0.01).all()
    with pytest.raises(ValueError, match=r"lost in rounding error\. The first 5 can be mixed"):
        st.best_mix(POWER_LAW, chain)


def test_a_barely_resolved_mix_has_its_risk_in_literal_trials(rng):
    mix = st.best_mix(POWER_LAW, st.make_chain(st.Schedule(4, 100, ridge=10), "same-rows"))
    risks = []
    for _ in range(100):
        X = POWER_LAW.covariance.sample(100, rng)
        path = [st.ridge_fit(X, X @ POWER_LAW.coef + 0.5 * rng.normal(size=100), 10)]
        for _ in range(4):
            path.append(st.ridge_fit(X, X @ path[-1], 10))
        risks.append(POWER_LAW.risk(mix.weights @ path))
    # The huge weights magnify the scatter of the top eigenvalue, so take the median.
    assert_allclose(np.median(risks), mix.risk, rtol=0.12)  # 4 standard errors of the median


def test_ridgeless_copies_of_a_fit_mix_to_its_own_risk():
    chain = st.make_chain(st.Schedule(6, 100), "same-rows")
    assert_allclose(st.best_mix(POWER_LAW, chain).risk, last_risk(POWER_LAW, chain[:1]))
