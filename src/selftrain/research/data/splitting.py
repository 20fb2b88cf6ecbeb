"""From one labelled table to a `Dataset`: the split into rows to draw and rows to test."""

from functools import partial

import numpy as np
import pandas as pd

from selftrain.checks import BoolArray, FloatArray, IntArray, check_choice, check_memory
from selftrain.research.data.dataset import Dataset
from selftrain.research.data.population import check_size_limit

KERNELS = ("linear", "gaussian")


def choose_test_rows(groups: IntArray, share: float, seed: int) -> BoolArray:
    """A random share of the groups, so that no sample has rows on both sides of the split."""
    distinct = np.unique(groups)
    if len(distinct) < 3:
        raise ValueError(
            f"There are only {len(distinct)} labelled samples, and at least 3 are needed: one to "
            "test on, and two to draw from."
        )
    n_test = int(np.clip(round(share * len(distinct)), 1, len(distinct) - 2))
    return np.isin(groups, np.random.default_rng(seed).permutation(distinct)[:n_test])


def dataset_from_frame(
    frame: pd.DataFrame, y: FloatArray, is_test: BoolArray, *, standardise: bool, kernel: str
) -> Dataset:
    """Fill gaps, centre and scale by the rows to draw from alone, so that the test stays fair.

    A column of categories becomes a column of 0 and 1 for each of its levels.
    """
    has_kernel = check_choice("kernel", kernel, KERNELS) != "linear"
    categories = frame.select_dtypes("category")
    n_columns = frame.shape[1] + sum(each.cat.categories.size - 1 for _, each in categories.items())
    check_size_limit(int((~is_test).sum()), n_columns, has_kernel=has_kernel)
    check_memory(6 * len(frame) * n_columns, "The table", "Use fewer columns.")
    X = pd.get_dummies(frame).to_numpy(dtype=float)

    # A column that is empty or constant in the drawn rows can have no coefficient but 0.
    X = X[:, np.fmin.reduce(X[~is_test]) < np.fmax.reduce(X[~is_test])]
    if not X.shape[1]:
        raise ValueError("No feature varies among the labelled rows. Give other features.")
    X = np.nan_to_num(X - np.nanmean(X[~is_test], axis=0))
    if standardise:
        X /= X[~is_test].std(axis=0)
    y = y - y[~is_test].mean()

    gaussian = None
    if has_kernel:
        from sklearn.metrics.pairwise import rbf_kernel

        gaussian = partial(rbf_kernel, gamma=1 / X[~is_test].var(axis=0).sum())
    return Dataset(X[~is_test], y[~is_test], X[is_test], y[is_test], gaussian)
