"""Random matrices that are drawn only along the directions that a solver asks about.

Each stands for ``F = kappa (Z'Z + kappa)^-1`` with Z standard Gaussian, for a chunk of trials.
F is rotation invariant, so its action on a new direction can be drawn given those seen so far.
"""

from typing import Protocol

import numpy as np
import scipy  # it loads scipy.linalg on first use

from selftrain.checks import FloatArray
from selftrain.research.simulation.normals import draw_normals


class Span:
    """For each trial, orthonormal rows that grow one at a time. A zero row means "nothing new"."""

    def __init__(self, n_trials: int, capacity: int, width: int) -> None:
        self._rows = np.zeros((n_trials, capacity, width))
        self.size = 0

    @property
    def width(self) -> int:
        return int(self._rows.shape[2])

    @property
    def newest(self) -> FloatArray:
        return self._rows[:, self.size - 1]

    def expand(self, coordinates: FloatArray) -> FloatArray:
        return np.asarray(np.vecmat(coordinates, self._rows[:, : coordinates.shape[1]]))

    def overlaps(self, vectors: FloatArray) -> FloatArray:
        width = min(vectors.shape[1], self.width)
        rows, vectors = self._rows[:, : self.size, :width], vectors[:, :width]
        # When its result is small, matvec holds the interpreter lock however long the rows are.
        if width > 2000:
            return np.array(list(map(np.dot, rows, vectors)))
        return np.asarray(np.matvec(rows, vectors))

    def absorb(self, vectors: FloatArray) -> FloatArray:
        """Add the new part of `vectors` as a row. Return their coordinates, the new one last."""
        n_trials, width = vectors.shape
        self._make_room(width)
        rows = self._rows[:, : self.size, :width]
        coordinates = np.zeros((n_trials, self.size + 1))
        known = coordinates[:, :-1]
        whole = remaining = np.vecdot(vectors, vectors)
        for _ in range(2 if self.size else 0):
            overlap = self.overlaps(vectors)
            vectors = vectors - np.vecmat(overlap, rows)
            known += overlap
            remaining = np.vecdot(vectors, vectors)
            if (remaining >= 0.1 * whole).all():  # little cancelled, so one pass was enough
                break
        is_new = remaining > 1e-20 * whole
        norms = coordinates[:, -1] = np.sqrt(remaining) * is_new
        scales = np.divide(1, norms, out=np.zeros(n_trials), where=is_new)
        np.multiply(vectors, scales[:, None], out=self._rows[:, self.size, :width])
        self.size += 1
        return coordinates

    def add_random(self, wanted: FloatArray, rng: np.random.Generator) -> None:
        """Add a uniformly random new direction for the trials where `wanted` is not zero."""
        vectors = draw_normals(self._rows[:, 0].shape, rng)
        if not wanted.all():
            vectors[wanted == 0] = 0
        self.absorb(vectors)

    def _make_room(self, width: int) -> None:
        _, capacity, old_width = self._rows.shape
        if self.size == capacity or width > old_width:
            more_rows = capacity // 2 + 1 if self.size == capacity else 0
            more_columns = width if width > old_width else 0
            self._rows = np.pad(self._rows, [(0, 0), (0, more_rows), (0, more_columns)])


class Resolvent(Protocol):
    """F, acting on coordinates in `span`."""

    span: Span

    def draw_noise(self, std: float) -> FloatArray:
        """Draw ``(Z'Z + kappa)^-1 Z' e`` for Gaussian noise e. Call it before anything else."""

    def reveal(self, vectors: FloatArray) -> FloatArray:
        """Draw F along `vectors`, and return their coordinates."""

    def scatter(self, coordinates: FloatArray, kept: float, lost: float) -> FloatArray:
        """Apply ``(F - lost) / kept`` to a revealed vector, where the two shares add up to 1."""


class Projector:
    """F at ``kappa = 0`` and n < p: the projector on the null space of Z.

    It maps a new unit vector v to ``b v + sqrt(b (1 - b)) g``, with b Beta distributed and g a
    random new direction. The plane of v and g is then closed under F, so F is block diagonal in
    these pairs.
    """

    def __init__(
        self, n_trials: int, n: int, p: int, n_steps: int, rng: np.random.Generator
    ) -> None:
        self.span = Span(n_trials, 2 * n_steps, p)
        self._rng = rng
        # The dimensions of the null space, and of the row space, that have not yet been seen.
        self._hidden = np.tile([[float(p - n)], [float(n)]], n_trials)
        # F's unit eigenvector in each plane, one after another.
        self._null_parts = np.zeros((n_trials, 0))

    def draw_noise(self, std: float) -> FloatArray:
        null, row = self._hidden
        norms = np.sqrt(self._rng.chisquare(row) / self._rng.chisquare(null + 1))
        self.span.add_random(norms, self._rng)
        self.span.add_random(0 * norms, self._rng)  # a direction of the row space has no partner
        self._hidden[1] -= 1
        self._null_parts = np.zeros((len(norms), 2))
        return np.stack([std * norms, 0 * norms], axis=1)

    def reveal(self, vectors: FloatArray) -> FloatArray:
        coordinates = self.span.absorb(vectors)
        shares = self._rng.standard_gamma(self._hidden / 2)
        shares /= shares.sum(axis=0) + 1e-300
        splits = np.sign(coordinates[:, -1] * self._hidden[0] * self._hidden[1])
        self._hidden -= splits
        self.span.add_random(splits, self._rng)
        cosine, sine = np.sqrt(shares)
        self._null_parts = np.column_stack([self._null_parts, cosine, sine * splits])
        return widen(coordinates, self.span.size)

    def scatter(self, coordinates: FloatArray, kept: float, lost: float) -> FloatArray:
        n_trials = len(coordinates)
        null_parts = self._null_parts.reshape(n_trials, -1, 2)
        overlaps = np.vecdot(coordinates.reshape(n_trials, -1, 2), null_parts)
        image = (overlaps[..., None] * null_parts).reshape(n_trials, -1)
        return np.asarray((image - lost * coordinates) / kept)


