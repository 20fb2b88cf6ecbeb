"""Finding the header and the samples among a file's first rows."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from fastnumbers import try_array

from selftrain.checks import BoolArray, FloatArray, check_memory
from selftrain.tables.names import name_key
from selftrain.tables.numbers import DECORATED, MISSING, as_number, as_text
from selftrain.tables.source import Grid, Row, check_width

TRANSPOSE_ADVICE = "If each column is a sample, add --transpose."
_LOOK = 100  # rows, and columns, that are enough to judge a layout by
_HEAD_CELLS = 2**20
_FLOATS_PER_CELL = 9  # what a cell costs in memory while it is a Python object


def take_head(path: Path, rows: Iterator[Row]) -> list[Row]:
    """The first rows: fewer of them in a very wide table."""
    head, n_cells = [], 0
    for row in rows:
        check_width(path, len(row.cells))
        head.append(row)
        n_cells += len(row.cells)
        if len(head) == _LOOK or n_cells > max(_HEAD_CELLS, 6 * len(row.cells)):
            break
    return head


def glance(rows: Sequence[Row], width: int) -> tuple[FloatArray, BoolArray]:
    """The rough values in the first columns of `rows`, and which of those cells are words."""
    width = min(width, _LOOK)
    cells = [
        as_text(cell) for row in rows for cell in [*row.cells[:width], *[None] * width][:width]
    ]
    values = np.asarray(try_array(cells, on_fail=as_number), dtype=float)
    is_word = np.isnan(values) & np.array(
        [cell.lower() not in MISSING for cell in cells], dtype=bool
    )
    return values.reshape(-1, width), is_word.reshape(-1, width)


def is_ordered(values: FloatArray) -> bool:
    """Whether the numbers among `values` nearly all rise, or nearly all fall, as those of an axis do."""
    steps = np.sign(np.diff(values[np.isfinite(values)]))
    return len(steps) >= 2 and bool(abs(steps.mean()) >= 0.9)


def holds(cells: Sequence[Any], names: Collection[str]) -> bool:
    return bool(names) and not set(map(name_key, names)).isdisjoint(
        name_key(as_text(cell)) for cell in cells
    )


def _filled_texts(head: list[Row]) -> tuple[list[list[str]], int]:
    """The filled cells at the start of each row, and how many a row of the table has."""
    filled = [[text for text in map(as_text, row.cells[: 2 * _LOOK]) if text] for row in head]
    return filled, sorted(map(len, filled))[len(head) * 3 // 4]


def _is_full(texts: list[str], typical: int) -> bool:
    return len(texts) >= max(min(typical - 1, 0.9 * typical), min(typical, 2))


def find_header(head: list[Row], expected: Collection[str]) -> int:
    """The first row of different names that is about as full as the table. An `expected` name marks it out."""
    filled, typical = _filled_texts(head)
    plausible = [
        at
        for at, texts in enumerate(filled)
        if 2 * len(texts) >= typical and 2 * len(set(texts)) > len(texts)
    ]
    full = [at for at in plausible if _is_full(filled[at], typical)]
    # The full rows first, so that a title which mentions the target is passed over.
    candidates = dict.fromkeys([*full, *plausible] if expected else [])
    at = next((at for at in candidates if holds(head[at].cells, expected)), full[0] if full else 0)
    is_roles = at + 1 in candidates and len(set(filled[at])) < min(
        len(filled[at]), len(set(filled[at + 1]))
    )
    return at + 1 if is_roles and holds(head[at + 1].cells, expected) else at


def refuse_samples_in_columns(
    path: Path, head: list[Row], at: int, expected: Collection[str]
) -> None:
    """In such a table the target's row passes for a header, and the wavelengths below its name for labels."""
    width = len(head[at].cells)
    values, is_word = glance(head[at:], width)
    if width < 4 or is_word[0, 1:].any() or not holds(head[at].cells[:1], expected):
        return
    signs = [
        find_header(head, ()) < at,
        not is_ordered(values[0]),
        is_ordered(values[1:, 0]) or is_word[1:, 0].all(),
    ]
    if sum(signs) >= 2:
        raise ValueError(
            f"{path}, row {head[at].number}: {as_text(head[at].cells[0])!r} starts a row of numbers: either its "
            f"values or the names of columns. {TRANSPOSE_ADVICE} If not, make that row the first, with names in words."
        )


