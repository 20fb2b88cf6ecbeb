"""`suggest_rows`, which needs the estimator when it looks for the best rows."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from selftrain.checks import BoolArray, FloatArray, IntArray, check_count
from selftrain.learning.choosing.goals import (
    Goal,
    Promising,
    Surrogate,
    check_goal,
    labels_to_fit,
    merits,
    rank_rows,
    untuned_share,
)
from selftrain.learning.choosing.suggestions import Candidates, Informative, choose_rows
from selftrain.learning.rows.columns import (
    Columns,
    as_rows,
    column_names,
    learn_columns,
    learn_recipes,
)
from selftrain.learning.rows.encoder import learn_covariate_encoder
from selftrain.learning.rows.pool import dense, is_sparse
from selftrain.learning.rows.recipes import Recipe

# Rows are chosen one at a time, each against all the earlier ones, so more would be very slow.
MAX_ROWS = 10_000
MIN_LABELS = 9  # With fewer, a model ranks little better than chance, and has no 90% interval.


def suggest_rows(
    X: ArrayLike,
    n_rows: int,
    y: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    *,
    goal: Goal | None = None,
    covariates: Sequence[str | int] | None = None,
    strings: Sequence[str | int] | None = None,
) -> IntArray:
    """Choose the rows to label next: those that would teach most, or those likely to be best.

    The choice is deterministic. It leaves out failed scans, strings that cannot be read, and
    replicates of labelled or chosen rows.

    Parameters
    ----------
    X
        All rows, labelled or not: an array, a memory map, a sparse matrix or a DataFrame. It may
        hold gaps, and a DataFrame may hold categories, molecules and sequences.
    n_rows
        How many to choose. If there are fewer distinct samples, those are returned with a warning.
    y
        Labels so far, with NaN where there is none. Without a goal, only which rows have labels
        matters, and with several columns a row needs all to count as labelled.
    groups
        Rows that share a value are one sample. Near-copies are recognised without it.
    goal
        "max" or "min" looks for the rows with the highest or lowest values of one target, and a
        number for those nearest to it. It fits a `FewLabelRegressor`, and chooses a varied batch by
        its predictions and their uncertainty. None chooses the rows whose labels would most improve
        the predictions for all rows. So does any goal, while there are fewer than nine labels or
        they are all equal.
    covariates, strings
        Names or positions of columns, as for `FewLabelRegressor`.

    Returns
    -------
    ndarray
        Positions of the rows, best first.

    Examples
    --------
    >>> import selftrain as st
    >>> table = st.example_table()
    >>> rows = st.suggest_rows(table.iloc[:, 2:], 5, table["sugar"])
    >>> table["sugar"].iloc[rows].isna().tolist()
    [True, True, True, True, True]
    >>> sweetest = st.suggest_rows(table.iloc[:, 2:], 5, table["sugar"], goal="max")
    >>> sweetest.shape
    (5,)
    """
    return suggest(X, n_rows, y, groups, goal=goal, covariates=covariates, strings=strings).rows


class Suggestions(NamedTuple):
    rows: IntArray
    follows_goal: bool


def suggest(
    X: Any,
    n_rows: int,
    y: Any,
    groups: Any,
    *,
    goal: object,
    covariates: Sequence[str | int] | None,
    strings: Sequence[str | int] | None = None,
    weights: FloatArray | None = None,
) -> Suggestions:
    """`suggest_rows`, with weights for the labels, and saying whether there were enough of them."""
    table, n_rows = _check_table(X), check_count("n_rows", n_rows, high=MAX_ROWS)
    aim = None if goal is None else check_goal(goal)
    is_labelled = _find_labelled(y, table.shape[0])
    if n_rows > (n_unlabelled := int((~is_labelled).sum())):
        raise ValueError(
            f"{n_rows:,} rows were asked for, but only {n_unlabelled:,} lack a label. "
            "Ask for fewer."
        )
    named = [] if covariates is None else covariates
    positions = Columns(column_names(table)).positions(named, table.shape[1], "covariates")
    recipes = learn_recipes(table, is_labelled, strings, positions)
    candidates = Candidates(table, _number_samples(groups, len(is_labelled)), positions, recipes)

    # An even stride could fall in step with a pattern in the rows.
    order = np.random.default_rng(0).permutation(len(is_labelled))
    labelled = order[is_labelled[order]]
    waiting: IntArray = order[~is_labelled[order]]
    if aim is not None and y is not None:
        labels = _check_labels(y, len(order))
        if model := _fit(candidates, aim, labels, weights):
            labelled = labelled[np.argsort(-merits(aim, labels[labelled]), kind="stable")]
            waiting = rank_rows(aim, model, candidates, waiting)
            rows = choose_rows(candidates, labelled, waiting, n_rows, Promising(aim, model))
            return Suggestions(rows, follows_goal=True)
    rows = choose_rows(candidates, labelled, waiting, n_rows, Informative())
    return Suggestions(rows, follows_goal=False)


def _fit(
    candidates: Candidates,
    goal: Goal,
    labels: FloatArray,
    weights: FloatArray | None,
) -> Surrogate | None:
    """None if the labels are too few to fit.

    It is given no unlabelled rows. In benchmarks/candidates.py they make the choice three times
    slower, and it finds no more of the best rows.
    """
    # scikit-learn is slow to import, and a choice without a goal does not need it.
    from selftrain.estimators.few_label import FewLabelRegressor
    from selftrain.learning.rows.given import TooFewLabelsError

    weights = np.ones(len(labels)) if weights is None else weights
    rows = np.flatnonzero(~np.isnan(labels) & (weights > 0))
    if len(rows) < MIN_LABELS or not np.ptp(labels[rows]):
        return None
    names: Any = column_names(candidates.table) or range(candidates.table.shape[1])

    class Ranker(FewLabelRegressor):
        def _recipes(self, *_: Any) -> dict[int, Recipe]:
            return candidates.recipes

    # Predictions that tie at a bound could not be ranked.
    model = Ranker([names[at] for at in candidates.covariates], bounds=None)
    y = labels_to_fit(goal, labels[rows], _encoded_covariates(candidates, rows))
    try:
        # Its warnings would name rows of this subset. A fit to the whole table gives them rightly.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model.fit(candidates.take(rows), y, weights[rows], candidates.samples[rows])
    except TooFewLabelsError:
        return None
    assert not isinstance(model.error_, list)
    mse = model.error_.mse

    def predict(rows: IntArray) -> FloatArray:
        return np.concatenate([model.predict(part) for part in candidates.parts(rows)])

    def predict_with_std(rows: IntArray) -> tuple[FloatArray, FloatArray]:
        means, stds = model.predict(candidates.take(rows), return_std=True)
        # Not knowing which plate the rows will go on makes each more uncertain, but not their
        # order. The held-out error is free of that, so it sets the scale.
        if candidates.covariates and (usual := np.median(stds)) > 0:
            stds *= np.sqrt(mse) / usual
        return means, stds

    fitted = np.full(len(labels), np.nan)
    fitted[rows] = y
    # The untuned process would take the effects of covariates for those of the features.
    share = 0.0 if candidates.covariates else untuned_share(goal, y, mse)
    return Surrogate(predict, predict_with_std, fitted, share)


def _encoded_covariates(candidates: Candidates, rows: IntArray) -> FloatArray:
    if not candidates.covariates:
        return np.zeros((len(rows), 0))
    table = candidates.take(rows)
    columns = learn_columns(table, np.ones(len(rows), dtype=bool), candidates.recipes)
    values = dense(columns.to_numbers(table))[:, candidates.covariates]
    return learn_covariate_encoder(columns, candidates.covariates, values).encode(values).values


def _check_table(X: Any) -> Any:
    table = as_rows(X)
    if not isinstance(table, pd.DataFrame):
        table = table.tocsr() if is_sparse(table) else np.asarray(table)
    if table.ndim != 2 or not all(table.shape):
        raise ValueError(
            "X must have a row for each sample and a column for each feature; "
            f"got shape {table.shape}."
        )
    return table


def _find_labelled(y: Any, n: int) -> BoolArray:
    if y is None:
        return np.zeros(n, dtype=bool)
    is_missing = np.ma.filled(np.ma.asarray(pd.isna(y)), True)
    if is_missing.shape[:1] != (n,):
        raise ValueError(
            f"X has {n} rows and y has shape {is_missing.shape}. "
            "Give y a NaN for each unlabelled row."
        )
    return np.asarray(~is_missing.reshape(n, -1).any(axis=1))


def _check_labels(y: Any, n: int) -> FloatArray:
    from selftrain.estimators.inputs import check_targets

    labels = check_targets(y, n).reshape(n, -1)
    if labels.shape[1] > 1:
        raise ValueError(
            f"A goal applies to one target, but there are {labels.shape[1]}. Give only that one, "
            "or a score that combines them."
        )
    return labels[:, 0]


def _number_samples(groups: Any, n: int) -> IntArray:
    if groups is None:
        return np.arange(n)
    if np.shape(groups) != (n,):
        raise ValueError(
            f"groups must have one entry for each of {n} rows; got shape {np.shape(groups)}."
        )
    numbers = pd.factorize(np.asarray(groups, dtype=object))[0]
    # A row with no group is a sample of its own.
    return np.where(numbers < 0, n + np.arange(n), numbers)
