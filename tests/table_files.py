"""Small tables for the tests of reading."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from selftrain.tables.decision import decide
from selftrain.tables.source import Choices, ReadOptions, Source
from selftrain.tables.training import rows_of

WAVELENGTHS = [str(900 + 10 * step) for step in range(6)]


def spectra(n_rows=24):
    rng = np.random.default_rng(n_rows)
    frame = pd.DataFrame(rng.normal(0.5, 0.1, (n_rows, 6)).round(4), columns=WAVELENGTHS)
    frame.insert(0, "y", rng.normal(10, 2, n_rows).round(2))
    frame.insert(0, "sample", [f"S{row}" for row in range(n_rows)])
    return frame


def saved(content, name="table.csv", **options):
    """A file with this frame, text or bytes."""
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Source(Path(name), options=ReadOptions(**options))


def read(source, target="y", labels=None, unlabelled=None, **choices):
    targets = [target] if target else []
    decision = decide(source, Choices(targets, **choices), labels, unlabelled)
    return rows_of(decision, needs_labels=bool(targets))


CLEAN = """sample,Größe,450,453,µ
A1,1.5,0.5,-1.25,1200
A2,,0.25,2,3
A3,2.25,1.5,3.75,4
A4,NA,2,1e-05,5
"""


def replicates(n_samples=8, n_scans=3):
    return spectra(n_samples).loc[np.repeat(range(n_samples), n_scans)].reset_index(drop=True)


def assert_same(data, frame):
    assert_array_equal(data.X, frame.drop(columns=["sample", "y"]))
    assert_array_equal(data.y[:, 0], frame["y"])


FRAME = spectra()


def assert_spectra(data, y=FRAME["y"]):
    pd.testing.assert_frame_equal(data.X, FRAME[WAVELENGTHS])
    assert_array_equal(data.y[:, 0], y)


def beside(values, names):
    """A table with the column `water` before these."""
    return saved(
        pd.concat(
            [
                FRAME[["sample", "y"]].assign(water=FRAME["900"]),
                pd.DataFrame(values, columns=names),
            ],
            axis=1,
        )
    )
