"""Theory and simulation over a grid of settings."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from functools import partial
from inspect import signature
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from selftrain.checks import Seed, check_choice, check_count
from selftrain.parallel import WorkerDiedError, run_tasks
from selftrain.research.data.dataset import Dataset
from selftrain.research.data.population import spell_out
from selftrain.research.data.theory import DataRisk
from selftrain.research.risk import predict_risk, simulate_risk
from selftrain.research.settings.fits import Fit, Fits, FitSum
from selftrain.research.settings.graph import build_graph
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule
from selftrain.research.simulation.choice import METHODS
from selftrain.research.simulation.designs import ENTRIES
from selftrain.research.studies.cases import Build, make_case
from selftrain.research.studies.checkpoint import Checkpoint
from selftrain.research.studies.columns import (
    ERROR_RATE_COLUMNS,
    Columns,
    error_rate_columns,
    has_hard_labels,
    risk_columns,
    theory_columns,
)
from selftrain.research.studies.fingerprint import fingerprint
from selftrain.research.theory.curve import PredictedRisk

if TYPE_CHECKING:
    from pandas import DataFrame

# A larger grid is more likely a mistake than a plan, and its table alone would be huge.
MAX_POINTS = 1_000_000
_SIMULATION_OPTIONS = ("n_trials", "method", "rows", "degrees_of_freedom")


class Job(NamedTuple):
    """One point of a sweep. Its fields are hashed to name the point, so they must not change."""

    problem: Problem | Dataset
    schedule: Schedule | Fits
    options: dict[str, Any]  # These go to simulate_risk.

    @property
    def has_real_rows(self) -> bool:
        rows = self.options.get("rows", "gaussian")
        return isinstance(self.problem, Dataset) or not isinstance(rows, str)


def sweep(
    grid: Mapping[str, Any],
    *,
    build: Build = make_case,
    n_trials: int = 100,
    rng: Seed = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    n_jobs: int = -1,
    progress: bool = True,
    error_rates: bool = False,
) -> "DataFrame":
    """Theory and simulation for each combination of the values in `grid`.

    Parameters
    ----------
    grid
        Lists of values, or single values, for the arguments of `build`. "n_trials", "method",
        "rows" and "degrees_of_freedom" go to `simulate_risk` instead. With the default `build`,
        "data" takes a `Dataset`.
    build
        Makes a point's problem or data set, and its schedule or list of fits. It is called twice
        for a point, so seed any randomness.
    n_trials
        0 gives theory alone.
    rng
        Each point's seed comes from this and from the point's own content. Its result does not
        depend on the workers, nor on what else is in the grid.
    checkpoint
        A folder that keeps each finished point. Points found there are not run again, unless they
        are damaged.
    n_jobs
        The most workers to use; -1 means all. They are threads, unless `joblib.parallel_config`
        names a back end.
    progress
        Whether to show a progress bar in a terminal or notebook.
    error_rates
        Whether to add the error rates of the predicted signs. They are always added if some point
        has hard labels.

    Returns
    -------
    DataFrame
        A row for each round of each point, or for each position in its list of fits. The grid's
        columns are followed by round, theory, systematic, stochastic, simulated, standard_error and
        sampler. Error rates add theory_error_rate, simulated_error_rate and
        error_rate_standard_error. If some risks have no mean (see `SimulatedRisk`), the column
        median is filled for those: read it in place of simulated. If the theory of some real rows
        is in doubt, the column caution says why, and there is a warning.

    Examples
    --------
    >>> grid = {"chain": ["fresh", "same-rows"], "ridge": 0.1, "n_rounds": 1}
    >>> table = st.sweep(grid, n_trials=0)
    >>> table[["chain", "round"]].to_numpy().tolist()
    [['fresh', 0], ['fresh', 1], ['same-rows', 0], ['same-rows', 1]]
    """
    planned = Sweep(grid, build, n_trials, rng, error_rates)
    table = planned.run(None if checkpoint is None else Checkpoint(checkpoint), n_jobs, progress)
    if "caution" in table:
        warnings.warn(
            "The theory may be well off at some points. The column caution says where and why.",
            UserWarning,
            stacklevel=2,
        )
    return table


class Sweep:
    """The points of a grid, and the key that names and seeds each."""

    def __init__(
        self, grid: Mapping[str, Any], build: Build, n_trials: int, rng: Seed, error_rates: bool
    ) -> None:
        seed = int(rng.integers(2**63)) if isinstance(rng, np.random.Generator) else rng
        if isinstance(seed, np.random.SeedSequence):
            seed = int(seed.generate_state(1, np.uint64)[0])
        elif seed is not None:
            seed = check_count("rng", seed, low=0)
        self._is_seeded, self._error_rates = seed is not None, error_rates
        self._points = _points(grid, build)
        self.keys: list[str] = []
        self._jobs: dict[str, Callable[[], Job]] = {}
        self._with_real_rows: set[str] = set()
        for point in self._points:
            # Each job is built and let go, so that bad settings fail before any work is done.
            job = _job(point, build, n_trials)
            key = _key(seed, job)
            self.keys.append(key)
            self._jobs[key] = partial(_job, point, build, n_trials)
            self._error_rates |= has_hard_labels(job.schedule)
            if job.has_real_rows:
                self._with_real_rows.add(key)

    def run(self, checkpoint: Checkpoint | None, n_jobs: int, progress: bool) -> "DataFrame":
        done: dict[str, Columns] = {}
        tasks: dict[str, Callable[[], Columns]] = {}
        for key, job in self._jobs.items():
            stored = checkpoint.load(key) if checkpoint else None
            if not stored or (self._error_rates and ERROR_RATE_COLUMNS[0] not in stored):
                seed = int(key, 16) if self._is_seeded else None
                tasks[key] = partial(_run_point, job, seed, self._error_rates)
            elif key in self._with_real_rows and "caution" not in stored:
                # Earlier releases stored the Gaussian theory beside a simulation on real rows.
                tasks[key] = partial(_renew_theory, job, stored)
            else:
                done[key] = stored
        pending = list(tasks)

        def keep(index: int, columns: Columns) -> None:
            done[pending[index]] = columns
            if checkpoint:
                checkpoint.save(pending[index], columns)

        try:
            run_tasks(
                list(tasks.values()),
                n_jobs=n_jobs,
                progress="Sweeping" if progress else None,
                on_result=keep,
                portable=True,
            )
        except WorkerDiedError as error:
            point = self._points[self.keys.index(pending[error.index])]
            settings = ", ".join(f"{name}={_cell(value)}" for name, value in point.items())
            raise ChildProcessError(f"The sweep failed at {settings}. {error}") from None
        return self._table(done)

    def _table(self, done: dict[str, Columns]) -> "DataFrame":
        import pandas as pd

        results = dict.fromkeys(name for key in self.keys for name in done[key])
        unwanted = [] if self._error_rates else list(ERROR_RATE_COLUMNS)
        if not any(any(columns.get("caution", [])) for columns in done.values()):
            unwanted.append("caution")
        results = {name: None for name in results if name not in unwanted}
        table: Columns = {}
        for point, key in zip(self._points, self.keys, strict=True):
            size = len(done[key]["round"])
            for name, value in point.items():
                heading = f"{name}_" if name in results else name
                table.setdefault(heading, []).extend([_cell(value)] * size)
            for name in results:
                table.setdefault(name, []).extend(done[key].get(name, [np.nan] * size))
        return pd.DataFrame(table)


def _points(grid: Mapping[str, Any], build: Callable[..., object]) -> list[dict[str, Any]]:
    axes = {name: list(value) if _is_list(value) else [value] for name, value in grid.items()}
    size = np.prod([float(len(values)) for values in axes.values()])
    if not 1 <= size <= MAX_POINTS:
        raise ValueError(f"grid must have from 1 to {MAX_POINTS:,} points; it has {size:,.0f}.")
    parameters = signature(build)
    try:
        parameters.bind(**{name: None for name in axes if name not in _SIMULATION_OPTIONS})
    except TypeError as error:
        names = ", ".join([*parameters.parameters, *_SIMULATION_OPTIONS])
        raise ValueError(f"grid does not fit the settings: {error}. They are {names}.") from None
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(np.asarray(value, dtype=object)) == 1


def _cell(value: Any) -> object:
    """A value that a table can group by."""
    if _is_list(value):
        return tuple(map(_cell, value))
    if isinstance(value, Fit | FitSum):
        return repr(value)
    if is_dataclass(value) or getattr(value, "ndim", 0) == 2:
        return f"{type(value).__name__} {fingerprint(value)[:6]}"
    return value


def _job(point: dict[str, Any], build: Build, n_trials: int) -> Job:
    options = {"n_trials": n_trials} | {
        name: point[name] for name in _SIMULATION_OPTIONS if name in point
    }
    options["n_trials"] = check_count("n_trials", options["n_trials"], low=0)
    check_choice("method", options.get("method", "auto"), METHODS)
    if isinstance(options.get("rows"), str):
        check_choice("rows", options["rows"], ENTRIES)
    settings = {name: value for name, value in point.items() if name not in options}
    problem, schedule = build(**settings)
    if isinstance(problem, Dataset):
        spell_out(schedule, len(problem.X), noise_std=0.0)
    return Job(problem, schedule, options)


def _run_point(job: Callable[[], Job], seed: int | None, error_rates: bool) -> Columns:
    planned = job()
    problem, schedule, options = planned
    theory, caution = _theory(planned)
    simulated = None
    if options["n_trials"]:
        simulated = simulate_risk(problem, schedule, rng=seed, n_jobs=1, progress=False, **options)
    columns = risk_columns(theory, simulated)
    if error_rates:
        columns |= error_rate_columns(theory, simulated)
    return columns | caution


def _renew_theory(job: Callable[[], Job], stored: Columns) -> Columns:
    theory, caution = _theory(job())
    return stored | theory_columns(theory) | caution


def _theory(job: Job) -> tuple[PredictedRisk, Columns]:
    """The theory, and for real rows a column that holds its caution or is blank."""
    if not job.has_real_rows:
        return predict_risk(job.problem, job.schedule), {}
    try:
        theory = predict_risk(job.problem, job.schedule, job.options.get("rows", "gaussian"))
        caution = theory.caution if isinstance(theory, DataRisk) else None
    except ValueError as error:
        if isinstance(job.problem, Dataset):
            raise
        theory = predict_risk(job.problem, job.schedule)
        caution = f"This is the theory of Gaussian rows, which may be far off. {error}"
    return theory, {"caution": [caution or ""] * len(theory.total)}


def _key(seed: int | None, job: Job) -> str:
    if isinstance(job.schedule, Schedule) or isinstance(job.problem, Dataset):
        return fingerprint(seed, job)
    return fingerprint(seed, (job.problem, build_graph(job.problem, job.schedule), job.options))
