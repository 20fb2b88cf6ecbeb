"""Rows, their labels and the fits to them. They describe an experiment; nothing is drawn here."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, check_floats, check_number
from selftrain.research.settings.covariance import Covariance, check_covariance, check_size
from selftrain.research.settings.schedule import check_weight

Term = TypeVar("Term")
Sum = TypeVar("Sum", bound="_Linear[Any, Any]")


class _Linear(ABC, Generic[Term, Sum]):
    """The arithmetic of things that combine linearly, into a weight for each of their terms."""

    __array_ufunc__ = None  # so that a NumPy number leaves `number * self` to this class

    @abstractmethod
    def _terms(self) -> dict[Term, float]: ...

    @abstractmethod
    def _with_terms(self, weights: dict[Term, float]) -> Sum: ...

    @abstractmethod
    def _check_addend(self, other: object) -> None: ...

    def __add__(self, other: "_Linear[Term, Sum]") -> Sum:
        self._check_addend(other)
        weights = dict(self._terms())
        for term, weight in other._terms().items():
            weights[term] = weights.get(term, 0.0) + weight
        return self._with_terms(weights)

    def __radd__(self, other: Any) -> Sum:
        is_start_of_sum = isinstance(other, int) and other == 0
        if not is_start_of_sum:
            self._check_addend(other)  # which refuses it, or its own `+` would have run
        return self._with_terms(self._terms())

    def __mul__(self, factor: float) -> Sum:
        factor = check_weight("A weight", factor)
        return self._with_terms({term: factor * weight for term, weight in self._terms().items()})

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Sum:
        if check_weight("A divisor", divisor) == 0:
            raise ValueError(f"{self!r} cannot be divided by 0.")
        return self * (1 / divisor)

    def __neg__(self) -> Sum:
        return self * -1

    def __sub__(self, other: "_Linear[Term, Sum]") -> Sum:
        self._check_addend(other)
        return self.__add__(-other)


@dataclass(frozen=True, eq=False)
class Rows:
    """One draw of X. Fits that use the same object see the same rows.

    Parameters
    ----------
    n_samples
        The number of rows.
    covariance
        Their covariance. None means the problem's.

    Examples
    --------
    >>> rows = st.Rows(100)
    >>> teacher = st.Fit(rows.labelled(), ridge=0.02)
    >>> st.Fit(rows.labelled(teacher), ridge=0.02)
    Fit(100 rows, ridge=0.02)
    """

    n_samples: int
    covariance: Covariance | None = None

    def __post_init__(self) -> None:
        vars(self).update(n_samples=check_size("n_samples", self.n_samples))
        check_covariance("covariance", self.covariance)

    def labelled(
        self, teacher: "Fit | FitSum | ArrayLike | None" = None, noise_std: float | None = None
    ) -> "Labels":
        """Label these rows. Each call draws new noise.

        Parameters
        ----------
        teacher
            An earlier fit, a sum of fits, a vector of coefficients, or None for the true ones.
        noise_std
            Of the noise on the labels. The default is the problem's for real labels, and 0 for a
            teacher's.

        Returns
        -------
        Labels

        Examples
        --------
        >>> st.Rows(50).labelled([1.0, 0.0, 0.0], noise_std=0.5)
        Labels(50 rows)
        """
        if noise_std is not None:
            noise_std = check_number("noise_std", noise_std)
        elif teacher is not None:
            noise_std = 0.0
        return Labels(self, {Labelling(_check_estimate("teacher", teacher), noise_std): 1.0})


@dataclass(frozen=True, eq=False)
class Labelling:
    """One call of `Rows.labelled`, and so one draw of noise. None stands for the problem's own."""

    teacher: "Fit | FitSum | FloatArray | None"
    noise_std: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Labels(_Linear[Labelling, "Labels"]):
    """Labels of some rows, from `Rows.labelled`. Those of the same rows combine linearly.

    Attributes
    ----------
    rows
        The rows that are labelled.
    weights
        The weight of each labelling in the combination.

    Examples
    --------
    >>> rows = st.Rows(100)
    >>> real = rows.labelled()
    >>> 1.5 * rows.labelled(st.Fit(real)) - 0.5 * real
    Labels(100 rows)
    """

    rows: Rows
    weights: dict[Labelling, float]

    def _terms(self) -> dict[Labelling, float]:
        return self.weights

    def _with_terms(self, weights: dict[Labelling, float]) -> "Labels":
        return Labels(self.rows, weights)

    def _check_addend(self, other: object) -> None:
        if not isinstance(other, Labels):
            raise ValueError(f"Labels can be added only to other labels; got {other!r}.")
        if other.rows is not self.rows:
            raise ValueError(
                "Only labels of the same Rows can be added. To fit both, write Fit(first, second)."
            )

    def __repr__(self) -> str:
        return f"Labels({self.rows.n_samples} rows)"


