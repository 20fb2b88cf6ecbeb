"""Where an error comes from, and the levels that it is divided by."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from selftrain.learning.judging.causes import (
    explain_residuals,
    find_dominant_rows,
    find_weak_levels,
)
from selftrain.learning.judging.covariates import find_levels, within_levels
from selftrain.learning.judging.measures import measure


def test_the_column_that_explains_most_is_named(rng):
    batch, age = rng.integers(0, 4, 200), rng.normal(size=200)
    residuals = np.array([0, 3, -3, 0])[batch] + 1.5 * age + rng.normal(size=200)
    names = pd.Categorical(np.arange(200).astype(str))
    unused = pd.DataFrame({"name": names, "empty": np.nan, "age": age, "batch": batch})
    left = pd.Series(residuals).groupby(batch).transform(lambda own: own - own.mean())
    adjusted = 1 - np.sum(left**2) / 196 / residuals.var(ddof=1)
    assert explain_residuals(residuals, unused, 200) == ("batch", pytest.approx(adjusted))
    assert explain_residuals(residuals, unused.drop(columns="batch"), 200).column == "age"


@pytest.mark.parametrize("n_copies", [1, 6])
def test_unrelated_columns_are_seldom_named(n_copies, rng):
    rows, n_named = np.repeat(np.arange(20), n_copies), 0
    for _ in range(60):
        unused = pd.DataFrame(rng.lognormal(0, 2, (20, 4))).assign(batch=rng.integers(0, 4, 20))
        n_named += bool(explain_residuals(rng.lognormal(0, 2, 20)[rows], unused.take(rows), 20))
    assert n_named <= 2  # 0.3 are expected.


def test_levels_are_weak_if_much_worse_or_thin(rng):
    sizes = {"a": 100, "b": 100, "c": 100, "noisy": 40, "thin": 4}
    errors = {name: rng.normal(size=n) * (4 if name == "noisy" else 1) for name, n in sizes.items()}
    errors["all"] = np.concatenate(list(errors.values()))
    found = {name: measure(0 * own, own, np.arange(len(own))) for name, own in errors.items()}
    overall = found.pop("all")
    assert find_weak_levels(found, overall) == ["noisy", "thin"]


def test_only_rows_far_from_the_rest_are_dominant(rng):
    residuals = rng.normal(size=100)
    assert not len(find_dominant_rows(residuals))
    residuals[[7, 3]] = 20, -15
    assert find_dominant_rows(residuals).tolist() == [7, 3]


def test_within_levels_is_the_residual_of_least_squares(rng):
    site = pd.Categorical(rng.choice(["North", "north", "South", None], 50))
    frame = pd.DataFrame(
        {"site": site, "plate": rng.integers(1, 4, 50) * 1.0, "age": rng.random(50)}
    )
    levels, values = find_levels(frame, ["plate"]), rng.normal(size=50)
    assert sorted(levels["site"].keys) == ["(gap)", "north", "south"]
    coded = pd.DataFrame({"site": frame["site"].str.lower(), "plate": frame["plate"].astype(str)})
    design = pd.get_dummies(coded, dummy_na=True).assign(age=frame["age"]).to_numpy(float)
    expected = values - design @ np.linalg.pinv(design) @ values
    assert_allclose(within_levels(frame, levels)(values), expected, atol=1e-10)
