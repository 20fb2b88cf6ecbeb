import tracemalloc
from dataclasses import replace

import literal
import numpy as np
import pytest
from numpy.testing import assert_allclose

import selftrain as st


def matrix_of(covariance):
    return covariance.multiply(np.eye(covariance.n_features))


@pytest.mark.parametrize("p", [1, 2, 7, 40])
@pytest.mark.parametrize("correlation", [-0.9, 0, 0.3, 0.999])
def test_ar1_is_the_toeplitz_matrix(p, correlation):
    index = np.arange(p)
    expected = correlation ** np.abs(index[:, None] - index)
    assert_allclose(matrix_of(st.Covariance.ar1(p, correlation)), expected, atol=1e-10)  # rounding


@pytest.mark.parametrize("k", [1, 3, 6])
def test_spikes_lie_along_their_directions(k, rng):
    directions, spikes = np.linalg.qr(rng.normal(size=(6, k))).Q, rng.uniform(0.5, 30, k)
    expected = np.eye(6) + directions * (spikes - 1) @ directions.T
    assert_allclose(matrix_of(st.Covariance.spiked(6, spikes, directions)), expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(5, 12), (30, 4)], ids=["wide", "tall"])
def test_data_and_dense_covariances_have_the_right_matrix_and_rank(shape, rng):
    X = rng.normal(size=shape) + 100
    expected = np.cov(X.T, ddof=0)
    for covariance in (st.Covariance.from_data(X), st.Covariance.dense(expected)):
        assert_allclose(matrix_of(covariance), expected, atol=1e-12)
        assert covariance.rank == min(shape[0] - 1, shape[1])


@pytest.mark.parametrize("change", [lambda X: X + 1e5, lambda X: X.astype(np.float32)])
def test_rounding_in_data_adds_no_rank(change, rng):
    X = change(rng.normal(size=(200, 5)) @ rng.normal(size=(5, 40)))
    problem, schedule = st.Problem(st.Covariance.from_data(X), np.ones(40)), st.Schedule(0, 30)
    assert problem.covariance.rank == 5
    assert_allclose(
        st.simulate_risk(problem, schedule, 200, 0, rows=X).mean, 5 / 25, rtol=0.25
    )  # 4 standard errors


def test_samples_have_the_covariance(rng):
    covariance = st.Covariance.ar1(4, 0.6)
    X = covariance.sample(20_000, rng)
    assert_allclose(X.T @ X / len(X), matrix_of(covariance), atol=0.04)  # 4 x sqrt(2 / 20,000)


