"""Rows that are not worth a label: failed measurements, and replicates of other rows."""

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.kernels import Comparison
from selftrain.learning.rows.encoder import Encoded
from selftrain.learning.rows.replicates import by_gap, likenesses, nearest
from selftrain.learning.rows.scales import centre, reciprocals, standardise
from selftrain.learning.rows.spectrum import find_band

_MIN_FLAT_COLUMNS = 10  # Fewer can all be equal by chance.
_MOST_EXTREME = 0.25  # If a larger share of the rows hold extreme values, those are ordinary.
# Far rows that are at least this share of all are a new batch, which is worth labelling. A smaller
# share would let a run of failed scans pass, and a larger one would hide a small batch.
_SMALLEST_CLUSTER = 0.02
# The squared distance to such a cluster, over that between typical rows, at which a row has failed.
# A lower limit would also leave out the real extremes, which teach most.
_ISOLATION = 6
# One neighbour at under this share of the distance to the next may be a replicate. Such a row only
# waits, so the limit can be much laxer than that for holding rows out together.
_GAP = 0.6
_APART = 6  # The five nearest neighbours wait too. More would push the choice to the edges.


def find_failed(numbers: FloatArray, encoded: Encoded) -> BoolArray:
    """Rows that are mostly gaps, hold an extreme value, are flat, or lie far from nearly all."""
    failed = _is_flat(numbers) | (encoded.guessed.sum(axis=1) > encoded.guessed.shape[1] / 2)
    failed |= np.isnan(numbers).all(axis=1)
    if encoded.is_strange[~failed].sum() < _MOST_EXTREME * len(numbers):
        failed |= encoded.is_strange
    X = encoded.values[~failed]
    if len(X) < 10 or not X.size:
        return np.asarray(failed)
    standardised = standardise(X)
    is_isolated = _is_isolated(standardised)
    # Noise and spikes hide within a spectrum's range, but not among its steps. They also hide that
    # it is a spectrum, so the smoother rows decide that.
    roughness = np.square(np.diff(standardised)).sum(axis=1)
    start, stop = find_band(X[roughness <= np.median(roughness)])
    if stop:
        steps = np.diff(X[:, start:stop])
        spreads = np.subtract(*np.quantile(steps[:100], [0.75, 0.25], axis=0))
        is_isolated |= _is_isolated(
            steps * reciprocals(np.maximum(spreads, np.median(spreads)), steps[0])
        )
    failed[~failed] = is_isolated
    return np.asarray(failed)


def _is_flat(numbers: FloatArray) -> BoolArray:
    is_flat = np.fmax.reduce(numbers, axis=1) == np.fmin.reduce(numbers, axis=1)
    return np.asarray(is_flat & (numbers.shape[1] >= _MIN_FLAT_COLUMNS))


def _is_isolated(X: FloatArray) -> BoolArray:
    centred = centre(X)[0]
    own = Comparison.among(centred @ centred.T)
    rank = max(int(_SMALLEST_CLUSTER * len(X)), 3)
    return np.asarray(
        np.partition(own.squared_distances, rank)[:, rank]
        > _ISOLATION * own.median_squared_distance
    )


def separations(X: FloatArray) -> IntArray:
    """For each pair of rows, from 0 if they are surely one sample to `_APART` if they are far.

    In between it is the rank of one among the other's neighbours, or 1 if a gap follows that rank.
    """
    result = np.where(np.eye(len(X), dtype=bool), 0, _APART).astype(np.int8)
    if len(X) == 1:
        return result
    # The rows as given count too, because standardising can drown a likeness in noise.
    for features in [X - X.mean(axis=0), *likenesses(X)]:
        neighbours, distances = nearest(features)
        ranks = np.arange(1, neighbours.shape[1] + 1)
        before_gap = _count_before_gap(distances[:, :-1] < _GAP * distances[:, 1:])
        found = np.where(ranks <= before_gap[:, None], 1, ranks)
        samples = by_gap(features, np.arange(len(X)), wide_only=True)
        found[(samples[neighbours] == samples[:, None]) | (distances == 0)] = 0
        np.minimum.at(result, (np.arange(len(X))[:, None], neighbours), found.astype(np.int8))
    return np.asarray(np.minimum(result, result.T))


def _count_before_gap(is_gap: BoolArray) -> IntArray:
    """How many of each row's neighbours come before its last gap."""
    return np.asarray((is_gap * np.arange(1, is_gap.shape[1] + 1)).max(axis=1, initial=0))
