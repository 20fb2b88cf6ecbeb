"""Ridge with further columns beside its basis, for every penalty, and again without each group.

Covariates are further columns with no penalty, and promoted columns are ones with the usual
penalty. Leaving a group out changes their normal equations by a matrix of low rank.
"""

from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.fitting.ridge_path import RidgePath
from selftrain.learning.rows.labelled import Labelled, groups_by_size

# A floor for divisors. It is so low that it changes only those that are zero.
TINY = 1e-300
# Most groups hold little of the information on the covariates, so a few cheap steps find their
# effect to rounding. More steps would cost more than solving for the remaining groups directly.
_MAX_STEPS = 8


class Regression(NamedTuple):
    """The last axis is for penalties."""

    weights: FloatArray  # on the basis: (its size, targets, penalties)
    coef: FloatArray  # (columns, targets, penalties)
    residuals: FloatArray  # (distinct rows, targets, penalties)
    held_out: FloatArray  # (rows, targets, penalties), from fits without the row's group
    log_det: FloatArray  # of the columns' information
    log_det_change: FloatArray  # when a row is left out


class Records(NamedTuple):
    """How rows that share their features differ in their covariates.

    Those differences tell of the covariates' effects, whatever the view and the penalty. So a
    member need only fit the mean of each set of such rows.
    """

    rows: Labelled
    means: FloatArray  # the scaled, white covariates of the distinct rows
    differences: FloatArray  # of each row's from those means
    information: FloatArray  # (groups, covariates, covariates)
    by_size: list[
        tuple[IntArray, FloatArray]
    ]  # the rows of equally large groups, and their differences

    @classmethod
    def of(cls, rows: Labelled) -> "Records":
        white = rows.white_covariates
        if rows.distinct is rows:
            return cls(rows, white, white[:0], np.zeros((0, white.shape[1], white.shape[1])), [])
        means = rows.merge_scaled(white, rows.X_index)
        differences = white - rows.spread_scaled(means, rows.X_index)
        information = np.zeros((rows.n_groups, white.shape[1], white.shape[1]))
        by_size = [(members, differences[members]) for members in groups_by_size(rows.groups)]
        for members, own in by_size:
            information[rows.groups[members[:, 0]]] = own.mT @ own
        return cls(rows, means, differences, information, by_size)


def regress(path: RidgePath, records: Records, added: FloatArray, labels: FloatArray) -> Regression:
    """`labels` are scaled, with a column for each target. `added` are the penalised columns."""
    rows, n_covariates, n_targets = records.rows, records.means.shape[1], labels.shape[1]
    columns = np.column_stack([records.means, added])
    if not columns.size:
        coef, nothing = np.zeros((0, n_targets, len(path.penalties))), np.zeros(1)
        weights, residuals, held_out = path.fit(labels)
        return Regression(weights, coef, residuals, held_out, nothing, nothing)

    is_shared = rows.distinct is not rows
    means = rows.merge_scaled(labels, rows.X_index) if is_shared else labels
    weights, *of_rows = path.fit(np.column_stack([means, columns]))
    # Penalties go first here, so that each is one of a stack of matrices.
    (residuals, column_residuals), (held_out, column_held_out) = (
        np.split(each.transpose(2, 0, 1).copy(), [n_targets], axis=2) for each in of_rows
    )
    information, right_side = columns.T @ column_residuals, column_residuals.mT @ means
    if is_shared:
        information[:, :n_covariates, :n_covariates] += records.information.sum(axis=0)
        right_side[:, :n_covariates] += records.differences.T @ labels
    diagonal = np.einsum("pcc->pc", information)  # a view
    if n_covariates:
        # A negligible ridge gives the mean effect to a level that only the held-out rows have.
        size = np.maximum(diagonal[:, :n_covariates].mean(axis=1, keepdims=True), TINY)
        diagonal[:, :n_covariates] += 1e-9 * size
    diagonal[:, n_covariates:] += path.penalties[:, None]
    coef = np.linalg.solve(information, right_side)
    residuals, held_out = residuals - column_residuals @ coef, held_out - column_held_out @ coef

    if is_shared:
        within = labels - rows.spread_scaled(means, rows.X_index)
        equations = _Equations(information, column_residuals, column_held_out)
        refitted = [
            _records_held_out(records, equations, held_out[..., at], within[:, at], coef[..., at])
            for at in range(n_targets)
        ]
        held_out, change = np.stack(refitted, axis=1), np.zeros(1)
    else:
        influence = np.linalg.solve(information, column_residuals.mT).mT  # of each label on `coef`
        kept = np.maximum(1 - np.vecdot(influence, column_held_out), 1e-12)
        by_row = held_out / kept[..., None]
        for members in groups_by_size(rows.groups):
            by_row[:, members] = _solve_low_rank(
                column_held_out[:, members], influence[:, members], held_out[:, members]
            )
        held_out, change = by_row.transpose(1, 2, 0), np.log(kept.T)
    log_det = np.linalg.slogdet(information).logabsdet - added.shape[1] * np.log(path.penalties)
    coef, residuals = coef.transpose(1, 2, 0), residuals.transpose(1, 2, 0)
    weights = weights[:, :n_targets] - np.einsum("rcp,ctp->rtp", weights[:, n_targets:], coef)
    return Regression(weights, coef, residuals, held_out, log_det, change)


