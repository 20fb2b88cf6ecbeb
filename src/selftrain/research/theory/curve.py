"""The results of the theory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from selftrain.checks import FloatArray


@dataclass(frozen=True, eq=False)
class PredictedRisk:
    """The risk of the mean estimate and that of its scatter, for each round or fit."""

    systematic: FloatArray
    stochastic: FloatArray

    @property
    def total(self) -> FloatArray:
        return self.systematic + self.stochastic

    @property
    def best_round(self) -> int:
        """The first entry with the least risk."""
        return int(np.argmin(self.total))


@dataclass(frozen=True, eq=False)
class FitRisks(PredictedRisk):
    """Predicted risks, with an entry for each listed fit.

    Attributes
    ----------
    systematic, stochastic, total
        The risk of the mean estimate, that of its scatter, and their sum.
    cross
        The mean of ``(b_t - coef)' Sigma (b_u - coef)`` for each pair of fits. A mix of the fits
        whose weights a sum to 1 has risk ``a @ cross @ a``. It is NaN between a fit of infinite
        risk and another.
    error_rate
        As in `RiskCurve`.
    best_round
        The position of the fit with the least risk.

    Examples
    --------
    >>> problem = st.Problem.spiked(n_features=50, spikes=[25], signal=[1])
    >>> rows = st.Rows(100)
    >>> fits = [st.Fit(rows.labelled()), st.Fit(rows.labelled())]
    >>> st.deterministic_risk(problem, fits).cross.round(4)
    array([[1., 0.],
           [0., 1.]])
    """

    cross: FloatArray
    error_rate: FloatArray


@dataclass(frozen=True, eq=False)
class RiskCurve(PredictedRisk):
    """Predicted risk by round. Each curve has ``n_rounds + 1`` entries, from round 0 on.

    Attributes
    ----------
    systematic, stochastic
        The risk of the mean estimate, and that of its scatter.
    error_rate
        How often the sign of the prediction differs from that of ``x' coef`` on Gaussian test rows.
        It is NaN where the estimate or the true coefficients are 0, and so give no sign.
    effective_ridge, effective_noise
        The paper's tau and D^2.
    eigenvalues
        The test variance of each column of `survival`: the leading directions, then the bulk once.

    Examples
    --------
    >>> curve = st.deterministic_risk(*st.make_case(n_rounds=3))
    >>> curve.total.round(2), curve.best_round
    (array([1.08, 0.7 , 0.62, 0.72]), 2)
    """

    effective_ridge: FloatArray
    effective_noise: FloatArray
    eigenvalues: FloatArray
    error_rate: FloatArray
    _survival: Callable[[], FloatArray] = field(repr=False)  # rounds x p, so made only on request

    @cached_property
    def survival(self) -> FloatArray:
        """Share of each direction's signal in the mean estimate, shape (n_rounds + 1, directions).

        With equal rounds and no real labels mixed in, it is ``(s / (s + tau)) ** (round + 1)``.
        """
        return self._survival()

    @property
    def suppression(self) -> FloatArray:
        """Share of each direction that the rounds have removed: ``1 - survival``."""
        return 1 - self.survival
