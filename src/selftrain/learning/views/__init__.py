"""Which views each estimator uses. docs/development.md shows how to add one."""

from dataclasses import replace

from selftrain.checks import FloatArray
from selftrain.learning.rows.pool import Pool
from selftrain.learning.views.counts import COUNTS, are_counts, count_views, pool_of_shares
from selftrain.learning.views.ranks import rank_views
from selftrain.learning.views.scaled import filtered_views, pool_scalings
from selftrain.learning.views.spectra import spectral_views
from selftrain.learning.views.view import CURVED, LINEAR, RAW, View

# Each takes all rows, labelled or not, and returns no view if the data do not call for it.
FAMILIES = [rank_views, count_views, spectral_views]


def linear_views(pool: Pool, labelled: FloatArray) -> list[View]:
    """The views of the linear estimator. `labelled` is some of the pool's labelled rows."""
    scalings = [RAW, *pool_scalings(pool)]
    self_trained, damped = filtered_views(scalings, pool, labelled)
    return [*scalings, *self_trained, *damped]


def flexible_views(X: FloatArray, pool: Pool) -> list[View]:
    """The views that the rows of `X`, which are those of `pool`, call for."""
    if not X.shape[1]:
        return [RAW]
    standardised, tail_scaled = pool_scalings(pool)
    scalings = [RAW, standardised, replace(tail_scaled, kernels=LINEAR + CURVED)]
    return scalings + [view for family in FAMILIES for view in family(X)]


def self_trained_views(X: FloatArray, pool: Pool, labelled: FloatArray) -> list[View]:
    """The views that only unlabelled rows can give. `labelled` is some of the rows of `X`."""
    if not X.shape[1]:
        return []
    views = filtered_views([RAW, pool_scalings(pool)[1]], pool, labelled)[0]
    if are_counts(X):
        views += filtered_views([COUNTS], pool_of_shares(X), COUNTS.features(labelled))[0]
    return views
