"""The continued fraction behind the spiked sampler with ridge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from selftrain.research.simulation import bulk, stacks


def drawn(shape, n_trials):
    """``r' (Z Z' + penalty)^-1 r`` and ``|w|^2``, for r with a 1 in each direction."""
    sample = bulk.RidgeBulk(shape, n_trials, np.random.default_rng(0))
    whitened = stacks.solve_lower(sample.root, np.ones((shape.n_directions, n_trials)))
    return np.array([np.square(whitened).sum(axis=0), sample.squared_norm(whitened)])


@pytest.mark.parametrize("penalty", [1e-5, 2])
@pytest.mark.parametrize(
    ("n", "p", "width"), [(7, 12, 3), (12, 7, 3), (8, 8, 2), (9, 2, 4), (3, 40, 3), (14, 90, 1)]
)
def test_the_corner_has_the_literal_law(n, p, width, penalty, rng):
    Z, r = rng.normal(size=(4000, n, p)), 1.0 * (np.arange(n) < width)
    duals = np.linalg.solve(Z @ Z.mT + penalty * np.eye(n), r)
    literal = np.array([duals @ r, np.square(np.vecmat(duals, Z)).sum(axis=1)])

    def with_ratio(values):
        return np.vstack([values, values[1] / values[0]])

    ours = drawn(bulk.BulkShape(n, p, penalty, width), 4000)
    # 36 comparisons in all, so chance alone would fail one seed in 300.
    assert stats.ks_2samp(with_ratio(ours), with_ratio(literal), axis=1).pvalue.min() > 1e-4


@pytest.mark.parametrize("penalty", [1e-9, 1, 1e7])
@pytest.mark.parametrize(
    ("n", "p", "width"), [(200, 400, 2), (200, 40, 1), (300, 200, 3), (60, 10**5, 2)]
)
def test_the_blocks_that_are_left_out_change_nothing(n, p, width, penalty, monkeypatch):
    shape = bulk.BulkShape(n, p, penalty, width)
    n_kept = bulk.count_blocks(shape)
    monkeypatch.setattr(bulk, "count_blocks", lambda _: min(2 * (n // width) - 1, 2 * (p // width)))
    blocks = bulk.draw_blocks(shape, 30, np.random.default_rng(1))
    assert n_kept < len(blocks)

    def from_first(count):
        monkeypatch.setattr(
            bulk, "draw_blocks", lambda *_: [block.copy() for block in blocks[:count]]
        )
        return np.log(drawn(shape, 30))

    whole = from_first(len(blocks))
    # The tolerance is for a typical trial. The worst of these exceed it by a factor of some tens.
    assert_allclose((from_first(n_kept) - whole) / whole.std(axis=1, keepdims=True), 0, atol=1e-4)
