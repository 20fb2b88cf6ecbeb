"""A fitted model with named columns, which needs neither the estimator nor scikit-learn."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.judging.importances import column_shares
from selftrain.learning.model import Forecast
from selftrain.learning.predicting.linear import LinearPredictor, coefficients
from selftrain.learning.rows.columns import as_rows
from selftrain.learning.rows.encoder import check_linear_values
from selftrain.learning.rows.pool import Block, dense, is_sparse
from selftrain.learning.rows.recipes import RECIPES
from selftrain.saved.contents import Contents
from selftrain.saved.model_file import read_model_file, write_model_file


class SavedModel:
    """A model from `load_model` or `from_estimator`.

    It matches a frame's columns by name, and ignores others. A covariate that the frame lacks is
    taken at its average level.

    Attributes
    ----------
    features, covariates, targets, id_columns
        Names of columns. The covariates are among the features.
    roles
        The role that the reader gave to each column, if ``selftrain fit`` made the model.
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

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.features, self.targets = contents.columns.names or [], contents.targets
        self.covariates = [self.features[position] for position in contents.covariates]
        self.id_columns, self.roles = contents.id_columns, contents.roles
        self.errors: list[ErrorEstimate] = [target.error for target in contents.model.targets]
        self.is_linear = bool(contents.lines)
        self._model = contents.model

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
        columns, model = estimator._reader.columns, estimator._model
        names = [str(name) for name in (columns.names or [] if features is None else features)]
        n_targets, n_features = len(model.targets), estimator.n_features_in_
        if features is None and not names:
            raise ValueError(
                "The estimator was fitted without column names. Give them as features."
            )
        has_targets = not isinstance(targets, str) and len(targets) == n_targets
        if not (has_targets and len(names) == len(set(names)) == n_features):
            raise ValueError(
                f"targets and features must be lists of {n_targets} and {n_features} distinct "
                "names."
            )
        lines = []
        if isinstance(model.predictors[0], LinearPredictor):
            coef, intercept = coefficients(model.predictors)
            lines = list(zip(coef, intercept.tolist(), strict=True))
        contents = Contents(
            columns=replace(columns, names=names),
            covariates=estimator._reader.covariates,
            targets=list(map(str, targets)),
            id_columns=list(map(str, id_columns)),
            roles=dict(roles or {}),
            model=model,
            lines=lines,
        )
        return cls(contents)

    @property
    def categories(self) -> dict[str, list[str]]:
        """The levels of each feature that holds categories."""
        columns = self.contents.columns
        return {
            self.features[position]: levels
            for position, levels in columns.categories.items()
            if position not in columns.recipes
        }

    @property
    def strings(self) -> dict[str, str]:
        """Which features hold "molecules", "sequences" or "mutations"."""
        kinds = {recipe: kind for kind, recipe in RECIPES.items()}
        recipes = self.contents.columns.recipes
        return {self.features[at]: kinds[type(recipe)] for at, recipe in recipes.items()}

    def unreadable(self, X: ArrayLike) -> dict[str, BoolArray]:
        """For each of `strings`, the rows in which it cannot be read. They are predicted as NaN."""
        if not self.strings:
            return {}
        return dict(zip(self.strings, self._numbers(X).is_unreadable().T, strict=True))

    @property
    def ranges(self) -> pd.DataFrame:
        """About the lowest and highest ordinary value of each feature in the fit, or NaN."""
        predictor = self._model.predictors[0]
        if isinstance(predictor, LinearPredictor):
            return pd.DataFrame(predictor.ranges, columns=self.features)
        ranges = np.full((2, len(self.features)), np.nan)
        for numbers in (predictor.encoder.numbers, predictor.covariate_encoder.numbers):
            is_own = numbers.positions < len(self.features)  # The others come from recipes.
            ranges[:, numbers.positions[is_own]] = numbers.low[is_own], numbers.high[is_own]
        return pd.DataFrame(ranges, columns=self.features)

    @property
    def importances(self) -> FloatArray:
        """Each feature's share of the variation in the predictions: (targets, features)."""
        return column_shares(self._model, len(self.features))

    @property
    def coef(self) -> FloatArray:
        return np.array([coef for coef, _ in self._lines()])

    @property
    def intercept(self) -> FloatArray:
        return np.array([intercept for _, intercept in self._lines()])

    def _lines(self) -> list[tuple[FloatArray, float]]:
        if not self.is_linear:
            raise AttributeError(
                "This model is not linear. Fit with --linear, or SelfTrainingRegressorCV, for one."
            )
        return self.contents.lines

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Shape (n,) for one target, else (n, targets). `return_std` adds standard deviations."""
        if not return_std:
            return self._shaped(self._model.predict([self._numbers(X)]))
        forecast = self.forecast(X)
        return self._shaped(forecast.predictions), self._shaped(self._model.stds(forecast))

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> FloatArray:
        """Each row's interval, with the shape of `predict` and a last axis for the two ends."""
        return self._shaped(self.intervals(self.forecast(X), coverage))

    def is_unfamiliar(self, X: ArrayLike) -> BoolArray:
        """Whether each row is unlike the labelled ones. A version 1 file always says no."""
        return np.asarray(self.forecast(X).is_unfamiliar.any(axis=1))

    def forecast(self, X: ArrayLike) -> Forecast:
        """Predictions, variances and flags from one pass, each with a column for each target."""
        return self._model.forecast([self._numbers(X)])

    def intervals(self, forecast: Forecast, coverage: float) -> FloatArray:
        """The intervals of a `forecast`, with shape (rows, targets, 2)."""
        return self._model.intervals(forecast, coverage)

    def find_fitted(self, X: ArrayLike, target: int = 0) -> tuple[BoolArray, BoolArray]:
        """Which rows have the features of one that was fitted, and which have its covariates too.

        Files before version 3 cannot tell, and neither can a model whose features take few values.
        """
        return self._model.targets[target].fingerprints.match(dense(self._numbers(X)))

    def encoded(self, X: ArrayLike) -> FloatArray:
        """The rows as the finite numbers that the model sees."""
        numbers, predictor = dense(self._numbers(X)), self._model.predictors[0]
        if isinstance(predictor, LinearPredictor):
            return predictor.filled(numbers)
        encoders = predictor.encoder, predictor.covariate_encoder
        return np.hstack([encoder.values(numbers) for encoder in encoders])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. A new one that holds rows is readable by its owner only."""
        write_model_file(self.contents, path)

    def _shaped(self, results: FloatArray) -> FloatArray:
        return results[:, 0] if len(self.targets) == 1 else results

    def _numbers(self, X: Any) -> Block:
        X, columns = as_rows(X, self.features), self.contents.columns
        if isinstance(X, pd.DataFrame):
            X = self._select_features(X)
        elif not is_sparse(X):
            X = np.asarray(X, dtype=object if columns.categories else None)
        if X.ndim != 2 or X.shape[1] != len(self.features):
            raise ValueError(
                f"X must have rows of the model's {len(self.features)} features; "
                f"got shape {X.shape}."
            )
        if is_sparse(X):
            numbers = X.tocsr()
        elif isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
            numbers = X
        else:
            numbers = columns.to_numbers(pd.DataFrame(X, copy=False))
        if self.is_linear:
            check_linear_values(numbers, self.contents.covariates)
        return numbers

    @cached_property
    def _feature_index(self) -> "pd.Index[str]":
        return pd.Index(self.features, dtype=object)

    def _select_features(self, frame: pd.DataFrame) -> pd.DataFrame:
        given = list(map(str, frame.columns.tolist()))
        if given == self.features:
            return frame
        places = self._feature_index.get_indexer(pd.Index(given, dtype=object))
        wanted = np.flatnonzero(places >= 0)
        counts = np.bincount(places[wanted], minlength=len(self.features))
        if counts.max() > 1:
            raise ValueError(
                f"X has two columns called {self.features[counts.argmax()]!r}. Keep one."
            )
        lacking = np.flatnonzero(counts == 0).tolist()
        if missing := [self.features[at] for at in lacking if at not in self.contents.covariates]:
            raise ValueError(
                f"X lacks {len(missing)} of the model's features, starting with {missing[0]!r}."
            )
        selected = frame.take(wanted[np.argsort(places[wanted])], axis=1)
        for position in lacking:
            selected.insert(position, self.features[position], np.nan)
        return selected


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
    return SavedModel(read_model_file(path))
