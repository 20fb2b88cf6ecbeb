"""The paper's linear figures, their numbers, and a report on its claims."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from selftrain.checks import check_choice, check_count
from selftrain.output import atomic_path
from selftrain.parallel import can_show_progress, progress_bar
from selftrain.plots.canvas import new_figure, save_figure
from selftrain.plots.sweeps import plot_sweep
from selftrain.plots.symbols import symbol_axes
from selftrain.research.studies import claims
from selftrain.research.studies import figures as figure_tables
from selftrain.research.studies.cases import make_case


class _Panel(NamedTuple):
    title: str
    x: str
    by: str | None
    y: str = "risk"
    log_axes: str = ""


class _Figure(NamedTuple):
    title: str
    compute: Callable[[int], pd.DataFrame]
    panels: tuple[_Panel, _Panel]
    check: Callable[[pd.DataFrame], claims.Claims]
    our_choices: str
    covariance: str = "spiked"


_BY_RATIO = _Panel("Risk against the aspect ratio", "aspect_ratio", "round", log_axes="y")
_BY_ROUND = _Panel("Risk against round", "round", "aspect_ratio", log_axes="y")
_FIGURES = {
    "figure1": _Figure(
        "One spike of 25",
        figure_tables.one_spike,
        (_BY_RATIO, _BY_ROUND),
        claims.u_shape,
        "the p/n grid and rounds of (a), 12 rounds in (b), and 2,000 trials",
    ),
    "figure2": _Figure(
        "The two parts of the risk",
        figure_tables.error_parts,
        (
            _Panel("Forgetting", "round", "aspect_ratio", "systematic"),
            _Panel("Denoising", "round", "aspect_ratio", "stochastic"),
        ),
        claims.opposing_parts,
        "the values of p/n, 12 rounds, and 40 trials",
    ),
    "figure3": _Figure(
        "Spike strength",
        figure_tables.spike_strength,
        (
            _Panel(r"Risk against round, $\rho = 2$", "round", "spikes"),
            _Panel(r"Self-training against ridge, $\rho = 2$", "spikes", "curve", log_axes="xy"),
        ),
        claims.strong_spikes,
        "p/n = 2, the spikes, tuning by theory, and 2,000 trials in (a) and 400 in (b)",
    ),
    "figure4": _Figure(
        "iGCV against the true risk",
        figure_tables.criteria,
        (
            _Panel("Against the aspect ratio, $t = 2$", "aspect_ratio", "curve"),
            _Panel(r"Against round, $\rho = 2$", "round", "curve"),
        ),
        claims.consistent_criterion,
        "the spike of 25, the exact ridgeless limit, round 2 and 16 trials in (a), "
        "p/n = 2 and 24 trials in (b)",
    ),
    "figure5": _Figure(
        "Eigenvalues 1/i, with the first ten coefficients 1",
        figure_tables.power_law,
        (_BY_RATIO, _BY_ROUND),
        claims.u_shape,
        "the p/n grid and rounds of (a), and 200 trials",
        covariance="power-law",
    ),
    "theorem3_6": _Figure(
        "Filtering several spikes",
        figure_tables.several_spikes,
        (
            _Panel("Each spike's coefficient", "round", "spikes", "survival"),
            _Panel("Risk with all three spikes", "round", None),
        ),
        claims.spectral_filter,
        "everything: spikes of 50, 10 and 3, p/n = 2, and 40 trials in (a) and 2,000 in (b)",
    ),
}
_PREFACE = """# Claims of Wu, Yang and Sun (arXiv 2602.14029), checked

