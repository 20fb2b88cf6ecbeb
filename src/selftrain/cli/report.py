"""Facts that several commands report. They are the JSON, and the text and pictures show them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.judging.causes import find_dominant_rows
from selftrain.learning.judging.covariates import Levels, find_levels, within_levels
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.judging.measures import Measures, Within
from selftrain.learning.judging.skill import judge_ranking, top_multiple
from selftrain.tables.training import TrainingRows

Facts = dict[str, Any]

N_LISTED = 10  # of the worst samples, and of the columns most relied on
_OF_ERROR = ("rmse", "rmse_standard_error", "r2", "rpd", "bias", "sep")
_OF_ORDER = ("slope", "correlation", "rank_correlation", "top_gain", "bottom_gain")
_BASELINES = ("mean", "covariates")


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


@dataclass(frozen=True, eq=False)
class Scored:
    """The rows on which one target is judged. `rows` are their positions in the table."""

    rows: IntArray
    labels: FloatArray
    predictions: FloatArray
    ids: "pa.Array | list[str]"  # of the whole table
    covariates: pd.DataFrame
    error: ErrorEstimate  # of the fit

    @cached_property
    def levels(self) -> dict[str, Levels]:
        return find_levels(self.covariates, self.error.by_level)

    @cached_property
    def within(self) -> Within:
        return within_levels(self.covariates, self.levels)

    def describe_row(self, at: int) -> Facts:
        return {
            "id": str(self.ids[self.rows[at]]),
            "levels": {name: each.names[each.numbers[at]] for name, each in self.levels.items()},
            "value": float(self.labels[at]),
            "prediction": float(self.predictions[at]),
        }

    def describe_worst(self) -> list[Facts]:
        order = np.argsort(-np.abs(self.labels - self.predictions), kind="stable")
        return [self.describe_row(at) for at in order[:N_LISTED].tolist()]

    def describe_dominant(self, among: IntArray) -> Facts:
        """The rows that carry most of the error of those `among`, and the error of the rest."""
        errors = (self.predictions - self.labels)[among]
        dominant = find_dominant_rows(errors)
        return {
            "dominant": [self.describe_row(at) for at in among[dominant].tolist()],
            "mse_without_dominant": float(np.mean(np.delete(errors, dominant) ** 2)),
        }

    def describe_ranking(self, measures: Measures, n_groups: int) -> Facts:
        return {
            "correlation": measures.correlation,
            "ranking": judge_ranking(measures, self.within(self.labels), n_groups),
            "top_multiple": top_multiple(measures, self.labels),
        }


def describe_measures(measures: Measures | None) -> Facts:
    return {name: getattr(measures, name, math.nan) for name in (*_OF_ERROR, *_OF_ORDER)}


def describe_predictors(measures: dict[str, Measures]) -> Facts:
    """A baseline puts no samples in order, so its scores for that are left out."""
    no_order = dict.fromkeys(_OF_ORDER, math.nan)
    return {
        name: describe_measures(each) | (no_order if name in _BASELINES else {})
        for name, each in measures.items()
    }


def describe_level(measures: Measures) -> Facts:
    return {"n_labelled": measures.n_rows, "mse": measures.mse} | describe_measures(measures)
