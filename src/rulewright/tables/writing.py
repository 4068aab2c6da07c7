"""CSV that is safe to open in a spreadsheet."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
# A spreadsheet runs nothing for a number or a lone sign.
_HARMLESS = r"^\s*([+-]?[\d.,]*\d\.?([eE][+-]?\d+)?%?|[+-]+|-inf)\s*$"


def csv_text(cells: Any) -> pa.Array:
    """Text as CSV cells. What would run as a formula gets a leading apostrophe, which spreadsheets hide."""
    formula = pc.and_not(pc.match_substring_regex(cells, _FORMULA_START), pc.match_substring_regex(cells, _HARMLESS))
    if pc.any(formula).as_py():
        cells = pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)
    # Semicolons and tabs too, since they separate cells for spreadsheets in much of the world.
    special = pc.match_substring_regex(cells, '[",;\t\r\n]')
    if pc.any(special).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        cells = pc.if_else(special, quoted, cells)
    return cells.fill_null("")


def csv_numbers(numbers: Any) -> pa.Array:
    """The shortest text that reads back exactly; NaN is an empty cell."""
    return pa.array(numbers, mask=np.isnan(numbers)).cast(pa.string()).fill_null("")


def csv_lines(columns: Sequence[Any]) -> bytes:
    """Rows of cells that `csv_text` or `csv_numbers` made."""
    lines = pc.binary_join_element_wise(*columns, ",")
    if len(columns) == 1:  # Readers pass over an empty line.
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)
    return "\n".join([*lines.to_pylist(), ""]).encode()


def csv_header(names: Sequence[str]) -> bytes:
    return (",".join(csv_text(pa.array(names, pa.string())).to_pylist()) + "\n").encode()


def csv_column(column: Any) -> pa.Array:
    """A pandas series, of any type."""
    if column.dtype.kind in "if":
        return csv_numbers(column.to_numpy())
    if column.dtype.kind == "M":
        timed = (column.dropna() != column.dropna().dt.normalize()).any()
        column = column.dt.strftime("%Y-%m-%dT%H:%M:%S" if timed else "%Y-%m-%d")
    return csv_text(pa.array(column.astype("string"), pa.string()))


def csv_frame(frame: Any) -> bytes:
    """A pandas frame, without its index."""
    return csv_header(list(frame)) + csv_lines([csv_column(column) for _, column in frame.items()])
