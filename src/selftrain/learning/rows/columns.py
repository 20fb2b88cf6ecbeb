"""A table's columns: their names, and what each holds. Frames go in, and numbers come out."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.rows.recipes import Expanded, Recipe, cells_of, learn_recipe
from selftrain.learning.rows.strings import kind_of_text

UNSEEN = -1  # the code of a category that no labelled row has
MAX_CATEGORIES = 200  # in one column; the rarest beyond this count as unseen
# In a genotype, letter case tells alleles apart.
_GENOTYPE = re.compile(r"[a-z]|(([a-z])/?\2)+", re.IGNORECASE)
_MIN_NAMES = 10  # Fewer labelled rows may all differ in a real category, by chance.
# A recipe is learnt from up to this many labelled rows, and as many others. More would take
# longer to read, and would hardly change which fragments are common.
_RECIPE_ROWS = 1000
_MIN_NUMBERS = 20  # distinct ones, above which a column with stray text is a measurement


@dataclass(frozen=True, eq=False)
class Columns:
    """`categories` has the levels of each column of text, by position.

    A column of names has no levels, and is not used. Nor has a column with one of the `recipes`,
    whose numbers follow those of the table's own columns.
    """

    names: list[str] | None  # None if the rows came without names
    categories: dict[int, list[str]] = field(default_factory=dict)
    recipes: dict[int, Recipe] = field(default_factory=dict)

    @property
    def spans(self) -> dict[int, range]:
        """Where the numbers of each column with a recipe stand."""
        spans, start = {}, len(self.names or [])
        for position, recipe in self.recipes.items():
            spans[position] = range(start, start + recipe.width)
            start += recipe.width
        return spans

    def to_numbers(self, table: Any) -> Any:
        """A matrix with NaN for gaps and a code for each category.

        An array that needs nothing is left as it is. With recipes, the result is `Expanded`.
        """
        if not (self.categories or isinstance(table, pd.DataFrame)):
            return table
        frame = pd.DataFrame(table, copy=False)
        numbers = self._own_numbers(frame)
        if not self.recipes:
            return numbers
        cells = [cells_of(frame.iloc[:, position]) for position in self.recipes]
        return Expanded(numbers, list(self.recipes.values()), cells)

    def _own_numbers(self, frame: pd.DataFrame) -> NDArray[Any]:
        dtypes = frame.dtypes.to_numpy()
        is_plain = _is_plain(dtypes)
        is_plain[list(self.categories)] = False
        # Markers and scans often come in small types, and float64 would multiply their memory.
        is_small = is_plain.sum() + len(self.categories) == len(is_plain) and all(
            isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32)
            for dtype in set(dtypes[is_plain])
        )
        dtype = np.float32 if is_small else np.float64
        if is_plain.all():
            return _plain_values(frame, dtype)
        numbers = np.empty(frame.shape, dtype, order="F")  # Frames are stored by column too.
        for start, stop in _runs(is_plain):
            numbers[:, start:stop] = _plain_values(frame.iloc[:, start:stop], dtype)
        for position in np.flatnonzero(~is_plain).tolist():
            column = frame.iloc[:, position]
            if position in self.recipes:
                numbers[:, position] = UNSEEN
                continue
            if position in self.categories:
                numbers[:, position] = _codes(column, self.categories[position])
                continue
            numbers[:, position], text = _as_numbers(column)
            if len(text) and (kind := kind_of_text(column)):
                raise ValueError(
                    f"Column {column.name!r} holds {kind}, but this model takes numbers there. "
                    "Fit the default model, FewLabelRegressor, to such strings."
                )
            if len(text):
                raise ValueError(
                    f"Column {column.name!r} holds numbers, but also {len(text):,} other value(s), "
                    f"such as {text.iloc[0]!r}. Correct them or make them NaN. If these are "
                    "categories, use dtype 'category'."
                )
        return numbers

    def positions(self, chosen: Sequence[object], n_columns: int, what: str) -> list[int]:
        """Of columns given by name or position. A number that names a column means that column."""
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
                    f"{what} has {choice!r}, which is no name or position among the {n_columns} "
                    "columns."
                )
        return sorted(positions)


def as_table(table: Any) -> Any:
    """Any kind of frame as a pandas one, and a masked array with NaN for its masked cells.

    Every way in for a user's rows starts here. Anything else is left as it is.
    """
    if isinstance(table, pd.DataFrame):
        return table
    if np.ma.isMaskedArray(table):
        filled = table if table.dtype.kind in "fO" else table.astype(float)
        return np.ma.filled(filled, np.nan)
    if hasattr(table, "to_pandas"):  # Polars and Arrow
        return table.to_pandas()
    return table.compute() if is_dask_frame(table) else table


def as_rows(X: Any, names: list[str] | None = None) -> Any:
    """As `as_table`, but one column of strings becomes a frame. `names` are those of a fit."""
    table = as_table(X)
    is_text_matrix = isinstance(table, np.ndarray) and table.dtype.kind in "OU" and table.ndim == 2
    cells = table[:, 0] if is_text_matrix and table.shape[1] == 1 else table
    is_column = isinstance(cells, list | tuple) or getattr(cells, "ndim", None) == 1
    if not (is_column and any(isinstance(cell, str) for cell in islice(cells, _RECIPE_ROWS))):
        return table
    column = pd.Series(cells)
    return column.to_frame(names[0] if names else str(column.name or "strings"))


def is_dask_frame(table: Any) -> bool:
    return hasattr(table, "npartitions") and hasattr(table, "columns")


def column_names(table: Any) -> list[str] | None:
    return list(map(str, table.columns.tolist())) if isinstance(table, pd.DataFrame) else None


def learn_columns(
    table: Any, is_labelled: BoolArray, recipes: dict[int, Recipe] | None = None
) -> Columns:
    recipes = recipes or {}
    categories = find_categories(table, is_labelled)
    categories.update({position: [] for position in recipes})
    return Columns(column_names(table), categories, recipes)


def learn_recipes(
    table: Any,
    is_labelled: BoolArray,
    named: Sequence[object] | None,
    covariates: list[int],
    more: Any = None,
) -> dict[int, Recipe]:
    """For the columns of strings that are `named`, or else for any that are the only features.

    The table's ``attrs["strings"]`` may name them too. `more` may be a frame of further rows.
    """
    if not (names := column_names(table)):
        if named is not None and len(named):
            raise ValueError("strings names columns of text, so X must be a DataFrame.")
        return {}
    if named is None and "strings" in table.attrs:
        named = [name for name in table.attrs["strings"] if name in names]
    if named is None and _is_plain(np.delete(table.dtypes.to_numpy(), covariates)).any():
        return {}
    parts = [_some_rows(table, is_labelled), _some_rows(table, ~is_labelled)]
    if column_names(more) == names:
        parts.append(_some_rows(more, np.ones(len(more), dtype=bool)))
    if named is None:
        positions = _lone_strings(parts, covariates)
    else:
        positions = Columns(names).positions(named, len(names), "strings")
    return {at: learn_recipe(_joined(parts, at)) for at in positions if at not in covariates}


def _some_rows(frame: pd.DataFrame, is_wanted: BoolArray) -> pd.DataFrame:
    return frame.iloc[
        np.random.default_rng(0).permutation(np.flatnonzero(is_wanted))[:_RECIPE_ROWS]
    ]


def _joined(frames: list[pd.DataFrame], position: int) -> "pd.Series[Any]":
    cells = np.concatenate([cells_of(frame.iloc[:, position]) for frame in frames])
    return pd.Series(cells, dtype=object, name=frames[0].columns[position])


def _lone_strings(frames: list[pd.DataFrame], covariates: list[int]) -> list[int]:
    """The columns of strings, if all others are covariates or names."""
    strings = []
    for position in np.delete(np.arange(frames[0].shape[1]), covariates).tolist():
        column = _joined(frames, position)
        if kind_of_text(column):
            strings.append(position)
            continue
        filled = column[column != ""]
        is_text = len(_as_numbers(filled)[1]) == len(filled)
        if not is_text or 2 * filled.nunique() < len(filled):
            return []
    return strings


def find_categories(table: Any, is_labelled: BoolArray) -> dict[int, list[str]]:
    """The labelled rows' levels, most frequent first, in each column that is not numbers."""
    if not isinstance(table, pd.DataFrame):
        return {}
    # A column that no labelled row fills has no known type, so new rows may hold anything in it.
    is_empty = table.iloc[np.flatnonzero(is_labelled)[:1]].isna().all().to_numpy(copy=True)
    is_empty[is_empty] = table.iloc[:, is_empty][is_labelled].isna().all().to_numpy()
    categories: dict[int, list[str]] = {
        position: [] for position in np.flatnonzero(is_empty).tolist()
    }
    for position in np.flatnonzero(~_is_plain(table.dtypes.to_numpy()) & ~is_empty).tolist():
        column = table.iloc[:, position]
        if not _is_categorical(column.dtype):
            numbers, text = _as_numbers(column)
            if text.empty or len(np.unique(numbers)) > max(_MIN_NUMBERS, 4 * text.nunique()):
                continue
        labelled = column[is_labelled].dropna()
        index, values = pd.factorize(labelled)
        counts = pd.Series(np.bincount(index), [as_level(value) for value in values])
        levels = counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
        # Names teach nothing, and must not be saved.
        is_names = len(levels) == len(labelled) >= _MIN_NAMES
        categories[position] = [] if is_names else list(levels.index[:MAX_CATEGORIES])
    return categories


