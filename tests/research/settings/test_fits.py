"""Sums of fits, `toward`, `weights` and `time`, in the theory and in the samplers."""

import literal
import numpy as np
import pytest
import random_fits
from hypothesis import assume, given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.special import exprel

import selftrain as st
from selftrain.research.settings.graph import build_graph

PRINTED = 5.1e-5  # the known values have four decimals
POWER_LAW = st.Problem(st.Covariance.power_law(200, 1), [1] * 10 + [0] * 190, noise_std=0.5)
SMALL = st.Problem(st.Covariance.ar1(9, 0.6), np.cos(np.arange(9)))
REAL = st.Rows(5).labelled()
METHODS = ["triangular", "direct", "matrix-free"]


def seeded(n_examples):
    return settings(max_examples=n_examples, derandomize=True, deadline=None, database=None)


def total(fits, problem=POWER_LAW):
    return st.deterministic_risk(problem, fits).total


def test_known_values_of_shrinking_towards_the_last_fit():
    fits = [None]
    for _ in range(4):
        fits.append(st.Fit(st.Rows(100).labelled(), ridge=0.05, toward=fits[-1]))
    assert_allclose(total(fits[1:]), [0.1988, 0.0691, 0.0578, 0.0585], atol=PRINTED)


def test_known_values_of_small_steps_tend_to_the_flow():
    real, risks = st.Rows(100).labelled(), []
    for n_steps in (10, 40, 160):
        fit = None
        for _ in range(n_steps):
            fit = st.Fit(real, ridge=n_steps / 20, toward=fit)
        risks.append(total(fit)[0])
    assert_allclose(risks, [0.1158, 0.1121, 0.1113], atol=PRINTED)
    # The steps' error is a series in 1 / n_steps, so a parabola through them meets 0 at the flow.
    limit = np.polyfit([1 / 10, 1 / 40, 1 / 160], risks, 2)[-1]
    assert_allclose(total(st.Fit(real, time=20)), limit, atol=2e-6)


@pytest.mark.parametrize(("n", "ridge"), [(500, 0), (1000, 0), (2000, 0.3)])
def test_the_flow_on_isotropic_rows_matches_the_marchenko_pastur_law(n, ridge):
    ratio, times = 1000 / n, [1e-9, 0.39, 0.41, 3.9, 300]
    low, high = (1 - ratio**0.5) ** 2, (1 + ratio**0.5) ** 2

    def share(x, time):
        gain = time * exprel(-time * (x + ridge))
        density = np.sqrt((high - x) * (x - low)) / (2 * np.pi * ratio * x)
        return ((1 - gain * x) ** 2 + ratio * gain**2 * x) * density

    unseen = max(1 - 1 / ratio, 0)
    expected = [quad(share, low, high, (time,), limit=200)[0] + unseen for time in times]
    real = st.Rows(n).labelled()
    fits = [st.Fit(real, ridge=ridge, time=time) for time in times]
    assert_allclose(total(fits, st.Problem.spiked(1000, [1], [1])), expected, rtol=2e-6)


@pytest.mark.parametrize("time", [1e-12, 0.07, 0.4, 3.99, 50, 1e5])
@pytest.mark.parametrize("ridge", [0, 0.2])
def test_a_simulated_flow_is_the_exact_flow_on_the_same_rows(time, ridge, rng):
    X = rng.normal(size=(6, 9)) * 0.3 ** np.arange(9)
    X -= X.mean(axis=0)  # drawing all the rows then gives these very rows, in some order
    problem, start = st.Problem(st.Covariance.from_data(X), rng.normal(size=9), 0), time * X[0]
    fit = st.Fit(st.Rows(6).labelled(), ridge=ridge, toward=start, time=time)
    moved = st.simulate_path(problem, fit, 0, rows=X)[0] - start
    expected = literal.flow(X / 6**0.5, X @ (problem.coef - start) / 6**0.5, ridge, time)
    assert np.linalg.norm(moved - expected) < 1e-6 * np.linalg.norm(expected)


def test_a_flow_starts_at_toward_and_ends_at_the_fit():
    real, start = st.Rows(100).labelled(), np.full(200, 0.1)
    flows = [st.Fit(real, toward=start, time=time) for time in (0, 1e9, np.inf)]
    end = total(st.Fit(real, toward=start))[0]
    fits = [*flows, st.Fit(real, time=0)]
    at_start = POWER_LAW.risk([start, 0 * start])
    assert_allclose(total(fits), [at_start[0], end, end, at_start[1]], rtol=1e-6)
    risks = st.simulate_risk(POWER_LAW, fits, 2, 0).risks
    assert_allclose(risks[:, [0, 3]], [at_start, at_start])
    assert_allclose(risks[:, 1], risks[:, 2], rtol=1e-6)


def test_times_in_one_decade_share_their_fits():
    def n_steps(times):
        return len(build_graph(SMALL, [st.Fit(REAL, time=time) for time in times]).steps)

    assert n_steps([5, 10, 20, 39]) == n_steps([5]) == n_steps([5, 50]) / 2


def test_flows_that_differ_in_more_than_time_share_nothing():
    other, features = st.Rows(5).labelled(), st.RandomFeatures(4)
    changes = [{}, {"ridge": 0.3}, {"toward": np.ones(9)}, {"features": features}]
    fits = [st.Fit(REAL, time=5, **change) for change in changes] + [st.Fit(REAL, other, time=5)]
    assert_allclose(total(fits, SMALL), [total(fit, SMALL)[0] for fit in fits])


