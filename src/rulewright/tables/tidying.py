"""Rows that are no data: empty ones, the header again, and totals or remarks below the table."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulewright.model.cells import category_codes, is_gap
from rulewright.model.schema import Column
from rulewright.tables.grid import Block, Grid
from rulewright.tables.layout import is_figure, n_filled

_LONGEST_FOOTER = 20
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|average|mean)( \w+)?:?", re.IGNORECASE)
_REMARK = re.compile(
    r"#|\*|©|\(\d+ rows?\)|\d+ (rows|records)|(sources?|notes?|generated|exported|end of)\b", re.IGNORECASE
)


def tidy_blocks(grid: Grid, *, keep_empty: bool = False, known: Mapping[int, Column] | None = None) -> Iterator[Block]:
    """The grid's blocks without such rows. What is left out goes into the grid's notes.

    `known` has a model's columns by their place in the file. A row that opens with one of their categories is data.
    """
    return _tidied(grid, grid.blocks, keep_empty, known or {}) if grid.freeform else grid.blocks


def _tidied(grid: Grid, blocks: Iterator[Block], keep_empty: bool, known: Mapping[int, Column]) -> Iterator[Block]:
    n_empty = n_headers = 0
    block = next(blocks, None)
    while block:
        following = next(blocks, None)
        empty = _rows_equal_to(block, [""] * len(block.columns))
        dropped = np.zeros(len(block.lines), bool)
        dropped[empty] = not keep_empty
        headers = _rows_equal_to(block, grid.names) if grid.has_header and len(grid.names) > 1 else empty[:0]
        dropped[headers] = True
        n_empty, n_headers = n_empty + len(empty), n_headers + len(headers)
        if following is None and (start := _footer_start(block, known)) is not None:
            dropped[start:] = True
            grid.notes.append(f"Skipped the totals or remarks below the table, from {grid.unit} {block.lines[start]}.")
        yield block.take(np.flatnonzero(~dropped)) if dropped.any() else block
        block = following
    if n_empty:
        grid.notes.append(f"Empty rows {'taken as all gaps' if keep_empty else 'skipped'}: {n_empty:,}.")
    if n_headers:
        grid.notes.append(f"Repeats of the header skipped: {n_headers:,}.")


def _rows_equal_to(block: Block, texts: list[str]) -> NDArray[np.intp]:
    pairs = sorted(zip(block.columns, texts, strict=True), key=lambda pair: pa.types.is_string(pair[0].type))
    if any(not pa.types.is_string(column.type) and (text or not column.null_count) for column, text in pairs):
        return np.arange(0)
    rows = np.arange(len(block.lines))
    for column, text in pairs:
        cells = column if len(rows) == len(column) else column.take(rows)
        if pa.types.is_string(cells.type):
            equal = pc.equal(pc.ascii_trim_whitespace(cells), text).to_numpy()
        else:
            equal = cells.is_null().to_numpy()
        rows = rows[equal]
        if not len(rows):
            break
    return rows


def _footer_start(block: Block, known: Mapping[int, Column]) -> int | None:
    """The first of the closing rows that are sparse or totals, and plainly unlike the rows above."""
    last = [column[-1].as_py() for column in block.columns] if len(block.lines) else []
    if all(cell not in (None, "") for cell in last) and not any(_TOTAL.fullmatch(str(cell).strip()) for cell in last):
        return None
    offset = max(len(block.lines) - 2 * _LONGEST_FOOTER, 0)
    tails = (column.slice(offset).to_pylist() for column in block.columns)
    rows = [["" if cell is None else str(cell).strip() for cell in row] for row in zip(*tails, strict=True)]
    width = sum(map(any, zip(*rows, strict=True)))
    start = None
    for index in range(len(rows) - 1, max(len(rows) - _LONGEST_FOOTER, 0), -1):
        filled = [(position, cell) for position, cell in enumerate(rows[index]) if cell]
        if not filled:
            continue
        position, first = filled[0]
        if position in known and category_codes([first], known[position])[0] >= 0:
            break
        total = len(filled) > 1 and _TOTAL.fullmatch(first) and all(is_figure(cell) for _, cell in filled[1:])
        if total and index > 2 and _is_alone(block.columns[position], offset + index):
            start = index
        elif len(filled) > max(1, width // 3) or width < 2:
            break
        elif _is_remark(filled, rows[:index]) or (start == index + 1 and _heads_remarks(rows, index)):
            start = index
    return None if start is None else offset + start


def _heads_remarks(rows: list[list[str]], index: int) -> bool:
    """Totals have no heading, so a sparse row above them is data."""
    return not any(map(str.isdigit, "".join(rows[index]))) and not any(map(_TOTAL.fullmatch, rows[index + 1]))


def _is_alone(column: pa.ChunkedArray, row: int) -> bool:
    return pc.sum(pc.equal(column, column[row])).as_py() == 1


def _is_remark(filled: list[tuple[int, str]], above: list[list[str]]) -> bool:
    """A single word is not enough: that could be a slip in a row of data."""
    position, first = filled[0]
    others = [row[position] for row in above if row[position]]
    if _REMARK.match(first) and not is_figure(first) and not is_gap(first):
        # Identifiers such as #A17 open as a remark does.
        return not any(_REMARK.match(row[position]) for row in above if n_filled(row) > len(filled))
    if " " not in first or is_figure(first) or first in others or len(others) < 3:
        return False
    among_numbers = sum(map(is_figure, others)) > 0.7 * len(others)
    wordier = len(first.split()) > 2 * max(len(other.split()) for other in others)
    return among_numbers or wordier or not any(above[-1])
