"""The data-generating model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, check_floats, check_memory, check_number
from selftrain.research.settings.covariance import Covariance


@dataclass(frozen=True, eq=False, init=False)
class Problem:
    """``y = x' coef + noise``, where x has mean zero and the given covariance.

    The risk of an estimate b is ``(b - coef)' Sigma (b - coef)``.

    Parameters
    ----------
    covariance
        Sigma, the covariance of the test rows.
    coef
        All p true coefficients.
    noise_std
        The standard deviation of the noise on real labels.
    leading_coef
        The first coefficients, where the rest are 0. It is read only if `coef` is not given.

    Examples
    --------
    >>> from dataclasses import replace
    >>> problem = st.Problem(st.Covariance.diagonal([4, 1]), coef=[1, 0])
    >>> replace(problem, noise_std=2).noise_std
    2.0
    """

    covariance: Covariance
    leading_coef: FloatArray
    noise_std: float

    def __init__(
        self,
        covariance: Covariance,
        coef: ArrayLike | None = None,
        noise_std: float = 1.0,
        *,
        leading_coef: ArrayLike | None = None,
    ) -> None:
        if not isinstance(covariance, Covariance):
            raise ValueError("covariance must be a Covariance. Wrap a matrix in Covariance.dense.")
        values = check_floats("coef", leading_coef if coef is None else coef, 1)
        if len(values) > covariance.n_features or (
            coef is not None and len(values) < covariance.n_features
        ):
            raise ValueError(
                f"coef has {len(values)} entries, "
                f"but covariance has {covariance.n_features} features."
            )
        vars(self).update(
            covariance=covariance,
            leading_coef=values,
            noise_std=check_number("noise_std", noise_std),
        )

    @classmethod
    def spiked(
        cls,
        n_features: int,
        spikes: ArrayLike,
        signal: ArrayLike,
        noise_std: float = 1.0,
        bulk_signal: float = 0.0,
    ) -> Self:
        """A spiked problem that allocates nothing of size `n_features`.

        Parameters
        ----------
        n_features, spikes
            As in `Covariance.spiked`.
        signal
            The coefficient on each spike.
        noise_std
            The standard deviation of the noise on real labels.
        bulk_signal
            The norm of the other coefficients.

        Returns
        -------
        Problem

        Examples
        --------
        >>> st.Problem.spiked(3, spikes=[25], signal=[2], bulk_signal=1).coef
        array([2., 1., 0.])
        """
        covariance = Covariance.spiked(n_features, spikes)
        coef = check_floats("signal", signal, 1)
        if len(coef) != len(covariance.leading):
            raise ValueError(
                f"signal has {len(coef)} entries and spikes has {len(covariance.leading)}. "
                "Give one each."
            )
        if check_number("bulk_signal", bulk_signal) > 0:
            if len(coef) == covariance.n_features:
                raise ValueError("bulk_signal must be 0 when every feature is a spike.")
            coef = np.append(coef, bulk_signal)
        return cls(covariance, noise_std=noise_std, leading_coef=coef)

    @property
    def n_features(self) -> int:
        return self.covariance.n_features

    @cached_property
    def coef(self) -> FloatArray:
        """All p true coefficients."""
        check_memory(self.n_features, "A list of all coefficients", "Use fewer features.")
        return np.concatenate(
            [self.leading_coef, np.zeros(self.n_features - len(self.leading_coef))]
        )

    def risk(self, estimates: ArrayLike) -> FloatArray:
        """The risk of one coefficient vector, or of each row of a path.

        Parameters
        ----------
        estimates
            An array whose last axis has p coefficients.

        Returns
        -------
        ndarray
            Of that shape, less its last axis.

        Examples
        --------
        >>> st.Problem(st.Covariance.diagonal([4, 1]), coef=[1, 0]).risk([[0, 0], [1, 3]])
        array([4., 9.])
        """
        values = np.asarray(estimates, dtype=float)
        if values.shape[-1:] != (self.n_features,):
            raise ValueError(
                f"estimates must end in an axis of {self.n_features}; got shape {values.shape}."
            )
        return self.covariance.squared_norm(values - self.coef)

    def training_covariance(self, given: Covariance | None) -> Covariance:
        """The covariance of some training rows, where None means the problem's own."""
        if given and given.n_features != self.n_features:
            raise ValueError(
                f"The training covariance has {given.n_features} features, "
                f"but the problem has {self.n_features}."
            )
        return given or self.covariance


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a Problem; got {type(problem).__name__}.")
