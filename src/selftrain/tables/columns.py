"""Telling IDs, remarks and other lab values from features."""

import re
from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from selftrain.checks import FloatArray
from selftrain.learning.rows.spectrum import find_band
from selftrain.tables.cells import Cells
from selftrain.tables.names import Header, is_unnamed
from selftrain.tables.numbers import DECORATED, MISSING, as_number
from selftrain.tables.ragged import REMARKS_HEADER

PEDIGREE = "pedigree"
LINE_HEADER = re.compile(r"line|entry|geno(type)?|variety|cultivar|clone|taxa", re.IGNORECASE)
_THING = "samples?|specimen|subject|patient|animal|individual|accession|plant|plot|scan|spectrum|record|row|observation"
_ID_HEADER = re.compile(
    rf"#?({_THING})[ _.-]?(id|name|no|nr|num|number|code|#)?\.?|(.*[ _.-])?(id|name|identifier)|id[ _.-].*"
    r"|barcode|rownames?|#?iid",
    re.IGNORECASE,
)
_JOINED_ID_HEADER = re.compile(r".*[a-z]I[Dd]")  # CowID, but also the descriptor BalabanID
# These also name measurements, such as NO or a refractive index, so their values must be distinct as well.
_POSSIBLE_ID_HEADER = re.compile(
    r"(.*[ _.-]|lab)?(no|nr|num|number|code|index|idx|serial|obs|order|tag|tube|vial|[cgs]id|#)\.?|([a-z]|uu|gu)id"
    rf"|{LINE_HEADER.pattern}|compound|molecule",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.]\d\d?[-/.]|\.?[- ][A-Za-z]{3,9}[- ])\d{2,4})([ T].*)?|\d\d?:\d\d.*"
)
_DATE_HEADER = re.compile(r"(.*[ _.-])?(date|datum|datetime|timestamp)", re.IGNORECASE)
_LEAST_DATE = (
    20_000  # a spreadsheet's day in 1954; 20240131 and seconds since 1970 are larger still
)
_NUMBERED = re.compile(r"(.*?)(-?\d+(?:[.,]\d+)?(?:e[-+]\d+)?)(\D*|\W*cm\W+1\W*)", re.IGNORECASE)
_WAVELENGTH_PREFIX = re.compile(r"(x|nm|wl|wn|wave\w*|abs|spc|nir|mir)?[ _.]?", re.IGNORECASE)
_WAVELENGTH_SUFFIX = re.compile(r"[\W_]*(nm|cm\W+1)?\W*", re.IGNORECASE)
_MAX_SUSPECTS = 50  # of each kind; a table with more is one of letters


def possible_ids(header: Header, n_declared: int) -> list[int]:
    """The columns that may be IDs, going by the header alone."""
    patterns = (_ID_HEADER, _JOINED_ID_HEADER, _POSSIBLE_ID_HEADER)
    either = re.compile("|".join(pattern.pattern for pattern in patterns), re.IGNORECASE)
    named = [
        column
        for column, name in enumerate(header.names)
        if either.fullmatch(name) or is_unnamed(name)
    ]
    return sorted({*range(max(n_declared, 1)), *named[:_MAX_SUSPECTS]} - header.markers.keys())


def find_ids(
    cells: Cells, n_declared: int, taken: Collection[int], y: FloatArray | None = None
) -> dict[int, str]:
    """The columns, other than those `taken`, that name rows, each with the reason. `y` has each row's first label."""
    header = cells.header
    suspects = {*cells.verbatim, *sorted(cells.text_columns)[:_MAX_SUSPECTS]}.difference(taken)
    reasons = {
        column: "ID" if column < n_declared else _why_an_id(cells, column, y)
        for column in sorted(suspects)
    }
    if (
        header.is_plink
        and (family := header.find("FID" if header.has("FID") else "#FID")) in suspects
    ):
        reasons[family] = PEDIGREE
    ids = {column: reason for column, reason in reasons.items() if reason}
    if (
        0 in suspects
        and 0 not in ids
        and (reason := _why_numbers_are_ids(cells, y, has_other_id=bool(ids)))
    ):
        ids = {0: reason} | ids
    return ids


