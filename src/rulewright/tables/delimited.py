"""CSV, TSV and other text with a row to a line: its dialect, and its rows.

Rows are read in blocks. A large, regular file that is wanted whole takes a short cut: Arrow reads all of it at once,
and converts the columns that its first rows show to be plain numbers. A later cell that disagrees rules that out.
"""

import csv
import mmap
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedReader, StringIO, TextIOWrapper
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rulewright.errors import InputError, option
from rulewright.model.inputs.notation import GAP_WORDS
from rulewright.model.schema import folded
from rulewright.tables.grid import Block, Grid, has_byte, text_block
from rulewright.tables.layout import SAMPLE_ROWS, Record, find_layout, is_figure, n_filled, usual_width
from rulewright.tables.numbers import fraction_mark
from rulewright.tables.options import FileOptions

# On a tie the earlier wins: in 1,5;2,5 both the semicolon and the comma split every line alike.
_SEPARATORS = "\t;|,"
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "bar": "|", "space": " "}
_SPACE_BEFORE_QUOTE = re.compile(r"""[\t;|,] +["']""")
_SINGLE_QUOTED = re.compile(r"(?:^|[\t;|, ])'[^'\n]+'(?=$|[\t;|, ])", re.MULTILINE)
_DOUBLE_QUOTED = re.compile(r'"[^"\n]*"')
_ESCAPED_QUOTE = re.compile(r'[^\t;|,"\\]\\"[^\t;|,\n"]')
BLOCK_CHARACTERS = 1 << 22
# From this size, a file that is wanted whole is read in bulk.
BULK_CHARACTERS = 1 << 20
_SAMPLE_CHARACTERS = 1 << 18
_FEWEST_SAMPLE_LINES = 20
# A line that only draws a rule, or that ends a DOS file.
_NO_ROW = re.compile(r"[-+=]{3,}|\x1a")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


class Dialect(NamedTuple):
    """The keywords of `csv.reader`."""

    delimiter: str
    quotechar: str = '"'
    escapechar: str | None = None
    # With " " as the delimiter, any run of blanks is then one.
    skipinitialspace: bool = False

    def records(self, lines: Iterable[str], first_line: int = 1) -> Iterator[tuple[Record, int]]:
        """Each record, with the number of lines read so far."""
        if self.delimiter == " " and self.skipinitialspace:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        seen: list[str] = []
        done = 0
        try:
            for cells in csv.reader((seen.append(line) or line for line in lines), **self._asdict()):  # type: ignore[func-returns-value]
                if len(seen) > 1 or (cells and cells[-1].endswith("\n")):
                    # A quote that is never closed would swallow the rows after it.
                    next(csv.reader(seen, **self._asdict(), strict=True))
                yield Record(first_line + done, cells), done + len(seen)
                done += len(seen)
                seen.clear()
        except csv.Error as error:
            raise InputError(
                f"Line {first_line + done} opens a quote that is not closed, or has a cell of over "
                f"{csv.field_size_limit():,} characters."
            ) from error

    def sample(self, lines: Sequence[str], first_line: int) -> list[Record]:
        """The records up to the first that is broken, or cut off by the end of `lines`."""
        records: list[Record] = []
        with suppress(InputError):  # Reading the rows finds it again, if it is real.
            for record, _ in self.records(lines, first_line):
                records.append(record)
        return records


def _find_dialect(lines: Sequence[str], separator: str | None, expected: Collection[str]) -> Dialect:
    """Where `"` gives every row one width, it is the quote, unless it leaves whole cells in single quotes."""
    text = "".join(lines)
    dialect = _dialect_quoting('"', lines, separator, expected)
    if "'" not in text or len(_SINGLE_QUOTED.findall(text)) < max(2, len(lines) / 2, text.count('"') / 2):
        return dialect
    rows = [cells for _, cells in dialect.sample(lines, 1) if len(cells) > 1]
    wrapped = sum(any(cell.lstrip().startswith("'") for cell in cells) for cells in rows)
    regular = len(set(map(len, rows))) == 1 and wrapped < len(rows) / 2
    return dialect if regular else _dialect_quoting("'", lines, separator, expected)


