"""A model that compares new rows with the labelled ones. See docs/uncertainty.md."""

from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.cached import cached
from selftrain.learning.fitting.members import Member
from selftrain.learning.predicting.belief import Belief
from selftrain.learning.predicting.reference import Reference
from selftrain.learning.predicting.variance import Process, variance_of_unknown
from selftrain.learning.rows.encoder import Encoded, Encoder, side_by_side
from selftrain.learning.views.view import View

# With one more label than features, the labelled rows span every new row but no held-out one, and a
# member would claim to know new rows exactly. So a doubt is at least this share of the usual one.
# A larger share would deny rows that really are near the labelled ones their narrow intervals.
_LEAST_DOUBT = 0.7


@dataclass(frozen=True, eq=False)
class Part:
    """A member in a stack. Its *doubt* about a row is `noise` plus its process's variance."""

    member: Member
    weight: float
    noise: float
    scale: float  # takes a doubt to a variance
    usual_doubt: float  # about a held-out labelled row

    def variance(self, doubts: FloatArray, predictions: FloatArray) -> FloatArray:
        if self.member.log_scale is None:
            return self.scale * doubts
        return np.asarray(self.scale * doubts * self.member.log_scale.slope(predictions) ** 2)


@dataclass(frozen=True, eq=False)
class Blend:
    """One target's parts. A part's weight for a row falls as its doubt to the power `sharpness`."""

    parts: list[Part]
    sharpness: float
    # Reference rows, from low predictions to high, whose values are tried in place of guessed ones.
    donors: IntArray

    @cached
    def weights(self) -> FloatArray:
        return np.array([part.weight for part in self.parts])

    def mix(
        self, weights: FloatArray, predictions: FloatArray, doubts: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The mean, and the parts' own variance plus their disagreement. Parts are columns."""
        usual = np.array([part.usual_doubt for part in self.parts])
        doubts = np.maximum(doubts, _LEAST_DOUBT * usual)
        weights = weights * (usual / doubts) ** self.sharpness
        weights /= weights.sum(axis=1, keepdims=True)
        mean = np.vecdot(weights, predictions)
        own = [
            part.variance(doubts[:, at], predictions[:, at]) for at, part in enumerate(self.parts)
        ]
        variances = np.array(own).T + np.square(predictions - mean[:, None])
        return mean, np.vecdot(weights, variances)


@dataclass(frozen=True, eq=False)
class KernelPredictor:
    """For some `targets`, by position, that are known in the same rows.

    Its methods take rows from `Columns.to_numbers`, and `traits`, which has the predictions so far
    of all the model's targets.
    """

    targets: list[int]
    encoder: Encoder
    covariate_encoder: Encoder
    covariate_covariance: FloatArray
    # If so, an unknown covariate is a gap like any other. If not, it stands for the average level.
    requires_covariates: bool
    reference: Reference
    blends: list[Blend]

    def mean(self, X: FloatArray, traits: FloatArray) -> FloatArray:
        covariates = self.covariate_encoder.encode(X).values
        return self._mix(self.encoder.encode(X).values, covariates, traits)[0]

    def belief(self, X: FloatArray, traits: FloatArray) -> Belief:
        features, covariates = self.encoder.encode(X), self.covariate_encoder.encode(X)
        means, variances = self._mix(features.values, covariates.values, traits)
        of_guesses = self.variance_of_guesses(features, covariates)
        novelty, of_covariates = self.reference.novelty(features.values), np.zeros(means.shape)
        is_strange = features.is_strange
        if self.requires_covariates:
            is_strange = side_by_side([features, covariates]).is_strange
        elif covariates.guessed.any():
            for index, blend in enumerate(self.blends):
                coef = blend.weights @ [part.member.covariate_coef for part in blend.parts]
                of_covariates[:, index] = variance_of_unknown(
                    covariates.guessed, coef, self.covariate_covariance
                )
        return Belief(
            means,
            variances + of_guesses,
            of_guesses,
            of_covariates,
            novelty,
            is_strange,
            covariates.has_odd_cell,
        )

    def trait_coef(self, at: int) -> dict[int, float]:
        """How far the prediction of one of `targets` moves with that of each related trait."""
        total: dict[int, float] = {}
        for part in self.blends[at].parts:
            for trait, coef in part.member.trait_coef.items():
                total[trait] = total.get(trait, 0.0) + part.weight * coef
        return total

    def variance_of_guesses(self, features: Encoded, covariates: Encoded) -> FloatArray:
        """How far each prediction moves when its guessed cells take the values of real rows."""
        variances = np.zeros((len(features.values), len(self.blends)))
        is_tried = covariates.guessed & self.requires_covariates
        rows = np.flatnonzero(features.guessed.any(axis=1) | is_tried.any(axis=1))
        if not len(rows):
            return variances
        given, reference = (features.values[rows], covariates.values[rows]), self.reference
        for index, blend in enumerate(self.blends):
            centre = self._plain_mean(blend, *given)
            for donor in blend.donors:
                tried = np.where(features.guessed[rows], reference.features[donor], given[0])
                tried_covariates = np.where(is_tried[rows], reference.covariates[donor], given[1])
                change = self._plain_mean(blend, tried, tried_covariates) - centre
                variances[rows, index] += np.square(change) / len(blend.donors)
        return variances

    def _mix(
        self, X: FloatArray, covariates: FloatArray, traits: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        predictions = [np.empty((len(blend.parts), len(X))) for blend in self.blends]
        doubts = [np.empty(each.shape) for each in predictions]
        for view, features, comparison in self.reference.compare(X, self._users):
            of_process: dict[Process, FloatArray] = {}
            for index, at, part in self._users[view]:
                member, process = part.member, self.reference.process(part.member)
                gram = comparison.gram(member.kernel, member.unit)
                if process not in of_process:
                    diagonal = comparison.diagonal(member.kernel)
                    of_process[process] = process.variance(gram, diagonal, covariates)
                design = features if member.on_features else gram
                predictions[index][at] = member.predict(design, covariates, traits)
                doubts[index][at] = part.noise + of_process[process]
        mixed = [
            blend.mix(blend.weights, own_predictions.T, own_doubts.T)
            for blend, own_predictions, own_doubts in zip(
                self.blends, predictions, doubts, strict=True
            )
        ]
        means, variances = np.transpose(mixed, (1, 2, 0))
        return means, variances

    def _plain_mean(self, blend: Blend, X: FloatArray, covariates: FloatArray) -> FloatArray:
        """With the same weights for every row, and without traits, whose part the model adds."""
        n_traits = 1 + max(max(part.member.trait_coef, default=0) for part in blend.parts)
        total, traits = np.zeros(len(X)), np.zeros((len(X), n_traits))
        views = dict.fromkeys(part.member.view for part in blend.parts)
        for view, features, comparison in self.reference.compare(X, views):
            for part in (part for part in blend.parts if part.member.view is view):
                member = part.member
                gram = comparison.gram(member.kernel, member.unit)
                design = features if member.on_features else gram
                total += part.weight * member.predict(design, covariates, traits)
        return total

    @cached
    def _users(self) -> dict[View, list[tuple[int, int, Part]]]:
        """The parts that use each view, with the places of their blends and of themselves."""
        users: dict[View, list[tuple[int, int, Part]]] = {}
        for index, blend in enumerate(self.blends):
            for at, part in enumerate(blend.parts):
                users.setdefault(part.member.view, []).append((index, at, part))
        return users
