"""HapMap and PLINK's .traw: tables, in any format, that have a row for each marker."""

from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np

from selftrain.tables.calls import count_calls, encode_calls
from selftrain.tables.cells import Cells
from selftrain.tables.formats.grid import Grid, Request, Row
from selftrain.tables.formats.sites import Site, by_sample, site_name
from selftrain.tables.names import Header
from selftrain.tables.numbers import NumberReader, as_text
from selftrain.tables.source import Source

MAP_COLUMNS = (  # They describe a marker, so they are no samples.
    r"(rs|snp|alleles?|chr(om|omosome)?|pos(ition)?|bp|\(?c\)?m|ref|alt|counted|strand|assembly"
    r"|center|(prot|assay|panel)(LSID)?|QCcode)[#.]?"
)
_TRAW_START = ["chr", "snp", "(c)m", "pos", "counted", "alt"]


def read_marker_rows(path: Path, grid: Grid) -> Grid:
    """The genotypes, if the header is that of either format. Otherwise, `grid` as it is."""
    for row in grid.head[:3]:
        start = [as_text(cell).lower().strip("#.") for cell in row.cells[:6]]
        if start[:2] == ["rs", "alleles"] or start == _TRAW_START:
            return _read(path, grid, row, is_traw=start == _TRAW_START)
    return grid


def _read(path: Path, grid: Grid, top: Row, *, is_traw: bool) -> Grid:
    names = list(map(as_text, top.cells))
    while not names[-1]:
        names.pop()
    header = Header(path, names, first_row=top.number + 1)
    start = min(set(range(len(names) + 1)).difference(header.matching(MAP_COLUMNS)))
    text_columns = set(range(start if is_traw else len(names)))
    request = Request(header, len(top.cells), text_columns, ".", is_whole=False)
    kind, read_sites = ("PLINK's .traw", _traw_sites) if is_traw else ("HapMap", _hapmap_sites)

    def sites() -> Iterator[Site]:
        for cells in grid.blocks(request):
            cells.refuse_misfits(top.number)
            about = [cells.text(at).fill_null("").to_pylist() for at in range(start)]
            is_blank = [not any(row) for row in zip(*about, strict=True)]
            yield from compress(read_sites(cells, about), np.logical_not(is_blank))

    return by_sample(kind, path, names[start:], sites())


def _traw_sites(cells: Cells, about: list[list[str]]) -> Iterator[Site]:
    cells = NumberReader(Source(cells.header.path), (), ".").read(cells, (), None)
    words = cells.find_words(range(len(about), len(cells.header.names)))
    cells.refuse(words, "is not a count of alleles", "Export the file again.")
    counts = cells.numbers[:, len(about) :].astype(np.float32)
    for chromosome, name, _, at, counted, other, row in zip(*about[:6], counts, strict=True):
        yield Site(site_name(name, chromosome, at), (other, counted), row)


def _hapmap_sites(cells: Cells, about: list[list[str]]) -> Iterator[Site]:
    unplaced = [""] * len(cells)
    names, listed, chromosomes, positions, *_ = *about, unplaced, unplaced
    codes, calls = encode_calls(list(map(cells.text, range(len(about), len(cells.header.names)))))
    counted = count_calls(np.ascontiguousarray(codes.T), calls, listed)
    try:
        for name, each in zip(map(site_name, names, chromosomes, positions), counted, strict=True):
            yield Site(name, *each)
    except KeyError as error:
        raise ValueError(
            f"{cells.header.path}: {error.args[0]!r} is not a HapMap call such as AG, R or NN. "
            "Export it in letters or, if it holds counts, remove 'alleles' and add --transpose."
        ) from None
