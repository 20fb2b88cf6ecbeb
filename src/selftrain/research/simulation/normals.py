"""Gaussian numbers in bulk, which most samplers spend most of their time drawing."""

import math

import numpy as np

from selftrain.checks import FloatArray

_AT_ONCE = 2**18  # large enough to hide call overhead, small enough to stay in cache


def chi_squared(degrees: int, n_trials: int, rng: np.random.Generator) -> FloatArray:
    """Unlike `Generator.chisquare`, this takes 0 degrees of freedom, which give 0."""
    return 2 * rng.standard_gamma(degrees / 2, n_trials)


def draw_normals(
    shape: tuple[int, ...], rng: np.random.Generator, dtype: type = np.float64
) -> FloatArray:
    """Standard normals by a vectorised Box-Muller transform, with single-precision resolution.

    It is over three times as fast as `Generator.standard_normal`, which would slow whole samplers
    by 1.3 to 1.9 times.
    """
    size = math.prod(shape)
    if size < 2000:
        return rng.standard_normal(shape)
    normals: FloatArray = np.empty(size + size % 2, dtype)
    for start in range(0, size, _AT_ONCE):
        first, second = normals[start : start + _AT_ONCE].reshape(2, -1)
        bits = rng.bit_generator.random_raw(len(first)).view(np.uint32)
        radius, angle = bits.astype(np.float32).reshape(2, -1)
        radius += 0.5
        radius *= 2.0**-32
        np.log(radius, out=radius)
        radius *= -2
        np.sqrt(radius, out=radius)
        angle *= 2 * math.pi * 2.0**-32
        np.multiply(np.cos(angle), radius, out=first)
        np.multiply(np.sin(angle, out=angle), radius, out=second)
    return normals[:size].reshape(shape)
