import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import selftrain as st

PRINTED = 5.1e-5  # the known values have four decimals


@pytest.mark.parametrize(
    ("ratio", "first", "least", "best"),
    [(1.5, 2.0288, 0.6229, 5), (2, 1.0740, 0.6160, 2), (2.5, 0.8002, 0.6381, 1)],
)
def test_known_spiked_values(ratio, first, least, best):
    curve = st.spiked_risk([25], [1], ratio, 20)
    assert_allclose([curve.total[0], curve.total.min()], [first, least], atol=PRINTED)
    assert curve.best_round == best


def test_long_runs_do_not_overflow():
    total = st.spiked_risk([25], [1], 2, 5000).total
    assert_allclose(total[[108, 5000]], [24.3093, 25], atol=PRINTED)


def test_at_and_below_the_interpolation_threshold():
    assert_allclose(st.spiked_risk([25], [1], 0.5, 4).total, 1)
    assert_array_equal(st.spiked_risk([25], [1], 1, 2).total, np.inf)
    assert_array_equal(st.spiked_risk([25], [1], 1, 2, noise_std=0).total, 0)
    problem = st.Problem(st.Covariance.power_law(20, 1), np.ones(20))
    total = st.deterministic_risk(problem, st.Schedule(2, [10, 20, 50])).total
    assert_allclose(total, total[0])
    recovered = st.deterministic_risk(problem, st.Schedule(1, [20, 40], real_weight=1)).total
    assert_allclose(recovered, [np.inf, 1])


def test_infinite_variance_counts_only_where_it_is_tested():
    problem = st.Problem(st.Covariance.diagonal([1, 1, 0, 0]), [1, 1, 0, 0])
    schedule = st.Schedule(
        1, [2, 50], real_weight=0.5, covariance=[st.Covariance.diagonal([0, 0, 1, 1]), None]
    )
    assert_allclose(st.deterministic_risk(problem, schedule).total, [2, 0.5 + 0.25 * 2 / 48])


def test_several_spikes_match_the_closed_form():
    s, r, tau, noise = np.array([40, 6, 2.0]), np.array([1, -2, 0.5]), 1.5, 0.7
    curve = st.spiked_risk(s, r, 1 + tau, 9, noise)
    survival = (s / (s + tau)) ** np.arange(1, 11)[:, None]
    injected = survival**2 @ (tau * r**2 / s)
    stochastic = [noise**2 / tau + injected[0]]
    for amount in injected[1:]:
        stochastic.append(stochastic[-1] / (1 + tau) + amount)
    assert_allclose(curve.systematic, (1 - survival) ** 2 @ (s * r**2))
    assert_allclose(curve.stochastic, stochastic)
    assert_allclose(curve.survival[:, :3], survival)
    assert_allclose(curve.suppression[:, 3], 1 - (1 + tau) ** -np.arange(1.0, 11))
    assert_allclose(curve.effective_ridge, tau)
    assert_allclose(curve.effective_noise[0], stochastic[0] * (1 + tau) ** 2)


def test_known_power_law_values_with_ridge():
    curve = st.deterministic_risk(
        *st.make_case(covariance="power-law", n_samples=200, n_rounds=2, ridge=0.05)
    )
    assert_allclose(curve.total, [0.2021, 0.3808, 0.6128], atol=PRINTED)


def test_known_model_collapse():
    problem = st.Problem(st.Covariance.diagonal(np.ones(10)), np.ones(10))
    assert_allclose(
        st.deterministic_risk(problem, st.Schedule(4, 30, label_noise_std=1)).total,
        [0.5, 1, 1.5, 2, 2.5],
    )


@pytest.mark.parametrize("seed", range(20))
def test_units_zero_eigenvalues_and_rotations_change_nothing(seed):
    rng = np.random.default_rng(seed)
    variances, coef = rng.lognormal(0, 2, 12), rng.normal(size=12)
    sizes, ridge = rng.choice([3, 7, 11, 13, 30], 4), rng.choice([0, 0.1])

    def total(covariance, coef, unit=1):
        return st.deterministic_risk(
            st.Problem(covariance, coef), st.Schedule(3, sizes, ridge * unit)
        ).total

    expected = total(st.Covariance.diagonal(variances), coef)
    assert_allclose(total(st.Covariance.diagonal(variances * 1e-10), coef * 1e5, 1e-10), expected)
    padded, rotation = np.append(np.zeros(3), variances), np.linalg.qr(rng.normal(size=(15, 15))).Q
    assert_allclose(total(st.Covariance.diagonal(padded), np.append(np.ones(3), coef)), expected)
    dense = st.Covariance.dense(rotation * padded @ rotation.T)
    assert_allclose(total(dense, rotation[:, 3:] @ coef), expected)


