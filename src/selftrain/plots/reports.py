"""The pictures of `fit` and `evaluate`, with a row of panels for each target."""

import re
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.judging.covariates import Levels
from selftrain.learning.judging.measures import in_order_of
from selftrain.plots.canvas import COLOURS, labelled_axes, new_figure

MAX_TARGETS = 24  # A taller picture could not be read.
_MAX_LEVELS = 20  # The names of more would overprint.
_MAX_NAME = 24  # characters
_MANY_POINTS = 1000  # More are drawn smaller, and as an image, which keeps a PDF small.
_MARKS = [("s", COLOURS[1]), ("^", COLOURS[3]), ("D", COLOURS[6])]  # of the worst samples

Facts = dict[str, Any]


class Spectra(NamedTuple):
    columns: list[str]
    marked: FloatArray
    usual: FloatArray


class Points(NamedTuple):
    """One target's labelled rows."""

    labels: FloatArray
    predictions: FloatArray
    is_flagged: BoolArray
    marked: IntArray  # the worst rows, in the order of the report
    within: tuple[FloatArray, FloatArray] | None = None  # both, less the covariates' effects
    factor: tuple[str, Levels] | None = None
    spectra: Spectra | None = None
    intervals: FloatArray | None = None


def draw_fit(report: Facts, points: list[Points]) -> Figure:
    with_rounds = any(target["rounds"] for target in report["targets"])
    figure, rows = _new_rows(report, 4 if with_rounds else 3)
    for target, own, axes in zip(report["targets"], points, rows, strict=False):
        _draw_agreement(axes[0], target, own, "held-out prediction", "may be mistyped")
        if own.spectra:
            _draw_spectra(axes[1], own.spectra)
        elif own.factor:
            _draw_levels(axes[1], own, *own.factor)
        else:
            _draw_ranking(axes[1], own)
        _draw_reliance(axes[2], target["relied_on"], report["covariates"])
        if with_rounds:
            _draw_rounds(axes[3], target)
    return figure


def draw_evaluation(report: Facts, points: list[Points | None]) -> Figure:
    """A target has no points if all of its rows were fitted."""
    figure, rows = _new_rows(report, 3)
    for target, own, axes in zip(report["targets"], points, rows, strict=False):
        if own is None:
            for ax in axes:
                ax.set_axis_off()
            text = f"{_short(target['name'])}: every row was used in the fit"
            axes[1].text(0.5, 0.5, text, ha="center", parse_math=False)
            continue
        _draw_agreement(axes[0], target, own, "prediction", "flagged")
        if own.factor:
            _draw_levels(axes[1], own, *own.factor)
        else:
            _draw_drift(axes[1], own)
        title = f"{100 * report['coverage']:g}% intervals held {target['covered']:.0%}"
        _draw_intervals(axes[2], own, title)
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


def _draw_dots(ax: Axes, x: Any, y: Any, colour: str = COLOURS[0], label: str = "") -> None:
    is_crowded = len(x) > _MANY_POINTS
    size, alpha = (2, 0.35) if is_crowded else (4, 0.6)
    ax.plot(x, y, "o", color=colour, ms=size, alpha=alpha, rasterized=is_crowded, label=label)


def _show_legend_below(ax: Axes) -> None:
    """Outside the axes it can hide no point. Its labels are shown letter for letter."""
    handles = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    place: Facts = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 2}
    legend = ax.legend(handles, ["label"] * len(handles), frameon=False, fontsize=8, **place)
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), parse_math=False)


def _draw_agreement(ax: Axes, target: Facts, points: Points, y_label: str, flag: str) -> None:
    labels, predictions = points.within or (points.labels, points.predictions)
    title = _short(target["name"], 30)
    ax.set_title(f"{title}, within levels" if points.within else title, parse_math=False)
    labelled_axes(ax, "lab value, less its level's mean" if points.within else "lab value", y_label)
    middle = float(np.median(labels))
    ax.axline((middle, middle), slope=1, color="grey", linewidth=1)
    _draw_dots(ax, labels, predictions)
    if points.is_flagged.any():
        _draw_dots(ax, labels[points.is_flagged], predictions[points.is_flagged], COLOURS[4], flag)
    # A legend names the worst samples, as labels beside the points could overprint.
    worst = target["worst"][: len(points.marked)]
    names = [", ".join([row["id"], *row["levels"].values()]) for row in worst]
    names = _telling_parts(names, _MAX_NAME)
    for at, name, (marker, colour) in zip(points.marked, names, _MARKS, strict=False):
        ax.plot(labels[at], predictions[at], marker, color=colour, ms=8, mfc="none", label=name)
    ax.locator_params(nbins=5)
    _show_legend_below(ax)


