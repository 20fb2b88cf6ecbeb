import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from selftrain.learning.rows.sequences import Mutations, Sequences
from selftrain.learning.rows.strings import AMINO_ACIDS

PARENT = "MKTAYIAKQR"


def variants(parent=PARENT, alphabet=AMINO_ACIDS, n=80):
    rng = np.random.default_rng(0)
    shape = n, len(parent)
    letters = np.where(rng.random(shape) < 0.2, rng.choice(list(alphabet), shape), list(parent))
    return ["".join(row) for row in letters]


def as_mutations(sequence):
    pairs = enumerate(zip(PARENT, sequence, strict=True), 1)
    return ":".join(f"{old}{at}{new}" for at, (old, new) in pairs if old != new) or "WT"


def test_a_sequence_and_its_list_of_mutations_give_the_same_numbers():
    sequences = variants()
    lists = [as_mutations(each) for each in sequences]
    assert_array_equal(
        Sequences.learn(sequences).encode(sequences), Mutations.learn(lists).encode(lists)
    )


def test_nucleotides_are_as_far_apart_as_their_one_hot_columns():
    sequences = variants("GATTACAGATTA", "ACGT")
    letters = np.array([list(each) for each in sequences])
    one_hot = np.hstack([letters == base for base in "ACGT"])
    block = Sequences.learn(sequences).encode([each.lower() for each in sequences])
    # The last two columns count the changes, and mark new ones.
    assert_allclose(pdist(block[:, :-2]), pdist(one_hot))


def test_an_unseen_residue_lies_nearest_to_those_like_it():
    seen = ["A4L", "A4E", "A4K", "A4F", "A4T"]
    recipe = Mutations.learn(seen)
    unseen = recipe.encode(["A4M", "A4D", "A4R", "A4W"])
    distances = np.linalg.norm(unseen[:, None] - recipe.encode(seen), axis=2)
    assert distances.argmin(axis=1).tolist() == [0, 1, 2, 3]


def test_a_change_at_an_unseen_position_is_not_the_parent():
    parent, changed = Mutations.learn(["A4L", "K8E"]).encode(["WT", "Y5D"])
    assert not parent.any()
    assert np.isfinite(changed).all()
    assert changed.any()


def test_every_spelling_of_a_list_gives_the_same_numbers():
    spellings = ["A4L:K8E:T3W", "t3w k8e a4l", "p.Lys8Glu,p.Ala4Leu,p.Thr3Trp", "A4L+K8E+T3W+Y5Y"]
    block = Mutations.learn(spellings).encode(spellings)
    assert (block == block[0]).all()


def test_what_cannot_be_read_is_a_row_of_gaps():
    lists = ["A4L", "A4W:K8E", "G4L", "A4L:A4W", "A4"]
    is_blank = np.isnan(Mutations.learn(lists).encode(lists)).all(axis=1)
    assert is_blank.tolist() == [False, False, True, True, True]
    bad = [PARENT + "A", PARENT[:-1] + "é", ""]
    block = Sequences.learn(variants() + bad).encode([*bad, PARENT])
    assert np.isnan(block).all(axis=1).tolist() == [True, True, True, False]


def test_sequences_of_many_lengths_must_be_aligned():
    with pytest.raises(ValueError, match=r"6 to 10 letters\. Align"):
        Sequences.learn([each[: 6 + i % 5] for i, each in enumerate(variants())])
