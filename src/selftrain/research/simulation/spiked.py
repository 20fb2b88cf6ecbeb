"""The spiked sampler, whose cost does not grow with n or p. docs/samplers.md derives it."""

from functools import cached_property

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.reduced import ReducedProblem, reduce_problem, shared_basis
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation import stacks
from selftrain.research.simulation.bulk import (
    Bulk,
    BulkShape,
    RidgeBulk,
    RidgelessBulk,
    count_blocks,
)
from selftrain.research.simulation.chunk import Chunk
from selftrain.research.simulation.least_squares import least_squares, least_squares_cost
from selftrain.research.simulation.sampler import Sampler
from selftrain.research.simulation.signs import hard_labels, lengths_and_directions, turn_away
from selftrain.research.simulation.trials import Cost

# In units of the bulk's variance. With less, the corner of a nearly square bulk is nearly singular.
_LEAST_RIDGE_NEAR_SQUARE = 1e-6


class SpikedSampler(Sampler):
    """Tracks the spikes, the true coefficients' direction in the bulk, and the norm of the rest.

    That norm says nothing of how two estimates overlap, so it serves only the rounds of a schedule.
    """

    name = "spiked"
    two_core_share = 0.9  # its many short calls queue for the interpreter

    @cached_property
    def n_coordinates(self) -> int:
        """Found without building them."""
        spikes = [len(covariance.leading) for covariance in self.experiment.covariances]
        return 2 + (max(spikes) if shared_basis(self.experiment.covariances) else sum(spikes))

    @cached_property
    def _reduced(self) -> ReducedProblem:
        return reduce_problem(self.problem, self.experiment.covariances)

    @cached_property
    def coef(self) -> FloatArray:
        return self._reduced.coef

    def variances(self, covariance: Covariance) -> FloatArray | None:
        variances, rotation = self._reduced.spectra[covariance]
        return variances if rotation is None else None

    def can_draw(self) -> bool:
        rounds = (fit.round for fit in self.experiment.fresh.values())
        return self.experiment.is_schedule and all(map(self._can_draw, rounds))

    def _can_draw(self, round_: Round) -> bool:
        n, p, m = round_.n_samples, self.problem.n_features, self.n_coordinates
        if round_.ridge == 0:
            return round_.covariance.rank == p and (m < n <= p - m or m <= p <= n)
        bulk = round_.covariance.bulk
        least_ridge = _LEAST_RIDGE_NEAR_SQUARE * bulk if p - m < n <= p else 0.0
        return bulk > 0 and m < min(n, p) and round_.ridge >= least_ridge

    def fresh_cost(self, round_: Round) -> Cost:
        m = self.n_coordinates + 1
        if round_.spans_features:
            return least_squares_cost(m)
        if round_.ridge == 0:
            return Cost(5e-5 + 2.5e-5 * m, 6e-8 * m + 2e-8 * m**2 + 1.2e-9 * m**3, 6 * m**2)
        shape = self._bulk_shape(round_, self.n_coordinates - 1)
        q, n_blocks = shape.n_directions, count_blocks(shape) + 2
        per_chunk = 1e-4 + n_blocks * (1e-5 + 1.2e-5 * q)
        per_block = 1.5e-8 * q + 8e-9 * q**2 + 1.2e-9 * q**3
        return Cost(per_chunk, n_blocks * per_block, (2 * n_blocks + 4) * q**2)

    def fit_fresh(self, teachers: FloatArray, round_: Round, chunk: Chunk) -> FloatArray:
        variances, rotation = self._reduced.spectra[round_.covariance]
        if rotation is not None:
            teachers = teachers @ rotation
        if round_.spans_features:
            tracked, whitened_rest = least_squares(teachers, variances, round_, chunk.rng)
            students, rest = tracked.copy(), np.square(whitened_rest) / variances[-1]
        elif round_.ridge:
            students, rest = self._ridge(teachers, variances, round_, chunk.rng)
        else:
            students, rest = self._fit_tracked(teachers, variances, round_, chunk.rng)
        students[:, -1] = np.sqrt(students[:, -1] ** 2 + rest)
        return students if rotation is None else students @ rotation.T

    def _ridge(
        self, teachers: FloatArray, variances: FloatArray, round_: Round, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """`_fit_tracked` with one coordinate for the whole bulk, as each costs dearly with ridge.

        That one is the teacher's own direction there. The student's bulk is a multiple of it, plus
        a vector that is equally likely to point anywhere else.
        """
        in_bulk = variances == variances[-1]
        lengths, directions = lengths_and_directions(teachers[:, in_bulk])
        fewer = np.column_stack([teachers[:, ~in_bulk], lengths])
        fewer_variances = np.append(variances[~in_bulk], variances[-1])
        fitted, rest = self._fit_tracked(fewer, fewer_variances, round_, rng)

        n_bulk = self.problem.n_features - int(np.count_nonzero(~in_bulk))
        bulk = turn_away(directions, fitted[:, -1], np.sqrt(rest), n_bulk, rng)
        students = np.empty(teachers.shape)
        students[:, ~in_bulk], students[:, in_bulk] = fitted[:, :-1], bulk.head
        return students, np.square(bulk.rest)

    def _fit_tracked(
        self, teachers: FloatArray, variances: FloatArray, round_: Round, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """The students' tracked coordinates, and the squared norm of their others."""
        n_trials, m = teachers.shape
        teachers = teachers.T  # the module `stacks` has trials on the last axis
        shape, bulk_std = self._bulk_shape(round_, m), np.sqrt(variances[-1])
        # Label noise acts as one more feature, whose coefficient is 1 and cannot be fitted.
        stds = np.append(np.sqrt(variances), round_.noise_std)[: shape.n_directions] / bulk_std
        (factor,) = stacks.bartlett_factors([round_.n_samples], len(stds), n_trials, rng)
        columns = factor.swapaxes(0, 1) * stds[:, None]
        if round_.hard_labels:  # the signs take the place of the noise, and of the teacher too
            predictions = stacks.multiply(columns[:m, :m], teachers) * bulk_std
            labels = hard_labels(predictions.T, round_, rng)
            columns[:m, m], columns[m, m] = labels.head.T / bulk_std, labels.rest / bulk_std
            teachers = np.zeros(teachers.shape)

        # Once the bulk has absorbed what it can, the loss is |students|^2 + |whitened errors|^2.
        bulk: Bulk = (RidgeBulk if round_.ridge else RidgelessBulk)(shape, n_trials, rng)
        whitened = stacks.solve_lower(bulk.root, columns)
        curvature = stacks.shifted_gram(whitened, 1.0)
        root = stacks.cholesky(curvature[:m, :m])
        pulled = teachers - curvature[:m, m:].sum(axis=1)
        errors = np.ones((len(stds), n_trials))
        errors[:m] = stacks.solve_transposed(root, stacks.solve_lower(root, pulled))
        residuals = stacks.multiply(whitened, errors)
        if round_.ridge > variances.max():  # a difference would lose such tiny students
            students = stacks.multiply(whitened[:, :m].swapaxes(0, 1), residuals)
        else:
            students = teachers - errors[:m]
        return students.T, bulk.squared_norm(residuals)

    def _bulk_shape(self, round_: Round, n_tracked: int) -> BulkShape:
        penalty = round_.n_samples * round_.ridge / round_.covariance.bulk
        is_noisy = round_.noise_std > 0 or round_.hard_labels
        n_directions = n_tracked + 1 if is_noisy else n_tracked
        return BulkShape(
            round_.n_samples, self.problem.n_features - n_tracked, penalty, n_directions
        )
