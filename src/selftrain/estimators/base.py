"""What the estimators share: the arguments of `fit`, and scoring on the labelled rows."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from selftrain.checks import FloatArray, check_count, check_number
from selftrain.estimators.blocks import blocks, check_rows
from selftrain.estimators.training import Training, check_targets
from selftrain.learning.rows.columns import Columns
from selftrain.learning.rows.pool import Block


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    _columns: Columns

    def _fit(self, training: Training) -> list[dict[str, Any]]:
        """Each target's fitted attributes."""
        raise NotImplementedError

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        unlabelled: Any = None,
    ) -> Self:
        """Fit labelled and unlabelled rows.

        Parameters
        ----------
        X
            Shape (n, p): an array, memory map, DataFrame, sparse matrix or Dask array or frame.
        y
            Shape (n,) or (n, targets). NaN marks a missing label. Each target is fitted separately,
            and the fitted attributes then gain a first axis, or become lists.
        sample_weight
            Weights of the labelled rows. A row of weight 0 is left out altogether.
        groups
            Labelled rows that share a group are held out together. Identical rows always are, and so
            are the replicates that the self-tuning estimators find.
        unlabelled
            More unlabelled rows: a matrix like `X`, or an iterable of them, which is read once.
        """
        self._is_fitted = False  # a failed refit must not pair new feature names with an old model
        training = Training(self, X, y, sample_weight, groups, unlabelled)
        fits = self._fit(training)
        for name, first in fits[0].items():
            values = [fit[name] for fit in fits]
            stackable = isinstance(first, np.ndarray | float | int)
            setattr(
                self,
                name,
                first if training.single_target else np.array(values) if stackable else values,
            )
        self._single_target, self._is_fitted = training.single_target, True
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_is_fitted", False)

    def _blocks(self, X: ArrayLike) -> Iterator[Block]:
        check_is_fitted(self)
        return blocks(self, check_rows(self, X, reset=False))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R^2 on the labelled rows, averaged over the targets."""
        from sklearn.metrics import r2_score  # slow to import, and fitting does not need it

        predictions = self.predict(X)
        n_rows = len(predictions)
        targets = check_targets(y, n_rows).reshape(n_rows, -1)
        weights = np.ones(n_rows) if sample_weight is None else np.asarray(sample_weight)
        scores = [
            r2_score(truth[known], guess[known], sample_weight=weights[known])
            for truth, guess in zip(targets.T, predictions.reshape(n_rows, -1).T, strict=True)
            if (known := ~np.isnan(truth)).any()
        ]
        if not scores:
            raise ValueError(
                "y has no labelled rows to score. Cross-validate with selftrain.LabelledKFold."
            )
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


class LinearRegressor(Regressor):
    n_rounds: int
    student_ridge: float
    batch_size: int | None
    fit_intercept: bool
    coef_: FloatArray
    intercept_: FloatArray | float

    def _check_settings(self) -> None:
        check_count("n_rounds", self.n_rounds, low=0)
        check_number("student_ridge", self.student_ridge)
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False; got {self.fit_intercept!r}.")
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size, low=1 + self.fit_intercept)

    def predict(self, X: ArrayLike) -> FloatArray:
        """``X @ coef_.T + intercept_``, a block at a time."""
        products = [block @ self.coef_.T for block in self._blocks(X)]
        return np.asarray(np.concatenate(products) + self.intercept_)
