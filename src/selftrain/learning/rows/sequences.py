"""Aligned sequences and lists of mutations, as numbers for how they differ from a parent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.rows.strings import (
    AMINO_ACIDS,
    SEQUENCE_LETTERS,
    read_mutations,
    read_sequence,
)

_NUCLEOTIDES = "ACGTUN-."
_N_LETTERS = 128  # A residue is held as its ASCII code.
_IS_LETTER = np.isin(np.arange(_N_LETTERS), list(SEQUENCE_LETTERS.encode()))
_MIN_ALIGNED = 0.8  # If fewer sequences have one length, the others are no slips of the pen.
# The scale of the totals over all positions. More would say that positions are more alike.
_TOTAL_WEIGHT = 0.5


def _property_table() -> FloatArray:
    """The properties of each residue, by its code. A gap, a stop and X have the mean of each."""
    # Kyte and Doolittle's hydropathy, and Zamyatnin's volume in cubic angstroms.
    hydropathy = [1.8, 2.5, -3.5, -3.5, 2.8, -0.4, -3.2, 4.5, -3.9, 3.8]
    hydropathy += [1.9, -3.5, -1.6, -3.5, -4.5, -0.8, -0.7, 4.2, -0.9, -1.3]
    volume = [88.6, 108.5, 111.1, 138.4, 189.9, 60.1, 153.2, 166.7, 168.6, 166.7]
    volume += [162.9, 114.1, 112.7, 143.8, 173.4, 89.0, 116.1, 140.0, 227.8, 193.6]
    charge = [{"K": 1, "R": 1, "D": -1, "E": -1}.get(residue, 0) for residue in AMINO_ACIDS]
    # These are charged, aromatic, branched at the beta carbon, rigid and flexible.
    classes = ["DEKR", "FHWY", "ITV", "P", "G"]
    memberships = [[residue in members for residue in AMINO_ACIDS] for members in classes]
    values = np.array([hydropathy, volume, charge, *memberships]).T
    # Hydropathy and volume say most about whether one residue can stand in for another.
    weights = np.array([1, 1, 0.7, 0.5, 0.5, 0.5, 0.5, 0.5])
    table = np.zeros((_N_LETTERS, len(weights)))
    table[list(AMINO_ACIDS.encode())] = (values - values.mean(axis=0)) / values.std(axis=0)
    # Properties and identities then have about the same variance at a position.
    return np.asarray(table * weights / np.linalg.norm(weights))


_PROPERTIES = _property_table()


class _Changes(NamedTuple):
    """Every difference of some rows from the parent. All but the last have an entry for each."""

    rows: IntArray
    positions: IntArray
    parents: IntArray
    residues: IntArray
    is_unreadable: BoolArray  # for each row


@dataclass(frozen=True, eq=False)
class Substitutions:
    """The columns that both recipes make of a row's changes, each of which is 0 for the parent.

    A known position has a column for whether it changed, one for each residue seen there, and the
    change in each property. Totals over all positions follow. So a new residue is judged by its
    properties, and a change at a new position by what such changes do elsewhere. No held-out label
    speaks for such a guess, so the last column marks the rows that need one.
    """

    positions: IntArray  # in increasing order
    pairs: IntArray  # ``position * _N_LETTERS + residue``, in increasing order
    is_protein: bool

    @classmethod
    def learn(cls, changes: _Changes) -> Self:
        letters = np.union1d(changes.parents, changes.residues)
        is_protein = not np.isin(letters, list(_NUCLEOTIDES.encode())).all()
        pairs = changes.positions * _N_LETTERS + changes.residues
        return cls(np.unique(changes.positions), np.unique(pairs), is_protein)

    @property
    def width(self) -> int:
        n_places = len(self.positions) + 1
        return len(self.pairs) + n_places * (1 + len(self._properties.T)) + 1

    @property
    def _properties(self) -> FloatArray:
        return _PROPERTIES if self.is_protein else _PROPERTIES[:, :0]

    def encode(self, changes: _Changes) -> FloatArray:
        n_rows, rows = len(changes.is_unreadable), changes.rows
        block = np.zeros((n_rows, self.width))
        columns, is_seen = _find(self.pairs, changes.positions * _N_LETTERS + changes.residues)
        block[rows[is_seen], columns[is_seen]] = 1
        block[rows[~is_seen], -1] = 1

        steps = self._properties[changes.residues] - self._properties[changes.parents]
        effects = np.column_stack([np.ones(len(rows)), steps])
        # This is a view of the block, with an axis for the positions and the totals.
        shape = n_rows, len(self.positions) + 1, effects.shape[1]
        by_position = block[:, len(self.pairs) : -1].reshape(shape, copy=False)
        places, is_seen = _find(self.positions, changes.positions)
        by_position[rows[is_seen], places[is_seen]] = effects[is_seen]
        for index, effect in enumerate(effects.T):
            by_position[:, -1, index] = _TOTAL_WEIGHT * np.bincount(rows, effect, n_rows)

        block[changes.is_unreadable] = np.nan
        return block


@dataclass(frozen=True, eq=False)
class Sequences:
    """The recipe for a column of sequences of one length."""

    parent: str  # the commonest residue at each position
    substitutions: Substitutions

    @classmethod
    def learn(cls, cells: Sequence[str]) -> Self:
        """From the distinct cells of a column, labelled or not."""
        sequences = [sequence for cell in cells if (sequence := read_sequence(cell))]
        lengths = Counter(map(len, sequences))
        length, count = lengths.most_common(1)[0]
        if count < _MIN_ALIGNED * len(sequences):
            raise ValueError(
                f"Its sequences have {min(lengths):,} to {max(lengths):,} letters. Align them, so "
                "that all have one length, with - for each gap."
            )
        letters = _as_codes([each for each in sequences if len(each) == length], length)
        parent = "".join(chr(np.bincount(column).argmax()) for column in letters.T)
        return cls(parent, Substitutions.learn(_compare(cells, parent)))

    @property
    def width(self) -> int:
        return self.substitutions.width

    def encode(self, cells: Sequence[str]) -> FloatArray:
        """A row for each cell, which is all NaN if it has another length or strange letters."""
        return self.substitutions.encode(_compare(cells, self.parent))

    def is_unreadable(self, cells: Sequence[str]) -> BoolArray:
        return _compare(cells, self.parent).is_unreadable


@dataclass(frozen=True, eq=False)
class Mutations:
    """The recipe for a column of lists of mutations, such as ``A23G:K45R``."""

    parent: str  # the residue at each of the positions of `substitutions`
    substitutions: Substitutions

    @classmethod
    def learn(cls, cells: Sequence[str]) -> Self:
        """From the distinct cells of a column, labelled or not."""
        sites = Counter(
            (mutation.position, mutation.parent)
            for cell in cells
            for mutation in read_mutations(cell) or []
        )
        parent = dict(site for site, _ in reversed(sites.most_common()))  # the commonest stays
        substitutions = Substitutions.learn(_list_changes(cells, parent))
        return cls("".join(parent[each] for each in substitutions.positions), substitutions)

    @property
    def width(self) -> int:
        return self.substitutions.width

    def encode(self, cells: Sequence[str]) -> FloatArray:
        """A row for each cell, which is all NaN if it is no list or contradicts the parent."""
        return self.substitutions.encode(self._changes(cells))

    def is_unreadable(self, cells: Sequence[str]) -> BoolArray:
        return self._changes(cells).is_unreadable

    def _changes(self, cells: Sequence[str]) -> _Changes:
        parent = dict(zip(self.substitutions.positions.tolist(), self.parent, strict=True))
        return _list_changes(cells, parent)


def _compare(cells: Sequence[str], parent: str) -> _Changes:
    length, unreadable = len(parent), "?" * len(parent)
    aligned = [each if len(each) == length else unreadable for each in map(str.strip, cells)]
    letters, parents = _as_codes(aligned, length), _as_codes([parent], length)[0]
    is_unreadable = np.asarray(~_IS_LETTER[letters].all(axis=1))
    rows, positions = np.nonzero((letters != parents) & ~is_unreadable[:, None])
    return _Changes(rows, positions, parents[positions], letters[rows, positions], is_unreadable)


def _list_changes(cells: Sequence[str], parent: dict[int, str]) -> _Changes:
    changes, is_unreadable = [], np.zeros(len(cells), dtype=bool)
    for row, cell in enumerate(cells):
        mutations = read_mutations(cell)
        # Another residue in the parent means another numbering, or another protein.
        if (
            mutations is None
            or any(old != parent.get(position, old) for old, position, _ in mutations)
            or len({mutation.position for mutation in mutations}) < len(mutations)
        ):
            is_unreadable[row] = True
            continue
        changes += [(row, at, ord(old), ord(new)) for old, at, new in mutations if old != new]
    rows, positions, parents, residues = np.array(sorted(changes), dtype=np.intp).reshape(-1, 4).T
    return _Changes(rows, positions, parents, residues, is_unreadable)


def _as_codes(sequences: list[str], length: int) -> Any:
    capitals = "".join(sequences).encode("ascii", "replace").upper()
    return np.frombuffer(capitals, dtype=np.uint8).reshape(-1, length)


def _find(known: IntArray, values: IntArray) -> tuple[IntArray, BoolArray]:
    """The place of each value among the `known`, which are in order, and whether it is there."""
    return np.searchsorted(known, values), np.isin(values, known)
