"""A member read as a Gaussian process, which says how little is known of each row."""

import numpy as np
import scipy  # It loads scipy.linalg on first use.

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.rows.labelled import groups_by_size
from selftrain.parallel import one_blas_thread

# The prior variance of the intercept and of each covariate, over that of a label. It is broad
# enough to leave them free, and finite so that a level with no label has a finite variance.
_BROAD = 4


class Process:
    """Variances are of the fitted function, without noise, in units of the kernel."""

    def __init__(
        self, gram: FloatArray, noises: FloatArray, covariates: FloatArray, *, has_intercept: bool
    ) -> None:
        self._noises = noises
        prior = _BROAD * (gram.diagonal().mean() + noises.mean())
        self._intercept_prior = prior if has_intercept else 0.0
        self._origin, self._scales = np.zeros((2, covariates.shape[1]))
        covariance = gram + self._intercept_prior
        if covariates.size:
            self._origin = covariates.mean(axis=0) if has_intercept else self._origin
            sizes = np.abs(covariates - self._origin).max(axis=0)
            varies = sizes > 1e-12 * np.abs(self._origin)
            self._scales = np.sqrt(prior) / np.where(varies, sizes, np.inf)
            self._covariates = (covariates - self._origin) * self._scales
            covariance += self._covariates @ self._covariates.T
        covariance.flat[:: len(gram) + 1] += noises
        # The upper factor's inverse, whose product with its own transpose is the precision.
        with one_blas_thread():  # NumPy's and SciPy's threads would fight each other.
            self._root = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(covariance).T)[0]

    def variance(
        self, gram: FloatArray, diagonal: FloatArray, covariates: FloatArray
    ) -> FloatArray:
        """At new rows, given their kernel with the reference rows and with themselves."""
        cross, prior = gram + self._intercept_prior, diagonal + self._intercept_prior
        if covariates.size:
            scaled = (covariates - self._origin) * self._scales
            cross += scaled @ self._covariates.T
            prior += np.vecdot(scaled, scaled)
        explained = cross @ self._root
        return np.asarray(np.maximum(prior - np.vecdot(explained, explained), 0))

    def held_out_variance(self, groups: IntArray) -> FloatArray:
        """At each reference row, given the rows of the other groups."""
        variances = 1 / np.einsum("ij,ij->i", self._root, self._root)
        for members in groups_by_size(groups):
            precision = self._root[members] @ self._root[members].mT
            variances[members] = np.linalg.inv(precision).diagonal(axis1=1, axis2=2)
        return np.asarray(np.maximum(variances - self._noises, 0))


def variance_of_unknown(
    is_unknown: FloatArray, coef: FloatArray, covariance: FloatArray
) -> FloatArray:
    """What each row's unknown covariates add, as they vary among the labelled rows."""
    effects = is_unknown * coef
    return np.asarray(np.vecdot(effects @ covariance, effects))


def covariance_of(values: FloatArray) -> FloatArray:
    centred = values - values.mean(axis=0)
    return np.asarray(centred.T @ centred / len(values))
