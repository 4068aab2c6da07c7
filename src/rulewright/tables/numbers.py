"""A column of text as numbers: which decimal mark, unit and limits it is written with."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulewright.model.inputs.notation import CLOCKS, number_and_unit, seconds_in, strict_number, unit_stem
from rulewright.tables.grid import cast_all, has, has_byte, per_distinct

# One mark before exactly three digits, as in 72.401, can be either kind.
_EITHER = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"
_LEADING_ZERO = r"^\s*0\d+\s*$"
_GLANCE = 64


def resembles_number(cell: str) -> bool:
    return bool(number_and_unit(cell, ".") or number_and_unit(cell, ",")) or seconds_in(cell) is not None


def unit_of(sample: Sequence[str]) -> str:
    """The unit that most of these cells have, if any. Times have one of CLOCKS."""
    units = Counter(found[1] for cell in sample if (found := number_and_unit(cell, ".") or number_and_unit(cell, ",")))
    if sum(seconds_in(cell) is not None for cell in sample) > len(sample) / 2 and (
        len(set(map(unit_stem, units)) - {""}) != 1 or units.total() < 0.9 * len(sample)
    ):
        # Beside 1:02:10, 59:30 is in minutes.
        short = [int(cell[:2]) for cell in sample if re.fullmatch(r"\d\d:\d\d", cell)]
        return "m:ss" if max(short, default=0) > 24 and any(cell.count(":") == 2 for cell in sample) else "h:mm"
    return "%" if units["%"] > 1 or units["%"] == len(sample) > 0 else max(units, key=units.__getitem__, default="")


def spelled_numbers(text: pa.ChunkedArray, decimal: str, unit: str) -> NDArray[np.float64]:
    """NaN for a cell that is null, or no number with this mark and unit. `text` is trimmed."""
    if unit != "%" and not has(text, ",."[decimal == ","]):
        values = cast_all(pc.replace_substring(text, ",", "."))
        if values is not None:
            return values
    # Arrow is several times faster with the commonest spelling, as in $1,234.50 or 12 kg.
    thousands, ending = ",."[decimal == ","], "" if unit in CLOCKS else unit
    usual = rf"^[$€£]?-?(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)([{decimal}]\d+)? ?\Q{ending}\E$"
    is_usual = pc.match_substring_regex(text, usual)
    digits = pc.utf8_trim(pc.replace_substring(pc.if_else(is_usual, text, None), ending or " ", ""), "$€£ ")
    values = pc.replace_substring(pc.replace_substring(digits, thousands, ""), ",", ".").cast(pa.float64()).to_numpy()
    others = per_distinct(pc.if_else(is_usual, None, text), lambda c: strict_number(c, decimal, unit), pa.float64())
    return np.where(np.isnan(values), others.to_numpy(), np.round(values / 100, 14) if unit == "%" else values)


def shows_decimal_point(text: pa.ChunkedArray) -> bool | None:
    """Of plain numbers: True if some point must be a decimal one, False if all could group thousands, None if none."""
    if not has_byte(text, "."):
        return None
    for part in (text.slice(0, _GLANCE), text):
        pointed = part.filter(pc.match_substring(part, "."))
        if len(pointed) and not pc.all(pc.match_substring_regex(pointed, _EITHER)).as_py():
            return True
    return False if len(pointed) else None


def fraction_mark(text: pa.ChunkedArray, marks: str) -> str:
    """The decimal mark of a column that is certainly plain numbers with fractions, which no code or label is."""
    mark = "," if has(text, ",") else "."
    values = cast_all(pointed := pc.replace_substring(text, ",", "."))
    fractions = values is not None and (np.floor(values) < values).any() and shows_decimal_point(pointed)
    return mark if fractions and mark in marks else ""


def has_leading_zeros(text: pa.ChunkedArray) -> bool:
    """007 is a code, not a count."""
    padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
    return bool(pc.any(padded).as_py() and pc.any(pc.match_substring_regex(text.filter(padded), _LEADING_ZERO)).as_py())


def as_integers(text: pa.ChunkedArray, values: NDArray[np.float64]) -> NDArray[np.float64] | NDArray[np.int64]:
    """The values as int64, if all are whole and none is missing."""
    if not all((part == np.round(part)).all() for part in (values[:_GLANCE], values)):
        return values
    if np.abs(values).max() < 2**53:
        return values.astype(np.int64)
    exact = cast_all(text, "int64")  # A float has lost their last digits.
    return values if exact is None else exact