@dataclass(frozen=True, eq=False)
class RandomFeatures:
    """One draw of a standard Gaussian m x p matrix F, which turns rows X into ``X F' / sqrt(m)``.

    Parameters
    ----------
    n_features
        The number m of random features.

    Examples
    --------
    >>> st.Fit(st.Rows(100).labelled(), ridge=0.002, features=st.RandomFeatures(60))
    Fit(100 rows, ridge=0.002, 60 random features)
    """

    n_features: int

    def __post_init__(self) -> None:
        vars(self).update(n_features=check_size("n_features", self.n_features))


class _Coefficients(_Linear["Fit", "FitSum"]):
    """A fit or a sum of fits."""

    def _with_terms(self, weights: dict["Fit", float]) -> "FitSum":
        return FitSum(weights)

    def _check_addend(self, other: object) -> None:
        if not isinstance(other, _Coefficients):
            raise ValueError(f"A fit can be added only to other fits; got {other!r:.200}.")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Fit(_Coefficients):
    """The minimiser of ``|y - Xb|^2 / n + ridge |b - toward|^2`` over batches of labelled rows.

    Fits combine linearly: ``0.5 * first + 0.5 * second`` is a `FitSum`.

    Parameters
    ----------
    *batches
        Results of `Rows.labelled`, or combinations of them. n is their total number of rows.
    ridge
        A number, or one for each feature, where inf hides a feature. With 0, the fit is the
        minimiser that is nearest to `toward`.
    features
        Random features F to fit in place of the problem's. The fit is then ``toward + F' w /
        sqrt(m)``, and the ridge, which must be one number, multiplies ``|w|^2``.
    toward
        An earlier fit, a sum of fits or a vector of coefficients. None means 0. A hidden feature
        keeps the coefficient that it has there.
    weights
        One for each batch, each at least 0. A weight of 2 is the same as giving the batch twice, so
        n is the weighted number of rows, and only the ratios matter.
    time
        Stop early. The fit is then where gradient flow on half of the loss has come after this
        time, starting from `toward`. It is right to 1e-6 of the way that it has come. The features
        that are not hidden must share one ridge. None or inf runs to the minimum.

    Examples
    --------
    >>> real = st.Rows(100).labelled()
    >>> teacher = st.Fit(real, time=20)
    >>> st.Fit(real, st.Rows(150).labelled(teacher), ridge=0.01, weights=[1, 0.3])
    Fit(100 + 0.3 x 150 rows, ridge=0.01)
    >>> st.Fit(st.Rows(100).labelled(), ridge=0.05, toward=teacher)
    Fit(100 rows, ridge=0.05, toward a fit)
    """

    batches: tuple[Labels, ...] = field(init=False)
    ridge: float | FloatArray = field(init=False)
    features: RandomFeatures | None = field(init=False)
    toward: "Fit | FitSum | FloatArray | None" = field(init=False)
    weights: tuple[float, ...] = field(init=False)
    time: float | None = field(init=False)

    def __init__(
        self,
        *batches: Labels,
        ridge: ArrayLike = 0.0,
        features: RandomFeatures | None = None,
        toward: "Fit | FitSum | ArrayLike | None" = None,
        weights: ArrayLike | None = None,
        time: float | None = None,
    ) -> None:
        if not batches or not all(isinstance(batch, Labels) for batch in batches):
            given = ", ".join(type(batch).__name__ for batch in batches) or "nothing"
            raise ValueError(
                f"Fit takes labelled rows, as in Fit(Rows(100).labelled(), ridge=0.1); got {given}."
            )
        if not isinstance(features, RandomFeatures | None):
            raise ValueError(
                f"features must be a RandomFeatures or None; got {type(features).__name__}."
            )
        penalty = _check_ridge(ridge)
        if features and np.ndim(penalty):
            raise ValueError("ridge must be one number in a fit with random features.")
        vars(self).update(
            batches=batches,
            ridge=penalty,
            features=features,
            toward=_check_estimate("toward", toward),
            weights=_check_batch_weights(weights, len(batches)),
            time=_check_time(time, penalty),
        )

    def _terms(self) -> dict["Fit", float]:
        return {self: 1.0}

    def __repr__(self) -> str:
        sizes = " + ".join(
            str(batch.rows.n_samples) if weight == 1 else f"{weight:g} x {batch.rows.n_samples}"
            for weight, batch in zip(self.weights, self.batches, strict=True)
        )
        ridge = "by feature" if np.ndim(self.ridge) else f"{self.ridge:g}"
        details = [f"{sizes} rows", f"ridge={ridge}"]
        if self.features:
            details.append(f"{self.features.n_features} random features")
        if self.toward is not None:
            is_vector = isinstance(self.toward, np.ndarray)
            details.append("toward a vector" if is_vector else "toward a fit")
        if self.time is not None:
            details.append(f"time={self.time:g}")
        return f"Fit({', '.join(details)})"


