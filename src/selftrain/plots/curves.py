"""Pictures of results. Theory is a line; simulation is points in a band of two standard errors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from selftrain.checks import FloatArray, check_choice
from selftrain.learning.fitting.rounds import Surface
from selftrain.plots.canvas import COLOURS, show_legend, unused_colour
from selftrain.plots.symbols import THEORY_COLOUR, legend_name, symbol_axes
from selftrain.research.simulation.igcv import SimulatedCriteria
from selftrain.research.simulation.risk import SimulatedRisk, standard_error
from selftrain.research.theory.curve import FitRisks, PredictedRisk, RiskCurve


def plot_risk(
    *results: PredictedRisk | SimulatedRisk,
    label: str | None = None,
    color: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Risk by round, or by position in a list of fits. A ring marks the theory's best.

    Parameters
    ----------
    *results
        A result of `deterministic_risk`, one of `simulate_risk`, or both, for one setting.
        A risk that has no mean is shown by its median.
    label
        The legend's entry for this setting, shown as plain text.
    color
        The default is one that the axes do not have yet.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        Those that were drawn on.

    Examples
    --------
    >>> case = st.make_case(n_rounds=5)
    >>> st.plot_risk(st.deterministic_risk(*case), st.simulate_risk(*case, rng=0)).get_ylabel()
    'risk $R_t$'
    """
    if not results or not all(isinstance(each, PredictedRisk | SimulatedRisk) for each in results):
        raise ValueError(
            "plot_risk takes results of deterministic_risk or simulate_risk. Call those first."
        )
    series = [each if isinstance(each, SimulatedRisk) else each.total for each in results]
    return _draw_setting(symbol_axes(ax, "round", "risk"), series, label, color)


