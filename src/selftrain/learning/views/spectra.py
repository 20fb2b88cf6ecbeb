"""Derivatives of spectra, which remove the baselines and scatter that differ from scan to scan."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.rows.spectrum import find_band
from selftrain.learning.views.view import CURVED, LINEAR, Scale, View

_PANEL = 32  # Columns filtered by one matrix product. A wider panel multiplies more zeros.


@dataclass(frozen=True, eq=False)
class Derivative:
    """Savitzky-Golay along the columns from `start` to `stop`. Other columns pass unchanged.

    If `normalised`, each row's derivative is then centred and scaled, which removes scatter.
    """

    start: int
    stop: int
    order: int
    window: int
    normalised: bool

    def __call__(self, X: FloatArray) -> FloatArray:
        result = np.empty(X.shape)
        result[:, : self.start], result[:, self.stop :] = X[:, : self.start], X[:, self.stop :]
        given, band = X[:, self.start : self.stop], result[:, self.start : self.stop]
        at_each_point, panel = _savitzky_golay(self.order, self.window)
        half = self.window // 2
        band[:, :half] = given[:, : self.window] @ at_each_point[:, :half]
        band[:, -half:] = given[:, -self.window :] @ at_each_point[:, -half:]
        for first in range(0, given.shape[1] - 2 * half, _PANEL):
            piece = given[:, first : first + _PANEL + 2 * half]
            width = piece.shape[1] - 2 * half
            band[:, first + half : first + half + width] = piece @ panel[: piece.shape[1], :width]
        if self.normalised:
            band -= band.mean(axis=1, keepdims=True)
            sizes = np.sqrt(np.vecdot(band, band) / band.shape[1])
            band /= np.where(sizes > 0, sizes, 1)[:, None]
        return result


@cache
def _savitzky_golay(order: int, window: int) -> tuple[FloatArray, FloatArray]:
    """Matrices for the derivative of a parabola that is fitted to `window` points.

    The first gives it at each of those points. The second gives it at the middles of `_PANEL`
    windows in a row. SciPy's filter gives the same values, but works out its edges at every call.
    """
    places = np.arange(window) - window // 2
    to_coefficients = np.linalg.pinv(np.vander(places, 3, increasing=True))
    slopes = [math.perm(power, order) * places ** max(power - order, 0) for power in range(3)]
    at_each_point = to_coefficients.T @ np.array(slopes)
    panel = np.zeros((_PANEL + window - 1, _PANEL))
    for column in range(_PANEL):
        panel[column : column + window, column] = at_each_point[:, window // 2]
    return at_each_point, panel


def _scale_after(step: Derivative, X: FloatArray) -> Scale:
    """Standardises, but does not magnify a stretch that is straight in every row."""
    band, derivatives = slice(step.start, step.stop), step(X)
    derivatives -= derivatives.mean(axis=0)
    stds = np.sqrt(np.einsum("ij,ij->j", derivatives, derivatives) / len(X))
    stds[stds < 1e-13 * np.abs(X[0])] = 0  # Beside the band, that is a constant column.
    rounding = 0 if step.normalised else 1e-10 * np.abs(X[0, band]).max()
    least = max(0.01 * np.median(stds[band]), 1e-5 * stds[band].max(), rounding)
    stds[band] = np.maximum(stds[band], least)
    return Scale(1 / np.where(stds > 0, stds, np.inf))


def spectral_views(X: FloatArray) -> list[View]:
    """If most columns are nearly equal to their neighbours."""
    start, stop = find_band(X)
    if not stop:
        return []
    # A wider window removes more noise, and blurs more peaks. The second derivative is noisier.
    first = Derivative(start, stop, order=1, window=11, normalised=False)
    second = Derivative(start, stop, order=2, window=21, normalised=False)
    normalised = Derivative(start, stop, order=2, window=15, normalised=True)
    return [
        View(name, (step, _scale_after(step, X)), kernels)
        for name, step, kernels in [
            ("first derivative", first, ("smooth",)),
            ("second derivative", second, ("smooth",)),
            ("second derivative, normalised", normalised, LINEAR + CURVED),
        ]
    ]
