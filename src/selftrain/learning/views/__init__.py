"""Which views each estimator uses. docs/development.md shows how to add one."""

from dataclasses import replace

from selftrain.checks import FloatArray
from selftrain.learning.rows.pool import Pool
from selftrain.learning.rows.spectrum import find_band
from selftrain.learning.views.counts import COUNTS, are_counts, count_views, pool_of_shares
from selftrain.learning.views.ranks import rank_views
from selftrain.learning.views.scaled import find_directions, pool_scalings
from selftrain.learning.views.spectra import spectral_views
from selftrain.learning.views.view import RAW, View

# Each takes all rows, labelled or not, and returns no view if the data do not call for it.
FAMILIES = [rank_views, count_views, spectral_views]


def linear_views(pool: Pool, labelled: FloatArray) -> list[View]:
    """The views of the linear estimator. `labelled` is some of the pool's labelled rows."""
    scalings = [RAW, *pool_scalings(pool)]
    found = find_directions(scalings, pool, labelled)
    return scalings + [view for each in found for view in each.self_trained() + each.damped()]


def flexible_views(X: FloatArray, pool: Pool) -> list[View]:
    """The views of single columns and rows that `X`, whose rows are those of `pool`, calls for."""
    if not X.shape[1]:
        return [RAW]
    standardised, tail_scaled = pool_scalings(pool)
    scalings = [RAW, replace(standardised, kernels=("near",)), tail_scaled]
    return scalings + [view for family in FAMILIES for view in family(X)]


def directed_views(X: FloatArray, pool: Pool, labelled: FloatArray) -> list[View]:
    """The views that rest on the pool's strongest directions. `labelled` is some rows of `X`."""
    if not X.shape[1]:
        return []
    tail_scaled = pool_scalings(pool)[1]
    if len(X) == len(labelled):  # Self-training needs unlabelled rows.
        return [find_directions([tail_scaled], pool, labelled)[0].flattened()]
    of_raw, of_scaled = find_directions([RAW, tail_scaled], pool, labelled)
    views = [of_scaled.flattened(), *of_raw.self_trained(), *of_scaled.self_trained()]
    if are_counts(X) and not find_band(X)[1]:
        (of_shares,) = find_directions([COUNTS], pool_of_shares(X), COUNTS.features(labelled))
        views += of_shares.self_trained()
    return views
