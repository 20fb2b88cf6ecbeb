"""Algorithm 1 on data, with iGCV and exact leave-one-out for every round and ridge."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.fitting.ridge_path import RidgePath, basis_of_features
from selftrain.learning.rows.labelled import Labelled
from selftrain.numerics.ridge import RidgeSolver
from selftrain.parallel import stop_if_interrupted

# A round that moves the teachers by less than this share is idle. Rounding in a Gram matrix of the
# greatest allowed condition moves them by about a tenth of it.
_LEAST_MOVE = 1e-7


class Batch(NamedTuple):
    """One round's rows, labelled by `teacher_weight` times the teacher, plus `added_labels`."""

    X: FloatArray
    penalty: float
    teacher_weight: float = 1.0
    added_labels: FloatArray | float = 0.0


@dataclass(frozen=True, eq=False)
class Surface:
    """Two estimates of test mean squared error, for every ridge and round.

    Attributes
    ----------
    ridges
        Those of round 0 that were tried.
    igcv, loo
        Iterated GCV and leave-one-out, each of shape (len(ridges), n_rounds + 1).

    Examples
    --------
    >>> import selftrain as st
    >>> table = st.example_table()
    >>> model = st.SelfTrainingRegressorCV("loo", ridges=[0.001, 0.1], n_rounds=3, random_state=0)
    >>> model.fit(table.iloc[:, 2:], table["sugar"]).surface_.loo.shape
    (2, 4)
    """

    ridges: FloatArray
    igcv: FloatArray
    loo: FloatArray


@dataclass(frozen=True, eq=False)
class Paths:
    """Every round for every ridge. Residuals are scaled, with shape (rows, ridges, rounds)."""

    coefs: FloatArray  # (ridges, rounds, p)
    igcv_residuals: FloatArray
    loo_residuals: FloatArray
    surface: Surface
    idle_rounds: list[int]  # ridgeless rounds whose batch spanned all that the teacher knew


def student_batch(X: FloatArray, ridge: float, *, centre: bool) -> Batch:
    """Centring leaves n - 1 dimensions, so n - 1 rows are kept, whose Gram matrix is regular."""
    n = len(X)
    if centre:
        X = X[1:] - X[0]
        X -= X.sum(axis=0) / (n + np.sqrt(n))
    return Batch(X, n * ridge)


