"""PLINK binary, VCF and HapMap files, as a row for each sample and a count of one allele for each marker."""

import importlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from selftrain.checks import FloatArray, check_memory
from selftrain.tables.formats.text import read_text
from selftrain.tables.markers import UNKNOWN, Marker
from selftrain.tables.names import list_some
from selftrain.tables.numbers import as_text
from selftrain.tables.source import Grid, ReadOptions, Row, Source, check_width

_BLOCK_CALLS = 2**23
_FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]  # as a .raw file names them
_HAPMAP_COLUMNS = re.compile(
    r"(rs|alleles|chrom(osome)?|pos(ition)?|strand|assembly|center|(prot|assay|panel)(LSID)?|QCcode)[#.]?",
    re.IGNORECASE,
)
_ONE_LETTER_CALLS = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}  # IUPAC
_NO_CALL = re.compile(r"|NA|.?[N?.].?|00")


class _Site(NamedTuple):
    """`counts` are of the second of `alleles`, with NaN for a missing call. A .bed file keeps them apart."""

    name: str
    alleles: Sequence[str]
    counts: FloatArray | None = None


def _library(name: str, path: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ValueError(
            f'Reading {path} needs {name}. Install it with: pip install "selftrain[genotypes]"'
        ) from None


def _site_name(given: str | None, chromosome: object, position: object) -> str:
    return given if given and given != "." else f"{chromosome}:{position}"


def _select(path: Path, sites: Sequence[_Site]) -> tuple[list[int], list[str], list[str]]:
    """The positions of the sites that can be counted, their column names, and notes on the rest."""
    n_named = Counter(site.name for site in sites)
    kept, names, skipped = [], [], defaultdict(list)
    for position, (name, alleles, _) in enumerate(sites):
        if len(alleles) > 2:
            skipped["have more than two alleles"].append(name)
        elif n_named[name] > 1:
            skipped["share a name or a position"].append(name)
        else:
            other, counted, *_ = [*alleles, UNKNOWN, UNKNOWN]
            kept.append(position)
            names.append(str(Marker(name, counted, other)))
    if not kept:
        raise ValueError(
            f"{path} has no marker with a name of its own and at most two alleles. Check the export."
        )
    notes = [
        f"{len(each):,} marker(s) of {path} were skipped, as they {reason}: {list_some(each)}."
        for reason, each in skipped.items()
    ]
    return kept, names, notes


def _by_sample(path: Path, samples: Sequence[str], stream: Iterable[_Site]) -> Grid:
    """For formats that have a line for each marker, and so must be held whole."""
    if not samples:
        raise ValueError(f"{path} lists markers, but no samples. Export it with the genotypes.")
    sites, step = [], max(_BLOCK_CALLS // len(samples), 1)
    for site in stream:
        sites.append(site)
        check_width(path, len(sites))
        if len(sites) % step == 0:  # in single precision: the copy below, and the next step
            check_memory(
                (len(sites) + step) * len(samples) / 2,
                f"Holding {path}",
                "Keep fewer markers or samples.",
            )
    kept, names, notes = _select(path, sites)
    counts = np.array([sites[position].counts for position in kept])
    rows = (Row(at + 1, [sample, *counts[:, at].tolist()]) for at, sample in enumerate(samples))
    return Grid(rows, ["sample", *names], 1, ".", len(samples), notes=notes, may_be_turned=False)


def read_bed(source: Source) -> Grid:
    """Any of the three files may be named."""
    path = source.path.with_suffix(".bed")
    for part in map(path.with_suffix, (".bed", ".bim", ".fam")):
        if not part.is_file():
            raise ValueError(
                f"{part} is missing. PLINK's .bed, .bim and .fam files must lie together, with one name."
            )
    library = _library("bed_reader", path)
    people, markers = _six_columns(path.with_suffix(".fam")), _six_columns(path.with_suffix(".bim"))
    try:
        bed = library.open_bed(path.resolve(), len(people), len(markers), count_A1=True)
        bed.read(np.s_[:1, :1])  # which checks that the three files agree in size
    except (ValueError, LookupError) as error:
        raise ValueError(
            f"{path}, its .bim and its .fam are damaged or do not belong together: {error}. Export them again."
        ) from None
    sites = [
        _Site(_site_name(name, chromosome, at), (two, one))
        for chromosome, name, _, at, one, two in markers
    ]
    kept, names, notes = _select(path, sites)

    def rows() -> Iterator[Row]:
        step = max(_BLOCK_CALLS // len(kept), 1)
        for start in range(0, len(people), step):
            for at, counts in enumerate(
                bed.read(np.s_[start : start + step, kept], order="C"), start
            ):
                yield Row(at + 1, [*people[at], *counts.tolist()])

    return Grid(
        rows(),
        _FAM_COLUMNS + names,
        decimal=".",
        n_rows=len(people),
        notes=notes,
        may_be_turned=False,
    )


def _six_columns(path: Path) -> list[list[str]]:
    """The library would refuse a sex of NA, or a position that R wrote as 1e+05."""
    records = []
    for number, cells in read_text(Source(path, options=ReadOptions(separator=" "))).rows:
        if len(cells) not in (0, 6):
            raise ValueError(
                f"{path} is damaged: row {number} has {len(cells)} cells, not 6. Export it again."
            )
        if cells:
            records.append(cells)
        check_width(path, len(records))
    return records


def read_vcf(source: Source) -> Grid:
    path, library = source.path, _library("cyvcf2", source.path)
    library.cyvcf2.set_htslib_log_level(0)  # it would print a line for each undeclared contig
    try:
        with closing(library.VCF(str(path.resolve()))) as file:
            return _by_sample(path, file.samples, (_vcf_site(path, variant) for variant in file))
    except Exception as error:
        if type(error) is not Exception:  # which is what the library raises for a damaged file
            raise
        raise OSError(error) from None


def _vcf_site(path: Path, variant: Any) -> _Site:
    name = _site_name(variant.ID, variant.CHROM, variant.POS)
    if "GT" not in variant.FORMAT:
        raise ValueError(
            f"{path} has no genotype calls (GT) at {name!r}. Export it with calls, or dosages as a table."
        )
    calls = variant.genotype.array()[:, :-1]  # -1 is missing, and -2 pads a call of lower ploidy
    if calls.max() > len(variant.ALT):
        raise OSError(f"a call at {name!r} has an allele that is not listed")
    counts = 2 * (calls == 1).sum(axis=1) / np.maximum((calls >= 0).sum(axis=1), 1)
    counts[(calls == -1).any(axis=1) | (calls[:, 0] < 0)] = np.nan
    return _Site(name, [variant.REF, *variant.ALT], counts.astype(np.float32))


def is_hapmap_header(cells: Sequence[Any]) -> bool:
    return [as_text(cell).lower().rstrip("#.") for cell in cells[:2]] == ["rs", "alleles"]


def read_hapmap(path: Path, header: Row, rows: Iterator[Row]) -> Grid:
    """It is a table, in any format, with a row for each marker."""
    names = list(map(as_text, header.cells))
    while not names[-1]:
        names.pop()
    start = next(
        (at for at, name in enumerate(names) if not _HAPMAP_COLUMNS.fullmatch(name)), len(names)
    )
    filled = (row for row in rows if any(row.cells))
    return _by_sample(
        path, names[start:], (_hapmap_site(path, row, start, len(names)) for row in filled)
    )


def _hapmap_site(path: Path, row: Row, start: int, width: int) -> _Site:
    if len(row.cells) < width or any(row.cells[width:]):
        raise ValueError(
            f"{path}, row {row.number}: {len(row.cells)} cells, where the header has {width}. "
            "Give each sample one call, and NN for a missing one."
        )
    name, listed, *place = map(as_text, row.cells[:4])
    declared = [allele for allele in listed.upper().split("/") if allele in set("ACGT+-")]
    calls = row.cells[start:width]
    pairs = {
        call: _allele_pair(as_text(call).upper().replace("/", ""), declared)
        for call in dict.fromkeys(calls)
    }
    if unknown := [
        call for call, pair in pairs.items() if not re.fullmatch(r"([ACGT+-]{2})?", pair)
    ]:
        raise ValueError(
            f"{path}, row {row.number}: {unknown[0]!r} is not a HapMap call such as AG, R or NN. Export it in "
            "letters or, if it holds counts, remove the alleles column and the others before the samples, "
            "and add --transpose."
        )
    seen = sorted(set("".join(pairs.values())))
    # The calls decide. The list only adds an allele that none of these samples has.
    alleles = (
        declared
        if len(set(declared)) == len(declared) == 2 and set(seen) <= set(declared)
        else seen
    )
    counted = alleles[1] if len(alleles) > 1 else UNKNOWN
    counts = {call: pair.count(counted) if pair else np.nan for call, pair in pairs.items()}
    return _Site(
        _site_name(name, *[*place, "", ""][:2]),
        alleles,
        np.array([*map(counts.get, calls)], np.float32),
    )


def _allele_pair(call: str, declared: Sequence[str]) -> str:
    """Empty for a missing call. A dash is a deletion only at a marker that lists one."""
    if _NO_CALL.fullmatch(call) or (call in ("-", "--") and "-" not in declared):
        return ""
    if call == "0" and "-" in declared:  # TASSEL's letter for an insertion with a deletion
        return "".join(declared)
    return _ONE_LETTER_CALLS.get(call, call * 2 if len(call) == 1 else call)
