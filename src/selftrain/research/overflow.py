"""Refusing results that floating point cannot hold."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


class OutOfRangeError(ValueError):
    """Some quantity overflowed, as it does when weights amplify the error round after round."""


@contextmanager
def refusing_overflow() -> Iterator[None]:
    """NumPy's setting belongs to the thread, so enter this where the arithmetic is done."""
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            yield
    except (ArithmeticError, np.linalg.LinAlgError):
        raise OutOfRangeError(
            "The risk leaves the range of floating point. "
            "Use fewer rounds, or milder weights, variances or ridges."
        ) from None
