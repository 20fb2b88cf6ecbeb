"""What to believe about a fit: its error, whether the unlabelled rows helped, and whether they differ."""

from dataclasses import dataclass, field

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.judging.intervals import conformal_quantile
from selftrain.learning.judging.measures import Measures, mean_and_error, measure
from selftrain.learning.rows.labelled import Labelled


@dataclass(frozen=True, eq=False)
class ErrorEstimate:
    """Test mean squared error, estimated from rows that were left out of both fitting and tuning.

    Attributes
    ----------
    mse, standard_error
        Of the fitted model, on new rows like the labelled ones.
    ridge_mse, ridge_standard_error
        Of ridge alone: the linear fit with no unlabelled rows.
    labelled_only_mse
        Of this same estimator with no unlabelled rows. For a linear one it is `ridge_mse`.
    gain_standard_error
        Of `gain`. It is small, because both errors come from the same rows.
    residuals
        Label minus held-out prediction, for each labelled row.
    n_groups
        Independent units among those rows: replicates and groups count once.
    n_unlabelled
        Unlabelled rows that the fit was given or, for the paper's rounds, that it used.
    unlabelled_mse
        The error to expect on the unlabelled rows, judged by their features. None if there are none.
    unfamiliar_share
        The share of them that are unlike the labelled rows. None if there are none.
    unlabelled_differ
        Whether they differ from the labelled rows by more than chance would make them.
    label_mean
        The mean of the labels. None from a version 1 model file.
    measures
        For "model", "ridge" and "mean" (predicting the mean): `rmse`, `rmse_standard_error`, `r2`, `rpd` and
        `bias`. Empty from a version 1 model file.

    Examples
    --------
    >>> import selftrain as st
    >>> table = st.example_table()
    >>> error = st.FewLabelRegressor().fit(table.iloc[:, 2:], table["sugar"]).error_
    >>> error.mse < error.ridge_mse < error.measures["mean"].mse
    True
    """

    mse: float
    standard_error: float
    ridge_mse: float
    ridge_standard_error: float
    labelled_only_mse: float
    gain_standard_error: float
    residuals: FloatArray
    n_groups: int
    n_unlabelled: int
    unlabelled_mse: float | None = None
    unfamiliar_share: float | None = None
    unlabelled_differ: bool = False
    label_mean: float | None = None
    measures: dict[str, Measures] = field(default_factory=dict)

    @property
    def gain(self) -> float:
        """How much the unlabelled rows lowered the error."""
        return self.labelled_only_mse - self.mse

    @property
    def verdict(self) -> str:
        """One of "helped", "hurt", "no clear difference" and "no unlabelled rows"."""
        if not self.n_unlabelled:
            return "no unlabelled rows"
        if abs(self.gain) <= max(2 * self.gain_standard_error, 0.01 * self.labelled_only_mse):
            return "no clear difference"
        return "helped" if self.gain > 0 else "hurt"

    def half_width(self, coverage: float = 0.9) -> float:
        """The size that this share of errors stay within, over all rows. Infinite if there are too few labels."""
        return conformal_quantile(np.abs(self.residuals), self.n_groups, coverage)


def estimate_error(
    rows: Labelled,
    held_out: FloatArray,
    *,
    labelled_only: FloatArray,
    ridge: FloatArray,
    n_unlabelled: int,
) -> ErrorEstimate:
    """Summarise three fits' held-out predictions, and those of the other groups' mean."""
    totals = rows.sum_groups(np.column_stack([rows.weights * rows.y, rows.weights]))
    of_others = np.divide(*(totals.sum(axis=0) - totals).T)[rows.groups]
    labels, weights, groups = rows.given_y, rows.given_weights, rows.groups[rows.given_index]
    measures = {
        name: measure(labels, predictions[rows.given_index], weights, groups)
        for name, predictions in [("model", held_out), ("ridge", ridge), ("mean", of_others)]
    }
    residuals = labels - held_out[rows.given_index]
    labelled_only_losses = np.square(labels - labelled_only[rows.given_index])
    return ErrorEstimate(
        mse=measures["model"].mse,
        standard_error=measures["model"].standard_error,
        ridge_mse=measures["ridge"].mse,
        ridge_standard_error=measures["ridge"].standard_error,
        labelled_only_mse=mean_and_error(labelled_only_losses, weights, groups)[0],
        gain_standard_error=mean_and_error(
            labelled_only_losses - np.square(residuals), weights, groups
        )[1],
        residuals=residuals,
        n_groups=rows.n_groups,
        n_unlabelled=n_unlabelled,
        label_mean=float(np.average(labels, weights=weights)),
        measures=measures,
    )
