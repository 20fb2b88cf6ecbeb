import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose

import selftrain as st
from selftrain.cli import app


@pytest.fixture
def table(cli):
    frame = st.example_table().iloc[:150, :42]
    frame.to_csv("lab.csv", index=False)
    cli("fit", "lab.csv", "--target", "Sugar", "--output", "model.json")
    return frame


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulate --ridge -1", "ridge must be"),
        ("simulate --spikes a", "--spikes must be"),
        ("simulate --exponent 2", "exponent applies only"),
        ("simulate --covariance power-law -p 100000000000000", "GiB of memory"),
        ("simulate --plot none/risk.png", "does not exist"),
        ("sweep colour=1 -o out.csv", "colour"),
        ("fit none.csv -t y", "not a file"),
        ("predict none.json none.csv -o out.csv", "none.json"),
    ],
)
def test_errors_are_one_line(arguments, message, cli):
    (line,) = cli(*arguments.split(), fails=True).err.splitlines()
    assert message in line
    assert not list(Path().iterdir())


def test_fit_and_predict_equal_the_estimator(cli, table):
    estimator = st.FewLabelRegressor().fit(table.iloc[:, 2:], table["sugar"])
    table.iloc[::-1, ::-1].assign(notes=[f"n{i}" for i in range(150)]).to_csv(
        "new.csv", sep=";", decimal=",", index=False
    )
    cli("predict", "model.json", "new.csv", "--output", "out.csv", "--coverage", 0.8)
    out = pd.read_csv("out.csv")[::-1]
    assert list(out.columns) == ["sample", "prediction", "lower", "upper", "flag"]
    assert list(out["sample"]) == list(table["sample"])
    assert_allclose(out["prediction"], estimator.predict(table.iloc[:, 2:]))
    assert_allclose(out[["lower", "upper"]], estimator.predict_interval(table.iloc[:, 2:], 0.8))
    assert_allclose(st.load_model("model.json").predict(table.iloc[:, ::-1]), out["prediction"])

    report = json.loads(
        cli("fit", "lab.csv", "-t", "sugar", "-o", "again.json", "--json", "--plot", "fit.png").out
    )
    assert Path("again.json").read_bytes() == Path("model.json").read_bytes()
    assert report["targets"][0]["mse"] == pytest.approx(estimator.error_.mse)
    assert (report["n_features"], report["set_aside"], report["targets"][0]["n_unlabelled"]) == (
        40,
        {"sample": "ID"},
        110,
    )
    assert imread("fit.png").std() > 0


def test_fit_by_the_papers_procedure(cli, table):
    estimator = st.SelfTrainingRegressorCV("igcv", random_state=0).fit(
        table.iloc[:, 2:], table["sugar"]
    )
    out = cli("fit", "lab.csv", "-t", "sugar", "--criterion", "igcv", "-o", "paper.json").out
    assert "iGCV  leave-one-out" in out
    assert f"Stop at round {estimator.n_rounds_}." in out
    assert_allclose(st.load_model("paper.json").coef[0], estimator.coef_)


def test_users_text_stays_text(cli, table):
    names = ["=1+1", "@x", "-5", "+A1", "007", *table["sample"][5:]]
    target = "[red]$\\bad{$\x1b[2J"
    table.assign(sample=names, **{target: table["900"].where(table.index % 3 == 0)}).to_csv(
        "odd.csv", index=False
    )
    out = cli(
        "fit", "odd.csv", "-t", "sugar", "-t", target, "-o", "odd.json", "--plot", "odd.png"
    ).out
    assert "[red]$\\bad{$\\x1b[2J: expect an error" in out
    cli("predict", "odd.json", "odd.csv", "-o", "out.csv")
    written = pd.read_csv("out.csv", dtype=str)
    assert list(written["sample"][:5]) == ["'=1+1", "'@x", "-5", "'+A1", "007"]
    assert list(written.columns[[1, 4]]) == ["prediction_sugar", f"prediction_{target}"]


