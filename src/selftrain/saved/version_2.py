"""The migration of version 2, in which every model kept rows and had one encoder for all columns.

Its linear models become kernel predictors with linear members, as their intervals need the rows.
"""

from typing import Any

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.saved.old_targets import migrate_target
from selftrain.saved.schema import STEP

Json = dict[str, Any]


def migrate(old: Json) -> Json:
    """To the content of a version 3 file."""
    steps: list[Json] = []
    views = []
    for view in old["views"]:
        views.append(view | {"steps": list(range(len(steps), len(steps) + len(view["steps"])))})
        steps += view["steps"]
    predictors = [_predictor(old, place) for place in range(len(old["references"]))]
    encoding = predictors[0]["covariate_encoding"]
    covariates = [
        *encoding["numbers"]["columns"],
        *(each["column"] for each in encoding["categories"]),
    ]
    return old | {
        "covariates": [old["features"][position] for position in sorted(covariates)],
        "roles": {},
        "targets": [
            migrate_target(
                each, np.array(each["calibration"]["scores"]), each["calibration"]["n_groups"]
            )
            for each in old["targets"]
        ],
        "predictors": predictors,
        "views": views,
        "steps": steps,
    }


def _predictor(old: Json, place: int) -> Json:
    reference = old["references"][place]
    rows = np.array(reference["rows"], dtype=float)
    is_covariate = np.isin(np.arange(rows.shape[1]), reference["covariate_columns"])
    encoder = reference["encoder"] or _leave_unchanged(rows)
    features, covariates = rows[:, ~is_covariate], rows[:, is_covariate]
    own = [at for at, each in enumerate(old["targets"]) if each["predictor"]["reference"] == place]
    # Linear members took the features as they are. Now they take them less their mean.
    means = {
        view: _mean_features(old["views"][view], features) if reference["has_intercept"] else None
        for view in {
            part["member"]["view"]
            for at in own
            for part in old["targets"][at]["predictor"]["parts"]
        }
    }
    centred = covariates - covariates.mean(axis=0)
    return {
        "kind": "kernel",
        "targets": own,
        "feature_encoding": _encoding(encoder, ~is_covariate),
        "covariate_encoding": _encoding(encoder, is_covariate),
        "covariate_covariance": centred.T @ centred / len(rows),
        "requires_covariates": True,
        "rows": {
            "features": features,
            "covariates": covariates,
            "weights": reference["weights"],
            "centred": reference["has_intercept"],
        },
        "stacks": [_stack(old["targets"][at], means) for at in own],
    }


def _mean_features(view: Json, X: FloatArray) -> FloatArray:
    for step in view["steps"]:
        X = STEP.read(step)(X)
    return np.asarray(X.mean(axis=0))


def _stack(target: Json, means: dict[int, FloatArray | None]) -> Json:
    parts = target["predictor"]["parts"]
    # A linear model that was asked for no intercept predicted without that of its members.
    of_members = sum(part["weight"] * part["member"]["intercept"] for part in parts)
    shift = target.get("intercept", of_members) - of_members
    members = []
    for part in parts:
        old = part["member"]
        is_linear, mean, intercept = old["kernel"] == "linear", means[old["view"]], old["intercept"]
        if is_linear and mean is not None:
            intercept += mean @ old["coef"]
        fit = old | {
            "squared_distance": old["unit"],
            "on_features": is_linear,
            "logarithm": old["log_scale"],
            "intercept": intercept + shift,
            "trait_coef": {},
        }
        members.append(part | {"fit": fit, "usual_doubt": 0.0})
    return {"members": members, "sharpness": 0.0, "donors": target["predictor"]["donors"]}


def _leave_unchanged(rows: FloatArray) -> Json:
    """A linear model had no encoder. With infinite spreads, one changes no value."""
    endless = np.full(rows.shape[1], np.inf)
    numbers = {"positions": np.arange(rows.shape[1]), "median": rows.mean(axis=0)}
    numbers |= {
        "spread": endless,
        "std": endless,
        "low": rows.min(axis=0),
        "high": rows.max(axis=0),
    }
    return {"numbers": numbers | {"band_start": 0, "band_stop": 0}, "levels": []}


def _encoding(encoder: Json, is_wanted: BoolArray) -> Json:
    """The part of the encoder that gives the wanted encoded columns."""
    old = encoder["numbers"]
    kept, start, categories = is_wanted[: len(old["positions"])], len(old["positions"]), []
    for levels in encoder["levels"]:
        if is_wanted[start]:
            categories.append(levels | {"column": levels["position"]})
        start += len(levels["codes"])
    numbers: Json = {key: np.array(old[key])[kept] for key in ("spread", "low", "high", "std")}
    spread = numbers["spread"]
    keeps_units = ((spread > 1e-50) & (spread < 1e50)) | np.isinf(spread)
    numbers |= {
        "columns": np.array(old["positions"], dtype=int)[kept],
        "fill": np.array(old["median"])[kept],
        "unit": np.where(keeps_units, 1, spread),
        "spectrum_start": kept[: old["band_start"]].sum(),
        "spectrum_stop": kept[: old["band_stop"]].sum(),
    }
    return {"numbers": numbers, "categories": categories, "gap_indicators": []}
