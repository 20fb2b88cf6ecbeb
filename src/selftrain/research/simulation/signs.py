"""Hard labels for the samplers that never draw the rows themselves. docs/samplers.md derives this.

Those samplers rotate the n rows, and a sign does not survive a rotation. But the signs matter only
through their overlap with the teacher's clean predictions. The rest of them is equally likely to
point in any other direction. Trials are the first axis.
"""

from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.normals import chi_squared, draw_normals
from selftrain.research.simulation.trials import Cost


class Shortened(NamedTuple):
    """Long vectors, of which only the first coordinates and the length of the rest are known."""

    head: FloatArray
    rest: FloatArray


def signs_cost(round_: Round) -> Cost:
    return Cost(6e-5, 6e-9 * round_.n_samples, 3 * round_.n_samples)


def lengths_and_directions(vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each row's length and unit vector. A row of zeros is given the last axis."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))
    directions = vectors / np.where(lengths > 0, lengths, 1)[:, None]
    directions[lengths == 0, -1] = 1
    return lengths, directions


def turn_away(
    directions: FloatArray, along: FloatArray, across: FloatArray, n: int, rng: np.random.Generator
) -> Shortened:
    """Vectors of n coordinates: `along` times `directions`, plus a random perpendicular part.

    That part has the length `across`. `directions` holds the first coordinates of unit vectors,
    whose other coordinates are 0.
    """
    head = draw_normals(directions.shape, rng)
    head -= directions * np.vecdot(directions, head)[:, None]
    rest = chi_squared(n - directions.shape[1], len(directions), rng)
    lengths = np.sqrt(np.vecdot(head, head) + rest)
    scales = across / lengths if n > 1 else np.zeros(len(across))
    return Shortened(along[:, None] * directions + scales[:, None] * head, scales * np.sqrt(rest))


def hard_labels(predictions: FloatArray, round_: Round, rng: np.random.Generator) -> Shortened:
    """The signs of the noisy `predictions`, in rotated rows where those fill the first places."""
    lengths, directions = lengths_and_directions(predictions)
    along, across = split_signs(lengths, round_, rng)
    return turn_away(directions, along, across, round_.n_samples, rng)


def split_signs(
    lengths: FloatArray, round_: Round, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """The lengths of the hard labels along and across clean predictions of the given `lengths`."""
    n = round_.n_samples
    pattern = draw_normals((len(lengths), n), rng)
    norms = np.sqrt(np.vecdot(pattern, pattern))
    labels = pattern * (lengths / norms)[:, None]
    if round_.noise_std:
        labels += round_.noise_std * draw_normals(labels.shape, rng)
    along = np.vecdot(np.sign(labels), pattern) / norms
    is_labelled = (lengths > 0) | (round_.noise_std > 0)  # the sign of 0 is 0
    return along, np.sqrt(np.maximum(np.where(is_labelled, n, 0) - along**2, 0))
