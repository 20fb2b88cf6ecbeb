import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selftrain as st
from selftrain.learning.fitting.members import Member
from selftrain.learning.judging.importances import mean_slopes
from selftrain.learning.kernels import Comparison
from selftrain.learning.views.view import RAW


@pytest.mark.parametrize("estimator", [st.FewLabelRegressor, st.SelfTrainingRegressorCV])
def test_importances_are_shares_of_the_variance_whatever_the_units(estimator, rng):
    X = pd.DataFrame(rng.normal(size=(300, 5))).assign(site=np.arange(300) % 2)
    y = 2 * X[0] - X[3] + 2 * X["site"] + 0.1 * rng.normal(size=300)
    model = estimator(covariates=["site"]).fit(X * [1, 1, 1, 500, 1, 1], y)
    # A spread from 128 rows is known to about 10%.
    assert_allclose(model.feature_importances_, np.array([4, 0, 0, 1, 0, 1]) / 6, atol=0.08)


def test_a_kernels_slopes_are_its_finite_differences(rng):
    X, coef = rng.normal(size=(12, 3)), rng.normal(size=12)
    member = Member("", RAW, "local", 2.0, False, None, coef, coef[:0], 0.0, 1.0)

    def mean_value(step):
        moved = Comparison((X + step) @ X.T, np.vecdot(X + step, X + step), np.vecdot(X, X))
        return (moved.gram("local", 2.0) @ coef).mean()

    expected = [(mean_value(step) - mean_value(-step)) / 2e-4 for step in 1e-4 * np.eye(3)]
    assert_allclose(mean_slopes(member, X, Comparison.among(X @ X.T)), expected, atol=1e-6)
