"""Recipes, each of which turns a column of strings into many columns of numbers."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from selftrain.checks import BoolArray, FloatArray
from selftrain.learning.rows.molecules import Molecules
from selftrain.learning.rows.sequences import Mutations, Sequences
from selftrain.learning.rows.strings import TextKind, kind_of_text

Recipe: TypeAlias = Molecules | Sequences | Mutations

RECIPES: dict[TextKind, type[Recipe]] = {
    "molecules": Molecules,
    "sequences": Sequences,
    "mutations": Mutations,
}


def learn_recipe(column: "pd.Series[Any]") -> Recipe:
    if (kind := kind_of_text(column)) is None:
        raise ValueError(
            f"Column {column.name!r} was named among the strings, but most of its cells are not "
            "SMILES, sequences or lists of mutations. Correct them, or leave it out."
        )
    try:
        # Sorting makes the recipe independent of the order of the rows.
        return RECIPES[kind].learn(sorted(set(_as_texts(cells_of(column)))))
    except ValueError as error:
        raise type(error)(f"Column {column.name!r} cannot be used. {error}") from error


def cells_of(column: "pd.Series[Any]") -> NDArray[np.object_]:
    return np.asarray(column.to_numpy(dtype=object, na_value=""))


def _as_texts(cells: NDArray[np.object_]) -> list[str]:
    return list(map(str, cells.tolist()))


@dataclass(frozen=True, eq=False)
class Expanded:
    """A table's numbers, followed by each recipe's columns.

    Those are many and slow to make, so taking rows is free, and only `np.asarray` reads strings.
    """

    numbers: NDArray[Any]
    recipes: list[Recipe]
    cells: list[NDArray[np.object_]]  # for each recipe

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.numbers.shape
        return n_rows, n_columns + sum(recipe.width for recipe in self.recipes)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, numbers=self.numbers[rows], cells=[own[rows] for own in self.cells])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> FloatArray:
        pairs = zip(self.recipes, self.cells, strict=True)
        blocks = [recipe.encode(_as_texts(cells)) for recipe, cells in pairs]
        return np.hstack([self.numbers, *blocks], dtype=dtype)

    def copy(self) -> Self:
        return self[np.arange(len(self.numbers))]

    def is_unreadable(self) -> BoolArray:
        """For each row and recipe."""
        found = np.zeros((len(self.numbers), len(self.recipes)), dtype=bool)
        for index, (recipe, cells) in enumerate(zip(self.recipes, self.cells, strict=True)):
            found[:, index] = recipe.is_unreadable(_as_texts(cells))
        return found
