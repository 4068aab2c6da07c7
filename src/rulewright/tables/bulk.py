"""The short cut for a large, regular text file: Arrow reads all of it at once, and converts its plain numbers.

The first rows say which columns those are. If any later line or cell disagrees, there is no short cut.
"""

import codecs
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rulewright.model.cells import GAP_WORDS
from rulewright.tables import numbers
from rulewright.tables.dialects import Dialect
from rulewright.tables.grid import Block
from rulewright.tables.options import FileOptions

_MOST_LABELS = 100


def arrow_table(
    data: Any, dialect: Dialect, types: list[pa.DataType], reading: dict[str, Any], converting: dict[str, Any]
) -> pa.Table | None:
    """None if a line has another width, or a cell is not of its column's type. The UTF-8 is not checked."""
    names = list(map(str, range(len(types))))
    parsing = arrow_csv.ParseOptions(
        delimiter=dialect.separator,
        quote_char=dialect.quote,
        escape_char=dialect.escape or False,
        ignore_empty_lines=False,
    )
    try:
        return arrow_csv.read_csv(
            pa.py_buffer(data),
            # A block must hold a whole line.
            arrow_csv.ReadOptions(column_names=names, block_size=max(1 << 20, 1000 * len(names)), **reading),
            parsing,
            arrow_csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), check_utf8=False, **converting),
        )
    except pa.ArrowInvalid:
        return None


def read_in_bulk(
    data: Any, encoding: str, dialect: Dialect, glance: Block, options: FileOptions, as_text: Collection[int]
) -> tuple[Block, set[str]] | None:
    """All rows from the first of `glance` on, and the decimal mark that the converted columns show, if any."""
    gaps = sorted({*GAP_WORDS, *options.missing, " "})
    texts = [pc.if_else(pc.is_in(cells, pa.array(gaps)), None, cells) for cells in glance.columns]
    shown = [mark for mark in options.decimal or ".," if any(_shows(text, mark) for text in texts)]
    decimal = shown[0] if shown else options.decimal or "."
    types = [
        pa.string() if position in as_text else _type_of(text, decimal, dialect.separator == "," and shown == ["."])
        for position, text in enumerate(texts)
    ]
    first_line = int(glance.lines[0])
    codec = "utf8" if codecs.lookup(encoding).name.startswith("utf-8") else encoding
    reading = {"skip_rows": first_line - 1, "encoding": codec}
    table = arrow_table(data, dialect, types, reading, {"null_values": gaps, "decimal_point": decimal})
    if table is None or spans_lines(table) or not _is_utf8(table):
        return None
    return Block(table.columns, np.arange(first_line, first_line + len(table))), set(shown[:1])


def spans_lines(table: pa.Table) -> bool:
    """Whether a cell has a line end in it: rows are then not lines, and a quote may be unclosed."""
    return any(numbers.has_byte(cells, "\n") for cells in table.columns if pa.types.is_string(cells.type))


def _is_utf8(table: pa.Table) -> bool:
    """Each chunk of text is checked as one long cell, which is several times faster than cell by cell."""
    chunks = (chunk for cells in table.columns if pa.types.is_string(cells.type) for chunk in cells.chunks)
    try:
        for chunk in chunks:
            _, offsets, text = chunk.buffers()
            ends = np.frombuffer(offsets, np.int32, len(chunk) + 1)[[0, -1]]
            pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(ends), text]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _with_point(text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    return text if decimal == "." else pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")


def _shows(text: pa.ChunkedArray, decimal: str) -> bool:
    pointed = _with_point(text, decimal)
    return numbers.plain_numbers(pointed) is not None and bool(numbers.shows_decimal_point(pointed))


def _type_of(text: pa.ChunkedArray, decimal: str, point_is_certain: bool) -> pa.DataType:
    pointed = _with_point(text, decimal)
    values = numbers.plain_numbers(pointed)
    if values is None or np.isnan(values).all():
        return pa.string()
    known, point = values[~np.isnan(values)], numbers.shows_decimal_point(pointed)
    if (known != np.round(known)).any():
        return pa.float64() if point or point_is_certain else pa.string()
    # Codes such as 007, and labels such as 1.0 or +1, keep their spelling.
    if point is None and not numbers.has(text, "+") and not numbers.has_leading_zeros(text):
        return pa.float64() if point_is_certain and np.abs(known).max() < 2**31 else pa.int64()
    return pa.float64() if point and len(np.unique(known)) > _MOST_LABELS else pa.string()
