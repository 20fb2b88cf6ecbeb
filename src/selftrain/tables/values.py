"""Cells as features and labels, and the values that must not be taken for either."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from selftrain.checks import FloatArray
from selftrain.tables.cells import TEXT, Cells, matches
from selftrain.tables.numbers import DECORATED, UNCLEAR

_SPREADSHEET_ERROR = r"#[A-Z/0_]+[!?]"


def to_frame(
    cells: Cells,
    columns: Mapping[str, int],
    categories: Mapping[str, Sequence[str]],
    strings: Collection[str] = (),
) -> pd.DataFrame:
    """The named `columns` as floats or text. Each of `categories` lists its levels so far."""
    texts = {}
    for name in columns.keys() & {*categories, *strings}:
        written = cells.text(columns[name])
        if name not in strings:  # 01 is the category 1, unless it is known as 01.
            is_known = pc.is_in(written, pa.array(categories[name], TEXT))
            written = pc.if_else(is_known, written, cells.levels(columns[name]))
        texts[name] = as_objects(written)
    numeric = {name: at for name, at in columns.items() if name not in texts} if texts else columns
    positions = np.fromiter(numeric.values(), int, len(numeric))
    # Features are usually neighbours, and then they need no copy.
    are_neighbours = len(positions) and (np.diff(positions) == 1).all()
    chosen = slice(positions[0], positions[-1] + 1) if are_neighbours else positions
    frame = pd.DataFrame(cells.numbers[:, chosen], columns=list(numeric), copy=False)
    return pd.concat([frame, pd.DataFrame(texts)], axis=1)[list(columns)] if texts else frame


def as_objects(texts: pa.Array) -> "pd.Series[str]":
    """With NaN for a gap, and one Python string for each distinct text."""
    encoded = texts.dictionary_encode()
    levels = np.array([*encoded.dictionary.to_pylist(), np.nan], dtype=object)
    return pd.Series(levels[encoded.indices.fill_null(-1).to_numpy()], dtype=object)


def is_measured(texts: pa.Array) -> bool:
    """Whether a column's words are many numbers with a unit or two, such as 1.5 mg."""
    distinct = texts[:1000].drop_null().unique()
    decorated = distinct.filter(matches(distinct, DECORATED)).to_pylist()
    units = {re.sub(r"[-+\d.,\s]", "", text) for text in decorated}
    is_many = len(distinct) > min((len(texts) - texts.null_count) / 2, 10)
    return is_many and 2 * len(decorated) > len(distinct) and len(units) <= 2


def check_features(
    cells: Cells, columns: Collection[int], categories: Collection[int]
) -> list[str]:
    """Refuse what would be misread. Return a note if words will become gaps."""
    worded = set(cells.texts).intersection(columns)
    numeric = worded.difference(categories)
    # A gap in place of <0.1 or >100 would lose its size, and 1.5 mg is no category.
    measured = [column for column in worded - numeric if is_measured(cells.words(column))]
    cells.refuse(
        cells.find_words([*numeric, *measured], DECORATED),
        "is not a plain number",
        "Write such cells as numbers alone, or make them gaps with --missing. Otherwise name the "
        "column with --id, or leave it out with --drop.",
    )
    words = cells.find_words(numeric)
    return [cells.describe(words, "is a word among numbers, so it became a gap")] if words else []


def read_labels(
    cells: Cells, column: int, remedy: str, option: str, notes: list[str]
) -> FloatArray:
    """A target or the weights, in which each cell must be a finite number or a gap.

    `option` is the one that sets this file's decimal mark.
    """
    refuse_unreadable(cells, [column], option)
    errors = cells.find_words([column], _SPREADSHEET_ERROR)
    cells.refuse(sorted(set(cells.find_words([column])) - set(errors)), "is not a number", remedy)
    values = cells.numbers[:, column]
    infinite = [(row, column) for row in np.flatnonzero(np.isinf(values)).tolist()]
    cells.refuse(infinite, "is not a finite number", remedy)
    if errors:
        notes.append(cells.describe(errors, "is a spreadsheet error, so it was read as empty"))
    is_plink_trait = cells.header.is_plink and cells.header.names[column] == "PHENOTYPE"
    if is_plink_trait and set(values[~np.isnan(values)]) == {0, 1, 2}:
        notes.append("PHENOTYPE has cases and controls, so its 0 is a gap, as it is in PLINK.")
        return np.where(values == 0, np.nan, values)
    return values


def refuse_unreadable(cells: Cells, columns: Collection[int], option: str = "--decimal") -> None:
    """Cells that hold a number, but do not say which."""
    cells.refuse(
        cells.find_words(columns, UNCLEAR),
        "could stand for decimals or thousands in this file",
        f"Use one decimal mark throughout, and name it with {option}.",
    )
    cells.refuse(
        cells.find_words(columns, "(?s)=.*"),
        "is a formula with no saved value",
        "Open the file in a spreadsheet program, have it recalculated, and save it.",
    )
