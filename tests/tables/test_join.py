"""Joining a file of labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    WAVELENGTHS,
    read,
    saved,
    spectra,
)

from selftrain.tables.source import Source

pytestmark = pytest.mark.usefixtures("scratch_folder")


def field_book(lines):
    rng = np.random.default_rng(0)
    book = {
        "Plot": range(1, 25),
        "Genotype": np.tile(rng.permutation(lines[:12]), 2),
        "y": rng.random(24).round(3),
    }
    return saved(spectra().drop(columns="y").assign(sample=lines)), pd.DataFrame(book)


def test_targets_are_joined_by_id():
    scans = saved(" ;450;453\n100 ;1;2\n101 ;3;4\n100 ;5;6\n102 ;7;8\n103 ;9;9\n104;0;1\n")
    labels = (
        "Sample;TS;CP\r\n102;NA ;1\r\n101;4.5;2\r\n100;3.5;3\r\n999;1;4\r\n104;6;1\r\n101;4.5;2"
    )
    data = read(scans, "ts", saved(labels, "labels.csv"))
    assert_array_equal(data.y[:, 0], [3.5, 4.5, 3.5, np.nan, np.nan, 6])
    assert data.features == ["450", "453"]
    assert_array_equal(data.groups, [0, 1, 0, 2, 3, 4])
    assert data.notes == ["1 ID(s) among the labels matched no row: '999'."]
    with pytest.raises(ValueError, match="No ID in"):
        read(scans, "ts", saved("Sample;TS\n7;1\n", "labels.csv"))


@pytest.mark.parametrize("given", [None, "sample"])
def test_row_counters_are_not_joined_on(given):
    scans = saved("No,sample,x\n1,a,1\n2,b,2\n3,c,3\n")
    data = read(
        scans,
        "y",
        saved("No,sample,y\n1,c,30\n2,typo,20\n3,a,10\n", "labels.csv"),
        ids=[given] if given else [],
    )
    assert_array_equal(data.y[:, 0], [10, np.nan, 30])
    with pytest.raises(ValueError, match="no ID column"):
        read(scans, "y", saved("y\n1\n2\n", "labels.csv"))


def test_ids_that_start_with_a_digit_ignore_case_but_keep_their_digits():
    scans = saved("id,x\n12a,1\n007,2\n8.0,3\n")
    data = read(scans, "y", saved("id,y\n12A,10\n7,20\n8,30\n", "labels.csv"))
    assert_array_equal(data.y[:, 0], [10, np.nan, 30])


@pytest.mark.parametrize("other", ["lab no", "lab ID", "Unnamed: 0"])
def test_columns_of_one_name_are_joined_whatever_else_matches(other):
    frame = spectra(30).assign(sample=range(1, 31))
    labels = frame[["sample", "y"]][:10].assign(**{other: range(11, 21)})
    data = read(saved(frame.drop(columns="y")), "y", saved(labels, "labels.csv"))
    assert_array_equal(data.y[:, 0], frame["y"].where(frame.index < 10))


@pytest.mark.parametrize("name", ["Cow", "Animal"])
def test_numeric_ids_are_joined_past_saved_indexes(name, rng):
    frame = spectra().assign(sample=5000 + rng.permutation(24))
    labels = (
        frame[["sample", "y"]]
        .sort_values("sample", ignore_index=True)
        .rename(columns={"sample": name})
    )
    scans = frame.drop(columns="y").rename(columns={"sample": name})
    data = read(saved(scans.to_csv()), "y", saved(labels.to_csv(), "labels.csv"))
    assert_array_equal(data.y[:, 0], frame["y"])
    assert name not in data.features


def test_two_plausible_joins_are_refused():
    scans, labels = (
        saved("id,name,x\n7,a,1\n9,b,2\n"),
        saved("id,name,y\n9,a,1\n7,b,2\n", "labels.csv"),
    )
    with pytest.raises(ValueError, match=r"'id' of.*or by 'name' of.*--id"):
        read(scans, "y", labels)
    assert_array_equal(read(scans, "y", labels, ids=["id"]).y[:, 0], [2, 1])


def test_files_without_ids_are_joined_by_order():
    frame = spectra().drop(columns="sample")
    frame.loc[3, "y"] = np.nan
    with pd.ExcelWriter("book.xlsx") as book:
        frame.drop(columns="y").to_excel(book, sheet_name="scans", index=False)
        frame[["y"]].to_excel(book, sheet_name="lab", index=False)
    labels = "y\n" + "".join(
        f"{value}\n".replace("nan", "").replace(".", ",") for value in frame["y"]
    )
    for data in (
        read(Source(Path("book.xlsx"))),
        read(saved(frame.drop(columns="y")), "y", saved(labels, "y.csv")),
    ):
        assert_array_equal(data.y[:, 0], frame["y"])
        assert "by their order" in data.notes[0]


def test_each_record_is_a_row_and_may_bring_a_covariate():
    scans = saved("line,x\na,1\nb,2\nc,3\n")
    labels = saved("line,site,y\nb,N,20\na,N,10\na,S,11\nb,S,20\n", "labels.csv")
    data = read(scans, "y", labels, covariates=["SITE"])
    assert_array_equal(
        [data.X["x"], data.y[:, 0], data.groups],
        [[1, 1, 2, 2, 3], [10, 11, 20, 20, np.nan], [0, 0, 1, 1, 2]],
    )
    assert data.X["site"].tolist()[:4] == list("NSNS")
    assert (data.covariates, data.categories, data.row_names) == (["site"], ["site"], list("aabbc"))


@pytest.mark.parametrize("n_records", [2, 4], ids=["one day", "both days"])
def test_a_shared_column_that_tells_repeats_apart_is_asked_about(n_records):
    scans = saved("sample,day,x\na,1,1\na,2,2\nb,1,3\nb,2,4\n")
    records = ["b,2,40", "a,2.0,20", "a,1,10", "b,1,30"][:n_records]
    labels = saved("\n".join(["sample,day,y", *records]), "labels.csv")
    with pytest.raises(ValueError, match=r"--id day,sample\. .* --id sample\."):
        read(scans, "y", labels)
    y = read(scans, "y", labels, ids=["day,sample"]).y[:, 0]
    assert_array_equal(y, [10, 20, 30, 40] if n_records == 4 else [np.nan, 20, np.nan, 40])
    assert read(scans, "y", labels, ids=["sample"]).labelled.sum() == 2 * n_records


def test_a_column_that_names_each_record_is_joined_on_before_one_that_repeats():
    frame = spectra().assign(plant=[f"P{row % 16}" for row in range(24)])
    labels = frame[["plant", "sample", "y"]][::-1]
    data = read(saved(frame.drop(columns="y")), labels=saved(labels, "labels.csv"))
    assert_array_equal(data.y[:, 0], frame["y"])


@pytest.mark.parametrize("given", [None, "IID"])
def test_plink_files(given):
    rows = [
        f"f{i // 2} c{i} {900 + i % 3} {700 + i % 5} {1 + i % 2} {i if i < 22 else -9} {i % 3}\n"
        for i in range(30)
    ]
    data = read(
        saved("FID IID PAT MAT SEX PHENOTYPE m_A\n" + "".join(rows), "a.raw"),
        "PHENOTYPE",
        ids=[given] if given else [],
    )
    assert (data.features, data.groups, data.labelled.sum(), data.row_names[1]) == (
        ["m_A"],
        None,
        22,
        "c1",
    )


def test_numbers_that_the_labels_name_are_ids_whatever_their_column_is_called():
    frame = spectra()[["sample", "y", "900"]].assign(sample=np.arange(24) * 7919 % 500)
    labels = saved(frame[["sample", "y"]].sort_values("sample"), "labels.csv")
    data = read(saved(frame.drop(columns="y").rename(columns={"sample": "Kuh"})), labels=labels)
    assert data.features == ["900"]
    assert_array_equal(data.y[:, 0], frame["y"])


def test_ids_that_differ_only_in_case_keep_their_own_labels():
    table = saved("smiles,mass,n\nC1CCCCC1,84.2,6\nc1ccccc1,78.1,6\nCCO,46.1,2\n")
    data = read(
        table, labels=saved("smiles,y\nc1ccccc1,2.1\nC1CCCCC1,3.4\ncco,0.3\n", "labels.csv")
    )
    assert_array_equal(data.y[:, 0], [3.4, 2.1, 0.3])


@pytest.mark.parametrize(
    ("ids", "listed"), [([], "row,rank,y\n5,1,7.5"), (["sample"], "id,rank,y\n'-S3,1,7.5")]
)
def test_a_list_of_suggestions_takes_the_labels(ids, listed):
    frame = spectra().assign(sample=lambda frame: "-" + frame["sample"])[ids + WAVELENGTHS]
    data = read(saved(frame), labels=saved(listed, "labels.csv"))
    assert_array_equal(data.y[:, 0], np.where(frame.index == 3, 7.5, np.nan))


def test_suggestions_from_another_table_are_refused():
    with pytest.raises(ValueError, match="must name rows of"):
        read(saved(spectra()[WAVELENGTHS]), labels=saved("row,rank,y\n99,1,7.5", "labels.csv"))


def test_a_field_book_is_joined_by_its_lines():
    table, book = field_book([f"L{number}" for number in range(24)])
    data = read(table, labels=saved(book, "book.csv"))
    assert set(zip(book["Genotype"], book["y"], strict=True)) < set(
        zip(data.row_names, data.y[:, 0], strict=True)
    )


def test_plot_numbers_are_not_taken_for_line_numbers():
    table, book = field_book(list(range(1, 25)))
    with pytest.raises(ValueError, match=r"by 'Plot' .* or by 'Genotype'"):
        read(table, labels=saved(book, "book.csv"))
    assert read(table, labels=saved(book, "book.csv"), ids=["Genotype"]).row_names[:3] == [
        "1",
        "1",
        "2",
    ]


def test_ids_with_fractions_are_joined_as_they_are_written():
    cores = [f"1.{number}" for number in range(1, 25)]
    frame = spectra().assign(sample=cores).rename(columns={"sample": "Core"})
    labels = saved(frame[["Core", "y"]][::-1], "labels.csv")
    data = read(saved(frame.drop(columns="y")), labels=labels)
    assert_array_equal(data.y[:, 0], frame["y"])
    assert (data.row_names, data.features) == (cores, WAVELENGTHS)


def test_a_shared_date_that_tells_no_rows_apart_is_ignored():
    scans = saved("sample,day,x\na,1,1\na,1,2\nb,1,3\nb,1,4\n")
    labels = saved("sample,day,y\na,1,10\na,1,11\nb,2,20\n", "labels.csv")
    assert_array_equal(read(scans, labels=labels).y[:, 0], [10, 11, 10, 11, 20, 20])


def test_files_that_share_a_column_are_never_joined_by_order():
    frame = spectra().drop(columns="sample").assign(batch=["a", "b"] * 12)
    with pytest.raises(ValueError, match=r"No ID in 'batch'.*--id"):
        read(saved(frame.drop(columns="y")), labels=saved(frame[["batch", "y"]], "labels.csv"))


def test_plink_ids_that_restart_in_each_family_are_joined_with_it():
    rows = "".join(f"F{row // 4} {row % 4} {row % 3}\n" for row in range(12))
    labels = saved("FID IID y\nF1 0 5\nF2 3 6\n", "y.txt")
    data = read(saved(f"FID IID m_A\n{rows}", "a.raw"), labels=labels)
    assert_array_equal(data.y[[4, 11], 0], [5, 6])
    assert (data.labelled.sum(), data.groups) == (2, None)


def test_one_years_scans_do_not_get_another_years_labels():
    labels = saved("year,plot,y\n2023,7,1\n2024,7,2\n2023,9,3\n2024,9,4\n", "labels.csv")
    with pytest.raises(ValueError, match="--id year,plot"):
        read(saved("year,plot,x\n2024,7,0.5\n2024,9,0.7\n"), labels=labels)


def test_a_shared_measurement_is_not_joined_to_an_id_that_it_happens_to_match():
    labels = saved("id,dose,y\n1,8,1.5\n2,9,2.5\n", "labels.csv")
    with pytest.raises(ValueError, match="No ID in"):
        read(saved("id,dose,x\na,1,0.5\nb,2,0.7\n"), labels=labels)
