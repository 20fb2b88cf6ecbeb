"""Data sets that are far from Gaussian, and slow, literal versions of their theory and rounds."""

import numpy as np
from sklearn.datasets import load_diabetes

import selftrain as st


def inner_product(A, B):
    return A @ B.T


def gaussian_kernel(A, B):
    distances = (A**2).sum(1)[:, None] + (B**2).sum(1) - 2 * A @ B.T
    return np.exp(-distances / (2 * A.shape[1]))


def uneven(n_rows, n_columns, kernel=None, rank=None, seed=0):
    """Rows of very different lengths, with labels that no linear model fits."""
    rng = np.random.default_rng(seed)
    n_all, rank = n_rows + 40, rank or n_columns
    X = rng.normal(size=(n_all, rank)) * rng.uniform(0.3, 2, size=(n_all, 1))
    y = X[:, 0] + np.sin(2 * X[:, -1]) + 0.3 * rng.normal(size=n_all)
    if rank < n_columns:
        X = X @ rng.normal(size=(rank, n_columns)) / np.sqrt(n_columns)
    return st.Dataset(X[40:], y[40:], X[:40], y[:40], kernel)


def diabetes():
    X, y = load_diabetes(return_X_y=True)
    y = (y - y.mean()) / y.std()
    return st.Dataset(X[100:], y[100:], X[:100], y[:100])


def literal_theory(data, schedule):
    """The equations of docs/real-data.md with N x N matrices, for rows that do not repeat."""
    kernel = data.kernel or inner_product
    K, K_test, size = kernel(data.X, data.X), kernel(data.X_test, data.X), len(data.X)
    m, C, parts = data.y, np.zeros_like(K), []
    for step in schedule.settings():
        share, weight = step.n_samples / size, step.real_weight
        c, d = (1 - share) / share, np.full(size, np.trace(K) / size)
        for _ in range(1000):
            A = np.linalg.inv(K + np.diag(d))
            old, d = d, (step.n_samples * step.ridge + (1 - share) * (1 / np.diag(A) - d)) / share
            if np.allclose(d, old, rtol=1e-10, atol=0):
                break
        E = d[:, None] * A
        H, W = np.eye(size) - E, (E / np.diag(E)[:, None]) ** 2 - np.eye(size)
        m, C = weight * data.y + (1 - weight) * m, (1 - weight) ** 2 * C
        noise = ((1 - weight) * step.label_noise_std) ** 2
        b = ((E @ m) ** 2 + np.diag(E @ C @ E.T)) / np.diag(E) ** 2
        C = C + np.diag(np.linalg.solve(np.eye(size) - c * W, noise + c * (noise + b)))
        G = K_test @ A
        parts.append([np.mean((G @ m - data.y_test) ** 2), np.mean(np.diag(G @ C @ G.T))])
        m, C = H @ m, H @ C @ H.T
    return np.transpose(parts)


def literal_trial(data, schedule, rng):
    """One run of kernel ridge regression. It takes random numbers as the resampler does."""
    kernel, risks, teacher = data.kernel or inner_product, [], None
    for step in schedule.settings():
        n, weight = step.n_samples, step.real_weight
        drawn = rng.choice(len(data.X), n, replace=False)
        X, y = data.X[drawn], weight * data.y[drawn]
        if noise_std := abs(1 - weight) * step.label_noise_std:
            y = y + rng.normal(scale=noise_std, size=n)
        if teacher:
            y = y + (1 - weight) * kernel(X, teacher[0]) @ teacher[1]
        teacher = X, np.linalg.pinv(kernel(X, X) + n * step.ridge * np.eye(n), rtol=1e-11) @ y
        risks.append(np.mean((kernel(data.X_test, X) @ teacher[1] - data.y_test) ** 2))
    return risks
