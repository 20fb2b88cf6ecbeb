"""The report of `fit` in words: the verdict, the table, and then what calls for action."""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path

from selftrain.cli.report import Facts
from selftrain.cli.report_text import (
    count,
    count_labels,
    first_few,
    in_units,
    list_ids,
    name_row,
    print_measures,
    print_reading,
    root_in_units,
    word_dominant_rows,
    word_ranking,
)
from selftrain.cli.terminal import say, show_table
from selftrain.output import is_stream
from selftrain.tables.names import list_some

_FEW_GROUPS = 9  # the least that bound a 90% interval
# Unlabelled rows need no action unless they change the MSE by this share, however sure the change.
_LEAST_GAIN = 0.05
_LEAST_HELP = 0.01  # of the MSE; a related trait that gave less is not mentioned


def print_fit(report: Facts) -> None:
    for target in report["targets"]:
        for line in _word_verdict(target):
            say(line)
        print_measures("held out", target, report["covariates"])
        if target["measures"]["model"]["correlation"] < 0:
            say("Holding rows out gives a negative correlation when there is nothing to find.")
        say()
        lines = [*_word_faults(target), *_word_new_rows(target, report), *_word_helps(target)]
        for line in lines:
            say(line)
        if target["rounds"]:
            _print_rounds(target["rounds"], is_model=report["criterion"] != "average")
        if lines or target["rounds"]:
            say()
    print_reading(report)


def say_what_was_saved(report: Facts, output: Path | None) -> None:
    if output is None:
        say("No model was saved. Add --output to keep it.")
        return
    n_rows = max(target["n_rows_in_model"] for target in report["targets"])
    if not n_rows:
        say(
            f"Wrote the model to {output}. It holds coefficients and summaries, but no rows or IDs."
        )
        return
    is_private = not is_stream(output) and not output.stat().st_mode & 0o044
    say(f"Wrote the model to {output}{', which only you can read' if is_private else ''}.")
    held = f"the features of {n_rows:,} labelled rows, and enough to work out their labels"
    say(f"It holds {held}, but no IDs.")


def _word_verdict(target: Facts) -> Iterator[str]:
    name, is_within = target["name"], "covariates" in target["measures"]
    if math.isnan(target["measures"]["model"]["r2"]):
        where = " within each level of the covariates" if is_within else ""
        yield f"{name}: Every label is the same{where}, so there is nothing to learn. Check it."
        return
    baseline = "the covariates alone" if is_within else "predicting the mean"
    rmse, of_baseline = (root_in_units(target[key], target) for key in ("mse", "baseline_mse"))
    if target["skill"] == "predicts":
        comparison = f"against {of_baseline} for {baseline}"
        yield f"{name}: expect an error (RMSE) of {rmse} on new rows, {comparison}."
    else:
        comparison = f"not clearly better than {baseline} ({of_baseline})"
        yield f"{name}: with an error (RMSE) of {rmse}, it is {comparison}."
    yield from _word_weak_levels(target)
    if target["ranking"] != "none":
        yield word_ranking(target, is_within=is_within)
    elif target["skill"] == "none":
        yield "It shows no skill at ranking either. Do not rely on it; more labels may help."
    labels = count_labels(target, "labelled row")
    if math.isfinite(target["interval_90"]):
        width = in_units(target["interval_90"], target)
        yield f"Judged on {labels}, 90% of errors should be within ±{width}."
    else:
        yield f"It was judged on {labels}, and a 90% interval takes {_FEW_GROUPS}."


def _word_faults(target: Facts) -> Iterator[str]:
    if suspects := target["suspect"]:
        named = first_few([name_row(row, target) for row in suspects], 5)
        rmse, without = (
            root_in_units(target[key], target) for key in ("mse", "mse_without_suspect")
        )
        yield f"Check {count(len(suspects), 'label')} that may be mistyped: {named}."
        yield (
            f"The model does not follow such labels. The RMSE is {rmse} with them and {without} "
            "without. Correct them, or use --exclude ID."
        )
    yield from word_dominant_rows(target)
    if unused := target["unused_column"]:
        column = unused["column"]
        option = shlex.quote(column)
        yield f"{column!r} was not used, but explains {unused['share']:.0%} of the squared error."
        yield f"If it is a trial or a batch, or is known for new rows, add --covariates {option}."
    if target["n_groups"] < _FEW_GROUPS and math.isfinite(target["interval_90"]):
        groups = count(target["n_groups"], "group")
        yield f"With only {groups}, the intervals are wide and the error is uncertain."


def _word_weak_levels(target: Facts) -> Iterator[str]:
    """They qualify the first line, so they come straight after it."""
    for covariate, names in target["weak_levels"].items():
        errors = []
        for name in names:
            level = target["by_level"][covariate][name]
            rmse, labels = in_units(level["rmse"], target), count(level["n_labelled"], "label")
            errors.append(f"{rmse} at {list_some([name])} (from {labels})")
        if errors:
            yield f"That may not hold at every {covariate}: the RMSE is {first_few(errors)}."


def _word_new_rows(target: Facts, report: Facts) -> Iterator[str]:
    if target["unlabelled_differ"]:
        rmse = root_in_units(target["unlabelled_mse"], target)
        yield "The unlabelled rows differ from the labelled ones, so these figures may not hold."
        yield f"Their features suggest an RMSE of about {rmse}. Label some: see selftrain suggest."
    if ids := target["unfamiliar"]:
        rows = count(len(ids), "unfamiliar row")
        if report["n_rows_checked"] < report["n_rows"]:
            rows += f" in a sample of {report['n_rows_checked']:,} (predict flags them all)"
        yield f"Check {rows}: {list_ids(ids)}."


def _word_helps(target: Facts) -> Iterator[str]:
    rmse = root_in_units(target["mse"], target)
    is_large = abs(target["gain"]) > _LEAST_GAIN * target["labelled_only_mse"]
    if is_large and target["verdict"] in ("helped", "hurt"):
        without = root_in_units(target["labelled_only_mse"], target)
        rows = count(target["n_unlabelled"], "unlabelled row")
        yield f"The {rows} {target['verdict']}: the RMSE is {rmse} with them and {without} without."
    alone = target["mse_without_traits"]
    if target["helped_by"] and target["mse"] < (1 - _LEAST_HELP) * alone:
        yield (
            f"The labels of {list_some(target['helped_by'])} helped {target['name']!r}: "
            f"its RMSE is {rmse} with them and {root_in_units(alone, target)} without."
        )
    low, high = target["bounds"]
    if math.isfinite(low) and math.isfinite(high):
        yield f"Predictions and intervals stay between {low:g} and {high:g}; --bounds changes that."
    elif math.isfinite(low) or math.isfinite(high):
        end = f"below {low:g}" if math.isfinite(low) else f"above {high:g}"
        yield f"Predictions and intervals never go {end}; --bounds changes that."


def _print_rounds(rounds: Facts, *, is_model: bool) -> None:
    purpose = "" if is_model else ", for comparison only"
    say(f"The paper's rounds at ridge {rounds['ridge']:.3g}{purpose}:")
    rows = zip(range(len(rounds["loo"])), rounds["igcv"], rounds["loo"], strict=True)
    show_table(["round", "iGCV", "leave-one-out"], rows)
    say(f"Stop at round {rounds['stop_at']}.")