All fits have n = 500 and noise 1, each spike has coefficient 1, and rounds are ridgeless. Lines are
theory, points are simulation, and bars are two standard errors. Every check uses the simulated
numbers in the figure's CSV file. The seed is {seed}. The paper's CIFAR-10 appendix is not covered.
"""


def reproduce(
    folder: str | os.PathLike[str],
    seed: int = 0,
    *,
    figures: Iterable[str | int] | str | int | None = None,
    titles: bool = True,
    footnotes: bool = True,
) -> dict[str, bool]:
    """Redraw the paper's linear figures, and check its claims against their numbers.

    A terminal or notebook shows a progress bar. Anywhere else, standard error gets a line as each
    figure is finished.

    Parameters
    ----------
    folder
        Receives each figure as PNG, PDF and CSV, and report.md on the figures that were drawn.
    seed
        Of all the simulations. A figure does not depend on which others are drawn.
    figures
        Some of "figure1" to "figure5" and "theorem3_6". The numbers 1 to 5 also serve. The default
        is all six.
    titles
        Whether each figure and panel has a title. Without them, a panel keeps only its letter.
    footnotes
        Whether each figure says, below its panels, what its lines and points are.

    Returns
    -------
    dict
        Whether each claim holds.

    Examples
    --------
    >>> all(st.reproduce("figures", figures=[1], titles=False).values())
    True
    """
    seed, folder, names = check_count("seed", seed, low=0), Path(folder), _chosen(figures)
    folder.mkdir(parents=True, exist_ok=True)
    report = [_PREFACE.format(seed=seed)]
    outcomes: dict[str, bool] = {}
    with progress_bar("Reproducing", len(names)) as advance:
        for name in names:
            figure = _FIGURES[name]
            table = figure.compute(seed)
            with atomic_path(folder / f"{name}.csv") as temporary:
                table.to_csv(temporary, index=False)
            canvas = _draw(table, figure, titles, footnotes)
            for suffix in ("png", "pdf"):
                save_figure(canvas, folder / f"{name}.{suffix}")

            checked = [*figure.check(table), *claims.agreement(table)]
            report.append(_report_section(name, figure, checked))
            outcomes |= {f"{name}: {claim}": holds for claim, _, holds in checked}
            advance()
            if not can_show_progress():
                n_holding = sum(holds for *_, holds in checked)
                print(f"{name}: {n_holding} of {len(checked)} claims hold.", file=sys.stderr)
    with atomic_path(folder / "report.md") as temporary:
        temporary.write_text("\n".join(report), encoding="utf-8")
    return outcomes


def _chosen(wanted: Iterable[str | int] | str | int | None) -> list[str]:
    """The names of the wanted figures, in the paper's order."""
    if wanted is None:
        return list(_FIGURES)
    given = [wanted] if isinstance(wanted, str | int) else wanted
    names = [f"figure{each}" if str(each).isdecimal() else each for each in given]
    for name in names or [""]:
        check_choice("Each of figures", name, _FIGURES)
    return [name for name in _FIGURES if name in names]


def _report_section(name: str, figure: _Figure, checked: list[tuple[str, str, bool]]) -> str:
    lines = [
        f"## {figure.title}\n",
        f"![{name}]({name}.png)\n",
        f"Our own choices: {figure.our_choices}.\n",
        "| Claim | Evidence | Result |",
        "|---|---|---|",
    ]
    for claim, evidence, holds in checked:
        lines.append(f"| {claim} | {evidence} | {'holds' if holds else '**does not hold**'} |")
    return "\n".join(lines) + "\n"


def _draw(table: pd.DataFrame, figure: _Figure, titles: bool, footnotes: bool) -> Figure:
    canvas, axes = new_figure(2)
    if titles:
        canvas.suptitle(figure.title)
    if footnotes:
        canvas.supxlabel("Lines: theory. Points: simulation ± 2 standard errors.", fontsize="small")
    build = partial(make_case, covariance=figure.covariance)
    for letter, panel, ax in zip("ab", figure.panels, axes, strict=True):
        plot_sweep(table[table["panel"] == letter], panel.x, panel.by, build=build, ax=ax)
        symbol_axes(ax, panel.x, panel.y)
        title = f"({letter}) {panel.title}" if titles else f"({letter})"
        ax.set_title(title, loc="left", fontsize="medium")
        ax.set(**{f"{axis}scale": "log" for axis in panel.log_axes})
        if "y" in panel.log_axes:
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.yaxis.set_major_formatter(FormatStrFormatter("%g"))
            ax.yaxis.set_minor_formatter(NullFormatter())
    return canvas
