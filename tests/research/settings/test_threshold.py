import literal
import numpy as np
import pytest

import selftrain as st

P = 12
INDEX = np.arange(P)
PROBLEM = st.Problem(st.Covariance.power_law(P, 0.5), np.where(INDEX < 4, 1.0, 0), noise_std=0.5)
RANK_SIX = st.Covariance.diagonal(np.where(INDEX < 6, 1.0, 0))
FIRST_FOUR, FIRST_FIVE = (np.where(count > INDEX, 0, np.inf) for count in (4, 5))


def on_features(n, width, covariance=None, noise_std=None):
    labels = st.Rows(n, covariance).labelled(noise_std=noise_std)
    return st.Fit(labels, features=st.RandomFeatures(width))


def student(n, teacher_settings, settings):
    teacher = st.Fit(st.Rows(40).labelled(), **teacher_settings)
    return st.Fit(st.Rows(n).labelled(teacher), **settings)


def overdetermined_subspace(n):
    return st.Fit(st.Rows(n, RANK_SIX).labelled(), st.Rows(1).labelled())


NARROW = {"features": st.RandomFeatures(5)}
SQUARE = st.Fit(st.Rows(P).labelled())
LEAKING = on_features(30, 7, RANK_SIX)
CASES = {
    "one feature more than the rank": (LEAKING, False),
    "one feature fewer": (on_features(30, 5, RANK_SIX), False),
    "many more": (on_features(30, 12, RANK_SIX), True),
    "one more, with nothing beyond the rows": (on_features(30, P + 1), True),
    "clean labels, one row fewer than features": (on_features(P - 1, P, noise_std=0), False),
    "a student that cannot see the leak": (st.Fit(st.Rows(9, RANK_SIX).labelled(LEAKING)), True),
    "a student that sees it": (st.Fit(st.Rows(5).labelled(LEAKING), ridge=0.1), False),
    "a copy on the same features": (student(5, NARROW, NARROW), True),
    "a student on other features": (student(5, NARROW, {"features": st.RandomFeatures(5)}), False),
    "a copy on more columns": (student(5, {"ridge": FIRST_FOUR}, {"ridge": FIRST_FIVE}), True),
    "a student on fewer": (student(4, {"ridge": FIRST_FIVE}, {"ridge": FIRST_FOUR}), False),
    "a copy of the truth": (st.Fit(st.Rows(4).labelled(noise_std=0), ridge=FIRST_FOUR), True),
    "one spare row in a subspace": (overdetermined_subspace(7), False),
    "many spare rows there": (overdetermined_subspace(13), True),
    "a sum with a square fit": (SQUARE + student(30, {}, {}), False),
    "a ridge towards one": (st.Fit(st.Rows(30).labelled(), ridge=1, toward=SQUARE), False),
    "least squares from one": (st.Fit(st.Rows(30).labelled(), toward=SQUARE), True),
    "a flow on square rows": (st.Fit(st.Rows(P).labelled(), time=3), True),
}


@pytest.mark.parametrize(("fit", "has_mean"), CASES.values(), ids=CASES)
def test_has_mean_agrees_with_the_tail_of_the_literal_loop(fit, has_mean):
    assert st.simulate_risk(PROBLEM, fit, 1, 0).has_mean.tolist() == [has_mean]
    estimates = literal.estimates_of_fits(PROBLEM, [fit], 1500, np.random.default_rng(0))
    largest = np.sort(PROBLEM.risk(estimates)[:, 0] + 1e-9)[-50:]
    # Hill's estimate of the tail's exponent, which is at most 1 with no mean, and 2 or more in
    # these other cases. It varies by 14%.
    assert (np.log(largest / largest[0]).mean() < 1 / 1.5) == has_mean
