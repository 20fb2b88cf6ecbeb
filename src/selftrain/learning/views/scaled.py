"""Linear views: the features rescaled, and then filtered as the rounds would filter them."""

from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.rows.pool import Pool
from selftrain.learning.views.view import View
from selftrain.numerics.shrinkage import effective_ridge

N_DIRECTIONS = 32  # the pool is modelled as this many spikes on a flat bulk
BATCH_SIZE = 12  # of the rounds whose mean effect is the filter
N_ROUNDS = 2
_POWER_STEPS = 5
_TIMES_OWN_VARIANCE = 7

RAW = View("raw")


@dataclass(frozen=True, eq=False)
class Scale:
    """Multiplies each feature by its scale."""

    scales: FloatArray

    def __call__(self, X: FloatArray) -> FloatArray:
        return np.asarray(X * self.scales)


@dataclass(frozen=True, eq=False)
class Filter:
    """Multiplies each of some orthonormal directions by its gain."""

    directions: FloatArray
    gains: FloatArray
    inflation: FloatArray  # the share of a pool row's score on each that comes from its own pull on the direction

    def __call__(self, X: FloatArray) -> FloatArray:
        return np.asarray(X + (X @ self.directions * (self.gains - 1)) @ self.directions.T)

    def own_effect(self, features: FloatArray, coefs: FloatArray) -> FloatArray:
        """The part of a pool row's prediction that a new row would lack, with a column for each row of `coefs`."""
        shares = self.inflation * (1 - self.gains**-2)
        return np.asarray(features @ (self.directions @ (shares * (coefs @ self.directions)).T))


def original_coef(view: View, coef: FloatArray) -> FloatArray:
    """Coefficients on the features as given, from those in a linear view. Both steps are their own transpose."""
    for step in reversed(view.steps):
        coef = step(coef)
    return coef


def unit_scale(spreads: FloatArray, typical: FloatArray) -> Scale:
    """Divides by `spreads`, and drops features that are constant but for the rounding of their `typical` value."""
    varies = spreads > 1e-13 * np.abs(typical)
    return Scale(np.divide(1, spreads, out=np.zeros(len(spreads)), where=varies))


def standardise(X: FloatArray) -> Scale:
    return unit_scale(X.std(axis=0), X[0])


def standardised_view(rows: Labelled) -> View:
    """By the labelled rows alone."""
    stds = np.sqrt(np.einsum("ij,ij->j", rows.scaled_X, rows.scaled_X) / rows.weights.sum())
    return View("standardised", (unit_scale(stds, rows.offset(rows.X)),))


def labelled_views(rows: Labelled) -> list[View]:
    """What needs no unlabelled rows: the features as given and, if their scales differ, standardised."""
    standardised = standardised_view(rows)
    scales = _scales(standardised, rows.X.shape[1])
    alike = scales.max(initial=0) <= 1.5 * scales.min(initial=np.inf, where=scales > 0)
    return [RAW] if alike else [RAW, standardised]


def pool_scalings(pool: Pool) -> tuple[View, View]:
    """Standardised, and standardised with less weight on features that have rare large values."""
    standard = unit_scale(np.sqrt(pool.variances), pool.origin)
    tail = unit_scale(np.sqrt(pool.fourth_moments) * standard.scales, pool.origin)
    return View("standardised", (standard,)), View("tail-scaled", (tail,))


def filtered_views(
    scalings: list[View], pool: Pool, labelled: FloatArray
) -> tuple[list[View], list[View]]:
    """For each scaling, the pool's strong directions emphasised as the rounds would; and the same, damped.

    The directions come from power iteration. Starting it from the leading directions of some `labelled`
    rows makes it independent of any seed and of the order of rows and columns.
    """
    scales = [_scales(view, labelled.shape[1]) for view in scalings]
    centred = labelled - labelled[0]
    centred -= centred.mean(axis=0)
    images = [_leading_directions(centred * each) for each in scales]
    edges = np.cumsum([image.shape[1] for image in images])[:-1]
    for _ in range(_POWER_STEPS):
        bases = [np.linalg.qr(image).Q for image in images]
        stacked = np.hstack(
            [each[:, None] * basis for each, basis in zip(scales, bases, strict=True)]
        )
        products = np.hsplit(pool.multiply(stacked), edges)  # one pass over the pool serves all
        images = [each[:, None] * product for each, product in zip(scales, products, strict=True)]

    self_trained, damped = [], []
    for view, each, basis, image in zip(scalings, scales, bases, images, strict=True):
        variances, rotation = np.linalg.eigh(basis.T @ image)
        real = variances > 1e-12 * variances.max(initial=0)
        if real.sum() < 2:
            continue
        variances, directions = variances[real], basis @ rotation[:, real]
        batch_size = min(BATCH_SIZE, len(variances) / 2)
        # Many weak directions shrink a fit as a ridge of their total variance over n would.
        bulk = max(pool.variances @ each**2 - variances.sum(), 0)
        tau = effective_ridge(variances, batch_size, bulk / batch_size)
        # A row inflates its own score on each direction by about this much variance, and new rows do
        # not. Filtering directions near that level would flatter the held-out error.
        own_variance = (bulk + variances[0]) / max(pool.n_rows - len(variances), 1)
        variances = np.maximum(variances, _TIMES_OWN_VARIANCE * own_variance)
        if variances[-1] == variances[0]:
            continue
        kept, lost = variances / (variances + tau), tau / (variances + tau)
        # Gains are relative to the weakest direction found, which the rest are taken to resemble.
        emphasis, damping = (kept / kept[0]) ** N_ROUNDS, (lost / lost[0]) ** 0.25
        inflation = own_variance / variances
        self_trained.append(
            View(
                f"{view.name}, self-trained", (*view.steps, Filter(directions, emphasis, inflation))
            )
        )
        damped.append(
            View(f"{view.name}, damped", (*view.steps, Filter(directions, damping, inflation)))
        )
    return self_trained, damped


def _scales(scaling: View, n_features: int) -> FloatArray:
    return scaling.features(np.ones(n_features))


def _leading_directions(X: FloatArray) -> FloatArray:
    is_wide = len(X) <= X.shape[1]
    squares, vectors = np.linalg.eigh(X @ X.T if is_wide else X.T @ X)
    leading = vectors[
        :, np.flatnonzero(squares > 1e-12 * squares.max(initial=0))[::-1][:N_DIRECTIONS]
    ]
    return np.asarray(X.T @ leading if is_wide else leading)
