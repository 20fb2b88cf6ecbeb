"""Whether errors, intervals and flags hold on awkward data. docs/accuracy.md has the protocol."""

from itertools import permutations

import numpy as np
import pandas as pd
from accuracy import estimators, honesty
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
    split,
    summarise,
)
from usual_tools import tuned_ridge

from selftrain.learning.fitting import mistyped

SHARES = (
    "90% cover",
    "top tenth",
    "bottom tenth",
    "flagged",
    "says differ",
    "named",
    "false alarm",
)
SHARES += ("flagged, same instrument", "at random", "top fifth labelled")


def pick(scores, *names):
    return {name: scores[name] for name in names}


def score_clusters(size, noise, has_pool, name, index, options):
    """Each row is its sample's features plus `noise`. Its label has an error of its own too."""
    rng = generator(options, index)
    coef = rng.normal(size=100) / 10

    def draw(n_samples, n_scans):
        samples = rng.normal(size=(n_samples, 100))
        values = samples @ coef + 0.7 * rng.normal(size=n_samples)
        X = samples.repeat(n_scans, axis=0) + noise * rng.normal(size=(n_samples * n_scans, 100))
        return X, values.repeat(n_scans) + 0.2 * rng.normal(size=len(X))

    (X, y), (pool, _), test = draw(120 // size, size), draw(240 // size, size), draw(400, 1)
    model = estimators()[name].fit(X, y, unlabelled=pool if has_pool else None)
    return pick(honesty(model, *test), "claimed / true", "90% cover", "says differ")


def clusters(options):
    cases = {"triplicates, 30% noise": (3, 0.3), "triplicates, 60% noise": (3, 0.6)}
    cases["clusters of eight"] = 8, 0.7
    table = {
        f"{case}, {name}, {'with' if has_pool else 'no'} pool": summarise(
            repeat(options, score_clusters, *settings, has_pool, name, share=0.5), SHARES
        )
        for case, settings in cases.items()
        for name in estimators()
        for has_pool in (True, False)
    }
    print_table("Replicates and clusters", table)


def score_groups(n_groups, size, index, options):
    rng = generator(options, index)

    def draw(n_groups, size):
        groups = np.arange(n_groups * size) // size
        X = rng.normal(size=(len(groups), 8))
        noise = 0.6 * rng.normal(size=n_groups)[groups] + 0.8 * rng.normal(size=len(groups))
        return X, X[:, :3].sum(axis=1) + noise, groups

    (X, y, groups), (X_test, y_test, _) = draw(n_groups, size), draw(500, 1)
    model = estimators()["default"].fit(X, y, groups=groups)
    ideal = 2 * np.quantile(np.abs(model.predict(X_test) - y_test), 0.9)
    width = np.ptp(model.predict_interval(X_test), axis=1).mean()
    return {"width / ideal": width / ideal, "90% cover": covered(model, X_test, y_test)}


def few_groups(options):
    table = {
        f"{n_groups} groups of {size}": summarise(
            repeat(options, score_groups, n_groups, size), SHARES
        )
        for n_groups, size in [(9, 1), (14, 1), (4, 10), (9, 10), (10, 10), (14, 10), (20, 10)]
    }
    print_table("Few groups", table)


def made_up_targets():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2000, 12)), rng.normal(size=2000)
    signal = X[:, :4].sum(axis=1) / 2
    return {
        "log-normal": (X, np.exp(0.8 * signal + 0.4 * noise)),
        "zero-inflated": (X, np.maximum(signal + 0.5 * noise - 0.3, 0) ** 1.5),
        "heteroscedastic": (X, signal + 0.5 * np.exp(0.6 * signal) * noise),
    }


def score_tails(data, name, index, options):
    X, y, pool, *test = split(data, index, options.seed, n_labelled=(100, 200)[index % 2])
    scores = honesty(estimators()[name].fit(X, y, unlabelled=pool), *test)
    return pick(scores, "90% cover", "top tenth", "bottom tenth", "interval score")


def tails(options):
    sets = made_up_targets()
    if path := data_file(options, "files/gb1_variants.csv"):
        table = pd.read_csv(path)
        letters = pd.DataFrame(table["Variants"].map(list).tolist())
        sets["GB1"] = pd.get_dummies(letters).to_numpy(), table["Fitness"].to_numpy()
    table = {
        f"{title}, {name}": summarise(repeat(options, score_tails, data, name), SHARES)
        for name in estimators()
        for title, data in sets.items()
    }
    print_table("Lopsided target", table)


