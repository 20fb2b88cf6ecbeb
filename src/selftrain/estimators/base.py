"""What the estimators share: the arguments of `fit`, and scoring on the labelled rows."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from selftrain.checks import BoolArray, FloatArray, check_count, check_number
from selftrain.estimators.blocks import MoreRows, blocks
from selftrain.estimators.inputs import (
    Reader,
    check_targets,
    check_weights,
    number_groups,
    without_unreadable,
)
from selftrain.estimators.training import Training
from selftrain.learning.rows.columns import (
    Columns,
    as_rows,
    column_names,
    is_dask_frame,
    learn_columns,
)
from selftrain.learning.rows.pool import Block
from selftrain.learning.rows.recipes import Recipe


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def _fit(self, training: Training) -> None:
        """Fit, and set the fitted attributes."""
        raise NotImplementedError

    def _covariates(self) -> Sequence[str | int]:
        return []

    def _recipes(
        self, table: Any, has_label: BoolArray, covariates: list[int], unlabelled: Any
    ) -> dict[int, Recipe]:
        return {}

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
            Shape (n, p): an array, masked array, memory map, DataFrame, sparse matrix, or Dask
            array or frame.
        y
            Shape (n,) or (n, targets). NaN marks a missing label. With several targets, the fitted
            attributes gain a first axis, or become lists.
        sample_weight
            Weights of the labelled rows in the fit. A row of weight 0 is left out altogether.
        groups
            Labelled rows that share a group are held out together. Identical rows always are, and
            so are the replicates and clusters that the self-tuning estimators find.
        unlabelled
            More unlabelled rows: a matrix like `X`, or an iterable of them, which is read once.
        """
        self._is_fitted = False  # A failed refit must not pair new names with an old model.
        table, takes_gaps = as_rows(X), get_tags(self).input_tags.allow_nan
        columns = Columns(column_names(table))
        if not columns.names:  # Its shape is not known until it has been checked.
            table = Reader(columns, True, []).read(table)
        labels = check_targets(y, table.shape[0])
        self._single_target, labels = labels.ndim == 1, labels.reshape(len(labels), -1)
        has_label = np.asarray(~np.isnan(labels).all(axis=1))
        covariates = columns.positions(self._covariates(), table.shape[1], "covariates")
        if takes_gaps:
            if not is_dask_frame(unlabelled):  # That is read later, a part at a time.
                unlabelled = as_rows(unlabelled, columns.names)
            recipes = self._recipes(table, has_label, covariates, unlabelled)
            columns = learn_columns(table, has_label, recipes)
        self._reader = Reader(columns, takes_gaps, covariates)
        numbers = self._read(table, reset=True)
        training = Training(
            columns=columns,
            covariates=covariates,
            X=numbers,
            labels=labels,
            weights=without_unreadable(check_weights(sample_weight, has_label), numbers, has_label),
            groups=None if groups is None else number_groups(groups, has_label),
            more=MoreRows.of(unlabelled, partial(self._read, min_rows=0)),
        )
        self._fit(training)
        self._is_fitted = True
        return self

    def _read(self, X: Any, *, reset: bool = False, min_rows: int = 1) -> Any:
        """The rows as numbers. scikit-learn records their names and number, or compares those."""
        table = as_rows(X, self._reader.columns.names)
        names = column_names(table)
        if names and any(isinstance(name, str) for name in table.columns):
            table = table.set_axis(names, axis=1)  # scikit-learn refuses names of mixed types.
        if names or self._reader.columns.categories:
            validate_data(self, table, reset=reset, skip_check_array=True)
            return self._reader.read(table, min_rows)
        numbers = self._reader.read(table, min_rows)
        return validate_data(self, numbers, reset=reset, skip_check_array=True)

    def _each(self, values: Sequence[Any]) -> Any:
        """A fitted attribute from its value for each target."""
        if self._single_target:
            return values[0]
        return np.array(values) if isinstance(values[0], np.ndarray | float | int) else list(values)

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_is_fitted", False)

    def _blocks(self, X: ArrayLike) -> Iterator[Block]:
        check_is_fitted(self)
        return blocks(self._read(X))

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
            if (known := ~np.isnan(truth + guess)).any()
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
    shuffle: bool
    random_state: Any
    coef_: FloatArray
    intercept_: FloatArray | float

    def _check_settings(self) -> None:
        check_count("n_rounds", self.n_rounds, low=0)
        check_number("student_ridge", self.student_ridge)
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False; got {self.fit_intercept!r}.")
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size, low=1 + self.fit_intercept)

    def _seed(self) -> int | None:
        """For shuffling the unlabelled rows. One seed serves every target."""
        if not self.shuffle:
            return None
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def predict(self, X: ArrayLike) -> FloatArray:
        """``X @ coef_.T + intercept_``, a block at a time."""
        products = [block @ self.coef_.T for block in self._blocks(X)]
        return np.asarray(np.concatenate(products) + self.intercept_)
