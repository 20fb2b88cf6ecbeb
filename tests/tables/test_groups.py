"""Which rows are held out together."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    WAVELENGTHS,
    read,
    replicates,
    saved,
    spectra,
)

from selftrain.tables.decision import decide
from selftrain.tables.source import Choices
from selftrain.tables.training import rows_of

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.mark.parametrize(("n_samples", "n_scans"), [(4, 20), (9, 12), (20, 2)])
@pytest.mark.parametrize("name", ["sample", "Probe"])
def test_repeated_ids_are_groups(n_samples, n_scans, name):
    frame = replicates(n_samples, n_scans).rename(columns={"sample": name})
    frame.insert(0, "scan", frame.index % n_scans + 1)
    frame.insert(0, "No", frame.index + 1)
    assert_array_equal(read(saved(frame)).groups, frame.index // n_scans)


@pytest.mark.parametrize("targets", [[], ["y"]])
@pytest.mark.parametrize("n_labelled", [0, 9])
def test_unlabelled_replicates_are_groups_too(targets, n_labelled):
    frame = replicates()
    frame["y"] = frame["y"].where(frame.index < n_labelled)
    data = rows_of(decide(saved(frame), Choices(targets), None, None), needs_labels=False)
    assert (data.y.shape, data.features, data.row_names) == (
        (24, len(targets)),
        WAVELENGTHS,
        list(frame["sample"]),
    )
    assert_array_equal(data.groups, frame.index // 3)


@pytest.mark.parametrize("groups", [None, "sample"])
def test_an_id_on_the_first_scan_holds_for_the_rest(groups):
    frame = replicates()
    data = read(
        saved(frame.assign(sample=frame["sample"].where(frame.index % 3 == 0))), groups=groups
    )
    assert_array_equal(data.groups, frame.index // 3)
    assert data.row_names == frame["sample"].tolist()


def test_a_number_on_the_first_scan_is_an_id_under_any_name():
    frame = replicates()
    frame = frame.assign(sample=pd.Series(101 + frame.index // 3).where(frame.index % 3 == 0))
    assert_array_equal(
        read(saved(frame.rename(columns={"sample": "Kuh"}))).groups, frame.index // 3
    )


def test_named_groups_never_split_a_sample():
    frame = replicates()
    assert_array_equal(
        read(saved(frame.assign(day=frame.index % 3)), groups="day").groups, frame.index // 3
    )
    days = [*[0] * 4, *[1] * 2, *np.repeat([2, 3, 4], 6)]  # the second sample spans two days
    assert_array_equal(read(saved(frame.assign(day=days)), groups="day").groups, frame.index // 6)


def test_an_unlabelled_scan_does_not_tie_two_groups_together():
    frame = replicates()
    is_late = frame.index == 2  # the first sample's last scan, made on the second sample's day
    data = read(
        saved(frame.assign(day=np.where(is_late, 1, frame.index // 3), y=frame["y"].mask(is_late))),
        groups="day",
    )
    assert_array_equal(data.groups, frame.index // 3)


@pytest.mark.parametrize(
    "endings", [("_1", "_2"), (".0", ".1"), ("a", "b"), (" rep 1.spc", " rep 2.spc")]
)
def test_numbered_scans_are_one_sample_if_they_share_their_labels(endings):
    frame = spectra().assign(sample=[f"S{row // 2}{endings[row % 2]}" for row in range(24)])
    assert read(saved(frame)).groups is None
    assert_array_equal(
        read(saved(frame.assign(y=np.repeat(frame["y"][:12].to_numpy(), 2)))).groups,
        frame.index // 2,
    )
