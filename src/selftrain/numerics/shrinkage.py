"""The effective ridge, which fixes what one round does on average."""

import math

import numpy as np

from selftrain.checks import FloatArray


def effective_ridge(
    variances: FloatArray, n_samples: float, ridge: float, counts: FloatArray | None = None
) -> float:
    """Solve ``n - sum(s / (s + tau)) = n ridge / tau`` for tau; `counts` are multiplicities.

    A round keeps, on average, the share ``s / (s + tau)`` of a direction with variance s.
    """
    counts = np.ones(len(variances)) if counts is None else counts
    if ridge == 0 and n_samples >= counts @ (variances > 0):
        return 0.0
    # The equation is concave and increasing in 1 / tau, so Newton's method climbs to its root.
    inverse, step = 0.0, math.inf
    while step > 1e-13 * inverse:
        ratio = variances * inverse
        lost = 1 / (1 + ratio)
        strong = ratio > 1
        # Count strong directions as 1 - lost, or their sum would cancel against n.
        excess = (counts @ strong - n_samples) + counts @ (np.where(strong, -1, ratio) * lost)
        slope = counts @ (variances * lost * lost) + n_samples * ridge
        step = float(-(excess + n_samples * ridge * inverse) / slope)
        inverse += step
    return 1 / inverse
