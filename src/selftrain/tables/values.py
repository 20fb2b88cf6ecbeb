"""Cells as features and labels, and the values that must not be taken for either."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from selftrain.checks import BoolArray, FloatArray
from selftrain.tables.cells import Cells
from selftrain.tables.columns import is_measured
from selftrain.tables.numbers import DECORATED, UNCLEAR, as_text
from selftrain.tables.source import ReadOptions

_NINES = [-9, -99, -99.9, -99.99] + [
    sign * (10**digits - less)
    for sign in (-1, 1)
    for digits in range(3, 8)
    for less in (1, 0.1, 0.01)
]
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0_]+[!?]")


def matching(words: pd.DataFrame, pattern: re.Pattern[str]) -> pd.DataFrame:
    return words[
        words["text"].isin([text for text in words["text"].unique() if pattern.fullmatch(text)])
    ]


def take_columns(numbers: FloatArray, columns: Sequence[int]) -> FloatArray:
    """A view if the columns are neighbours, as features usually are."""
    if len(columns) and (np.diff(columns) == 1).all():
        return numbers[:, columns[0] : columns[-1] + 1]
    return numbers.take(np.array(columns, dtype=int), axis=1)


def to_frame(
    cells: Cells, columns: Mapping[str, int], categories: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """The named `columns` as floats or, for `categories`, as text. Each of those lists the levels known so far."""
    numeric = {name: column for name, column in columns.items() if name not in categories}
    frame = pd.DataFrame(
        take_columns(cells.numbers, list(numeric.values())), columns=list(numeric), copy=False
    )
    texts = {}
    for name in columns.keys() & categories:
        # 01 is the category 1, unless it is known as 01.
        pairs, levels = (
            zip(cells.text(columns[name]), cells.values(columns[name]), strict=True),
            set(categories[name]),
        )
        texts[name] = pd.Series(
            [text if text in levels else value or np.nan for text, value in pairs], dtype=object
        )
    return (
        pd.concat([frame, pd.DataFrame(texts)], axis=1).reindex(columns=list(columns))
        if texts
        else frame
    )


def check_features(
    cells: Cells, columns: Mapping[str, int], categories: Collection[str], options: ReadOptions
) -> list[str]:
    """Refuse what would be misread. Return a note if words will become gaps."""
    numeric = {name: column for name, column in columns.items() if name not in categories}
    positions = list(numeric.values())
    _refuse_decorated(cells, positions, [columns[name] for name in categories if name in columns])
    refuse_missing_codes(
        take_columns(cells.numbers, positions), list(numeric), cells.header.path, options
    )
    if not len(words := cells.words_in(positions)):
        return []
    row, column, text = words.iloc[0]
    return [
        f"{len(words):,} word(s) among numbers became gaps: first {text[:40]!r} in {cells.place(row, column)}."
    ]


def read_labels(
    cells: Cells, column: int, remedy: str, option: str, notes: list[str]
) -> FloatArray:
    """A target or the weights: each cell must be a finite number or a gap. `option` sets the decimal mark."""
    words = cells.words_in([column])
    refuse_unreadable(cells, [column], option)
    errors = matching(words, _SPREADSHEET_ERROR)
    cells.refuse(words.drop(errors.index), "is not a number", remedy)
    values = cells.numbers[:, column]
    infinite = [(row, column, "inf") for row in np.flatnonzero(np.isinf(values))]
    cells.refuse(pd.DataFrame(infinite, dtype=object), "is not a finite number", remedy)
    if len(errors):
        row, _, text = errors.iloc[0]
        notes.append(
            f"{len(errors):,} spreadsheet error(s) were read as empty, such as {text} in {cells.place(row, column)}."
        )
    return values


def refuse_unreadable(cells: Cells, columns: Collection[int], option: str = "--decimal") -> None:
    """Cells that hold a number, but do not say which."""
    words = cells.words_in(columns)
    cells.refuse(
        matching(words, UNCLEAR),
        "could stand for decimals or thousands in this file",
        f"Use one decimal mark throughout, and name it with {option}.",
    )
    cells.refuse(
        matching(words, re.compile("=.*")),
        "is a formula with no saved value",
        "Open the file in a spreadsheet program and save it, so that the formulas are computed.",
    )


def _refuse_decorated(cells: Cells, numeric: Collection[int], categories: Collection[int]) -> None:
    """A gap in place of <0.1 would be filled with a typical value, and 1.5 mg is no category."""
    measured = []
    for column in categories:
        texts = [text for text in cells.values(column) if text]
        if len(set(texts)) > min(len(texts) / 2, 10) and is_measured(set(texts)):
            measured.append(column)
    cells.refuse(
        matching(cells.words_in([*numeric, *measured]), DECORATED),
        "is not a plain number",
        "Write such cells as numbers alone, make them gaps with --missing, or leave the column out with --drop.",
    )


def refuse_missing_codes(
    numbers: FloatArray,
    names: Sequence[str],
    path: Path,
    options: ReadOptions,
    ranges: FloatArray | None = None,
    *,
    are_labels: bool = False,
) -> None:
    """Among features, only nines and coded calls are suspect. More labels are, as the model has no guard there.

    `ranges` has each column's low and high in fitting, which show up a code even in a table of one row.
    """
    if "none" in map(str.lower, options.missing) or not numbers.size:
        return
    numbers = numbers if ranges is None else np.vstack([numbers, ranges])
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    are_calls = _hold_coded_calls(numbers, low, high)
    if ranges is not None:  # scores of 1 to 5 are no calls, though a few rows of them may look so
        are_calls &= (ranges[0] >= 0) & (ranges[1] <= 2)
    for ends in (low, high):
        for at in np.flatnonzero(np.isin(ends, _NINES) | are_labels | are_calls).tolist():
            code, column = ends[at], numbers[:, at]
            if (are_calls[at] and code not in (0, 1, 2)) or _is_code(code, column):
                raise ValueError(
                    f"{path}, column {names[at]!r}: {as_text(code)} looks like a code for a missing value "
                    f"({(column == code).sum():,} cell(s) there). If it is, empty those cells or, for every column, "
                    f"add --missing {as_text(code)}. If it is a real value, add --missing none."
                )


def _hold_coded_calls(numbers: FloatArray, low: FloatArray, high: FloatArray) -> BoolArray:
    """The columns of allele counts, 0 to 2, that write a missing call as -1, 5 or 9, if there are many."""
    suspect = ((low == -1) & (high == 2)) | ((low >= 0) & np.isin(high, (5, 9)))
    found = suspect.copy()
    found[suspect] = np.isin(np.nan_to_num(numbers[:, suspect]), (-1, 0, 1, 2, 5, 9)).all(axis=0)
    # Other counts reach 5 or 9 too, but then more of them stop at 3 or 4.
    return np.asarray(found & (found.sum() >= max(20, 5 * np.isin(high, (3, 4)).sum())))


def _is_code(value: float, column: FloatArray) -> bool:
    """For a column's lowest or highest value: it is far from the rest, or is the only negative one."""
    rest, is_repeated = column[np.isfinite(column) & (column != value)], (column == value).sum() > 1
    if not len(rest):
        return False
    gap, spread, is_lone_negative = (
        np.abs(rest - value).min(),
        np.ptp(rest),
        value < 0 <= rest.min(),
    )
    if value in _NINES and value < 0:
        return bool(gap > 2 * spread or is_lone_negative)
    if (
        value in _NINES and gap > 10 * spread
    ):  # counts have long tails, so a positive code must stand out more
        return bool(is_repeated or (column % 1 > 0).any())
    if not is_repeated or value % 1 or not value or len(set(rest)) < 5:
        return False
    if is_lone_negative:
        return bool(gap > 2 * spread or (value == -1 and rest.min() > 0))
    is_one_digit_repeated = value > 10 and len(set(as_text(value))) == 1  # 99, 888
    return bool(gap > (2 if is_one_digit_repeated else 100) * spread)
