"""A table of predictions, written a block at a time so that the input may be larger than memory."""

import re
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from selftrain.output import as_spreadsheet_text, csv_writer
from selftrain.saved.saved_model import SavedModel
from selftrain.tables.cells import Cells
from selftrain.tables.columns import find_ids, possible_ids
from selftrain.tables.names import is_unnamed
from selftrain.tables.new_rows import ModelReader
from selftrain.tables.source import Source
from selftrain.tables.summaries import refuse_summary_rows
from selftrain.tables.table import Table

_HEADER = re.compile(rb".*,\"?prediction(_.*)?,\"?lower(_.*)?,\"?upper(_[^,]*|_.*\")?(,flag)?\s*")


class Written(NamedTuple):
    n_rows: int
    n_blank: int
    flags: Counter[str]  # how many rows have each
    notes: list[str]


def holds_predictions(path: Path) -> bool:
    """Whether a file is one that `write_predictions` wrote, with no column added since."""
    with path.open("rb") as file:
        return bool(_HEADER.fullmatch(file.readline(2**12)))


@np.errstate(over="ignore", invalid="ignore")  # cells may be huge or infinite
def write_predictions(
    model: SavedModel, source: Source, output: Path, coverage: float, id_column: str | None
) -> Written:
    """Write the IDs, each target's prediction and interval, and a flag."""
    table = Table(source, model.features[:5], model.targets)
    reader = ModelReader(model, table)
    given = [] if id_column is None else [table.header.require(id_column)]
    may_be_ids = table.header.find_all(model.id_columns).union(
        possible_ids(table.header, table.grid.n_id_columns)
    )
    blocks = table.blocks({*given, *may_be_ids, *reader.verbatim}, reader.ranges)
    first = next(blocks)
    ids = given or _id_columns(table, first, model, set(reader.columns.values()))

    n_rows, n_blank, counts = 0, 0, Counter[str]()
    with csv_writer(output) as writer:
        writer.writerow(
            map(
                as_spreadsheet_text,
                _header([table.header.names[column] for column in ids], model.targets),
            )
        )
        for cells in chain([first], blocks):
            _, forecast, flags, is_blank = reader.predict(cells)
            intervals = model.model.intervals(forecast, coverage)
            results = (
                np.dstack([forecast.predictions, intervals]).reshape(len(cells), -1).astype(object)
            )
            results[is_blank] = None
            names: list[Any] = [map(as_spreadsheet_text, cells.text(column)) for column in ids] or [
                cells.row_numbers
            ]
            writer.writerows(zip(*names, *results.T.tolist(), flags, strict=True))
            n_rows, n_blank = n_rows + len(cells), n_blank + int(is_blank.sum())
            counts.update(filter(None, flags))
        refuse_summary_rows(cells, ids)
        if n_blank == n_rows:
            raise ValueError(
                f"No row of {table.path} can be predicted: {counts.most_common(1)[0][0]}. Correct that."
            )
    return Written(n_rows, n_blank, counts, table.notes)


def _header(id_names: list[str], targets: list[str]) -> list[str]:
    suffixes = [""] if len(targets) == 1 else [f"_{name}" for name in targets]
    results = [
        f"{kind}{suffix}" for suffix in suffixes for kind in ("prediction", "lower", "upper")
    ] + ["flag"]
    header: list[str] = []
    for name in ["id" if is_unnamed(name) else name for name in id_names] or ["row"]:
        while name in header or name in results:
            name += "_"
        header.append(name)
    return header + results


def _id_columns(table: Table, cells: Cells, model: SavedModel, features: set[int]) -> list[int]:
    """The columns that were IDs in fitting or, if the table has none of them, any that look like IDs."""
    remembered = (
        table.header.find_all(name for name in model.id_columns if not is_unnamed(name)) - features
    )
    detected = find_ids(cells, table.grid.n_id_columns, features)
    return sorted(
        remembered.union(
            column
            for column in detected
            if not remembered or is_unnamed(cells.header.names[column])
        )
    )
