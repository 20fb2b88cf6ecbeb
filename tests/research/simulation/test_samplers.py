import literal
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import selftrain as st
from selftrain.numerics.ridge import RidgeSolver
from selftrain.research.simulation import matrix_free
from selftrain.research.simulation.gmres import Gmres
from selftrain.research.simulation.normals import draw_normals
from selftrain.research.simulation.revealed import Span

P = 11
COEF = np.linspace(1, -0.5, P)
TILTED = np.linalg.qr(np.random.default_rng(0).normal(size=(P, 2))).Q
SPIKES = st.Covariance.spiked(P, [12, 4])
STEEP = st.Covariance.power_law(P, 3)
ANY = ("direct", "triangular", "matrix-free")
ALL = (*ANY, "spiked")
CASES = {
    "spikes": (SPIKES, st.Schedule(2, 6), ALL),
    "spikes, noisy and mixed": (SPIKES, st.Schedule(3, [5, 7, 20, 6], 0, 0.6, 0.3), ALL),
    "tilted spikes, shifted": (
        st.Covariance.spiked(P, [9], TILTED[:, :1]),
        st.Schedule(2, 6, covariance=[None, st.Covariance.spiked(P, [5]), None]),
        ALL,
    ),
    "weights and noise by round": (SPIKES, st.Schedule(2, 6, 0, [0.6, 0], [1.7, -0.4]), ALL),
    "a spike of 0": (st.Covariance.spiked(P, [0]), st.Schedule(1, 6), ANY),
    "spikes with ridge": (SPIKES, st.Schedule(2, 5, 0.3), ALL),
    "spikes with ridge, square and tall": (
        SPIKES,
        st.Schedule(3, [11, 9, 25, 6], [0.01, 0.1, 1e-9, 0], 0.6, 0.3),
        ALL,
    ),
    "spikes of 0 and 1 with ridge, in other units": (
        st.Covariance.diagonal([0, 40, 900, *[40] * 8]),
        st.Schedule(2, 7, 9, real_weight=[0, -0.5]),
        ["spiked"],
    ),
    "tilted spikes with ridge": (
        st.Covariance.spiked(P, [9], TILTED[:, :1]),
        st.Schedule(2, 6, 0.2, covariance=[None, st.Covariance.spiked(P, [5]), None]),
        ["spiked"],
    ),
    "steep": (STEEP, st.Schedule(3, [4, 1, 10, 11], 0, 0.2), ANY),
    "wide, square and tall with ridge": (
        STEEP,
        st.Schedule(3, [5, 11, 25, 1], [0.01, 1e-6, 0.1, 0.01], 0.4, 0.2),
        ANY,
    ),
    "unsorted with zeros": (
        st.Covariance.diagonal([1, 0, 5, 2, 0, 0.1, 3, 1, 0, 9, 1]),
        st.Schedule(2, [4, 9, 6]),
        ANY,
    ),
    "non-commuting": (
        st.Covariance.ar1(P, 0.7),
        st.Schedule(2, 6, [0, 0.1, 0], 0.3, 0.2, [STEEP, None, SPIKES]),
        ANY,
    ),
}


def literal_risks(covariance, schedule, n_trials):
    size = schedule.n_rounds + 1
    trains = schedule.covariance or [None] * size
    test, *trains = [(each or covariance).multiply(np.eye(P)) for each in [covariance, *trains]]
    sizes, ridges = np.broadcast_to(schedule.n_samples, size), np.broadcast_to(schedule.ridge, size)
    extras = [
        [0, *np.broadcast_to(value, size - 1)]
        for value in (schedule.label_noise_std, schedule.real_weight)
    ]
    return literal.risks(
        test, COEF, 0.8, sizes, ridges, trains, *extras, n_trials, np.random.default_rng(1)
    )


@pytest.mark.parametrize(("covariance", "schedule", "methods"), CASES.values(), ids=CASES)
def test_samplers_have_the_literal_distribution(covariance, schedule, methods):
    def features(risks):
        return np.hstack([risks, np.diff(risks).round(9)])  # an idle round differs only by rounding

    expected = features(literal_risks(covariance, schedule, 8000))
    for method in methods:
        result = st.simulate_risk(
            st.Problem(covariance, COEF, 0.8),
            schedule,
            1500 if method == "direct" else 8000,
            2,
            method,
        )
        assert result.method == method
        # About 240 comparisons in all, so chance alone would fail one seed in forty.
        assert stats.ks_2samp(features(result.risks), expected).pvalue.min() > 1e-4, method


def test_the_distribution_test_sees_one_row_too_many():
    wrong = st.simulate_risk(st.Problem(SPIKES, COEF, 0.8), st.Schedule(2, 7), 8000, 2).risks
    assert (
        stats.ks_2samp(wrong, literal_risks(SPIKES, st.Schedule(2, 6), 8000)).pvalue.min() < 1e-10
    )


