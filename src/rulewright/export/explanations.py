"""Explanations as CSV."""

from typing import IO

import pandas as pd
import pyarrow as pa

from rulewright.model.storage import Model
from rulewright.tables.writing import csv_header, csv_lines, csv_numbers, csv_text

# An explanation is many times as wide as its table, so it is made in blocks.
_BLOCK_ROWS = 20_000


def _cells(column: pd.Series) -> pa.Array:
    return (
        csv_numbers(column.to_numpy())
        if column.dtype.kind in "if"
        else csv_text(pa.array(column.astype("string"), pa.string()))
    )


def write_explanations(model: Model, rows: pd.DataFrame, stream: IO[bytes]) -> None:
    """The column `row` is the frame's index plus 1."""
    for first in range(0, len(rows), _BLOCK_ROWS):
        block = rows[first : first + _BLOCK_ROWS]
        frame = model.explain(block)
        # A combiner has a line for each class, and says which row it belongs to.
        numbers = (block.index + 1)[frame.pop("row") if "row" in frame else slice(None)]
        if not first:
            stream.write(csv_header(["row", *frame]))
        stream.write(csv_lines([csv_numbers(numbers.to_numpy()), *(_cells(column) for _, column in frame.items())]))
