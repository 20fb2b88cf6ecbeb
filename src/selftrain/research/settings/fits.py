"""Rows, their labels and the fits to them: a description of an experiment. Nothing is drawn here."""

from dataclasses import dataclass, field
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, check_floats, check_number
from selftrain.research.settings.covariance import Covariance, check_covariance, check_size
from selftrain.research.settings.schedule import check_weight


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
        self, teacher: "Fit | ArrayLike | None" = None, noise_std: float | None = None
    ) -> "Labels":
        """Label these rows. Each call draws new noise.

        Parameters
        ----------
        teacher
            An earlier fit, a vector of coefficients, or None for the true coefficients.
        noise_std
            Of the noise on the labels. The default is the problem's for real labels, and 0 for a teacher's.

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
        if isinstance(teacher, Labels | Rows | Real):
            raise ValueError(
                f"teacher must be a Fit, a vector of coefficients or None; got {teacher!r}."
            )
        source = teacher if isinstance(teacher, Fit | None) else check_floats("teacher", teacher, 1)
        return Labels(self, {Labelling(source, noise_std): 1.0})


@dataclass(frozen=True, eq=False)
class Labelling:
    """One call of `Rows.labelled`, and so one draw of noise. None stands for the problem's own value."""

    teacher: "Fit | FloatArray | None"
    noise_std: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """Labels of some rows, as `Rows.labelled` returns them. Those of the same rows combine linearly.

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

    __array_ufunc__ = None  # so that a NumPy number leaves `number * labels` to this class

    def __add__(self, other: "Labels") -> "Labels":
        if not isinstance(other, Labels):
            raise ValueError(f"Labels can be added only to other labels; got {other!r}.")
        if other.rows is not self.rows:
            raise ValueError(
                "Only labels of the same Rows can be added. To fit both, write Fit(first, second)."
            )
        weights = dict(self.weights)
        for labelling, weight in other.weights.items():
            weights[labelling] = weights.get(labelling, 0.0) + weight
        return Labels(self.rows, weights)

    def __radd__(self, other: "Labels | int") -> "Labels":
        return self if isinstance(other, int) and other == 0 else self + other  # type: ignore[operator]  # sum() starts at 0

    def __mul__(self, factor: float) -> "Labels":
        factor = check_weight("The weight of labels", factor)
        return Labels(
            self.rows, {labelling: factor * weight for labelling, weight in self.weights.items()}
        )

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Labels":
        if check_weight("The divisor of labels", divisor) == 0:
            raise ValueError("Labels cannot be divided by 0.")
        return self * (1 / divisor)

    def __neg__(self) -> "Labels":
        return self * -1

    def __sub__(self, other: "Labels") -> "Labels":
        return self + -other

    def __repr__(self) -> str:
        return f"Labels({self.rows.n_samples} rows)"


@dataclass(frozen=True, eq=False)
class RandomFeatures:
    """One draw of a standard Gaussian m x p matrix F. A fit that uses it sees ``X F' / sqrt(m)`` in place of X.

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


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Fit:
    """The minimiser of ``|y - Xb|^2 / n + ridge |b|^2`` over one or more batches of labelled rows.

    Parameters
    ----------
    *batches
        Results of `Rows.labelled`, or combinations of them. n is their total number of rows.
    ridge
        A number, or one for each feature, where inf hides a feature. 0 gives the minimum-norm fit.
    features
        Random features to fit in place of the problem's. The ridge must then be one number.

    Examples
    --------
    >>> real = st.Rows(100).labelled()
    >>> teacher = st.Fit(real)
    >>> st.Fit(real, st.Rows(150).labelled(teacher), ridge=0.01)
    Fit(100 + 150 rows, ridge=0.01)
    """

    batches: tuple[Labels, ...] = field(init=False)
    ridge: float | FloatArray = field(init=False)
    features: RandomFeatures | None = field(init=False)

    def __init__(
        self, *batches: Labels, ridge: ArrayLike = 0.0, features: RandomFeatures | None = None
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
        vars(self).update(batches=batches, ridge=penalty, features=features)

    def __repr__(self) -> str:
        sizes = " + ".join(str(batch.rows.n_samples) for batch in self.batches)
        ridge = "by feature" if np.ndim(self.ridge) else f"{self.ridge:g}"
        features = f", {self.features.n_features} random features" if self.features else ""
        return f"Fit({sizes} rows, ridge={ridge}{features})"


def _check_ridge(ridge: ArrayLike) -> float | FloatArray:
    values = np.array(ridge)
    if values.ndim == 0:
        return check_number("ridge", values.item())
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not (values >= 0).all():
        raise ValueError("ridge must be one number, or a number from 0 to inf for each feature.")
    values = values.astype(float)
    values.flags.writeable = False
    return values
