"""Rows that are no samples, values that are no measurements, and columns that are no features."""

from itertools import product
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_files import WAVELENGTHS, read, saved, spectra

from selftrain.cli.report import describe_reading
from selftrain.tables.codes import refuse_coded_calls
from selftrain.tables.file import TableFile
from selftrain.tables.source import Source

pytestmark = pytest.mark.usefixtures("scratch_folder")
FRAME = spectra()
TARGET_LAST = FRAME[["sample", *WAVELENGTHS, "y"]]


def assert_spectra(data, y=FRAME["y"]):
    pd.testing.assert_frame_equal(data.X, FRAME[WAVELENGTHS])
    assert_array_equal(data.y[:, 0], y)


def without_cells(frame, rows, column, separator=","):
    lines = [line.split(",") for line in frame.to_csv(index=False).splitlines()]
    for row in rows:
        del lines[row + 1][column]
    return "\n".join(map(separator.join, lines))


@pytest.mark.parametrize("rows", [range(8, 24), range(0, 24, 2), [2, 5, 11, 17]])
def test_short_rows_are_refused_wherever_the_cell_was_lost(rows):
    with pytest.raises(ValueError, match=f"row {rows[0] + 2}: 7 cells.*Write NA"):
        read(saved(without_cells(TARGET_LAST, rows, -1)))
    with pytest.raises(ValueError, match=f"7 cells, where the header has 8 .{len(rows)} such rows"):
        read(saved(without_cells(TARGET_LAST, rows, 3)))
    with pytest.raises(ValueError, match="7 cells"):
        read(saved(without_cells(FRAME, rows, 1, "  ")), drop=["950"])


@pytest.mark.parametrize("names", [["Mean", "SD", "CV%"], ["Mittelwert", "Streuung", "VK"]])
def test_summary_rows_are_refused(names):
    numbers = FRAME.set_index("sample")
    foot = pd.DataFrame(
        [numbers.mean(), numbers.std(), numbers.std() / numbers.mean()], names
    ).round(3)
    with pytest.raises(ValueError, match=f"row 26 is a summary row, '{names[0]}'"):
        read(saved(pd.concat([numbers, foot]).to_csv(index_label="sample")))


def test_rounded_means_are_refused_in_a_table_without_ids():
    numbers = FRAME.drop(columns="sample")
    with pytest.raises(ValueError, match="row 26 is a summary row"):
        read(saved(pd.concat([numbers, numbers.agg(["mean", "std"]).round(3)])))


@pytest.mark.parametrize("response", [3.0, np.nan])
def test_the_centre_point_of_a_design_is_no_summary(response):
    corners = pd.DataFrame(product([-1, 1], repeat=4), columns=list("abcd")).assign(
        y=FRAME["y"][:16]
    )
    assert len(read(saved(corners.to_csv(index=False) + f"0,0,0,0,{response}\n")).X) == 17


@pytest.mark.parametrize(
    ("name", "values"), [("cm-1", 1e7 / np.arange(900, 960, 10)), ("", np.arange(6) / 10 + 0.3)]
)
def test_a_second_axis_is_refused(name, values):
    axis = ",".join([name, "", *map("{:.1f}".format, values)])
    with pytest.raises(ValueError, match=r"row 2 .* second row of wavelengths"):
        read(saved(FRAME.to_csv(index=False).replace("\n", f"\n{axis}\n", 1)))


@pytest.mark.parametrize("frame", [FRAME, TARGET_LAST], ids=["target first", "target last"])
def test_samples_in_columns(frame):
    turned = frame.set_index("sample").T.to_csv()
    with pytest.raises(ValueError, match="--transpose"):
        read(saved(turned))
    assert_spectra(read(saved("A title\n" + turned, transpose=True)))


