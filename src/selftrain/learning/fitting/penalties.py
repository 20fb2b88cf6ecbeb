"""Averaging ridge over its penalties, with covariates free of them, and doing so again without each group."""

from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.fitting.ridge_path import (
    Basis,
    RidgePath,
    basis_of_features,
    groups_by_size,
)
from selftrain.learning.rows.labelled import Labelled

PENALTIES = np.geomspace(1e-9, 10, 31)  # times the trace of the Gram matrix
TEMPERATURE = 3.0  # no view's prior is exactly right, so its evidence counts for less
_MAX_CONDITION = (
    2e9  # so every view goes through its Gram matrix; seven digits are plenty for an average
)
_MAX_VALUES = 2**20  # in an array over rows, targets and penalties
_TINY = 1e-300


class Evidence(NamedTuple):
    """Log marginal likelihood, with the noise at its best value. Last axes, if any, are for targets and penalties."""

    whole: FloatArray
    without: FloatArray  # each row's group


class Averaged(NamedTuple):
    coef: FloatArray
    covariate_coef: FloatArray
    penalty: float  # a typical one
    held_out: FloatArray  # scaled residuals, from fitting and averaging without each row's group
    evidence: Evidence | None  # at the best penalty


class _Regression(NamedTuple):
    """Generalised least squares on the covariates. The last axis is for penalties."""

    coef: FloatArray  # (covariates, targets, penalties)
    residuals: FloatArray  # (rows, targets, penalties)
    held_out: FloatArray  # the same, with the covariates also fitted without the row's group
    log_det: FloatArray  # of the covariates' information
    log_det_change: FloatArray  # when a row is left out


def decompose(features: FloatArray, rows: Labelled) -> Basis:
    """The basis of scaled `features`, accurate enough for `PENALTIES`."""
    return basis_of_features(
        features, rows, (np.vdot(features, features) or 1.0) * PENALTIES[0], _MAX_CONDITION
    )


def softmax(scores: FloatArray) -> FloatArray:
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


class PenaltyAverage:
    """Averages the fits in one basis, for any labels of `rows`."""

    def __init__(self, rows: Labelled, basis: Basis) -> None:
        self._path = self._sample_path = RidgePath(
            rows, basis, (basis.squares.sum() or 1.0) * PENALTIES
        )
        # The evidence takes rows to be independent, so it gets group means.
        if rows.is_grouped and rows.groups_are_samples:
            means = decompose(
                rows.merge_scaled(basis.left * np.sqrt(basis.squares)), rows.group_means
            )
            self._sample_path = RidgePath(rows.group_means, means, self._path.penalties)

    def fit(self, labels: FloatArray, *, by_evidence: bool = True) -> list[Averaged]:
        """A fit to each column of `labels`.

        Penalties are weighed by their evidence or, if not or if groups are batches, by their held-out error.
        """
        n_batches = (
            1
            + labels.size
            * len(PENALTIES)
            * (1 + self._path.rows.covariates.shape[1])
            // _MAX_VALUES
        )
        batches = np.array_split(labels, min(n_batches, labels.shape[1]), axis=1)
        return [averaged for batch in batches for averaged in self._fit(batch, by_evidence)]

    def _fit(self, labels: FloatArray, by_evidence: bool) -> list[Averaged]:
        path, rows = self._path, self._path.rows
        scaled = rows.scaled(labels)
        fit = _regress(path, scaled)
        best: list[Evidence | None] = [None] * labels.shape[1]
        if by_evidence and rows.groups_are_samples:
            evidence = (
                self._evidence_of_means(scaled) if rows.is_grouped else _evidence(path, scaled, fit)
            )
            best = list(map(Evidence, evidence.whole.max(axis=-1), evidence.without.max(axis=-1).T))
            scores, scores_without = evidence.whole / TEMPERATURE, evidence.without / TEMPERATURE
        else:
            scores, scores_without = _held_out_likelihood(rows, fit.held_out)

        shares = softmax(scores)
        weights = path.weights(scaled) - np.einsum(
            "rcp,ctp->rtp", path.weights(rows.white_covariates), fit.coef
        )
        coefs = path.basis.coef(np.vecdot(weights, shares))
        covariate_coefs = rows.whitening @ np.vecdot(fit.coef, shares)
        # Only variances use this. A coarse grid lets members and targets share their factorisations.
        penalties = path.penalties[2 * np.round(shares @ np.arange(len(PENALTIES)) / 2).astype(int)]
        held_out = np.vecdot(fit.held_out, softmax(scores_without))
        return list(map(Averaged, coefs.T, covariate_coefs.T, penalties.tolist(), held_out.T, best))

    def _evidence_of_means(self, scaled: FloatArray) -> Evidence:
        path, rows = self._sample_path, self._path.rows
        means = rows.merge_scaled(scaled)
        whole, without = _evidence(path, means, _regress(path, means))
        return Evidence(whole, without[rows.groups])


