"""Times fitting and choosing rows. Usage: python benchmarks/learning.py [SECTION ...].

docs/speed.md describes the method.
"""

import compileall
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from speed import python, report, run_sections, seconds
from usual_tools import USUAL_TOOLS

import selftrain as st


def spectra(n, p, n_targets=1):
    """Twenty overlapping bands on a sloping baseline, with scatter. Each target follows some of the bands."""
    rng, places = np.random.default_rng(0), np.linspace(0, 1, p)
    bands = np.exp(-0.5 * ((places - rng.random((20, 1))) / rng.uniform(0.01, 0.1, (20, 1))) ** 2)
    amounts = rng.normal(size=(n, 20))
    X = 1 + 0.02 * amounts @ bands + 0.1 * rng.normal(size=(n, 1)) * places
    X = X * rng.uniform(0.9, 1.1, (n, 1)) + 1e-3 * rng.normal(size=(n, p))
    return X, amounts @ rng.normal(size=(20, n_targets)) + rng.normal(size=(n, n_targets))


def descriptors(n, p, n_targets=1):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(n, 10)) @ rng.normal(size=(10, p)) + 2 * rng.normal(size=(n, p))
    ) * rng.lognormal(size=p)
    signal = (X / X.std(axis=0)) @ rng.normal(size=(p, n_targets))
    return X, signal / signal.std(axis=0) + 0.5 * rng.normal(size=(n, n_targets))


def fitting():
    X, Y = spectra(700, 700)
    y = Y[:100, 0]
    with warnings.catch_warnings(action="ignore"):  # the lasso's weakest penalties do not converge
        times = {
            name: seconds(partial(tool, X[:100], y, X[:1])) for name, tool in USUAL_TOOLS.items()
        }
    ours = seconds(partial(st.FewLabelRegressor().fit, X[:100], y, unlabelled=X[100:]))
    report(
        "`FewLabelRegressor`, 100 + 600 spectra, against tuning the usual tools",
        sum(times.values()),
        ours,
        4,
    )
    report(
        "The same, against all of them but the forest",
        sum(times.values()) - times["forest"],
        ours,
        "",
    )


def targets():
    for make, p in [(spectra, 700), (descriptors, 200)]:
        X, Y = make(700, p, 20)
        Y[100:] = np.nan
        fit = partial(st.FewLabelRegressor().fit, X)
        separate = seconds(lambda fit=fit, Y=Y: [fit(y) for y in Y.T])
        report(
            f"20 targets on {make.__name__}, p = {p}, against 20 fits",
            separate,
            seconds(partial(fit, Y)),
            5,
        )


def suggesting():
    import astartes
    import kennard_stone

    for make, p in [(spectra, 700), (descriptors, 20)]:
        X = make(5000, p)[0]
        rivals = [
            partial(kennard_stone.train_test_split, X, train_size=50, n_jobs=-1),
            partial(
                astartes.train_test_split,
                X,
                train_size=0.01,
                test_size=0.99,
                sampler="kennard_stone",
            ),
        ]
        with warnings.catch_warnings(action="ignore"):
            fastest = min(map(seconds, rivals))
        work = f"`suggest_rows`, 50 of 5,000 {make.__name__}, p = {p}, against Kennard-Stone"
        report(work, fastest, seconds(partial(st.suggest_rows, X, 50)), 2)


def command():
    compileall.compile_dir(
        Path(st.__file__).parent, quiet=1
    )  # as installing does, and has done for the baseline
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "example.csv"), Path(folder, "model.json")
        st.example_table().to_csv(table, index=False)
        fit = partial(
            python,
            Path(sys.executable).with_name("selftrain"),
            "fit",
            table,
            "-t",
            "sugar",
            "-o",
            model,
        )
        start = partial(python, "-c", "import pandas; from sklearn.linear_model import RidgeCV")
        times = np.min([[seconds(start, 0), seconds(fit, 0)] for _ in range(4)], axis=0)
    report("`selftrain fit` on the example, against importing pandas and `RidgeCV`", *times, 0.8)


def cost(n_labelled, n_unlabelled, p):
    X, Y = descriptors(n_labelled + n_unlabelled, p)
    fit = partial(
        st.FewLabelRegressor().fit, X[:n_labelled], Y[:n_labelled, 0], unlabelled=X[n_labelled:]
    )
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds(fit), peak / 2**20


def growth():
    print(
        "\n| Labelled, unlabelled, features | Time | Peak memory | Time grew | Memory grew |\n|---|---|---|---|---|"
    )
    for sizes in [
        [(n, 600, 200) for n in (200, 2000, 20_000)],
        [(100, n, 500) for n in (600, 6000, 60_000)],
        [(100, 600, p) for p in (500, 5000, 50_000)],
    ]:
        before = None
        for size in sizes:
            now = np.array(cost(*size))
            grew = (
                " | ".join(f"{each:.1f}" for each in now / before) if before is not None else " | "
            )
            print(
                f"| {'; '.join(f'{each:,}' for each in size)} | {now[0]:.3g} s | {now[1]:,.0f} MiB | {grew} |"
            )
            before = now
    print()


if __name__ == "__main__":
    run_sections([fitting, targets, suggesting, command, growth])
