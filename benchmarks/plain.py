"""The baselines: what a researcher would write in NumPy, for independent features."""

import numpy as np


def ridge_solve(X, y, ridge):
    n, p = X.shape
    if n < p:
        return X.T @ np.linalg.solve(X @ X.T + n * ridge * np.eye(n) if ridge else X @ X.T, y)
    return np.linalg.solve(X.T @ X + n * ridge * np.eye(p) if ridge else X.T @ X, X.T @ y)


def risks(variances, coef, n, n_rounds, ridge, n_trials, hard_labels=False):
    rng, stds = np.random.default_rng(0), np.sqrt(variances)
    result = np.empty((n_trials, n_rounds + 1))
    for trial in range(n_trials):
        estimate = coef
        for round_ in range(n_rounds + 1):
            X = rng.standard_normal((n, len(coef))) * stds
            y = X @ estimate if round_ else X @ estimate + rng.standard_normal(n)
            estimate = ridge_solve(X, np.sign(y) if hard_labels else y, ridge)
            result[trial, round_] = variances @ (estimate - coef) ** 2
    return result


def igcv(variances, coef, n, n_rounds, ridge, n_trials):
    """True risk and iGCV by round, for a ridge teacher and ridgeless students."""
    rng, stds = np.random.default_rng(0), np.sqrt(variances)
    result = np.empty((n_trials, n_rounds + 1, 2))
    for trial in range(n_trials):
        X = rng.standard_normal((n, len(coef))) * stds
        y = X @ coef + rng.standard_normal(n)
        smoother = ridge_solve(X, np.eye(n), ridge)
        corrected = (y - X @ (smoother @ y)) / (1 - np.trace(X @ smoother) / n)
        for round_ in range(n_rounds + 1):
            if round_:
                batch = rng.standard_normal(X.shape) * stds
                smoother = ridge_solve(batch, batch @ smoother, 0)
            estimate = smoother @ y
            residuals = y - X @ estimate + np.trace(X @ smoother) / n * corrected
            result[trial, round_] = variances @ (estimate - coef) ** 2, np.mean(residuals**2) - 1
    return result


def flow_risks(variances, coef, n, times, n_trials):
    """Gradient flow on one set of rows, read at each of `times`, by an eigendecomposition."""
    rng, stds = np.random.default_rng(0), np.sqrt(variances)
    result = np.empty((n_trials, len(times)))
    for trial in range(n_trials):
        X = rng.standard_normal((n, len(coef))) * stds
        y = X @ coef + rng.standard_normal(n)
        curvatures, vectors = np.linalg.eigh(X @ X.T / n)
        gains = -np.expm1(-np.outer(times, curvatures)) / curvatures
        estimates = (gains * (y @ vectors)) @ vectors.T @ X / n
        result[trial] = (estimates - coef) ** 2 @ variances
    return result


def theory(variances, coef, n, n_rounds):
    """The ridgeless risk, summing each round's noise over all the rounds before it."""
    low, high = 1e-12, 1e12
    for _ in range(60):
        tau = (low * high) ** 0.5
        low, high = (tau, high) if np.sum(variances / (variances + tau)) > n else (low, tau)
    kept, spread = variances / (variances + tau), variances / (variances + tau) ** 2
    spare, noises, total = n - kept @ kept, [], []
    for t in range(n_rounds + 1):
        leaked = np.sum(spread * kept ** (2 * t) * coef**2)
        leaked += sum(noises[h] * np.sum(spread**2 * kept ** (2 * (t - 1 - h))) for h in range(t))
        noises.append(((t == 0) + tau**2 * leaked) / spare)
        stochastic = sum(
            noises[h] * np.sum(variances * spread * kept ** (2 * (t - h))) for h in range(t + 1)
        )
        total.append(variances @ ((1 - kept ** (t + 1)) * coef) ** 2 + stochastic)
    return np.array(total)
