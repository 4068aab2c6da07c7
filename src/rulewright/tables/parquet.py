"""Parquet files, whose columns have types."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa

from rulewright.errors import InputError
from rulewright.tables.grid import BLOCK_CELLS, Block, Grid


def parquet_grid(stream: IO[bytes]) -> Grid:
    from pyarrow.parquet import ParquetFile

    with _refusing_damage():
        file = ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        # pandas stores the row labels of a filtered frame under such names.
        fields = [field for field in file.schema_arrow if not field.name.startswith("__index_level_")]
    names = [field.name for field in fields]
    kinds = {position: "category" for position, field in enumerate(fields) if pa.types.is_dictionary(field.type)}
    return Grid(list(map(str.strip, names)), _blocks(file, names), [], unit="row", freeform=False, declared_kinds=kinds)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The Parquet file is damaged: {error}") from error


def _blocks(file: Any, names: list[str]) -> Iterator[Block]:
    first = 1
    with _refusing_damage():
        for batch in file.iter_batches(max(BLOCK_CELLS // max(len(names), 1), 1000), columns=names):
            columns = [pa.chunked_array([_simplified(column)]) for column in batch.columns]
            yield Block(columns, np.arange(first, first + len(batch)))
            first += len(batch)


def _simplified(column: pa.Array) -> pa.Array:
    """As numbers, timestamps or text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _simplified(column.dictionary_decode())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return column
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return column.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_duration(kind):
        return pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D"))
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return column.cast(pa.string()).fill_null("")
    return pa.array(["" if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
