"""The rows that every round draws from, and what a schedule asks of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, IntArray, check_floats
from selftrain.research.data.features import EPSILON, Features
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.problem import Problem, check_problem
from selftrain.research.settings.schedule import Schedule

# The theory's time grows as rows x rank^2. These limits keep it to minutes, and to about 2 GB.
MAX_ROWS = 5_000
MAX_ENTRIES = 10_000_000


class Draw(NamedTuple):
    """One round. Its labels are ``real_weight y + (1 - real_weight) teacher`` plus new noise."""

    n_samples: int
    ridge: float
    real_weight: float
    noise_std: float


@dataclass(frozen=True, eq=False)
class Population:
    """Labelled rows to draw from, and test rows. A repeated row has its features stored once."""

    features: Features
    row_of: IntArray  # For each of the N rows, its position among the distinct rows.
    labels: FloatArray  # (N,)
    test_labels: FloatArray
    noise_std: float  # New noise on a label each time it is drawn. Real labels hold their own.

    @property
    def n_rows(self) -> int:
        return len(self.row_of)

    @cached_property
    def copies(self) -> IntArray:
        """How often each distinct row occurs."""
        return np.bincount(self.row_of)

    @cached_property
    def mean_labels(self) -> FloatArray:
        """The mean label of the copies of each distinct row."""
        return np.asarray(np.bincount(self.row_of, self.labels) / self.copies)

    @cached_property
    def label_variances(self) -> FloatArray:
        """The variance of the labels among the copies of each distinct row."""
        deviations = self.labels - self.mean_labels[self.row_of]
        return np.asarray(np.bincount(self.row_of, deviations**2) / self.copies)

    def draws(self, schedule: object) -> list[Draw]:
        return spell_out(schedule, self.n_rows, self.noise_std)


def spell_out(schedule: object, n_rows: int, noise_std: float) -> list[Draw]:
    """Spell out all the rounds of a schedule, or say why real rows cannot follow it."""
    if not isinstance(schedule, Schedule):
        raise ValueError(
            "Real rows take a Schedule, in which every round draws its rows anew. Lists of "
            f"fits and chains need a Problem with Gaussian rows; got {schedule!r:.80}."
        )
    draws = []
    for step in schedule.settings():
        if step.covariance is not None:
            raise ValueError(
                "Real rows have their own covariance. Leave the schedule's covariance unset."
            )
        if step.hard_labels:
            raise ValueError(
                "The theory of real rows has no hard labels. Leave out hard_labels (--hard-labels):"
                " labels of -1 and 1 can still be fitted and passed on as numbers. In Python, "
                "simulate_risk(problem, schedule, rows=X) does simulate hard labels on real rows."
            )
        if step.n_samples > n_rows:
            raise ValueError(
                f"n_samples is {step.n_samples:,}, but there are only {n_rows:,} rows to "
                "draw from, and a round takes no row twice. Use a smaller n_samples."
            )
        weight = step.real_weight
        new_noise = math.hypot(weight * noise_std, (1 - weight) * step.label_noise_std)
        draws.append(Draw(step.n_samples, step.ridge, weight, new_noise))
    return draws


def population_of_rows(problem: Problem, rows: ArrayLike) -> Population:
    """The centred rows of a matrix, labelled by the problem's true coefficients."""
    check_problem(problem)
    X = check_floats("rows", rows, 2)
    if X.shape[1] != problem.n_features:
        raise ValueError(
            f"rows must have {problem.n_features} columns, as the problem has; got {X.shape}."
        )
    check_size_limit(*X.shape, has_kernel=False)
    span = Covariance.from_data(rows)
    directions = span.basis.from_eigen(np.eye(span.rank, span.n_features))
    distinct, row_of = find_repeats(X)
    centred = X[distinct] - X.mean(axis=0)

    # The problem's risk is the mean squared error on p test rows, one along each eigenvector.
    covariance = problem.covariance
    lengths = np.sqrt(problem.n_features * covariance.eigenvalues)
    test_rows = (covariance.basis.to_eigen(directions) * lengths).T
    test_labels = covariance.basis.to_eigen(problem.coef) * lengths

    resolution = (max(X.shape) * EPSILON) ** 2 * len(X) * span.eigenvalues.max()
    features = Features(centred @ directions.T, test_rows, resolution)
    labels = (centred @ problem.coef)[row_of]
    return Population(features, row_of, labels, test_labels, problem.noise_std)


def find_repeats(X: FloatArray) -> tuple[IntArray, IntArray]:
    """Where each distinct row first occurs, and for each row, which distinct row it is."""
    numbers: dict[bytes, int] = {}
    keys = (row.tobytes() for row in X + 0.0)  # Adding 0 turns -0 into 0.
    row_of = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    return np.unique(row_of, return_index=True)[1], row_of


def check_size_limit(n_rows: int, n_columns: int, *, has_kernel: bool) -> None:
    most_rows = MAX_ROWS if has_kernel else max(MAX_ROWS, MAX_ENTRIES // n_columns)
    if n_rows > most_rows:
        kind = "with a kernel" if has_kernel else f"of {n_columns:,} columns"
        raise ValueError(
            f"At most {most_rows:,} rows {kind} can be studied; got {n_rows:,}. "
            "Take a random subset of them."
        )
