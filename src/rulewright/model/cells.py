"""What one cell means: a missing value, a number, a date, or one of a column's categories."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from rulewright.model.schema import UNSEEN, Column, folded

# Matched with their case, since "Na" is sodium and "Nan" is a name. "None" is too often a real answer.
GAP_WORDS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "Null", "null", "<null>", "\\N"}
)
EPOCH = datetime(1970, 1, 1)
# Databases, and pandas once a column has a missing value, hand truth values back as numbers.
_TRUTH_VALUES = {"false": 0.0, "true": 1.0}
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


def number_of(cell: Any) -> float:
    """Raises ValueError or TypeError for a cell that is neither a number nor missing."""
    return math.nan if is_gap(cell) else float(cell)


def days_since_epoch(cell: Any) -> float:
    """Of a date, a moment or ISO text; a moment with a time zone counts in UTC. Raises as `number_of` does."""
    if is_gap(cell):
        return math.nan
    if isinstance(cell, str):
        cell = datetime.fromisoformat(cell.strip())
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
    for code, category in enumerate(column.categories):
        keys: list[str | float] = [folded(category)]
        with suppress(ValueError):
            keys.append(float(_TRUTH_VALUES.get(folded(category), category)))
        for key in keys:
            loose[key] = UNSEEN if key in loose else code
    if has_exact_case(column):
        return {key: code for key, code in loose.items() if not isinstance(key, str)}
    return loose


def _nearest_code(text: str, column: Column, loose: dict[str | float, int]) -> float:
    text = text.strip()
    if text in column.codes:
        return column.codes[text]
    if text in GAP_WORDS:
        return math.nan
    value = _TRUTH_VALUES.get(folded(text), plain_number(text))
    return loose.get(folded(text), UNSEEN if value is None else loose.get(value, UNSEEN))
