"""Genetic markers. Each is named for the allele that it counts, as in PLINK: rs1_A or rs1_A(/G)."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray

UNKNOWN = "0"  # PLINK's name for an allele that was never seen
_NAME = re.compile(r"(.+)_(?:([^_()]+)\(/([^()]+)\)|([ACGTN]+|[A-Z0-9+*.-]))")
_OTHER_STRAND = {"A": "T", "C": "G", "G": "C", "T": "A"}


class Marker(NamedTuple):
    name: str
    counted: str
    other: str

    @classmethod
    def counting_second(cls, name: str, alleles: Sequence[str]) -> "Marker":
        other, counted, *_ = *alleles, UNKNOWN, UNKNOWN
        return cls(name, counted, other)

    def __str__(self) -> str:
        return f"{self.name}_{self.counted}(/{self.other})"

    @property
    def alleles(self) -> set[str]:
        return {self.counted, self.other} - {UNKNOWN}

    def swapped(self) -> "Marker":
        return Marker(self.name, self.other, self.counted)

    def on_other_strand(self) -> "Marker":
        return Marker(self.name, *(_OTHER_STRAND.get(allele, allele) for allele in self[1:]))


def as_marker(column_name: str) -> Marker | None:
    if match := _NAME.fullmatch(column_name):
        alleles = (match[2] or match[4], match[3] or UNKNOWN)
        return Marker(match[1], *(UNKNOWN if each == "." else each.upper() for each in alleles))
    return None


def counts_commoner_allele(counts: FloatArray) -> BoolArray:
    """For each column. In a tie, the allele of the first homozygous sample is the commoner."""
    excess = np.nansum(counts, axis=0) - (~np.isnan(counts)).sum(axis=0)
    first_homozygous = ((counts < 1) | (counts > 1)).argmax(axis=0)
    is_first = counts[first_homozygous, np.arange(counts.shape[1])] > 1
    are_counts = (np.fmin.reduce(counts) >= 0) & (np.fmax.reduce(counts) <= 2)
    return np.asarray(are_counts & np.where(excess == 0, is_first, excess > 0))


class Alignment(NamedTuple):
    """How a file's markers correspond to those wanted. Each entry names a wanted feature."""

    columns: dict[str, int]
    swapped: list[str]  # the file counts the other allele
    flipped: list[str]  # the file reads the other strand
    unmatched: Collection[str]  # the file has the marker, but its alleles leave the count in doubt


def align(wanted: Mapping[str, Marker], present: Mapping[int, Marker], path: object) -> Alignment:
    """`wanted` has each feature's marker, and `present` each column's."""
    by_name: dict[str, list[int]] = {}
    for column, marker in present.items():
        by_name.setdefault(marker.name, []).append(column)
    columns = {}
    for feature, own in wanted.items():
        found = by_name.get(own.name, [])
        if len(found) > 1:  # as when a marker with three alleles has been split
            found = [column for column in found if present[column].alleles == own.alleles]
        if len(found) == 1:
            columns[feature] = found[0]
    pairs = {feature: (wanted[feature], present[column]) for feature, column in columns.items()}
    _refuse_other_alphabet(pairs.values(), path)
    _refuse_unknown_strand(pairs.values(), path)

    flipped = {
        feature: (own, new.on_other_strand())
        for feature, (own, new) in pairs.items()
        if not _agree(own, new) and _agree(own, new.on_other_strand())
    }
    # A/T and C/G read the same on both strands, so any change of strand rules them out.
    matched = {
        feature: (own, new)
        for feature, (own, new) in (pairs | flipped).items()
        if _agree(own, new) and not (flipped and _is_own_complement(own.alleles | new.alleles))
    }
    return Alignment(
        {feature: columns[feature] for feature in matched},
        [feature for feature, (own, new) in matched.items() if _is_swapped(own, new)],
        list(flipped),
        dict.fromkeys(feature for feature in pairs if feature not in matched),
    )


def _agree(own: Marker, new: Marker) -> bool:
    return own == new or (bool(own.alleles and new.alleles) and len(own.alleles | new.alleles) <= 2)


def _is_own_complement(alleles: set[str]) -> bool:
    return alleles in ({"A", "T"}, {"C", "G"})


def _is_swapped(own: Marker, new: Marker) -> bool:
    """For markers that agree. If each names another allele, those are the marker's two."""
    if shared := own.alleles & new.alleles:
        allele = min(shared)
        return (own.counted == allele) != (new.counted == allele)
    return own != new and (own.counted == UNKNOWN) == (new.counted == UNKNOWN)


def _refuse_unknown_strand(pairs: Collection[tuple[Marker, Marker]], path: object) -> None:
    """A .raw file names one allele. T for A is then the other allele, or the other strand."""
    if any(len(marker.alleles) == 2 for pair in pairs for marker in pair):
        return
    differing = [(own, new) for own, new in pairs if len(own.alleles | new.alleles) == 2]
    doubtful = [pair for pair in differing if _is_own_complement(pair[0].alleles | pair[1].alleles)]
    if 2 * len(doubtful) > len(differing):
        own, new = doubtful[0]
        raise ValueError(
            f"{path} counts {min(new.alleles)} in place of {min(own.alleles)} at {own.name!r}, "
            f"which could be the other allele or the other strand ({len(doubtful):,} such "
            "marker(s)). Give the .bed file, or export both alleles with --recode A include-alt."
        )


def _refuse_other_alphabet(pairs: Collection[tuple[Marker, Marker]], path: object) -> None:
    """Alleles are written as bases, as digits, or as A and B, and no file says how they relate."""

    def alphabet(markers: Iterable[Marker]) -> str:
        alleles = {allele for marker in markers for allele in marker.alleles}
        if alleles & set("CGT"):
            return "bases"
        return "digits" if alleles & set("1234") else "A and B" if "B" in alleles else ""

    fitted, new = alphabet(pair[0] for pair in pairs), alphabet(pair[1] for pair in pairs)
    if fitted and new and fitted != new:
        raise ValueError(
            f"{path} writes its alleles as {new}, but the fitted file wrote them as {fitted}. "
            "Export both in the same way."
        )
