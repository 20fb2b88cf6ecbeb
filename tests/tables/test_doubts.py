"""How much of a target a doubtful column explains."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from selftrain.tables.doubts import share_explained


def explained(values, y):
    return share_explained(np.unique(values, return_inverse=True)[1], values, y)


def test_a_line_gives_the_adjusted_square_of_the_rank_correlation(rng):
    x = rng.normal(size=200)
    y = x + 0.3 * rng.normal(size=200)
    assert explained(x, y) == pytest.approx(1 - (1 - spearmanr(x, y)[0] ** 2) * 199 / 198)


def test_a_hump_and_a_numbered_animal_are_found(rng):
    x, animal = rng.normal(size=100), np.arange(100) // 4
    assert explained(x, x**2) > 0.5
    assert explained(animal, rng.normal(size=25)[animal] + 0.3 * rng.normal(size=100)) > 0.5


def test_a_small_real_share_is_not_worth_a_question(rng):
    x = rng.normal(size=3000)
    assert explained(x, 0.2 * x + rng.normal(size=3000)) == 0


@pytest.mark.parametrize("n_scans", [1, 3])
def test_noise_seldom_seems_to_explain_anything(n_scans, rng):
    tables = (rng.normal(size=(2, 20)).repeat(n_scans, axis=1) for _ in range(150))
    # Two tests at 1% each give 3 in 150, and 10 is four standard errors above that.
    assert sum(explained(x, y) > 0 for x, y in tables) <= 10
