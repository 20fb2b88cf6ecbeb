"""PLINK's binary files, with the columns that its .raw file would have."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from selftrain.checks import FloatArray
from selftrain.tables.cells import TEXT
from selftrain.tables.formats.grid import Grid, Request, by_slices
from selftrain.tables.formats.sites import Site, require_library, select_sites, site_name
from selftrain.tables.formats.text import read_spaced_rows
from selftrain.tables.names import Header
from selftrain.tables.source import Source, check_width

_FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]


def read_bed(source: Source) -> Grid:
    """Any of the three files may be named."""
    path, bim, fam = map(source.path.with_suffix, (".bed", ".bim", ".fam"))
    if absent := [part for part in (path, bim, fam) if not part.is_file()]:
        raise ValueError(f"{absent[0]} is missing. Keep the .bed, .bim and .fam files together.")
    require_library("bed_reader", path)
    from bed_reader import open_bed

    # A .fam file may have more traits than one, and a .bim file may lack its centimorgans.
    people, markers = _read_records(fam, least=6), _read_records(bim, least=5)
    try:
        bed = open_bed(path.resolve(), len(people), len(markers), count_A1=True)
        bed.read(np.s_[:1, :1])  # This checks that the three files agree in size.
    except (ValueError, LookupError) as error:
        fault = "its .bim and its .fam are damaged or do not belong together"
        raise ValueError(f"{path}, {fault}: {error}. Export them again.") from None
    sites = []
    for chromosome, name, *rest in markers:
        position, counted, other = rest[:4][-3:]
        sites.append(Site(site_name(name, chromosome, position), (other, counted)))
    kept, names, notes = select_sites(path, sites)
    header = Header(path, _FAM_COLUMNS + names)
    pedigree = [pa.array(column, TEXT) for column in zip(*people, strict=True)][:6]

    def read(rows: slice, _: Request) -> tuple[FloatArray, dict[int, pa.Array]]:
        counts = bed.read((rows, kept))
        numbers = np.full((len(counts), len(header.names)), np.nan, order="F")
        numbers[:, len(pedigree) :] = counts
        return numbers, {at: column[rows] for at, column in enumerate(pedigree)}

    blocks = by_slices(header, len(people), read)
    return Grid(
        "PLINK", blocks, header, decimal=".", n_rows=len(people), notes=notes, may_be_turned=False
    )


def _read_records(path: Path, least: int) -> list[list[str]]:
    """The library would refuse a sex of NA, or a position that R wrote as 1e+05."""
    records: list[list[str]] = []
    for number, cells in read_spaced_rows(path):
        expected = len(records[0]) if records else max(len(cells), least)
        if len(cells) not in (0, expected):
            fault = f"row {number} has {len(cells)} cells, not {expected}"
            raise ValueError(f"{path} is damaged: {fault}. Export it again.")
        if cells:
            records.append(cells)
        check_width(path, len(records))
    return records
