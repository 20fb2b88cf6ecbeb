"""The two public ways to a risk, theory and simulation. Each hands its case to the right model."""

import warnings
from typing import TypeAlias, overload

from numpy.typing import ArrayLike

from selftrain.checks import Seed, check_choice, check_count
from selftrain.research.data.dataset import Dataset
from selftrain.research.data.population import population_of_rows
from selftrain.research.data.resampling import resample
from selftrain.research.data.theory import DataRisk, population_risk
from selftrain.research.settings.covariance import MAX_SIZE
from selftrain.research.settings.fits import Fits
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule
from selftrain.research.simulation.designs import ENTRIES, RowSource
from selftrain.research.simulation.risk import SimulatedRisk, simulate_problem
from selftrain.research.theory.curve import FitRisks, PredictedRisk, RiskCurve
from selftrain.research.theory.risk import problem_risk

RowKind: TypeAlias = str | ArrayLike  # The law of the entries, or a matrix of rows to draw from.


@overload
def deterministic_risk(problem: Dataset, schedule: Schedule) -> DataRisk: ...
@overload
def deterministic_risk(problem: Problem, schedule: Schedule) -> RiskCurve: ...
@overload
def deterministic_risk(problem: Problem, schedule: Fits) -> FitRisks: ...
@overload
def deterministic_risk(
    problem: Problem | Dataset, schedule: Schedule | Fits, *, rows: RowKind = ...
) -> RiskCurve | FitRisks | DataRisk: ...
def deterministic_risk(
    problem: Problem | Dataset,
    schedule: Schedule | Fits,
    *,
    rows: RowKind = "gaussian",
) -> RiskCurve | FitRisks | DataRisk:
    """The predicted risk of every round or fit, in the limit where the sizes grow together.

    For a `Problem` with Gaussian rows, a schedule follows the paper's Theorem 4.2 (docs/theory.md),
    and fits follow docs/fixed-point.md. Real rows, given as a `Dataset` or as `rows`, follow
    docs/real-data.md. The last two are checked numerically and not proved. A noisy ridgeless fit
    with as many rows as their rank has infinite risk.

    Parameters
    ----------
    problem
        A `Problem`, whose true coefficients are known, or a `Dataset` of real rows and labels.
    schedule
        A `Schedule`, or a list of fits and sums of fits whose covariances share their
        eigenvectors. Teachers need not be listed. Real rows take only a `Schedule`, without hard
        labels.
    rows
        As in `simulate_risk`. With a matrix, this is the theory of drawing its centred rows and
        labelling them by the problem. Rows with independent entries all share the Gaussian theory.

    Returns
    -------
    RiskCurve, FitRisks or DataRisk
        An entry for each round of a schedule, or for each listed fit. Real rows give a `DataRisk`.

    Warns
    -----
    UserWarning
        If the theory of real rows may be more than about 8% off. `DataRisk.caution` has the text.

    Examples
    --------
    >>> problem = st.Problem(st.Covariance.power_law(200, 1), [1] * 10 + [0] * 190, noise_std=0.5)
    >>> rows = st.Rows(100)
    >>> teacher = st.Fit(rows.labelled(), ridge=0.02)
    >>> student = st.Fit(rows.labelled(teacher), ridge=0.02)
    >>> st.deterministic_risk(problem, [teacher, student]).total.round(4)
    array([0.1404, 0.1813])
    """
    curve = predict_risk(problem, schedule, rows)
    warn_of_caution(curve)
    return curve


def predict_risk(
    problem: Problem | Dataset,
    schedule: Schedule | Fits,
    rows: RowKind = "gaussian",
) -> RiskCurve | FitRisks | DataRisk:
    """`deterministic_risk` without its warning, for callers that try many settings."""
    if isinstance(problem, Dataset):
        _check_own_rows(rows)
        return population_risk(problem.population, schedule)
    _check_problem(problem)
    if not isinstance(rows, str):
        return population_risk(population_of_rows(problem, rows), schedule)
    check_choice("rows", rows, ENTRIES)
    return problem_risk(problem, schedule)


def warn_of_caution(curve: PredictedRisk) -> None:
    """Call this from a public function, so that the warning points at the user's line."""
    if isinstance(curve, DataRisk) and curve.caution:
        warnings.warn(curve.caution, UserWarning, stacklevel=3)


def simulate_risk(
    problem: Problem | Dataset,
    schedule: Schedule | Fits,
    n_trials: int = 100,
    rng: Seed = None,
    method: str = "auto",
    *,
    rows: RowKind = "gaussian",
    degrees_of_freedom: float = 5.0,
    n_jobs: int = -1,
    progress: bool = True,
) -> SimulatedRisk:
    """Run the algorithm `n_trials` times and record the risk of each round or fit.

    Parameters
    ----------
    problem
        A `Problem`, whose true coefficients are known, or a `Dataset`, whose rows are resampled.
    schedule
        A `Schedule`, or a list of fits and sums of fits. Teachers need not be listed. A `Dataset`
        takes only a `Schedule`, without hard labels.
    n_trials
        Independent runs.
    rng
        A seed or generator. A seed gives the same result for any `n_jobs`.
    method
        "spiked", "matrix-free", "triangular" or "direct". All draw from the algorithm's
        finite-sample law, and "auto" takes the one with the least predicted cost. A `Dataset` has
        only "direct".
    rows
        "gaussian", "rademacher" or "student-t" for the entries of Z in ``X = Z Sigma^(1/2)``, or a
        matrix whose centred rows are drawn, without repeats within a batch. Give the problem
        `Covariance.from_data` of that matrix. Only Gaussian rows have fast samplers.
    degrees_of_freedom
        Those of the Student-t entries, which are scaled to unit variance.
    n_jobs
        The most threads to use; -1 means all processors. `joblib.parallel_config` may name other
        workers.
    progress
        Whether a long run shows a progress bar in a terminal or notebook.

    Returns
    -------
    SimulatedRisk
        The risk in each trial, with its mean and standard error for each round or fit.

    Examples
    --------
    >>> problem, schedule = st.make_case(n_samples=50, n_rounds=2, ridge=0.1)
    >>> fits = st.make_chain(schedule, "same-rows")
    >>> st.simulate_risk(problem, fits, n_trials=20, rng=0).risks.shape
    (20, 3)
    """
    if isinstance(problem, Dataset):
        _check_own_rows(rows)
        check_choice("For a Dataset, method", method, ("auto", "direct"))
        n_trials = check_count("n_trials", n_trials, high=MAX_SIZE)
        return resample(problem.population, schedule, n_trials, rng, n_jobs, progress)
    _check_problem(problem)
    source = RowSource(rows, degrees_of_freedom)
    return simulate_problem(problem, schedule, source, n_trials, rng, method, n_jobs, progress)


def _check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a Problem or a Dataset; got {type(problem).__name__}.")


def _check_own_rows(rows: RowKind) -> None:
    if not isinstance(rows, str) or rows != "gaussian":
        raise ValueError("A Dataset has rows of its own. Leave rows out.")
