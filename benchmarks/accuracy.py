"""Test error on real data, beside the usual tools. docs/accuracy.md describes the protocol."""

import numpy as np
import pandas as pd
from protocol import (
    covered,
    data_file,
    generator,
    mse,
    print_table,
    print_with_summary,
    real_sets,
    repeat,
    run,
    shipped_sets,
    split,
    stored_sets,
    summarise,
)
from usual_tools import kennard_stone, one_hot_ridge, tuned_ridge, usual_errors

import selftrain as st

SHARES = ("90% cover", "top tenth", "bottom tenth", "flagged", "says helped", "says differ")
GAUSSIAN = {
    "signal on a spike of 25": (25, 0),
    "signal off the spike": (25, 1),
    "isotropic": (1, 0),
}
# The file, the target's column, and the column of the trait that has more labels.
TRAIT_PAIRS = {
    "wheat E2, from E3": ("wheat", 0, 1),
    "soil carbon, from nitrogen": ("soil", 0, 1),
    "soil CEC, from carbon": ("soil", 2, 0),
    "wheat E1, from the unrelated E2": ("wheat", 3, 0),
}
SIZES = (50, 100, 200)  # of the usual tools' labels, when they try to match 50 of ours


def estimators():
    return {
        "default": st.FewLabelRegressor(n_jobs=1),
        "linear": st.SelfTrainingRegressorCV(n_jobs=1),
    }


