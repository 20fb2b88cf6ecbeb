"""Linear views: the features rescaled, and then filtered along their strongest directions."""

from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.rows.pool import Pool
from selftrain.learning.rows.scales import centre, reciprocals
from selftrain.learning.views.view import CURVED, RAW, Filter, Scale, View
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
# This many directions are shrunk, each by its variance over the next one's to this power. At 0.5
# they would all be equal, which throws away what their strength says about the signal.
_N_FLATTENED, _FLATTENING = 10, 0.35
_LIKE_SCALES = 1.5  # Standardising scales that differ by less than this gives the same fit twice.
# With more features than this, directions are rounded, or they would fill most of the model file.
_MAX_EXACT_FEATURES = 12_000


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


class Spikes(NamedTuple):
    """The pool's strongest directions under one `scaling`, from the weakest of them up."""

    scaling: View
    variances: FloatArray
    directions: FloatArray
    bulk: float  # the variance in all other directions
    n_rows: int

    def self_trained(self) -> list[View]:
        """Emphasised as the rounds would emphasise them. No view, if none stands out."""
        return self._filtered("self-trained", self._kept() ** N_ROUNDS)

    def damped(self) -> list[View]:
        """Played down, for a signal that lies in weak directions."""
        return self._filtered("damped", (1 - self._kept()) ** 0.25)

    def flattened(self) -> View:
        """The few strongest shrunk towards the next, so that they do not decide every distance."""
        n_shrunk = min(_N_FLATTENED, len(self.variances) // 3)
        variances = np.maximum(self._trusted, self._trusted[-1 - n_shrunk :][:1])
        filtered = self._filtered("flattened", variances**-_FLATTENING)
        return View("flattened", (filtered or [self.scaling])[0].steps, CURVED)

    @property
    def _own_variance(self) -> float:
        """A row inflates its own score on each direction by this much, and a new row does not."""
        weakest = self.variances[:1].sum()
        return float((self.bulk + weakest) / max(self.n_rows - len(self.variances), 1))

    @property
    def _trusted(self) -> FloatArray:
        """Filtering directions near a row's own variance would flatter the held-out error."""
        return np.maximum(self.variances, _TIMES_OWN_VARIANCE * self._own_variance)

    def _kept(self) -> FloatArray:
        """The share of each direction that one round keeps."""
        if len(self.variances) < 2:
            return np.full(len(self.variances), 0.5)
        batch_size = min(BATCH_SIZE, len(self.variances) / 2)
        # Many weak directions shrink a fit as a ridge of their total variance over n would.
        tau = effective_ridge(self.variances, batch_size, self.bulk / batch_size)
        return np.asarray(self._trusted / (self._trusted + tau))

    def _filtered(self, name: str, gains: FloatArray) -> list[View]:
        """Gains are relative to the weakest direction found, which stands for the rest."""
        if not (changed := gains != gains[:1]).any():
            return []
        inflation = self._own_variance / self._trusted[changed]
        step = Filter(_rounded(self.directions[:, changed]), gains[changed] / gains[0], inflation)
        return [View(f"{self.scaling.name}, {name}", (*self.scaling.steps, step))]


def find_directions(scalings: list[View], pool: Pool, labelled: FloatArray) -> list[Spikes]:
    """For each scaling, by power iteration.

    It starts from the leading directions of some `labelled` rows, which makes it independent of any
    seed and of the order of rows and columns.
    """
    scales = [_scales(view, labelled.shape[1]) for view in scalings]
    images = [_leading_directions(labelled, each) for each in scales]
    edges = np.cumsum([image.shape[1] for image in images])[:-1]
    for _ in range(_POWER_STEPS if pool.n_rows > len(labelled) else 1):
        bases = [np.linalg.qr(image).Q for image in images]
        scaled = [each[:, None] * basis for each, basis in zip(scales, bases, strict=True)]
        products = np.hsplit(pool.multiply(np.hstack(scaled)), edges)  # One pass serves all.
        images = [each[:, None] * product for each, product in zip(scales, products, strict=True)]

    found = []
    for view, each, basis, image in zip(scalings, scales, bases, images, strict=True):
        variances, rotation = np.linalg.eigh(basis.T @ image)
        real = variances > 1e-12 * variances.max(initial=0)
        bulk = max(pool.variances @ each**2 - variances[real].sum(), 0)
        found.append(Spikes(view, variances[real], basis @ rotation[:, real], bulk, pool.n_rows))
    return found


def _rounded(directions: FloatArray) -> FloatArray:
    """To a sixteenth of a typical entry or better, which is far below their sampling error."""
    if len(directions) <= _MAX_EXACT_FEATURES:
        return directions
    step = 2 ** np.floor(np.log2(1 / np.sqrt(len(directions)) / 16))
    return np.asarray(np.round(directions / step) * step)


def _scales(scaling: View, n_features: int) -> FloatArray:
    return scaling.rescale(np.ones(n_features))


def _leading_directions(labelled: FloatArray, scales: FloatArray) -> FloatArray:
    X = centre(labelled)[0]
    X *= scales
    is_wide = len(X) <= X.shape[1]
    squares, vectors = np.linalg.eigh(X @ X.T if is_wide else X.T @ X)
    real = np.flatnonzero(squares > 1e-12 * squares.max(initial=0))
    leading = vectors[:, real[::-1][:N_DIRECTIONS]]
    return np.asarray(X.T @ leading if is_wide else leading)
