"""A problem and a schedule from flat settings, as sweeps and the command line give them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import check_choice, check_floats, check_number
from selftrain.research.settings.chains import make_chain
from selftrain.research.settings.covariance import Covariance, check_size
from selftrain.research.settings.fits import Fit
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule

Case: TypeAlias = tuple[Problem, Schedule | Sequence[Fit]]
Build: TypeAlias = Callable[..., Case]

COVARIANCES = ("spiked", "power-law", "ar1", "identity")


def make_case(
    *,
    covariance: str | Covariance = "spiked",
    spikes: ArrayLike | None = None,
    exponent: float | None = None,
    correlation: float | None = None,
    signal: ArrayLike | None = None,
    bulk_signal: float = 0.0,
    noise_std: float = 1.0,
    n_samples: int | Sequence[int] = 500,
    n_features: int | None = None,
    aspect_ratio: float | None = None,
    n_rounds: int | None = None,
    ridge: float | Sequence[float] = 0.0,
    label_noise_std: float | Sequence[float] = 0.0,
    real_weight: float | Sequence[float] = 0.0,
    chain: str = "fresh",
) -> tuple[Problem, Any]:
    """A problem, and what to run on it, from flat settings.

    The defaults are the paper's headline case: one spike of 25, n = 500 and p = 1000.

    Parameters
    ----------
    covariance
        "spiked", "power-law", "ar1", "identity", or a `Covariance`.
    spikes, exponent, correlation
        Of the first three of those. The defaults are 25, 1 and 0.5.
    signal
        The coefficient on each spike, default 1. For other covariances, the first coefficients,
        default ten 1s.
    bulk_signal, noise_std
        As in `Problem.spiked`.
    n_features, aspect_ratio
        Give at most one. The ratio, default 2, is p over round 0's `n_samples`.
    n_samples, ridge, label_noise_std, real_weight
        As in `Schedule`.
    n_rounds
        By default, as many as the settings that are given by round imply, or else 20.
    chain
        As in `make_chain`.

    Returns
    -------
    problem : Problem
    schedule : Schedule or list of Fit
        A `Schedule` for the chain "fresh", and a fit for each round otherwise.

    Examples
    --------
    >>> problem, schedule = st.make_case(n_samples=[100, 50, 50])
    >>> problem.n_features, schedule.n_rounds
    (200, 2)
    """
    if n_rounds is None:
        n_rounds = _implied_rounds([n_samples, ridge], [label_noise_std, real_weight])
    rounds = Schedule(n_rounds, n_samples, ridge, label_noise_std, real_weight)
    schedule = rounds if chain == "fresh" else make_chain(rounds, chain)
    kind = (
        "given"
        if isinstance(covariance, Covariance)
        else check_choice("covariance", covariance, COVARIANCES)
    )
    for name, value, owner in [
        ("spikes", spikes, "spiked"),
        ("bulk_signal", bulk_signal or None, "spiked"),
        ("exponent", exponent, "power-law"),
        ("correlation", correlation, "ar1"),
    ]:
        if value is not None and kind != owner:
            raise ValueError(
                f"{name} applies only when covariance is {owner!r}. Set that, or leave {name} out."
            )
    if sum([n_features is not None, aspect_ratio is not None, kind == "given"]) > 1:
        raise ValueError(
            "Give only one of n_features, aspect_ratio and a covariance of fixed size."
        )
    if n_features is None:
        ratio = 2.0 if aspect_ratio is None else check_number("aspect_ratio", aspect_ratio)
        n_features = round(ratio * int(np.ravel(rounds.n_samples)[0]))
    p = (
        covariance.n_features
        if isinstance(covariance, Covariance)
        else check_size("n_features", n_features)
    )

    if kind == "spiked":
        variances = check_floats("spikes", 25.0 if spikes is None else spikes, 1)
        on_spikes = check_floats("signal", 1.0 if signal is None else signal, 1)
        on_spikes = on_spikes.repeat(len(variances)) if len(on_spikes) == 1 else on_spikes
        return Problem.spiked(p, variances, on_spikes, noise_std, bulk_signal), schedule

    leading = np.ones(min(p, 10)) if signal is None else check_floats("signal", signal, 1)
    if len(leading) > p:
        raise ValueError(f"signal has {len(leading)} entries, more than the {p} features.")
    if kind == "identity":  # as spikes of 1, which allocates nothing of size p
        return Problem.spiked(p, np.ones(len(leading)), leading, noise_std), schedule
    if not isinstance(covariance, Covariance):
        covariance = (
            Covariance.ar1(p, 0.5 if correlation is None else correlation)
            if kind == "ar1"
            else Covariance.power_law(p, 1.0 if exponent is None else exponent)
        )
    return Problem(covariance, np.pad(leading, (0, p - len(leading))), noise_std), schedule


def _implied_rounds(from_round_0: list[Any], from_round_1: list[Any]) -> int:
    for values, n_extra in [(from_round_0, 1), (from_round_1, 0)]:
        lengths = [len(value) for value in values if np.asarray(value, dtype=object).ndim == 1]
        if lengths:
            return max(lengths[0] - n_extra, 0)
    return 20
