"""Pictures of a sweep's table. Theory is a line; simulation has bars of two standard errors."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from selftrain.plots.canvas import labelled_axes, show_legend, unused_colour
from selftrain.plots.curves import spread_rounds
from selftrain.research.studies.cases import Build, make_case
from selftrain.research.studies.tracing import Tracer

if TYPE_CHECKING:
    from pandas import DataFrame

_MARKERS = "os^Dv<>"
_AXIS_NAMES = {"aspect_ratio": "p/n", "spikes": "spike"}


def plot_sweep(
    table: "DataFrame",
    x: str = "round",
    by: str | None = None,
    *,
    build: Build = make_case,
    ax: Axes | None = None,
) -> Axes:
    """A sweep's risk against one of its columns. A cross marks the median of a risk that has no mean.

    Parameters
    ----------
    table
        Rows of a result of `sweep`.
    x, by
        The column to plot against, and one with a curve for each of its values.
    build
        The one that the sweep was given. With it, the theory is a smooth curve that breaks at a pole. If
        it does not give back the table's theory, the table's points are joined instead.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> table = st.sweep({"ridge": [0.01, 0.1, 1], "n_rounds": 1}, n_trials=0)
    >>> st.plot_sweep(table, x="ridge", by="round").get_xlabel()
    'ridge'
    """
    keys = [x] if by is None else [x, by]
    if not set(keys) <= set(table.columns):
        raise ValueError(f"table must have the columns {keys}; it has {list(table.columns)}.")
    if table.duplicated(keys).any():
        raise ValueError(
            f"table varies in more than {keys}. Select rows so that each point appears once."
        )
    ax, tracer = labelled_axes(ax, _AXIS_NAMES.get(x, x), "risk"), Tracer(build, x)
    curves = [(None, table)] if by is None else list(table.groupby(by, sort=False, dropna=False))
    names = [""] if by is None else _names(_AXIS_NAMES.get(by, by), [value for value, _ in curves])
    for (_, rows), name, marker in zip(curves, names, cycle(_MARKERS)):
        curve, color = rows.sort_values(x), unused_colour(ax)
        line = _draw_theory(ax, curve, x, tracer, color)
        if not _draw_simulation(ax, curve, x, label=name, color=color, marker=marker):
            line.set_label(name if np.isfinite(line.get_ydata()).any() else "")
    return show_legend(ax)


def _names(column: str, values: list[Any]) -> list[str]:
    """Numbers get as many digits as it takes to tell them apart."""
    for digits in range(4, 18):
        shown = [
            f"{value:.{digits}g}" if isinstance(value, float) else str(value) for value in values
        ]
        if len(set(shown)) == len(shown):
            break
    return [
        text if isinstance(value, str) else f"{column} = {text}"
        for value, text in zip(values, shown, strict=True)
    ]


def _draw_theory(ax: Axes, curve: "DataFrame", x: str, tracer: Tracer, color: str) -> Line2D:
    (line,) = ax.plot(curve[x], curve["theory"], linewidth=1.2, color=color)
    if traced := tracer.trace(curve):
        # The axes keep the limits of the table's points, with room for a dip or a peak but not for a pole.
        line.set_data(*traced)
        finite = curve["theory"][np.isfinite(curve["theory"])]
        ax.update_datalim(np.column_stack([traced[0], np.minimum(traced[1], 1.5 * finite.max())]))
    return line


def _draw_simulation(
    ax: Axes, curve: "DataFrame", x: str, *, label: str, color: str, marker: str
) -> bool:
    """Return whether there was any mean to draw."""
    shown = curve.iloc[:: 1 + len(curve) // 30] if x == "round" else curve
    has_median = shown["median"].notna() if "median" in shown else np.zeros(len(shown), dtype=bool)
    if has_median.any():
        ax.plot(shown[x][has_median], shown["median"][has_median], "x", color=color, markersize=4.5)
    points = shown[~has_median & np.isfinite(shown["theory"]) & shown["simulated"].notna()]
    if len(points):
        bars = 2 * points["standard_error"] if points["standard_error"].notna().any() else None
        style: dict[str, Any] = {
            "markersize": 4.5,
            "fillstyle": "none",
            "linestyle": "none",
            "capsize": 2,
        }
        ax.errorbar(
            points[x],
            points["simulated"],
            bars,
            elinewidth=1,
            label=label,
            color=color,
            marker=marker,
            **style,
        )
    return len(points) > 0


def plot_aspect_ratio(
    table: "DataFrame",
    rounds: Sequence[int] | None = None,
    *,
    build: Build = make_case,
    ax: Axes | None = None,
) -> Axes:
    """Risk against p/n, on a log scale, for some rounds of a sweep over `aspect_ratio`.

    Parameters
    ----------
    table, build
        As in `plot_sweep`.
    rounds
        The rounds to show. The default is up to five.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> table = st.sweep({"aspect_ratio": [0.5, 0.8, 1.25, 2], "n_rounds": 2}, n_trials=10)
    >>> st.plot_aspect_ratio(table, rounds=[0, 2]).get_xlabel()
    'p/n'
    """
    chosen = table[
        table["round"].isin(spread_rounds(table["round"].max()) if rounds is None else rounds)
    ]
    ax = plot_sweep(chosen, "aspect_ratio", "round", build=build, ax=ax)
    ax.set_yscale("log")
    return ax
