import literal
import numpy as np
import pytest
from numpy.testing import assert_allclose

from selftrain.numerics.ridge import RidgeSolver


@pytest.mark.parametrize("roughly", [False, True])
@pytest.mark.parametrize("penalty", [0, 0.1, 1e14])
@pytest.mark.parametrize("smallest", [1, 1e-2, 2e-4, 1e-7])
@pytest.mark.parametrize("shape", [(20, 30), (30, 20)], ids=["wide", "tall"])
def test_a_refit_is_the_fit_to_the_teachers_labels(shape, smallest, penalty, roughly, rng):
    left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    X, teachers = left * np.geomspace(1, smallest, 20) @ right, rng.normal(size=(shape[1], 3))
    expected = literal.fit(X, (X @ teachers).T, penalty).T
    refitted = RidgeSolver(X, penalty).refit(teachers, roughly=roughly)
    promised = 1e-5 if roughly else 1e-6
    assert_allclose(refitted, expected, rtol=0, atol=promised * np.abs(expected).max())
