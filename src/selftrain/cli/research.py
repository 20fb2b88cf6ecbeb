"""The commands for researchers: simulate, sweep and reproduce."""

import csv
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, echo

import selftrain as st
from selftrain.cli.terminal import say, show_table, to_json
from selftrain.output import (
    atomic_path,
    check_outputs,
    check_picture,
    is_standard_output,
    is_stream,
)

Trials = Annotated[
    int, Option("--trials", "--n-trials", min=0, help="Simulated runs; 0 for theory alone.")
]
SeedOption = Annotated[int, Option(min=0, help="Seed of the random numbers.")]
Jobs = Annotated[int, Option(help="Workers; -1 uses all cores.")]

_SHORT_NAMES = {
    "n": "n_samples",
    "p": "n_features",
    "rounds": "n_rounds",
    "trials": "n_trials",
    "noise": "noise_std",
}
_NO_MEAN = (
    "Some risks have no mean: a noisy ridgeless fit is within one row of interpolating exactly."
)


def simulate(
    covariance: Annotated[
        str,
        Option(
            help="spiked, power-law, ar1, identity, or a .npy file of variances or of a matrix."
        ),
    ] = "spiked",
    spikes: Annotated[
        str | None, Option(help="Spike variances, such as 25,5.", show_default="25")
    ] = None,
    exponent: Annotated[float | None, Option(help="Of the power law.", show_default="1")] = None,
    correlation: Annotated[float | None, Option(help="Of AR(1).", show_default="0.5")] = None,
    signal: Annotated[
        str | None,
        Option(
            help="Coefficients on the spikes, or the first ones.", show_default="1 each, or ten 1s"
        ),
    ] = None,
    bulk_signal: Annotated[float, Option(help="Norm of the coefficients off the spikes.")] = 0.0,
    noise_std: Annotated[float, Option("--noise-std", "--noise", help="Of the real labels.")] = 1.0,
    n_samples: Annotated[
        str, Option("--n-samples", "-n", help="Rows a round: one value, or one each.")
    ] = "500",
    n_features: Annotated[
        str | None, Option("--n-features", "-p", help="Features.", show_default="2n")
    ] = None,
    aspect_ratio: Annotated[float | None, Option(help="p/n, in place of --n-features.")] = None,
    ridge: Annotated[str, Option(help="One value, or one for each round from 0.")] = "0",
    rounds: Annotated[
        int | None,
        Option(
            "--rounds",
            "--n-rounds",
            help="Rounds after round 0.",
            show_default="as lists imply, or 20",
        ),
    ] = None,
    label_noise_std: Annotated[
        str, Option(help="Noise on pseudo-labels: one value, or one for each later round.")
    ] = "0",
    real_weight: Annotated[
        str, Option(help="Weight of real labels: one value, or one for each later round.")
    ] = "0",
    chain: Annotated[
        str,
        Option(
            help="What later rounds fit: fresh, same-rows, same-rows-redrawn, accumulating or keep-real."
        ),
    ] = "fresh",
    rows: Annotated[str, Option(help="gaussian, rademacher or student-t.")] = "gaussian",
    degrees_of_freedom: Annotated[float, Option(help="Of student-t rows.")] = 5.0,
    method: Annotated[
        str, Option(help="auto, spiked, matrix-free, triangular or direct.")
    ] = "auto",
    trials: Trials = 200,
    seed: SeedOption = 0,
    jobs: Jobs = -1,
    plot: Annotated[Path | None, Option(help="Write a picture: .png, .pdf or .svg.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the numbers: .csv, .json, or - for CSV.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
) -> None:
    """Print theory beside simulation, round by round. The default is the paper's headline case."""
    import numpy as np

    from selftrain.research.studies.columns import risk_columns

    matrix_path = Path(covariance) if _is_file(covariance) else None
    check_outputs([plot, output], [matrix_path])
    check_picture(plot)
    streams = output is not None and is_stream(output)
    if output and not streams and output.suffix.lower() not in (".csv", ".json"):
        raise ValueError(f"--output must end in .csv or .json; got {output}.")
    case = st.make_case(
        covariance=_load_covariance(matrix_path) if matrix_path else covariance,
        spikes=_numbers("--spikes", spikes),
        exponent=exponent,
        correlation=correlation,
        signal=_numbers("--signal", signal),
        bulk_signal=bulk_signal,
        noise_std=noise_std,
        n_samples=_numbers("--n-samples", n_samples),
        n_features=_numbers("--n-features", n_features),
        aspect_ratio=aspect_ratio,
        n_rounds=rounds,
        ridge=_numbers("--ridge", ridge),
        label_noise_std=_numbers("--label-noise-std", label_noise_std),
        real_weight=_numbers("--real-weight", real_weight),
        chain=chain,
    )
    theory = st.deterministic_risk(*case)
    simulated = (
        st.simulate_risk(
            *case,
            trials,
            seed,
            method,
            rows=rows,
            degrees_of_freedom=degrees_of_freedom,
            n_jobs=jobs,
        )
        if trials
        else None
    )
    columns = risk_columns(theory, simulated)
    if simulated and not simulated.has_mean.all():
        for name in ("simulated", "standard_error"):
            columns[name] = np.where(simulated.has_mean, columns[name], np.nan).tolist()
        columns["median"] = simulated.median.tolist()
    sampler = columns.pop("sampler")[0]
    summary = to_json(
        {"best_round": theory.best_round, "method": sampler, "n_trials": trials, **columns}
    )

    if plot:
        _draw(plot, theory, simulated)
    if output:
        with atomic_path(output) as temporary, temporary.open("w", newline="") as file:
            if output.suffix.lower() == ".json" or (streams and json):
                file.write(summary + "\n")
            else:
                csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    if output and is_standard_output(output):
        return
    if json:
        echo(summary)
        return
    sizes = f"p = {case[0].n_features:,}, n = {n_samples}"
    say(f"{sizes}; {trials:,} trials by the {sampler} sampler" if trials else sizes)
    show_table([name.replace("_", " ") for name in columns], zip(*columns.values(), strict=True))
    say(_best_round(theory, simulated))


def _draw(
    path: Path, theory: "st.RiskCurve | st.FitRisks", simulated: "st.SimulatedRisk | None"
) -> None:
    from selftrain.plots.canvas import new_figure, save_figure

    figure, (left, right) = new_figure(2)
    results = (theory, simulated) if simulated else (theory,)
    st.plot_risk(*results, ax=left)
    st.plot_parts(theory, ax=right)
    save_figure(figure, path)


def _best_round(theory: "st.RiskCurve | st.FitRisks", simulated: "st.SimulatedRisk | None") -> str:
    best = theory.best_round
    if theory.total[best] == float("inf"):
        return "The risk is infinite: a noisy ridgeless fit has as many rows as features. Add ridge, or change n."
    if simulated and not simulated.has_mean.all():
        by_median = f"Round {simulated.best_round} has the least median."
        return f"{_NO_MEAN} The theory is only a large-size limit there. {by_median}"
    by_simulation = f", {simulated.best_round} by simulation" if simulated else ""
    return f"Best round: {best} by theory (risk {theory.total[best]:.4g}){by_simulation}."


def sweep(
    settings: Annotated[
        list[str],
        Argument(
            help="NAME=VALUES for the settings of simulate, such as aspect_ratio=0.5:3:11 (from, to, count), "
            "ridge=1e-4:1:9:log (a log range), covariance=ar1,mine.npy (a list) or "
            "spikes=25/5 (one point with two spikes)."
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="The CSV file to write, or - to print it.")
    ],
    trials: Trials = 200,
    seed: SeedOption = 0,
    jobs: Jobs = -1,
    scheduler: Annotated[str | None, Option(help="Address of a Dask scheduler to run on.")] = None,
) -> None:
    """Write theory and simulation for a grid of settings. Run it again to resume after an interruption."""
    from selftrain.research.studies.checkpoint import Checkpoint
    from selftrain.research.studies.sweeps import Sweep

    check_outputs([output])
    if not is_stream(output) and output.suffix.lower() != ".csv":
        raise ValueError(f"--output must end in .csv; got {output}.")
    grid = dict(map(_parse_setting, settings))
    if len(grid) < len(settings):
        raise ValueError("A setting is given twice. Put all its values in one list.")
    files = {
        name: _load_covariance(Path(name)) for name in grid.get("covariance", []) if _is_file(name)
    }

    @wraps(st.make_case)
    def build(covariance: str = "spiked", **others: Any) -> Any:
        """The grid keeps a file's name, for the table. Workers get its contents."""
        return st.make_case(covariance=files.get(covariance, covariance), **others)

    planned = Sweep(grid, build, trials, seed, False)
    checkpoint = (
        None if is_stream(output) else Checkpoint(output.with_name(f"{output.name}.unfinished"))
    )
    with ExitStack() as stack:
        if scheduler:
            _use_dask(scheduler, stack)
        table = planned.run(checkpoint, jobs, progress=True)
    with atomic_path(output) as temporary:
        table.to_csv(temporary, index=False)
    if checkpoint:
        checkpoint.remove(planned.keys)
        say(f"Wrote {len(table):,} rows to {output}.")
    if "median" in table:
        say(
            f"{_NO_MEAN} Where the median column is filled, read it in place of the simulated one.",
            err=True,
        )


def reproduce(
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")],
    seed: SeedOption = 0,
) -> None:
    """Redraw the paper's linear figures, and check its claims against their numbers."""
    outcomes = st.reproduce(output, seed)
    say(f"{sum(outcomes.values())} of {len(outcomes)} claims hold. See {output / 'report.md'}.")
    if not all(outcomes.values()):
        raise Exit(1)


def _numbers(option: str, text: str | None, separator: str = ",") -> Any:
    """One number, a list of several, or None."""
    if text is None:
        return None
    try:
        values = [
            int(part) if part.strip().isdecimal() else float(part) for part in text.split(separator)
        ]
    except ValueError:
        raise ValueError(
            f"{option} must be numbers separated by {separator!r}; got {text!r}."
        ) from None
    return values if len(values) > 1 else values[0]


def _parse_setting(setting: str) -> tuple[str, list[Any]]:
    import numpy as np

    from selftrain.checks import check_count, check_number
    from selftrain.research.studies.sweeps import MAX_POINTS

    name, _, text = setting.partition("=")
    name = name.replace("-", "_")
    name = _SHORT_NAMES.get(name, name)
    is_log = text.endswith(":log")
    text = text.removesuffix(":log")
    if text and name in ("covariance", "chain", "method", "rows"):
        return name, text.split(",")
    if text and ":" not in text and not is_log:
        return name, [_numbers(name, part, "/") for part in text.split(",")]
    if text.count(":") != 2:
        raise ValueError(
            f"Write a setting as NAME=A,B,C, NAME=FROM:TO:COUNT or NAME=FROM:TO:COUNT:log; got {setting!r}."
        )
    first, last, count = _numbers(name, text, ":")
    if is_log and min(first, last) <= 0:
        raise ValueError(f"A log range must run between positive numbers; got {setting!r}.")
    first, last = (check_number(name, end, low=-1e150) for end in (first, last))
    count = check_count(f"The count of {name}", count, high=MAX_POINTS)
    values = np.geomspace(first, last, count) if is_log else np.linspace(first, last, count)
    rounded = [
        round(value) if name.startswith("n_") else float(f"{value:.12g}") for value in values
    ]
    return name, list(dict.fromkeys(rounded))


def _is_file(covariance: str) -> bool:
    return covariance.lower().endswith(".npy")


def _load_covariance(path: Path) -> "st.Covariance":
    import numpy as np

    try:
        values = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError):
        raise ValueError(
            f"{path} is not a NumPy array of numbers. Write it with numpy.save."
        ) from None
    return st.Covariance.diagonal(values) if values.ndim == 1 else st.Covariance.dense(values)


def _use_dask(address: str, stack: ExitStack) -> None:
    from importlib import import_module

    from joblib import parallel_config

    try:
        distributed = import_module("distributed")
    except ImportError:
        raise ValueError(
            '--scheduler needs Dask. In the checkout, run: pip install ".[dask]"'
        ) from None
    stack.enter_context(distributed.Client(address))
    stack.enter_context(parallel_config(backend="dask"))
