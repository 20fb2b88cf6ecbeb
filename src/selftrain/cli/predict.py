"""`selftrain predict`, and `selftrain example` to try it on."""

from pathlib import Path
from typing import Annotated

from typer import Option

import selftrain as st
from selftrain.cli.option_groups import with_option_groups
from selftrain.cli.reading import Coverage, Force, IdColumns, ModelPath, ReadingOptions, TablePath
from selftrain.cli.terminal import clear_of, say
from selftrain.output import atomic_path, check_outputs, check_replaceable, is_stream

_EXAMPLE = Path("example.csv")


@with_option_groups
def predict(
    model: ModelPath,
    table: TablePath,
    output: Annotated[
        Path, Option("--output", "-o", help="The CSV file to write, or - for the screen.")
    ],
    coverage: Coverage = 0.9,
    ids: IdColumns = None,
    force: Force = False,
    *,
    reading: ReadingOptions,
) -> None:
    """Write a prediction and an interval for each row of a table."""
    from selftrain.tables.predictions import holds_predictions, write_predictions

    check_outputs([output], [model, table])
    if not force:
        check_replaceable(output, "a table of predictions", holds_predictions)
    saved = st.load_model(model)
    intervals = f"{100 * coverage:g}% intervals"
    if any(error.half_width(coverage) == float("inf") for error in saved.errors):
        say(f"Note: there were too few labels to bound {intervals}. Lower --coverage.", err=True)
    written = write_predictions(saved, reading.source(table), output, coverage, ids or ())
    for note in written.notes:
        say(f"Note: {note}", err=True)
    with clear_of(output):
        say(f"Wrote {written.n_rows:,} rows, with {intervals}, to {output}.")
        if flags := written.flags:
            common = "; ".join(f"{flag} ({count:,})" for flag, count in flags.most_common(3))
            n_blank = f"{written.n_blank:,} of them left blank"
            say(f"{flags.total():,} row(s) are flagged, and {n_blank}: {common}.")


def example(
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")] = _EXAMPLE,
) -> None:
    """Write a small table of simulated spectra to try fit and predict on."""
    check_outputs([output])
    if output.exists() and not is_stream(output):
        raise ValueError(f"{output} exists already. Remove it, or choose another --output.")
    with atomic_path(output) as temporary:
        st.example_table().to_csv(temporary, index=False)
    with clear_of(output):
        say(f"Wrote {output}. Next: selftrain fit {output} --target sugar --output model.json")
