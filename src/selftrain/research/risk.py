"""The two public ways to a risk, theory and simulation. Each hands its case to the right model."""

from collections.abc import Sequence
from typing import overload

from numpy.typing import ArrayLike

from selftrain.checks import Seed
from selftrain.research.settings.fits import Fit
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule
from selftrain.research.simulation.designs import RowSource
from selftrain.research.simulation.risk import SimulatedRisk, simulate_problem
from selftrain.research.theory.curve import FitRisks, RiskCurve
from selftrain.research.theory.risk import problem_risk


@overload
def deterministic_risk(problem: Problem, schedule: Schedule) -> RiskCurve: ...
@overload
def deterministic_risk(problem: Problem, schedule: Fit | Sequence[Fit]) -> FitRisks: ...
@overload
def deterministic_risk(
    problem: Problem, schedule: Schedule | Sequence[Fit]
) -> RiskCurve | FitRisks: ...
def deterministic_risk(
    problem: Problem, schedule: Schedule | Fit | Sequence[Fit]
) -> RiskCurve | FitRisks:
    """The risk of every round or fit, in the limit where n and p grow together.

    A schedule follows the paper's Theorem 4.2; see docs/theory.md. Fits follow docs/fixed-point.md, which
    is checked numerically and not proved. A noisy ridgeless fit with as many rows as its covariance's
    rank has infinite risk.

    Parameters
    ----------
    problem
        The true coefficients, the noise, and the covariance of the test rows.
    schedule
        A `Schedule`, or a list of fits whose covariances share their eigenvectors. Teachers need not be listed.

    Returns
    -------
    RiskCurve or FitRisks
        An entry for each round of a schedule, or for each listed fit.

    Examples
    --------
    >>> problem = st.Problem(st.Covariance.power_law(200, 1), [1] * 10 + [0] * 190, noise_std=0.5)
    >>> rows = st.Rows(100)
    >>> teacher = st.Fit(rows.labelled(), ridge=0.02)
    >>> student = st.Fit(rows.labelled(teacher), ridge=0.02)
    >>> st.deterministic_risk(problem, [teacher, student]).total.round(4)
    array([0.1404, 0.1813])
    """
    return problem_risk(problem, schedule)


def simulate_risk(
    problem: Problem,
    schedule: Schedule | Fit | Sequence[Fit],
    n_trials: int = 100,
    rng: Seed = None,
    method: str = "auto",
    *,
    rows: str | ArrayLike = "gaussian",
    degrees_of_freedom: float = 5.0,
    n_jobs: int = -1,
    progress: bool = True,
) -> SimulatedRisk:
    """Run the algorithm `n_trials` times and record the risk of each round or fit.

    Parameters
    ----------
    problem
        The true coefficients, the noise, and the covariance of the test rows.
    schedule
        A `Schedule`, or a list of fits. Teachers need not be listed.
    n_trials
        Independent runs.
    rng
        A seed or generator. A seed gives the same result for any `n_jobs`.
    method
        "spiked", "matrix-free", "triangular" or "direct". All draw from the algorithm's
        finite-sample law, and "auto" takes the one with the least predicted cost.
    rows
        "gaussian", "rademacher" or "student-t" for the entries of Z in ``X = Z Sigma^(1/2)``, or a
        matrix whose centred rows are drawn, without repeats within a batch. Give the problem
        `Covariance.from_data` of that matrix. Only Gaussian rows have fast samplers.
    degrees_of_freedom
        Of the Student-t entries, which are scaled to unit variance.
    n_jobs
        The most threads to use; -1 means all processors. `joblib.parallel_config` may name other workers.
    progress
        Whether a long run shows a progress bar in a terminal or notebook.

    Returns
    -------
    SimulatedRisk

    Examples
    --------
    >>> problem, schedule = st.make_case(n_samples=50, n_rounds=2, ridge=0.1)
    >>> st.simulate_risk(problem, st.make_chain(schedule, "same-rows"), n_trials=20, rng=0).risks.shape
    (20, 3)
    """
    source = RowSource(rows, degrees_of_freedom)
    return simulate_problem(problem, schedule, source, n_trials, rng, method, n_jobs, progress)
