"""Times lists of fits beside a NumPy loop. Usage: python benchmarks/fits.py [SECTION ...].

The loop draws each set of rows once, and factorises each distinct system once.
docs/speed.md describes the method.
"""

import sys
from functools import partial

import numpy as np
import plain
from scipy.linalg import cho_solve
from speed import report, run_sections, seconds

import selftrain as st
from selftrain.research.settings.chains import CHAINS


def plain_trial(problem, fits, rng, factorises_once=True):
    """The risks of one trial, for independent features. Teachers come before their students."""
    p, variances, made = problem.n_features, problem.covariance.eigenvalues, {}

    def once(key, make, *arguments):
        if key not in made:
            made[key] = make(*arguments)
        return made[key]

    def draw(rows):
        return rng.standard_normal((rows.n_samples, p)) * np.sqrt(variances)

    def label(X, labelling):
        std = problem.noise_std if labelling.noise_std is None else labelling.noise_std
        return X @ made.get(labelling.teacher, problem.coef) + std * rng.standard_normal(len(X))

    def prepare(designs, F):
        X = np.vstack(designs) if len(designs) > 1 else designs[0]
        X = X if F is None else X @ F.T
        return X, X @ X.T if len(X) < X.shape[1] else X.T @ X

    def factorise(gram, penalty):
        # SciPy's factorisation has its own BLAS, whose threads would fight with NumPy's.
        return np.linalg.cholesky(gram + penalty * np.eye(len(gram))).T, False

    for fit in fits:
        designs = [once(batch.rows, draw, batch.rows) for batch in fit.batches]
        labels = [
            sum(
                weight * once(labelling, label, X, labelling)
                for labelling, weight in batch.weights.items()
                if weight
            )
            for X, batch in zip(designs, fit.batches, strict=True)
        ]
        m = fit.features and fit.features.n_features
        F = m and once(fit.features, lambda m: rng.standard_normal((m, p)) / np.sqrt(m), m)
        system = tuple(batch.rows for batch in fit.batches), fit.features, factorises_once or fit
        X, gram = once(system, prepare, designs, F)
        solve = partial(
            cho_solve,
            once((system, fit.ridge), factorise, gram, len(X) * fit.ridge),
            check_finite=False,
        )
        y = np.concatenate(labels)
        coef = X.T @ solve(y) if len(X) < X.shape[1] else solve(X.T @ y)
        made[fit] = coef if F is None else coef @ F
    return [variances @ (made[fit] - problem.coef) ** 2 for fit in fits]


def plain_seconds(problem, fits, n_trials, budget=1.5):
    """The loop's time is linear in its trials, so a slow one is timed on fewer and scaled up."""
    rng = np.random.default_rng(0)
    n_rows = sum(batch.rows.n_samples for fit in fits for batch in fit.batches)
    timed = int(np.clip(5e6 / (n_rows * problem.n_features), 1, n_trials))
    taken = seconds(lambda: [plain_trial(problem, fits, rng) for _ in range(timed)], budget)
    return taken * n_trials / timed


def same_rows():
    for ridge in (0.02, 1e-3, 1e-5):
        case = st.make_case(
            covariance="power-law", n_samples=2000, n_rounds=5, ridge=ridge, chain="same-rows"
        )
        setting = f"eigenvalues 1/i, n = 2000, p = 4000, ridge {ridge:g}, 10 trials"
        work = f"Six fits on the same rows, {setting}"
        report(work, plain_seconds(*case, 10), seconds(partial(st.simulate_risk, *case, 10, 0)), 10)


def flows():
    for n, times, n_trials in [
        (100, [20], 100),
        (1000, [20], 10),
        (300, np.geomspace(1, 1e3, 30), 20),
    ]:
        problem, _ = st.make_case(covariance="power-law", n_samples=n)
        real = st.Rows(n).labelled()
        fits = [st.Fit(real, time=time) for time in times]
        variances = problem.covariance.eigenvalues
        loop = seconds(partial(plain.flow_risks, variances, problem.coef, n, times, n_trials))
        work = f"Gradient flow, n = {n}, p = {2 * n}, {len(times)} time(s), {n_trials} trials"
        report(work, loop, seconds(partial(st.simulate_risk, problem, fits, n_trials, 0)), "")


def theory():
    settings = {
        "covariance": "power-law",
        "n_features": 1000,
        "n_rounds": 19,
        "ridge": 0.01,
        "real_weight": 0.3,
    }
    for chain in ("fresh", "same-rows", "accumulating", "keep-real"):
        for n in (100, 500):
            problem, schedule = st.make_case(n_samples=n, **settings)
            case = problem, st.make_chain(schedule, chain)
            literal = seconds(
                partial(plain_trial, *case, np.random.default_rng(0), factorises_once=False), 0.5
            )
            work = f"Theory of 20 fits ({chain}), n = {n}, p = 1000, against one literal trial"
            report(work, literal, seconds(partial(st.deterministic_risk, *case), 0.5), 1)


def random_fits(rng):
    """Two to eight fits, each to one or two sets of rows, with real labels or an earlier fit's."""

    def log_uniform(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high)))

    n, ridge, n_fits = round(log_uniform(20, 600)), log_uniform(1e-4, 1), int(rng.integers(2, 9))
    settings = {
        "covariance": "power-law",
        "exponent": rng.uniform(0, 2),
        "aspect_ratio": log_uniform(0.3, 5),
    }
    problem, schedule = st.make_case(
        n_samples=n, n_rounds=n_fits - 1, ridge=ridge * rng.integers(2), **settings
    )
    if rng.random() < 0.5:
        chain = str(rng.choice(CHAINS))
        return problem, st.make_chain(schedule, chain), f"{chain} n={n}"
    pool = [st.Rows(round(n * log_uniform(0.5, 2))) for _ in range(3)]
    features, fits = st.RandomFeatures(round(n * log_uniform(0.3, 3))), []
    for _ in range(n_fits):
        chosen = rng.choice(3, rng.integers(1, 3), replace=False)
        batches = [
            pool[index].labelled([None, *fits][rng.integers(len(fits) + 1)]) for index in chosen
        ]
        fits.append(
            st.Fit(
                *batches,
                ridge=ridge * rng.choice([1, 3]),
                features=features if rng.random() < 0.25 else None,
            )
        )
    return problem, fits, f"mixed n={n}"


def random_sets(n_sets=30, seed=2027):
    rng, speedups = np.random.default_rng(seed), []
    for _ in range(n_sets):
        problem, fits, name = random_fits(rng)
        n_trials = round(np.exp(rng.uniform(np.log(10), np.log(100))))
        run = partial(st.simulate_risk, problem, fits, n_trials, 0, progress=False)
        method, ours = run().method, seconds(run, 0.3)
        baseline = plain_seconds(problem, fits, n_trials, 0.3)
        # A burst of machine noise can outlast a whole short timing, so those are repeated.
        for _ in range(3 if ours < 0.1 else 0):
            ours = min(ours, seconds(run, 0.05))
            baseline = min(baseline, plain_seconds(problem, fits, n_trials, 0.05))
        speedups.append((baseline / ours, baseline, ours))
        shape = f"{name} p={problem.n_features} fits={len(fits)} trials={n_trials}"
        print(f"{shape} {method} {ours:.3g} s: {baseline / ours:.1f}x", file=sys.stderr)
    report(f"The worst of {n_sets} random sets of fits", *min(speedups)[1:], 1.5)
    report("The median of those sets", *sorted(speedups)[n_sets // 2][1:], "")


if __name__ == "__main__":
    run_sections([same_rows, flows, theory, random_sets])