def test_replicates_in_columns_keep_their_ids():
    turned = (
        FRAME.assign(sample=[f"S{row // 3}" for row in range(24)]).set_index("sample").T.to_csv()
    )
    assert_array_equal(read(saved(turned, transpose=True)).groups, FRAME.index // 3)


def test_samples_in_columns_with_labels_in_rows():
    turned, labels = (
        FRAME.set_index("sample")[WAVELENGTHS].T.to_csv(index_label="nm"),
        FRAME[["sample", "y"]][::-1],
    )
    with pytest.raises(ValueError, match="--transpose"):
        read(saved(turned), "y", saved(labels, "labels.csv"))
    assert_spectra(
        read(saved(turned, transpose=True), "y", saved(labels, "labels.csv", transpose=True))
    )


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


def test_errors_and_uncomputed_formulas_in_a_workbook():
    FRAME.assign(y=["#REF!", "#DIV/0!", *FRAME["y"][2:]]).to_excel("book.xlsx", index=False)
    data = read(Source(Path("book.xlsx")))
    assert_spectra(data, FRAME["y"].mask(FRAME.index < 2))
    assert "spreadsheet error, so it was read as empty (2 such" in data.notes[0]
    FRAME.assign(y=["=1+2", "=C3", *FRAME["y"][2:]]).to_excel("book.xlsx", index=False)
    with pytest.raises(ValueError, match=r"row 2, column 'y'.*no saved value \(2 such"):
        read(Source(Path("book.xlsx")))


def test_a_formula_that_gives_empty_text_is_a_gap():
    FRAME.assign(y=['=""', *FRAME["y"][1:]]).to_excel("made.xlsx", index=False)
    with ZipFile("made.xlsx") as made, ZipFile("book.xlsx", "w") as book:
        for name in made.namelist():  # as Excel saves it once it is computed
            book.writestr(name, made.read(name).replace(b'<c r="B2">', b'<c r="B2" t="str">'))
    assert_spectra(read(Source(Path("book.xlsx"))), FRAME["y"].mask(FRAME.index == 0))


def test_options_for_the_table_leave_the_labels_alone():
    scans = FRAME.drop(columns="y").assign(sample="ж" + FRAME["sample"])
    options = {"decimal": ",", "separator": ":", "encoding": "cp1251"}
    source = saved(scans.to_csv(index=False, sep=":", decimal=",").encode("cp1251"), **options)
    labels = scans[["sample"]].assign(y=FRAME["y"].map("{:.3f}".format))
    assert_spectra(read(source, "y", saved(labels, "labels.csv", **options)))
    unclear = saved(labels.to_csv(index=False, sep=";"), "labels.csv", **options)
    with pytest.raises(ValueError, match="--labels-decimal"):
        read(source, "y", unclear)
    assert_spectra(read(source, "y", unclear._replace(decimal=".")))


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


@pytest.mark.parametrize("row", [0, 1], ids=["above", "below"])
def test_a_row_of_roles_sets_columns_aside(row):
    lines = FRAME.to_csv(index=False).splitlines()
    lines.insert(row, "meta,class,ignore" + ",input" * 5)
    data = read(saved("\n".join(lines)))
    assert (data.features, data.set_aside["900"]) == (WAVELENGTHS[1:], "marked ignore")


def test_a_row_with_no_features_is_left_out():
    data = read(saved(FRAME.to_csv(index=False) + "S99,12,,,,,,\n"))
    assert_spectra(data)
    assert "'S99'" in data.notes[0]


def test_columns_known_only_with_the_target_are_features_only_by_name():
    features = ["*"]
    known = FRAME.index < 12
    frame = FRAME.rename(columns=dict(zip(WAVELENGTHS, "abcdef", strict=True)))
    frame = frame.assign(
        y=frame["y"].where(known),
        water=frame["y"].where(frame.index < 13),
        kind=np.where(known, "u", ""),
    )
    assert read(saved(frame), features=features).features == list("abcdef")
    assert read(saved(frame), features=["*,water"]).features == [*"abcdef", "water"]
    with pytest.raises(ValueError, match=r"'water' .mostly empty.*--drop water\."):
        read(saved(frame))
    split = read(
        saved(frame[known]), unlabelled=saved(frame[~known], "more.csv"), features=features
    )
    assert (split.features, split.row_names) == (list("abcdef"), FRAME["sample"].tolist())


def test_values_beside_a_spectrum_are_features_only_if_asked_for():
    source = saved(FRAME.assign(water=80 - FRAME["y"], wet=FRAME.index % 2))
    assert read(source).set_aside["water"] == "beside the few wavelengths"
    assert (
        read(source, features=["900:wet"]).features
        == read(source, covariates=["water"]).features
        == [*WAVELENGTHS, "water", "wet"]
    )


@pytest.mark.parametrize(("noise", "is_spectrum"), [(0.01, True), (1, False)])
def test_numbered_columns_are_a_spectrum_if_they_are_smooth(noise, is_spectrum, rng):
    values = rng.normal(size=(24, 1)) + noise * rng.normal(size=(24, 40))
    frame = pd.DataFrame(values).add_prefix("V").assign(y=FRAME["y"], water=80 - FRAME["y"])
    if is_spectrum:
        assert read(saved(frame)).set_aside == {"water": "beside the spectrum"}
    else:
        with pytest.raises(ValueError, match="--drop water"):
            read(saved(frame))


@pytest.mark.parametrize(
    "dates", [45_000 + FRAME.index % 5, [f"{1 + row % 5} Mar 2024" for row in range(24)]]
)
def test_dates_are_set_aside(dates):
    frame = FRAME[["sample", "y", "900"]].assign(scan_date=dates, heading_date=80 + FRAME.index % 9)
    assert read(saved(frame)).features == ["900", "heading_date"]


@pytest.mark.parametrize(
    "covariates", [["batch,dose"], ["batch", "dose"], ["batch, dose", "batch"]]
)
def test_numbered_batches_are_categories_as_covariates(covariates):
    data = read(
        saved(FRAME.assign(batch=FRAME.index % 3, dose=FRAME.index % 4)), covariates=covariates
    )
    assert (data.covariates, data.categories) == (["batch", "dose"], ["batch"])


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("Tube", 100 + 37 * np.arange(24) ** 2, True),
        ("Kuh", 10_000 + 37 * np.arange(24) ** 2, True),
        ("Kuh", 1000 + np.arange(24) * 7919 % 5000, True),
        ("Line", 1000 + np.arange(24) * 7919 % 5000, True),
        ("taxa", [*(4000 + np.arange(20) * 7919 % 5000), "B73", "Mo17", "W22", "Oh43"], True),
        ("t", np.arange(24), True),
        ("age", 20 + np.arange(24) % 9, False),
        ("CowID", 1 + np.arange(24) // 2, True),
        ("nO", np.arange(24) % 5, False),
    ],
)
def test_whole_numbers_in_the_first_column(name, values, is_id):
    data = read(
        saved(FRAME[["sample", "y", "900"]].assign(sample=values).rename(columns={"sample": name}))
    )
    assert (data.id_columns, data.features) == (([name], ["900"]) if is_id else ([], [name, "900"]))


