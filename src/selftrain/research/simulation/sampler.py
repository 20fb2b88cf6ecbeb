"""What all samplers share: running an experiment's fits in order, and scoring their estimates."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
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

_SCORED_AT_ONCE = 2**15  # floats; enough to hide the overhead of calls, and still in the cache


class _Lifetimes(NamedTuple):
    """For each fit, the things in `Chunk` that it is the first to need, and the last to need."""

    made: dict[int, dict[Hashable, Cost]]
    expiring: dict[int, list[Hashable]]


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

    def shared_cost(self, number: int) -> tuple[Cost, Mapping[Hashable, Cost]]:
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
        costs = []
        held: dict[Hashable, float] = {}
        for number, n_runs in self.experiment.n_runs.items():
            made = self._lifetimes.made[number]
            own = self._own_costs[number][0]
            costs.append((total_cost(own, *made.values(), Cost(0, 0, sum(held.values()))), n_runs))
            held.update({key: cost.n_floats for key, cost in made.items()})
            for key in self._lifetimes.expiring[number]:
                del held[key]
        return costs

    @cached_property
    def _own_costs(self) -> dict[int, tuple[Cost, Mapping[Hashable, Cost]]]:
        costs: dict[int, tuple[Cost, Mapping[Hashable, Cost]]] = {}
        for number, (_, round_) in self.experiment.fresh.items():
            cost = self.fresh_cost(round_)
            costs[number] = total_cost(cost, signs_cost(round_)) if round_.hard_labels else cost, {}
        for number, step in self.graph.steps.items():
            cost, kept = self.shared_cost(number)
            noises: dict[Hashable, Cost] = {
                ("noise", noise): Cost(0, 0, self.n_rows(part.rows))
                for part in step.parts
                for noise in part.noises
            }
            costs[number] = cost, {**kept, **noises}
        for number, terms in self.graph.sums.items():
            costs[number] = Cost(3e-6 * len(terms), 1e-9 * len(terms) * self.n_coordinates, 0), {}
        return costs

    def n_rows(self, rows: int) -> int:
        """Rotating Gaussian rows changes no fit, so as many as their rank will do."""
        return min(self.graph.sizes[rows], self.graph.covariances[rows].rank)

    @cached_property
    def _lifetimes(self) -> _Lifetimes:
        numbers, one_estimate = self.experiment.n_runs, Cost(0, 0, self.n_coordinates)
        lifetimes = _Lifetimes({}, {number: [] for number in numbers})
        last_needed: dict[Hashable, int] = {}
        for number in numbers:
            # The fixed vectors are not among the numbers, and are never let go.
            estimates = [each for each in self.experiment.inputs(number) if each in numbers]
            needs = {**self._own_costs[number][1]}
            needs.update(dict.fromkeys([*estimates, number], one_estimate))
            lifetimes.made[number] = {key: needs[key] for key in needs if key not in last_needed}
            last_needed.update(dict.fromkeys(needs, number))
        for key, number in last_needed.items():
            lifetimes.expiring[number].append(key)
        return lifetimes

    def scores(self, n_trials: int, rng: np.random.Generator) -> FloatArray:
        """Risks and error rates, with shape (trials, 2, results)."""
        results, scores = self._results(n_trials, rng), []
        at_once = max(_SCORED_AT_ONCE // (n_trials * self.n_coordinates), 1)
        while some := list(islice(results, at_once)):
            shifted, coefs = map(np.array, zip(*some, strict=True))
            risks = self.squared_norm(shifted - coefs[:, None])
            estimates = shifted + (self.coef - coefs)[:, None] if self._shifted_coefs else shifted
            scores.append([risks, self.error_rates(estimates, rng)])
        return np.concatenate(scores, axis=1)[:, self._places].transpose(2, 0, 1)

    def path(self, rng: np.random.Generator) -> FloatArray:
        """One trial's coefficients, with shape (results, p)."""
        path = [shifted[0] + (self.coef - coef) for shifted, coef in self._results(1, rng)]
        return self.basis.from_eigen(np.array(path)[self._places])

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

    @cached_property
    def _places(self) -> list[int] | slice:
        """Where each result stands among those of `_results`."""
        if self.experiment.is_schedule:
            return slice(None)
        places = {number: place for place, number in enumerate(self._reported)}
        return [places[number] for number in self.graph.listed]

    @cached_property
    def _reported(self) -> dict[int, None]:
        """The numbers of the results, in the order in which `_results` meets them."""
        listed = set(self.experiment.fresh if self.experiment.is_schedule else self.graph.listed)
        numbers = [*self.graph.vectors, *self.experiment.n_runs]
        return dict.fromkeys(number for number in numbers if number in listed)

    def _results(
        self, n_trials: int, rng: np.random.Generator
    ) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Each result's estimates, and the true coefficients as seen from the same origin."""
        chunk, expiring = Chunk(n_trials, self.n_coordinates, rng), self._lifetimes.expiring
        kept = chunk.kept
        kept.update({TRUTH: self.coef, LATEST: 0.0})
        for number, vector in self.graph.vectors.items():
            kept[number] = self.basis.to_eigen(vector)
            if number in self._reported:
                yield chunk.mix({number: 1.0}), self.coef
        for number in self.experiment.order:
            stop_if_interrupted()
            coef = self._shifted_coefs.get(number, self.coef)
            if coef is not kept[TRUTH]:
                kept[LATEST], kept[TRUTH] = kept[LATEST] + (coef - kept[TRUTH]), coef
            kept[LATEST] = kept[number] = self._run(number, chunk)
            for key in expiring[number]:
                kept.pop(key, None)
            if number in self._reported:
                yield kept[LATEST], coef

    def _run(self, number: int, chunk: Chunk) -> FloatArray:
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
        nothing else, unless the labels are hard.
        """
        if self.test_variances is None or not self.experiment.is_schedule:
            return {}
        is_huge = np.sqrt(EPSILON * self.test_variances) * abs(self.coef) > self.problem.noise_std
        coefs = {}
        for number, (_, round_) in self.experiment.fresh.items() if is_huge.any() else ():
            variances = self.variances(round_.covariance)
            if variances is not None and not round_.hard_labels:
                tau = round_.covariance.effective_ridge(round_.n_samples, round_.ridge)
                if (is_certain := is_huge & (variances > tau / EPSILON)).any():
                    coefs[number] = np.where(is_certain, 0.0, self.coef)
        return coefs
