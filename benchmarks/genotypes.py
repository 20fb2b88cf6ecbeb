"""FewLabelRegressor against a REML GBLUP on the Panzea maize lines, with the same folds.

Usage: python benchmarks/genotypes.py FOLDER [SPLITS]

FOLDER holds TASSEL's mdp_genotype.hmp.txt, mdp_traits.txt and mdp_phenotype.txt. Both methods see
every line's genotypes, as they would in `selftrain fit`. A ratio below 1 favours selftrain.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import eigh, null_space, solve
from scipy.optimize import minimize_scalar

import selftrain as st

TRAITS = ["EarHT", "dpoll", "EarDia"]
LABELS = {"mdp_traits.txt": [], "mdp_phenotype.txt": ["location"]}
N_LABELLED_LINES = [50, 100, 200]


def relationships(counts, lines):
    """VanRaden's first matrix, between records. A missing call gets its marker's mean."""
    means = np.nanmean(counts[np.unique(lines, return_index=True)[1]], axis=0)
    centred = np.nan_to_num(counts - means)
    return centred @ centred.T / (means * (1 - means / 2)).sum()


def reml(kernel, contrasts, labels):
    """The least deviance, and the ratio of residual variance to `kernel`'s that gives it."""
    eigenvalues, vectors = eigh(contrasts.T @ kernel @ contrasts)
    squares = np.square(labels @ contrasts @ vectors)

    def deviance(log_ratio):
        variances = eigenvalues + np.exp(log_ratio)
        return len(squares) * np.log((squares / variances).sum()) + np.log(variances).sum()

    start = min(np.linspace(-10, 10, 41), key=deviance)
    best = minimize_scalar(deviance, bounds=(start - 0.5, start + 0.5), method="bounded")
    return best.fun, np.exp(best.x)


def gblup(kinship, lines, fixed, y):
    """Predictions for new lines from y = fixed b + markers + line + noise. NaN in `y` is unknown.

    A line's own effect holds what its records share beyond the markers. Without it,
    repeated records overfit.
    """
    known = ~np.isnan(y)
    design, labels, same_line = fixed[known], y[known], lines[known, None] == lines[known]
    contrasts = null_space(
        design.T
    )  # REML is the likelihood of what the fixed effects cannot touch

    def kernel(log_line_ratio):
        return kinship[np.ix_(known, known)] + np.exp(log_line_ratio) * same_line

    log_line_ratio = -np.inf
    if same_line.sum() > len(labels):
        log_line_ratio = minimize_scalar(
            lambda log: reml(kernel(log), contrasts, labels)[0],
            bounds=(-6, 6),
            options={"xatol": 0.02},
        ).x
    own = kernel(log_line_ratio)
    covariance = own + reml(own, contrasts, labels)[1] * np.eye(len(own))
    weighted = solve(covariance, design, assume_a="pos")
    effects = np.linalg.lstsq(weighted.T @ design, weighted.T @ labels)[0]
    return fixed @ effects + kinship[:, known] @ solve(
        covariance, labels - design @ effects, assume_a="pos"
    )


def compare(data, n_lines, n_splits):
    """The test MSE of each method in each split."""
    y, lines = data.y.to_numpy(), pd.factorize(data.ids)[0]
    kinship = relationships(data.X.drop(columns=data.covariates).to_numpy(), lines)
    levels = [pd.get_dummies(data.X[name], drop_first=True) for name in data.covariates]
    fixed = np.column_stack([np.ones(len(y)), *levels]).astype(float)
    errors = []
    for split in range(n_splits):
        labelled = np.isin(
            lines,
            np.random.default_rng(split).permutation(np.unique(lines[~np.isnan(y)]))[:n_lines],
        )
        given, tested = np.where(labelled, y, np.nan), ~labelled & ~np.isnan(y)
        ours = (
            st.FewLabelRegressor(data.covariates).fit(data.X, given, groups=lines).predict(data.X)
        )
        errors.append(
            [
                np.square(each - y)[tested].mean()
                for each in (ours, gblup(kinship, lines, fixed, given))
            ]
        )
    return np.array(errors)


def main(folder, n_splits=10):
    print(
        "| Labels | Trait | Labelled lines | selftrain MSE | GBLUP MSE | Ratio |\n"
        "|---|---|---|---|---|---|"
    )
    genotypes, overall = Path(folder, "mdp_genotype.hmp.txt"), {}
    for name, covariates in LABELS.items():
        for trait in TRAITS:
            data = st.read_table(genotypes, trait, labels=Path(folder, name), covariates=covariates)
            for n_lines in N_LABELLED_LINES:
                errors = compare(data, n_lines, int(n_splits))
                logs = np.log(errors[:, 0] / errors[:, 1])
                overall.setdefault(name, []).append(logs)
                ours, theirs = errors.mean(axis=0)
                print(
                    f"| {name} | {trait} | {n_lines} "
                    f"| {ours:.4g} | {theirs:.4g} | {summary(logs)} |",
                    flush=True,
                )
    for name, logs in overall.items():
        print(f"| {name} | all | all | | | {summary(np.mean(logs, axis=0))} |")


def summary(logs):
    """The geometric mean of the ratios, and its standard error over the splits."""
    return f"{np.exp(logs.mean()):.3f} ± {logs.std(ddof=1) / np.sqrt(len(logs)):.3f}"


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    main(*sys.argv[1:])
