"""Test error on real data, beside the usual tools. Usage: python benchmarks/accuracy.py FOLDER [SECTION ...].

FOLDER holds .npz files, each with arrays X and y. docs/accuracy.md describes it, and the protocol.
"""

import argparse
import warnings
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from protocol import covered, mse, print_table, split, summarise
from usual_tools import USUAL_TOOLS, kennard_stone, one_hot_ridge, tuned_ridge, usual_errors

import selftrain as st

SHARES = ("90% cover", "flagged", "says helped", "says differ", "flagged, same instrument")
GAUSSIAN = {
    "signal on a spike of 25": (25, 0),
    "signal off the spike": (25, 1),
    "isotropic": (1, 0),
}


def honesty(model, X_test, y_test):
    return {
        "claimed / true": model.error_.mse / mse(model.predict(X_test), y_test),
        "90% cover": covered(model, X_test, y_test),
        "flagged": model.is_unfamiliar(X_test).mean(),
        "says helped": model.error_.verdict == "helped",
        "says differ": model.error_.unlabelled_differ,
    }


def score_real(path, index, options):
    X, y, pool, X_test, y_test = split(path, index, options.seed)
    models = {
        "default": st.FewLabelRegressor(n_jobs=1).fit(X, y, unlabelled=pool),
        "no unlabelled": st.FewLabelRegressor(n_jobs=1).fit(X, y),
        "linear": st.SelfTrainingRegressorCV(n_jobs=1).fit(X, y, unlabelled=pool),
    }
    with warnings.catch_warnings(
        action="ignore"
    ):  # where there are replicates, leave-one-out stands in for iGCV
        recipe = st.SelfTrainingRegressorCV("igcv", ridges=[0.0], random_state=0)
        models["paper's recipe"] = recipe.fit(X, y, unlabelled=pool)
    errors = {name: mse(model.predict(X_test), y_test) for name, model in models.items()}
    errors |= Memory(options.cache, verbose=0).cache(usual_errors)(X, y, X_test, y_test)
    ratios = {name: error / errors["RidgeCV"] for name, error in errors.items()}
    return (
        ratios,
        honesty(models["default"], X_test, y_test),
        honesty(models["linear"], X_test, y_test),
    )


def real(options):
    for title, folder in [("Set", options.folder), ("Further set", options.folder / "more")]:
        tables = {title: {}, f"{title}, default": {}, f"{title}, linear": {}}
        for path in sorted(folder.glob("*.npz")):
            scores = repeat(options, lambda index, path=path: score_real(path, index, options))
            for table, rows in zip(tables.values(), zip(*scores, strict=True), strict=True):
                table[path.stem] = summarise(rows, SHARES)
            ratios = tables[title][path.stem]
            ratios["default / best usual"] = ratios["default"] / min(
                ratios[name] for name in USUAL_TOOLS
            )
            del ratios["RidgeCV"]
        for name, table in tables.items():
            if table:
                print_table(name, table | {"**all**": summarise(list(table.values()), SHARES)})


def score_gaussian(spike, signal_axis, rng):
    axes = np.linalg.qr(rng.normal(size=(200, 2))).Q
    problem = st.Problem(st.Covariance.spiked(200, [spike], axes[:, :1]), axes[:, signal_axis])
    X, pool, X_test = np.split(problem.covariance.sample(4100, rng), [100, 2100])
    y = X @ problem.coef + rng.normal(size=100)
    baseline = mse(tuned_ridge(X, y).predict(X_test), X_test @ problem.coef)
    return {
        name + suffix: mse(
            estimator.fit(X, y, unlabelled=rows).predict(X_test), X_test @ problem.coef
        )
        / baseline
        for name, estimator in estimators().items()
        for suffix, rows in [("", pool), (", no unlabelled", None)]
    }


def gaussian(options):
    table = {
        name: summarise(
            repeat(
                options, lambda index, case=case: score_gaussian(*case, generator(options, index))
            )
        )
        for name, case in GAUSSIAN.items()
    }
    print_table("Gaussian case", table)


