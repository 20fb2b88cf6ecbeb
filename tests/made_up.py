"""Small data sets of the kinds that users bring, as features and noisy labels."""

import numpy as np


def spectra(rng, n, p=80, shift=0.0):
    """Two narrow peaks on baselines that swamp them. The label is the height of that at 20."""
    places = np.arange(p)
    peaks = np.exp(-0.5 * ((places - shift - np.array([[20], [55]])) / 3) ** 2)
    amounts = rng.normal(size=(n, 2))
    baselines = (
        rng.normal(size=(n, 30))
        / np.arange(1, 31) ** 2
        @ np.cos(np.outer(np.arange(30), places) * 2 / p)
    )
    X = 3 + 0.05 * amounts @ peaks + baselines + 2e-4 * rng.normal(size=(n, p))
    return X, 10 + amounts[:, 0] + 0.1 * rng.normal(size=n)


def counts(rng, n, p=40):
    """Rows whose totals vary a hundredfold. The label depends on proportions alone."""
    trait = rng.normal(size=n)
    shares = np.exp(0.5 * np.outer(trait, np.linspace(-1, 1, p)))
    totals = 10 ** rng.uniform(2.5, 4.5, size=(n, 1))
    return rng.poisson(totals * shares / shares.sum(axis=1, keepdims=True)).astype(float), trait


def descriptors(rng, n, p=6):
    """Columns with long tails on both sides. The label follows their order, not their size."""
    hidden = rng.normal(size=(n, p))
    return np.sinh(2.5 * hidden), hidden.sum(axis=1) + 0.2 * rng.normal(size=n)


def curved(rng, n):
    X = rng.uniform(-1, 1, size=(n, 3))
    return X, X[:, 0] ** 2 + X[:, 1] * X[:, 2] + 0.05 * rng.normal(size=n)


def markers(rng, n, p=500):
    """Genotypes, of which the first alone matters."""
    X = rng.integers(-1, 2, size=(n, p)).astype(float)
    return X, 2 * X[:, 0] + 0.5 * rng.normal(size=n)


def skewed(rng, n):
    X = rng.normal(size=(n, 12))
    return X, np.exp(0.25 * X.sum(axis=1) + 0.05 * rng.normal(size=n))


def hide(y, n_labelled):
    return np.where(np.arange(len(y)) < n_labelled, y, np.nan)


def mse(predictions, y):
    return np.mean((predictions - y) ** 2)
