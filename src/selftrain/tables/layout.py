"""Finding the header and the samples among a file's first rows."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray
from selftrain.tables.formats.grid import Row
from selftrain.tables.names import fold
from selftrain.tables.numbers import DECORATED, GAPS, as_number, as_text

TRANSPOSE_ADVICE = "If each column is a sample, add --transpose."
_LOOK = 100  # So many columns are enough to judge a layout by.
_LOOK_DOWN = 20  # So many rows are enough to tell a sample from a row of units.
_NOT_FEATURES = ("meta", "ignore")
_ROLES = {"class", "weight", *_NOT_FEATURES}  # as Orange writes them under the header


class Layout(NamedTuple):
    names: list[str]
    header_row: int  # its number
    body: list[Row]  # the first samples
    row_length: int
    skipped: Sequence[int] = ()  # the numbers of the rows of units, types or roles
    marked: Mapping[int, str] = MappingProxyType({})  # the columns that a row of roles excludes


def find_layout(path: Path, head: Sequence[Row], expected: Collection[str]) -> Layout:
    """For a table with a row for each sample. The `expected` names mark out its header."""
    at = find_header(head, expected)
    _refuse_samples_in_columns(path, head, at, expected)
    layout = _layout_below(path, head, at)
    names, body = layout.names, layout.body
    if not holds(head[at].cells, expected):
        _refuse_numbers_for_names(path, head[at], body)
    n_remarks = _count_remark_rows(path, names, body)
    _refuse_second_axis(path, len(names), body[n_remarks:])
    marked = {
        column: f"marked {role}"
        for row in [*head[max(at - 1, 0) : at], *body[:n_remarks]]
        for column, cell in enumerate(row.cells[: len(names)])
        if (role := as_text(cell).lower()) in _NOT_FEATURES
    }
    skipped = [row.number for row in body[:n_remarks]]
    return layout._replace(body=body[n_remarks:], skipped=skipped, marked=marked)


def find_turned_layout(path: Path, head: Sequence[Row]) -> Layout:
    """For a table with a column for each sample, whose IDs may repeat."""
    full = _full_rows(_filled(head))
    return _layout_below(path, head, _below_titles(head, full))


def _layout_below(path: Path, head: Sequence[Row], at: int) -> Layout:
    header = head[at]
    body = [row for row in head[at + 1 :] if row.cells != header.cells]
    if not body:
        raise ValueError(f"{path} has a header, but no rows below it.")
    names = list(map(as_text, header.cells))
    ((length, _),) = Counter(len(row.cells) for row in body).most_common(1)
    ends_in_values = any(as_text(row.cells[-1]) for row in body)
    if names[0] == "#" and length == len(names) - 1:  # This is how numpy.savetxt writes it.
        del names[0]
    elif ends_in_values and length == len(names) + 1:
        names.insert(0, "")  # R writes no cell above its row names.
    names[0] = names[0].removeprefix("# ")
    while len(names) > length and not names[-1]:
        names.pop()
    return Layout(names, header.number, body, max(length, len(names)))


def holds(cells: Sequence[Any], names: Collection[str]) -> bool:
    """Whether any of `names` is among `cells`. Only those at the ends may be spelt otherwise."""
    if not names or not set(names).isdisjoint(cells):
        return bool(names)
    ends = {as_text(cell) for cell in [*cells[: 2 * _LOOK], *cells[-_LOOK:]]}
    return not set(map(fold, names)).isdisjoint(map(fold, ends))


def _filled(head: Sequence[Row]) -> list[list[str]]:
    return [[text for text in map(as_text, row.cells[: 2 * _LOOK]) if text] for row in head]


def _typical_length(filled: list[list[str]]) -> int:
    return sorted(map(len, filled))[len(filled) * 3 // 4]


def _full_rows(filled: list[list[str]]) -> list[int]:
    typical = _typical_length(filled)
    least = max(min(typical - 1, 0.9 * typical), min(typical, 2))
    return [at for at, texts in enumerate(filled) if len(texts) >= least]


def _below_titles(head: Sequence[Row], candidates: list[int]) -> int:
    """The first candidate under the last title, or row of one cell, that is above all numbers."""
    chosen = candidates[0] if candidates else 0
    for at in candidates:
        if not np.isnan([as_number(as_text(cell)) for cell in head[at].cells[:_LOOK]]).all():
            break
        if at and len(head[at - 1].cells) == 1 < len(head[at].cells):
            chosen = at
    return chosen


def find_header(head: Sequence[Row], expected: Collection[str]) -> int:
    """The first row that has an `expected` name or, failing that, a full row of different names."""
    filled = _filled(head)
    typical = _typical_length(filled)
    plausible = [
        at
        for at, texts in enumerate(filled)
        if 2 * len(texts) >= typical and 2 * len(set(texts)) > len(texts)
    ]
    full = sorted(set(plausible).intersection(_full_rows(filled)))
    # The full rows come first, so that a title which mentions the target is passed over.
    for at in dict.fromkeys([*full, *plausible] if expected else []):
        if holds(head[at].cells, expected):
            # A row of roles above the header may name the target too, but it repeats its words.
            n_below = len(set(filled[at + 1])) if at + 1 in plausible else 0
            is_roles = len(set(filled[at])) < min(len(filled[at]), n_below)
            return at + 1 if is_roles and holds(head[at + 1].cells, expected) else at
    return _below_titles(head, full)


def _glance(rows: Sequence[Row], width: int) -> tuple[FloatArray, BoolArray]:
    """The rough values in the first rows and columns, and which of those cells are words."""
    width = min(width, _LOOK)
    padded = ([*row.cells[:width], *[None] * width][:width] for row in rows[:_LOOK_DOWN])
    texts = [as_text(cell) for cells in padded for cell in cells]
    values = np.array([as_number(text) for text in texts])
    is_word = np.isnan(values) & np.array([text.lower() not in GAPS for text in texts], dtype=bool)
    return values.reshape(-1, width), is_word.reshape(-1, width)


def _is_ordered(values: FloatArray) -> bool:
    """Whether the numbers among `values` nearly all rise, or nearly all fall, as an axis does."""
    steps = np.sign(np.diff(values[np.isfinite(values)]))
    return len(steps) >= 2 and bool(abs(steps.mean()) >= 0.9)


def _refuse_samples_in_columns(
    path: Path, head: Sequence[Row], at: int, expected: Collection[str]
) -> None:
    """There the target's row passes for a header, and the wavelengths below it for labels."""
    number, cells = head[at]
    if len(cells) < 4 or not holds(cells[:1], expected):
        return
    values, is_word = _glance(head[at:], len(cells))
    has_names_below = _is_ordered(values[1:, 0]) or is_word[1:, 0].all()
    signs = [find_header(head, ()) < at, not _is_ordered(values[0]), has_names_below]
    if sum(signs) >= 2 and not is_word[0, 1:].any():
        raise ValueError(
            f"{path}, row {number}: {as_text(cells[0])!r} starts a row of numbers: either its "
            f"values or the names of columns. {TRANSPOSE_ADVICE} If not, make that row the first, "
            "with names in words."
        )


