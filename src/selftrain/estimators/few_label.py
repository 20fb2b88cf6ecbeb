"""The estimator that predicts best."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from selftrain.checks import FloatArray
from selftrain.estimators.self_tuning import SelfTuning
from selftrain.estimators.training import Training
from selftrain.learning.data import prepare_data
from selftrain.learning.engine import fit_flexible
from selftrain.learning.finishing import Fitted
from selftrain.learning.rows.encoder import learn_encoder

# Views are learnt from a sample of the unlabelled rows, within both limits.
MAX_SAMPLE_ROWS = 10_000
MAX_SAMPLE_VALUES = 2**25


class FewLabelRegressor(SelfTuning):
    """Regression from few labelled rows and many unlabelled ones, which tunes itself and reports its own error.

    It stacks ridge fits on several views of the features, each used where the data call for it. X may hold
    gaps, infinities and extreme values, and a DataFrame may hold text, categories and booleans.

    Parameters
    ----------
    covariates
        Names or positions of columns, such as sex or site, that are fitted with no penalty.
    n_jobs
        Threads for fitting. -1 uses every processor, and None uses one. It changes no result.

    Attributes
    ----------
    error_ : ErrorEstimate
        Its test error beside that of ridge alone, and whether the unlabelled rows helped or differ.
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
        self, covariates: Sequence[str | int] | None = None, *, n_jobs: int | None = -1
    ) -> None:
        self.covariates = covariates
        self.n_jobs = n_jobs

    def _fit(self, training: Training) -> list[dict[str, Any]]:
        covariates, n_jobs = self._covariate_positions(training), self._n_jobs()
        more = training.sample_more_rows(
            min(MAX_SAMPLE_ROWS, max(MAX_SAMPLE_VALUES // training.n_features, 1))
        )
        fits: dict[int, Fitted] = {}
        for targets in training.targets_by_rows():
            given, sample = training.labelled(targets), training.unlabelled(targets[0], more)
            encoder = learn_encoder(training.columns, given.X, sample.rows)
            data = prepare_data(given, sample, covariates, fit_intercept=True, encoder=encoder)
            fits.update(zip(targets, fit_flexible(data, n_jobs), strict=True))
        return self._keep([fits[target] for target in range(training.n_targets)])

    def predict(self, X: ArrayLike) -> FloatArray:
        """Predictions for rows with the columns of `fit`: shape (n,) if y was a vector, else (n, targets)."""
        blocks = self._blocks(X)
        predictions = self._model.predict(blocks)
        return predictions[:, 0] if self._single_target else predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
