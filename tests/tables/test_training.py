"""The rows to fit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    CLEAN,
    FRAME,
    assert_spectra,
    read,
    saved,
)

import selftrain as st
from selftrain.cli.report import describe_reading

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_unlabelled_rows_from_their_own_file():
    data = read(saved(CLEAN), "größe", unlabelled=saved("µ;extra;453,0;450\n9;x;8;7\n", "more.csv"))
    assert_array_equal(np.append(data.X.iloc[-1], data.y[-1]), [7, 8, 9, np.nan])


def test_gaps_words_and_categories_are_kept_and_counted():
    rows = FRAME.index
    frame = FRAME[["sample", "y"]].assign(
        a=FRAME["900"].mask(rows < 3),
        b=FRAME["910"].where(rows % 3 == 0, "failed"),
        passes=rows % 2 == 0,
        roof=np.resize(["1Story", "2Story", "SLvl", ""], 24),
        huge=[np.inf, 5e160, *np.arange(22) / 2],
        void="",
        day=np.resize(["2024-01-02", "2024-01-03"], 24),
    )
    data = read(saved(frame))
    assert data.X.dtypes.astype(str).to_dict() == dict.fromkeys(
        ["a", "b", "passes", "huge"], "float64"
    ) | {"roof": "category"}
    assert (data.gaps, data.set_aside) == (
        {"a": 3, "b": 16, "roof": 6},
        {"sample": "ID", "void": "empty", "day": "dates"},
    )
    assert_array_equal(data.X[["passes", "huge"]], frame[["passes", "huge"]].astype(float))
    assert "became a gap (16 such cells)" in data.notes[0]
    assert (
        describe_reading(data).items()
        >= {"n_categories": 1, "n_gaps": 25, "n_features_with_gaps": 3}.items()
    )


def test_a_row_with_no_features_is_left_out():
    data = read(saved(FRAME.to_csv(index=False) + "S99,12,,,,,,\n"))
    assert_spectra(data)
    assert "'S99'" in data.notes[0]


@pytest.mark.parametrize(
    "covariates", [["batch,dose"], ["batch", "dose"], ["batch, dose", "batch"]]
)
def test_numbered_batches_are_categories_as_covariates(covariates):
    data = read(
        saved(FRAME.assign(batch=FRAME.index % 3, dose=FRAME.index % 4)), covariates=covariates
    )
    assert (data.covariates, data.categories) == (["batch", "dose"], ["batch"])


def test_excluded_samples_are_left_out_and_unknown_ones_refused():
    data = read(saved(FRAME), exclude=["s3", "S5,S7"])
    assert_array_equal(data.y[:, 0], FRAME["y"].drop([3, 5, 7]))
    with pytest.raises(ValueError, match="--exclude 'S99' is no sample's ID"):
        read(saved(FRAME), exclude=["S99"])


def test_unused_columns_of_both_files_follow_the_rows():
    scans = saved(FRAME.drop(columns="y").assign(water=FRAME.index / 2)[:4])
    labels = saved("sample,env,y\nS2,A,1\nS1,A,2\nS2,B,3\nS0,B,4\n", "labels.csv")
    data = read(scans, labels=labels, exclude=["S0"])
    assert data.row_names == ["S1", "S2", "S2", "S3"]
    assert data.unused.columns.tolist() == ["water", "env"]
    assert data.unused["water"].tolist() == [0.5, 1, 1, 1.5]
    assert data.unused["env"].tolist()[:3] == ["A", "A", "B"]


def test_weights_and_groups_stay_with_their_rows_when_an_empty_row_is_left_out():
    frame = FRAME.assign(w=1 + FRAME.index, day=FRAME.index // 4)
    frame.loc[2, "900":"950"] = np.nan
    data, kept = read(saved(frame), weights="w", groups="day"), frame.drop(2)
    assert_array_equal([data.y[:, 0], data.weights, data.groups], kept[["y", "w", "day"]].T)


def test_an_unlabelled_row_of_another_file_is_in_a_group_of_its_own():
    more = saved(FRAME[:3].drop(columns="y").assign(sample=["a", "b", "c"]), "more.csv")
    data = read(saved(FRAME.assign(day=FRAME.index // 4)), unlabelled=more, groups="day")
    assert_array_equal(data.groups, [*FRAME.index // 4, 6, 7, 8])


def test_an_unlabelled_row_with_no_named_group_is_in_a_group_of_its_own():
    frame = FRAME.assign(day=FRAME.index // 4, y=FRAME["y"][:20])
    data = read(saved(frame.assign(day=frame["day"][:20])), groups="day")
    assert_array_equal(data.groups, [*FRAME.index[:20] // 4, 5, 6, 7, 8])


def test_fit_saves_the_id_columns(cli):
    cli("fit", str(saved(FRAME).path), "-t", "y", "--linear", "-o", "model.json")
    assert st.load_model("model.json").id_columns == ["sample"]