def test_nothing_is_lost(cli, table):
    Path("link.csv").symlink_to("lab.csv")
    cli("predict", "model.json", "lab.csv", "-o", "out.csv")
    Path("locked.json").write_bytes(Path("model.json").read_bytes())
    Path("locked.json").chmod(0o444)
    pd.read_csv("out.csv").assign(checked=1).to_csv("edited.csv", index=False)
    Path("broken.csv").write_text(Path("lab.csv").read_text() + "Mean" + ",1" * 41)
    table.drop(columns=["904", "908"]).to_csv("short.csv")
    Path("photo.png").write_bytes(b"\x89PNG of a gel")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments, message in [
        ("fit lab.csv -t sugar -o link.csv", "also an input"),
        ("fit lab.csv -t sugar -o a.png --plot a.png", "another output"),
        ("predict model.json lab.csv -o model.json", "also an input"),
        ("predict model.json broken.csv -o out.csv", "row 152"),
        ("predict model.json short.csv -o out.csv", "'904', '908'"),
        ("fit lab.csv -t sugar -o short.csv", "not a selftrain model.*--force"),
        ("fit lab.csv -t sugar -o locked.json --force", "read-only"),
        ("predict model.json lab.csv -o short.csv", "not a table of predictions.*--force"),
        ("predict model.json lab.csv -o edited.csv", "not a table of predictions"),
        ("predict model.json lab.csv -o lab.csv --force", "also an input"),
        ("predict model.json lab.csv -o out.csv.gz", "not be a true .gz"),
        ("fit lab.csv -t sugar -o model.xlsx", "not be a true .xlsx"),
        ("fit lab.csv -t sugar --plot photo.png", "not a picture that selftrain drew.*--force"),
        ("example -o lab.csv", "exists already"),
    ]:
        assert re.search(message, cli(*arguments.split(), fails=True).err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_replacing_keeps_permissions(cli, table):
    Path("out.csv").write_text("anything")
    Path("out.csv").chmod(0o640)
    cli("predict", "model.json", "lab.csv", "-o", "out.csv", "--force")
    cli("predict", "model.json", "lab.csv", "-o", "out.csv")
    cli("fit", "lab.csv", "-t", "sugar", "-o", "model.json")
    assert (len(pd.read_csv("out.csv")), Path("out.csv").stat().st_mode & 0o777) == (150, 0o640)


@pytest.mark.parametrize("stream", ["-", "/dev/stdout"])
def test_outputs_can_go_to_standard_output(cli, table, stream):
    fitted = cli("fit", "lab.csv", "-t", "sugar", "-o", stream)
    assert fitted.out == Path("model.json").read_text()
    assert "Read 150 rows" in fitted.err
    out = cli("predict", "model.json", "lab.csv", "-o", stream).out
    assert (out[:7], len(out.splitlines())) == ("sample,", 151)
    assert sorted(os.listdir()) == ["lab.csv", "model.json"]


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGHUP", 129)])
@pytest.mark.parametrize(
    "then", ["", "with suppress(KeyboardInterrupt): "], ids=["in Python", "in a long product"]
)
def test_a_signal_to_end_leaves_no_partial_file(table, then, name, status):
    code = f"""
import signal, time, selftrain.cli.app, selftrain as st
from contextlib import suppress
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case the tests run under nohup
def predict(*_):
    {then}signal.raise_signal(signal.{name})
    time.sleep(20)
st.SavedModel.forecast = predict
selftrain.cli.app.main()
"""
    environment = os.environ | {"PYTHONPATH": str(Path(st.__file__).parents[1])}
    command = [sys.executable, "-c", code, "predict", "model.json", "lab.csv", "-o", "out.csv"]
    assert subprocess.run(command, env=environment).returncode == status
    assert sorted(os.listdir()) == ["lab.csv", "model.json"]


def test_accents_survive_excel_and_an_old_console(cli, table, monkeypatch):
    table.assign(sample="é" + table["sample"]).rename(columns={"sugar": "糖"}).to_csv(
        "lab.csv", index=False
    )
    cli("predict", "model.json", "lab.csv", "-o", "out.csv")
    assert (
        Path("out.csv")
        .read_bytes()
        .startswith("\ufeffsample,prediction,lower,upper,flag\r\néS001".encode())
    )
    console = io.TextIOWrapper(io.BytesIO(), "koi8_r")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", console)
        cli("fit", "lab.csv", "-t", "糖")
    assert re.search(
        rb"\\u7cd6: expect an error.*within \+/-", console.buffer.getvalue(), re.DOTALL
    )


def test_labels_and_unlabelled_rows_from_other_files_reach_the_model(cli, table):
    table[:90].drop(columns="sugar").to_csv("scans.csv", index=False)
    table[90:].drop(columns="sugar").to_csv("more.csv", index=False)
    table[["sample", "sugar"]].dropna()[::-1].to_csv("labels.csv", index=False)
    cli(
        "fit",
        "scans.csv",
        "-t",
        "sugar",
        "--labels",
        "labels.csv",
        "--unlabelled",
        "more.csv",
        "-o",
        "parts.json",
    )
    assert_allclose(
        st.load_model("parts.json").predict(table), st.load_model("model.json").predict(table)
    )


@pytest.mark.parametrize(
    ("option", "argument"), [("--groups", "groups"), ("--weights", "sample_weight")]
)
def test_groups_and_weights_reach_the_model(cli, table, option, argument):
    values = 1 + np.arange(150) // 4
    table.assign(extra=values).to_csv("extra.csv", index=False)
    report = json.loads(cli("fit", "extra.csv", "-t", "sugar", option, "extra", "--json").out)
    X, y = table.iloc[:, 2:], table["sugar"]
    expected, plain = (
        st.FewLabelRegressor().fit(X, y, **given).error_.mse for given in ({argument: values}, {})
    )
    assert report["targets"][0]["mse"] == pytest.approx(expected)
    assert expected != pytest.approx(plain)


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("options", [["--groups", "day"], ["--drop", "day"]])
def test_no_sample_is_on_both_sides_of_a_held_out_fit(cli, has_ids, options, rng):
    X = rng.normal(size=(20, 50)).repeat(3, axis=0) + 0.02 * rng.normal(size=(60, 50))
    frame = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(y=rng.normal(size=20).repeat(3), day=np.arange(60) % 3)
    )
    frame.set_axis([f"S{row // 3 if has_ids else row}" for row in frame.index]).to_csv("scans.csv")
    cli("fit", "scans.csv", "-t", "y", *options, "-o", "model.json")
    (error,) = st.load_model("model.json").errors
    assert error.n_groups == 20
    assert (
        error.mse > 0.5 * frame["y"].var()
    )  # the labels are noise; a fit that saw a sample's twin claims about 0


