"""What makes a row promising, when the aim is to find the best rows and not to calibrate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtri

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.choosing.design import Uncertainty
from selftrain.learning.choosing.suggestions import Candidates
from selftrain.learning.judging.measures import Within
from selftrain.learning.rows.scales import reciprocals

Goal: TypeAlias = Literal["max", "min"] | float

# A row's score gains this many of its standard deviations. With four batches to spend, none and a
# half find about as many of the best rows in benchmarks/candidates.py, and a whole one fewer.
_OPTIMISM = 0.25
# It loses up to this many as the rows already in the batch come to tell what it would. This much
# variety costs no finds in that benchmark. Much more would fill a batch with poor rows.
_VARIETY = 1.5
# The shortlist has this many leading rows, and this many more at ever wider steps down the ranking,
# so that there is variety even if the leaders are all alike. Its cost grows as its square.
_N_LEADING, _N_SPREAD = 200, 100
# It is compared with this many of the best labelled rows, which are those that it may repeat.
_N_KNOWN = 300
# From a larger pool, a rough model first sifts out this many rows or more for the real one.
_N_SIFTED = 2000
# The rough model copies the real one on this many rows, and the sieve must pass the best few of
# them. More of either would miss fewer good rows, and take longer.
_N_COPIED, _N_GUARDS = 1000, 5


def check_goal(goal: object) -> Goal:
    if isinstance(goal, str) and goal in ("max", "min"):
        return "max" if goal == "max" else "min"
    if isinstance(goal, Real) and not isinstance(goal, bool) and math.isfinite(goal):
        return float(goal)
    raise ValueError(f"goal must be 'max', 'min', or a number to come near; got {goal!r}.")


def labels_to_fit(goal: Goal, labels: FloatArray, covariates: FloatArray) -> FloatArray:
    """For the highest or lowest rows only the order matters, so labels become normal scores.

    A few huge labels then cannot drown what the others say. The effects of covariates must still
    add, so they are taken out before and put back after.
    """
    if not isinstance(goal, str):
        return labels
    residuals = Within(covariates)(labels)
    scores = ndtri((pd.Series(residuals).rank().to_numpy() - 0.5) / len(labels))
    return np.asarray(labels - residuals + scores * residuals.std())


def merits(goal: Goal, values: FloatArray, stds: FloatArray | float = 0.0) -> FloatArray:
    """Higher is better. For a value to come near, it is minus the root mean square miss."""
    if isinstance(goal, str):
        return values if goal == "max" else -values
    return np.asarray(-np.hypot(values - goal, stds))


class Surrogate(NamedTuple):
    """A fitted model, which takes the positions of rows."""

    predict: Callable[[IntArray], FloatArray]
    predict_with_std: Callable[[IntArray], tuple[FloatArray, FloatArray]]
    labels: FloatArray  # as it was given them, for every row
    untuned_share: float


def untuned_share(goal: Goal, labels: FloatArray, mse: float) -> float:
    """The weight to give an untuned Gaussian process, beside a model with this held-out error.

    Tuning on a few dozen noisy labels is itself noisy, so an even blend finds more of the best rows
    than either does alone. It is not needed if the labels are many or the model is precise, and it
    would pull predictions away from a value to come near.
    """
    if not isinstance(goal, str):
        return 0.0
    return min(0.5, math.sqrt(mse / labels.var())) * max(1 - (len(labels) / _N_KNOWN) ** 2, 0)


def rank_rows(goal: Goal, model: Surrogate, candidates: Candidates, rows: IntArray) -> IntArray:
    """The shuffled `rows`, from the best prediction to the worst. The far end may be rough."""
    n_predicted = len(rows)
    if len(rows) > _N_SIFTED + 2 * _N_COPIED:
        rows, n_predicted = _sift(goal, model, candidates, rows)
    order = np.argsort(-merits(goal, model.predict(rows[:n_predicted])), kind="stable")
    return np.concatenate([rows[order], rows[n_predicted:]])


def _sift(
    goal: Goal, model: Surrogate, candidates: Candidates, rows: IntArray
) -> tuple[IntArray, int]:
    """The rows in the order of a rough model, and how many of them may be among the best.

    The worse the rough model is, the more rows pass, so the choice loses time and not quality.
    """
    copied, guarding = rows[:_N_COPIED], slice(_N_COPIED, 2 * _N_COPIED)
    sketch = candidates.sketcher(copied)
    predictions = model.predict(copied)
    if np.isnan(predictions).all():  # None of them can be read, so there is nothing to copy.
        return rows, len(rows)
    rough = _Parabolas.fit(np.concatenate(list(sketch(copied))), predictions)
    ascending = np.sort(rows)  # Rows are read much faster in their own order.
    estimates = np.empty(ascending[-1] + 1)
    estimates[ascending] = np.concatenate([rough(X) for X in sketch(ascending)])
    scores = merits(goal, estimates[rows])
    guards = np.argsort(-merits(goal, model.predict(rows[guarding])))[:_N_GUARDS]
    n_passing = np.count_nonzero(scores >= scores[guarding][guards].min())
    return rows[np.argsort(-scores)], max(int(n_passing), _N_SIFTED)


@dataclass(frozen=True, eq=False)
class _Parabolas:
    """A sum of one parabola in each column."""

    origin: FloatArray
    slopes: FloatArray
    curvatures: FloatArray
    intercept: float

    @classmethod
    def fit(cls, X: FloatArray, y: FloatArray) -> "_Parabolas":
        X, y = X[~np.isnan(y)], y[~np.isnan(y)]
        origin = X.mean(axis=0)
        terms = np.hstack([X - origin, np.square(X - origin)])
        means, scales = terms.mean(axis=0), reciprocals(terms.std(axis=0), terms[0])
        scales[len(origin) :] *= 0.3  # Most of a model is its slopes, so these are shrunk more.
        terms = (terms - means) * scales
        ridge = 0.01 * terms.shape[1] + 1  # Predictions have no noise, so little is needed.
        duals = np.linalg.solve(terms @ terms.T + ridge * np.eye(len(y)), y - y.mean())
        coef = duals @ terms * scales
        slopes, curvatures = np.split(coef, 2)
        return cls(origin, slopes, curvatures, float(y.mean() - means @ coef))

    def __call__(self, X: FloatArray) -> FloatArray:
        centred = X - self.origin
        linear = centred @ self.slopes
        return np.asarray(
            self.intercept + linear + np.square(centred, out=centred) @ self.curvatures
        )


@dataclass(frozen=True, eq=False)
class Promising:
    """The strategy that takes the rows most likely to meet a goal, and unlike each other."""

    goal: Goal
    model: Surrogate
    n_known = _N_KNOWN
    n_picks = _N_LEADING // 2  # Taking more would leave too little to choose among.

    def shortlist(self, n_waiting: int) -> IntArray:
        if n_waiting <= _N_LEADING + _N_SPREAD:
            return np.arange(n_waiting)
        spread = np.geomspace(_N_LEADING, n_waiting - 1, _N_SPREAD).astype(int)
        return np.union1d(np.arange(_N_LEADING), spread)

    def requeue(self, waiting: IntArray, listed: IntArray, is_left: BoolArray) -> IntArray:
        return np.delete(waiting, listed[~is_left])

    def scorer(self, rows: IntArray, uncertainty: Uncertainty) -> Callable[[IntArray], FloatArray]:
        means, stds = self.model.predict_with_std(rows)
        means += self.model.untuned_share * (uncertainty.means(self.model.labels[rows]) - means)
        hopes, at_first = merits(self.goal, means, stds) + _OPTIMISM * stds, uncertainty.stds()

        def scores(_separations: IntArray) -> FloatArray:
            return np.asarray(hopes - _VARIETY * stds * (1 - uncertainty.stds() / at_first))

        return scores
