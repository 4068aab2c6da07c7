"""The kind of each column of a frame or an array that a caller passes in."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import numpy as np

from rulewright.data.limits import check_categories
from rulewright.data.spellings import describe_merges, merge_spellings
from rulewright.errors import InputError
from rulewright.model.cells import category_text, is_gap, is_null, is_number, plain_number
from rulewright.model.frames import Cells, Coded, coded
from rulewright.model.schema import Column

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[ T])")


def column_of(name: str, cells: Cells, spellings: Mapping[str, str], *, untyped: bool = False) -> Column:
    """`spellings` are those that the reader already merged. `untyped` text may stand for whole numbers too."""
    if not isinstance(cells, Coded) and cells.dtype.kind != "b":
        return Column(name, "date" if cells.dtype.kind == "M" else "number")
    distinct = coded(cells)
    counts = cell_counts(distinct)
    if not distinct.declared:
        values = [cell for cell, _ in counts if not is_gap(cell)]
        if _are_numbers(name, values, untyped):
            return Column(name)
        if all(map(_is_date, values)):
            return Column(name, "date")
    if distinct.ordered:
        check_categories(name, len(distinct.cells))
        levels = tuple(dict.fromkeys(category_text(cell) for cell in distinct.cells if not is_null(cell)))
        others = sorted(pair for pair in spellings.items() if pair[1] in levels and pair[0] not in levels)
        return Column(name, "category", levels, tuple(others), ordered=True)
    return category_column(name, counts, spellings)


def cell_counts(cells: Coded) -> list[tuple[Any, int]]:
    """The distinct cells that occur, nulls aside."""
    counts = np.bincount(cells.indices.astype(np.intp) + 1, minlength=len(cells.cells) + 1)[1:].tolist()
    return [(cell, count) for cell, count in zip(cells.cells, counts, strict=True) if count and not is_null(cell)]


def category_column(name: str, counts: list[tuple[Any, int]], spellings: Mapping[str, str]) -> Column:
    check_categories(name, len(counts))
    texts: Counter[str] = Counter()
    for cell, count in counts:
        texts[category_text(cell)] += count
    merged = merge_spellings(texts)
    categories, others = sorted(set(merged.category_of.values())), dict(merged.others())
    if others:
        for line in describe_merges(name, merged.category_of):
            logging.getLogger(__name__).warning(line)
    others |= {
        spelling: category for spelling, category in spellings.items() if merged.category_of.get(category) == category
    }
    return Column(name, "category", tuple(categories), tuple(sorted(others.items())))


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
