"""The best settings of a schedule, according to the theory."""

from dataclasses import dataclass, replace

import numpy as np

from selftrain.checks import FloatArray, check_count, check_number
from selftrain.research.data.dataset import Dataset
from selftrain.research.data.smoother import UnsettledError
from selftrain.research.data.theory import DataRisk, population_risk
from selftrain.research.overflow import OutOfRangeError
from selftrain.research.risk import warn_of_caution
from selftrain.research.settings.covariance import Covariance, check_size
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule, check_weight
from selftrain.research.studies.search import ROUNDING, least_on_any_curve
from selftrain.research.theory.curve import RiskCurve
from selftrain.research.theory.recursion import schedule_risk

# On real rows a search stops when it could gain only this share of the risk. A smaller share costs
# more evaluations, and is far below the error of that theory.
_DATA_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Tuned:
    """The best schedule found.

    Attributes
    ----------
    schedule, curve
        That schedule, and its predicted risk.
    round, risk
        The round at which to stop, and the risk there.
    ridge
        Round 0's ridge.

    Examples
    --------
    >>> tuned = st.best_ridge_and_round(*st.make_case(spikes=1000))
    >>> tuned.risk == tuned.curve.total[tuned.round]
    np.True_
    """

    schedule: Schedule
    curve: RiskCurve | DataRisk
    round: int

    @property
    def risk(self) -> float:
        return float(self.curve.total[self.round])

    @property
    def ridge(self) -> float:
        return float(np.ravel(self.schedule.ridge)[0])


def best_ridge(problem: Problem | Dataset, n_samples: int) -> Tuned:
    """The best ridge with no self-training.

    Parameters
    ----------
    problem
        The problem to fit, or a `Dataset`.
    n_samples
        The number of labelled rows.

    Returns
    -------
    Tuned
        The best schedule, with its risk and the round at which to stop.

    Examples
    --------
    >>> problem = st.Problem.spiked(300, spikes=[1], signal=[2], noise_std=0.5)
    >>> round(st.best_ridge(problem, 100).ridge, 4)
    0.1875
    """
    return best_ridge_and_round(problem, Schedule(0, n_samples))


def best_ridge_and_round(
    problem: Problem | Dataset, schedule: Schedule, *, student_ridge: float | None = None
) -> Tuned:
    """The best ridge and stopping round of `schedule`.

    Parameters
    ----------
    problem, schedule
        The case to tune, which may be a `Dataset`. The schedule's own ridge is replaced.
    student_ridge
        Fixes the ridge of the rounds after round 0. By default every round takes the tuned one.

    Returns
    -------
    Tuned
        The best schedule, with its risk and the round at which to stop.

    Examples
    --------
    >>> tuned = st.best_ridge_and_round(*st.make_case(spikes=1000, noise_std=3))
    >>> round(tuned.ridge, 2), round(tuned.risk, 4)
    (0.77, 0.124)
    """
    _check_schedule(schedule)
    students: list[float] = []
    if student_ridge is not None:
        students = [check_number("student_ridge", student_ridge)] * schedule.n_rounds

    def with_ridge(ridge: float) -> Schedule:
        return replace(schedule, ridge=(ridge, *students) if students else ridge)

    def risks(ridge: float) -> FloatArray:
        try:
            return _curve(problem, with_ridge(ridge)).total
        except UnsettledError:
            return np.full(schedule.n_rounds + 1, np.inf)

    if isinstance(problem, Dataset):
        grid = _data_ridge_grid(problem, schedule)
    else:
        grid = ridge_grid({(step.covariance, step.n_samples) for step in schedule.rounds(problem)})
    best = with_ridge(least_on_any_curve(risks, grid, tolerance=_tolerance(problem)))
    curve = _curve(problem, best)
    warn_of_caution(curve)
    return Tuned(best, curve, curve.best_round)


def ridge_grid(batches: set[tuple[Covariance, int]]) -> FloatArray:
    """Zero, and ridges from one too small to matter here to one that leaves nothing of a fit."""
    lows, highs = [], []
    for covariance, n_samples in batches:
        variances, _ = covariance.distinct_eigenvalues()
        variances = variances[variances > 0] if variances.any() else np.ones(1)
        lows.append(1e-6 * variances.min() * min(1, covariance.n_features / n_samples))
        highs.append(1e4 * variances.max() * max(1, covariance.n_features / n_samples))
    low, high = np.log10(np.clip([min(lows), max(highs)], 1e-280, 1e149))
    return np.append(0, np.logspace(low, high, 1 + int(3 * (high - low))))


def _data_ridge_grid(data: Dataset, schedule: Schedule) -> FloatArray:
    """As `ridge_grid`, but with fewer points, because each takes far longer on real rows."""
    population = data.population
    variances = population.features.strengths / population.n_rows
    most_rows = max(draw.n_samples for draw in population.draws(schedule))
    weakest_fitted = variances[min(most_rows, len(variances) - 1)]
    low, high = np.log10([1e-3 * weakest_fitted, 1e3 * variances.sum()])
    return np.append(0, np.logspace(low, high, 1 + int(1.5 * (high - low))))