def test_counts_whose_names_end_in_id_are_features():
    frame = FRAME[["sample", "y"]].assign(
        acid=200 + FRAME.index % 7, BalabanID=FRAME.index % 9, MID=FRAME["900"]
    )
    assert read(saved(frame)).features == ["acid", "BalabanID", "MID"]


def test_a_measurement_in_whole_numbers_is_never_set_aside_in_silence():
    area = 500 + np.arange(24) * 7919 % 3000
    frame = pd.DataFrame({"area": area, "y": FRAME["y"], "slope": FRAME["900"]})
    data = read(saved(frame))
    assert data.features == ["slope"]
    assert "If new samples will have 'area' too" in data.notes[0]
    data = read(saved(frame), features=["*"])
    assert (data.features, data.notes) == (["area", "slope"], [])


def test_distinct_whole_numbers_before_a_spectrum_name_the_rows():
    frame = FRAME.assign(sample=500 + np.arange(24) * 7919 % 3000).rename(
        columns={"sample": "Probe"}
    )
    assert read(saved(frame)).row_names[:2] == ["500", "2419"]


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


@pytest.mark.parametrize(
    "names",
    [
        [f"{shift:.2f}" for shift in np.linspace(9, -1, 100)],
        *(
            [form.format(at) for at in range(900, 1000)]
            for form in ("{} (nm)", "NIR_1_{}", "{}.5 cm^-1", "Abs[{}]")
        ),
        [f"nir{at}" for at in range(900, 970)] + [f"mir{at}" for at in range(4000, 4030)],
    ],
)
def test_a_spectrum_is_kept_whole_however_it_is_named(names, rng):
    curves = rng.normal(size=(24, 3)) @ np.sin(np.outer([1, 2, 3], np.linspace(0, 3, 100)))
    assert read(beside(curves, names)).features == names


def test_an_unrelated_value_beside_bits_is_set_aside(rng):
    names = list(map(str, range(2, 168)))
    assert read(beside(rng.integers(0, 2, (24, 166)), names)).features == names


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


def test_a_long_list_of_settings_above_the_header_is_skipped():
    settings = "".join(f"Setting {number},on\n" for number in range(90))
    assert read(saved(settings + FRAME.to_csv(index=False))).X.shape == (24, 6)


def test_a_new_row_of_top_scores_is_no_missing_call():
    cells = TableFile(saved(pd.DataFrame(np.full((1, 30), 5)).add_prefix("q"))).read()
    with pytest.raises(ValueError, match="--missing 5"):
        refuse_coded_calls(cells, range(30), np.tile([[0], [2]], 30))
    refuse_coded_calls(cells, range(30), np.tile([[1], [5]], 30))


@pytest.mark.parametrize("cell", ["1 246,624", "1'246,624", "1.246,624"])
def test_three_decimals_after_grouped_thousands_are_decimals(cell):
    data = read(saved(f"id;y;a\ns1;1,5;{cell}\ns2;2,5;7,25\ns3;3,5;1 000 000\n"))
    assert data.X["a"].tolist() == [1246.624, 7.25, 1e6]
