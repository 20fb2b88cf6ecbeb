"""NumPy files. A vector is a column under its own name, and a matrix X gives X0, X1 and so on."""

import math
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import is_zipfile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from selftrain.checks import GIB, FloatArray, check_memory
from selftrain.tables.cells import TEXT, cached_parts
from selftrain.tables.formats.grid import Grid, Request, by_slices
from selftrain.tables.names import Header
from selftrain.tables.source import Source, check_width

MAX_ARCHIVE_BYTES = 16 * GIB  # unpacked; an .npz is read whole


def read_arrays(source: Source) -> Grid:
    path, arrays = source.path, _load(source.path)
    shape: tuple[int, ...] = max(arrays.values(), key=np.size, default=np.zeros(())).shape
    if len(shape) not in (1, 2) or not math.prod(shape):
        raise ValueError(f"{path} must hold a matrix with a row for each sample, not {shape}.")
    n_rows = shape[0]
    matrices = {
        name: array.reshape(n_rows, -1)
        for name, array in arrays.items()
        if array.shape[:1] == (n_rows,) and array.ndim <= 2
    }
    check_width(path, sum(matrix.shape[1] for matrix in matrices.values()))
    names = [
        name if name and matrix.shape[1] == 1 else f"{name}{column}"
        for name, matrix in matrices.items()
        for column in range(matrix.shape[1])
    ]

    def read(rows: slice, request: Request) -> tuple[FloatArray, dict[int, pa.Array]]:
        return _as_cells([matrix[rows] for matrix in matrices.values()], request)

    header = Header(path, names)
    return Grid("NumPy arrays", by_slices(header, n_rows, read), header, decimal=".", n_rows=n_rows)


def _as_cells(parts: list[NDArray[Any]], request: Request) -> tuple[FloatArray, dict[int, Any]]:
    # NumPy is slow along an axis of a few numbers, so a narrow table is stored column by column.
    shape, texts, start = (len(parts[0]), len(request.header.names)), {}, 0
    numbers = np.empty(shape, order="F" if shape[1] < 64 else "C")
    for part in parts:
        columns = range(start, start + part.shape[1])
        part = part / np.timedelta64(1, "s") if part.dtype.kind == "m" else part
        is_numeric = part.dtype.kind in "biuf"
        for rows in cached_parts(part):
            numbers[rows, columns.start : columns.stop] = part[rows] if is_numeric else np.nan
        # An ID of many digits would be rounded as a float.
        ids = [at for at in request.text_columns if at in columns and part.dtype.kind in "iu"]
        for column in ids if is_numeric else columns:
            texts[column] = pa.array(part[:, column - start].astype(str).tolist(), TEXT)
        start = columns.stop
    return numbers, texts


def _load(path: Path) -> dict[str, NDArray[Any]]:
    unreadable = ValueError(f"{path} is damaged or holds Python objects. Save numbers or text.")
    if path.suffix.lower() == ".npz" and not is_zipfile(path):
        raise unreadable
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, SyntaxError, TokenError):
        raise unreadable from None
    if isinstance(loaded, np.ndarray):
        return {name: loaded[name] for name in loaded.dtype.names or ()} or {"": loaded}
    with loaded:
        unpacked = sum(member.file_size for member in loaded.zip.infolist())
        remedy = "Keep fewer rows, or save it as .npy or Parquet, which are read in parts."
        if unpacked > MAX_ARCHIVE_BYTES:
            limit = f"{MAX_ARCHIVE_BYTES // GIB} GiB"
            raise ValueError(f"{path} unpacks to over the limit of {limit}. {remedy}")
        check_memory(unpacked / 8, f"Unpacking {path}", remedy)
        try:
            return {name: array for name, array in loaded.items() if isinstance(array, np.ndarray)}
        except (ValueError, SyntaxError, TokenError, MemoryError):  # A header can claim any size.
            raise unreadable from None