def _why_an_id(cells: Cells, column: int, y: FloatArray | None) -> str | None:
    name, texts = cells.header.names[column], sample_names(cells, column)
    filled = [text for text in texts if text]
    if not filled or REMARKS_HEADER.fullmatch(name):
        return None
    if column == 0 and is_unnamed(name):
        return "unnamed index"
    distinct = set(filled)
    is_text = column in cells.text_columns and (column == 0 or not is_measured(distinct))
    is_whole = are_whole(cells, column)
    # Lines 4226 and 4722 beside B73. One or two words could be stand-ins for a number.
    is_text = is_text or (column == 0 and is_whole and cells.words_in([0])["text"].nunique() > 2)
    if _ID_HEADER.fullmatch(name) and (is_whole or is_text or column == 0):
        return "ID"
    is_possible = _POSSIBLE_ID_HEADER.fullmatch(name) or (name and is_unnamed(name))
    if _JOINED_ID_HEADER.fullmatch(name):
        numbers = cells.numbers[:, column]
        is_small_count = np.fmin.reduce(numbers) <= 0 or len(distinct) < 10
        if is_text or (
            is_whole and (column == 0 or not is_small_count or np.fmin.reduce(numbers) >= 100)
        ):
            return "ID"
        is_possible = True
    names_replicates = len(distinct) < len(filled) and labels_agree(texts, y)
    if is_possible and is_whole and (len(distinct) == len(texts) or names_replicates):
        return "ID"
    if is_text and (len(distinct) > max(0.9 * len(texts), 1) or names_replicates):
        return "sample names"
    return (
        "sample names" if is_text and column == 0 and len(distinct) >= min(10, len(texts)) else None
    )


def _why_numbers_are_ids(cells: Cells, y: FloatArray | None, *, has_other_id: bool) -> str | None:
    """For a first column of whole numbers whose name says nothing."""
    if len(cells) < 10 or not are_whole(cells, 0):
        return None
    names = sample_names(cells, 0)
    if np.isnan(numbers := pd.Series(cells.numbers[:, 0]).ffill().to_numpy()).any() or not all(
        names
    ):
        return None
    steps, n_distinct = np.diff(numbers), len(set(numbers))
    if (steps == 1).all():
        return "row counter"
    if has_other_id or _is_among_counts(cells):
        return None
    if n_distinct < len(numbers):
        return (
            "ID"
            if labels_agree(names, y) and (numbers.min() >= 100 or np.ptp(numbers) < n_distinct)
            else None
        )
    is_serial = np.ptp(numbers) < 2 * n_distinct or (numbers.min() >= 1000 and (steps > 0).all())
    # Beside a spectrum it would be no feature anyway.
    return (
        "ID"
        if is_serial or 0 in find_values_beside_spectrum(cells, range(cells.numbers.shape[1]))
        else None
    )


def describe_doubtful_ids(
    cells: Cells, ids: Collection[int], reasons: Mapping[int, str]
) -> list[str]:
    """Whole numbers that differ in every row may be IDs or measurements, so the user is told which they became."""
    names, notes = cells.header.names, []
    for column in sorted({*ids, *range(min(len(names), 4))}):
        name, numbers = names[column], cells.numbers[:, column]
        is_named_id = (
            is_unnamed(name) or _ID_HEADER.fullmatch(name) or _JOINED_ID_HEADER.fullmatch(name)
        )
        if (
            is_named_id
            or not are_whole(cells, column)
            or not 10 <= len(cells) == pd.Series(numbers).nunique()
        ):
            continue
        if column in ids and reasons.get(column) in ("ID", "row counter"):
            notes.append(
                f"{name!r} was taken for an ID. If it is a measurement, name it with --covariates."
            )
        elif column not in reasons and not _is_among_counts(cells):
            notes.append(
                f"{name!r} is a feature, though it may be an ID. If it is, name it with --id or --drop."
            )
    return notes


def _is_among_counts(cells: Cells) -> bool:
    """Whether most of the columns after the first hold large whole numbers, as a detector's counts do."""
    neighbours = range(1, min(cells.numbers.shape[1], 20))
    n_alike = sum(
        are_whole(cells, column) and np.fmax.reduce(cells.numbers[:, column]) >= 100
        for column in neighbours
    )
    return n_alike > len(neighbours) / 2


def is_related(values: FloatArray, y: FloatArray) -> bool:
    """Whether the correlation with the labels is over 2.5 standard errors."""
    if min(len(set(each[~np.isnan(values + y)])) for each in (values, y)) < 2:
        return False
    known = ~np.isnan(values + y)
    return bool(abs(np.corrcoef(values[known], y[known])[0, 1]) * np.sqrt(known.sum()) > 2.5)


def are_whole(cells: Cells, column: int) -> bool:
    numbers = cells.numbers[:, column]
    return (
        column not in cells.text_columns
        and not (np.abs(numbers - np.round(np.nan_to_num(numbers))) > 0).any()
    )


def is_measured(texts: Collection[str]) -> bool:
    """Whether most of these words are numbers with the same unit, such as 1.5 mg."""
    units = [re.sub(r"[-+\d.,\s]", "", text) for text in texts if DECORATED.fullmatch(text)]
    return 2 * len(units) > len(texts) and len(set(units)) <= 2


