"""SMILES turned into numbers: counts of Morgan fragments, and a few physical descriptors."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray

_DESCRIPTORS = (
    "logP",
    "molar refractivity",
    "polar surface area",
    "mass",
    "heavy atoms",
    "heteroatoms",
    "hydrogen bond donors",
    "hydrogen bond acceptors",
    "rings",
    "aromatic rings",
    "share of sp3 carbons",
)

# In bonds. Larger fragments are more specific, but few labelled molecules would share them.
_RADIUS = 2
# The commonest fragments have a column each, and the others share some more. Twice as many columns
# predict no better, and half as many are quicker but add 1 to 2% to the error on binding data.
_N_COMMON, _N_SHARED = 1024, 512
# The descriptors' total variance over the fragments'. The raw view then suits physical properties,
# such as solubility, while the views that standardise the columns still suit binding.
_DESCRIPTOR_WEIGHT = 2.5
_MAX_CHARACTERS = 5000  # A longer cell is no small molecule, and RDKit could take minutes over it.
_N_REMEMBERED = 2**14  # molecules, of about 1 kB each, since a fit reads each of them several times
_PROBE = "C[C@H](N)C(=O)Nc1ccc(Cl)cc1[N+](=O)[O-]"


class MissingRDKitError(ImportError, ValueError):
    """It is a ValueError too, because the commands print those without a traceback."""


class _Molecule(NamedTuple):
    fragments: IntArray  # RDKit's number for each
    counts: IntArray
    descriptors: FloatArray


@dataclass(frozen=True, eq=False)
class Molecules:
    """The recipe for a column of SMILES. Every spelling of a molecule gives the same numbers."""

    fragments: IntArray  # those that have a column of their own, in increasing order
    descriptor_scales: FloatArray
    probe: IntArray  # one molecule's fragments, which show whether RDKit still numbers them alike

    @classmethod
    def learn(cls, cells: Sequence[str]) -> Self:
        """From the distinct cells of a column, labelled or not."""
        molecules = [molecule for cell in cells if (molecule := _read(cell))]
        if not molecules:
            raise ValueError(f"RDKit can read none of its SMILES, such as {cells[-1][:60]!r}.")
        found = np.concatenate([molecule.fragments for molecule in molecules])
        counts = np.concatenate([molecule.counts for molecule in molecules])
        fragments, index, frequencies = np.unique(found, return_inverse=True, return_counts=True)
        commonest = np.argsort(-frequencies, kind="stable")[:_N_COMMON]
        # A fragment of one molecule only must share a column, as a new molecule's novelties will.
        commonest = commonest[frequencies[commonest] > 1]

        mean_roots = np.bincount(index, np.sqrt(counts)) / len(molecules)
        fragment_variance = max(counts.sum() / len(molecules) - mean_roots @ mean_roots, 1)
        stds = np.std([molecule.descriptors for molecule in molecules], axis=0)
        wanted_std = np.sqrt(_DESCRIPTOR_WEIGHT * fragment_variance / len(_DESCRIPTORS))
        scales = wanted_std / np.where(stds > 1e-9, stds, np.inf)
        return cls(np.sort(fragments[commonest]), scales, _probe())

    @property
    def width(self) -> int:
        """The last column stays 0. Most molecules have a new fragment, so none is marked for it."""
        return len(self.fragments) + _N_SHARED + len(_DESCRIPTORS) + 1

    def encode(self, cells: Sequence[str]) -> FloatArray:
        """A row for each cell, which is all NaN if RDKit cannot read it."""
        if not np.array_equal(self.probe, _probe()):
            raise ValueError(
                "This version of RDKit numbers fragments differently from the one that the model "
                "was fitted with. Fit the model again, or install that version."
            )
        read = {row: molecule for row, cell in enumerate(cells) if (molecule := _read(cell))}
        block = np.full((len(cells), self.width), np.nan)
        if not read:
            return block
        molecules = read.values()
        rows = np.repeat(list(read), [len(molecule.fragments) for molecule in molecules])
        columns, signs = self._place(np.concatenate([each.fragments for each in molecules]))
        # The root keeps a long chain, which repeats one fragment, from outweighing all else.
        roots = np.sqrt(np.concatenate([each.counts for each in molecules]))
        block[list(read)] = 0
        np.add.at(block, (rows, columns), signs * roots)
        descriptors = np.array([each.descriptors for each in molecules])
        block[list(read), -1 - len(_DESCRIPTORS) : -1] = descriptors * self.descriptor_scales
        return block

    def is_unreadable(self, cells: Sequence[str]) -> BoolArray:
        return np.array([_read(cell) is None for cell in cells], dtype=bool)

    def _place(self, fragments: IntArray) -> tuple[IntArray, IntArray]:
        """Each fragment's column and sign. Those that share a column then cancel on average."""
        own = np.searchsorted(self.fragments, fragments)
        is_common = np.append(self.fragments, -1)[own] == fragments
        quotients, shared = np.divmod(fragments, _N_SHARED)
        columns = np.where(is_common, own, len(self.fragments) + shared)
        return columns, np.where(is_common | (quotients % 2 == 0), 1, -1)


