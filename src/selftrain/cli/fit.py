"""`selftrain fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

import selftrain as st
from selftrain.cli.option_groups import with_option_groups
from selftrain.cli.reading import (
    Force,
    LabelOptions,
    ReadingOptions,
    RoleOptions,
    TablePath,
    UnlabelledOptions,
    decide_reading,
)
from selftrain.cli.terminal import clear_of, noting_warnings, say, to_json
from selftrain.output import check_outputs, check_picture, check_replaceable

if TYPE_CHECKING:
    from selftrain.tables.training import TrainingRows

MAX_FIT_SIDE = 20_000  # of the Gram matrix that is decomposed

_PAPER = "The paper's rounds"


@with_option_groups
def fit(
    table: TablePath,
    target: Annotated[
        list[str], Option("--target", "-t", help="The column to predict. Repeat it for several.")
    ],
    output: Annotated[Path | None, Option("--output", "-o", help="Write the model here.")] = None,
    *,
    labels: LabelOptions,
    unlabelled: UnlabelledOptions,
    linear: Annotated[
        bool, Option("--linear", help="Fit one coefficient for each feature.")
    ] = False,
    plot: Annotated[
        Path | None, Option(help="Write a picture of the fit: .png, .pdf or .svg.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    force: Force = False,
    roles: RoleOptions,
    reading: ReadingOptions,
    criterion: Annotated[
        str,
        Option(
            help="average predicts best; loo or igcv keeps the paper's best round.",
            rich_help_panel=_PAPER,
        ),
    ] = "average",
    rounds: Annotated[
        int | None, Option(min=0, help="Show up to this many rounds.", rich_help_panel=_PAPER)
    ] = None,
    batch_size: Annotated[
        int | None, Option(help="Unlabelled rows a round.", rich_help_panel=_PAPER)
    ] = None,
    seed: Annotated[
        int, Option(min=0, help="Shuffles the unlabelled rows.", rich_help_panel=_PAPER)
    ] = 0,
) -> None:
    """Fit a table in which an empty or NA target marks an unlabelled row, and say how well it will predict."""
    from selftrain.checks import check_choice
    from selftrain.tables.training import rows_of

    check_outputs([output, plot], [table, labels.labels, unlabelled.unlabelled])
    if not force:
        check_replaceable(output, "a selftrain model", _holds_a_model)
    check_picture(plot, force=force)
    check_choice("--criterion", criterion, ("average", "loo", "igcv"))
    data = rows_of(decide_reading(table, target, roles, reading, labels, unlabelled))
    if min(int(data.labelled.sum(axis=0).max()), len(data.features)) > MAX_FIT_SIDE:
        raise ValueError(
            f"Labelled rows and features are both over the limit of {MAX_FIT_SIDE:,}. Keep fewer of one."
        )

    from selftrain.cli.report import describe_fit, describe_rounds
    from selftrain.cli.report_text import print_fit, say_what_was_saved

    paper: dict[str, Any] = {
        "n_rounds": 10 if rounds is None else rounds,
        "batch_size": batch_size,
        "random_state": seed,
    }
    with_rounds = criterion != "average" or rounds is not None or batch_size is not None
    with noting_warnings(data.notes):
        estimator = _choose_estimator(data, criterion, linear, paper).fit(
            data.X, data.y, data.weights, data.groups
        )
        model = st.SavedModel.from_estimator(
            estimator, data.targets, data.features, data.id_columns, roles=data.roles
        )
        by_round = estimator if criterion != "average" else None
        if by_round is None and with_rounds:
            by_round = _rounds_for_comparison(data, model, paper)
    report = describe_fit(data, model, estimator, criterion)
    for index, facts in enumerate(report["targets"]):
        facts["rounds"] = by_round and describe_rounds(by_round, index)
    if output:
        model.save(output)
    if plot:
        _draw(report, data, model, plot, with_rounds=with_rounds)
    with clear_of(output):
        if json:
            echo(to_json(report))
            return
        print_fit(report, with_rounds=with_rounds)
        if output:
            say_what_was_saved(report, output)
        else:
            say("No model was saved. Add --output to keep it.")


def _choose_estimator(
    data: "TrainingRows", criterion: str, linear: bool, paper: dict[str, Any]
) -> Any:
    if criterion != "average":
        _refuse_for_linear(data, f"--criterion {criterion}")
        return st.SelfTrainingRegressorCV(criterion, covariates=data.covariates, **paper)
    if linear:
        _refuse_for_linear(data, "--linear")
        return st.SelfTrainingRegressorCV(covariates=data.covariates)
    return st.FewLabelRegressor(data.covariates)


def _rounds_for_comparison(
    data: "TrainingRows", model: "st.SavedModel", paper: dict[str, Any]
) -> Any:
    """The paper's procedure, on the numbers that the model saw. The model does not need it, so it may fail."""
    numbers = model.encoded(data.X)
    try:
        return st.SelfTrainingRegressorCV("loo", **paper).fit(
            numbers, data.y, data.weights, data.groups
        )
    except ValueError as error:
        data.notes.append(f"The paper's rounds could not be run for comparison. {error}")
        return None


def _draw(
    report: dict[str, Any],
    data: "TrainingRows",
    model: "st.SavedModel",
    path: Path,
    *,
    with_rounds: bool,
) -> None:
    from selftrain.plots.canvas import save_figure
    from selftrain.plots.reports import Points, draw_fit

    labels = [column[known] for column, known in zip(data.y.T, data.labelled.T, strict=True)]
    points = [
        Points(each, each - error.residuals)
        for each, error in zip(labels, model.errors, strict=True)
    ]
    save_figure(draw_fit(report, points, with_rounds=with_rounds), path)


def _refuse_for_linear(data: "TrainingRows", option: str) -> None:
    from selftrain.tables.names import list_some

    for what, names in [("hold categories", data.categories), ("have gaps", list(data.gaps))]:
        if names:
            raise ValueError(
                f"{option} needs a number in every cell, but {len(names):,} column(s) {what}: {list_some(names)}. "
                f"Leave them out with --drop, or fit without {option}."
            )


def _holds_a_model(path: Path) -> bool:
    """Even a damaged one, or one of another version."""
    from selftrain.saved.model_file import FORMAT

    with path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(200)
