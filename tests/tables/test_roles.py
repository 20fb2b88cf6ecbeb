"""Each column's role."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    CLEAN,
    FRAME,
    WAVELENGTHS,
    beside,
    read,
    saved,
)

from selftrain.tables.decision import decide
from selftrain.tables.source import Choices

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_choosing_columns():
    source = saved(
        "ID,y,lipid,NO,nm1,nm2,nm3,w,lot\n"
        + "".join(f"{i},1,2,0.{i},4,5,6,{i},L{i // 2}\n" for i in range(1, 5))
    )
    assert read(source, "y", drop=["lot"]).features == ["lipid", "NO", "nm1", "nm2", "nm3", "w"]
    assert read(source, "y", features=["NM*", "id"]).features == ["ID", "nm1", "nm2", "nm3"]
    assert read(source, "y", features=["lipid:nm2"], drop=["no,nm1"]).features == ["lipid", "nm2"]
    data = read(source, "y", weights="w", groups="lot")
    assert data.set_aside == {"ID": "ID", "w": "weights", "lot": "groups"}
    assert_array_equal([data.weights, data.groups], [[1, 2, 3, 4], [0, 1, 1, 2]])


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"weights": "450", "ids": ["größe"]}, "both --id and --target"),
        ({"weights": "453"}, "a weight of 0 or more"),
        ({"groups": "day"}, "no column 'day'"),
        ({"covariates": ["void"]}, "covariate 'void' is empty"),
        ({"drop": ["450:µ"]}, "no feature columns left"),
    ],
)
def test_roles_that_cannot_be_filled_get_a_message(roles, message):
    with pytest.raises(ValueError, match=message):
        read(saved(CLEAN.replace("\n", ",\n").replace("µ,", "µ,void")), "größe", **roles)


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


@pytest.mark.parametrize(
    "names",
    [
        [f"{shift:.2f}" for shift in np.linspace(9, -1, 100)],
        *(
            [form.format(at) for at in range(900, 1000)]
            for form in ("{} (nm)", "NIR_1_{}", "{}.5 cm^-1", "Abs[{}]")
        ),
        [f"nir{at}" for at in range(900, 970)] + [f"raman{at}" for at in range(400, 430)],
    ],
)
def test_a_spectrum_is_kept_whole_however_it_is_named(names, rng):
    curves = rng.normal(size=(24, 3)) @ np.sin(np.outer([1, 2, 3], np.linspace(0, 3, 100)))
    assert read(beside(curves, names)).features == names


def test_an_unrelated_value_beside_bits_is_set_aside(rng):
    names = list(map(str, range(2, 168)))
    assert read(beside(rng.integers(0, 2, (24, 166)), names)).features == names


def mixed_table(rng, n_levels, block):
    """One column of each kind that the rules tell apart, for 80 samples."""
    level, dose = rng.permutation(np.arange(80) % n_levels), rng.normal(size=80)
    frame = pd.DataFrame(
        {
            "y": (dose + 2 * (level % 2) + rng.normal(0, 0.5, 80)).round(3),
            "Region": [f"R{each}" for each in level],
            "dose": dose.round(3),
            "Probe": [f"P{row}" for row in range(80)],
            "MRN": 1000 + rng.permutation(500)[:80],
            "age": rng.integers(20, 40, 80),
            "notes": "fine",
            "void": np.nan,
        }
    )
    curves = rng.normal(size=(80, 2)) @ np.sin(np.outer([1, 2], np.linspace(0, 3, 30)))
    blocks = {
        "none": {},
        "wavelengths": {f"{900 + at} nm": curves[:, at] for at in range(30)},
        "curve": {f"V{at}": curves[:, at] + 1 for at in range(30)},
        "numbered": {f"met_{at}": rng.normal(size=80) for at in range(30)},
        "markers": {"abcdef"[at % 6] + "uvwxy"[at % 5]: rng.integers(0, 3, 80) for at in range(30)},
    }
    return pd.concat([frame, pd.DataFrame(blocks[block])], axis=1)


def roles_of(frame, **choices):
    decision = decide(saved(frame), Choices(["y"], **choices), None, None)
    return {name: decision.roles[at].name for at, name in enumerate(frame.columns)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("block", "outside"),
    [
        ("none", "feature"),
        ("wavelengths", "set aside"),
        ("curve", "set aside"),
        ("numbered", "undecided"),
        ("markers", "undecided"),
    ],
)
def test_neither_the_order_of_columns_nor_the_number_of_levels_changes_a_role(block, outside, seed):
    expected = {"y": "target", "Region": outside, "dose": outside, "Probe": "ID"}
    expected |= {"MRN": "set aside", "notes": "set aside", "void": "set aside"}
    for n_levels in (2, 3, 9, 10, 11, 24):
        rng = np.random.default_rng([seed, n_levels])
        frame = mixed_table(rng, n_levels, block)
        roles = roles_of(frame)
        assert roles_of(frame[rng.permutation(frame.columns)]) == roles
        assert roles.items() >= expected.items()
        assert {roles[name] for name in frame.columns[8:]} <= {"feature"}


@pytest.mark.parametrize(
    ("answer", "role"),
    [
        ({"drop": ["Region,dose"]}, "set aside"),
        ({"features": ["*,Region,dose"]}, "feature"),
        ({"covariates": ["Region,dose"]}, "covariate"),
        ({"groups": "Region", "drop": ["dose"]}, "groups"),
    ],
)
def test_each_option_that_a_question_offers_answers_it(answer, role, rng):
    frame = mixed_table(rng, 4, "markers")
    offers = r"--drop Region,dose\..*--features '\*,Region,dose'.*--covariates.*--groups Region"
    with pytest.raises(ValueError, match=offers):
        read(saved(frame))
    assert roles_of(frame, **answer)["Region"] == role
    assert set(frame.columns[8:]) <= set(read(saved(frame), **answer).features)


def test_a_block_keeps_its_columns_whatever_their_gaps(rng):
    frame = mixed_table(rng, 4, "markers").drop(columns=["Region", "dose"])
    frame.loc[70:, ["y", "au"]] = np.nan
    assert read(saved(frame)).features == list(frame.columns[6:])


def test_bits_among_many_descriptors_are_no_block(rng):
    names = [first + second for first in "abcdef" for second in "uvwxy"]
    frame = pd.DataFrame(rng.normal(size=(40, 30)), columns=names)
    bits = pd.DataFrame(rng.integers(0, 2, (40, 60))).add_prefix("FP")
    assert len(read(saved(frame.join(bits).assign(y=frame["au"]))).features) == 90


def test_a_short_run_of_years_is_no_spectrum(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 12)), columns=range(2012, 2024))
    assert "dose" in read(saved(frame.assign(dose=frame[2012] + 1, y=frame[2012]))).features


def test_an_id_in_whole_numbers_is_asked_about_but_counts_are_not(rng):
    counts = pd.DataFrame({name: rng.permutation(9000)[:40] for name in "abcd"})
    frame = counts.assign(y=counts["a"] / 100)
    assert read(saved(frame)).features == list("abcd")
    with pytest.raises(ValueError, match=r"--drop a,MRN\."):
        read(saved(frame.sort_values("y").assign(MRN=4000 + 7 * np.arange(40))))


def test_molecules_are_the_features_if_alone_or_named(rng):
    smiles = ["C" * (1 + row % 8) + ending for row, ending in enumerate(["CO", "CN", "CF"] * 8)]
    frame = pd.DataFrame({"smiles": smiles, "y": FRAME["y"]})
    data = read(saved(frame))
    assert (data.X["smiles"].tolist(), data.row_names) == (smiles, smiles)
    assert data.X.attrs == {"strings": ["smiles"]}
    with pytest.raises(ValueError, match=r"'Ki' .beside the molecules"):
        read(saved(frame.assign(Ki=np.exp(frame["y"]))))
    described = saved(frame.assign(mass=FRAME["900"], logp=FRAME["910"]))
    assert read(described).features == ["mass", "logp"]
    assert read(described, features=["*,smiles"]).X.attrs == {"strings": ["smiles"]}


def test_repeated_names_are_set_aside():
    data = read(saved(FRAME.rename(columns={"910": "900"})))
    assert (data.features, data.set_aside["900"]) == (WAVELENGTHS[2:], "repeated name")


def test_a_trait_of_yes_or_no_is_no_marker_but_an_oddly_named_marker_is(rng):
    markers = pd.DataFrame(rng.integers(0, 3, (24, 30))).add_prefix("rs")
    frame = markers.assign(AX9=markers["rs0"], sick=(FRAME["y"] > 10).astype(int), y=FRAME["y"])
    assert roles_of(frame).items() >= {"AX9": "feature", "sick": "undecided"}.items()
