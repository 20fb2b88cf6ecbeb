"""Linear views: the features rescaled, and then filtered as the paper's rounds would filter them."""

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.rows.pool import Pool
from selftrain.learning.rows.scales import centre, reciprocals
from selftrain.learning.views.view import RAW, Filter, Scale, View
from selftrain.numerics.shrinkage import effective_ridge

# The pool is modelled as this many strong directions on a flat bulk. More would cost time and
# space in the model file, and a pool of hundreds of rows seldom pins down more.
N_DIRECTIONS = 32
# The filter is the mean effect of this many rounds with batches of this size. Smaller batches or
# more rounds gain more on the benchmark's Gaussian spike, and lose on its real sets.
N_ROUNDS, BATCH_SIZE = 2, 12
_POWER_STEPS = 5  # Each is one pass over the pool. Only the weakest directions would gain by more.
# A direction is filtered only if its variance is this many times what one row adds to it. A lower
# limit filters more directions, but makes the claimed error too low when the pool is small.
_TIMES_OWN_VARIANCE = 7
_LIKE_SCALES = 1.5  # Standardising scales that differ by less than this gives the same fit twice.
# Directions with more values than this are rounded, or they would fill most of the model file.
_MAX_EXACT_VALUES = 2**19


def standardised_view(rows: Labelled, centred: FloatArray) -> View:
    """By the labelled rows alone. `centred` is their features less any constant."""
    mean = rows.offset(centred)
    squares = np.einsum("i,ij,ij->j", rows.weights, centred, centred) / rows.weights.sum()
    stds = np.sqrt(np.maximum(squares - mean**2, 0))
    return View("standardised", (Scale(reciprocals(stds, rows.X[0] * rows.has_intercept)),))


def labelled_views(standardised: View, n_features: int) -> list[View]:
    """Ridge alone: the features as given and, if their scales differ, standardised."""
    scales = _scales(standardised, n_features)
    least = scales.min(initial=np.inf, where=scales > 0)
    return [RAW] if scales.max(initial=0) <= _LIKE_SCALES * least else [RAW, standardised]


def pool_scalings(pool: Pool) -> tuple[View, View]:
    """Standardised, and standardised with less weight on features that have rare large values."""
    standard = reciprocals(np.sqrt(pool.variances), pool.origin)
    tail = reciprocals(np.sqrt(pool.fourth_moments) * standard, pool.origin)
    return View("standardised", (Scale(standard),)), View("tail-scaled", (Scale(tail),))


def filtered_views(
    scalings: list[View], pool: Pool, labelled: FloatArray
) -> tuple[list[View], list[View]]:
    """For each scaling, the pool's strong directions emphasised as the rounds would, and damped.

    The directions come from power iteration. Starting it from the leading directions of some
    `labelled` rows makes it independent of any seed and of the order of rows and columns.
    """
    scales = [_scales(view, labelled.shape[1]) for view in scalings]
    images = [_leading_directions(centre(labelled)[0] * each) for each in scales]
    edges = np.cumsum([image.shape[1] for image in images])[:-1]
    for _ in range(_POWER_STEPS):
        bases = [np.linalg.qr(image).Q for image in images]
        scaled = [each[:, None] * basis for each, basis in zip(scales, bases, strict=True)]
        products = np.hsplit(pool.multiply(np.hstack(scaled)), edges)  # One pass serves all.
        images = [each[:, None] * product for each, product in zip(scales, products, strict=True)]

    self_trained, damped = [], []
    for view, each, basis, image in zip(scalings, scales, bases, images, strict=True):
        variances, rotation = np.linalg.eigh(basis.T @ image)
        real = variances > 1e-12 * variances.max(initial=0)
        total = pool.variances @ each**2
        if filters := _filters(variances[real], basis @ rotation[:, real], total, pool.n_rows):
            self_trained.append(View(f"{view.name}, self-trained", (*view.steps, filters[0])))
            damped.append(View(f"{view.name}, damped", (*view.steps, filters[1])))
    return self_trained, damped


def _filters(
    variances: FloatArray, directions: FloatArray, total: float, n_rows: int
) -> tuple[Filter, Filter] | None:
    """The emphasising and the damping filter, or None if no direction stands out.

    `variances` ascend, and `total` is the variance in all directions.
    """
    if len(variances) < 2:
        return None
    batch_size = min(BATCH_SIZE, len(variances) / 2)
    # Many weak directions shrink a fit as a ridge of their total variance over n would.
    bulk = max(total - variances.sum(), 0)
    tau = effective_ridge(variances, batch_size, bulk / batch_size)
    # A row inflates its own score on each direction by about this much variance, and new rows do
    # not. Filtering directions near that level would flatter the held-out error.
    own_variance = (bulk + variances[0]) / max(n_rows - len(variances), 1)
    variances = np.maximum(variances, _TIMES_OWN_VARIANCE * own_variance)
    strong = variances > variances[0]
    if not strong.any():
        return None
    kept, lost = variances / (variances + tau), tau / (variances + tau)
    # Gains are relative to the weakest direction found, which the rest are taken to resemble.
    emphasis, damping = (kept / kept[0]) ** N_ROUNDS, (lost / lost[0]) ** 0.25
    directions, inflation = _rounded(directions[:, strong]), own_variance / variances[strong]
    return (
        Filter(directions, emphasis[strong], inflation),
        Filter(directions, damping[strong], inflation),
    )


def _rounded(directions: FloatArray) -> FloatArray:
    """To a sixteenth of a typical entry or better, which is far below their sampling error."""
    if directions.size <= _MAX_EXACT_VALUES:
        return directions
    step = 2 ** np.floor(np.log2(1 / np.sqrt(len(directions)) / 16))
    return np.asarray(np.round(directions / step) * step)


def _scales(scaling: View, n_features: int) -> FloatArray:
    return scaling.rescale(np.ones(n_features))


def _leading_directions(X: FloatArray) -> FloatArray:
    is_wide = len(X) <= X.shape[1]
    squares, vectors = np.linalg.eigh(X @ X.T if is_wide else X.T @ X)
    real = np.flatnonzero(squares > 1e-12 * squares.max(initial=0))
    leading = vectors[:, real[::-1][:N_DIRECTIONS]]
    return np.asarray(X.T @ leading if is_wide else leading)
