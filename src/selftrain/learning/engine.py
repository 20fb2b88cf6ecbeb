"""What every self-tuning fit does: fit each set of targets in turn, and judge the result."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.fitting.mistyped import mend
from selftrain.learning.fitting.stacking import Stack
from selftrain.learning.fitting.traits import Trait, learn_from_traits
from selftrain.learning.fitting.tuning import Lineup, Tuner
from selftrain.learning.judging.bounds import BoundsChoice, find_bounds
from selftrain.learning.judging.error import ErrorEstimate, HeldOut, estimate_error
from selftrain.learning.judging.familiarity import Familiarity, too_many_are_flagged
from selftrain.learning.judging.fingerprints import Fingerprints
from selftrain.learning.judging.intervals import calibrate
from selftrain.learning.judging.levels import Factor, find_factors
from selftrain.learning.model import Model, Predictor, Target
from selftrain.learning.related import Earlier, find_traits, remember
from selftrain.learning.rows.given import Given
from selftrain.learning.rows.labelled import Labelled
from selftrain.parallel import one_blas_thread

# The error on the unlabelled rows is judged from this many. It is a rough guide anyway, and each
# costs as much as an interval does.
MAX_JUDGED_ROWS = 200
# A level with fewer scores is judged by all its rows, at the price of a typical variance for them.
_MIN_SCORES_FOR_A_LEVEL = 30


class Unlabelled(NamedTuple):
    """The rows that lack some targets."""

    judged: FloatArray  # some of them, as they came
    n_rows: int
    are_like_labelled: bool


class FittedSet(NamedTuple):
    """What a method returns for targets that are known in the same rows."""

    predictor: Predictor
    held_out: list[HeldOut]
    novelties: FloatArray  # of held-out labelled rows
    fingerprints: Fingerprints
    unlabelled: Unlabelled


class Fitted(NamedTuple):
    """The result of a self-tuning fit."""

    model: Model
    held_out: FloatArray  # (rows of X, targets), with NaN where a row has no label
    view_weights: list[dict[str, float] | None]


# It is given one set of targets, the targets that it may learn from, and the model of those so far.
Method: TypeAlias = Callable[[Given, list[Trait], Model], FittedSet]


def fit_stacks_of_targets(
    givens: Iterable[Given], method: Method, shape: tuple[int, int], bounds: BoundsChoice
) -> Fitted:
    """`fit_targets`, for a method that makes many small products in tasks that run side by side.

    After each product, BLAS's own threads would spin, and take the processors from those tasks.
    """
    with one_blas_thread():
        return fit_targets(givens, method, shape, bounds)


def fit_targets(
    givens: Iterable[Given], method: Method, shape: tuple[int, int], bounds: BoundsChoice
) -> Fitted:
    """`shape` is that of all the labels. Sets with more labels come first, to help the others."""
    n_targets = shape[1]
    model = Model([], np.tile([-np.inf, np.inf], (n_targets, 1)), [])
    targets: dict[int, Target] = {}
    earlier: list[Earlier] = []
    held_out, view_weights = np.full(shape, np.nan), {}
    for given in givens:
        fitted = method(given, find_traits(given, model, earlier), model)
        model.predictors.append(fitted.predictor)
        factors = find_factors(given.columns, given.covariates, given.covariate_values)
        variances = {}
        for index, labels, held in zip(given.targets, given.labels.T, fitted.held_out, strict=True):
            rows, is_sound = held.rows, ~held.is_suspect
            model.bounds[index] = find_bounds(bounds, labels[is_sound], rows.given_groups[is_sound])
            _refuse_labels_beyond(model.bounds[index], labels[is_sound])
            held = _within(held, model.bounds[index])
            targets[index], variances[index] = _judge(given, fitted, held, labels, factors)
            held_out[given.positions, index] = held.model[rows.given_index]
            view_weights[index] = held.view_weights
            _warn_of_suspects(targets[index].error.suspect, index if n_targets > 1 else None)
        if len(targets) < n_targets:  # Only a later set can learn from these.
            earlier += remember(given, fitted.held_out, held_out[given.positions])
        if len(fitted.unlabelled.judged):
            targets |= _judge_unlabelled(fitted, model, targets, variances)
    model.targets.extend(targets[index] for index in range(n_targets))
    return Fitted(model, held_out, [view_weights[index] for index in range(n_targets)])


def _judge(
    given: Given, fitted: FittedSet, held: HeldOut, labels: FloatArray, factors: list[Factor]
) -> tuple[Target, FloatArray]:
    """With the calibrated variances of the held-out rows."""
    rows = held.rows
    error = estimate_error(held, labels, given.positions, factors, fitted.unlabelled.n_rows)
    # Scores come from the rows as given, as copies that were merged may differ in their labels.
    variances = held.variances[rows.given_index]
    for factor in factors:
        # Only the reference rows have variances, and a small level may have few among them.
        is_scarce = np.bincount(factor.numbers, ~np.isnan(variances)) < _MIN_SCORES_FOR_A_LEVEL
        variances[is_scarce[factor.numbers] & np.isnan(variances)] = np.nanmedian(held.variances)
    variances[held.is_suspect] = np.nan
    calibration, variances = calibrate(
        error.residuals, held.model[rows.given_index], variances, rows.given_groups, factors
    )
    familiarity = Familiarity.of(held.variances, fitted.novelties, rows.y, given)
    return Target(error, calibration, familiarity, fitted.fingerprints), variances


class TargetStacks(NamedTuple):
    """One target's model, and the simpler stacks that it is reported beside."""

    rows: Labelled  # with any mistyped labels mended
    is_suspect: BoolArray
    model: Stack
    without_traits: Stack
    labelled_only: Stack
    ridge: Stack

    def held_out(self, predict: Callable[[Stack], FloatArray], variances: FloatArray) -> HeldOut:
        """`predict` gives a stack's held-out predictions."""
        used = [each for each, weight in zip(*self.model[:2], strict=True) if weight]
        return HeldOut(
            rows=self.rows,
            is_suspect=self.is_suspect,
            model=predict(self.model),
            variances=variances,
            labelled_only=predict(self.labelled_only),
            ridge=predict(self.ridge),
            without_traits=predict(self.without_traits),
            helped_by=sorted({trait for each in used for trait in each.member.trait_coef}),
            view_weights=self.model.named_weights,
        )


