"""Reading a table, beside the library that would otherwise read it.

Run it as `python benchmarks/reading.py`. Each figure is the least of three readings, in processor
seconds on one thread. Ours includes deciding the roles and the groups, and checking the values.
"""

import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from protocol import print_table

import selftrain as st

SHAPES = [(200_000, 20), (5_000, 2_000), (100, 100_000)]
MAX_PARQUET_COLUMNS = 10_000  # pandas needs many gigabytes for ten times as many.
LIBRARIES = {"csv": pd.read_csv, "parquet": pd.read_parquet, "npy": np.load}


def write(path, n_rows, n_features):
    """IDs, 60 labels and the features. A matrix has no IDs, and its labels are column 0."""
    values = np.random.default_rng(0).normal(size=(n_rows, 1 + n_features)).round(4)
    values[60:, 0] = np.nan
    if path.suffix == ".npy":
        np.save(path, values)
        return
    columns = [pa.array(column, from_pandas=True) for column in values.T]
    ids = pa.array([f"S{row}" for row in range(n_rows)])
    table = pa.table([ids, *columns], ["sample", "y", *(f"x{at}" for at in range(n_features))])
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    else:
        pyarrow.parquet.write_table(table, path)


def seconds(read):
    times = []
    for _ in range(3):
        start = time.process_time()
        read()
        times.append(time.process_time() - start)
    return min(times)


def main(kinds):
    pa.set_cpu_count(1)
    rows = {}
    with TemporaryDirectory() as folder:
        for kind in kinds:
            for n_rows, width in SHAPES:
                shape = n_rows, min(width, MAX_PARQUET_COLUMNS) if kind == "parquet" else width
                path = Path(folder, f"table.{kind}")
                write(path, *shape)
                ours = seconds(partial(st.read_table, path, "0" if kind == "npy" else "y"))
                theirs = seconds(partial(LIBRARIES[kind], path))
                cells = {"selftrain": ours, "library": theirs, "ratio": ours / theirs}
                rows[f"{kind}, {shape[0]:,} x {shape[1]:,}"] = cells
    print_table("File", rows)


if __name__ == "__main__":
    main(sys.argv[1:] or LIBRARIES)
