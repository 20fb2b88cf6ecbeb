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


class Batch(NamedTuple):
    """One round's rows. Their labels are ``teacher_weight`` times the teacher's, plus `added_labels`."""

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
    """Centring leaves n - 1 dimensions. Keeping n - 1 rows that span them keeps the Gram matrix regular."""
    n = len(X)
    if centre:
        X = X[1:] - X[0]
        X -= X.sum(axis=0) / (n + np.sqrt(n))
    return Batch(X, n * ridge)


def generations(carried: FloatArray, batches: Iterable[Batch]) -> Iterator[FloatArray]:
    """Refit each column of `carried` round after round. Only the last receives the added labels."""
    yield carried
    for X, penalty, teacher_weight, added_labels in batches:
        stop_if_interrupted()
        labels = X @ carried
        if teacher_weight != 1:
            labels *= teacher_weight
        labels[:, -1] += added_labels
        carried = RidgeSolver(X, penalty).solve(labels)
        yield carried


def self_train(rows: Labelled, ridges: FloatArray, batches: Iterable[Batch]) -> Paths:
    """Run the rounds once, for all of the teacher's `ridges`.

    Later rounds are affine in the teacher, so carrying a basis of all possible teachers gives every
    ridge and every held-out fit.
    """
    X, y, penalties = rows.scaled_X, rows.scaled_y[:, None], rows.weights.sum() * ridges
    teacher = RidgePath(rows, basis_of_features(X, rows, penalties.min()), penalties)
    left = teacher.basis.left
    # For a single wide fit, carrying one coefficient vector per label saves a product each round.
    per_label = len(ridges) == 1 and teacher.interpolates and not rows.is_grouped
    basis = teacher.basis.coef(teacher.gains * left.T if per_label else np.eye(left.shape[1]))
    weights = y if per_label else teacher.weights(y)[:, 0]
    can_hold_out = rows.n_groups > rows.has_intercept and X.size > 0
    if can_hold_out:
        held_out, gcv_residuals = teacher.held_out(y)[:, 0], teacher.gcv_residuals(y)[:, 0]

    coefs, igcv, loo, idle_rounds = [], [], [], []
    previous = basis[:, :1]
    for index, carried in enumerate(
        generations(np.column_stack([basis, np.zeros(len(basis))]), batches)
    ):
        basis = carried[:, :-1]
        coefs.append(basis @ weights + carried[:, -1:])
        probe = basis.sum(axis=1)
        if index and np.linalg.norm(probe - previous) < 1e-7 * np.linalg.norm(previous):
            idle_rounds.append(index)
        previous = probe

        residuals = y - X @ coefs[-1]
        unknown = np.full(residuals.shape, np.nan)
        if not can_hold_out:
            igcv.append(unknown)
            loo.append(unknown)
        elif rows.is_grouped:
            igcv.append(unknown)
            loo.append(_recentre(rows, residuals + _group_influence(teacher, held_out, X @ basis)))
        else:
            own = (
                np.einsum("ij,ji->i", X, basis)[:, None]
                if per_label
                else _own_influence(teacher, basis, index)
            )
            igcv.append((residuals + own.mean(axis=0) * gcv_residuals) * len(y) / rows.n_free)
            loo.append(_recentre(rows, residuals + own * held_out))

    igcv_residuals, loo_residuals = np.stack(igcv, axis=2), np.stack(loo, axis=2)
    surface = Surface(ridges, rows.mean_square(igcv_residuals), rows.mean_square(loo_residuals))
    return Paths(
        np.stack(coefs).transpose(2, 0, 1), igcv_residuals, loo_residuals, surface, idle_rounds
    )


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
    """Take the intercept from the other groups' means. For single rows this multiplies by n / (n - 1)."""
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
    """The column whose `criterion` residuals are least, and held-out residuals that allow for the choice.

    Each group's residuals come from the column that the other groups would have picked.
    """
    losses = rows.sum_groups(np.square(criterion))
    totals = losses.sum(axis=0)
    picks = np.argmin(totals - losses, axis=1)
    return int(np.argmin(totals)), held_out[np.arange(len(held_out)), picks[rows.groups]]
