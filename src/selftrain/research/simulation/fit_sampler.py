"""What the samplers of a list of fits have in common."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from selftrain.checks import FloatArray
from selftrain.numerics.angles import error_rate
from selftrain.parallel import stop_if_interrupted
from selftrain.research.settings.bases import Axes, Basis, same_basis
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.graph import TRUTH, FitGraph, Part
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.reduced import distinct_covariances, shared_basis
from selftrain.research.simulation.normals import draw_normals
from selftrain.research.simulation.sampler import Cost, Sampler

Value = TypeVar("Value")


class Trials:
    """A chunk of trials under way. It keeps each draw or factorisation for as long as some fit needs it."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size, self.rng = size, rng
        self.kept: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self.kept:
            self.kept[key] = make()
        value: Value = self.kept[key]
        return value

    def teachers(self, part: Part, n_features: int) -> FloatArray:
        """The coefficients that label `part`, for each trial."""
        mixed = np.zeros((self.size, n_features))
        for number, weight in part.teachers.items():
            mixed += weight * self.kept["estimate", number]
        return mixed

    def noise(self, part: Part, n_rows: int) -> FloatArray:
        """The noise on the labels of `part`, for each trial."""
        mixed = np.zeros((self.size, n_rows))
        for number, weight in part.noises.items():
            mixed += weight * self.once(
                ("noise", number), lambda: draw_normals((self.size, n_rows), self.rng)
            )
        return mixed


class _Lifetimes(NamedTuple):
    """For each fit, the things in `Trials` that it is the first to need, and those that it is the last to need."""

    made: dict[int, dict[Hashable, Cost]]
    expiring: dict[int, list[Hashable]]


class FitSampler(Sampler):
    """Runs the fits in order. Estimates are in the covariances' eigenbasis if they share one."""

    def __init__(self, problem: Problem, graph: FitGraph) -> None:
        super().__init__(problem, len(graph.listed))
        self.graph = graph

    @abstractmethod
    def needs(self, number: int) -> Mapping[Hashable, Cost]:
        """What a fit keeps in `Trials`, by key, with the cost of making each thing and its size."""

    @abstractmethod
    def own_cost(self, number: int) -> Cost:
        """The cost of a fit once those things are made."""

    @abstractmethod
    def fit(self, number: int, trials: Trials) -> FloatArray: ...

    @cached_property
    def basis(self) -> Basis:
        shared = shared_basis(distinct_covariances(self.problem, self.graph.covariances))
        return Axes() if shared is None or self.graph.has_ridge_by_feature else shared

    def is_diagonal(self, covariance: Covariance) -> bool:
        """Whether it is so in the coordinates of the estimates."""
        return not len(covariance.leading) or same_basis(covariance.basis, self.basis)

    def costs(self) -> list[tuple[Cost, int]]:
        costs, held = [], {}
        for number in self.graph.steps:
            made, own = self._lifetimes.made[number], self.own_cost(number)
            held.update({key: cost.n_floats for key, cost in made.items()})
            per_chunk = own.per_chunk + sum(cost.per_chunk for cost in made.values())
            per_trial = own.per_trial + sum(cost.per_trial for cost in made.values())
            costs.append((Cost(per_chunk, per_trial, own.n_floats + sum(held.values())), 1))
            for key in self._lifetimes.expiring[number]:
                del held[key]
        return costs

    def _all_needs(self, number: int) -> dict[Hashable, Cost]:
        needs = dict(self.needs(number))
        p = self.problem.n_features
        needs["estimate", number] = Cost(0, 0, p)
        for part in self.graph.steps[number].parts:
            needs.update({("estimate", teacher): Cost(0, 0, p) for teacher in part.teachers})
            needs.update(
                {("noise", noise): Cost(0, 0, self.n_rows(part.rows)) for noise in part.noises}
            )
        return needs

    def n_rows(self, rows: int) -> int:
        """A fit does not change when Gaussian rows are rotated, so as many as their rank will do."""
        return min(self.graph.sizes[rows], self.graph.covariances[rows].rank)

    @cached_property
    def _lifetimes(self) -> _Lifetimes:
        lifetimes = _Lifetimes({}, {number: [] for number in self.graph.steps})
        last_needed: dict[Hashable, int] = {}
        for number in self.graph.steps:
            needs = self._all_needs(number)
            lifetimes.made[number] = {
                key: cost for key, cost in needs.items() if key not in last_needed
            }
            last_needed.update(dict.fromkeys(needs, number))
        for key, number in last_needed.items():
            lifetimes.expiring[number].append(key)
        return lifetimes

    @cached_property
    def _fixed(self) -> dict[int, FloatArray]:
        vectors = {TRUTH: self.problem.coef, **self.graph.vectors}
        return {number: self.basis.to_eigen(vector) for number, vector in vectors.items()}

    def _estimates(
        self, n_trials: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, FloatArray]]:
        trials = Trials(n_trials, rng)
        trials.kept.update({("estimate", number): vector for number, vector in self._fixed.items()})
        for number in self.graph.steps:
            stop_if_interrupted()
            estimates = trials.kept["estimate", number] = self.fit(number, trials)
            for key in self._lifetimes.expiring[number]:
                trials.kept.pop(key, None)
            yield number, estimates

    def scores(self, n_trials: int, rng: np.random.Generator) -> FloatArray:
        covariance, coef = self.problem.covariance, self.problem.coef
        weighted = self.basis.to_eigen(covariance.multiply(coef))
        scores = {}
        for number, estimates in self._estimates(n_trials, rng):
            variances = self._risk(estimates + self._fixed[TRUTH])
            rates = error_rate(
                estimates @ weighted, variances, float(self._fixed[TRUTH] @ weighted)
            )
            scores[number] = self._risk(estimates), rates
        return np.array([scores[number] for number in self.graph.listed]).T

    def _risk(self, estimates: FloatArray) -> FloatArray:
        if self._tests_diagonally:
            return np.asarray(
                np.square(estimates - self._fixed[TRUTH]) @ self.problem.covariance.eigenvalues
            )
        return self.problem.risk(estimates)

    @cached_property
    def _tests_diagonally(self) -> bool:
        return self.is_diagonal(self.problem.covariance)

    def path(self, rng: np.random.Generator) -> FloatArray:
        listed = set(self.graph.listed)
        estimates = {
            number: values[0] for number, values in self._estimates(1, rng) if number in listed
        }
        return self.basis.from_eigen(np.array([estimates[number] for number in self.graph.listed]))
