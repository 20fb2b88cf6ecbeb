"""`selftrain suggest`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option, echo

import selftrain as st
from selftrain.cli.option_groups import with_option_groups
from selftrain.cli.reading import (
    Force,
    LabelOptions,
    ReadingOptions,
    RoleOptions,
    TablePath,
    decide_reading,
)
from selftrain.cli.terminal import clear_of, noting_warnings, say, show_table, to_json
from selftrain.output import (
    as_spreadsheet_text,
    check_outputs,
    check_replaceable,
    csv_writer,
)

_HEADER = re.compile(rb"(\xef\xbb\xbf)?(id|row),rank\s*")


@with_option_groups
def suggest(
    table: TablePath,
    n_rows: Annotated[int, Option("--rows", "-n", min=1, help="How many rows to choose.")] = 20,
    target: Annotated[
        list[str] | None, Option("--target", "-t", help="The column of labels so far, if any.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the list as CSV.")] = None,
    *,
    labels: LabelOptions,
    json: Annotated[bool, Option("--json", help="Print the list as JSON.")] = False,
    force: Force = False,
    roles: RoleOptions,
    reading: ReadingOptions,
) -> None:
    """List the rows that are most worth sending to the lab, best first."""
    from selftrain.cli.report import describe_reading
    from selftrain.cli.report_text import print_reading
    from selftrain.tables.training import rows_of

    check_outputs([output], [table, labels.labels])
    if not force:
        check_replaceable(output, "a list of suggestions with nothing added", _holds_suggestions)
    data = rows_of(decide_reading(table, target, roles, reading, labels), needs_labels=False)
    if not target:
        data.notes.append(
            "Every row counts as unlabelled. If some have labels, name their column with --target."
        )
    with noting_warnings(data.notes):
        chosen = st.suggest_rows(data.X, n_rows, data.y if target else None, data.groups)
    names, heading = [data.row_names[row] for row in chosen], "id" if data.id_columns else "row"
    if output:
        with csv_writer(output) as writer:
            writer.writerow([heading, "rank"])
            writer.writerows(
                (as_spreadsheet_text(name), rank) for rank, name in enumerate(names, start=1)
            )
    with clear_of(output):
        if json:
            echo(to_json(describe_reading(data) | {"suggested": names}))
            return
        print_reading(describe_reading(data))
        if output:
            say(f"Wrote the {len(names):,} rows most worth labelling to {output}.")
        else:
            say()
            show_table(["rank", heading], enumerate(names, start=1))


def _holds_suggestions(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_HEADER.fullmatch(file.readline(100)))
