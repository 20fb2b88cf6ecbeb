"""What counts as a spectrum. The reader, the encoder, the views and the replicates all ask here."""

import numpy as np

from selftrain.checks import FloatArray

# Fewer smooth columns are more often a few related measurements, and too short for a derivative.
MIN_BAND = 24
# The variance of the difference of neighbouring standardised columns. It is 2 for unrelated columns.
# A higher limit admits noisier spectra, but also descriptors that happen to be listed by family.
_MAX_ROUGHNESS = 0.1
_ROWS_TO_JUDGE = 300  # more rows only cost time


def find_band(X: FloatArray) -> tuple[int, int]:
    """The start and stop of the columns that form a smooth curve, or (0, 0). `X` may hold NaN."""
    rows = X[:: 1 + len(X) // _ROWS_TO_JUDGE]
    known = ~np.isnan(rows)
    counts = np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, rows - np.nansum(rows, axis=0) / counts, 0)
    stds = np.sqrt(np.square(centred).sum(axis=0) / counts)
    both = known[:, 1:] & known[:, :-1]
    steps = np.diff(centred / np.where(stds > 0, stds, 1)) * both
    is_smooth = np.square(steps).sum(axis=0) < _MAX_ROUGHNESS * both.sum(axis=0)
    # Linked markers and fingerprint bits resemble their neighbours too, but take two or three values.
    is_continuous = np.count_nonzero(np.diff(np.sort(rows, axis=0), axis=0) > 0, axis=0) >= 3
    smooth = np.flatnonzero(is_smooth & is_continuous[1:])
    if len(smooth) < max(MIN_BAND, X.shape[1] / 2):
        return 0, 0
    return int(smooth[0]), int(smooth[-1]) + 2
