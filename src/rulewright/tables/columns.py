"""Gives a column of cells its meaning: numbers, dates or text. Where that is unclear, it stops and says why."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulewright.errors import InputError, option
from rulewright.model.cells import GAP_WORDS, is_gap, plain_number
from rulewright.tables import dates, numbers
from rulewright.tables.grid import Grid, as_text, has, spread_sample
from rulewright.tables.options import FileOptions

# Missing values in a column of numbers or dates, though they could be categories.
_NO_NUMBER = frozenset(
    {"-", "--", "---", "–", "—", ".", "..", "na", "n.a.", "N.A.", "N/a", "NAN", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"}
    | {"#NAME?", "#NULL!", "#NV"}
)
_GLANCE = 300
# By the option that settles it: what is in doubt, with a place for the option, and the option's values.
_DOUBTS = {
    "decimal": ("has a decimal mark or a thousands separator. Pass {} to name the decimal mark.", (".", ",")),
    "date_order": ("starts with the day, the month or the year. Pass {}.", ("dmy", "mdy", "ymd")),
}

# Numbers, datetime64, or text as it was written.
Values: TypeAlias = NDArray[Any] | pa.ChunkedArray


class Request(NamedTuple):
    name: str
    cells: pa.ChunkedArray
    lines: NDArray[np.int64]
    # "number", "category" or "date"; None to find out.
    kind: str | None = None
    # Whether a cell that is no number counts as missing.
    lenient: bool = False


class _Either(NamedTuple):
    """A column that reads two ways, until an option or another column settles it."""

    option: str
    readings: dict[str, NDArray[Any]]


@dataclass
class ColumnReader:
    """Reads the columns of one file, a block at a time, remembering the conventions that its cells have shown."""

    grid: Grid
    options: FileOptions
    _shown: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def read(self, requests: Sequence[Request], witnesses: Iterable[Request] = ()) -> list[Values]:
        """`witnesses` are further columns, looked at only if one of `requests` reads two ways."""
        readings = [self._column(request) for request in requests]
        if any(isinstance(reading, _Either) and not self._shown[reading.option] for reading in readings):
            for witness in witnesses:
                with suppress(InputError):
                    self._column(witness)
        return [
            self._settled(request, reading) if isinstance(reading, _Either) else reading
            for request, reading in zip(requests, readings, strict=True)
        ]

    def _column(self, request: Request) -> Values | _Either:
        cells, kind = request.cells, request.kind
        if not pa.types.is_string(cells.type):
            stored = "date" if pa.types.is_timestamp(cells.type) else "number"
            if kind in (None, stored):
                stored_values = cells.to_numpy()
                whole = kind is None and self.grid.freeform and pa.types.is_floating(cells.type)
                return self._mask_missing(numbers.as_integers(cells, stored_values) if whole else stored_values)
            request = request._replace(cells=(cells := as_text(cells)))
        if self.options.missing:
            marked = pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(self.options.missing))
            request = request._replace(cells=(cells := pc.if_else(marked, "", cells)))
        if kind == "category":
            return cells
        if kind != "date" and (values := numbers.plain_numbers(cells)) is not None:
            return self._plain(request, cells, values)
        if kind is None and _is_plainly_words(cells):
            return cells
        if kind != "number" and (moments := dates.iso_dates(cells)) is not None:
            return moments
        text = pc.utf8_trim_whitespace(cells)
        text = pc.if_else(pc.is_in(text, pa.array(GAP_WORDS | _NO_NUMBER)), None, text)
        if kind != "date" and (values := numbers.plain_numbers(text)) is not None:
            return self._plain(request, text, values) if kind or text.null_count < len(text) else _blank(cells)
        if kind == "date" or (kind is None and dates.resembles_dates(text.drop_null())):
            return self._dates(request, text)
        return self._spelled(request, text)

    def _mask_missing(self, values: NDArray[Any]) -> NDArray[Any]:
        marks = [number for word in self.options.missing if (number := plain_number(word)) is not None]
        return np.where(np.isin(values, marks), np.nan, values) if marks and values.dtype.kind != "M" else values

    def _plain(self, request: Request, text: pa.ChunkedArray, values: NDArray[np.float64]) -> Values | _Either:
        point = numbers.shows_decimal_point(text)
        if point is None and request.kind is None:
            if numbers.has_leading_zeros(text):
                self.grid.notes.append(
                    f"{request.name!r} has leading zeros, so it is read as codes. See {option('numeric')}."
                )
                return request.cells
            return self._mask_missing(numbers.as_integers(text, values))
        if point is False or (point and self.options.decimal == ","):
            return self._spelled(request, pc.if_else(np.isnan(values), None, pc.utf8_trim_whitespace(text)))
        if point:
            self._shown["decimal"].add(".")
        return self._mask_missing(values)

    def _spelled(self, request: Request, text: pa.ChunkedArray) -> Values | _Either:
        marks = self.options.decimal or ".,"
        # Only a cell such as 72.401 reads both ways, so a glance mostly rules one of them out.
        glance = text.drop_null().slice(0, _GLANCE)
        unread = {mark: numbers.spelled_numbers(glance, mark).n_unread for mark in marks}
        if request.kind is None and min(unread.values()) > 0.7 * len(glance):
            return request.cells
        found = {mark: numbers.spelled_numbers(text, mark) for mark in marks if unread[mark] == min(unread.values())}
        best = min(found.values(), key=lambda reading: reading.n_unread)
        if best.unread is not None and not request.lenient:
            return self._mixed(request, best.values, best.unread, "number")
        readings = {mark: each.values for mark, each in found.items() if each.n_unread == best.n_unread}
        return self._agreed("decimal", {mark: self._mask_missing(each) for mark, each in readings.items()})

    def _dates(self, request: Request, text: pa.ChunkedArray) -> Values | _Either:
        if (values := dates.iso_dates(text)) is not None:
            return values
        order = self.options.date_order
        found = {order: dates.spelled_dates(text, order, insisted=True)} if order else dates.plausible_readings(text)
        best = min(found.values(), key=lambda reading: reading.unread.sum())
        if best.unread.any():
            return self._mixed(request, best.values, best.unread, "date")
        readings = {order: each.values for order, each in found.items() if not each.unread.any()}
        return self._agreed("date_order", readings)

    def _agreed(self, convention: str, readings: dict[str, NDArray[Any]]) -> Values | _Either:
        first, *others = readings.values()
        if not others:
            self._shown[convention].update(readings)
        elif not all(np.array_equal(first, other, equal_nan=True) for other in others):
            return _Either(convention, readings)
        return first

    def _settled(self, request: Request, either: _Either) -> NDArray[Any]:
        shown = self._shown[either.option]
        if either.option == "decimal" and self.grid.expects_point and not has(request.cells, ","):
            shown = shown | {"."}
        if either.option == "decimal":
            shown = shown | self.grid.decimal_marks
        if len(shown) == 1 and shown <= either.readings.keys():
            return either.readings[next(iter(shown))]
        first, *others = either.readings.values()
        row = int((np.any([first != other for other in others], axis=0) & ~np.isnan(first)).argmax())
        wording, choices = _DOUBTS[either.option]
        doubt = wording.format(option(either.option, *choices))
        raise InputError(f"{self._place(request, row)}: it is unclear whether {_cell(request, row)!r} {doubt}")

    def _mixed(self, request: Request, values: NDArray[Any], unread: NDArray[np.bool_], kind: str) -> Values:
        """A column with some cells of another kind is text if they are too many to be slips."""
        n_words, known = int(unread.sum()), values[~np.isnan(values)]
        if request.kind is None and not _are_slips(n_words, known):
            if len(known) >= n_words:
                self.grid.notes.append(f"{request.name!r} mixes {kind}s and words, and is read as text.")
            return request.cells
        row = int(unread.argmax())
        word = _cell(request, row)
        remedies = f"Mend it, or pass {option('missing', word)} if it marks a gap"
        if word.isascii() and not word.isdigit() and any(map(str.isdigit, word)) and not any(map(str.isalpha, word)):
            remedies += f", or {option('decimal' if kind == 'number' else 'date_order')} if the column is misread"
        if request.kind is None:
            remedies += f", or {option('categorical', request.name)} to read the column as text"
        others = f", nor are {n_words - 1:,} later cells" if n_words > 1 else ""
        raise InputError(f"{self._place(request, row)}: {word!r} is not a {kind}{others}. {remedies}.")

    def _place(self, request: Request, row: int) -> str:
        return f"In {self.grid.unit} {request.lines[row]}, column {request.name!r}"


def _cell(request: Request, row: int) -> str:
    return str(request.cells[row].as_py()).strip()


def _blank(cells: pa.ChunkedArray) -> Values:
    """A column that is all missing counts as numbers, unless it has marks such as "-" that may be categories."""
    return np.full(len(cells), np.nan) if all(map(is_gap, cells.unique().to_pylist())) else cells


def _is_plainly_words(cells: pa.ChunkedArray) -> bool:
    sample = [cell for cell in map(str.strip, spread_sample(cells)) if cell not in GAP_WORDS and cell not in _NO_NUMBER]
    figures = set(filter(numbers.resembles_number, set(sample)))
    if len(sample) < min(len(cells), 20) or sum(cell in figures for cell in sample) >= 0.3 * len(sample):
        return False
    return not (any(map(str.isdigit, "".join(sample))) and dates.resembles_dates(pa.chunked_array([sample])))


def _are_slips(n_words: int, known: NDArray[Any]) -> bool:
    """One word among counts is a slip, and so is any among measurements; 2, 3, 4, "5more" is a set of categories."""
    if len(known) <= n_words:
        return False
    if known.dtype.kind == "M" or (known != np.round(known)).any():
        return True
    return n_words <= max(1, len(known) / 100) or (n_words <= len(known) / 5 and len(np.unique(known)) > 10)
