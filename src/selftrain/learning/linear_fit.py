"""The methods of `SelfTrainingRegressorCV`: a stack of linear fits, and the paper's best round."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.engine import FittedSet, TargetStacks, Unlabelled, judged_rows, tune
from selftrain.learning.fitting.rounds import BestRound
from selftrain.learning.fitting.space import Space, centred_transform, make_spaces
from selftrain.learning.fitting.traits import Trait
from selftrain.learning.fitting.tuning import Lineup, Tuner, threads_for
from selftrain.learning.judging.error import HeldOut
from selftrain.learning.judging.familiarity import is_fair_sample
from selftrain.learning.judging.fingerprints import Fingerprints, take_fingerprints
from selftrain.learning.model import Model
from selftrain.learning.predicting.linear import (
    LinearPredictor,
    Subspace,
    Surveyed,
    rough_ranges,
    survey,
)
from selftrain.learning.predicting.variance import covariance_of
from selftrain.learning.rows.given import Given, prepare_for_tuning
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.rows.pool import Pool
from selftrain.learning.rows.sample import Sample
from selftrain.learning.views import linear_views
from selftrain.learning.views.scaled import labelled_views, standardised_view
from selftrain.learning.views.view import LINEAR, RAW
from selftrain.parallel import run_tasks

# A labelled row this many times farther out than the others leaves them no digits in a Gram matrix.
_MAX_DISTANCE = 1e6


def prepare_linear(given: Given, sample: Sample, *, fit_intercept: bool) -> list[Labelled]:
    """The columns are taken as they are."""
    if np.isnan(given.covariate_values).any():
        raise ValueError(
            "X contains NaN in a covariate of a labelled row, and a linear model needs its value. "
            "Fill it in, or use the default model, FewLabelRegressor."
        )
    _refuse_extreme_rows(given.X)
    features, unlabelled = (_features(each, given) for each in (given.X, sample.rows()))
    return prepare_for_tuning(
        given, features, given.covariate_values, unlabelled, fit_intercept=fit_intercept
    )


def fit_linear_stack(
    given: Given,
    traits: list[Trait],
    earlier: Model,
    sample: Sample,
    pool: Pool | None,
    *,
    fit_intercept: bool,
    n_jobs: int,
) -> FittedSet:
    """`pool` is of all rows, and `sample` of those that lack these targets."""
    targets = prepare_linear(given, sample, fit_intercept=fit_intercept)
    rows = targets[0]
    centred, origin = centred_transform(RAW, rows)
    standardised = standardised_view(rows.distinct, centred)
    views = own = labelled_views(standardised, len(origin))
    if pool and sample.n_seen:
        views = linear_views(pool, rows.X[rows.reference])
    spaces = make_spaces([*views, *own, standardised], rows, centred)
    n_jobs, look_alike = threads_for(rows, n_jobs), None
    if views == [RAW] and not _has_plain_favourite(rows, spaces[standardised]):
        look_alike = spaces[RAW]
    tuner = Tuner(spaces, spaces[standardised], LINEAR, n_jobs, look_alike)
    # These need no label, and so keep a second thread busy while the first decomposes.
    tasks: list[Any] = [
        partial(spaces[RAW].design, "linear"),
        partial(_check_rows, given, rows, sample),
    ]
    if not look_alike:
        tasks.insert(0, partial(_decompose_for_folds, spaces[standardised]))
    checked = run_tasks(tasks, n_jobs=n_jobs)[-1]
    lineups = [Lineup(each, with_promoted=True, is_flexible=False) for each in (views, own, own)]
    tuned = tune(tuner, given, targets, lineups, traits)
    fits = [_add_up(each, given, origin, earlier) for each in tuned]
    held_out = [each.held_out(lambda stack: stack.held_out, np.zeros(0)) for each in tuned]
    return _finish(given, rows, checked, np.array(fits), held_out, fit_intercept)


def fit_best_round(
    given: Given, rows: Labelled, best: BestRound, sample: Sample, *, fit_intercept: bool
) -> FittedSet:
    """`sample` is of the unlabelled rows that the rounds used."""
    never, teacher = np.zeros(len(rows.given_y), dtype=bool), best.teacher_held_out
    held_out = HeldOut(
        rows, never, best.held_out, np.zeros(0), teacher, teacher, best.held_out, [], None
    )
    fit = np.append(best.coef, rows.intercept(best.coef))
    checked = _check_rows(given, rows, sample)
    return _finish(given, rows, checked, fit[None], [held_out], fit_intercept)


def _decompose_for_folds(space: Space) -> None:
    space.keep_features()
    space.design("linear")


def _has_plain_favourite(rows: Labelled, standardised: Space) -> bool:
    """Whether some column is so like the labels that it is sure to be tried for promotion."""
    y = rows.distinct.scaled_y
    products = standardised.sum_of_rows(y * rows.distinct.roots)
    chance = 2 * np.log(2 + len(products)) * (y @ y) * rows.weights.mean()
    return bool(np.square(products).max(initial=0) > 1.5 * chance)


class _Checked(NamedTuple):
    """What is found out about the rows without their labels."""

    surveyed: Surveyed
    fingerprints: Fingerprints
    unlabelled: Unlabelled


def _check_rows(given: Given, rows: Labelled, sample: Sample) -> _Checked:
    judged = judged_rows(sample.rows())
    unlabelled = Unlabelled(judged, sample.n_seen, is_fair_sample(rows, _features(judged, given)))
    return _Checked(survey(rows), take_fingerprints(given), unlabelled)


def _add_up(tuned: TargetStacks, given: Given, origin: FloatArray, earlier: Model) -> FloatArray:
    """A stack as one coefficient for each column of the table, and then its intercept."""
    is_feature = np.append(_is_feature(given), False)
    fit = np.zeros(len(is_feature))
    of_earlier = {
        target: np.append(coef, intercept)
        for each in earlier.predictors
        if isinstance(each, LinearPredictor)
        for target, coef, intercept in zip(each.targets, each.coef, each.intercept, strict=True)
    }
    for (member, space, *_), weight in zip(
        tuned.model.candidates, tuned.model.weights, strict=True
    ):
        if not weight:
            continue
        coef = member.coef if member.on_features else space.sum_of_rows(member.coef)
        coef = member.view.pull_back(coef)
        fit[is_feature] += weight * coef
        fit[given.covariates] += weight * member.covariate_coef
        fit[-1] += weight * (member.intercept - origin @ coef)
        for trait, trait_coef in member.trait_coef.items():
            fit += weight * trait_coef * of_earlier[trait]
    return fit


def _finish(
    given: Given,
    rows: Labelled,
    checked: _Checked,
    fits: FloatArray,
    held_out: list[HeldOut],
    fit_intercept: bool,
) -> FittedSet:
    """`fits` has each target's coefficients and intercept. `held_out` has no variances yet."""
    coef, intercept, is_feature = fits[:, :-1], fits[:, -1], _is_feature(given)
    surveyed, fingerprints, unlabelled = checked
    in_sample = (rows.X @ coef[:, is_feature].T)[rows.X_index] + intercept
    in_sample += rows.covariates @ coef[:, given.covariates].T
    noise, growth, penalties = np.zeros((3, len(fits)))
    for at, held in enumerate(held_out):
        mse, leverage = _error_and_leverage(held, in_sample[:, at])
        penalties[at] = surveyed.penalty_for(leverage * len(rows.y) / len(surveyed.kept))
        distances = surveyed.distances(penalties[at])[rows.X_index]
        # The leverage is also the share of the error that comes from what the fit has not learnt.
        noise[at], growth[at] = mse * (1 - leverage), mse * leverage / np.median(distances)
        # The held-out fits of rows that came centred had an intercept, which the model drops.
        dropped = 0.0 if fit_intercept else rows.offset(held.rows.y)
        held_out[at] = held._replace(
            model=held.model - dropped,
            variances=noise[at] + growth[at] * distances,
            labelled_only=held.labelled_only - dropped,
            ridge=held.ridge - dropped,
            without_traits=held.without_traits - dropped,
        )
    subspace, ranges = _with_covariates(surveyed, given)
    predictor = LinearPredictor(
        targets=given.targets,
        coef=coef,
        intercept=intercept if fit_intercept else np.zeros(len(intercept)),
        noise=noise,
        growth=growth,
        penalties=penalties,
        subspace=subspace,
        covariates=np.array(given.covariates, dtype=int),
        covariate_covariance=covariance_of(given.covariate_values),
        ranges=ranges,
    )
    novelties = surveyed.distances(subspace.least_penalty)
    return FittedSet(predictor, held_out, novelties, fingerprints, unlabelled)


