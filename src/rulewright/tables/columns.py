"""Gives a column of cells its meaning: numbers, dates or text. Where that is unclear, it stops and says why."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from rulewright.errors import InputError, option
from rulewright.model.inputs.cells import is_gap
from rulewright.model.inputs.encoding import encode_cells, without_codes
from rulewright.model.inputs.notation import (
    CLOCKS,
    DATE_ORDERS,
    LIMIT_SIGNS,
    NO_NUMBER,
    missing_days,
    read_date,
    read_number,
)
from rulewright.model.schema import Column
from rulewright.tables import dates, numbers
from rulewright.tables.grid import Grid, as_text, cast_all, has, spread_sample
from rulewright.tables.options import FileOptions

_GLANCE = 300
_DIGIT = re.compile(r"\d")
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
    # What a model remembers of the column, or the file declares.
    known: Column = Column("")


class _Either(NamedTuple):
    """A column that reads two ways, until an option or another column settles it."""

    option: str
    readings: dict[str, NDArray[Any]]


@dataclass
class ColumnReader:
    """Reads the columns of one file, a block at a time, remembering the conventions that its cells have shown."""

    grid: Grid
    options: FileOptions
    # By column: what a model must remember to read it in the same way, as fields of a Column.
    found: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    # The options of which some column has shown a value that a model did not expect of it.
    _changed: set[str] = field(default_factory=set)

    def read(self, requests: Sequence[Request], witnesses: Iterable[Request] = ()) -> list[Values]:
        """`witnesses` are further columns, looked at only if one of `requests` reads two ways."""
        readings = [self._column(request) for request in requests]
        if any(isinstance(reading, _Either) and reading.option not in self._changed for reading in readings):
            for witness in witnesses:
                with suppress(InputError):
                    self._column(witness)
        return [
            self._settled(request, reading) if isinstance(reading, _Either) else reading
            for request, reading in zip(requests, readings, strict=True)
        ]

    def reading(self, name: str, values: Any) -> Column:
        """What a model must remember. Whole numbers have the file's decimal comma, though they do not show it."""
        if self._has_comma() and values.dtype.kind in "fiu":
            self.found[name].setdefault("decimal", ",")
        return Column(name, missing=self.options.missing, **self.found[name])

    def _has_comma(self) -> bool:
        return self.options.decimal == "," or self.grid.shown["decimal"] == {","}

    def _column(self, request: Request) -> Values | _Either:
        cells, kind, known = request.cells, request.kind, request.known
        missing = (*self.options.missing, *known.missing)
        request = request._replace(known=replace(known, missing=missing)) if self.options.missing else request
        if pa.types.is_timestamp(cells.type) and kind in (None, "date") and not missing_days(missing):
            return cells.to_numpy()
        if kind in (None, "number") and not (pa.types.is_string(cells.type) or pa.types.is_timestamp(cells.type)):
            values = cells.to_numpy()
            whole = kind is None and self.grid.freeform and values.dtype.kind == "f"
            return encode_cells(numbers.as_integers(cells, values) if whole else values, request.known)
        cells = as_text(cells)
        if missing:
            cells = pc.if_else(pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(missing)), "", cells)
        request = request._replace(cells=cells)
        if kind == "category":
            return cells
        may_be_plain = kind != "date" and request.known.unit != "%"
        if may_be_plain and (values := cast_all(cells)) is not None:
            return self._plain(request, cells, values)
        if kind is None and _is_plainly_words(cells):
            return cells
        text = pc.utf8_trim_whitespace(cells)
        text = pc.if_else(pc.is_in(text, pa.array(NO_NUMBER)), None, text)
        if may_be_plain and (values := cast_all(text)) is not None:
            return self._plain(request, text, values) if kind or text.null_count < len(text) else _blank(cells)
        may_be_iso = kind != "number" and "%" not in request.known.date_order
        if may_be_iso and (moments := cast_all(text, "timestamp[us]")) is not None:
            return moments
        sample = spread_sample(text.drop_null())
        if kind == "date" or (kind is None and dates.resembles_dates(sample)):
            return self._dates(request, text, sample)
        return self._spelled(request, text)

    def _note(self, note: str) -> None:
        if note not in self.grid.notes:  # Each block may give it again.
            self.grid.notes.append(note)

    def _plain(self, request: Request, text: pa.ChunkedArray, values: NDArray[np.float64]) -> Values | _Either:
        point = numbers.shows_decimal_point(text)
        if point is None and request.kind is None:
            if numbers.has_leading_zeros(text):
                self._note(f"{request.name!r} has leading zeros, so it is read as codes. See {option('numeric')}.")
                return request.cells
            if self.grid.text_is_typed:
                return request.cells
            return without_codes(numbers.as_integers(text, values), request.known.missing)
        if point is False or (point and self.options.decimal == ","):
            return self._spelled(request, pc.if_else(np.isnan(values), None, pc.utf8_trim_whitespace(text)))
        if point:
            self._agreed(request, "decimal", {".": values})
        return without_codes(values, request.known.missing)

    def _spelled(self, request: Request, text: pa.ChunkedArray) -> Values | _Either:
        sample, name = spread_sample(text.drop_null()), request.name
        unit = request.known.unit if request.kind and not request.lenient else numbers.unit_of(sample)
        readings, unread = _best(
            text, self.options.decimal or ".,", lambda part, mark: numbers.spelled_numbers(part, mark, unit)
        )
        values = next(iter(readings.values()))
        limits = pc.match_substring_regex(text, f"^[{LIMIT_SIGNS}]").fill_null(False).to_numpy() & ~unread
        worded = limits.any() or (unit not in ("", "%") and not (unit in CLOCKS and has(text, ":")))
        if request.kind is None and worded and not _are_measurements(values[~limits]):
            return request.cells
        if unread.any() and not request.lenient:
            return self._mixed(request, values, unread, "number", unit)
        if limits.any():
            self._note(f"In {name!r}, a cell such as {_cell(request, int(limits.argmax()))!r} counts as its limit.")
        if unit == "%" and text.null_count < len(text) and not has(text, "%"):
            self._note(f"{name!r} has no % signs, as it had in training, so it is read as fractions: 0.5 is 50%.")
        if unit in CLOCKS and request.kind is None:
            self._note(f"{name!r} is read as {unit}, in {'hours' if unit == 'h:mm' else 'minutes'}.")
        self.found[name]["unit"] = unit
        decorated = not unit and cast_all(text) is None
        if len(readings) == 1 and (self.options.decimal or has(text, ",") or "," in readings or decorated):
            self.found[name]["decimal"] = next(iter(readings))
        elif decorated and self.grid.expects_point and not self._has_comma():
            self.found[name]["decimal"] = "."
        return self._agreed(
            request, "decimal", {mark: without_codes(each, request.known.missing) for mark, each in readings.items()}
        )

    def _dates(self, request: Request, text: pa.ChunkedArray, sample: list[str]) -> Values | _Either:
        known = request.known
        given = known.date_order if "%" in known.date_order else self.options.date_order
        likely = [given] if given else [*filter(None, [known.date_order]), *dates.likely_orders(sample)]
        orderless = not (given or known.date_order) and all(map(read_date, sample))  # Such as 31 Jan 2024.
        for orders in ([""], likely) if orderless else (likely,):
            readings, unread = _best(text, orders, partial(dates.spelled_dates, first_year=known.first_year))
            if not unread.any():
                break
        if unread.any():
            return self._mixed(request, next(iter(readings.values())), unread, "date")
        order, values = next(iter(readings.items()))
        # A model that has no century of its own keeps the usual one.
        if not known.name and (first := dates.first_year_of(text, order, values)):
            readings = {order: dates.spelled_dates(text, order, first) for order in readings}
            self.found[request.name]["first_year"] = first
            self._note(f"In {request.name!r}, years of two digits are read as {first} to {first + 99}.")
        if len(readings) == 1:
            self.found[request.name]["date_order"] = order
        return self._agreed(request, "date_order", readings) if order in DATE_ORDERS else readings[order]

    def _agreed(self, request: Request, convention: str, readings: dict[str, NDArray[Any]]) -> Values | _Either:
        first, *others = readings.values()
        if not others:
            self.grid.shown[convention].update(readings)
            self._changed |= set() if getattr(request.known, convention) in readings else {convention}
        elif not all(np.array_equal(first, other, equal_nan=True) for other in others):
            return _Either(convention, readings)
        return first

    def _settled(self, request: Request, either: _Either) -> NDArray[Any]:
        remembered = getattr(request.known, either.option)
        shown = self.grid.shown[either.option] if either.option in self._changed or not remembered else {remembered}
        if either.option == "decimal" and not remembered and self.grid.expects_point and not has(request.cells, ","):
            if shown <= {"."}:
                return either.readings["."]
            shown = shown | {"."}
        if len(shown) == 1 and shown <= either.readings.keys():
            self.found[request.name][either.option] = (settled := next(iter(shown)))
            return either.readings[settled]
        first, *others = either.readings.values()
        row = int((np.any([first != other for other in others], axis=0) & ~np.isnan(first)).argmax())
        wording, choices = _DOUBTS[either.option]
        doubt = wording.format(option(either.option, *choices))
        raise InputError(f"{self.place(request, row)}: it is unclear whether {_cell(request, row)!r} {doubt}")

    def _mixed(
        self, request: Request, values: NDArray[Any], unread: NDArray[np.bool_], kind: str, unit: str = ""
    ) -> Values:
        """A column with some cells of another kind is text if they are too many to be slips."""
        n_words, known = int(unread.sum()), values[~np.isnan(values)]
        # Among many different numbers, a word or two stand for gaps or bounds, however often they occur.
        marks = len(request.cells.filter(unread).unique()) <= 2 and len(np.unique(known)) > 10
        if request.kind is None and not marks and not _are_slips(n_words, known):
            if len(known) >= n_words:
                self._note(f"{request.name!r} mixes {kind}s and words, and is read as text. See {option('numeric')}.")
            return request.cells
        row = int(unread.argmax())
        word = _cell(request, row)
        if unit == "%" and (bare := read_number(word, request.known.decimal)) is not None:
            raise InputError(
                f"{self.place(request, row)}: the column holds percentages, so {word!r} could be {bare:g}% or "
                f"{100 * bare:g}%. Write it with its % sign."
            )
        remedies = f"Mend it, or pass {option('missing', word)} if it marks a gap"
        if word.isascii() and not word.isdigit() and any(map(str.isdigit, word)) and not any(map(str.isalpha, word)):
            remedies += f", or {option('decimal' if kind == 'number' else 'date_order')} if the column is misread"
        if request.kind is None:
            remedies += f", or {option('categorical', request.name)} to read the column as text"
        others = f", nor are {n_words - 1:,} later cells" if n_words > 1 else ""
        raise InputError(
            f"{self.place(request, row)}: {word!r} is not a {kind}{f' in {unit}' * bool(unit)}{others}. {remedies}."
        )

    def place(self, request: Request, row: int) -> str:
        return f"In {self.grid.unit} {request.lines[row]}, column {request.name!r}"


