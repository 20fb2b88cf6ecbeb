"""The linear estimator that tunes itself."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from selftrain.checks import FloatArray, check_choice, check_floats
from selftrain.estimators.base import LinearRegressor
from selftrain.estimators.regressor import warn_of_idle_rounds
from selftrain.estimators.self_tuning import SelfTuning
from selftrain.estimators.training import Batching, Training
from selftrain.learning.engine import (
    MAX_JUDGED_ROWS,
    Fitted,
    FittedSet,
    fit_stacks_of_targets,
    fit_targets,
)
from selftrain.learning.fitting.rounds import BestRound, Surface, best_round, self_train
from selftrain.learning.fitting.traits import Trait
from selftrain.learning.linear_fit import fit_best_round, fit_linear_stack, prepare_linear
from selftrain.learning.model import Model
from selftrain.learning.predicting.linear import coefficients
from selftrain.learning.rows.given import Given
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.rows.pool import block_rows
from selftrain.learning.rows.sample import Sample

CRITERIA = ("average", "loo", "igcv")
_FOR_THE_ROUNDS = {
    "n_rounds": 10,
    "student_ridge": 0.0,
    "batch_size": None,
    "shuffle": True,
}  # with their defaults


class SelfTrainingRegressorCV(SelfTuning, LinearRegressor):
    """A linear model that chooses everything from the data, and reports its own error.

    Parameters
    ----------
    criterion
        "average" predicts best. It averages ridge fits on features that the unlabelled rows have
        scaled and filtered, promotes columns that stand out, and uses no randomness. "igcv" and
        "loo" are the paper's procedure: they run the rounds and pick one ridge and one round.
    fit_intercept
        Whether to fit an intercept.
    ridges, n_rounds, student_ridge, batch_size, shuffle, random_state
        For the paper's procedure only, as in `SelfTrainingRegressor`. `ridges` defaults to 30
        values scaled to the data. `n_rounds` is the most to try; fewer run if the rows run out.
        The default `batch_size` is kept to half the number of features for ridgeless students.
    covariates, n_jobs
        For "average" only, as in `FewLabelRegressor`.

    Attributes
    ----------
    coef_, intercept_
        The model.
    error_, held_out_predictions_, feature_importances_
        As in `FewLabelRegressor`.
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

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """As in `FewLabelRegressor`. It equals ``X @ coef_.T + intercept_``."""
        check_is_fitted(self)
        if return_std or self._reader.covariates:
            return SelfTuning.predict(self, X, return_std)
        return LinearRegressor.predict(self, X)  # This keeps sparse rows sparse.

    def _fit(self, training: Training) -> None:
        self._check_settings()
        if check_choice("criterion", self.criterion, CRITERIA) == "average":
            self._keep(self._average(training))
            self.ridge_ = self.n_rounds_ = self.surface_ = self._each([None] * training.n_targets)
        else:
            fitted, choices = self._pick_best_rounds(training)
            self._keep(fitted)
            self.ridge_ = self._each([best.ridge for best, _ in choices])
            self.n_rounds_ = self._each([best.round for best, _ in choices])
            self.surface_ = self._each([surface for _, surface in choices])
        coef, intercept = coefficients(self._model.predictors)
        self.coef_, self.intercept_ = self._each(list(coef)), self._each(intercept.tolist())

    def _average(self, training: Training) -> Fitted:
        self._warn_of_ignored_settings()
        pool, more = training.pool(_sample_size(training))

        def method(given: Given, traits: list[Trait], earlier: Model) -> FittedSet:
            sample = training.unlabelled(given.targets[0], more)
            return fit_linear_stack(
                given,
                traits,
                earlier,
                sample,
                pool,
                fit_intercept=self.fit_intercept,
                n_jobs=self._n_jobs(),
            )

        givens = training.labelled_sets()
        return fit_stacks_of_targets(givens, method, training.labels.shape, bounds=None)

    def _warn_of_ignored_settings(self) -> None:
        ignored = [] if self.ridges is None else ["ridges"]
        ignored += [name for name, usual in _FOR_THE_ROUNDS.items() if getattr(self, name) != usual]
        if ignored:
            warnings.warn(
                f"criterion='average' runs no rounds, so it ignores {', '.join(ignored)}. "
                "Remove that, or use criterion='loo' or 'igcv'.",
                UserWarning,
                stacklevel=5,
            )

    def _pick_best_rounds(
        self, training: Training
    ) -> tuple[Fitted, list[tuple[BestRound, Surface]]]:
        if training.covariates:
            raise ValueError(
                "The paper's rounds penalise every column. Use criterion='average' for covariates."
            )
        seed, choices = self._seed(), []

        def method(given: Given, _traits: list[Trait], _earlier: Model) -> FittedSet:
            target, sample = given.targets[0], Sample(_sample_size(training), training.n_features)
            # A stream must be left for the rounds, so only rows that are at hand set the hold-out.
            at_hand = training.more.at_hand
            more = training.sample_more_rows(_sample_size(training)) if at_hand else sample
            new_rows = training.unlabelled(target, more)
            (rows,) = prepare_linear(given, new_rows, fit_intercept=self.fit_intercept)
            criterion, available = (
                self._criterion_for(given, rows),
                training.count_unlabelled(target),
            )
            size = int(self.batch_size or self._default_batch_size(rows, available))
            how = Batching(int(self.n_rounds), size, self.student_ridge, self.fit_intercept, seed)
            paths = self_train(rows, self._ridge_grid(rows), training.batches(target, how, sample))
            if self.n_rounds and not sample.n_seen and self.batch_size and available:
                raise ValueError(
                    f"batch_size={size} is more than there are unlabelled rows. Lower it."
                )
            warn_of_idle_rounds(paths, size)
            best = best_round(rows, paths, criterion)
            choices.append((best, paths.surface))
            return fit_best_round(given, rows, best, sample, fit_intercept=self.fit_intercept)

        givens = (training.labelled([target]) for target in range(training.n_targets))
        fitted = fit_targets(givens, method, training.labels.shape, bounds=None)
        return fitted, choices

    def _criterion_for(self, given: Given, rows: Labelled) -> str:
        if self.criterion != "igcv" or not rows.is_grouped:
            return self.criterion
        if given.groups is not None:
            raise ValueError("criterion='igcv' cannot hold out groups. Use criterion='loo'.")
        message = "iGCV cannot hold out the replicates among the rows, so 'loo' was used."
        warnings.warn(message, stacklevel=7)
        return "loo"

    def _default_batch_size(self, rows: Labelled, available: int | None) -> int:
        """The labelled set's size, or an even share if more, but never enough to do nothing."""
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


def _sample_size(training: Training) -> int:
    """How many unlabelled rows a linear fit keeps, to compare them with the labelled ones."""
    return min(MAX_JUDGED_ROWS, block_rows(training.n_features))
