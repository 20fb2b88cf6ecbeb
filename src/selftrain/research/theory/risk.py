"""The predicted risk of a schedule or of a list of fits."""

from dataclasses import replace

import numpy as np

from selftrain.checks import BoolArray
from selftrain.numerics.angles import error_rate
from selftrain.research.overflow import refusing_overflow
from selftrain.research.settings.fits import Fits
from selftrain.research.settings.graph import FitGraph, build_graph
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule
from selftrain.research.theory.curve import FitRisks, RiskCurve
from selftrain.research.theory.directions import shared_directions
from selftrain.research.theory.fixed_point import FixedPoint
from selftrain.research.theory.recursion import schedule_risk
from selftrain.research.theory.stages import Stage, Staging, SumStage


def problem_risk(problem: Problem, schedule: Schedule | Fits) -> RiskCurve | FitRisks:
    """`deterministic_risk` for Gaussian rows."""
    if isinstance(schedule, Schedule):
        return schedule_risk(problem, schedule)
    return graph_risk(problem, build_graph(problem, schedule))


@refusing_overflow()
def graph_risk(problem: Problem, graph: FitGraph) -> FitRisks:
    directions = shared_directions(problem, graph)
    staging, test_variances = Staging(graph, directions), directions.variances[problem.covariance]
    nodes = [staging.node_of[number] for number in graph.listed]
    solution = FixedPoint(staging.stages, staging.fixed_errors, directions, test_variances, nodes)
    coef, scatter = directions.coef, solution.scatter
    is_shrunk = np.array([[node in staging.shrunk] for node in nodes])
    errors = np.where(is_shrunk, solution.means - coef, solution.means)
    estimates = np.where(is_shrunk, solution.means, solution.means + coef)
    bias = (errors * test_variances) @ errors.T
    stochastic = np.maximum(scatter.diagonal(), 0)  # an exact 0 may round either way
    cross = (bias + bias.T) / 2 + scatter

    if sources := [stage for stage in solution.misfits if stage.is_square]:
        # Infinite variance spreads as any other does, so follow unit noise from its sources alone.
        traced = [
            _with_noise(stage, {0: 1.0} if stage in sources else {}) for stage in staging.stages
        ]
        spread = FixedPoint(traced, 0 * staging.fixed_errors, directions, test_variances, nodes)
        infinite: BoolArray = spread.scatter.diagonal() > 0
        stochastic[infinite] = np.inf
        cross[infinite] = cross[:, infinite] = np.nan
    np.fill_diagonal(cross, bias.diagonal() + stochastic)
    error_rates = error_rate(
        estimates @ (test_variances * coef),
        np.square(estimates) @ test_variances + stochastic,
        float(np.square(coef) @ test_variances),
    )
    return FitRisks(bias.diagonal().copy(), stochastic, cross, error_rates)


def _with_noise(stage: Stage | SumStage, noises: dict[int, float]) -> Stage | SumStage:
    if isinstance(stage, SumStage):
        return stage
    uses = [use._replace(noises=noises if use.covariance else {}) for use in stage.uses]
    return replace(stage, uses=uses)
