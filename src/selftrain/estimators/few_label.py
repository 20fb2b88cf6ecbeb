"""The estimator that predicts best."""

from collections.abc import Sequence
from typing import Any

from selftrain.checks import BoolArray
from selftrain.estimators.self_tuning import SelfTuning
from selftrain.estimators.training import Training
from selftrain.learning.engine import FittedSet, fit_stacks_of_targets
from selftrain.learning.fitting.traits import Trait
from selftrain.learning.flexible_fit import fit_flexible
from selftrain.learning.judging.bounds import BoundsChoice, check_bounds
from selftrain.learning.model import Model
from selftrain.learning.rows.columns import learn_recipes
from selftrain.learning.rows.given import Given
from selftrain.learning.rows.recipes import Recipe

# Views are learnt from a sample of the unlabelled rows, within both limits. A larger one would cost
# time and memory in proportion, and barely move the scales and directions that it gives.
MAX_SAMPLE_ROWS = 10_000
MAX_SAMPLE_VALUES = 2**25


class FewLabelRegressor(SelfTuning):
    """Regression from few labelled rows and many unlabelled ones. It tunes and judges itself.

    It stacks ridge fits on several views of the features, each used where the data call for it. X
    may hold gaps, infinities and extreme values, and a DataFrame may hold text, categories, dates
    and booleans. With several targets, one with few labels learns from related ones that have more.

    Parameters
    ----------
    covariates
        Names or positions of columns, such as sex or site, that are fitted with no penalty.
    bounds
        What predictions and intervals stay within. "auto" keeps them from going below zero if no
        label does, and beyond a value that the labels pile up on at either end. None sets no bound.
        A pair ``(low, high)`` gives your own, and either of its ends may be None.
    strings
        Names or positions of columns of SMILES, aligned sequences or lists of mutations to learn
        from. Such a column needs no naming if there are no other features. A row whose string
        cannot be read is left out of the fit, and is predicted as NaN.
    n_jobs
        Threads for fitting. -1 uses every processor, and None uses one. It changes no result.

    Attributes
    ----------
    error_ : ErrorEstimate
        Its test error, any labels that look mistyped, and what the unlabelled rows did.
    held_out_predictions_ : ndarray
        In the shape of y: each labelled row's prediction by a model that was fitted and tuned
        without it. It is NaN for an unlabelled row.
    feature_importances_ : ndarray
        Each column's share of the variation in the predictions.
    bounds_ : ndarray
        The lower and upper bound that apply. They may be infinite.
    view_weights_ : dict
        The weight of each fit in the stack.

    Examples
    --------
    >>> import selftrain as st
    >>> table = st.example_table()  # "sugar" is NaN in the unlabelled rows
    >>> model = st.FewLabelRegressor().fit(table.iloc[:, 2:], table["sugar"])
    >>> model.error_.verdict
    'helped'
    >>> model.predict_interval(table.iloc[:3, 2:]).shape
    (3, 2)
    """

    def __init__(
        self,
        covariates: Sequence[str | int] | None = None,
        bounds: BoundsChoice = "auto",
        *,
        strings: Sequence[str | int] | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.covariates = covariates
        self.bounds = bounds
        self.strings = strings
        self.n_jobs = n_jobs

    def _recipes(
        self, table: Any, has_label: BoolArray, covariates: list[int], unlabelled: Any
    ) -> dict[int, Recipe]:
        return learn_recipes(table, has_label, self.strings, covariates, unlabelled)

    def _fit(self, training: Training) -> None:
        bounds, n_jobs = check_bounds(self.bounds), self._n_jobs()
        size = min(MAX_SAMPLE_ROWS, max(MAX_SAMPLE_VALUES // training.n_features, 1))
        more = training.sample_more_rows(size)

        def method(given: Given, traits: list[Trait], _: Model) -> FittedSet:
            return fit_flexible(given, traits, training.unlabelled(given.targets[0], more), n_jobs)

        givens, shape = training.labelled_sets(), training.labels.shape
        self._keep(fit_stacks_of_targets(givens, method, shape, bounds))
        self.bounds_ = self._each(list(self._model.bounds))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