@pytest.mark.parametrize("ridge", [0, 1e-9, 1e-3, 10])
@pytest.mark.parametrize(
    ("n", "p", "exponent"), [(30, 60, 1), (20, 200, 4), (3, 5, 2), (59, 60, 1)]
)
def test_matrix_free_solves_the_equations_of_a_given_design(
    n, p, exponent, ridge, rng, monkeypatch
):
    Z, noise = rng.normal(size=(n, p)), rng.normal(size=n)

    class GivenDesign:
        def __init__(self, *arguments):
            self.span = Span(1, 4, p)
            self.solver = RidgeSolver(Z, arguments[3] if ridge else 0)

        def draw_noise(self, std):
            return self.reveal(self.solver.solve(std * noise)[None])

        def reveal(self, vectors):
            return self.span.absorb(vectors)

        def scatter(self, coordinates, kept, lost):
            vector = self.span.expand(coordinates)[0]
            return self.reveal((vector - self.solver.solve(Z @ vector) / kept)[None])

    monkeypatch.setattr(matrix_free, "RidgeResolvent" if ridge else "Projector", GivenDesign)
    problem = st.Problem(st.Covariance.power_law(p, exponent), rng.normal(size=p))
    X = Z * np.sqrt(problem.covariance.eigenvalues)
    expected = literal.fit(X, X @ problem.coef + noise, n * ridge)
    error = st.simulate_path(problem, st.Schedule(0, n, ridge), 0, "matrix-free")[0] - expected
    # The residual is below 1e-5, and the system's conditioning may cost a factor of ten.
    assert problem.covariance.squared_norm(error) < 1e-4**2 * problem.risk(expected)


def test_gmres_solves_later_sources_with_what_it_has_learnt(rng):
    matrices = np.eye(60) + rng.normal(size=(3, 60, 60)) * np.array([0, 0.03, 0.05])[:, None, None]
    calls = []

    def operator(vectors):
        calls.append(None)
        return np.matvec(matrices, vectors)

    gmres, source, steps = Gmres(3, 2), rng.normal(size=(3, 60)), []
    for _ in range(3):
        solution = gmres.solve(operator, source)
        assert (
            np.linalg.norm(np.matvec(matrices, solution) - source, axis=1)
            < 1e-5 * np.linalg.norm(source, axis=1)
        ).all()
        source = solution
        steps.append(len(calls) - sum(steps))
    assert max(steps[1:]) < steps[0] / 2
    with pytest.raises(ValueError, match="stalled"):
        Gmres(3, 2).solve(np.zeros_like, source)


def test_fast_normals_are_normal_and_independent(rng):
    values = draw_normals((400_001,), rng)
    assert stats.kstest(values, "norm").pvalue > 1e-3
    # The tolerance allows for 4 standard errors.
    assert abs(np.mean(np.abs(values) > 3.5) / (2 * stats.norm.sf(3.5)) - 1) < 0.3
    first, second = draw_normals((2, 2**15), rng)  # the two halves of each Box-Muller pair
    assert max(abs(np.corrcoef(first**power, second**power)[0, 1]) for power in (1, 2)) < 4 / 2**7.5


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({"n_samples": 5 * 10**8}, "spiked"),
        ({"n_samples": 10**30, "ridge": 0.1, "bulk_signal": 1}, "spiked"),
        (
            {"n_samples": 10**9, "aspect_ratio": 1, "ridge": 0.05, "covariance": "identity"},
            "spiked",
        ),
        ({"n_samples": 10**9, "aspect_ratio": 0.5, "label_noise_std": 1}, "spiked"),
        ({"covariance": "power-law", "n_samples": 100_000}, "matrix-free"),
        ({"covariance": "power-law", "n_samples": 20_000, "ridge": 1e-4}, "matrix-free"),
    ],
)
def test_huge_problems_meet_the_theory(settings, method):
    case = st.make_case(n_rounds=2, **settings)
    result = st.simulate_risk(*case, 4, 0)
    assert result.method == method
    # A trial varies by under 2%.
    assert_allclose(result.mean, st.deterministic_risk(*case).total, rtol=0.04)


def test_a_very_steep_spectrum_keeps_its_accuracy():
    problem, schedule = (
        st.Problem(st.Covariance.diagonal(0.4 ** np.arange(80)), np.ones(80), 0),
        st.Schedule(1, 40),
    )
    fast, direct = (
        st.simulate_risk(problem, schedule, 400, 0, method).risks
        for method in ("triangular", "direct")
    )
    assert stats.ks_2samp(fast, direct).pvalue.min() > 1e-3


@pytest.mark.parametrize(
    ("settings", "methods"),
    [
        ({}, ALL[1:]),
        ({"aspect_ratio": 0.25}, ALL[1:]),
        ({"ridge": 0.1, "real_weight": 0.3}, ALL[1:]),
    ],
)
def test_a_spike_of_1e150_acts_as_any_overwhelming_one(settings, methods):
    def risks(spike, method, seed):
        case = st.make_case(spikes=spike, signal=0.7, n_samples=12, n_rounds=2, **settings)
        return st.simulate_risk(*case, 3000, seed, method).risks

    expected = risks(1e7, "direct", 1)  # within 1e-6 of the limit, and far from any rounding error
    for method in methods:
        assert stats.ks_2samp(risks(1e150, method, 2), expected).pvalue.min() > 1e-3, method


