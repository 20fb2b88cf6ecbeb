"""Which rows are unlike the labelled ones, and whether those are a fair sample of the rest."""

from dataclasses import dataclass

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.kernels import Comparison
from selftrain.learning.rows.given import Given
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.rows.repeats import first_of_each
from selftrain.learning.rows.replicates import MIN_NEW_ROWS, by_gap, distances
from selftrain.learning.rows.scales import standardise

# The test compares up to this many rows of each kind. More would cost time, and would raise the
# alarm over differences that are too small to matter.
_MAX_LABELLED, _MAX_UNLABELLED = 100, 160
# A firm ridge sees labels that were chosen by value, or from the middle of the rows. A slight one
# sees a faint difference in the mean or the spread, such as that between two instruments.
_FIRM_RIDGE, _SLIGHT_RIDGE = 1.0, 1e-5
# The real split must beat them all in one of three ways, so under one fair sample in 130 is called
# unfair. More shuffles would make that rarer, and miss more unfair ones.
_N_SHUFFLES = 400


@dataclass(frozen=True)
class Familiarity:
    """The most variance and novelty that a familiar row has, and the range of each covariate."""

    variance: float
    novelty: float
    covariates: IntArray  # the positions of those that are numbers
    low: FloatArray
    high: FloatArray

    @classmethod
    def of(
        cls, variances: FloatArray, novelties: FloatArray, labels: FloatArray, given: Given
    ) -> "Familiarity":
        """From the values of the held-out labelled rows."""
        rounding = 1e-10 * float(labels.var())  # Labels without noise leave no other variance.
        most_variance = max(_limit(variances[~np.isnan(variances)]), rounding)
        is_number = ~np.isin(given.covariates, list(given.columns.categories))
        values = given.covariate_values[:, is_number]
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        # An effect is trusted as far beyond the labelled values as those reach among themselves.
        with np.errstate(over="ignore", invalid="ignore"):
            margins = high - low + 1e-6 * np.abs(high)
            low, high = low - margins, high + margins
        positions = np.array(given.covariates, dtype=int)[is_number]
        return cls(most_variance, _limit(novelties), positions, low, high)

    def has_far_covariate(self, X: FloatArray) -> BoolArray:
        values = X[:, self.covariates]
        return np.asarray(((values < self.low) | (values > self.high)).any(axis=1))

    def is_beyond(self, variances: FloatArray, novelties: FloatArray) -> BoolArray:
        return (variances > self.variance) | (novelties > self.novelty)


def _limit(held_out: FloatArray) -> float:
    """Beyond every labelled row, and beyond three times a typical one, lest trifles be flagged."""
    # The upper bound stops one outlier among the labelled rows from making all rows look familiar.
    most = min(held_out.max(), 10 * np.quantile(held_out, 0.95, method="lower"))
    return float(max(most, 3 * np.median(held_out)))


def too_many_are_flagged(is_beyond: BoolArray, is_unfamiliar: BoolArray, n_groups: int) -> bool:
    """Rows can vary in new ways with no shift of their mean, which only their flags show.

    By chance, at most two in `n_groups` are beyond the limits, so five times that is no chance.
    Rare categories flag many more, so rows that are flagged for any reason must be over half.
    """
    most = max(10 / n_groups, 0.15)
    are_many = is_beyond.mean() > most or is_unfamiliar.mean() > 0.5
    return bool(are_many and is_unfamiliar.sum() > 2)


def is_fair_sample(rows: Labelled, unlabelled: FloatArray) -> bool:
    """False if ridge can tell labelled from unlabelled rows better than it can any shuffle of them.

    Only features take part, so an unknown covariate raises no alarm.
    """
    if len(unlabelled) < MIN_NEW_ROWS or not unlabelled.size:
        return True
    rng = np.random.default_rng(0)
    some = rng.permutation(first_of_each(rows.samples))[:_MAX_LABELLED]
    others = unlabelled[rng.permutation(len(unlabelled))[:_MAX_UNLABELLED]]
    features = standardise(np.vstack([rows.X[some], others]))
    kept = _without_twins(features, len(some), rng)
    n_labelled = int(kept[: len(some)].sum())
    if n_labelled < 3 or kept.sum() - n_labelled < MIN_NEW_ROWS:
        return True
    if not kept.all():  # The twins must not pull the centre and the scales their way either.
        features = standardise(features[kept])
    own = Comparison.among(features @ features.T)
    kinds = np.where(np.arange(kept.sum()) < n_labelled, 1.0, 0.0)
    kinds -= kinds.mean()
    splits = np.vstack([kinds, rng.permuted(np.tile(kinds, (_N_SHUFFLES, 1)), axis=1)])
    curved = _precision(own.gram("local", own.median_squared_distance), _FIRM_RIDGE)
    linear = _precision(own.products, _SLIGHT_RIDGE)
    # The map to fitted values holds the rows' products once every direction has the same variance.
    whitened = np.eye(len(linear)) - linear
    spreads = _precision(np.square(whitened), _FIRM_RIDGE)
    skills = np.array([_skills(precision, splits) for precision in (curved, linear, spreads)])
    return bool((skills[:, 0] <= skills[:, 1:].max(axis=1) + 1e-6).all())


def _precision(gram: FloatArray, ridge: float) -> FloatArray:
    """The map from labels to ridge's residuals. `ridge` is in units of the kernel's variance."""
    penalty = ridge * (gram.diagonal().mean() - gram.mean()) or 1.0
    return np.asarray(np.linalg.inv(gram / penalty + np.eye(len(gram))))


def _skills(precision: FloatArray, splits: FloatArray) -> FloatArray:
    """How each row of `splits` correlates with its own leave-one-out predictions."""
    held_out = splits - splits @ precision / precision.diagonal()
    held_out -= held_out.mean(axis=1, keepdims=True)
    sizes = np.maximum(np.linalg.norm(held_out, axis=1), 1e-6)
    return np.asarray(np.vecdot(splits, held_out) / sizes)


def _without_twins(X: FloatArray, n_labelled: int, rng: np.random.Generator) -> BoolArray:
    """Of rows much nearer than two samples are, one is kept: the rest would give its kind away.

    Both kinds are treated alike, or the thinning would itself set them apart.
    """
    apart = distances(X, X)
    np.fill_diagonal(apart, np.inf)
    samples = first_of_each(by_gap(X[:n_labelled], np.arange(n_labelled), wide_only=False))
    between_samples = np.sort(apart[np.ix_(samples, samples)].min(axis=1))[len(samples) // 10]
    turns = rng.permutation(len(X))
    return np.asarray(~((apart < 0.75 * between_samples) & (turns < turns[:, None])).any(axis=1))
