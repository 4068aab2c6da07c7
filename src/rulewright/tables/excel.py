"""Excel and OpenDocument workbooks."""

from collections.abc import Collection, Iterator
from datetime import date
from typing import IO, Any

import numpy as np
import pyarrow as pa

from rulewright.errors import InputError, suggestion
from rulewright.model.cells import category_text
from rulewright.model.schema import folded
from rulewright.tables.grid import Block, Grid
from rulewright.tables.layout import SAMPLE_ROWS, Record, find_layout
from rulewright.tables.options import FileOptions


def excel_grid(stream: IO[bytes], options: FileOptions, expected: Collection[str]) -> Grid:
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(stream)
        sheet, rows = next(_filled_sheets(book, options.sheet), ("", []))
    except python_calamine.CalamineError as error:
        raise InputError(f"This is a damaged or protected workbook, or an archive to unpack first: {error}") from error
    skipped = options.skip_lines or 0
    sample = [Record(line, list(map(_text, row))) for line, row in enumerate(rows[: skipped + SAMPLE_ROWS], 1)]
    layout = find_layout(sample, options, expected, unit="row")
    notes = layout.notes
    if len(book.sheet_names) > 1 and options.sheet is None:
        notes.insert(
            0, f"Read the sheet {sheet!r}, of {', '.join(map(repr, book.sheet_names))}. --sheet picks another."
        )
    body = rows[layout.first_line - 1 :]
    columns = [pa.chunked_array([_column(cells)]) for cells in zip(*body, strict=True)]
    blocks = [Block(columns, np.arange(len(body)) + layout.first_line)] if body else []
    return Grid(layout.names, iter(blocks), notes, unit="row", has_header=layout.has_header)


def _filled_sheets(book: Any, wanted: str | None) -> Iterator[tuple[str, list[list[Any]]]]:
    names = book.sheet_names
    if wanted is not None:
        matches = [name for name in names if folded(name) == folded(wanted)]
        if not matches and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            matches = [names[int(wanted) - 1]]
        if not matches:
            raise InputError(
                f"There is no sheet {wanted!r}, only {', '.join(map(repr, names))}.{suggestion(wanted, names)}"
            )
        names = matches
    else:
        hidden = {sheet.name for sheet in book.sheets_metadata if "Hidden" in str(sheet.visible)}
        names = sorted(names, key=hidden.__contains__)
    for name in names:
        if rows := book.get_sheet_by_name(name).to_python(skip_empty_area=False):
            yield name, rows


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
