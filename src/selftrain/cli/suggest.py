"""`selftrain suggest`."""

import math
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

import selftrain as st
from selftrain.cli.option_groups import with_option_groups
from selftrain.cli.reading import (
    Coverage,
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

if TYPE_CHECKING:
    import pandas as pd

    from selftrain.checks import IntArray
    from selftrain.tables.training import TrainingRows

_GOAL_HELP = "Look for the best rows of --target: max, min, or a value to come near."
_HEADER = re.compile(rb"(\xef\xbb\xbf)?(id|row),rank(,prediction,lower,upper,flag)?\s*")


@with_option_groups
def suggest(
    table: TablePath,
    n_rows: Annotated[int, Option("--rows", "-n", min=1, help="How many rows to choose.")] = 20,
    target: Annotated[
        list[str] | None, Option("--target", "-t", help="The column of labels so far, if any.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the list as CSV.")] = None,
    *,
    goal: Annotated[str | None, Option(help=_GOAL_HELP)] = None,
    coverage: Coverage = 0.9,
    labels: LabelOptions,
    json: Annotated[bool, Option("--json", help="Print the list as JSON.")] = False,
    force: Force = False,
    roles: RoleOptions,
    reading: ReadingOptions,
) -> None:
    """List the rows that are most worth sending to the lab, best first."""
    import pandas as pd

    from selftrain.cli.report import describe_reading
    from selftrain.cli.report_text import print_reading
    from selftrain.estimators.suggest import MIN_LABELS
    from selftrain.estimators.suggest import suggest as choose
    from selftrain.tables.training import rows_of

    aim = _read_goal(goal)
    if not 0 < coverage < 1:
        raise ValueError(f"--coverage must be strictly between 0 and 1; got {coverage:g}.")
    check_outputs([output], [table, labels.labels])
    if not force:
        check_replaceable(output, "a list of suggestions with nothing added", _holds_suggestions)
    data = rows_of(decide_reading(table, target, roles, reading, labels), needs_labels=False)
    if not target:
        data.notes.append(
            "Every row counts as unlabelled. If some have labels, name their column with --target."
        )
    with noting_warnings(data.notes):
        y = data.y if target else None
        chosen = choose(
            data.X,
            n_rows,
            y,
            data.groups,
            goal=aim,
            covariates=data.covariates,
            weights=data.weights,
        )
        forecasts = _forecast(data, chosen.rows, coverage) if chosen.follows_goal else None
    if aim is not None and not chosen.follows_goal:
        data.notes.append(
            f"A goal needs {MIN_LABELS} or more labelled samples that differ, and more with "
            "covariates. So these are the rows that would teach most. Label them, and ask again."
        )
    names, heading = data.ids.take(chosen.rows).to_pylist(), "id" if data.id_columns else "row"
    listing = pd.DataFrame({heading: names, "rank": range(1, len(names) + 1)})
    listing = pd.concat([listing, forecasts], axis=1)
    if output:
        with csv_writer(output) as writer:
            writer.writerow(listing.columns)
            for name, *cells in listing.itertuples(index=False):
                writer.writerow([as_spreadsheet_text(name), *cells])
    with clear_of(output):
        if json:
            results = {} if forecasts is None else forecasts.to_dict("list")
            facts = {"suggested": names, "goal": aim if chosen.follows_goal else None}
            echo(to_json(describe_reading(data) | facts | results))
            return
        print_reading(describe_reading(data))
        if output:
            which = "most promising rows" if chosen.follows_goal else "rows most worth labelling"
            say(f"Wrote the {len(names):,} {which} to {output}.")
        else:
            say()
            shown = listing[["rank", *listing.columns.drop("rank")]]
            show_table(list(shown.columns), shown.itertuples(index=False))


def _read_goal(text: str | None) -> str | float | None:
    if text is None or text.lower() in ("max", "min"):
        return text and text.lower()
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise ValueError(f"--goal must be max, min, or a number such as 7.5; got {text!r}.")


def _forecast(data: "TrainingRows", rows: "IntArray", coverage: float) -> "pd.DataFrame":
    """What ``selftrain fit`` and ``selftrain predict`` would say of the chosen rows."""
    import numpy as np
    import pandas as pd

    from selftrain.learning.engine import SuspectLabelWarning

    model = st.FewLabelRegressor(data.covariates)
    with warnings.catch_warnings(action="ignore", category=SuspectLabelWarning):
        model.fit(data.X, data.y[:, 0], data.weights, data.groups)
    assert not isinstance(model.error_, list)
    if suspects := data.ids.take(model.error_.suspect).to_pylist():
        data.notes.append(f"Check the labels of {', '.join(suspects[:10])}, which look mistyped.")
    measures = model.error_.measures["model"]
    # Without any skill, a rank correlation over n samples scatters by one over the root of n.
    if not measures.rank_correlation > 1 / math.sqrt(model.error_.n_groups):
        data.notes.append(
            f"With these {measures.n_rows:,} labels the model shows no skill at ranking yet, so "
            "this batch may be little better than a random one."
        )
    if not len(rows):
        return pd.DataFrame(columns=["prediction", "lower", "upper", "flag"])
    X = data.X.iloc[rows]
    lower, upper = model.predict_interval(X, coverage).T
    flags = np.where(model.is_unfamiliar(X), "unfamiliar", "")
    return pd.DataFrame(
        {"prediction": model.predict(X), "lower": lower, "upper": upper, "flag": flags}
    )


def _holds_suggestions(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_HEADER.fullmatch(file.readline(100)))
