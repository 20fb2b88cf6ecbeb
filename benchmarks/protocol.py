"""The data, splits and tables that the accuracy benchmarks share. See docs/accuracy.md."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn import datasets


def shipped_sets():
    """Real data that comes with scikit-learn. Three are given a number to predict."""
    wine, cells = datasets.load_wine().data, datasets.load_breast_cancer().data
    pixels, digits = datasets.load_digits(return_X_y=True)
    return {
        "diabetes": datasets.load_diabetes(return_X_y=True, scaled=False),
        "wine, alcohol": (wine[:, 1:], wine[:, 0]),
        "tumours, worst area": (cells[:, :20], cells[:, 23]),
        "digits, their value": (pixels, digits.astype(float)),
    }


def stored_sets(options, subfolder="."):
    """Each .npz file of X and y in the data folder, if one was given."""
    paths = sorted((options.folder / subfolder).glob("*.npz")) if options.folder else []
    return {path.stem: tuple(np.load(path)[key] for key in "Xy") for path in paths}


def real_sets(options):
    return stored_sets(options) | stored_sets(options, "more") or shipped_sets()


def data_file(options, name):
    """Its path, or None if it is not there."""
    return options.folder / name if options.folder and (options.folder / name).exists() else None


def split(data, index, seed, n_labelled=None):
    """Labelled rows, their labels, unlabelled rows, test rows and their labels."""
    X, y = data[0].astype(float), data[1]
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
    """Each row is a dict. Columns get their geometric mean, but `shares` get their plain mean."""
    columns = {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}
    return {
        name: each.mean() if name in shares else np.exp(np.log(each).mean())
        for name, each in columns.items()
    }


def print_table(title, rows):
    """`rows` maps each row's name to a dict of its cells."""
    names = list(next(iter(rows.values())))
    lines = [[title, *names], ["---"] * (1 + len(names))]
    lines += [
        [name, *(f"{cells[column]:.{3 if cells[column] < 20 else 0}f}" for column in names)]
        for name, cells in rows.items()
    ]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def print_with_summary(title, rows, shares=()):
    if rows:
        print_table(title, rows | {"**all**": summarise(list(rows.values()), shares)})


def generator(options, index):
    return np.random.default_rng([options.seed, index])


def repeat(options, score, *arguments, share=1):
    """``score(*arguments, index, options)`` for each split, or for a `share` of them if slow."""
    indices = range(max(round(share * options.splits), 2))
    return Parallel(options.jobs)(
        delayed(_quietly)(score, *arguments, at, options) for at in indices
    )


def _quietly(score, *arguments):
    with warnings.catch_warnings(action="ignore"):  # Warnings are for users, who can act on them.
        return score(*arguments)


def run(sections, description):
    """Run the sections that the command line names, or else all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=", ".join(each.__name__ for each in sections))
    parser.add_argument("--data", dest="folder", type=Path, help="see docs/accuracy.md")
    parser.add_argument("--splits", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--cache", type=Path, help="keeps the usual tools' slow predictions")
    options = parser.parse_args()
    if options.folder and not any(options.folder.glob("*.npz")):
        parser.error(f"{options.folder} holds no .npz file")
    if options.cache:
        options.cache.mkdir(exist_ok=True)
    for section in sections:
        if section.__name__ in (options.sections or [section.__name__]):
            section(options)
