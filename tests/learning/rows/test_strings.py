from itertools import product
from string import ascii_uppercase

import numpy as np
import pandas as pd
import pytest

from selftrain.learning.rows.strings import AMINO_ACIDS, kind_of_text, read_mutations


def words(alphabet, length, n=60):
    letters = np.random.default_rng(0).choice(list(alphabet), size=(n, length))
    return ["".join(row) for row in letters]


PARENT = "MKTAYIAKQRQISFVKSHFSRQ"
SMILES = ["CCO", "c1ccccc1Cl", "CC(=O)[O-].[Na+]", "C[C@H](N)C(=O)O", "F/C=C/F", "C%10CC%10 ring"]
KINDS = {
    "smiles": (SMILES, "molecules"),
    "chains": (["C" * n + end for n in range(1, 9) for end in "CON"], "molecules"),
    "peptides": (words(AMINO_ACIDS, 4), "sequences"),
    "aligned": (words(AMINO_ACIDS + "-", 30), "sequences"),
    "unaligned": ([w[: 8 + i % 9] for i, w in enumerate(words(AMINO_ACIDS, 20))], "sequences"),
    "dna": (words("acgt", 12), "sequences"),
    "rna": (words("ACGU", 12), "sequences"),
    "lists": (["WT", "A23G:K45R", "A23C", "K45E", "L7P:A23G", "L7*"], "mutations"),
    "alanine scan": ([f"{old}{i}A" for i, old in enumerate(PARENT, 1)], "mutations"),
    "one site": ([f"V39{new}" for new in AMINO_ACIDS], "mutations"),
    "three letters": (["p.Ala23Gly", "p.Lys45Arg", "p.Leu7Ter", "p.Met1Val"], "mutations"),
}
ORDINARY = {
    "padded": [f"S{i:03}" for i in range(200)],
    "compounds": [f"C{i}" for i in range(200)],
    "three atoms": [f"CPS{i}" for i in range(200)],
    "wells": [f"{row}{column}" for row in "ABCDEFGH" for column in range(1, 13)],
    "wells and sides": [f"{row}{i}{side}" for row in "ACDEF" for i in range(1, 9) for side in "LR"],
    "replicates": [f"S{i}{copy}" for i in range(1, 40) for copy in "AC"],
    "batches": [f"{'ACDE'[i // 10]}{i}A" for i in range(1, 40)],
    "regions": ["North", "South", "East", "West"],
    "capitals": ["EAST", "WEST"],
    "genotypes": ["CC", "CN", "NN", "CT"],
    "pairs": ["".join(pair) for pair in product("ACGT", repeat=2)],
    "codes": words(ascii_uppercase, 5),
    "hashes": words("0123456789abcdef", 8),
    "answers": ["no", "No", "NO", "on", "off"],
    "numbers": [1.5, 2, 3],
    "dates": list(pd.date_range("2020-01-01", periods=20)),
    "blank": [None, "", " "],
}


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_each_kind_is_recognised_despite_a_gap_and_a_bad_cell(name, dtype):
    cells, kind = KINDS[name]
    assert kind_of_text(pd.Series([*cells, None, "see notes!"], dtype=dtype)) == kind


@pytest.mark.parametrize("name", ORDINARY)
def test_ids_and_categories_are_no_kind(name):
    assert kind_of_text(pd.Series(ORDINARY[name])) is None


def test_a_long_column_is_judged_by_all_its_length():
    assert kind_of_text(pd.Series([None] * 5000 + ["pending"] * 400 + SMILES * 900)) == "molecules"


def test_mutations_are_read_in_their_usual_spellings():
    expected = [("A", 23, "G"), ("K", 45, "*")]
    for cell in ["A23G:K45*", " a23g, k45* ", "A23G/K45*", "p.Ala23Gly p.Lys45Ter"]:
        assert read_mutations(cell) == expected
    assert read_mutations("wild type") == read_mutations("") == []
    assert read_mutations("A23G:K45") is None
