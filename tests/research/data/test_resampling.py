from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_rows import gaussian_kernel, inner_product, literal_trial, uneven

import selftrain as st
from selftrain.research.simulation.trials import spawn_generators


def repeated(data):
    rows = np.arange(len(data.X)) // 3
    return replace(data, X=data.X[rows])


def with_dependent_rows(kernel):
    """Half of the rows lie in one plane, so most draws have less rank than rows."""
    data = uneven(60, 50)
    X = data.X.copy()
    X[:30] = X[:30, :2] @ X[-2:]
    return replace(data, X=X, kernel=kernel)


@pytest.mark.parametrize("ridge", [0, 0.05])
@pytest.mark.parametrize(
    "data",
    [
        uneven(60, 90),
        uneven(60, 6),
        uneven(60, 40, rank=7),
        uneven(60, 8, gaussian_kernel),
        uneven(60, 6, inner_product),
        repeated(uneven(60, 90)),
        repeated(uneven(60, 4)),
        with_dependent_rows(None),
        with_dependent_rows(inner_product),
    ],
    ids=repr,
)
def test_each_trial_equals_a_literal_run(data, ridge):
    schedule = st.Schedule(3, [20, 12, 25, 20], ridge, [0.3, 0, 0.5], [0, 0.4, 1.5])
    (rng,) = spawn_generators(5, 1)
    expected = [literal_trial(data, schedule, rng) for _ in range(3)]
    assert_allclose(st.simulate_risk(data, schedule, 3, rng=5).risks, expected, rtol=1e-6)


def test_a_seed_gives_the_same_distinct_trials_on_any_number_of_workers():
    data, schedule = uneven(60, 30), st.Schedule(1, 20, 0.1)
    result = st.simulate_risk(data, schedule, 37, 1, n_jobs=1)
    assert_array_equal(st.simulate_risk(data, schedule, 37, 1, n_jobs=2).risks, result.risks)
    assert len(np.unique(result.risks)) == 37 * 2
