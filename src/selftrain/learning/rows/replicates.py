"""What counts as a replicate: rows so alike that, held out apart, each would predict the other.

docs/uncertainty.md explains the three signs: equal labels, a gap in the distances, and new rows
that lie farther off than the labelled rows do from each other.
"""

from collections.abc import Iterator

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.rows.repeats import first_of_each, link
from selftrain.learning.rows.scales import standardise
from selftrain.learning.rows.spectrum import find_band

N_PROBES = 100  # Rows whose distances stand for all. More would catch rarer replicates, slowly.
_N_GLANCED = 200  # columns; so many show a gap as well as thousands do
MIN_NEW_ROWS = 10  # Fewer say too little about how far off new rows are.
_MAX_NEIGHBOURS = 64  # Up to this many scans of one sample are found.
_LABEL_WINDOW, _TREE_WINDOW = 512, 3000  # Rows compared at a time, which keeps the cost linear.
# Equal labels are a sign only if the target has this many values, and if near rows share one this
# many times as often as chance would have it. Lower limits would take scores for replicates.
_MIN_DISTINCT_LABELS, _TIMES_CHANCE = 12, 4
# A gap is the distance between clusters over that within them. Real sets without replicates stay
# below the first limit, and replicates with 60% noise pass it. Only close scans reach the second.
_GAP, _WIDE_GAP = 1.35, 4.0
# With fewer clusters, each is more likely a kind of sample that new rows share, and holding it out
# would overstate the error. So is a cluster of many rows.
_MIN_CLUSTERS, _MAX_SCANS = 10, 16
_MAX_SIZE_RATIO = (
    3  # of the largest cluster to the mean; labs scan their samples about equally often
)
_AS_GOOD = 0.05  # of the first mismatch; a larger margin would admit cuts that still leak
_MAX_CUTS = 200  # that are tried; finer ones would move a few groups at most
_Z_FARTHER = 3.09  # A one-sided test at 0.001, so that random splits are nearly never cut.


def likenesses(X: FloatArray) -> Iterator[FloatArray]:
    """The forms in which scans of one sample are near: standardised and, for spectra, as shapes."""
    yield standardise(X)
    start, stop = find_band(X)
    if stop:
        # Packing a sample again tilts, shifts and scales its spectrum, often by more than samples
        # differ from each other.
        band = X[:, start:stop]
        trends = np.linalg.qr(np.vander(np.linspace(-1, 1, stop - start), 2)).Q
        shapes = band - band @ trends @ trends.T
        sizes = np.linalg.norm(shapes, axis=1, keepdims=True)
        yield standardise(shapes / np.maximum(sizes, 1e-300))


def distances(rows: FloatArray, others: FloatArray) -> FloatArray:
    """Between centred rows. What is only rounding error becomes 0."""
    lengths, other_lengths = np.vecdot(rows, rows), np.vecdot(others, others)
    squares = rows @ others.T
    squares *= -2
    squares += lengths[:, None]
    squares += other_lengths
    squares[squares < 1e-13 * other_lengths.max(initial=0)] = 0
    return np.asarray(np.sqrt(squares, out=squares))


