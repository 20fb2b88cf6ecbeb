"""Iterative self-training in high-dimensional linear regression."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Each name is imported on first use, so nobody waits for scikit-learn, pandas or Matplotlib without need.
_EXPORTS = {
    "core.error": ["ErrorEstimate"],
    "core.ridge": ["minimum_norm_fit", "project_onto_rows", "ridge_fit"],
    "core.rounds": ["Surface"],
    "estimators.regressor": ["SelfTrainingRegressor"],
    "estimators.regressor_cv": ["SelfTrainingRegressorCV"],
    "estimators.splitter": ["LabelledKFold"],
    "model.covariance": ["Covariance"],
    "model.problem": ["Problem"],
    "model.schedule": ["Schedule"],
    "simulation.igcv": ["SimulatedCriteria", "simulate_igcv"],
    "simulation.risk": ["SimulatedRisk", "simulate_path", "simulate_risk"],
    "theory.curve": ["RiskCurve"],
    "theory.recursion": ["deterministic_risk", "spiked_risk"],
}

if TYPE_CHECKING:
    from selftrain.core.error import ErrorEstimate as ErrorEstimate
    from selftrain.core.ridge import minimum_norm_fit as minimum_norm_fit
    from selftrain.core.ridge import project_onto_rows as project_onto_rows
    from selftrain.core.ridge import ridge_fit as ridge_fit
    from selftrain.core.rounds import Surface as Surface
    from selftrain.estimators.regressor import SelfTrainingRegressor as SelfTrainingRegressor
    from selftrain.estimators.regressor_cv import SelfTrainingRegressorCV as SelfTrainingRegressorCV
    from selftrain.estimators.splitter import LabelledKFold as LabelledKFold
    from selftrain.model.covariance import Covariance as Covariance
    from selftrain.model.problem import Problem as Problem
    from selftrain.model.schedule import Schedule as Schedule
    from selftrain.simulation.igcv import SimulatedCriteria as SimulatedCriteria
    from selftrain.simulation.igcv import simulate_igcv as simulate_igcv
    from selftrain.simulation.risk import SimulatedRisk as SimulatedRisk
    from selftrain.simulation.risk import simulate_path as simulate_path
    from selftrain.simulation.risk import simulate_risk as simulate_risk
    from selftrain.theory.curve import RiskCurve as RiskCurve
    from selftrain.theory.recursion import deterministic_risk as deterministic_risk
    from selftrain.theory.recursion import spiked_risk as spiked_risk
else:
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'selftrain' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"selftrain.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