def _solve_low_rank(left: FloatArray, right: FloatArray, values: FloatArray) -> FloatArray:
    """Solve ``(I - left right') x = values``, on the smaller side."""
    n_rows, rank = left.shape[-2:]
    if n_rows <= rank:
        return np.asarray(np.linalg.solve(np.eye(n_rows) - left @ right.mT, values))
    inner = np.linalg.solve(np.eye(rank) - right.mT @ left, right.mT @ values)
    return np.asarray(values + left @ inner)


class _Equations(NamedTuple):
    """The columns' normal equations, with penalties on the first axis."""

    information: FloatArray
    residuals: FloatArray  # of the columns, in the distinct rows
    held_out: FloatArray


def _records_held_out(
    records: Records,
    equations: _Equations,
    of_means: FloatArray,
    within: FloatArray,
    coef: FloatArray,
) -> FloatArray:
    """One target's residuals, (rows, penalties), when each group's records are left out.

    `of_means` are those of the distinct rows if the columns kept their `coef`, and `within` are
    the labels less their means.
    """
    rows, distinct, n_covariates = records.rows, records.rows.distinct, records.means.shape[1]
    within = within[:, None] - records.differences @ coef[:, :n_covariates].T
    pull = distinct.sum_groups((equations.residuals * of_means[..., None]).swapaxes(0, 1))
    for members, differences in records.by_size:
        pull[rows.groups[members[:, 0]], :, :n_covariates] += within[members].mT @ differences
    shifts = _shifts(records, equations, pull)
    for members, differences in records.by_size:
        within[members] += differences @ shifts[rows.groups[members[:, 0]], :, :n_covariates].mT
    of_means = of_means.T + np.vecdot(equations.held_out.swapaxes(0, 1), shifts[distinct.groups])
    return np.asarray(rows.spread_scaled(of_means, rows.X_index) + within)


def _shifts(records: Records, equations: _Equations, pull: FloatArray) -> FloatArray:
    """Solve ``(information - a group's part of it) x = pull``, as (groups, penalties, columns).

    x is how far the group's labels have moved the coefficients.
    """
    distinct, n_covariates = records.rows.distinct, records.means.shape[1]
    inverse = np.linalg.inv(equations.information)
    residuals, held_out = (each.swapaxes(0, 1).copy() for each in equations[1:])

    def solve(values: FloatArray) -> FloatArray:
        return np.asarray((values.swapaxes(0, 1) @ inverse).swapaxes(0, 1))

    shifts = step = solve(pull)
    is_slow = np.ones(len(pull), dtype=bool)
    first = size = np.abs(shifts).max(axis=(1, 2))
    for _ in range(_MAX_STEPS):
        own = distinct.sum_groups(residuals * np.vecdot(held_out, step[distinct.groups])[..., None])
        own[..., :n_covariates] += step[..., :n_covariates] @ records.information
        step = solve(own)
        shifts = shifts + step
        previous, size = size, np.abs(step).max(axis=(1, 2))
        # The steps shrink geometrically, so two of them say how large the next would be.
        is_slow = size**2 > 1e-6 * first * previous
        if not is_slow.any():
            break
    for group in np.flatnonzero(is_slow):
        own_rows = distinct.groups == group
        part = equations.residuals[:, own_rows].mT @ equations.held_out[:, own_rows]
        part[:, :n_covariates, :n_covariates] += records.information[group]
        shifts[group] = np.linalg.solve(equations.information - part, pull[group, ..., None])[
            ..., 0
        ]
    return shifts
