"""The theory of real rows: its known values, its agreement with resampling, and its speed.

Usage: python benchmarks/real_data.py [FOLDER] [known] [agreement] [speed]

FOLDER holds the data sets as .npz files with the arrays X and y; docs/accuracy.md lists them. Only
the section on speed runs without it. Every fourth row is a test row, and X and y are centred on the
other rows.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np

import selftrain as st

# The theory of rounds 0 to 3 with 100 rows, from a separate, literal solution of its equations.
KNOWN = [
    ("expr_tcga_brca", 0, [9.3224, 8.2977, 7.8142, 7.5432]),
    ("geno_wheat_yield", 0, [1.0178, 0.9498, 0.9190, 0.9067]),
    ("text_congress109", 0, [2.3896, 1.2491, 0.7735, 0.5262]),
    ("text_congress109", 10, [0.1033, 0.1045, 0.1105, 0.1164]),
]
N_TRIALS = 600


def load(path):
    arrays = np.load(path)
    X, y = arrays["X"].astype(float), arrays["y"].astype(float)
    is_test = np.arange(len(y)) % 4 == 0
    X, y = X - X[~is_test].mean(axis=0), y - y[~is_test].mean()
    return st.Dataset(X[~is_test], y[~is_test], X[is_test], y[is_test])


def known(folder):
    print("| Data | Ridge | Theory | Known |\n|---|---|---|---|")
    for name, ridge, expected in KNOWN:
        risks = st.deterministic_risk(
            load(folder / f"{name}.npz"), st.Schedule(3, 100, ridge)
        ).total
        print(f"| {name} | {ridge} | {risks.round(4).tolist()} | {expected} |")
        np.testing.assert_allclose(risks, expected, rtol=0, atol=5.1e-5)


def agreement(folder):
    """The largest gap in rounds 0 to 3. Ridges are shares of the total variance of the rows."""
    print("| Data | n | Ridge | Largest gap | Standard error | Within | Caution |")
    print("|---|---|---|---|---|---|---|")
    n_missed = n_false_alarms = n_cases = 0
    for path in sorted(folder.glob("*.npz")):
        data = load(path)
        for n_samples, share in [(50, 0), (100, 0), (50, 1e-3), (100, 1e-5), (100, 1e-3)]:
            schedule = st.Schedule(3, n_samples, share * data.X.var(axis=0).sum())
            theory = st.deterministic_risk(data, schedule)
            resampled = st.simulate_risk(data, schedule, N_TRIALS, rng=0, progress=False)
            gaps = theory.total / resampled.mean - 1
            errors = resampled.standard_error / resampled.mean
            limits = {
                "4%": 0.04,
                "8%": 0.08,
                "8% or two standard errors": np.maximum(0.08, 2 * errors),
            }
            met = [name for name, limit in limits.items() if (np.abs(gaps) <= limit).all()]
            worst = np.abs(gaps).argmax()
            print(
                f"| {path.stem} | {n_samples} | {share:g} | {gaps[worst]:+.1%} "
                f"| {errors[worst]:.1%} | {met[0] if met else 'no'} "
                f"| {'yes' if theory.caution else 'no'} |",
                flush=True,
            )
            n_cases += 1
            if "8%" not in met and not theory.caution:
                n_missed += 1
            if "4%" in met and theory.caution:
                n_false_alarms += 1
    print(f"\nOf {n_cases} cases, {n_missed} are over 8% off without a caution,", end=" ")
    print(f"and {n_false_alarms} have a caution although they are within 4%.")


def plain_loop(X, y, X_test, y_test, schedule, n_trials):
    """Resampling as one would first write it."""
    rng, n, risks = np.random.default_rng(0), schedule.n_samples, []
    for _ in range(n_trials):
        coef = None
        for _ in range(schedule.n_rounds + 1):
            drawn = rng.choice(len(X), n, replace=False)
            rows = X[drawn]
            labels = y[drawn] if coef is None else rows @ coef
            gram = rows @ rows.T + n * schedule.ridge * np.eye(n)
            coef = rows.T @ np.linalg.solve(gram, labels)
            risks.append(np.mean((X_test @ coef - y_test) ** 2))
    return risks


def seconds(work):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def speed(_folder):
    """Resampling is linear in its trials, so it is timed on fewer and scaled up to 1,000."""
    print(
        "| 1,000 rows, n = 200, 10 rounds | Theory | simulate_risk | Ratio | Plain loop | Ratio |"
    )
    print("|---|---|---|---|---|---|")
    for n_columns, ridge in [(2000, 0), (500, 0), (500, 0.01)]:
        time_one_shape(n_columns, ridge)
    print("\nThe target is a ratio of 5, and the aim 20.")


def time_one_shape(n_columns, ridge):
    rng = np.random.default_rng(0)
    X = rng.standard_t(5, size=(1250, n_columns)) / np.sqrt(np.arange(1, n_columns + 1))
    y = X[:, :10].sum(axis=1) + rng.normal(size=1250)
    arrays, schedule = (X[:1000], y[:1000], X[1000:], y[1000:]), st.Schedule(10, 200, ridge)
    # The theory is charged for preparing the data, and resampling is not.
    theory = seconds(lambda: st.deterministic_risk(st.Dataset(*arrays), schedule))
    data = st.Dataset(*arrays)
    ours = 1000 / 64 * seconds(lambda: st.simulate_risk(data, schedule, 64, 0, progress=False))
    plain = 1000 / 10 * seconds(lambda: plain_loop(*arrays, schedule, 10))
    print(
        f"| {n_columns:,} columns, ridge {ridge} | {theory:.2f} s | {ours:.1f} s "
        f"| {ours / theory:.1f} | {plain:.1f} s | {plain / theory:.1f} |"
    )


def main(arguments):
    sections = {"known": known, "agreement": agreement, "speed": speed}
    folders = [Path(each) for each in arguments if Path(each).is_dir()]
    names = [each for each in arguments if not Path(each).is_dir()]
    warnings.filterwarnings("ignore", "The theory may be off")  # The table has a column for it.
    for name, section in sections.items():
        if (name in names or not names) and (folders or name == "speed"):
            section(folders[0] if folders else None)
            print()


if __name__ == "__main__":
    main(sys.argv[1:])
