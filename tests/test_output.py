"""Replacing files safely."""

import stat
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from selftrain.output import atomic_path, check_outputs, check_picture
from selftrain.plots.canvas import save_figure

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_what_replaces_a_private_file_is_private_while_it_is_written():
    Path("out.csv").touch(0o600)
    with atomic_path("out.csv") as temporary:
        temporary.write_text("secret")
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600


def test_a_link_stays_a_link_and_its_file_is_replaced():
    Path("real.csv").write_text("old")
    Path("link.csv").symlink_to("real.csv")
    with atomic_path("link.csv") as temporary:
        temporary.write_text("new")
    assert (Path("link.csv").is_symlink(), Path("real.csv").read_text()) == (True, "new")


def test_the_files_beside_a_bed_are_inputs_too():
    with pytest.raises(ValueError, match="also an input"):
        check_outputs([Path("herd.fam")], [Path("herd.bed")])


def test_a_new_private_file_is_for_its_owner_alone():
    with atomic_path("model.json", private=True) as temporary:
        temporary.write_text("labels")
    assert stat.S_IMODE(Path("model.json").stat().st_mode) == 0o600


@pytest.mark.parametrize("kind", ["png", "pdf", "svg", "eps", "jpg", "tif"])
def test_only_our_own_picture_is_replaced_without_force(kind):
    path, figure = Path(f"fit.{kind}"), Figure(figsize=(0.2, 0.2))
    save_figure(figure, path)
    check_picture(path)
    figure.savefig(path)
    check_picture(path, force=True)
    with pytest.raises(ValueError, match="--force"):
        check_picture(path)
