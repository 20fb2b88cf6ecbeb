"""The four genotype formats, and markers whose alleles differ from those that were fitted."""

import gzip
import json
import struct
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from table_files import read, saved

import selftrain as st
from selftrain.tables import source
from selftrain.tables.formats import grid, sites
from selftrain.tables.formats.isolated import run_isolated
from selftrain.tables.new_rows import read_labelled_rows
from selftrain.tables.source import Source

pytestmark = pytest.mark.usefixtures("scratch_folder")
FORMATS = ["raw", "bed", "vcf", "vcf.gz", "hmp.txt"]
SAMPLES = [f"cow{row}" for row in range(40)]
PAIRS = ["AG", "CT", "AC", "GT", "TA", "GA"] * 2  # the counted allele, and the other
VCF_HEAD = '##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'


class Panel(NamedTuple):
    """`counts` has a column for each marker, and `alleles` its counted and its other allele."""

    counts: pd.DataFrame
    alleles: dict[str, str]

    def swapped(self, names):
        counts = self.counts.assign(**{name: 2 - self.counts[name] for name in names})
        return Panel(counts, self.alleles | {name: self.alleles[name][::-1] for name in names})

    def flipped(self, names):
        other_strand = str.maketrans("ACGT", "TGCA")
        return Panel(
            self.counts,
            self.alleles | {name: self.alleles[name].translate(other_strand) for name in names},
        )

    def with_gaps(self, *names):
        return Panel(self.counts.assign(**dict.fromkeys(names, np.nan)), self.alleles)

    def save(self, kind, stem="new", sex=(0,) * 40):
        """Written from each format's specification, so that no library checks itself."""
        path, markers = (
            Path(f"{stem}.{kind}"),
            [(name, *self.alleles[name]) for name in self.counts],
        )
        calls = self.counts.fillna(3).astype(int)
        people = [
            ["herd", sample, 0, 0, code, -9] for sample, code in zip(SAMPLES, sex, strict=True)
        ]
        if kind == "raw":
            header = [
                "FID",
                "IID",
                "PAT",
                "MAT",
                "SEX",
                "PHENOTYPE",
                *(f"{name}_{one}" for name, one, _ in markers),
            ]
            rows = [
                [*each, *np.take([0, 1, 2, "NA"], row)]
                for each, row in zip(people, calls.to_numpy(), strict=True)
            ]
            path.write_text(lines([header, *rows], " "))
        elif kind == "bed":
            bits = np.take([0b11, 0b10, 0b00, 0b01], calls.T).reshape(len(markers), -1, 4)
            path.write_bytes(
                b"\x6c\x1b\x01" + (bits << [0, 2, 4, 6]).sum(axis=2).astype(np.uint8).tobytes()
            )
            path.with_suffix(".fam").write_text(lines(people, " "))
            path.with_suffix(".bim").write_text(
                lines([1, name, 0, 7, one, two] for name, one, two in markers)
            )
        elif kind == "hmp.txt":
            rows = [
                [
                    name,
                    f"{two}/{one}",
                    1,
                    7,
                    "+",
                    *["NA"] * 6,
                    *np.take([two * 2, one + two, one * 2, "NN"], calls[name]),
                ]
                for name, one, two in markers
            ]
            header = (
                "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode"
            )
            path.write_text(lines([[*header.split(), *SAMPLES], *rows]))
        else:
            rows = [
                [name, two, one, *np.take(["0/0", "1|0", "1/1", "./."], calls[name])]
                for name, one, two in markers
            ]
            content = vcf(rows, SAMPLES).encode()
            path.write_bytes(gzip.compress(content) if kind.endswith("gz") else content)
        return path


def lines(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def vcf(rows, samples):
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples]
    return VCF_HEAD + lines(
        [header, *([1, at, *row[:3], *"...", "GT", *row[3:]] for at, row in enumerate(rows, 1))]
    )


def make_panel():
    rng = np.random.default_rng(3)
    counts = pd.DataFrame(
        rng.binomial(2, rng.uniform(0.2, 0.8, 12), (40, 12)), dtype=float
    ).add_prefix("rs")
    counts["rs11"] = rng.permutation([0.0, 1, 1, 2] * 10)  # neither allele is the rarer
    y = counts @ rng.normal(size=12) + 0.3 * rng.normal(size=40)
    counts.iloc[[2, 5, 35], [0, 3]] = np.nan
    return Panel(counts, dict(zip(counts, PAIRS, strict=True))), pd.DataFrame(
        {"cow": SAMPLES, "y": y}
    )[:32]


