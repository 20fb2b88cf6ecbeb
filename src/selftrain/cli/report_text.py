"""The reports of `fit` and `evaluate`, in words."""

import math

from selftrain.cli.report import Facts
from selftrain.cli.terminal import say, show_table
from selftrain.tables.names import list_some

_VERDICTS = {
    "helped": "The unlabelled rows helped",
    "hurt": "The unlabelled rows hurt",
    "no clear difference": "The unlabelled rows made no clear difference",
}
_PREDICTORS = {
    "model": "this model",
    "ridge": "ridge alone",
    "mean": "predicting the mean",
    "covariates": "covariates alone",
}
_VIEWS = {  # any other view goes by its own name
    "raw": "values as given",
    "standardised": "standardised values",
    "tail-scaled": "standardised values",
    "counts": "proportions within each row",
    "promoted columns": "a few columns that stand out",
}
_TRAITS = {
    "curved": "allow curves",
    "log_target": "work on the logarithm of the target",
    "filtered": "use the main patterns of the unlabelled rows",
}
_N_SHOWN = 5
_LEAST_SHOWN = 0.05  # of the weight


def print_reading(report: Facts) -> None:
    say(
        f"Read {report['n_rows']:,} rows and {report['n_features']:,} features "
        f"({report['first_feature']} to {report['last_feature']})."
    )
    if report["n_categories"]:
        say(f"{report['n_categories']:,} of the features hold categories.")
    if report["n_gaps"]:
        say(
            f"{report['n_gaps']:,} cell(s) in {report['n_features_with_gaps']:,} of the features are gaps."
        )
    if aside := [f"{name} ({reason})" for name, reason in report["set_aside"].items()]:
        say(
            f"Set aside: {', '.join(aside[:12])}{f' and {len(aside) - 12:,} more' * (len(aside) > 12)}."
        )
    for note in report["notes"]:
        say(f"Note: {note}")


def print_fit(report: Facts, *, with_rounds: bool) -> None:
    print_reading(report)
    if report["covariates"]:
        say(f"Fitted with no penalty: {list_some(report['covariates'])}.")
    for target in report["targets"]:
        say()
        say(
            f"{target['name']}: {_count_labels(target)} and {target['n_unlabelled']:,} unlabelled rows"
        )
        _print_measures("expected on new rows", target)
        _print_trust(target)
        _print_reliance(target["relied_on"])
        _print_worst(target, "held-out prediction")
        if with_rounds and target["rounds"]:
            _print_rounds(target["rounds"], is_model=report["criterion"] != "average")
    say()


def say_what_was_saved(report: Facts, output: object) -> None:
    n_rows = max(target["n_rows_in_model"] for target in report["targets"])
    say(f"Wrote the model to {output}.")
    say(
        f"It holds the features of {n_rows:,} labelled rows, and enough to work out their labels, but no IDs."
    )


def _count_labels(target: Facts) -> str:
    grouped = f" (in {target['n_groups']:,} independent groups)" * (
        target["n_groups"] < target["n_labelled"]
    )
    return f"{target['n_labelled']:,} labelled{grouped}"


def _in_units(value: float, target: Facts) -> str:
    """With as many decimals as give the model's RMSE three digits."""
    rmse = target["measures"]["model"]["rmse"]
    if not math.isfinite(value):
        return "-"
    if not 1e-6 < rmse < 1e12:
        return f"{value:.4g}"
    return f"{value:z,.{max(2 - math.floor(math.log10(rmse)), 0)}f}"


def _print_measures(title: str, target: Facts) -> None:
    rows = []
    for name, each in target["measures"].items():
        rmse, error, bias = (
            _in_units(each[key], target) for key in ("rmse", "rmse_standard_error", "bias")
        )
        r2, rpd = ("-" if math.isnan(each[key]) else f"{each[key]:z.2f}" for key in ("r2", "rpd"))
        rows.append([_PREDICTORS[name], f"{rmse} ± {error}", r2, rpd, bias])
    show_table([title, "RMSE", "R²", "RPD", "bias"], rows)


def _print_trust(target: Facts) -> None:
    model, mean = target["measures"]["model"], target["measures"]["mean"]
    if math.isnan(model["r2"]):
        say(
            "Every label is the same, so the model has learnt nothing, and its error means nothing. Check the target."
        )
        return
    if model["rmse"] + model["rmse_standard_error"] >= mean["rmse"]:
        say(
            "This model is not clearly better than predicting the mean. Do not rely on it; more labels may help."
        )
    if target["verdict"] in _VERDICTS:
        change = f"{-target['gain']:+.3g} ± {target['gain_standard_error']:.2g}"
        say(f"{_VERDICTS[target['verdict']]}: they changed the MSE by {change}.")
    if math.isfinite(target["interval_90"]):
        width = _in_units(target["interval_90"], target)
        say(
            f"90% of predictions should be within ±{width} of the true value. Each row gets its own interval."
        )
        if target["n_groups"] < 9:
            say(
                f"Intervals are wide, and the error is uncertain, because there are only {target['n_groups']} groups."
            )
    else:
        say(
            f"{target['n_groups']} independent group(s) are too few to bound a 90% interval; that takes 9 labels."
        )
    if target["unlabelled_differ"]:
        rmse = _in_units(math.sqrt(target["unlabelled_mse"]), target)
        say(
            "The unlabelled rows differ from the labelled ones, so the figures above do not hold for them."
        )
        say(
            f"Expect an RMSE of roughly {rmse} there. A few labels among them would help: see selftrain suggest."
        )
    if unfamiliar := target["unfamiliar"]:
        say(f"{len(unfamiliar):,} row(s) are unfamiliar, so check them: {list_some(unfamiliar)}.")


