"""What counts as a spectrum. The reader, the encoder, the views and the replicates all ask here."""

import numpy as np

from selftrain.checks import FloatArray

# Fewer smooth columns are more often a few related measurements, and too short for a derivative.
MIN_BAND = 24
# The variance of the difference of neighbouring standardised columns. It is 2 for unrelated ones.
# A higher limit admits noisier spectra, but also descriptors that happen to be listed by family.
_MAX_ROUGHNESS = 0.1
_ROWS_TO_JUDGE = 100  # More rows only cost time.
_N_PROBED = 40  # Pairs of neighbours that are tried first, so as to pass over other data quickly.


def rows_to_judge(X: FloatArray) -> FloatArray:
    return X[:: 1 + len(X) // _ROWS_TO_JUDGE]


def find_band(X: FloatArray) -> tuple[int, int]:
    """The start and stop of the columns that form a smooth curve, or (0, 0). `X` may hold NaN."""
    rows, n_columns = rows_to_judge(X), X.shape[1]
    if n_columns <= MIN_BAND:
        return 0, 0
    probed = np.linspace(0, n_columns - 2, min(_N_PROBED, n_columns - 1)).astype(int)
    pairs = np.column_stack([probed, probed + 1]).ravel()
    if _follows_smoothly(rows[:, pairs])[::2].mean() < 0.25:
        return 0, 0
    smooth = np.flatnonzero(_follows_smoothly(rows))
    if len(smooth) < max(MIN_BAND, n_columns / 2):
        return 0, 0
    return int(smooth[0]), int(smooth[-1]) + 2


@np.errstate(over="ignore", invalid="ignore")  # A column with huge values is simply not smooth.
def _follows_smoothly(rows: FloatArray) -> FloatArray:
    """Whether each column after the first is nearly equal to the one before it."""
    rows = np.asarray(rows, dtype=float)
    known = ~np.isnan(rows)
    counts = np.maximum(np.count_nonzero(known, axis=0), 1)
    centred = np.where(known, rows, 0)
    centred -= centred.sum(axis=0) / counts
    centred *= known
    stds = np.sqrt(np.einsum("ij,ij->j", centred, centred) / counts)
    centred /= np.where(stds > 0, stds, 1)
    both = known[:, 1:] & known[:, :-1]
    steps = np.diff(centred) * both
    is_smooth = np.einsum("ij,ij->j", steps, steps) < _MAX_ROUGHNESS * both.sum(axis=0)
    # Linked markers and fingerprint bits resemble their neighbours too, but take few values.
    is_continuous = np.count_nonzero(np.diff(np.sort(rows, axis=0), axis=0) > 0, axis=0) >= 3
    return np.asarray(is_smooth & is_continuous[1:])