class RidgeResolvent:
    """F at any kappa, from ``Z = U [B 0] V'`` with B bidiagonal and V uniformly random.

    Row i of `span` is V times row i of `_inner`; V is known nowhere else. The null space of
    ``[B 0]`` looks alike in all directions, so `_inner` gains a coordinate there only when a vector
    needs one.
    """

    def __init__(
        self, n_trials: int, n: int, p: int, kappa: float, n_steps: int, rng: np.random.Generator
    ) -> None:
        self.span = Span(n_trials, 2 * n_steps, p)
        self._inner = Span(n_trials, 2 * n_steps, min(n + n_steps, p))
        self._rng, self._p, self._n_inner = rng, p, min(n, p)
        index = np.arange(min(n, p))
        shape = n_trials, len(index)
        self._diagonal = np.sqrt(rng.chisquare(float(max(n, p)) - index, shape))
        self._below = np.sqrt(2 * rng.standard_gamma(index[::-1] / 2, shape))  # ends in 0
        self.set_kappa(kappa)

    def set_kappa(self, kappa: float) -> None:
        """Stand for another F of the same Z."""
        # All trials form one tridiagonal system, with zeros where one ends and the next begins.
        main = self._diagonal**2 + self._below**2 + kappa
        off = self._below * np.roll(self._diagonal, -1, axis=1)
        self._kappa = kappa
        self._factors = scipy.linalg.lapack.dpttrf(np.append(main, 1.0), off.ravel())[:2]

    def draw_noise(self, std: float) -> FloatArray:
        return self.respond(std * draw_normals(self._diagonal.shape, self._rng))

    def predict(self, vectors: FloatArray) -> FloatArray:
        """``U'Z`` times `vectors`, along which Z is thereby revealed."""
        inner = self._inner.expand(self.reveal(vectors))
        return self._times_b(inner[:, : self._diagonal.shape[1]])

    def respond(self, noise: FloatArray) -> FloatArray:
        """``(Z'Z + kappa)^-1 Z' e``, where `noise` is ``U'e``."""
        return self._to_outer(widen(self._fit(noise), self._inner.width))

    def reveal(self, vectors: FloatArray) -> FloatArray:
        coordinates = self.span.absorb(vectors)
        partners = draw_normals((len(vectors), self._n_inner), self._rng)
        if self._n_inner < self._p:
            beyond = np.sqrt(self._rng.chisquare(float(self._p - self._n_inner), len(vectors)))
            partners, self._n_inner = np.column_stack([partners, beyond]), self._n_inner + 1
        partners[coordinates[:, -1] == 0] = 0
        self._inner.absorb(widen(partners, max(self._n_inner, self._inner.width)))
        return coordinates

    def scatter(self, coordinates: FloatArray, kept: float, lost: float) -> FloatArray:
        vectors = self._inner.expand(coordinates)
        seen = vectors[
            :, : self._diagonal.shape[1]
        ]  # F is 1 on the rest, which thus stays as it is
        if kept < lost:  # under a heavy ridge, F and `lost` would both round to 1
            seen -= self._fit(self._times_b(seen)) / kept
        else:
            seen[:] = (self._kappa * self._solve(seen) - lost * seen) / kept
        return self._to_outer(vectors)

    def _times_b(self, vectors: FloatArray) -> FloatArray:
        product: FloatArray = self._diagonal * vectors
        product[:, 1:] += self._below[:, :-1] * vectors[:, :-1]
        return product

    def _fit(self, labels: FloatArray) -> FloatArray:
        """``(B'B + kappa)^-1 B' labels``."""
        pulled = self._diagonal * labels
        pulled[:, :-1] += self._below[:, :-1] * labels[:, 1:]
        return self._solve(pulled)

    def _to_outer(self, vectors: FloatArray) -> FloatArray:
        coordinates = self._inner.absorb(vectors)
        self.span.add_random(coordinates[:, -1], self._rng)
        return coordinates

    def _solve(self, values: FloatArray) -> FloatArray:
        # One padding entry, because LAPACK's wrapper refuses a system of size 1.
        solution = scipy.linalg.lapack.dpttrs(*self._factors, np.append(values, 0.0)[:, None])[0]
        return np.asarray(solution[:-1].reshape(values.shape))


def widen(coordinates: FloatArray, width: int) -> FloatArray:
    """Pad with zeros on the right."""
    if coordinates.shape[1] == width:
        return coordinates
    wide = np.zeros((len(coordinates), width))
    wide[:, : coordinates.shape[1]] = coordinates
    return wide