@pytest.mark.parametrize("huge", [5e34, 5e160])
@pytest.mark.parametrize("row", [3, 100], ids=["labelled", "unlabelled"])
def test_a_huge_value_harms_no_prediction(cli, table, huge, row):
    table.loc[row, "900"] = huge
    table.to_csv("huge.csv", index=False)
    cli("fit", "huge.csv", "-t", "sugar", "-o", "model.json")
    cli("predict", "model.json", "huge.csv", "-o", "out.csv")
    out = pd.read_csv("out.csv")
    assert out["prediction"].between(0, 24).all()  # sugar is 12, with a standard deviation of 2.5
    assert out["flag"][row] == "unfamiliar"


def test_reading_options_reach_both_commands(cli, table):
    table.fillna(-999).set_index("sample").T.to_csv("turned.csv")
    for command in ("fit turned.csv -t sugar", "predict model.json turned.csv -o out.csv"):
        assert "--transpose" in cli(*command.split(), fails=True).err
    cli("fit", "turned.csv", "-t", "sugar", "--transpose", "--missing", "-999", "-o", "turned.json")
    assert_allclose(
        st.load_model("turned.json").predict(table), st.load_model("model.json").predict(table)
    )
    cli("predict", "model.json", "turned.csv", "--transpose", "-o", "out.csv")
    assert_allclose(
        pd.read_csv("out.csv")["prediction"], st.load_model("model.json").predict(table)
    )


def test_standard_output_gets_no_control_code_from_an_id(cli, table):
    table.assign(sample="\x1b]0;title\x07\x9b" + table["sample"]).to_csv("odd.csv", index=False)
    out = cli("predict", "model.json", "odd.csv", "-o", "-").out
    assert out.splitlines()[1].startswith(r"\x1b]0;title\x07\x9bS001,")


def test_a_pattern_is_not_expanded_to_file_names_on_windows(monkeypatch):
    calls = []
    monkeypatch.setattr(app, "app", lambda **options: calls.append(options))
    app.main()
    assert calls == [{"windows_expand_args": False}]


def test_a_missing_option_is_named(cli):
    assert "Missing option" in cli("predict", "model.json", "lab.csv", fails=True).err


def test_labels_in_the_table_and_in_a_file_are_both_used_unless_they_disagree(cli):
    table = st.example_table()
    table[30:40][["sample", "sugar"]].to_csv("lab.csv", index=False)
    fit = "fit", "scans.csv", "--labels", "lab.csv", "-t", "sugar", "--json"
    earlier, guesses = table["sugar"].mask(table.index >= 32), 7.0
    for own, n_labelled, note in [(earlier, 40, "were used"), (guesses, 10, "were not used")]:
        table.assign(sugar=own).to_csv("scans.csv", index=False)
        report = json.loads(cli(*fit).out)
        assert report["targets"][0]["n_labelled"] == n_labelled
        assert note in " ".join(report["notes"])
    assert "takes one file" in cli(*fit, "--labels", "lab.csv", fails=True).err
    two = "fit", "lab.csv", "-t", "sugar,sample"
    assert "--target sugar --target sample" in cli(*two, fails=True).err
