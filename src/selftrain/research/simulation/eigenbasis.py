"""What the samplers that work in the training covariance's eigenbasis have in common."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.bases import Basis
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.reduced import distinct_covariances, shared_basis
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.normals import draw_normals
from selftrain.research.simulation.sampler import Cost, RoundSampler, least_squares_noise
from selftrain.research.simulation.signs import least_squares_on_signs


class EigenbasisSampler(RoundSampler):
    """Reduces a round with Gaussian rows to one with independent features of positive variance.

    If all covariances share an eigenbasis, estimates stay in it. If not, each round rotates them.
    """

    @abstractmethod
    def shrinking_cost(self, step: Round) -> Cost: ...

    @abstractmethod
    def shrink(
        self, teachers: FloatArray, variances: FloatArray, step: Round, rng: np.random.Generator
    ) -> FloatArray:
        """`fit` for a round that does not span the features; `variances` are positive and descend."""

    @cached_property
    def basis(self) -> Basis | None:
        return shared_basis(
            distinct_covariances(self.problem, (step.covariance for step in self.rounds))
        )

    @cached_property
    def coef(self) -> FloatArray:
        return self.basis.to_eigen(self.problem.coef) if self.basis else self.problem.coef

    def variances(self, covariance: Covariance) -> FloatArray | None:
        return covariance.eigenvalues if self.basis else None

    def path(self, rng: np.random.Generator) -> FloatArray:
        path = super().path(rng)
        return self.basis.from_eigen(path) if self.basis else path

    def cost(self, step: Round) -> Cost:
        p = self.problem.n_features
        if step.spans_features or step.covariance.rank == 0:
            return Cost(2e-5, 1e-8 * p, 6 * p)
        cost = self.shrinking_cost(step)
        return Cost(cost.per_chunk, cost.per_trial, cost.n_floats + 6 * p)

    def fit(self, teachers: FloatArray, step: Round, rng: np.random.Generator) -> FloatArray:
        covariance = step.covariance
        if self.basis is None:
            teachers = covariance.basis.to_eigen(teachers)
        support = covariance.support
        variances, seen = covariance.eigenvalues[support], teachers[:, support]
        if covariance.rank and not step.spans_features:
            seen = self.shrink(seen, variances, step, rng)
        elif covariance.rank and step.hard_labels:
            stds = np.sqrt(variances)
            seen = least_squares_on_signs(seen * stds, step, rng).head / stds
        elif step.noise_std:
            seen = seen + least_squares_noise(step, len(seen), rng) * draw_normals(
                seen.shape, rng
            ) / np.sqrt(variances)
        students = np.zeros(teachers.shape)
        students[:, support] = seen
        return students if self.basis else covariance.basis.from_eigen(students)
