"""Choosing the sampler with the least predicted cost, before anything is drawn."""

from collections.abc import Sequence

import numpy as np

from selftrain.checks import BoolArray, check_choice
from selftrain.research.settings.fits import Fit
from selftrain.research.settings.graph import FitGraph, build_graph
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.reduced import distinct_covariances, shared_basis
from selftrain.research.settings.schedule import Round, Schedule
from selftrain.research.settings.threshold import fits_with_mean, rounds_with_mean
from selftrain.research.simulation.designs import RowSource, refuse_too_steep
from selftrain.research.simulation.direct import DirectSampler
from selftrain.research.simulation.explicit_fits import DirectFits, TriangularFits
from selftrain.research.simulation.matrix_free import MatrixFreeSampler
from selftrain.research.simulation.matrix_free_fits import MatrixFreeFits
from selftrain.research.simulation.sampler import Sampler
from selftrain.research.simulation.spiked import SpikedSampler
from selftrain.research.simulation.trials import Plan, plan_trials
from selftrain.research.simulation.triangular import TriangularSampler

METHODS = ("auto", "spiked", "matrix-free", "triangular", "direct")
_TOO_SHORT_TO_COMPARE = (
    1e-3  # seconds a round; a matrix-free round takes longer than this at any size
)


def choose(
    problem: Problem,
    schedule: Schedule | Fit | Sequence[Fit],
    source: RowSource,
    method: str,
    n_trials: int,
    *,
    needs_coefficients: bool = False,
) -> tuple[Plan, BoolArray]:
    """How to run the trials, and which of the resulting risks have a mean."""
    check_choice("method", method, METHODS)
    if source.kind != "gaussian":
        if method not in ("auto", "direct"):
            raise ValueError(f"method={method!r} needs Gaussian rows. Use method='direct'.")
        method = "direct"
    if isinstance(schedule, Schedule):
        rounds = schedule.rounds(problem)
        return _plan_rounds(
            problem, rounds, source, method, n_trials, needs_coefficients
        ), rounds_with_mean(rounds)
    graph = build_graph(problem, schedule)
    return _plan_fits(problem, graph, source, method, n_trials), fits_with_mean(graph)


def _plan_rounds(
    problem: Problem,
    rounds: list[Round],
    source: RowSource,
    method: str,
    n_trials: int,
    needs_coefficients: bool,
) -> Plan:
    if method == "direct":
        return plan_trials(DirectSampler(problem, rounds, source), n_trials)
    if shared_basis(distinct_covariances(problem, (step.covariance for step in rounds))) is None:
        for step in set(rounds):
            refuse_too_steep(step.n_samples, step.ridge, step.covariance)

    if method == "matrix-free":
        return plan_trials(MatrixFreeSampler(problem, rounds), n_trials)
    spiked = SpikedSampler(problem, rounds)
    spiked_applies = not needs_coefficients and all(map(spiked.can_draw, set(rounds)))
    if method == "spiked":
        if not spiked_applies:
            raise ValueError(
                "method='spiked' gives risks only. With k spikes it needs k + 3 rows or more, and a bulk of positive "
                "variance. With little or no ridge, n_samples must not be just below n_features, and with none, no "
                "eigenvalue may be 0. Use method='auto'."
            )
        return plan_trials(spiked, n_trials)
    plan = plan_trials(TriangularSampler(problem, rounds), n_trials)
    if method == "triangular":
        return plan
    if spiked_applies:
        plan = _faster(spiked, plan)
    is_brief = plan.seconds < _TOO_SHORT_TO_COMPARE * len(rounds)
    return plan if is_brief else _faster(MatrixFreeSampler(problem, rounds), plan)


def _faster(sampler: Sampler, rival: Plan) -> Plan:
    return min(plan_trials(sampler, rival.n_trials), rival, key=lambda plan: plan.seconds)


def _plan_fits(
    problem: Problem, graph: FitGraph, source: RowSource, method: str, n_trials: int
) -> Plan:
    batches = {
        (graph.sizes[part.rows], float(np.min(step.ridge)), graph.covariances[part.rows])
        for step in graph.steps.values()
        for part in step.parts
    }
    for batch in batches:
        source.check(problem, *batch)
    if method == "direct":
        return plan_trials(DirectFits(problem, graph, source), n_trials)
    if method == "spiked":
        raise ValueError("method='spiked' needs a Schedule. Use method='auto' for a list of fits.")
    if method == "matrix-free":
        if not MatrixFreeFits.can_draw(graph):
            raise ValueError(
                "method='matrix-free' needs each fit to have one set of rows, one ridge and no random features. "
                "Use method='auto'."
            )
        return plan_trials(MatrixFreeFits(problem, graph), n_trials)
    plan = plan_trials(TriangularFits(problem, graph), n_trials)
    if (
        method == "auto"
        and plan.seconds > _TOO_SHORT_TO_COMPARE * len(graph.steps)
        and MatrixFreeFits.can_draw(graph)
    ):
        return _faster(MatrixFreeFits(problem, graph), plan)
    return plan