def generations(
    coefs: FloatArray, basis: FloatArray, batches: Iterable[Batch], *, roughly: bool = False
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Refit each column of `coefs` round after round, and carry `basis` through the same map.

    The basis holds changes to a teacher, so it receives none of the added labels.
    """
    yield coefs, basis
    for X, penalty, teacher_weight, added_labels in batches:
        stop_if_interrupted()
        solver = RidgeSolver(X, penalty)
        coefs = solver.solve(teacher_weight * (X @ coefs) + np.reshape(added_labels, (-1, 1)))
        if teacher_weight != 1:
            basis = np.multiply(teacher_weight, basis, dtype=np.float64)
        basis = solver.refit(basis, roughly=roughly)
        yield coefs, basis


def self_train(
    rows: Labelled, ridges: FloatArray, batches: Iterable[Batch], *, roughly: bool = False
) -> Paths:
    """Run the rounds once, for all of the teacher's `ridges`.

    Later rounds are affine in the teacher, so carrying a basis of all possible teachers gives every
    held-out fit. With `roughly`, the criteria keep only five digits, and take less time. The
    coefficients are the same either way.
    """
    X, y, penalties = rows.scaled_X, rows.scaled_y[:, None], rows.weights.sum() * ridges
    teacher = RidgePath(rows, basis_of_features(X, rows, penalties.min()), penalties)
    left = teacher.basis.left
    # For a single wide fit, carrying one coefficient vector per label saves a product each round.
    per_label = len(ridges) == 1 and teacher.interpolates and not rows.is_grouped
    start = teacher.basis.coef(teacher.gains * left.T if per_label else np.eye(left.shape[1]))
    weights = y if per_label else teacher.weights(y)[:, 0]
    # An exact basis gives all ridges' coefficients, but for what the added labels contribute.
    apart = start @ weights if roughly else np.zeros((len(start), 1))
    can_hold_out = rows.n_groups > rows.has_intercept and X.size > 0
    if can_hold_out:
        held_out, gcv_residuals = teacher.held_out(y)[:, 0], teacher.gcv_residuals(y)[:, 0]

    path, igcv, loo, probes = [], [], [], []
    rounds = generations(apart, start, batches, roughly=roughly)
    for index, (apart, basis) in enumerate(rounds):
        coefs = apart if roughly else basis @ weights + apart
        path.append(coefs)
        probes.append(basis.sum(axis=1, dtype=np.float64))
        residuals = y - X @ coefs
        unknown = np.full(residuals.shape, np.nan)
        if not can_hold_out:
            igcv.append(unknown)
            loo.append(unknown)
        elif rows.is_grouped:
            igcv.append(unknown)
            loo.append(_recentre(rows, residuals + _group_influence(teacher, held_out, X @ basis)))
        else:
            if per_label:
                own = np.einsum("ij,ji->i", X, basis)[:, None]
            else:
                own = _own_influence(teacher, basis, index)
            igcv.append((residuals + own.mean(axis=0) * gcv_residuals) * len(y) / rows.n_free)
            loo.append(_recentre(rows, residuals + own * held_out))

    moves = np.linalg.norm(np.diff(probes, axis=0), axis=1)
    is_idle = moves < _LEAST_MOVE * np.linalg.norm(probes, axis=1)[:-1]
    idle_rounds = (1 + np.flatnonzero(is_idle)).tolist()
    igcv_residuals, loo_residuals = np.stack(igcv, axis=2), np.stack(loo, axis=2)
    surface = Surface(ridges, rows.mean_square(igcv_residuals), rows.mean_square(loo_residuals))
    by_ridge = np.stack(path).transpose(2, 0, 1)
    return Paths(by_ridge, igcv_residuals, loo_residuals, surface, idle_rounds)


def _own_influence(teacher: RidgePath, basis: FloatArray, round_: int) -> FloatArray:
    """How much each row's prediction moves with its own label: the diagonal of ``X A_t C``."""
    left, squares, _ = teacher.basis
    scores = teacher.rows.scaled_X @ basis if round_ else left * squares
    scores *= left
    return np.asarray(scores @ teacher.gains)


def _group_influence(teacher: RidgePath, held_out: FloatArray, scores: FloatArray) -> FloatArray:
    """How much each row's prediction owes to its own group's labels."""
    rows = teacher.rows
    columns = [
        np.vecdot(
            scores, (rows.sum_groups(teacher.basis.left * residuals[:, None]) * gains)[rows.groups]
        )
        for residuals, gains in zip(held_out.T, teacher.gains.T, strict=True)
    ]
    return np.stack(columns, axis=1)


def _recentre(rows: Labelled, residuals: FloatArray) -> FloatArray:
    """Take the intercept from the other groups. For single rows, this multiplies by n / (n - 1)."""
    constant = rows.constant[:, None]
    shift = rows.sum_groups(constant * residuals) / (1 - rows.sum_groups(constant**2))
    return np.asarray(residuals + constant * shift[rows.groups])


class BestRound(NamedTuple):
    ridge: float
    round: int
    coef: FloatArray
    held_out: FloatArray  # each row's prediction, with the choice also made without its group
    teacher_held_out: FloatArray  # the same with no rounds


def best_round(rows: Labelled, paths: Paths, criterion: str) -> BestRound:
    loo = paths.loo_residuals
    judged = loo if criterion == "loo" else paths.igcv_residuals
    best, residuals = _pick_best(rows, judged.reshape(len(loo), -1), loo.reshape(len(loo), -1))
    _, teacher_residuals = _pick_best(rows, judged[..., 0], loo[..., 0])
    ridge, round_ = divmod(best, loo.shape[2])
    held_out, teacher_held_out = (
        rows.predictions(rows.y, each) for each in (residuals, teacher_residuals)
    )
    return BestRound(
        float(paths.surface.ridges[ridge]),
        round_,
        paths.coefs[ridge, round_].copy(),
        held_out,
        teacher_held_out,
    )


def _pick_best(
    rows: Labelled, criterion: FloatArray, held_out: FloatArray
) -> tuple[int, FloatArray]:
    """The column with the least `criterion`, and held-out residuals that allow for that choice.

    Each group's residuals come from the column that the other groups would have picked.
    """
    losses = rows.sum_groups(np.square(criterion))
    totals = losses.sum(axis=0)
    picks = np.argmin(totals - losses, axis=1)
    return int(np.argmin(totals)), held_out[np.arange(len(held_out)), picks[rows.groups]]
