"""Giving a fitted stack its error estimate, its intervals and its flags. See docs/uncertainty.md."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.assembling import Assembled, assemble
from selftrain.learning.data import Data
from selftrain.learning.fitting.stacking import Stack
from selftrain.learning.judging.error import estimate_error
from selftrain.learning.judging.familiarity import Familiarity, Novelty, judge_unlabelled
from selftrain.learning.judging.intervals import calibrate
from selftrain.learning.model import Target
from selftrain.learning.predictor import moments, variance_of_guesses
from selftrain.learning.rows.encoder import Encoded
from selftrain.learning.rows.labelled import MAX_REFERENCE_ROWS, Labelled

MAX_JUDGED_ROWS = 500  # unlabelled ones, from which their error is estimated
# A stack's weights come from the other groups' residuals, and those have seen the held-out labels.
# With this many groups or fewer, that flatters the error enough to need real refits.
MAX_REFITTED_GROUPS = 19


class Stacks(NamedTuple):
    """One target's model, and the two simpler fits that it is reported beside."""

    model: Stack
    labelled_only: Stack
    ridge: Stack


class Fitted(NamedTuple):
    target: Target
    view_weights: dict[str, float] | None


class _HeldOut(NamedTuple):
    """One target's results without each row's group."""

    predictions: FloatArray  # (rows, stacks)
    variances: FloatArray  # of the model, in the reference rows


Fit = Callable[[list[Labelled]], list[Stacks]]


def finish(data: Data, stacks: list[Stacks], refit: Fit | None) -> list[Fitted]:
    """`refit` makes the same stacks from a subset of the labelled rows."""
    rows, reference = data.targets[0], data.reference
    assembled = assemble(reference, data.targets, [each.model for each in stacks])
    if refit and rows.n_groups <= MAX_REFITTED_GROUPS and len(rows.y) <= MAX_REFERENCE_ROWS:
        held_out = _by_refitting(data, refit)
    else:
        held_out = [
            _by_formula(data, each, found) for each, found in zip(stacks, assembled, strict=True)
        ]
    novelty = Novelty(reference)
    novelties = novelty.held_out(rows.groups[rows.reference])
    targets = [
        _calibrated(data, target, held, found, novelties)
        for target, held, found in zip(data.targets, held_out, assembled, strict=True)
    ]

    if n_unlabelled := len(data.unlabelled.values):
        judged = _take(
            data.unlabelled, np.random.default_rng(0).permutation(n_unlabelled)[:MAX_JUDGED_ROWS]
        )
        variances = moments([found.predictor for found in assembled], judged).variance
        novelties = novelty.of(judged.values)
        for index, (target, held) in enumerate(zip(targets, held_out, strict=True)):
            assert target.familiarity is not None
            is_beyond = target.familiarity.is_beyond(variances[:, index], novelties)
            error = judge_unlabelled(
                target.error, held.variances, variances[:, index], is_beyond, judged.is_strange
            )
            targets[index] = replace(target, error=error)
    return [
        Fitted(target, each.model.named_weights)
        for target, each in zip(targets, stacks, strict=True)
    ]


def _by_formula(data: Data, stacks: Stacks, assembled: Assembled) -> _HeldOut:
    rows = data.targets[0]
    guesses = variance_of_guesses(
        assembled.predictor, _take(data.labelled, rows.first_given[rows.reference])
    )
    return _HeldOut(
        np.column_stack([stack.held_out for stack in stacks]), assembled.variances + guesses
    )


def _by_refitting(data: Data, refit: Fit) -> list[_HeldOut]:
    """Every labelled row is a reference row here."""
    rows, reference = data.targets[0], data.reference
    results = np.empty((2, len(rows.y), len(data.targets), len(Stacks._fields)))
    for held in rows.folds(rows.n_groups):
        others = [target.subset(~held) for target in data.targets]
        kept = replace(reference, rows=reference.rows[~held], weights=reference.weights[~held])
        pairs = [
            (target, stack)
            for target, stacks in zip(others, refit(others), strict=True)
            for stack in stacks
        ]
        assembled = assemble(kept, [target for target, _ in pairs], [stack for _, stack in pairs])
        found = moments(
            [each.predictor for each in assembled], _take(data.labelled, rows.first_given[held])
        )
        results[:, held] = np.reshape(found, (2, -1, *results.shape[2:]))
    means, variances = results
    return [_HeldOut(means[:, index], variances[:, index, 0]) for index in range(len(data.targets))]


def _calibrated(
    data: Data, rows: Labelled, held: _HeldOut, assembled: Assembled, novelties: FloatArray
) -> Target:
    dropped_intercept = 0.0 if data.wants_intercept else rows.offset(rows.y)
    model, labelled_only, ridge = held.predictions.T - dropped_intercept
    error = estimate_error(
        rows, model, labelled_only=labelled_only, ridge=ridge, n_unlabelled=data.n_unlabelled
    )
    # Scores come from the rows as given, because repeats that were merged may differ in their labels.
    variances = np.full(len(rows.y), np.nan)
    variances[rows.reference] = held.variances
    variances = variances[rows.given_index]
    scored = ~np.isnan(variances)
    calibration = calibrate(
        error.residuals[scored], variances[scored], len(np.unique(rows.groups[rows.reference]))
    )
    return Target(
        error, calibration, assembled.predictor, Familiarity.of(held.variances, novelties)
    )


def _take(rows: Encoded, positions: IntArray) -> Encoded:
    return Encoded(*(part[positions] for part in rows))
