import literal
import numpy as np
import pytest
from numpy.testing import assert_allclose

import selftrain as st

PRINTED = 5.1e-5  # the known values have four decimals


@pytest.mark.parametrize(
    ("hard_labels", "expected"),
    [
        (True, [0.2538, 0.2980, 0.3280, 0.3503, 0.3679]),
        ([True, False, False, False, False], [0.2538, 0.2065, 0.1636, 0.1280, 0.1003]),
    ],
)
def test_known_error_rates_with_hard_labels(hard_labels, expected):
    problem = st.Problem.spiked(400, [25], [1], noise_std=2.5)
    curve = st.deterministic_risk(problem, st.Schedule(4, 200, hard_labels=hard_labels))
    assert_allclose(curve.error_rate, expected, atol=PRINTED)


@pytest.mark.parametrize(
    "train", [st.Covariance.power_law(80, 0.2), st.Covariance.ar1(80, 0.6)], ids=["same", "other"]
)
def test_hard_labels_meet_the_literal_loop_under_a_shift(train):
    problem = st.Problem(st.Covariance.power_law(80, 0.5), np.cos(np.arange(80) / 9) / 5, 0.5)
    schedule = st.Schedule(
        2, [50, 160, 40], [0.1, 0, 0.05], 0.3, [0, 0.4], [None, train, train], [False, True, True]
    )
    estimates = literal.estimates_of_rounds(problem, schedule, 60, np.random.default_rng(0))
    curve = st.deterministic_risk(problem, schedule)
    for trials, theory in [
        (problem.risk(estimates), curve.total),
        (literal.error_rates(problem, estimates), curve.error_rate),
    ]:
        allowed = 4 * trials.std(axis=0) / 60**0.5 + 2 * theory / 80  # sampling and finite size
        assert (np.abs(trials.mean(axis=0) - theory) < allowed).all()


def test_survival_is_still_the_mean_estimate_over_the_truth():
    problem = st.Problem(st.Covariance.power_law(30, 1), np.ones(30))
    curve = st.deterministic_risk(problem, st.Schedule(2, 20, real_weight=0.3, hard_labels=True))
    assert_allclose(curve.suppression**2 @ curve.eigenvalues, curve.systematic)


def test_hard_labels_from_an_infinite_variance_are_the_limit_of_a_huge_one():
    problem = st.Problem(st.Covariance.power_law(40, 1), np.ones(40))

    def curve(sizes, ridge):
        schedule = st.Schedule(2, sizes, [ridge, 0, 0], 0.1, hard_labels=[False, False, True])
        return st.deterministic_risk(problem, schedule)

    limit, near = curve([40, 30, 20], 0), curve([40, 30, 20], 1e-26)
    assert_allclose(limit.total, [np.inf, np.inf, near.total[2]], rtol=1e-4)
    assert_allclose(limit.error_rate, 0.5)
    with pytest.raises(ValueError, match="several noisy rounds"):
        curve([40, 40, 20], 0)


def test_a_chain_has_the_error_rates_of_its_schedule():
    problem, schedule = st.make_case(n_rounds=3, real_weight=0.2)
    chain = st.deterministic_risk(problem, st.make_chain(schedule, "fresh"))
    assert_allclose(chain.error_rate, st.deterministic_risk(problem, schedule).error_rate)
