"""The predicted test error of each round on real rows. docs/real-data.md has the derivation."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, check_memory
from selftrain.parallel import stop_if_interrupted
from selftrain.research.data.population import MAX_ROWS, Draw, Population
from selftrain.research.data.row_ridges import solve_row_ridges
from selftrain.research.overflow import refusing_overflow
from selftrain.research.theory.curve import PredictedRisk

# Above this estimate of what the theory neglects, a result carries a caution. A lower limit would
# miss fewer errors of 8% and raise more false alarms; benchmarks/real_data.py counts both.
_MOST_NEGLECTED = 0.07
# Above this rank, the large products of a well-conditioned round are taken in single precision.
# That halves their time, and leaves the stochastic part with six correct digits.
_SINGLE_PRECISION_RANK = 300
# Columns in a panel of a symmetric product. Narrower panels skip more of its mirrored half, and
# wider ones multiply more efficiently.
_PANEL = 192
# Labels count as exactly linear in the rows if their residual is below this share of their norm.
_EXACT_FIT = 1e-9


@dataclass(frozen=True, eq=False)
class DataRisk(PredictedRisk):
    """Predicted risk on real rows, with an entry for each round.

    Attributes
    ----------
    systematic, stochastic, total
        The test error of the mean prediction, the variance of the prediction over the draws of
        rows, and their sum. For a `Dataset`, the first includes the noise in the test labels.
    best_round
        The first round with the least risk.
    caution
        None, or a few sentences on why the theory may be more than about 8% from resampling for
        these rows and this schedule.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(400, 20))
    >>> data = st.Dataset(X[:300], X[:300, 0], X[300:], X[300:, 0])
    >>> curve = st.deterministic_risk(data, st.Schedule(1, n_samples=100, ridge=0.1))
    >>> curve.total.round(3), curve.caution
    (array([0.016, 0.055]), None)
    """

    caution: str | None = None


class _Estimate(NamedTuple):
    """The mean and the covariance of a fit over the draws, in the modes of its round."""

    mean: FloatArray
    covariance: FloatArray


class _Risks(NamedTuple):
    systematic: float
    stochastic: float
    relative_error: float  # What the theory neglects, as a share of the stochastic part.


class _Round:
    """What a round of one size and ridge does to the mean and covariance of its teacher."""

    def __init__(self, population: Population, n_samples: int, ridge: float) -> None:
        self._population = population
        self._smoother, self._moments = solve_row_ridges(population, n_samples, ridge)
        self._modes = modes = self._smoother.modes
        self._lost = 1 / modes.precisions  # The share of a mode that the fit shrinks away.
        self._kept = np.einsum("ij,ij->j", modes.rows, modes.rows)
        self._both_lost = np.outer(self._lost, self._lost)
        self._both_kept = np.outer(self._kept, self._kept)
        self._gains = self._moments.gain_variance / self._smoother.slack**2

        is_single = modes.is_well_conditioned and len(self._kept) > _SINGLE_PRECISION_RANK
        self._unit_rows, self._size = _normalised(modes.rows, np.float32 if is_single else float)
        self._test_rows = population.features.test_rows @ modes.axes * np.sqrt(self._lost)
        self._test_metric = self._test_rows.T @ self._test_rows / len(self._test_rows)
        self._influence = self._by_row(self._test_metric)

        # The theory treats each row's novelty as the same in every draw. This is the variance of
        # a drawn row's gain that it thereby neglects, relative to the square of that gain.
        gain_variance = self._moments.gain_variance
        self._unsteadiness = (1 + gain_variance) ** 2 * self._smoother.closeness(gain_variance)

    def adopt(self, teacher: _Estimate, previous: "_Round") -> _Estimate:
        """Express in this round's modes a teacher that is given in those of `previous`."""
        change = self._modes.axes.T @ previous._modes.axes
        change *= np.sqrt(np.outer(self._modes.precisions, previous._lost))
        return _Estimate(change @ teacher.mean, change @ teacher.covariance @ change.T)

    def fit(self, teacher: _Estimate, draw: Draw, old_error: float) -> tuple[_Estimate, _Risks]:
        """The student and its risks. `old_error` is the relative error of the teacher's scatter."""
        population, moments, rows = self._population, self._moments, self._modes.rows
        row_ridges, weight = self._smoother.row_ridges, draw.real_weight
        real_labels = weight * population.mean_labels / np.sqrt(row_ridges)
        from_real = rows.T @ real_labels
        taught = (1 - weight) * teacher.mean
        covariance = (1 - weight) ** 2 * teacher.covariance

        # Drawing some of the rows acts like noise in the label of each, which grows with its
        # residual. That noise reaches the other rows' residuals, and so feeds on itself.
        residuals = real_labels + rows @ (self._lost * taught - from_real)
        squared_residuals = residuals**2 + self._by_row(covariance * self._both_lost)
        label_noise = (
            draw.noise_std**2 * moments.noise_share
            + weight**2 * population.label_variances * moments.copies_share
        )
        direct = self._gains * squared_residuals + label_noise / row_ridges
        variances = np.maximum(self._smoother.with_feedback(direct, self._gains, rtol=1e-8), 0)

        covariance *= self._both_kept
        covariance += self._scatter(variances)
        student = _Estimate(from_real + self._kept * taught, covariance)

        test_errors = self._test_rows @ student.mean - population.test_labels
        stochastic = max(float(np.vdot(self._test_metric, covariance)), 0.0)
        relative_error = old_error
        added = variances * self._influence  # Each row's new part of the stochastic risk.
        if stochastic and added.any():
            amplification = variances.sum() / direct.sum()
            new_error = amplification * np.average(self._unsteadiness, weights=added)
            relative_error += (new_error - old_error) * min(added.sum() / stochastic, 1)
        return student, _Risks(float(np.mean(test_errors**2)), stochastic, relative_error)

    def _by_row(self, matrix: FloatArray) -> FloatArray:
        """The diagonal of ``rows @ matrix @ rows.T``, for a positive semi-definite matrix."""
        rows, largest = self._unit_rows, matrix.diagonal().max()
        if largest <= 0:
            return np.zeros(len(rows))
        unit_matrix = np.divide(matrix, largest, out=np.empty(matrix.shape, rows.dtype))
        diagonal = np.zeros(len(rows))
        for start in range(0, len(matrix), _PANEL):
            # By symmetry, the entries above a panel can stand in for those to the left of it.
            end = start + _PANEL
            unit_matrix[:start, start:end] *= 2
            products = rows[:, :end] @ unit_matrix[:end, start:end]
            diagonal += np.einsum("ij,ij->i", products, rows[:, start:end])
        return np.asarray(np.maximum(diagonal, 0) * (largest * self._size**2))

    def _scatter(self, variances: FloatArray) -> FloatArray:
        """``rows.T @ diag(variances) @ rows``."""
        stds, largest = _normalised(np.sqrt(variances), self._unit_rows.dtype)
        rows = self._unit_rows * stds[:, None]
        return np.asarray(np.multiply(rows.T @ rows, (largest * self._size) ** 2, dtype=float))


