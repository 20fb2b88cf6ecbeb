"""Mean and variance for new rows. See docs/uncertainty.md."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.fitting.members import Member
from selftrain.learning.judging.variance import Process
from selftrain.learning.kernels import Comparison
from selftrain.learning.rows.encoder import Encoded, Encoder
from selftrain.learning.views.view import View


@dataclass(frozen=True, eq=False)
class Reference:
    """What a model keeps of its training rows. Targets that are known in the same rows share one."""

    encoder: Encoder | None  # None for a linear model, which takes the columns as they are
    covariate_columns: IntArray  # among the encoded columns
    rows: FloatArray  # encoded
    weights: FloatArray
    has_intercept: bool

    @cached_property
    def features_and_covariates(self) -> tuple[FloatArray, FloatArray]:
        return split_covariates(self.rows, self.covariate_columns)

    @property
    def is_covariate(self) -> BoolArray:
        """For each encoded column."""
        return np.isin(np.arange(self.rows.shape[1]), self.covariate_columns)


def split_covariates(values: FloatArray, columns: IntArray) -> tuple[FloatArray, FloatArray]:
    return (np.delete(values, columns, axis=1) if len(columns) else values), values[:, columns]


@dataclass(frozen=True, eq=False)
class Part:
    """A member in a stack. Its variance is ``scale * (noise + its process's variance)``."""

    member: Member
    weight: float
    noise: float
    scale: float

    def variance(self, of_process: FloatArray, predictions: FloatArray) -> FloatArray:
        slope = 1.0 if self.member.log_scale is None else self.member.log_scale.slope(predictions)
        return np.asarray(self.scale * (self.noise + of_process) * slope**2)


@dataclass(frozen=True, eq=False)
class Predictor:
    """For one target."""

    reference: Reference
    parts: list[Part]
    donors: IntArray  # reference rows, from low predictions to high, whose values are tried in place of guessed ones


class Moments(NamedTuple):
    """Each has shape (rows, predictors)."""

    mean: FloatArray
    variance: FloatArray


class Processes:
    """One view of the reference rows, and its Gaussian processes. Members with the same settings share one."""

    def __init__(self, reference: Reference, view: View) -> None:
        self._reference, self._view = reference, view
        self._features = view.features(reference.features_and_covariates[0])
        self._own = Comparison(self._features, self._features, centre=reference.has_intercept)
        self._made: dict[tuple[str, float], Process] = {}

    def compare(self, features: FloatArray) -> Comparison:
        return Comparison(
            self._view.features(features), self._features, centre=self._reference.has_intercept
        )

    def of(self, member: Member) -> Process:
        reference, key = self._reference, (member.kernel, member.penalty)
        if key not in self._made:
            gram, noises = (
                self._own.gram(member.kernel, member.unit),
                member.penalty / reference.weights,
            )
            covariates = reference.features_and_covariates[1]
            self._made[key] = Process(
                gram, noises, covariates, has_intercept=reference.has_intercept
            )
        return self._made[key]


def mean(predictors: list[Predictor], values: FloatArray) -> FloatArray:
    """For encoded rows, and predictors that share their reference."""
    reference, means = predictors[0].reference, np.zeros((len(values), len(predictors)))
    features, covariates = split_covariates(values, reference.covariate_columns)
    for view, parts in by_view(predictors):
        comparison = Processes(reference, view).compare(features)
        for index, part in parts:
            design = comparison.design(part.member.kernel, part.member.unit)
            means[:, index] += part.weight * part.member.predict(design, covariates)
    return means


def moments(predictors: list[Predictor], rows: Encoded) -> Moments:
    """The variance adds three things: the members' own, their disagreement, and the effect of guessed cells."""
    reference = predictors[0].reference
    features, covariates = split_covariates(rows.values, reference.covariate_columns)
    predictions: dict[Part, FloatArray] = {}
    means, variances = np.zeros((2, len(features), len(predictors)))
    for view, parts in by_view(predictors):
        processes = Processes(reference, view)
        comparison, of_process = processes.compare(features), {}
        for index, part in parts:
            member, kernel, process = part.member, part.member.kernel, processes.of(part.member)
            if process not in of_process:
                gram = comparison.gram(kernel, member.unit)
                of_process[process] = process.variance(
                    gram, comparison.diagonal(kernel), covariates
                )
            predictions[part] = member.predict(comparison.design(kernel, member.unit), covariates)
            means[:, index] += part.weight * predictions[part]
            variances[:, index] += part.weight * part.variance(
                of_process[process], predictions[part]
            )
    for index, predictor in enumerate(predictors):
        variances[:, index] += sum(
            part.weight * (predictions[part] - means[:, index]) ** 2 for part in predictor.parts
        )
        variances[:, index] += variance_of_guesses(predictor, rows)
    return Moments(means, variances)


def variance_of_guesses(predictor: Predictor, rows: Encoded) -> FloatArray:
    """How far each prediction moves when its guessed cells take the values of real rows."""
    variances = np.zeros(len(rows.values))
    if len(affected := np.flatnonzero(rows.guessed.any(axis=1))):
        values, guessed = rows.values[affected], rows.guessed[affected]
        centre = mean([predictor], values)
        tries = [
            mean([predictor], np.where(guessed, row, values))
            for row in predictor.reference.rows[predictor.donors]
        ]
        variances[affected] = np.square(np.hstack(tries) - centre).mean(axis=1)
    return variances


def by_view(predictors: list[Predictor]) -> Iterator[tuple[View, list[tuple[int, Part]]]]:
    """Each view once, with the parts that use it and their predictors' positions."""
    users: dict[View, list[tuple[int, Part]]] = defaultdict(list)
    for index, predictor in enumerate(predictors):
        for part in predictor.parts:
            users[part.member.view].append((index, part))
    return iter(users.items())