def nearest(X: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each row's nearest other rows in order, up to a third of all, and their distances."""
    n_neighbours = max(min(_MAX_NEIGHBOURS, len(X) // 3), 1)
    apart = distances(X, X)
    np.fill_diagonal(apart, np.inf)
    neighbours = np.argpartition(apart, n_neighbours - 1)[:, :n_neighbours]
    order = np.argsort(np.take_along_axis(apart, neighbours, axis=1))
    neighbours = np.take_along_axis(neighbours, order, axis=1)
    return neighbours, np.take_along_axis(apart, neighbours, axis=1)


def by_equal_labels(X: FloatArray, labels: FloatArray) -> IntArray:
    """Number the rows, joining each to those nearer than any row with another label.

    `labels` has a column for each target. Each row is compared with those next to it in the order
    of the labels.
    """
    samples: IntArray = np.arange(len(X))
    if len(np.unique(labels[:, 0])) == len(X):
        return samples
    order = np.lexsort(labels.T[::-1])
    label_numbers = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    for start in range(0, max(len(X) - _MAX_NEIGHBOURS, 1), _LABEL_WINDOW - _MAX_NEIGHBOURS):
        window = order[start : start + _LABEL_WINDOW]
        rows, partners = _nearest_with_equal_labels(X[window], label_numbers[window])
        samples = link(samples, window[rows], window[partners])
    return samples


def _nearest_with_equal_labels(X: FloatArray, labels: IntArray) -> tuple[IntArray, IntArray]:
    n = len(labels)
    _, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    n_sharing = counts[index]
    has_many_values = len(counts) >= min(_MIN_DISTINCT_LABELS, n / 4)
    telling = np.flatnonzero((n_sharing > 1) & (n_sharing <= max(4, n / 10)) & has_many_values)
    apart = distances(X[telling], X)
    to_other_label = apart.min(axis=1, where=labels[telling, None] != labels, initial=np.inf)
    is_joined = (apart < to_other_label[:, None]) & (telling[:, None] != np.arange(n))
    by_chance = (n_sharing[telling] - 1).sum() / (n - 1)
    if is_joined.any(axis=1).sum() <= _TIMES_CHANCE * by_chance:
        is_joined[:] = False
    rows, partners = np.nonzero(is_joined)
    return telling[rows], partners


def by_gap(X: FloatArray, order: IntArray, *, wide_only: bool) -> IntArray:
    """Number the rows by cutting their tree at its largest gap, if it has one.

    Too many rows for one tree are taken in runs of `order`, which should put like rows together.
    """
    # The fewer the columns, the wider the gaps that the distances have by chance.
    n_columns = max(X.shape[1], 1)
    needed = _WIDE_GAP ** max(1, 4 / n_columns)
    if not wide_only:
        needed = min(needed, _GAP ** max(1, 16 / n_columns))
    clusters: IntArray = np.arange(len(X))
    if len(X) < 4 or not may_have_gaps(X):
        return clusters
    for window in _windows(order):
        tree, n = _tree(X[window]), len(window)
        below, above = tree[:-1, 2], tree[1:, 2]
        ratios = np.divide(above, below, out=np.zeros(n - 2), where=below > 0)
        n_left = n - 1 - np.arange(n - 2)
        is_scans = (n_left >= 3) & (n_left * _MAX_SCANS >= n) & (ratios > _WIDE_GAP)
        # A few outliers beside one great cluster make a gap too, but are no replicates.
        largest = np.maximum.accumulate(tree[:-1, 3])
        is_even = (n_left >= _MIN_CLUSTERS) & (largest <= _MAX_SIZE_RATIO * n / n_left)
        is_allowed = (n_left <= 0.75 * n) & (is_even | (is_scans & (largest <= n / 2)))
        best = int(np.argmax(ratios * is_allowed))
        if not is_allowed[best]:
            continue
        cut = _cut(tree, below[best])
        # Columns that are constant within every cluster are categories, which new rows will share.
        # So the other columns must show the gap.
        varies = (X[window] != X[window[first_of_each(cut)[cut]]]).any(axis=0)
        is_category = ~varies & (X[window] != X[window[0]]).any(axis=0)
        gap = _separation(X[window][:, varies], cut) if is_category.any() or not wide_only else 0
        # Noisy clusters differ in size, which blurs the step between their heights and the rest.
        if gap > needed or (ratios[best] > needed and not is_category.any()):
            clusters[window] = clusters.max() + 1 + cut
    return np.unique(clusters, return_inverse=True)[1]


def _separation(X: FloatArray, clusters: IntArray) -> float:
    """For a typical row, the distance to another cluster over the mean one within its own."""
    probes = _probes(len(X))
    apart, is_own = distances(X[probes], X), clusters[probes, None] == clusters
    across = apart.sum(axis=1, where=is_own) / np.maximum(is_own.sum(axis=1) - 1, 1)
    beyond = apart.min(axis=1, where=~is_own, initial=np.inf)
    return float(np.median(np.divide(beyond, across, out=np.zeros(len(probes)), where=across > 0)))


def may_have_gaps(X: FloatArray) -> bool:
    """A quick look, which spares most tables the tree: do many rows have a few near neighbours?"""
    some = standardise(X[:, :: 1 + X.shape[1] // _N_GLANCED])
    apart = distances(some[_probes(len(X))[: N_PROBES // 3]], some)
    last = min(_MAX_NEIGHBOURS + 1, len(X) - 1)
    apart = np.sort(np.partition(apart, last)[:, : last + 1])[:, 1:]
    return bool((apart[:, 1:] > 1.2 * apart[:, :-1]).any(axis=1).mean() > 0.25)


def as_far_as_new_rows(
    X: FloatArray, new: FloatArray, groups: IntArray, order: IntArray
) -> IntArray:
    """`groups`, merged until a held-out row is as far from the fitted rows as `new` rows are.

    They stay as they are if that is so already, or if no cut of the tree comes near it, as when
    the new rows are from another instrument.
    """
    probes = _probes(len(X))
    from_probes, wanted = distances(X[probes], X), distances(new, X).min(axis=1)
    wanted = wanted[wanted > 0]  # A further record of a labelled row is no new row.

    def held_out(trial: IntArray) -> FloatArray:
        is_fitted = trial[probes, None] != trial
        found: FloatArray = from_probes.min(axis=1, where=is_fitted, initial=np.inf)
        return found[found > 0]

    if groups.max() < _MIN_CLUSTERS or not _are_farther(wanted, held_out(groups)):
        return groups
    trees = [(window, _tree(X[window])) for window in _windows(order)]
    heights = np.unique(np.concatenate([tree[:, 2] for _, tree in trees]))
    trials, mismatches = [groups], [_mismatch(wanted, held_out(groups))]
    heights = heights[np.unique(np.linspace(0, len(heights) - 1, _MAX_CUTS).astype(int))]
    for height in heights:
        trial = groups
        for window, tree in trees:
            cut = _cut(tree, height)
            leaders = first_of_each(cut)
            trial = link(trial, window, window[leaders[cut]])
        if trial.max() + 1 < _MIN_CLUSTERS:
            break
        trials.append(trial)
        mismatches.append(_mismatch(wanted, held_out(trial)))
    left = np.array(mismatches) / mismatches[0]
    if left.min() > 0.5:
        return groups
    # Beyond the right cut the match barely changes, so the widest step of the tree decides.
    steps = np.diff(heights, prepend=heights[0], append=heights[-1])[: len(trials)]
    return trials[np.argmax(np.where(left <= left.min() + _AS_GOOD, steps, -1))]


def _are_farther(first: FloatArray, second: FloatArray) -> bool:
    """Mann and Whitney's test. Distances that differ only by rounding are ties."""
    n, m = len(first), len(second)
    if min(n, m) < MIN_NEW_ROWS:
        return False
    lead = np.sign(np.log(first[:, None] / second).round(7)).sum() / 2
    return bool(lead > _Z_FARTHER * np.sqrt(n * m * (n + m + 1) / 12))


def _mismatch(first: FloatArray, second: FloatArray) -> float:
    """The Wasserstein distance between two samples."""
    shares = np.linspace(0.025, 0.975, 20)
    return float(np.abs(np.quantile(first, shares) - np.quantile(second, shares)).mean())


def _probes(n_rows: int) -> IntArray:
    return np.random.default_rng(0).permutation(n_rows)[:N_PROBES]


def _windows(order: IntArray) -> list[IntArray]:
    return np.array_split(order, 1 + len(order) // _TREE_WINDOW)


def _tree(X: FloatArray) -> FloatArray:
    """The merges of average linkage. The third column has their heights."""
    from scipy.cluster.hierarchy import linkage

    return np.asarray(linkage(distances(X, X)[~np.tri(len(X), dtype=bool)], "average"))


def _cut(tree: FloatArray, height: float) -> IntArray:
    from scipy.cluster.hierarchy import fcluster

    return np.asarray(fcluster(tree, height, "distance") - 1)
