"""One folding for the spellings of IDs and of column names."""

import pytest

from selftrain.tables.names import Spellings


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Dry  Mass", "dry mass"),
        ("450", "450,0"),
        ("900", "900.0000004"),
        ("1000", "X1000"),
        ("AB-2", "AB.2"),
        ("Fat (%)", "Fat...."),
        ("-S3", "'-S3"),
        ("20240101", "20240101.0"),
    ],
)
def test_spellings_that_programs_make_are_matched(one, other):
    assert Spellings([one, "more"]).match([other]) == {other: one}
    assert Spellings([other, "more"]).match([one]) == {one: other}


@pytest.mark.parametrize(
    ("one", "other"),
    [("007", "7"), ("CD4+", "CD4-"), ("CC=O", "CC#O"), ("20240101.1", "20240101.2"), ("-1", "1")],
)
def test_different_names_are_not(one, other):
    assert not Spellings([one]).match([other])


def test_a_rival_spelling_allows_only_the_exact_one():
    assert Spellings(["1.1", "1.10", "ab", "AB"]).match(["1.10", "Ab"]) == {"1.10": "1.10"}
    assert Spellings(["ab", "c"]).match(["AB", "ab"]) == {"ab": "ab"}
