"""Promoted columns. Ridge shrinks one strong column among thousands away, so it is given a prior of its own."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.fitting.members import Candidate, fit_view
from selftrain.learning.fitting.penalties import PENALTIES, Evidence, decompose
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.views.scaled import Scale
from selftrain.learning.views.view import View

NAME = "promoted columns"
MAX_PROMOTED = 20
_ROWS_PER_COLUMN = 4  # at least
_MIN_SUPPORT = (
    3  # rows; a column that is flat but for one or two can explain any outlier among them
)
_MAX_SQUARED_T = 1e8


class Promotion(NamedTuple):
    scales: FloatArray  # above 1 for a promoted column
    price: float  # the log evidence that choosing them among all columns costs


def fit_promoted(
    base: View, targets: list[Labelled], kernels: tuple[str, ...]
) -> list[list[Candidate]]:
    """Each target's candidates in `base` with its promoted columns enlarged. It has none if no column earns that."""
    features = base.features(targets[0].X)
    promotions = dict(enumerate(choose_columns(features, targets)))
    promoted = {index: targets[index] for index, promotion in promotions.items() if promotion.price}
    # The choice used the labels, so each fold's held-out values come from a choice made without it.
    folds = targets[0].folds(10 if targets[0].n_groups <= 300 else 3) if promoted else []
    by_fold = [
        choose_columns(
            features[~held],
            [replace(rows, X=rows.X[:, :0]).subset(~held) for rows in promoted.values()],
        )
        for held in folds
    ]
    found: list[list[Candidate]] = [[] for _ in targets]
    for index, choices in zip(promoted, zip(*by_fold, strict=True), strict=True):
        found[index] = _fit(
            base, kernels, targets[index], promotions[index], list(zip(folds, choices, strict=True))
        )
    return found


def _fit(
    base: View,
    kernels: tuple[str, ...],
    rows: Labelled,
    promotion: Promotion,
    folds: list[tuple[BoolArray, Promotion]],
) -> list[Candidate]:
    fits: dict[bytes, list[Candidate]] = {}

    def fit_with(chosen: Promotion) -> list[Candidate]:
        if (key := chosen.scales.tobytes()) not in fits:
            fits[key] = fit_view(
                View(NAME, (*base.steps, Scale(chosen.scales)), kernels), [rows], with_logs=False
            )[0]
        return fits[key]

    whole = fit_with(promotion)
    held_out, without = np.empty((2, len(whole), len(rows.y)))
    for held, chosen in folds:
        for index, candidate in enumerate(fit_with(chosen)):
            held_out[index, held] = candidate.held_out[held]
            if candidate.evidence:
                without[index, held] = candidate.evidence.without[held] - chosen.price
    return [
        Candidate(
            member,
            held_out[index],
            evidence and Evidence(evidence.whole - promotion.price, without[index]),
        )
        for index, (member, _, evidence) in enumerate(whole)
    ]


def choose_columns(features: FloatArray, targets: list[Labelled]) -> list[Promotion]:
    """For each target, promote columns one at a time while each raises the log evidence by over ``log p - 1``."""
    rows = targets[0]
    X, labels = rows.scaled(features), np.column_stack([target.scaled_y for target in targets])
    if rows.is_grouped and rows.groups_are_samples:
        X, labels, rows = rows.merge_scaled(X), rows.merge_scaled(labels), rows.group_means
    covariates = rows.white_covariates
    if covariates.size:
        X, labels = (values - covariates @ (covariates.T @ values) for values in (X, labels))
    freedom = rows.n_free - covariates.shape[1]
    if freedom < _ROWS_PER_COLUMN:
        return [Promotion(np.ones(X.shape[1]), 0.0)] * len(targets)
    left, squares, _ = decompose(X, rows)
    energies = np.square(X)
    is_eligible = np.square(energies.sum(axis=0)) > _MIN_SUPPORT * np.vecdot(energies.T, energies.T)
    scores = left.T @ X
    return [
        _forward_search(scores, squares, left.T @ y, y @ y, freedom, is_eligible) for y in labels.T
    ]


def _forward_search(
    X: FloatArray,
    squares: FloatArray,
    y: FloatArray,
    total: float,
    freedom: int,
    is_eligible: FloatArray,
) -> Promotion:
    """Search at every penalty side by side. `X` and `y` are in the eigenbasis, and `total` is all of ``y'y``.

    M is the map from labels to residuals. Adding variance v to column j makes a rank-one change to M, and the
    best v has ``1 + v x_j'M x_j = t^2``, the column's squared t statistic (Tipping and Faul's fast rule).
    """
    n_columns = X.shape[1]
    best = Promotion(np.ones(n_columns), 0.0)
    if not (total > 0 and is_eligible.any()):
        return best
    price = max(math.log(n_columns) - 1, 1.0)
    penalties = squares.sum() * PENALTIES[::3]
    shrinkage = penalties[:, None] / (squares + penalties[:, None])
    misfit = max(total - y @ y, 1e-14 * total) + shrinkage @ y**2  # y'M y
    cross, own = (shrinkage * y) @ X, shrinkage @ np.square(X)  # x_j'M y and x_j'M x_j
    evidence = -0.5 * (freedom * np.log(misfit) - np.log(shrinkage).sum(axis=1))
    best_evidence = evidence.max()
    each = np.arange(len(penalties))
    variances = np.zeros(cross.shape)
    changes: list[FloatArray] = []
    for step in range(1, min(MAX_PROMOTED, freedom // _ROWS_PER_COLUMN) + 1):
        open_ = is_eligible & (variances == 0) & (own > 0)
        shares = np.divide(
            np.square(cross), own * misfit[:, None], out=np.zeros(own.shape), where=open_
        )
        column = shares.argmax(axis=1)
        share = np.minimum(shares[each, column], 1 - 1 / _MAX_SQUARED_T)
        t_squared = np.maximum((freedom - 1) * share / (1 - share), 1)
        left_over = 1 - share * (1 - 1 / t_squared)
        gain = -0.5 * (freedom * np.log(left_over) + np.log(t_squared))
        evidence = np.where(gain > price, evidence + gain - price, -np.inf)
        if evidence.max() == -np.inf:
            break
        chosen_own = np.where(share > 0, own[each, column], 1)
        variances[each, column] = (t_squared - 1) / chosen_own
        if evidence.max() > best_evidence:
            best_evidence, at = evidence.max(), evidence.argmax()
            # Whole powers of 2 fit as well, and let the folds that agree share one fit.
            best = Promotion(
                2 ** np.round(np.log2(1 + penalties[at] * variances[at]) / 2), step * price
            )
        size = np.sqrt((1 - 1 / t_squared) / chosen_own)
        with_column = (shrinkage * X[:, column].T) @ X - sum(
            old[each, column, None] * old for old in changes
        )
        changes.append(size[:, None] * with_column)
        cross = cross - (size * cross[each, column])[:, None] * changes[-1]
        own, misfit = own - np.square(changes[-1]), misfit * left_over
    return best
