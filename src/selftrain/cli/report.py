"""The facts that `fit` and `evaluate` report. They are its JSON, and its text and picture show them."""

from itertools import pairwise
from typing import Any

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.judging.importances import column_shares
from selftrain.learning.judging.measures import Measures, compare_errors, measure
from selftrain.learning.rows.spectrum import find_band
from selftrain.saved.model_file import count_rows_held
from selftrain.saved.saved_model import SavedModel
from selftrain.tables.new_rows import LabelledRows
from selftrain.tables.training import TrainingRows

Facts = dict[str, Any]

N_LISTED = 10  # of the worst samples, and of the columns most relied on
N_BANDS = 16
_ERROR_FIELDS = [
    *(
        "n_groups",
        "mse",
        "standard_error",
        "ridge_mse",
        "ridge_standard_error",
        "labelled_only_mse",
        "gain",
    ),
    *("gain_standard_error", "verdict", "unlabelled_mse", "unlabelled_differ"),
]


def describe_reading(data: TrainingRows) -> Facts:
    features, gaps = data.features, data.gaps
    return {
        "n_rows": len(data.X),
        "n_features": len(features),
        "first_feature": features[0],
        "last_feature": features[-1],
        "n_categories": len(data.categories),
        "n_gaps": sum(gaps.values()),
        "n_features_with_gaps": len(gaps),
        "set_aside": data.set_aside,
        "notes": data.notes,
    }


def describe_fit(data: TrainingRows, model: SavedModel, estimator: Any, criterion: str) -> Facts:
    is_unfamiliar = model.forecast(data.X).is_unfamiliar
    names, targets = np.array(data.row_names), []
    shares = column_shares(model.contents.model, len(model.features))
    numbers = data.X.select_dtypes("number")
    start, stop = find_band(numbers.to_numpy(dtype=float))
    ends = data.X.columns.get_indexer(numbers.columns[start:stop])
    band = range(ends[0], ends[-1] + 1) if stop else range(0)
    for index, error in enumerate(model.errors):
        weights = estimator.view_weights_[index] or {"raw": 1.0}
        labelled = data.labelled[:, index]
        labels = data.y[labelled, index]
        targets.append(
            {
                "name": model.targets[index],
                "n_labelled": len(labels),
                "n_unlabelled": int(np.isnan(data.y[:, index]).sum()),
                **{field: getattr(error, field) for field in _ERROR_FIELDS},
                "interval_90": error.half_width(0.9),
                "measures": {
                    name: _describe_measures(each) for name, each in error.measures.items()
                },
                "worst": _worst(names[labelled].tolist(), labels, labels - error.residuals),
                "unfamiliar": names[is_unfamiliar[:, index]].tolist(),
                "relied_on": _describe_reliance(weights, shares[index], band, model.features),
                "n_rows_in_model": count_rows_held(model.contents),
            }
        )
    about = {"criterion": criterion, "linear": model.is_linear, "covariates": data.covariates}
    return describe_reading(data) | about | {"targets": targets}


def describe_rounds(estimator: Any, index: int) -> Facts:
    """Of one target of an estimator that was fitted by the paper's procedure."""
    surface, ridge = estimator.surface_[index], estimator.ridge_[index]
    row = int(np.argmax(surface.ridges == ridge))
    return {
        "ridge": float(ridge),
        "stop_at": int(estimator.n_rounds_[index]),
        "igcv": surface.igcv[row].tolist(),
        "loo": surface.loo[row].tolist(),
    }


def describe_evaluation(rows: LabelledRows, model: SavedModel, coverage: float) -> Facts:
    intervals, names, targets = (
        model.intervals(rows.forecast, coverage),
        np.array(rows.row_names),
        [],
    )
    all_groups = np.arange(len(names)) if rows.groups is None else rows.groups
    for index, error in enumerate(model.errors):
        if not (scored := scored_rows(rows, index)).any():
            continue
        labels, predictions, groups = (
            rows.y[scored, index],
            rows.forecast.predictions[scored, index],
            all_groups[scored],
        )
        guesses = {"model": predictions}
        if error.label_mean is not None:
            guesses["mean"] = np.full(len(labels), error.label_mean)
        measures = {name: measure(labels, each, groups) for name, each in guesses.items()}
        mse, n_groups = measures["model"].mse, len(np.unique(groups))
        lower, upper = intervals[scored, index].T
        is_ordinary = rows.flags[scored] == ""
        targets.append(
            {
                "name": model.targets[index],
                "n_labelled": len(labels),
                "n_groups": n_groups,
                "mse": mse,
                "measures": {name: _describe_measures(each) for name, each in measures.items()},
                "promised_mse": error.mse,
                "promised_standard_error": error.standard_error,
                "verdict": compare_errors(
                    mse, n_groups, error.mse, error.standard_error, error.n_groups
                ),
                "covered": float(np.mean((lower <= labels) & (labels <= upper))),
                "mean_half_width": float(np.mean(upper - lower) / 2),
                "flagged": names[scored][~is_ordinary].tolist(),
                "unflagged_mse": np.square(labels - predictions)[is_ordinary].mean()
                if is_ordinary.any()
                else None,
                "worst": _worst(names[scored].tolist(), labels, predictions),
            }
        )
    blank = [
        {"id": rows.row_names[row], "reason": rows.flags[row]}
        for row in np.flatnonzero(rows.is_blank)
    ]
    return {
        "n_rows": len(names),
        "coverage": coverage,
        "not_predicted": blank,
        "notes": rows.notes,
        "targets": targets,
    }


def scored_rows(rows: LabelledRows, target: int) -> BoolArray:
    return np.asarray(~np.isnan(rows.y[:, target]) & ~rows.is_blank)


def _describe_measures(measures: Measures) -> Facts:
    return {
        name: getattr(measures, name)
        for name in ("rmse", "rmse_standard_error", "r2", "rpd", "bias")
    }


def _worst(names: list[str], labels: FloatArray, predictions: FloatArray) -> list[Facts]:
    order = np.argsort(-np.abs(labels - predictions), kind="stable")[:N_LISTED].tolist()
    return [
        {"id": names[row], "value": float(labels[row]), "prediction": float(predictions[row])}
        for row in order
    ]


def _describe_reliance(
    weights: dict[str, float], shares: FloatArray, band: range, features: list[str]
) -> Facts:
    views: dict[str, float] = {}
    for name in (name for name, weight in weights.items() if weight):
        views[name.split(",")[0]] = views.get(name.split(",")[0], 0) + weights[name]

    def weight_of(*words: str) -> float:
        return sum(each for name, each in weights.items() if any(word in name for word in words))

    edges = np.unique(np.linspace(band.start, band.stop, N_BANDS + 1).round().astype(int)).tolist()
    largest = [
        at
        for at in np.argsort(-shares, kind="stable").tolist()
        if at not in band and shares[at] > 0
    ]
    return {
        "views": dict(sorted(views.items(), key=lambda pair: -pair[1])),
        "curved": weight_of("kernel"),
        "log_target": weight_of("log target"),
        "filtered": weight_of("self-trained", "damped"),
        "bands": [
            {
                "first": features[start],
                "last": features[stop - 1],
                "share": float(shares[start:stop].sum()),
            }
            for start, stop in pairwise(edges)
        ],
        "columns": [
            {"name": features[at], "share": float(shares[at])} for at in largest[:N_LISTED]
        ],
    }
