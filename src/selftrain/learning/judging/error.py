"""What to believe about a fit: its error, and what the unlabelled rows and other traits did."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.fitting.penalties import PenaltyAverage
from selftrain.learning.fitting.regression import Records
from selftrain.learning.fitting.ridge_path import Basis
from selftrain.learning.judging.intervals import half_width
from selftrain.learning.judging.levels import Factor
from selftrain.learning.judging.measures import Measures, Within, mean_and_error, measure
from selftrain.learning.rows.labelled import Labelled


@dataclass(frozen=True, eq=False)
class ErrorEstimate:
    """Test mean squared error, estimated from rows that were left out of both fitting and tuning.

    Every row counts equally, whatever its weight in the fit. A field that an older model file
    lacks is None or empty.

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
        Independent units among those rows: replicates, clusters and groups count once.
    n_unlabelled
        Unlabelled rows that the fit was given or, for the paper's rounds, that it used.
    unlabelled_mse
        The error to expect on the unlabelled rows, judged by their features. None without any.
    unfamiliar_share
        The share of them that are unlike the labelled rows. None without any.
    unlabelled_differ
        Whether a test finds that the labelled rows are not a fair sample of the rest.
    label_mean
        The mean of the labels.
    measures
        For "model", "ridge", "mean" (predicting the mean) and, if there are any, "covariates"
        (those alone). Each has `rmse`, `rmse_standard_error`, `r2`, `rpd`, `bias`, `sep`, `slope`,
        `correlation`, `rank_correlation`, `top_gain` and `bottom_gain`.
    by_level
        The model's measures in each level of each covariate, as ``by_level["site"]["north"]``.
    suspect
        The positions in X of labels that look mistyped. They count in `mse`, but not in the fit.
    mse_without_suspect
        The error over the other labels.
    helped_by
        The positions in y of the related targets that this one learnt from.
    mse_without_traits
        The error that it would have had without them.

    Examples
    --------
    >>> import selftrain as st
    >>> table = st.example_table()
    >>> error = st.FewLabelRegressor().fit(table.iloc[:, 2:], table["sugar"]).error_
    >>> error.mse < error.ridge_mse < error.baseline_mse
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
    by_level: dict[str, dict[str, Measures]] = field(default_factory=dict)
    suspect: IntArray = field(default_factory=lambda: np.zeros(0, dtype=int))
    mse_without_suspect: float | None = None
    helped_by: list[int] = field(default_factory=list)
    mse_without_traits: float | None = None

    @property
    def baseline_mse(self) -> float | None:
        """The error without any features: of the covariates alone, or else of the mean."""
        baseline = self.measures.get("covariates", self.measures.get("mean"))
        return baseline.mse if baseline else None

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
        """The size that this share of all errors stay within. Infinite with too few labels."""
        return half_width(self.residuals, self.n_groups, coverage)


class HeldOut(NamedTuple):
    """One target's results without each row's group. Arrays have an entry for each of `rows`."""

    rows: Labelled
    is_suspect: BoolArray  # for each given row
    model: FloatArray
    variances: FloatArray  # NaN for a row that has none
    labelled_only: FloatArray
    ridge: FloatArray
    without_traits: FloatArray
    helped_by: list[int]
    view_weights: dict[str, float] | None


def estimate_error(
    held: HeldOut, labels: FloatArray, positions: IntArray, factors: list[Factor], n_unlabelled: int
) -> ErrorEstimate:
    """`labels` and `positions` are of the given rows. ``held.rows`` may have mended labels."""
    rows, index, groups = held.rows, held.rows.given_index, held.rows.given_groups
    totals = rows.sum_groups(np.column_stack([rows.weights * rows.y, rows.weights]))
    guesses = {"model": held.model, "ridge": held.ridge}
    if rows.covariates.size:
        guesses["covariates"] = _by_covariates_alone(rows)
    guesses["mean"] = np.divide(*(totals.sum(axis=0) - totals).T)[rows.groups]
    within = Within(rows.covariates[index])
    measures = {
        name: measure(labels, each[index], groups, within) for name, each in guesses.items()
    }
    predictions = held.model[index]
    losses, labelled_only = (
        np.square(labels - predictions),
        np.square(labels - held.labelled_only[index]),
    )
    return ErrorEstimate(
        mse=measures["model"].mse,
        standard_error=measures["model"].standard_error,
        ridge_mse=measures["ridge"].mse,
        ridge_standard_error=measures["ridge"].standard_error,
        labelled_only_mse=float(labelled_only.mean()),
        gain_standard_error=mean_and_error(labelled_only - losses, groups)[1],
        residuals=labels - predictions,
        n_groups=rows.n_groups,
        n_unlabelled=n_unlabelled,
        label_mean=float(labels.mean()),
        measures=measures,
        by_level={each.name: measure_levels(labels, predictions, groups, each) for each in factors},
        suspect=positions[held.is_suspect],
        mse_without_suspect=float(losses[~held.is_suspect].mean()),
        helped_by=held.helped_by,
        mse_without_traits=float(np.square(labels - held.without_traits[index]).mean()),
    )


def measure_levels(
    labels: FloatArray, predictions: FloatArray, groups: IntArray, factor: Factor
) -> dict[str, Measures]:
    by_name = {name: factor.numbers == at for at, name in enumerate(factor.level_names)}
    return {
        name: measure(labels[own], predictions[own], groups[own]) for name, own in by_name.items()
    }


def _by_covariates_alone(rows: Labelled) -> FloatArray:
    """Held-out predictions of ridge on no features."""
    nothing = np.zeros((len(rows.X), 0))
    average = PenaltyAverage(Records.of(rows), Basis(nothing, np.zeros(0), ()), nothing)
    return rows.predictions(rows.y, average.fit(rows.y[:, None], by_evidence=False).held_out[:, 0])
