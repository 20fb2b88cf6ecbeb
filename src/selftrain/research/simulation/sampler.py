"""What all samplers share: running an experiment's fits in order, and scoring their estimates."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import islice
from typing import ClassVar, NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.numerics.angles import error_rate
from selftrain.parallel import stop_if_interrupted
from selftrain.research.settings.bases import Axes, Basis, same_basis
from selftrain.research.settings.covariance import EPSILON, Covariance
from selftrain.research.settings.graph import TRUTH
from selftrain.research.settings.reduced import shared_basis
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.chunk import Chunk
from selftrain.research.simulation.columns import Eigenvectors
from selftrain.research.simulation.experiment import LATEST, Experiment
from selftrain.research.simulation.signs import signs_cost
from selftrain.research.simulation.trials import Cost, total_cost

_SCORED_AT_ONCE = 2**13  # floats; more would save few calls, and push the designs out of the cache


class _Lifetime(NamedTuple):
    """One fit's own cost, and the things in `Chunk` that it is the first or the last to need."""

    own: Cost
    made: dict[Hashable, Cost]
    expiring: list[Hashable]


class _Result(NamedTuple):
    place: int  # among the results
    estimates: FloatArray
    coef: FloatArray  # the true coefficients, as seen from the same origin as the estimates


class Sampler(ABC):
    """Draws estimates, for a chunk of trials, from their exact finite-sample law.

    Estimates have shape (trials, coordinates). Unless a sampler chooses other coordinates, they are
    in the eigenbasis that the covariances share, if there is one.
    """

    name: ClassVar[str]
    chunk_floats: ClassVar[int] = 2**20  # the working memory at which a chunk runs fastest
    two_core_share: ClassVar[float] = 0.55  # time on two cores, over time on one

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.problem, self.graph = experiment, experiment.problem, experiment.graph
        self.n_results = experiment.n_results

    @abstractmethod
    def fit_fresh(self, teachers: FloatArray, round_: Round, chunk: Chunk) -> FloatArray:
        """Fit rows that no other fit uses, labelled by each teacher."""

    @abstractmethod
    def fresh_cost(self, round_: Round) -> Cost:
        """Predict the cost of `fit_fresh`, without allocating anything of its size."""

    def fit_shared(self, number: int, chunk: Chunk) -> FloatArray:
        """Run a step of the graph, and keep in `chunk` whatever other steps can use."""
        raise NotImplementedError(f"The {self.name} sampler takes only fresh fits.")

    def shared_cost(self, number: int) -> tuple[Cost, dict[Hashable, Cost]]:
        """The cost of `fit_shared` itself, and that of each thing which it keeps, by key."""
        raise NotImplementedError(f"The {self.name} sampler takes only fresh fits.")

    @cached_property
    def basis(self) -> Basis:
        shared = shared_basis(self.experiment.covariances)
        return Axes() if shared is None or self.graph.has_ridge_by_feature else shared

    @property
    def n_coordinates(self) -> int:
        return self.problem.n_features

    @cached_property
    def coef(self) -> FloatArray:
        """The true coefficients, in this sampler's coordinates."""
        return self.basis.to_eigen(self.problem.coef)

    def is_diagonal(self, covariance: Covariance) -> bool:
        """Whether it is so in the basis of the estimates."""
        return not len(covariance.leading) or same_basis(covariance.basis, self.basis)

    def variances(self, covariance: Covariance) -> FloatArray | None:
        """Along this sampler's coordinates, if the covariance is diagonal in them."""
        return covariance.eigenvalues if self.is_diagonal(covariance) else None

    @cached_property
    def eigenvectors(self) -> dict[Covariance, Eigenvectors]:
        covariances = self.experiment.covariances
        return {each: Eigenvectors(each, not self.is_diagonal(each)) for each in covariances}

    def costs(self) -> list[tuple[Cost, int]]:
        """The cost of each distinct fit, with the memory then in use, and how often it runs."""
        n_runs = self.experiment.n_runs
        if self.experiment.is_schedule:  # which keeps nothing from round to round
            return [(self._cost(number)[0], count) for number, count in n_runs.items()]
        costs = []
        held: dict[Hashable, float] = {}
        for number, (own, made, expiring) in self._lifetimes.items():
            in_use = Cost(0, 0, sum(held.values()))
            costs.append((total_cost(own, in_use, *made.values()), n_runs[number]))
            held.update({key: cost.n_floats for key, cost in made.items()})
            for key in expiring:
                del held[key]
        return costs

    def _cost(self, number: int) -> tuple[Cost, dict[Hashable, Cost]]:
        """Of a fit or a sum itself, and of each thing that it needs but the estimates."""
        if fresh := self.experiment.fresh.get(number):
            cost = self.fresh_cost(fresh.round)
            if fresh.round.hard_labels:
                cost = total_cost(cost, signs_cost(fresh.round))
            return cost, {}
        if number in self.graph.sums:
            n_terms = len(self.graph.sums[number])
            return Cost(3e-6 * n_terms, 1e-9 * n_terms * self.n_coordinates, 0), {}
        cost, needs = self.shared_cost(number)
        for part in self.graph.steps[number].parts:
            for noise in part.noises:
                needs["noise", noise] = Cost(0, 0, self.n_rows(part.rows))
        return cost, needs

    def n_rows(self, rows: int) -> int:
        """Rotating Gaussian rows changes no fit, so as many as their rank will do."""
        return min(self.graph.sizes[rows], self.graph.covariances[rows].rank)

    @cached_property
    def _lifetimes(self) -> dict[int, _Lifetime]:
        """For each fit or sum of a list, in running order."""
        numbers, one_estimate = self.experiment.n_runs, Cost(0, 0, self.n_coordinates)
        lifetimes = {}
        last_needed: dict[Hashable, int] = {}
        for number in numbers:
            own, needs = self._cost(number)
            # The fixed vectors are not among the numbers, and are never let go.
            estimates = [each for each in self.experiment.inputs(number) if each in numbers]
            needs.update(dict.fromkeys([*estimates, number], one_estimate))
            made = {key: cost for key, cost in needs.items() if key not in last_needed}
            lifetimes[number] = _Lifetime(own, made, [])
            last_needed.update(dict.fromkeys(needs, number))
        for key, number in last_needed.items():
            lifetimes[number].expiring.append(key)
        return lifetimes

    def scores(self, n_trials: int, rng: np.random.Generator) -> FloatArray:
        """Risks and error rates, with shape (trials, 2, results)."""
        results, scores = self._results(n_trials, rng), np.empty((self.n_results, 2, n_trials))
        at_once = max(_SCORED_AT_ONCE // (n_trials * self.n_coordinates), 1)
        while some := list(islice(results, at_once)):
            places, shifted, coefs = map(np.array, zip(*some, strict=True))
            scores[places, 0] = self.squared_norm(shifted - coefs[:, None])
            estimates = shifted + (self.coef - coefs)[:, None] if self._shifted_coefs else shifted
            scores[places, 1] = self.error_rates(estimates, rng)
        return scores.T

    def path(self, rng: np.random.Generator) -> FloatArray:
        """One trial's coefficients, with shape (results, p)."""
        path = np.empty((self.n_results, self.n_coordinates))
        for place, shifted, coef in self._results(1, rng):
            path[place] = shifted[0] + (self.coef - coef)
        return self.basis.from_eigen(path)

    def squared_norm(self, vectors: FloatArray) -> FloatArray:
        """``v' Sigma v`` along the last axis, for the covariance of the test rows."""
        variances = self.test_variances
        if variances is None:
            return self.problem.covariance.squared_norm(vectors)
        return np.asarray(np.square(vectors) @ variances)

    @cached_property
    def test_variances(self) -> FloatArray | None:
        return self.variances(self.problem.covariance)

    def error_rates(self, estimates: FloatArray, rng: np.random.Generator) -> FloatArray:
        """On Gaussian test rows, for estimates along the last axis."""
        weighted = self._weighted_coef
        variances = self.squared_norm(estimates)
        return error_rate(estimates @ weighted, variances, float(self.coef @ weighted))

    @cached_property
    def _weighted_coef(self) -> FloatArray:
        if self.test_variances is None:
            return self.problem.covariance.multiply(self.coef)
        return np.asarray(self.test_variances * self.coef)

    def _results(self, n_trials: int, rng: np.random.Generator) -> Iterator[_Result]:
        chunk = Chunk(n_trials, self.n_coordinates, rng)
        chunk.kept[TRUTH] = self.coef
        return self._rounds(chunk) if self.experiment.is_schedule else self._listed_fits(chunk)

    def _rounds(self, chunk: Chunk) -> Iterator[_Result]:
        kept, has_true_scale = chunk.kept, True
        for place, number in enumerate(self.experiment.order):
            # Signs lose the scale of the true coefficients, and only real labels bring it back.
            round_ = self.experiment.fresh[number].round
            has_true_scale = not round_.hard_labels and (has_true_scale or round_.real_weight != 0)
            coef = self._shifted_coefs.get(number, self.coef) if has_true_scale else self.coef
            if coef is not kept[TRUTH]:
                kept[LATEST], kept[TRUTH] = kept.get(LATEST, 0) + (coef - kept[TRUTH]), coef
            kept[LATEST] = self._run(number, chunk)
            yield _Result(place, kept[LATEST], coef)

    def _listed_fits(self, chunk: Chunk) -> Iterator[_Result]:
        places = defaultdict(list)
        for place, number in enumerate(self.graph.listed):
            places[number].append(place)
        for number, vector in self.graph.vectors.items():  # a flow that has not begun is one
            chunk.kept[number] = self.basis.to_eigen(vector)
            for place in places[number]:
                yield _Result(place, chunk.mix({number: 1.0}), self.coef)
        for number, lifetime in self._lifetimes.items():
            estimates = chunk.kept[number] = self._run(number, chunk)
            for key in lifetime.expiring:
                chunk.kept.pop(key, None)
            for place in places[number]:
                yield _Result(place, estimates, self.coef)

    def _run(self, number: int, chunk: Chunk) -> FloatArray:
        stop_if_interrupted()
        if fresh := self.experiment.fresh.get(number):
            estimates = self.fit_fresh(chunk.mix(fresh.teachers), fresh.round, chunk)
        elif number in self.graph.steps:
            estimates = self.fit_shared(number, chunk)
        else:
            return chunk.mix(self.graph.sums[number])
        toward = self.experiment.towards.get(number)
        return estimates if toward is None else estimates + chunk.kept[toward]

    @cached_property
    def _shifted_coefs(self) -> dict[int, FloatArray]:
        """The true coefficients, less any that are both huge and kept whole by a schedule's round.

        Beside such a coefficient the noise would round away. Moving the origin to it changes
        nothing else.
        """
        if self.test_variances is None or not self.experiment.is_schedule:
            return {}
        is_huge = np.sqrt(EPSILON * self.test_variances) * abs(self.coef) > self.problem.noise_std
        coefs = {}
        for number, (_, round_) in self.experiment.fresh.items() if is_huge.any() else ():
            variances = self.variances(round_.covariance)
            if variances is not None:
                tau = round_.covariance.effective_ridge(round_.n_samples, round_.ridge)
                if (is_certain := is_huge & (variances > tau / EPSILON)).any():
                    coefs[number] = np.where(is_certain, 0.0, self.coef)
        return coefs
