"""Pictures of a sweep's table. Theory is a line; simulation has bars of two standard errors."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from selftrain.checks import check_choice
from selftrain.plots.canvas import new_figure, show_legend, unused_colour
from selftrain.plots.curves import spread_rounds
from selftrain.plots.symbols import legend_name, symbol_axes
from selftrain.research.studies.cases import Build, make_case
from selftrain.research.studies.columns import ERROR_RATE_COLUMNS, RISK_COLUMNS
from selftrain.research.studies.tracing import Tracer

if TYPE_CHECKING:
    from pandas import DataFrame

_MARKERS = "os^Dv<>"
_MARKER_SIZE = 4.5  # In points, as is the gap between markers that would otherwise coincide.
_MOST_MARKERS = 30  # With more rounds than this, markers would merge into a band.
_MOST_PANELS = 12  # More would be too small to read on a page.
_LOG_SPAN = 50  # Values that span more than this factor are easier to read on a log scale.


def plot_sweep(
    table: "DataFrame",
    x: str = "round",
    by: str | None = None,
    *,
    y: str = "risk",
    build: Build = make_case,
    ax: Axes | None = None,
) -> Axes:
    """A sweep's risk against one of its columns. A cross marks the median of a risk with no mean.

    Parameters
    ----------
    table
        Rows of a result of `sweep`.
    x, by
        The column to plot against, and one with a curve for each of its values. If all the curves
        share one theory, it is drawn once, and their points are set slightly apart.
    y
        "risk", or "error_rate" for a sweep that has error rates.
    build
        The one that the sweep was given. With it, the theory is a smooth curve that breaks at a
        pole. If it does not give back the table's theory, or the rows are real, the table's points
        are joined instead.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        Those that were drawn on.

    Examples
    --------
    >>> table = st.sweep({"ridge": [0.01, 0.1, 1], "n_rounds": 1}, n_trials=0)
    >>> len(st.plot_sweep(table, x="ridge", by="round").lines)
    2
    """
    keys = [x] if by is None else [x, by]
    if not set(keys) <= set(table.columns):
        raise ValueError(f"table must have the columns {keys}; it has {list(table.columns)}.")
    if table.duplicated(keys).any():
        raise ValueError(
            f"table varies in more than {keys}. Select rows so that each point appears once."
        )
    if check_choice("y", y, ("risk", "error_rate")) == "error_rate":
        table = _error_rates_as_risks(table)
    ax, tracer = symbol_axes(ax, x, y), Tracer(build, x, y)
    groups = [(None, table)] if by is None else list(table.groupby(by, sort=False, dropna=False))
    curves = [rows.sort_values(x) for _, rows in groups]
    names = [""] if by is None else _names(by, [value for value, _ in groups])

    if _share_one_theory(curves, x):
        _draw_theory(ax, curves[0], x, tracer, unused_colour(ax)).set_label("theory")
        shifts = _MARKER_SIZE * (np.arange(len(curves)) - (len(curves) - 1) / 2)
        for curve, name, marker, shift in zip(curves, names, cycle(_MARKERS), shifts):
            before = set(ax.get_children())
            _draw_simulation(ax, curve, x, name, unused_colour(ax), marker)
            # The points move only once drawn, because the axes take their limits from unmoved ones.
            sideways = ScaledTranslation(shift / 72, 0, ax.figure.dpi_scale_trans)
            for artist in set(ax.get_children()) - before:
                artist.set_transform(ax.transData + sideways)
        return show_legend(ax)
    for curve, name, marker in zip(curves, names, cycle(_MARKERS)):
        color = unused_colour(ax)
        line = _draw_theory(ax, curve, x, tracer, color)
        if not _draw_simulation(ax, curve, x, name, color, marker):
            line.set_label(name if np.isfinite(line.get_ydata()).any() else "")
    return show_legend(ax)


def _error_rates_as_risks(table: "DataFrame") -> "DataFrame":
    if ERROR_RATE_COLUMNS[0] not in table:
        raise ValueError("table has no error rates. Give sweep the argument error_rates=True.")
    risks = [*RISK_COLUMNS, "median"]
    renamed = dict(zip(ERROR_RATE_COLUMNS, RISK_COLUMNS, strict=True))
    return table.drop(columns=risks, errors="ignore").rename(columns=renamed)


def _share_one_theory(curves: list["DataFrame"], x: str) -> bool:
    """Whether there are several simulations of one prediction, as when only the rows differ."""
    lines = [curve[[x, "theory"]].reset_index(drop=True) for curve in curves]
    have_points = all(curve["simulated"].notna().any() for curve in curves)
    return len(lines) > 1 and have_points and all(line.equals(lines[0]) for line in lines)


def _names(column: str, values: list[Any]) -> list[str]:
    """Numbers get as many digits as it takes to tell them apart."""
    for digits in range(4, 18):
        shown = [
            f"{value:.{digits}g}" if isinstance(value, float) else str(value) for value in values
        ]
        if len(set(shown)) == len(shown):
            break
    return [
        text if isinstance(value, str) else f"{legend_name(column)} = {text}"
        for value, text in zip(values, shown, strict=True)
    ]


def _draw_theory(ax: Axes, curve: "DataFrame", x: str, tracer: Tracer, color: str) -> Line2D:
    (line,) = ax.plot(curve[x], curve["theory"], linewidth=1.2, color=color)
    if traced := tracer.trace(curve):
        # The axes make room for a dip or a peak between the table's points, but not for a pole.
        line.set_data(*traced)
        finite = curve["theory"][np.isfinite(curve["theory"])]
        ax.update_datalim(np.column_stack([traced[0], np.minimum(traced[1], 1.5 * finite.max())]))
    return line


def _draw_simulation(
    ax: Axes, curve: "DataFrame", x: str, label: str, color: str, marker: str
) -> bool:
    """Return whether there was any mean to draw."""
    shown = curve.iloc[:: 1 + len(curve) // _MOST_MARKERS] if x == "round" else curve
    style: dict[str, Any] = {"color": color, "markersize": _MARKER_SIZE, "linestyle": "none"}
    has_median = shown["median"].notna() if "median" in shown else np.full(len(shown), False)
    if has_median.any():
        ax.plot(shown[x][has_median], shown["median"][has_median], marker="x", **style)
    points = shown[~has_median & np.isfinite(shown["theory"]) & shown["simulated"].notna()]
    if len(points):
        bars = 2 * points["standard_error"] if points["standard_error"].notna().any() else None
        style |= {"marker": marker, "fillstyle": "none", "capsize": 2, "elinewidth": 1}
        ax.errorbar(points[x], points["simulated"], bars, label=label, **style)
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
        Those that were drawn on.

    Examples
    --------
    >>> table = st.sweep({"aspect_ratio": [0.5, 0.8, 1.25, 2], "n_rounds": 2}, n_trials=10)
    >>> st.plot_aspect_ratio(table, rounds=[0, 2]).get_yscale()
    'log'
    """
    shown = spread_rounds(table["round"].max()) if rounds is None else rounds
    ax = plot_sweep(table[table["round"].isin(shown)], "aspect_ratio", "round", build=build, ax=ax)
    ax.set_yscale("log")
    return ax


