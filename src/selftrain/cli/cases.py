"""The options that describe a case to simulate, and how their text becomes settings."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import selftrain as st

_of_problem = partial(Option, rich_help_panel="The problem")
_of_rounds = partial(Option, rich_help_panel="The rounds")
_of_trials = partial(Option, rich_help_panel="The simulation")

_FLAGS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


@dataclass(frozen=True)
class ProblemOptions:
    """The law of made-up rows and of their labels."""

    covariance: Annotated[
        str,
        _of_problem(
            help="spiked, power-law, ar1, identity, or a .npy file of variances or of a matrix."
        ),
    ] = "spiked"
    spikes: Annotated[
        str | None, _of_problem(help="Spike variances, such as 25,5.", show_default="25")
    ] = None
    exponent: Annotated[float | None, _of_problem(help="Of power-law.", show_default="1")] = None
    correlation: Annotated[float | None, _of_problem(help="Of AR(1).", show_default="0.5")] = None
    signal: Annotated[
        str | None,
        _of_problem(
            help="Coefficients on the spikes, or the first ones.", show_default="1 each, or ten 1s"
        ),
    ] = None
    bulk_signal: Annotated[float, _of_problem(help="Norm of the other coefficients.")] = 0.0
    noise_std: Annotated[float, _of_problem("--noise-std", "--noise", help="Of real labels.")] = 1.0
    n_features: Annotated[
        str | None, _of_problem("--n-features", "-p", help="Features.", show_default="2n")
    ] = None
    aspect_ratio: Annotated[float | None, _of_problem(help="p/n, in place of -p.")] = None

    @property
    def covariance_file(self) -> Path | None:
        return Path(self.covariance) if names_a_file(self.covariance) else None

    def settings(self) -> dict[str, Any]:
        """Arguments for `make_case`."""
        path = self.covariance_file
        return vars(self) | {
            "covariance": load_covariance(path) if path else self.covariance,
            "spikes": parse_numbers("--spikes", self.spikes),
            "signal": parse_numbers("--signal", self.signal),
            "n_features": parse_numbers("--n-features", self.n_features),
        }


@dataclass(frozen=True)
class RoundOptions:
    """What each round fits."""

    n_samples: Annotated[
        str | None,
        _of_rounds(
            "--n-samples",
            "-n",
            help="Rows in a round: one value, or one for each round from 0.",
            show_default="500; with --data, half the rows, and at most 100",
        ),
    ] = None
    ridge: Annotated[str, _of_rounds(help="One value, or one for each round from 0.")] = "0"
    rounds: Annotated[
        int | None,
        _of_rounds(
            "--rounds",
            "--n-rounds",
            help="Rounds after round 0.",
            show_default="as lists imply, or 20",
        ),
    ] = None
    label_noise_std: Annotated[
        str, _of_rounds(help="Noise on pseudo-labels: one value, or one for each later round.")
    ] = "0"
    real_weight: Annotated[
        str, _of_rounds(help="Weight of real labels: one value, or one for each later round.")
    ] = "0"
    hard_labels: Annotated[
        str,
        _of_rounds(help="Fit the signs of the labels: yes or no, or one for each round from 0."),
    ] = "no"
    chain: Annotated[
        str,
        _of_rounds(
            help="What later rounds fit: fresh, same-rows, same-rows-redrawn, accumulating or "
            "keep-real."
        ),
    ] = "fresh"

    def settings(self) -> dict[str, Any]:
        """Arguments for `make_case`. The number of rows is left out unless it was given."""
        sizes = parse_numbers("--n-samples", self.n_samples)
        return ({} if sizes is None else {"n_samples": sizes}) | {
            "n_rounds": self.rounds,
            "ridge": parse_numbers("--ridge", self.ridge),
            "label_noise_std": parse_numbers("--label-noise-std", self.label_noise_std),
            "real_weight": parse_numbers("--real-weight", self.real_weight),
            "hard_labels": parse_flags("--hard-labels", self.hard_labels),
            "chain": self.chain,
        }


@dataclass(frozen=True)
class SamplerOptions:
    """How made-up rows are drawn. The fields are arguments of `simulate_risk`."""

    rows: Annotated[str, _of_trials(help="gaussian, rademacher or student-t.")] = "gaussian"
    degrees_of_freedom: Annotated[float, _of_trials(help="Of student-t rows.")] = 5.0
    method: Annotated[str, _of_trials(help="auto, spiked, matrix-free, triangular or direct.")] = (
        "auto"
    )


@dataclass(frozen=True)
class TrialOptions:
    """How much to simulate, and what to measure."""

    trials: Annotated[
        int, _of_trials("--trials", "--n-trials", min=0, help="Simulated runs; 0 for theory alone.")
    ] = 200
    seed: Annotated[int, _of_trials(min=0, help="Seed of the random numbers.")] = 0
    jobs: Annotated[int, _of_trials(help="Workers; -1 uses all cores.")] = -1
    error_rates: Annotated[
        bool,
        _of_trials("--error-rates", help="Add how often the sign is wrong, as hard labels do."),
    ] = False


def parse_numbers(option: str, text: str | None, separator: str = ",") -> Any:
    """One number, a list of several, or None."""
    if text is None:
        return None
    parts = text.split(separator)
    try:
        values = [int(part) if part.strip().isdecimal() else float(part) for part in parts]
    except ValueError:
        raise ValueError(
            f"{option} must be numbers separated by {separator!r}; got {text!r}."
        ) from None
    return values if len(values) > 1 else values[0]


def parse_flags(option: str, text: str, separator: str = ",") -> bool | list[bool]:
    """One yes or no, or a list of several."""
    words = [word.strip().lower() for word in text.split(separator)]
    if not set(words) <= set(_FLAGS):
        raise ValueError(f"{option} must be yes or no, separated by {separator!r}; got {text!r}.")
    return [_FLAGS[word] for word in words] if len(words) > 1 else _FLAGS[words[0]]


def names_a_file(covariance: str) -> bool:
    return covariance.lower().endswith(".npy")


def load_covariance(path: Path) -> "st.Covariance":
    import numpy as np

    try:
        values = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError):
        raise ValueError(
            f"{path} is not a NumPy array of numbers. Write it with numpy.save."
        ) from None
    return st.Covariance.diagonal(values) if values.ndim == 1 else st.Covariance.dense(values)
