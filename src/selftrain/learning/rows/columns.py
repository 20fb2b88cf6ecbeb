"""A table's columns: their names, and which hold categories. Frames go in, and plain numbers come out."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from selftrain.checks import BoolArray, FloatArray

UNSEEN = -1  # the code of a category that no labelled row has
MAX_CATEGORIES = 200  # in one column; the rarest beyond this count as unseen
_GENOTYPE = re.compile(
    r"[a-z]|(([a-z])/?\2)+", re.IGNORECASE
)  # in which letter case tells alleles apart
_MIN_NUMBERS = 20  # distinct ones, above which a column with stray text is a measurement


@dataclass(frozen=True, eq=False)
class Columns:
    """`categories` has the levels of each column of categories, by position. An unusable column has none."""

    names: list[str] | None  # None if the rows came without names
    categories: dict[int, list[str]] = field(default_factory=dict)

    def to_numbers(self, table: Any) -> Any:
        """A matrix with NaN for gaps and a code for each category. An array that needs nothing is left as it is."""
        if not (self.categories or isinstance(table, pd.DataFrame)):
            return table
        frame = pd.DataFrame(table)
        is_plain = _is_plain(frame)
        is_plain[list(self.categories)] = False
        if is_plain.all():
            return frame.to_numpy(dtype=float, na_value=np.nan)
        numbers = np.empty(frame.shape)
        numbers[:, is_plain] = frame.iloc[:, is_plain].to_numpy(dtype=float, na_value=np.nan)
        for position in np.flatnonzero(~is_plain).tolist():
            column = frame.iloc[:, position]
            if position in self.categories:
                numbers[:, position] = _codes(column, self.categories[position])
                continue
            numbers[:, position], text = _as_numbers(column)
            if len(text):
                raise ValueError(
                    f"Column {column.name!r} holds numbers, but also {len(text):,} other value(s), such as "
                    f"{text.iloc[0]!r}. Correct them or make them NaN. If these are categories, use dtype 'category'."
                )
        return numbers

    def positions(self, chosen: Sequence[object], n_columns: int, what: str) -> list[int]:
        """Of columns given by name or by position. A number that is a column's name is taken for that name."""
        if isinstance(chosen, str) or np.ndim(np.asarray(chosen, dtype=object)) != 1:
            raise ValueError(f"{what} must be a list of column names or positions; got {chosen!r}.")
        by_name = {name: position for position, name in enumerate(self.names or [])}
        positions = set()
        for choice in chosen:
            if str(choice) in by_name:
                positions.add(by_name[str(choice)])
            elif (
                isinstance(choice, Integral)
                and not isinstance(choice, bool)
                and -n_columns <= int(choice) < n_columns
            ):
                positions.add(int(choice) % n_columns)
            else:
                raise ValueError(
                    f"{what} has {choice!r}, which is no name or position among the {n_columns} columns."
                )
        return sorted(positions)


def as_pandas(table: Any) -> Any:
    """Any kind of frame as a pandas one. Anything else is left as it is."""
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "to_pandas"):  # Polars and Arrow
        return table.to_pandas()
    return table.compute() if is_dask_frame(table) else table


def is_dask_frame(table: Any) -> bool:
    return hasattr(table, "npartitions") and hasattr(table, "columns")


def column_names(table: Any) -> list[str] | None:
    return [str(name) for name in table.columns] if isinstance(table, pd.DataFrame) else None


def find_categories(table: Any, is_labelled: BoolArray) -> dict[int, list[str]]:
    """The levels that the labelled rows have, most frequent first, in each column that is not numbers."""
    if not isinstance(table, pd.DataFrame):
        return {}
    # A column that no labelled row fills has no known type, so new rows may hold anything in it.
    is_empty = table[is_labelled].isna().all().to_numpy()
    categories: dict[int, list[str]] = {
        position: [] for position in np.flatnonzero(is_empty).tolist()
    }
    for position in np.flatnonzero(~_is_plain(table) & ~is_empty).tolist():
        column = table.iloc[:, position]
        if not isinstance(column.dtype, pd.CategoricalDtype):
            numbers, text = _as_numbers(column)
            if text.empty or len(np.unique(numbers)) > max(_MIN_NUMBERS, 4 * text.nunique()):
                continue
        labelled = column[is_labelled].dropna()
        levels = labelled.astype(object).map(as_level).value_counts()
        levels = levels.sort_index().sort_values(ascending=False, kind="stable")
        is_names = len(labelled) >= 10 and len(levels) == len(
            labelled
        )  # nothing to learn, and not to be saved
        categories[position] = [] if is_names else list(levels.index[:MAX_CATEGORIES])
    return categories


def _is_plain(frame: pd.DataFrame) -> BoolArray:
    plain = {
        dtype: types.is_numeric_dtype(dtype) and not types.is_complex_dtype(dtype)
        for dtype in set(frame.dtypes)
    }
    return np.array([plain[dtype] for dtype in frame.dtypes], dtype=bool)


def _as_numbers(column: "pd.Series[Any]") -> tuple[FloatArray, "pd.Series[Any]"]:
    """The values as floats, and those that are neither a number nor a gap. Times become seconds."""
    if types.is_complex_dtype(column):
        raise ValueError(
            f"Column {column.name!r} holds complex numbers. Give their two parts a column each."
        )
    if types.is_datetime64_any_dtype(column):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(
        dtype=float, na_value=np.nan
    )
    return numbers, column[np.isnan(numbers) & column.notna().to_numpy()]


def _codes(column: "pd.Series[Any]", levels: list[str]) -> FloatArray:
    index, values = pd.factorize(column)
    known = {level: code for code, level in enumerate(levels)}
    codes = [known.get(as_level(value), UNSEEN) for value in values]
    return np.asarray(np.array([*codes, np.nan])[index])  # a gap has index -1


def as_level(value: object) -> str:
    """One spelling for a category: 3, 3.0 and "3" are one, as are North and north. AA and Aa are not."""
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    text = unicodedata.normalize("NFKC", str(value)).strip()
    return text if _GENOTYPE.fullmatch(text) else text.casefold()