class SweepLayout(NamedTuple):
    """Which column runs along the x-axis, which has a curve for each value, and which a panel."""

    x: str
    by: str | None
    panels: list[str]


def choose_layout(grid: Mapping[str, Sequence[Any]], x: str | None = None) -> SweepLayout:
    """By default x is the numeric setting with the most values, if it has four or more."""
    varied = [name for name in grid if len(grid[name]) > 1]
    varied.sort(key=lambda name: -len(grid[name]))
    numeric = [name for name in varied if all(isinstance(value, Real) for value in grid[name])]
    has_rounds = list(grid.get("n_rounds", [])) != [0]
    if x is None:
        suitable = [name for name in numeric if len(grid[name]) >= 4 or not has_rounds]
        x = suitable[0] if suitable else "round"
    check_choice("The setting on the x-axis", x, ["round", *numeric])
    others = [name for name in (["round", *varied] if has_rounds else varied) if name != x]
    n_panels = math.prod(len(grid[name]) for name in others[1:])
    if n_panels > _MOST_PANELS:
        raise ValueError(
            f"The picture would need {n_panels:,} panels, one for each value of "
            f"{' and '.join(others[1:])}, and at most {_MOST_PANELS} fit. Vary fewer settings, or "
            "draw parts of the table with plot_sweep."
        )
    return SweepLayout(x, others[0] if others else None, others[1:])


def draw_sweep(table: "DataFrame", layout: SweepLayout, build: Build) -> Figure:
    """The whole of a sweep. It shows the error rates if the table has them, and else the risk."""
    x, by, panel_columns = layout
    shows_rates = ERROR_RATE_COLUMNS[0] in table
    panels = [table]
    if panel_columns:
        panels = [rows for _, rows in table.groupby(panel_columns, sort=False)]
    n_rows = math.ceil(len(panels) / 3)
    figure, axes = new_figure(math.ceil(len(panels) / n_rows), n_rows)
    for rows, ax in zip(panels, axes, strict=False):
        if by == "round":
            rows = rows[rows["round"].isin(spread_rounds(rows["round"].max()))]
        plot_sweep(rows, x, by, y="error_rate" if shows_rates else "risk", build=build, ax=ax)
        settings = [_names(name, rows[name].tolist()[:1])[0] for name in panel_columns]
        ax.set_title(", ".join(settings), fontsize="medium", parse_math=False)
        if _spans_decades(rows[x]):
            ax.set_xscale("log")
        if not shows_rates and _spans_decades(rows["theory"]):
            ax.set_yscale("log")
    for unused in axes[len(panels) :]:
        unused.remove()
    return figure


def _spans_decades(column: Any) -> bool:
    values = column[np.isfinite(column)]
    return bool(0 < _LOG_SPAN * values.min() < values.max())
