"""Monte Carlo risks and coefficient paths, from the sampler that is predicted to be fastest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import BoolArray, FloatArray, Seed, check_count, check_memory
from selftrain.research.settings.covariance import MAX_SIZE
from selftrain.research.settings.fits import Fits
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule
from selftrain.research.simulation.choice import choose
from selftrain.research.simulation.designs import RowSource
from selftrain.research.simulation.experiment import make_experiment
from selftrain.research.simulation.trials import run_trials


@dataclass(frozen=True, eq=False)
class SimulatedRisk:
    """Simulated risks, and summaries of them with an entry for each round or listed fit.

    Attributes
    ----------
    risks
        A row for each trial.
    error_rates
        Of the same shape: how often the sign of the prediction differs from that of ``x' coef``.
        The test rows are Gaussian, but with ``rows=matrix`` they are its rows, or a random 2,000 of
        them. An entry is NaN where the estimate or the true coefficients are 0, and so give no
        sign. A `Dataset` has no true coefficients, and gives None.
    method
        The sampler that drew them.
    has_mean
        False where the risk has no finite expectation: for a ridgeless fit whose rows or random
        features number within one of their rank, unless it can match its labels exactly, and for
        its students. There `mean` never settles, so read `median`.
    mean, median, std, standard_error
        Over the trials.
    best_round
        The entry with the least mean, or with the least median if some entry has no mean.

    Examples
    --------
    >>> result = st.simulate_risk(*st.make_case(n_rounds=3), n_trials=200, rng=0)
    >>> result.risks.shape, result.best_round
    ((200, 4), 2)
    """

    risks: FloatArray
    method: str
    has_mean: BoolArray
    error_rates: FloatArray | None = None

    @property
    def mean(self) -> FloatArray:
        return np.asarray(self.risks.mean(axis=0))

    @property
    def median(self) -> FloatArray:
        return np.asarray(np.median(self.risks, axis=0))

    @property
    def std(self) -> FloatArray:
        """The standard deviation over trials, with ddof=1. NaN for a single trial."""
        return np.asarray(self.standard_error * np.sqrt(len(self.risks)))

    @property
    def standard_error(self) -> FloatArray:
        return standard_error(self.risks)

    @property
    def best_round(self) -> int:
        return int(np.argmin(self.mean if self.has_mean.all() else self.median))


def standard_error(trials: FloatArray) -> FloatArray:
    """Of the mean over the first axis."""
    if len(trials) < 2:
        return np.full(trials.shape[1:], np.nan)
    return np.asarray(trials.std(axis=0, ddof=1) / np.sqrt(len(trials)))


def simulate_problem(
    problem: Problem,
    schedule: Schedule | Fits,
    source: RowSource,
    n_trials: int,
    rng: Seed,
    method: str,
    n_jobs: int,
    progress: bool,
) -> SimulatedRisk:
    """`simulate_risk` for a problem, whose true coefficients are known."""
    experiment = make_experiment(problem, schedule)
    plan = choose(experiment, source, method, check_count("n_trials", n_trials, high=MAX_SIZE))
    risks, error_rates = run_trials(plan, plan.sampler.scores, rng, n_jobs, progress).swapaxes(0, 1)
    return SimulatedRisk(risks, plan.sampler.name, experiment.has_mean, error_rates)


def simulate_path(
    problem: Problem,
    schedule: Schedule | Fits,
    rng: Seed = None,
    method: str = "auto",
    *,
    rows: str | ArrayLike = "gaussian",
    degrees_of_freedom: float = 5.0,
) -> FloatArray:
    """The coefficients of each round or fit in one run.

    Parameters
    ----------
    problem, schedule, rng, method, rows, degrees_of_freedom
        As in `simulate_risk`. The spiked sampler gives no coefficients.

    Returns
    -------
    ndarray
        A row of p coefficients for each round or listed fit.

    Examples
    --------
    >>> st.simulate_path(*st.make_case(n_samples=50, n_rounds=3), rng=0).shape
    (4, 100)
    """
    source = RowSource(rows, degrees_of_freedom)
    plan = choose(make_experiment(problem, schedule), source, method, 1, needs_coefficients=True)
    check_memory(
        3 * plan.sampler.n_results * problem.n_features,
        "The coefficient path",
        "Use fewer rounds or features.",
    )
    return run_trials(plan, lambda _, generator: plan.sampler.path(generator), rng, 1, False)
