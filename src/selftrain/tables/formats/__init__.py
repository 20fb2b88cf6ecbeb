"""The file formats. Each is a function from a `Source` to a `Grid`, listed here under its suffixes."""

import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from zipfile import BadZipFile

from selftrain.tables.formats.arrays import read_arrays
from selftrain.tables.formats.genotypes import is_hapmap_header, read_bed, read_hapmap, read_vcf
from selftrain.tables.formats.parquet import read_parquet
from selftrain.tables.formats.text import read_text
from selftrain.tables.formats.workbook import read_workbook
from selftrain.tables.source import Grid, Row, Source

_FORMATS: dict[tuple[str, ...], Callable[[Source], Grid]] = {
    (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"): read_workbook,
    (".parquet", ".pq"): read_parquet,
    (".npy", ".npz"): read_arrays,
    (".bed", ".bim", ".fam"): read_bed,
    (".vcf", ".vcf.gz", ".vcf.bgz", ".bcf"): read_vcf,
}
_CONVERSIONS = {
    (".mat",): "a MATLAB file. In MATLAB, save it with writetable(array2table(X), 'table.csv')",
    (".rdata", ".rda", ".rds"): "an R file. In R, save it with write.csv(frame, 'table.csv')",
    (".sav", ".dta", ".sas7bdat"): "an SPSS, Stata or SAS file. Export it from there as CSV",
    (
        ".pkl",
        ".pickle",
        ".h5",
        ".hdf5",
        ".feather",
        ".json",
    ): "not a format that is read. Save it as CSV or Parquet",
    (
        ".ped",
        ".pgen",
        ".bgen",
    ): "a kind of genotype file that is not read. Convert it with PLINK's --make-bed",
    (
        ".vcf.bz2",
        ".vcf.xz",
        ".vcf.zip",
    ): "a VCF file that is not compressed by gzip or bgzip. Unpack it",
    (
        ".tar",
        ".tgz",
        ".tar.gz",
        ".7z",
        ".rar",
        ".zst",
    ): "an archive of a kind that is not read. Unpack it",
}


def open_grid(source: Source) -> Grid:
    path, name = source.path, source.path.name.lower()
    if not path.is_file():
        raise ValueError(f"{path} is not a file. Check the name.")
    for suffixes, advice in _CONVERSIONS.items():
        if name.endswith(suffixes):
            raise ValueError(f"{path} is {advice}.")
    read = next((read for suffixes, read in _FORMATS.items() if name.endswith(suffixes)), read_text)
    if source.sheet is not None and read is not read_workbook:
        raise ValueError(
            f"{path} is not a workbook, so it has no sheet {source.sheet!r}. Leave that option out."
        )
    with _naming_damage(path):
        grid = read(source)
        first: list[Row] = []
        for row in islice(grid.rows, 10**5):
            first.append(row)
            if is_hapmap_header(row.cells):  # HapMap has no suffix of its own
                return read_hapmap(path, row, grid.rows)
            if row.cells and not str(row.cells[0]).startswith("##"):
                break

    def rows() -> Iterator[Row]:
        with _naming_damage(path):
            yield from chain(first, grid.rows)

    return grid._replace(rows=rows())


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except (BadZipFile, EOFError, OSError, RuntimeError, lzma.LZMAError, zlib.error) as error:
        raise ValueError(
            f"{path} is damaged, or is not a {path.suffix} file: {error}. Save it again."
        ) from None
