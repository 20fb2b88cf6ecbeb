"""Theory and simulation over a grid of settings."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from functools import partial
from inspect import signature
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from selftrain.checks import Seed, check_choice, check_count
from selftrain.parallel import WorkerDiedError, run_tasks
from selftrain.research.risk import deterministic_risk, simulate_risk
from selftrain.research.settings.fits import Fit
from selftrain.research.settings.graph import build_graph
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule
from selftrain.research.simulation.choice import METHODS
from selftrain.research.simulation.designs import ENTRIES
from selftrain.research.simulation.risk import SimulatedRisk
from selftrain.research.studies.cases import Build, make_case
from selftrain.research.studies.checkpoint import Checkpoint, Columns
from selftrain.research.studies.fingerprint import fingerprint
from selftrain.research.theory.curve import PredictedRisk

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_POINTS = 1_000_000
_SIMULATION_OPTIONS = ("n_trials", "method", "rows", "degrees_of_freedom")


class Job(NamedTuple):
    problem: Problem
    schedule: Schedule | Sequence[Fit]
    options: dict[str, Any]  # of simulate_risk


def sweep(
    grid: Mapping[str, Any],
    *,
    build: Build = make_case,
    n_trials: int = 100,
    rng: Seed = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    n_jobs: int = -1,
    progress: bool = True,
) -> "DataFrame":
    """A table with one row for each round, or listed fit, of each combination of the values in `grid`.

    Parameters
    ----------
    grid
        Lists of values, or single values, for the arguments of `build`. "n_trials", "method", "rows"
        and "degrees_of_freedom" go to `simulate_risk` instead.
    build
        Makes a point's problem, and its schedule or list of fits. It is called twice for a point, so seed
        any randomness.
    n_trials
        0 gives theory alone.
    rng
        Each point's seed comes from this and from the point's own content. Its result does not
        depend on the workers, nor on what else is in the grid.
    checkpoint
        A folder that keeps each finished point. Points found there are not run again, unless damaged.
    n_jobs
        The most workers to use; -1 means all. They are threads, unless `joblib.parallel_config` names a back end.
    progress
        Whether to show a progress bar in a terminal or notebook.

    Returns
    -------
    DataFrame
        The grid's columns, then round, theory, systematic, stochastic, simulated, standard_error and sampler.
        For a list of fits, round is the position in the list. If some risks have no mean (see
        `SimulatedRisk`), a last column, median, is filled for those: read it in place of simulated.

    Examples
    --------
    >>> table = st.sweep({"chain": ["fresh", "same-rows"], "ridge": 0.1, "n_rounds": 1}, n_trials=0)
    >>> table[["chain", "round"]].to_numpy().tolist()
    [['fresh', 0], ['fresh', 1], ['same-rows', 0], ['same-rows', 1]]
    """
    planned = Sweep(grid, build, n_trials, rng)
    return planned.run(None if checkpoint is None else Checkpoint(checkpoint), n_jobs, progress)


class Sweep:
    """The points of a grid, and the key that names and seeds each."""

    def __init__(self, grid: Mapping[str, Any], build: Build, n_trials: int, rng: Seed) -> None:
        seed = int(rng.integers(2**63)) if isinstance(rng, np.random.Generator) else rng
        if isinstance(seed, np.random.SeedSequence):
            seed = int(seed.generate_state(1, np.uint64)[0])
        elif seed is not None:
            seed = check_count("rng", seed, low=0)
        self._is_seeded = seed is not None
        self._points = _points(grid, build)
        self._jobs = [partial(_job, point, build, n_trials) for point in self._points]
        self.keys = [
            _key(seed, job()) for job in self._jobs
        ]  # built and let go, so bad settings fail before any work

    def run(self, checkpoint: Checkpoint | None, n_jobs: int, progress: bool) -> "DataFrame":
        jobs = dict(zip(self.keys, self._jobs, strict=True))
        done = {key: columns for key in jobs if checkpoint and (columns := checkpoint.load(key))}
        pending = [key for key in jobs if key not in done]

        def keep(index: int, columns: Columns) -> None:
            done[pending[index]] = columns
            if checkpoint:
                checkpoint.save(pending[index], columns)

        tasks = [
            partial(_run_point, jobs[key], int(key, 16) if self._is_seeded else None)
            for key in pending
        ]
        try:
            run_tasks(
                tasks,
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
        table: Columns = {}
        for point, key in zip(self._points, self.keys, strict=True):
            size = len(done[key]["round"])
            for name, value in point.items():
                heading = f"{name}_" if name in results else name
                table.setdefault(heading, []).extend([_cell(value)] * size)
            for name in results:
                table.setdefault(name, []).extend(done[key].get(name, [np.nan] * size))
        return pd.DataFrame(table)


def risk_columns(theory: PredictedRisk, simulated: SimulatedRisk | None) -> Columns:
    """Theory beside simulation, by round."""
    size = len(theory.total)
    columns: Columns = {
        "round": list(range(size)),
        "theory": theory.total.tolist(),
        "systematic": theory.systematic.tolist(),
        "stochastic": theory.stochastic.tolist(),
        "simulated": simulated.mean.tolist() if simulated else [np.nan] * size,
        "standard_error": simulated.standard_error.tolist() if simulated else [np.nan] * size,
        "sampler": [simulated.method if simulated else "none"] * size,
    }
    if simulated and not simulated.has_mean.all():
        columns["median"] = np.where(simulated.has_mean, np.nan, simulated.median).tolist()
    return columns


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
    if isinstance(value, Fit):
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
    problem, schedule = build(
        **{name: value for name, value in point.items() if name not in options}
    )
    return Job(problem, schedule, options)


def _run_point(job: Callable[[], Job], seed: int | None) -> Columns:
    problem, schedule, options = job()
    theory = deterministic_risk(problem, schedule)
    if not options["n_trials"]:
        return risk_columns(theory, None)
    return risk_columns(
        theory, simulate_risk(problem, schedule, rng=seed, n_jobs=1, progress=False, **options)
    )


def _key(seed: int | None, job: Job) -> str:
    if isinstance(job.schedule, Schedule):
        return fingerprint(seed, job)
    return fingerprint(seed, (job.problem, build_graph(job.problem, job.schedule), job.options))
