"""Results in, Matplotlib axes out. Theory is a line; simulation has bars or bands of two standard errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, check_choice
from selftrain.learning.fitting.rounds import Surface
from selftrain.plots.canvas import COLOURS, labelled_axes, show_legend, unused_colour
from selftrain.research.simulation.igcv import SimulatedCriteria
from selftrain.research.simulation.risk import SimulatedRisk, standard_error
from selftrain.research.theory.curve import PredictedRisk, RiskCurve


def plot_risk(
    *results: PredictedRisk | SimulatedRisk,
    label: str | None = None,
    color: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Risk by round, or by position in a list of fits, for one setting. A star marks theory's best.

    Parameters
    ----------
    *results
        Of `deterministic_risk`, of `simulate_risk`, or both. A risk that has no mean is shown by its median.
    label
        The legend's entry for this setting, shown as plain text.
    color
        The default is one that the axes do not have yet.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> case = st.make_case(n_rounds=5)
    >>> st.plot_risk(st.deterministic_risk(*case), st.simulate_risk(*case, rng=0)).get_ylabel()
    'risk'
    """
    if not results or not all(
        isinstance(result, PredictedRisk | SimulatedRisk) for result in results
    ):
        raise ValueError(
            "plot_risk takes results of deterministic_risk or simulate_risk. Call those first."
        )
    ax = labelled_axes(ax, "round", "risk")
    color, n_before = color or unused_colour(ax), len(ax.lines)
    for result in results:
        if isinstance(result, SimulatedRisk):
            _draw_simulation(ax, result, color)
        elif np.isfinite(result.total).any():
            ax.plot(result.total, color=color, label="theory")
            ax.plot(
                result.best_round, result.total[result.best_round], "*", color=color, markersize=13
            )
    if label is not None:
        for index, line in enumerate(ax.lines[n_before:]):
            line.set_label("" if index else label)
    return show_legend(ax)


def _draw_simulation(ax: Axes, result: SimulatedRisk, color: str) -> None:
    if result.has_mean.any():
        name = "simulation ± 2 s.e." if len(result.risks) > 1 else "simulation"
        trials = np.where(result.has_mean, result.risks, np.nan)
        _draw_band(ax, trials, color=color, label=name, marker="o", linestyle="none")
    if not result.has_mean.all():
        ax.plot(
            np.where(result.has_mean, np.nan, result.median),
            "x",
            color=color,
            label="median of simulation",
        )


def plot_parts(curve: PredictedRisk, *, ax: Axes | None = None) -> Axes:
    """Risk by round, with its systematic and stochastic parts.

    Parameters
    ----------
    curve
        A result of `deterministic_risk`.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> len(st.plot_parts(st.deterministic_risk(*st.make_case())).lines)
    3
    """
    ax = labelled_axes(ax, "round", "risk")
    for values, style, color, name in [
        (curve.total, "-", "black", "total"),
        (curve.systematic, "--", COLOURS[1], "systematic (forgetting)"),
        (curve.stochastic, ":", COLOURS[0], "stochastic (noise)"),
    ]:
        if np.isfinite(values).any():
            ax.plot(values, style, color=color, label=name)
    return show_legend(ax)


def plot_filter(
    curve: RiskCurve, rounds: Sequence[int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The share of signal that survives along each eigendirection, for some rounds.

    Parameters
    ----------
    curve
        The result of `deterministic_risk` for a `Schedule`.
    rounds
        The rounds to show. The default is up to five.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> len(st.plot_filter(st.deterministic_risk(*st.make_case(covariance="power-law")), rounds=[0, 5]).lines)
    2
    """
    if not isinstance(curve, RiskCurve):
        raise ValueError("plot_filter needs the result of deterministic_risk for a Schedule.")
    ax = labelled_axes(ax, "eigenvalue", "share of signal that survives")
    order = np.argsort(curve.eigenvalues)[np.count_nonzero(curve.eigenvalues == 0) :]
    shown = spread_rounds(len(curve.total) - 1) if rounds is None else rounds
    for round_, color in zip(
        shown, colormaps["viridis"](np.linspace(0, 0.85, len(shown))), strict=True
    ):
        marker = "o" if len(order) <= 30 else ""
        ax.semilogx(
            curve.eigenvalues[order],
            curve.survival[round_, order],
            marker=marker,
            color=color,
            label=f"round {round_}",
        )
    return show_legend(ax)


def plot_criteria(result: SimulatedCriteria, *, ax: Axes | None = None) -> Axes:
    """iGCV and leave-one-out beside the true risk that they estimate.

    Parameters
    ----------
    result
        Of `simulate_igcv`.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> len(st.plot_criteria(st.simulate_igcv(*st.make_case(n_samples=30, n_rounds=3), rng=0)).lines)
    3
    """
    ax = labelled_axes(ax, "round", "risk")
    _draw_band(ax, result.risks, color="black", label="true risk")
    _draw_band(ax, result.igcv, color=COLOURS[0], label="iGCV", marker="o", linestyle="--")
    _draw_band(ax, result.loo, color=COLOURS[1], label="leave-one-out", marker="s", linestyle=":")
    return show_legend(ax)


def plot_surface(surface: Surface, criterion: str = "loo", *, ax: Axes | None = None) -> Axes:
    """One criterion over ridge and round, as a multiple of its least value, which a star marks.

    Parameters
    ----------
    surface
        The `surface_` of a fitted `SelfTrainingRegressorCV`.
    criterion
        "loo" or "igcv".
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> errors = np.array([[3.0, 2.0], [1.0, 4.0]])
    >>> st.plot_surface(st.Surface(np.array([0.1, 1.0]), errors, errors)).get_ylabel()
    'ridge'
    """
    values = getattr(surface, check_choice("criterion", criterion, ("loo", "igcv")))
    ax = labelled_axes(ax, "round", "ridge")
    order = np.argsort(surface.ridges)
    ratios = values[order] / values.min()
    image = ax.imshow(
        ratios, origin="lower", aspect="auto", cmap="viridis_r", vmax=min(ratios.max(), 2)
    )
    ax.figure.colorbar(image, ax=ax, label=f"{criterion} over its minimum", extend="max")
    ticks = range(0, len(order), max(len(order) // 6, 1))
    ax.set_yticks(ticks, [f"{surface.ridges[order[tick]]:.2g}" for tick in ticks])
    ax.plot(
        *np.unravel_index(ratios.argmin(), ratios.shape)[::-1], "*", color="black", markersize=13
    )
    return ax


def _draw_band(ax: Axes, trials: FloatArray, **style: Any) -> None:
    mean, margin = trials.mean(axis=0), 2 * standard_error(trials)
    ax.plot(mean, markersize=3.5, **style)
    ax.fill_between(
        np.arange(len(mean)),
        mean - margin,
        mean + margin,
        color=style["color"],
        alpha=0.2,
        linewidth=0,
    )


def spread_rounds(last_round: ArrayLike) -> list[int]:
    """Up to five rounds, closer together at the start, where the most changes."""
    return sorted(
        {
            round(float(share))
            for share in np.array([0, 0.05, 0.15, 0.4, 1]) * np.asarray(last_round)
        }
    )
