"""The file of `fit --held-out`: each labelled row's prediction by a model that did not see it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from selftrain.cli.report import Scored
from selftrain.output import as_spreadsheet_text, csv_writer
from selftrain.tables.names import is_unnamed
from selftrain.tables.training import TrainingRows

_HEADER = re.compile(rb".*,\"?held_out_prediction(_.*)?,flag\s*")


def holds_held_out(path: Path) -> bool:
    """Whether a file is one that `write_held_out` wrote, with no column added since."""
    with path.open("rb") as file:
        return bool(_HEADER.fullmatch(file.readline(2**16)))


def write_held_out(data: TrainingRows, held_out: list[Scored], path: Path) -> None:
    """Write the ID, the covariates, each target's label and prediction, and a flag."""
    rows = np.unique(np.concatenate([scored.rows for scored in held_out]))
    has_own_id = len(data.id_columns) == 1 and not is_unnamed(data.id_columns[0])
    names = [data.id_columns[0] if has_own_id else "id", *data.covariates]
    columns = [pd.Series(data.ids.take(rows).to_pylist())]
    columns += [data.X[name].take(rows) for name in data.covariates]
    flags = [list[str]() for _ in rows]
    for target, scored in zip(data.targets, held_out, strict=True):
        is_only = len(data.targets) == 1
        names += [target, "held_out_prediction" if is_only else f"held_out_prediction_{target}"]
        for values in (scored.labels, scored.predictions):
            columns.append(pd.Series(values, scored.rows).reindex(rows))
        for at in np.searchsorted(rows, scored.error.suspect).tolist():
            flags[at].append(f"suspect {target}")

    with csv_writer(path) as writer:
        writer.writerow(map(as_spreadsheet_text, [*_made_distinct(names), "flag"]))
        writer.writerows(zip(*map(_cells, columns), map("; ".join, flags), strict=True))


def _made_distinct(names: list[str]) -> list[str]:
    distinct: list[str] = []
    for name in names:
        while name in distinct or name == "flag":
            name += "_"
        distinct.append(name)
    return distinct


def _cells(column: "pd.Series[float] | pd.Series[str]") -> list[object]:
    values = column.astype(object).where(column.notna(), None).tolist()
    return [as_spreadsheet_text(each) if isinstance(each, str) else each for each in values]
