"""Derivatives of spectra, which remove the baselines and scatter that differ from scan to scan."""

from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.rows.spectrum import find_band
from selftrain.learning.views.scaled import Scale
from selftrain.learning.views.view import CURVED, LINEAR, View


@dataclass(frozen=True, eq=False)
class Derivative:
    """Savitzky-Golay along the columns from `start` to `stop`. Other columns pass unchanged."""

    start: int
    stop: int
    order: int
    window: int
    normalised: (
        bool  # whether each row's derivative is then centred and scaled, which removes scatter
    )

    def __call__(self, X: FloatArray) -> FloatArray:
        from scipy.signal import savgol_filter

        band = savgol_filter(
            X[:, self.start : self.stop], self.window, polyorder=2, deriv=self.order
        )
        if self.normalised:
            band -= band.mean(axis=1, keepdims=True)
            sizes = band.std(axis=1, keepdims=True)
            band /= np.where(sizes > 0, sizes, 1)
        return np.hstack([X[:, : self.start], band, X[:, self.stop :]])


def _scale_after(step: Derivative, X: FloatArray) -> Scale:
    """Standardises, but not so far as to magnify a stretch that is straight in every row but for rounding."""
    band, stds = slice(step.start, step.stop), step(X).std(axis=0)
    rounding = 0 if step.normalised else 1e-10 * np.abs(X[0, band]).max()
    stds[band] = np.maximum(
        stds[band], max(0.01 * np.median(stds[band]), 1e-5 * stds[band].max(), rounding)
    )
    return Scale(1 / np.where(stds > 0, stds, np.inf))


def spectral_views(X: FloatArray) -> list[View]:
    """If most columns are nearly equal to their neighbours."""
    start, stop = find_band(X)
    if not stop:
        return []
    derivatives = {
        "first derivative": Derivative(start, stop, order=1, window=11, normalised=False),
        "second derivative": Derivative(start, stop, order=2, window=21, normalised=False),
        "second derivative, normalised": Derivative(
            start, stop, order=2, window=15, normalised=True
        ),
    }
    return [
        View(name, (step, _scale_after(step, X)), LINEAR + CURVED)
        for name, step in derivatives.items()
    ]
