"""Test error on real data, relative to RidgeCV. Usage: python benchmarks/accuracy.py FOLDER [--splits N].

FOLDER holds .npz files, each with arrays X and y. docs/accuracy.md describes the protocol.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import KFold

import selftrain as st

RIVALS = ["default", "default, no unlabelled", "paper's recipe", "ridge and round by LOO", "PLS", "PCR"]
SYNTHETIC = {"signal on a spike of 25": (25, 0), "signal off the spike": (25, 1), "isotropic": (1, 0)}


def real_split(X, y, index, rng):
    order = rng.permutation(len(y))
    n_test, n_labelled = min(500, len(y) // 4), (50, 100)[index % 2]
    test, labelled, unlabelled = np.split(order, np.cumsum([n_test, n_labelled, 600]))[:3]
    X = X.astype(float)
    if index // 2 % 2:
        stds = X[np.concatenate([labelled, unlabelled])].std(axis=0)
        X /= np.where(stds > 0, stds, 1)
    return X[labelled], y[labelled], X[unlabelled], X[test], y[test]


def tuned_ridge(X, y):
    return RidgeCV(alphas=X.var(axis=0).sum() * np.logspace(-7, 2, 28)).fit(X, y)


def best_size(predict, y):
    """The number of components, from 1 to 20, with the least 5-fold error."""
    folds = list(KFold(5).split(y))

    def error(size):
        return sum(np.sum((predict(size, train, test) - y[test]) ** 2) for train, test in folds)

    return min(range(1, 21), key=error)


def pls(X, y, X_test):
    def model(size, rows):
        return PLSRegression(min(size, X.shape[1]), scale=False).fit(X[rows], y[rows])

    size = best_size(lambda size, train, test: model(size, train).predict(X[test]), y)
    return model(size, slice(None)).predict(X_test)


def pcr(X, y, pool, X_test):
    pca = PCA(min(20, X.shape[1]), random_state=0).fit(np.vstack([X, pool]))
    scores = pca.transform(X)

    def model(size, rows):
        return LinearRegression().fit(scores[rows, :size], y[rows])

    size = best_size(lambda size, train, test: model(size, train).predict(scores[test, :size]), y)
    return model(size, slice(None)).predict(pca.transform(X_test)[:, :size])


def score_real(path, index, seed, rivals):
    data = np.load(path)
    X, y, pool, X_test, y_test = real_split(data["X"], data["y"], index, np.random.default_rng([seed, index]))

    def ours(*arguments, **settings):
        return st.SelfTrainingRegressorCV(*arguments, random_state=0, **settings).fit(X, y, unlabelled=pool)

    default = ours()
    methods = [
        lambda: default.predict(X_test),
        lambda: st.SelfTrainingRegressorCV().fit(X, y).predict(X_test),
        lambda: ours("igcv", ridges=[0.0]).predict(X_test),
        lambda: ours("loo").predict(X_test),
        lambda: pls(X, y, X_test),
        lambda: pcr(X, y, pool, X_test),
    ]
    with warnings.catch_warnings(action="ignore"):
        errors = np.array([np.mean((method() - y_test) ** 2) for method in methods[:rivals]])
    lower, upper = default.predict_interval(X_test).T
    baseline = np.mean((tuned_ridge(X, y).predict(X_test) - y_test) ** 2)
    covered = np.mean((lower <= y_test) & (y_test <= upper))
    return [*errors / baseline, default.error_.mse / errors[0], covered, default.error_.verdict == "helped"]


def score_synthetic(spike, signal_axis, index, seed):
    rng = np.random.default_rng([seed, index])
    axes = np.linalg.qr(rng.normal(size=(200, 2))).Q
    problem = st.Problem(st.Covariance.spiked(200, [spike], axes[:, :1]), axes[:, signal_axis])
    X, pool = np.split(problem.covariance.sample(2100, rng), [100])
    y = X @ problem.coef + rng.normal(size=100)
    models = [st.SelfTrainingRegressorCV().fit(X, y, unlabelled=rows) for rows in (pool, None)]
    risks = np.array([problem.risk(model.coef_) + model.intercept_**2 for model in [*models, tuned_ridge(X, y)]])
    error = models[0].error_
    return [*risks[:2] / risks[2], error.mse / (risks[0] + 1), error.verdict == "helped"]


def summarise(rows, n_shares):
    """Geometric means of the ratios, then plain means of the last `n_shares` columns."""
    rows = np.array(rows, dtype=float)
    return [*np.exp(np.log(rows[:, :-n_shares]).mean(axis=0)), *rows[:, -n_shares:].mean(axis=0)]


def print_row(*cells):
    print("|", " | ".join(cell if isinstance(cell, str) else f"{cell:.3f}" for cell in cells), "|", flush=True)


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="leave out the rival methods")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.npz"))
    if not paths:
        parser.error(f"{options.folder} holds no .npz file")
    splits, rivals, parallel = range(options.splits), 2 if options.quick else len(RIVALS), Parallel(-1)

    print_header("Set", *RIVALS[:rivals], "reported / true", "90% cover", "says helped")
    sets = []
    for path in paths:
        sets.append(summarise(parallel(delayed(score_real)(path, i, options.seed, rivals) for i in splits), 2))
        print_row(path.stem, *sets[-1])
    print_row("**all**", *summarise(sets, 2))
    print()
    print_header("Gaussian case", *RIVALS[:2], "reported / true", "says helped")
    for name, case in SYNTHETIC.items():
        print_row(name, *summarise(parallel(delayed(score_synthetic)(*case, i, options.seed) for i in splits), 1))


if __name__ == "__main__":
    main()
