"""Averaging ridge over its penalties, and doing so again without each group."""

from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.fitting.regression import TINY, Records, Regression, regress
from selftrain.learning.fitting.ridge_path import Basis, RidgePath
from selftrain.learning.fitting.space import decompose
from selftrain.learning.rows.labelled import Labelled

# Times the trace of the Gram matrix. Three to a decade is as good as a finer grid once they are
# averaged, and below the least the Gram matrix has too few digits.
PENALTIES = np.geomspace(1e-9, 10, 31)
# No view's prior is exactly right, so its log evidence is divided by this. At 1 the average would
# rest on one penalty and be noisy, and far higher it would include penalties that are plainly bad.
TEMPERATURE = 3.0
_MAX_VALUES = 2**20  # in an array over rows, targets and penalties; larger ones leave the cache


class Evidence(NamedTuple):
    """Log marginal likelihood at the best noise. Any last axes are for targets and penalties."""

    whole: FloatArray
    without: FloatArray  # each row's group


class Averaged(NamedTuple):
    """Fits to several targets. Each array has a column for each."""

    coef: FloatArray
    covariate_coef: FloatArray
    penalty: FloatArray  # a typical one
    held_out: FloatArray  # scaled residuals, from fitting and averaging without each row's group
    evidence: Evidence | None  # at the best penalty


def softmax(scores: FloatArray) -> FloatArray:
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return np.asarray(weights)


class PenaltyAverage:
    """Averages the fits in one basis of the distinct rows, for any labels.

    `added` are scaled columns that ridge takes beside those of the basis.
    """

    def __init__(self, records: Records, basis: Basis, added: FloatArray) -> None:
        self._records, self._added, self._rows = records, added, records.rows
        trace = basis.squares.sum() + np.vdot(added, added)
        self._path = RidgePath(records.rows.distinct, basis, (trace or 1.0) * PENALTIES)

    def fit(self, labels: FloatArray, *, by_evidence: bool = True) -> Averaged:
        """A fit to each column of `labels`.

        Penalties are weighed by their evidence. If not `by_evidence`, or if the groups are batches
        of different samples, they are weighed by their held-out error.
        """
        n_columns = 1 + self._rows.covariates.shape[1] + self._added.shape[1]
        n_batches = (
            1 + len(self._path.rows.y) * labels.shape[1] * n_columns * len(PENALTIES) // _MAX_VALUES
        )
        if min(n_batches, labels.shape[1]) == 1:
            return self._fit(labels, by_evidence)
        batches = np.array_split(labels, min(n_batches, labels.shape[1]), axis=1)
        *arrays, evidences = zip(*(self._fit(batch, by_evidence) for batch in batches), strict=True)
        coef, covariate_coef, penalty, held_out = map(np.hstack, arrays)
        evidence = evidences[0] and Evidence(*map(np.hstack, zip(*evidences, strict=True)))
        return Averaged(coef, covariate_coef, penalty, held_out, evidence)

    def _fit(self, labels: FloatArray, by_evidence: bool) -> Averaged:
        path, rows, records = self._path, self._rows, self._records
        scaled = rows.scaled(labels)
        fit, best = regress(path, records, self._added, scaled), None
        if by_evidence and rows.groups_are_samples:
            if rows.is_grouped:
                whole, without = self._evidence_of_means(scaled)
            else:
                whole, without = _evidence(path, records, scaled, fit)
            best = Evidence(whole.max(axis=-1), without.max(axis=-1))
            shares, shares_without = softmax(whole / TEMPERATURE), softmax(without / TEMPERATURE)
        else:
            shares, shares_without = _shares_by_held_out_error(rows, fit.held_out)

        coef = path.basis.coef(np.vecdot(fit.weights, shares))
        covariate_coef = rows.whitening @ np.vecdot(fit.coef[: records.means.shape[1]], shares)
        # Only variances use this. A coarse grid lets members and targets share factorisations.
        penalty = path.penalties[2 * np.round(shares @ np.arange(len(PENALTIES)) / 2).astype(int)]
        held_out = np.vecdot(fit.held_out, shares_without)
        return Averaged(coef, covariate_coef, penalty, held_out, best)

    def _evidence_of_means(self, scaled: FloatArray) -> Evidence:
        """The evidence takes rows to be independent, so it is given the groups' means."""
        rows, distinct, (left, squares, _) = self._rows, self._path.rows, self._path.basis
        means, merged = rows.group_means, distinct.merge_scaled(left, distinct.groups)
        basis = Basis(merged, squares, ())  # If each group is one row, only their order differs.
        if distinct.is_grouped:
            basis = decompose(merged * np.sqrt(squares), means)
        path, records = RidgePath(means, basis, self._path.penalties), Records.of(means)
        labels = rows.merge_scaled(scaled, rows.groups)
        fit = regress(path, records, distinct.merge_scaled(self._added, distinct.groups), labels)
        whole, without = _evidence(path, records, labels, fit)
        return Evidence(whole, without[rows.groups])


def _evidence(path: RidgePath, records: Records, labels: FloatArray, fit: Regression) -> Evidence:
    """For rows that are groups of their own."""
    freedom = path.rows.n_free - records.means.shape[1]
    misfit = np.maximum(np.einsum("nt,ntp->tp", labels, fit.residuals), TINY)
    misfit_without = np.maximum(misfit - fit.residuals * fit.held_out, 1e-12 * misfit)
    log_det = path.log_det + fit.log_det
    log_det_without = log_det + path.log_det_change + fit.log_det_change
    return Evidence(
        -0.5 * (freedom * np.log(misfit) + log_det),
        -0.5 * ((freedom - 1) * np.log(misfit_without) + log_det_without[:, None]),
    )


def _shares_by_held_out_error(
    rows: Labelled, held_out: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """By the likelihood of each penalty's residuals: of all groups, and without each row's."""
    losses = rows.sum_groups(np.square(held_out))
    total = losses.sum(axis=0)
    without = -0.5 * (rows.n_groups - 1) * np.log(np.maximum(total - losses, 1e-12 * total) + TINY)
    return softmax(-0.5 * rows.n_groups * np.log(total + TINY)), softmax(without)[rows.groups]
