"""Parquet. An index that pandas saved comes first, as the IDs."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from selftrain.checks import check_memory
from selftrain.tables.source import Grid, Row, Source, check_width

_BATCH_CELLS = 2**20


def read_parquet(source: Source) -> Grid:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(
            source.path,
            pre_buffer=False,
            thrift_string_size_limit=2**30,
            thrift_container_size_limit=2**24,
        )
    except pa.ArrowException as error:
        raise OSError(error) from None
    schema = file.schema_arrow
    check_width(source.path, len(schema))
    if nested := [field.name for field in schema if pa.types.is_nested(field.type)]:
        raise ValueError(
            f"Column {nested[0]!r} of {source.path} holds lists or records. Give each value a column."
        )
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    stored = [name for name in index if isinstance(name, str) and name in schema.names]
    # Of a range, only the ends are saved. pandas' default range names nothing.
    ranges = [each for each in index if isinstance(each, dict) and (each["name"] or each["start"])]
    order = sorted(range(len(schema)), key=lambda column: schema.field(column).name not in stored)
    names = [str(each["name"] or "") for each in ranges] + [
        schema.field(column).name for column in order
    ]
    batch_size = max(_BATCH_CELLS // max(len(names), 1), 256)
    check_memory(
        min(batch_size, file.metadata.num_rows) * len(names),
        f"Reading {source.path}",
        "Keep fewer columns.",
    )

    def values(column: Any) -> Any:
        if pa.types.is_floating(column.type):
            return column.to_numpy(zero_copy_only=False)
        return (
            column.cast(pa.string()) if pa.types.is_temporal(column.type) else column
        ).to_pylist()

    def rows() -> Iterator[Row]:
        numbers, counters = count(1), [count(each["start"], each["step"]) for each in ranges]
        try:
            with file:
                for batch in file.iter_batches(batch_size):
                    for cells in zip(
                        *(values(batch.column(column)) for column in order), strict=True
                    ):
                        yield Row(next(numbers), [*map(next, counters), *cells])
        except pa.ArrowException as error:
            raise OSError(error) from None

    header = ["" if name.startswith("__index_level_") else name for name in names]
    return Grid(
        rows(),
        header,
        n_id_columns=len(ranges) + len(stored),
        decimal=".",
        n_rows=file.metadata.num_rows,
    )
