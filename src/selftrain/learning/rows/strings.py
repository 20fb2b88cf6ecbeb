"""Telling a column of molecules, sequences or mutations from one of IDs or categories."""

import re
from collections import Counter
from itertools import pairwise
from statistics import median
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

TextKind = Literal["molecules", "sequences", "mutations"]

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
SEQUENCE_LETTERS = AMINO_ACIDS + "UX*.-"  # with those of RNA, an unknown, a stop and gaps
_THREE_LETTERS = "ALA CYS ASP GLU PHE GLY HIS ILE LYS LEU MET ASN PRO GLN ARG SER THR VAL TRP TYR"
_ONE_LETTER = dict(zip(_THREE_LETTERS.split(), AMINO_ACIDS, strict=True)) | {"TER": "*", "DEL": "-"}

_N_SAMPLED = 300  # Enough cells to measure a share to a few percent, in a few milliseconds.
_MIN_SHARE = 0.8  # A lower share would forgive more bad cells, but let more codes pass by chance.
_MIN_DISTINCT = 8  # Fewer short words can be spelt in amino acids by chance, as EAST and WEST are.
_MIN_LENGTH = 3  # Two letters are a genotype or a country more often than a peptide or a molecule.
_MIN_UNALIGNED_LENGTH = 8  # Words of unequal lengths are sequences only if they are this long.

_ATOM = re.compile(r"\[\d*[A-Za-z*][^\[\]\s]*\]|Cl|Br|[BCNOPSFIbcnops*]")
_RING_BOND = re.compile(r"%\d\d|\d")
_SKELETON = re.compile(r"a[a\d%()=#$:/\\.+<>~-]*")  # a SMILES with "a" in place of each atom
_SEQUENCE = re.compile(rf"[{re.escape(SEQUENCE_LETTERS)}]+")
_RESIDUE = "|".join([*_ONE_LETTER, rf"[{AMINO_ACIDS}U*-]"])
_MUTATION = re.compile(rf"(?:P\.)?({_RESIDUE})([1-9]\d{{0,5}}|0)({_RESIDUE})")
_BETWEEN_MUTATIONS = re.compile(r"[\s:;,/+_|]+")
_WILD_TYPE = re.compile(r"_?WT|WILD[ _-]?TYPE|PARENT|")


class Mutation(NamedTuple):
    """A23G has the parent's residue A, at position 23, replaced by G."""

    parent: str
    position: int
    residue: str


def kind_of_text(column: "pd.Series[Any]") -> TextKind | None:
    """Whether a column holds SMILES, sequences, or lists of mutations such as ``A23G:K45R``.

    It judges by the spelling of a sample of the cells, so it is quick on any number of rows,
    forgives a few bad cells, and does not need RDKit.

    Examples
    --------
    >>> kind_of_text(pd.Series(["CCO", "c1ccccc1", "CC(=O)O"]))
    'molecules'
    >>> kind_of_text(pd.Series(["S001", "S002", "S003"])) is None
    True
    """
    if types.is_numeric_dtype(column):
        return None
    filled = column.dropna()
    if len(filled) > _N_SAMPLED:
        filled = filled.iloc[np.random.default_rng(0).integers(len(filled), size=_N_SAMPLED)]
    cells = list({cell.strip() for cell in filled if isinstance(cell, str)} - {""})
    if not cells:
        return None
    if _are_molecules(cells):
        return "molecules"
    if _are_mutations(cells):
        return "mutations"
    return "sequences" if _are_sequences(cells) else None


def read_sequence(cell: str) -> str | None:
    """The sequence in capitals, or None if it has letters of no protein, DNA or RNA."""
    sequence = cell.strip().upper()
    return sequence if _SEQUENCE.fullmatch(sequence) else None


def read_mutations(cell: str) -> list[Mutation] | None:
    """The mutations that a cell lists, or None if it is no list. The wild type lists none."""
    text = cell.strip().upper()
    if _WILD_TYPE.fullmatch(text):
        return []
    mutations = []
    for word in filter(None, _BETWEEN_MUTATIONS.split(text)):
        if not (match := _MUTATION.fullmatch(word)):
            return None
        parent, position, residue = (_ONE_LETTER.get(part, part) for part in match.groups())
        mutations.append(Mutation(parent, int(position), residue))
    return mutations


def _are_molecules(cells: list[str]) -> bool:
    sizes = [size for cell in cells if (size := _count_atoms(cell))]
    return len(sizes) >= _MIN_SHARE * len(cells) and median(sizes) >= _MIN_LENGTH


def _count_atoms(cell: str) -> int:
    """The atoms of a SMILES, or 0 unless its branches and rings all close."""
    smiles = cell.split()[0]  # A name or an extension may follow a space.
    skeleton, n_atoms = _ATOM.subn("a", smiles)
    if not _SKELETON.fullmatch(skeleton) or skeleton.count("a") != n_atoms:
        return 0
    has_open_ring = any(count % 2 for count in Counter(_RING_BOND.findall(skeleton)).values())
    return 0 if has_open_ring or skeleton.count("(") != skeleton.count(")") else n_atoms


def _are_mutations(cells: list[str]) -> bool:
    lists = [listed for cell in cells if (listed := read_mutations(cell)) is not None]
    mutations = {mutation for listed in lists for mutation in listed}
    if len(lists) < _MIN_SHARE * len(cells) or not mutations:
        return False
    # IDs such as S1A and S2A all start with one letter, and wells such as A1L and C1L have several
    # letters before one number. A protein has many residues, but only one at each position.
    sites = {(mutation.parent, mutation.position) for mutation in mutations}
    n_positions = len({position for _, position in sites})
    if n_positions < _MIN_SHARE * len(sites):
        return False
    if any(len(listed) > 1 for listed in lists):
        return True
    n_parents = len({parent for parent, _ in sites})
    n_residues = len({mutation.residue for mutation in mutations})
    # Where the letter before the number is a batch, it stays the same for a long run of numbers.
    in_order = [parent for parent, _ in sorted(sites, key=lambda site: site[1])]
    n_runs = 1 + sum(left != right for left, right in pairwise(in_order))
    is_varied = n_parents > 2 and n_runs > len(sites) / 2
    return is_varied or n_residues >= _MIN_DISTINCT


def _are_sequences(cells: list[str]) -> bool:
    lengths = [len(sequence) for cell in cells if (sequence := read_sequence(cell))]
    if len(lengths) < max(_MIN_SHARE * len(cells), _MIN_DISTINCT):
        return False
    usual_length, count = Counter(lengths).most_common(1)[0]
    if count >= _MIN_SHARE * len(lengths):
        return usual_length >= _MIN_LENGTH
    return median(lengths) >= _MIN_UNALIGNED_LENGTH