PANEL, LABELS = make_panel()


def fit(cli, path, *options):
    report = cli(
        "fit",
        path,
        "--labels",
        saved(LABELS, "y.csv").path,
        "-t",
        "y",
        "-o",
        "m.json",
        "--json",
        *options,
    )
    return json.loads(report.out)


def predict(cli, path):
    notes = cli("predict", "m.json", path, "-o", "out.csv").err
    return pd.read_csv("out.csv")[["prediction", "lower", "upper"]], notes


def read_calls(content, name):
    return read(saved(content, name), labels=saved("sample,y\na,1\nb,2\nc,3\nd,4\n", "y.csv"))


@pytest.fixture(scope="module")
def expected():
    """From the estimator itself, on counts of the rarer allele."""
    counts = PANEL.counts
    commoner = [name for name in counts if counts[name].mean() > 1]
    X = PANEL.swapped(
        commoner + ["rs11"] * bool(counts["rs11"][counts["rs11"] != 1].iloc[0])
    ).counts
    model = st.FewLabelRegressor().fit(X, LABELS["y"].reindex(X.index))
    return np.column_stack([model.predict(X), model.predict_interval(X)])


@pytest.mark.parametrize("kind", FORMATS)
def test_the_same_genotypes_give_the_same_predictions_in_every_format(cli, kind, expected):
    rng = np.random.default_rng(FORMATS.index(kind))
    report = fit(cli, PANEL.swapped(PANEL.counts.columns[rng.random(12) < 0.5]).save(kind, "old"))
    assert (report["n_features"], report["n_gaps"]) == (12, 6)
    for other in FORMATS:
        counts, alleles = PANEL.swapped(PANEL.counts.columns[rng.random(12) < 0.5])
        shuffled = Panel(
            counts[rng.permutation(counts.columns)].assign(extra=1.0), alleles | {"extra": "AC"}
        )
        assert_allclose(
            predict(cli, shuffled.save(other))[0], expected, rtol=1e-6
        )  # rounding, through the stack


@pytest.mark.parametrize(("old", "new"), [("bed", "vcf"), ("raw", "hmp.txt"), ("vcf", "raw")])
def test_the_other_strand_is_matched_but_rules_out_markers_that_read_alike_on_both(cli, old, new):
    fit(cli, PANEL.save(old, "old"))
    results, notes = predict(cli, PANEL.flipped(["rs0", "rs1", "rs4"]).swapped(["rs1"]).save(new))
    assert_allclose(results, predict(cli, PANEL.with_gaps("rs4", "rs10").save("bed"))[0])
    assert "other strand, which rules out all A/T and C/G markers: 'rs0', 'rs1'." in notes
    assert "which is counted: 'rs4', 'rs10'." in notes


def test_one_named_allele_cannot_show_the_strand(cli):
    fit(cli, PANEL.save("raw", "old"))
    refusal = cli(
        "predict", "m.json", PANEL.flipped(["rs0"]).save("raw"), "-o", "out.csv", fails=True
    ).err
    assert "counts T in place of A at 'rs0'" in refusal


def test_absent_markers_and_those_with_other_alleles_are_gaps_up_to_half(cli):
    fit(cli, PANEL.save("vcf", "old"))
    results, notes = predict(
        cli, Panel(PANEL.counts.drop(columns="rs1"), PANEL.alleles | {"rs0": "AC"}).save("bed")
    )
    assert_allclose(results, predict(cli, PANEL.with_gaps("rs0", "rs1").save("bed"))[0])
    assert "lacks 2 feature(s), which became gaps" in notes
    few = Panel(PANEL.counts.iloc[:, :5], PANEL.alleles).save("bed")
    assert (
        "lacks 7 of the features" in cli("predict", "m.json", few, "-o", "out.csv", fails=True).err
    )


@pytest.mark.parametrize(("kind", "unseen"), [("vcf", "."), ("bed", "0"), ("hmp.txt", "N")])
@pytest.mark.parametrize("old", ["vcf", "raw"])
def test_a_marker_with_one_allele_in_the_new_file_keeps_its_meaning(cli, old, kind, unseen):
    fit(cli, PANEL.save(old, "old"))
    fixed = Panel(PANEL.counts.assign(rs0=2.0, rs1=0.0), PANEL.alleles)  # all AA, and all TT
    bare = Panel(
        PANEL.counts.assign(rs0=0.0, rs1=0.0),
        PANEL.alleles | {"rs0": f"{unseen}A", "rs1": f"{unseen}T"},
    )
    assert_allclose(predict(cli, bare.save(kind))[0], predict(cli, fixed.save("vcf"))[0])


