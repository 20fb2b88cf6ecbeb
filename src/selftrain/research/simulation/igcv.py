"""Simulated risk beside the two criteria that estimate it from the labelled rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, Seed, check_count
from selftrain.learning.fitting.rounds import Batch, self_train
from selftrain.learning.rows.labelled import prepare_labelled
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Round, Schedule
from selftrain.research.simulation.designs import RowSource
from selftrain.research.simulation.direct import DirectSampler
from selftrain.research.simulation.sampler import Cost
from selftrain.research.simulation.trials import plan_trials, run_trials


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


class _CriteriaSampler(DirectSampler):
    def cost(self, step: Round) -> Cost:
        cost, p = super().cost(step), self.problem.n_features
        n_labelled = self.rounds[0].n_samples
        carried = min(n_labelled, p)
        seconds = cost.per_trial + 2e-4 + 1.2e-10 * carried * step.n_samples * p
        return Cost(
            cost.per_chunk, seconds, cost.n_floats + 8 * n_labelled * p + 2 * len(self.rounds) * p
        )

    def criteria(self, n_trials: int, rng: np.random.Generator) -> FloatArray:
        return np.array([self._trial(rng) for _ in range(n_trials)])

    def _trial(self, rng: np.random.Generator) -> FloatArray:
        batches = self._batches(rng)
        X, _, _, y = next(batches)
        rows = prepare_labelled(X, np.asarray(y), fit_intercept=False)
        paths = self_train(rows, np.array([self.rounds[0].ridge]), batches)
        noise = self.problem.noise_std**2
        risks = self.problem.risk(paths.coefs[0])
        return np.array([risks, paths.surface.igcv[0] - noise, paths.surface.loo[0] - noise])

    def _batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        for step in self.rounds:
            X = self.draw_rows(step, rng)
            added = step.real_weight * (X @ self.coef) + step.noise_std * rng.standard_normal(
                len(X)
            )
            yield Batch(X, len(X) * step.ridge, 1 - step.real_weight, added)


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

    The criteria see only round 0's rows, so they estimate the risk under round 0's covariance.

    Parameters
    ----------
    problem, schedule, n_trials, rng, rows, degrees_of_freedom, n_jobs, progress
        As in `simulate_risk`, but `schedule` cannot be a list of fits.

    Returns
    -------
    SimulatedCriteria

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
