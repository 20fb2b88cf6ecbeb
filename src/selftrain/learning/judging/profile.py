"""How the size and the lopsidedness of the errors change with the level of the prediction."""

from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.rows.labelled import sum_by

# Knots say where a prediction ranks. Each is the mean of three or more, so none gives a label away.
_N_KNOTS = 9
# The logarithm of each side's scale is a parabola in the rank. These are the prior standard
# deviations of the shared level, slope and curve, and then of the sides' differences in those.
# Wider priors follow a skewed target with fewer labels, but let chance narrow ordinary intervals.
_PRIORS = np.array([1e3, 0.7, 0.5, 0.2, 0.2, 0.2])
_N_STEPS = 25  # of Newton's method, which has long converged by then
# People act on the highest and lowest predictions. This share of the rows at each end must keep
# the promise by itself. A smaller share would follow the very end better, but rest on a single row.
_END_SHARE, _MIN_ROWS_FOR_ENDS = 0.15, 40


@dataclass(frozen=True, eq=False)
class Profile:
    """At each of `knots`, the logarithm of the multiple of a standard deviation on each side."""

    knots: FloatArray  # ascending predictions
    below: FloatArray
    above: FloatArray

    def sizes(self, predictions: FloatArray) -> FloatArray:
        """The multiple that the two sides share."""
        return np.asarray(np.exp(np.interp(predictions, self.knots, self.above + self.below) / 2))

    def tilts(self, predictions: FloatArray) -> FloatArray:
        """The upper side is this many times that, and the lower side this many times less."""
        return np.asarray(np.exp(np.interp(predictions, self.knots, self.above - self.below) / 2))

    def with_safe_ends(
        self, scores: FloatArray, predictions: FloatArray, reaches: tuple[float, float]
    ) -> "Profile":
        """Widened where a 90% interval, which has these `reaches`, fails the end's own rows."""
        if len(scores) < _MIN_ROWS_FOR_ENDS:
            return self
        order, n_end = np.argsort(predictions, kind="stable"), int(_END_SHARE * len(scores))
        sides = []
        for sign, logs, reach in [(-1, self.below, reaches[0]), (1, self.above, reaches[1])]:
            relative = sign * scores / np.exp(np.interp(predictions, self.knots, logs))
            widened = logs.copy()
            for rows, knots in [(order[:n_end], slice(2)), (order[-n_end:], slice(-2, None))]:
                needed = float(conformal_quantile(relative[rows], np.array(0.95)))
                widened[knots] += np.log(needed / reach) if needed > reach > 0 else 0
            sides.append(widened)
        return Profile(self.knots, *sides)


def conformal_quantile(values: FloatArray, shares: FloatArray) -> FloatArray:
    """A new value is equally likely to take any of n + 1 ranks among n old ones."""
    n = len(values)
    return np.asarray(np.interp(shares * (n + 1), np.arange(1, n + 1), np.sort(values)))


def fit_profile(
    scores: FloatArray, predictions: FloatArray, groups: IntArray
) -> tuple[Profile, FloatArray]:
    """With each score over its own side's multiple, as that would be without its group.

    The part of a score on each side is taken to be exponential, so that no outlier decides much.
    """
    parts = np.array_split(np.sort(predictions), np.clip(len(predictions) // 3, 1, _N_KNOTS))
    knots = np.array([part.mean() for part in parts])
    if len(knots) == 1 or not scores.any():
        return Profile(knots, 0 * knots, 0 * knots), scores
    places = np.linspace(-1, 1, len(knots))
    terms = _terms(np.interp(predictions, knots, places))
    # Each side takes a little of the other's, or a side with no score would shrink to nothing.
    sizes = np.maximum(np.outer(scores, [-1, 1]), 0) + 0.1 * np.abs(scores)[:, None]
    sizes /= sizes.mean()
    weight = (groups.max() + 1) / len(scores) / 2  # A group counts once, over its two sides.
    precision, coef = np.diag(1 / _PRIORS**2), np.zeros(len(_PRIORS))
    flat = terms.reshape(-1, len(coef))
    for _ in range(_N_STEPS):
        ratios = sizes * np.exp(-terms @ coef)
        gradients = weight * np.einsum("rs,rsk->rk", 1 - ratios, terms)
        # A floor on the curvature keeps the steps short where the scale is far too large.
        curvature = weight * (flat.T * np.maximum(ratios, 1).ravel()) @ flat + precision
        step = np.linalg.solve(curvature, gradients.sum(axis=0) + precision @ coef)
        coef -= step
        if np.abs(step).max() < 1e-3:
            break
    # One more step, with a group's own pull taken back, gives the fit without it.
    expected = weight * flat.T @ flat + precision
    without = coef + np.linalg.solve(expected, sum_by(groups, gradients).T).T[groups]
    own_side = terms[np.arange(len(scores)), (scores > 0).astype(int)]
    below, above = (_terms(places) @ coef).T
    return Profile(knots, below, above), scores * np.exp(-np.vecdot(own_side, without))


def _terms(ranks: FloatArray) -> FloatArray:
    """Shape (ranks, sides, coefficients), for ranks from -1 to 1."""
    shared = np.column_stack([np.ones(len(ranks)), ranks, ranks**2 - 1 / 3])
    return np.stack([np.hstack([shared, -shared]), np.hstack([shared, shared])], axis=1)