def _draw_spectra(ax: Axes, spectra: Spectra) -> None:
    """A sample that fits badly and has an odd spectrum points to the scan, and not to the lab."""
    ax.plot(spectra.usual.T, color="silver", linewidth=0.5)
    for spectrum, (_, colour) in zip(spectra.marked, _MARKS, strict=False):
        ax.plot(spectrum, color=colour, linewidth=1.2)
    ticks = np.linspace(0, len(spectra.columns) - 1, 4).round().astype(int)
    names = _telling_parts([spectra.columns[at] for at in ticks], _MAX_NAME // 2)
    ax.set_xticks(ticks, names, parse_math=False, fontsize=8)
    ax.set(xlabel="column", ylabel="value", title="Spectra, with the worst fits in colour")


def _draw_levels(ax: Axes, points: Points, covariate: str, levels: Levels) -> None:
    names, is_shown = levels.names[:_MAX_LEVELS], levels.numbers < _MAX_LEVELS
    heights = levels.numbers + np.random.default_rng(0).uniform(-0.25, 0.25, len(is_shown))
    ax.axvline(0, color="grey", linewidth=1)
    _draw_dots(ax, (points.labels - points.predictions)[is_shown], heights[is_shown])
    ax.set_yticks(range(len(names)), _telling_parts(names, _MAX_NAME), parse_math=False, fontsize=8)
    ax.set(xlabel="lab value minus prediction", ylim=(len(names) - 0.5, -0.5))
    ax.locator_params("x", nbins=5)
    which = "" if is_shown.all() else f" (the {_MAX_LEVELS} largest)"
    ax.set_title(f"Errors by {_short(covariate)}{which}", parse_math=False)


def _draw_ranking(ax: Axes, points: Points) -> None:
    labels, predictions = points.within or (points.labels, points.predictions)
    # A bar of fewer than three rows would show little but noise.
    parts = np.array_split(in_order_of(predictions, labels), np.clip(len(labels) // 3, 2, 10))
    gains = [part.mean() - labels.mean() for part in parts]
    ax.axhline(0, color="grey", linewidth=1)
    ax.bar(range(len(parts)), gains, color=COLOURS[0])
    ax.set_xticks([0, len(parts) - 1], ["lowest", "highest"])
    ax.set(xlabel="rows, by held-out prediction", ylabel="mean lab value, less that of all")
    ax.set_title("How well it ranks")


def _draw_drift(ax: Axes, points: Points) -> None:
    ax.axhline(0, color="grey", linewidth=1)
    _draw_dots(ax, np.arange(1, len(points.labels) + 1), points.labels - points.predictions)
    ax.locator_params("x", integer=True, nbins=5)
    ax.set(xlabel="rows, in the order of the file", ylabel="lab value minus prediction")
    ax.set_title("Offset and drift")


def _draw_reliance(ax: Axes, relied_on: Facts, covariates: list[str]) -> None:
    """Names go down the side, where long ones cannot overprint."""
    # A covariate's offsets would dwarf the features, and the other panels leave them out too.
    columns = [each for each in relied_on["columns"] if each["name"] not in covariates]
    columns, bands = columns[:4] if relied_on["bands"] else columns, relied_on["bands"]
    ends = [band[end] for band in bands for end in ("first", "last")]
    ends = _telling_parts(ends, _MAX_NAME // 2)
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
    _show_legend_below(ax)


def _draw_intervals(ax: Axes, points: Points, title: str) -> None:
    assert points.intervals is not None
    order = np.argsort(points.intervals[:, 1] - points.predictions, kind="stable")
    lower, upper = (points.intervals - points.predictions[:, None])[order].T
    errors, places = (points.labels - points.predictions)[order], np.arange(1, len(order) + 1)
    if np.isfinite(upper - lower).all():
        # The picture has too few pixels to show the interval of each of many rows.
        shown = np.arange(0, len(order), 1 + len(order) // _MANY_POINTS)
        edges = np.append(shown, len(order)) + 0.5
        ax.stairs(upper[shown], edges, baseline=lower[shown], fill=True, color="gainsboro")
    ax.axhline(0, color="grey", linewidth=1)
    is_inside = (lower <= errors) & (errors <= upper)
    for rows, colour in [(is_inside, COLOURS[0]), (~is_inside, COLOURS[1])]:
        _draw_dots(ax, places[rows], errors[rows], colour)
    ax.use_sticky_edges = False
    ax.locator_params("x", integer=True, nbins=5)
    ax.set(xlabel="rows, from the narrowest interval", ylabel="lab value minus prediction")
    ax.set_title(title)