def _cell(request: Request, row: int) -> str:
    return str(request.cells[row].as_py()).strip()


def _blank(cells: pa.ChunkedArray) -> Values:
    """A column that is all missing counts as numbers, unless it has marks such as "-" that may be categories."""
    return np.full(len(cells), np.nan) if all(map(is_gap, cells.unique().to_pylist())) else cells


def _best(
    text: pa.ChunkedArray, ways: Iterable[str], read: Callable[[pa.ChunkedArray, str], NDArray[Any]]
) -> tuple[dict[str, NDArray[Any]], NDArray[np.bool_]]:
    """The column as read in each of the ways that leave the fewest cells unread, and those cells."""
    # A glance mostly rules out all ways but one.
    for part in (text.drop_null().slice(0, _GLANCE), text):
        readings = {way: read(part, way) for way in ways}
        n_unread = {way: np.count_nonzero(np.isnan(values)) for way, values in readings.items()}
        ways = [way for way in readings if n_unread[way] == min(n_unread.values())]
    return {way: readings[way] for way in ways}, np.isnan(readings[next(iter(ways))]) & text.is_valid().to_numpy()


def _is_plainly_words(cells: pa.ChunkedArray) -> bool:
    sample = [cell for cell in map(str.strip, spread_sample(cells)) if cell not in NO_NUMBER]
    figures = set(filter(numbers.resembles_number, digits := set(filter(_DIGIT.search, sample))))
    if len(sample) < min(len(cells), 20) or sum(cell in figures for cell in sample) >= 0.3 * len(sample):
        return False
    return not (digits and dates.resembles_dates(sample))


def _are_measurements(values: NDArray[np.float64]) -> bool:
    """A few whole numbers with a unit or a limit are the names of categories: 36 months, or 1, 2 and >2."""
    distinct = np.unique(values[~np.isnan(values)])
    return len(distinct) > 10 or bool((distinct != np.round(distinct)).any())


def _are_slips(n_words: int, known: NDArray[Any]) -> bool:
    """One word among counts is a slip, and so is any among measurements; 2, 3, 4, "5more" is a set of categories."""
    if len(known) <= n_words:
        return False
    if known.dtype.kind == "M" or (known != np.round(known)).any():
        return True
    return n_words <= max(1, len(known) / 100) or (n_words <= len(known) / 5 and len(np.unique(known)) > 10)
