"""The theory between the points of a sweep, so that it can be drawn as a smooth curve."""

import math
from collections.abc import Callable
from functools import partial
from inspect import signature
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.graph import check_fits, in_running_order
from selftrain.research.settings.schedule import Schedule
from selftrain.research.settings.threshold import spare_rows
from selftrain.research.studies.cases import Build
from selftrain.research.theory.risk import problem_risk

if TYPE_CHECKING:
    from pandas import DataFrame

_N_POINTS = 100  # More points give a smoother curve, and each costs one evaluation of the theory.

# The risks of all rounds at each position on the axis. None marks a pole.
_Traced: TypeAlias = dict[float, FloatArray | None]


class Tracer:
    """Rebuilds a sweep's cases from its columns, at values of `x` that the sweep did not visit."""

    def __init__(self, build: Build, x: str, quantity: str = "risk") -> None:
        self._build, self._x = build, x
        self._is_risk = quantity == "risk"
        fixed = build.keywords if isinstance(build, partial) else {}
        self._names = set(signature(build).parameters) - set(fixed)
        self._traced: dict[object, _Traced] = {}  # The rounds of one sweep share the work.

    def trace(self, curve: "DataFrame") -> tuple[FloatArray, FloatArray] | None:
        """Positions and risks, with NaN or inf at a pole. None if `build` gives another theory."""
        if self._x not in self._names or "round" not in curve or len(curve) < 2:
            return None
        try:
            return self._trace(curve)
        except (TypeError, ValueError, LookupError):
            return None  # The table came from another function, or x is not continuous.

    def _trace(self, curve: "DataFrame") -> tuple[FloatArray, FloatArray] | None:
        filled = [str(name) for name in curve if curve[name].notna().any()]
        others = [name for name in filled if name in self._names and name != self._x]
        if (curve[[*others, "round"]].nunique() > 1).any():
            return None
        settings = {name: curve[name].tolist()[0] for name in others}
        build, round_ = partial(self._build, **settings), int(curve["round"].iloc[0])
        values = curve[self._x].tolist()
        rebuilt = [self._theory(*build(**{self._x: value}))[round_] for value in values]
        if not np.allclose(rebuilt, curve["theory"], rtol=1e-6, atol=0):
            return None
        key = repr(settings), *values
        if key not in self._traced:
            self._traced[key] = self._risks(build, values)
        points = sorted(self._traced[key].items())
        risks = [math.nan if risks is None else risks[round_] for _, risks in points]
        return np.array([position for position, _ in points]), np.array(risks)

    def _theory(self, problem: Any, schedule: Any) -> FloatArray:
        """This refuses a `Dataset`, whose theory is too slow to be taken at so many points."""
        theory = problem_risk(problem, schedule)
        return theory.total if self._is_risk else theory.error_rate

    def _risks(self, build: Callable[..., Any], values: list[float]) -> _Traced:
        risks: _Traced = {}

        def visit(value: float) -> FloatArray:
            """Record the risks there, and return the side of its threshold that each fit is on."""
            position: float = round(value) if self._x.startswith("n_") else value
            problem, schedule = build(**{self._x: position})
            if self._x == "aspect_ratio":
                # As p is whole, plotting the ratio that was asked for would draw stairs.
                position = problem.n_features / _first_size(schedule)
            if position not in risks:
                risks[position] = self._theory(problem, schedule)
            return np.sign(spare_rows(problem, schedule))

        count = 1 + math.ceil(_N_POINTS / (len(values) - 1))
        pieces = [
            (np.geomspace if low > 0 else np.linspace)(low, high, count)
            for low, high in pairwise(values)
        ]
        sides = {value: visit(value) for value in np.unique(pieces).tolist()}
        for low, high in pairwise(sides):
            crosses_a_threshold = (sides[low] * sides[high] < 0).any()
            if crosses_a_threshold and (gap := _bisect(visit, low, high)) is not None:
                risks[gap] = None
        return risks


def _bisect(visit: Callable[[float], FloatArray], low: float, high: float) -> float | None:
    """Visit ever nearer to a threshold, and return its place. None if a visit hit it exactly."""
    start = visit(low)
    for _ in range(30):
        middle = (low + high) / 2
        agreement = (start * visit(middle))[start != 0].min()
        if agreement == 0:
            return None
        low, high = (middle, high) if agreement > 0 else (low, middle)
    return (low + high) / 2


def _first_size(schedule: Any) -> int:
    if isinstance(schedule, Schedule):
        return int(np.ravel(schedule.n_samples)[0])
    return in_running_order(check_fits(schedule))[0].batches[0].rows.n_samples
