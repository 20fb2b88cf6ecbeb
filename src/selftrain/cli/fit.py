"""`selftrain fit`."""

import re
import warnings
from dataclasses import dataclass
from functools import partial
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
from selftrain.output import check_outputs, check_picture, check_replaceable, is_standard_output

if TYPE_CHECKING:
    from selftrain.cli.fit_report import FitReport
    from selftrain.learning.judging.bounds import BoundsChoice
    from selftrain.tables.training import TrainingRows

MAX_FIT_SIDE = 20_000  # of the Gram matrix that is decomposed

_of_paper = partial(Option, rich_help_panel="The paper's rounds")
_BOUNDS_HELP = "What predictions stay within: auto, none, or LOW,HIGH with either end left empty."


@dataclass(frozen=True)
class FitOutputs:
    """What to write, and in which form to report."""

    output: Annotated[Path | None, Option("--output", "-o", help="Write the model here.")] = None
    held_out: Annotated[
        Path | None, Option(help="Write each labelled row's held-out prediction to this CSV file.")
    ] = None
    plot: Annotated[Path | None, Option(help="Write a picture of the fit: .png, .pdf or .svg.")] = (
        None
    )
    json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False
    force: Force = False

    def check(self, inputs: list[Path | None]) -> None:
        from selftrain.cli.held_out import holds_held_out

        check_outputs([self.output, self.held_out, self.plot], inputs)
        if is_standard_output(self.output) and is_standard_output(self.held_out):
            raise ValueError("--output and --held-out cannot both go to the screen. Name a file.")
        if not self.force:
            check_replaceable(self.output, "a selftrain model", _holds_a_model)
            check_replaceable(self.held_out, "a table of held-out predictions", holds_held_out)
        check_picture(self.plot, force=self.force)


@dataclass(frozen=True)
class ModelOptions:
    """Which model to fit."""

    linear: Annotated[bool, Option("--linear", help="Fit one coefficient for each feature.")] = (
        False
    )
    bounds: Annotated[str, Option(help=_BOUNDS_HELP)] = "auto"
    criterion: Annotated[
        str, _of_paper(help="average predicts best; loo or igcv keeps the paper's best round.")
    ] = "average"
    rounds: Annotated[int | None, _of_paper(min=0, help="Show up to this many rounds.")] = None
    batch_size: Annotated[int | None, _of_paper(help="Unlabelled rows a round.")] = None
    seed: Annotated[int, _of_paper(min=0, help="Shuffles the unlabelled rows.")] = 0

    @property
    def linear_option(self) -> str | None:
        """The option that makes the model linear, if any does."""
        if self.criterion != "average":
            return f"--criterion {self.criterion}"
        return "--linear" if self.linear else None

    def check(self) -> None:
        from selftrain.checks import check_choice

        check_choice("--criterion", self.criterion, ("average", "loo", "igcv"))
        if isinstance(_parse_bounds(self.bounds), tuple) and self.linear_option:
            raise ValueError(
                f"{self.linear_option} fits a straight line, which cannot keep to --bounds. "
                "Leave out one of the two."
            )

    def estimator(self, data: "TrainingRows") -> Any:
        if not self.linear_option:
            return st.FewLabelRegressor(data.covariates, _parse_bounds(self.bounds))
        _refuse_for_linear(data, self.linear_option)
        if self.criterion == "average":
            return st.SelfTrainingRegressorCV(covariates=data.covariates)
        return self.by_rounds(self.criterion).set_params(covariates=data.covariates)

    def by_rounds(self, criterion: str) -> Any:
        n_rounds = 10 if self.rounds is None else self.rounds
        return st.SelfTrainingRegressorCV(
            criterion, n_rounds=n_rounds, batch_size=self.batch_size, random_state=self.seed
        )


@with_option_groups
def fit(
    table: TablePath,
    target: Annotated[
        list[str], Option("--target", "-t", help="The column to predict. Repeat it for several.")
    ],
    *,
    labels: LabelOptions,
    unlabelled: UnlabelledOptions,
    outputs: FitOutputs,
    roles: RoleOptions,
    reading: ReadingOptions,
    method: ModelOptions,
) -> None:
    """Fit a table, and say how well it will predict. An empty target marks an unlabelled row."""
    from selftrain.tables.training import rows_of

    outputs.check([table, labels.labels, unlabelled.unlabelled])
    method.check()
    data = rows_of(decide_reading(table, target, roles, reading, labels, unlabelled))
    if min(int(data.labelled.sum(axis=0).max()), data.X.shape[1]) > MAX_FIT_SIDE:
        raise ValueError(
            f"Labelled rows and features are both over the limit of {MAX_FIT_SIDE:,}. "
            "Keep fewer of one."
        )
    model, report = _fit_and_describe(data, method)
    _write(model, report, data, outputs)


