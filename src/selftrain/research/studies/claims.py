"""The paper's claims, checked against a figure's table. Each yields (claim, evidence, holds)."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd

from selftrain.checks import FloatArray

Claims: TypeAlias = Iterator[tuple[str, str, bool]]

N_SAMPLES = 500  # Every figure uses this many rows.


def agreement(table: pd.DataFrame) -> Claims:
    # The finite-size gap is about 2 / (p - n), which is 4% at p/n = 1.1, plus a few times 1 / n.
    ratios = table["aspect_ratio"].fillna(2) if "aspect_ratio" in table else 2
    finite_size = 2 / (N_SAMPLES * (ratios - 1)) + 5 / N_SAMPLES
    allowed = 4 * table["standard_error"] + finite_size * table["theory"]
    close = (table["simulated"] - table["theory"]).abs() <= allowed
    claim = (
        "Simulation meets theory, within four standard errors "
        "plus 1% and 2 / (p - n) for finite size"
    )
    widths = allowed / table["theory"]
    evidence = (
        f"{close.sum()} of {len(close)} points; that allows {widths.median():.0%} typically, "
        f"{widths.max():.0%} at most"
    )
    yield claim, evidence, bool(close.all())


def u_shape(table: pd.DataFrame) -> Claims:
    for ratio, risks in _curves(table, "b", "aspect_ratio").items():
        yield f"Risk falls and then rises at p/n = {ratio:g}", _minimum(risks), _is_u(risks)


def opposing_parts(table: pd.DataFrame) -> Claims:
    for panel, claim, sign in [
        ("a", "Systematic error grows", 1),
        ("b", "Stochastic error shrinks", -1),
    ]:
        curves = _curves(table, panel, "aspect_ratio").values()
        evidence = "; ".join(f"{errors[0]:.3f} to {errors[-1]:.3f}" for errors in curves)
        yield (
            f"{claim} from the first round to the last",
            evidence,
            all(sign * (e[-1] - e[0]) > 0 for e in curves),
        )


def strong_spikes(table: pd.DataFrame) -> Claims:
    curves = _curves(table, "a", "spikes")
    yield (
        "A spike of 1 has no U: no round dips below both ends",
        _minimum(curves[1]),
        not _is_u(curves[1]),
    )
    for spike in (25, 100):
        yield f"A spike of {spike} has a U", _minimum(curves[spike]), _is_u(curves[spike])
    rivals = table[table["panel"] == "b"].pivot(index="spikes", columns="curve", values="simulated")
    for spike, winner in [(25, "tuned ridge"), (300, "tuned ridge"), (1000, "best round")]:
        risks = rivals.loc[spike]
        evidence = f"tuned ridge {risks['tuned ridge']:.4f}, best round {risks['best round']:.4f}"
        yield f"The {winner} wins at a spike of {spike}", evidence, bool(risks.idxmin() == winner)


def consistent_criterion(table: pd.DataFrame) -> Claims:
    truth, estimate = (
        table[table["curve"] == name].reset_index() for name in ("true risk", "iGCV estimate")
    )
    standard_errors = np.hypot(truth["standard_error"], estimate["standard_error"])
    gaps = (truth["simulated"] - estimate["simulated"]).abs() / standard_errors
    yield (
        "iGCV tracks the true risk, within four standard errors",
        f"largest gap {gaps.max():.1f}",
        bool(gaps.max() < 4),
    )
    curves = _curves(table, "b", "curve")
    risks, pick = curves["true risk"], int(curves["iGCV estimate"].argmin())
    evidence = f"it picks round {pick}, with risk {risks[pick]:.3f}; {_minimum(risks)}"
    yield (
        "The round that iGCV picks is within 10% of the best",
        evidence,
        bool(risks[pick] < 1.1 * risks.min()),
    )


def spectral_filter(table: pd.DataFrame) -> Claims:
    last = {spike: shares[-1] for spike, shares in sorted(_curves(table, "a", "spikes").items())}
    evidence = "; ".join(f"{share:.2f} of spike {spike:g}" for spike, share in last.items())
    yield (
        "Stronger spikes keep more of their signal",
        evidence,
        bool((np.diff(list(last.values())) > 0).all()),
    )


def _curves(table: pd.DataFrame, panel: str, by: str) -> dict[float | str, FloatArray]:
    rows = table[table["panel"] == panel]
    return {value: rows["simulated"][rows[by] == value].to_numpy() for value in rows[by].unique()}


def _is_u(risks: FloatArray) -> bool:
    """A dip of more than 2% below both ends, which simulation noise cannot make."""
    return bool(risks.min() < 0.98 * min(risks[0], risks[-1]))


def _minimum(risks: FloatArray) -> str:
    least = f"least {risks.min():.3f} at round {risks.argmin()}"
    return f"{risks[0]:.3f} at first, {least}, {risks[-1]:.3f} at last"
