"""Early-stopped gradient flow as a sum of ridge fits. docs/fixed-point.md derives it.

Along an eigenvector of the loss with curvature x, a flow leaves the share ``exp(-time x)`` of the
way to the minimum still to go. A fit with an extra ridge `damping` towards its starting point
leaves the share ``r = damping / (x + damping)``. The exponential is very nearly a polynomial in r,
so a short chain of such fits gives the flow.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from selftrain.checks import FloatArray

# With 24 fits, the flow is right to 1e-6 along every eigenvector while time x damping is from 4 to
# 40. One chain thus serves all the times in a decade. Fewer fits would serve a narrower range.
CHAIN_LENGTH = 24
_LEAST_TIME_BY_DAMPING = 4


def damping_for(time: float) -> float:
    """The power of ten that serves as the extra ridge of the chain."""
    return 10.0 ** math.ceil(math.log10(_LEAST_TIME_BY_DAMPING / time))


def chain_weights(time: float) -> FloatArray:
    """The weight in the flow of each fit k, which leaves the share ``r T_k(2 r - 1)``.

    T_k are the Chebyshev polynomials. Plain powers of r would need huge weights, which cancel.
    """
    points = chebyshev.chebpts2(CHAIN_LENGTH)
    shares = (points[1:] + 1) / 2  # the first point is r = 0, where the flow has arrived
    remaining = np.exp(-time * damping_for(time) * (1 / shares - 1))
    weights = chebyshev.chebfit(points, np.append(0.0, remaining / shares), CHAIN_LENGTH - 1)
    return np.asarray(weights / weights.sum())
