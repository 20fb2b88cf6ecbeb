"""The linear estimator that tunes itself."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, check_choice, check_floats
from selftrain.estimators.base import LinearRegressor
from selftrain.estimators.regressor import warn_of_idle_rounds
from selftrain.estimators.self_tuning import SelfTuning, judged_rows
from selftrain.estimators.training import Training
from selftrain.learning.data import prepare_data, refuse_extreme_rows
from selftrain.learning.engine import fit_best_round, fit_linear
from selftrain.learning.finishing import Fitted
from selftrain.learning.fitting.rounds import best_round, self_train
from selftrain.learning.rows.encoder import encode
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.rows.sample import Sample

CRITERIA = ("average", "loo", "igcv")
_FOR_THE_ROUNDS = {
    "n_rounds": 10,
    "student_ridge": 0.0,
    "batch_size": None,
    "shuffle": True,
}  # with their defaults


class SelfTrainingRegressorCV(LinearRegressor, SelfTuning):
    """A linear model that chooses everything from the data, and reports its own error.

    Parameters
    ----------
    criterion
        "average" predicts best. It averages ridge fits on features that the unlabelled rows have
        scaled and filtered, promotes columns that stand out, and uses no randomness. "igcv" and "loo"
        are the paper's procedure: they run the rounds and pick one ridge and one round.
    fit_intercept
        Whether to fit an intercept.
    ridges, n_rounds, student_ridge, batch_size, shuffle, random_state
        For the paper's procedure only, as in `SelfTrainingRegressor`. `ridges` defaults to 30 values
        scaled to the data. `n_rounds` is the most to try; fewer run if the unlabelled rows run out.
        The default `batch_size` is kept to half the number of features for ridgeless students.
    covariates, n_jobs
        For "average" only, as in `FewLabelRegressor`.

    Attributes
    ----------
    coef_, intercept_
        The model.
    error_ : ErrorEstimate
        Its test error beside that of ridge alone, and whether the unlabelled rows helped.
    view_weights_ : dict
        The weight of each averaged fit. None under the paper's procedure.
    ridge_, n_rounds_, surface_
        The paper's choice, and the `Surface` of both criteria. None under "average".

    Examples
    --------
    >>> import selftrain as st
    >>> table = st.example_table()  # "sugar" is NaN in the unlabelled rows
    >>> model = st.SelfTrainingRegressorCV().fit(table.iloc[:, 2:], table["sugar"])
    >>> model.coef_.shape, model.error_.verdict
    ((200,), 'helped')
    """

    def __init__(
        self,
        criterion: str = "average",
        *,
        fit_intercept: bool = True,
        ridges: ArrayLike | None = None,
        n_rounds: int = 10,
        student_ridge: float = 0.0,
        batch_size: int | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        covariates: Sequence[str | int] | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.criterion = criterion
        self.fit_intercept = fit_intercept
        self.ridges = ridges
        self.n_rounds = n_rounds
        self.student_ridge = student_ridge
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.random_state = random_state
        self.covariates = covariates
        self.n_jobs = n_jobs

    def _fit(self, training: Training) -> list[dict[str, Any]]:
        self._check_settings()
        if check_choice("criterion", self.criterion, CRITERIA) == "average":
            self._warn_of_ignored_settings()
            fits = self._average(training)
            choices = [dict.fromkeys(["ridge_", "n_rounds_", "surface_"])] * len(fits)
        else:
            if self._covariate_positions(training):
                raise ValueError(
                    "The paper's rounds penalise every column. Use criterion='average' for covariates."
                )
            picks = [
                self._pick_ridge_and_round(training, target) for target in range(training.n_targets)
            ]
            fits, choices = [fitted for fitted, _ in picks], [choice for _, choice in picks]
        return [
            shared | choice | {"coef_": fitted.target.coef, "intercept_": fitted.target.intercept}
            for shared, choice, fitted in zip(self._keep(fits), choices, fits, strict=True)
        ]

    def _warn_of_ignored_settings(self) -> None:
        ignored = [
            name for name, default in _FOR_THE_ROUNDS.items() if getattr(self, name) != default
        ]
        if ignored := ["ridges"] * (self.ridges is not None) + ignored:
            warnings.warn(
                f"criterion='average' runs no rounds, so it ignores {', '.join(ignored)}. "
                "Remove that, or use criterion='loo' or 'igcv'.",
                UserWarning,
                stacklevel=4,
            )

    def _average(self, training: Training) -> list[Fitted]:
        covariates = self._covariate_positions(training)
        pool, more = training.pool(covariates, judged_rows(training.n_features))
        fits: dict[int, Fitted] = {}
        for targets in training.targets_by_rows():
            given, sample = training.labelled(targets), training.unlabelled(targets[0], more)
            refuse_extreme_rows(given.X)
            data = prepare_data(given, sample, covariates, fit_intercept=self.fit_intercept)
            fits.update(
                zip(
                    targets,
                    fit_linear(data, pool if sample.n_seen else None, self._n_jobs()),
                    strict=True,
                )
            )
        return [fits[target] for target in range(training.n_targets)]

    def _pick_ridge_and_round(
        self, training: Training, target: int
    ) -> tuple[Fitted, dict[str, Any]]:
        given, sample = (
            training.labelled([target]),
            Sample(judged_rows(training.n_features), training.n_features),
        )
        refuse_extreme_rows(given.X)
        data = prepare_data(given, sample, [], fit_intercept=self.fit_intercept)
        (rows,), criterion = data.targets, self.criterion
        if criterion == "igcv" and rows.is_grouped:
            if given.groups is not None:
                raise ValueError("criterion='igcv' cannot hold out groups. Use criterion='loo'.")
            warnings.warn(
                "iGCV cannot hold out the replicates among the rows, so 'loo' was used.",
                stacklevel=5,
            )
            criterion = "loo"
        ridges, available = self._ridge_grid(rows), training.count_unlabelled(target)
        batch_size = int(self.batch_size or self._default_batch_size(rows, available))
        paths = self_train(
            rows, ridges, training.batches(target, int(self.n_rounds), batch_size, sample)
        )
        if self.n_rounds and not sample.n_seen and self.batch_size and available:
            raise ValueError(
                f"batch_size={batch_size} is more than there are unlabelled rows. Lower it."
            )
        warn_of_idle_rounds(paths, batch_size)

        best = best_round(rows, paths, criterion)
        fitted = fit_best_round(
            data._replace(unlabelled=encode(None, sample.rows), n_unlabelled=sample.n_seen), best
        )
        return fitted, {"ridge_": best.ridge, "n_rounds_": best.round, "surface_": paths.surface}

    def _default_batch_size(self, rows: Labelled, available: int | None) -> int:
        """As large as the labelled set, or an even share if that is more, but never so large as to do nothing."""
        n_labelled, n_features = rows.X.shape
        size = (
            n_labelled
            if available is None
            else max(available // max(self.n_rounds, 1), min(n_labelled, available))
        )
        if self.student_ridge == 0:
            size = min(size, n_features // 2 + self.fit_intercept)
        return max(size, 1 + self.fit_intercept)

    def _ridge_grid(self, rows: Labelled) -> FloatArray:
        if self.ridges is None:
            total_variance = np.vdot(rows.scaled_X, rows.scaled_X) / rows.weights.sum()
            return (total_variance or 1.0) * np.geomspace(2e-8, 10, 30)
        ridges = check_floats("ridges", self.ridges, 1, nonnegative=True)
        if not len(ridges):
            raise ValueError("ridges must have at least one entry.")
        return ridges