def tune(
    tuner: Tuner, given: Given, targets: list[Labelled], lineups: list[Lineup], traits: list[Trait]
) -> list[TargetStacks]:
    """`lineups` are those of the model, of the same without unlabelled rows, and of ridge alone."""
    factors: list[Factor] = find_factors(given.columns, given.covariates, given.covariate_values)

    def refit(lineups: list[Lineup], rows: Labelled) -> list[Stack]:
        return tuner.stacks([rows], lineups)[0]

    tuned = []
    for rows, stacks in zip(targets, tuner.stacks(targets, lineups), strict=True):
        levels = [factor.numbers for factor in factors]
        rows, stacks, is_suspect = mend(rows, stacks, partial(refit, lineups), levels)
        model = learn_from_traits(rows, stacks[0], traits, lambda rows: refit(lineups[:1], rows)[0])
        tuned.append(TargetStacks(rows, is_suspect, model, *stacks))
    return tuned


def judged_rows(unlabelled: FloatArray) -> FloatArray:
    return unlabelled[np.random.default_rng(0).permutation(len(unlabelled))[:MAX_JUDGED_ROWS]]


def _within(held: HeldOut, bounds: FloatArray) -> HeldOut:
    """Ridge alone stands for the usual tool, which knows no bounds."""
    return held._replace(
        model=np.clip(held.model, *bounds),
        labelled_only=np.clip(held.labelled_only, *bounds),
        without_traits=np.clip(held.without_traits, *bounds),
    )


def _refuse_labels_beyond(bounds: FloatArray, labels: FloatArray) -> None:
    if len(beyond := labels[(labels < bounds[0]) | (labels > bounds[1])]):
        raise ValueError(
            f"{len(beyond):,} label(s), such as {beyond[0]:g}, lie outside the bounds "
            f"{bounds[0]:g} to {bounds[1]:g}. Correct them, or widen the bounds."
        )


class SuspectLabelWarning(UserWarning):
    """The command line names the samples itself, so it needs to tell this warning from others."""


def _warn_of_suspects(positions: IntArray, target: int | None) -> None:
    if len(positions):
        which = "" if target is None else f" of target {target}"
        warnings.warn(
            f"{len(positions)} label(s){which} look mistyped, in rows {positions[:10].tolist()} of "
            "X. They count in the error, but the model does not follow them. Check them; "
            "error_.suspect has their positions.",
            SuspectLabelWarning,
            stacklevel=5,
        )


def _judge_unlabelled(
    fitted: FittedSet, model: Model, targets: dict[int, Target], labelled: dict[int, FloatArray]
) -> dict[int, Target]:
    """Add what the variances of some unlabelled rows say, beside those of the `labelled` ones."""
    X, earlier = fitted.unlabelled.judged, replace(model, predictors=model.predictors[:-1])
    is_helped = any(held.helped_by for held in fitted.held_out)
    found = fitted.predictor.belief(X, earlier.predict([X]) if is_helped else X[:, :0])
    judged = {}
    for at, index in enumerate(fitted.predictor.targets):
        target, variance = targets[index], found.variance[:, at]
        is_beyond = target.familiarity.is_beyond(variance, found.novelty)
        is_unfamiliar = is_beyond | found.is_strange
        variance = target.calibration.variances(variance, found.mean[:, at], X)
        ratio = variance.mean() / labelled[index].mean() if labelled[index].any() else 1.0
        error: ErrorEstimate = replace(
            target.error,
            unlabelled_mse=float(target.error.mse * ratio),
            unfamiliar_share=float(is_unfamiliar.mean()),
            unlabelled_differ=not fitted.unlabelled.are_like_labelled
            or too_many_are_flagged(is_beyond, is_unfamiliar, target.error.n_groups),
        )
        judged[index] = replace(target, error=error)
    return judged
