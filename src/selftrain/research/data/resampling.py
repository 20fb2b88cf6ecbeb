"""Running the rounds on rows that are drawn from a data set."""

import math
from functools import partial

import numpy as np
import scipy  # It loads scipy.linalg on first use.

from selftrain.checks import FloatArray, IntArray, Seed, check_memory
from selftrain.numerics.ridge import accurate_cholesky
from selftrain.parallel import run_tasks, stop_if_interrupted
from selftrain.research.data.features import Features
from selftrain.research.data.population import MAX_ROWS, Draw, Population
from selftrain.research.overflow import refusing_overflow
from selftrain.research.simulation.risk import SimulatedRisk
from selftrain.research.simulation.trials import spawn_generators

# The trials are split into this many tasks at most. More would fill more workers, but each one
# carries a copy of the data when it goes to another process.
_MAX_TASKS = 32


def resample(
    population: Population, schedule: object, n_trials: int, rng: Seed, n_jobs: int, progress: bool
) -> SimulatedRisk:
    draws = population.draws(schedule)
    check_memory(3 * n_trials * len(draws), "Keeping every trial's risks", "Use fewer trials.")
    n_tasks = min(math.ceil(n_trials / 4), _MAX_TASKS)
    size, n_larger = divmod(n_trials, n_tasks)
    tasks = [
        partial(_run_trials, population, draws, size + 1 if index < n_larger else size, generator)
        for index, generator in enumerate(spawn_generators(rng, n_tasks))
    ]
    label = "Resampling" if progress else None
    risks = np.concatenate(run_tasks(tasks, n_jobs=n_jobs, progress=label, portable=True))
    # There are only so many subsets of the rows, so every risk has a mean.
    return SimulatedRisk(risks, "direct", np.full(len(draws), True))


def _run_trials(
    population: Population, draws: list[Draw], n_trials: int, rng: np.random.Generator
) -> FloatArray:
    risks = np.empty((n_trials, len(draws)))
    with refusing_overflow():
        for trial in range(n_trials):
            coef = np.zeros(population.features.rank)
            for index, draw in enumerate(draws):
                stop_if_interrupted()
                coef = _run_round(population, draw, coef, rng)
                errors = population.features.test_rows @ coef - population.test_labels
                risks[trial, index] = errors @ errors / len(errors)
    return risks


def _run_round(
    population: Population, draw: Draw, teacher: FloatArray, rng: np.random.Generator
) -> FloatArray:
    drawn = rng.choice(population.n_rows, draw.n_samples, replace=False)
    given = draw.real_weight * population.labels[drawn]
    if draw.noise_std:
        given += rng.normal(scale=draw.noise_std, size=draw.n_samples)
    # Copies of a row act as one row with their mean label, and a weight for their number.
    distinct, row_of, copies = np.unique(
        population.row_of[drawn], return_inverse=True, return_counts=True
    )
    X = population.features.rows[distinct]
    y = np.bincount(row_of, given) / copies + (1 - draw.real_weight) * (X @ teacher)
    return _fit(population.features, distinct, X, y, copies, draw.n_samples * draw.ridge)


def _fit(
    features: Features,
    distinct: IntArray,
    X: FloatArray,
    y: FloatArray,
    copies: IntArray,
    penalty: float,
) -> FloatArray:
    """The weighted ridge fit, through a Gram matrix where that is accurate, and else by SVD."""
    is_wide = len(X) <= features.rank
    gram: FloatArray
    if not is_wide:
        gram = (X.T * copies) @ X
    elif len(features.rows) <= MAX_ROWS:
        gram = features.gram.take(distinct[:, None] * len(features.rows) + distinct)
    else:
        gram = X @ X.T
    np.fill_diagonal(gram, gram.diagonal() + (penalty / copies if is_wide else penalty))

    lower = accurate_cholesky(gram)
    if lower is not None and lower.diagonal().min() ** 2 > features.resolution:
        solve = partial(scipy.linalg.cho_solve, (lower.T, False), check_finite=False)
        return np.asarray(X.T @ solve(y) if is_wide else solve(X.T @ (copies * y)))
    weights = np.sqrt(copies)
    left, singular, right = np.linalg.svd(X * weights[:, None], full_matrices=False)
    kept = singular**2 > features.resolution
    gains = singular[kept] / (singular[kept] ** 2 + penalty)
    return np.asarray((gains * ((weights * y) @ left[:, kept])) @ right[kept])
