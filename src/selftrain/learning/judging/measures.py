"""How close some predictions came to their labels, in the terms that labs use."""

import math
from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray, IntArray


@dataclass(frozen=True)
class Measures:
    """An undefined value is NaN. docs/report.md defines each.

    With covariates, `label_variance` and all after it are within their levels, so that the model
    gets no credit for telling one site or year from another.
    """

    mse: float
    standard_error: float  # of `mse`
    bias: float  # the mean of prediction minus label
    label_variance: float
    n_rows: int
    correlation: float
    rank_correlation: float
    slope: float  # of the labels on the predictions
    top_gain: float  # The tenth with the highest predictions has labels this far above the mean.
    bottom_gain: float  # The lowest tenth has labels this far below it.

    @property
    def rmse(self) -> float:
        return math.sqrt(self.mse)

    @property
    def rmse_standard_error(self) -> float:
        return self.standard_error / (2 * self.rmse) if self.mse else 0.0

    @property
    def sep(self) -> float:
        """The standard error of prediction: the standard deviation of the errors about the bias."""
        if self.n_rows < 2:
            return math.nan
        return math.sqrt(max(self.mse - self.bias**2, 0) * self.n_rows / (self.n_rows - 1))

    @property
    def r2(self) -> float:
        return 1 - self.mse / self.label_variance if self.label_variance else math.nan

    @property
    def rpd(self) -> float:
        """The labels' standard deviation over the RMSE."""
        is_defined = self.mse and self.label_variance
        return math.sqrt(self.label_variance / self.mse) if is_defined else math.nan


class Within:
    """Takes away the mean of some values, and whatever else the covariates explain of them."""

    def __init__(self, covariates: FloatArray) -> None:
        centred = covariates - covariates[0]
        centred -= centred.mean(axis=0)
        sizes = np.abs(centred).max(axis=0)
        self._columns = centred / np.where(sizes > 0, sizes, 1)
        squares, axes = np.linalg.eigh(self._columns.T @ self._columns)
        real = squares > 1e-12 * squares.max(initial=0)
        self._whitening, self.rank = axes[:, real] / np.sqrt(squares[real]), int(real.sum())

    def __call__(self, values: FloatArray) -> FloatArray:
        centred = values - values[0]  # So equal values give exactly 0.
        centred -= centred.mean()
        effects = self._whitening @ (centred @ self._columns @ self._whitening)
        rest = centred - self._columns @ effects
        # If the covariates explain everything, the rounding that is left must not pass for data.
        return np.asarray(rest if rest @ rest > 1e-20 * (centred @ centred) else 0 * rest)


def measure(
    labels: FloatArray, predictions: FloatArray, groups: IntArray, within: Within | None = None
) -> Measures:
    n, errors = len(labels), predictions - labels
    within = within or Within(np.zeros((n, 0)))
    labels, predictions = within(labels), within(predictions)
    # Fitting the covariates' effects takes a share of the labels' variance by chance alone.
    variance = float(np.mean(np.square(labels))) * (n - 1) / max(n - 1 - within.rank, 1)
    ordered, tenth = in_order_of(predictions, labels), math.ceil(n / 10)
    spread = predictions @ predictions
    return Measures(
        *mean_and_error(np.square(errors), groups),
        bias=float(errors.mean()),
        label_variance=variance,
        n_rows=n,
        correlation=_correlation(labels, predictions),
        rank_correlation=_correlation(centred_ranks(labels), centred_ranks(predictions)),
        slope=float(labels @ predictions / spread) if spread else math.nan,
        top_gain=float(ordered[-tenth:].mean()) if tenth > 1 else math.nan,
        bottom_gain=float(-ordered[:tenth].mean()) if tenth > 1 else math.nan,
    )


def in_order_of(predictions: FloatArray, labels: FloatArray) -> FloatArray:
    """The labels, from the lowest prediction to the highest.

    Rows that tie share their mean label, or a file that is sorted by label would seem well ranked.
    """
    _, index, counts = np.unique(predictions, return_inverse=True, return_counts=True)
    return np.repeat(np.bincount(index, labels) / counts, counts)


def _correlation(first: FloatArray, second: FloatArray) -> float:
    """Of centred values."""
    size = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / size) if size else math.nan


def centred_ranks(values: FloatArray) -> FloatArray:
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts + len(values)) / 2)[index])


def mean_and_error(values: FloatArray, groups: IntArray) -> tuple[float, float]:
    """The mean, and its standard error with groups as the independent units."""
    mean, n_groups = float(values.mean()), np.count_nonzero(np.bincount(groups))
    if n_groups < 2:
        return mean, math.nan
    deviations = np.bincount(groups, (values - mean) / len(values))
    return mean, math.hypot(*deviations.tolist()) * math.sqrt(n_groups / (n_groups - 1))
