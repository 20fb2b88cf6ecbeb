"""The tests that `evaluate` puts a promise to."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from selftrain.learning.judging import promises
from selftrain.learning.judging.covariates import Levels
from selftrain.learning.judging.measures import Within, measure
from selftrain.learning.judging.promises import Promise, find_breaches, promise_for


def measured(errors, groups=None):
    return measure(0 * errors, errors, np.arange(len(errors)) if groups is None else groups)


def breaches(old, new, groups=None):
    """Of a model that predicts the mean of `old`, with conformal intervals."""
    residuals, errors = (old - old.mean()) * 60 / 59, old.mean() - new
    promise = Promise(np.mean(residuals**2), stats.sem(residuals**2), len(old))
    covered = np.mean(np.abs(errors) <= np.sort(np.abs(residuals))[54])
    groups = np.arange(len(new)) if groups is None else groups
    return find_breaches(errors, groups, covered, 0.9, promise)


@pytest.mark.parametrize(("n_new", "n_copies"), [(3, 1), (30, 1), (300, 1), (20, 8)])
@pytest.mark.parametrize("n_free", [5, 1000], ids=["heavy tails", "normal"])
def test_an_honest_promise_is_seldom_called_broken(n_new, n_copies, n_free, rng):
    groups, n_broken = np.repeat(np.arange(n_new), n_copies), 0
    for _ in range(400):
        old, new = rng.standard_t(n_free, 60), rng.standard_t(n_free, n_new)
        n_broken += bool(breaches(old, new[groups], groups))
    assert n_broken / 400 < 0.056  # 0.025, and four standard errors


def test_each_kind_of_fault_is_caught(rng):
    old, new = rng.normal(size=60), rng.normal(size=100)
    assert breaches(old, 2 * new) == ["error", "coverage"]
    assert "error" in breaches(old, np.append(new, 100))
    loose = np.append(old[2:], [-12, 12])  # Two bad labels hide the faults below from the F test.
    assert breaches(loose, 2.5 * new) == ["coverage"]
    assert breaches(loose, 0.1 * new + 1.3) == ["bias"]


def test_the_coverage_test_is_beta_binomial():
    for held in range(41):
        expected = stats.betabinom.cdf(held, 40, 45, 5) < 0.005
        assert promises._covers_too_few(held / 40, 0.9, 40, Promise(1, 0.2, 49)) == expected


def test_each_row_is_promised_the_error_of_its_level(rng):
    residuals = rng.normal(size=105) * np.repeat([1, 5], [100, 5])
    by_level = {"old": measured(residuals[:100]), "new": measured(residuals[100:])}
    overall = measured(residuals)
    error = SimpleNamespace(
        **vars(overall), n_groups=105, residuals=residuals, by_level={"site": by_level}
    )
    mixed = promise_for(error, {"site": Levels(pd.Series(["Old", "old", "NEW", "third"]))})
    expected = (2 * by_level["old"].mse + by_level["new"].mse + overall.mse) / 4
    assert mixed.mse == pytest.approx(expected)
    assert promise_for(error, {"site": Levels(pd.Series(["new"] * 9))}).n_groups == pytest.approx(5)


def test_the_error_without_offsets_is_that_of_an_analysis_of_variance(rng):
    levels, groups = np.repeat(np.arange(6), 4), np.arange(24)
    labels, errors = rng.normal(size=24), rng.normal(size=24) + 3 * levels
    within = Within(np.eye(6)[levels])
    without = promises.measure_without_offsets(labels, labels + errors, groups, within)
    assert without.mse == pytest.approx(errors.reshape(6, 4).var(axis=1, ddof=1).mean())
    model = measure(labels, labels + errors, groups, within)
    assert promises.has_offsets(model, without, 24, 6)
    assert not promises.has_offsets(replace(model, mse=1.3 * without.mse), without, 24, 6)
