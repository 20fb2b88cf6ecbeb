"""A list of fits, spelt out for one problem as plain numbers. Theory and simulation both start here."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.fits import Fit, Labelling, Labels, RandomFeatures, Rows
from selftrain.research.settings.problem import Problem, check_problem

Key = TypeVar("Key", bound=Hashable)

MAX_FITS = 2000
TRUTH = 0  # the number of the true coefficients among the estimates


class Part(NamedTuple):
    """One set of rows in a fit. Rows that are given several times act once, with their mean label."""

    rows: int
    repeats: int
    teachers: dict[int, float]  # the weight of each estimate in the labels
    noises: dict[int, float]  # the weight of each draw of unit noise


class Step(NamedTuple):
    """One fit."""

    parts: tuple[Part, ...]
    ridge: float | FloatArray
    features: int | None
    n_samples: int  # of all parts, with their repeats


@dataclass(frozen=True, eq=False)
class FitGraph:
    """Fits that refer by number to their rows, random features, noise and teachers.

    The true coefficients, the fixed vectors and the fits are all estimates, and share one numbering.
    """

    sizes: list[int]  # of each set of rows
    covariances: list[Covariance]  # of each set of rows
    widths: list[int]  # of each set of random features
    vectors: dict[int, FloatArray]
    steps: dict[int, Step]  # each after its teachers
    listed: list[int]  # the fits that were asked for, in that order

    @property
    def has_ridge_by_feature(self) -> bool:
        return any(isinstance(step.ridge, np.ndarray) for step in self.steps.values())


def build_graph(
    problem: Problem,
    fits: Fit | Sequence[Fit],
    ridges: Mapping[Fit, float | FloatArray] | None = None,
) -> FitGraph:
    """Spell out `fits`. A fit that is in `ridges` takes that ridge in place of its own."""
    check_problem(problem)
    listed = check_fits(fits)
    builder = _Builder(problem)
    for fit in in_running_order(listed):
        builder.add(fit, (ridges or {}).get(fit, fit.ridge))
    return FitGraph(
        sizes=[rows.n_samples for rows in builder.rows],
        covariances=[problem.training_covariance(rows.covariance) for rows in builder.rows],
        widths=[features.n_features for features in builder.features],
        vectors=builder.vectors,
        steps=builder.steps,
        listed=[builder.estimates[fit] for fit in listed],
    )


def check_fits(fits: object) -> list[Fit]:
    listed = [fits] if isinstance(fits, Fit) else list(fits) if isinstance(fits, Sequence) else []
    if not listed or not all(isinstance(fit, Fit) for fit in listed):
        raise ValueError(
            f"Give a Schedule or a list of one or more Fit objects; got {fits!r:.200}."
        )
    return listed


def in_running_order(listed: list[Fit]) -> list[Fit]:
    """The fits and all their teachers, each after its own. A long chain would overflow a recursion."""
    ordered: dict[Fit, None] = {}
    pending = listed[::-1]
    while pending:
        missing = [teacher for teacher in _teachers(pending[-1]) if teacher not in ordered]
        if missing:
            pending.extend(missing)
        else:
            ordered[pending.pop()] = None
        if len(ordered) > MAX_FITS:
            raise ValueError(
                f"At most {MAX_FITS:,} fits can be studied together. A Schedule may have more rounds."
            )
    return list(ordered)


def _teachers(fit: Fit) -> Iterator[Fit]:
    for batch in fit.batches:
        yield from (
            labelling.teacher for labelling in batch.weights if isinstance(labelling.teacher, Fit)
        )


class _Builder:
    """Numbers each object when it first appears."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.rows: dict[Rows, int] = {}
        self.features: dict[RandomFeatures, int] = {}
        self.noises: dict[Labelling, int] = {}
        self.estimates: dict[Fit | bytes | None, int] = {None: TRUTH}
        self.vectors: dict[int, FloatArray] = {}
        self.steps: dict[int, Step] = {}

    def add(self, fit: Fit, ridge: float | FloatArray) -> None:
        if isinstance(ridge, np.ndarray):
            self._check_length("ridge", ridge)
        by_rows: dict[Rows, list[Labels]] = defaultdict(list)
        for batch in fit.batches:
            by_rows[batch.rows].append(batch)
        parts = tuple(self._part(batches) for batches in by_rows.values())
        features = _number(self.features, fit.features) if fit.features else None
        n_samples = sum(batch.rows.n_samples for batch in fit.batches)
        self.steps[_number(self.estimates, fit)] = Step(parts, ridge, features, n_samples)

    def _part(self, batches: list[Labels]) -> Part:
        teachers: dict[int, float] = defaultdict(float)
        noises: dict[int, float] = defaultdict(float)
        for batch in batches:
            for labelling, weight in batch.weights.items():
                noise_std = (
                    self.problem.noise_std if labelling.noise_std is None else labelling.noise_std
                )
                teachers[self._estimate(labelling.teacher)] += weight / len(batches)
                if noise_std:
                    noises[_number(self.noises, labelling)] += noise_std * weight / len(batches)
        return Part(
            _number(self.rows, batches[0].rows),
            len(batches),
            without_zeros(teachers),
            without_zeros(noises),
        )

    def _estimate(self, teacher: Fit | FloatArray | None) -> int:
        if not isinstance(teacher, np.ndarray):
            return self.estimates[teacher]
        self._check_length("teacher", teacher)
        number = _number(self.estimates, teacher.tobytes())
        self.vectors[number] = teacher
        return number

    def _check_length(self, name: str, values: FloatArray) -> None:
        if len(values) != self.problem.n_features:
            raise ValueError(
                f"A fit's {name} has {len(values)} entries, but the problem has {self.problem.n_features} features."
            )


def _number(numbers: dict[Key, int], key: Key) -> int:
    return numbers.setdefault(key, len(numbers))


def without_zeros(weights: dict[int, float]) -> dict[int, float]:
    return {key: weight for key, weight in weights.items() if weight}


def simplest_labels(parts: Sequence[Part], interpolated: dict[tuple[int, int], Part]) -> list[Part]:
    """A fit's parts `with_known_labels`, unless all of them are just one teacher's predictions. Then they say so.

    Such labels agree with each other even where they include real ones, which that teacher interpolated.
    """
    if not interpolated:
        return list(parts)
    known = [with_known_labels(part, interpolated) for part in parts]
    for teacher in {
        number for part in known if list(part.teachers.values()) == [1] for number in part.teachers
    }:
        relabelled = [part._replace(teachers={teacher: 1.0}, noises={}) for part in known]
        pairs = list(zip(known, relabelled, strict=True))
        if any(old == new for old, new in pairs) and all(
            old == with_known_labels(new, interpolated) for old, new in pairs
        ):
            return relabelled
    return known


def with_known_labels(part: Part, interpolated: dict[tuple[int, int], Part]) -> Part:
    """Replace each teacher that interpolated these very rows by the labels that it was given.

    `interpolated` holds such a teacher's own part, by its number and that of the rows. The labels are
    then seen to be harmless even where the teacher's risk is infinite.
    """
    teachers: dict[int, float] = defaultdict(float)
    noises = defaultdict(float, part.noises)
    for teacher, weight in part.teachers.items():
        given = interpolated.get((teacher, part.rows), Part(part.rows, 1, {teacher: 1.0}, {}))
        for number, share in given.teachers.items():
            teachers[number] += weight * share
        for number, share in given.noises.items():
            noises[number] += weight * share
    return part._replace(teachers=without_zeros(teachers), noises=without_zeros(noises))
