"""Times the report of `selftrain fit` beside the fit. Usage: python benchmarks/reports.py.

Both are in processor seconds, on rows that are already in memory.
"""

import io
import time
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pyarrow as pa

import selftrain as st
from selftrain.cli.fit_report import describe_fit
from selftrain.cli.fit_text import print_fit
from selftrain.tables.training import TrainingRows

# Rows, labelled rows and features.
SHAPES = [(600, 40, 200), (200_000, 200, 20), (200_000, 5000, 20), (500, 200, 50_000)]


def make_rows(n_rows, n_labelled, n_features):
    rng = np.random.default_rng(0)
    if n_features > n_rows:
        X = rng.integers(0, 3, (n_rows, n_features)).astype(float)
    else:
        X = rng.normal(size=(n_rows, n_features))
    y = X[:, :5].sum(axis=1, keepdims=True) + rng.normal(size=(n_rows, 1))
    y[n_labelled:] = np.nan
    frame = pd.DataFrame(X, copy=False).add_prefix("x")
    ids = pa.array([f"S{row}" for row in range(n_rows)])
    unused = pd.DataFrame({"batch": pd.Categorical(rng.integers(0, 10, n_rows))})
    return TrainingRows(frame, y, None, None, ids, unused, ["y"], [], [], {}, {}, [])


def main():
    print("| Rows | Labelled | Features | Fit | Report | Share |\n|---|---|---|---|---|---|")
    for shape in SHAPES:
        data, estimator = make_rows(*shape), st.FewLabelRegressor(n_jobs=1)
        start = time.process_time()
        model = st.SavedModel.from_estimator(estimator.fit(data.X, data.y), data.targets)
        fitted = time.process_time()
        with redirect_stdout(io.StringIO()):
            print_fit(describe_fit(data, model, estimator, "average").facts)
        fit, report = fitted - start, time.process_time() - fitted
        sizes = " | ".join(f"{size:,}" for size in shape)
        print(f"| {sizes} | {fit:.2f} s | {report:.2f} s | {report / fit:.0%} |", flush=True)


if __name__ == "__main__":
    main()
