"""What the two self-tuning estimators share: an error estimate, intervals and flags."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import BoolArray, FloatArray
from selftrain.estimators.base import Regressor
from selftrain.estimators.training import Training
from selftrain.learning.finishing import MAX_JUDGED_ROWS, Fitted
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.model import Model
from selftrain.learning.rows.pool import block_rows
from selftrain.parallel import check_n_jobs


class SelfTuning(Regressor):
    covariates: Sequence[str | int] | None
    n_jobs: int | None
    error_: ErrorEstimate | list[ErrorEstimate]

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
        intervals = self._model.intervals(self._model.forecast(blocks), coverage)
        return intervals[:, 0] if self._single_target else intervals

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

    def _covariate_positions(self, training: Training) -> list[int]:
        chosen = [] if self.covariates is None else self.covariates
        return training.columns.positions(chosen, training.n_features, "covariates")

    def _n_jobs(self) -> int:
        return 1 if self.n_jobs is None else check_n_jobs(self.n_jobs)

    def _keep(self, fits: list[Fitted]) -> list[dict[str, Any]]:
        """Keep the model, and return each target's shared attributes."""
        self._model = Model([fitted.target for fitted in fits])
        return [
            {"error_": fitted.target.error, "view_weights_": fitted.view_weights} for fitted in fits
        ]


def judged_rows(n_features: int) -> int:
    """How many unlabelled rows a linear fit keeps, to say whether they differ from the labelled ones."""
    return min(MAX_JUDGED_ROWS, block_rows(n_features))
