"""A block: many like columns that are most of a table, such as wavelengths or markers."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow.compute as pc

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.rows.spectrum import MIN_BAND, find_band
from selftrain.tables.cells import Cells, matches

MIN_BLOCK = MIN_BAND
_MIN_WAVELENGTHS = 5  # An instrument with filters has as few as six.
# Beside more columns than this, a block of bits is only one kind of descriptor among many.
_MAX_BESIDE = 100
_WAVELENGTH_STEM = re.compile(r"x?(wl|wn|wave\w*|abs|spc|nir|mir|nm)?(nm|cm)?")


class Block(NamedTuple):
    kind: Literal["spectrum", "few wavelengths", "markers", "numbered columns"]
    columns: list[int]

    @property
    def is_spectrum(self) -> bool:
        return self.kind in ("spectrum", "few wavelengths")


def find_block(cells: Cells, columns: Sequence[int]) -> Block | None:
    """Among `columns`. Neither their order nor their gaps matter."""
    header, candidates = cells.header, np.array(columns, dtype=int)
    markers = [column for column in columns if column in header.markers]
    if markers and 2 * len(markers) >= len(columns):
        return Block("markers", markers)
    # A name's stem is its letters, so 900.5 nm and 1100 nm have one stem.
    names = pc.utf8_lower(header.arrow_names.take(candidates))
    has_digit = matches(names, r"(?s).*\d.*")
    stems = pc.replace_substring_regex(names, r"(\de[-+]|\PL)+", "").dictionary_encode()
    families = np.where(has_digit, stems.indices.to_numpy(), len(stems.dictionary))
    sizes = np.bincount(families, has_digit, len(stems.dictionary) + 1)
    is_numbered, is_count = sizes[families] >= MIN_BLOCK, _hold_allele_counts(cells, candidates)

    is_wavelength = np.zeros(len(columns), dtype=bool)
    for family in np.flatnonzero(sizes >= _MIN_WAVELENGTHS).tolist():
        members = families == family
        is_named = _WAVELENGTH_STEM.fullmatch(stems.dictionary[family].as_py())
        if is_named and not is_count[members].all():
            is_wavelength[members] = _are_wavelengths(_numbers(cells, candidates[members]))

    def form_a_curve(are_chosen: BoolArray) -> bool:
        """Each family is put in the order of its numbers, wherever its columns stand."""
        chosen, ranks = candidates[are_chosen], pc.rank(names.filter(are_chosen)).to_numpy()
        in_order = chosen[np.lexsort((ranks, _numbers(cells, chosen), families[are_chosen]))]
        return find_band(cells.sample(in_order.tolist())) != (0, 0)

    if 2 * is_wavelength.sum() > len(columns):
        if form_a_curve(is_numbered & ~is_wavelength):  # It is a second instrument's spectrum.
            is_wavelength |= is_numbered
        spectrum = candidates[is_wavelength].tolist()
        return Block("spectrum" if len(spectrum) >= MIN_BLOCK else "few wavelengths", spectrum)

    if 2 * is_numbered.sum() > len(columns):
        if not is_numbered.all() and form_a_curve(is_numbered):
            return Block("spectrum", candidates[is_numbered].tolist())
        # A marker with an odd name belongs to the block, but a column such as sex does not.
        is_member = is_numbered | (is_count & has_digit & is_count[is_numbered].any())
    else:
        is_member = is_count
    n_members, n_beside = is_member.sum(), (~is_member).sum()
    is_most = n_beside < min(n_members, max(MIN_BLOCK, min(len(columns) / 10, _MAX_BESIDE)))
    if n_members < MIN_BLOCK or not is_most:
        return None
    members = candidates[is_member].tolist()
    return Block("markers" if is_count[is_member].all() else "numbered columns", members)


def _hold_allele_counts(cells: Cells, columns: np.ndarray) -> BoolArray:
    """Or the bits of a fingerprint. A few calls may have been filled in with a mean."""
    low, high = cells.ranges[:, columns]
    is_count = (low >= -1) & (high <= 2) & (low == np.round(low))
    sample = cells.sample(columns[is_count].tolist())
    is_count[is_count] = (np.floor(sample) < sample).mean(axis=0) < 0.3
    return np.asarray(is_count)


def _numbers(cells: Cells, columns: np.ndarray) -> FloatArray:
    """The first number in each column's name."""
    names = cells.header.arrow_names.take(columns)
    digits = pc.extract_regex(names, r"(?P<number>[0-9]+(?:[.,][0-9]+)?)").field(0)
    return np.asarray(pc.replace_substring(digits, ",", ".").cast("float64"))


def _are_wavelengths(numbers: FloatArray) -> bool:
    """Columns that are counted from 0 or 1 are not, and nor is a short run of years."""
    if len(numbers) >= MIN_BLOCK:
        return numbers.min() not in (0, 1)
    return bool(numbers.min() >= 100 and not ((numbers > 1900) & (numbers < 2100)).all())