def best_real_weight(
    problem: Problem | Dataset, schedule: Schedule, *, bounds: tuple[float, float] = (0.0, 1.0)
) -> Tuned:
    """The one `real_weight`, for all rounds, with the least risk in the last round of `schedule`.

    Parameters
    ----------
    problem, schedule
        The case to tune, which may be a `Dataset`.
    bounds
        The least and greatest weight to consider. Weights outside 0 to 1 can undo the bias of a
        ridge.

    Returns
    -------
    Tuned
        The best schedule, with its risk and the round at which to stop.

    Examples
    --------
    >>> case = st.make_case(covariance="identity", n_samples=300, n_features=100, label_noise_std=1)
    >>> round(st.best_real_weight(*case).schedule.real_weight, 3)
    0.618
    """
    _check_schedule(schedule)
    ends = [check_weight("bounds", end) for end in bounds] if np.shape(bounds) == (2,) else []
    if not ends or ends[0] >= ends[1]:
        raise ValueError(
            f"bounds must be a least and a greater weight, such as (-1, 2); got {bounds!r}."
        )

    def last_risk(weight: float) -> FloatArray:
        try:
            return _curve(problem, replace(schedule, real_weight=weight)).total[-1:]
        except OutOfRangeError:
            return np.array([np.inf])

    # However wide the bounds, the weights that long runs can bear lie near 0 to 2.
    n_steps = 5 if isinstance(problem, Dataset) else 20
    bearable = np.clip(np.linspace(0, 2, 2 * n_steps + 1), *bounds)
    grid = np.union1d(np.linspace(*bounds, n_steps + 1), bearable).round(12)
    weight = least_on_any_curve(last_risk, grid, tolerance=_tolerance(problem))
    tuned = _at_last_round(problem, replace(schedule, real_weight=weight))
    warn_of_caution(tuned.curve)
    return tuned


def best_budget_split(
    problem: Problem,
    n_labelled: int,
    n_unlabelled: int,
    *,
    ridge: float = 0.0,
    max_rounds: int = 200,
) -> Tuned:
    """The best way to share at most `n_unlabelled` rows equally among rounds, or to use none.

    Spending less than the budget can be best, as a ridgeless batch of p rows removes no noise.

    Parameters
    ----------
    problem
        The problem to fit.
    n_labelled, n_unlabelled
        The rows of round 0, and the budget for all later rounds.
    ridge
        The ridge of every round.
    max_rounds
        The most rounds to consider.

    Returns
    -------
    Tuned
        The best schedule, with its risk and the round at which to stop.

    Examples
    --------
    >>> problem = st.Problem.spiked(100, spikes=[25], signal=[1])
    >>> st.best_budget_split(problem, 50, 300).schedule.n_samples
    (50, 72, 72, 72, 72)
    """
    if isinstance(problem, Dataset):
        raise ValueError(
            "best_budget_split needs a Problem: the rounds of a Dataset all draw from the same "
            "rows, so they spend no budget. Use sweep to compare its n_samples and n_rounds."
        )
    n_labelled = check_size("n_labelled", n_labelled)
    budget = check_count("n_unlabelled", n_unlabelled, low=0, high=2**53)
    limit = min(check_count("max_rounds", max_rounds), budget)

    def in_batches(size: int, n_rounds: int) -> Schedule:
        return Schedule(n_rounds, [n_labelled] + [size] * n_rounds, ridge)

    def risks(size: float) -> FloatArray:
        n_rounds = min(budget // int(size), limit)
        affordable = schedule_risk(problem, in_batches(int(size), n_rounds)).total
        return np.pad(affordable, (0, limit + 1 - len(affordable)), constant_values=np.inf)

    if not budget:
        return _at_last_round(problem, in_batches(1, 0))
    whole_budget = [budget // n_rounds for n_rounds in range(1, limit + 1)]
    grid = np.union1d(whole_budget, np.geomspace(1, budget, 60).round())
    size = least_on_any_curve(risks, grid, whole=True)
    return _at_last_round(problem, in_batches(int(size), int(risks(size).argmin())))


def _curve(problem: Problem | Dataset, schedule: Schedule) -> RiskCurve | DataRisk:
    if isinstance(problem, Dataset):
        return population_risk(problem.population, schedule)
    return schedule_risk(problem, schedule)


def _tolerance(problem: Problem | Dataset) -> float:
    return _DATA_TOLERANCE if isinstance(problem, Dataset) else ROUNDING


def _at_last_round(problem: Problem | Dataset, schedule: Schedule) -> Tuned:
    return Tuned(schedule, _curve(problem, schedule), schedule.n_rounds)


def _check_schedule(schedule: object) -> None:
    if not isinstance(schedule, Schedule):
        raise ValueError(
            "schedule must be a Schedule. For a list of fits, use best_ridge_of_fit or best_mix."
        )
