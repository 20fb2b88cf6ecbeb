"""The paper's linear figures, their numbers, and a report on its claims."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from selftrain.checks import check_count
from selftrain.output import atomic_path
from selftrain.parallel import progress_bar
from selftrain.plots.canvas import new_figure, save_figure
from selftrain.plots.sweeps import plot_sweep
from selftrain.research.studies import claims, figures
from selftrain.research.studies.cases import make_case


class _Panel(NamedTuple):
    title: str
    x: str
    by: str | None
    y_label: str = "risk"
    log_axes: str = ""


class _Figure(NamedTuple):
    title: str
    compute: Callable[[int], pd.DataFrame]
    panels: tuple[_Panel, _Panel]
    check: Callable[[pd.DataFrame], claims.Claims]
    our_choices: str
    covariance: str = "spiked"


_BY_RATIO = _Panel("Risk against p/n", "aspect_ratio", "round", log_axes="y")
_BY_ROUND = _Panel("Risk against round", "round", "aspect_ratio", log_axes="y")
_FIGURES = {
    "figure1": _Figure(
        "One spike of 25",
        figures.one_spike,
        (_BY_RATIO, _BY_ROUND),
        claims.u_shape,
        "the p/n grid and rounds of (a), 12 rounds in (b), and 2,000 trials",
    ),
    "figure2": _Figure(
        "The two parts of the risk",
        figures.error_parts,
        (
            _Panel("Forgetting", "round", "aspect_ratio", "systematic error"),
            _Panel("Denoising", "round", "aspect_ratio", "stochastic error"),
        ),
        claims.opposing_parts,
        "the values of p/n, 12 rounds, and 40 trials",
    ),
    "figure3": _Figure(
        "Spike strength",
        figures.spike_strength,
        (
            _Panel("Risk against round, p/n = 2", "round", "spikes"),
            _Panel("Self-training against ridge, p/n = 2", "spikes", "curve", log_axes="xy"),
        ),
        claims.strong_spikes,
        "p/n = 2, the spikes, tuning by theory, and 2,000 trials in (a) and 400 in (b)",
    ),
    "figure4": _Figure(
        "iGCV against the true risk",
        figures.criteria,
        (
            _Panel("Round 2, against p/n", "aspect_ratio", "curve"),
            _Panel("p/n = 2, against round", "round", "curve"),
        ),
        claims.consistent_criterion,
        "the spike of 25, the exact ridgeless limit, round 2 and 16 trials in (a), p/n = 2 and 24 trials in (b)",
    ),
    "figure5": _Figure(
        "Eigenvalues 1/i, with the first ten coefficients 1",
        figures.power_law,
        (_BY_RATIO, _BY_ROUND),
        claims.u_shape,
        "the p/n grid and rounds of (a), and 200 trials",
        covariance="power-law",
    ),
    "theorem3_6": _Figure(
        "Filtering several spikes",
        figures.several_spikes,
        (
            _Panel("Each spike's coefficient", "round", "spikes", "share of signal that survives"),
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


def reproduce(folder: str | os.PathLike[str], seed: int = 0) -> dict[str, bool]:
    """Redraw the paper's linear figures, and check its claims against their numbers.

    Parameters
    ----------
    folder
        Receives each figure as PNG, PDF and CSV, and report.md.
    seed
        Of all the simulations.

    Returns
    -------
    dict
        Whether each claim holds.

    Examples
    --------
    >>> all(st.reproduce("figures").values())  # doctest: +SKIP
    True
    """
    seed, folder = check_count("seed", seed, low=0), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    report, outcomes = [_PREFACE.format(seed=seed)], {}
    with progress_bar("Reproducing", len(_FIGURES)) as advance:
        for name, figure in _FIGURES.items():
            table = figure.compute(seed)
            with atomic_path(folder / f"{name}.csv") as temporary:
                table.to_csv(temporary, index=False)
            _draw(table, figure, folder / name)
            report += [
                f"## {figure.title}\n\n![{name}]({name}.png)\n\nOur own choices: {figure.our_choices}.\n"
            ]
            report += ["| Claim | Evidence | Result |", "|---|---|---|"]
            for claim, evidence, holds in [*figure.check(table), *claims.agreement(table)]:
                report.append(
                    f"| {claim} | {evidence} | {'holds' if holds else '**does not hold**'} |"
                )
                outcomes[f"{name}: {claim}"] = holds
            report.append("")
            advance()
    with atomic_path(folder / "report.md") as temporary:
        temporary.write_text("\n".join(report), encoding="utf-8")
    return outcomes


def _draw(table: pd.DataFrame, figure: _Figure, stem: Path) -> None:
    canvas, axes = new_figure(2)
    canvas.suptitle(figure.title)
    canvas.supxlabel("Lines: theory. Points: simulation ± 2 standard errors.", fontsize="small")
    for letter, panel, ax in zip("ab", figure.panels, axes, strict=True):
        build = partial(make_case, covariance=figure.covariance)
        plot_sweep(table[table["panel"] == letter], panel.x, panel.by, build=build, ax=ax)
        ax.set_title(f"({letter}) {panel.title}", loc="left", fontsize="medium")
        ax.set_ylabel(panel.y_label)
        ax.set(**{f"{axis}scale": "log" for axis in panel.log_axes})
        if "y" in panel.log_axes:
            ax.yaxis.set(
                major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=FormatStrFormatter("%g")
            )
            ax.yaxis.set_minor_formatter(NullFormatter())
    for suffix in (".png", ".pdf"):
        save_figure(canvas, stem.with_suffix(suffix))
