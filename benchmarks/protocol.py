"""The splits and the tables that the accuracy benchmarks share. docs/accuracy.md describes the protocol."""

import numpy as np


def split(path, index, seed, n_labelled=None):
    """Labelled rows, their labels, unlabelled rows, test rows and their labels."""
    data = np.load(path)
    X, y = data["X"].astype(float), data["y"]
    order = np.random.default_rng([seed, index]).permutation(len(y))
    n_test, n_labelled = min(500, len(y) // 4), n_labelled or (50, 100)[index % 2]
    test, labelled, unlabelled = np.split(order, np.cumsum([n_test, n_labelled, 600]))[:3]
    if index // 2 % 2:
        stds = X[np.concatenate([labelled, unlabelled])].std(axis=0)
        X /= np.where(stds > 0, stds, 1)
    return X[labelled], y[labelled], X[unlabelled], X[test], y[test]


def mse(predictions, y):
    return np.mean(np.square(predictions - y))


def covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


def summarise(rows, shares=()):
    """Each row is a dict. Columns get their geometric mean, but for the `shares`, which get their plain mean."""
    columns = {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}
    return {
        name: each.mean() if name in shares else np.exp(np.log(each).mean())
        for name, each in columns.items()
    }


def print_table(title, rows):
    """`rows` maps each row's name to a dict of its cells."""
    names = list(next(iter(rows.values())))
    lines = [[title, *names], ["---"] * (1 + len(names))]
    lines += [[name, *(f"{cells[column]:.3f}" for column in names)] for name, cells in rows.items()]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)
