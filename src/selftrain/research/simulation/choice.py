"""Choosing the sampler with the least predicted cost, before anything is drawn."""

import numpy as np

from selftrain.checks import check_choice
from selftrain.research.settings.reduced import shared_basis
from selftrain.research.simulation.designs import RowSource
from selftrain.research.simulation.direct import DirectSampler
from selftrain.research.simulation.experiment import Experiment
from selftrain.research.simulation.matrix_free import MatrixFreeSampler
from selftrain.research.simulation.sampler import Sampler
from selftrain.research.simulation.spiked import SpikedSampler
from selftrain.research.simulation.trials import Plan, plan_trials
from selftrain.research.simulation.triangular import TriangularSampler

METHODS = ("auto", "spiked", "matrix-free", "triangular", "direct")
_TOO_SHORT_TO_COMPARE = 1e-3  # seconds for a fit; a matrix-free one takes longer at any size
_LEAST_WEIGHT = 1e-16  # of a batch against another; an SVD would round a lighter one away


def choose(
    experiment: Experiment,
    source: RowSource,
    method: str,
    n_trials: int,
    *,
    needs_coefficients: bool = False,
) -> Plan[Sampler]:
    """Which sampler runs the trials, and in how many chunks."""
    check_choice("method", method, METHODS)
    if source.kind != "gaussian":
        if method not in ("auto", "direct"):
            raise ValueError(f"method={method!r} needs Gaussian rows. Use method='direct'.")
        method = "direct"
    _refuse_what_would_round_away(experiment, source, method)
    if method == "direct":
        return plan_trials(DirectSampler(experiment, source), n_trials)
    if method == "spiked":
        return plan_trials(_spiked(experiment, needs_coefficients), n_trials)
    if method == "matrix-free":
        if not MatrixFreeSampler.can_draw(experiment):
            raise ValueError(
                "method='matrix-free' needs each fit to have one set of rows, one ridge and no "
                "random features. Use method='auto'."
            )
        return plan_trials(MatrixFreeSampler(experiment), n_trials)

    plan: Plan[Sampler] = plan_trials(TriangularSampler(experiment), n_trials)
    if method == "triangular":
        return plan
    if not needs_coefficients and (spiked := SpikedSampler(experiment)).can_draw():
        plan = _faster(spiked, plan)
    is_brief = plan.seconds < _TOO_SHORT_TO_COMPARE * len(experiment.order)
    if is_brief or not MatrixFreeSampler.can_draw(experiment):
        return plan
    return _faster(MatrixFreeSampler(experiment), plan)


def _faster(sampler: Sampler, rival: Plan[Sampler]) -> Plan[Sampler]:
    return min(plan_trials(sampler, rival.n_trials), rival, key=lambda plan: plan.seconds)


def _spiked(experiment: Experiment, needs_coefficients: bool) -> SpikedSampler:
    if not experiment.is_schedule:
        raise ValueError("method='spiked' needs a Schedule. Use method='auto' for a list of fits.")
    sampler = SpikedSampler(experiment)
    if needs_coefficients or not sampler.can_draw():
        raise ValueError(
            "method='spiked' gives risks only. With k spikes it needs k + 3 rows or more, and a "
            "bulk of positive variance. With little or no ridge, n_samples must not be just below "
            "n_features, and with none, no eigenvalue may be 0. Use method='auto'."
        )
    return sampler


def _refuse_what_would_round_away(experiment: Experiment, source: RowSource, method: str) -> None:
    keeps_directions_apart = (
        experiment.is_schedule and method != "direct" and shared_basis(experiment.covariances)
    )
    if not keeps_directions_apart:
        for batch in experiment.batches():
            source.check(experiment.problem, *batch)
    for step in experiment.graph.steps.values():
        weights = [part.repeats for part in step.parts]
        if min(weights) < _LEAST_WEIGHT * max(weights) and not np.all(step.ridge):
            raise ValueError(
                f"With no ridge, a batch with under {_LEAST_WEIGHT:g} of another's weight cannot "
                "be simulated. Give it a weight of 0, or add some ridge."
            )
