"""The best mix of some fits, and the best ridge of one, according to the theory."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.fits import Fit, FitSum
from selftrain.research.settings.graph import build_graph, check_fits, in_running_order
from selftrain.research.settings.problem import Problem, check_problem
from selftrain.research.studies.search import least_on_any_curve
from selftrain.research.studies.tuning import ridge_grid
from selftrain.research.theory.risk import graph_risk

# Rounding moves a mix's curvatures by about 3e-16, so one above this is known to about 1%. A lower
# limit would mix longer chains, with less accurate results.
_LEAST_CURVATURE = 3e-14
# A slope below this is taken for rounding. A higher limit could hide a real gain, and a lower one
# could refuse fits that are merely repeated.
_LEAST_SLOPE = 1e-12


@dataclass(frozen=True, eq=False)
class TunedMix:
    """The best mix of some fits.

    Attributes
    ----------
    weights
        One for each fit. They sum to 1, and may be negative.
    risk
        That of the fits' coefficients, mixed with these weights.

    Examples
    --------
    >>> fits = [st.Fit(st.Rows(n).labelled()) for n in (20, 40)]
    >>> mix = st.best_mix(st.Problem.spiked(10, spikes=[5], signal=[1]), fits)
    >>> mix.weights.round(4), round(mix.risk, 4)
    (array([0.25, 0.75]), 0.25)
    """

    weights: FloatArray
    risk: float


@dataclass(frozen=True, eq=False)
class TunedRidge:
    """The best ridge of one fit.

    Attributes
    ----------
    ridge
        A number, or one for each feature if the fit had that.
    risk
        The least risk.

    Examples
    --------
    >>> problem = st.Problem.spiked(300, spikes=[1], signal=[2], noise_std=0.5)
    >>> round(st.best_ridge_of_fit(problem, st.Fit(st.Rows(100).labelled())).ridge, 4)
    0.1875
    """

    ridge: float | FloatArray
    risk: float


def best_mix(problem: Problem, fits: Sequence[Fit | FitSum]) -> TunedMix:
    """The weights, summing to 1, that give a mix of `fits` the least risk, in closed form.

    A fit is linear in its labels. So for fits that differ only in their labels, these are also the
    best weights of those labels in a single fit.

    Parameters
    ----------
    problem
        The problem to fit.
    fits
        The fits to mix. One of infinite risk gets no weight.

    Returns
    -------
    TunedMix
        The best weights, and the risk that they give.

    Raises
    ------
    ValueError
        If the fits are so alike that rounding error hides their best mix, as in a long chain on the
        same rows. The message says how many of them can be mixed.

    Examples
    --------
    >>> problem = st.Problem(st.Covariance.power_law(200, 1), [1] * 10 + [0] * 190, noise_std=0.5)
    >>> rows = st.Rows(100)
    >>> teacher = st.Fit(rows.labelled(), ridge=0.1)
    >>> student = st.Fit(rows.labelled(teacher), ridge=0.1)
    >>> st.best_mix(problem, [teacher, student]).weights.round(4)
    array([ 2.7514, -1.7514])
    """
    cross = graph_risk(problem, build_graph(problem, fits)).cross
    if mix := _solve_mix(cross):
        return mix
    # The first fit alone is always solvable, and one more fit never makes a mix easier to solve.
    sizes = range(1, len(cross))
    n_solvable = bisect_left(sizes, True, key=lambda size: not _solve_mix(cross[:size, :size]))
    raise ValueError(
        f"These {len(cross)} fits are so nearly mixes of one another that their best mix is lost "
        f"in rounding error. The first {n_solvable} can be mixed. Give fewer fits, or, in a chain "
        "on the same rows, less ridge."
    )


def _solve_mix(cross: FloatArray) -> TunedMix | None:
    """None if the risk falls along some combination whose curvature is lost in rounding."""
    risks = cross.diagonal()
    best = int(np.argmin(risks))
    weights = np.eye(len(cross))[best]
    others = np.flatnonzero(np.isfinite(risks) & (weights == 0))
    if not 0 < risks[best] < np.inf or not len(others):
        return TunedMix(weights, float(risks[best]))
    # Step from the best fit towards each other one, in units that make rounding alike for all.
    units, overlaps = np.sqrt(risks[others]), cross[others, best]
    curvature = cross[np.ix_(others, others)] - overlaps[:, None] - overlaps + risks[best]
    curvatures, directions = np.linalg.eigh(curvature / np.outer(units, units))
    slopes = ((overlaps - risks[best]) / units) @ directions

    # A repeated fit gives a direction with no curvature and no slope, which is harmless. A real
    # direction of tiny curvature still shows, because its slope is about the root of that.
    is_resolved = curvatures > _LEAST_CURVATURE * np.sqrt(len(others))
    if (np.abs(slopes[~is_resolved]) > _LEAST_SLOPE * np.sqrt(risks[best])).any():
        return None
    steps = -slopes[is_resolved] / curvatures[is_resolved]
    weights[others] = directions[:, is_resolved] @ steps / units
    weights[best] -= weights[others].sum()
    return TunedMix(weights, max(float(risks[best] + steps @ slopes[is_resolved]), 0.0))


def best_ridge_of_fit(
    problem: Problem, fit: Fit, *, judged_by: Fit | FitSum | None = None
) -> TunedRidge:
    """The best ridge for `fit`, while every other fit keeps its own.

    Parameters
    ----------
    problem
        The problem to fit.
    fit
        The fit to tune. If it has a ridge for each feature, the result is the best multiple.
    judged_by
        The fit whose risk is to be least: by default `fit` itself, or else a student or a sum
        that depends on it.

    Returns
    -------
    TunedRidge
        The best ridge, and the risk that it gives.

    Examples
    --------
    A teacher should have less ridge when its student adds some.

    >>> problem = st.Problem(st.Covariance.power_law(200, 1), [1] * 10 + [0] * 190, noise_std=0.5)
    >>> teacher = st.Fit(st.Rows(100).labelled())
    >>> student = st.Fit(st.Rows(300).labelled(teacher), ridge=0.01)
    >>> alone = st.best_ridge_of_fit(problem, teacher)
    >>> st.best_ridge_of_fit(problem, teacher, judged_by=student).ridge < alone.ridge
    True
    """
    if not isinstance(fit, Fit):
        raise ValueError(
            f"fit must be one Fit; got {fit!r:.80}. To tune a part of a sum, give that part as "
            "fit, and the sum as judged_by."
        )
    (judge,) = check_fits([fit if judged_by is None else judged_by])
    if fit not in in_running_order([judge]):
        raise ValueError(
            "judged_by does not learn from the fit to be tuned. "
            "Give one of its students, or leave it out."
        )
    check_problem(problem)
    rows = [batch.rows for batch in fit.batches]
    grid = ridge_grid(
        {(problem.training_covariance(each.covariance), each.n_samples) for each in rows}
    )
    shape = np.asarray(fit.ridge if np.ndim(fit.ridge) else 1.0)
    is_scaled = np.isfinite(shape) & (shape > 0)
    if not is_scaled.any():
        raise ValueError(
            "The fit's ridge holds only 0 and inf, so no multiple changes it. "
            "Give it positive entries."
        )
    grid = np.union1d(grid / shape[is_scaled].min(), grid / shape[is_scaled].max())

    def ridge(factor: float) -> float | FloatArray:
        return shape * np.where(is_scaled, factor, 1) if shape.ndim else factor

    def risk(factor: float) -> FloatArray:
        graph = build_graph(problem, [judge], ridges={fit: ridge(factor)})
        return graph_risk(problem, graph).total

    def risk_if_known(factor: float) -> FloatArray:
        try:
            return risk(factor)
        except ValueError:  # It is too near a threshold. Any other refusal is raised again below.
            return np.array([np.inf])

    factor = least_on_any_curve(risk_if_known, grid)
    return TunedRidge(ridge(factor), float(risk(factor)[0]))
