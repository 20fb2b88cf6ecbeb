"""From held-out residuals to each new row's interval. See docs/uncertainty.md."""

import math
from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray, IntArray, check_number
from selftrain.learning.judging.levels import Factor
from selftrain.learning.judging.profile import Profile, conformal_quantile, fit_profile

# With this many groups, each end of an interval rests half on its own tail and half on both.
# One tail alone is noisy, but both together miss a lopsided error.
_GROUPS_FOR_TAILS = 30
# The variances' scales are fitted to the very residuals that they then divide. That flatters the
# scores by about this much over the square of the number of rows: by 18% with nine.
_OPTIMISM = 15
_COVERAGES = np.concatenate([np.arange(0, 0.99, 0.01), [0.99, 0.995, 0.998, 0.999, 0.9999]])


@dataclass(frozen=True, eq=False)
class Quantiles:
    """How many standard deviations an interval reaches to each side, for each of `coverages`.

    Between those it is interpolated, and beyond the last it is infinite.
    """

    coverages: FloatArray
    below: FloatArray
    above: FloatArray

    def at(self, coverage: float) -> tuple[float, float]:
        _check_coverage(coverage)
        if coverage > self.coverages[-1] + 1e-12:
            return math.inf, math.inf
        below, above = (
            np.interp(coverage, self.coverages, end) for end in (self.below, self.above)
        )
        return float(below), float(above)


def quantiles_of(scores: FloatArray, n_groups: int) -> Quantiles:
    """What a new row's signed score stays within. n rows bound up to n / (n + 1) of new ones."""
    n = len(scores)
    coverages = np.append(_COVERAGES[n / (n + 1) > _COVERAGES], n / (n + 1))
    both, each_end = conformal_quantile(np.abs(scores), coverages), (1 + coverages) / 2
    own_share = n_groups / (n_groups + _GROUPS_FOR_TAILS) if n >= 19 else 0.0
    widening = _widening(each_end, n_groups, n) * (1 + _OPTIMISM / max(n, 9) ** 2)
    below, above = (
        widening
        * np.maximum((1 - own_share) * both + own_share * conformal_quantile(side, each_end), 0)
        for side in (-scores, scores)
    )
    return Quantiles(coverages, below, above)


def half_width(residuals: FloatArray, n_groups: int, coverage: float) -> float:
    """One width for all rows: the size of the residual at the conformal rank."""
    _check_coverage(coverage)
    n, rank = len(residuals), math.ceil((len(residuals) + 1) * coverage - 1e-9)
    if rank > n:
        return math.inf
    size = np.sort(np.abs(residuals))[rank - 1]
    return float(size * _widening(np.array((1 + coverage) / 2), n_groups, n))


def _widening(shares: FloatArray, n_groups: int, n_rows: int) -> FloatArray:
    """Rows of one group err together, so few groups fix a scale no better than few rows do."""
    if n_groups == n_rows:
        return np.ones(shares.shape)
    from scipy.special import stdtrit

    shares = np.maximum(shares, 0.6)  # At one half, both quantiles are zero.
    return np.asarray(stdtrit(max(n_groups - 1, 1), shares) / stdtrit(n_rows - 1, shares))


def _check_coverage(coverage: float) -> None:
    if check_number("coverage", coverage, high=1) in (0, 1):
        raise ValueError(f"coverage must be strictly between 0 and 1; got {coverage!r}.")


@dataclass(frozen=True, eq=False)
class LevelScales:
    """The multiple of the variance at each of the `values` of one covariate, and at any other."""

    position: int
    values: FloatArray
    multiples: FloatArray
    otherwise: float

    def of(self, X: FloatArray) -> FloatArray:
        places = np.searchsorted(self.values, X[:, self.position]).clip(max=len(self.values) - 1)
        found, wanted = self.values[places], X[:, self.position]
        is_known = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
        return np.where(is_known, self.multiples[places], self.otherwise)


@dataclass(frozen=True, eq=False)
class Calibration:
    """It adjusts a predictor's variances to the level of the prediction, and of each covariate."""

    profile: Profile
    levels: list[LevelScales]
    quantiles: Quantiles
    spread: float  # It makes the mean variance of the held-out rows equal their mean square error.

    def variances(
        self, variances: FloatArray, predictions: FloatArray, X: FloatArray
    ) -> FloatArray:
        variances = variances * self.profile.sizes(predictions) ** 2
        for scales in self.levels:
            variances *= scales.of(X)
        return np.asarray(variances)


def calibrate(
    residuals: FloatArray,
    predictions: FloatArray,
    variances: FloatArray,
    groups: IntArray,
    factors: list[Factor],
) -> tuple[Calibration, FloatArray]:
    """From held-out rows, and their calibrated variances. A variance of NaN leaves a row out."""
    is_scored = ~np.isnan(variances)
    residuals, predictions, variances, groups = (
        each[is_scored] for each in (residuals, predictions, variances, groups)
    )
    scores = np.divide(residuals, np.sqrt(variances), out=0 * residuals, where=variances > 0)
    groups = np.unique(groups, return_inverse=True)[1]
    n_groups = int(groups.max()) + 1
    levels, multiples, fair = [], np.ones(len(scores)), np.ones(len(scores))
    for factor in factors:
        factor = factor._replace(numbers=factor.numbers[is_scored])
        scales, without_own = _level_scales(scores / np.sqrt(multiples), groups, factor)
        levels.append(scales)
        multiples, fair = multiples * scales.multiples[factor.numbers], fair * without_own
    profile, fair_scores = fit_profile(scores / np.sqrt(fair), predictions, groups)
    quantiles = quantiles_of(fair_scores, n_groups)
    profile = profile.with_safe_ends(scores / np.sqrt(fair), predictions, quantiles.at(0.9))
    variances = variances * multiples * profile.sizes(predictions) ** 2
    spread = math.sqrt(np.sum(np.square(residuals)) / (variances.sum() or 1.0))
    return Calibration(profile, levels, quantiles, spread), variances


def _level_scales(
    scores: FloatArray, groups: IntArray, factor: Factor
) -> tuple[LevelScales, FloatArray]:
    """Each level's mean square, and each row's multiple if its own group had been left out.

    The other levels count for one group, so five labels are enough to outweigh them. A scale from
    few groups is uncertain, so it is widened as Student's t is. Its degrees of freedom allow for
    the level's own offset, and for the long tails that a new site's errors tend to have.
    """
    from scipy.special import stdtrit

    squares = np.square(scores) / (np.mean(np.square(scores)) or 1.0)
    pairs, pair_of_row = np.unique(
        groups * len(factor.values) + factor.numbers, return_inverse=True
    )
    by_pair = np.bincount(pair_of_row, squares) / np.bincount(pair_of_row)
    level_of_pair = pairs % len(factor.values)
    totals = 1 + np.bincount(level_of_pair, by_pair, len(factor.values))
    counts = 1 + np.bincount(level_of_pair, minlength=len(factor.values))

    def multiple(total: FloatArray, count: FloatArray) -> FloatArray:
        return np.asarray(total / count * (stdtrit(np.maximum(count - 3, 2.5), 0.95) / 1.645) ** 2)

    multiples = multiple(totals, counts)
    without = multiple(totals[level_of_pair] - by_pair, counts[level_of_pair] - 1)
    scales = LevelScales(factor.position, factor.values, multiples, float(multiples.mean()))
    return scales, without[pair_of_row]
