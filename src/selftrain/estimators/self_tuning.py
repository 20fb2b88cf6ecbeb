"""What the two self-tuning estimators share: an error estimate, intervals and flags."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from selftrain.checks import BoolArray, FloatArray
from selftrain.estimators.base import Regressor
from selftrain.learning.engine import Fitted
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.judging.importances import column_shares
from selftrain.parallel import check_n_jobs


class SelfTuning(Regressor):
    covariates: Sequence[str | int] | None
    n_jobs: int | None
    error_: ErrorEstimate | list[ErrorEstimate]

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Predict the target for new rows.

        Parameters
        ----------
        X
            Rows with the columns of `fit`. A gap in a covariate stands for its average level.
        return_std
            Whether to return each prediction's standard deviation too. It includes the noise of a
            label, as that of scikit-learn's `BayesianRidge` does.

        Returns
        -------
        ndarray, or a pair of them
            Shape (n,) if y was a vector, and else (n, targets).
        """
        blocks = self._blocks(X)
        if not return_std:
            return self._shaped(self._model.predict(blocks))
        forecast = self._model.forecast(blocks)
        return self._shaped(forecast.predictions), self._shaped(self._model.stds(forecast))

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> FloatArray:
        """An interval for each row, which is wider the less the row resembles the labelled ones.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.
        coverage
            The share of true values that the intervals should hold.

        Returns
        -------
        ndarray
            The shape of `predict`, with a last axis for the lower and upper ends.
        """
        blocks = self._blocks(X)
        return self._shaped(self._model.intervals(self._model.forecast(blocks), coverage))

    def is_unfamiliar(self, X: ArrayLike) -> BoolArray:
        """Whether each row is unlike the labelled ones, so that its prediction deserves a check.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.

        Returns
        -------
        ndarray
            One boolean a row. With several targets, it is true if the row is unfamiliar for any.
        """
        blocks = self._blocks(X)
        return np.asarray(self._model.forecast(blocks).is_unfamiliar.any(axis=1))

    @property
    def feature_importances_(self) -> FloatArray:
        """Each column's share of the variation in the predictions, averaged over the targets."""
        check_is_fitted(self)
        return np.asarray(column_shares(self._model, self.n_features_in_).mean(axis=0))

    def _covariates(self) -> Sequence[str | int]:
        return [] if self.covariates is None else self.covariates

    def _n_jobs(self) -> int:
        return 1 if self.n_jobs is None else check_n_jobs(self.n_jobs)

    def _shaped(self, results: FloatArray) -> FloatArray:
        return results[:, 0] if self._single_target else results

    def _keep(self, fitted: Fitted) -> None:
        self._model = replace(fitted.model, spans=self._reader.columns.spans)
        self.error_ = self._each([target.error for target in fitted.model.targets])
        self.view_weights_ = self._each(fitted.view_weights)
        self.held_out_predictions_ = self._shaped(fitted.held_out)
