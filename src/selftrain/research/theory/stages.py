"""Fits as the stages that the fixed point solves, with the limit of a zero ridge taken exactly.

As the ridge falls to 0, a fit first settles the directions that some of its batches overdetermine, and
then interpolates the other batches with the directions that are left. Each of these is one stage. Most
fits have just one.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.graph import (
    TRUTH,
    FitGraph,
    Part,
    Step,
    simplest_labels,
    with_known_labels,
)
from selftrain.research.theory.directions import SharedDirections
from selftrain.research.theory.gains import Batches, Gains, ridge_with_features, solve_gains

ZERO = 0  # the node of the estimate 0, whose error is minus the true coefficients
_MAX_PATTERNS = 10
_JUST_ABOVE_SQUARE = 1 + 1e-6


class Use(NamedTuple):
    """A stage's use of a random matrix: of some rows, or of random features."""

    matrix: int
    size: float
    covariance: Covariance | None  # None for random features
    gain: float
    teachers: dict[int, float]  # the weight of each node's error in that of the labels
    noises: dict[int, float]


@dataclass(frozen=True, eq=False)
class Stage:
    """A ridge fit that shrinks towards the node `prior`."""

    nodes: range  # its error; with random features, also the gradient of its loss
    prior: int
    ridge: FloatArray  # effective
    uses: list[Use]
    is_square: bool  # as many rows as free directions, so that any misfit gives infinite variance


