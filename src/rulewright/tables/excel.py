"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from datetime import date
from typing import IO, Any

import numpy as np
import pyarrow as pa

from rulewright.errors import InputError, option
from rulewright.model.inputs.cells import category_text
from rulewright.model.schema import folded
from rulewright.tables.grid import Block, Grid
from rulewright.tables.layout import SAMPLE_ROWS, Record, find_layout
from rulewright.tables.options import FileOptions


def excel_grid(stream: IO[bytes], options: FileOptions, expected: Collection[str]) -> Grid:
    import python_calamine

    # The library knows the merged cells of Excel's formats only.
    merges = b"opendocument" not in stream.read(100)
    stream.seek(0)
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(stream)
        sheet, rows = _first_table(book, _candidates(book, options.sheet), merges)
    except python_calamine.CalamineError as error:
        raise InputError(
            f"This is a damaged or protected workbook, or an archive of several files to unpack first: {error}"
        ) from error
    skipped = options.skip_lines or 0
    sample = [Record(line, list(map(_text, row))) for line, row in enumerate(rows[: skipped + SAMPLE_ROWS], 1)]
    grid = find_layout(sample, options, expected, unit="row")
    if len(book.sheet_names) > 1 and options.sheet is None:
        listed = ", ".join(map(repr, book.sheet_names))
        grid.notes.insert(0, f"Read the sheet {sheet!r}, of {listed}. {option('sheet')} picks another.")
    body = rows[grid.first_line - 1 :]
    columns = [pa.chunked_array([_column(cells)]) for cells in zip(*body, strict=True)]
    grid.blocks = [Block(columns, np.arange(len(body)) + grid.first_line)] if body else []
    return grid


def _candidates(book: Any, wanted: str | None) -> list[str]:
    names = book.sheet_names
    if wanted is None:
        hidden = {sheet.name for sheet in book.sheets_metadata if "Hidden" in str(sheet.visible)}
        return sorted(names, key=hidden.__contains__)
    if matches := [name for name in names if folded(name) == folded(wanted)]:
        return matches
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return [names[int(wanted) - 1]]
    raise InputError(f"There is no sheet {wanted!r}, only {', '.join(map(repr, names))}.")


def _first_table(book: Any, names: list[str], merges: bool) -> tuple[str, list[list[Any]]]:
    """The first sheet with more than a column of notes; failing that, the longest."""
    passed = []
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
        rows = sheet.to_python(skip_empty_area=False) if sheet.height else []
        # A cell merged down a column stands for each of its rows.
        for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else ():
            for row in rows[top + 1 : bottom + 1] if left == right < len(rows[0] if rows else ()) else ():
                row[left] = rows[top][left]
        passed.append((name, rows))
        if sheet.width > 1 and sheet.height > 1:
            return passed[-1]
    return max(passed, key=lambda each: len(each[1]), default=("", []))


def _column(cells: tuple[Any, ...]) -> pa.Array:
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    return pa.array(list(map(_text, cells)), pa.string())


def _text(cell: Any) -> str:
    if isinstance(cell, float) and not cell.is_integer():
        text = repr(cell)
        # With three decimals, the point could be taken for a thousands separator.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    return cell.isoformat() if isinstance(cell, date) else category_text(cell)
