"""The pictures of `fit` and `evaluate`. They draw the facts of a report, with a row of panels for each target."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from selftrain.checks import BoolArray, FloatArray
from selftrain.plots.canvas import COLOURS, labelled_axes, new_figure, show_legend

MAX_TARGETS = 24  # a taller picture could not be read
_PREDICTORS = {
    "model": "this model",
    "ridge": "ridge alone",
    "mean": "the mean",
    "covariates": "covariates",
}
_N_MARKED = 3
_MAX_NAME = 24  # characters

Facts = dict[str, Any]


class Points(NamedTuple):
    """One target's labelled rows. `intervals` has two columns."""

    labels: FloatArray
    predictions: FloatArray
    intervals: FloatArray | None = None
    is_flagged: BoolArray | None = None


def draw_fit(report: Facts, points: list[Points], *, with_rounds: bool) -> Figure:
    figure, rows = _new_rows(report, 3 + with_rounds)
    for target, own, axes in zip(report["targets"], points, rows, strict=False):
        _draw_agreement(axes[0], target, own, "held-out prediction")
        _draw_errors(axes[1], _errors(target), "Error to expect")
        _draw_reliance(axes[2], target["relied_on"])
        if with_rounds and target["rounds"]:
            _draw_rounds(axes[3], target)
    return figure


def draw_evaluation(report: Facts, points: list[Points]) -> Figure:
    figure, rows = _new_rows(report, 3)
    for target, own, axes in zip(report["targets"], points, rows, strict=False):
        _draw_agreement(axes[0], target, own, "prediction")
        promised = math.sqrt(target["promised_mse"])
        errors = {
            "promised": (promised, target["promised_standard_error"] / (2 * promised or 1))
        } | _errors(target)
        verdict = (
            "as promised"
            if target["verdict"] == "as promised"
            else f"{target['verdict']} the promise"
        )
        _draw_errors(axes[1], errors, f"The error is {verdict}")
        _draw_intervals(
            axes[2], own, f"{100 * report['coverage']:g}% intervals held {target['covered']:.0%}"
        )
    return figure


def _new_rows(report: Facts, n_columns: int) -> tuple[Figure, list[list[Axes]]]:
    n_targets = len(report["targets"])
    figure, axes = new_figure(n_columns, min(n_targets, MAX_TARGETS))
    if n_targets > MAX_TARGETS:
        figure.suptitle(f"The first {MAX_TARGETS} of {n_targets} targets")
    return figure, [axes[start : start + n_columns] for start in range(0, len(axes), n_columns)]