@dataclass(frozen=True, eq=False, repr=False)
class FitSum(_Coefficients):
    """A weighted sum of the coefficients of some fits, made by arithmetic on them.

    It can be listed, label rows, or be the `toward` of another fit. The weights may be any numbers.

    Attributes
    ----------
    weights
        The weight of each fit.

    Examples
    --------
    >>> first, second = (st.Fit(st.Rows(100).labelled()) for _ in range(2))
    >>> (first + second) / 2
    0.5 * Fit(100 rows, ridge=0) + 0.5 * Fit(100 rows, ridge=0)
    """

    weights: dict[Fit, float]

    def _terms(self) -> dict[Fit, float]:
        return self.weights

    def __repr__(self) -> str:
        return " + ".join(f"{weight:g} * {fit!r}" for fit, weight in self.weights.items())


Fits: TypeAlias = Fit | FitSum | Sequence[Fit | FitSum]


def _check_estimate(name: str, value: object) -> Fit | FitSum | FloatArray | None:
    if isinstance(value, Labels | Rows | Real):
        raise ValueError(
            f"{name} must be a Fit, a sum of fits, a vector of coefficients or None; got {value!r}."
        )
    return value if isinstance(value, Fit | FitSum | None) else check_floats(name, value, 1)


def _check_batch_weights(weights: ArrayLike | None, n_batches: int) -> tuple[float, ...]:
    if weights is None:
        return (1.0,) * n_batches
    values = check_floats("weights", weights, 1, nonnegative=True)
    if len(values) != n_batches or not values.any():
        raise ValueError(
            f"weights must have one number for each of the {n_batches} batches, not all of them 0; "
            f"got {weights!r:.200}."
        )
    return tuple(values.tolist())


def _check_time(time: object, ridge: float | FloatArray) -> float | None:
    if time is None or (isinstance(time, float) and time == math.inf):
        return None
    if len(np.unique(np.extract(np.isfinite(ridge), ridge))) > 1:
        raise ValueError(
            "With a time, the features that are not hidden must share one ridge. "
            "Give one number, or an array of one number and inf."
        )
    if check_number("time", time) == 0:
        return 0.0
    return check_number("A positive time", time, low=1e-150)


def _check_ridge(ridge: ArrayLike) -> float | FloatArray:
    values = np.array(ridge)
    if values.ndim == 0:
        return check_number("ridge", values.item())
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not (values >= 0).all():
        raise ValueError("ridge must be one number, or a number from 0 to inf for each feature.")
    values = values.astype(float)
    values.flags.writeable = False
    return values
