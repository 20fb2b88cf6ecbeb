"""The values that a target cannot go beyond."""

import math
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np

from selftrain.checks import FloatArray

BoundsChoice: TypeAlias = Literal["auto"] | tuple[float | None, float | None] | None

# Labels pile up on an end if this many, and this share, have that value. Lower limits would take
# the chance ties of rounded labels for a limit of the measurement.
_MIN_PILE, _MIN_PILE_SHARE = 4, 0.08


def check_bounds(bounds: object) -> BoundsChoice:
    if bounds is None or (isinstance(bounds, str) and bounds == "auto"):
        return None if bounds is None else "auto"
    ends = list(bounds) if isinstance(bounds, tuple | list | np.ndarray) else []
    if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
        low = -math.inf if ends[0] is None else float(ends[0])
        high = math.inf if ends[1] is None else float(ends[1])
        if low < high:
            return low, high
    raise ValueError(
        f"bounds must be 'auto', None, or (low, high) with low below high; got {bounds!r}. "
        "Either end may be None."
    )


def find_bounds(choice: BoundsChoice, labels: FloatArray, groups: FloatArray) -> FloatArray:
    """The lower and upper bound, which may be infinite. `choice` has been checked."""
    if choice is None:
        return np.array([-np.inf, np.inf])
    if choice != "auto":
        return np.array(choice, dtype=float)
    # The scans of one sample share their label, which is no pile.
    by_group = np.unique(np.column_stack([groups, labels]), axis=0)[:, 1]
    values, counts = np.unique(by_group, return_counts=True)
    low, high = (0.0 if values[0] >= 0 else -np.inf), np.inf
    if len(values) > 1:
        # The end of an ordinary rounded scale is rarer than the value next to it.
        least = max(_MIN_PILE, _MIN_PILE_SHARE * len(by_group))
        beside = 0 if len(values) == 2 else 1.5
        low = values[0] if counts[0] >= max(least, beside * counts[1]) else low
        high = values[-1] if counts[-1] >= max(least, beside * counts[-2]) else high
    return np.array([low, high])
