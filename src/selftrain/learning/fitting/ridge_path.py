"""Ridge for many penalties at once, with its exact held-out residuals. See docs/criteria.md."""

import math
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.cached import cached
from selftrain.learning.rows.labelled import Labelled, groups_by_size
from selftrain.numerics.ridge import MAX_CONDITION, svd_factors

_ZERO_LEVERAGE_GAP = 1e-11  # 1 - leverage below this is rounding error


class Basis(NamedTuple):
    """The eigenvectors and eigenvalues of a scaled Gram matrix. No label takes part in them."""

    left: FloatArray
    squares: FloatArray
    to_coef: tuple[
        FloatArray, ...
    ]  # matrices that, applied in turn, take weights on `left` to coefficients

    def coef(self, weights: FloatArray) -> FloatArray:
        for matrix in self.to_coef:
            weights = matrix @ weights
        return weights


def basis_of_gram(gram: FloatArray, rows: Labelled) -> Basis:
    """Its coefficients multiply the Gram matrix's scaled rows."""
    # A negative eigenvalue sets the constant direction apart from any null direction.
    size = gram.diagonal().max()
    gram = gram - np.outer((size or 1.0) * rows.constant, rows.constant)
    squares, left = (part[..., ::-1][..., : rows.n_free] for part in np.linalg.eigh(gram))
    left = left.copy()
    # Without any spread, the eigenvalues are only the rounding of that negative one.
    return Basis(left, np.maximum(squares, 0) if size else 0 * squares, (left,))


def basis_of_features(
    X: FloatArray, rows: Labelled, least_penalty: float, max_condition: float = MAX_CONDITION
) -> Basis:
    """For scaled `X`: through the smaller Gram matrix if that is accurate enough, else by SVD."""
    if rows.n_free <= X.shape[1]:
        left, squares, _ = basis_of_gram(X @ X.T, rows)
        if rows.n_free and least_penalty + squares[-1] > squares[0] / max_condition:
            return Basis(left, squares, (left, X.T))
    elif least_penalty > 0:
        squares, right = np.linalg.eigh(X.T @ X)
        largest = squares.max(initial=0)
        if least_penalty > largest / max_condition:
            kept = np.flatnonzero(squares > 1e-15 * largest)[::-1]
            singular = np.sqrt(squares[kept])
            return Basis(
                X @ (right[:, kept] / singular), squares[kept], (right[:, kept] * singular,)
            )
    left, squares, axes = svd_factors(X)
    return Basis(left, squares, (axes,))


class RidgePath:
    """Ridge fits in one basis.

    With Gram matrix ``U S U'`` and penalty a, the map from labels to residuals is ``N + a W``.
    N projects on what cannot be fitted, and ``W = U (S + a)^-1 U'``. Where N vanishes, a cancels
    from the held-out residuals, which gives their exact limit at a = 0.

    `labels` are scaled, with shape (rows, k). Results have shape (rows, k, penalties).
    """

    def __init__(self, rows: Labelled, basis: Basis, penalties: FloatArray) -> None:
        self.rows, self.basis, self.penalties = rows, basis, penalties
        self.gains = 1 / (basis.squares[:, None] + penalties)
        self.interpolates = len(basis.squares) == rows.n_free

    def weights(self, labels: FloatArray) -> FloatArray:
        """The fits, as weights on the basis, which takes the place of the rows."""
        return np.asarray((self.basis.left.T @ labels)[..., None] * self.gains[:, None])

    def fit(self, labels: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The `weights`, the residuals and the `held_out` residuals, which share their work."""
        weights, unfittable, fittable = self._split(labels)
        return weights, unfittable + self.penalties * fittable, self._held_out(unfittable, fittable)

    @cached
    def log_det(self) -> FloatArray:
        """Of the labels' covariance under each penalty, in units of the noise."""
        return np.asarray(np.log1p(self.basis.squares[:, None] / self.penalties).sum(axis=0))

    @cached
    def log_det_change(self) -> FloatArray:
        """When each row is left out: the logarithm of one minus its leverage."""
        return np.asarray(np.log(np.abs(self._n_diagonal + self.penalties * self._w_diagonal)))

    def gcv_residuals(self, labels: FloatArray) -> FloatArray:
        """Residuals over the mean of one minus the leverage."""
        scale = np.ones(len(self.penalties)) if self.interpolates else self.penalties
        mean_diagonal = (self._n_diagonal + scale * self._w_diagonal).mean(axis=0)
        _, unfittable, fittable = self._split(labels)
        return np.asarray((unfittable + scale * fittable) / mean_diagonal)

    def held_out(self, labels: FloatArray) -> FloatArray:
        """Each row's residual under the fit, with the same penalty, that leaves its group out."""
        return self._held_out(*self._split(labels)[1:])

    def _held_out(self, unfittable: FloatArray, fittable: FloatArray) -> FloatArray:
        scale = np.where(self._n_diagonal == 0, 1.0, self.penalties)
        diagonal = self._n_diagonal + scale * self._w_diagonal
        residuals = (unfittable + scale[:, None] * fittable) / diagonal[:, None]
        if self.rows.is_grouped:
            for members in groups_by_size(self.rows.groups):
                residuals[members] = self._held_out_groups(
                    members, unfittable[members, :, 0], fittable[members]
                )
        return np.asarray(residuals)

    def _held_out_groups(
        self, members: IntArray, unfittable: FloatArray, fittable: FloatArray
    ) -> FloatArray:
        """The same ratio for blocks of rows, in the eigenbasis of each block of N.

        Only directions that the basis spans need solving for, so a very large group costs no square
        matrix.
        """
        left = self.basis.left[members]
        spanned = np.concatenate([self.rows.constant[members][..., None], left], axis=2)
        rotation, singular, _ = np.linalg.svd(spanned, full_matrices=False)
        gaps = (1 - singular**2)[..., None]
        free = (np.abs(gaps) > _ZERO_LEVERAGE_GAP) & (not self.interpolates)
        left, inside = rotation.mT @ left, rotation.mT @ unfittable
        n_block, outside = free * gaps * np.eye(gaps.shape[1]), unfittable - rotation @ inside
        residuals = np.empty(fittable.shape)
        for index, (penalty, gains) in enumerate(zip(self.penalties, self.gains.T, strict=True)):
            scale, damped = np.where(free, penalty, 1.0), left * np.sqrt(gains)
            block = n_block + scale * (damped @ damped.mT)
            right_side = free * inside + scale * (rotation.mT @ fittable[..., index])
            residuals[..., index] = outside + rotation @ np.linalg.solve(block, right_side)
        return residuals

    def _split(self, labels: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The `weights`; ``N labels``, which is the same for every penalty; and ``W labels``."""
        left, shape = self.basis.left, (labels.shape[1], len(self.penalties))
        coordinates = left.T @ labels
        weights = coordinates[..., None] * self.gains[:, None]
        fittable = (left @ weights.reshape(len(weights), math.prod(shape))).reshape(-1, *shape)
        if self.interpolates:
            return weights, np.zeros((*labels.shape, 1)), fittable
        return (
            weights,
            ((labels - left @ coordinates) * (self._n_diagonal != 0))[..., None],
            fittable,
        )

    @cached
    def _w_diagonal(self) -> FloatArray:
        return np.asarray(np.square(self.basis.left) @ self.gains)

    @cached
    def _n_diagonal(self) -> FloatArray:
        gaps = 1 - self.rows.constant**2 - np.vecdot(self.basis.left, self.basis.left)
        return np.asarray(gaps * ((np.abs(gaps) > _ZERO_LEVERAGE_GAP) & (not self.interpolates)))[
            :, None
        ]
