"""Centring and standardising columns, with care for those that are constant but for rounding."""

import numpy as np

from selftrain.checks import FloatArray

_ROUNDING = 1e-13  # A spread below this share of a column's values is only rounding error.


def reciprocals(spreads: FloatArray, typical: FloatArray) -> FloatArray:
    """One over each column's spread, or 0 if it is constant. `typical` is a value from each."""
    varies = spreads > _ROUNDING * np.abs(typical)
    return np.divide(1, spreads, out=np.zeros(len(spreads)), where=varies)


def centre(X: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The rows less their mean, and that mean. A constant column becomes exactly zero."""
    centred = X - X[0]
    shift = centred.mean(axis=0)
    centred -= shift
    return centred, X[0] + shift


def standardise(X: FloatArray) -> FloatArray:
    centred, mean = centre(X)
    centred *= reciprocals(np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(X)), mean)
    return centred


def column_quantiles(X: FloatArray, shares: list[float]) -> FloatArray:
    """The nearest value to each quantile. Sorting is several times quicker than `np.quantile`."""
    ordered = np.array(X.T, order="C")
    ordered.sort()
    return ordered[:, [round(share * (len(X) - 1)) for share in shares]].T
