"""The predicted risk of a schedule or of a list of fits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import overload

import numpy as np

from selftrain.checks import BoolArray
from selftrain.research.overflow import refusing_overflow
from selftrain.research.settings.fits import Fit
from selftrain.research.settings.graph import FitGraph, build_graph
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule
from selftrain.research.theory.curve import FitRisks, RiskCurve
from selftrain.research.theory.directions import shared_directions
from selftrain.research.theory.fixed_point import FixedPoint
from selftrain.research.theory.recursion import schedule_risk
from selftrain.research.theory.stages import Stage, Staging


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
    if isinstance(schedule, Schedule):
        return schedule_risk(problem, schedule)
    return graph_risk(problem, build_graph(problem, schedule))


@refusing_overflow()
def graph_risk(problem: Problem, graph: FitGraph) -> FitRisks:
    directions = shared_directions(problem, graph)
    staging, test_variances = Staging(graph, directions), directions.variances[problem.covariance]
    solution = FixedPoint(staging.stages, staging.fixed_errors, directions, test_variances)
    nodes = [staging.node_of[number] for number in graph.listed]
    means, scatter = solution.means[nodes], solution.scatter[np.ix_(nodes, nodes)]
    bias = (means * test_variances) @ means.T
    stochastic = np.maximum(scatter.diagonal(), 0)  # an exact 0 may round either way
    cross = (bias + bias.T) / 2 + scatter

    if sources := [stage for stage in solution.misfits if stage.is_square]:
        # Infinite variance spreads as any other does, so follow unit noise from its sources alone.
        traced = [
            _with_noise(stage, {0: 1.0} if stage in sources else {}) for stage in staging.stages
        ]
        spread = FixedPoint(traced, 0 * staging.fixed_errors, directions, test_variances).scatter
        infinite: BoolArray = spread.diagonal()[nodes] > 0
        stochastic[infinite] = np.inf
        cross[infinite] = cross[:, infinite] = np.nan
    np.fill_diagonal(cross, bias.diagonal() + stochastic)
    return FitRisks(bias.diagonal().copy(), stochastic, cross)


def _with_noise(stage: Stage, noises: dict[int, float]) -> Stage:
    return replace(
        stage, uses=[use._replace(noises=noises if use.covariance else {}) for use in stage.uses]
    )