def _regress(path: RidgePath, labels: FloatArray) -> _Regression:
    """For scaled labels. Leaving a group out changes the covariates' normal equations by a matrix of low rank."""
    rows, covariates = path.rows, path.rows.white_covariates
    if not covariates.size:
        coef = np.zeros((0, labels.shape[1], len(path.penalties)))
        return _Regression(
            coef, path.residuals(labels), path.held_out(labels), np.zeros(1), np.zeros(1)
        )

    # Penalties go first here, so that each is one of a stack of matrices.
    columns, n_targets = np.column_stack([labels, covariates]), labels.shape[1]
    residuals, covariate_residuals = np.split(
        path.residuals(columns).transpose(2, 0, 1).copy(), [n_targets], axis=2
    )
    held_out, covariate_held_out = np.split(
        path.held_out(columns).transpose(2, 0, 1).copy(), [n_targets], axis=2
    )
    information = covariates.T @ covariate_residuals
    # A negligible ridge gives the mean effect to a level that only the held-out rows have.
    size = np.maximum(information.diagonal(axis1=1, axis2=2).mean(axis=1), _TINY)
    information += 1e-9 * size[:, None, None] * np.eye(covariates.shape[1])
    influence = np.linalg.solve(
        information, covariate_residuals.mT
    ).mT  # of each label on the coefficients
    coef = influence.mT @ labels
    residuals, held_out = (
        residuals - covariate_residuals @ coef,
        held_out - covariate_held_out @ coef,
    )

    kept = np.maximum(
        1 - np.vecdot(influence, covariate_held_out), 1e-12
    )  # of the information, without each row
    refitted = held_out / kept[..., None]
    for members in groups_by_size(rows.groups):
        refitted[:, members] = _solve_low_rank(
            covariate_held_out[:, members], influence[:, members], held_out[:, members]
        )
    coef, residuals, refitted = (each.transpose(1, 2, 0) for each in (coef, residuals, refitted))
    return _Regression(
        coef, residuals, refitted, np.linalg.slogdet(information).logabsdet, np.log(kept.T)
    )


def _solve_low_rank(left: FloatArray, right: FloatArray, values: FloatArray) -> FloatArray:
    """Solve ``(I - left right') x = values``, on the smaller side."""
    n_rows, rank = left.shape[-2:]
    if n_rows <= rank:
        return np.asarray(np.linalg.solve(np.eye(n_rows) - left @ right.mT, values))
    return np.asarray(
        values + left @ np.linalg.solve(np.eye(rank) - right.mT @ left, right.mT @ values)
    )


def _evidence(path: RidgePath, labels: FloatArray, fit: _Regression) -> Evidence:
    """For rows that are groups of their own."""
    freedom = path.rows.n_free - len(fit.coef)
    misfit = np.maximum(np.einsum("nt,ntp->tp", labels, fit.residuals), _TINY)
    misfit_without = np.maximum(misfit - fit.residuals * fit.held_out, 1e-12 * misfit)
    log_det = path.log_det + fit.log_det
    log_det_without = log_det + path.log_det_change + fit.log_det_change
    return Evidence(
        -0.5 * (freedom * np.log(misfit) + log_det),
        -0.5 * ((freedom - 1) * np.log(misfit_without) + log_det_without[:, None]),
    )


def _held_out_likelihood(rows: Labelled, held_out: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each penalty's log likelihood of its held-out residuals: from all groups, and without each row's."""
    losses = rows.sum_groups(np.square(held_out))
    total = losses.sum(axis=0)
    without = np.maximum(total - losses[rows.groups], 1e-12 * total)
    return -0.5 * rows.n_groups * np.log(total + _TINY), -0.5 * (rows.n_groups - 1) * np.log(
        without + _TINY
    )
