"""The migration of version 1: linear models, whose intervals have one width for all rows."""

from typing import Any

import numpy as np

from selftrain.saved.old_targets import migrate_target


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    """To the content of a version 3 file. It knows no rows, so every row has variance 1."""
    n_features, targets = len(old["features"]), old["targets"]
    predictor = {
        "kind": "linear",
        "targets": list(range(len(targets))),
        "coef": [target["coef"] for target in targets],
        "intercept": [target["intercept"] for target in targets],
        "noise": np.ones(len(targets)),
        "growth": np.zeros(len(targets)),
        "penalties": np.zeros(len(targets)),
        "subspace": {
            "origin": np.zeros(n_features),
            "scales": np.zeros(n_features),
            "directions": np.zeros((n_features, 0)),
            "squares": [],
            "n_rows": 1,
            "least_penalty": 0.0,
        },
        "covariates": [],
        "covariate_covariance": np.zeros((0, 0)),
        "ranges": np.full((2, n_features), np.nan),
    }
    return old | {
        "covariates": [],
        "categories": {},
        "roles": {},
        "targets": [_target(target) for target in targets],
        "predictors": [predictor],
        "views": [],
        "steps": [],
    }


def _target(old: dict[str, Any]) -> dict[str, Any]:
    # Version 1 took its quantile at one of n_groups evenly spaced ranks, and was infinite beyond
    # the last. Keeping one score for each of those ranks gives the same intervals.
    sizes, n_groups = np.sort(np.abs(old["error"]["residuals"])), old["error"]["n_groups"]
    ranks = np.ceil(np.arange(1, n_groups + 1) * len(sizes) / n_groups).astype(int)
    return migrate_target(old, sizes[ranks - 1], n_groups)
