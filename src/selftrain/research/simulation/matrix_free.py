"""The matrix-free sampler: solve a fit's equations while drawing only what the solver touches."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.chunk import Chunk
from selftrain.research.simulation.equations import FitEquations, Splitting, find_splitting
from selftrain.research.simulation.experiment import Experiment, is_plain
from selftrain.research.simulation.least_squares import (
    is_least_squares,
    least_squares,
    least_squares_cost,
)
from selftrain.research.simulation.revealed import Projector, Resolvent, RidgeResolvent
from selftrain.research.simulation.sampler import Sampler
from selftrain.research.simulation.signs import hard_labels
from selftrain.research.simulation.trials import Cost, total_cost

_SPARE_STEPS = 4  # room beyond the predicted steps; running out of it costs a copy


class MatrixFreeSampler(Sampler):
    """Any spectrum, in O(p K^2) time and O(p K) memory for each set of rows.

    K counts the solver's steps in all the fits to those rows. What one fit reveals of the rows, the
    next inherits.
    """

    name = "matrix-free"
    two_core_share = 0.8  # its many short calls queue for the interpreter
    chunk_floats = 2**21

    @staticmethod
    def can_draw(experiment: Experiment) -> bool:
        graph = experiment.graph
        return all(
            len(step.parts) == 1 and is_plain(step) and graph.covariances[step.parts[0].rows].rank
            for step in graph.steps.values()
        )

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._splittings: dict[tuple[int, float, Covariance], Splitting] = {}

    def fresh_cost(self, round_: Round) -> Cost:
        if is_least_squares(round_):
            return least_squares_cost(self.n_coordinates)
        n_spans = 2 if round_.ridge or round_.hard_labels else 1
        revealing = _revealing_cost(self._split(round_).n_steps, round_.covariance.rank, n_spans)
        return total_cost(revealing, self._cost_of_labels)

    def fit_fresh(self, teachers: FloatArray, round_: Round, chunk: Chunk) -> FloatArray:
        axes = self.eigenvectors[round_.covariance]
        teachers = axes.project(teachers)
        if is_least_squares(round_):
            return axes.embed(least_squares(teachers, axes.variances, round_, chunk.rng).head)
        split, noise = self._split(round_), None
        shape = chunk.size, round_.n_samples, axes.size
        room = split.n_steps + _SPARE_STEPS
        rows: Resolvent
        if round_.hard_labels:  # the signs take the place of the noise, and of the teacher too
            rows = RidgeResolvent(*shape, split.kappa, room, chunk.rng)
            predictions = rows.predict(teachers * np.sqrt(axes.variances))
            labels = hard_labels(predictions, round_, chunk.rng).head
            teachers, noise = np.zeros(teachers.shape), rows.respond(labels / split.kept)
        else:
            if round_.ridge:
                rows = RidgeResolvent(*shape, split.kappa, room, chunk.rng)
            else:
                rows = Projector(*shape, room, chunk.rng)
            if round_.noise_std:
                noise = rows.draw_noise(round_.noise_std / split.kept)
        equations = FitEquations(axes.variances, split, rows, chunk.size)
        return axes.embed(equations.solve(teachers, noise))

    def shared_cost(self, number: int) -> tuple[Cost, dict[Hashable, Cost]]:
        rows = self.graph.steps[number].parts[0].rows
        k, rank = self._n_steps[rows], self.graph.covariances[rows].rank
        return self._cost_of_labels, {
            ("rows", rows): _revealing_cost(k, rank, n_spans=2),
            ("equations", rows, self._shared_split(number)): Cost(0, 0, 4 * k * k),
        }

    def fit_shared(self, number: int, chunk: Chunk) -> FloatArray:
        (part,), split = self.graph.steps[number].parts, self._shared_split(number)
        axes = self.eigenvectors[self.graph.covariances[part.rows]]
        kappa, kept = (split.kappa, split.kept) if split else (0.0, 1.0)
        shape = chunk.size, self.graph.sizes[part.rows], axes.size
        room = self._n_steps[part.rows] + _SPARE_STEPS
        rows = chunk.once(
            ("rows", part.rows), lambda: RidgeResolvent(*shape, kappa, room, chunk.rng)
        )
        rows.set_kappa(kappa)
        teachers, noise = axes.project(chunk.mix(part.teachers)), None
        if part.noises:
            noise = rows.respond(chunk.noise(part.noises, self.n_rows(part.rows)) / kept)
        if split:
            equations = chunk.once(
                ("equations", part.rows, split),
                lambda: FitEquations(axes.variances, split, rows, chunk.size),
            )
            return axes.embed(equations.solve(teachers, noise))
        if noise is None:  # least squares on clean labels copies the teacher
            return axes.embed(teachers)
        return axes.embed(teachers + rows.span.expand(noise) / np.sqrt(axes.variances))

    @property
    def _cost_of_labels(self) -> Cost:
        return Cost(2e-4, 1e-8 * self.n_coordinates, 8 * self.n_coordinates)

    def _split(self, round_: Round) -> Splitting:
        key = round_.n_samples, round_.ridge, round_.covariance
        if key not in self._splittings:
            self._splittings[key] = find_splitting(*key)
        return self._splittings[key]

    def _shared_split(self, number: int) -> Splitting | None:
        """None for least squares, which needs no solver."""
        step = self.graph.steps[number]
        rows = step.parts[0].rows
        round_ = Round(
            self.graph.sizes[rows], float(step.ridge), self.graph.covariances[rows], 0, 0
        )
        return None if round_.spans_features else self._split(round_)

    @cached_property
    def _n_steps(self) -> Counter[int]:
        """Predicted, for each set of rows that fits share."""
        n_steps: Counter[int] = Counter()
        for number, step in self.graph.steps.items():
            split = self._shared_split(number)
            n_steps[step.parts[0].rows] += split.n_steps + 2 if split else 1
        return n_steps


def _revealing_cost(n_steps: int, rank: int, n_spans: int) -> Cost:
    """Of the solver's steps on one set of rows. A `Projector` has one span, and a ridge has two."""
    per_step = 2e-6 + 4e-8 * n_steps + n_spans * rank * (1.2e-8 + 9e-10 * n_steps)
    n_floats = (2 * n_spans * rank + 3 * n_steps) * (n_steps + _SPARE_STEPS)
    return Cost(n_steps * (1.2e-4 + 5e-5 * n_spans), n_steps * per_step, n_floats)
