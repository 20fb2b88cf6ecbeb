"""Ridge shrinks one strong column among thousands away, so such a column gets its own prior."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.fitting.members import Candidate, Response, fit_space
from selftrain.learning.fitting.penalties import PENALTIES, Evidence
from selftrain.learning.fitting.regression import Records
from selftrain.learning.fitting.ridge_path import basis_of_gram
from selftrain.learning.fitting.space import Enlarged, Space, scatter_axes
from selftrain.learning.rows.labelled import Labelled
from selftrain.parallel import run_tasks

PROMOTED = "promoted columns"
MAX_PROMOTED = 20  # Each costs a pass over the rows in every fold, and more are ridge's own case.
_ROWS_PER_COLUMN = 4  # With fewer, columns that fit by chance begin to pay their price.
_MIN_SUPPORT = 3  # A column that is flat but for one or two rows can explain any outlier there.
_NEAR_ITS_PRICE = 0.85  # Like scales move a column's gain by a few percent at most.
_MAX_SQUARED_T = 1e8  # Labels without noise would otherwise give an infinite scale.
# Folds repeat the choice, so each costs a decomposition. With many groups the choice is stable,
# and fewer, larger folds do not overstate its error.
_N_FOLDS, _N_FOLDS_IF_MANY, _MANY_GROUPS = 10, 3, 300


class Promotion(NamedTuple):
    scales: FloatArray  # above 1 for a promoted column
    price: float  # the log evidence that choosing them among all columns costs


def fit_promoted(
    base: Space,
    records: Records,
    targets: list[Labelled],
    promotions: list[Promotion],
    kernels: tuple[str, ...],
    n_jobs: int,
) -> list[list[Candidate]]:
    """Each target's candidates in `base` with its promoted columns enlarged, if it has any."""
    found: list[list[Candidate]] = [[] for _ in targets]
    promoted = [index for index, promotion in enumerate(promotions) if promotion.price]
    if not promoted:
        return found
    # The choice used the labels, so each fold's held-out values come from a choice without it.
    rows = records.rows
    folds = rows.folds(_N_FOLDS if rows.n_groups <= _MANY_GROUPS else _N_FOLDS_IF_MANY)
    theirs = [targets[index] for index in promoted]
    base.design("linear")  # The tasks share it.
    by_fold = run_tasks([partial(_without, base, theirs, fold) for fold in folds], n_jobs=n_jobs)
    for index, choices in zip(promoted, zip(*by_fold, strict=True), strict=True):
        distinct = {each.scales.tobytes(): each.scales for each in (promotions[index], *choices)}
        tasks = [
            partial(fit_enlarged, base, records, targets[index], each, kernels)
            for each in distinct.values()
        ]
        fits = dict(zip(distinct, run_tasks(tasks, n_jobs=n_jobs), strict=True))
        whole = fits[promotions[index].scales.tobytes()]
        held_out, without = np.empty((2, len(whole), len(rows.y)))
        for fold, chosen in zip(folds, choices, strict=True):
            held = fold[rows.groups]
            for at, candidate in enumerate(fits[chosen.scales.tobytes()]):
                held_out[at, held] = candidate.held_out[held]
                if candidate.evidence:
                    without[at, held] = candidate.evidence.without[held] - chosen.price
        for at, (member, space, _, evidence) in enumerate(whole):
            if evidence:
                evidence = Evidence(evidence.whole - promotions[index].price, without[at])
            found[index].append(Candidate(member, space, held_out[at], evidence))
    return found


def _without(base: Space, targets: list[Labelled], fold: BoolArray) -> list[Promotion]:
    others = [rows.without_groups(fold) for rows in targets]
    return choose_columns(base.subset(others[0].distinct, ~fold[base.rows.groups]), others)


def fit_enlarged(
    base: Space, records: Records, rows: Labelled, scales: FloatArray, kernels: tuple[str, ...]
) -> list[Candidate]:
    space = Enlarged(PROMOTED, base, scales, kernels)
    found = [candidate for _, candidate in fit_space(space, records, [Response(0, None, rows.y)])]
    space.release()
    return found


def might_promote(space: Space, targets: list[Labelled]) -> bool:
    """Whether a column comes near its price. `space` may be scaled a little unlike the real one."""
    return any(promotion.price for promotion in choose_columns(space, targets, _NEAR_ITS_PRICE))


