"""How near each fit is to the interpolation threshold, where a ridgeless fit amplifies noise without bound.

Within one row of it, the inverse Gram matrix has no mean, and so neither has the risk.
"""

import math
from collections.abc import Sequence

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.research.settings.bases import Axes
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.fits import Fit
from selftrain.research.settings.graph import (
    FitGraph,
    Part,
    Step,
    build_graph,
    simplest_labels,
    with_known_labels,
)
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Round, Schedule


def spare_rows(problem: Problem, schedule: Schedule | Sequence[Fit]) -> FloatArray:
    """Each fit's rows less its unpenalised directions, teachers included. It is inf if there are none."""
    if isinstance(schedule, Schedule):
        return np.array([_spare_in_round(step) for step in schedule.rounds(problem)])
    graph = build_graph(problem, schedule)
    return np.array([_spare_in_step(graph, step) for step in graph.steps.values()])


def rounds_with_mean(rounds: list[Round]) -> BoolArray:
    has_mean = [True]
    for step in rounds:
        amplifies = abs(_spare_in_round(step)) <= 1 and (step.noise_std > 0 or step.hard_labels)
        forgets_teacher = step.real_weight == 1 or step.hard_labels
        has_mean.append(not amplifies and (has_mean[-1] or forgets_teacher))
    return np.array(has_mean[1:])


def fits_with_mean(graph: FitGraph) -> BoolArray:
    without_mean: set[int] = set()
    interpolated: dict[tuple[int, int], Part] = {}
    for number, step in graph.steps.items():
        parts = simplest_labels(step.parts, interpolated)
        spare = _spare_in_step(graph, step)
        # Features that the fit cannot use freely act as noise, and so do teachers that disagree.
        is_noisy = _n_free(graph, step) < max(
            graph.covariances[part.rows].rank for part in parts
        ) or any(part.noises or part.teachers != parts[0].teachers for part in parts)
        if spare <= 0 or (spare < math.inf and not is_noisy):
            interpolated.update(
                {(number, part.rows): with_known_labels(part, interpolated) for part in parts}
            )
        if (abs(spare) <= 1 and is_noisy) or any(
            without_mean.intersection(part.teachers) for part in parts
        ):
            without_mean.add(number)
    return np.array([number not in without_mean for number in graph.listed])


def _spare_in_round(step: Round) -> float:
    return (
        float(step.n_samples - step.covariance.rank)
        if step.ridge == 0 and step.covariance.rank
        else math.inf
    )


def _spare_in_step(graph: FitGraph, step: Step) -> float:
    n_free = _n_free(graph, step)
    return (
        float(sum(graph.sizes[part.rows] for part in step.parts) - n_free) if n_free else math.inf
    )


def _n_free(graph: FitGraph, step: Step) -> int:
    """The rank of the unpenalised columns, or a lower bound if the parts have different null spaces."""
    rank = max(_unpenalised_rank(graph.covariances[part.rows], step.ridge) for part in step.parts)
    return rank if step.features is None else min(rank, graph.widths[step.features])


def _unpenalised_rank(covariance: Covariance, ridge: float | FloatArray) -> int:
    if not isinstance(ridge, np.ndarray):
        return 0 if ridge else covariance.rank
    if isinstance(covariance.basis, Axes):
        return int(np.count_nonzero(covariance.eigenvalues[ridge == 0]))
    return min(covariance.rank, int(np.count_nonzero(ridge == 0)))
