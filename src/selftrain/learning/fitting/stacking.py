"""Weighing the members: by their held-out error, and by their evidence. See docs/estimator.md."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.fitting.members import Candidate
from selftrain.learning.fitting.penalties import TEMPERATURE, softmax
from selftrain.learning.rows.labelled import Labelled

N_FOLDS = 10  # More folds would each see a little more, at the cost of one more solve.
# The evidence is steadier than held-out errors, but trusts each view's prior. A larger share helps
# the benchmark's sets with weak signals, and hurts its spectra.
EVIDENCE_SHARE = 0.4
# The evidence for a member fades once its held-out error is this many times the least. A lower
# limit would let the noise in those errors back in.
CONTRADICTION = 2.5
# The pull towards equal weights, in rows for each member. Without it a few dozen labels pick
# members by luck, and with much more a clearly best member is diluted.
EVENNESS = 0.5
LEAST_WEIGHT = 0.005  # Taken from every weight, so that members which add nothing are not kept.


class Stack(NamedTuple):
    candidates: list[Candidate]
    weights: FloatArray
    weights_without: FloatArray  # (rows, candidates): chosen without the row's group

    @property
    def predictions(self) -> FloatArray:
        """Each candidate's held-out predictions, as a column."""
        return np.column_stack([candidate.held_out for candidate in self.candidates])

    @property
    def held_out(self) -> FloatArray:
        return np.asarray(np.vecdot(self.predictions, self.weights_without))

    @property
    def named_weights(self) -> dict[str, float]:
        named = dict.fromkeys([candidate.member.name for candidate in self.candidates], 0.0)
        for candidate, weight in zip(self.candidates, self.weights.tolist(), strict=True):
            named[candidate.member.name] += weight
        return named

    def weighed_in(self, held: BoolArray, chosen: list[Candidate], weights: FloatArray) -> "Stack":
        """With these weights for the `held` rows. A new candidate gets no weight elsewhere."""
        places = {each.member: at for at, each in enumerate(self.candidates)}
        new = [each for each in chosen if each.member not in places]
        places |= {each.member: len(places) + at for at, each in enumerate(new)}
        without = np.hstack([self.weights_without, np.zeros((len(held), len(new)))])
        without[np.flatnonzero(held)[:, None], [places[each.member] for each in chosen]] = weights
        return Stack(self.candidates + new, np.append(self.weights, np.zeros(len(new))), without)


def stack(rows: Labelled, candidates: list[Candidate], *, use_evidence: bool) -> Stack:
    """The evidence steadies a choice among many unlike members. Among a few it only adds bias."""
    predictions = np.column_stack([candidate.held_out for candidate in candidates])
    return Stack(candidates, *weigh(rows, predictions, _evidence(rows, candidates, use_evidence)))


def weigh_whole(rows: Labelled, candidates: list[Candidate], *, use_evidence: bool) -> FloatArray:
    """The weights of `stack`, without the work of its folds."""
    predictions = np.column_stack([candidate.held_out for candidate in candidates])
    evidence = _evidence(rows, candidates, use_evidence)[0]
    return _weights(_residuals(rows, predictions), evidence, _count_independent(rows))


def weigh(
    rows: Labelled, predictions: FloatArray, evidence: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Weights for the columns of `predictions`: from all rows, and for each row without its fold.

    `evidence` has a first row for all the labels, and then one without each row's group.
    """
    n_rows, n_members = predictions.shape
    if evidence is None:
        evidence = np.full((1 + n_rows, n_members), -np.inf)
    residuals, n_independent = _residuals(rows, predictions), _count_independent(rows)
    folds = [fold[rows.groups] for fold in rows.folds(N_FOLDS)]
    pieces = [_shortened(residuals[held]) for held in folds]
    weights_without = np.empty(predictions.shape)
    for index, held in enumerate(folds):
        others = np.vstack(pieces[:index] + pieces[index + 1 :])
        weights_without[held] = _weights(others, evidence[1:][held], n_independent)
    return _weights(np.vstack(pieces), evidence[0], n_independent), weights_without


def _shortened(residuals: FloatArray) -> FloatArray:
    """A triangular factor has the same sums of squares as the many rows that it stands for."""
    is_long = len(residuals) > 4 * residuals.shape[1]
    return np.asarray(np.linalg.qr(residuals, "r")) if is_long else residuals


def _evidence(rows: Labelled, candidates: list[Candidate], use_evidence: bool) -> FloatArray:
    """It is minus infinity for a member that has none."""
    evidence = np.full((1 + len(rows.y), len(candidates)), -np.inf)
    for index, candidate in enumerate(candidates):
        if use_evidence and candidate.evidence:
            evidence[0, index], evidence[1:, index] = candidate.evidence
    return evidence


def _residuals(rows: Labelled, predictions: FloatArray) -> FloatArray:
    return np.asarray((rows.y[:, None] - predictions) * rows.roots[:, None])


def _count_independent(rows: Labelled) -> float:
    """Rows of one batch are neither copies of each other nor independent."""
    return rows.n_groups if rows.groups_are_samples else np.sqrt(rows.n_groups * len(rows.y))


def _weights(residuals: FloatArray, evidence: FloatArray, n_independent: float) -> FloatArray:
    """`evidence` has members on its last axis."""
    losses = np.maximum(np.einsum("ij,ij->j", residuals, residuals), 1e-300)
    weights = _simplex_weights(residuals, losses, n_independent)
    if np.isfinite(evidence).any():
        trust = np.minimum(CONTRADICTION * losses.min() / losses, 1) ** 2
        by_evidence = EVIDENCE_SHARE * trust * softmax(evidence / TEMPERATURE)
        weights = (1 - by_evidence.sum(axis=-1, keepdims=True)) * weights + by_evidence
    kept = np.maximum(weights - LEAST_WEIGHT, 0)
    return np.asarray(kept / kept.sum(axis=-1, keepdims=True))


def _simplex_weights(residuals: FloatArray, losses: FloatArray, n_independent: float) -> FloatArray:
    """Non-negative weights that sum to 1 and give the least penalised squared residual."""
    n_members = len(losses)
    if n_members == 1:
        return np.ones(1)
    unit = np.sqrt(max(losses.min(), 1e-24 * losses.max()))
    evenness = np.sqrt(EVENNESS * n_members / n_independent) * np.eye(n_members)
    system = np.vstack([residuals / unit, evenness, np.ones(n_members)])
    # The loss is homogeneous, so asking softly for a sum of 1 and then rescaling is exact.
    weights = nnls(system, np.eye(1, len(system), len(system) - 1)[0])[0]
    return np.asarray(weights / weights.sum())
