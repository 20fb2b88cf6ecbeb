import literal
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import selftrain as st

P = 9
COEF = np.linspace(1, -0.5, P)
SPIKES = st.Covariance.spiked(P, [12])
TILTED = st.Covariance.spiked(P, [5], np.ones(P) / 3)
ANY = ("direct", "triangular", "matrix-free")
ALL = (*ANY, "spiked")
CASES = {
    "wide": (SPIKES, st.Schedule(2, [5, 4, 6], hard_labels=True), ALL),
    "by round, mixed and with ridge": (
        st.Covariance.diagonal([90, *[7] * 8]),
        st.Schedule(
            3, [5, 14, 6, 9], [0.3, 2, 0, 40], [0, 0.5, 3], [0, 0.4, -1], None, [1, 1, 0, 1]
        ),
        ALL,
    ),
    "least squares": (SPIKES, st.Schedule(2, [20, 12, 9], hard_labels=True), ALL),
    "other eigenvectors": (
        SPIKES,
        st.Schedule(2, [5, 5, 13], covariance=[None, TILTED, TILTED], hard_labels=True),
        ALL,
    ),
    "steep, with zeros and one row": (
        st.Covariance.diagonal([0.01, 0, 5, 2, 0, 0.1, 30, 1, 0]),
        st.Schedule(3, [4, 1, 10, 8], [0, 0, 0, 0.1], hard_labels=True),
        ANY,
    ),
    "rank one": (st.Covariance.diagonal(np.eye(P)[0]), st.Schedule(1, [3, 1], hard_labels=1), ANY),
}


def features(risks, error_rates):
    # Rounding hides the difference between an exact 0 and a computed one.
    return np.hstack([risks, np.diff(risks), error_rates]).round(5)


@pytest.mark.parametrize(("covariance", "schedule", "methods"), CASES.values(), ids=CASES)
def test_hard_labels_have_the_literal_law(covariance, schedule, methods):
    problem = st.Problem(covariance, COEF, 0.8)
    estimates = literal.estimates_of_rounds(problem, schedule, 5000, np.random.default_rng(1))
    expected = features(problem.risk(estimates), literal.error_rates(problem, estimates))
    for method in methods:
        result = st.simulate_risk(problem, schedule, 800 if method == "direct" else 5000, 2, method)
        drawn = features(result.risks, result.error_rates)
        # About 200 comparisons in all, so chance alone would fail one seed in fifty.
        assert stats.ks_2samp(drawn, expected, method="asymp").pvalue.min() > 1e-4, method


@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize("n", [5, 20])
def test_the_sign_of_zero_is_zero(method, n):
    problem = st.Problem(SPIKES, np.zeros(P), noise_std=0)
    result = st.simulate_risk(problem, st.Schedule(1, n, hard_labels=True), 3, 0, method)
    assert_array_equal(result.risks, 0)
    assert np.isnan(result.error_rates).all()


@pytest.mark.parametrize("hard_labels", [True, [True, False, False]])
def test_error_rates_meet_the_theory(hard_labels):
    problem = st.Problem.spiked(20_000, [25], [1], noise_std=2.5)
    schedule = st.Schedule(2, 10_000, hard_labels=hard_labels)
    result = st.simulate_risk(problem, schedule, 40, 0)
    theory = st.deterministic_risk(problem, schedule)
    assert result.method == "spiked"
    # A trial varies by about 1%.
    assert_allclose(result.error_rates.mean(axis=0), theory.error_rate, rtol=0.01)
    assert_allclose(result.mean, theory.total, rtol=0.01)


@pytest.mark.parametrize("method", ALL[1:])
def test_a_spike_of_1e150_acts_as_any_overwhelming_one_around_a_hard_round(method):
    def error_rates(spike, method, seed):
        schedule = st.Schedule(2, 5, hard_labels=[False, True, False])
        problem = st.Problem.spiked(P, [spike], [0.7])
        return st.simulate_risk(problem, schedule, 1000, seed, method).error_rates[:, 1:]

    expected = error_rates(1e7, "direct", 1)
    assert stats.ks_2samp(error_rates(1e150, method, 2), expected).pvalue.min() > 1e-3


def test_bounded_labels_restore_a_mean_except_at_the_threshold():
    schedule = st.Schedule(2, [9, 5, 10], hard_labels=[False, True, True])
    result = st.simulate_risk(st.Problem(SPIKES, COEF), schedule, 2, 0)
    assert result.has_mean.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda hard: st.make_chain(hard, "same-rows"), "no chain"),
        (lambda hard: st.simulate_igcv(st.Problem(SPIKES, COEF), hard), "linear"),
        (lambda hard: st.Schedule(2, 5, hard_labels=[True, False]), "n_rounds \\+ 1 = 3"),
        (lambda hard: st.Schedule(2, 5, hard_labels="no"), "True or False"),
        (lambda hard: st.Schedule(2, 5, hard_labels=0.5), "True or False"),
    ],
)
def test_what_cannot_take_hard_labels_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(st.Schedule(1, 5, hard_labels=True))
