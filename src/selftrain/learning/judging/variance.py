"""A member read as a Gaussian process, which says how much less is known of some rows than of others."""

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.fitting.ridge_path import groups_by_size

_BROAD = 4  # the prior variance of the intercept and of each covariate, over that of a label


class Process:
    """Variances are of the fitted function, without noise, in units of the kernel. No label is needed."""

    def __init__(
        self, gram: FloatArray, noises: FloatArray, covariates: FloatArray, *, has_intercept: bool
    ) -> None:
        self._noises, self._has_intercept = noises, has_intercept
        self._prior = _BROAD * (gram.diagonal().mean() + noises.mean())
        self._origin = covariates.mean(axis=0) * has_intercept
        sizes = np.abs(covariates - self._origin).max(axis=0)
        self._sizes = np.where(sizes > 0, sizes, np.inf)
        self._free = self._free_terms(covariates)
        self._root = np.linalg.inv(
            np.linalg.cholesky(gram + self._free @ self._free.T + np.diag(noises))
        )

    def _free_terms(self, covariates: FloatArray) -> FloatArray:
        constant = np.full((len(covariates), 1), float(self._has_intercept))
        return np.asarray(
            np.sqrt(self._prior) * np.hstack([constant, (covariates - self._origin) / self._sizes])
        )

    def variance(
        self, gram: FloatArray, diagonal: FloatArray, covariates: FloatArray
    ) -> FloatArray:
        """At new rows, given their kernel with the reference rows and with themselves."""
        free = self._free_terms(covariates)
        explained = (gram + free @ self._free.T) @ self._root.T
        return np.asarray(
            np.maximum(diagonal + np.vecdot(free, free) - np.vecdot(explained, explained), 0)
        )

    def held_out_variance(self, groups: IntArray) -> FloatArray:
        """At each reference row, given the rows of the other groups."""
        columns = self._root.T
        variances = 1 / np.vecdot(columns, columns)
        for members in groups_by_size(groups):
            variances[members] = np.linalg.inv(columns[members] @ columns[members].mT).diagonal(
                axis1=1, axis2=2
            )
        return np.asarray(np.maximum(variances - self._noises, 0))
