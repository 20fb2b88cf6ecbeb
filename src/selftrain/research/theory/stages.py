"""Fits as the stages that the fixed point solves, with the limit of a zero ridge taken exactly.

A ridgeless fit has a stage for each of its layers (see `settings/interpolation.py`). Most fits have
just one.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.graph import TRUTH, FitGraph, FittedRows, RidgeStep, Weights
from selftrain.research.settings.interpolation import MAX_NULL_SPACES, KnownLabels, Layer, Supports
from selftrain.research.theory.directions import SharedDirections
from selftrain.research.theory.gains import Batches, ridge_with_features, solve_gains

ZERO = 0  # the node of the estimate 0, whose error is minus the true coefficients
# A square design is solved as if it were this much taller. Any nearer, and rounding would show.
_JUST_ABOVE_SQUARE = 1 + 1e-6


class Use(NamedTuple):
    """A stage's use of a random matrix: of some rows, or of random features."""

    matrix: int
    size: float
    covariance: Covariance | None  # None for random features
    gain: float
    teachers: Weights  # of the nodes' errors in that of the labels
    noises: Weights


@dataclass(frozen=True, eq=False)
class Stage:
    """A ridge fit that shrinks towards the node `prior`."""

    nodes: range  # its error; with random features, also the gradient of its loss
    prior: int
    ridge: FloatArray  # effective
    uses: list[Use]
    is_square: bool  # as many rows as free directions, so that any misfit gives infinite variance
    pinned: BoolArray | bool  # the directions that its random features must leave as they are


@dataclass(frozen=True, eq=False)
class SumStage:
    """One node whose error is a combination of those of earlier nodes."""

    nodes: range
    terms: Weights


