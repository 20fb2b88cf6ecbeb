"""Which views each estimator uses. docs/development.md shows how to add one."""

from dataclasses import replace

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.rows.labelled import MAX_REFERENCE_ROWS, Labelled
from selftrain.learning.rows.pool import Pool
from selftrain.learning.views.counts import COUNTS, RootShare, count_views
from selftrain.learning.views.ranks import Rank, rank_views
from selftrain.learning.views.scaled import RAW, Filter, Scale, filtered_views, pool_scalings
from selftrain.learning.views.spectra import Derivative, spectral_views
from selftrain.learning.views.view import CURVED, LINEAR, View

# Each takes all rows, labelled or not, and returns no view if the data do not call for it.
FAMILIES = [rank_views, count_views, spectral_views]
# Every step, under its name in the model file.
STEPS = {
    "scale": Scale,
    "filter": Filter,
    "rank": Rank,
    "root share": RootShare,
    "derivative": Derivative,
}


def linear_views(rows: Labelled, pool: Pool) -> list[View]:
    scalings = [RAW, *pool_scalings(pool)]
    self_trained, damped = filtered_views(scalings, pool, rows.X[rows.reference])
    return [*scalings, *self_trained, *damped]


def flexible_views(rows: Labelled, unlabelled: FloatArray) -> tuple[list[View], list[View]]:
    """The views from all rows, and those from the labelled rows alone."""
    if not rows.X.shape[1]:
        return [RAW], [RAW]
    own = transforms(rows.X, Pool([rows.X], rows.X[0], borrowed=True))
    if not len(unlabelled):
        return own, own
    X = np.vstack([rows.X, unlabelled])
    pool = Pool([X], X[0], borrowed=True)
    # Many labelled rows fix the transforms as well as all rows would, and sharing them halves the work.
    views = own if len(rows.X) > MAX_REFERENCE_ROWS else transforms(X, pool)
    self_trained = filtered_views([RAW, pool_scalings(pool)[1]], pool, rows.X[rows.reference])[0]
    if COUNTS in views:
        shares = COUNTS.features(X)
        pool = Pool([shares], shares[0], borrowed=True)
        of_shares = filtered_views([View(COUNTS.name)], pool, shares[rows.reference])[0]
        self_trained += [replace(view, steps=COUNTS.steps + view.steps) for view in of_shares]
    return views + self_trained, own


def transforms(X: FloatArray, pool: Pool) -> list[View]:
    """The views that the rows of `X`, which are those of `pool`, call for."""
    standardised, tail_scaled = pool_scalings(pool)
    scalings = [RAW, standardised, replace(tail_scaled, kernels=LINEAR + CURVED)]
    return scalings + [view for family in FAMILIES for view in family(X)]
