import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pictures import both_panels_show_data

import selftrain as st


def test_simulate_defaults_to_the_headline_case(cli):
    out = cli("simulate", "--plot", "risk.png", "-o", "risk.csv").out
    assert "p = 1,000, n = 500; 200 trials by the spiked sampler" in out
    assert "Best round: 2 by theory" in out
    assert_allclose(pd.read_csv("risk.csv")["theory"], st.deterministic_risk(*st.make_case()).total)
    assert both_panels_show_data("risk.png")


def test_simulate_takes_other_settings(cli):
    np.save("variances.npy", 1 / np.arange(1, 401))
    for covariance in (["power-law", "-p", 400], ["variances.npy"]):
        arguments = ["-n", 200, "--ridge", 0.05, "--rounds", 2, "--trials", 0, "--json"]
        result = json.loads(cli("simulate", "--covariance", *covariance, *arguments).out)
        assert_allclose(result["theory"], [0.2021, 0.3808, 0.6128], atol=5.1e-5)
    cli("simulate", "--aspect-ratio", 1, "--rounds", 0, "-o", "risk.json")
    assert json.loads(Path("risk.json").read_text())["theory"] == [None]


@pytest.mark.parametrize(
    ("case", "run"),
    [
        (
            {"spikes": 9, "signal": 2, "bulk_signal": 0.5, "noise_std": 0.3, "aspect_ratio": 3},
            {"method": "triangular"},
        ),
        ({"covariance": "ar1", "correlation": 0.8}, {"rows": "student-t", "degrees_of_freedom": 7}),
        ({"covariance": "power-law", "exponent": 2, "n_features": 15}, {"rows": "rademacher"}),
    ],
)
def test_every_option_of_simulate_reaches_the_simulation(case, run, cli):
    options = [
        part
        for name, value in (case | run).items()
        for part in (f"--{name.replace('_', '-')}", value)
    ]
    result = json.loads(
        cli("simulate", "-n", 10, "--rounds", 1, "--trials", 5, "--seed", 3, *options, "--json").out
    )
    expected = st.simulate_risk(*st.make_case(n_samples=10, n_rounds=1, **case), 5, 3, **run)
    assert result["simulated"] == expected.mean.tolist()


@pytest.mark.parametrize("command", [["simulate"], ["sweep", "rounds=1", "-o", "out.csv"]])
def test_the_number_of_jobs_is_checked(command, cli):
    assert "n_jobs" in cli(*command, "--jobs", 0, fails=True).err


@pytest.mark.parametrize("second_holds", [True, False])
def test_reproduce_fails_if_a_claim_does(second_holds, cli, monkeypatch):
    calls = []
    monkeypatch.setattr(
        st,
        "reproduce",
        lambda *given, **options: calls.append(given) or {"first": True, "second": second_holds},
    )
    out = cli("reproduce", "-o", "out", "--seed", 4, fails=not second_holds).out
    assert f"{1 + second_holds} of 2 claims hold" in out
    assert calls == [(Path("out"), 4)]


def test_sweep_writes_the_python_result(cli):
    cli(
        "sweep",
        "aspect-ratio=0.5:2:4",
        "spikes=25/5",
        "rounds=1",
        "-o",
        "out.csv",
        "--trials",
        9,
        "--seed",
        4,
    )
    expected = st.sweep(
        {"aspect_ratio": [0.5, 1, 1.5, 2], "spikes": [[25, 5]], "n_rounds": 1}, n_trials=9, rng=4
    )
    assert_allclose(pd.read_csv("out.csv")["simulated"], expected["simulated"])
    assert [path.name for path in Path().iterdir()] == ["out.csv"]


def test_a_dash_prints_only_the_table(cli):
    expected = st.deterministic_risk(*st.make_case(n_rounds=2)).total
    for command in (["simulate", "--rounds", 2], ["sweep", "rounds=2"]):
        assert_allclose(pd.read_csv(io.StringIO(cli(*command, "-o", "-").out))["theory"], expected)
    assert_allclose(
        json.loads(cli("simulate", "--rounds", 2, "--json", "-o", "-").out)["theory"], expected
    )
    assert not list(Path().iterdir())


def test_simulate_runs_a_chain_whose_lists_imply_the_rounds(cli):
    arguments = [
        "-n",
        "100,50,50",
        "--real-weight",
        "1.5,-0.2",
        "--label-noise-std",
        "0,1",
        "--ridge",
        0.1,
    ]
    result = json.loads(
        cli("simulate", *arguments, "--chain", "accumulating", "--json", "--plot", "risk.pdf").out
    )
    fits = st.make_chain(st.Schedule(2, [100, 50, 50], 0.1, [0, 1], [1.5, -0.2]), "accumulating")
    assert_allclose(
        result["theory"], st.deterministic_risk(st.Problem.spiked(200, [25], [1]), fits).total
    )
    assert_allclose(
        result["simulated"], result["theory"], rtol=0.08
    )  # 4 standard errors and finite size
    assert Path("risk.pdf").read_bytes().startswith(b"%PDF")


