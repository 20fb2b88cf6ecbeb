"""`selftrain inspect`."""

import json

import numpy as np
import pandas as pd
from table_files import FRAME, saved


def test_it_shows_the_layout_the_join_and_the_roles_with_their_options(cli):
    saved("Scans\n" + FRAME.drop(columns="y").to_csv(index=False, sep=";", decimal=","))
    saved(FRAME[["sample", "y"]][:20].assign(env="A"), "lab.csv")
    out = cli("inspect", "table.csv", "--labels", "lab.csv", "-t", "y", "--exclude", "S0").out
    for line in [
        "separated by ';'.  [--encoding, --separator]",
        "The header is row 2. The decimal mark is ','.  [--decimal]",
        "ID         'sample': the key  [--id, --features]",
        "set aside  'env': in the file of labels  [--covariates",
        "Joined by 'sample' of lab.csv and 'sample' of table.csv: 20 records went to 20 of 24 IDs",
        "To fit: 23 rows and 6 feature(s).",
        "'y' has 19 labels.",
    ]:
        assert line in out


def test_it_shows_the_question_at_which_fit_stops(cli, rng):
    markers = pd.DataFrame(rng.integers(0, 3, (24, 30))).add_prefix("m")
    saved(markers.assign(y=FRAME["y"], silk=np.sqrt(FRAME["y"])))
    facts = json.loads(cli("inspect", "table.csv", "-t", "y", "--json").out)
    roles = {each["role"]: each["columns"] for each in facts["files"][0]["roles"]}
    assert roles == {"feature": list(markers.columns), "target": ["y"], "undecided": ["silk"]}
    assert cli("fit", "table.csv", "-t", "y", fails=True).err == f"Error: {facts['question']}\n"
