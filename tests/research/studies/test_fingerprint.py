import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_array_equal

import selftrain as st
from selftrain.research.settings.graph import FittedRows
from selftrain.research.studies import fingerprint as hashing
from selftrain.research.studies import sweeps

FIXTURE = Path(__file__).parents[2] / "fixtures" / "checkpoint-with-checksums"
KINDS = ["by round", "shifted", "same rows", "pooled", "features"]


def stored_case(kind):
    """The fixture holds these cases as release 9c62eb4 swept them."""
    problem = st.Problem(st.Covariance.diagonal(np.arange(1.0, 13)), np.ones(12), noise_std=0.5)
    real = st.Rows(8).labelled()
    teacher = st.Fit(real, ridge=0.1)
    if kind == "by round":
        return problem, st.Schedule(2, [8, 6, 6], [0.1, 0, 0.2], [0.1, 0.3], 0.25)
    if kind == "shifted":
        return problem, st.Schedule(1, 8, covariance=st.Covariance.diagonal(np.full(12, 2.0)))
    if kind == "same rows":
        return st.make_case(covariance="ar1", n_samples=8, n_rounds=2, ridge=0.1, chain="same-rows")
    if kind == "pooled":
        return problem, [st.Fit(real, st.Rows(5).labelled(teacher, 0.1), ridge=np.ones(12))]
    labels = 0.5 * real + 0.5 * real.rows.labelled(np.zeros(12))
    return problem, [teacher, st.Fit(labels, ridge=0.1, features=st.RandomFeatures(4))]


def test_stored_schedules_and_fits_are_found_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sweeps, "_run_point", None)
    folder = shutil.copytree(FIXTURE, tmp_path / "points")
    table = st.sweep({"kind": KINDS}, build=stored_case, n_trials=3, checkpoint=folder)
    stored = [json.loads(path.read_text())["simulated"] for path in FIXTURE.iterdir()]
    assert_array_equal(np.sort(table["simulated"]), np.sort(np.concatenate(stored)))


def test_a_new_field_changes_a_name_only_when_it_is_used(monkeypatch):
    @dataclass(frozen=True, eq=False)
    class LaterSchedule(st.Schedule):
        flag: bool = False
        extras: list = field(default_factory=list)

    class LaterPart(NamedTuple):
        rows: int
        repeats: int
        teachers: dict
        noises: dict
        weight: float = 1.0

    listed = hashing._ALWAYS_HASHED
    monkeypatch.setitem(listed, LaterSchedule, listed[st.Schedule])
    monkeypatch.setitem(listed, LaterPart, listed[FittedRows])
    name = hashing.fingerprint
    assert name(LaterSchedule(1, 5)) == name(st.Schedule(1, 5))
    changes = [{}, {"flag": True}, {"extras": [1]}]
    assert len({name(LaterSchedule(1, 5, **change)) for change in changes}) == 3
    assert name(LaterPart(0, 1, {}, {})) == name(FittedRows(0, 1, {}, {}))
    assert name(LaterPart(0, 1, {}, {}, weight=2.0)) != name(FittedRows(0, 1, {}, {}))
