"""Times fitting and choosing rows. Usage: python benchmarks/learning.py [SECTION ...].

docs/speed.md describes the method.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from speed import python, report, run_sections, seconds
from usual_tools import USUAL_TOOLS

import selftrain as st


def spectra(n, p, n_targets=1):
    """Twenty overlapping bands on a sloping baseline, with scatter. Targets follow the bands."""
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


def linear():
    for (n, p), aims in [((400, 3000), (0.7, 0.33)), ((4000, 350), (5, 3))]:
        rng = np.random.default_rng(0)
        X, noise = rng.normal(size=(n, p)), rng.normal(size=n)
        for name, y, target in zip(
            ["noise", "a dominant column"], [noise, noise + X[:, 0]], aims, strict=True
        ):
            baseline = seconds(partial(RidgeCV(np.logspace(-3, 5, 50)).fit, X, y))
            ours = seconds(partial(st.SelfTrainingRegressorCV().fit, X, y))
            report(f"Linear fit, {n:,} x {p:,}, {name}, against `RidgeCV`", baseline, ours, target)


TIME_A_RELEASE = """
import sys, timeit, numpy as np, selftrain as st
X, y = np.load("X.npy"), np.load("y.npy")
def fit(): return st.FewLabelRegressor().fit(X[:100], y, unlabelled=X[100:])
st.SavedModel.from_estimator(fit(), ["y"], list(map(str, range(700)))).save("model.json")
model = st.load_model("model.json")
for work in (fit, lambda: model.predict_interval(X[200:201])):
    print(min(timeit.repeat(work, number=1, repeat=12)))
"""


def release():
    """Beside version 0.2.0, which is taken from this repository's history."""
    root, (X, Y) = Path(__file__).parents[1], spectra(700, 700)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), X)
        np.save(Path(folder, "y.npy"), Y[:100, 0])
        archive = subprocess.check_output(["git", "archive", "9c62eb4", "src"], cwd=root)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        times = [
            subprocess.check_output(
                [sys.executable, "-c", TIME_A_RELEASE],
                cwd=folder,
                env=os.environ | {"PYTHONPATH": str(source)},
            ).split()
            for source in [Path(folder, "src"), root / "src"] * 2
        ]
    old, new = np.array(times, dtype=float).reshape(2, 2, 2).min(axis=0)
    report("Default fit, 100 + 600 spectra, against 0.2.0", old[0], new[0], 2)
    report("One row's interval from a loaded model, against 0.2.0", old[1], new[1], 10)


def markers(n_lines, n_markers):
    """Allele counts in ten families, and each line's genetic value."""
    rng = np.random.default_rng(0)
    frequencies = rng.beta(2, 2, size=(10, n_markers)).astype(np.float32)
    families = [
        rng.random((2, n_markers), np.float32) < frequencies[at % 10] for at in range(n_lines)
    ]
    X = np.array([alleles.sum(axis=0, dtype=np.int8) for alleles in families])
    values = X[:, :2000] @ rng.normal(size=2000)
    return X, (values - values.mean()) / values.std()


def trials():
    rng, (X, values) = np.random.default_rng(1), markers(300, 5000)
    frame, (lines, trial) = pd.DataFrame(X).add_prefix("m"), np.divmod(np.arange(300 * 40), 40)
    records = frame.iloc[lines].assign(trial=pd.Categorical(trial))
    y = values[lines] + rng.normal(size=40)[trial] + rng.normal(size=len(lines))
    once = seconds(partial(st.FewLabelRegressor().fit, frame, y[::40]))
    ours = seconds(partial(st.FewLabelRegressor(["trial"]).fit, records, y))
    report("300 lines x 5,000 markers in 40 trials, against one record each", once, ours, 0.33)


def traits():
    X, Y = spectra(700, 700)
    Y = np.column_stack([Y[:, 0], Y[:, 0] + np.random.default_rng(1).normal(size=700)])
    Y[50:, 0], Y[300:, 1] = np.nan, np.nan
    fit = partial(st.FewLabelRegressor().fit, X)
    separate = seconds(lambda: [fit(y) for y in Y.T])
    report(
        "50 labels helped by 300, against the two fits apart",
        separate,
        seconds(partial(fit, Y)),
        "",
    )


def wide():
    times = []
    for n_markers in (5000, 50_000):
        X, values = markers(2000, n_markers)
        tracemalloc.start()
        model = st.FewLabelRegressor().fit(X[:300], values[:300], unlabelled=X[300:])
        peak = tracemalloc.get_traced_memory()[1] + X.nbytes
        tracemalloc.stop()
        times.append(seconds(partial(model.predict, X[:1000])))
    with tempfile.TemporaryDirectory() as folder:
        names = [f"marker{at}" for at in range(n_markers)]
        st.SavedModel.from_estimator(model, ["y"], names).save(Path(folder, "model.json"))
        size = Path(folder, "model.json").stat().st_size
    print("\n| 300 labelled of 2,000 x 50,000 markers | Measured | Target |\n|---|---|---|")
    print(f"| Peak memory of the fit, with the rows | {peak / 1e9:.2f} GB | 2 GB |")
    print(f"| The model file | {size / 1e6:.1f} MB | 15 MB |")
    print(f"| Time of `predict`, over that for 5,000 markers | {times[1] / times[0]:.1f} | 11 |")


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
        "\n| Labelled, unlabelled, features | Time | Peak memory | Time grew | Memory grew |"
        "\n|---|---|---|---|---|"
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
                f"| {'; '.join(f'{each:,}' for each in size)} | {now[0]:.3g} s "
                f"| {now[1]:,.0f} MiB | {grew} |"
            )
            before = now
    print()


if __name__ == "__main__":
    run_sections(
        [fitting, linear, release, trials, targets, traits, suggesting, command, wide, growth]
    )
