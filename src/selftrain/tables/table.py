"""The commands' reader, for use from Python."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from selftrain.tables.decision import Decision, decide
from selftrain.tables.source import Choices, ReadOptions, Source
from selftrain.tables.training import rows_of

Names = str | Sequence[str]
FileName = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Table:
    """What `read_table` gives: pandas objects, with a row for each sample.

    Attributes
    ----------
    X
        The features, with NaN for a gap. Text has the dtype "category".
    y
        A Series for one target, a DataFrame for a list of targets, or None if there is no target.
        NaN marks an unlabelled row.
    ids
        Each row's ID or, if the file has none, its number in the file.
    groups
        A number that the rows of one sample share, or None if every row is its own sample.
    weights
        The column that `weights` named, or None.
    covariates
        The names of the columns of `X` that were given as `covariates`.
    roles
        The "role" of each column of the table and the labels, and the "reason" for it.
    notes
        What ``selftrain fit`` would point out about these files.

    Examples
    --------
    >>> import selftrain as st
    >>> st.example_table().to_csv("lab.csv", index=False)
    >>> st.read_table("lab.csv", target="sugar").roles.loc["sample"].tolist()
    ['ID', 'named as an ID']
    """

    X: pd.DataFrame
    y: "pd.Series[float] | pd.DataFrame | None"
    ids: "pd.Series[str]"
    groups: "pd.Series[int] | None"
    weights: "pd.Series[float] | None"
    covariates: list[str]
    roles: pd.DataFrame
    notes: list[str]


def read_table(
    path: FileName,
    target: Names = (),
    *,
    labels: FileName | None = None,
    unlabelled: FileName | None = None,
    id: Names = (),
    features: Names = (),
    drop: Names = (),
    covariates: Names = (),
    groups: str | None = None,
    weights: str | None = None,
    exclude: Names = (),
    missing: str | float | Sequence[str | float] = (),
    transpose: bool = False,
    sheet: str | None = None,
    labels_sheet: str | None = None,
    unlabelled_sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    labels_decimal: str | None = None,
) -> Table:
    """Read a table or a file of genotypes, just as ``selftrain fit`` does.

    Each keyword does what the command's option of that name does, and one that can be repeated
    takes a list. If the files can be read in two ways that give different models, a `ValueError`
    names the option that decides.

    Parameters
    ----------
    path
        Text, a workbook, Parquet or NumPy with a row for each sample; or PLINK, VCF or HapMap.
    target
        The column to predict, or a list of them.
    labels
        A second file that holds the targets. It is joined by ID.
    unlabelled
        A file of more rows, without targets.
    id
        The column or columns that name a sample, if they are not obvious.
    features, drop
        The columns to use, and to leave out: names, patterns such as "nm*", or ranges "first:last".
    covariates
        Columns, such as batch or sex, to keep whatever the rules say. They may be in `labels`.
    groups, weights
        The column whose equal values are held out together, and the column of weights.
    exclude
        The IDs of samples to leave out.
    missing
        Codes for a gap: -999 in every column, or "y=0" in one.
    transpose
        Whether each column of the file is a sample.
    sheet, labels_sheet, unlabelled_sheet
        The sheet of each workbook. Without a second file, the last two are sheets of `path`.
    encoding, separator, decimal, labels_decimal
        For text in which they cannot be worked out.

    Returns
    -------
    Table

    Examples
    --------
    >>> import selftrain as st
    >>> st.example_table().to_csv("lab.csv", index=False)
    >>> table = st.read_table("lab.csv", target="sugar")
    >>> table.X.shape, int(table.y.count())
    ((600, 200), 40)
    >>> model = st.FewLabelRegressor().fit(table.X, table.y, groups=table.groups)
    """
    options = ReadOptions(encoding, separator, decimal, _as_list(missing), transpose)
    source = Source(Path(path), sheet, options)
    listed = map(_as_list, (features, drop, covariates, exclude))
    decision = decide(
        source,
        Choices(_as_list(target), _as_list(id), groups, weights, *listed),
        source.beside(Path(labels) if labels else None, labels_sheet, labels_decimal),
        source.beside(Path(unlabelled) if unlabelled else None, unlabelled_sheet),
    )
    rows = rows_of(decision, needs_labels=False)
    y = pd.DataFrame(rows.y, columns=rows.targets)
    return Table(
        rows.X,
        None if not rows.targets else y.iloc[:, 0] if pd.api.types.is_scalar(target) else y,
        rows.ids.to_pandas().rename("id"),
        None if rows.groups is None else pd.Series(rows.groups, name="group"),
        None if rows.weights is None else pd.Series(rows.weights, name=weights),
        rows.covariates,
        _list_roles(decision),
        rows.notes,
    )


def _list_roles(decision: Decision) -> pd.DataFrame:
    """A column that both files have is listed once, with the role in which it is used."""
    frames = []
    for file, roles in decision.roles_by_file.items():
        places = np.zeros(len(file.header.names), dtype=int)
        places[list(roles.settled)] = 1 + np.arange(len(roles.settled))
        distinct = pd.DataFrame([roles.usual, *roles.settled.values()], columns=["role", "reason"])
        frames.append(distinct.take(places).set_axis(file.header.index.rename("column")))
    if len(frames) == 1:
        return frames[0]
    own, other = frames
    own = own[own["reason"] != "taken from --labels"]
    return pd.concat([own, other[~other.index.isin(own.index)]])


def _as_list(given: Any) -> list[str]:
    if given is None:
        return []
    return [str(each) for each in (given if pd.api.types.is_list_like(given) else [given])]
