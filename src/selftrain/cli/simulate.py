"""The command simulate: theory beside simulation for one case."""

import csv
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

import selftrain as st
from selftrain.cli.cases import ProblemOptions, RoundOptions, SamplerOptions, TrialOptions
from selftrain.cli.option_groups import with_option_groups
from selftrain.cli.reading import LabelOptions, ReadingOptions, RoleOptions
from selftrain.cli.table_data import DataOptions, TableData, read_data, refuse_if_given
from selftrain.cli.terminal import say, show_table, to_json
from selftrain.output import (
    atomic_path,
    check_outputs,
    check_picture,
    check_replaceable,
    is_standard_output,
    is_stream,
)

if TYPE_CHECKING:
    from selftrain.research.studies.columns import Columns

NO_MEAN = (
    "Some risks have no mean: a noisy ridgeless fit is within one row of interpolating exactly."
)
_HEADINGS = {
    "standard_error": "standard error",
    "theory_error_rate": "theory",
    "simulated_error_rate": "simulated",
    "error_rate_standard_error": "standard error",
}

_of_output = partial(Option, rich_help_panel="The output")


@dataclass(frozen=True)
class OutputOptions:
    """Where the results go."""

    plot: Annotated[Path | None, _of_output(help="Write a picture: .png, .pdf or .svg.")] = None
    output: Annotated[
        Path | None,
        _of_output("--output", "-o", help="Write the numbers: .csv, .json, or - for CSV."),
    ] = None
    json: Annotated[bool, _of_output("--json", help="Print JSON in place of the table.")] = False
    force: Annotated[
        bool, _of_output("--force", help="Let an output replace a file of any kind.")
    ] = False

    def check(self, inputs: list[Path | None]) -> None:
        check_outputs([self.plot, self.output], inputs)
        check_picture(self.plot, force=self.force)
        path = self.output
        if path and not is_stream(path) and path.suffix.lower() not in (".csv", ".json"):
            raise ValueError(f"--output must end in .csv or .json; got {path}.")
        if not self.force:
            check_replaceable(path, "a table of risks", holds_risks)


def holds_risks(path: Path) -> bool:
    """Whether a file starts as the outputs of simulate and sweep do."""
    with path.open("rb") as file:
        start = file.read(4096)
    return b"theory,systematic,stochastic" in start or b'"best_round"' in start


@dataclass(frozen=True)
class _Results:
    theory: "st.RiskCurve | st.FitRisks | st.DataRisk"
    simulated: "st.SimulatedRisk | None"
    has_error_rates: bool

    @property
    def caution(self) -> str | None:
        return self.theory.caution if isinstance(self.theory, st.DataRisk) else None

    def columns(self) -> "Columns":
        import numpy as np

        from selftrain.research.studies.columns import error_rate_columns, risk_columns

        simulated = self.simulated
        columns = risk_columns(self.theory, simulated)
        del columns["sampler"]
        if simulated and not simulated.has_mean.all():
            for name in ("simulated", "standard_error"):
                columns[name] = np.where(simulated.has_mean, columns[name], np.nan).tolist()
            columns["median"] = simulated.median.tolist()
        if simulated and self.caution:  # Rare draws may dominate the mean, so show a typical run.
            columns["median"] = simulated.median.tolist()
        if self.has_error_rates:
            columns |= error_rate_columns(self.theory, simulated)
        return columns

    def summary(self) -> dict[str, Any]:
        simulated = self.simulated
        return {
            "best_round": self.theory.best_round,
            "method": simulated.method if simulated else "none",
            "n_trials": len(simulated.risks) if simulated else 0,
            "caution": self.caution,
            **self.columns(),
        }


