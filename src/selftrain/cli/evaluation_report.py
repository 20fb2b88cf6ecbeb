"""The facts that `evaluate` reports. docs/report.md describes each."""

import math
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.cli.report import (
    Facts,
    Scored,
    describe_level,
    describe_measures,
    describe_predictors,
)
from selftrain.learning.judging.measures import measure
from selftrain.learning.judging.promises import (
    compare_errors,
    find_breaches,
    has_offsets,
    measure_without_offsets,
    promise_for,
)
from selftrain.learning.rows.columns import MAX_CATEGORIES, as_level
from selftrain.saved.saved_model import SavedModel
from selftrain.tables.new_rows import LabelledRows

NO_NEW_ROWS = "no new rows"


class Checked(NamedTuple):
    """One target's new rows. Each array has an entry for each of them."""

    scored: Scored
    groups: IntArray
    intervals: FloatArray
    flags: list[str]

    @property
    def is_flagged(self) -> BoolArray:
        """A new level is reported as such, so its flag does not count."""
        of_levels = {"", *(f"new category in {name}" for name in self.scored.levels)}
        return np.array([flag not in of_levels for flag in self.flags], dtype=bool)


class EvaluationReport(NamedTuple):
    """`facts` are the JSON. The picture needs the rows too."""

    facts: Facts
    checked: list[Checked]


def describe_evaluation(rows: LabelledRows, model: SavedModel, coverage: float) -> EvaluationReport:
    intervals = model.intervals(rows.forecast, coverage)
    groups = np.arange(len(rows.y)) if rows.groups is None else rows.groups
    targets, checked = [], []
    for index, error in enumerate(model.errors):
        labelled = np.flatnonzero(~np.isnan(rows.y[:, index]) & ~rows.is_blank)
        if not len(labelled):
            continue
        X = rows.X if len(labelled) == len(rows.X) else rows.X.take(labelled)
        is_known_sample, was_fitted = model.find_fitted(X, index)
        new = labelled[~was_fitted]
        labels, predictions = rows.y[new, index], rows.forecast.predictions[new, index]
        covariates = rows.X[model.covariates].take(new)
        scored = Scored(new, labels, predictions, rows.row_names, covariates, error)
        checked.append(Checked(scored, groups[new], intervals[new, index], list(rows.flags[new])))
        fingerprints = model.contents.model.targets[index].fingerprints
        facts = {
            "name": model.targets[index],
            "n_labelled": len(new),
            "n_seen_in_fit": int(was_fitted.sum()),
            "n_known_samples": int((is_known_sample & ~was_fitted).sum()),
            "recognises_fitted": bool(len(fingerprints.of_features)),
        }
        if len(new):
            facts |= _describe_new_rows(checked[-1], coverage) | _describe_levels(
                checked[-1], model
            )
        else:
            facts |= _describe_no_rows(scored)
        targets.append(facts)
    blank = np.flatnonzero(rows.is_blank).tolist()
    report = {
        "n_rows": len(rows.y),
        "coverage": coverage,
        "covariates": model.covariates,
        "not_predicted": [{"id": rows.row_names[at], "reason": rows.flags[at]} for at in blank],
        "notes": rows.notes,
        "targets": targets,
    }
    return EvaluationReport(report, checked)


def _describe_new_rows(checked: Checked, coverage: float) -> Facts:
    scored, groups = checked.scored, checked.groups
    labels, predictions, within = scored.labels, scored.predictions, scored.within
    errors, n_groups = predictions - labels, len(np.unique(groups))
    model = measure(labels, predictions, groups, within)
    promise = promise_for(scored.error, scored.levels)
    measures, verdict_without_offset = {"model": model}, None
    without = measure_without_offsets(labels, predictions, groups, within)
    if without and has_offsets(model, without, n_groups, within.rank + 1):
        measures["without_offset"] = without
        verdict_without_offset = compare_errors(without, n_groups, promise)
    # Without its offsets, a constant prediction is each level's own mean.
    if within.rank and (alone := measure_without_offsets(labels, 0 * labels, groups, within)):
        measures["covariates"] = alone
    if (mean := scored.error.label_mean) is not None:
        measures["mean"] = measure(labels, np.full(len(labels), mean), groups, within)

    lower, upper = checked.intervals.T
    covered = float(np.mean((lower <= labels) & (labels <= upper)))
    breaches = find_breaches(errors, groups, covered, coverage, promise)
    is_flagged = checked.is_flagged
    return {
        "n_groups": n_groups,
        "mse": model.mse,
        "measures": describe_predictors(measures),
        **scored.describe_ranking(model, n_groups),
        "promised_mse": promise.mse,
        "promised_standard_error": promise.standard_error,
        "promised_by": promise.covariate,
        "verdict": "above" if breaches else compare_errors(model, n_groups, promise),
        "broken_by": breaches,
        "verdict_without_offset": verdict_without_offset,
        "covered": covered,
        "mean_half_width": float(np.mean(upper - lower) / 2),
        "flagged": [scored.ids[row] for row in scored.rows[is_flagged].tolist()],
        "unflagged_mse": None if is_flagged.all() else float(np.mean(errors[~is_flagged] ** 2)),
        **scored.describe_dominant(np.arange(len(labels))),
        "worst": scored.describe_worst(),
    }


def _describe_levels(checked: Checked, model: SavedModel) -> Facts:
    scored, by_level, new_levels = checked.scored, dict[str, Facts](), {}
    for covariate, levels in scored.levels.items():
        by_level[covariate] = {}
        for number, name in enumerate(levels.names[:MAX_CATEGORIES]):
            own = levels.numbers == number
            found = measure(scored.labels[own], scored.predictions[own], checked.groups[own])
            by_level[covariate][name] = describe_level(found)
        # The model draws a line through a covariate of numbers, so no value of it is new.
        known = {*model.categories.get(covariate, levels.keys), "(gap)"}
        new_levels[covariate] = [name for name in levels.names if as_level(name) not in known]
    return {"by_level": by_level, "new_levels": new_levels}


def _describe_no_rows(scored: Scored) -> Facts:
    """The same keys, so that a program which reads them need not treat this case apart."""
    undefined = ["mse", "mse_without_dominant", "correlation", "top_multiple"]
    undefined += ["covered", "mean_half_width"]
    absent = ["ranking", "promised_by", "verdict_without_offset", "unflagged_mse"]
    return {
        "n_groups": 0,
        "measures": {name: describe_measures(None) for name in ("model", "mean")},
        "promised_mse": scored.error.mse,
        "promised_standard_error": scored.error.standard_error,
        "verdict": NO_NEW_ROWS,
        **dict.fromkeys(undefined, math.nan),
        **dict.fromkeys(absent),
        **{key: [] for key in ("broken_by", "flagged", "dominant", "worst")},
        **{key: {} for key in ("by_level", "new_levels")},
    }