def _refuse_numbers_for_names(path: Path, header: Row, body: list[Row]) -> None:
    """A first row whose numbers are in no order, and like those below them, is a sample."""
    values, _ = _glance([header, *body], len(header.cells))
    first, low, high = values[0], np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
    n_alike = ((2 * low - high <= first) & (first <= 2 * high - low)).sum()
    if n_alike >= max(2, 0.7 * len(first)) and not _is_ordered(first):
        raise ValueError(
            f"{path} has no header: row {header.number} holds numbers like those below it. "
            "Add a first row that names each column."
        )


def _count_remark_rows(path: Path, names: list[str], body: list[Row]) -> int:
    """Rows of units, types or roles have words, and no numbers, where the rest have numbers."""
    values, is_word = _glance(body, len(names))
    is_number = ~np.isnan(values)
    for at, row in enumerate(body[: len(values) - 1]):
        if is_number[at].any():
            misplaced = is_number[at] & (is_word[at + 1 :].mean(axis=0) > 0.5)
            if misplaced.sum() >= max(2, len(misplaced) / 2):
                raise ValueError(
                    f"{path}, row {row.number} has numbers where {names[misplaced.argmax()]!r} and "
                    "others hold letters, so it is not a sample. Remove the extra header rows."
                )
            return at
        texts = list(map(as_text, row.cells))
        n_numbers, n_words = is_number[at + 1 :].sum(axis=0), is_word[at + 1 :].sum(axis=0)
        is_numeric = n_numbers > np.maximum(n_words - 3, 0)  # More remarks may follow this one.
        # A failed sample has words there too, but also an ID with a digit, or a value like <0.1.
        has_id = any(map(str.isdigit, texts[0])) and not is_numeric[0]
        has_limit = any(text[:1] in "<>" and re.fullmatch(DECORATED, text) for text in texts)
        has_units = (is_word[at] & is_numeric).any() and not (has_id or has_limit)
        if not (has_units or set(filter(None, texts)) <= _ROLES):
            return at
    return len(values) - 1


def _refuse_second_axis(path: Path, width: int, body: list[Row]) -> None:
    """Wavenumbers under wavelengths run in order, and have no ID or are far from the rows below."""
    values, is_word = _glance(body, width)
    if len(values) < 5:
        return
    first, below = values[0], values[3:]  # There may be a third axis, or a fourth.
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    is_far = (first < low - 3 * (high - low)) | (first > high + 3 * (high - low))
    n_numbers = np.isfinite(first).sum()
    is_far_axis = is_far.sum() >= max(4, n_numbers / 2) and _is_ordered(first[is_far])
    may_be_outlier = n_numbers == len(first) and not is_far.all()  # It has an ID or a label.
    is_nameless = not as_text(body[0].cells[0]) and is_word[3:, 0].all()
    is_nameless_axis = is_nameless and n_numbers >= 5 and _is_ordered(first)
    if is_nameless_axis or (is_far_axis and not may_be_outlier):
        raise ValueError(
            f"{path}, row {body[0].number} runs in order and is unlike the rows below, like a "
            "second row of wavelengths. Remove it or, if it is a sample, move it further down."
        )