def choose_columns(space: Space, targets: list[Labelled], discount: float = 1) -> list[Promotion]:
    """For each target, promote columns while each raises the log evidence by over ``log p - 1``."""
    rows, distinct = targets[0], targets[0].distinct
    by_sample = rows.is_grouped and rows.groups_are_samples
    units = rows.group_means if by_sample else distinct
    covariates = units.white_covariates

    def simplify(scaled: FloatArray) -> FloatArray:
        """To one row for each sample, less what the covariates explain."""
        scaled = distinct.merge_scaled(scaled, distinct.groups) if by_sample else scaled
        return scaled - covariates @ (covariates.T @ scaled) if covariates.size else scaled

    X = simplify(distinct.weighted(space.features()))  # The basis does the centring.
    labels = simplify(np.column_stack([target.distinct.scaled_y for target in targets]))
    freedom = units.n_free - covariates.shape[1]
    if freedom < _ROWS_PER_COLUMN:
        return [Promotion(np.ones(X.shape[1]), 0.0)] * len(targets)
    is_unchanged = not (by_sample or covariates.size)
    if not space.is_wide:
        squares, right = space.axes if is_unchanged else scatter_axes(X, units)
        singular = np.sqrt(squares)
        columns = _Columns(X, units, (right * singular).T, np.eye(len(squares)), squares)
        coordinates = (labels.T @ X @ right) / singular
    else:
        if is_unchanged:
            left, squares, _ = space.design("linear").basis
        else:
            gram = simplify(distinct.scaled(simplify(distinct.scaled(space.gram)).T))
            left, squares, _ = basis_of_gram(gram, units)
        columns, coordinates = _Columns(X, units, X, left, squares), labels.T @ left
    price = discount * max(math.log(max(X.shape[1], 1)) - 1, 1.0)
    return [
        _forward_search(columns, y, float(total), freedom, price)
        for y, total in zip(coordinates, np.vecdot(labels.T, labels.T), strict=True)
    ]


class _Columns:
    """The columns, as the search needs them: ``left' values`` are they in the eigenbasis.

    M is the map from labels to residuals at each penalty. A column's ``x'M x`` costs as much as the
    Gram matrix if all columns need it, so it starts as a lower bound, and is made exact only for
    the columns that the bound cannot rule out.
    """

    def __init__(
        self,
        X: FloatArray,
        rows: Labelled,
        values: FloatArray,
        left: FloatArray,
        squares: FloatArray,
    ) -> None:
        self._X, self._values, self._left = X, values, left
        self._constant = rows.constant
        self.penalties = (squares.sum() or 1.0) * PENALTIES[::3]
        self.shrinkage = self.penalties[:, None] / (squares + self.penalties[:, None])
        lengths = np.einsum("ij,ij->j", values, values)
        if values is X:
            lengths = np.maximum(lengths - np.square(rows.constant @ X), 0)
        self.own = np.outer(self.shrinkage.min(axis=1, initial=1), lengths)
        self.is_eligible, self.is_exact = lengths > 0, lengths == 0

    def times(self, vectors: FloatArray) -> FloatArray:
        """``v'M x`` for each penalty and column. `vectors` has one v, or one for each penalty."""
        return np.asarray((self.shrinkage * vectors) @ self._left.T @ self._values)

    def in_basis(self, columns: IntArray) -> FloatArray:
        return np.asarray(self._values[:, columns].T @ self._left)

    def make_exact(self, wanted: BoolArray) -> None:
        columns = np.flatnonzero(wanted & ~self.is_exact)
        self.own[:, columns] = self.shrinkage @ np.square(self.in_basis(columns)).T
        values = self._X[:, columns].T
        energies = np.square(values - np.outer(values @ self._constant, self._constant))
        is_spread = energies.sum(axis=1) ** 2 > _MIN_SUPPORT * np.vecdot(energies, energies)
        self.is_eligible[columns], self.is_exact[columns] = is_spread, True


def _forward_search(
    columns: _Columns, y: FloatArray, total: float, freedom: int, price: float
) -> Promotion:
    """Search at every penalty side by side. `y` is in the eigenbasis, and `total` is ``y'y``.

    Adding variance v to column j makes a rank-one change to M, and the best v has
    ``1 + v x_j'M x_j = t^2``, the column's squared t statistic (Tipping and Faul's fast rule).
    """
    n_columns, shrinkage = len(columns.is_exact), columns.shrinkage
    best = Promotion(np.ones(n_columns), 0.0)
    if not (total > 0 and columns.is_eligible.any()):
        return best
    least_share = -math.expm1(-2 * price / freedom)  # of the misfit, for a column to pay its price
    misfit = max(total - y @ y, 1e-14 * total) + shrinkage @ y**2  # y'M y
    cross = columns.times(y)  # x_j'M y
    evidence = -0.5 * (freedom * np.log(misfit) - np.log(shrinkage).sum(axis=1))
    best_evidence, each = evidence.max(), np.arange(len(misfit))
    variances, lost = np.zeros((2, *cross.shape))  # `lost` is what x_j'M x_j has lost so far.
    changes: list[FloatArray] = []
    for step in range(1, min(MAX_PROMOTED, freedom // _ROWS_PER_COLUMN) + 1):
        explained = np.square(cross) / misfit[:, None]
        is_alive = evidence > -np.inf
        columns.make_exact((explained > least_share * (columns.own - lost))[is_alive].any(axis=0))
        own = columns.own - lost
        is_open = columns.is_eligible & columns.is_exact & (variances == 0) & (own > 0)
        shares = np.divide(explained, own, out=np.zeros(own.shape), where=is_open)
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
            doublings = np.round(np.log2(1 + columns.penalties[at] * variances[at]) / 2)
            best = Promotion(2**doublings, step * price)
        size = np.sqrt((1 - 1 / t_squared) / chosen_own)
        with_column = columns.times(columns.in_basis(column))
        with_column -= sum(old[each, column, None] * old for old in changes)
        changes.append(size[:, None] * with_column)
        cross = cross - (size * cross[each, column])[:, None] * changes[-1]
        lost += np.square(changes[-1])
        misfit = misfit * left_over
    return best
