"""The direct sampler: the literal algorithm, on explicit designs of any kind."""

import numpy as np

from selftrain.checks import FloatArray
from selftrain.numerics.ridge import RidgeSolver
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.designs import RowSource
from selftrain.research.simulation.sampler import Cost, RoundSampler


class DirectSampler(RoundSampler):
    """Draws each round's rows from `source`, and fits them."""

    name = "direct"
    chunk_floats = 2**18

    def __init__(self, problem: Problem, rounds: list[Round], source: RowSource) -> None:
        super().__init__(problem, rounds)
        self.source = source
        for step in dict.fromkeys(rounds):
            source.check(problem, step.n_samples, step.ridge, step.covariance)

    def cost(self, step: Round) -> Cost:
        n, p = step.n_samples, self.problem.n_features
        side = min(n, p)
        seconds = 1e-4 + 1e-8 * n * p + 2.6e-11 * side * n * p + 2e-8 * side**2 + 6e-11 * side**3
        return Cost(2e-5, seconds, 4 * n * p + 4 * side**2)

    def draw_rows(self, step: Round, rng: np.random.Generator) -> FloatArray:
        return self.source.draw(step.n_samples, step.covariance, rng)

    def fit(self, teachers: FloatArray, step: Round, rng: np.random.Generator) -> FloatArray:
        students = np.empty(teachers.shape)
        for student, teacher in zip(students, teachers, strict=True):
            X = self.draw_rows(step, rng)
            y = X @ teacher + step.noise_std * rng.standard_normal(len(X))
            y = np.sign(y) if step.hard_labels else y
            student[:] = RidgeSolver(X, len(X) * step.ridge).solve(y)
        return students
