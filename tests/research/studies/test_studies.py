import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from pictures import both_panels_show_data

import selftrain as st
from selftrain.research.studies import claims, figures, sweeps
from selftrain.research.studies.checkpoint import Checkpoint

GRID = {
    "covariance": ["spiked", "power-law"],
    "aspect_ratio": [0.5, 1, 2],
    "n_samples": 40,
    "n_rounds": 2,
}


def test_a_sweep_is_tidy_and_passes_through_the_threshold():
    table = st.sweep(GRID, n_trials=400)
    assert len(table) == 2 * 3 * 3
    assert_array_equal(np.isinf(table["theory"]), table["aspect_ratio"] == 1)
    finite = table[table["aspect_ratio"] != 1]
    assert_allclose(
        finite["simulated"], finite["theory"], rtol=0.15
    )  # 4 standard errors, and 5% at n = 40
    point = st.sweep({**GRID, "covariance": "power-law", "aspect_ratio": 2}, n_trials=400)
    assert_array_equal(point["simulated"], table["simulated"][-3:])


def test_a_sweep_takes_any_builder_and_simulation_options():
    def build(correlation):
        return st.Problem(st.Covariance.ar1(8, correlation), np.ones(8)), st.Schedule(0, 4)

    table = st.sweep(
        {"correlation": np.array([0.1, 0.2]), "rows": ["gaussian", "rademacher"]},
        build=build,
        n_trials=3,
    )
    assert list(table["sampler"] == "direct") == [False, True, False, True]
    assert st.sweep({"spikes": [[9, 3], [5, 2]]}, n_trials=0)["spikes"].nunique() == 2
    with pytest.raises(ValueError, match="'colour'"):
        st.sweep({"colour": [1]})


def test_a_dask_cluster_gives_the_serial_result(cli):
    serial = st.sweep(GRID, n_trials=20, n_jobs=1)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        with parallel_config(backend="dask"):
            assert_frame_equal(st.sweep(GRID, n_trials=20), serial, check_exact=True)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
        cli("sweep", "spikes=5,25", "-o", "remote.csv", "--scheduler", cluster.scheduler_address)
    cli("sweep", "spikes=5,25", "-o", "local.csv")
    assert_frame_equal(pd.read_csv("remote.csv"), pd.read_csv("local.csv"), check_exact=True)


def test_an_interrupted_sweep_resumes(tmp_path, monkeypatch):
    expected, run_point, calls = st.sweep(GRID, n_trials=5), sweeps._run_point, []

    def interrupted_once(*arguments):
        calls.append(arguments)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return run_point(*arguments)

    monkeypatch.setattr(sweeps, "_run_point", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        st.sweep(GRID, n_trials=5, checkpoint=tmp_path, n_jobs=1)
    assert_frame_equal(st.sweep(GRID, n_trials=5, checkpoint=tmp_path), expected, check_exact=True)
    assert len(calls) == 4 + 3
    st.sweep(GRID, n_trials=6, checkpoint=tmp_path)
    assert len(calls) == 7 + 6  # other settings reuse nothing


def test_a_released_checkpoint_is_reused(monkeypatch):
    monkeypatch.setattr(sweeps, "_run_point", None)
    table = st.sweep(
        {"n_rounds": 1}, checkpoint=Path(__file__).parents[2] / "fixtures" / "checkpoint"
    )
    assert_allclose(table["theory"], st.deterministic_risk(*st.make_case(n_rounds=1)).total)


def test_a_released_checkpoint_gains_the_points_that_it_would_have(tmp_path):
    released = next((Path(__file__).parents[2] / "fixtures" / "checkpoint").iterdir())
    table = st.sweep({"n_rounds": 1}, checkpoint=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [released.name]
    assert_allclose(
        table["simulated"], json.loads(released.read_text())["simulated"], rtol=1e-9
    )  # BLAS may round


def without_checksum(text):
    return json.dumps(
        {name: values for name, values in json.loads(text).items() if name != "checksum"}
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text.replace("1.0759", "1.0758"),
        lambda text: text.replace("checksum", "checksun").replace("1.0759", "1.0758"),
        lambda text: text[:-9],
        lambda text: "[]",
        lambda text: "{}",
        lambda text: without_checksum(text).replace("[0, 1]", "[0]"),
        lambda text: without_checksum(text).replace('"spiked"', "null"),
    ],
)
def test_a_damaged_point_is_run_again(damage, tmp_path):
    expected = st.sweep({"n_rounds": 1}, checkpoint=tmp_path)
    (path,) = tmp_path.iterdir()
    whole = path.read_text()
    assert damage(whole) != whole
    path.write_text(damage(whole))
    assert_frame_equal(st.sweep({"n_rounds": 1}, checkpoint=tmp_path), expected, check_exact=True)
    assert path.read_text() == whole


def test_a_point_under_the_name_of_another_is_run_again(tmp_path):
    expected = st.sweep({"spikes": [5, 9]}, checkpoint=tmp_path)
    first, second = tmp_path.iterdir()
    second.write_bytes(first.read_bytes())
    assert_frame_equal(
        st.sweep({"spikes": [5, 9]}, checkpoint=tmp_path), expected, check_exact=True
    )


def test_a_point_survives_another_sweep_removing_the_folder(tmp_path):
    mine = Checkpoint(tmp_path / "points")
    Checkpoint(tmp_path / "points").remove([])
    assert not mine.folder.exists()
    mine.save("key", {"round": [0]})
    assert mine.load("key") == {"round": [0]}


def test_a_point_that_kills_its_workers_fails_the_sweep():
    def build(home):
        if os.getpid() != home:
            os._exit(1)
        return st.make_case()

    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), parallel_config(backend="dask"):
        cluster.scheduler.allowed_failures = 1
        with pytest.raises(ChildProcessError, match=r"failed at home=.*kept dying"):
            st.sweep({"home": os.getpid()}, build=build)