@pytest.mark.parametrize("ridge", [0, 1e-30, 1e-3, 1e6])
def test_effective_ridge_solves_its_equation_on_a_very_steep_spectrum(ridge):
    variances = 0.5 ** np.arange(200)
    problem = st.Problem(st.Covariance.diagonal(variances), np.ones(200))
    tau = st.deterministic_risk(problem, st.Schedule(0, 150, ridge)).effective_ridge[0]
    assert_allclose(np.sum(variances / (variances + tau)) + 150 * ridge / tau, 150, rtol=1e-12)


def test_low_rank_shift_matches_the_same_matrices_given_densely(rng):
    p, coef = 12, rng.normal(size=12)
    spiked = [
        st.Covariance.spiked(p, [9, 4], np.linalg.qr(rng.normal(size=(p, 2))).Q) for _ in range(3)
    ]
    curves = [
        st.deterministic_risk(
            st.Problem(test, coef), st.Schedule(2, 6, 0.1, 0.2, 0.3, [None, *trains])
        )
        for test, *trains in (
            spiked,
            [st.Covariance.dense(each.multiply(np.eye(p))) for each in spiked],
        )
    ]
    assert_allclose(curves[0].total, curves[1].total)
    assert_allclose(curves[0].survival[:, :2], curves[1].survival[:, :2])


@pytest.mark.parametrize("ridge", [0, 0.02])
@pytest.mark.parametrize(
    "option", ["plain", "label noise", "real labels", "commuting shift", "rotated shift"]
)
def test_theory_meets_explicit_designs(option, ridge, rng):
    p, n = 240, 120
    test = st.Covariance.power_law(p, 0.5)
    settings = {
        "plain": {},
        "label noise": {"label_noise_std": 0.7},
        "real labels": {"real_weight": 0.4},
        "commuting shift": {
            "covariance": [None, st.Covariance.power_law(p, 1), st.Covariance.spiked(p, [9])]
        },
        "rotated shift": {
            "covariance": [st.Covariance.ar1(p, 0.6), None, st.Covariance.ar1(p, -0.3)]
        },
    }[option]
    case = (
        st.Problem(test, rng.normal(size=p) / np.arange(1, p + 1)),
        st.Schedule(2, n, ridge, **settings),
    )
    simulated = st.simulate_risk(*case, 300, rng, "direct")
    # Standard errors are about 1%, and the finite-size gap about 1 / (p - n), another 1%.
    assert_allclose(simulated.mean, st.deterministic_risk(*case).total, rtol=0.05)


def test_survival_is_the_mean_of_the_literal_fit(rng):
    variances, n = np.geomspace(10, 0.1, 60), 30
    X = rng.normal(size=(1000, n, 60)) * np.sqrt(variances)
    shares = np.einsum("tij,tji->ti", np.linalg.pinv(X), X).mean(axis=0)
    curve = st.deterministic_risk(
        st.Problem(st.Covariance.diagonal(variances), np.ones(60)), st.Schedule(0, n)
    )
    # The tolerance allows for standard error 0.002, finite size 0.005.
    assert_allclose(curve.survival[0], shares, atol=0.015)


@pytest.mark.parametrize(
    ("settings", "gap"),
    [
        ({"spikes": 1000, "n_samples": 50, "n_features": 2000}, 0.0575),
        ({"spikes": 1000, "n_samples": 500, "n_features": 20_000}, 0.0053),
    ],
)
def test_the_finite_size_gap_falls_as_one_over_n(settings, gap):
    case = st.make_case(n_rounds=0, **settings)
    simulated, theory = st.simulate_risk(*case, 400_000, 0), st.deterministic_risk(*case).total
    assert_allclose(
        simulated.mean / theory - 1, gap, atol=4 * (simulated.standard_error / theory)[0]
    )