def honesty(model, X_test, y_test):
    predictions, (lower, upper) = model.predict(X_test), model.predict_interval(X_test).T
    is_inside = ((lower <= y_test) & (y_test <= upper))[np.argsort(predictions, kind="stable")]
    missed_by = np.maximum(lower - y_test, 0) + np.maximum(y_test - upper, 0)
    return {
        "claimed / true": model.error_.mse / mse(predictions, y_test),
        "90% cover": is_inside.mean(),
        "top tenth": is_inside[-len(y_test) // 10 :].mean(),
        "bottom tenth": is_inside[: len(y_test) // 10].mean(),
        "interval score": np.mean(upper - lower + 20 * missed_by) / y_test.std(),
        "flagged": model.is_unfamiliar(X_test).mean(),
        "says helped": model.error_.verdict == "helped",
        "says differ": model.error_.unlabelled_differ,
    }


def score_real(data, index, options):
    X, y, pool, X_test, y_test = split(data, index, options.seed)
    recipe = st.SelfTrainingRegressorCV("igcv", ridges=[0.0], random_state=0)
    models = {name: each.fit(X, y, unlabelled=pool) for name, each in estimators().items()}
    models["no unlabelled"] = estimators()["default"].fit(X, y)
    models["paper's recipe"] = recipe.fit(X, y, unlabelled=pool)
    errors = {name: mse(model.predict(X_test), y_test) for name, model in models.items()}
    usual = usual_errors(X, y, X_test, y_test, options.cache)
    ratios = (
        {name: each / usual["RidgeCV"] for name, each in part.items()} for part in (errors, usual)
    )
    return *ratios, *(honesty(models[name], X_test, y_test) for name in estimators())


def real(options):
    for title, sets in [
        ("Set", stored_sets(options)),
        ("Further set", stored_sets(options, "more")),
        ("Shipped set", shipped_sets()),
    ]:
        errors, of_default, of_linear = {}, {}, {}
        for name, data in sets.items():
            scores = zip(*repeat(options, score_real, data), strict=True)
            ours, usual, of_default[name], of_linear[name] = (
                summarise(each, SHARES) for each in scores
            )
            errors[name] = (
                ours | usual | {"default / best usual": ours["default"] / min(usual.values())}
            )
            del errors[name]["RidgeCV"]
        print_with_summary(title, errors)
        print_with_summary(f"{title}, default", of_default, SHARES)
        print_with_summary(f"{title}, linear", of_linear, SHARES)


def score_gaussian(spike, signal_axis, index, options):
    rng = generator(options, index)
    axes = np.linalg.qr(rng.normal(size=(200, 2))).Q
    problem = st.Problem(st.Covariance.spiked(200, [spike], axes[:, :1]), axes[:, signal_axis])
    X, pool, X_test = np.split(problem.covariance.sample(4100, rng), [100, 2100])
    y, truth = X @ problem.coef + rng.normal(size=100), X_test @ problem.coef
    baseline = mse(tuned_ridge(X, y).predict(X_test), truth)
    return {
        name + suffix: mse(estimator.fit(X, y, unlabelled=rows).predict(X_test), truth) / baseline
        for name, estimator in estimators().items()
        for suffix, rows in [("", pool), (", no unlabelled", None)]
    }


def gaussian(options):
    table = {name: repeat(options, score_gaussian, *case) for name, case in GAUSSIAN.items()}
    print_table("Gaussian case", {name: summarise(rows) for name, rows in table.items()})


def score_houses(table, n_labelled, index, options):
    table = table.sample(frac=1, random_state=generator(options, index))
    labels, n_test = table.pop("SalePrice"), len(table) // 4
    X_test, X, pool = table[:n_test], table[n_test:][:n_labelled], table[n_test + n_labelled :]
    y, y_test = labels[X.index], labels[X_test.index].to_numpy()
    model = estimators()["default"].fit(X, y, unlabelled=pool)
    ratio = mse(model.predict(X_test), y_test) / mse(one_hot_ridge(X, y, X_test), y_test)
    return {"default / pipeline": ratio} | honesty(model, X_test, y_test)


def houses(options):
    if path := data_file(options, "files/ames.csv"):
        table = pd.read_csv(path)
        scores = {n: repeat(options, score_houses, table, n, share=0.5) for n in (50, 100, 400)}
        print_table("Ames", {f"{n} labels": summarise(rows, SHARES) for n, rows in scores.items()})


def fit_chosen(X, y, rows):
    return estimators()["default"].fit(X, np.where(np.isin(np.arange(len(y)), rows), y, np.nan))


def score_choices(data, index, options):
    X, y, _, X_test, y_test = split(data, index, options.seed, n_labelled=700)
    n_labelled = (30, 60)[index % 2]
    choices = {
        "random": np.arange(n_labelled),
        "suggested": st.suggest_rows(X, n_labelled),
        "Kennard-Stone": kennard_stone(X, n_labelled),
    }
    models = {name: fit_chosen(X, y, rows) for name, rows in choices.items()}
    errors = {name: mse(model.predict(X_test), y_test) for name, model in models.items()}
    return {
        "suggested / random": errors["suggested"] / errors["random"],
        "Kennard-Stone / random": errors["Kennard-Stone"] / errors["random"],
        "claimed / true, suggested": models["suggested"].error_.mse / errors["suggested"],
        "90% cover": covered(models["suggested"], X_test, y_test),
    }


def suggestions(options):
    table = {
        name: summarise(repeat(options, score_choices, data, share=0.5), SHARES)
        for name, data in real_sets(options).items()
    }
    print_with_summary("Rows to label", table, SHARES)


def trait_pairs(options):
    """For each pair, the rows that have both traits, and those two as columns."""
    for name, (file, *columns) in TRAIT_PAIRS.items():
        if path := data_file(options, f"traits/{file}.npz"):
            X, Y = np.load(path)["X"], np.load(path)["Y"][:, columns]
            has_both = ~np.isnan(Y).any(axis=1)
            yield name, (X[has_both], Y[has_both])


def fit_with_trait(X, Y, pool, n_labelled):
    """The target is known in the first `n_labelled` rows, and the other trait in all."""
    Y = Y.copy()
    Y[n_labelled:, 0] = np.nan
    return estimators()["default"].fit(X, Y, unlabelled=pool)


def score_trait(data, index, options):
    X, Y, pool, X_test, Y_test = split(data, index, options.seed, n_labelled=300)
    n = (30, 60)[index // 4 % 2]
    helped = fit_with_trait(X, Y, pool, n)
    alone = estimators()["default"].fit(X[:n], Y[:n, 0], unlabelled=np.vstack([X[n:], pool]))
    error = mse(helped.predict(X_test)[:, 0], Y_test[:, 0])
    error_alone = mse(alone.predict(X_test), Y_test[:, 0])
    lower, upper = helped.predict_interval(X_test)[:, 0].T
    return {
        "with / alone": error / error_alone,
        "claimed / true": helped.error_[0].mse / error,
        "claimed for the pool / true": helped.error_[0].unlabelled_mse / error,
        "claimed / true, alone": alone.error_.mse / error_alone,
        "90% cover": np.mean((lower <= Y_test[:, 0]) & (Y_test[:, 0] <= upper)),
        "says helped": bool(helped.error_[0].helped_by),
    }


def traits(options):
    table = {name: repeat(options, score_trait, data) for name, data in trait_pairs(options)}
    if table:
        print_table(
            "Related trait", {name: summarise(rows, SHARES) for name, rows in table.items()}
        )


def score_worth(data, index, options):
    """Our errors with 50 labels, and the usual tools' with more."""
    X, Y, pool, X_test, Y_test = split(data, index, options.seed, n_labelled=700)
    y, y_test = (each.reshape(len(each), -1)[:, 0] for each in (Y, Y_test))
    ours = {"at random": fit_chosen(X, y, np.arange(50)).predict(X_test)}
    ours["suggested"] = fit_chosen(X, y, st.suggest_rows(X, 50)).predict(X_test)
    if Y.ndim == 2:
        model = fit_with_trait(X[:300], Y[:300], np.vstack([X[300:], pool]), 50)
        ours["with a related trait"] = model.predict(X_test)[:, 0]
    usual = [usual_errors(X[:n], y[:n], X_test, y_test, options.cache) for n in SIZES]
    return {name: mse(each, y_test) for name, each in ours.items()}, *usual


def labels_to_match(errors, usual):
    """Where the best usual tool's error falls to each of ours, within half and twice the sizes."""
    curve = np.minimum.accumulate(np.log(usual))
    step = (curve[0] - curve[-1]) / (len(SIZES) - 1)  # Beyond the sizes, it keeps its mean slope.
    curve, sizes = [curve[-1] - step, *curve[::-1], curve[0] + step], [400, *SIZES[::-1], 25]
    return {
        name: np.exp(np.interp(np.log(error), curve, np.log(sizes)))
        for name, error in errors.items()
    }


def worth(options):
    related = {name: data for name, data in trait_pairs(options) if "unrelated" not in name}
    large = {name: data for name, data in shipped_sets().items() if len(data[1]) > 300}
    for title, sets in [("set", stored_sets(options) or large), ("pair of traits", related)]:
        table = {}
        for name, data in sets.items():
            scores = zip(*repeat(options, score_worth, data, share=0.3), strict=True)
            ours, *usual = map(summarise, scores)
            table[name] = labels_to_match(ours, [min(errors.values()) for errors in usual])
        print_with_summary(f"Labels to match 50 of ours, by {title}", table)


if __name__ == "__main__":
    run([real, gaussian, houses, suggestions, traits, worth], __doc__)
