"""The triangular and direct samplers for any list of fits. Fits share their rows, Gram matrices and factors."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray, check_memory
from selftrain.numerics.ridge import RidgeSolver
from selftrain.research.settings.bases import Axes, Basis
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.graph import FitGraph, Step
from selftrain.research.settings.problem import Problem
from selftrain.research.simulation.columns import (
    AllColumns,
    Columns,
    RandomColumns,
    ScaledColumns,
    scale_columns,
)
from selftrain.research.simulation.designs import RowSource
from selftrain.research.simulation.fit_sampler import FitSampler, Trials
from selftrain.research.simulation.grams import (
    Solver,
    cholesky_solver,
    extend_gram,
    spectral_solver,
)
from selftrain.research.simulation.sampler import Cost
from selftrain.research.simulation.triangular import draw_triangular

_MANY_RIDGES = 12  # an eigendecomposition costs about this many Cholesky factorisations


class _Gram(NamedTuple):
    """Names a Gram matrix: that of the rows if they are fewer than the columns, else that of the columns."""

    columns: Columns
    parts: tuple[tuple[int, int], ...]  # each set of rows, and how often it is repeated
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


class TriangularFits(FitSampler):
    """Draws only the triangular factor of each set of Gaussian rows, as `TriangularSampler` does."""

    name = "triangular"
    chunk_floats = 2**20
    _is_continuous = True  # so that a design has the greatest rank that its covariance allows

    def draw(self, rows: int, trials: Trials) -> FloatArray:
        covariance, p = self.graph.covariances[rows], self.problem.n_features
        variances = covariance.eigenvalues[covariance.support]
        X = draw_triangular(trials.size, self.graph.sizes[rows], variances, trials.rng)
        if covariance.rank < p or not isinstance(covariance.support, slice):
            X, factor = np.zeros((*X.shape[:2], p)), X
            X[..., covariance.support] = factor
        return X if self.is_diagonal(covariance) else covariance.basis.from_eigen(X)

    @cached_property
    def _systems(self) -> dict[int, _System]:
        return {number: self._system(step) for number, step in self.graph.steps.items()}

    @cached_property
    def _n_ridges(self) -> Counter[_Gram]:
        return Counter(system.gram for system in set(self._systems.values()))

    def _system(self, step: Step) -> _System:
        covariances = {self.graph.covariances[part.rows] for part in step.parts}
        columns, n_seen = self._columns(step, covariances)
        ridge, unpenalised = _even_ridge(step.ridge, columns)
        n_rows = sum(self.n_rows(part.rows) for part in step.parts)
        is_wide = n_rows <= columns.size and not unpenalised

        has_full_rank = self._is_continuous and all(each.rank == n_seen for each in covariances)
        certain_rank = min(n_seen, n_rows) if has_full_rank else 0
        needed_rank = len(unpenalised) if ridge else min(n_rows, columns.size)
        gram = _Gram(columns, tuple((part.rows, part.repeats) for part in step.parts), is_wide)
        return _System(
            gram, step.n_samples * ridge, unpenalised, may_be_singular=needed_rank > certain_rank
        )

    def _columns(self, step: Step, covariances: set[Covariance]) -> tuple[Columns, int]:
        """The columns that a fit sees, and the number of coordinates in which its rows may vary."""
        p = self.problem.n_features
        if step.features is not None:
            return RandomColumns(self.graph.widths[step.features], step.features, p), p
        if not isinstance(step.ridge, np.ndarray) and all(each.rank == p for each in covariances):
            return AllColumns(p), p
        check_memory(6 * p, "One trial", "Use fewer features.")
        seen = np.zeros(p, dtype=bool)
        for each in covariances:
            seen |= each.eigenvalues > 0 if self.is_diagonal(each) else True
        scales = seen.astype(float)
        if isinstance(
            step.ridge, np.ndarray
        ):  # rescaled so that every penalised column has a ridge of 1
            scales /= np.sqrt(np.where(step.ridge > 0, step.ridge, 1))
        return scale_columns(scales), int(seen.sum())

    def _side(self, gram: _Gram) -> int:
        return (
            sum(self.n_rows(rows) for rows, _ in gram.parts) if gram.is_wide else gram.columns.size
        )

    def needs(self, number: int) -> dict[Hashable, Cost]:
        system, p = self._systems[number], self.problem.n_features
        gram, columns = system.gram, system.gram.columns
        side, width = float(self._side(gram)), float(columns.size)
        needs: dict[Hashable, Cost] = {}
        for rows, _ in gram.parts:
            n = float(self.n_rows(rows))
            needs["rows", rows] = Cost(5e-5, 6.5e-9 * n * p, 1.5 * n * p)
            mixing = 5e-11 * p if isinstance(columns, RandomColumns) else 2e-9
            needs["design", rows, columns] = (
                Cost(0, 0, 0)
                if isinstance(columns, AllColumns)
                else Cost(1e-5, mixing * n * width, n * width)
            )
        if isinstance(columns, RandomColumns):
            needs["features", columns.features] = Cost(3e-5, 6.5e-9 * width * p, 2 * width * p)
        if gram.head.parts:
            needs[gram.head] = Cost(0, 0, float(self._side(gram.head)) ** 2)
        needs[gram] = Cost(
            1e-5, 2.3e-11 * self.n_rows(gram.parts[-1][0]) * side * width, side * side
        )
        factor = Cost(3e-5, 1e-9 * side * side + 1e-11 * side * side * side, side * side)
        if self._is_spectral(system):
            needs["spectrum", gram] = Cost(3e-5, _MANY_RIDGES * factor.per_trial, side * side)
            factor = Cost(1e-5, 0, side)
        needs[system] = factor
        return needs

    def own_cost(self, number: int) -> Cost:
        gram, p = self._systems[number].gram, float(self.problem.n_features)
        n = sum(self.n_rows(rows) for rows, _ in gram.parts)
        # The memory allows for an SVD of the stacked design, to which any fit may have to fall back.
        stacked = (n + self._side(gram)) * float(gram.columns.size)
        return Cost(3e-5 * (1 + len(gram.parts)), 3e-6 + 1e-9 * n * p, stacked + 4 * p)

    def _is_spectral(self, system: _System) -> bool:
        return (
            self._n_ridges[system.gram] > _MANY_RIDGES
            and len(system.gram.parts) == 1
            and not system.unpenalised
        )

    def fit(self, number: int, trials: Trials) -> FloatArray:
        system, p = self._systems[number], self.problem.n_features
        gram = system.gram
        if self._side(gram) == 0:
            return np.zeros((trials.size, p))
        labels = [
            np.matvec(self._rows(part.rows, trials), trials.teachers(part, p))
            + trials.noise(part, self.n_rows(part.rows))
            for part in self.graph.steps[number].parts
        ]
        solve = trials.once(system, lambda: self._factorise(system, trials))
        return gram.columns.to_coef(solve(np.concatenate(labels, axis=1)), trials)

    def _rows(self, rows: int, trials: Trials) -> FloatArray:
        return trials.once(("rows", rows), lambda: self.draw(rows, trials))

    def _designs(self, gram: _Gram, trials: Trials) -> list[FloatArray]:
        def design(rows: int) -> FloatArray:
            X = self._rows(rows, trials)
            return trials.once(("design", rows, gram.columns), lambda: gram.columns.of(X, trials))

        return [design(rows) for rows, _ in gram.parts]

    def _gram(self, gram: _Gram, trials: Trials) -> FloatArray:
        """Fits often add one set of rows to those of another, so the matrix without the last is kept too."""
        designs = self._designs(gram, trials)

        def extend(matrix: FloatArray | None, index: int) -> FloatArray:
            if gram.is_wide:
                return extend_gram(matrix, designs[:index], designs[index])
            added = designs[index].mT @ designs[index]
            added *= gram.parts[index][1]
            return np.asarray(added if matrix is None else np.add(added, matrix, out=added))

        def build() -> FloatArray:
            last = len(designs) - 1
            return extend(
                trials.once(gram.head, lambda: reduce(extend, range(last), None)) if last else None,
                last,
            )

        return trials.once(gram, build)

    def _factorise(self, system: _System, trials: Trials) -> Solver:
        """The map from stacked labels to the coefficients of the columns."""
        gram, designs = system.gram, self._designs(system.gram, trials)
        sizes = [design.shape[1] for design in designs]
        repeats = np.repeat([float(repeats) for _, repeats in gram.parts], sizes)
        penalties = np.full(gram.columns.size, system.penalty)
        penalties[list(system.unpenalised)] = 0
        added = system.penalty / repeats if gram.is_wide else penalties
        inverse = None
        if self._is_spectral(system) and not system.may_be_singular:
            spectrum = trials.once(
                ("spectrum", gram), lambda: np.linalg.eigh(self._gram(gram, trials))
            )
            inverse = spectral_solver(*spectrum, added[0])
        if inverse is None and not system.may_be_singular:
            inverse = cholesky_solver(self._gram(gram, trials), added)
        if inverse is None:
            return _careful_solver(designs, repeats, penalties)

        bounds = list(pairwise(accumulate(sizes, initial=0)))

        def pull_back(values: FloatArray) -> FloatArray:
            pieces = [values[:, start:stop] for start, stop in bounds]
            return np.asarray(sum(map(np.vecmat, pieces, designs)))

        if gram.is_wide:
            return lambda labels: pull_back(inverse(labels))
        return lambda labels: inverse(pull_back(labels * repeats))


def _even_ridge(ridge: float | FloatArray, columns: Columns) -> tuple[float, tuple[int, ...]]:
    """The one ridge of the rescaled columns, and the positions of those that it leaves out."""
    if not isinstance(ridge, np.ndarray):
        return ridge, ()
    is_free = (ridge[columns.shown] if isinstance(columns, ScaledColumns) else ridge) == 0
    return (0.0, ()) if is_free.all() else (1.0, tuple(np.flatnonzero(is_free).tolist()))


def _careful_solver(
    designs: list[FloatArray], repeats: FloatArray, penalties: FloatArray
) -> Solver:
    """One trial at a time, by SVD where need be. Unequal penalties become extra rows."""
    roots, is_even = np.sqrt(repeats), bool((penalties == penalties[0]).all())
    extra = np.zeros((0, len(penalties))) if is_even else np.diag(np.sqrt(penalties))
    solvers = [
        RidgeSolver(
            np.vstack([np.vstack(pieces) * roots[:, None], extra]), penalties[0] if is_even else 0.0
        )
        for pieces in zip(*designs, strict=True)
    ]

    def solve(labels: FloatArray) -> FloatArray:
        padded = np.pad(labels * roots, [(0, 0), (0, len(extra))])
        return np.array([solver.solve(each) for solver, each in zip(solvers, padded, strict=True)])

    return solve


class DirectFits(TriangularFits):
    """Draws every row from `source`, in the features' own coordinates."""

    name = "direct"

    def __init__(self, problem: Problem, graph: FitGraph, source: RowSource) -> None:
        super().__init__(problem, graph)
        self._source, self._is_continuous = source, source.kind in ("gaussian", "student-t")

    @cached_property
    def basis(self) -> Basis:
        return Axes()

    def n_rows(self, rows: int) -> int:
        return self.graph.sizes[rows]

    def draw(self, rows: int, trials: Trials) -> FloatArray:
        size, covariance = self.graph.sizes[rows], self.graph.covariances[rows]
        return np.array(
            [self._source.draw(size, covariance, trials.rng) for _ in range(trials.size)]
        )
