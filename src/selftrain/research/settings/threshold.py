"""How near each fit is to the interpolation threshold, where a ridgeless fit amplifies any misfit.

Within one row of it, the inverse Gram matrix has no mean, and so neither has the risk.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.research.settings.bases import Axes
from selftrain.research.settings.fits import Fits
from selftrain.research.settings.graph import (
    TRUTH,
    FitGraph,
    FittedRows,
    RidgeStep,
    Weights,
    build_graph,
    combine,
)
from selftrain.research.settings.interpolation import KnownLabels, Layer, Supports
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.reduced import distinct_covariances, shared_basis
from selftrain.research.settings.schedule import Round, Schedule


def spare_rows(problem: Problem, schedule: Schedule | Fits) -> FloatArray:
    """Each fit's rows less its unpenalised directions, or inf if none. Teachers count too."""
    if isinstance(schedule, Schedule):
        return np.array([_spare_in_round(step) for step in schedule.rounds(problem)])
    graph = build_graph(problem, schedule)
    supports, spares = _find_supports(problem, graph), []
    for step in graph.steps.values():
        n_free = supports.dimension(step.parts, step.ridge == 0)
        if step.features is not None:
            n_free = min(n_free, graph.widths[step.features])
        spares.append(float(supports.n_rows(step.parts) - n_free) if n_free else math.inf)
    return np.array(spares)


def rounds_with_mean(rounds: list[Round]) -> BoolArray:
    has_mean = [True]
    for step in rounds:
        amplifies = abs(_spare_in_round(step)) <= 1 and (step.noise_std > 0 or step.hard_labels)
        forgets_teacher = step.real_weight == 1 or step.hard_labels
        has_mean.append(not amplifies and (has_mean[-1] or forgets_teacher))
    return np.array(has_mean[1:])


def fits_with_mean(problem: Problem, graph: FitGraph) -> BoolArray:
    if not any(_may_amplify(graph, step) for step in graph.steps.values()):
        return np.ones(len(graph.listed), dtype=bool)
    tails = _Tails(problem, graph)
    return np.array([tails.has_mean(number) for number in graph.listed])


def _may_amplify(graph: FitGraph, step: RidgeStep) -> bool:
    """A quick test that clears most fits, and so spares the work of `_Tails`."""
    if isinstance(step.ridge, np.ndarray):
        return not step.ridge.all()
    if step.ridge:
        return False
    covariance, *others = {graph.covariances[part.rows] for part in step.parts}
    n_rows = sum(graph.sizes[part.rows] for part in step.parts)
    return bool(others) or step.features is not None or abs(n_rows - covariance.rank) <= 1


def _spare_in_round(step: Round) -> float:
    if step.ridge or not step.covariance.rank:
        return math.inf
    return float(step.n_samples - step.covariance.rank)


def _find_supports(problem: Problem, graph: FitGraph) -> Supports:
    """Along the features if some fit treats them apart, and else along the shared eigenvectors."""
    covariances = distinct_covariances(problem, graph.covariances)
    basis, p = shared_basis(covariances), problem.n_features
    if graph.has_ridge_by_feature:
        are_exact, size = isinstance(basis, Axes), p
    else:
        are_exact = basis is not None
        size = min(max(len(each.leading) for each in covariances) + 1, p)
    masks = {
        each: each.first_eigenvalues(size) > 0 if are_exact else np.full(size, each.rank > 0)
        for each in covariances
    }
    return Supports(graph, masks, np.append(np.ones(size - 1), float(p - size + 1)), are_exact)


class _Extent(NamedTuple):
    """Where an estimate lies."""

    nonzero: BoolArray  # the directions along which it may differ from 0
    heavy: BoolArray  # those along which its square has no mean
    features: frozenset[int | None]  # the random features that it is built of; None for all else


