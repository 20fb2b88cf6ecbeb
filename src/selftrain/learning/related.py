"""What the targets that are fitted already can tell a later one, without leaking into its error."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.fitting.traits import MIN_EXTRA_LABELS, Trait
from selftrain.learning.judging.error import HeldOut
from selftrain.learning.judging.fingerprints import checksums_of_features
from selftrain.learning.model import Model
from selftrain.learning.rows.given import Given
from selftrain.learning.rows.replicates import distances
from selftrain.learning.rows.scales import standardise

_BATCH = 256  # Rows are made whole this many at a time, as they may be very wide.
# A trait is not used if over this share of the rows would get its prediction from a model that saw
# their own group. A larger share would flatter the error, and none would waste a trait on one row.
_MAX_LEAKING = 0.1
# Near copies are sought in this many columns. All of them would cost a table for each target.
_MAX_SKETCHED = 256


class Earlier(NamedTuple):
    """One fitted target. Its arrays have an entry for each of its labelled rows."""

    target: int
    positions: IntArray
    samples: IntArray  # checksums of the features
    covariate_values: FloatArray
    groups: IntArray | None
    held_out: FloatArray
    labels: FloatArray  # with the held-out prediction in place of one that looks mistyped
    sketch: FloatArray  # see `_sketch_of`


def remember(given: Given, held: list[HeldOut], predictions: FloatArray) -> list[Earlier]:
    """`predictions` are the held-out ones of these rows, with a column for every target."""
    samples, sketch = _samples_of(given), _sketch_of(given)
    return [
        Earlier(
            target=target,
            positions=given.positions,
            samples=samples,
            covariate_values=given.covariate_values,
            groups=given.groups,
            held_out=predictions[:, target],
            labels=each.rows.given_y,
            sketch=sketch,
        )
        for target, each in zip(given.targets, held, strict=True)
    ]


def _samples_of(given: Given) -> IntArray:
    return checksums_of_features(given.X, np.array(given.covariates, dtype=int))[given.X_index]


def _sketch_of(given: Given) -> FloatArray:
    """Some evenly spaced features of each distinct row."""
    features = np.delete(np.arange(given.X.shape[1]), given.covariates)
    return given.X[:, features[:: 1 + len(features) // _MAX_SKETCHED]]


def find_traits(given: Given, model: Model, earlier: list[Earlier]) -> list[Trait]:
    """Those that have labels in enough rows which the targets of `given` lack."""
    least = MIN_EXTRA_LABELS * len(given.positions)
    richer = [
        each for each in earlier if (~np.isin(each.positions, given.positions)).sum() >= least
    ]
    traits = [_as_trait(given, model, each) for each in richer]
    return [trait for trait in traits if trait]


def _as_trait(given: Given, model: Model, other: Earlier) -> Trait | None:
    places = pd.Index(other.positions).get_indexer(pd.Index(given.positions))
    predicted, measured = other.held_out[places], other.labels[places]
    if not len(lacking := np.flatnonzero(places < 0)):
        return Trait(other.target, measured, predicted)

    def predict(rows: IntArray, covariates: FloatArray) -> FloatArray:
        starts = range(0, len(rows), _BATCH)
        blocks = (given.records(rows[at:][:_BATCH], covariates[at:][:_BATCH]) for at in starts)
        return model.predict(blocks)[:, other.target]

    predicted[lacking] = measured[lacking] = predict(lacking, given.covariate_values[lacking])
    # The other trait may have been measured on another record of the same sample. Its model then
    # knows this row, so what it learnt from that record is taken out again.
    keys, firsts = np.unique(other.samples, return_index=True)
    found = pd.Index(keys).get_indexer(pd.Index(_samples_of(given)[lacking]))
    if len(known := lacking[found >= 0]):
        records = firsts[found[found >= 0]]
        fitted = predict(known, other.covariate_values[records])
        measured[known] += other.labels[records] - fitted
        predicted[known] += other.held_out[records] - fitted
    if _count_leaking(given, other, lacking[found < 0]) > _MAX_LEAKING * len(places):
        return None
    return Trait(other.target, measured, predicted)


def _count_leaking(given: Given, other: Earlier, rows: IntArray) -> float:
    """About how many of `rows` share a group with the other trait's, or are near copies of them."""
    if not len(rows):
        return 0
    some = rows[:: 1 + len(rows) // _BATCH]
    both = pd.DataFrame(np.vstack([other.sketch, _sketch_of(given)[given.X_index[some]]]))
    filled = both.fillna(both.mean()).fillna(0).to_numpy()
    theirs, ours = np.split(standardise(filled), [len(other.sketch)])
    # A row's nearest among its own kind is itself, so the next one tells what is usual.
    usual = np.partition(distances(theirs[:: 1 + len(theirs) // _BATCH], theirs), 1)[:, 1]
    is_leaking = distances(ours, theirs).min(axis=1) < np.quantile(usual, 0.1) / 2
    if given.groups is not None and other.groups is not None:
        is_leaking |= np.isin(given.groups[some], other.groups)
    return float(is_leaking.mean() * len(rows))
