"""The algorithm, written slowly and literally, with nothing from selftrain."""

import numpy as np


def fit(X, y, penalty):
    """Ridge as least squares on extra rows, through the pseudo-inverse. Works on stacks of designs."""
    p = X.shape[-1]
    if penalty:
        X = np.concatenate([X, np.broadcast_to(np.sqrt(penalty) * np.eye(p), (*X.shape[:-2], p, p))], axis=-2)
        y = np.concatenate([y, np.zeros((*y.shape[:-1], p))], axis=-1)
    return np.matvec(np.linalg.pinv(X, rtol=1e-13), y)


def root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.where(values > 1e-14 * values.max(), values, 0)) @ vectors.T


def risks(test, coef, noise, sizes, ridges, trains, label_noise, weight, n_trials, rng):
    estimates, history = np.zeros((n_trials, len(coef))), []
    for round_, (n, ridge, train) in enumerate(zip(sizes, ridges, trains, strict=True)):
        X = rng.normal(size=(n_trials, n, len(coef))) @ root(train)
        real = X @ coef + noise * rng.normal(size=(n_trials, n))
        pseudo = np.matvec(X, estimates) + label_noise * rng.normal(size=(n_trials, n))
        estimates = fit(X, weight * real + (1 - weight) * pseudo if round_ else real, n * ridge)
        history.append(np.vecdot((estimates - coef) @ test, estimates - coef))
    return np.array(history).T


def path(X, y, weights, batches, penalty, student_ridge, intercept):
    """Each round's coefficients and intercept."""
    x_mean = np.average(X, axis=0, weights=weights) * intercept
    y_mean = np.average(y, weights=weights) * intercept
    coefs = [fit((X - x_mean) * np.sqrt(weights)[:, None], (y - y_mean) * np.sqrt(weights), penalty)]
    for batch in batches:
        centred = batch - batch.mean(axis=0) * intercept
        coefs.append(fit(centred, centred @ coefs[-1], len(batch) * student_ridge))
    return np.array(coefs), y_mean - np.array(coefs) @ x_mean


def held_out_error(X, y, weights, groups, batches, ridge, student_ridge, intercept):
    total = 0
    for group in np.unique(groups):
        held = groups == group
        coefs, intercepts = path(
            X[~held], y[~held], weights[~held], batches, weights.sum() * ridge, student_ridge, intercept
        )
        total += weights[held] @ (y[held, None] - X[held] @ coefs.T - intercepts) ** 2
    return total / weights.sum()
