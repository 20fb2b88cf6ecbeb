"""What every picture shares: its colours, its size and how it is saved."""

import colorsys
import re
from itertools import chain, count
from os import PathLike
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from selftrain.output import PICTURE_MARK, atomic_path

# Okabe and Ito's colours, which stay apart for readers who are colour-blind.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_UNLABELLED = re.compile(r"|_nolegend_|_(child|container|line)\d+")  # Matplotlib's own names
# The mark by which a command knows a picture that it may replace, as each format takes it.
_MARKS: dict[str, Any] = {
    "png": {"metadata": {"Software": PICTURE_MARK}},
    **{kind: {"metadata": {"Creator": PICTURE_MARK}} for kind in ("pdf", "svg", "eps")},
    **{kind: {"pil_kwargs": {"comment": PICTURE_MARK}} for kind in ("jpg", "jpeg")},
    **{kind: {"pil_kwargs": {"software": PICTURE_MARK}} for kind in ("tif", "tiff")},
}


def labelled_axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    """`ax`, or the axes of a new figure, with these labels as plain text."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)
    if x_label == "round":
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    return ax


def unused_colour(ax: Axes) -> str:
    """The first of `COLOURS` that no line has, and then hues that step by the golden ratio."""
    used = {to_hex(line.get_color()) for line in ax.lines}
    more = (
        to_hex(colorsys.hsv_to_rgb((0.76 + 0.618034 * k) % 1, 0.75, (0.6, 0.85, 0.45)[k % 3]))
        for k in count()
    )
    return next(colour for colour in chain(COLOURS, more) if colour.lower() not in used)


def show_legend(ax: Axes) -> Axes:
    """List the labels letter for letter, even if they start with _ or hold dollar signs."""
    drawn: list[Any] = [*ax.lines, *ax.collections, *ax.patches, *ax.containers]
    handles = [each for each in drawn if not _UNLABELLED.fullmatch(str(each.get_label() or ""))]
    if handles:
        legend = ax.legend(
            handles, ["label"] * len(handles), frameon=False, ncols=1 + len(handles) // 11
        )
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            text.set(text=handle.get_label(), parse_math=False)
    return ax


def new_figure(n_columns: int = 1, n_rows: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure that needs no display, with its axes in reading order."""
    figure = Figure(figsize=(4.8 * n_columns, 3.7 * n_rows), layout="constrained")
    return figure, list(figure.subplots(n_rows, n_columns, squeeze=False).flat)


def save_figure(figure: Figure, path: str | PathLike[str]) -> None:
    # Text stays text, in fonts that publishers accept.
    fonts: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}
    with atomic_path(path) as temporary, rc_context(fonts):
        kind = temporary.suffix[1:].lower() or "png"
        figure.savefig(temporary, dpi=200, format=kind, **_MARKS.get(kind, {}))
