"""The columns that name rows: known by the format, by their names, or by their values."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selftrain.checks import FloatArray, IntArray
from selftrain.tables.cells import TEXT, Cells, as_codes, as_mask, matches
from selftrain.tables.names import UNNAMED, Header, is_unnamed

_THING = (
    "samples?|specimen|subject|patient|animal|individual|accession|plant|plot|scan|spectrum"
    "|record|row|observation"
)
_ID_NAME = (
    rf"#?({_THING})[ _.-]?(id|name|no|nr|num|number|code|#)?\.?|(.*[ _.-])?(id|name|identifier)"
    r"|id[ _.-][a-z].*|barcode|rownames?|#?iid|<trait>"
)
_JOINED_ID_NAME = r"(?-i:.*[a-z]I[Dd])"  # CowID, but also the descriptor BalabanID
# These also name measurements and categories, so the column's values must look like IDs too.
_POSSIBLE_ID_NAME = (
    r"(.*[ _.-]|lab)?(no|nr|num|number|code|index|idx|serial|obs|order|tag|tube|vial|#)\.?"
    r"|([a-z]|uu|gu)id|line|entry|gen(o|otype)?|variety|cultivar|clone|taxa|compound|molecule"
)
_REMARKS_NAME = "(note|remark|comment|description)s?"
_DATE_NAME = "(.*[ _.-])?(date|datum|datetime|timestamp)"
_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.]\d\d?[-/.]|\.?[- ][A-Za-z]{3,9}[- ])\d{2,4})([ T].*)?"
    r"|\d\d?:\d\d.*"
)
_LEAST_DATE = 20_000  # A spreadsheet's day in 1954. Both 20240131 and Unix times are larger.
_MAX_SUSPECTS = 50  # A table with more such names has them for its features.
_MIN_ROWS = 10  # In fewer rows, any whole numbers are likely to differ.
_N_SCREENED = 200  # rows that rule out most columns before any is read whole


@lru_cache(maxsize=4)
def possible_ids(header: Header) -> list[int]:
    """The columns that may be IDs, going by the header alone."""
    named = header.matching("|".join([_ID_NAME, _JOINED_ID_NAME, _POSSIBLE_ID_NAME, UNNAMED]))
    return sorted({*range(header.n_ids), *named[:_MAX_SUSPECTS]} - header.markers.keys())


def named_ids(header: Header) -> list[int]:
    """The columns that are IDs whatever they hold. pandas and R leave their index unnamed."""
    return [
        column
        for column in possible_ids(header)
        if column < header.n_ids
        or re.fullmatch(_ID_NAME, header.names[column], re.IGNORECASE)
        or (column == 0 and is_unnamed(header.names[0]))
    ]


def find_remarks(cells: Cells) -> dict[int, str]:
    """The columns that are neither IDs nor features, as they hold notes, dates or a pedigree."""
    header, reasons = cells.header, dict[int, str]()
    for column in header.matching(f"{_REMARKS_NAME}|{_DATE_NAME}"):
        is_remark = re.fullmatch(_REMARKS_NAME, header.names[column], re.IGNORECASE)
        if is_remark and column in cells.text_columns:
            reasons[column] = "notes"
        elif not is_remark and cells.ranges[0, column] >= _LEAST_DATE:
            reasons[column] = "dates"
    for column in cells.text_columns.difference(named_ids(header)):
        texts = cells.texts[column].drop_null()[:_N_SCREENED]
        if matches(texts, _DATE).all():
            reasons[column] = "dates"
        elif is_unnamed(header.names[column]) and cells.texts[column].null_count:
            reasons[column] = "notes"
    if header.is_plink:
        reasons |= dict.fromkeys(header.matching("#?FID|PAT|MAT"), "pedigree")
        reasons |= dict.fromkeys(header.matching("PHENOTYPE"), "another trait")
    return reasons


def find_ids(cells: Cells, skipped: Collection[int], y: FloatArray | None) -> dict[int, str]:
    """The columns, other than those `skipped`, that name rows, each with the reason.

    `y` has a label, or NaN, for each row.
    """
    header, names, possible = cells.header, cells.header.names, possible_ids(cells.header)
    ids = {
        at: "the file's index" if at < header.n_ids or is_unnamed(names[at]) else "named as an ID"
        for at in named_ids(header)
    }
    for column in sorted({*possible, *cells.text_columns}.difference(ids, skipped)):
        is_text = column in cells.text_columns
        if not (is_text or cells.is_whole(column)):
            continue
        # A count, such as BalabanID, starts from 0.
        if re.fullmatch(_JOINED_ID_NAME, names[column]) and not cells.ranges[0, column] <= 0:
            ids[column] = "named as an ID"
        elif tells_samples_apart(as_codes(sample_names(cells, column)), y):
            ids[column] = "differs from sample to sample"
    return {at: why for at, why in ids.items() if at not in skipped and cells.is_filled(at).any()}


def tells_samples_apart(codes: IntArray, y: FloatArray | None) -> bool:
    """Whether most rows have a value of their own, or share it only with their replicates."""
    n_alone = (np.bincount(codes[codes >= 0]) == 1).sum()
    return bool(n_alone > max(len(codes) / 2, 1)) or labels_agree(codes, y)


def find_numbered(cells: Cells, columns: Sequence[int], y: FloatArray | None) -> list[int]:
    """Those of `columns` that hold whole numbers which differ from sample to sample.

    If three are so, or all, they are counts, as of photons. Only one in order stands out then.
    """
    if len(cells) < _MIN_ROWS:
        return []
    sample = cells.sample(columns)
    is_whole = ~(np.floor(sample) < sample).any(axis=0) & ~np.isnan(sample).all(axis=0)
    whole = np.setdiff1d(np.compress(is_whole, columns), list(cells.header.durations)).astype(int)
    # Two rows with one value and different labels rule a column out.
    labels = np.arange(len(cells)) if y is None or np.isnan(y).all() else y
    rows = np.flatnonzero(~np.isnan(labels))[:_N_SCREENED]
    values = cells.numbers[np.ix_(rows, whole)]
    order = np.argsort(values, axis=0)
    is_same = np.diff(np.take_along_axis(values, order, axis=0), axis=0) == 0
    screened = whole[~(is_same & (np.diff(labels[rows][order], axis=0) != 0)).any(axis=0)]
    if len(screened) >= max(min(3, len(columns)), 2):
        steps = np.diff(cells.sample(screened.tolist()), axis=0)
        screened = screened[(steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)]
    found = []
    for column in filter(cells.is_whole, screened[:_MAX_SUSPECTS].tolist()):
        codes = as_codes(sample_names(cells, column))
        n_filled = (codes >= 0).sum()
        if len(cells) / 2 < n_filled == codes.max() + 1 or labels_agree(codes, y):
            found.append(column)
    return found


def sample_names(cells: Cells, *columns: int) -> pa.Array:
    """The text of `columns`, joined. If most names are followed by a gap, each holds on in it."""
    parts = [cells.text(column) for column in columns]
    for at, texts in enumerate(parts):
        is_filled = as_mask(texts.is_valid())
        n_followed = (is_filled[:-1] & ~is_filled[1:]).sum()
        if is_filled[0] and n_followed > max(is_filled.sum() / 2, 1):
            parts[at] = pc.fill_null_forward(texts)
    return pc.binary_join_element_wise(*parts, pa.scalar("_", TEXT)) if parts[1:] else parts[0]


def name_rows(cells: Cells, ids: Collection[int], key: Sequence[int] = ()) -> pa.Array:
    """By the `key`, or by the ID that tells most rows apart, text first. Else by row numbers."""

    def merit(column: int) -> tuple[bool, int]:
        return column in cells.text_columns, pc.count_distinct(cells.text(column)).as_py()

    columns = key or ([max(sorted(ids), key=merit)] if len(ids) > 1 else list(ids))
    names = sample_names(cells, *columns) if columns else pa.nulls(len(cells), TEXT)
    return pc.coalesce(names, pa.array(cells.row_numbers).cast(TEXT)) if names.null_count else names


def labels_agree(codes: IntArray, y: FloatArray | None, tolerance: float = 0.0) -> bool:
    """Whether rows with one code have one label, as replicates do, and other codes other labels.

    `tolerance` is the share of the labels' variance that may lie within codes.
    """
    if y is None:
        return False
    is_known = (codes >= 0) & ~np.isnan(y)
    labels, (_, groups) = y[is_known], np.unique(codes[is_known], return_inverse=True)
    sizes = np.bincount(groups)
    if not 3 <= len(sizes) < len(labels) or len(np.unique(labels)) < max(3, len(sizes) / 3):
        return False
    means = np.bincount(groups, labels) / sizes
    within = np.square(labels - means[groups]).sum() / (len(labels) - len(sizes))
    return bool(within <= (tolerance + 1e-20) * labels.var(ddof=1))