class Staging:
    """Numbers the nodes: `ZERO`, the fixed vectors, and then those of each of `stages`."""

    def __init__(self, graph: FitGraph, directions: SharedDirections) -> None:
        self._graph, self._directions = graph, directions
        self.fixed_errors = (
            np.array([0 * directions.coef, *directions.vectors.values()]) - directions.coef
        )
        self.node_of = {number: node for node, number in enumerate(directions.vectors, start=1)}
        self.n_nodes = len(self.fixed_errors)
        self.stages: list[Stage] = []
        self._interpolated: dict[tuple[int, int], Part] = {}
        self._n_matrices = len(graph.sizes) + len(graph.widths)
        for number, step in graph.steps.items():
            step = step._replace(parts=tuple(simplest_labels(step.parts, self._interpolated)))
            self.node_of[number] = ZERO
            if step.features is None:
                self._add_plain(number, step)
            else:
                self._add_with_features(number, step, step.features)

    def _add_plain(self, number: int, step: Step) -> None:
        ridge = np.full(len(self._directions.counts), step.ridge)
        parts = list(step.parts)
        while parts:
            free = ridge == 0
            chosen, surplus = self._most_overdetermined(parts, free)
            if surplus < 0:
                self._add(number, step, parts, np.where(free, 1.0, np.inf), surplus)
                return
            settled = free & self._support(chosen)
            # Penalised directions are fitted only where there are rows to spare.
            others = np.where(free | (surplus == 0), np.inf, ridge)
            self._add(number, step, chosen, np.where(settled, 0.0, others), surplus)
            ridge = np.where(free & ~settled, 0.0, np.inf)
            done = {part.rows for part in chosen}
            parts = [part for part in parts if part.rows not in done]

    def _most_overdetermined(self, parts: list[Part], free: BoolArray) -> tuple[list[Part], float]:
        """The smallest set of parts with the greatest surplus of rows over the free directions that they see."""
        alike = defaultdict(list)
        for part in parts:
            alike[(free & self._support([part])).tobytes()].append(part)
        if len(alike) > _MAX_PATTERNS:
            raise ValueError(
                f"A fit with no ridge has covariances with over {_MAX_PATTERNS} different null spaces. "
                "Add some ridge, or use simulate_risk."
            )
        subsets = [
            [part for group in groups for part in group]
            for size in range(1, len(alike) + 1)
            for groups in combinations(alike.values(), size)
        ]
        surpluses = [
            self._n_rows(subset) - self._count(free & self._support(subset)) for subset in subsets
        ]
        return subsets[int(np.argmax(surpluses))], max(surpluses)

    def _add_with_features(self, number: int, step: Step, features: int) -> None:
        parts, width = list(step.parts), self._graph.widths[features]
        support = self._support(parts)
        rank = self._count(support)
        if not rank:
            return
        if not step.ridge and any((self._support([part]) != support).any() for part in parts):
            raise ValueError(
                "With random features and no ridge, the theory needs a fit's covariances to share their null space. "
                "Add some ridge, or use simulate_risk."
            )
        surplus = math.inf if step.ridge else self._n_rows(parts) - min(width, rank)
        if surplus < 0:
            ridge = 1.0
        elif step.ridge or width < rank:
            ridge = ridge_with_features(
                self._batches(step, parts, surplus), float(step.ridge), width
            )
        elif not any(
            variances[~support].any() for variances in self._directions.variances.values()
        ):
            self._add_plain(
                number, step
            )  # the features span all that matters, so this is least squares
            return
        elif width > rank:
            ridge = 0.0
        else:
            raise ValueError(
                f"With no ridge, {width} random features for rows of that rank have no finite theory. Add some ridge."
            )
        use = Use(len(self._graph.sizes) + features, float(width), None, 1.0, {}, {})
        self._add(number, step, parts, np.full(len(support), ridge), surplus, use)

    def _add(
        self,
        number: int,
        step: Step,
        parts: list[Part],
        ridge: FloatArray,
        surplus: float,
        features: Use | None = None,
    ) -> None:
        """Append a stage. It interpolates its parts unless their `surplus` of rows is positive."""
        batches = self._batches(step, parts, surplus)
        solved: Gains = solve_gains(batches, ridge)
        uses = []
        for part, size, gain in zip(parts, batches.sizes, solved.gains, strict=True):
            matrix = part.rows
            if surplus <= 0:
                self._interpolated[number, part.rows] = with_known_labels(part, self._interpolated)
            if surplus == 0:  # it copies its teacher or blows up, whichever rows it has
                matrix, self._n_matrices = self._n_matrices, self._n_matrices + 1
            uses.append(
                Use(
                    matrix,
                    size,
                    self._graph.covariances[part.rows],
                    gain,
                    self._errors(part),
                    part.noises,
                )
            )
        nodes = range(self.n_nodes, self.n_nodes + (2 if features else 1))
        uses += [features] if features else []
        self.stages.append(Stage(nodes, self.node_of[number], solved.ridge, uses, surplus == 0))
        self.node_of[number], self.n_nodes = nodes.start, nodes.stop

    def _batches(self, step: Step, parts: list[Part], surplus: float) -> Batches:
        sizes = np.array([float(self._graph.sizes[part.rows]) for part in parts])
        slacks = np.array(
            [step.n_samples / part.repeats if surplus >= 0 else 0.0 for part in parts]
        )
        variances = np.array([self._variances(part) for part in parts])
        return Batches(
            sizes * (_JUST_ABOVE_SQUARE if surplus == 0 else 1),
            slacks,
            variances,
            self._directions.counts,
        )

    def _errors(self, part: Part) -> dict[int, float]:
        """The labels' weights on nodes. Those that fall short of 1 are made up by the estimate 0."""
        weights: dict[int, float] = defaultdict(float)
        for number, weight in part.teachers.items():
            if number != TRUTH:
                weights[self.node_of[number]] += weight
        shortfall = 1 - sum(part.teachers.values())
        # Along a strong direction, even rounding error in a sum of weights would count as bias.
        if abs(shortfall) > 1e-14 * sum(map(abs, part.teachers.values())):
            weights[ZERO] += shortfall
        return weights

    def _variances(self, part: Part) -> FloatArray:
        return self._directions.variances[self._graph.covariances[part.rows]]

    def _support(self, parts: list[Part]) -> BoolArray:
        return np.asarray(np.any([self._variances(part) for part in parts], axis=0))

    def _n_rows(self, parts: list[Part]) -> int:
        return sum(self._graph.sizes[part.rows] for part in parts)

    def _count(self, chosen: BoolArray) -> int:
        return int(self._directions.counts @ chosen)
