"""Parquet. An index that pandas saved comes first, as the IDs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from selftrain.checks import check_memory
from selftrain.tables.cells import Cells
from selftrain.tables.formats.grid import BLOCK_CELLS, Grid, Request, from_arrow
from selftrain.tables.names import Header
from selftrain.tables.source import Source, check_width

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_parquet(source: Source) -> Grid:
    from pyarrow.parquet import ParquetFile

    path = source.path
    limits = {"thrift_string_size_limit": 2**30, "thrift_container_size_limit": 2**24}
    with ParquetFile(path, **limits) as file:
        schema, metadata, n_rows = file.schema_arrow, file.metadata, file.metadata.num_rows
    check_width(path, len(schema))
    stored, kinds = schema.names, schema.types
    if nested := [name for name, kind in zip(stored, kinds, strict=True) if types.is_nested(kind)]:
        raise ValueError(f"Column {nested[0]!r} of {path} holds lists. Give each value a column.")
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    counter = _saved_range(index, n_rows)
    indexed = {name for name in index if isinstance(name, str)}.intersection(stored)
    order = sorted(range(len(stored)), key=lambda column: stored[column] not in indexed)
    names = [*counter, *(stored[column] for column in order)]
    names = ["" if name.startswith("__index_level_") else name.strip() for name in names]
    in_order = enumerate((kinds[column] for column in order), len(counter))
    durations = {at: _PER_SECOND[kind.unit] for at, kind in in_order if types.is_duration(kind)}
    header = Header(path, names, n_ids=len(counter) + len(indexed), durations=durations)

    def blocks(request: Request) -> Iterator[Cells]:
        size = max(n_rows if request.is_whole else BLOCK_CELLS // len(names), 256)
        if not request.is_whole:  # A whole table has been checked already.
            needed = 2 * min(size, n_rows) * len(names)
            check_memory(needed, f"Reading {path}", "Keep fewer columns.")
        start = 0
        with ParquetFile(path, metadata=metadata, pre_buffer=False) as file:
            for batch in file.iter_batches(size):
                table = pa.table(batch).select(order)
                for each in counter.values():
                    ids = each.start + each.step * np.arange(start, start + len(table))
                    table = table.add_column(0, "", pa.array(ids))
                yield _as_cells(table, start + 1, request)
                start += len(table)

    return Grid("Parquet", blocks, header, decimal=".", n_rows=n_rows)


def _saved_range(index: list[Any], n_rows: int) -> dict[str, range]:
    """pandas saves only the ends of a range, which go stale if another program drops rows."""
    for each in index:
        if isinstance(each, dict) and (each["name"] or each["start"]):
            ids = range(each["start"], each["stop"], each["step"])
            return {str(each["name"] or ""): ids} if len(ids) == n_rows else {}
    return {}


def _as_cells(table: pa.Table, first_row: int, request: Request) -> Cells:
    texts, columns = [], {}
    for at, kind in enumerate(table.schema.types):
        is_number = types.is_integer(kind) and at not in request.text_columns
        if is_number or types.is_float64(kind) or types.is_float32(kind):
            continue
        if types.is_duration(kind):
            ticks = table.column(at).cast(pa.int64()).to_numpy()
            columns[at] = pa.array(ticks / request.header.durations[at])
        elif types.is_boolean(kind) or types.is_decimal(kind) or types.is_float16(kind):
            columns[at] = table.column(at).cast(pa.float64())
        else:
            texts.append(at)
    if columns:
        table = pa.table(
            list((dict(enumerate(table.columns)) | columns).values()), table.column_names
        )
    return from_arrow(request.header, first_row, table, texts)
