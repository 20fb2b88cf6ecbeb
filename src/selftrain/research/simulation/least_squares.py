"""Fresh Gaussian rows that span all their features, whose ridgeless fit has a closed form."""

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.normals import chi_squared, draw_normals
from selftrain.research.simulation.signs import (
    Shortened,
    lengths_and_directions,
    split_signs,
    turn_away,
)
from selftrain.research.simulation.trials import Cost


def is_least_squares(round_: Round) -> bool:
    return round_.spans_features or not round_.covariance.rank


def least_squares_cost(n_coordinates: int) -> Cost:
    return Cost(2e-5, 1e-8 * n_coordinates, 8 * n_coordinates)


def least_squares(
    teachers: FloatArray, variances: FloatArray, round_: Round, rng: np.random.Generator
) -> Shortened:
    """The students along the teachers' directions, and their whitened length along any others.

    The directions are independent, with these positive `variances`.
    """
    n_trials, n_shown = teachers.shape
    rank = round_.covariance.rank
    if not rank or not (round_.noise_std or round_.hard_labels):
        return Shortened(teachers, np.zeros(n_trials))
    stds = np.sqrt(variances)
    if round_.hard_labels:
        whitened, rest = _fit_signs(teachers * stds, round_, rng)
        return Shortened(whitened / stds, rest)
    # The whitened error is a multivariate t: a standard Gaussian vector times a random scale.
    scales = round_.noise_std / np.sqrt(chi_squared(round_.n_samples - rank + 1, n_trials, rng))
    students = teachers + draw_normals(teachers.shape, rng) * (scales[:, None] / stds)
    return Shortened(students, scales * np.sqrt(chi_squared(rank - n_shown, n_trials, rng)))


def _fit_signs(teachers: FloatArray, round_: Round, rng: np.random.Generator) -> Shortened:
    """Whitened fits to the hard labels of whitened `teachers`."""
    n, rank, n_trials = round_.n_samples, round_.covariance.rank, len(teachers)
    lengths, directions = lengths_and_directions(teachers)
    column_length = np.sqrt(chi_squared(n, n_trials, rng))  # of the rows along the teacher
    along, across = split_signs(lengths * column_length, round_, rng)

    # The other columns fit the share of `across` that lies in their span, as they would fit noise.
    inside, outside = (chi_squared(count, n_trials, rng) for count in (rank - 1, n - rank))
    share = inside / (inside + outside) if rank > 1 else inside
    others = across * np.sqrt(share / chi_squared(n - rank + 1, n_trials, rng))
    own = (along - others * rng.standard_normal(n_trials)) / column_length
    return turn_away(directions, own, others, rank, rng)
