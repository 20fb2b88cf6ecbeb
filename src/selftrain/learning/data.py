"""A user's rows, encoded and arranged for a self-tuning fit."""

from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.predictor import Reference, split_covariates
from selftrain.learning.rows.encoder import Encoded, Encoder, encode
from selftrain.learning.rows.labelled import Labelled, prepare_for_tuning
from selftrain.learning.rows.sample import Sample

_MAX_DISTANCE = 1e6  # of a labelled row from the others, over their own, for a linear fit


class Given(NamedTuple):
    """The labelled rows of some targets, as they came."""

    X: FloatArray
    labels: FloatArray  # (rows, targets)
    weights: FloatArray
    groups: IntArray | None


class Data(NamedTuple):
    """Targets that are known in the same rows, and the rows that lack them."""

    targets: list[Labelled]
    reference: Reference
    labelled: Encoded  # as given, before repeats are merged
    unlabelled: Encoded  # a sample
    n_unlabelled: int
    wants_intercept: bool


def prepare_data(
    given: Given,
    sample: Sample,
    covariates: list[int],
    *,
    fit_intercept: bool,
    encoder: Encoder | None = None,
) -> Data:
    """`covariates` are positions in the table. With no `encoder`, the columns are taken as they are."""
    sources = np.arange(given.X.shape[1]) if encoder is None else encoder.sources
    covariate_columns = np.flatnonzero(np.isin(sources, covariates))
    labelled = encode(encoder, given.X)
    features, covariate_values = split_covariates(labelled.values, covariate_columns)
    targets = prepare_for_tuning(
        features,
        given.labels,
        fit_intercept=fit_intercept,
        weights=given.weights,
        groups=given.groups,
        covariates=covariate_values,
    )
    kept, rows = targets[0].reference, targets[0]
    kept_values = labelled.values[rows.first_given[kept]]
    reference = Reference(
        encoder, covariate_columns, kept_values, rows.weights[kept], rows.has_intercept
    )
    return Data(
        targets, reference, labelled, encode(encoder, sample.rows), sample.n_seen, fit_intercept
    )


def refuse_extreme_rows(X: FloatArray) -> None:
    """Beside such a row the others are rounding error, and a linear fit's held-out errors would be wrong."""
    middle = np.median(X[:: 1 + len(X) // 9], axis=0)
    distances = np.abs(X - middle).max(axis=1)
    row, typical = int(distances.argmax()), np.median(distances)
    if typical and distances[row] > _MAX_DISTANCE * typical:
        column = int(np.abs(X[row] - middle).argmax())
        raise ValueError(
            f"Feature {column + 1} of a labelled row is {X[row, column]:.3g}, far beyond all the other values, which "
            "a linear model cannot follow. Correct it, take logarithms, or use the default, FewLabelRegressor."
        )
