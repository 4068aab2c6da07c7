"""The kind of each column of a frame or an array that a caller passes in."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from rulewright.data.limits import check_categories
from rulewright.data.spellings import merge_spellings
from rulewright.errors import InputError
from rulewright.model.inputs.cells import category_text, is_gap, is_null, is_number, plain_number
from rulewright.model.inputs.frames import Cells, Coded, coded
from rulewright.model.schema import Column

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[ T])")
_READINGS = "rulewright.readings"


def record_readings(table: Any, columns: Iterable[Column]) -> None:
    """Leave on a frame or series how its columns were read. As text, since pandas copies `attrs` at each step."""
    if telling := [column for column in columns if column.reading or column.spellings or column.categories]:
        table.attrs[_READINGS] = msgspec.json.encode(telling).decode()


def recorded_readings(table: Any) -> Mapping[str, Column]:
    attrs = getattr(table, "attrs", None)
    recorded = attrs.get(_READINGS, "[]") if isinstance(attrs, dict) else "[]"
    return {column.name: column for column in msgspec.json.decode(recorded, type=list[Column])}


def column_of(read: Column, cells: Cells, *, untyped: bool = False) -> Column:
    """`read` has the name, and what the file reader settled. `untyped` text may stand for whole numbers too."""
    plain = Column(read.name, **read.reading)
    if not isinstance(cells, Coded) and cells.dtype.kind != "b":
        return replace(plain, kind="date") if cells.dtype.kind == "M" else plain
    distinct = coded(cells)
    counts = cell_counts(distinct)
    if not distinct.declared:
        values = [cell for cell, _ in counts if not is_gap(cell)]
        if _are_numbers(read.name, values, untyped) or all(isinstance(cell, timedelta) for cell in values):
            return plain
        if all(isinstance(cell, time) for cell in values):
            return replace(plain, unit="h:mm")
        if all(map(_is_date, values)):
            return replace(plain, kind="date")
    if distinct.ordered:
        check_categories(read.name, len(distinct.cells))
        levels = tuple(dict.fromkeys(category_text(cell) for cell in distinct.cells if not is_null(cell)))
        others = sorted(pair for pair in read.spellings if pair[1] in levels and pair[0] not in levels)
        return Column(read.name, "category", levels, tuple(others), missing=read.missing, ordered=True)
    return _category_column(read, counts)


def cell_counts(cells: Coded) -> list[tuple[Any, int]]:
    """The distinct cells that occur, nulls aside."""
    counts = np.bincount(cells.indices.astype(np.intp) + 1, minlength=len(cells.cells) + 1)[1:].tolist()
    return [(cell, count) for cell, count in zip(cells.cells, counts, strict=True) if count and not is_null(cell)]


def _category_column(read: Column, counts: list[tuple[Any, int]]) -> Column:
    check_categories(name := read.name, len(counts))
    texts: Counter[str] = Counter()
    for cell, count in counts:
        texts[category_text(cell)] += count
    merged = merge_spellings(texts, values=read.categories)
    categories, others = sorted(set(merged.category_of.values())), dict(merged.others())
    for line in merged.notes(name) if others else ():
        logging.getLogger(__name__).warning(line)
    others |= {
        spelling: category for spelling, category in read.spellings if merged.category_of.get(category) == category
    }
    return Column(name, "category", tuple(categories), tuple(sorted(others.items())), missing=read.missing)


def _is_date(cell: Any) -> bool:
    if isinstance(cell, str) and _ISO_DATE.match(cell):
        with suppress(ValueError):
            cell = datetime.fromisoformat(cell.strip())
    return isinstance(cell, date | np.datetime64)


def _are_numbers(name: str, values: list[Any], untyped: bool) -> bool:
    """Whole numbers written as text are codes, but fractions are measurements however they are stored."""
    if all(map(is_number, values)):
        return True
    if not all(isinstance(cell, str) or is_number(cell) for cell in values):
        return False
    parsed = [plain_number(cell) if isinstance(cell, str) else float(cell) for cell in values]
    numbers = [number for number in parsed if number is not None]
    fractions = not all(number.is_integer() for number in numbers)
    if len(numbers) == len(values):
        return fractions or untyped or any(map(is_number, values))
    if fractions and len(numbers) > 10 * (len(values) - len(numbers)):
        raise InputError(
            f"The column {name!r} holds numbers, but also {values[parsed.index(None)]!r}. "
            "Replace that with a number or a gap, or give the column a categorical type."
        )
    return False
