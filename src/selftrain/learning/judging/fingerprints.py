"""Short checksums of the fitted rows, so that `evaluate` can tell them from new ones."""

import math
import zlib
from dataclasses import dataclass

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.rows.given import Given

# One new row in 2 ** 18 is taken for a fitted one. Longer checksums would make that rarer, but
# would let rows of a few short numbers be found by trying them all.
_SPARE_BITS = 18


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """They are sorted, and no label takes part in them."""

    n_bits: int
    covariates: IntArray
    of_features: IntArray
    of_records: IntArray  # features and covariates together

    def match(self, X: FloatArray) -> tuple[BoolArray, BoolArray]:
        """Whether each row has the features of a fitted row, and whether it is that very record."""
        of_features = checksums_of_features(X, self.covariates)
        of_records = _checksums(X[:, self.covariates], of_features)
        has_features = np.isin(of_features % 2**self.n_bits, self.of_features)
        is_record = np.isin(of_records % 2**self.n_bits, self.of_records)
        lacks_covariates = np.isnan(X[:, self.covariates]).all(axis=1)
        return has_features, has_features & (is_record | lacks_covariates)


def take_fingerprints(given: Given) -> Fingerprints:
    """None are taken if the features have so few values that new rows will equal old ones."""
    covariates, none = np.array(given.covariates, dtype=int), np.zeros(0, dtype=int)
    n_bits = min(len(given.X_index).bit_length() + _SPARE_BITS, 32)
    of_features = checksums_of_features(given.X, covariates)
    distinct = np.unique(of_features, return_index=True)[1]
    if not _are_telling(given.X, distinct, given.covariates):
        return Fingerprints(n_bits, covariates, none, none)
    of_records = _checksums(given.covariate_values, of_features[given.X_index])
    return Fingerprints(
        n_bits, covariates, np.unique(of_features % 2**n_bits), np.unique(of_records % 2**n_bits)
    )


def _are_telling(X: FloatArray, rows: IntArray, covariates: list[int]) -> bool:
    """Whether under one new row in a thousand would equal one of `rows` by chance."""
    chance = float(len(rows))
    for column in (at for at in range(X.shape[1]) if at not in covariates):
        counts = np.unique(X[rows, column], return_counts=True)[1]
        chance *= int(counts @ (counts - 1)) / max(math.perm(len(rows), 2), 1)
        if chance < 1e-3:
            return True
    return False


def checksums_of_features(X: FloatArray, covariates: IntArray) -> IntArray:
    return _checksums(
        np.delete(X, covariates, axis=1) if len(covariates) else X, np.zeros(len(X), int)
    )


def _checksums(X: FloatArray, starts: IntArray) -> IntArray:
    """Of single-precision values, which survive being saved again by a spreadsheet."""
    if not X.size:
        return starts
    with np.errstate(over="ignore"):
        rows = np.add(X, 0, dtype=np.float32, order="C")  # Adding 0 turns -0 into 0.
    pairs = zip(rows, starts.tolist(), strict=True)
    return np.array([zlib.crc32(row.data, start) for row, start in pairs], dtype=np.int64)