def score_instruments(old, new, y, estimator, rng):
    """40 samples are labelled on the old instrument, and the other 40 are predicted."""
    labelled, test = np.split(rng.permutation(len(y)), [40])
    model = estimator.fit(old[labelled], y[labelled], unlabelled=new[test])
    found = honesty(model, new[test], y[test])
    scores = {name: found[name] for name in ("90% cover", "flagged", "says differ")}
    scores["expected / true"] = model.error_.unlabelled_mse / mse(model.predict(new[test]), y[test])
    scores["flagged, same instrument"] = model.is_unfamiliar(old[test]).mean()

    # Then five of those 40 are labelled too, on the new instrument.
    rows = np.column_stack([np.repeat([0, 1], 40), np.vstack([old[labelled], new[test]])])
    labels = np.concatenate([y[labelled], y[test[:5]], np.full(35, np.nan)])
    repaired = estimator.set_params(covariates=[0]).fit(rows, labels).predict(rows[45:])
    ridge = tuned_ridge(old[labelled], y[labelled]).predict(new[test[5:]])
    return scores | {"5 new labels / RidgeCV": mse(repaired, y[test[5:]]) / mse(ridge, y[test[5:]])}


def instruments(options):
    if not (path := options.folder / "files/corn_instruments.npz").exists():
        return
    data = dict(np.load(path))
    for name in estimators():
        table = {}
        for old, new in permutations("123", 2):
            arrays = data[f"X{old}"], data[f"X{new}"], data["y"]

            def score(index, arrays=arrays, name=name):
                return score_instruments(*arrays, estimators()[name], generator(options, index))

            table[f"{old} to {new}"] = summarise(repeat(options, score), SHARES)
        print_table(
            f"Instruments, {name}", table | {"**all**": summarise(list(table.values()), SHARES)}
        )


def score_houses(table, n_labelled, rng):
    table = table.sample(frac=1, random_state=rng)
    labels, n_test = table.pop("SalePrice"), len(table) // 4
    X_test, X, pool = (
        table[:n_test],
        table[n_test : n_test + n_labelled],
        table[n_test + n_labelled :],
    )
    y, y_test = labels[X.index], labels[X_test.index]
    model = st.FewLabelRegressor(n_jobs=1).fit(X, y, unlabelled=pool)
    ratio = mse(model.predict(X_test), y_test) / mse(one_hot_ridge(X, y, X_test), y_test)
    return {"default / pipeline": ratio} | honesty(model, X_test, y_test)


def houses(options):
    if not (path := options.folder / "files/ames.csv").exists():
        return
    table = pd.read_csv(path)
    scores = {
        f"{n} labels": repeat(
            options, lambda index, n=n: score_houses(table, n, generator(options, index))
        )
        for n in (50, 100, 400)
    }
    print_table("Ames houses", {name: summarise(rows, SHARES) for name, rows in scores.items()})


def score_choices(path, index, seed):
    X, y, _, X_test, y_test = split(path, index, seed, n_labelled=700)
    n_labelled = (30, 60)[index % 2]
    choices = {
        "random": np.arange(n_labelled),
        "suggested": st.suggest_rows(X, n_labelled),
        "Kennard-Stone": kennard_stone(X, n_labelled),
    }
    models = {
        name: st.FewLabelRegressor(n_jobs=1).fit(
            X, np.where(np.isin(np.arange(len(y)), rows), y, np.nan)
        )
        for name, rows in choices.items()
    }
    errors = {name: mse(model.predict(X_test), y_test) for name, model in models.items()}
    return {
        "suggested / random": errors["suggested"] / errors["random"],
        "Kennard-Stone / random": errors["Kennard-Stone"] / errors["random"],
        "claimed / true, random": models["random"].error_.mse / errors["random"],
        "claimed / true, suggested": models["suggested"].error_.mse / errors["suggested"],
        "90% cover": covered(models["suggested"], X_test, y_test),
    }


def suggestions(options):
    table = {
        path.stem: summarise(
            repeat(options, lambda index, path=path: score_choices(path, index, options.seed)),
            SHARES,
        )
        for path in [
            *sorted(options.folder.glob("*.npz")),
            *sorted(options.folder.glob("more/*.npz")),
        ]
    }
    print_table("Rows to label", table | {"**all**": summarise(list(table.values()), SHARES)})


def estimators():
    return {
        "default": st.FewLabelRegressor(n_jobs=1),
        "linear": st.SelfTrainingRegressorCV(n_jobs=1),
    }


def generator(options, index):
    return np.random.default_rng([options.seed, index])


def repeat(options, score):
    return Parallel(options.jobs)(delayed(score)(index) for index in range(options.splits))


SECTIONS = {
    section.__name__: section for section in [real, gaussian, instruments, houses, suggestions]
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--splits", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument(
        "--cache", help="a folder that keeps the usual tools' errors, which take most of the time"
    )
    options = parser.parse_args()
    if not any(options.folder.glob("*.npz")):
        parser.error(f"{options.folder} holds no .npz file")
    for name in options.sections or SECTIONS:
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