def test_unlabelled_and_newly_labelled_files_are_recoded_too(cli):
    swapped = PANEL.swapped(["rs0", "rs1"]).save("vcf")
    data = read(
        Source(PANEL.save("raw", "old")), labels=saved(LABELS, "y.csv"), unlabelled=Source(swapped)
    )
    assert_array_equal(data.X[40:], data.X[:40])
    fit(cli, "old.raw")
    rows = read_labelled_rows(st.load_model("m.json"), Source(swapped), Source(Path("y.csv")))
    assert_allclose(rows.forecast.predictions[:, 0], predict(cli, "old.raw")[0]["prediction"][:32])


def test_vcf_calls_and_skipped_markers():
    rows = [
        ["plain", "A", "G", "0/0", "0|1", "./1", "0/0"],
        [".", "AT", "A", "0", "1", ".", "0/0/0/1"],
        ["three", "A", "G,T", "0/0", "0/2", "1/1", "0/0"],
        *[["twice", "A", alt, "0/0", "0/1", "1/1", "0/0"] for alt in "GT"],
        ["fixed", "A", ".", "0/0", "0/0", "./.", "0/0"],
        ["common", "C", "T", "1/1", "1/1", "0/1", "1/1"],
    ]
    data = read_calls(vcf(rows, "abcd"), "a.vcf")
    assert data.features == ["plain_G(/A)", "1:2_A(/AT)", "common_C(/T)"]
    assert_array_equal(data.X.T, [[0, 1, np.nan, 0], [0, 2, np.nan, 0.5], [0, 0, 1, 0]])
    assert data.notes[0].endswith("more than two alleles: 'three'.")
    assert data.notes[1].endswith("share a name or a position: 'twice', 'twice'.")
    assert data.set_aside["fixed_0(/A)"] == "does not vary"


@pytest.mark.parametrize(("name", "separator"), [("a.hmp.txt", "\t"), ("a.csv", ",")])
def test_hapmap_calls(name, separator):
    rows = [
        "##SAMPLE=<ID=a>",
        "rs# alleles chrom pos a b c d",
        "m1 A/G 1 1 A R X A",
        "m2 C/T 1 2 C/T -- CC CC",
        "m3 +/- 1 3 ++ 0 -- ++",
    ]
    rows += ["m4 A/G 1 4 AA GG TT AA", "m5 NA 1 5 TT TT CC NA"]
    rows += ["m6 NA 1 6 + 0 XX +", "m7 A/G 1 7 A 0 R A"]
    data = read_calls(lines(map(str.split, rows), separator), name)
    assert data.features == ["m1_G(/A)", "m2_T(/C)", "m3_-(/+)", "m5_C(/T)", "m6_-(/+)", "m7_G(/A)"]
    counts = [[0, 1, np.nan, 0], [1, np.nan, 0, 0], [0, 1, 2, 0], [0, 0, 2, np.nan]]
    assert_array_equal(data.X.T, [*counts, [0, 1, np.nan, 0], [0, np.nan, 1, 0]])
    assert data.notes[0].endswith("more than two alleles: 'm4'.")


def test_tassel_traits_and_a_covariate_that_new_genotypes_lack(cli):
    traits = LABELS.assign(y=LABELS["y"].mask(LABELS.index < 3, -999)).rename(
        columns={"cow": "<Trait>"}
    )
    data = read(
        Source(PANEL.save("hmp.txt")),
        labels=saved(traits.to_csv(sep="\t", index=False), "traits.txt"),
    )
    assert data.labelled.sum() == 29

    records = pd.concat([LABELS.assign(site="A"), LABELS.assign(site="B", y=LABELS["y"] + 100)])
    Path("sites.txt").write_text(
        "<Phenotype>\ntaxa\tdata\tfactor\n" + records.to_csv(sep="\t", index=False)
    )
    cli(
        "fit",
        "new.hmp.txt",
        "--labels",
        "sites.txt",
        "-t",
        "y",
        "--covariates",
        "site",
        "-o",
        "m.json",
    )
    results, notes = predict(cli, "new.hmp.txt")
    assert "lacks 'site', so its predictions are for the average level" in notes
    assert_allclose(
        results["prediction"][:32], LABELS["y"] + 50, atol=10
    )  # far nearer the mean than either site