def test_simulate_gives_the_median_where_there_is_no_mean(cli):
    out = cli("simulate", "-n", 100, "-p", 101, "--rounds", 1, "-o", "risk.csv").out
    assert "no mean" in out
    assert "Best round" not in out
    table = pd.read_csv("risk.csv")
    assert table[["simulated", "standard_error"]].isna().all(axis=None)
    assert_allclose(
        table["median"],
        st.simulate_risk(*st.make_case(n_samples=100, n_features=101, n_rounds=1), 200, 0).median,
    )


@pytest.mark.parametrize("size", ["1e19", "1e99", "1e300", "inf", "1" + "0" * 400])
@pytest.mark.parametrize("option", ["-n", "-p"])
@pytest.mark.parametrize(
    "others", [[], ["--ridge", 1], ["--chain", "keep-real"], ["--method", "direct"]]
)
def test_absurd_sizes_get_a_result_or_a_message(size, option, others, cli):
    runs = others in ([], ["--ridge", 1]) and size in ("1e19", "1e99")
    result = cli("simulate", option, size, "--rounds", 1, *others, fails=not runs)
    assert (
        "Best round" in result.out
        if runs
        else re.search("GiB of memory|must be a whole number", result.err)
    )


def test_sweep_takes_log_ranges_files_and_chains(cli):
    np.save("steep.npy", 1 / np.arange(1, 41))
    settings = ["ridge=1e-3:0.1:3:log", "covariance=steep.npy", "chain=fresh,same-rows", "n=20/20"]
    cli("sweep", *settings, "-o", "out.csv", "--trials", 0)
    table = pd.read_csv("out.csv")
    assert set(table["covariance"]) == {"steep.npy"}
    grid = {"ridge": [0.001, 0.01, 0.1], "chain": ["fresh", "same-rows"], "covariance": "power-law"}
    assert_allclose(
        table["theory"], st.sweep({**grid, "n_samples": 20, "n_rounds": 1}, n_trials=0)["theory"]
    )
    assert "positive" in cli("sweep", "ridge=0:1:3:log", "-o", "out.csv", fails=True).err


def test_a_sweep_removes_only_its_own_points(cli):
    folder = Path("out.csv.unfinished")
    st.sweep({"spikes": 7}, checkpoint=folder)
    (folder / "notes.txt").write_text("mine")
    others = set(folder.iterdir())
    cli("sweep", "spikes=5,9", "-o", "out.csv")
    assert set(folder.iterdir()) == others


def test_hard_labels_add_error_rates_to_the_table_and_the_numbers(cli):
    out = cli("simulate", "--hard-labels", "yes,no,no", "-o", "risk.csv", "--plot", "risk.svg").out
    case = st.make_case(hard_labels=[True, False, False])
    table, expected = pd.read_csv("risk.csv"), st.deterministic_risk(*case).error_rate
    assert_allclose(table["theory_error_rate"], expected)
    assert_allclose(
        table["simulated_error_rate"], st.simulate_risk(*case, 200, 0).error_rates.mean(axis=0)
    )
    assert f"Least error rate: {expected.min():.4g} in round {expected.argmin()}" in out
    assert ">error rate<" in Path("risk.svg").read_text("utf-8")
    assert "Error rate" in cli("simulate", "--error-rates").out
    assert "Error rate" not in cli("simulate").out
    assert "yes or no" in cli("simulate", "--hard-labels", "maybe", fails=True).err


def test_a_sweep_draws_its_picture_and_refuses_an_unreadable_one_before_any_work(cli):
    cli("sweep", "hard_labels=yes,yes/no/no", "rounds=2", "-o", "out.csv", "--plot", "out.svg")
    assert pd.read_csv("out.csv")["simulated_error_rate"].notna().sum() == 6
    assert ">error rate<" in Path("out.svg").read_text("utf-8")
    for settings, message in [
        (["ridge=0:1:20", "n=10:30:13"], "13 panels"),
        (["ridge=0,1", "--plot-against", "n"], "x-axis must be one of 'round', 'ridge'"),
    ]:
        assert (
            message in cli("sweep", *settings, "-o", "new.csv", "--plot", "a.png", fails=True).err
        )
    assert sorted(path.name for path in Path().iterdir()) == ["out.csv", "out.svg"]


def test_reproduce_draws_only_what_is_picked(cli, monkeypatch):
    drawn = []
    monkeypatch.setattr("selftrain.reproduction.save_figure", lambda *given: drawn.append(given))
    result = cli("reproduce", "-o", "out", "--figures", 1, "--no-titles", "--no-footnotes")
    assert result.err == "figure1: 4 of 4 claims hold.\n"
    assert [path.name for _, path in drawn] == ["figure1.png", "figure1.pdf"]
    figure = drawn[0][0]
    assert not figure.texts
    assert [ax.get_title("left") for ax in figure.axes] == ["(a)", "(b)"]
    assert "'theorem3_6'" in cli("reproduce", "-o", "other", "--figures", "1,9", fails=True).err
    assert not Path("other").exists()
