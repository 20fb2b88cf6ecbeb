"""Version 1: linear models, whose intervals have one width for all rows."""

from typing import Any

import numpy as np

from selftrain.checks import check_floats
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.judging.intervals import Calibration
from selftrain.learning.model import Model, Target
from selftrain.learning.rows.columns import Columns
from selftrain.saved.contents import Contents


def read(content: dict[str, Any]) -> Contents:
    features, targets = list(map(str, content["features"])), content["targets"]
    return Contents(
        Columns(features),
        [str(target["name"]) for target in targets],
        list(map(str, content["id_columns"])),
        Model([_target(target, len(features)) for target in targets]),
    )


def _target(stored: dict[str, Any], n_features: int) -> Target:
    residuals = check_floats("residuals", stored["error"]["residuals"], 1)
    error = ErrorEstimate(
        **stored["error"] | {"residuals": residuals}, labelled_only_mse=stored["error"]["ridge_mse"]
    )
    # Version 1 took its quantile at one of n_groups evenly spaced ranks, and was infinite beyond the last.
    # Keeping one score for each of those ranks gives the same intervals.
    ranks = np.ceil(np.arange(1, error.n_groups + 1) * len(residuals) / error.n_groups).astype(int)
    calibration = Calibration(np.sort(np.abs(residuals))[ranks - 1], error.n_groups)
    coef = check_floats("coef", stored["coef"], 1).reshape(n_features)
    return Target(
        error,
        calibration,
        predictor=None,
        familiarity=None,
        coef=coef,
        intercept=float(stored["intercept"]),
    )