@seeded(10)
@given(random_fits.recipes(extras=True))
def test_the_theory_meets_the_literal_loop(recipe):
    problem, fits = random_fits.build(recipe, scale=6)
    cross, n_trials = st.deterministic_risk(problem, fits).cross, 24
    assume(np.isfinite(cross).all())
    estimates = literal.estimates_of_fits(problem, fits, n_trials, np.random.default_rng(0))
    errors = estimates - problem.coef
    products = errors * problem.covariance.eigenvalues @ errors.mT
    finite_size = 0.1 * np.sqrt(np.outer(cross.diagonal(), cross.diagonal())) + 1e-12
    allowed = 4 * products.std(axis=0) / n_trials**0.5 + finite_size
    assert (np.abs(products.mean(axis=0) - cross) <= allowed).all()


@seeded(40)
@given(random_fits.recipes())
def test_toward_sums_and_weights_equal_what_they_stand_for(recipe):
    problem, (*earlier, last) = random_fits.build(recipe)
    start, (first, *others) = 0.4 * earlier[0] + 0.9 * earlier[-1], last.batches
    settings_ = {"ridge": last.ridge, "features": last.features}
    weighted = st.Fit(first, *others, weights=[6] + [3] * len(others), toward=start, **settings_)
    left = [batch - batch.rows.labelled(start) for batch in (first, first, *others)]
    fits = [weighted, start + st.Fit(*left, **settings_), start, earlier[0], earlier[-1]]
    cross = st.deterministic_risk(problem, fits).cross
    assume(np.isfinite(cross).all())
    assert_allclose(cross[:2, :2], cross[0, 0], rtol=1e-5, atol=1e-10)  # 1e-6 if a design is square
    paths = st.simulate_path(problem, fits, 0)
    assert_allclose(paths[0], paths[1], atol=1e-7)
    assert_allclose(paths[2], [0.4, 0.9] @ paths[3:], atol=1e-12)


def test_an_average_of_independent_fits_divides_their_scatter():
    fits = [st.Fit(st.Rows(100).labelled(), ridge=0.01) for _ in range(4)]
    sums = [fits[0], sum(fits) / 4, np.full(4, 0.25) @ np.array(fits), fits[1] - fits[1]]
    risks = st.deterministic_risk(POWER_LAW, sums)
    assert_allclose(risks.systematic, [*[risks.systematic[0]] * 3, POWER_LAW.risk(np.zeros(200))])
    assert_allclose(risks.stochastic, risks.stochastic[0] * np.array([1, 0.25, 0.25, 0]))


def test_a_weight_of_zero_drops_its_batch():
    real = st.Rows(150).labelled()
    both = st.Fit(st.Rows(50).labelled(), real, weights=[0, 1e-200])
    assert_array_equal(total(both), total(st.Fit(real)))


@pytest.mark.parametrize("ridge", [1e14, 1e100])
@pytest.mark.parametrize("shares_rows", [False, True])
def test_a_teacher_with_a_huge_ridge_keeps_its_digits(ridge, shares_rows):
    def fits(ridge):
        rows = st.Rows(6)
        teacher = st.Fit(rows.labelled(), ridge=ridge)
        labels = ridge * (rows if shares_rows else st.Rows(6)).labelled(teacher)
        return [ridge * teacher, st.Fit(labels, ridge=0.1)]

    # A ridge of 1e6 is within 1e-5 of the limit, and far from any rounding error.
    assert_allclose(total(fits(ridge), SMALL), total(fits(1e6), SMALL), rtol=1e-4)
    expected = st.simulate_risk(SMALL, fits(1e6), 4000, 0, "triangular")
    for method in METHODS:
        result = st.simulate_risk(SMALL, fits(ridge), 2000, 1, method)
        allowed = 4 * np.hypot(result.standard_error, expected.standard_error)
        assert (np.abs(result.mean - expected.mean) < allowed).all(), method


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: st.Fit(REAL) + 1, "only to other fits"),
        (lambda: 1 + st.Fit(REAL), "only to other fits"),
        (lambda: st.Fit(REAL) - REAL, "only to other fits"),
        (lambda: REAL + st.Fit(REAL), "only to other labels"),
        (lambda: st.Fit(REAL) * st.Fit(REAL), "A weight must be a number"),
        (lambda: st.Fit(REAL) / 0, "divided by 0"),
        (lambda: st.Fit(REAL, toward=0.5), "toward must be a Fit"),
        (lambda: total(st.Fit(REAL, toward=[1, 2])), "toward has 2 entries"),
        (lambda: st.Fit(REAL, weights=[1, 2]), "each of the 1 batches"),
        (lambda: st.Fit(REAL, weights=[0]), "not all of them 0"),
        (lambda: st.Fit(REAL, REAL, weights=[1, -1]), "not be negative"),
        (lambda: st.Fit(REAL, time=-1), "time must be"),
        (lambda: st.Fit(REAL, time=np.nan), "time must be"),
        (lambda: st.Fit(REAL, ridge=[1, 2, np.inf], time=1), "share one ridge"),
        (
            lambda: st.simulate_risk(
                SMALL, st.Fit(REAL, st.Rows(9).labelled(), weights=[1, 1e-40])
            ),
            "weight of 0",
        ),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