def _error_and_leverage(held: HeldOut, in_sample: FloatArray) -> tuple[float, float]:
    """A row's residual in the fit is its held-out one times one less its leverage."""
    inside, outside = held.rows.y - in_sample, held.rows.y - held.model
    total = float(outside @ outside)
    leverage = float(np.clip(1 - inside @ outside / total, 0, 1)) if total else 0.0
    return total / len(outside), leverage


def _with_covariates(surveyed: Surveyed, given: Given) -> tuple[Subspace, FloatArray]:
    """The subspace and the ranges, over all the table's columns."""
    is_feature, found = _is_feature(given), surveyed.subspace

    def widened(of_features: FloatArray, of_covariates: FloatArray | float) -> FloatArray:
        values = np.empty((len(is_feature), *of_features.shape[1:]))
        values[is_feature], values[~is_feature] = of_features, of_covariates
        return values

    origin = widened(found.origin, given.covariate_values.mean(axis=0))
    scales, directions = widened(found.scales, 0), widened(found.directions, 0)
    ranges = widened(surveyed.ranges.T, rough_ranges(given.covariate_values).T).T
    return replace(found, origin=origin, scales=scales, directions=directions), ranges


def _is_feature(given: Given) -> BoolArray:
    return ~np.isin(np.arange(given.X.shape[1]), given.covariates)


def _features(X: FloatArray, given: Given) -> FloatArray:
    return np.delete(X, given.covariates, axis=1) if given.covariates else X


def _refuse_extreme_rows(X: FloatArray) -> None:
    """Beside such a row the others are rounding error, and the held-out errors would be wrong."""
    some = X[:: 1 + len(X) // 9]
    middle = np.sort(some, axis=0)[len(some) // 2]
    offsets = np.maximum(X.max(axis=0) - middle, middle - X.min(axis=0))
    column, typical = int(offsets.argmax()), np.median(np.abs(some - middle).max(axis=1))
    is_far = np.abs(X[:, column] - middle[column]) > _MAX_DISTANCE * typical
    if typical and 0 < is_far.sum() <= max(
        len(X) / 10, 1
    ):  # Many would be a column in large units.
        value = X[is_far.argmax(), column]
        raise ValueError(
            f"Feature {column + 1} of a labelled row is {value:.3g}, far beyond all the other "
            "values, which a linear model cannot follow. Correct it, take logarithms, or use the "
            "default, FewLabelRegressor."
        )
