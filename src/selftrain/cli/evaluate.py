"""`selftrain evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

import selftrain as st
from selftrain.cli.option_groups import with_option_groups
from selftrain.cli.reading import (
    Coverage,
    Force,
    IdColumns,
    LabelOptions,
    ModelPath,
    ReadingOptions,
    TablePath,
)
from selftrain.cli.terminal import to_json
from selftrain.output import check_outputs, check_picture


@with_option_groups
def evaluate(
    model: ModelPath,
    table: TablePath,
    *,
    labels: LabelOptions,
    ids: IdColumns = None,
    coverage: Coverage = 0.9,
    plot: Annotated[
        Path | None, Option(help="Write a picture of the result: .png, .pdf or .svg.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    force: Force = False,
    reading: ReadingOptions,
) -> None:
    """Score a saved model on newly labelled rows, and say whether it keeps its promise."""
    from selftrain.cli.evaluation_report import describe_evaluation
    from selftrain.cli.evaluation_text import print_evaluation
    from selftrain.tables.new_rows import read_labelled_rows

    check_outputs([plot], [model, table, labels.labels])
    check_picture(plot, force=force)
    saved, source = st.load_model(model), reading.source(table)
    rows = read_labelled_rows(saved, source, labels.source(source), ids or ())
    if rows.is_blank.all():
        raise ValueError(
            f"No labelled row of {table} can be predicted: {rows.flags[0]}. Correct that."
        )
    report = describe_evaluation(rows, saved, coverage)
    if plot:
        from selftrain.cli.pictures import save_evaluation_picture

        save_evaluation_picture(report, plot)
    if json:
        echo(to_json(report.facts))
    else:
        print_evaluation(report.facts)
