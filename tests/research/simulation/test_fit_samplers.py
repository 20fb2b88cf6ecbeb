import tracemalloc

import literal
import numpy as np
import pytest
import random_fits
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import selftrain as st
from selftrain.research.simulation import explicit, triangular

SEEDED = settings(max_examples=15, derandomize=True, deadline=None, database=None)


def assert_literal_law(problem, fits, methods, n_trials=500):
    def features(risks):
        # Differences see what fits share, and rounding hides exact zeros.
        return np.hstack([risks, np.diff(risks)]).round(4)

    expected = features(
        problem.risk(literal.estimates_of_fits(problem, fits, n_trials, np.random.default_rng(1)))
    )
    for method in methods:
        result = st.simulate_risk(problem, fits, n_trials, 2, method)
        assert result.method == method
        # About 400 comparisons in all, so chance alone would fail one seed in 250.
        assert (
            stats.ks_2samp(features(result.risks), expected, method="asymp").pvalue.min() > 1e-5
        ), method


@SEEDED
@given(random_fits.recipes())
def test_any_fits_have_the_literal_law(recipe):
    assert_literal_law(*random_fits.build(recipe), ["triangular", "direct"])


@SEEDED
@given(random_fits.recipes(plain=True))
def test_matrix_free_fits_have_the_literal_law(recipe):
    assert_literal_law(*random_fits.build(recipe), ["matrix-free"])


@settings(SEEDED, max_examples=10)
@given(random_fits.recipes(extras=True))
def test_sums_starts_weights_and_times_have_the_literal_law(recipe):
    assert_literal_law(*random_fits.build(recipe), ["triangular", "direct"], n_trials=300)


@settings(SEEDED, max_examples=4)
@given(random_fits.recipes(plain=True, extras=True))
def test_so_they_do_in_the_matrix_free_sampler(recipe):
    assert_literal_law(*random_fits.build(recipe), ["matrix-free"], n_trials=100)


def test_error_rates_on_a_matrix_count_its_own_rows(rng):
    X = rng.exponential(size=(30, 4)) ** 3
    problem, fit = (
        st.Problem(st.Covariance.from_data(X), [1, -1, 0, 1]),
        st.Fit(st.Rows(3).labelled()),
    )
    centred = X - X.mean(axis=0)
    for seed in range(5):
        (estimate,) = st.simulate_path(problem, fit, seed, rows=X)
        wrong = np.sign(centred @ estimate) != np.sign(centred @ problem.coef)
        assert st.simulate_risk(problem, fit, 1, seed, rows=X).error_rates[0, 0] == wrong.mean()


def test_like_sets_of_rows_share_nothing(rng):
    problem, first, second = (
        st.Problem(st.Covariance.power_law(9, 1), rng.normal(size=9)),
        st.Rows(5),
        st.Rows(5),
    )
    fits = [st.Fit(first.labelled(), ridge=0.1)]
    for rows in (second, first, second):
        fits.append(st.Fit(rows.labelled(fits[-1]), ridge=0.1))
    assert_literal_law(problem, fits, ["matrix-free", "triangular"])


def test_covariances_with_other_eigenvectors_have_the_literal_law(rng):
    problem = st.Problem(st.Covariance.ar1(9, 0.8), rng.normal(size=9), 0.5)
    rows = st.Rows(6, st.Covariance.from_data(rng.normal(size=(5, 9))))
    teacher = st.Fit(st.Rows(5).labelled(), ridge=0.1)
    fits = [teacher, st.Fit(rows.labelled(teacher, 0.3)), st.Fit(rows.labelled(teacher), ridge=0.2)]
    assert_literal_law(problem, fits, ["matrix-free"])
    fits.append(st.Fit(*teacher.batches, rows.labelled(), ridge=np.arange(9) / 9))
    assert_literal_law(problem, fits, ["triangular", "direct"])


