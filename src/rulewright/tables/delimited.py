"""CSV, TSV and other text with a row to a line."""

import mmap
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from io import BufferedReader, StringIO, TextIOWrapper
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from rulewright.errors import InputError, option
from rulewright.tables.bulk import arrow_table, read_in_bulk, spans_lines
from rulewright.tables.dialects import Dialect, find_dialect
from rulewright.tables.grid import Block, Grid, text_block
from rulewright.tables.layout import SAMPLE_ROWS, Record, find_layout, is_figure, n_filled
from rulewright.tables.options import FileOptions

BLOCK_CHARACTERS = 1 << 22
# From this size, a file that is wanted whole is read in bulk.
BULK_CHARACTERS = 1 << 20
_SAMPLE_CHARACTERS = 1 << 18
_FEWEST_SAMPLE_LINES = 20
_DOS_END = "\x1a"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


def delimited_grid(text: TextIOWrapper, options: FileOptions, expected: Collection[str]) -> Grid:
    skipped, separator = options.skip_lines or 0, options.separator
    if skipped < 0:
        raise InputError(f"{option('skip_lines')} must not be negative.")
    if hint := _EXCEL_HINT.fullmatch(text.readline()):
        skipped, separator = max(skipped, 1), separator or hint[1]
    lines = _sample_lines(_from_line(text, skipped + 1))
    dialect = find_dialect(lines, separator, expected)
    sample = dialect.sample(lines, skipped + 1) or [record for record, _ in dialect.records(lines, skipped + 1)]
    layout = find_layout(sample, options, expected)
    rows = _Rows(dialect, len(layout.names), options.pad_rows, layout.notes)
    grid = Grid(
        layout.names,
        rows.blocks(text, layout.first_line),
        layout.notes,
        has_header=layout.has_header,
        expects_point=dialect.separator == ",",
    )
    grid.gather = partial(_gather, grid, text, rows, layout.first_line, options)
    return grid


def _gather(
    grid: Grid, text: TextIOWrapper, rows: "_Rows", first_line: int, options: FileOptions, as_text: Collection[int]
) -> None:
    if len(piece := _from_line(text, first_line).read(BULK_CHARACTERS)) < BULK_CHARACTERS:
        return
    end = piece.find("\n", max(BULK_CHARACTERS // 16, 100 * rows.width)) + 1
    glance = rows.regular(piece[: end or piece.rfind("\n") + 1], first_line)
    if glance and (
        found := read_in_bulk(_all_bytes(text.buffer), text.encoding, rows.dialect, glance, options, as_text)
    ):
        grid.blocks, grid.decimal_marks = iter([found[0]]), found[1]


def _all_bytes(stream: Any) -> bytes | mmap.mmap:
    """A file on disk is mapped, which saves a copy."""
    if isinstance(stream, BufferedReader):
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    stream.seek(0)
    return stream.read()


def _from_line(text: IO[str], line: int) -> IO[str]:
    text.seek(0)
    for _ in islice(iter(text.readline, ""), line - 1):
        pass
    return text


def _sample_lines(text: IO[str]) -> list[str]:
    lines, size = [], 0
    for line in islice(iter(text.readline, ""), SAMPLE_ROWS):
        lines.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(lines) >= _FEWEST_SAMPLE_LINES:
            break
    return lines


@dataclass
class _Rows:
    """Arrow splits each block of regular lines. Any other block is gone through line by line."""

    dialect: Dialect
    width: int
    pad_rows: bool
    notes: list[str]
    # Lines of one cell since the last full row: remarks if the file ends here, else a mistake.
    _remarks: list[Record] = field(default_factory=list)
    _n_comments: int = 0

    def blocks(self, text: IO[str], line: int) -> Iterator[Block]:
        _from_line(text, line)
        while piece := text.read(BLOCK_CHARACTERS):
            rest = text.readline()
            piece = piece + rest if rest.endswith("\n") else (piece + rest).rstrip("\n") + "\n"
            block = None if self._remarks else self.regular(piece, line)
            block, n_lines = (block, len(block.lines)) if block else self._irregular(piece, text, line)
            line += n_lines
            if len(block.lines):
                yield block
        if self._n_comments:
            self.notes.append(f"Comment lines skipped: {self._n_comments:,}.")
        if self._remarks:
            self.notes.append(f"Skipped the remarks below the table, from line {self._remarks[0].line}.")

    def regular(self, piece: str, line: int) -> Block | None:
        """None unless each line is one row of the right width."""
        # To Arrow an empty line would be a row of gaps.
        if self.dialect.padded or piece.startswith("\n") or "\n\n" in piece:
            return None
        table = arrow_table(piece.encode(), self.dialect, [pa.string()] * self.width, {}, {})
        if table is None or spans_lines(table):
            return None
        return Block(table.columns, np.arange(line, line + len(table)))

    def _irregular(self, piece: str, text: IO[str], line: int) -> tuple[Block, int]:
        """Reads on past the piece if that ends inside a quoted cell."""
        rows, lines = [], []
        n_lines, n_read = piece.count("\n"), 0
        for record, n_read in self.dialect.records(chain(StringIO(piece), iter(text.readline, "")), line):
            regular = len(record.cells) == self.width and not self._remarks
            if cells := record.cells if regular else self._mended(record):
                rows.append(cells)
                lines.append(record.line)
            if n_read >= n_lines:
                break
        return text_block(rows, lines), n_read

    def _mended(self, record: Record) -> list[str] | None:
        """The cells of a row of the wrong width, or None if it is no row at all."""
        cells = record.cells
        if not cells and self.width == 1:  # How a spreadsheet saves a gap in its only column.
            return [""]
        if not n_filled(cells) or cells == [_DOS_END]:
            return None
        if cells[0].startswith("#") and not cells[0][1:2].isdigit() and len(cells) != self.width:
            self._n_comments += 1
            return None
        prose = not is_figure(cells[0]) and (self._remarks or " " in cells[0].strip() or not cells[0][:1].isalnum())
        if prose and len(cells) < self.width and len(cells) <= max(1, self.width // 3) and not self.pad_rows:
            self._remarks.append(record)
            return None
        line, wrong = self._remarks[0] if self._remarks else record
        if len(wrong) < self.width and not self.pad_rows:
            raise InputError(
                f"Line {line} has only {len(wrong)} of the table's {self.width} cells. "
                f"Mend it, or pass {option('pad_rows', True)} if the missing ones are gaps at its end."
            )
        if n_filled(cells[self.width :]):
            raise InputError(
                f"Line {line} has {len(cells)} cells, but the table has {self.width} columns. "
                f"Put quotes around any cell that contains {self.dialect.separator!r}, or pass {option('separator')}."
            )
        return cells[: self.width] + [""] * (self.width - len(cells))
