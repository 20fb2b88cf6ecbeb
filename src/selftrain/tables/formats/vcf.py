"""VCF and BCF. The library crashes on some damaged files, so it runs in `vcf_process`."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from selftrain.tables.formats.grid import Grid
from selftrain.tables.formats.isolated import run_isolated
from selftrain.tables.formats.sites import Site, by_sample, require_library, site_name
from selftrain.tables.source import Source

# The empty block that ends a file from bgzip. Every block starts as this one does.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def read_vcf(source: Source) -> Grid:
    path = source.path
    require_library("cyvcf2", path)
    _refuse_cut_short(path)
    with _without_leading_phases(path) as readable:
        crashed = f"{path} is damaged: the library that reads VCF failed on it. Export it again."
        answers = run_isolated("vcf_process.py", str(readable.resolve()), crashed)
        sites = (Site(site_name(*place), alleles, counts) for place, alleles, counts in answers)
        return by_sample("VCF", path, next(answers), sites)


def _refuse_cut_short(path: Path) -> None:
    """A file that is cut between two blocks is valid gzip, and only its end shows the loss."""
    with path.open("rb") as file:
        start = file.read(16)
        if start[:4] == _BGZF_END[:4] and start[12:14] == _BGZF_END[12:14]:
            file.seek(-len(_BGZF_END), os.SEEK_END)
            if file.read() != _BGZF_END:
                raise ValueError(f"{path} is cut short: it lacks BGZF's end marker. Copy it again.")


@contextmanager
def _without_leading_phases(path: Path) -> Iterator[Path]:
    """From version 4.4, a call may be |0|1 or /0/1. The library refuses that, so it gets a copy."""
    with path.open("rb") as file:
        is_packed = file.read(2) == _BGZF_END[:2]
    with gzip.open(path) if is_packed else path.open("rb") as file:
        first = file.readline(100)
        if not first.startswith(b"##fileformat=VCFv") or first < b"##fileformat=VCFv4.4":
            yield path
            return
        with TemporaryDirectory() as folder:
            copy = Path(folder, "calls.vcf.gz")
            with gzip.open(copy, "wb", compresslevel=1) as out:
                out.write(first)
                for line in filter(bytes.strip, file):
                    if not line.startswith(b"#"):  # In the header, a sample may be named by a path.
                        line = line.replace(b"\t|", b"\t").replace(b"\t/", b"\t")
                    out.write(line)
            yield copy
