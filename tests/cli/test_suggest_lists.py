"""The list that `suggest` writes."""

import json
import re

import pandas as pd
from report_tables import (
    scans,
)

import selftrain as st


def test_suggest_lists_unlabelled_samples_and_its_list_takes_labels(cli, old):
    expected = old["sample"][st.suggest_rows(old.iloc[:, 2:], 12, old["oil"])].tolist()
    assert (
        json.loads(cli("suggest", "old.csv", "-n", 12, "--target", "oil", "--json").out)[
            "suggested"
        ]
        == expected
    )
    assert (
        re.findall(r"\d +(S\d+)", cli("suggest", "old.csv", "-n", 12, "--target", "oil").out)
        == expected
    )

    old[:50].drop(columns="oil").to_csv("scans.csv", index=False)
    for _ in range(2):
        cli("suggest", "scans.csv", "-o", "next.csv")
    listed = pd.read_csv("next.csv")
    listed.assign(oil=old.set_index("sample")["oil"][listed["id"]].to_numpy()).to_csv(
        "next.csv", index=False
    )
    assert "--force" in cli("suggest", "scans.csv", "-o", "next.csv", fails=True).err
    assert (
        "20 labelled rows" in cli("fit", "scans.csv", "--labels", "next.csv", "--target", "oil").out
    )
    assert "only 50 lack a label" in cli("suggest", "scans.csv", "-n", 51, fails=True).err


def test_suggest_takes_a_repeated_id_for_one_sample(cli, rng):
    table = scans(rng, 60).drop(columns="oil")
    table.assign(sample=[f"S{row // 3}" for row in range(60)]).to_csv("scans.csv", index=False)
    assert (
        len(set(json.loads(cli("suggest", "scans.csv", "-n", 19, "--json").out)["suggested"])) == 19
    )
