"""Fitting explicit designs. Fits share their rows, their Gram matrices and their factors."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray, check_memory
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.graph import RidgeStep
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.chunk import Chunk
from selftrain.research.simulation.columns import (
    AllColumns,
    Columns,
    Eigenvectors,
    RandomColumns,
    ScaledColumns,
    coefficients_of,
    design_of,
    scale_columns,
)
from selftrain.research.simulation.experiment import is_plain
from selftrain.research.simulation.grams import (
    EVERY_TRIAL,
    Solver,
    careful_fitter,
    cholesky_solver,
    extend_gram,
    gram_fitter,
    spectral_solver,
)
from selftrain.research.simulation.sampler import Sampler
from selftrain.research.simulation.trials import Cost

_MANY_RIDGES = 12  # an eigendecomposition costs about this many Cholesky factorisations
_STOCK_FLOATS = 2**18  # of designs drawn ahead; more would save few calls, and leave the cache


class _Gram(NamedTuple):
    """Names a Gram matrix: that of the rows if `is_wide`, and else that of the columns."""

    columns: Columns
    parts: tuple[tuple[int, float], ...]  # each set of rows, and its weight in the loss
    is_wide: bool

    @property
    def head(self) -> "_Gram":
        return self._replace(parts=self.parts[:-1])


class _System(NamedTuple):
    """A fit, less its labels. Fits with equal systems share a factorisation."""

    gram: _Gram
    penalty: float
    unpenalised: tuple[int, ...]  # columns that the penalty leaves out
    may_be_singular: bool


class ExplicitSampler(Sampler):
    """Fits the designs that a subclass draws."""

    @abstractmethod
    def draw(
        self, count: int, n_samples: int, covariance: Covariance, rng: np.random.Generator
    ) -> FloatArray:
        """A stack of `count` designs, whose columns are `drawn_columns`."""

    @abstractmethod
    def drawn_columns(self, covariance: Covariance) -> Eigenvectors | AllColumns: ...

    @abstractmethod
    def take_signs(self, predictions: FloatArray, round_: Round, chunk: Chunk) -> FloatArray:
        """The hard labels of drawn rows, from the teachers' clean predictions on them."""

    @property
    def is_continuous(self) -> bool:
        """Whether a design surely has the greatest rank that its covariance allows."""
        return True

    def fit_fresh(self, teachers: FloatArray, round_: Round, chunk: Chunk) -> FloatArray:
        stock: list[tuple[FloatArray, Solver, slice]] = chunk.once(("stock",), list)
        if not stock:
            stock += self._draw_ahead(round_, chunk)
        X, fit, trials = stock.pop()
        columns = self.drawn_columns(round_.covariance)
        labels = np.matvec(X[trials], columns.project(teachers))
        if round_.hard_labels:
            labels = self.take_signs(labels, round_, chunk)
        elif round_.noise_std:
            labels += round_.noise_std * chunk.rng.standard_normal(labels.shape)
        return columns.embed(fit(labels, trials))

    def _draw_ahead(self, round_: Round, chunk: Chunk) -> list[tuple[FloatArray, Solver, slice]]:
        """No design depends on its teacher, so small ones are drawn for several fits at once."""
        n, covariance = round_.n_samples, round_.covariance
        width = self.drawn_columns(covariance).size
        n_left = chunk.kept.get(("not yet drawn",), self._n_alike)
        n_fits = max(min(n_left, _STOCK_FLOATS // (chunk.size * n * width)), 1)
        chunk.kept["not yet drawn",] = n_left - n_fits

        X = self.draw(n_fits * chunk.size, n, covariance, chunk.rng)
        height, penalty, inverse = X.shape[1], n * round_.ridge, None
        is_wide = height <= width
        if penalty or (self.is_continuous and min(height, width) <= covariance.rank):
            inverse = cholesky_solver(X @ X.mT if is_wide else X.mT @ X, penalty)
        if inverse is None:
            fit = careful_fitter([X], np.ones(height), np.full(width, penalty))
        else:
            fit = gram_fitter(inverse, [X], 1.0, is_wide=is_wide)
        starts = range(0, len(X), chunk.size)
        return [(X, fit, slice(start, start + chunk.size)) for start in starts]

    @cached_property
    def _n_alike(self) -> int:
        """The number of fresh fits if they differ only in their labels, and else 0."""
        fresh, n_runs = self.experiment.fresh, self.experiment.n_runs
        kinds = {(each.n_samples, each.ridge, each.covariance) for _, each in fresh.values()}
        return sum(n_runs[number] for number in fresh) if len(kinds) == 1 else 0

    def fit_shared(self, number: int, chunk: Chunk) -> FloatArray:
        system = self._systems[number]
        if self._side(system.gram) == 0:
            return chunk.mix({})
        labels = []
        for part in self.graph.steps[number].parts:
            drawn = self.drawn_columns(self.graph.covariances[part.rows])
            X = self._rows(part.rows, chunk)
            labels.append(np.matvec(X, drawn.project(chunk.mix(part.teachers))))
            if part.noises:
                labels[-1] += chunk.noise(part.noises, X.shape[1])
        fit = chunk.once(system, lambda: self._factorise(system, chunk))
        fitted = fit(np.concatenate(labels, axis=1), EVERY_TRIAL)
        return coefficients_of(fitted, system.gram.columns, chunk)

    def explicit_cost(self, n_rows: int, width: int) -> Cost:
        """Of `fit_fresh`, for a design of this shape."""
        n, p, side = float(n_rows), float(width), float(min(n_rows, width))
        steps = _draw_cost(n, p), _gram_cost(n, p, side), _factor_cost(side)
        seconds = 3e-6 + sum(step.per_trial for step in steps)
        # Drawing ahead shares most of the calls out among the fits.
        return Cost(4e-5, seconds, 2 * (n * p + side * side) + 8 * self.n_coordinates)

    def shared_cost(self, number: int) -> tuple[Cost, dict[Hashable, Cost]]:
        system, p = self._systems[number], float(self.problem.n_features)
        gram, columns = system.gram, system.gram.columns
        side, width = float(self._side(gram)), float(columns.size)
        heights = [float(self.n_rows(rows)) for rows, _ in gram.parts]
        kept: dict[Hashable, Cost] = {}
        for (rows, _), n in zip(gram.parts, heights, strict=True):
            kept["rows", rows] = _draw_cost(n, p)
            if columns != self.drawn_columns(self.graph.covariances[rows]):
                mixing = 5e-11 * p if isinstance(columns, RandomColumns) else 2e-9
                kept["design", rows, columns] = Cost(1e-5, mixing * n * width, n * width)
        if isinstance(columns, RandomColumns):
            kept["features", columns.features] = _draw_cost(width, p)
        if gram.head.parts:
            kept[gram.head] = Cost(0, 0, float(self._side(gram.head)) ** 2)
        kept[gram] = _gram_cost(heights[-1], width, side)
        kept[system] = factor = _factor_cost(side)
        if self._is_spectral(system):
            kept["spectrum", gram] = factor._replace(per_trial=_MANY_RIDGES * factor.per_trial)
            kept[system] = Cost(1e-5, 0, side)
        # The memory allows for an SVD of the stacked design, to which any fit may have to resort.
        n = sum(heights)
        own = Cost(3e-5 * (1 + len(heights)), 3e-6 + 1e-9 * n * p, (n + side) * width + 4 * p)
        return own, kept

    @cached_property
    def _systems(self) -> dict[int, _System]:
        return {number: self._system(step) for number, step in self.graph.steps.items()}

    @cached_property
    def _n_ridges(self) -> Counter[_Gram]:
        return Counter(system.gram for system in set(self._systems.values()))

    def _system(self, step: RidgeStep) -> _System:
        covariances = {self.graph.covariances[part.rows] for part in step.parts}
        columns, n_seen = self._columns(step, covariances)
        ridge, unpenalised = _even_ridge(step.ridge, columns)
        n_rows = sum(self.n_rows(part.rows) for part in step.parts)
        is_wide = n_rows <= columns.size and not unpenalised

        has_full_rank = self.is_continuous and all(each.rank == n_seen for each in covariances)
        certain_rank = min(n_seen, n_rows) if has_full_rank else 0
        needed_rank = len(unpenalised) if ridge else min(n_rows, columns.size)
        gram = _Gram(columns, tuple((part.rows, part.repeats) for part in step.parts), is_wide)
        return _System(gram, step.n_samples * ridge, unpenalised, needed_rank > certain_rank)

    def _columns(self, step: RidgeStep, covariances: set[Covariance]) -> tuple[Columns, int]:
        """The columns that a fit sees, and the number of coordinates in which its rows may vary."""
        p = self.problem.n_features
        if step.features is not None:
            return RandomColumns(self.graph.widths[step.features], step.features, p), p
        if is_plain(step):
            first, *others = covariances
            if not others and (drawn := self.drawn_columns(first)).size == first.rank:
                return drawn, first.rank
            if all(each.rank == p for each in covariances):
                return AllColumns(p), p
        check_memory(6 * p, "One trial", "Use fewer features.")
        seen = np.zeros(p, dtype=bool)
        for each in covariances:
            seen |= each.eigenvalues > 0 if self.is_diagonal(each) else True
        scales = seen.astype(float)
        if isinstance(step.ridge, np.ndarray):  # so that every penalised column has a ridge of 1
            scales /= np.sqrt(np.where(step.ridge > 0, step.ridge, 1))
        return scale_columns(scales), int(seen.sum())

    def _side(self, gram: _Gram) -> int:
        if gram.is_wide:
            return sum(self.n_rows(rows) for rows, _ in gram.parts)
        return gram.columns.size

    def _is_spectral(self, system: _System) -> bool:
        has_many_ridges = self._n_ridges[system.gram] > _MANY_RIDGES
        return has_many_ridges and len(system.gram.parts) == 1 and not system.unpenalised

    def _rows(self, rows: int, chunk: Chunk) -> FloatArray:
        size, covariance = self.graph.sizes[rows], self.graph.covariances[rows]
        return chunk.once(
            ("rows", rows), lambda: self.draw(chunk.size, size, covariance, chunk.rng)
        )

    def _design(self, rows: int, columns: Columns, chunk: Chunk) -> FloatArray:
        X, drawn = self._rows(rows, chunk), self.drawn_columns(self.graph.covariances[rows])
        if columns == drawn:
            return X
        key = "design", rows, columns
        return chunk.once(key, lambda: design_of(drawn.embed(X), columns, chunk))

    def _gram(self, gram: _Gram, designs: list[FloatArray], chunk: Chunk) -> FloatArray:
        """A fit often adds one set of rows to another's, so the matrix without it is kept too."""

        def extend(matrix: FloatArray | None, index: int) -> FloatArray:
            if gram.is_wide:
                return extend_gram(matrix, designs[:index], designs[index])
            added = designs[index].mT @ designs[index]
            added *= gram.parts[index][1]
            return np.asarray(added if matrix is None else np.add(added, matrix, out=added))

        def build() -> FloatArray:
            last = len(designs) - 1
            if not last:
                return extend(None, last)
            return extend(chunk.once(gram.head, lambda: reduce(extend, range(last), None)), last)

        return chunk.once(gram, build)

    def _factorise(self, system: _System, chunk: Chunk) -> Solver:
        """The map from stacked labels to the coefficients of the columns."""
        gram = system.gram
        designs = [self._design(rows, gram.columns, chunk) for rows, _ in gram.parts]
        sizes = [design.shape[1] for design in designs]
        repeats = np.repeat([float(repeats) for _, repeats in gram.parts], sizes)
        penalties = np.full(gram.columns.size, system.penalty)
        penalties[list(system.unpenalised)] = 0
        added = system.penalty / repeats if gram.is_wide else penalties
        inverse = None
        if self._is_spectral(system) and not system.may_be_singular:
            spectrum = chunk.once(
                ("spectrum", gram), lambda: np.linalg.eigh(self._gram(gram, designs, chunk))
            )
            inverse = spectral_solver(*spectrum, added[0])
        if inverse is None and not system.may_be_singular:
            inverse = cholesky_solver(self._gram(gram, designs, chunk), added)
        if inverse is None:
            return careful_fitter(designs, repeats, penalties)
        return gram_fitter(inverse, designs, repeats, is_wide=gram.is_wide)


def _draw_cost(n: float, p: float) -> Cost:
    return Cost(5e-5, 6.5e-9 * n * p, 1.5 * n * p)


def _gram_cost(n: float, p: float, side: float) -> Cost:
    return Cost(1e-5, 2.3e-11 * n * p * side, side * side)


def _factor_cost(side: float) -> Cost:
    return Cost(3e-5, 1e-9 * side * side + 1e-11 * side * side * side, side * side)


def _even_ridge(ridge: float | FloatArray, columns: Columns) -> tuple[float, tuple[int, ...]]:
    """The one ridge of the rescaled columns, and the positions of those that it leaves out."""
    if not isinstance(ridge, np.ndarray):
        return ridge, ()
    is_free = (ridge[columns.shown] if isinstance(columns, ScaledColumns) else ridge) == 0
    return (0.0, ()) if is_free.all() else (1.0, tuple(np.flatnonzero(is_free).tolist()))
