"""The spiked sampler, whose cost does not grow with n or p. docs/samplers.md derives it."""

from functools import cached_property

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.reduced import (
    ReducedProblem,
    distinct_covariances,
    reduce_problem,
    shared_basis,
)
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation import stacks
from selftrain.research.simulation.bulk import (
    Bulk,
    BulkShape,
    RidgeBulk,
    RidgelessBulk,
    count_blocks,
)
from selftrain.research.simulation.normals import draw_normals
from selftrain.research.simulation.sampler import Cost, RoundSampler, least_squares_noise
from selftrain.research.simulation.signs import hard_labels, least_squares_on_signs

_LEAST_RIDGE_NEAR_SQUARE = (
    1e-6  # over the bulk's variance; below it, the bulk's corner is too near to singular
)


class SpikedSampler(RoundSampler):
    """Tracks the spikes, the true coefficients' direction in the bulk, and the norm of the rest."""

    name = "spiked"
    chunk_floats = 2**20
    two_core_share = 0.9  # its many short calls queue for the interpreter

    @cached_property
    def size(self) -> int:
        """The number of tracked coordinates, found without building them."""
        covariances = distinct_covariances(self.problem, (step.covariance for step in self.rounds))
        spikes = [len(covariance.leading) for covariance in covariances]
        return 2 + (max(spikes) if shared_basis(covariances) else sum(spikes))

    def can_draw(self, step: Round) -> bool:
        n, p, m = step.n_samples, self.problem.n_features, self.size
        if step.ridge == 0:
            return step.covariance.rank == p and (m < n <= p - m or m <= p <= n)
        is_near_square = p - m < n <= p
        least_ridge = _LEAST_RIDGE_NEAR_SQUARE * step.covariance.bulk if is_near_square else 0.0
        return step.covariance.bulk > 0 and m < min(n, p) and step.ridge >= least_ridge

    def cost(self, step: Round) -> Cost:
        m = self.size + 1
        if step.spans_features:
            return Cost(2e-5, 2e-8 * m, 6 * m)
        if step.ridge == 0:
            return Cost(5e-5 + 2.5e-5 * m, 6e-8 * m + 2e-8 * m**2 + 1.2e-9 * m**3, 6 * m**2)
        shape = self._bulk_shape(step, self.size - 1)
        q, n_blocks = shape.n_directions, count_blocks(shape) + 2
        per_trial = 1.5e-8 * q + 8e-9 * q**2 + 1.2e-9 * q**3
        return Cost(
            1e-4 + n_blocks * (1e-5 + 1.2e-5 * q), n_blocks * per_trial, (2 * n_blocks + 4) * q**2
        )

    @cached_property
    def reduced(self) -> ReducedProblem:
        return reduce_problem(self.problem, (step.covariance for step in self.rounds))

    @property
    def coef(self) -> FloatArray:
        return self.reduced.coef

    def variances(self, covariance: Covariance) -> FloatArray | None:
        return None if self.reduced.rotates else self.reduced.spectra[covariance].variances

    @cached_property
    def _weighted_coef(self) -> FloatArray:
        return np.asarray(self.reduced.test_variances * self.coef)

    def risk(self, errors: FloatArray) -> FloatArray:
        return np.asarray(np.square(errors) @ self.reduced.test_variances)

    def fit(self, teachers: FloatArray, step: Round, rng: np.random.Generator) -> FloatArray:
        variances, rotation = self.reduced.spectra[step.covariance]
        if rotation is not None:
            teachers = teachers @ rotation
        if step.spans_features:
            students = self._least_squares(teachers, np.sqrt(variances), step, rng)
        elif step.ridge:
            students = self._ridge(teachers.T, variances, step, rng).T
        else:
            students = self._minimum_norm(teachers.T, variances, step, rng).T
        return students if rotation is None else students @ rotation.T

    def _least_squares(
        self, teachers: FloatArray, stds: FloatArray, step: Round, rng: np.random.Generator
    ) -> FloatArray:
        if step.hard_labels:
            students, rest = least_squares_on_signs(teachers * stds, step, rng)
            students[:, -1] = np.hypot(students[:, -1], rest)
            return np.asarray(students / stds)
        scale = least_squares_noise(step, len(teachers), rng) / stds
        students = teachers + scale * draw_normals(teachers.shape, rng)
        untracked = 2 * rng.standard_gamma((self.problem.n_features - self.size) / 2, len(teachers))
        students[:, -1] = np.sqrt(students[:, -1] ** 2 + scale[:, -1] ** 2 * untracked)
        return students

    def _minimum_norm(
        self, teachers: FloatArray, variances: FloatArray, step: Round, rng: np.random.Generator
    ) -> FloatArray:
        students, rest = self._fit_tracked(teachers, variances, step, rng)
        students[-1] = np.sqrt(students[-1] ** 2 + rest)
        return students

    def _ridge(
        self, teachers: FloatArray, variances: FloatArray, step: Round, rng: np.random.Generator
    ) -> FloatArray:
        """Each tracked coordinate costs dearly here, so those in the bulk give way to the teacher's own direction.

        The student's bulk is a multiple of that direction, plus a vector that is equally likely to point anywhere else.
        """
        in_bulk = variances == variances[-1]
        lengths = np.linalg.norm(teachers[in_bulk], axis=0)
        along = teachers[in_bulk] / np.where(lengths > 0, lengths, 1)
        along[-1, lengths == 0] = 1
        fitted, rest = self._fit_tracked(
            np.vstack([teachers[~in_bulk], lengths]),
            np.append(variances[~in_bulk], variances[-1]),
            step,
            rng,
        )

        across = draw_normals(along.shape, rng)
        across -= along * (along * across).sum(axis=0)
        beyond = rng.chisquare(float(self.problem.n_features - len(teachers)), len(lengths))
        squared_scale = rest / (np.square(across).sum(axis=0) + beyond)
        students = np.empty(teachers.shape)
        students[~in_bulk] = fitted[:-1]
        students[in_bulk] = fitted[-1] * along + np.sqrt(squared_scale) * across
        students[-1] = np.sqrt(students[-1] ** 2 + squared_scale * beyond)
        return students

    def _fit_tracked(
        self, teachers: FloatArray, variances: FloatArray, step: Round, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """The students' tracked coordinates, and the squared norm of their others. Trials are the last axis."""
        m, n_trials = teachers.shape
        shape = self._bulk_shape(step, m)
        # Label noise acts as one more feature, whose coefficient is 1 and cannot be fitted.
        stds = np.append(np.sqrt(variances), step.noise_std)[: shape.n_directions] / np.sqrt(
            variances[-1]
        )
        (factor,) = stacks.bartlett_factors([step.n_samples], len(stds), n_trials, rng)
        bulk: Bulk = (RidgeBulk if step.ridge else RidgelessBulk)(shape, n_trials, rng)

        columns = factor.swapaxes(0, 1) * stds[:, None]
        if step.hard_labels:
            # The signs take the place of the noise, and are then all that is left of the teacher.
            bulk_std = np.sqrt(variances[-1])
            predictions = stacks.multiply(columns[:m, :m], teachers) * bulk_std
            labels = hard_labels(predictions.T, step, rng)
            columns[:m, m], columns[m, m] = labels.head.T / bulk_std, labels.rest / bulk_std
            teachers = np.zeros(teachers.shape)

        # Once the bulk has absorbed what it can, the loss is |teachers - errors|^2 + |whitened errors|^2.
        whitened = stacks.solve_lower(bulk.root, columns)
        curvature = stacks.shifted_gram(whitened, 1.0)
        root = stacks.cholesky(curvature[:m, :m])
        errors = np.ones((len(stds), n_trials))
        errors[:m] = stacks.solve_transposed(
            root, stacks.solve_lower(root, teachers - curvature[:m, m:].sum(axis=1))
        )
        return teachers - errors[:m], bulk.squared_norm(stacks.multiply(whitened, errors))

    def _bulk_shape(self, step: Round, n_tracked: int) -> BulkShape:
        penalty = step.n_samples * step.ridge / step.covariance.bulk
        return BulkShape(
            step.n_samples,
            self.problem.n_features - n_tracked,
            penalty,
            n_tracked + (step.noise_std > 0 or step.hard_labels),
        )
