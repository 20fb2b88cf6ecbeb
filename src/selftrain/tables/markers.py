"""Genetic markers as features. Each is named for the allele that it counts, as PLINK does: rs1_A, or rs1_A(/G)."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

UNKNOWN = "0"  # PLINK's name for an allele that was never seen
_NAME = re.compile(r"(.+)_(?:([^_()]+)\(/([^()]+)\)|([ACGTN]+|[A-Z0-9+*.-]))")
_OTHER_STRAND = {"A": "T", "C": "G", "G": "C", "T": "A"}


class Marker(NamedTuple):
    name: str
    counted: str
    other: str

    def __str__(self) -> str:
        return f"{self.name}_{self.counted}(/{self.other})"

    @property
    def alleles(self) -> set[str]:
        return {self.counted, self.other} - {UNKNOWN}

    def swapped(self) -> "Marker":
        return Marker(self.name, self.other, self.counted)

    def on_other_strand(self) -> "Marker":
        return Marker(
            self.name, *(_OTHER_STRAND.get(allele, allele) for allele in (self.counted, self.other))
        )


def as_marker(column_name: str) -> Marker | None:
    if match := _NAME.fullmatch(column_name):
        alleles = (match[2] or match[4], match[3] or UNKNOWN)
        return Marker(
            match[1], *(UNKNOWN if allele == "." else allele.upper() for allele in alleles)
        )
    return None


def count_rarer_alleles(X: pd.DataFrame, markers: Collection[str]) -> pd.DataFrame:
    """Recode and rename those `markers` that count the commoner allele.

    Each format has its own habit, and the model is not symmetric, so this makes it the same from all of them.
    """
    numbers = X.select_dtypes("number")
    counts = numbers.to_numpy(
        copy=True
    )  # recoding within the frame would split it into a block for each column
    excess = np.nansum(counts - 1, axis=0)
    first_homozygous = counts[
        ((counts < 1) | (counts > 1)).argmax(axis=0), np.arange(counts.shape[1])
    ]
    is_commoner = np.where(excess == 0, first_homozygous > 1, excess > 0) & numbers.columns.isin(
        markers
    )
    is_commoner &= (np.fmin.reduce(counts) >= 0) & (
        np.fmax.reduce(counts) <= 2
    )  # or it is no marker after all
    np.subtract(2, counts, out=counts, where=is_commoner)
    recoded = pd.DataFrame(counts, X.index, numbers.columns, copy=False)
    names = {
        name: str(marker.swapped())
        for name in numbers.columns[is_commoner]
        if (marker := as_marker(name))
    }
    return pd.concat([recoded, X.select_dtypes(exclude="number")], axis=1)[X.columns].rename(
        columns=names
    )


class Alignment(NamedTuple):
    """How a file's markers correspond to those wanted. Each entry is the name of a wanted feature."""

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
    _refuse_unknown_strand(pairs.values(), path)

    flipped = {
        feature: (own, new.on_other_strand())
        for feature, (own, new) in pairs.items()
        if not _agree(own, new) and _agree(own, new.on_other_strand())
    }
    # A/T and C/G read the same on both strands, so they can be trusted only if no other marker has changed strand.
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
    """For markers that agree. Where each names one allele and the two differ, those are the marker's two."""
    if shared := own.alleles & new.alleles:
        allele = min(shared)
        return (own.counted == allele) != (new.counted == allele)
    return own != new and (own.counted == UNKNOWN) == (new.counted == UNKNOWN)


def _refuse_unknown_strand(pairs: Collection[tuple[Marker, Marker]], path: object) -> None:
    """A .raw file names one allele. T in place of A is then either the other allele or the other strand."""
    if any(len(marker.alleles) == 2 for pair in pairs for marker in pair):
        return
    differing = [(own, new) for own, new in pairs if len(own.alleles | new.alleles) == 2]
    doubtful = [
        (own, new) for own, new in differing if _is_own_complement(own.alleles | new.alleles)
    ]
    if 2 * len(doubtful) > len(differing):
        own, new = doubtful[0]
        raise ValueError(
            f"{path} counts {min(new.alleles)} in place of {min(own.alleles)} at {own.name!r}, which could be the "
            f"other allele or the other strand ({len(doubtful):,} such marker(s)). Give the .bed file, or export both "
            "alleles with --recode A include-alt in PLINK."
        )