class _Tails:
    """Follows, from fit to fit, the directions along which an estimate's square has no mean."""

    def __init__(self, problem: Problem, graph: FitGraph) -> None:
        self._graph, self._supports = graph, _find_supports(problem, graph)
        self._tested = self._supports.masks[problem.covariance]
        self._nowhere = np.zeros(len(self._tested), dtype=bool)
        self._known_labels = KnownLabels()
        self._equals: dict[int, Weights] = {}  # sums, and the fits that copy their teachers
        self._extents: dict[int, _Extent] = {}
        for number in (TRUTH, *graph.vectors):
            nonzero = ~self._nowhere
            if graph.has_ridge_by_feature:
                nonzero = graph.vectors.get(number, problem.coef) != 0
            self._extents[number] = _Extent(nonzero, self._nowhere, frozenset([None]))
        for number in graph.running_order:
            if number in graph.sums:
                self._equals[number] = self._expand(graph.sums[number])
            else:
                self._add(number, graph.steps[number])

    def has_mean(self, number: int) -> bool:
        return not (self._extent({number: 1.0}).heavy & self._tested).any()

    def _expand(self, weights: Weights) -> Weights:
        return combine(*((weights[each], self._equals.get(each, {each: 1.0})) for each in weights))

    def _extent(self, weights: Weights) -> _Extent:
        total = _Extent(self._nowhere, self._nowhere, frozenset())
        for number in self._expand(weights):
            term = self._extents[number]
            total = _Extent(
                total.nonzero | term.nonzero,
                total.heavy | term.heavy,
                total.features | term.features,
            )
        return total

    def _add(self, number: int, step: RidgeStep) -> None:
        supports, parts = self._supports, self._known_labels.simplify(step.parts)
        start = {} if step.toward is None else {step.toward: 1.0}
        # The fit moves away from its start by fitting what that leaves of the labels.
        left = [
            part._replace(teachers=self._expand(combine((1, part.teachers), (-1, start))))
            for part in parts
        ]
        layers = list(supports.layers(left, ~self._nowhere & (step.ridge == 0)))
        is_plain = step.features is None
        moved = supports.of(parts) & np.isfinite(step.ridge) if is_plain else ~self._nowhere
        n_rows, rank = supports.n_rows(parts), supports.rank(layers)
        width = math.inf if step.features is None else self._graph.widths[step.features]

        if self._can_match(step, left):
            if rank:
                self._known_labels.record(number, parts)
            n_moved = int(supports.counts @ moved)
            stays_within = not (self._extent(left[0].teachers).nonzero & ~moved).any()
            is_own_features = self._is_of_features(step, left[0].teachers) and rank >= width
            if (rank == n_moved <= width and stays_within) or is_own_features:
                self._equals[number] = self._expand(parts[0].teachers)  # only the teacher matches
                return
        elif n_rows <= min(rank, width):
            self._known_labels.record(number, parts)

        heavy = self._inherited(step, parts, start, moved, min(rank, width))
        if self._amplifies(step, layers, width):
            heavy = heavy | moved
        if rank and abs(width - rank) <= 1 and not self._is_within_features(step, left):
            # The features are nearly square on the span of the rows, and blow up outside it.
            heavy = heavy | self._unsettled(parts, rank)
        before = self._extent(start)
        features = before.features | {step.features}
        self._extents[number] = _Extent(before.nonzero | moved, heavy, features)

    def _inherited(
        self,
        step: RidgeStep,
        parts: list[FittedRows],
        start: Weights,
        moved: BoolArray,
        n_fitted: float,
    ) -> BoolArray:
        """The heavy directions that a fit takes over from its teachers and from its start."""
        supports, heavy = self._supports, self._extent(start).heavy
        if n_fitted == supports.dimension(parts):  # the rows overrule the start wherever they see
            heavy = heavy & ~supports.of(parts)
        is_fed = (heavy & supports.of(parts)).any()
        for part in parts:
            teachers = self._extent(part.teachers)
            is_fed |= (teachers.heavy & supports.of([part])).any()
            if not np.any(step.ridge) and step.features in teachers.features - {None}:
                heavy = heavy | teachers.heavy  # shared features carry over what no row sees
        return heavy | moved if is_fed else heavy

    def _amplifies(self, step: RidgeStep, layers: list[Layer], width: float) -> bool:
        """Whether some rows, which cannot all be matched, are within one of their threshold."""
        supports, parts = self._supports, [part for layer in layers for part in layer.parts]
        if width < supports.rank(layers):
            return supports.n_rows(parts) - width <= 1 and not self._can_match(step, parts)
        so_far: list[FittedRows] = []
        for layer in layers:
            so_far += layer.parts
            is_near = abs(layer.surplus) <= 1 and supports.dimension(layer.parts, layer.free) > 0
            if is_near and not self._can_match(step, so_far):
                return True
        return False

    def _can_match(self, step: RidgeStep, parts: Sequence[FittedRows]) -> bool:
        """Whether one estimate, which the fit may take at no penalty, gives all these labels."""
        if any(part.noises or part.teachers != parts[0].teachers for part in parts):
            return False
        if step.features is not None and step.ridge == 0:
            spans_rows = self._graph.widths[step.features] >= self._supports.dimension(parts)
            return spans_rows or self._is_of_features(step, parts[0].teachers)
        needed = self._extent(parts[0].teachers).nonzero & self._supports.of(parts)
        return not (needed & (step.ridge != 0)).any()

    def _is_of_features(self, step: RidgeStep, weights: Weights) -> bool:
        return step.features is not None and self._extent(weights).features <= {step.features}

    def _is_within_features(self, step: RidgeStep, parts: Sequence[FittedRows]) -> bool:
        return self._can_match(step, parts) and self._is_of_features(step, parts[0].teachers)

    def _unsettled(self, parts: Sequence[FittedRows], rank: int) -> BoolArray:
        """The directions that are not wholly within the span of the rows, which have this rank."""
        supports = self._supports
        if rank < supports.dimension(parts):
            return ~self._nowhere
        if supports.are_exact:
            return ~supports.of(parts)
        return np.full(len(self._nowhere), rank < supports.counts.sum() and len(supports.masks) > 1)
