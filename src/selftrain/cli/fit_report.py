"""The facts that `fit` reports. docs/report.md describes each."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from selftrain.checks import FloatArray, IntArray
from selftrain.cli.report import (
    N_LISTED,
    Facts,
    Scored,
    describe_level,
    describe_predictors,
    describe_reading,
)
from selftrain.learning.judging.causes import explain_residuals, find_weak_levels
from selftrain.learning.judging.skill import judge_skill
from selftrain.learning.rows.columns import as_level
from selftrain.learning.rows.spectrum import find_band
from selftrain.saved.model_file import count_rows_held
from selftrain.saved.saved_model import SavedModel
from selftrain.tables.training import TrainingRows

# More bands would place a spectrum's signal more exactly, but each would be noisier.
N_BANDS = 16
# The report looks at a sample of a large table, within both limits, but never at fewer than the
# least. Checking every row for familiarity would take longer than the fit, and `predict` does it.
_MAX_SAMPLED_ROWS, _MAX_SAMPLED_VALUES, _LEAST_SAMPLED_ROWS = 2000, 2**21, 40
_VALUES_FOR_A_STRING = 4096  # A molecule or a sequence costs about as much as this many numbers.
_ERROR_FIELDS = (
    *("n_groups", "mse", "standard_error", "baseline_mse", "ridge_mse", "ridge_standard_error"),
    *("labelled_only_mse", "gain", "gain_standard_error", "verdict"),
    *("unlabelled_mse", "unlabelled_differ", "mse_without_suspect", "mse_without_traits"),
)


class FitReport(NamedTuple):
    """`facts` are the JSON. The picture and the file of held-out predictions need the rest."""

    facts: Facts
    held_out: list[Scored]
    spectrum: IntArray  # the positions of its columns, or none


def describe_fit(
    data: TrainingRows, model: SavedModel, estimator: Any, criterion: str
) -> FitReport:
    sampled = _sample_rows(len(data.X), model)
    sample = data.X if len(sampled) == len(data.X) else data.X.take(sampled)
    is_unfamiliar, spectrum = model.forecast(sample).is_unfamiliar, _find_spectrum(sample)
    shares = model.importances
    held_out, targets = _held_out(data, estimator), []
    for index, scored in enumerate(held_out):
        error, weights = scored.error, estimator.view_weights_[index] or {"raw": 1.0}
        facts = {
            "name": model.targets[index],
            "n_labelled": len(scored.labels),
            "n_unlabelled": int(np.isnan(data.y[:, index]).sum()),
            **_describe_error(scored),
            **_describe_causes(scored, data.unused),
            "bounds": model.contents.model.bounds[index].tolist(),
            "helped_by": [model.targets[other] for other in error.helped_by],
            "unfamiliar": data.ids.take(sampled[is_unfamiliar[:, index]]).to_pylist(),
            "relied_on": _describe_reliance(weights, shares[index], spectrum, model.features),
            "n_rows_in_model": count_rows_held(model.contents),
            "rounds": None,
        }
        targets.append(facts)
    about = {
        "n_rows_checked": len(sampled),
        "criterion": criterion,
        "linear": model.is_linear,
        "covariates": data.covariates,
    }
    return FitReport(describe_reading(data) | about | {"targets": targets}, held_out, spectrum)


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


def _sample_rows(n_rows: int, model: SavedModel) -> IntArray:
    n_features = len(model.features) + _VALUES_FOR_A_STRING * len(model.strings)
    size = np.clip(_MAX_SAMPLED_VALUES // n_features, _LEAST_SAMPLED_ROWS, _MAX_SAMPLED_ROWS)
    return np.sort(np.random.default_rng(0).choice(n_rows, min(size, n_rows), replace=False))


def _find_spectrum(sample: pd.DataFrame) -> IntArray:
    numbers = sample.select_dtypes("number")
    start, stop = find_band(numbers.to_numpy(dtype=float))
    return np.asarray(sample.columns.get_indexer(numbers.columns[start:stop]))


def _held_out(data: TrainingRows, estimator: Any) -> list[Scored]:
    covariates, held_out = data.X[data.covariates], []
    for index, error in enumerate(estimator.error_):
        y, guesses = data.y[:, index], estimator.held_out_predictions_[:, index]
        # The fit leaves out a labelled row whose weight is 0, or whose molecule cannot be read.
        rows = np.flatnonzero(~np.isnan(guesses))
        labels, predictions = y[rows], guesses[rows]
        held_out.append(Scored(rows, labels, predictions, data.ids, covariates.take(rows), error))
    return held_out


def _describe_error(scored: Scored) -> Facts:
    error, measures = scored.error, scored.error.measures
    ranking = scored.describe_ranking(measures["model"], error.n_groups)
    baseline = measures.get("covariates", measures["mean"])
    return {
        **{field: getattr(error, field) for field in _ERROR_FIELDS},
        **ranking,
        "skill": judge_skill(measures["model"], baseline, ranking["ranking"]),
        "interval_90": error.half_width(0.9),
        "measures": describe_predictors(measures),
    }


def _describe_causes(scored: Scored, unused: pd.DataFrame) -> Facts:
    error, by_level, weak_levels = scored.error, {}, {}
    for covariate, own in error.by_level.items():
        levels = scored.levels[covariate]
        spellings = dict(zip(levels.keys, levels.names, strict=True))
        named = {spellings.get(as_level(key), key): each for key, each in own.items()}
        by_level[covariate] = {name: describe_level(each) for name, each in named.items()}
        weak_levels[covariate] = find_weak_levels(named, error.measures["model"])
    is_suspect = np.isin(scored.rows, error.suspect)
    sound = unused.take(scored.rows[~is_suspect])
    explanation = explain_residuals(error.residuals[~is_suspect], sound, error.n_groups)
    suspects = [scored.describe_row(at) for at in np.flatnonzero(is_suspect).tolist()]
    return {
        "by_level": by_level,
        "weak_levels": weak_levels,
        "unused_column": explanation and explanation._asdict(),
        "suspect": sorted(suspects, key=lambda row: -abs(row["value"] - row["prediction"])),
        **scored.describe_dominant(np.flatnonzero(~is_suspect)),
        "worst": scored.describe_worst(),
    }


def _describe_reliance(
    weights: dict[str, float], shares: FloatArray, spectrum: IntArray, features: list[str]
) -> Facts:
    views: dict[str, float] = {}
    for name in (name for name, weight in weights.items() if weight):
        view = name.split(",")[0]
        views[view] = views.get(view, 0) + weights[name]

    def weight_of(*words: str) -> float:
        return math.fsum(weights[name] for name in weights if any(word in name for word in words))

    edges = np.unique(np.linspace(0, len(spectrum), N_BANDS + 1).round().astype(int))
    bands = [spectrum[start:stop] for start, stop in pairwise(edges.tolist())]
    others = np.setdiff1d(np.flatnonzero(shares > 0), spectrum)
    largest = others[np.argsort(-shares[others], kind="stable")[:N_LISTED]].tolist()
    return {
        "views": dict(sorted(views.items(), key=lambda pair: -pair[1])),
        "curved": weight_of("kernel"),
        "log_target": weight_of("log target"),
        "filtered": weight_of("self-trained", "damped"),
        "bands": [
            {"first": features[at[0]], "last": features[at[-1]], "share": float(shares[at].sum())}
            for at in bands
        ],
        "columns": [{"name": features[at], "share": float(shares[at])} for at in largest],
    }