@pytest.mark.parametrize(
    "build",
    [
        lambda p: st.Covariance.power_law(p, 1),
        lambda p: st.Covariance.ar1(p, 0.5),
        lambda p: st.Covariance.spiked(p, [9], np.full(p, p**-0.5)),
        lambda p: st.Covariance.from_data(np.sin(np.arange(4.0 * p)).reshape(4, p)),
    ],
)
def test_structured_covariances_allocate_no_square_matrix(build):
    p = 20_000
    tracemalloc.start()
    case = st.Problem(build(p), np.ones(p)), st.Schedule(1, 2)
    st.deterministic_risk(*case)
    st.simulate_risk(*case, 2, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * p * p / 50


@pytest.mark.parametrize("shape", [(150, 200), (200, 129)], ids=["wide", "tall"])
def test_many_targets_are_fitted_as_each_alone(shape, rng):
    X, y = rng.normal(size=shape), rng.normal(size=(shape[0], 3))
    expected = np.column_stack([literal.fit(X, column, len(X) * 0.01) for column in y.T])
    assert_allclose(st.ridge_fit(X, y, 0.01), expected, atol=1e-12)  # rounding


def test_a_problem_can_be_replaced_field_by_field():
    huge = replace(st.Problem.spiked(10**12, [25], [3]), noise_std=2)
    assert (huge.noise_std, huge.n_features, huge.leading_coef.tolist()) == (2, 10**12, [3])
    small = replace(
        st.Problem.spiked(2, [25], [3], 0.5), coef=[1, 2], covariance=st.Covariance.diagonal([4, 9])
    )
    assert (small.noise_std, small.risk([0, 0])) == (0.5, 4 + 36)


IDENTITY = st.Covariance.diagonal([1, 1])
SMALL = st.Problem(IDENTITY, [1, 0])


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: st.Schedule(2, 10, ridge=-1), "ridge"),
        (lambda: st.Schedule(2, 10, ridge=np.nan), "ridge"),
        (lambda: st.Schedule(2, [10, 10]), "n_samples"),
        (lambda: st.Schedule(2, 2.5), "n_samples"),
        (lambda: st.Schedule(-1, 10), "n_rounds"),
        (lambda: st.Schedule(10**12, 10), "n_rounds"),
        (lambda: st.Schedule(1, 10, real_weight=np.inf), "real_weight"),
        (lambda: st.Schedule(3, 10, real_weight=[0.5, 0.5]), "n_rounds = 3"),
        (lambda: st.Schedule(1, 1e300), "n_samples"),
        (lambda: st.Problem(IDENTITY), "coef"),
        (
            lambda: st.deterministic_risk(SMALL, st.Schedule(900, 5, real_weight=9)),
            "floating point",
        ),
        (lambda: st.simulate_risk(SMALL, st.Schedule(900, 5, real_weight=9)), "floating point"),
        (lambda: st.Schedule(1, 10, label_noise_std=-1), "label_noise_std"),
        (lambda: st.Schedule(1, 10, covariance=np.eye(2)), "covariance"),
        (
            lambda: st.Schedule(1, 10, covariance=st.Covariance.ar1(3, 0)).rounds(SMALL),
            "covariance",
        ),
        (lambda: st.Covariance.diagonal([1, -1]), "variances"),
        (lambda: st.Covariance.diagonal([1, np.inf]), "variances"),
        (lambda: st.Covariance.diagonal([]), "variances"),
        (lambda: st.Covariance.dense([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: st.Covariance.dense([[1, 2], [2, 1]]), "semi-definite"),
        (lambda: st.Covariance.spiked(2, [3, 2], [[1, 1], [0, 1]]), "directions"),
        (lambda: st.Covariance.ar1(5, 1), "correlation"),
        (lambda: st.Problem(IDENTITY, [1, 2, 3]), "coef"),
        (lambda: st.Problem(IDENTITY, [1, 2], np.nan), "noise_std"),
        (lambda: st.Problem.spiked(9, [5, 3], [1]), "signal"),
        (lambda: st.spiked_risk([5], [1], -2, 3), "aspect_ratio"),
        (lambda: st.simulate_risk(SMALL, st.Schedule(1, 5), 0), "n_trials"),
        (lambda: st.simulate_risk(SMALL, st.Schedule(1, 5), rng=-1), "rng"),
        (lambda: st.simulate_risk(SMALL, st.Schedule(1, 5), method="fast"), "method"),
        (lambda: st.simulate_risk(SMALL, st.Schedule(1, 5, 0.1), method="spiked"), "k spikes"),
        (
            lambda: st.simulate_risk(SMALL, st.Schedule(1, 5), method="spiked", rows="rademacher"),
            "Gaussian",
        ),
        (lambda: st.simulate_risk(SMALL, st.Schedule(1, 5), rows=np.eye(2)), "rows"),
        (
            lambda: st.simulate_risk(
                *st.make_case(covariance="power-law", exponent=12), method="direct"
            ),
            "magnitude",
        ),
        (lambda: st.ridge_fit([[1, 2]], [1, 2], 0), "X and y"),
        (lambda: st.ridge_fit([[1, 2]], [1], -1), "ridge"),
    ],
)
def test_bad_input_is_named(call, name):
    with pytest.raises(ValueError, match=name):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: st.Covariance.power_law(10**14, 1),
        lambda: st.simulate_risk(
            st.Problem.spiked(10**9, [25], [1]), st.Schedule(1, 10**8), method="direct"
        ),
        lambda: st.simulate_risk(
            st.Problem.spiked(10**30, [25], [1]), st.Schedule(1, 10**30, 1e-40)
        ),
        lambda: st.simulate_igcv(st.Problem.spiked(10**9, [25], [1]), st.Schedule(1, 10**8)),
        lambda: st.simulate_risk(SMALL, st.Schedule(1, 5), 10**14),
    ],
)
def test_work_that_cannot_fit_is_refused(call):
    with pytest.raises(ValueError, match="GiB of memory"):
        call()
