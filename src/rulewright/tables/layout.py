"""Where the table lies in a file that people laid out: its header, and the titles, totals and remarks around it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, filterfalse, islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulewright.data.limits import check_width
from rulewright.errors import InputError, option
from rulewright.model.inputs.cells import category_codes, is_gap, plain_number
from rulewright.model.inputs.notation import read_number
from rulewright.model.schema import Column, folded
from rulewright.tables.grid import Block, Grid, automatic_name
from rulewright.tables.options import FileOptions

SAMPLE_ROWS = 200
_LONGEST_TITLE = 50
# A number or a date in any spelling: digits, and no word.
_FIGURE = re.compile(r"[^\w]*\d[\d\W]*([eET][\d\W]+Z?)?")
_NO_UNIT = re.compile(r"[-–:]*|\(.*\)|\[.*\]")
_LONGEST_FOOTER = 20
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|average|mean)( \w+)?:?", re.IGNORECASE)
_REMARK = re.compile(
    r"#|\*|©|\(\d+ rows?\)|\d+ (rows|records)|(sources?|notes?|generated|exported|end of)\b", re.IGNORECASE
)


class Record(NamedTuple):
    line: int  # Where it starts, from 1.
    cells: list[str]


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def n_filled(cells: Sequence[str]) -> int:
    return len(cells) - list(map(str.strip, cells)).count("")


def usual_width(records: Sequence[Record]) -> int:
    """The commonest number of cells, of lines that have more than one if there are such."""
    widths = Counter(len(record.cells) for record in records)
    return max(widths, key=lambda width: (widths[width] * (1 if width > 1 else 0.25), width), default=0)


def find_layout(sample: Sequence[Record], options: FileOptions, expected: Collection[str], unit: str = "line") -> Grid:
    """The grid without its blocks."""
    records = [record for record in sample if record.line > (options.skip_lines or 0) and n_filled(record.cells)]
    if not records:
        raise InputError("The table is empty.")
    check_width(len(records[0].cells))
    start = None if options.header is False else _row_naming(records, expected)
    has_header = True if start is not None else options.header
    if start is None:
        start = 0 if options.skip_lines is not None else _first_full_row(records)
    first, body = records[start], records[start + 1 :]
    if has_header is None and expected and all(re.fullmatch(r"column\d+", name) for name in expected):
        has_header = False
    if has_header is None:
        has_header = _is_header(first, body, unit)
    if not has_header:
        return _headerless(records, start, unit)
    notes = [f"Skipped what is above the header in {unit} {first.line}."] if start else []
    counts = (count for count in (3, 2, 1) if all(_is_subheading(row, body[count:]) for row in body[:count]))
    if subheadings := body[: next(counts, 0)]:
        lines = " and ".join(str(row.line) for row in subheadings)
        notes.append(f"Skipped the units or further headings in {unit} {lines}.")
    last = records[start + len(subheadings)]
    # A quoted cell may span lines.
    last_line = last.line + (sum(cell.count("\n") for cell in last.cells) if unit == "line" else 0)
    return Grid(_names(first.cells, body[len(subheadings) :]), (), notes, unit, last_line + 1)


def _is_subheading(row: Record, below: Sequence[Record]) -> bool:
    """Whether the row has words over several columns of numbers: units alone, or a new heading for every column."""
    if len(below) < 3 or any(map(is_figure, row.cells)):
        return False
    columns = zip(row.cells, *(record.cells for record in below[:3]), strict=False)
    tops = [(top.strip(), any(map(is_figure, cells))) for top, *cells in columns]
    units = [top for top, numeric in tops if numeric and not is_gap(top)]
    others = [top for top, numeric in tops if not numeric and not _NO_UNIT.fullmatch(top)]
    if len(units) < max(2, sum(numeric for _, numeric in tops) / 2):
        return False
    cells_below = {cell.strip() for record in below for cell in record.cells}
    return not others or (
        len(set(units)) == len(units) and cells_below.isdisjoint([*units, *others]) and not any(map(read_number, units))
    )


def _row_naming(records: Sequence[Record], expected: Collection[str]) -> int | None:
    """The row that has the most of the names that a model knows."""
    wanted = set(map(folded, expected))
    found = [len(wanted.intersection(map(folded, record.cells))) for record in records[:_LONGEST_TITLE]]
    most = max(found)
    # A few numeric names could be chance in a row of data.
    needed = len(wanted) // 2 if any(map(is_figure, wanted)) else 0
    return found.index(most) if most > needed else None


def _first_full_row(records: Sequence[Record]) -> int:
    """Titles have far fewer cells than the table has columns, even if padded with separators."""
    width = usual_width(records)
    rows = [record.cells for record in records[-SAMPLE_ROWS // 2 :] if len(record.cells) == width]
    used = [position for position, cells in enumerate(zip(*rows, strict=True)) if any(map(str.strip, cells))]
    full = (index for index, record in enumerate(records[:_LONGEST_TITLE]) if _is_full(record.cells, width, used))
    start = next(full, 0)
    for index in full:
        # A wordy title, or headings over groups of columns, give way to a later row that is plainly the header.
        upper, lower = records[start], records[index]
        if lower.line == upper.line + 1 and n_filled(lower.cells) <= n_filled(upper.cells):
            break
        for_header, for_data = _votes(lower.cells, records[index + 1 :])
        if for_data or len(for_header) < 2 or lower.cells == upper.cells:
            break
        start = index
    return start


def _is_full(cells: list[str], width: int, used: list[int]) -> bool:
    filled = n_filled(cells)
    comment = cells[0].startswith("#") and len(cells) != width
    caption = cells[0].rstrip().endswith(":") and filled <= 2 < len(used)
    unnamed_first = filled == len(used) - 1 and len(cells) == width and not cells[used[0]].strip()
    return (filled > len(used) / 2 or unnamed_first) and not comment and not caption


def _headerless(records: Sequence[Record], start: int, unit: str) -> Grid:
    width = usual_width(records)
    for index, (line, cells) in enumerate(records[:start]):
        if len(cells) == width and (any(map(is_figure, cells)) or not cells[0].strip()):
            start = index  # A row of data with many missing values.
            break
        if n_filled(cells) > 1 and not cells[0].startswith("#"):
            raise InputError(
                f"Line {line} has {n_filled(cells)} names, but the rows below have {width} cells. "
                f"Pass {option('skip_lines', records[start].line - 1)} if it is a title, "
                f"or {option('separator')} if that is misread."
            )
    notes = [f"Found no header, so the columns are {automatic_name(0)} to {automatic_name(width - 1)}."]
    return Grid([""] * width, (), notes, unit, records[start].line, has_header=False)


def _names(header: list[str], body: Sequence[Record]) -> list[str]:
    names = [name.strip() for name in header]
    if names[0].startswith("# "):  # As NumPy writes a header.
        names[0] = names[0][2:] if not names[0].startswith("# of ") else names[0]
    while body and len(names) > usual_width(body) and not names[-1]:
        names.pop()
    rows = [record.cells for record in body if len(record.cells) > 1]
    if len(names) > 1 and rows and all(len(cells) == len(names) + 1 for cells in rows):
        # R writes row names under no heading. Otherwise the rows end in a separator that the header lacks.
        labels = [cells[0] for cells in rows]
        counted = (
            all(map(str.isdecimal, labels)) and all(int(a) < int(b) for a, b in pairwise(labels)) and len(rows) > 4
        )
        named = len(set(labels)) == len(labels) > 4 and not any(map(is_figure, labels))
        if any(cells[-1].strip() for cells in rows) and (counted or named):
            return ["", *names]
        return [*names, ""] if not any(cells[-1].strip() for cells in rows) else names
    return names


def _votes(first: list[str], body: Sequence[Record]) -> tuple[list[int], list[int]]:
    """The columns whose first cell is unlike those below it, and those where it is like them."""
    rows = [record.cells for record in body if n_filled(record.cells) > 1 and record.cells != first]
    for_header: list[int] = []
    for_data: list[int] = []
    for position, cell in enumerate(first):
        below = [row[position] for row in rows if position < len(row)]
        if is_gap(cell) or not (nearest := list(islice(filterfalse(is_gap, below), 20))):
            continue
        if sum(map(is_figure, nearest)) > 0.8 * len(nearest):
            (for_data if is_figure(cell) else for_header).append(position)
        elif (counts := Counter(map(folded, filterfalse(is_gap, below))))[folded(cell)]:
            for_data.append(position)
        elif len(nearest) >= 10 and min(counts.values()) > 2:
            for_header.append(position)
    return for_header, for_data


def _is_header(first: Record, body: Sequence[Record], unit: str) -> bool:
    for_header, for_data = _votes(first.cells, body)
    if not body:
        return not any(map(is_figure, first.cells))
    if not for_data or len(for_header) > len(for_data):
        return True
    if for_header or _looks_like_labels(first, body, for_data):
        position = for_data[0]
        raise InputError(
            f"{unit.capitalize()} {first.line} may be a header or data: column {position + 1} has "
            f"{first.cells[position].strip()!r}. Pass {option('header', True, False)}."
        )
    return False


def _looks_like_labels(first: Record, body: Sequence[Record], positions: list[int]) -> bool:
    """Headings such as 0, 1, 2 or years or wavelengths run in order, as the rows below do not."""

    def in_order(cells: list[str]) -> bool:
        numbers = [plain_number(cells[position]) for position in positions if position < len(cells)]
        steps = [b - a for a, b in pairwise(number for number in numbers if number is not None)]
        rising = bool(steps) and min(steps) > 0
        even = len(set(steps)) == 1 and (len(steps) > 1 or numbers[0] == 0 or numbers[0] in range(1900, 2100))
        return rising and (len(steps) >= 4 or even)

    if len(first.cells) > 1 and len(positions) < len(first.cells) / 2 and not any(map(is_gap, first.cells)):
        return True
    return in_order(first.cells) and sum(in_order(record.cells) for record in body) < len(body) / 2


def tidy_blocks(grid: Grid, keep_empty: bool, known: Mapping[int, Column]) -> Iterator[Block]:
    """The grid's blocks without empty rows, repeats of the header and the footer, which go into the grid's notes.

    `known` has a model's columns by their place in the file. A row that holds a value for one of them is data.
    """
    if not grid.freeform:
        yield from grid.blocks
        return
    n_empty = n_headers = 0
    for block, following in pairwise(chain(grid.blocks, [None])):
        assert block is not None
        empty = _rows_equal_to(block, [""] * len(block.columns))
        dropped = np.zeros(len(block.lines), bool)
        dropped[empty] = not keep_empty
        headers = _rows_equal_to(block, grid.names) if grid.has_header and len(grid.names) > 1 else empty[:0]
        dropped[headers] = True
        n_empty, n_headers = n_empty + len(empty), n_headers + len(headers)
        if following is None and (start := _footer_start(block, known)) is not None:
            dropped[start:] = True
            grid.notes.append(f"Skipped the totals or remarks below the table, from {grid.unit} {block.lines[start]}.")
        if not dropped.all():
            yield block.take(np.flatnonzero(~dropped)) if dropped.any() else block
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
        equal = pc.equal(pc.ascii_trim_whitespace(cells), text) if pa.types.is_string(cells.type) else cells.is_null()
        rows = rows[equal.to_numpy()]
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
        if _holds_inputs(filled, known):
            break
        total = _TOTAL.fullmatch(first) if len(filled) > 1 and all(is_figure(cell) for _, cell in filled[1:]) else None
        if total and total[3]:  # Total Energies is a firm, unless its figures are as large as sums would be.
            sums = (_size(cell) >= _size(row[at]) for at, cell in filled[1:] for row in rows[:index])
            total = total if all(sums) else None
        column = block.columns[position]  # A word that recurs in it is a category, not the label of a total.
        if total and index > 2 and pc.sum(pc.equal(column, column[offset + index])).as_py() == 1:
            start = index
        elif len(filled) > max(1, width // 3) or width < 2:
            break
        elif _is_remark(filled, rows[:index]) or (start == index + 1 and _heads_remarks(rows, index)):
            start = index
    return None if start is None else offset + start


def _holds_inputs(filled: list[tuple[int, str]], known: Mapping[int, Column]) -> bool:
    """Not if a word stands where the model needs a number: that labels a total."""
    cells = [(cell, known[at]) for at, cell in filled if at in known and not is_gap(cell)]
    figures = [
        any(map(str.isdigit, cell)) and not _REMARK.match(cell) for cell, column in cells if column.kind != "category"
    ]
    if figures:
        return all(figures) and (len(filled) > 1 or is_figure(filled[0][1]))
    return any(category_codes([cell], column)[0] >= 0 or len(filled) > 1 for cell, column in cells)


def _size(cell: str) -> float:
    return abs(read_number(cell, ".") or 0)


def _heads_remarks(rows: list[list[str]], index: int) -> bool:
    """Totals have no heading, so a sparse row above them is data."""
    return not any(map(str.isdigit, "".join(rows[index]))) and not any(map(_TOTAL.fullmatch, rows[index + 1]))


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
