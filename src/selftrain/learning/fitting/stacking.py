"""Weighing the members: by their held-out error, and by their evidence. See docs/estimator.md."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from selftrain.checks import FloatArray
from selftrain.learning.fitting.members import Candidate
from selftrain.learning.fitting.penalties import TEMPERATURE, softmax
from selftrain.learning.rows.labelled import Labelled

N_FOLDS = 10
EVIDENCE_SHARE = 0.3
CONTRADICTION = 2.5  # a member's held-out error over the least
EVENNESS = 0.5  # the pull towards equal weights, in rows for each member
LEAST_WEIGHT = 0.005  # taken from every weight, so that members which add nothing need not be kept


class Stack(NamedTuple):
    candidates: list[Candidate]
    weights: FloatArray
    held_out: FloatArray  # each row's prediction, with the weights also chosen without its group
    disagreement: FloatArray  # the variance among the members' held-out predictions

    @property
    def named_weights(self) -> dict[str, float]:
        return {
            each.member.name: float(weight)
            for each, weight in zip(self.candidates, self.weights, strict=True)
        }


def stack(rows: Labelled, candidates: list[Candidate], *, use_evidence: bool) -> Stack:
    """The evidence steadies a choice among many unlike members. Among a few linear ones it only adds its bias."""
    predictions = np.column_stack([candidate.held_out for candidate in candidates])
    residuals = (rows.y[:, None] - predictions) * rows.roots[:, None]
    # Rows of one batch are neither copies of each other nor independent.
    n_independent = (
        rows.n_groups if rows.groups_are_samples else np.sqrt(rows.n_groups * len(rows.y))
    )
    whole, without = np.full(len(candidates), -np.inf), np.full(predictions.shape, -np.inf)
    for index, candidate in enumerate(candidates):
        if use_evidence and candidate.evidence:
            whole[index], without[:, index] = candidate.evidence

    weights, weights_without = _weigh(residuals, whole, n_independent), np.empty(predictions.shape)
    for held in rows.folds(N_FOLDS):
        weights_without[held] = _weigh(residuals[~held], without[held], n_independent)
    held_out = np.vecdot(predictions, weights_without)
    return Stack(
        candidates,
        weights,
        held_out,
        np.vecdot(np.square(predictions - held_out[:, None]), weights_without),
    )


def _weigh(residuals: FloatArray, evidence: FloatArray, n_independent: float) -> FloatArray:
    """`evidence` has members on its last axis, and is minus infinity for those that have none."""
    weights = _simplex_weights(residuals, n_independent)
    if np.isfinite(evidence).any():
        # The evidence trusts a view's prior. Where held-out errors plainly contradict it, its share fades.
        losses = np.maximum(np.square(residuals).sum(axis=0), 1e-300)
        trust = np.minimum(CONTRADICTION * losses.min() / losses, 1) ** 2
        by_evidence = EVIDENCE_SHARE * trust * softmax(evidence / TEMPERATURE)
        weights = (1 - by_evidence.sum(axis=-1, keepdims=True)) * weights + by_evidence
    return _drop_small(weights)


def _simplex_weights(residuals: FloatArray, n_independent: float) -> FloatArray:
    """Non-negative weights that sum to 1 and give the least penalised squared residual."""
    n_members = residuals.shape[1]
    norms = np.linalg.norm(residuals, axis=0)
    unit = max(norms.min(), 1e-12 * norms.max()) or 1.0
    evenness = np.sqrt(EVENNESS * n_members / n_independent) * np.eye(n_members)
    system = np.vstack([residuals / unit, evenness, np.ones(n_members)])
    # The loss is homogeneous, so asking softly for a sum of 1 and then rescaling is exact.
    weights = nnls(system, np.eye(1, len(system), len(system) - 1)[0])[0]
    return np.asarray(weights / weights.sum())


def _drop_small(weights: FloatArray) -> FloatArray:
    kept = np.maximum(weights - LEAST_WEIGHT, 0)
    return np.asarray(kept / kept.sum(axis=-1, keepdims=True))
