"""The theory between the points of a sweep, so that it can be drawn as a smooth curve."""

import math
from collections.abc import Callable
from functools import partial
from inspect import signature
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.risk import deterministic_risk
from selftrain.research.settings.schedule import Schedule
from selftrain.research.settings.threshold import spare_rows
from selftrain.research.studies.cases import Build

if TYPE_CHECKING:
    from pandas import DataFrame

_N_POINTS = 100


class Tracer:
    """Rebuilds a sweep's cases from its columns, at values of the setting `x` that it did not visit."""

    def __init__(self, build: Build, x: str) -> None:
        self._build, self._x = build, x
        self._names = set(signature(build).parameters) - set(
            build.keywords if isinstance(build, partial) else ()
        )
        self._traced: dict[
            object, dict[float, FloatArray | None]
        ] = {}  # the rounds of one sweep share the work

    def trace(self, curve: "DataFrame") -> tuple[FloatArray, FloatArray] | None:
        """Positions and risks, with NaN or inf at a pole. None unless `build` gives back the curve's own theory."""
        others = [
            name
            for name in curve
            if name in self._names and name != self._x and curve[name].notna().any()
        ]
        if self._x not in self._names or "round" not in curve or len(curve) < 2:
            return None
        try:
            if (curve[[*others, "round"]].nunique() > 1).any():
                return None
            settings, round_ = curve[others].iloc[:1].to_dict("list"), int(curve["round"].iloc[0])
            build = partial(
                self._build, **{str(name): values[0] for name, values in settings.items()}
            )
            values = curve[self._x].tolist()
            key = repr(settings), *values
            rebuilt = [
                deterministic_risk(*build(**{self._x: value})).total[round_] for value in values
            ]
            if not np.allclose(rebuilt, curve["theory"], rtol=1e-6, atol=0):
                return None
            if key not in self._traced:
                self._traced[key] = self._risks(build, values)
            points = sorted(self._traced[key].items())
            risks = [math.nan if risks is None else risks[round_] for _, risks in points]
        except (
            TypeError,
            ValueError,
            LookupError,
        ):  # the table came from another function, or x is not continuous
            return None
        return np.array([position for position, _ in points]), np.array(risks)

    def _risks(self, build: Build, values: list[float]) -> dict[float, FloatArray | None]:
        risks: dict[float, FloatArray | None] = {}

        def visit(value: float) -> FloatArray:
            """Record the risks there, and return the side of its threshold that each fit is on."""
            position: float = round(value) if self._x.startswith("n_") else value
            problem, schedule = build(**{self._x: position})
            if (
                self._x == "aspect_ratio"
            ):  # p is whole, and plotting the ratio asked for would draw stairs
                position = problem.n_features / _first_size(schedule)
            if position not in risks:
                risks[position] = deterministic_risk(problem, schedule).total
            return np.sign(spare_rows(problem, schedule))

        count = 1 + math.ceil(_N_POINTS / (len(values) - 1))
        pieces = [
            (np.geomspace if low > 0 else np.linspace)(low, high, count)
            for low, high in pairwise(values)
        ]
        sides = {value: visit(value) for value in np.unique(pieces).tolist()}
        for low, high in pairwise(sides):
            if (sides[low] * sides[high] < 0).any() and (
                gap := _bisect(visit, low, high)
            ) is not None:
                risks[gap] = None
        return risks


def _bisect(visit: Callable[[float], FloatArray], low: float, high: float) -> float | None:
    """Visit ever nearer to a threshold. None if it is hit, so that the risk there is known; else where it is."""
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
    return int(schedule[0].batches[0].rows.n_samples)
