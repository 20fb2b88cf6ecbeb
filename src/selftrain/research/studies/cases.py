"""A problem and a schedule from flat settings, as sweeps and the command line give them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import check_choice, check_floats, check_number
from selftrain.research.data.dataset import Dataset
from selftrain.research.settings.chains import make_chain
from selftrain.research.settings.covariance import Covariance, check_size
from selftrain.research.settings.fits import Fits
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule

Case: TypeAlias = tuple[Problem | Dataset, Schedule | Fits]
Build: TypeAlias = Callable[..., Case]

DEFAULT_N_SAMPLES = 500  # As in the paper.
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
    n_samples: int | Sequence[int] = DEFAULT_N_SAMPLES,
    n_features: int | None = None,
    aspect_ratio: float | None = None,
    n_rounds: int | None = None,
    ridge: float | Sequence[float] = 0.0,
    label_noise_std: float | Sequence[float] = 0.0,
    real_weight: float | Sequence[float] = 0.0,
    hard_labels: bool | Sequence[bool] = False,
    chain: str = "fresh",
    data: Dataset | None = None,
) -> tuple[Any, Any]:
    """A problem, and what to run on it, from flat settings.

    The defaults are the paper's headline case: one spike of 25, n = 500 and p = 1000.

    Parameters
    ----------
    covariance
        "spiked", "power-law", "ar1", "identity", or a `Covariance`.
    spikes, exponent, correlation
        The setting of each of the first three kinds. The defaults are 25, 1 and 0.5.
    signal
        The coefficient on each spike, default 1. For other covariances, the first coefficients,
        default ten 1s.
    bulk_signal, noise_std
        As in `Problem.spiked`.
    n_features, aspect_ratio
        Give at most one. The ratio, default 2, is p over round 0's `n_samples`.
    n_samples, ridge, label_noise_std, real_weight, hard_labels
        As in `Schedule`.
    n_rounds
        By default, as many as the settings that are given by round imply, or else 20.
    chain
        As in `make_chain`.
    data
        A `Dataset` to study in place of a problem. The settings of the problem must be left out.

    Returns
    -------
    problem : Problem or Dataset
    schedule : Schedule or list of Fit
        A `Schedule` for the chain "fresh", and a fit for each round otherwise.

    Examples
    --------
    >>> problem, schedule = st.make_case(n_samples=[100, 50, 50])
    >>> problem.n_features, schedule.n_rounds
    (200, 2)
    """
    if n_rounds is None:
        n_rounds = _implied_rounds([n_samples, ridge, hard_labels], [label_noise_std, real_weight])
    rounds = Schedule(
        n_rounds, n_samples, ridge, label_noise_std, real_weight, hard_labels=hard_labels
    )
    schedule = rounds if chain == "fresh" else make_chain(rounds, chain)
    settings = _ProblemSettings(
        covariance=covariance,
        spikes=spikes,
        exponent=exponent,
        correlation=correlation,
        signal=signal,
        bulk_signal=bulk_signal,
        noise_std=noise_std,
        n_features=n_features,
        aspect_ratio=aspect_ratio,
    )
    if data is None:
        return _make_problem(settings, int(np.ravel(rounds.n_samples)[0])), schedule
    if not isinstance(data, Dataset):
        raise ValueError(f"data must be a Dataset; got {type(data).__name__}.")
    for name, value in settings._asdict().items():
        if np.ndim(value) or value != (make_case.__kwdefaults__ or {})[name]:
            raise ValueError(f"{name} describes made-up rows, and the data has its own. Omit it.")
    return data, schedule


class _ProblemSettings(NamedTuple):
    covariance: str | Covariance
    spikes: ArrayLike | None
    exponent: float | None
    correlation: float | None
    signal: ArrayLike | None
    bulk_signal: float
    noise_std: float
    n_features: int | None
    aspect_ratio: float | None


def _make_problem(settings: _ProblemSettings, n_samples: int) -> Problem:
    covariance, signal, noise_std = settings.covariance, settings.signal, settings.noise_std
    if not isinstance(covariance, Covariance):
        check_choice("covariance", covariance, COVARIANCES)
    for name, value, owner in [
        ("spikes", settings.spikes, "spiked"),
        ("bulk_signal", settings.bulk_signal or None, "spiked"),
        ("exponent", settings.exponent, "power-law"),
        ("correlation", settings.correlation, "ar1"),
    ]:
        if value is not None and covariance != owner:
            raise ValueError(
                f"{name} applies only when covariance is {owner!r}. Set that, or leave {name} out."
            )
    p = _count_features(settings, n_samples)

    if covariance == "spiked":
        variances = check_floats("spikes", 25.0 if settings.spikes is None else settings.spikes, 1)
        on_spikes = check_floats("signal", 1.0 if signal is None else signal, 1)
        if len(on_spikes) == 1:
            on_spikes = on_spikes.repeat(len(variances))
        return Problem.spiked(p, variances, on_spikes, noise_std, settings.bulk_signal)

    leading = np.ones(min(p, 10)) if signal is None else check_floats("signal", signal, 1)
    if len(leading) > p:
        raise ValueError(f"signal has {len(leading)} entries, more than the {p} features.")
    if covariance == "identity":  # Spikes of 1 give it without allocating anything of size p.
        return Problem.spiked(p, np.ones(len(leading)), leading, noise_std)
    if covariance == "ar1":
        correlation = 0.5 if settings.correlation is None else settings.correlation
        covariance = Covariance.ar1(p, correlation)
    elif not isinstance(covariance, Covariance):
        exponent = 1.0 if settings.exponent is None else settings.exponent
        covariance = Covariance.power_law(p, exponent)
    return Problem(covariance, np.pad(leading, (0, p - len(leading))), noise_std)


def _count_features(settings: _ProblemSettings, n_samples: int) -> int:
    covariance, n_features, ratio = settings.covariance, settings.n_features, settings.aspect_ratio
    sources = [n_features is not None, ratio is not None, isinstance(covariance, Covariance)]
    if sources.count(True) > 1:
        raise ValueError(
            "Give only one of n_features, aspect_ratio and a covariance of fixed size."
        )
    if isinstance(covariance, Covariance):
        return covariance.n_features
    if n_features is None:
        n_features = round(check_number("aspect_ratio", 2 if ratio is None else ratio) * n_samples)
    return check_size("n_features", n_features)


def _implied_rounds(from_round_0: list[Any], from_round_1: list[Any]) -> int:
    for values, n_extra in [(from_round_0, 1), (from_round_1, 0)]:
        lengths = [len(value) for value in values if np.asarray(value, dtype=object).ndim == 1]
        if lengths:
            return max(lengths[0] - n_extra, 0)
    return 20
