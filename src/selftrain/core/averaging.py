"""The default method: ridge in several views, averaged over penalties and stacked. See docs/estimator.md."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from selftrain.checks import FloatArray
from selftrain.core.labelled import Labelled
from selftrain.core.pool import Pool
from selftrain.core.teacher import Teacher
from selftrain.core.views import N_DIRECTIONS, View, filtered_views, labelled_views, pool_scalings

_PENALTIES = np.geomspace(1.01e-9, 10, 31)  # times the sum of squares; starts where Gram matrices are safe
_TEMPERATURE = 3.0  # no view's prior is exactly right, so its evidence counts for less
_MAX_FOLDS = 25
_TINY = 1e-300
# The evidence misleads when the signal favours strong directions. This noisier member covers that
# case until the pool is large enough to find them.
_PLAIN = "raw, by held-out error"


class Fit(NamedTuple):
    """Coefficients, and scaled residuals from fitting and tuning without each row's group."""

    coef: FloatArray
    held_out: FloatArray


class Stack(NamedTuple):
    fit: Fit
    weights: dict[str, float]


def average_views(rows: Labelled, pool: Pool | None) -> tuple[Stack, Stack]:
    """The fit that uses the pool, and the fit from the labelled rows alone."""
    raw, standardised = labelled_views(rows)
    raw_teacher = _teacher(rows, raw)
    members = {
        "raw": _average_penalties(raw_teacher, raw),
        _PLAIN: _average_penalties(raw_teacher, raw, by_evidence=False),
        "standardised": _average_penalties(_teacher(rows, standardised), standardised),
    }
    alone = _stack(rows, members)
    if pool is None:
        return alone, alone

    if pool.n_rows >= 4 * len(rows.y):
        del members[_PLAIN]
    scalings, starts = pool_scalings(rows, pool), [_leading_directions(raw_teacher)]
    for view in scalings:
        teacher = _teacher(rows, view)
        members[view.name] = _average_penalties(teacher, view)
        starts.append(_leading_directions(teacher))
    for view in filtered_views([raw, *scalings], starts, pool):
        members[view.name] = _average_penalties(_teacher(rows, view), view)
    return _stack(rows, members), alone


def _teacher(rows: Labelled, view: View) -> Teacher:
    features = view.features(rows.X)
    return Teacher(rows, features, (np.vdot(features, features) or 1.0) * _PENALTIES)


def _leading_directions(teacher: Teacher) -> FloatArray:
    n_strong = int(np.count_nonzero(teacher.squares > 1e-12 * teacher.squares.max(initial=0)))
    return teacher.axes(np.eye(len(teacher.squares), min(n_strong, N_DIRECTIONS)))


def _average_penalties(teacher: Teacher, view: View, *, by_evidence: bool = True) -> Fit:
    # The evidence takes rows to be independent, which rows of one group are not.
    scores, scores_without = (_evidence if by_evidence and not teacher.rows.is_grouped else _skill)(teacher)
    coef = view.coef(teacher.axes(teacher.weights @ _softmax(scores)))
    return Fit(coef, np.vecdot(teacher.held_out, _softmax(scores_without)))


def _evidence(teacher: Teacher) -> tuple[FloatArray, FloatArray]:
    """Each penalty's tempered log marginal likelihood: from all rows, and without each row."""
    n, penalties = teacher.rows.n_free, teacher.penalties
    unfit_y, gaps = teacher.unfittable
    log_det = (n - len(teacher.squares)) * np.log(penalties) - np.log(teacher.gains).sum(axis=0)
    misfit = (teacher.rows.y @ teacher.left) @ teacher.weights + np.square(unfit_y).sum() / penalties
    precision = np.abs(teacher.residual_map[1]) / np.where(gaps == 0, 1.0, penalties)
    misfit_without = np.maximum(misfit - teacher.held_out**2 * precision, 1e-12 * misfit)
    scale = -0.5 / _TEMPERATURE
    return (
        scale * (n * np.log(misfit + _TINY) + log_det),
        scale * ((n - 1) * np.log(misfit_without + _TINY) + log_det + np.log(precision)),
    )


def _skill(teacher: Teacher) -> tuple[FloatArray, FloatArray]:
    """Each penalty's log likelihood of its held-out residuals: from all groups, and without each row's."""
    rows = teacher.rows
    losses = rows.sum_groups(np.square(teacher.held_out))
    total = losses.sum(axis=0)
    without = np.maximum(total - losses, 1e-12 * total)[rows.groups]
    return -0.5 * rows.n_groups * np.log(total + _TINY), -0.5 * (rows.n_groups - 1) * np.log(without + _TINY)


def _softmax(scores: FloatArray) -> FloatArray:
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _stack(rows: Labelled, members: dict[str, Fit]) -> Stack:
    residuals = np.column_stack([member.held_out for member in members.values()])
    weights = _simplex_weights(residuals, rows.n_groups)
    n_folds = min(rows.n_groups, _MAX_FOLDS)
    held_out = np.empty(len(residuals))
    for fold in range(n_folds):
        held = rows.groups % n_folds == fold
        held_out[held] = residuals[held] @ _simplex_weights(residuals[~held], rows.n_groups)
    coef = weights @ np.array([member.coef for member in members.values()])
    return Stack(Fit(coef, held_out), dict(zip(members, weights.tolist(), strict=True)))


def _simplex_weights(residuals: FloatArray, n_groups: int) -> FloatArray:
    """Non-negative weights that sum to 1 and give the least penalised squared residual."""
    n_members = residuals.shape[1]
    norms = np.linalg.norm(residuals, axis=0)
    unit = max(norms.min(), 1e-12 * norms.max()) or 1.0
    evenness = np.sqrt(n_members / n_groups) * np.eye(n_members)  # as strong as one row for each member
    system = np.vstack([residuals / unit, evenness, np.ones(n_members)])
    # The loss is homogeneous, so asking softly for a sum of 1 and then rescaling is exact.
    weights = nnls(system, np.eye(1, len(system), len(system) - 1)[0])[0]
    return np.asarray(weights / weights.sum())
