"""Tables for the tests of reports. Those that are saved go into the current folder."""

import json

import made_up
import numpy as np
import pandas as pd

FIT = "fit", "old.csv", "--target", "oil", "--output", "model.json"
FIT_TRIALS = "fit", "lines.csv", "--labels", "trials.csv", "-t", "y", "-o", "model.json"


def scans(rng, n, prefix="S", **more):
    X, y = made_up.spectra(rng, n, **more)
    table = pd.DataFrame(X, columns=(1000 + 2 * np.arange(80)).astype(str))
    return pd.concat(
        [pd.DataFrame({"sample": [f"{prefix}{row}" for row in range(n)], "oil": y}), table], axis=1
    )


def save_scans(rng):
    """50 of the 120 rows have labels."""
    table = scans(rng, 120)
    table.loc[50:, "oil"] = np.nan
    table.to_csv("old.csv", index=False)
    return table


def save_lines(rng, n=90):
    """Markers of some lines. It returns each line's true value, whose spread is about 1.8."""
    markers = pd.DataFrame(rng.integers(0, 3, (n, 30))).add_prefix("m")
    markers.index = pd.Index([f"L{row}" for row in range(n)], name="line")
    markers.to_csv("lines.csv")
    return 2.0 * markers["m0"] - markers["m1"]


def trials(rng, values, **offsets):
    """Each line in each environment, with noise of 0.5."""
    noisy = {name: values + at + 0.5 * rng.normal(size=len(values)) for name, at in offsets.items()}
    return pd.concat(noisy, names=["env"]).rename("y").reset_index()[["line", "env", "y"]]


def save_sites(rng):
    """Five of 125 labels are from a site with its own slope. It returns 95 more from there."""
    table = pd.DataFrame(rng.normal(size=(220, 4)), columns=list("abcd"))
    table["site"] = np.where(table.index < 120, "Old", "New")
    table.loc[120:124, "a"] = [-1.5, -0.7, 0, 0.7, 1.5]
    table["y"] = np.where(table.index < 120, 2, 3.3) * table["a"] + 0.2 * rng.normal(size=220)
    table[:125].to_csv("sites.csv", index=False)
    return table[125:]


def only_target(result):
    (target,) = json.loads(result.out)["targets"]
    return target