def plot_error_rate(
    *results: RiskCurve | FitRisks | SimulatedRisk,
    label: str | None = None,
    color: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often the predicted sign is wrong, by round. A ring marks the theory's best round.

    Parameters
    ----------
    *results
        A result of `deterministic_risk` for Gaussian rows, one of `simulate_risk` for a `Problem`,
        or both.
    label, color, ax
        As in `plot_risk`.

    Returns
    -------
    Axes
        Those that were drawn on.

    Examples
    --------
    >>> case = st.make_case(n_rounds=5, hard_labels=True)
    >>> st.plot_error_rate(st.deterministic_risk(*case), label="hard").get_ylabel()
    'error rate'
    """
    series: list[FloatArray | SimulatedRisk] = []
    for result in results:
        if isinstance(result, RiskCurve | FitRisks):
            series.append(result.error_rate)
        elif isinstance(result, SimulatedRisk) and result.error_rates is not None:
            has_mean = np.full(len(result.has_mean), True)  # A rate is bounded, unlike a risk.
            series.append(replace(result, risks=result.error_rates, has_mean=has_mean))
    if not results or len(series) < len(results):
        raise ValueError(
            "plot_error_rate takes results of deterministic_risk or simulate_risk for a Problem. "
            "A Dataset and the theory of real rows have no error rate."
        )
    return _draw_setting(symbol_axes(ax, "round", "error_rate"), series, label, color)


def _draw_setting(
    ax: Axes, series: Sequence[FloatArray | SimulatedRisk], label: str | None, color: str | None
) -> Axes:
    """Draw predicted values as a line and simulated ones as points, all in one colour."""
    color, n_before = color or unused_colour(ax), len(ax.lines)
    for each in series:
        if isinstance(each, SimulatedRisk):
            _draw_simulation(ax, each, color)
        elif np.isfinite(each).any():
            ax.plot(each, color=color, label="theory")
            _draw_ring(ax, int(np.nanargmin(each)), float(np.nanmin(each)), color)
    if label is not None:
        for index, line in enumerate(ax.lines[n_before:]):
            line.set_label("" if index else label)
    return show_legend(ax)


def _draw_ring(ax: Axes, x: float, y: float, color: str) -> None:
    """Mark a best value with a ring, which leaves a simulated point there in view."""
    ax.plot(x, y, "o", color=color, fillstyle="none", markersize=12)


def _draw_simulation(ax: Axes, result: SimulatedRisk, color: str) -> None:
    if result.has_mean.any():
        name = "simulation ± 2 s.e." if len(result.risks) > 1 else "simulation"
        trials = np.where(result.has_mean, result.risks, np.nan)
        _draw_band(ax, trials, color=color, label=name, marker="o", linestyle="none")
    if not result.has_mean.all():
        medians = np.where(result.has_mean, np.nan, result.median)
        ax.plot(medians, "x", color=color, label="median of simulation")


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
        Those that were drawn on.

    Examples
    --------
    >>> len(st.plot_parts(st.deterministic_risk(*st.make_case())).lines)
    3
    """
    ax = symbol_axes(ax, "round", "risk")
    for values, style, color, name in [
        (curve.total, "-", THEORY_COLOUR, "total"),
        (curve.systematic, "--", COLOURS[1], "systematic (forgetting)"),
        (curve.stochastic, ":", COLOURS[2], "stochastic (noise)"),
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
        Those that were drawn on.

    Examples
    --------
    >>> curve = st.deterministic_risk(*st.make_case(covariance="power-law"))
    >>> len(st.plot_filter(curve, rounds=[0, 5]).lines)
    2
    """
    if not isinstance(curve, RiskCurve):
        raise ValueError("plot_filter needs the result of deterministic_risk for a Schedule.")
    ax = symbol_axes(ax, "eigenvalue", "survival")
    order = np.argsort(curve.eigenvalues)[np.count_nonzero(curve.eigenvalues == 0) :]
    shown = spread_rounds(len(curve.total) - 1) if rounds is None else rounds
    colors = colormaps["viridis"](np.linspace(0, 0.85, len(shown)))
    marker = "o" if len(order) <= 30 else ""  # More markers would merge into a band.
    for round_, color in zip(shown, colors, strict=True):
        shares, label = curve.survival[round_, order], f"{legend_name('round')} = {round_}"
        ax.semilogx(curve.eigenvalues[order], shares, marker=marker, color=color, label=label)
    return show_legend(ax)


def plot_criteria(result: SimulatedCriteria, *, ax: Axes | None = None) -> Axes:
    """iGCV and leave-one-out beside the true risk that they estimate.

    Parameters
    ----------
    result
        A result of `simulate_igcv`.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        Those that were drawn on.

    Examples
    --------
    >>> result = st.simulate_igcv(*st.make_case(n_samples=30, n_rounds=3), rng=0)
    >>> len(st.plot_criteria(result).lines)
    3
    """
    ax = symbol_axes(ax, "round", "risk")
    _draw_band(ax, result.risks, color="black", label="true risk")
    # The two criteria are often equal, so the second has open markers that surround the first's.
    _draw_band(ax, result.igcv, color=COLOURS[2], label="iGCV", marker="o", linestyle="--")
    around: dict[str, Any] = {"marker": "s", "markersize": 7, "fillstyle": "none", "linestyle": ":"}
    _draw_band(ax, result.loo, color=COLOURS[1], label="leave-one-out", **around)
    return show_legend(ax)


def plot_surface(surface: Surface, criterion: str = "loo", *, ax: Axes | None = None) -> Axes:
    """One criterion over ridge and round, as a multiple of its least value, which a ring marks.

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
        Those that were drawn on.

    Examples
    --------
    >>> errors = np.array([[3.0, 2.0], [1.0, 4.0]])
    >>> st.plot_surface(st.Surface(np.array([0.1, 1.0]), errors, errors)).get_xlabel()
    'round $t$'
    """
    values = getattr(surface, check_choice("criterion", criterion, ("loo", "igcv")))
    ax = symbol_axes(ax, "round", "ridge")
    order = np.argsort(surface.ridges)
    ratios = values[order] / values.min()
    image = ax.imshow(
        ratios, origin="lower", aspect="auto", cmap="viridis_r", vmax=min(ratios.max(), 2)
    )
    ax.figure.colorbar(image, ax=ax, label=f"{criterion} over its minimum", extend="max")
    ticks = range(0, len(order), max(len(order) // 6, 1))
    ax.set_yticks(ticks, [f"{surface.ridges[order[tick]]:.2g}" for tick in ticks])
    best_row, best_round = divmod(int(ratios.argmin()), ratios.shape[1])
    _draw_ring(ax, best_round, best_row, "black")
    return ax


def _draw_band(ax: Axes, trials: FloatArray, **style: Any) -> None:
    mean, margin = trials.mean(axis=0), 2 * standard_error(trials)
    ax.plot(mean, **{"markersize": 3.5, **style})
    rounds, low, high = np.arange(len(mean)), mean - margin, mean + margin
    ax.fill_between(rounds, low, high, color=style["color"], alpha=0.2, linewidth=0)


def spread_rounds(last_round: int) -> list[int]:
    """Up to five rounds, closer together at the start, where the most changes."""
    return sorted({round(share * last_round) for share in (0, 0.05, 0.15, 0.4, 1)})
