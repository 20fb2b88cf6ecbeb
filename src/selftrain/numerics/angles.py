"""How often two linear predictors disagree in sign."""

import sys

import numpy as np

from selftrain.checks import FloatArray


def error_rate(overlap: FloatArray, variance: FloatArray, true_variance: float) -> FloatArray:
    """The chance that two centred Gaussian predictions differ in sign: their angle over pi.

    `overlap` is their covariance. The result is NaN where either is always 0, and so has no sign.
    """
    has_sign = (variance >= sys.float_info.min) & (true_variance > 0)
    scale = np.sqrt(np.where(has_sign, variance, np.nan)) * (np.sqrt(true_variance) or 1.0)
    return np.asarray(np.arccos((overlap / scale).clip(-1, 1)) / np.pi)
