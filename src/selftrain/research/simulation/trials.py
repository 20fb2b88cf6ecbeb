"""Dividing trials into chunks. The division ignores the worker count, and so do the results."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from selftrain.checks import FloatArray, Seed, check_memory
from selftrain.parallel import check_n_jobs, count_threads, run_tasks
from selftrain.research.overflow import refusing_overflow

RunChunk: TypeAlias = Callable[[int, np.random.Generator], FloatArray]

# The predicted seconds from which a run repays the cost of starting each of these.
_WORTH_THREADS = 2e-3
_WORTH_THE_RUNNER = 0.02  # for a lone chunk; its first use imports SciPy
_WORTH_PROCESSES = 0.2
_WORTH_A_BAR = 2.0


class Cost(NamedTuple):
    """The predicted cost of some work, from timings on one core. Only ratios matter."""

    per_chunk: float  # seconds of interpreter overhead, shared by a chunk of trials
    per_trial: float  # seconds of arithmetic
    n_floats: float  # working memory of one trial


def total_cost(*costs: Cost) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))


class Work(Protocol):
    """What a plan needs to know of a sampler. `Sampler` explains each member."""

    name: ClassVar[str]
    chunk_floats: ClassVar[int]
    two_core_share: ClassVar[float]
    n_results: int

    def costs(self) -> list[tuple[Cost, int]]: ...


AnyWork = TypeVar("AnyWork", bound=Work)
AnyWork_co = TypeVar("AnyWork_co", bound=Work, covariant=True)


@dataclass(frozen=True)
class Plan(Generic[AnyWork_co]):
    """How a sampler would run the trials, and how long that should take on two cores."""

    sampler: AnyWork_co
    n_trials: int
    n_chunks: int
    chunk_floats: float
    seconds: float


def plan_trials(sampler: AnyWork, n_trials: int) -> Plan[AnyWork]:
    costs = sampler.costs()
    overhead = sum(cost.per_chunk * count for cost, count in costs)
    arithmetic = n_trials * sum(cost.per_trial * count for cost, count in costs)
    n_floats = max(cost.n_floats for cost, _ in costs)

    n_chunks = math.ceil(n_trials * n_floats / sampler.chunk_floats)
    if arithmetic > _WORTH_THREADS and (1 - sampler.two_core_share) * arithmetic > overhead:
        n_chunks += n_chunks % 2
    n_chunks = min(n_chunks, n_trials)
    seconds = arithmetic + n_chunks * overhead
    if n_chunks > 1 and seconds > _WORTH_THREADS:
        # Threads share out the arithmetic, but take turns at the interpreter.
        seconds = sampler.two_core_share * arithmetic + n_chunks * overhead
    return Plan(sampler, n_trials, n_chunks, math.ceil(n_trials / n_chunks) * n_floats, seconds)


def run_trials(
    plan: Plan[Work], run_chunk: RunChunk, rng: Seed, n_jobs: int, progress: bool
) -> FloatArray:
    """Call `run_chunk` with each chunk's size and generator, and stack the results by trial."""
    check_n_jobs(n_jobs)
    check_memory(
        10 * plan.n_trials * plan.sampler.n_results,
        "Keeping every trial's risks",
        "Use fewer trials.",
    )
    room = check_memory(
        plan.chunk_floats,
        f"One trial of the {plan.sampler.name} sampler",
        "Use fewer rows or features. Only a Schedule with k spikes, at least k + 3 rows and no "
        "hard labels runs at any size.",
    )
    if room < plan.n_chunks and room < count_threads(n_jobs):
        n_jobs = int(room)
    size, larger = divmod(plan.n_trials, plan.n_chunks)
    tasks = [
        partial(_run_chunk, run_chunk, size + (index < larger), generator)
        for index, generator in enumerate(spawn_generators(rng, plan.n_chunks))
    ]
    if len(tasks) == 1 and plan.seconds < _WORTH_THE_RUNNER:
        return tasks[0]()
    label = "Simulating" if progress and plan.seconds > _WORTH_A_BAR else None
    return np.concatenate(
        run_tasks(tasks, n_jobs=n_jobs, progress=label, portable=plan.seconds > _WORTH_PROCESSES)
    )


def _run_chunk(run_chunk: RunChunk, n_trials: int, rng: np.random.Generator) -> FloatArray:
    # Until it has freed one block this large, glibc hands every round's arrays back to the system,
    # and fetching their pages again can take as long as the arithmetic. The block is never touched.
    np.empty(2**21)
    with refusing_overflow():
        return run_chunk(n_trials, rng)


def spawn_generators(rng: Seed, count: int) -> list[np.random.Generator]:
    """Independent streams, all of one 64-bit kind, as `draw_normals` reads their raw bits."""
    try:
        entropy: int | list[int]
        if isinstance(rng, int | np.integer):
            entropy = int(rng)
        else:
            entropy = np.random.default_rng(rng).integers(2**32, size=4).tolist()
        seeds = [np.random.SeedSequence(entropy, spawn_key=(index,)) for index in range(count)]
    except (TypeError, ValueError):
        raise ValueError(
            f"rng must be None, a seed of at least 0 or a numpy Generator; got {rng!r}."
        ) from None
    return [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]
