"""Which rows are unlike the labelled ones, and whether the unlabelled rows differ as a whole."""

from dataclasses import dataclass, replace

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.judging.variance import Process
from selftrain.learning.kernels import Comparison
from selftrain.learning.predictor import Reference, split_covariates
from selftrain.learning.views.scaled import unit_scale

_NOVELTY_PENALTY = 1e-8  # times the trace
_MIN_ERROR_RATIO = 1.5


@dataclass(frozen=True)
class Familiarity:
    """The most that a familiar row has of each."""

    variance: float
    novelty: float

    @classmethod
    def of(cls, variances: FloatArray, novelties: FloatArray) -> "Familiarity":
        """From the values of the held-out labelled rows."""
        return cls(_limit(variances), _limit(novelties))

    def is_beyond(self, variances: FloatArray, novelties: FloatArray) -> BoolArray:
        return (variances > self.variance) | (novelties > self.novelty)


def _limit(held_out: FloatArray) -> float:
    # The upper bound stops one outlier among the labelled rows from making everything look familiar.
    most = min(held_out.max(), 10 * np.quantile(held_out, 0.95, method="lower"))
    return float(max(most, 3 * np.median(held_out)))


class Novelty:
    """How far rows lie from what the reference rows span: the variance of a fit with nearly no penalty.

    Unlike the model's own variance, it sees a change in directions that the target does not depend on.
    """

    def __init__(self, reference: Reference) -> None:
        features, has_intercept = reference.features_and_covariates[0], reference.has_intercept
        # A scale that the extreme rows set would make those rows look more ordinary than new ones can.
        ordered = np.sort(
            np.ascontiguousarray(features.T)
        )  # several times quicker than np.quantile
        low, high = (ordered[:, round(share * (len(features) - 1))] for share in (0.1, 0.9))
        self._reference, self._scale = reference, unit_scale(high - low, features[0])
        self._kept = self._scale(features)
        gram = Comparison(self._kept, self._kept, centre=has_intercept).gram("linear", 1.0)
        self._noise = float(gram.trace() or 1.0) * _NOVELTY_PENALTY
        self._process = Process(
            gram, np.full(len(gram), self._noise), gram[:, :0], has_intercept=has_intercept
        )

    def of(self, values: FloatArray) -> FloatArray:
        """Of encoded rows."""
        features = split_covariates(values, self._reference.covariate_columns)[0]
        comparison = Comparison(
            self._scale(features), self._kept, centre=self._reference.has_intercept
        )
        gram, diagonal = comparison.gram("linear", 1.0), comparison.diagonal("linear")
        return self._noise + self._process.variance(gram, diagonal, gram[:, :0])

    def held_out(self, groups: IntArray) -> FloatArray:
        return self._noise + self._process.held_out_variance(groups)


def judge_unlabelled(
    error: ErrorEstimate,
    labelled: FloatArray,
    unlabelled: FloatArray,
    is_beyond: BoolArray,
    is_strange: BoolArray,
) -> ErrorEstimate:
    """Add what the variances of some `unlabelled` rows say, beside those of the held-out `labelled` ones."""
    ratio = unlabelled.mean() / labelled.mean() if labelled.any() else 1.0
    # By chance, a new row is beyond all of G groups about once in G + 1 times. Rare categories are strange by chance.
    share, by_chance = is_beyond.mean(), max(0.1, 3 / (error.n_groups + 1))
    are_many_unfamiliar = is_beyond.sum() > 2 and share > by_chance and ratio > _MIN_ERROR_RATIO
    are_most_less_certain = len(unlabelled) >= 10 and np.median(unlabelled) > 2 * np.quantile(
        labelled, 0.75
    )
    unfamiliar_share = float((is_beyond | is_strange).mean())
    return replace(
        error,
        unlabelled_mse=float(error.mse * ratio),
        unfamiliar_share=unfamiliar_share,
        unlabelled_differ=bool(
            are_many_unfamiliar or are_most_less_certain or unfamiliar_share > 0.5
        ),
    )
