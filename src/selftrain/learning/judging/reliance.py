"""Which columns a model relies on. docs/report.md gives the method."""

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.fitting.members import Member
from selftrain.learning.kernels import Comparison
from selftrain.learning.predictor import Predictor, Reference, by_view
from selftrain.learning.rows.spectrum import find_band
from selftrain.learning.views.counts import RootShare
from selftrain.learning.views.scaled import Filter, standardise
from selftrain.learning.views.view import View


def column_shares(predictor: Predictor, n_columns: int) -> FloatArray:
    """Each column's share of the variation in the predictions. They sum to 1, unless nothing varies."""
    reference = predictor.reference
    features, covariates = reference.features_and_covariates
    is_covariate = reference.is_covariate
    shares = np.zeros(len(is_covariate))
    for view, parts in by_view([predictor]):
        in_view = view.features(features)
        own = Comparison(in_view, in_view, centre=reference.has_intercept)
        for _, part in parts:
            member, variances = part.member, np.zeros(len(shares))
            of_features = np.var(own.design(member.kernel, member.unit) @ member.coef)
            variances[~is_covariate] = of_features * _as_shares(
                _effects(member, own, features) ** 2
            )
            of_covariates = np.var(covariates @ member.covariate_coef)
            variances[is_covariate] = of_covariates * _as_shares(
                covariates.var(axis=0) * member.covariate_coef**2
            )
            shares += part.weight * _as_shares(variances)
    sources = np.arange(n_columns) if reference.encoder is None else reference.encoder.sources
    return _as_shares(np.bincount(sources, shares, n_columns))


def _effects(member: Member, own: Comparison, features: FloatArray) -> FloatArray:
    """Each column's mean slope times its spread. Two kinds of step mix far-apart columns, which must be undone."""
    slopes, steps = own.mean_slopes(member.kernel, member.unit, member.coef), member.view.steps
    in_view = own.features
    if steps and isinstance(steps[-1], Filter):
        slopes, in_view = steps[-1](slopes), View("unfiltered", steps[:-1]).features(features)
    if steps and isinstance(steps[0], RootShare):
        # A share also moves with its row's total. Only the part that follows the column's own value counts.
        scores = standardise(features)(features - features.mean(axis=0))
        return np.asarray(slopes * np.maximum((scores * in_view).mean(axis=0), 0))
    return np.asarray(slopes * in_view.std(axis=0))


def _as_shares(values: FloatArray) -> FloatArray:
    return np.asarray(values / (values.sum() or 1.0))


def spectrum(reference: Reference) -> range:
    """The table's columns that form a spectrum, if any do."""
    if reference.encoder is None:
        return range(*find_band(reference.rows))
    numbers = reference.encoder.numbers
    band = numbers.positions[numbers.band_start : numbers.band_stop]
    return range(band[0], band[-1] + 1) if len(band) else range(0)
