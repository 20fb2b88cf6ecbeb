"""A fitted model with named columns, which needs neither the estimator nor scikit-learn."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.model import Forecast, Model
from selftrain.learning.rows.columns import Columns, as_pandas
from selftrain.learning.rows.encoder import check_linear_values, encode
from selftrain.learning.rows.pool import Block, is_sparse
from selftrain.saved.contents import Contents
from selftrain.saved.model_file import read_model_file, write_model_file


@dataclass(frozen=True, eq=False)
class SavedModel:
    """A model from `load_model` or `from_estimator`. It matches a frame's columns by name, and ignores others.

    Attributes
    ----------
    features, targets, id_columns
        Names of columns.
    errors
        An `ErrorEstimate` for each target.
    coef, intercept
        Of a linear model only, with shapes (targets, features) and (targets,).

    Examples
    --------
    >>> import selftrain as st
    >>> table = st.example_table()
    >>> estimator = st.FewLabelRegressor().fit(table.iloc[:, 2:], table["sugar"])
    >>> st.SavedModel.from_estimator(estimator, targets=["sugar"]).predict(table).shape
    (600,)
    """

    columns: Columns
    targets: list[str]
    id_columns: list[str]
    model: Model
    roles: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        targets: Sequence[str],
        features: Sequence[str] | None = None,
        id_columns: Sequence[str] = (),
        roles: Mapping[str, str] | None = None,
    ) -> Self:
        """From a fitted `FewLabelRegressor` or `SelfTrainingRegressorCV`.

        Parameters
        ----------
        estimator
            The fitted estimator.
        targets, features
            A name for each. `features` defaults to the column names of the frame that was fitted.
        id_columns
            Names of the columns that ``selftrain predict`` should copy.
        roles
            The role that the reader gave to each column of the table.

        Returns
        -------
        SavedModel
        """
        if not (hasattr(estimator, "error_") and estimator.__sklearn_is_fitted__()):
            raise ValueError(
                "estimator must be a fitted FewLabelRegressor or SelfTrainingRegressorCV."
            )
        columns, model = estimator._columns, estimator._model
        names = [str(name) for name in (columns.names or [] if features is None else features)]
        n_targets, n_features = len(model.targets), estimator.n_features_in_
        if (
            isinstance(targets, str)
            or len(targets) != n_targets
            or not len(names) == len(set(names)) == n_features
        ):
            raise ValueError(
                f"targets and features must be lists of {n_targets} and {n_features} distinct names."
            )
        return cls(
            replace(columns, names=names),
            list(map(str, targets)),
            list(map(str, id_columns)),
            model,
        )

    @property
    def features(self) -> list[str]:
        return self.columns.names or []

    @property
    def is_linear(self) -> bool:
        return self.model.is_linear

    @property
    def categories(self) -> dict[str, list[str]]:
        """The levels of each feature that holds categories."""
        return {self.features[at]: levels for at, levels in self.columns.categories.items()}

    @property
    def covariates(self) -> list[str]:
        """The features that were fitted with no penalty."""
        if not (predictor := self.model.targets[0].predictor):
            return []
        encoder, columns = predictor.reference.encoder, predictor.reference.covariate_columns
        return [
            self.features[at] for at in np.unique(encoder.sources[columns] if encoder else columns)
        ]

    @property
    def ranges(self) -> pd.DataFrame:
        """The lowest and highest ordinary value of each feature in the fit, or NaN if unknown."""
        ranges, predictor = (
            np.full((2, len(self.features)), np.nan),
            self.model.targets[0].predictor,
        )
        if predictor and (encoder := predictor.reference.encoder):
            ranges[:, encoder.numbers.positions] = encoder.numbers.low, encoder.numbers.high
        elif predictor:
            ranges[:] = predictor.reference.rows.min(axis=0), predictor.reference.rows.max(axis=0)
        return pd.DataFrame(ranges, columns=self.features)

    def encoded(self, X: ArrayLike) -> FloatArray:
        """The rows as the finite numbers that the model sees."""
        predictor = self.model.targets[0].predictor
        return encode(predictor.reference.encoder if predictor else None, self._numbers(X)).values

    def intervals(self, forecast: Forecast, coverage: float) -> FloatArray:
        """The intervals of a `forecast`, with shape (rows, targets, 2)."""
        return self.model.intervals(forecast, coverage)

    @property
    def errors(self) -> list[ErrorEstimate]:
        return [target.error for target in self.model.targets]

    @property
    def coef(self) -> FloatArray:
        self._require_linear()
        return np.array([target.coef for target in self.model.targets])

    @property
    def intercept(self) -> FloatArray:
        self._require_linear()
        return np.array([target.intercept for target in self.model.targets])

    def _require_linear(self) -> None:
        if not self.model.is_linear:
            raise AttributeError(
                "This model is not linear. Fit with --linear, or SelfTrainingRegressorCV, for one."
            )

    def predict(self, X: ArrayLike) -> FloatArray:
        """Shape (n,) for one target, else (n, targets)."""
        return self._without_lone_target(self.model.predict([self._numbers(X)]))

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> FloatArray:
        """An interval for each row, with the shape of `predict` and a last axis for the two ends."""
        return self._without_lone_target(self.model.intervals(self.forecast(X), coverage))

    def is_unfamiliar(self, X: ArrayLike) -> BoolArray:
        """Whether each row is unlike the labelled ones. A model from a version 1 file cannot tell, and says no."""
        return np.asarray(self.forecast(X).is_unfamiliar.any(axis=1))

    def forecast(self, X: ArrayLike) -> Forecast:
        """Predictions, variances and flags from one pass, each with a column for each target."""
        return self.model.forecast([self._numbers(X)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `load_model` and ``selftrain predict`` read."""
        write_model_file(Contents(self.columns, self.targets, self.id_columns, self.model), path)

    def _without_lone_target(self, results: FloatArray) -> FloatArray:
        return results[:, 0] if len(self.targets) == 1 else results

    def _numbers(self, X: Any) -> Block:
        X = as_pandas(X)
        if isinstance(X, pd.DataFrame):
            X = self._select_features(X)
        elif not is_sparse(X):
            X = np.asarray(X, dtype=object if self.columns.categories else None)
        if X.ndim != 2 or X.shape[1] != len(self.features):
            raise ValueError(
                f"X must have rows of the model's {len(self.features)} features; got shape {X.shape}."
            )
        numbers = (
            X.tocsr() if is_sparse(X) else self.columns.to_numbers(pd.DataFrame(X, copy=False))
        )
        if self.model.is_linear:
            check_linear_values(numbers)
        return numbers

    def _select_features(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = pd.Index([str(name) for name in frame.columns])
        wanted = names.isin(self.features)
        if names[wanted].has_duplicates:
            raise ValueError(
                f"X has two columns called {names[wanted & names.duplicated()][0]!r}. Keep one."
            )
        positions = names[wanted].get_indexer(pd.Index(self.features))
        if missing := [
            name for name, position in zip(self.features, positions, strict=True) if position < 0
        ]:
            raise ValueError(
                f"X lacks {len(missing)} of the model's features, starting with {missing[0]!r}."
            )
        return frame.iloc[:, np.flatnonzero(wanted)[positions]]


def load_model(path: str | os.PathLike[str]) -> SavedModel:
    """Read a model file of any version.

    Parameters
    ----------
    path
        A file written by ``selftrain fit --output`` or `SavedModel.save`.

    Returns
    -------
    SavedModel

    Examples
    --------
    >>> import selftrain as st
    >>> table = st.example_table()
    >>> estimator = st.SelfTrainingRegressorCV().fit(table.iloc[:, 2:], table["sugar"])
    >>> st.SavedModel.from_estimator(estimator, targets=["sugar"]).save("model.json")
    >>> st.load_model("model.json").coef.shape
    (1, 200)
    """
    return SavedModel(*read_model_file(path))
