"""Simulated risk beside the two criteria that estimate it from the labelled rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, Seed, check_count
from selftrain.learning.fitting.rounds import Batch, self_train
from selftrain.learning.rows.labelled import prepare_labelled
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Round, Schedule
from selftrain.research.simulation.designs import RowSource
from selftrain.research.simulation.trials import Cost, plan_trials, run_trials


@dataclass(frozen=True, eq=False)
class SimulatedCriteria:
    """Arrays of shape (n_trials, n_rounds + 1). The criteria have the noise variance taken off.

    Attributes
    ----------
    risks
        The true risk.
    igcv, loo
        Its estimates by iterated GCV and by leave-one-out.

    Examples
    --------
    >>> st.simulate_igcv(*st.make_case(n_samples=30, n_rounds=2), n_trials=4, rng=0).loo.shape
    (4, 3)
    """

    risks: FloatArray
    igcv: FloatArray
    loo: FloatArray


class _CriteriaSampler:
    """Draws explicit rows, one trial at a time, and gives them to the estimator's own rounds."""

    name: ClassVar[str] = "direct"
    chunk_floats: ClassVar[int] = 2**18
    two_core_share: ClassVar[float] = 0.55

    def __init__(self, problem: Problem, rounds: list[Round], source: RowSource) -> None:
        self.problem, self.rounds, self.n_results = problem, rounds, len(rounds)
        self._source = source
        for round_ in set(rounds):
            source.check(problem, round_.n_samples, round_.ridge, round_.covariance)

    def costs(self) -> list[tuple[Cost, int]]:
        return [(self._cost(round_), count) for round_, count in Counter(self.rounds).items()]

    def _cost(self, round_: Round) -> Cost:
        n, p, n_labelled = round_.n_samples, self.problem.n_features, self.rounds[0].n_samples
        side, n_carried = min(n, p), min(n_labelled, p)
        seconds = 3e-4 + n * p * (1e-8 + 4e-11 * side + 6e-11 * n_carried)
        return Cost(2e-5, seconds, 4 * side**2 + (4 * n + 8 * n_labelled + 2 * self.n_results) * p)

    def criteria(self, n_trials: int, rng: np.random.Generator) -> FloatArray:
        return np.array([self._trial(rng) for _ in range(n_trials)])

    def _trial(self, rng: np.random.Generator) -> FloatArray:
        batches = self._batches(rng)
        X, _, _, y = next(batches)
        rows = prepare_labelled(X, np.asarray(y), fit_intercept=False)
        paths = self_train(rows, np.array([self.rounds[0].ridge]), batches, roughly=True)
        noise = self.problem.noise_std**2
        risks = self.problem.risk(paths.coefs[0])
        return np.array([risks, paths.surface.igcv[0] - noise, paths.surface.loo[0] - noise])

    def _batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        for round_ in self.rounds:
            n = round_.n_samples
            (X,) = self._source.draw(1, n, round_.covariance, rng)
            added = round_.noise_std * rng.standard_normal(n)
            if round_.real_weight:
                added += round_.real_weight * (X @ self.problem.coef)
            yield Batch(X, n * round_.ridge, 1 - round_.real_weight, added)


def simulate_igcv(
    problem: Problem,
    schedule: Schedule,
    n_trials: int = 10,
    rng: Seed = None,
    *,
    rows: str | ArrayLike = "gaussian",
    degrees_of_freedom: float = 5.0,
    n_jobs: int = -1,
    progress: bool = True,
) -> SimulatedCriteria:
    """Run the estimator's own code on explicit designs.

    The criteria see only round 0's rows, so they estimate the risk under round 0's covariance. They
    are computed to five digits, which is far finer than their scatter between trials.

    Parameters
    ----------
    problem, schedule, n_trials, rng, rows, degrees_of_freedom, n_jobs, progress
        As in `simulate_risk`, but `schedule` cannot be a list of fits, nor have hard labels.

    Returns
    -------
    SimulatedCriteria
        Both criteria and the true risk, for each trial and round.

    Examples
    --------
    >>> st.simulate_igcv(*st.make_case(n_samples=30, n_rounds=2), n_trials=4, rng=0).igcv.shape
    (4, 3)
    """
    if not isinstance(schedule, Schedule):
        raise ValueError(
            "schedule must be a Schedule, because the criteria need fresh rows in every round."
        )
    if np.any(schedule.hard_labels):
        raise ValueError(
            "The criteria need rounds that are linear in their labels. Leave hard_labels unset."
        )
    sampler = _CriteriaSampler(
        problem, schedule.rounds(problem), RowSource(rows, degrees_of_freedom)
    )
    plan = plan_trials(sampler, check_count("n_trials", n_trials))
    return SimulatedCriteria(
        *run_trials(plan, sampler.criteria, rng, n_jobs, progress).swapaxes(0, 1)
    )
