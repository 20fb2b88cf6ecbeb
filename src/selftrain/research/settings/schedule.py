"""What each round of self-training is given."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray, check_count, check_number
from selftrain.research.settings.covariance import Covariance, check_covariance, check_size
from selftrain.research.settings.problem import Problem, check_problem

# Each round is kept, so a slip of the finger beyond this would fill the memory.
MAX_ROUNDS = 1_000_000


class RoundSettings(NamedTuple):
    """A schedule's arguments for one round, before any problem is known."""

    n_samples: int
    ridge: float
    covariance: Covariance | None
    real_weight: float
    label_noise_std: float
    hard_labels: bool


class Round(NamedTuple):
    """One fit to fresh rows.

    Its labels are ``x' ((1 - real_weight) teacher + real_weight coef)`` plus noise, or with
    `hard_labels` the signs of those.
    """

    n_samples: int
    ridge: float
    covariance: Covariance
    real_weight: float
    noise_std: float
    hard_labels: bool = False

    @property
    def spans_features(self) -> bool:
        """Whether the fit is ordinary least squares, which forgets nothing."""
        return self.ridge == 0 and self.n_samples >= self.covariance.rank


@dataclass(frozen=True, eq=False)
class Schedule:
    """Round 0 fits real labels, and each later round fits fresh rows labelled by the last model.

    Parameters
    ----------
    n_rounds
        Rounds after round 0.
    n_samples, ridge, covariance
        One value, or a sequence of ``n_rounds + 1``. Every fit minimises
        ``|y - Xb|^2 / n + ridge |b|^2``, and ``ridge = 0`` is the minimum-norm fit. `covariance` is
        that of the training rows, and None means the problem's. Risk always uses the problem's.
    label_noise_std, real_weight
        One value, or one for each round after round 0. A sequence of ``n_rounds + 1`` also serves,
        and its entry for round 0 has no effect. With w = `real_weight`, which may be any real
        number, the labels are ``w (x' coef + noise) + (1 - w) (prediction + label noise)``.
    hard_labels
        Whether a round fits the signs of its labels, taken after the noise and `real_weight`. One
        value, or a sequence of ``n_rounds + 1``. Signs lose the scale of the true coefficients, so
        judge such rounds by their error rate.

    Examples
    --------
    >>> st.Schedule(n_rounds=2, n_samples=[100, 50, 50], real_weight=[0.5, -0.2]).real_weight
    (0.5, -0.2)
    """

    n_rounds: int
    n_samples: int | Sequence[int] | IntArray
    ridge: float | Sequence[float] | FloatArray = 0.0
    label_noise_std: float | Sequence[float] | FloatArray = 0.0
    real_weight: float | Sequence[float] | FloatArray = 0.0
    covariance: Covariance | Sequence[Covariance | None] | None = None
    hard_labels: bool | Sequence[bool] | BoolArray = False

    def __post_init__(self) -> None:
        n_rounds = check_count("n_rounds", self.n_rounds, low=0, high=MAX_ROUNDS)
        every_round = partial(_check_per_round, {"n_rounds + 1": n_rounds + 1})
        later_rounds = partial(
            _check_per_round, {"n_rounds": n_rounds, "n_rounds + 1": n_rounds + 1}
        )
        vars(self).update(
            n_rounds=n_rounds,
            n_samples=every_round("n_samples", self.n_samples, check_size),
            ridge=every_round("ridge", self.ridge, check_number),
            label_noise_std=later_rounds("label_noise_std", self.label_noise_std, check_number),
            real_weight=later_rounds("real_weight", self.real_weight, check_weight),
            covariance=every_round("covariance", self.covariance, check_covariance),
            hard_labels=every_round("hard_labels", self.hard_labels, _check_flag),
        )

    def settings(self) -> list[RoundSettings]:
        """The arguments of all ``n_rounds + 1`` fits. Round 0 is one whose labels are all real."""

        def last(count: int, value: Any) -> tuple[Any, ...]:
            return value[len(value) - count :] if isinstance(value, tuple) else (value,) * count

        n_fits = self.n_rounds + 1
        by_round = zip(
            last(n_fits, self.n_samples),
            last(n_fits, self.ridge),
            last(n_fits, self.covariance),
            (1.0, *last(self.n_rounds, self.real_weight)),
            (0.0, *last(self.n_rounds, self.label_noise_std)),
            last(n_fits, self.hard_labels),
            strict=True,
        )
        return list(map(RoundSettings._make, by_round))

    def rounds(self, problem: Problem) -> list[Round]:
        """Spell out all ``n_rounds + 1`` fits for `problem`."""
        check_problem(problem)

        def spell_out(given: RoundSettings) -> Round:
            weight = given.real_weight
            noise_std = math.hypot(weight * problem.noise_std, (1 - weight) * given.label_noise_std)
            covariance = problem.training_covariance(given.covariance)
            return Round(
                given.n_samples, given.ridge, covariance, weight, noise_std, given.hard_labels
            )

        settings = self.settings()
        distinct = {given: spell_out(given) for given in set(settings)}
        return [distinct[given] for given in settings]


def check_weight(name: str, value: object) -> float:
    return check_number(name, value, low=-1e150)


def _check_flag(name: str, value: object) -> bool:
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def _check_per_round(
    lengths: dict[str, int], name: str, value: Any, check: Callable[[str, Any], object]
) -> object:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return check(name, value)
    if len(value) not in lengths.values():
        allowed = " or ".join(f"{formula} = {length}" for formula, length in lengths.items())
        raise ValueError(f"{name} must be one value or {allowed} values; got {len(value)}.")
    return tuple(check(name, entry) for entry in value)