def _print_reliance(relied_on: Facts) -> None:
    views: dict[str, float] = {}
    for name, weight in relied_on["views"].items():
        views[_VIEWS.get(name, name)] = views.get(_VIEWS.get(name, name), 0) + weight
    say(
        f"The model relies on {_list_shares({name: each for name, each in views.items() if each >= _LEAST_SHOWN})}."
    )
    if traits := {
        words: relied_on[name] for name, words in _TRAITS.items() if relied_on[name] >= _LEAST_SHOWN
    }:
        say(f"Some of its fits {_list_shares(traits)}.")
    places = {f"{band['first']} to {band['last']}": band["share"] for band in relied_on["bands"]}
    places |= {column["name"]: column["share"] for column in relied_on["columns"]}
    if sum(places.values()):
        is_even = sum(places.values()) < 0.2
        what = (
            "No column stands out. The leading ones"
            if is_even
            else "Its main bands"
            if relied_on["bands"]
            else "Its main columns"
        )
        say(f"{what} are {_list_shares(places)}.")


def _list_shares(shares: dict[str, float]) -> str:
    largest = sorted(shares, key=shares.__getitem__, reverse=True)[:_N_SHOWN]
    return ", ".join(f"{name} ({shares[name]:.{int(shares[name] < 0.02)}%})" for name in largest)


def _print_worst(target: Facts, prediction: str) -> None:
    rows = [
        [row["id"], *(_in_units(row[key], target) for key in ("value", "prediction"))]
        for row in target["worst"]
    ]
    show_table(["worst fits", "lab value", prediction], rows[:_N_SHOWN])
    worst = target["worst"][0]
    if (
        target["n_labelled"] >= 20
        and (worst["value"] - worst["prediction"]) ** 2 > target["n_labelled"] * target["mse"] / 2
    ):
        say(
            f"{worst['id']!r} alone carries most of the error. Check its lab value and its measurements."
        )


def _print_rounds(rounds: Facts, *, is_model: bool) -> None:
    say()
    say(
        f"The paper's rounds at ridge {rounds['ridge']:.3g}{'' if is_model else ', for comparison only'}:"
    )
    show_table(
        ["round", "iGCV", "leave-one-out"],
        zip(range(len(rounds["loo"])), rounds["igcv"], rounds["loo"], strict=True),
    )
    say(f"Stop at round {rounds['stop_at']}.")


def print_evaluation(report: Facts) -> None:
    for note in report["notes"]:
        say(f"Note: {note}")
    if blank := [f"{row['id']} ({row['reason']})" for row in report["not_predicted"]]:
        say(f"{len(blank):,} row(s) could not be predicted, and are left out: {list_some(blank)}.")
    for index, target in enumerate(report["targets"]):
        if index:
            say()
        say(f"{target['name']}: {_count_labels(target)} rows")
        _print_measures("on these rows", target)
        _print_verdict(target)
        if target["measures"]["model"]["r2"] <= 0 and target["n_groups"] >= 10:
            say(
                "The error is larger than the spread of these lab values, so the model cannot tell them apart."
            )
        if math.isfinite(target["mean_half_width"]):
            share, width = (
                f"{100 * report['coverage']:g}%",
                _in_units(target["mean_half_width"], target),
            )
            say(
                f"The {share} intervals held {target['covered']:.0%} of the lab values, and averaged ±{width}."
            )
        else:
            say("The model had too few labels to bound these intervals. Lower --coverage.")
        if flagged := target["flagged"]:
            say(f"{len(flagged):,} row(s) were flagged: {list_some(flagged)}.")
            if target["unflagged_mse"] is not None:
                say(
                    f"Without them the RMSE is {_in_units(math.sqrt(target['unflagged_mse']), target)}."
                )
        _print_worst(target, "prediction")


def _print_verdict(target: Facts) -> None:
    promise = (
        f"what fit promised, an RMSE of {_in_units(math.sqrt(target['promised_mse']), target)}"
    )
    if target["verdict"] == "as promised":
        say(
            f"The error is in line with {promise}{', but so few samples show little' * (target['n_groups'] < 10)}."
        )
    elif target["verdict"] == "below":
        say(
            f"The error is below {promise}. If these rows were used in fitting, that proves nothing."
        )
    else:
        say(f"The error is above {promise}.")
        say(
            "If these rows are from a new instrument, site or year, fit again with them and --covariates for the batch."
        )
