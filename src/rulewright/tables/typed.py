"""Files whose columns have types: Parquet, Stata, SAS and SPSS."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from rulewright.errors import InputError
from rulewright.model.inputs.cells import category_text, is_null
from rulewright.model.schema import Column
from rulewright.tables.grid import BLOCK_CELLS, Block, Grid

# How the files of statistics packages start.
PACKAGE_MARKS = {
    "Stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "SPSS": rb"\$FL[23]",
}


def parquet_grid(stream: IO[bytes]) -> Grid:
    from pyarrow.parquet import ParquetFile

    with _refusing_damage("Parquet"):
        file = ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        saved = file.schema_arrow.pandas_metadata or {}
    # pandas stores a frame's index after its columns, and one without a name under such names.
    index = [name for name in saved.get("index_columns", ()) if isinstance(name, str)]
    inputs = [name for name in file.schema_arrow.names if name not in index]
    names = [name for name in [*index, *inputs] if not name.startswith("__index_level_")]
    # Parquet keeps the order of text alone. Numbers that have one are in it already.
    numbers = {
        each.name for each in file.schema_arrow if pa.types.is_integer(each.type) or pa.types.is_floating(each.type)
    }
    declared = {
        each["field_name"]: Column("", "number", ordered=True)
        if each["metadata"]["ordered"]
        else Column("", "category")
        for each in saved.get("columns", ())
        if each["pandas_type"] == "categorical" and (not each["metadata"]["ordered"] or each["field_name"] in numbers)
    }
    for field in filter(lambda field: pa.types.is_dictionary(field.type), file.schema_arrow):
        firsts = islice(file.iter_batches(1, columns=[field.name]), int(field.type.ordered))
        levels = tuple(category_text(level) for batch in firsts for level in batch[0].dictionary.to_pylist())
        declared[field.name] = Column("", "category", levels, ordered=bool(levels))
    batches = file.iter_batches(max(BLOCK_CELLS // max(len(names), 1), 1000), columns=names)
    grid = _grid("Parquet", names, (batch.columns for batch in batches), declared)
    grid.declared_inputs = [name.strip() for name in inputs] if len(names) > len(inputs) else None
    return grid


def package_grid(stream: IO[bytes], package: str) -> Grid:
    """Value labels are the categories' words. Where only some values have one, they are words among numbers."""
    import pandas as pd

    with _refusing_damage(package):
        if package == "Stata":
            frame: Any = pd.read_stata(stream)
        else:
            import pyreadstat

            read: Any = {"SAS": pyreadstat.read_sas7bdat, "SPSS": pyreadstat.read_sav}.get(
                package, pyreadstat.read_xport
            )
            frame = read(stream, **{"apply_value_formats": True} if package == "SPSS" else {})[0]
    labelled = {name: cells for name, cells in frame.items() if cells.dtype == "category"}
    worded = [name for name, cells in labelled.items() if cells.cat.categories.inferred_type == "string"]
    columns = [_text(cells) if name in labelled else pa.array(cells) for name, cells in frame.items()]
    grid = _grid(package, list(frame), [columns], dict.fromkeys(worded, Column("", "category")))
    grid.text_is_typed = False
    return grid


def _grid(package: str, names: list[str], batches: Iterable[list[pa.Array]], kinds: dict[str, Column]) -> Grid:
    def blocks() -> Iterator[Block]:
        first = 1
        with _refusing_damage(package):
            for batch in batches:
                columns = [pa.chunked_array([_simplified(column)]) for column in batch]
                yield Block(columns, np.arange(first, first := first + len(batch[0])))

    declared = {position: kinds[name] for position, name in enumerate(names) if name in kinds}
    return Grid(list(map(str.strip, names)), blocks(), [], "row", freeform=False, text_is_typed=True, declared=declared)


@contextmanager
def _refusing_damage(package: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # These readers have no common type of error.
        raise InputError(f"The {package} file is damaged: {error}") from error


def _text(cells: Iterable[Any]) -> pa.Array:
    return pa.array(["" if is_null(cell) else category_text(cell) for cell in cells], pa.string())


def _simplified(column: pa.Array) -> pa.Array:
    """As numbers, timestamps, durations or text."""
    kind = column.type
    if isinstance(column, pa.ChunkedArray):
        return _simplified(column.combine_chunks())
    if pa.types.is_dictionary(kind):
        return _simplified(column.dictionary_decode())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_duration(kind):
        return column
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return column.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return column.cast(pa.string()).fill_null("")
    return _text(column.to_pylist())
