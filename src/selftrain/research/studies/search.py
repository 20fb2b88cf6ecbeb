"""The least value of curves that are computed together, such as each round's risk by ridge."""

from collections.abc import Callable

import numpy as np

from selftrain.checks import FloatArray

# Eighty halvings take any interval down to rounding error, so this limit only guards the loop.
_MAX_PASSES = 80
# More splits in a pass follow more valleys at once. Fewer waste less on valleys that will lose.
_SPLITS_A_PASS = 8
ROUNDING = 1e-14  # A relative gain this small is only rounding error.


def least_on_any_curve(
    curves_at: Callable[[float], FloatArray],
    grid: FloatArray,
    *,
    whole: bool = False,
    tolerance: float = ROUNDING,
) -> float:
    """The argument, within the span of `grid`, at which some curve is lowest.

    Each curve has valleys of its own, and the lowest point on the grid need not be in the deepest.
    So every valley that could still gain the share `tolerance` is halved, again and again. `whole`
    keeps to whole numbers.
    """
    known = {float(value): curves_at(float(value)) for value in grid}
    for _ in range(_MAX_PASSES):
        points = np.array(sorted(known))
        heights = np.array([known[point] for point in points])
        floors = _possible_floors(points, heights)
        widths = np.diff(points)
        is_open = widths > 1 if whole else widths > 1e-9 * np.abs(points[1:])
        is_open &= floors < heights.min() * (1 - tolerance)
        if not is_open.any():
            break
        most_promising = sorted(np.flatnonzero(is_open), key=lambda index: floors[index])
        for index in most_promising[:_SPLITS_A_PASS]:
            middle = float(points[index] + (widths[index] // 2 if whole else widths[index] / 2))
            known[middle] = curves_at(middle)
    return min(sorted(known), key=lambda point: known[point].min())


def _possible_floors(points: FloatArray, heights: FloatArray) -> FloatArray:
    """How low a valley could go in each interval, if it falls no faster than its sides do."""
    walls = np.pad(heights, [(1, 1), (0, 0)], constant_values=np.inf)
    is_low = (heights <= walls[:-2]) & (heights <= walls[2:])
    widths = np.diff(points)[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = np.nan_to_num(np.abs(np.diff(heights, axis=0)) / widths, posinf=0)
        slopes = np.pad(slopes, [(1, 1), (0, 0)])
        steepest_nearby = np.max([slopes[:-2], slopes[1:-1], slopes[2:]], axis=0)
        floors = np.minimum(heights[:-1], heights[1:]) - widths * steepest_nearby
    return np.asarray(np.where(is_low[:-1] | is_low[1:], floors, np.inf).min(axis=1))
