"""`selftrain predict`, and `selftrain example` to try it on."""

from pathlib import Path
from typing import Annotated

from typer import Option

import selftrain as st
from selftrain.cli.reading import (
    Coverage,
    Force,
    IdColumn,
    ModelPath,
    Reading,
    TablePath,
    with_reading_options,
)
from selftrain.cli.terminal import clear_of, say
from selftrain.output import (
    atomic_path,
    check_csv_name,
    check_outputs,
    check_replaceable,
    is_stream,
)


@with_reading_options
def predict(
    model: ModelPath,
    table: TablePath,
    output: Annotated[
        Path, Option("--output", "-o", help="The CSV file to write, or - for the screen.")
    ],
    coverage: Coverage = 0.9,
    id_column: IdColumn = None,
    force: Force = False,
    *,
    reading: Reading,
) -> None:
    """Write a prediction and an interval for each row of a table."""
    from selftrain.tables.predictions import holds_predictions, write_predictions

    check_outputs([output], [model, table])
    if not force:
        check_replaceable(output, "a table of predictions", holds_predictions)
    check_csv_name(output, "Predictions")
    saved = st.load_model(model)
    if any(error.half_width(coverage) == float("inf") for error in saved.errors):
        say(
            f"Note: there were too few labels to bound {100 * coverage:g}% intervals. Lower --coverage.",
            err=True,
        )
    written = write_predictions(saved, reading.source(table), output, coverage, id_column)
    for note in written.notes:
        say(f"Note: {note}", err=True)
    with clear_of(output):
        say(f"Wrote {written.n_rows:,} rows, with {100 * coverage:g}% intervals, to {output}.")
        if written.flags:
            common = "; ".join(
                f"{flag} ({count:,})" for flag, count in written.flags.most_common(3)
            )
            say(
                f"{written.flags.total():,} row(s) are flagged, and {written.n_blank:,} of them left blank: {common}."
            )


def example(
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")] = Path(
        "example.csv"
    ),
) -> None:
    """Write a small table of simulated spectra to try fit and predict on."""
    check_outputs([output])
    if output.exists() and not is_stream(output):
        raise ValueError(f"{output} exists already. Remove it, or choose another --output.")
    with atomic_path(output) as temporary:
        st.example_table().to_csv(temporary, index=False)
    with clear_of(output):
        say(f"Wrote {output}. Next: selftrain fit {output} --target sugar --output model.json")
