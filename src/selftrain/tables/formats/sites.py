"""What the genotype formats share: sites become a column for each marker that can be counted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from selftrain.checks import FloatArray, check_memory
from selftrain.tables.cells import TEXT
from selftrain.tables.formats.grid import BLOCK_CELLS, Grid, Request, by_slices
from selftrain.tables.markers import Marker
from selftrain.tables.names import Header, list_some
from selftrain.tables.source import check_width


class Site(NamedTuple):
    """`counts` are of the second of `alleles`, with NaN for a missing call."""

    name: str
    alleles: Sequence[str] | None  # None if the file gives no genotypes for the site
    counts: Any = None  # A .bed file keeps them apart.


def site_name(given: str | None, chromosome: object, position: object) -> str:
    return given if given and given != "." else f"{chromosome}:{position}"


def require_library(name: str, path: Path) -> None:
    if find_spec(name) is None:
        package = name.replace("_", "-")
        raise ValueError(f"Reading {path} needs {package}. Install it with: pip install {package}")


def select_sites(path: Path, sites: Sequence[Site]) -> tuple[list[int], list[str], list[str]]:
    """The positions of the sites that can be counted, their column names, and notes on the rest."""
    n_named = Counter(site.name for site in sites if site.alleles is not None)
    kept, names, skipped = [], [], defaultdict(list)
    for position, (name, alleles, _) in enumerate(sites):
        if alleles is None:
            skipped["have no calls (GT) or dosages (DS)"].append(name)
        elif len(alleles) > 2:
            skipped["have more than two alleles"].append(name)
        elif n_named[name] > 1:
            skipped["share a name or a position"].append(name)
        else:
            kept.append(position)
            names.append(str(Marker.counting_second(name, alleles)))
    notes = [
        f"{len(each):,} marker(s) of {path} were skipped, as they {reason}: {list_some(each)}."
        for reason, each in skipped.items()
    ]
    if not kept:
        raise ValueError(" ".join([f"{path} has no marker that can be counted.", *notes]))
    return kept, names, notes


def by_sample(kind: str, path: Path, samples: Sequence[str], stream: Iterable[Site]) -> Grid:
    """For formats that have a line for each marker, and so must be held whole."""
    if not samples:
        raise ValueError(f"{path} lists markers, but no samples. Export it with the genotypes.")
    sites, step = [], max(BLOCK_CELLS // len(samples), 1)
    for site in stream:
        sites.append(site)
        check_width(path, len(sites))
        if len(sites) % step == 0:  # The copy below and the next step are in single precision.
            needed = (len(sites) + step) * len(samples) / 2
            check_memory(needed, f"Holding {path}", "Keep fewer markers or samples.")
    kept, names, notes = select_sites(path, sites)
    no_counts = np.full(len(samples), np.nan)
    counts = np.array([no_counts, *(sites[at].counts for at in kept)], dtype=np.float32)
    ids, header = pa.array(samples, TEXT), Header(path, ["sample", *names], n_ids=1)

    def read(rows: slice, _: Request) -> tuple[FloatArray, dict[int, pa.Array]]:
        return counts[:, rows].T.astype(float), {0: ids[rows]}

    blocks = by_slices(header, len(ids), read)
    return Grid(
        kind, blocks, header, decimal=".", n_rows=len(ids), notes=notes, may_be_turned=False
    )
