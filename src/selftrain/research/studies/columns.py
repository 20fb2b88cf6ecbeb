"""Theory beside simulation, as the columns that sweeps and the command line write."""

from typing import Any, TypeAlias

import numpy as np

from selftrain.research.settings.schedule import Schedule
from selftrain.research.simulation.risk import SimulatedRisk, standard_error
from selftrain.research.theory.curve import FitRisks, PredictedRisk, RiskCurve

Columns: TypeAlias = dict[str, list[Any]]

# In each of these, the theory comes first, then the simulated mean, and then its standard error.
RISK_COLUMNS = ("theory", "simulated", "standard_error")
ERROR_RATE_COLUMNS = ("theory_error_rate", "simulated_error_rate", "error_rate_standard_error")


def theory_columns(theory: PredictedRisk) -> Columns:
    return {
        "round": list(range(len(theory.total))),
        "theory": theory.total.tolist(),
        "systematic": theory.systematic.tolist(),
        "stochastic": theory.stochastic.tolist(),
    }


def risk_columns(theory: PredictedRisk, simulated: SimulatedRisk | None) -> Columns:
    size = len(theory.total)
    columns = theory_columns(theory) | {
        "simulated": simulated.mean.tolist() if simulated else [np.nan] * size,
        "standard_error": simulated.standard_error.tolist() if simulated else [np.nan] * size,
        "sampler": [simulated.method if simulated else "none"] * size,
    }
    if simulated and not simulated.has_mean.all():
        columns["median"] = np.where(simulated.has_mean, np.nan, simulated.median).tolist()
    return columns


def error_rate_columns(theory: PredictedRisk, simulated: SimulatedRisk | None) -> Columns:
    """NaN stands for a rate that is not known, as for a `Dataset`."""
    predicted = mean = margin = np.full(len(theory.total), np.nan)
    if isinstance(theory, RiskCurve | FitRisks):
        predicted = theory.error_rate
    if simulated and simulated.error_rates is not None:
        mean, margin = simulated.error_rates.mean(axis=0), standard_error(simulated.error_rates)
    values = [predicted.tolist(), mean.tolist(), margin.tolist()]
    return dict(zip(ERROR_RATE_COLUMNS, values, strict=True))


def has_hard_labels(schedule: object) -> bool:
    """Signs lose the scale that the risk measures, so these schedules get error rates too."""
    return isinstance(schedule, Schedule) and bool(np.any(schedule.hard_labels))
