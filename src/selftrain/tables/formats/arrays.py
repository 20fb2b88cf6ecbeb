"""NumPy files. A vector is a column under its own name, and a matrix X gives the columns X0, X1 and so on."""

import math
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import is_zipfile

import numpy as np
from numpy.typing import NDArray

from selftrain.checks import GIB, check_memory
from selftrain.tables.source import Grid, Row, Source, check_width

MAX_ARCHIVE_BYTES = 16 * GIB  # unpacked; an .npz is read whole
_BATCH_CELLS = 2**16


def read_arrays(source: Source) -> Grid:
    arrays = _load(source.path)
    shape: tuple[int, ...] = max(arrays.values(), key=np.size, default=np.zeros(())).shape
    if len(shape) not in (1, 2) or not math.prod(shape):
        raise ValueError(
            f"{source.path} must hold a matrix with a row for each sample; its largest array is {shape}."
        )
    n_rows = shape[0]
    matrices = {
        name: array.reshape(n_rows, -1)
        for name, array in arrays.items()
        if array.shape[:1] == (n_rows,) and array.ndim <= 2
    }
    check_width(source.path, sum(matrix.shape[1] for matrix in matrices.values()))
    header = [
        name if name and matrix.shape[1] == 1 else f"{name}{column}"
        for name, matrix in matrices.items()
        for column in range(matrix.shape[1])
    ]

    def rows() -> Iterator[Row]:
        step = max(_BATCH_CELLS // len(header), 1)
        for start in range(0, n_rows, step):
            parts = [_as_objects(matrix[start : start + step]) for matrix in matrices.values()]
            yield from map(Row, range(start + 1, n_rows + 1), np.hstack(parts).tolist())

    return Grid(rows(), header, decimal=".", n_rows=n_rows)


def _as_objects(array: NDArray[Any]) -> NDArray[np.object_]:
    return (array if array.dtype.kind in "biuf" else array.astype(str)).astype(object)


def _load(path: Path) -> dict[str, NDArray[Any]]:
    unreadable = ValueError(
        f"{path} is damaged or holds Python objects. Save arrays of numbers or text."
    )
    if path.suffix.lower() == ".npz" and not is_zipfile(path):
        raise unreadable
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, SyntaxError, TokenError):
        raise unreadable from None
    if isinstance(loaded, np.ndarray):
        return (
            {name: loaded[name] for name in loaded.dtype.names}
            if loaded.dtype.names
            else {"": loaded}
        )
    with loaded:
        unpacked = sum(member.file_size for member in loaded.zip.infolist())
        remedy = "Keep fewer rows, or save it as .npy or Parquet, which are read in parts."
        if unpacked > MAX_ARCHIVE_BYTES:
            raise ValueError(
                f"{path} unpacks to over the limit of {MAX_ARCHIVE_BYTES // GIB} GiB. {remedy}"
            )
        check_memory(unpacked / 8, f"Unpacking {path}", remedy)
        try:
            return {name: array for name, array in loaded.items() if isinstance(array, np.ndarray)}
        except (
            ValueError,
            SyntaxError,
            TokenError,
            MemoryError,
        ):  # a damaged header can claim any size
            raise unreadable from None
