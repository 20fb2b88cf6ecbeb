"""The method of `FewLabelRegressor`: every view and kernel, in one stack."""

from functools import partial
from typing import Any

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.engine import FittedSet, TargetStacks, Unlabelled, judged_rows, tune
from selftrain.learning.fitting.space import centred_transform, make_spaces
from selftrain.learning.fitting.stacking import Stack
from selftrain.learning.fitting.traits import Trait
from selftrain.learning.fitting.tuning import Lineup, Tuner, threads_for
from selftrain.learning.judging.familiarity import is_fair_sample
from selftrain.learning.judging.fingerprints import take_fingerprints
from selftrain.learning.predicting.assembling import Assembler
from selftrain.learning.predicting.kernel import KernelPredictor
from selftrain.learning.predicting.reference import Reference
from selftrain.learning.predicting.variance import covariance_of
from selftrain.learning.rows.encoder import learn_covariate_encoder, learn_encoder
from selftrain.learning.rows.given import Given, prepare_for_tuning
from selftrain.learning.rows.labelled import MAX_REFERENCE_ROWS, Labelled
from selftrain.learning.rows.pool import Pool, block_rows
from selftrain.learning.rows.repeats import first_of_each
from selftrain.learning.rows.sample import Sample
from selftrain.learning.views import directed_views, flexible_views
from selftrain.learning.views.scaled import labelled_views, standardised_view
from selftrain.learning.views.view import RAW, View
from selftrain.parallel import run_tasks

# Each task that learns views copies the rows. With more values than this, they take turns.
_MAX_SHARED_VALUES = 2**25


def fit_flexible(given: Given, traits: list[Trait], sample: Sample, n_jobs: int) -> FittedSet:
    """`sample` is of the rows that lack these targets."""
    unlabelled = sample.rows()
    encoder = learn_encoder(given.columns, given.X, unlabelled, given.covariates)
    everything, judged = encoder.values(given.X, unlabelled), judged_rows(unlabelled)
    del unlabelled  # It may be a large part of the memory.
    features, pool = np.split(everything, [len(given.X)])
    of_covariates = learn_covariate_encoder(given.columns, given.covariates, given.covariate_values)
    covariates = of_covariates.encode(given.covariate_values).values
    targets = prepare_for_tuning(given, features.copy(), covariates, pool, fit_intercept=True)
    rows, n_jobs = targets[0], threads_for(targets[0], n_jobs)

    if len(rows.X) < len(features):  # Copies of a row were merged, and count once in the views too.
        everything = np.vstack([rows.X, pool])
    views, own, is_fair = _learn_views(rows, everything, n_jobs)
    del everything, features, pool
    centred = centred_transform(RAW, rows)[0]
    standardised = standardised_view(rows.distinct, centred)
    ridge = labelled_views(standardised, centred.shape[1])
    spaces = make_spaces([*views, *own, *ridge, standardised], rows, centred)
    tuner = Tuner(spaces, spaces[standardised], ("linear", "smooth"), n_jobs)
    lineups = [
        Lineup(views, with_promoted=True, is_flexible=True),
        Lineup(own, with_promoted=True, is_flexible=True),
        Lineup(ridge, with_promoted=False, is_flexible=False),
    ]
    tuned = tune(tuner, given, targets, lineups, traits)

    reference = _reference(rows)
    assembler = Assembler(reference, rows)
    assembled = [assembler.assemble(each.rows, each.model) for each in tuned]
    predictor = KernelPredictor(
        targets=given.targets,
        encoder=encoder,
        covariate_encoder=of_covariates.moved_to(np.array(given.covariates, dtype=int)),
        covariate_covariance=covariance_of(covariates),
        requires_covariates=False,
        reference=reference,
        blends=[each.blend for each in assembled],
    )
    guesses = _variance_of_guesses(predictor, given, rows)
    held_out = []
    for index, (each, found) in enumerate(zip(tuned, assembled, strict=True)):
        predict = partial(_held_out_predictions, assembler, each, found.predictions)
        held_out.append(each.held_out(predict, found.variances + guesses[:, index]))
    reference.keep_only(part.member for blend in predictor.blends for part in blend.parts)
    novelties = reference.held_out_novelty(rows.distinct.groups[rows.reference])
    rest = Unlabelled(judged, sample.n_seen, is_fair)
    return FittedSet(predictor, held_out, novelties, take_fingerprints(given), rest)


def _learn_views(
    rows: Labelled, everything: FloatArray, n_jobs: int
) -> tuple[list[View], list[View], bool]:
    """The views from all rows, those from the labelled rows alone, and whether those are fair."""
    some = rows.X if len(rows.X) <= MAX_REFERENCE_ROWS else rows.X[rows.reference]
    own_pool, n_jobs = Pool.of(rows.X), 1 if everything.size > _MAX_SHARED_VALUES else n_jobs
    tasks: list[Any] = [
        partial(flexible_views, rows.X, own_pool),
        partial(directed_views, some, Pool.of(some) if len(some) < len(rows.X) else own_pool, some),
    ]
    if len(everything) == len(rows.X):
        plain, directed = run_tasks(tasks, n_jobs=n_jobs)
        return plain + directed, plain + directed, True
    pool = Pool.of(everything)
    tasks.append(partial(is_fair_sample, rows, everything[len(rows.X) :]))
    tasks.insert(0, partial(directed_views, everything, pool, some))
    # Many labelled rows fix the transforms as well as all would, and sharing them halves the work.
    if len(rows.X) <= MAX_REFERENCE_ROWS:
        tasks.insert(1, partial(flexible_views, everything, pool))
    directed, *plain, own_directed, is_fair = run_tasks(tasks, n_jobs=n_jobs)
    return plain[0] + directed, plain[-1] + own_directed, is_fair


def _reference(rows: Labelled) -> Reference:
    distinct, kept = rows.distinct, rows.reference
    covariates = distinct.covariates[kept]
    if distinct is not rows:
        # Records of one line at several levels fix those levels' effects, whatever the kernel. A
        # constant column tells the variances that nothing more is to be learnt of it.
        covariates = np.tile(rows.offset(rows.covariates), (len(kept), 1))
    features = rows.X if len(kept) == len(rows.X) else rows.X[kept]
    return Reference(features, covariates, distinct.weights[kept], rows.has_intercept)


def _variance_of_guesses(predictor: KernelPredictor, given: Given, rows: Labelled) -> FloatArray:
    """For each labelled row and target. Only the reference rows need it."""
    variances = np.zeros((len(rows.X), len(predictor.blends)))
    first_given = first_of_each(rows.X_index[rows.given_index])
    step = block_rows(given.X.shape[1])
    for some in np.split(rows.reference, range(step, len(rows.reference), step)):
        records = given.records(first_given[some], given.covariate_values[first_given[some]])
        encoded = predictor.encoder.encode(records), predictor.covariate_encoder.encode(records)
        variances[some] = predictor.variance_of_guesses(*encoded)
    return variances[rows.X_index]


def _held_out_predictions(
    assembler: Assembler, tuned: TargetStacks, of_model: FloatArray, stack: Stack
) -> FloatArray:
    if stack is tuned.model:
        return of_model
    # Ridge alone stands for the usual tool, which weighs every row alike.
    return (
        stack.held_out
        if stack is tuned.ridge
        else assembler.assemble(tuned.rows, stack).predictions
    )
