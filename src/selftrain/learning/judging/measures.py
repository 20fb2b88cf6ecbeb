"""How close some predictions came to their labels, in the terms that labs use."""

import math
from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray, IntArray

_CHANCE = 0.025  # of calling an error higher than promised when it is not, and likewise of calling it lower


@dataclass(frozen=True)
class Measures:
    """`standard_error` is that of `mse`. `bias` is the mean of prediction minus label. An undefined value is NaN."""

    mse: float
    standard_error: float
    bias: float
    label_variance: float

    @property
    def rmse(self) -> float:
        return math.sqrt(self.mse)

    @property
    def rmse_standard_error(self) -> float:
        return self.standard_error / (2 * self.rmse) if self.mse else 0.0

    @property
    def r2(self) -> float:
        return 1 - self.mse / self.label_variance if self.label_variance else math.nan

    @property
    def rpd(self) -> float:
        """The labels' standard deviation over the RMSE."""
        return (
            math.sqrt(self.label_variance / self.mse)
            if self.mse and self.label_variance
            else math.nan
        )


def measure(
    labels: FloatArray, predictions: FloatArray, weights: FloatArray, groups: IntArray
) -> Measures:
    shares, errors = weights / weights.sum(), predictions - labels
    deviations = labels - labels[0]  # so that equal labels give exactly 0
    variance = float(shares @ np.square(deviations - shares @ deviations))
    return Measures(
        *mean_and_error(np.square(errors), weights, groups), float(shares @ errors), variance
    )


def mean_and_error(
    values: FloatArray, weights: FloatArray, groups: IntArray
) -> tuple[float, float]:
    """The weighted mean, and its standard error with groups as the independent units."""
    shares, n_groups = weights / weights.sum(), len(np.unique(groups))
    mean = float(shares @ values)
    if n_groups < 2:
        return mean, math.nan
    deviations = np.bincount(groups, shares * (values - mean))
    return mean, math.hypot(*deviations.tolist()) * math.sqrt(n_groups / (n_groups - 1))


def compare_errors(
    mse: float, n_groups: int, promised: float, standard_error: float, n_promising_groups: int
) -> str:
    """Whether `mse` is "above", "below" or "as promised", given that both are estimates.

    It is an F test. The promise's own scatter says how many degrees of freedom a group is worth, because the
    scatter of a few new errors grows with their size, and would hide even a gross failure.
    """
    from scipy.special import fdtri

    worth = (
        min(2 * (promised / standard_error) ** 2 / n_promising_groups, 1.0)
        if standard_error
        else 1.0
    )
    low, high = fdtri(worth * n_groups, worth * n_promising_groups, [_CHANCE, 1 - _CHANCE])
    return "above" if mse > high * promised else "below" if mse < low * promised else "as promised"