@dataclass(frozen=True, eq=False)
class MoleculeSketch:
    """Rough counts of fragments, for sifting a large library. They take about a sixth as long.

    The molecule is taken as it is written, with no check of its chemistry and no descriptors.
    """

    width = 1024

    def encode(self, cells: Sequence[str]) -> FloatArray:
        generator = _morgan_generator(self.width)
        from rdkit import Chem, rdBase

        counts = np.zeros((len(cells), self.width))
        with rdBase.BlockLogs():
            for row, cell in enumerate(cells):
                text = cell.strip() if len(cell) <= _MAX_CHARACTERS and cell.isascii() else ""
                if molecule := Chem.MolFromSmiles(text, sanitize=False):
                    # What is no molecule keeps its zeros. The real recipe will turn it down.
                    with suppress(ValueError, RuntimeError):
                        molecule.UpdatePropertyCache(strict=False)
                        Chem.FastFindRings(molecule)
                        counts[row] = generator.GetCountFingerprintAsNumPy(molecule)
        return np.sqrt(counts, out=counts)


def _probe() -> IntArray:
    molecule = _read(_PROBE)
    assert molecule is not None
    return molecule.fragments


@lru_cache(_N_REMEMBERED)
def _read(smiles: str) -> _Molecule | None:
    generator = _morgan_generator()
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdMolDescriptors as descriptors

    # RDKit would skip letters outside ASCII at either end, and read what is left.
    if len(smiles) > _MAX_CHARACTERS or not smiles.strip().isascii():
        return None
    options: Any = Chem.SmilesParserParams()
    options.parseName = False  # Otherwise a stray space would quietly cut the molecule short.
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles.strip(), options)
    if molecule is None or not molecule.GetNumAtoms():
        return None
    counts = generator.GetSparseCountFingerprint(molecule).GetNonzeroElements()
    values = [
        *descriptors.CalcCrippenDescriptors(molecule),
        descriptors.CalcTPSA(molecule),
        descriptors.CalcExactMolWt(molecule),
        molecule.GetNumHeavyAtoms(),
        descriptors.CalcNumHeteroatoms(molecule),
        descriptors.CalcNumHBD(molecule),
        descriptors.CalcNumLipinskiHBA(molecule),
        descriptors.CalcNumRings(molecule),
        descriptors.CalcNumAromaticRings(molecule),
        descriptors.CalcFractionCSP3(molecule),
    ]
    # Sums over atoms differ in their last digits with the order of the atoms, and so by spelling.
    return _Molecule(
        np.fromiter(counts, dtype=np.int64),
        np.fromiter(counts.values(), dtype=np.int64),
        np.array(values).round(6),
    )


@cache
def _morgan_generator(width: int = 2048) -> Any:
    """`width` applies to folded counts only."""
    try:
        from rdkit.Chem import rdFingerprintGenerator
    except ImportError as error:
        raise MissingRDKitError(
            'Molecules need RDKit. In the checkout, run: pip install ".[molecules]"'
        ) from error
    return rdFingerprintGenerator.GetMorganGenerator(radius=_RADIUS, fpSize=width)
