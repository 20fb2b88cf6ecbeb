"""Codes for missing values."""

import numpy as np
import pandas as pd
import pytest
from table_files import (
    FRAME,
    beside,
    read,
    saved,
)

from selftrain.tables.codes import refuse_coded_calls
from selftrain.tables.file import TableFile

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.mark.parametrize("code", ["-999", "-9", "9999", "-99.9"])
@pytest.mark.parametrize("column", ["y", "910"])
def test_codes_for_missing_values(code, column):
    coded = FRAME.assign(**{column: FRAME[column].mask(FRAME.index % 8 == 3, float(code))})
    with pytest.raises(ValueError, match=rf"'{column}'.*3 cell.*--missing {code},"):
        read(saved(coded))
    data, literal = read(saved(coded, missing=[code])), read(saved(coded, missing=["none"]))
    assert (
        np.isnan(np.hstack([data.y, data.X])).sum()
        == (np.hstack([literal.y, literal.X]) == float(code)).sum()
        == 3
    )


@pytest.mark.parametrize(
    ("value", "is_code"),
    [(-1, True), (99, True), (-32768, True), (1e30, True), (0, False), (70, False)],
)
def test_other_codes_among_labels(value, is_code):
    source = saved(FRAME.assign(y=FRAME["y"].mask(FRAME.index % 8 == 3, value)))
    if is_code:
        with pytest.raises(ValueError, match="looks like a code"):
            read(source)
    else:
        assert (read(source).y == value).sum() == 3


@pytest.mark.parametrize("code", [-1, 5, 9])
def test_a_code_among_allele_counts_is_refused(code, rng):
    calls = np.where(rng.random((24, 200)) < 0.02, code, rng.integers(0, 3, (24, 200)))
    source = beside(calls, [f"m{at}" for at in range(200)])
    with pytest.raises(ValueError, match=f"add --missing {code}"):
        read(source)
    assert (
        sum(read(saved(source.path.read_text(), missing=[str(code)])).gaps.values())
        == (calls == code).sum()
    )


def test_counts_that_reach_nine_are_no_code(rng):
    counts = rng.geometric(0.7, (24, 2000)) - 1
    assert not read(beside(counts, [f"m{at}" for at in range(2000)])).gaps


def test_zeros_far_below_the_other_labels_are_pointed_out():
    labels = FRAME["y"].where(FRAME.index >= 5, 0)
    assert read(saved(FRAME.assign(y=labels))).notes[0].startswith("5 value(s) of 'y' are 0")
    assert not read(saved(FRAME.assign(y=FRAME["y"] - FRAME["y"].min()))).notes


def test_a_new_row_of_top_scores_is_no_missing_call():
    cells = TableFile(saved(pd.DataFrame(np.full((1, 30), 5)).add_prefix("q"))).read()
    with pytest.raises(ValueError, match="--missing 5"):
        refuse_coded_calls(cells, range(30), np.tile([[0], [2]], 30))
    refuse_coded_calls(cells, range(30), np.tile([[1], [5]], 30))


def test_a_code_for_the_target_does_not_erase_real_zeros_elsewhere(rng):
    calls = pd.DataFrame(rng.integers(0, 3, (24, 30))).add_prefix("m")
    frame = calls.assign(y=FRAME["y"].where(FRAME.index > 4, 0))
    with pytest.raises(ValueError, match="give --missing y=0"):
        read(saved(frame, missing=["0"]))
    data = read(saved(frame, missing=["Y=0"]))
    assert (data.labelled.sum(), data.gaps) == (19, {})
    assert sum(read(saved(frame, missing=["*=0"])).gaps.values()) == (calls == 0).sum().sum()
    with pytest.raises(ValueError, match="yy=0 names no column"):
        read(saved(frame, missing=["yy=0"]))


def test_a_code_may_be_a_word_or_hold_an_equals_sign():
    frame = FRAME.assign(y=["<=0.1", "Lost", *FRAME["y"][2:]])
    assert read(saved(frame, missing=["<=0.1", "y=lost"])).labelled.sum() == 22


@pytest.mark.parametrize(("new", "seen"), [(-1, 0), (0, -1)])
def test_markers_in_another_coding_are_refused(new, seen):
    cells = TableFile(saved(pd.DataFrame([np.arange(30) % 3 + new]).add_prefix("m"))).read()
    with pytest.raises(ValueError, match="The codings differ"):
        refuse_coded_calls(cells, range(30), np.tile([[seen], [seen + 2]], 30))
