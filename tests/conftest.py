import sys
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from report_tables import save_scans

from selftrain.cli.app import main

matplotlib.use("agg")


@pytest.fixture
def rng():
    return np.random.default_rng(20260214)


@pytest.fixture
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def old(scratch_folder, rng):
    """A table of spectra, which is also saved as old.csv."""
    return save_scans(rng)


@pytest.fixture
def cli(scratch_folder, monkeypatch, capsys):
    """Run the command in a scratch folder. Unless it is expected to fail, it must succeed."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["selftrain", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        out, err = capsys.readouterr()
        assert bool(exit_.value.code) == fails, out + err
        return SimpleNamespace(out=out, err=err)

    return run