def sample_names(cells: Cells, column: int) -> list[str]:
    """A column's text, with gaps empty. Where most names are followed by a gap, each holds until the next."""
    texts = ["" if text.lower() in MISSING else text for text in cells.text(column)]
    n_followed = sum(bool(text) and not following for text, following in pairwise(texts))
    if texts[0] and n_followed > max(sum(map(bool, texts)) / 2, 1):
        for row in range(1, len(texts)):
            texts[row] = texts[row] or texts[row - 1]
    return texts


def name_rows(cells: Cells, ids: Collection[int]) -> list[str]:
    """By the ID column that tells most rows apart, and by text if any is. Failing that, by their numbers."""
    columns = {column: sample_names(cells, column) for column in sorted(ids)}
    best = max(
        columns,
        key=lambda column: (column in cells.text_columns, len(set(columns[column]))),
        default=None,
    )
    texts = [""] * len(cells) if best is None else columns[best]
    return [text or str(number) for text, number in zip(texts, cells.row_numbers, strict=True)]


def labels_agree(names: list[str], y: FloatArray | None, tolerance: float = 0.0) -> bool:
    """Whether rows with one name have one label, as replicates do, and other names have other labels.

    `tolerance` is the share of the labels' variance that may lie within names.
    """
    if y is None:
        return False
    labels = pd.Series(y, index=names).dropna()
    labels = labels[labels.index != ""]
    by_name = labels.groupby(level=0)
    if not 3 <= by_name.ngroups < len(labels) or labels.nunique() < max(3, by_name.ngroups / 3):
        return False
    within = np.square(labels - by_name.transform("mean")).sum() / (len(labels) - by_name.ngroups)
    return bool(within <= (tolerance + 1e-20) * labels.var())


def find_non_features(cells: Cells) -> dict[int, str]:
    """The columns that hold remarks, dates or a pedigree."""
    header, reasons = cells.header, {}
    for column in cells.text_columns:
        name, texts = header.names[column], [text for text in cells.values(column) if text]
        distinct = set(texts)
        if REMARKS_HEADER.fullmatch(name) or is_unnamed(name):
            reasons[column] = "notes"
        elif all(map(_DATE.fullmatch, distinct)):
            reasons[column] = "dates"
        elif len(distinct) > max(len(texts) / 2, 5) and not is_measured(distinct):
            reasons[column] = "free text"
    for column, name in enumerate(header.names):
        if _DATE_HEADER.fullmatch(name) and np.fmin.reduce(cells.numbers[:, column]) >= _LEAST_DATE:
            reasons[column] = "dates"
    if header.is_plink:
        roles = {"PAT": PEDIGREE, "MAT": PEDIGREE, "PHENOTYPE": "lab value"}
        reasons |= {
            column: role for name, role in roles.items() for column in header.find_all([name])
        }
    return reasons


def find_values_beside_spectrum(cells: Cells, columns: Collection[int]) -> list[int]:
    """If most of `columns` are spectra: those before and after them, apart from categories and two-valued ones."""
    names = cells.header.names
    families: dict[tuple[str, str], dict[int, str]] = {}
    for column in sorted(columns):
        if match := _NUMBERED.fullmatch(names[column]):
            families.setdefault((match[1], match[3]), {})[column] = match[2]
    if len(columns) in map(len, families.values()):
        return []  # nothing is beside it
    spectral = [
        column
        for affixes, each in families.items()
        if _is_spectrum(cells, *affixes, each)
        for column in each
    ]
    first, last = min(spectral, default=0), max(spectral, default=0)
    others = [
        column for column in columns if not (first <= column <= last or is_unnamed(names[column]))
    ]
    if len(spectral) < max(len(others), 1):
        return []
    return [
        column
        for column in others
        if column not in cells.text_columns and pd.Series(cells.numbers[:, column]).nunique() > 2
    ]


def find_values_beside_markers(cells: Cells, columns: Collection[int]) -> list[int]:
    """If nearly all of `columns` are allele counts: those with fractions. Fingerprints look the same."""
    numbers = cells.numbers[:30]
    n_other = (~np.isnan(numbers) & ~np.isin(numbers, (-1, 0, 1, 2))).sum(axis=0)
    others = [column for column in sorted(columns) if n_other[column]]
    return (
        [column for column in others if not are_whole(cells, column)]
        if 20 * len(others) < len(columns)
        else []
    )


def _is_spectrum(cells: Cells, prefix: str, suffix: str, numbered: dict[int, str]) -> bool:
    """Columns whose names differ only in a number are named by wavelengths, or form a smooth curve."""
    values = cells.numbers[:200, list(numbered)]
    if len(numbered) < 5 or not ((values % 1 > 0) | (values > 100)).any():
        return False  # too few, or fingerprints or markers
    has_unit = _WAVELENGTH_PREFIX.fullmatch(prefix) and _WAVELENGTH_SUFFIX.fullmatch(suffix)
    are_wavelengths = has_unit and min(map(as_number, numbered.values())) not in (0, 1)
    return bool(are_wavelengths) or find_band(values) != (0, 0)
