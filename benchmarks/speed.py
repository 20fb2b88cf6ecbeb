"""Times selftrain beside its baselines. Usage: python benchmarks/speed.py [SECTION ...].

docs/speed.md describes the method.
"""

import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import plain
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import selftrain as st


def seconds(work, budget=1.5, least_runs=2):
    """The least time of as many runs as fit the budget, and of at least `least_runs`."""
    times = []
    while len(times) < least_runs or (sum(times) < budget and len(times) < 300):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def plain_seconds(loop, case, n_trials, ridge=None, budget=1.5):
    """A loop's time is linear in its trials, so a slow one is timed on fewer and scaled up."""
    problem, schedule = case
    n, rounds = schedule.n_samples, schedule.n_rounds
    run = partial(
        loop, problem.covariance.eigenvalues, problem.coef, n, rounds, ridge or schedule.ridge
    )
    timed = int(np.clip(5e6 / (n * problem.n_features * (rounds + 1)), 1, n_trials))
    return seconds(partial(run, timed), budget) * n_trials / timed


def report(work, baseline, ours, target):
    ratio = baseline / ours
    shown = f"{ratio:,.2f}" if ratio < 99 else f"{ratio:,.0f}"
    print(f"| {work} | {baseline:.3g} s | {ours:.3g} s | {shown} | {target} |")


def simulation():
    for name, covariance, ridge, n, n_rounds, n_trials, target in [
        ("One spike", "spiked", 0, 500, 20, 1000, "10,000"),
        ("One spike with ridge 0.1", "spiked", 0.1, 500, 20, 1000, "2,000"),
        ("Eigenvalues 1/i", "power-law", 0, 500, 50, 10, 15),
        ("Eigenvalues 1/i", "power-law", 0, 2000, 5, 10, 200),
    ]:
        case = st.make_case(covariance=covariance, n_samples=n, n_rounds=n_rounds, ridge=ridge)
        work = f"{name}, n = {n}, p = {2 * n}, {n_rounds} rounds, {n_trials} trials"
        ours = seconds(partial(st.simulate_risk, *case, n_trials, 0))
        report(work, plain_seconds(plain.risks, case, n_trials), ours, target)


def hard_labels():
    loop = partial(plain.risks, hard_labels=True)
    for name, covariance, n, n_trials, target in [
        ("one spike", "spiked", 500, 1000, 100),
        ("eigenvalues 1/i", "power-law", 500, 10, 2),
        ("eigenvalues 1/i", "power-law", 50, 1000, 2),
    ]:
        problem, soft = st.make_case(covariance=covariance, n_samples=n, n_rounds=10)
        case = problem, replace(soft, hard_labels=True)
        work = f"Hard labels, {name}, n = {n}, p = {2 * n}, 10 rounds, {n_trials} trials"
        ours = seconds(partial(st.simulate_risk, *case, n_trials, 0))
        report(work, plain_seconds(loop, case, n_trials), ours, target)


def theory():
    problem, schedule = st.make_case(covariance="power-law", n_samples=5000, n_rounds=200)
    baseline = partial(plain.theory, problem.covariance.eigenvalues, problem.coef, 5000, 200)
    ours = partial(st.deterministic_risk, problem, schedule)
    np.testing.assert_allclose(ours().total, baseline())
    report("Theory, p = 10,000, 200 rounds", seconds(baseline), seconds(ours), 200)


