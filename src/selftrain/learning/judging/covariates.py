"""The covariates of some rows as a report needs them: by name, and with levels of any kind."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from selftrain.checks import IntArray
from selftrain.learning.judging.measures import Within
from selftrain.learning.rows.columns import MAX_CATEGORIES, as_level


class Levels:
    """The levels of one column, commonest first. Gaps are one level.

    `keys` are the levels as `ErrorEstimate.by_level` has them, and `names` as the user wrote them.
    """

    def __init__(self, column: "pd.Series[float] | pd.Series[str]") -> None:
        index, values = pd.factorize(column, use_na_sentinel=False)
        spellings = np.array([_spell(value) for value in values.tolist()], dtype=object)
        keys, firsts, merged = np.unique(
            [as_level(each) for each in spellings], return_index=True, return_inverse=True
        )
        counts = np.bincount(merged[index])
        order = np.lexsort([firsts, -counts])
        self.keys: list[str] = keys[order].tolist()
        self.names: list[str] = spellings[firsts[order]].tolist()
        self.numbers: IntArray = np.argsort(order)[merged[index]]
        self.counts: IntArray = counts[order]


def _spell(value: object) -> str:
    if isinstance(value, float):
        return "(gap)" if np.isnan(value) else f"{value:.12g}"
    return "(gap)" if value is None or value is pd.NA else str(value)


def find_levels(covariates: pd.DataFrame, factors: Collection[str]) -> dict[str, Levels]:
    """Of each column that holds text or is among `factors`. The others are measurements."""
    numeric = covariates.select_dtypes("number").columns
    named = [name for name in covariates.columns if name in factors or name not in numeric]
    return {name: Levels(covariates[name]) for name in named}


def within_levels(covariates: pd.DataFrame, levels: dict[str, Levels]) -> Within:
    """What takes away an offset for each level, and a slope for each other covariate."""
    measured = covariates.drop(columns=list(levels)).replace([np.inf, -np.inf], np.nan)
    columns = [measured.fillna(measured.mean()).fillna(0).to_numpy(dtype=float)]
    for each in levels.values():
        columns.append(each.numbers[:, None] == np.arange(min(len(each.keys), MAX_CATEGORIES)))
    return Within(np.hstack(columns))
