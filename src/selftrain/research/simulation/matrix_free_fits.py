"""The matrix-free sampler for fits to one set of rows each. What one fit reveals of the rows, the next inherits."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.graph import FitGraph
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.fit_sampler import FitSampler, Trials
from selftrain.research.simulation.matrix_free import FitEquations, split_round
from selftrain.research.simulation.revealed import RidgeResolvent
from selftrain.research.simulation.sampler import Cost


class MatrixFreeFits(FitSampler):
    """O(p K^2) time and O(p K) memory for a set of rows, where K counts the solver steps of all its fits."""

    name = "matrix-free"
    two_core_share = 0.8  # its many short calls queue for the interpreter
    chunk_floats = 2**21

    @staticmethod
    def can_draw(graph: FitGraph) -> bool:
        plain = all(len(step.parts) == 1 and step.features is None for step in graph.steps.values())
        return (
            plain
            and not graph.has_ridge_by_feature
            and all(each.rank for each in graph.covariances)
        )

    def __init__(self, problem: Problem, graph: FitGraph) -> None:
        super().__init__(problem, graph)
        self._rows = {number: step.parts[0].rows for number, step in graph.steps.items()}
        rounds = {
            number: Round(
                graph.sizes[rows],
                float(graph.steps[number].ridge),
                graph.covariances[rows],
                0.0,
                0.0,
            )
            for number, rows in self._rows.items()
        }
        splits = {
            step: None if step.spans_features else split_round(step)
            for step in set(rounds.values())
        }
        self._splits = {number: splits[step] for number, step in rounds.items()}
        self._n_steps: Counter[int] = Counter()  # predicted, for each set of rows
        for number, split in self._splits.items():
            self._n_steps[self._rows[number]] += split.n_steps + 2 if split else 1

    def needs(self, number: int) -> dict[Hashable, Cost]:
        rows = self._rows[number]
        k, p = self._n_steps[rows], self.graph.covariances[rows].rank
        per_step = 2e-6 + 4e-8 * k + 2 * p * (1.2e-8 + 9e-10 * k)
        return {
            ("rows", rows): Cost(2.2e-4 * k, k * per_step, (4 * p + 3 * k) * (k + 4)),
            ("equations", rows, self._splits[number]): Cost(0, 0, 4 * k * k),
        }

    def own_cost(self, number: int) -> Cost:
        p = self.problem.n_features
        return Cost(2e-4, 1e-8 * p, 8 * p)

    def fit(self, number: int, trials: Trials) -> FloatArray:
        (part,), split = self.graph.steps[number].parts, self._splits[number]
        n, covariance = self.graph.sizes[part.rows], self.graph.covariances[part.rows]
        kappa, room = split.kappa if split else 0.0, self._n_steps[part.rows] + 4
        resolvent = trials.once(
            ("rows", part.rows),
            lambda: RidgeResolvent(trials.size, n, covariance.rank, kappa, room, trials.rng),
        )
        resolvent.set_kappa(kappa)
        noise = (
            resolvent.respond(trials.noise(part, self.n_rows(part.rows))) if part.noises else None
        )

        teachers = trials.teachers(part, self.problem.n_features)
        rotates = not self.is_diagonal(covariance)
        seen = (covariance.basis.to_eigen(teachers) if rotates else teachers)[:, covariance.support]
        variances = covariance.eigenvalues[covariance.support]
        if split:
            key = "equations", part.rows, split
            seen = trials.once(
                key, lambda: FitEquations(variances, split, resolvent, trials.size)
            ).solve(seen, noise)
        elif noise is not None:
            seen = seen + resolvent.span.expand(noise) / np.sqrt(variances)
        students = np.zeros(teachers.shape)
        students[:, covariance.support] = seen
        return covariance.basis.from_eigen(students) if rotates else students
