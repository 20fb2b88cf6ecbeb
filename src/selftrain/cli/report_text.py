"""The sentences and the table that several reports share."""

import math
from collections.abc import Iterable, Iterator

from selftrain.cli.report import Facts
from selftrain.cli.terminal import say, show_table
from selftrain.tables.names import list_some

N_NAMED = 3  # samples or levels in one sentence; the JSON has them all
_N_SET_ASIDE = 12
_PREDICTORS = {
    "model": "this model",
    "without_offset": "without offset",
    "ridge": "ridge alone",
    "covariates": "covariates alone",
    "mean": "predicting the mean",
}
_RANKS_WELL = 0.7  # the rank correlation from which the report says so
_LEAST_MULTIPLE = 1.5  # A smaller multiple of the mean says less than the difference does.


def print_reading(report: Facts) -> None:
    """What was read and what was not. `selftrain inspect` has the details."""
    names = " to ".join(dict.fromkeys([report["first_feature"], report["last_feature"]]))
    rows, features = count(report["n_rows"], "row"), count(report["n_features"], "feature")
    say(f"Read {rows} and {features} ({names}).")
    by_reason: dict[str, list[str]] = {}
    for name, reason in report["set_aside"].items():
        by_reason.setdefault(reason, []).append(name)
    if aside := [f"{first_few(names, _N_SET_ASIDE)} ({why})" for why, names in by_reason.items()]:
        say(f"Set aside: {'; '.join(aside)}.")
    print_notes(report)


def print_notes(report: Facts) -> None:
    for note in report["notes"]:
        say(f"Note: {note}")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(texts: list[str], limit: int = N_NAMED) -> str:
    shown = ", ".join(texts[:limit])
    return shown if len(texts) <= limit else f"{shown} and {len(texts) - limit:,} more"


def list_ids(ids: Iterable[str]) -> str:
    """A sample that has several rows is named once."""
    return list_some(dict.fromkeys(ids), 5)


def count_labels(target: Facts, noun: str) -> str:
    rows = count(target["n_labelled"], noun)
    if target["n_groups"] == target["n_labelled"]:
        return rows
    return f"{rows} in {count(target['n_groups'], 'independent group')}"


def in_units(value: float, target: Facts, sign: str = "") -> str:
    """With as many decimals as give the model's RMSE three digits."""
    rmse = target["measures"]["model"]["rmse"]
    if not math.isfinite(value):
        return "-"
    if not 1e-6 < rmse < 1e12:
        return f"{value:{sign}.4g}"
    return f"{value:{sign}z,.{max(2 - math.floor(math.log10(rmse)), 0)}f}"


def root_in_units(mse: float, target: Facts) -> str:
    return in_units(math.sqrt(mse), target)


def name_row(row: Facts, target: Facts) -> str:
    """Its ID and levels, with its lab value and its prediction."""
    levels = "".join(f" at {name} {level}" for name, level in row["levels"].items())
    value, prediction = (in_units(row[key], target) for key in ("value", "prediction"))
    return f"{list_some([row['id']])}{levels} ({value}, predicted {prediction})"


def word_dominant_rows(target: Facts) -> Iterator[str]:
    if rows := [name_row(row, target) for row in target["dominant"]]:
        rest = root_in_units(target["mse_without_dominant"], target)
        yield f"Check the lab values and features of {first_few(rows)}."
        carry = "This row carries" if len(rows) == 1 else "These rows carry"
        yield f"{carry} much of the error: the RMSE of the others is {rest}."


def word_ranking(target: Facts, *, is_within: bool) -> str:
    """For a model that shows some sign of ranking."""
    model = target["measures"]["model"]
    if target["ranking"] != "clear":
        claim = "It may be able to rank, but that could be luck"
    elif model["rank_correlation"] >= _RANKS_WELL:
        claim = "It ranks well"
    else:
        claim = "It can rank"
    if not model["top_gain"] > 0:
        return f"{claim}: the rank correlation is {model['rank_correlation']:.2f}."
    mean = "their level's mean" if is_within else "the mean"
    gain = f"{in_units(model['top_gain'], target)} above {mean}"
    if target["top_multiple"] >= _LEAST_MULTIPLE:
        gain += f", or {target['top_multiple']:.1f} times the mean"
    return f"{claim}: its top tenth of rows averaged {gain}."


def print_measures(title: str, target: Facts, covariates: list[str]) -> None:
    measures, rows = target["measures"], []
    is_within = "covariates" in measures
    for name in _PREDICTORS:
        if name not in measures or (name == "mean" and is_within):
            continue
        each = measures[name]
        rmse, error, bias, sep = (
            in_units(each[key], target) for key in ("rmse", "rmse_standard_error", "bias", "sep")
        )
        r2, rpd, *of_order = (
            "-" if math.isnan(each[key]) else f"{each[key]:z.2f}"
            for key in ("r2", "rpd", "slope", "correlation", "rank_correlation")
        )
        rows.append([_PREDICTORS[name], f"{rmse} ± {error}", r2, rpd, bias, sep, *of_order])
    say()
    show_table([title, "RMSE", "R²", "RPD", "bias", "SEP", "slope", "Pearson", "Spearman"], rows)
    if is_within:
        say(f"R², RPD, slope and correlations are within levels of {list_some(covariates)}.")
