"""The command sweep: theory and simulation for a grid of settings."""

from contextlib import ExitStack
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import selftrain as st
from selftrain.cli.cases import (
    TrialOptions,
    load_covariance,
    names_a_file,
    parse_flags,
    parse_numbers,
)
from selftrain.cli.option_groups import with_option_groups
from selftrain.cli.reading import Force, LabelOptions, ReadingOptions, RoleOptions
from selftrain.cli.simulate import NO_MEAN, holds_risks
from selftrain.cli.table_data import DataOptions, read_data
from selftrain.cli.terminal import say
from selftrain.output import atomic_path, check_outputs, check_picture, check_replaceable, is_stream

if TYPE_CHECKING:
    from selftrain.research.studies.cases import Build

_SHORT_NAMES = {
    "n": "n_samples",
    "p": "n_features",
    "rounds": "n_rounds",
    "trials": "n_trials",
    "noise": "noise_std",
}
_SETTINGS_HELP = (
    "NAME=VALUES for the settings of simulate, such as aspect_ratio=0.5:3:11 (from, to, count), "
    "ridge=1e-4:1:9:log (a log range), covariance=ar1,mine.npy (a list) or "
    "spikes=25/5 (one point with two spikes)."
)


@with_option_groups
def sweep(
    settings: Annotated[list[str], Argument(help=_SETTINGS_HELP)],
    output: Annotated[Path, Option("--output", "-o", help="The CSV file, or - to print it.")],
    plot: Annotated[Path | None, Option(help="Write a picture: .png, .pdf or .svg.")] = None,
    plot_against: Annotated[
        str | None,
        Option(
            help="The setting on the picture's x-axis, or round.",
            show_default="the one with most values, if it has four",
        ),
    ] = None,
    scheduler: Annotated[str | None, Option(help="Address of a Dask scheduler to run on.")] = None,
    force: Force = False,
    *,
    trials: TrialOptions,
    data: DataOptions,
    roles: RoleOptions,
    labels: LabelOptions,
    reading: ReadingOptions,
) -> None:
    """Write theory and simulation for a grid of settings. Run it again to resume it."""
    from selftrain.research.studies.checkpoint import Checkpoint
    from selftrain.research.studies.sweeps import Sweep

    grid = dict(map(_parse_setting, settings))
    if len(grid) < len(settings):
        raise ValueError("A setting is given twice. Put all its values in one list.")
    files = [name for name in grid.get("covariance", []) if names_a_file(name)]
    check_outputs([output, plot], [*map(Path, files), data.data, labels.labels])
    check_picture(plot, force=force)
    if not is_stream(output) and output.suffix.lower() != ".csv":
        raise ValueError(f"--output must end in .csv; got {output}.")
    if not force:
        check_replaceable(output, "a table of risks", holds_risks)
    if plot_against and not plot:
        raise ValueError("--plot-against describes a picture. Add --plot FILE, or leave it out.")
    if plot:
        from selftrain.plots.canvas import save_figure
        from selftrain.plots.sweeps import choose_layout, draw_sweep

        layout = choose_layout(grid, plot_against and _full_name(plot_against))

    real = read_data(data, roles, reading, labels, trials)
    for note in real.notes if real else []:
        say(f"Note: {note}", err=True)
    covariances = {name: load_covariance(Path(name)) for name in files}
    build = _builder(covariances, real.settings() if real else {})
    planned = Sweep(grid, build, trials.trials, trials.seed, trials.error_rates)
    checkpoint = None
    if not is_stream(output):
        checkpoint = Checkpoint(output.with_name(f"{output.name}.unfinished"))
    with ExitStack() as stack:
        if scheduler:
            _use_dask(scheduler, stack)
        table = planned.run(checkpoint, trials.jobs, progress=True)

    with atomic_path(output) as temporary:
        table.to_csv(temporary, index=False)
    if plot:
        save_figure(draw_sweep(table, layout, build), plot)
    if checkpoint:
        checkpoint.remove(planned.keys)
        say(f"Wrote {len(table):,} rows to {output}.")
    if "median" in table:
        advice = "Where the median column is filled, read it in place of the simulated one."
        say(f"{NO_MEAN} {advice}", err=True)
    if "caution" in table:
        say("The theory may be well off at some points. The column caution says why.", err=True)


def _builder(covariances: "dict[str, st.Covariance]", defaults: dict[str, Any]) -> "Build":
    """The grid keeps a file's name, for the table, while the workers get its contents."""

    @wraps(st.make_case)
    def build(covariance: str = "spiked", **others: Any) -> Any:
        return st.make_case(covariance=covariances.get(covariance, covariance), **defaults | others)

    return build


def _full_name(name: str) -> str:
    name = name.replace("-", "_")
    return _SHORT_NAMES.get(name, name)


def _parse_setting(setting: str) -> tuple[str, list[Any]]:
    given_name, _, text = setting.partition("=")
    name = _full_name(given_name)
    if text and name in ("covariance", "chain", "method", "rows"):
        return name, text.split(",")
    if name == "hard_labels":
        return name, [parse_flags(name, part, "/") for part in text.split(",")]
    if text and ":" not in text:
        return name, [parse_numbers(name, part, "/") for part in text.split(",")]
    if text.removesuffix(":log").count(":") != 2:
        raise ValueError(
            "Write a setting as NAME=A,B,C, NAME=FROM:TO:COUNT or NAME=FROM:TO:COUNT:log; "
            f"got {setting!r}."
        )
    return name, _parse_range(name, text)


def _parse_range(name: str, text: str) -> list[float]:
    import numpy as np

    from selftrain.checks import check_count, check_number
    from selftrain.research.studies.sweeps import MAX_POINTS

    is_log = text.endswith(":log")
    first, last, count = parse_numbers(name, text.removesuffix(":log"), ":")
    if is_log and min(first, last) <= 0:
        raise ValueError(f"A log range must run between positive numbers; got '{name}={text}'.")
    first, last = (check_number(name, end, low=-1e150) for end in (first, last))
    count = check_count(f"The count of {name}", count, high=MAX_POINTS)
    values = np.geomspace(first, last, count) if is_log else np.linspace(first, last, count)
    if name.startswith("n_"):
        return list(dict.fromkeys(round(value) for value in values))
    # Rounding gives 0.3 and not 0.30000000000000004, which would be another point of the sweep.
    return list(dict.fromkeys(float(f"{value:.12g}") for value in values))


def _use_dask(address: str, stack: ExitStack) -> None:
    from joblib import parallel_config

    try:
        distributed = import_module("distributed")
    except ImportError:
        raise ValueError(
            '--scheduler needs Dask. In the checkout, run: pip install ".[dask]"'
        ) from None
    stack.enter_context(distributed.Client(address))
    stack.enter_context(parallel_config(backend="dask"))