@pytest.mark.parametrize(
    "n_ridges", [2, 16], ids=["few ridges", "enough for an eigendecomposition"]
)
@pytest.mark.parametrize("n", [5, 20])
@pytest.mark.parametrize("method", ["triangular", "direct", "matrix-free"])
def test_fits_on_the_same_rows_obey_the_resolvent_identity(method, n, n_ridges, rng):
    problem, rows = st.Problem(st.Covariance.ar1(9, 0.5), rng.normal(size=9)), st.Rows(n)
    real = rows.labelled()
    fits = [st.Fit(real, ridge=ridge) for ridge in np.linspace(0.1, 0.4, n_ridges)]
    weak, *_, strong, twice = st.simulate_path(
        problem, [*fits, st.Fit(rows.labelled(fits[0]), ridge=0.4)], 0, method
    )
    # The tolerance allows for the matrix-free solver's tolerance.
    assert_allclose(twice, (0.4 * strong - 0.1 * weak) / 0.3, atol=1e-4)


@pytest.mark.parametrize(
    ("chain", "n_draws", "n_factors"), [("same-rows", 1, 1), ("accumulating", 6, 6)]
)
def test_rows_are_drawn_and_factorised_once(chain, n_draws, n_factors, monkeypatch):
    calls = []
    for module, name in [(triangular, "draw_triangular"), (explicit, "cholesky_solver")]:
        original = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *given, f=original: calls.append(f.__name__) or f(*given)
        )
    st.simulate_risk(
        *st.make_case(n_samples=10, n_rounds=5, ridge=0.1, chain=chain), 1, 0, "triangular"
    )
    assert (calls.count("draw_triangular"), calls.count("cholesky_solver")) == (n_draws, n_factors)


def test_a_long_chain_keeps_only_what_it_needs():
    problem, schedule = st.make_case(n_samples=40, n_features=2000, n_rounds=1100, real_weight=0.5)
    last = st.make_chain(schedule, "fresh")[-1:]
    st.simulate_risk(problem, st.Fit(st.Rows(40).labelled()), 1, 0)  # imports
    tracemalloc.start()
    st.simulate_risk(problem, last, 1, 0, "triangular")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 40 * 2000 * 1100 / 10  # a tenth of all the rows


def test_large_fits_on_the_same_rows_meet_the_theory():
    case = st.make_case(
        covariance="power-law",
        n_samples=20_000,
        n_rounds=2,
        ridge=1e-4,
        real_weight=-0.5,
        chain="same-rows",
    )
    result = st.simulate_risk(*case, 2, 0)
    assert result.method == "matrix-free"
    # A trial varies by about 2.5%.
    assert_allclose(result.mean, st.deterministic_risk(*case).total, rtol=0.07)


def test_a_steep_spectrum_keeps_its_accuracy_with_several_batches():
    problem = st.Problem(st.Covariance.diagonal(0.2 ** np.arange(30)), np.ones(30), noise_std=0)
    assert_literal_law(
        problem, st.make_chain(st.Schedule(1, 10, label_noise_std=1), "keep-real"), ["triangular"]
    )


@pytest.mark.parametrize("rows", ["rademacher", "student-t"])
def test_other_entries_follow_the_theory(rows):
    case = st.make_case(n_samples=60, n_rounds=2, ridge=0.1, chain="accumulating")
    result = st.simulate_risk(*case, 100, 0, rows=rows, degrees_of_freedom=8)
    assert result.method == "direct"
    # The tolerance allows for 4 standard errors and finite size.
    assert_allclose(result.mean, st.deterministic_risk(*case).total, rtol=0.12)


@pytest.mark.parametrize("method", ["triangular", "direct", "matrix-free"])
def test_a_seed_gives_one_result_for_any_number_of_workers(method):
    case = st.make_case(n_samples=60, n_rounds=2, ridge=0.1, chain="same-rows")
    serial, threaded = (
        st.simulate_risk(*case, 300, 7, method, n_jobs=jobs).risks for jobs in (1, 2)
    )
    assert_array_equal(serial, threaded)
    assert len(np.unique(serial[:, 0])) == 300


@pytest.mark.parametrize(
    ("settings", "method", "message"),
    [
        ({"n_samples": 10**7}, "auto", "GiB of memory"),
        ({"spikes": 1e150}, "auto", "magnitude"),
        ({}, "matrix-free", "one set of rows"),
        ({}, "spiked", "needs a Schedule"),
    ],
)
def test_what_cannot_be_simulated_is_refused(settings, method, message):
    with pytest.raises(ValueError, match=message):
        st.simulate_risk(*st.make_case(n_rounds=1, chain="keep-real", **settings), method=method)