def _dialect_quoting(quote: str, lines: Sequence[str], separator: str | None, expected: Collection[str]) -> Dialect:
    text = "".join(lines)
    escape = "\\" if "\\" in text and _ESCAPED_QUOTE.search(text) else None
    outside = _DOUBLE_QUOTED.sub('""', text) if quote == '"' else text
    base = Dialect(",", quote, escape, f" {quote}" in outside and bool(_SPACE_BEFORE_QUOTE.search(outside)))
    blanks = base._replace(delimiter=" ", skipinitialspace=True)
    if separator == "spaces":
        return blanks
    if separator is not None:
        separator = _NAMED_SEPARATORS.get(separator, separator)
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise InputError(f'A separator is one character, "tab" or "spaces", not {separator!r}.')
        return base._replace(delimiter=separator)
    wanted = set(map(folded, expected))
    if lines and folded(lines[0]) in wanted and not re.search(r"[\t;|]|\D,|,\D", text):
        return base._replace(delimiter="\t")  # One column, whose commas are decimal ones.
    marked = (base._replace(delimiter=mark) for mark in _SEPARATORS if mark in text)
    scores = {dialect: _score(dialect, lines, wanted) for dialect in marked}
    best = max(scores, key=scores.__getitem__, default=base)
    score = scores.get(best, (0, 0.0))
    if not score[1]:
        best, score = base, _score(base, lines, wanted)
    # Spaces are also part of ordinary text, so they only win if the first line has no other separator.
    if score[1] < 0.5 or (score[1] < 1 and best.delimiter not in lines[0]) or best.delimiter == "\t":
        for dialect in (blanks, base._replace(delimiter=" ", skipinitialspace=False)):
            if (spaced := _score(dialect, lines, wanted)) > score and spaced[1] > 0.8:
                best, score = dialect, spaced
    return best


def _score(dialect: Dialect, lines: Sequence[str], wanted: set[str]) -> tuple[int, float]:
    """The most expected names in one line, then the share of lines that have the usual number of cells."""
    records = [record for record in dialect.sample(lines, 1) if record.cells and not record.cells[0].startswith("#")]
    named = max((len(wanted.intersection(map(folded, cells))) for _, cells in records[:50]), default=0) if wanted else 0
    width = usual_width(records)
    if width < 2:
        return named, 0.0
    # A header without the separator speaks against it, as when decimal commas split the rows alone.
    return named, sum(len(cells) == width or not n_filled(cells) for _, cells in records) / len(records)


def delimited_grid(text: TextIOWrapper, options: FileOptions, expected: Collection[str]) -> Grid:
    skipped, separator = options.skip_lines or 0, options.separator
    if skipped < 0:
        raise InputError(f"{option('skip_lines')} must not be negative.")
    if hint := _EXCEL_HINT.fullmatch(text.readline()):
        skipped, separator = max(skipped, 1), separator or hint[1]
    lines = _sample_lines(_from_line(text, skipped + 1))
    dialect = _find_dialect(lines, separator, expected)
    sample = dialect.sample(lines, skipped + 1) or [record for record, _ in dialect.records(lines, skipped + 1)]
    grid = find_layout(sample, options, expected)
    rows = _Rows(text, dialect, grid, len(grid.names), options)
    grid.blocks, grid.gather, grid.expects_point = rows.blocks(), rows.gather, dialect.delimiter == ","
    return grid


def _from_line(text: IO[str], line: int) -> IO[str]:
    text.seek(0)
    for _ in islice(text, line - 1):
        pass
    return text


def _sample_lines(text: IO[str]) -> list[str]:
    lines, size = [], 0
    for line in islice(text, SAMPLE_ROWS):
        lines.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(lines) >= _FEWEST_SAMPLE_LINES:
            break
    return lines


