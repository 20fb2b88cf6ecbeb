"""Molecules, sequences and the search for the best rows, each beside its usual tools.

Usage: python benchmarks/candidates.py [FOLDER] [SECTION ...]

With FOLDER, the data folder of docs/accuracy.md, it measures accuracy. Without, it measures speed
on data that it makes.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from protocol import covered, mse, print_table, summarise
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import OneHotEncoder, scale
from speed import report, seconds
from usual_tools import ridge

import selftrain as st
from selftrain.learning.rows import molecules as molecule_recipe
from selftrain.learning.rows.strings import AMINO_ACIDS

N_CANDIDATES, N_FIRST, N_BATCHES, BATCH_SIZE = 900, 20, 4, 15
SEARCHED = [
    "files/kinase_ki.csv",
    "files/gb1_variants.csv",
    "more/reaction_yield.npz",
    "qsar_solubility.npz",
    "geno_wheat_yield.npz",
]


def load(path):
    """The rows as selftrain takes them, and their labels. A CSV file has one column of strings."""
    if path.suffix == ".npz":
        data = np.load(path)
        return pd.DataFrame(data["X"].astype(float)), data["y"]
    table = pd.read_csv(path)
    return table.iloc[:, :1], table.iloc[:, 1].to_numpy()


def morgan_counts(smiles):
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    molecules = map(Chem.MolFromSmiles, smiles)
    return np.array([generator.GetCountFingerprintAsNumPy(each) for each in molecules], np.float32)


def one_hot(sequences):
    letters = np.array(sequences, dtype=str)[:, None].view("U1")
    return OneHotEncoder(sparse_output=False).fit_transform(letters)


def usual_features(X):
    if "smiles" in X:
        return morgan_counts(X["smiles"])
    return one_hot(X["Variants"]) if "Variants" in X else scale(X.to_numpy())


def tanimoto(counts, reference):
    """The sum of the lesser counts over that of the greater ones."""
    counts, reference = sparse.csr_array(counts), sparse.csr_array(reference)
    shared = sum(
        ((counts >= level).astype(float) @ (reference >= level).T).toarray()
        for level in range(1, int(reference.max()) + 1)
    )
    return shared / (counts.sum(axis=1)[:, None] + reference.sum(axis=1) - shared)


def materns(features, reference):
    """Matern 5/2 kernels, with lengths from half the median distance to eight times it."""
    distances = euclidean_distances(features, reference)
    for length in np.median(distances) * np.array([0.5, 1, 2, 4, 8]):
        scaled = np.sqrt(5) * distances / length
        yield (1 + scaled + scaled**2 / 3) * np.exp(-scaled)


def process(kernels, labelled, y):
    """The mean and deviation of the Gaussian process with the best kernel and noise by evidence.

    Each kernel has a row for every candidate, a column for each labelled row, and a diagonal of 1.
    """
    fits = []
    for kernel in kernels:
        values, vectors = np.linalg.eigh(kernel[labelled])
        scores = vectors.T @ (y - y.mean())
        for noise in np.geomspace(1e-4, 10, 21):
            variances = values + noise
            amplitude = np.mean(scores**2 / variances)
            loss = np.log(amplitude * variances).sum()
            fits.append((loss, amplitude, kernel, vectors, scores, variances))
    _, amplitude, kernel, vectors, scores, variances = min(fits, key=lambda fit: fit[0])
    rotated = kernel @ vectors
    left = np.maximum(1 - rotated**2 @ (1 / variances), 0)
    return y.mean() + rotated @ (scores / variances), np.sqrt(amplitude * left)


def by_forest(features, labelled, y):
    forest = RandomForestRegressor(100, max_features=1 / 3, random_state=0)
    return forest.fit(features[labelled], y).predict(features)


def by_upper_bound(features, labelled, y, *, are_molecules):
    reference = features[labelled]
    kernels = [tanimoto(features, reference)] if are_molecules else materns(features, reference)
    return np.add(*process(kernels, labelled, y))


def count_found(choose, y):
    """How many of the top 5% are in the batches. The first rows, which come shuffled, are given."""
    labelled = np.arange(N_FIRST)
    for _ in range(N_BATCHES):
        labelled = np.append(labelled, choose(labelled))
    return np.count_nonzero(y[labelled[N_FIRST:]] >= np.quantile(y, 0.95))


def found_by_rivals(X, y):
    features = usual_features(X)

    def choose(score, labelled):
        scores = score(features, labelled, y[labelled])
        scores[labelled] = -np.inf
        return np.argsort(-scores, kind="stable")[:BATCH_SIZE]

    rivals = {"forest": by_forest, "process": partial(by_upper_bound, are_molecules="smiles" in X)}
    return {name: count_found(partial(choose, score), y) for name, score in rivals.items()}


def search(X, y, cache):
    def choose(labelled):
        known = np.where(np.isin(np.arange(len(y)), labelled), y, np.nan)
        return st.suggest_rows(X, BATCH_SIZE, known, goal="max")

    rivals = Memory(cache, verbose=0).cache(found_by_rivals)(X, y)
    return rivals | {"selftrain": count_found(choose, y)}


def shuffles(options, name, n_rows):
    X, y = load(options.folder / name)
    for index in range(options.splits):
        rows = np.random.default_rng([options.seed, index]).permutation(len(y))[:n_rows]
        yield X.iloc[rows].reset_index(drop=True), y[rows]


def best(options):
    table = {}
    for name in SEARCHED:
        pools = shuffles(options, name, N_CANDIDATES)
        runs = Parallel(options.jobs)(delayed(search)(X, y, options.cache) for X, y in pools)
        found = pd.DataFrame(runs).mean().to_dict()
        ratio = found["selftrain"] / max(found["forest"], found["process"])
        table[Path(name).stem] = found | {"selftrain / better rival": ratio}
    table["geometric mean"] = summarise(list(table.values()))
    print_table("Top 5% found", table)


def fit_split(X, y, index):
    """The model, and which rows are labelled and tested, as in the protocol of the other sets."""
    n_labelled = (50, 100)[index % 2]
    labelled, test = np.arange(n_labelled), np.arange(len(y) - min(500, len(y) // 4), len(y))
    pool = X.iloc[n_labelled : n_labelled + 600]
    model = st.FewLabelRegressor(n_jobs=1).fit(X.iloc[labelled], y[labelled], unlabelled=pool)
    return model, labelled, test


def score_molecules(X, y, index):
    model, labelled, test = fit_split(X, y, index)
    counts = usual_features(X)
    rival = process([tanimoto(counts, counts[labelled])], labelled, y[labelled])[0]
    error = mse(model.predict(X.iloc[test]), y[test])
    return {
        "MSE / Tanimoto process": error / mse(rival[test], y[test]),
        "claimed / true": model.error_.mse / error,
        "90% cover": covered(model, X.iloc[test], y[test]),
    }


def score_sequences(X, y, index):
    model, labelled, test = fit_split(X, y, index)
    columns = usual_features(X)
    rival = ridge(columns[labelled], y[labelled], columns[test])
    return {
        "Spearman, selftrain": spearmanr(model.predict(X.iloc[test]), y[test]).statistic,
        "Spearman, one-hot ridge": spearmanr(rival, y[test]).statistic,
        "90% cover": covered(model, X.iloc[test], y[test]),
    }


def strings(options):
    shares = ("90% cover", "Spearman, selftrain", "Spearman, one-hot ridge")
    for name, score in zip(SEARCHED, [score_molecules, score_sequences], strict=False):
        splits = enumerate(shuffles(options, name, 2000))
        rows = Parallel(options.jobs)(delayed(score)(X, y, index) for index, (X, y) in splits)
        print_table("From raw strings", {Path(name).stem: summarise(rows, shares)})


def time_search(work, X, y, peer):
    known = np.append(y, np.full(len(X) - len(y), np.nan))

    def ours():
        molecule_recipe._read.cache_clear()  # Every run must read the molecules afresh.
        st.suggest_rows(X, BATCH_SIZE, known, goal="max")

    report(work, seconds(peer, least_runs=1), seconds(ours, least_runs=1), 2)


def candidates():
    rng = np.random.default_rng(0)
    X, labelled = rng.normal(size=(1_000_000, 20)), np.arange(100)
    y = np.sin(X[labelled, 0]) + X[labelled, 1:5].sum(axis=1) / 2 + 0.3 * rng.normal(size=100)

    def upper_bounds():
        kernel = 1.0 * Matern(5.0, nu=2.5) + WhiteKernel()
        model = GaussianProcessRegressor(kernel, normalize_y=True).fit(X[labelled], y)
        return [np.add(*model.predict(part, return_std=True)) for part in np.split(X, 200)]

    work = "The best of a million rows of 20 features, against"
    time_search(f"{work} scikit-learn's Gaussian process", X, y, upper_bounds)
    time_search(f"{work} a forest", X, y, partial(by_forest, X, labelled, y))


def molecules():
    rng = np.random.default_rng(0)
    groups = ["C", "CC", "O", "N", "F", "Cl", "OC", "C#N", "C(F)(F)F", "C(=O)O", "C(=O)NC"]
    groups += ["N3CCOCC3", "c3ccncc3", "c3ccccc3", "SC", "Br", "N(C)C", "C3CC3"]
    library = [
        f"c1c({first})cc2nc({second})nc(NC({third})C{fourth})c2c1"
        for first, second, third, fourth in product(groups, repeat=4)
    ]
    X = pd.DataFrame({"smiles": rng.permutation(library)[:100_000]})
    y = X["smiles"][:100].str.count("F|N").to_numpy() + rng.normal(size=100)
    time_search(
        "The best of 100,000 SMILES, against RDKit and a Tanimoto process",
        X,
        y,
        lambda: by_upper_bound(usual_features(X), np.arange(100), y, are_molecules=True),
    )


def sequences():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"Variants": list(map("".join, product(AMINO_ACIDS, repeat=4)))})
    X = X.sample(frac=1, random_state=0, ignore_index=True)
    y = X["Variants"][:100].str.count("[FILVW]").to_numpy() + rng.normal(size=100)
    time_search(
        "The best of all 160,000 variants at four sites, against one-hot columns and a forest",
        X,
        y,
        lambda: by_forest(usual_features(X), np.arange(100), y),
    )


ACCURACY, SPEED = [strings, best], [candidates, molecules, sequences]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="[FOLDER] SECTION")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--cache", help="a folder that keeps the rivals' results")
    options = parser.parse_args()
    names = options.words
    options.folder = Path(names.pop(0)) if names and Path(names[0]).is_dir() else None
    sections = ACCURACY if options.folder else SPEED
    chosen = [section for section in sections if not names or section.__name__ in names]
    if chosen and not options.folder:
        print("\n| Work | Baseline | selftrain | Ratio | Target |\n|---|---|---|---|---|")
    for section in chosen:
        section(options) if options.folder else section()


if __name__ == "__main__":
    main()
