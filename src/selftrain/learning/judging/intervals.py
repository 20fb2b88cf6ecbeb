"""From held-out residuals to the width of an interval."""

import math
from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray, check_number


@dataclass(frozen=True, eq=False)
class Calibration:
    scores: FloatArray  # each held-out row's absolute residual over the root of its variance
    n_groups: int

    def half_widths(self, variances: FloatArray, coverage: float) -> FloatArray:
        multiple = conformal_quantile(self.scores, self.n_groups, coverage)
        return (
            np.full(variances.shape, np.inf)
            if math.isinf(multiple)
            else multiple * np.sqrt(variances)
        )


def calibrate(residuals: FloatArray, variances: FloatArray, n_groups: int) -> Calibration:
    scores = np.divide(
        np.abs(residuals), np.sqrt(variances), out=np.zeros(len(residuals)), where=variances > 0
    )
    return Calibration(scores, n_groups)


def conformal_quantile(scores: FloatArray, n_groups: int, coverage: float) -> float:
    """What a new row's score stays within, with chance `coverage`. Infinite if there are too few scores to say."""
    if check_number("coverage", coverage, high=1) in (0, 1):
        raise ValueError(f"coverage must be strictly between 0 and 1; got {coverage!r}.")
    ordered = np.sort(scores)
    rank, rank_by_rows = (
        math.ceil((count + 1) * coverage - 1e-9) for count in (n_groups, len(scores))
    )
    if rank <= n_groups:
        return float(ordered[math.ceil(rank * len(scores) / n_groups) - 1])
    if rank_by_rows > len(scores):
        return math.inf
    # Too few groups to rank. Take each to be one normal draw, so that few groups give a wide interval.
    from scipy.special import stdtrit

    student = stdtrit(n_groups - 1, (1 + coverage) / 2) * math.sqrt(np.square(scores).mean())
    return float(max(student, ordered[rank_by_rows - 1]))