def _normalised(values: FloatArray, dtype: np.typing.DTypeLike) -> tuple[FloatArray, float]:
    """The values over their largest, so that single precision can hold them, and that largest."""
    largest = float(np.abs(values).max()) or 1.0
    return (values / largest).astype(dtype), largest


@refusing_overflow()
def population_risk(population: Population, schedule: object) -> DataRisk:
    draws = population.draws(schedule)
    n_rows, rank = population.features.rows.shape
    n_floats = 10 * n_rows * rank + 4 * min(n_rows, MAX_ROWS) ** 2
    check_memory(n_floats, f"The theory of {n_rows:,} rows", "Use fewer rows.")

    estimate, previous = _Estimate(np.zeros(rank), np.zeros((rank, rank))), None
    results: list[_Risks] = []
    for (n_samples, ridge), alike in groupby(draws, lambda draw: (draw.n_samples, draw.ridge)):
        current = _Round(population, n_samples, ridge)
        if previous is not None:
            estimate = current.adopt(estimate, previous)
        for draw in alike:
            stop_if_interrupted()
            old_error = results[-1].relative_error if results else 0.0
            estimate, risks = current.fit(estimate, draw, old_error)
            results.append(risks)
        previous = current

    systematic, stochastic, errors = np.array(results).T
    infinite = _infinite_rounds(population, draws)
    if infinite.any():
        caution = (
            f"Round {infinite.argmax()} fits as many rows as their rank, {rank}, with no ridge. "
            "The theory's risk is infinite there, and resampling settles very slowly. Use some "
            "ridge, or another n_samples."
        )
        return DataRisk(systematic, np.where(infinite, np.inf, stochastic), caution)
    # A risk that is only rounding error beside the labels deserves no caution.
    negligible = _EXACT_FIT * np.mean(population.test_labels**2)
    doubtful = errors * stochastic > _MOST_NEGLECTED * (systematic + stochastic) + negligible
    return DataRisk(systematic, stochastic, _caution(doubtful))


def _caution(doubtful: BoolArray) -> str | None:
    if not doubtful.any():
        return None
    return (
        f"The theory may be off by more than 8% from round {doubtful.argmax()} on, and is then "
        "usually too low. It needs each row to be explained by many others, but here a few rows "
        "decide the fit: they are nearly alike, have rare features, or number nearly as many as "
        "their rank. Compare it with resampling, or use more ridge."
    )


def _infinite_rounds(population: Population, draws: list[Draw]) -> BoolArray:
    """A ridgeless fit of noisy labels to as many rows as their rank, and its students."""
    rows = population.features.rows
    n_distinct, rank = rows.shape
    has_threshold = rank < n_distinct == population.n_rows
    is_square = [has_threshold and (draw.n_samples, draw.ridge) == (rank, 0) for draw in draws]
    infinite = np.full(len(draws), False)
    if not any(is_square):
        return infinite
    labels = population.mean_labels
    residual = labels - rows @ np.linalg.lstsq(rows, labels)[0]
    has_misfit = np.linalg.norm(residual) > _EXACT_FIT * np.linalg.norm(labels)
    for index, draw in enumerate(draws):
        is_noisy = draw.noise_std > 0 or (has_misfit and draw.real_weight != 0)
        inherits = draw.real_weight != 1 and infinite[index - 1]
        infinite[index] = (is_square[index] and is_noisy) or inherits
    return infinite
