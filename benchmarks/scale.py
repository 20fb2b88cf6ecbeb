"""Time and peak memory of the largest jobs, each in a process of its own. Needs Linux or macOS."""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import selftrain as st


def simulate(**settings):
    case = st.make_case(n_rounds=5, **settings)
    gap = (
        st.simulate_risk(*case, 4, 0, progress=False).mean / st.deterministic_risk(*case).total - 1
    )
    return f"within {np.abs(gap).max():.2%} of theory", 0


def fit(n_unlabelled, n_features):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(
            Path(folder, "X.npy"), "w+", np.float32, (100 + n_unlabelled, n_features)
        )
        rng.standard_normal(out=X, dtype=np.float32)
        y = np.full(len(X), np.nan)
        y[:100] = X[:100, 0]
        start = time.perf_counter()
        st.SelfTrainingRegressorCV().fit(X, y)
        return f"the fit itself took {time.perf_counter() - start:.1f} s", X.nbytes


def measure(job, settings):
    start = time.perf_counter()
    note, mapped_bytes = job(**settings)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return f"{time.perf_counter() - start:.2f} s | {(peak - mapped_bytes) / 2**30:.2f} GiB | {note}"


JOBS = {
    "One spike, p = 10^9": (simulate, {"n_samples": 5 * 10**8}),
    "The same with ridge 0.1": (simulate, {"n_samples": 5 * 10**8, "ridge": 0.1}),
    "Eigenvalues 1/i, p = 200,000": (simulate, {"covariance": "power-law", "n_samples": 100_000}),
    "Eigenvalues 1/i, p = 1,000,000": (simulate, {"covariance": "power-law", "n_samples": 500_000}),
    "The same with ridge 1e-6": (
        simulate,
        {"covariance": "power-law", "n_samples": 500_000, "ridge": 1e-6},
    ),
    "Fit 100 + 1,000,000 rows, p = 500": (fit, {"n_unlabelled": 10**6, "n_features": 500}),
    "Fit 100 + 2,000 rows, p = 100,000": (fit, {"n_unlabelled": 2000, "n_features": 100_000}),
}

if __name__ == "__main__":
    print("\n| Work | Time | Peak memory, less any mapped file | |\n|---|---|---|---|")
    for name, job in JOBS.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(f"| {name} | {process.submit(measure, *job).result()} |", flush=True)