@pytest.mark.parametrize("method", ALL)
def test_a_huge_ridge_leaves_the_direction_of_the_estimate(method):
    def error_rates(ridge, method, seed):
        problem, schedule = st.Problem(SPIKES, COEF), st.Schedule(1, 7, ridge)
        return st.simulate_risk(problem, schedule, 2000, seed, method).error_rates

    expected = error_rates(1e6, "direct", 1)
    assert stats.ks_2samp(error_rates(1e20, method, 2), expected).pvalue.min() > 1e-3


def test_spikes_too_strong_to_rotate_are_refused():
    problem = st.Problem(st.Covariance.spiked(P, [1e150], TILTED[:, :1]), COEF)
    with pytest.raises(ValueError, match="magnitude"):
        st.simulate_risk(problem, st.Schedule(1, 6, covariance=[None, SPIKES]))


@pytest.mark.parametrize(
    ("schedule", "has_mean"),
    [
        (st.Schedule(1, 10), [False, False]),
        (st.Schedule(1, 12), [False, False]),
        (st.Schedule(1, [9, 11]), [True, True]),
        (st.Schedule(1, [13, 11], label_noise_std=1), [True, False]),
        (st.Schedule(1, 11, ridge=0.1), [True, True]),
        (st.Schedule(2, [11, 5, 5], real_weight=[0.5, 1]), [False, False, True]),
    ],
)
def test_risks_with_no_mean_are_marked(schedule, has_mean):
    for chain in (schedule, st.make_chain(schedule, "fresh")):
        result = st.simulate_risk(st.Problem(SPIKES, COEF), chain, 9, 0)
        assert result.has_mean.tolist() == has_mean
        assert_array_equal(result.median, np.sort(result.risks, axis=0)[4])


@pytest.mark.parametrize("method", ALL)
def test_a_seed_gives_one_result_for_any_number_of_workers(method):
    case = st.make_case(n_samples=60, n_rounds=4)
    n_trials = {"spiked": 30_000, "direct": 40}.get(method, 200)
    serial, threaded = (
        st.simulate_risk(*case, n_trials, seed, method, n_jobs=jobs).risks
        for seed, jobs in [(7, 1), (np.int64(7), 2)]
    )
    assert_array_equal(serial, threaded)
    assert len(np.unique(serial[:, 0])) == n_trials


def test_summaries():
    result = st.simulate_risk(
        *st.make_case(n_rounds=3), 50, np.random.Generator(np.random.MT19937(0))
    )
    assert result.risks.shape == (50, 4)
    assert_allclose(result.std, result.risks.std(axis=0, ddof=1))
    assert_allclose(result.standard_error, result.std / 50**0.5)
    assert np.isnan(st.simulate_risk(*st.make_case(), 1).std).all()


@pytest.mark.parametrize("method", ANY)
def test_paths_are_in_the_original_coordinates(method):
    problem = st.Problem(st.Covariance.ar1(P, 0.8), COEF, noise_std=0)
    path = st.simulate_path(problem, st.Schedule(2, [30, 5, 5]), 0, method)
    assert_allclose(path[0], COEF, atol=1e-9)
    assert abs(path[2] @ (path[1] - path[2])) < 1e-4  # a projection, to the solver's tolerance
    assert problem.risk(path)[1] > 1e-3


@pytest.mark.parametrize("rows", ["rademacher", "student-t"])
def test_other_entries_follow_the_theory(rows):
    case = st.make_case(n_samples=100, n_rounds=2)
    result = st.simulate_risk(*case, 200, 0, rows=rows, degrees_of_freedom=8)
    assert result.method == "direct"
    # The tolerance allows for 4 standard errors and finite size.
    assert_allclose(result.mean, st.deterministic_risk(*case).total, rtol=0.1)


def test_rows_of_a_matrix_are_centred_and_not_repeated(rng):
    X = rng.normal(size=(9, 20)) + 5
    problem = st.Problem(st.Covariance.from_data(X), rng.normal(size=20), noise_std=0)
    assert_allclose(st.simulate_risk(problem, st.Schedule(1, 8), 5, 0, rows=X).risks, 0, atol=1e-18)


@pytest.mark.parametrize(
    "settings", [{}, {"ridge": [0.1, 0.5, 0]}, {"real_weight": 0.3, "label_noise_std": 0.5}]
)
def test_criteria_estimate_the_risk(settings):
    case = st.make_case(n_samples=80, n_rounds=2, **settings)
    result = st.simulate_igcv(*case, 300, 0)
    assert_allclose(result.risks.mean(axis=0), st.deterministic_risk(*case).total, rtol=0.1)
    for estimates in (result.igcv, result.loo):
        gaps = estimates - result.risks
        # Sampling error, plus O(1 / n) for fitting one row fewer.
        assert (np.abs(gaps.mean(axis=0)) < 4 * gaps.std(axis=0) / 300**0.5 + 2 / 80).all()