def test_a_sweep_of_fits_names_points_by_what_they_share(tmp_path):
    def build(shared):
        rows = st.Rows(20)
        teacher = st.Fit(rows.labelled(), ridge=0.1)
        return st.Problem.spiked(40, [9], [1]), [
            teacher,
            st.Fit((rows if shared else st.Rows(20)).labelled(teacher)),
        ]

    table = st.sweep({"shared": [True, False]}, build=build, n_trials=5, checkpoint=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    assert_allclose(
        table["theory"],
        np.ravel([st.deterministic_risk(*build(each)).total for each in (True, False)]),
    )
    assert_frame_equal(
        st.sweep({"shared": [True, False]}, build=build, n_trials=5), table, check_exact=True
    )


def test_a_sweep_gives_the_median_where_there_is_no_mean():
    table = st.sweep({"n_samples": 20, "n_features": [10, 21, 40], "n_rounds": 0}, n_trials=50)
    assert table["median"].notna().tolist() == [False, True, False]
    assert "median" not in st.sweep({"n_rounds": 0})


def test_reproduce_writes_figures_numbers_and_checked_claims(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Two figures take nearly all the time. Their claims allow for the number of trials.
    monkeypatch.setattr(figures, "POWER_LAW_TRIALS", figures.POWER_LAW_TRIALS // 4)
    monkeypatch.setattr(figures, "CRITERIA_TRIALS", {"by ratio": 6, "by round": 8})
    assert all(st.reproduce("figures").values())
    for name in [*(f"figure{number}" for number in range(1, 6)), "theorem3_6"]:
        assert both_panels_show_data(f"figures/{name}.png")
        assert b"/FontFile2" in Path(f"figures/{name}.pdf").read_bytes()  # TrueType text
        assert set(pd.read_csv(f"figures/{name}.csv")["panel"]) == {"a", "b"}
    report = Path("figures/report.md").read_text("utf-8")
    assert (report.count("Our own choices"), report.count("| holds |")) == (6, 23)

    steep = pd.read_csv("figures/figure5.csv")
    steep["standard_error"] /= 2  # as with all the trials
    for factor in (0.87, 1.15):  # every single point would show an error of this size
        ((_, evidence, _),) = claims.agreement(steep.assign(simulated=factor * steep["theory"]))
        assert evidence.startswith("0 of")

    table = pd.read_csv("figures/figure1.csv")
    falsified = table.assign(simulated=table["round"] + 20.0)
    assert not any(
        holds for *_, holds in [*claims.u_shape(falsified), *claims.agreement(falsified)]
    )


def test_the_multiprocessing_back_end_gives_the_serial_result():
    grid = {"spike": range(2, 13)}

    def build(spike):  # Plain pickle cannot send a local function.
        return st.make_case(spikes=spike, n_rounds=1)

    with parallel_config(backend="multiprocessing"):
        table = st.sweep(grid, build=build, n_trials=5, n_jobs=2)
    assert_frame_equal(table, st.sweep(grid, build=build, n_trials=5, n_jobs=1), check_exact=True)


def test_hard_labels_bring_error_rates_for_every_point(tmp_path):
    settings = {"n_samples": 100, "n_rounds": 1}
    soft = st.sweep(settings, checkpoint=tmp_path)
    table = st.sweep(settings | {"hard_labels": [False, True]}, checkpoint=tmp_path)
    assert_frame_equal(table[soft.columns][:2], soft)
    expected = [
        st.deterministic_risk(*st.make_case(**settings, hard_labels=hard)).error_rate
        for hard in (False, True)
    ]
    assert_allclose(table["theory_error_rate"], np.ravel(expected))
    gaps = (table["simulated_error_rate"] - table["theory_error_rate"]).abs()
    assert (gaps < 4 * table["error_rate_standard_error"] + 0.01).all()  # 0.01 is 1/n.
    assert_frame_equal(st.sweep(settings, checkpoint=tmp_path), soft)
    assert "theory_error_rate" in st.sweep(settings, error_rates=True)
