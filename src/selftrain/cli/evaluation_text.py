"""The report of `evaluate` in words: the verdict, the table, and then what calls for action."""

import math
from collections.abc import Iterator

from selftrain.cli.evaluation_report import NO_NEW_ROWS
from selftrain.cli.report import Facts
from selftrain.cli.report_text import (
    count,
    count_labels,
    first_few,
    in_units,
    list_ids,
    print_measures,
    print_notes,
    root_in_units,
    word_dominant_rows,
    word_ranking,
)
from selftrain.cli.terminal import say
from selftrain.tables.names import list_some

_FEW_GROUPS = 10  # Fewer new samples than this seldom show a fault, or a skill.


def print_evaluation(report: Facts) -> None:
    for index, target in enumerate(report["targets"]):
        if index:
            say()
        if target["verdict"] == NO_NEW_ROWS:
            rows = count(target["n_seen_in_fit"], "labelled row")
            say(f"{target['name']}: every row was used in the fit ({rows}), so none can test it.")
            say("Evaluate on new samples. The report of fit has the held-out error of these.")
            continue
        for line in _word_verdict(target, report["coverage"]):
            say(line)
        print_measures("on these rows", target, report["covariates"])
        lines = [*_word_remedies(target), *_word_rows(target)]
        for line in ["", *lines] if lines else []:
            say(line)
    if blank := [f"{row['id']} ({row['reason']})" for row in report["not_predicted"]]:
        say(f"Left out {count(len(blank), 'row')} that could not be predicted: {list_some(blank)}.")
    print_notes(report)


def _word_verdict(target: Facts, coverage: float) -> Iterator[str]:
    rmse, promised = (root_in_units(target[key], target) for key in ("mse", "promised_mse"))
    promise = f"what fit promised ({promised})"
    if target["promised_by"]:
        promise = f"what fit promised for these levels of {target['promised_by']} ({promised})"
    start, breaches = f"{target['name']}: the error (RMSE) of {rmse}", target["broken_by"]
    is_offset_alone = target["verdict_without_offset"] in ("as promised", "below")
    if "error" in breaches and is_offset_alone:
        yield f"{start} is above {promise}. The promise is broken by an offset alone."
    elif "error" in breaches:
        yield f"{start} is above {promise}, so the promise is broken."
    elif breaches:
        faults = {"bias": "the predictions are biased", "coverage": "the intervals miss too often"}
        reasons = " and ".join(faults[name] for name in breaches)
        yield f"{target['name']}: the promise of fit is broken, as {reasons}."
    elif target["verdict"] == "below":
        yield f"{start} is below {promise}."
    elif target["n_groups"] < _FEW_GROUPS:
        yield f"{start} is in line with {promise}, but so few samples show little."
    else:
        yield f"{start} is in line with {promise}."

    if target["ranking"] != "none":
        yield word_ranking(target, is_within="covariates" in target["measures"])
    elif target["n_groups"] >= _FEW_GROUPS:
        yield "It shows no skill at ranking these rows."
    rows = count_labels(target, "new row")
    if math.isfinite(target["mean_half_width"]):
        width = in_units(target["mean_half_width"], target)
        held = f"held {target['covered']:.0%} of the lab values"
        yield f"On {rows}, the {100 * coverage:g}% intervals {held}, and averaged ±{width}."
    else:
        yield f"There are {rows}. The fit had too few labels for these intervals: lower --coverage."


def _word_remedies(target: Facts) -> Iterator[str]:
    if without := target["measures"].get("without_offset"):
        rest = f"Corrected, the RMSE would be {in_units(without['rmse'], target)}"
        if target["verdict_without_offset"] == "above":
            rest += ", which is still above the promise"
        yield f"{_word_offsets(target)}."
        yield f"{rest}."
    elif "bias" in target["broken_by"]:
        yield f"{_word_offsets(target)}."
    new_levels = {name: levels for name, levels in target["new_levels"].items() if levels}
    for covariate, levels in new_levels.items():
        yield (
            f"The fit never saw {covariate} {list_some(levels, 5)}, and could not know the offset "
            "there. Fit again with these labels to learn it."
        )
    if target["broken_by"] and not new_levels:
        yield (
            "If these rows are from a new instrument, site or year, fit again with them, and give "
            "the batch to --covariates."
        )
    yield from word_dominant_rows(target)


def _word_offsets(target: Facts) -> str:
    def offset(measures: Facts) -> str:
        side = "high" if measures["bias"] > 0 else "low"
        return f"{in_units(abs(measures['bias']), target)} too {side}"

    varied = {name: levels for name, levels in target["by_level"].items() if len(levels) > 1}
    if not varied:
        return f"There is an offset: predictions average {offset(target['measures']['model'])}"

    def squared_offsets(covariate: str) -> float:
        levels = varied[covariate].values()
        return math.fsum(each["n_labelled"] * each["bias"] ** 2 for each in levels)

    covariate = max(varied, key=squared_offsets)
    levels = sorted(varied[covariate].items(), key=lambda pair: -abs(pair[1]["bias"]))
    offsets = first_few([f"{offset(each)} at {list_some([name])}" for name, each in levels])
    return f"Each {covariate} has its own offset: predictions average {offsets}"


def _word_rows(target: Facts) -> Iterator[str]:
    if target["n_seen_in_fit"]:
        yield f"Left out {count(target['n_seen_in_fit'], 'row')} that the model was fitted on."
    if target["n_known_samples"]:
        yield (
            f"The samples in {count(target['n_known_samples'], 'row')} were fitted under other "
            "covariates. They are scored, but new samples may do worse."
        )
    if not target["recognises_fitted"] and not target["broken_by"]:
        yield "This model cannot recognise its own rows. If these were fitted, they prove nothing."
    if flagged := target["flagged"]:
        line = f"Check {count(len(flagged), 'flagged row')}: {list_ids(flagged)}."
        if target["unflagged_mse"] is not None:
            line += f" The RMSE of the others is {root_in_units(target['unflagged_mse'], target)}."
        yield line