def _is_plain(dtypes: NDArray[Any]) -> BoolArray:
    """Which types are real numbers already."""
    plain = {
        dtype: types.is_numeric_dtype(dtype) and not types.is_complex_dtype(dtype)
        for dtype in set(dtypes)
    }
    return np.array([plain[dtype] for dtype in dtypes], dtype=bool)


def _plain_values(frame: pd.DataFrame, dtype: type) -> NDArray[Any]:
    """With no copy if the frame is one block of NumPy numbers."""
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and isinstance(only := dtypes.pop(), np.dtype) and only.kind in "iuf":
        return frame.to_numpy()
    return frame.to_numpy(dtype=dtype, na_value=np.nan)


def _runs(is_in: BoolArray) -> list[list[int]]:
    """The start and stop of each run of true values."""
    edges = np.flatnonzero(np.diff(is_in, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def _is_categorical(dtype: object) -> bool:
    if isinstance(dtype, pd.ArrowDtype):
        return str(dtype).startswith("dictionary")
    return isinstance(dtype, pd.CategoricalDtype)


def _as_numbers(column: "pd.Series[Any]") -> tuple[FloatArray, "pd.Series[Any]"]:
    """The values as floats, and those that are neither a number nor a gap."""
    if types.is_complex_dtype(column):
        raise ValueError(
            f"Column {column.name!r} holds complex numbers. Give their two parts a column each."
        )
    column = _times_as_seconds(column)
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    floats = numbers.to_numpy(dtype=float, na_value=np.nan)
    return floats, column[np.isnan(floats) & column.notna().to_numpy()]


def _times_as_seconds(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Dates and periods count from 1970, and times of day from midnight.

    What the values are decides, and not how they are stored, so NumPy, Arrow and Python agree.
    """
    if not isinstance(column.dtype, np.dtype | pd.DatetimeTZDtype):
        column = column.astype(object).where(column.notna(), None)
    kind = types.infer_dtype(column.dropna())
    if kind == "period":
        column, kind = column.map(lambda period: period.start_time, na_action="ignore"), "datetime"
    if kind == "time":
        column, kind = column.map(lambda time: time.isoformat(), na_action="ignore"), "timedelta"
    if kind.startswith("date"):
        return (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return pd.to_timedelta(column).dt.total_seconds() if kind.startswith("timedelta") else column


def _codes(column: "pd.Series[Any]", levels: list[str]) -> FloatArray:
    if not levels:
        return np.where(column.isna(), np.nan, UNSEEN)
    index, values = pd.factorize(column)
    known = {level: code for code, level in enumerate(levels)}
    codes = [known.get(as_level(value), UNSEEN) for value in values]
    return np.asarray(np.array([*codes, np.nan])[index])  # a gap has index -1


def as_level(value: object) -> str:
    """One spelling for 3, 3.0 and "3", and for North and north, but not for AA and Aa."""
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    text = unicodedata.normalize("NFKC", str(value)).strip()
    return text if _GENOTYPE.fullmatch(text) else text.casefold()