@pytest.mark.parametrize("kind", ["raw", "bed"])
@pytest.mark.parametrize("effect", [0, 20])
def test_sex_is_asked_about_only_if_the_labels_depend_on_it(kind, effect):
    sex = np.array([0, *np.resize([1, 2], 39)])
    labels = saved(LABELS.assign(y=LABELS.index // 2 + effect * sex[:32]), "y.csv")
    path = Source(PANEL.save(kind, sex=sex))
    if effect:
        with pytest.raises(ValueError, match="--covariates SEX"):
            read(path, labels=labels)
    else:
        assert "SEX" in read(path, labels=labels).set_aside
    assert_array_equal(read(path, labels=labels, covariates=["SEX"]).X["SEX"], [np.nan, *sex[1:]])


@pytest.mark.parametrize(
    ("kind", "damaged", "change", "message"),
    [
        ("bed", "bed", lambda content: content[:-3], "do not belong together"),
        ("bed", "bed", lambda content: b"chr1\t1\t2\n", "damaged"),
        (
            "bed",
            "fam",
            lambda content: content[: content.index(b"herd cow30")],
            "do not belong together",
        ),
        ("bed", "bim", lambda content: content[:-5], "damaged"),
        ("vcf", "vcf", lambda content: content[:-21], "damaged"),
        (
            "vcf",
            "vcf",
            lambda content: content.replace(b"1/1", b"1/2"),
            "allele that is not listed",
        ),
        ("vcf", "vcf", lambda content: content.replace(b"\tGT\t", b"\tDS\t"), "declare DS"),
        ("vcf", "vcf", lambda content: b"a,b\n1,2\n", "damaged"),
        ("vcf.gz", "vcf.gz", lambda content: content[:-60], "damaged"),
        ("hmp.txt", "hmp.txt", lambda content: content[:-9], "row 13: 49 cells"),
        (
            "hmp.txt",
            "hmp.txt",
            lambda content: content.replace(b"\tAA", b"\t2"),
            "'2' is not a HapMap call",
        ),
    ],
)
def test_damaged_genotypes_get_one_message(cli, kind, damaged, change, message):
    path = PANEL.save(kind)
    Path(f"new.{damaged}").write_bytes(change(Path(f"new.{damaged}").read_bytes()))
    (line,) = cli(
        "fit", path, "--labels", saved(LABELS, "y.csv").path, "-t", "y", fails=True
    ).err.splitlines()
    assert message in line


def test_plink_files_as_r_writes_them_and_traits_that_are_elsewhere():
    path, labels = PANEL.save("bed"), saved(LABELS, "y.csv")
    clean = read(Source(path), labels=labels).X
    for suffix, old, new in [(".fam", " 0 -9\n", "\tNA\tNA\r\n"), (".bim", "\t7\t", "\t1e+05\t")]:
        path.with_suffix(suffix).write_bytes(
            path.with_suffix(suffix).read_text().replace(old, new).encode() + b"\n"
        )
    pd.testing.assert_frame_equal(read(Source(path), labels=labels).X, clean)
    with pytest.raises(ValueError, match="Give a file of traits with --labels"):
        read(Source(PANEL.save("vcf")))


@pytest.mark.parametrize(("kind", "library"), [("bed", "bed_reader"), ("vcf", "cyvcf2")])
def test_a_missing_library_or_file_is_named(kind, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ValueError, match=f"pip install {library.replace('_', '-')}"):
        read(Source(PANEL.save(kind)))
    with pytest.raises(ValueError, match=r"lone\.bim is missing"):
        read(saved(b"", "lone.bed"))


@pytest.mark.parametrize("kind", ["bed", "vcf", "hmp.txt"])
def test_limits_and_blocks(kind, monkeypatch):
    path, labels = Source(PANEL.save(kind)), saved(LABELS, "y.csv")
    whole = read(path, labels=labels).X
    monkeypatch.setattr(sites, "BLOCK_CELLS", 90)
    monkeypatch.setattr(grid, "BLOCK_CELLS", 90)
    pd.testing.assert_frame_equal(read(path, labels=labels).X, whole)
    monkeypatch.setattr(source, "MAX_COLUMNS", 10)
    with pytest.raises(ValueError, match="over the limit of 10 columns"):
        read(path, labels=labels)


def letters(panel, ploidy=2):
    """A plain table of calls, whose letters are in either order."""

    def call(name, row):
        count = panel.counts[name][row] * ploidy / 2
        if np.isnan(count):
            return "N" * ploidy
        one, two = panel.alleles[name]
        return (one * int(count) + two * (ploidy - int(count)))[:: 1 if row % 2 else -1]

    calls = {name: [call(name, row) for row in range(40)] for name in panel.counts}
    return saved(pd.DataFrame({"cow": SAMPLES} | calls), "letters.csv").path


def test_letters_and_traw_files_give_the_same_predictions_as_any_other_format(cli, expected):
    top = ["CHR", "SNP", "(C)M", "POS", "COUNTED", "ALT", *(f"herd_{name}" for name in SAMPLES)]
    rows = ([1, name, 0, 7, *PANEL.alleles[name], *PANEL.counts[name]] for name in PANEL.counts)
    traw = saved(lines([top, *rows]).replace("nan", "NA"), "a.traw").path
    for old, new in [(letters(PANEL), traw), (traw, "letters.csv")]:
        fit(cli, old)
        assert_allclose(predict(cli, new)[0], expected, rtol=1e-6)
    assert_allclose(predict(cli, letters(PANEL, ploidy=4))[0], expected, rtol=1e-6)


def test_alleles_in_digits_are_not_taken_for_bases(cli):
    fit(cli, PANEL.save("raw", "old"))
    digits = {
        name: pair.translate(str.maketrans("ACGT", "1234")) for name, pair in PANEL.alleles.items()
    }
    new = Panel(PANEL.counts, digits).save("raw")
    assert "alleles as digits" in cli("predict", "m.json", new, "-o", "out.csv", fails=True).err


def test_vcf_as_its_specification_and_plink_write_it():
    rows = [["phased", "A", "G", "|0|0", "/0/1", "|1", "0/0"], ["dose", "A", "G", 0.5, ".", 1, 0]]
    rows += [["depth", "A", "G", *"3333"]]
    head, phased, dose, depth = vcf(rows, ["a_a", "b_b", "c_c", "d_d"]).rsplit("\n", 4)[:4]
    head = head.replace("v4.2", 'v4.4\n##FORMAT=<ID=DS,Number=A,Type=Float,Description="">')
    body = [head, phased, "", dose.replace("\tGT", "\tDS"), depth.replace("\tGT", "\tDP"), "\n"]
    data = read_calls("\n".join(body), "a.vcf")
    assert_array_equal(data.X.T, [[0, 1, 2, 0], [0.5, np.nan, 1, 0]])
    assert_array_equal(data.y[:, 0], [1, 2, 3, 4])
    assert data.notes[0].endswith("have no calls (GT) or dosages (DS): 'depth'.")


def test_a_bgzip_file_without_its_end_marker_is_refused():
    def block(content):
        packed = zlib.compress(content, wbits=-15)
        head = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(packed) + 25)
        return head + packed + struct.pack("<II", zlib.crc32(content), len(content))

    content = block(vcf([["m", "A", "G", "0/0", "0/1", "1/1", "0/0"]], "abcd").encode())
    assert read_calls(content + block(b""), "a.vcf.gz").features == ["m_G(/A)"]
    with pytest.raises(ValueError, match="end marker"):
        read_calls(content, "a.vcf.gz")


def test_a_library_that_crashes_gives_a_message(tmp_path):
    (tmp_path / "crash.py").write_text("import os, sys; sys.stdin.buffer.read(); os._exit(139)")
    with pytest.raises(ValueError, match="it crashed"):
        list(run_isolated(str(tmp_path / "crash.py"), None, "it crashed"))


def test_plink_files_with_other_columns_and_cases_and_controls():
    path = PANEL.save("bed")
    clean = read(Source(path), None).X
    bim, fam = path.with_suffix(".bim"), path.with_suffix(".fam")
    bim.write_text(bim.read_text().replace("\t0\t7", "\t7"))
    fam.write_text(lines(["herd", name, 0, 0, 0, at % 3, 1.5] for at, name in enumerate(SAMPLES)))
    data = read(Source(path), "PHENOTYPE")
    pd.testing.assert_frame_equal(data.X, clean)
    assert_array_equal(data.y[:3, 0], [np.nan, 1, 2])
