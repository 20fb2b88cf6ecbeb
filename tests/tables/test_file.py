"""Random tables in every format, damage, and limits."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as some
from table_files import (
    assert_same,
    read,
    saved,
    spectra,
)

from selftrain import checks
from selftrain.tables.formats import arrays, open_grid
from selftrain.tables.source import Source

pytestmark = pytest.mark.usefixtures("scratch_folder")

seeded = settings(
    max_examples=120,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@some.composite
def frames(draw):
    rng = np.random.default_rng(draw(some.integers(0, 999)))
    n_rows, n_features = draw(some.integers(6, 40)), draw(some.sampled_from([1, 2, 5, 120]))
    scale, digits = draw(some.sampled_from([(1, 4), (1, 2), (5000, 1), (1e-6, 12), (3, 0)]))
    name = draw(some.sampled_from(["{}", "m{}", "größe {}"]))
    columns = [name.format(400 + step) for step in range(n_features)]
    frame = pd.DataFrame(
        (scale * rng.normal(size=(n_rows, n_features))).round(digits), columns=columns
    )
    frame.insert(draw(some.sampled_from([0, n_features])), "y", rng.normal(10, 2, n_rows).round(2))
    frame.loc[n_rows - draw(some.integers(0, 3)) :, "y"] = np.nan
    frame.insert(
        0,
        "sample",
        [draw(some.sampled_from(["S", "é ", "a,b;", '5" '])) + str(row) for row in range(n_rows)],
    )
    return frame


def save_typed(frame, path):
    if path.suffix == ".npz":
        np.savez_compressed(path, **{key: column.tolist() for key, column in frame.items()})
    else:
        {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}.get(path.suffix, frame.to_csv)(
            path, index=False
        )


@seeded
@given(frames(), some.data())
def test_random_tables_in_random_forms(frame, form):
    def pick(*choices):
        return form.draw(some.sampled_from(choices))

    separator, transpose = pick(",", ";", "\t", "|", " "), pick(False, False, True)
    decimal = "." if separator == "," else pick(".", ",")
    cells = frame.set_index("sample").T.reset_index(names="sample") if transpose else frame
    gap = "NA" if separator == " " else pick("", "NA", "n/a")
    text = cells.to_csv(
        index=False,
        sep=separator,
        decimal=decimal,
        na_rep=gap,
        quoting=pick(0, 0, 1),
        lineterminator="\n",
    )
    text = pick("", "Run\n\n", "# by hand\n") + text + pick("", "\n\n", separator * 3)
    content = text.replace("\n", pick("\n", "\r\n", "\r")).encode(
        pick("utf-8", "utf-8-sig", "utf-16", "cp1252")
    )
    data = read(saved(content, transpose=transpose))
    assert_same(data, frame)
    assert data.row_names == frame["sample"].tolist()


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
@pytest.mark.parametrize("name", ["Plot {}", "north field, 2026-05-01 10:00 scan {}"])
def test_spaces_in_the_ids_of_a_wide_table_are_not_its_separator(name, separator, decimal, rng):
    frame = pd.DataFrame(10 ** rng.uniform(-2, 3, (12, 300))).round(5).add_prefix("peak area ")
    frame = pd.concat(
        [
            pd.DataFrame({"sample": map(name.format, range(12)), "y": rng.random(12).round(2)}),
            frame,
        ],
        axis=1,
    )
    assert_same(read(saved(frame.to_csv(index=False, sep=separator, decimal=decimal))), frame)


@pytest.mark.parametrize("n_features", [0, 2, 200])
@pytest.mark.parametrize(
    "name", ["Soil sample {} top", "1,2-dichloro-{}-methyl benzene", 'core {} 6" deep', "a|b|{}"]
)
@pytest.mark.parametrize(
    ("separator", "decimal"), [(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", ",")]
)
def test_marks_within_cells_are_not_the_separator(separator, decimal, name, n_features, rng):
    frame = pd.DataFrame(rng.random((12, n_features + 1)).round(2)).add_prefix("x")
    frame.insert(0, "sample", list(map(name.format, range(12))))
    text = frame.to_csv(index=False, sep=separator, decimal=decimal)
    if separator != " ":  # instruments seldom quote an inch mark
        text = text.replace('"core', "core").replace('"" deep"', '" deep')
    rows = [row.cells for row in open_grid(saved(text)).head]
    assert [cells[0] for cells in rows] == ["sample", *frame["sample"]]
    assert set(map(len, rows)) == {n_features + 2}


@settings(seeded, max_examples=30)
@given(frames(), some.sampled_from(["a.npz", "a.parquet", "a.xlsx", "a.csv.gz", "a.zip"]))
def test_random_tables_in_typed_and_compressed_files(frame, name):
    save_typed(frame, Path(name))
    data = read(Source(Path(name)))
    assert_same(data, frame)
    assert data.row_names == frame["sample"].tolist()


@seeded
@given(frames(), some.data())
def test_a_damaged_table_is_read_rightly_or_refused(frame, damage):
    frame = frame.assign(sample=[f"S{row}" for row in frame.index])
    lines = [line.split(",") for line in frame.to_csv(index=False, na_rep="NA").splitlines()]
    row, column = (
        damage.draw(some.integers(1, len(frame))),
        damage.draw(some.integers(0, frame.shape[1] - 1)),
    )
    cell = lines[row][column]
    lines[row][column : column + 1] = damage.draw(
        some.sampled_from([[], [cell, cell], [f'"{cell}'], [f" {cell} "]])
    )
    try:
        data = read(saved("\n".join(map(",".join, lines))))
    except ValueError as refusal:
        assert f"table.csv, row {row + 1}" in str(refusal)  # noqa: PT017
    else:
        assert_same(data, frame)


@pytest.mark.parametrize(
    "name", ["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip", "a.npz", "a.parquet", "a.xlsx"]
)
def test_archives_are_read_whole_or_refused(name):
    frame, path = spectra(), Path(name)
    save_typed(frame, path)
    assert_same(read(Source(path)), frame)
    content = path.read_bytes()
    middle = len(content) // 2
    for damaged in (
        content[:middle],
        content[: middle - 200] + bytes(400) + content[middle + 200 :],
    ):
        with pytest.raises(ValueError, match=name):
            read(saved(damaged, name))


def test_small_array_files_that_unpack_to_too_much_are_refused(monkeypatch):
    with zipfile.ZipFile("a.npz", "w") as archive, archive.open("y.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
        )
    with pytest.raises(ValueError, match="damaged"):
        read(Source(Path("a.npz")))
    np.savez_compressed("a.npz", X=np.zeros((3000, 1000), np.int8), y=np.zeros(3000))
    monkeypatch.setattr(checks, "free_memory", lambda: 2**24)
    with pytest.raises(ValueError, match=r"Holding a\.npz needs"):
        read(Source(Path("a.npz")))
    monkeypatch.setattr(arrays, "MAX_ARCHIVE_BYTES", 10**6)
    with pytest.raises(ValueError, match="unpacks to over the limit"):
        read(Source(Path("a.npz")))


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        (
            "0::/job/step",
            "job",
            {"memory.max": 1000, "memory.current": 700, "memory.stat": "inactive_file 200"},
        ),
        (
            "4:memory:/unseen",
            "memory",
            {"memory.limit_in_bytes": 1000, "memory.usage_in_bytes": 500, "memory.stat": ""},
        ),
    ],
)
def test_free_memory_respects_a_container(membership, folder, files, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{folder}/{name}": content for name, content in files.items()}
    for name, content in (
        files | {"proc/self/cgroup": membership, "sys/fs/cgroup/job/step/memory.max": "max"}
    ).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(str(content))
    monkeypatch.setattr(checks._free_in_control_groups, "__defaults__", (tmp_path,))
    assert checks.free_memory() == 500
