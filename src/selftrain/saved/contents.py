"""What a model file holds, whatever its version."""

from typing import NamedTuple

from selftrain.learning.model import Model
from selftrain.learning.rows.columns import Columns


class Contents(NamedTuple):
    columns: Columns
    targets: list[str]
    id_columns: list[str]
    model: Model
