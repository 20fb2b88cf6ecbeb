"""A table of predictions, written a block at a time, so the input may be larger than memory."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from selftrain.output import as_spreadsheet_text, csv_writer
from selftrain.saved.saved_model import SavedModel
from selftrain.tables.cells import Cells
from selftrain.tables.file import TableFile
from selftrain.tables.names import is_unnamed
from selftrain.tables.new_rows import ModelReader
from selftrain.tables.samples import split_names
from selftrain.tables.source import Source
from selftrain.tables.summaries import refuse_summary_rows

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


@np.errstate(over="ignore", invalid="ignore")  # Cells may be huge or infinite.
def write_predictions(
    model: SavedModel, source: Source, output: Path, coverage: float, ids: Sequence[str] = ()
) -> Written:
    """Write the IDs, each target's prediction and interval, and a flag."""
    file = TableFile(source._replace(expected=model.features[:5]))
    reader, header = ModelReader(model, file), file.header
    given = list(map(header.require, split_names(ids, [file])))
    verbatim = {*given, *header.find_all(model.id_columns), *reader.verbatim}
    blocks = file.blocks(verbatim, reader.ranges)
    first = next(blocks)
    columns = given or reader.id_columns(first)

    n_rows, n_blank, counts = 0, 0, Counter[str]()
    with csv_writer(output) as writer:
        names = _header([header.names[column] for column in columns], model.targets)
        writer.writerow(map(as_spreadsheet_text, names))
        for cells in chain([first], blocks):
            _, forecast, flags, is_blank = reader.predict(cells)
            figures = np.dstack([forecast.predictions, model.intervals(forecast, coverage)])
            results = figures.reshape(len(cells), -1).astype(object)
            results[is_blank] = None
            writer.writerows(zip(*_ids(cells, columns), *results.T.tolist(), flags, strict=True))
            n_rows, n_blank = n_rows + len(cells), n_blank + int(is_blank.sum())
            counts.update(filter(None, flags))
        refuse_summary_rows(cells, columns)
        if n_blank == n_rows:
            ((flag, _),) = counts.most_common(1)
            raise ValueError(f"No row of {file.path} can be predicted: {flag}. Correct that.")
    return Written(n_rows, n_blank, counts, file.notes)


def _ids(cells: Cells, columns: list[int]) -> list[Iterable[Any]]:
    texts = (cells.text(column).fill_null("").to_pylist() for column in columns)
    return [map(as_spreadsheet_text, each) for each in texts] if columns else [cells.row_numbers]


def _header(id_names: list[str], targets: list[str]) -> list[str]:
    suffixes = [""] if len(targets) == 1 else [f"_{name}" for name in targets]
    kinds = ("prediction", "lower", "upper")
    results = [*(f"{kind}{suffix}" for suffix in suffixes for kind in kinds), "flag"]
    header: list[str] = []
    for name in ["id" if is_unnamed(name) else name for name in id_names] or ["row"]:
        while name in header or name in results:
            name += "_"
        header.append(name)
    return header + results