def score_typos(data, index, options):
    X, y, pool, X_test, y_test = split(data, index, options.seed)

    def fit(labels):
        model = estimators()["default"].fit(X, labels, unlabelled=pool)
        return mse(model.predict(X_test), y_test), model.error_.suspect

    (clean, suspect), (spoilt, found) = fit(y), fit(y * np.where(np.arange(len(y)), 1, 10))
    unguarded = clean
    if len(suspect):
        limit, mistyped._LIMIT = mistyped._LIMIT, np.inf
        unguarded, mistyped._LIMIT = fit(y)[0], limit
    return {
        "one label times ten / clean": spoilt / clean,
        "named": 0 in found,
        "clean / unguarded": clean / unguarded,
        "false alarm": len(suspect) > 0,
    }


def typos(options):
    table = {
        name: summarise(repeat(options, score_typos, data, share=0.5), SHARES)
        for name, data in real_sets(options).items()
    }
    print_with_summary("Mistyped label", table, SHARES)


def score_fairness(data, index, options):
    X, y = split(data, index, options.seed, n_labelled=400)[:2]
    choices = {
        "at random": np.arange(len(y)) % 5 == 0,
        "top fifth labelled": y >= np.quantile(y, 0.8),
    }
    return {
        name: estimators()["linear"].fit(X, np.where(rows, y, np.nan)).error_.unlabelled_differ
        for name, rows in choices.items()
    }


def fairness(options):
    table = {
        name: summarise(repeat(options, score_fairness, data, share=0.3), SHARES)
        for name, data in real_sets(options).items()
    }
    print_with_summary("Says that the rows differ", table, SHARES)


def score_site(data, name, index, options):
    """All of site C is labelled, and five rows of site U."""
    is_new = data["site"] == "U"
    X, y = np.column_stack([is_new, data["X"]]), data["y"]
    test = generator(options, index).permutation(np.flatnonzero(is_new))[5:]
    model = estimators()[name].set_params(covariates=[0])
    model.fit(X, np.where(np.isin(np.arange(len(y)), test), np.nan, y))
    claimed = model.error_.by_level["0"]["1"].mse / mse(model.predict(X[test]), y[test])
    return {"90% cover": covered(model, X[test], y[test]), "claimed / true": claimed}


def sites(options):
    if path := data_file(options, "files/cassava_sites.npz"):
        data = dict(np.load(path))
        table = {name: repeat(options, score_site, data, name) for name in estimators()}
        print_table("New site", {name: summarise(rows, SHARES) for name, rows in table.items()})


def score_instruments(old, new, y, name, index, options):
    """40 samples are labelled on the old instrument, and the other 40 are predicted."""
    labelled, test = np.split(generator(options, index).permutation(len(y)), [40])
    model = estimators()[name].fit(old[labelled], y[labelled], unlabelled=new[test])
    scores = pick(honesty(model, new[test], y[test]), "90% cover", "flagged", "says differ")
    scores["expected / true"] = model.error_.unlabelled_mse / mse(model.predict(new[test]), y[test])
    scores["flagged, same instrument"] = model.is_unfamiliar(old[test]).mean()

    # Then five of those 40 are labelled too, on the new instrument.
    rows = np.column_stack([np.repeat([0, 1], 40), np.vstack([old[labelled], new[test]])])
    labels = np.concatenate([y[labelled], y[test[:5]], np.full(35, np.nan)])
    repaired = model.set_params(covariates=[0]).fit(rows, labels).predict(rows[45:])
    ridge = tuned_ridge(old[labelled], y[labelled]).predict(new[test[5:]])
    return scores | {"5 new labels / RidgeCV": mse(repaired, y[test[5:]]) / mse(ridge, y[test[5:]])}


def instruments(options):
    path = data_file(options, "files/corn_instruments.npz")
    for name in estimators() if path else []:
        data, table = dict(np.load(path)), {}
        for old, new in permutations("123", 2):
            arrays = data[f"X{old}"], data[f"X{new}"], data["y"]
            rows = repeat(options, score_instruments, *arrays, name, share=0.5)
            table[f"{old} to {new}"] = summarise(rows, SHARES)
        print_with_summary(f"Instruments, {name}", table, SHARES)


if __name__ == "__main__":
    run([clusters, few_groups, tails, typos, fairness, sites, instruments], __doc__)
