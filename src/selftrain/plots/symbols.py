"""The paper's symbols for the quantities on the axes of research plots."""

from matplotlib.axes import Axes

from selftrain.plots.canvas import COLOURS, labelled_axes

# Theory has this colour wherever a plot shows one setting. Further settings take further colours.
THEORY_COLOUR = COLOURS[0]

_AXIS_LABELS = {
    "round": "round $t$",
    "risk": "risk $R_t$",
    "systematic": "systematic error $B_t$",
    "stochastic": "stochastic error $V_t$",
    "error_rate": "error rate",
    "survival": "share of signal that survives",
    "aspect_ratio": r"$\rho = p/n$",
    "spikes": "spike $s$",
    "eigenvalue": "eigenvalue $s$",
    "ridge": r"ridge $\lambda$",
    "noise_std": r"noise $\sigma$",
    "n_samples": "rows $n$",
    "n_features": "features $p$",
}
# Legends show users' labels letter for letter, so their symbols are plain text.
_LEGEND_NAMES = {
    "round": "t",
    "aspect_ratio": "\N{GREEK SMALL LETTER RHO}",
    "spikes": "s",
    "ridge": "\N{GREEK SMALL LETTER LAMDA}",
    "noise_std": "\N{GREEK SMALL LETTER SIGMA}",
    "n_samples": "n",
    "n_features": "p",
}


def symbol_axes(ax: Axes | None, x: str, y: str) -> Axes:
    """`ax`, or new axes. A quantity of the paper gets its symbol, and any other name stays text."""
    ax = labelled_axes(ax, x, y)
    for name, axis in [(x, ax.xaxis), (y, ax.yaxis)]:
        if name in _AXIS_LABELS:
            axis.set_label_text(_AXIS_LABELS[name], parse_math=True)
    return ax


def legend_name(setting: str) -> str:
    return _LEGEND_NAMES.get(setting, setting)