def _fit_and_describe(
    data: "TrainingRows", method: ModelOptions
) -> tuple["st.SavedModel", "FitReport"]:
    from selftrain.cli.fit_report import describe_fit, describe_rounds
    from selftrain.learning.engine import SuspectLabelWarning

    with noting_warnings(data.notes):
        warnings.simplefilter("ignore", SuspectLabelWarning)  # The report names them by their IDs.
        estimator = method.estimator(data).fit(data.X, data.y, data.weights, data.groups)
        model = st.SavedModel.from_estimator(
            estimator, data.targets, data.features, data.id_columns, roles=data.roles
        )
        by_rounds = estimator if method.criterion != "average" else None
        if by_rounds is None and (method.rounds is not None or method.batch_size is not None):
            by_rounds = _rounds_for_comparison(data, model, method)
    report = describe_fit(data, model, estimator, method.criterion)
    if by_rounds is not None:
        for index, facts in enumerate(report.facts["targets"]):
            facts["rounds"] = describe_rounds(by_rounds, index)
    return model, report


def _rounds_for_comparison(
    data: "TrainingRows", model: "st.SavedModel", method: ModelOptions
) -> Any:
    """The paper's procedure, on the numbers that the model saw. The model stands if it fails."""
    numbers = model.encoded(data.X)
    try:
        return method.by_rounds("loo").fit(numbers, data.y, data.weights, data.groups)
    except ValueError as error:
        data.notes.append(f"The paper's rounds could not be run for comparison. {error}")
        return None


def _write(
    model: "st.SavedModel", report: "FitReport", data: "TrainingRows", outputs: FitOutputs
) -> None:
    from selftrain.cli.fit_text import print_fit, say_what_was_saved
    from selftrain.cli.held_out import write_held_out

    if outputs.output:
        model.save(outputs.output)
    if outputs.held_out:
        write_held_out(data, report.held_out, outputs.held_out)
    if outputs.plot:
        from selftrain.cli.pictures import save_fit_picture

        save_fit_picture(report, data, outputs.plot)
    with clear_of(outputs.output), clear_of(outputs.held_out):
        if outputs.json:
            echo(to_json(report.facts))
            return
        print_fit(report.facts)
        if outputs.held_out:
            say(f"Wrote the held-out predictions to {outputs.held_out}.")
        if outputs.plot:
            say(f"Wrote the picture to {outputs.plot}.")
        say_what_was_saved(report.facts, outputs.output)


def _parse_bounds(text: str) -> "BoundsChoice":
    from selftrain.learning.judging.bounds import check_bounds

    word = text.strip().lower()
    if word in ("auto", "none"):
        return "auto" if word == "auto" else None
    ends = [end.strip() for end in re.split("[,:]", word)]
    try:
        return check_bounds([None if end in ("", "none") else float(end) for end in ends])
    except ValueError:
        raise ValueError(
            f"--bounds must be auto, none, or LOW,HIGH with LOW below HIGH; got {text!r}. "
            "Write 0,100 for both ends, or leave one of them empty."
        ) from None


def _refuse_for_linear(data: "TrainingRows", option: str) -> None:
    from selftrain.tables.names import list_some

    faults = {
        "hold categories": data.categories,
        "hold molecules or sequences": data.X.attrs.get("strings", []),
        # A gap in a covariate stands for its average, so only those of features are in the way.
        "have gaps": [name for name in data.gaps if name not in data.covariates],
    }
    for what, names in faults.items():
        if names:
            raise ValueError(
                f"{option} needs a number in every cell, but {len(names):,} column(s) {what}: "
                f"{list_some(names)}. Leave them out with --drop, or fit without {option}."
            )


def _holds_a_model(path: Path) -> bool:
    """Even a damaged one, or one of another version."""
    from selftrain.saved.model_file import FORMAT

    with path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(200)
