"""What a model file holds."""

from typing import NamedTuple

from selftrain.checks import FloatArray
from selftrain.learning.model import Model
from selftrain.learning.rows.columns import Columns


class Contents(NamedTuple):
    columns: Columns
    covariates: list[int]
    targets: list[str]
    id_columns: list[str]
    roles: dict[str, str]
    model: Model
    # Each target's `coef` and `intercept`, or nothing if the model is not linear.
    lines: list[tuple[FloatArray, float]]