@dataclass
class _Rows:
    """Arrow splits each block of regular lines. Any other block is gone through line by line."""

    text: TextIOWrapper
    dialect: Dialect
    grid: Grid
    width: int
    options: FileOptions
    # Lines of one cell since the last full row: remarks if the file ends here, else a mistake.
    _remarks: list[Record] = field(default_factory=list)
    _n_comments: int = 0
    _last_blank_line: int = 0

    def blocks(self) -> Iterator[Block]:
        text = _from_line(self.text, line := self.grid.first_line)
        while piece := text.read(BLOCK_CHARACTERS):
            rest = text.readline()
            piece = piece + rest if rest.endswith("\n") else (piece + rest).rstrip("\n") + "\n"
            block = None if self._remarks else self._regular(piece, line)
            block, n_lines = (block, len(block.lines)) if block else self._irregular(piece, line)
            line += n_lines
            if len(block.lines):
                yield block
        if self._n_comments:
            self.grid.notes.append(f"Comment lines skipped: {self._n_comments:,}.")
        if self._remarks:
            self.grid.notes.append(f"Skipped the remarks below the table, from line {self._remarks[0].line}.")

    def gather(self, as_text: Collection[int]) -> None:
        """Puts all rows in one block, if the file is large and regular."""
        text, line = self.text, self.grid.first_line
        if len(piece := _from_line(text, line).read(BULK_CHARACTERS)) < BULK_CHARACTERS:
            return
        end = piece.find("\n", max(BULK_CHARACTERS // 16, 100 * self.width)) + 1
        if not (glance := self._regular(piece[: end or piece.rfind("\n") + 1], line)):
            return
        missing, allowed = sorted({*GAP_WORDS, *self.options.missing, " "}), self.options.decimal or ".,"
        known = [cells.filter(pc.invert(pc.is_in(cells, pa.array(missing)))) for cells in glance.columns]
        # A column with no cells to go by stays text.
        known = [cells[:0] if at in as_text else cells for at, cells in enumerate(known)]
        marks = [fraction_mark(cells, allowed) for cells in known]
        whole = [pc.all(pc.match_substring_regex(cells, r"^-?\d{1,18}$")).as_py() for cells in known]
        data, decimal = _all_bytes(text), max(marks) or "."
        integer = pa.int64() if any(whole) and not _may_have_codes(data, self.dialect.delimiter) else pa.string()
        types = [pa.float64() if m == decimal else integer if whole[at] else pa.string() for at, m in enumerate(marks)]
        reading = {"skip_rows": line - 1, "encoding": text.encoding.lower().removesuffix("-sig")}
        if block := self._by_arrow(data, types, line, reading, null_values=missing, decimal_point=decimal):
            self.grid.blocks, self.grid.shown["decimal"] = iter([block]), {decimal}.intersection(marks)

    def _regular(self, piece: str, line: int) -> Block | None:
        """None unless each line is one row of the right width."""
        # To Arrow an empty line would be a row of missing values.
        if self.dialect.skipinitialspace or piece.startswith("\n") or "\n\n" in piece:
            return None
        return self._by_arrow(piece.encode(), [pa.string()] * self.width, line, {})

    def _by_arrow(self, data: Any, types: list[Any], line: int, reading: Any, **converting: Any) -> Block | None:
        """None if a line has another width, or a cell is not of its column's type or has a line end in it."""
        names, (delimiter, quote, escape, _) = list(map(str, range(self.width))), self.dialect
        parsing = {"delimiter": delimiter, "quote_char": quote, "escape_char": escape or False}
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data),
                # A block must hold a whole line.
                arrow_csv.ReadOptions(column_names=names, block_size=max(1 << 20, 1000 * self.width), **reading),
                arrow_csv.ParseOptions(**parsing, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), **converting),
            )
        except pa.ArrowInvalid:
            return None
        spans_lines = any(has_byte(cells, "\n") for cells in table.columns if pa.types.is_string(cells.type))
        return None if spans_lines else Block(table.columns, np.arange(line, line + len(table)))

    def _irregular(self, piece: str, line: int) -> tuple[Block, int]:
        """Reads on past the piece if that ends inside a quoted cell."""
        rows, lines = [], []
        n_lines, n_read = piece.count("\n"), 0
        for record, n_read in self.dialect.records(chain(StringIO(piece), self.text), line):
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
        if not cells and self.width == 1:  # How a spreadsheet saves a missing value in its only column.
            return [""]
        if not n_filled(cells) or _NO_ROW.fullmatch("".join(cells)):
            self._last_blank_line = self._last_blank_line if self._remarks else record.line
            return None
        if len(cells) == self.width and self._remarks and self._remarks[0].line == self._last_blank_line + 1:
            self.grid.notes.append(f"Skipped the title of a section in line {self._remarks[0].line}, and read on.")
            self._remarks.clear()
            return cells
        if cells[0].startswith("#") and not cells[0][1:2].isdigit() and len(cells) != self.width:
            self._n_comments += 1
            return None
        prose = not is_figure(cells[0]) and (self._remarks or " " in cells[0].strip() or not cells[0][:1].isalnum())
        if prose and len(cells) < self.width and len(cells) <= max(1, self.width // 3) and not self.options.pad_rows:
            self._remarks.append(record)
            return None
        line, wrong = self._remarks[0] if self._remarks else record
        if len(wrong) < self.width and not self.options.pad_rows:
            raise InputError(
                f"Line {line} has only {len(wrong)} of the table's {self.width} cells. "
                f"Mend it, or pass {option('pad_rows', True)} if the missing ones are gaps at its end."
            )
        if n_filled(cells[self.width :]):
            raise InputError(
                f"Line {line} has {len(cells)} cells, but the table has {self.width} columns. "
                f"Put quotes around any cell that contains {self.dialect.delimiter!r}, or pass {option('separator')}."
            )
        return cells[: self.width] + [""] * (self.width - len(cells))


def _all_bytes(text: TextIOWrapper) -> bytes | mmap.mmap:
    """A file on disk is mapped, which saves a copy."""
    if isinstance(text.buffer, BufferedReader):
        return mmap.mmap(text.fileno(), 0, access=mmap.ACCESS_READ)
    text.seek(0)
    return bytes(text.buffer.read())


def _may_have_codes(data: Any, separator: str) -> bool:
    """Whether any cell opens as 01 does, which Arrow would take for 1. The NULs of UTF-16 hide the answer."""
    raw, step = np.frombuffer(data, np.uint8), 1 << 18
    for start in range(0, len(raw), step):
        part = raw[start : start + step + 2]
        opening = (part[:-2] <= ord('"')) | (part[:-2] == ord(separator))
        if (opening & (part[1:-1] == ord("0")) & (part[2:] - ord("0") < 10)).any():
            return True
    return not raw[:step].all()