def _short(name: str, limit: int = _MAX_NAME) -> str:
    """Long names often differ only at their ends, so the middle goes."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= limit else f"{name[: limit // 2]}…{name[1 - limit // 2 :]}"


def _telling_parts(names: list[str], limit: int) -> list[str]:
    """Names that are too long lose the words that all of them share."""
    if len(names) > 1 and max(map(len, names)) > limit:
        pieces = [re.findall(r"[^\W_]+[\W_]*|[\W_]+", name) for name in names]
        shared = set(pieces[0]).intersection(*pieces)
        names = [
            "".join(word for word in words if word not in shared).strip(" _") or "".join(words)
            for words in pieces
        ]
    return [_short(name, limit) for name in names]


def _draw_agreement(ax: Axes, target: Facts, points: Points, y_label: str) -> None:
    labelled_axes(ax, "lab value", y_label).set_title(_short(target["name"], 40), parse_math=False)
    middle = float(np.median(points.labels))
    ax.axline((middle, middle), slope=1, color="grey", linewidth=1)
    ax.plot(points.labels, points.predictions, "o", color=COLOURS[0], markersize=4, alpha=0.6)
    if points.is_flagged is not None and points.is_flagged.any():
        flagged = points.labels[points.is_flagged], points.predictions[points.is_flagged]
        ax.plot(*flagged, "o", color=COLOURS[4], markersize=4, label="flagged")
    # A legend names the worst samples, as labels beside the points could overprint.
    worst_fits = target["worst"][:_N_MARKED]
    names = _telling_parts([worst["id"] for worst in worst_fits], _MAX_NAME)
    for worst, name, marker in zip(worst_fits, names, "s^D", strict=False):
        style: Facts = {"color": COLOURS[1], "markersize": 8, "fillstyle": "none", "label": name}
        ax.plot(worst["value"], worst["prediction"], marker, **style)
    ax.locator_params(nbins=5)
    show_legend(ax)


def _errors(target: Facts) -> dict[str, tuple[float, float]]:
    return {
        _PREDICTORS[name]: (each["rmse"], each["rmse_standard_error"])
        for name, each in target["measures"].items()
    }


def _draw_errors(ax: Axes, errors: dict[str, tuple[float, float]], title: str) -> None:
    heights, spreads = np.nan_to_num(list(errors.values())).T
    colours = [COLOURS[0] if name == _PREDICTORS["model"] else "silver" for name in errors]
    bars = ax.bar(list(errors), heights, yerr=spreads, color=colours, capsize=4)
    ax.bar_label(
        bars, fmt=lambda value: f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}", padding=2
    )
    ax.margins(y=0.12)
    ax.set(ylabel="RMSE, with one standard error", title=title)


def _draw_reliance(ax: Axes, relied_on: Facts) -> None:
    """Names go down the side, where long ones cannot overprint."""
    columns, bands = relied_on["columns"][: 4 if relied_on["bands"] else None], relied_on["bands"]
    ends = _telling_parts(
        [band[end] for band in bands for end in ("first", "last")], _MAX_NAME // 2
    )
    names = _telling_parts([column["name"] for column in columns], _MAX_NAME)
    names += [f"{first} to {last}" for first, last in zip(ends[::2], ends[1::2], strict=True)]
    ax.barh(range(len(names)), [each["share"] for each in columns + bands], color=COLOURS[2])
    ax.set_yticks(range(len(names)), names, parse_math=False, fontsize=8)
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params("x", nbins=4)
    ax.set(xlabel="share of the predictions' variation", title="What it relies on")


def _draw_rounds(ax: Axes, target: Facts) -> None:
    labelled_axes(ax, "round", "mean squared error")
    for key, label, style, colour in [
        ("loo", "leave-one-out", "s-", COLOURS[1]),
        ("igcv", "iGCV", "o:", COLOURS[4]),
    ]:
        if np.isfinite(target["rounds"][key]).any():
            ax.plot(target["rounds"][key], style, color=colour, label=label)
    ax.axhline(target["ridge_mse"], color="black", linestyle="--", label="ridge alone")
    ax.axhline(target["mse"], color=COLOURS[0], label="this model")
    ax.set(
        title="The paper's rounds",
        xlim=(-0.2, max(len(target["rounds"]["loo"]), 2) - 0.8),
        ylim=(0, None),
    )
    show_legend(ax)


def _draw_intervals(ax: Axes, points: Points, title: str) -> None:
    assert points.intervals is not None
    order = np.argsort(points.intervals[:, 1] - points.predictions, kind="stable")
    lower, upper = (points.intervals - points.predictions[:, None])[order].T
    errors, places = (points.labels - points.predictions)[order], np.arange(1, len(order) + 1)
    if np.isfinite(upper).all():
        ax.stairs(
            upper, np.arange(len(order) + 1) + 0.5, baseline=lower, fill=True, color="gainsboro"
        )
    ax.axhline(0, color="grey", linewidth=1)
    is_inside = (lower <= errors) & (errors <= upper)
    for rows, colour in [(is_inside, COLOURS[0]), (~is_inside, COLOURS[1])]:
        ax.plot(places[rows], errors[rows], "o", color=colour, markersize=4, alpha=0.7)
    ax.use_sticky_edges = False
    ax.locator_params("x", integer=True)
    ax.set(
        xlabel="rows, from the narrowest interval", ylabel="lab value minus prediction", title=title
    )