def refuse_numbers_for_names(path: Path, header: Row, body: list[Row]) -> None:
    """A first row whose numbers are in no order, and like those below them, is a sample."""
    values, _ = glance([header, *body], len(header.cells))
    first, below = values[0], values[1:]
    low, high = np.fmin.reduce(below, initial=np.inf), np.fmax.reduce(below, initial=-np.inf)
    n_alike = int(((2 * low - high <= first) & (first <= 2 * high - low)).sum())
    if n_alike >= max(2, 0.7 * len(first)) and not is_ordered(first):
        raise ValueError(
            f"{path} has no header: row {header.number} holds numbers like those below it. "
            "Add a first row that names each column."
        )


def count_remark_rows(path: Path, names: list[str], body: list[Row]) -> int:
    """How many rows under the header give units, types or roles: they have words where the rest have numbers."""
    values, is_word = glance(body, len(names))
    is_number = ~np.isnan(values)
    for at, row in enumerate(body[:-1]):
        numeric = is_number[at + 1 :].sum(axis=0) > is_word[at + 1 :].sum(axis=0) - 3
        numeric &= is_number[at + 1 :].any(axis=0)
        if is_number[at].any():
            _refuse_numbers_above_letters(
                path, names, row, is_number[at] & (is_word[at + 1 :].mean(axis=0) > 0.5)
            )
            return at
        texts = [as_text(cell) for cell in row.cells[:_LOOK]]
        # A failed sample has words there too, but it has an ID with a digit, or a value such as <0.1.
        is_sample = (re.search(r"\d", texts[0]) and not numeric[0]) or any(
            text[:1] in "<>" and DECORATED.fullmatch(text) for text in texts
        )
        if is_sample or not (is_word[at] & numeric).any():
            return at
    return max(len(body) - 1, 0)


def _refuse_numbers_above_letters(
    path: Path, names: list[str], row: Row, misplaced: BoolArray
) -> None:
    if misplaced.sum() >= max(2, len(misplaced) / 2):
        raise ValueError(
            f"{path}, row {row.number} has numbers where column {names[int(misplaced.argmax())]!r} and others hold "
            "letters, so it is not a sample. Remove the extra header rows, and recode letter genotypes as 0, 1, 2."
        )


def refuse_second_axis(path: Path, width: int, body: list[Row]) -> None:
    """A row such as wavenumbers under wavelengths runs in order, and has no ID or is far from the rows below."""
    values, is_word = glance(body, width)
    if len(values) < 5:
        return
    first, below = values[0], values[3:]  # there may be a third axis, or a fourth
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    is_far = (first < low - 3 * (high - low)) | (first > high + 3 * (high - low))
    is_far_axis = is_far.sum() >= max(4, np.isfinite(first).sum() / 2) and is_ordered(first[is_far])
    is_far_axis = is_far_axis and (
        is_far.all() or np.isnan(first).any()
    )  # an outlier would have an ID or a label
    is_nameless = not as_text(body[0].cells[0]) and all(as_text(row.cells[0]) for row in body[3:])
    if is_far_axis or (
        is_nameless and np.isfinite(first).sum() >= 5 and is_ordered(first) and is_word[3:, 0].all()
    ):
        raise ValueError(
            f"{path}, row {body[0].number} runs in order and is unlike the rows below, like a second row of "
            "wavelengths. Remove it or, if it is a sample, move it further down."
        )


def transposed(path: Path, grid: Grid, head: list[Row], expected: Collection[str]) -> Grid:
    """The grid with its columns for rows, less any title. It is held whole."""
    filled, typical = _filled_texts(head)
    is_table = [_is_full(texts, typical) or holds(texts[:1], expected) for texts in filled]
    rows = [grid.header] if grid.header else []
    rows += [row.cells for row in head[0 if grid.header else is_table.index(True) :]]
    for row in grid.rows:
        rows.append(row.cells)
        if len(rows) % 1000 == 0:
            check_memory(
                1000 * _FLOATS_PER_CELL * len(row.cells),
                f"Transposing {path}",
                "Keep fewer samples.",
            )
    check_width(path, len(rows))
    width = max(map(len, rows))
    if len(rows[0]) == width - 1 and as_text(
        max(rows, key=len)[-1]
    ):  # R writes no cell above its row names
        rows[0] = ["", *rows[0]]
    n_filled = max(at + 1 for at, cell in enumerate(rows[0]) if as_text(cell))
    for cells in rows:
        if len(cells) < n_filled and not holds(cells[:1], expected):
            raise ValueError(
                f"{path}: the row of {as_text(cells[0])!r} has {len(cells)} cells, where the first has {n_filled}. "
                "Restore the lost cells, even if they are empty."
            )
    names, *samples = zip_longest(*rows)
    header = list(map(as_text, names))
    n_id_columns = int(not holds(header[:1], expected))
    return Grid(
        (Row(number, list(cells)) for number, cells in enumerate(samples, 2)),
        header,
        n_id_columns,
        grid.decimal,
    )