class Staging:
    """Numbers the nodes: `ZERO`, the fixed vectors, and then those of each of `stages`.

    A node holds an estimate's error, which keeps its digits where the estimate is nearly right. An
    estimate that is shrunk nearly to 0 would lose them all that way, so its node holds the estimate
    itself. Those nodes are listed in `shrunk`.
    """

    def __init__(self, graph: FitGraph, directions: SharedDirections) -> None:
        self._graph, self._directions = graph, directions
        masks = {each: variances > 0 for each, variances in directions.variances.items()}
        self._supports = Supports(graph, masks, directions.counts)
        coef = directions.coef
        fixed = [-coef, *(vector - coef for vector in directions.vectors.values())]
        self.node_of = {number: node for node, number in enumerate(directions.vectors, start=1)}
        self.shrunk: set[int] = set()
        shrunk_fits = self._shrunk_fits()
        shrunk_zero = len(fixed)  # the estimate 0 again, for those fits to start from
        if shrunk_fits:
            self.shrunk.add(shrunk_zero)
            fixed.append(0 * coef)
        self.fixed_errors, self.n_nodes = np.array(fixed), len(fixed)
        self.stages: list[Stage | SumStage] = []
        self._known_labels = KnownLabels()
        self._n_matrices = len(graph.sizes) + len(graph.widths)
        for number in graph.running_order:
            if number in graph.sums:
                self._add_sum(number, graph.sums[number])
                continue
            step = graph.steps[number]
            step = step._replace(parts=tuple(self._known_labels.simplify(step.parts)))
            if step.toward is not None:
                self.node_of[number] = self.node_of[step.toward]
            else:
                self.node_of[number] = shrunk_zero if number in shrunk_fits else ZERO
            if step.features is None:
                self._add_plain(number, step)
            else:
                self._add_with_features(number, step, step.features)

    def _shrunk_fits(self) -> set[int]:
        """The fits that keep under half of every direction."""
        strongest = max(variances.max() for variances in self._directions.variances.values())
        steps = self._graph.steps
        return {number for number, step in steps.items() if np.all(step.ridge > strongest)}

    def _add_sum(self, number: int, terms: Weights) -> None:
        is_shrunk = all(self.node_of[term] in self.shrunk for term in terms)
        weights = self._on_nodes(terms, is_shrunk)
        self.stages.append(SumStage(self._new_nodes(number, 1, is_shrunk), weights))

    def _layers(self, step: RidgeStep) -> list[Layer]:
        free = np.full(len(self._directions.counts), step.ridge == 0)
        if len(self._supports.group(step.parts, free)) > MAX_NULL_SPACES:
            raise ValueError(
                f"A fit with no ridge has covariances with over {MAX_NULL_SPACES} different null "
                "spaces. Add some ridge, or use simulate_risk."
            )
        return list(self._supports.layers(step.parts, free))

    def _add_plain(self, number: int, step: RidgeStep) -> None:
        for index, layer in enumerate(self._layers(step)):
            ridge = _ridge_in_the_limit(layer)
            if index == 0 and layer.surplus > 0:  # only rows to spare can fit penalised directions
                ridge = np.where(step.ridge == 0, ridge, step.ridge)
            self._add(number, step, layer.parts, ridge, layer.surplus)

    def _add_with_features(self, number: int, step: RidgeStep, features: int) -> None:
        supports, parts, width = self._supports, step.parts, self._graph.widths[features]
        n_rows, n_seen = supports.n_rows(parts), supports.dimension(parts)
        if not n_seen:
            return
        use = Use(len(self._graph.sizes) + features, float(width), None, 1.0, {}, {})
        layers = self._layers(step)
        rank, unseen = supports.rank(layers), ~supports.of(parts)
        if step.ridge or width < rank or width == rank == n_rows < n_seen:
            surplus = math.inf if step.ridge else n_rows - width
            batches = self._batches(step, parts, surplus)
            ridge = ridge_with_features(batches, float(step.ridge), width)
            self._add(number, step, parts, np.full(len(unseen), ridge), surplus, use)
        elif rank == n_seen and not any(mask[unseen].any() for mask in supports.masks.values()):
            self._add_plain(number, step)  # the features span all that matters
        elif width > rank:
            # Each layer adds the shortest weights that leave the earlier layers' directions alone.
            pinned = np.zeros(len(unseen), dtype=bool)
            for layer in layers:
                ridges = _ridge_in_the_limit(layer)
                self._add(number, step, layer.parts, ridges, layer.surplus, use, pinned)
                pinned = pinned | layer.free
        else:
            raise ValueError(
                f"With no ridge, {width} random features for rows of that rank have no finite "
                "theory. Add some ridge."
            )

    def _add(
        self,
        number: int,
        step: RidgeStep,
        parts: Sequence[FittedRows],
        ridge: FloatArray,
        surplus: float,
        features: Use | None = None,
        pinned: BoolArray | bool = False,
    ) -> None:
        """Append a stage. It interpolates its parts unless their `surplus` of rows is positive."""
        batches = self._batches(step, parts, surplus)
        solved = solve_gains(batches, ridge)
        if surplus <= 0:
            self._known_labels.record(number, parts)
        prior, uses = self.node_of[number], []
        is_shrunk = prior in self.shrunk
        for part, size, gain in zip(parts, batches.sizes, solved.gains, strict=True):
            matrix, covariance = part.rows, self._graph.covariances[part.rows]
            if surplus == 0:  # it copies its teacher or blows up, whichever rows it has
                matrix, self._n_matrices = self._n_matrices, self._n_matrices + 1
            teachers = self._on_nodes(part.teachers, is_shrunk)
            uses.append(Use(matrix, size, covariance, gain, teachers, part.noises))
        if features:
            uses.append(features)
        nodes = self._new_nodes(number, 2 if features else 1, is_shrunk)
        self.stages.append(Stage(nodes, prior, solved.ridge, uses, surplus == 0, pinned))

    def _new_nodes(self, number: int, count: int, is_shrunk: bool) -> range:
        """The first of them becomes the node of the estimate `number`."""
        nodes = range(self.n_nodes, self.n_nodes + count)
        self.node_of[number], self.n_nodes = nodes.start, nodes.stop
        if is_shrunk:
            self.shrunk.add(nodes.start)
        return nodes

    def _batches(self, step: RidgeStep, parts: Sequence[FittedRows], surplus: float) -> Batches:
        sizes = np.array([float(self._graph.sizes[part.rows]) for part in parts])
        if surplus == 0:
            sizes *= _JUST_ABOVE_SQUARE
        slacks = [step.n_samples / part.repeats if surplus >= 0 else 0.0 for part in parts]
        covariances = [self._graph.covariances[part.rows] for part in parts]
        variances = np.array([self._directions.variances[each] for each in covariances])
        return Batches(sizes, np.array(slacks), variances, self._directions.counts)

    def _on_nodes(self, estimates: Weights, is_shrunk: bool) -> Weights:
        """The nodes that add up to a combination of estimates if `is_shrunk`, or else to its error.

        `ZERO` makes up for any true coefficients that the other nodes leave over.
        """
        weights: Weights = defaultdict(float)
        of_errors = []
        for number, weight in estimates.items():
            if number != TRUTH:
                weights[self.node_of[number]] += weight
            if number == TRUTH or self.node_of[number] not in self.shrunk:
                of_errors.append(weight)
        shortfall = (0 if is_shrunk else 1) - sum(of_errors)
        # Along a strong direction, even rounding error in a sum of weights would count as bias.
        if abs(shortfall) > 1e-14 * sum(map(abs, of_errors)):
            weights[ZERO] += shortfall
        return weights


def _ridge_in_the_limit(layer: Layer) -> FloatArray:
    """0 for least squares, any even ridge for interpolation, and inf for other directions."""
    return np.where(layer.free, 1.0 if layer.surplus < 0 else 0.0, np.inf)
