"""What the samplers run: the rounds of a schedule, or a list of fits, in one form."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.fits import Fits
from selftrain.research.settings.graph import (
    TRUTH,
    FitGraph,
    RidgeStep,
    Weights,
    build_graph,
    combine,
)
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.reduced import distinct_covariances
from selftrain.research.settings.schedule import Round, Schedule
from selftrain.research.settings.threshold import fits_with_mean, rounds_with_mean

LATEST = -1  # the number under which a schedule keeps its latest estimate


class FreshFit(NamedTuple):
    """A plain ridge fit to one set of rows that no other fit uses."""

    teachers: Weights
    round: Round


@dataclass(frozen=True, eq=False)
class Experiment:
    """Numbered fits and sums, and the order in which they run.

    Every round of a schedule is a fresh fit. Like rounds share a number, which `order` repeats. A
    fit that shrinks towards an estimate has that estimate taken off its teachers, and added to its
    result.
    """

    problem: Problem
    fresh: dict[int, FreshFit]
    graph: FitGraph  # whose steps are the fits that are not fresh
    towards: dict[int, int]
    order: list[int]
    has_mean: BoolArray  # for each result
    is_schedule: bool  # then each entry of `order` is a result; else the graph lists the results

    @property
    def n_results(self) -> int:
        return len(self.has_mean)

    @cached_property
    def covariances(self) -> list[Covariance]:
        """That of the test rows, and then each other one once."""
        fresh = [fit.round.covariance for fit in self.fresh.values()]
        return distinct_covariances(self.problem, [*fresh, *self.graph.covariances])

    @cached_property
    def n_runs(self) -> Counter[int]:
        """How often each number runs, in the order of their first runs."""
        return Counter(self.order)

    def inputs(self, number: int) -> list[int]:
        """The estimates that a fit or a sum reads."""
        if number in self.graph.sums:
            return list(self.graph.sums[number])
        parts = [self.fresh[number]] if number in self.fresh else self.graph.steps[number].parts
        teachers = [teacher for part in parts for teacher in part.teachers]
        return [*teachers, self.towards[number]] if number in self.towards else teachers

    def batches(self) -> set[tuple[int, float, Covariance]]:
        """The size, the least ridge and the covariance of each set of rows in each fit."""
        graph, rounds = self.graph, [fit.round for fit in self.fresh.values()]
        return {(each.n_samples, each.ridge, each.covariance) for each in rounds} | {
            (graph.sizes[part.rows], float(np.min(step.ridge)), graph.covariances[part.rows])
            for step in graph.steps.values()
            for part in step.parts
        }


def make_experiment(problem: Problem, schedule: Schedule | Fits) -> Experiment:
    if isinstance(schedule, Schedule):
        return _from_rounds(problem, schedule.rounds(problem))
    return _from_graph(problem, build_graph(problem, schedule))


def is_plain(step: RidgeStep) -> bool:
    """Whether the fit has one ridge and no random features, and so can use any orthonormal axes."""
    return step.features is None and not isinstance(step.ridge, np.ndarray)


def _from_rounds(problem: Problem, rounds: list[Round]) -> Experiment:
    numbers = {each: number for number, each in enumerate(dict.fromkeys(rounds), start=TRUTH + 1)}
    fresh = {}
    for each, number in numbers.items():
        teachers = {LATEST: 1 - each.real_weight, TRUTH: each.real_weight}
        fresh[number] = FreshFit(combine((1, teachers)), each)
    no_others = FitGraph(sizes=[], covariances=[], widths=[], vectors={}, steps={}, listed=[])
    order = [numbers[each] for each in rounds]
    has_mean = rounds_with_mean(rounds)
    return Experiment(problem, fresh, no_others, {}, order, has_mean, is_schedule=True)


def _from_graph(problem: Problem, graph: FitGraph) -> Experiment:
    n_users = Counter(part.rows for step in graph.steps.values() for part in step.parts)
    fresh, others, towards = {}, {}, {}
    for number, step in graph.steps.items():
        if step.toward is not None:
            towards[number] = step.toward
            parts = tuple(
                part._replace(teachers=combine((1, part.teachers), (-1, {step.toward: 1.0})))
                for part in step.parts
            )
            step = step._replace(parts=parts, toward=None)
        part = step.parts[0]
        if is_plain(step) and len(step.parts) == 1 and n_users[part.rows] == 1:
            size, covariance = graph.sizes[part.rows], graph.covariances[part.rows]
            noise_std = math.hypot(*part.noises.values())
            round_ = Round(size, float(step.ridge), covariance, 0.0, noise_std)
            fresh[number] = FreshFit(part.teachers, round_)
        else:
            others[number] = step
    order, has_mean = graph.running_order, fits_with_mean(problem, graph)
    rest = replace(graph, steps=others)
    return Experiment(problem, fresh, rest, towards, order, has_mean, is_schedule=False)