@with_option_groups
def simulate(
    *,
    problem: ProblemOptions,
    rounds: RoundOptions,
    trials: TrialOptions,
    sampler: SamplerOptions,
    outputs: OutputOptions,
    data: DataOptions,
    roles: RoleOptions,
    labels: LabelOptions,
    reading: ReadingOptions,
) -> None:
    """Print theory beside simulation, round by round. The default is the paper's headline case."""
    from selftrain.research.risk import predict_risk
    from selftrain.research.studies.cases import DEFAULT_N_SAMPLES
    from selftrain.research.studies.columns import has_hard_labels

    outputs.check([problem.covariance_file, data.data, labels.labels])
    if data.data:
        for group in (problem, sampler):
            refuse_if_given(group, "describes made-up rows, and --data has its own. Leave it out.")
    round_settings = rounds.settings()
    table = read_data(data, roles, reading, labels, trials)
    settings = table.settings() if table else problem.settings()
    case, schedule = st.make_case(**settings | round_settings)
    theory, simulated = predict_risk(case, schedule, sampler.rows), None
    if trials.trials:
        simulated = st.simulate_risk(
            case, schedule, trials.trials, trials.seed, n_jobs=trials.jobs, **vars(sampler)
        )
    results = _Results(theory, simulated, trials.error_rates or has_hard_labels(schedule))

    if outputs.plot:
        _draw(outputs.plot, results)
    if outputs.output:
        _write(outputs.output, results, outputs.json)
    if not is_standard_output(outputs.output):
        if outputs.json:
            echo(to_json(results.summary()))
        else:
            sizes = rounds.n_samples or settings.get("n_samples", DEFAULT_N_SAMPLES)
            _introduce(case, sizes, table, simulated)
            _show(results)
    for note in table.notes if table else []:
        say(f"Note: {note}", err=True)
    if results.caution:
        say(f"Caution: {results.caution}", err=True)


def _introduce(
    case: "st.Problem", sizes: object, table: TableData | None, simulated: "st.SimulatedRisk | None"
) -> None:
    if table:
        say(table.describe())
    line = f"n = {sizes}" if table else f"p = {case.n_features:,}, n = {sizes}"
    if simulated:
        kind = "resamplings" if table else f"trials by the {simulated.method} sampler"
        line += f"; {len(simulated.risks):,} {kind}"
    say(line)


def _write(path: Path, results: _Results, streams_json: bool) -> None:
    with atomic_path(path) as temporary, temporary.open("w", newline="") as file:
        if path.suffix.lower() == ".json" or (is_stream(path) and streams_json):
            file.write(to_json(results.summary()) + "\n")
        else:
            columns = results.columns()
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def _draw(path: Path, results: _Results) -> None:
    from selftrain.plots.canvas import new_figure, save_figure

    drawn: list[Any] = [each for each in (results.theory, results.simulated) if each]
    figure, axes = new_figure(3 if results.has_error_rates else 2)
    st.plot_risk(*drawn, ax=axes[0])
    st.plot_parts(results.theory, ax=axes[1])
    if isinstance(results.theory, st.DataRisk):
        for ax in axes:
            ax.set_ylabel("test error")
    if results.has_error_rates:
        st.plot_error_rate(*drawn, ax=axes[2])
    save_figure(figure, path)


def _show(results: _Results) -> None:
    from selftrain.research.studies.columns import ERROR_RATE_COLUMNS

    columns = results.columns()

    def show(names: list[str]) -> None:
        rows = zip(*(columns[name] for name in names), strict=True)
        show_table([_HEADINGS.get(name, name) for name in names], rows)

    show([name for name in columns if name not in ERROR_RATE_COLUMNS])
    say(_best_round(results))
    if results.has_error_rates:
        say()
        say("Error rate, or how often the predicted sign is wrong:")
        show(["round", *ERROR_RATE_COLUMNS])
        rates = enumerate(columns[ERROR_RATE_COLUMNS[0]])
        if known := [(rate, round_) for round_, rate in rates if not math.isnan(rate)]:
            rate, round_ = min(known)
            say(f"Least error rate: {rate:.4g} in round {round_}, by theory.")


def _best_round(results: _Results) -> str:
    theory, simulated = results.theory, results.simulated
    best = theory.best_round
    if theory.total[best] == math.inf:
        return (
            "The risk is infinite: a noisy ridgeless fit has as many rows as their rank. "
            "Add ridge, or change n."
        )
    if simulated and not simulated.has_mean.all():
        by_median = f"Round {simulated.best_round} has the least median."
        return f"{NO_MEAN} The theory is only a large-size limit there. {by_median}"
    by_simulation = f", {simulated.best_round} by simulation" if simulated else ""
    return f"Best round: {best} by theory (risk {theory.total[best]:.4g}){by_simulation}."
