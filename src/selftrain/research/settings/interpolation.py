"""Which rows a ridgeless fit matches exactly, and which directions it settles by least squares.

As the ridge falls to 0, a fit first settles the directions that some of its rows overdetermine, and
then interpolates the other rows with the directions that are left.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.graph import FitGraph, FittedRows, combine

MAX_NULL_SPACES = 10  # every subset of them is tried, so each one more doubles the time


class Layer(NamedTuple):
    """Some parts of a fit that are solved together."""

    parts: list[FittedRows]
    free: BoolArray  # the unpenalised directions that they see, and that no earlier layer settled
    surplus: int  # their rows, less those directions


@dataclass(frozen=True, eq=False)
class Supports:
    """The directions along which each covariance has variance."""

    graph: FitGraph
    masks: dict[Covariance, BoolArray]
    counts: FloatArray  # each entry of a mask stands for this many directions
    are_exact: bool = True  # if not, a mask may hold more directions than its covariance's rank

    def of(self, parts: Sequence[FittedRows]) -> BoolArray:
        masks = [self.masks[self.graph.covariances[part.rows]] for part in parts]
        return masks[0] if len(masks) == 1 else np.logical_or.reduce(masks)

    def n_rows(self, parts: Sequence[FittedRows]) -> int:
        return sum(self.graph.sizes[part.rows] for part in parts)

    def dimension(self, parts: Sequence[FittedRows], within: BoolArray | bool = True) -> int:
        """How many directions the parts see, among those `within`."""
        count = int(self.counts @ (self.of(parts) & within))
        if self.are_exact:
            return count
        return min(count, max(self.graph.covariances[part.rows].rank for part in parts))

    def group(self, parts: Sequence[FittedRows], free: BoolArray) -> list[list[FittedRows]]:
        """The parts, in groups that see the same `free` directions."""
        groups = defaultdict(list)
        for part in parts:
            groups[(free & self.of([part])).tobytes()].append(part)
        return list(groups.values())

    def layers(self, parts: Sequence[FittedRows], free: BoolArray) -> Iterator[Layer]:
        """Again and again, the smallest set of parts that has the greatest surplus.

        Once no set has a surplus of 0 or more, the last layer takes all that remain.
        """
        while parts:
            groups = self.group(parts, free)
            if len(groups) > MAX_NULL_SPACES:  # the theory refuses these, so a guess will do
                groups = [list(parts)]
            subsets = [
                [part for group in chosen for part in group]
                for size in range(1, len(groups) + 1)
                for chosen in combinations(groups, size)
            ]
            surpluses = [self.n_rows(each) - self.dimension(each, free) for each in subsets]
            surplus = max(surpluses)
            chosen = list(parts) if surplus < 0 else subsets[surpluses.index(surplus)]
            seen = self.of(chosen)
            yield Layer(chosen, free & seen, surplus)
            done = {part.rows for part in chosen}
            parts, free = [part for part in parts if part.rows not in done], free & ~seen

    def rank(self, layers: Sequence[Layer]) -> int:
        """Of the free columns of all the layers' rows."""
        return sum(self.n_rows(layer.parts) - max(layer.surplus, 0) for layer in layers)


class KnownLabels:
    """Remembers the labels that each fit interpolated, and so repeats on those very rows.

    A student on those rows is then seen to be harmless, even where its teacher's risk is infinite.
    """

    def __init__(self) -> None:
        self._given: dict[tuple[int, int], FittedRows] = {}  # by the fit and the rows

    def record(self, number: int, parts: Sequence[FittedRows]) -> None:
        for part in parts:
            self._given[number, part.rows] = self._substitute(part)

    def simplify(self, parts: Sequence[FittedRows]) -> list[FittedRows]:
        """The parts, with each teacher that interpolated their rows replaced by its own labels.

        If all the parts are then just one teacher's predictions, the result says so instead. Such
        labels agree with each other even where they include real ones, which that teacher matched.
        """
        if not self._given:
            return list(parts)
        known = [self._substitute(part) for part in parts]
        alone = [part.teachers for part in known if list(part.teachers.values()) == [1]]
        for teacher in set().union(*alone):
            relabelled = [part._replace(teachers={teacher: 1.0}, noises={}) for part in known]
            is_unchanged = [old == new for old, new in zip(known, relabelled, strict=True)]
            if any(is_unchanged) and known == list(map(self._substitute, relabelled)):
                return relabelled
        return known

    def _substitute(self, part: FittedRows) -> FittedRows:
        teachers, noises = [], [(1.0, part.noises)]
        for teacher, weight in part.teachers.items():
            given = self._given.get((teacher, part.rows))
            teachers.append((weight, given.teachers if given else {teacher: 1.0}))
            noises.append((weight, given.noises if given else {}))
        return part._replace(teachers=combine(*teachers), noises=combine(*noises))
