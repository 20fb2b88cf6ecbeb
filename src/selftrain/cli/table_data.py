"""The options that put a labelled table in place of a made-up problem, and its reading."""

from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

import selftrain as st
from selftrain.cli.cases import TrialOptions
from selftrain.cli.reading import LabelOptions, ReadingOptions, RoleOptions, decide_reading

_of_data = partial(Option, rich_help_panel="Real data")

# By default a round takes half of the rows, up to this many. More rows a round would make
# resampling slow, and fewer would make the theory less accurate.
_MOST_ROWS_BY_DEFAULT = 100


@dataclass(frozen=True)
class DataOptions:
    """Which table to study, and how."""

    data: Annotated[
        Path | None, _of_data(metavar="TABLE", help="Draw real rows and labels from this table.")
    ] = None
    target: Annotated[str | None, _of_data("--target", "-t", help="The column of labels.")] = None
    test_share: Annotated[float, _of_data(help="The share of the samples to test on.")] = 0.25
    standardise: Annotated[
        bool, _of_data("--standardise", help="Divide each column by its standard deviation.")
    ] = False
    kernel: Annotated[str, _of_data(help="linear or gaussian.")] = "linear"


class TableData(NamedTuple):
    """A table, ready to study. `notes` say what was done to it."""

    dataset: "st.Dataset"
    notes: list[str]

    def settings(self) -> dict[str, Any]:
        """Arguments for `make_case`, which other options may override."""
        n_samples = min(len(self.dataset.X) // 2, _MOST_ROWS_BY_DEFAULT)
        return {"data": self.dataset, "n_samples": n_samples}

    def describe(self) -> str:
        n_rows, n_columns = self.dataset.X.shape
        return (
            f"{n_rows:,} rows of {n_columns:,} centred columns to draw from, and "
            f"{len(self.dataset.X_test):,} to test on. The risk is the mean squared test error, "
            f"and predicting the mean gives {(self.dataset.y_test**2).mean():.4g}."
        )


def refuse_if_given(group: Any, reason: str) -> None:
    """Refuse any option of a group that is not at its default, so that none is ignored silently."""
    for field in fields(group):
        if getattr(group, field.name) not in (field.default, []):
            option = "id" if field.name == "ids" else field.name.replace("_", "-")
            raise ValueError(f"--{option} {reason}")


def read_data(
    options: DataOptions,
    roles: RoleOptions,
    reading: ReadingOptions,
    labels: LabelOptions,
    trials: TrialOptions,
) -> TableData | None:
    """The table that the options name, split by the seed. None if they name no table."""
    if options.data is None:
        for group in (options, roles, reading, labels):
            refuse_if_given(group, "applies to a table. Add --data FILE, or leave it out.")
        return None
    _check(options, roles)
    if trials.error_rates:
        raise ValueError("--error-rates needs a known truth, which a table lacks. Leave it out.")
    assert options.target is not None

    import numpy as np

    from selftrain.research.data.splitting import choose_test_rows, dataset_from_frame
    from selftrain.tables.names import list_some
    from selftrain.tables.training import rows_of

    rows = rows_of(decide_reading(options.data, [options.target], roles, reading, labels))
    is_labelled = ~np.isnan(rows.y[:, 0])
    frame, y = rows.X[is_labelled], rows.y[is_labelled, 0]
    if len(texts := frame.select_dtypes(exclude=["number", "bool", "category"]).columns):
        raise ValueError(
            f"The column {texts[0]!r} holds molecules or sequences, and this command needs numbers "
            "or categories. Give a table of their descriptors, or leave it out with --drop."
        )
    groups = np.arange(len(y)) if rows.groups is None else rows.groups[is_labelled]
    is_test = choose_test_rows(groups, options.test_share, trials.seed)
    dataset = dataset_from_frame(
        frame, y, is_test, standardise=options.standardise, kernel=options.kernel
    )

    notes = list(rows.notes)
    if rows.set_aside:
        notes.append(f"These columns are not features: {list_some(list(rows.set_aside))}.")
    if n_unlabelled := int((~is_labelled).sum()):
        notes.append(f"{n_unlabelled:,} row(s) have no label, and were left out.")
    if n_gaps := int(frame.isna().to_numpy().sum()):
        notes.append(f"{n_gaps:,} gap(s) were filled with their column's mean, or with no level.")
    return TableData(dataset, notes)


def _check(options: DataOptions, roles: RoleOptions) -> None:
    from selftrain.checks import check_choice
    from selftrain.research.data.splitting import KERNELS

    if options.target is None:
        raise ValueError("--data needs --target, the name of the column that holds the labels.")
    if not 0 < options.test_share < 1:
        raise ValueError(f"--test-share must lie between 0 and 1; got {options.test_share}.")
    check_choice("--kernel", options.kernel, KERNELS)
    for name, value in [("covariates", roles.covariates), ("weights", roles.weights)]:
        if value:
            raise ValueError(
                f"--{name} does not apply here, as these fits treat all rows and all columns "
                "alike. Leave it out."
            )
