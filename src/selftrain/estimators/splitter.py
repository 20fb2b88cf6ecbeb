"""Cross-validation for partly labelled data."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, GroupKFold, KFold

from selftrain.checks import IntArray
from selftrain.estimators.inputs import check_targets


class LabelledKFold(BaseCrossValidator):  # type: ignore[misc]
    """K-fold splits whose test folds hold fully labelled rows only, so that any scorer works.

    Unlabelled rows are in every training set. With `groups`, no test group gives a label to it.

    Parameters
    ----------
    n_splits
        The number of folds.
    shuffle, random_state
        Whether and how to shuffle the labelled rows, or their groups, first.

    Examples
    --------
    >>> import selftrain as st
    >>> y = [1.0, 2.0, float("nan"), 4.0, 5.0]
    >>> [(train.tolist(), test.tolist()) for train, test in st.LabelledKFold(2).split(y, y)]
    [([2, 3, 4], [0, 1]), ([0, 1, 2], [3, 4])]
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self, n_splits: int = 5, *, shuffle: bool = False, random_state: Any = None
    ) -> None:
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the training and test indices of each fold."""
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        missing = np.isnan(check_targets(y, n_rows)).reshape(n_rows, -1)
        testable, has_label = np.flatnonzero(~missing.any(axis=1)), ~missing.all(axis=1)
        if len(testable) < self.n_splits:
            raise ValueError(
                f"y has {len(testable)} rows with every label, too few for "
                f"n_splits={self.n_splits}."
            )
        units = np.arange(n_rows) if groups is None else np.asarray(groups)
        kind = KFold if groups is None else GroupKFold
        folds = kind(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        for _, test in folds.split(testable, groups=None if groups is None else units[testable]):
            held = np.zeros(n_rows, dtype=bool)
            held[has_label] = np.isin(units[has_label], units[testable[test]])
            yield np.flatnonzero(~held), testable[test]
