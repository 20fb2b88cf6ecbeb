"""A list of fits, spelt out for one problem as plain numbers. Theory and simulation start here."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.fits import (
    Fit,
    Fits,
    FitSum,
    Labelling,
    Labels,
    RandomFeatures,
    Rows,
)
from selftrain.research.settings.flow import CHAIN_LENGTH, chain_weights, damping_for
from selftrain.research.settings.problem import Problem, check_problem

Key = TypeVar("Key", bound=Hashable)
AnyFit = TypeVar("AnyFit", bound=Fit | FitSum)
Weights: TypeAlias = dict[int, float]  # a linear combination of numbered things

# The theory keeps a number for each pair of fits, so its cost grows at least with their square.
MAX_FITS = 2000
TRUTH = 0  # the number of the true coefficients among the estimates


class FittedRows(NamedTuple):
    """One set of rows in a fit. Rows given several times act once, with their mean label."""

    rows: int
    repeats: float  # their weight in the loss
    teachers: Weights  # of the estimates in the labels
    noises: Weights  # of the draws of unit noise


class RidgeStep(NamedTuple):
    """One ridge fit."""

    parts: tuple[FittedRows, ...]
    ridge: float | FloatArray
    features: int | None
    n_samples: float  # of all parts, with their repeats
    toward: int | None = None  # the estimate that the ridge shrinks towards, if that is not 0


@dataclass(frozen=True, eq=False)
class FitGraph:
    """Fits that refer by number to their rows, random features, noise and teachers.

    The true coefficients, the fixed vectors, the ridge fits and the sums are all estimates. They
    share one numbering, in which each comes after those that it needs.
    """

    sizes: list[int]  # of each set of rows
    covariances: list[Covariance]  # of each set of rows
    widths: list[int]  # of each set of random features
    vectors: dict[int, FloatArray]
    steps: dict[int, RidgeStep]
    listed: list[int]  # the estimates that were asked for, in that order
    sums: dict[int, Weights] = field(default_factory=dict)

    @property
    def running_order(self) -> list[int]:
        """The numbers of the ridge fits and the sums."""
        return sorted([*self.steps, *self.sums])

    @property
    def has_ridge_by_feature(self) -> bool:
        return any(isinstance(step.ridge, np.ndarray) for step in self.steps.values())


def build_graph(
    problem: Problem, fits: Fits, ridges: Mapping[Fit, float | FloatArray] | None = None
) -> FitGraph:
    """Spell out `fits`. A fit that is in `ridges` takes that ridge in place of its own."""
    check_problem(problem)
    listed: list[Fit | FitSum] = check_fits(fits)
    builder = _Builder(problem)
    for fit in in_running_order(listed):
        builder.add(fit, (ridges or {}).get(fit, fit.ridge))
    numbers = [builder.add_sum(builder.weights_of(each)) for each in listed]
    return FitGraph(
        sizes=[rows.n_samples for rows in builder.rows],
        covariances=[problem.training_covariance(rows.covariance) for rows in builder.rows],
        widths=[features.n_features for features in builder.features],
        vectors=builder.vectors,
        steps=builder.steps,
        listed=numbers,
        sums=builder.sums,
    )


def check_fits(fits: AnyFit | Sequence[AnyFit]) -> list[AnyFit]:
    listed: list[Any] = list(fits) if isinstance(fits, Sequence) else [fits]
    if not listed or not all(isinstance(fit, Fit | FitSum) for fit in listed):
        raise ValueError(
            f"Give a Schedule or a list of one or more Fit objects; got {fits!r:.200}."
        )
    return listed


def in_running_order(listed: Iterable[Fit | FitSum]) -> list[Fit]:
    """The fits and all that they need, each after its own needs."""
    # A loop, because a long chain would overflow a recursion.
    ordered: dict[Fit, None] = {}
    pending = list(_fits_in(listed))[::-1]
    while pending:
        fit = pending[-1]
        teachers = [labelling.teacher for batch in fit.batches for labelling in batch.weights]
        missing = [each for each in _fits_in([*teachers, fit.toward]) if each not in ordered]
        if missing:
            pending.extend(missing)
        else:
            ordered[pending.pop()] = None
        if len(ordered) > MAX_FITS:
            raise ValueError(
                f"At most {MAX_FITS:,} fits can be studied together. "
                "A Schedule may have more rounds."
            )
    return list(ordered)


def _fits_in(estimates: Iterable[object]) -> Iterator[Fit]:
    for estimate in estimates:
        if isinstance(estimate, Fit):
            yield estimate
        elif isinstance(estimate, FitSum):
            yield from estimate.weights


def combine(*terms: tuple[float, Weights]) -> Weights:
    """Add up multiples of linear combinations, and leave out the weights that come to 0."""
    total: Weights = defaultdict(float)
    for factor, weights in terms:
        for number, weight in weights.items():
            total[number] += factor * weight
    return _without_zeros(total)


class _Builder:
    """Numbers each object when it first appears."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.rows: dict[Rows, int] = {}
        self.features: dict[RandomFeatures, int] = {}
        self.vectors: dict[int, FloatArray] = {}
        self.steps: dict[int, RidgeStep] = {}
        self.sums: dict[int, Weights] = {}
        self._noises: dict[Labelling, int] = {}
        self._numbers: dict[Fit | bytes | None, int] = {None: TRUTH}  # a vector goes by its bytes
        self._sum_numbers: dict[frozenset[tuple[int, float]], int] = {}
        self._chains: dict[Hashable, list[int]] = {}

    def add(self, fit: Fit, ridge: float | FloatArray) -> None:
        if isinstance(ridge, np.ndarray):
            self._check_length("ridge", ridge)
        by_rows: dict[Rows, list[tuple[float, Labels]]] = defaultdict(list)
        heaviest = max(fit.weights)
        for weight, batch in zip(fit.weights, fit.batches, strict=True):
            if weight:  # Only the ratios matter. Checkpoints are named with a whole 1 for equals.
                by_rows[batch.rows].append((1 if weight == heaviest else weight / heaviest, batch))
        parts = tuple(self._part(batches) for batches in by_rows.values())
        features = _number(self.features, fit.features) if fit.features else None
        n_samples = sum(
            part.repeats * rows.n_samples for part, rows in zip(parts, by_rows, strict=True)
        )
        step = RidgeStep(parts, ridge, features, n_samples)
        start = {} if fit.toward is None else self.weights_of(fit.toward, "toward")
        if fit.time is None:
            self._numbers[fit] = self._add_step(step, start)
        else:
            self._numbers[fit] = self.add_sum(self._flow(step, start, fit.time))

    def add_sum(self, weights: Weights) -> int:
        """The number of the estimate that is this combination of others."""
        if list(weights.values()) == [1]:
            return next(iter(weights))
        key = frozenset(weights.items())
        if key not in self._sum_numbers:
            number = self._sum_numbers[key] = self._next_number
            self.sums[number] = weights
        return self._sum_numbers[key]

    def weights_of(
        self, estimate: Fit | FitSum | FloatArray | None, name: str = "teacher"
    ) -> Weights:
        if isinstance(estimate, FitSum):
            terms = estimate.weights.items()
            return combine(*((weight, {self._numbers[fit]: 1.0}) for fit, weight in terms))
        if not isinstance(estimate, np.ndarray):
            return {self._numbers[estimate]: 1.0}
        self._check_length(name, estimate)
        number = self._numbers.setdefault(estimate.tobytes(), self._next_number)
        self.vectors[number] = estimate
        return {number: 1.0}

    @property
    def _next_number(self) -> int:
        return 1 + len(self.vectors) + len(self.steps) + len(self.sums)

    def _add_step(self, step: RidgeStep, toward: Weights) -> int:
        if toward:
            step = step._replace(toward=self.add_sum(toward))
        number = self._next_number
        self.steps[number] = step
        return number

    def _part(self, batches: list[tuple[float, Labels]]) -> FittedRows:
        repeats = sum(share for share, _ in batches)
        teachers: list[tuple[float, Weights]] = []
        noises: Weights = defaultdict(float)
        for share, batch in batches:
            for labelling, weight in batch.weights.items():
                teachers.append((weight * share / repeats, self.weights_of(labelling.teacher)))
                std = self.problem.noise_std if labelling.noise_std is None else labelling.noise_std
                if std:
                    noises[_number(self._noises, labelling)] += std * weight * share / repeats
        rows = _number(self.rows, batches[0][1].rows)
        return FittedRows(rows, repeats, combine(*teachers), _without_zeros(noises))

    def _flow(self, step: RidgeStep, start: Weights, time: float) -> Weights:
        """Gradient flow on the loss of `step`. Flows that differ only in time may share a chain."""
        if time == 0:
            return start
        damping = damping_for(time)
        key = repr((step.parts, step.features, start)), np.asarray(step.ridge).tobytes(), damping
        if key not in self._chains:
            self._chains[key] = self._add_chain(step, start, damping)
        return dict(zip(self._chains[key], chain_weights(time).tolist(), strict=True))

    def _add_chain(self, step: RidgeStep, start: Weights, damping: float) -> list[int]:
        """The fits of `chain_weights`. Their starting points follow Chebyshev's recurrence."""
        own_ridge = float(np.min(step.ridge))  # the same for all the features that are not hidden
        share = damping / (own_ridge + damping)
        damped = step._replace(ridge=step.ridge + damping)
        chain: list[int] = []
        previous = current = start
        while True:
            # The two penalties add up to one, towards a point between their centres.
            chain.append(self._add_step(damped, combine((share, current), (1 - share, start))))
            if len(chain) == CHAIN_LENGTH:
                return chain
            following = combine((2, {chain[-1]: 1.0}), (-1, current))
            if len(chain) > 1:
                following = combine((2, following), (-1, previous))
            previous, current = current, {self.add_sum(following): 1.0}

    def _check_length(self, name: str, values: FloatArray) -> None:
        if len(values) != self.problem.n_features:
            raise ValueError(
                f"A fit's {name} has {len(values)} entries, but the problem has "
                f"{self.problem.n_features} features."
            )


def _number(numbers: dict[Key, int], key: Key) -> int:
    return numbers.setdefault(key, len(numbers))


def _without_zeros(weights: Weights) -> Weights:
    return {number: weight for number, weight in weights.items() if weight}
