"""What one cell means: a missing value, a number, a date, or one of a column's categories."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from rulewright.model.inputs.notation import (
    CLOCKS,
    GAP_WORDS,
    NO_NUMBER,
    missing_days,
    missing_numbers,
    read_date,
    read_number,
)
from rulewright.model.schema import UNSEEN, Column, folded

EPOCH = datetime(1970, 1, 1)
_ANY_DATES = Column("", "date")
# Databases, and pandas once a column has a missing value, hand truth values back as numbers.
_TRUTH_VALUES = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
# Initials mean them only as a column's two categories, since f is also female.
_TRUTH_INITIALS = ({"f": 0.0, "t": 1.0}, {"n": 0.0, "y": 1.0})
_PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*|0\d+(?=\.))(\.\d*)?|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf|infinity)")


def is_null(cell: Any) -> bool:
    """None, NaN, and the NA and NaT of pandas and NumPy."""
    if cell is None or type(cell).__name__ == "NAType":
        return True
    return isinstance(cell, float | np.floating | Decimal | date | np.datetime64) and bool(cell != cell)


def is_gap(cell: Any) -> bool:
    return cell.strip() in GAP_WORDS if isinstance(cell, str) else is_null(cell)


def is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool)


def plain_number(text: str) -> float | None:
    """The value of text such as "-1.5e3". A code such as "007" has none."""
    return float(text) if _PLAIN_NUMBER.fullmatch(text.strip()) else None


def category_text(cell: Any) -> str:
    """1 and 1.0 give the same text, because one NaN turns a pandas column of integers into floats."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def category_key(category: str) -> float:
    """A number for a category that is the same in every table, however it is spelled. Single precision holds it."""
    if is_gap(category):
        return math.nan
    value = _TRUTH_VALUES.get(folded(category), plain_number(category))
    return crc32(("".join(folded(category).split()) if value is None else repr(value)).encode(errors="replace")) >> 8


def missing_values(column: Column) -> tuple[float, ...]:
    """The column's codes for a missing value, encoded as its numbers or dates are."""
    if column.kind == "date":
        return missing_days(column.missing, column.date_order)
    return missing_numbers(column.missing) if column.kind == "number" else ()


def unit_of_time(column: Column) -> timedelta:
    """What a duration of 1 is."""
    return timedelta(seconds=CLOCKS.get(column.unit, 86_400))


def number_of(cell: Any, column: Column) -> float:
    """Raises ValueError or TypeError for a cell that is neither a number nor missing."""
    if isinstance(cell, timedelta):
        return cell / unit_of_time(column)
    if not isinstance(cell, str | time):
        return math.nan if is_null(cell) else float(cell)
    if (text := str(cell).strip()) in NO_NUMBER or text in column.missing:
        return math.nan
    if (number := read_number(text, column.decimal, column.unit)) is None and column.unit == "%":
        raise ValueError(text)
    return float(text) if number is None else number


def days_since_epoch(cell: Any, column: Column = _ANY_DATES) -> float:
    """Of a date, a moment or text; a moment with a time zone counts in UTC. Raises as `number_of` does."""
    if isinstance(cell, str):
        if (text := cell.strip()) in NO_NUMBER or text in column.missing:
            return math.nan
        cell = read_date(text, column.date_order, column.first_year) or datetime.fromisoformat(text)
    elif is_null(cell):
        return math.nan
    elif isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if not isinstance(cell, datetime):
        cell = datetime.combine(cell, datetime.min.time())
    if cell.tzinfo:
        cell = cell.astimezone(UTC).replace(tzinfo=None)
    return (cell - EPOCH) / timedelta(days=1)


def category_codes(cells: Iterable[Any], column: Column) -> list[float]:
    """Each cell's index among the column's categories: NaN if missing, and UNSEEN if it means none of them."""
    codes: list[float] = []
    loose: dict[str | float, int] | None = None
    for cell in cells:
        code: float | None = column.codes.get(cell) if isinstance(cell, str) else None
        if code is None and not is_null(cell):
            loose = _loose_codes(column) if loose is None else loose
            code = _nearest_code(category_text(cell), column, loose)
        codes.append(math.nan if code is None else code)
    return codes


def recoded(codes: NDArray[Any], new: Sequence[float]) -> NDArray[np.float64]:
    """Encoded categories, each as its entry in `new`. Missing and unseen ones stay so."""
    return np.array([*new, math.nan, UNSEEN])[np.nan_to_num(codes, nan=UNSEEN - 1).astype(np.intp)]


def has_exact_case(column: Column) -> bool:
    """Whether training told "AA" from "Aa", so that case carries meaning throughout the column."""
    return column.exact_case or len(set(map(folded, column.categories))) < len(column.categories)


def _loose_codes(column: Column) -> dict[str | float, int]:
    """Codes by folded text and by numeric value. What two categories share means neither."""
    loose: dict[str | float, int] = {}
    words = set(map(folded, column.categories)) if len(column.categories) == 2 else set()
    truths = _TRUTH_VALUES | next((pair for pair in _TRUTH_INITIALS if pair.keys() == words), {})
    for code, category in enumerate(column.categories):
        keys: list[str | float] = [folded(category)]
        with suppress(ValueError):
            keys.append(float(truths.get(folded(category), category)))
        for key in keys:
            loose[key] = UNSEEN if key in loose else code
    if has_exact_case(column):
        return {key: code for key, code in loose.items() if not isinstance(key, str)}
    return loose


def _nearest_code(text: str, column: Column, loose: dict[str | float, int]) -> float:
    text = text.strip()
    if text in column.codes:
        return column.codes[text]
    if text in GAP_WORDS or text in column.missing or plain_number(text) in missing_numbers(column.missing):
        return math.nan
    truths = _TRUTH_VALUES | (_TRUTH_INITIALS[0] if "true" in loose or "false" in loose else {})
    value = truths.get(folded(text), plain_number(text))
    return loose.get(folded(text), UNSEEN if value is None else loose.get(value, UNSEEN))
