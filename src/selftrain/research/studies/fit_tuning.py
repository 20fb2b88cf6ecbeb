"""The best mix of some fits, and the best ridge of one, according to the theory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import pinvh

from selftrain.checks import FloatArray
from selftrain.research.settings.fits import Fit
from selftrain.research.settings.graph import build_graph, check_fits, in_running_order
from selftrain.research.settings.problem import Problem
from selftrain.research.studies.search import least_on_any_curve
from selftrain.research.studies.tuning import ridge_grid
from selftrain.research.theory.risk import graph_risk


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


def best_mix(problem: Problem, fits: Sequence[Fit]) -> TunedMix:
    """The weights, summing to 1, that give a mix of `fits` the least risk. They have a closed form.

    A fit is linear in its labels. So for fits that differ only in their labels, these are also the best
    weights of those labels in a single fit.

    Parameters
    ----------
    problem
        The problem to fit.
    fits
        The fits to mix. One of infinite risk gets no weight.

    Returns
    -------
    TunedMix

    Examples
    --------
    >>> problem = st.Problem(st.Covariance.power_law(200, 1), [1] * 10 + [0] * 190, noise_std=0.5)
    >>> rows = st.Rows(100)
    >>> teacher = st.Fit(rows.labelled(), ridge=0.1)
    >>> st.best_mix(problem, [teacher, st.Fit(rows.labelled(teacher), ridge=0.1)]).weights.round(4)
    array([ 2.7514, -1.7514])
    """
    risks = graph_risk(problem, build_graph(problem, fits))
    best, cross = risks.best_round, risks.cross
    weights = np.eye(len(cross))[best]
    if not 0 < cross[best, best] < np.inf:
        return TunedMix(weights, float(cross[best, best]))
    # Step from the best fit towards each of the others, in units that make rounding error alike for all.
    others = np.flatnonzero(np.isfinite(risks.total) & (weights == 0))
    units, overlaps = np.sqrt(risks.total[others]), cross[others, best]
    slopes = (overlaps - cross[best, best]) / units
    curvature = cross[np.ix_(others, others)] - overlaps[:, None] - overlaps + cross[best, best]
    steps = -pinvh(curvature / np.outer(units, units), atol=1e-11, rtol=0) @ slopes
    weights[others] = steps / units
    weights[best] -= weights[others].sum()
    return TunedMix(weights, max(float(cross[best, best] + steps @ slopes), 0.0))


def best_ridge_of_fit(problem: Problem, fit: Fit, *, judged_by: Fit | None = None) -> TunedRidge:
    """The best ridge for `fit`, while every other fit keeps its own.

    Parameters
    ----------
    problem
        The problem to fit.
    fit
        The fit to tune. If it has a ridge for each feature, the result is the best multiple of that.
    judged_by
        The fit whose risk is to be least: by default `fit` itself, or else one that learns from it.

    Returns
    -------
    TunedRidge

    Examples
    --------
    A teacher should have less ridge when its student adds some.

    >>> problem = st.Problem(st.Covariance.power_law(200, 1), [1] * 10 + [0] * 190, noise_std=0.5)
    >>> teacher = st.Fit(st.Rows(100).labelled())
    >>> student = st.Fit(st.Rows(300).labelled(teacher), ridge=0.01)
    >>> st.best_ridge_of_fit(problem, teacher, judged_by=student).ridge < st.best_ridge_of_fit(problem, teacher).ridge
    True
    """
    fit, judged_by = check_fits([fit, judged_by or fit])
    if fit not in in_running_order([judged_by]):
        raise ValueError(
            "judged_by does not learn from the fit to be tuned. Give one of its students, or leave it out."
        )
    graph = build_graph(problem, [fit, judged_by])
    number = graph.listed[0]
    grid = ridge_grid(
        {
            (graph.covariances[part.rows], graph.sizes[part.rows])
            for part in graph.steps[number].parts
        }
    )
    shape = np.asarray(fit.ridge if np.ndim(fit.ridge) else 1.0)
    is_scaled = np.isfinite(shape) & (shape > 0)
    if not is_scaled.any():
        raise ValueError(
            "The fit's ridge holds only 0 and inf, so no multiple changes it. Give it positive entries."
        )
    grid = np.union1d(grid / shape[is_scaled].min(), grid / shape[is_scaled].max())

    def ridge(factor: float) -> float | FloatArray:
        return shape * np.where(is_scaled, factor, 1) if shape.ndim else factor

    def risk(factor: float) -> FloatArray:
        steps = {**graph.steps, number: graph.steps[number]._replace(ridge=ridge(factor))}
        return graph_risk(problem, replace(graph, steps=steps)).total[1:]

    def risk_if_known(factor: float) -> FloatArray:
        try:
            return risk(factor)
        except ValueError:  # too near a threshold. Any other refusal is raised again below.
            return np.array([np.inf])

    factor = least_on_any_curve(risk_if_known, grid)
    return TunedRidge(ridge(factor), float(risk(factor)[0]))