def shapes(n_shapes=40, seed=2027):
    rng, speedups, regrets = np.random.default_rng(seed), [], []

    def log_uniform(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high)))

    for _ in range(n_shapes):
        n, ratio, n_trials = (
            round(log_uniform(20, 2000)),
            log_uniform(0.3, 10),
            round(log_uniform(10, 1000)),
        )
        settings = {"exponent": rng.uniform(0, 3), "ridge": rng.integers(2) * log_uniform(1e-6, 1)}
        settings["n_rounds"] = int(rng.integers(2, 11))
        case = st.make_case(covariance="power-law", n_samples=n, aspect_ratio=ratio, **settings)
        run = partial(st.simulate_risk, *case, rng=0, progress=False)
        chosen = run(n_trials).method
        ours = seconds(partial(run, n_trials), 0.3)
        baseline = plain_seconds(plain.risks, case, n_trials, budget=0.3)
        # Rivals run fewer trials where those already take long enough to fill both cores.
        fewer = n_trials if baseline < 3 else max(2, 2 * round(n_trials * 1.5 / baseline))
        rivals = {"matrix-free", "triangular", "direct"} - {chosen}
        best = min(
            seconds(partial(run, fewer, method=rival), 0.1, least_runs=1) for rival in rivals
        )
        best *= n_trials / fewer
        # A burst of machine noise can outlast a whole short timing, so those are repeated.
        for _ in range(3 if ours < 0.01 else 0):
            ours = min(ours, seconds(partial(run, n_trials), 0.05))
            if fewer == n_trials:
                baseline = min(baseline, plain_seconds(plain.risks, case, n_trials, budget=0.05))
                best = min(
                    best, *(seconds(partial(run, n_trials, method=rival), 0.05) for rival in rivals)
                )
        speedups.append((baseline / ours, baseline, ours))
        regrets.append((best / ours, best, ours))
        shape = f"n={n} p/n={ratio:.2f} trials={n_trials} " + " ".join(
            f"{k}={v:.2g}" for k, v in settings.items()
        )
        print(
            f"{shape} {chosen} {ours:.3g} s:",
            f"{baseline / ours:.1f}x plain, {best / ours:.2f}x rival",
            file=sys.stderr,
        )
    report(f"The worst of {n_shapes} random shapes", *min(speedups)[1:], 2)
    report("The median of those shapes", *sorted(speedups)[n_shapes // 2][1:], "")
    report("`auto` at its worst, against the best other sampler", *min(regrets)[1:], 0.67)


def criteria():
    case = problem, _ = st.make_case(n_rounds=10)
    loop = plain_seconds(plain.igcv, case, 10, ridge=1e-3)
    report(
        "`simulate_igcv`, n = 500, p = 1000, 10 rounds",
        loop,
        seconds(partial(st.simulate_igcv, *case, 10, 0)),
        2,
    )
    X, y = partly_labelled(problem, 500, 5000)
    model = st.SelfTrainingRegressorCV("igcv", batch_size=500, random_state=0)
    report(
        "The surface of 30 ridges x 11 rounds",
        30 * loop / 10,
        seconds(partial(model.fit, X, y)),
        30,
    )


def partly_labelled(problem, n_labelled, n_unlabelled):
    X = problem.covariance.sample(n_labelled + n_unlabelled, 0)
    y = X @ problem.coef + np.random.default_rng(1).normal(size=len(X))
    y[n_labelled:] = np.nan
    return X, y


def estimator():
    model = st.SelfTrainingRegressorCV()
    X, y = partly_labelled(st.make_case()[0], 100, 2000)

    def search_pcr():
        scores = PCA(20, random_state=0).fit_transform(X)
        pipeline = make_pipeline(ColumnTransformer([]), LinearRegression())
        grid = {
            "columntransformer__transformers": [
                [("first", "passthrough", slice(k))] for k in range(1, 21)
            ]
        }
        GridSearchCV(pipeline, grid, cv=5).fit(scores[:100], y[:100])

    report(
        "100 + 2,000 rows, p = 1000, against a PCR search",
        seconds(search_pcr),
        seconds(partial(model.fit, X, y)),
        2,
    )


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, text=True
    ).stdout


def startup():
    baseline = seconds(partial(python, "-c", "import scipy.linalg"))
    for work, arguments in [
        ("import selftrain", ["-c", "import selftrain"]),
        ("selftrain --help", [Path(sys.executable).with_name("selftrain"), "--help"]),
    ]:
        report(
            f"`{work}`, against `import scipy.linalg`",
            baseline,
            seconds(partial(python, *arguments)),
            0.67,
        )


def run_sections(sections):
    """Print a table of the sections that the command line names, or else of all."""
    chosen = [
        section for section in sections if section.__name__ in (sys.argv[1:] or [section.__name__])
    ]
    if chosen:
        print("\n| Work | Baseline | selftrain | Ratio | Target |\n|---|---|---|---|---|")
    for section in chosen:
        section()
        sys.stdout.flush()


if __name__ == "__main__":
    run_sections([simulation, hard_labels, theory, shapes, criteria, estimator, startup])
