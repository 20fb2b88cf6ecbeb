"""What the migrations of versions 1 and 2 share: a target's error and intervals, as version 3."""

import math
from typing import Any

import numpy as np

from selftrain.checks import FloatArray

_NO_MEASURES = dict.fromkeys(
    ["correlation", "rank_correlation", "slope", "top_gain", "bottom_gain"]
)
_NO_LIMITS: dict[str, Any] = {
    "variance": None,
    "novelty": None,
    "covariates": [],
    "low": [],
    "high": [],
}
_NO_FACTS: dict[str, Any] = {
    "unlabelled_mse": None,
    "unfamiliar_share": None,
    "unlabelled_differ": False,
    "label_mean": None,
    "by_level": {},
    "suspect": [],
    "mse_without_suspect": None,
    "helped_by": [],
    "mse_without_traits": None,
}


def migrate_target(old: dict[str, Any], scores: FloatArray, n_groups: int) -> dict[str, Any]:
    """`scores` are held-out residuals' sizes, in standard deviations, from `n_groups` groups."""
    error = _NO_FACTS | {"labelled_only_mse": old["error"]["ridge_mse"]} | old["error"]
    more = _NO_MEASURES | {"n_rows": len(error["residuals"])}
    error["measures"] = {name: more | each for name, each in error.get("measures", {}).items()}
    coverages, reaches = _quantiles(np.sort(scores), n_groups)
    return {key: old[key] for key in ("name", "coef", "intercept") if key in old} | {
        "bounds": [None, None],
        "error": error,
        "intervals": {
            "profile": {"knots": [0.0], "below": [0.0], "above": [0.0]},
            "levels": [],
            "quantiles": {"coverages": coverages, "below": reaches, "above": reaches},
            "spread": math.sqrt(np.mean(np.square(scores))),
        },
        "familiar": _NO_LIMITS | old.get("familiarity", {}),
        "fitted_rows": {"bits": 32, "covariates": [], "features": [], "records": []},
    }


def _quantiles(ordered: FloatArray, n_groups: int) -> tuple[FloatArray, FloatArray]:
    """The old rule as a table.

    For coverage c and G groups it took the score at the share ``ceil((G + 1) c) / G``. Beyond the
    last group it took Student's t or the same rank among the rows, whichever was larger.
    """
    from scipy.special import stdtrit

    n = len(ordered)
    # Each step of the rule needs a point just before it and one just after.
    steps = [
        (np.arange(1, count + 1) + slack) / (count + 1)
        for count in (n_groups, n)
        for slack in (5e-10, 2e-9)
    ]
    grid = np.arange(1, 10_000) / 10_000
    coverages = np.unique(np.concatenate([*steps, grid[grid > n_groups / (n_groups + 1)]]))
    ranks, row_ranks = (np.ceil((count + 1) * coverages - 1e-9) for count in (n_groups, n))
    coverages, ranks, row_ranks = (each[row_ranks <= n] for each in (coverages, ranks, row_ranks))
    by_groups = ordered[np.minimum(np.ceil(ranks * n / n_groups), n).astype(int) - 1]
    student = stdtrit(n_groups - 1, (1 + coverages) / 2) * math.sqrt(np.mean(np.square(ordered)))
    by_rows = np.maximum(student, ordered[row_ranks.astype(int) - 1])
    return coverages, np.where(ranks <= n_groups, by_groups, by_rows)
