"""The one nonlinear equation of a fit: how hard each batch pulls, against an effective ridge.

Batch a has n_a rows, variances s_a, and the weight ``1 / slack_a`` in the loss. Its gain g_a solves

    n_a = slack_a g_a + sum_i g_a s_ai / (ridge_i + sum_b g_b s_bi)

which shares its rows out between the residuals and the directions. A slack of 0 interpolates.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy  # it loads scipy.optimize on first use

from selftrain.checks import FloatArray
from selftrain.numerics.shrinkage import effective_ridge

# More steps would let slow cases settle, but delay the error for those that never do.
_MAX_STEPS = 1000


class Batches(NamedTuple):
    sizes: FloatArray
    slacks: FloatArray
    variances: FloatArray  # (batches, directions)
    counts: FloatArray  # of the directions


class Gains(NamedTuple):
    """The gains sum to 1, which changes no fit, and puts the ridge in units of variance."""

    gains: FloatArray
    ridge: FloatArray  # the effective ridge of each direction; inf where the fit leaves it alone


def solve_gains(batches: Batches, ridge: FloatArray) -> Gains:
    """`ridge` may hold inf. It may hold 0 only for directions that these batches overdetermine."""
    active = np.isfinite(ridge) & batches.variances.any(axis=0)
    seen = batches._replace(variances=batches.variances[:, active], counts=batches.counts[active])
    gains = _pooled_gains(seen, ridge[active])
    if (seen.variances != seen.variances[0]).any() or (seen.slacks != seen.slacks[0]).any():
        gains = _refine(gains, seen, ridge[active])
    return Gains(gains / gains.sum(), np.where(active, ridge / gains.sum(), np.inf))


def _pooled_gains(batches: Batches, ridge: FloatArray) -> FloatArray:
    """The gains if all rows had the mean covariance and slack, as in batches that are alike."""
    shares = batches.sizes / batches.sizes.sum()
    penalised = ridge > 0
    n_spare = batches.sizes.sum() - batches.counts[~penalised].sum()
    variances = (shares @ batches.variances)[penalised] / ridge[penalised]
    tau = effective_ridge(
        variances, n_spare, shares @ batches.slacks / n_spare, batches.counts[penalised]
    )
    return np.asarray(shares / tau)


def _refine(gains: FloatArray, batches: Batches, ridge: FloatArray) -> FloatArray:
    """Newton's method. The equations are the gradient of a convex function of the log gains."""
    for _ in range(_MAX_STEPS):
        pulls = gains[:, None] * batches.variances
        shares = pulls / (ridge + pulls.sum(axis=0))
        taken = batches.slacks * gains + shares @ batches.counts
        if np.allclose(taken, batches.sizes, rtol=1e-13, atol=0):
            return gains
        # The slight addition keeps the matrix from being singular.
        curvature = np.diag(taken * (1 + 1e-14)) - (shares * batches.counts) @ shares.T
        step = np.linalg.solve(curvature, batches.sizes - taken)
        # The curvature changes by at most e^reach along the step, so this damping always descends.
        reach = 2 * np.abs(step).max()
        gains = gains * np.exp(step * math.log1p(reach) / reach)
    raise ValueError("The theory did not converge for a fit to several batches. Use simulate_risk.")


def ridge_with_features(batches: Batches, ridge: float, width: int) -> float:
    """The ridge that gives a plain fit the gains of one on `width` random features.

    It solves ``implied * (1 - used / width) = ridge``, where `used` is the plain fit's degrees of
    freedom. With no ridge, `width` must be below the rank of the rows.
    """

    def excess(log_implied: float) -> float:
        implied = math.exp(log_implied)
        gains, effective = solve_gains(batches, np.full(len(batches.counts), implied))
        pull = gains @ batches.variances
        return float(1 - batches.counts @ (pull / (pull + effective)) / width - ridge / implied)

    # A fit uses at most trace / implied degrees of freedom, so the root is below this.
    high = math.log(2 * (ridge + (batches.variances @ batches.counts).max() / width))
    low = high - 2
    while excess(low) > 0:
        low, high = low - 2 * (high - low), low
    return math.exp(scipy.optimize.brentq(excess, low, high, xtol=1e-14))
