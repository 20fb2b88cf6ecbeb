"""Which columns a model relies on. docs/report.md gives the method."""

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.fitting.members import Member
from selftrain.learning.kernels import Comparison, rate
from selftrain.learning.model import Model
from selftrain.learning.predicting.kernel import Blend, KernelPredictor
from selftrain.learning.predicting.linear import LinearPredictor
from selftrain.learning.predicting.reference import Reference
from selftrain.learning.rows.scales import standardise
from selftrain.learning.views.counts import RootShare
from selftrain.learning.views.view import View


def column_shares(model: Model, n_columns: int) -> FloatArray:
    """Each column's share of the variation in each target's predictions: (targets, columns).

    A target's shares sum to 1, unless nothing varies.
    """
    shares = np.zeros((len(model.targets), n_columns))
    for predictor in model.predictors:
        if isinstance(predictor, LinearPredictor):
            shares[predictor.targets] = [_as_shares(each) for each in _linear_variances(predictor)]
            continue
        sources = np.append(predictor.encoder.sources, predictor.covariate_encoder.sources)
        for position, span in model.spans.items():
            sources[(span.start <= sources) & (sources < span.stop)] = position
        for target, blend in zip(predictor.targets, predictor.blends, strict=True):
            shares[target] = _as_shares(
                np.bincount(sources, _of_blend(predictor, blend), n_columns)
            )
        for at, target in enumerate(predictor.targets):
            shares[target] = _with_traits(model, shares, target, predictor.trait_coef(at))
    return shares


def _with_traits(
    model: Model, shares: FloatArray, target: int, coefs: dict[int, float]
) -> FloatArray:
    """What comes through a related trait is owed to the columns that the trait relies on."""

    def explained(index: int) -> float:
        measures = model.targets[index].error.measures["model"]
        return max(measures.label_variance - measures.mse, 0.0)

    through = {trait: coef**2 * explained(trait) for trait, coef in coefs.items()}
    if not sum(through.values()):
        return np.asarray(shares[target])
    own = max(explained(target) - sum(through.values()), 0.0) * shares[target]
    return _as_shares(own + sum(each * shares[trait] for trait, each in through.items()))


def _linear_variances(predictor: LinearPredictor) -> FloatArray:
    scales = predictor.subspace.scales
    # A scale is one over the range from the 10th to the 90th percentile: 2.56 standard deviations.
    variances = np.divide(1 / 2.56**2, scales**2, out=np.zeros(len(scales)), where=scales > 0)
    variances[predictor.covariates] = predictor.covariate_covariance.diagonal()
    return np.asarray(predictor.coef**2 * variances)


def _of_blend(predictor: KernelPredictor, blend: Blend) -> FloatArray:
    """For the encoded features, and then the encoded covariates."""
    reference, covariance = predictor.reference, predictor.covariate_covariance
    shares = np.zeros(reference.features.shape[1] + len(covariance))
    for view in dict.fromkeys(part.member.view for part in blend.parts):
        features, own = view.rescale(reference.centred(view)[0]), reference.own(view)
        unfiltered = View("unfiltered", view.steps[:-1]) if view.filter else view
        spreads = _spreads(unfiltered, reference)
        for part in (part for part in blend.parts if part.member.view is view):
            member, covariate_coef = part.member, part.member.covariate_coef
            design = features if member.on_features else own.gram(member.kernel, member.unit)
            slopes = mean_slopes(member, features, own)
            # A filter mixes far-apart columns, so the slopes are taken back through it.
            effects = (view.filter(slopes) if view.filter else slopes) * spreads
            of_features = np.var(design @ member.coef) * _as_shares(effects**2)
            of_covariates = covariate_coef @ covariance @ covariate_coef
            of_covariates *= _as_shares(covariance.diagonal() * covariate_coef**2)
            shares += part.weight * _as_shares(np.append(of_features, of_covariates))
    return shares


def mean_slopes(member: Member, features: FloatArray, own: Comparison) -> FloatArray:
    """The member's gradient in its view's `features`, averaged over those rows."""
    if member.kernel == "linear":
        return member.coef if member.on_features else member.coef @ features
    decay = rate(member.kernel, member.unit)
    pulls = decay**2 * np.exp(-decay * own.distances) * member.coef  # of each row towards each
    return np.asarray((pulls.sum(axis=0) - pulls.sum(axis=1)) @ features / len(pulls))


def _spreads(view: View, reference: Reference) -> FloatArray:
    features = view.rescale(reference.centred(view)[0])
    if view.steps and isinstance(view.steps[0], RootShare):
        # A share also moves with its row's total. Only what follows the column's own value counts.
        return np.asarray(np.maximum((standardise(reference.features) * features).mean(axis=0), 0))
    return np.asarray(features.std(axis=0))


def _as_shares(values: FloatArray) -> FloatArray:
    return np.asarray(values / (values.sum() or 1.0))
