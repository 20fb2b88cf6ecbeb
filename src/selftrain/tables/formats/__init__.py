"""The file formats. Each is a function from a `Source` to a `Grid`, listed under its suffixes."""

import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from pyarrow import ArrowException

from selftrain.tables.formats.arrays import read_arrays
from selftrain.tables.formats.grid import Grid
from selftrain.tables.formats.parquet import read_parquet
from selftrain.tables.formats.plink import read_bed
from selftrain.tables.formats.text import read_text
from selftrain.tables.formats.vcf import read_vcf
from selftrain.tables.formats.workbook import read_workbook
from selftrain.tables.source import Source

_FORMATS: dict[str, Callable[[Source], Grid]] = {
    ".xlsx .xlsm .xls .xlsb .ods": read_workbook,
    ".parquet .pq": read_parquet,
    ".npy .npz": read_arrays,
    ".bed .bim .fam": read_bed,
    ".vcf .vcf.gz .vcf.bgz .bcf": read_vcf,
}
_CONVERSIONS = {
    ".mat": "a MATLAB file. In MATLAB, save it with writetable(array2table(X), 'table.csv')",
    ".rdata .rda .rds": "an R file. In R, save it with write.csv(frame, 'table.csv')",
    ".sav .dta .sas7bdat": "an SPSS, Stata or SAS file. Export it from there as CSV",
    ".pkl .pickle .h5 .hdf5 .feather .json": "not a format that is read. Save it as CSV or Parquet",
    ".ped .pgen .bgen": "a genotype format that is not read. Convert it with PLINK's --make-bed",
    ".vcf.bz2 .vcf.xz .vcf.zip": "a VCF file that is not compressed by gzip or bgzip. Unpack it",
    ".tar .tgz .tar.gz .7z .rar .zst": "an archive of a kind that is not read. Unpack it",
}
_DAMAGE = (ArrowException, BadZipFile, EOFError, OSError, RuntimeError, lzma.LZMAError, zlib.error)


def open_grid(source: Source) -> Grid:
    path = source.path

    def ends_in(suffixes: str) -> bool:
        return path.name.lower().endswith(tuple(suffixes.split()))

    if not path.is_file():
        raise ValueError(f"{path} is not a file. Check the name.")
    for suffixes in filter(ends_in, _CONVERSIONS):
        raise ValueError(f"{path} is {_CONVERSIONS[suffixes]}.")
    read = next((_FORMATS[suffixes] for suffixes in filter(ends_in, _FORMATS)), read_text)
    if source.sheet is not None and read is not read_workbook:
        raise ValueError(f"{path} is not a workbook, so it has no sheet {source.sheet!r}.")
    return read(source)


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (PermissionError, MemoryError):
        raise
    except _DAMAGE as error:
        fault = f"is damaged, or is not a {path.suffix} file"
        raise ValueError(f"{path} {fault}: {error}. Save it again.") from None
