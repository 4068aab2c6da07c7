"""Numbers as people write them: decimal commas, thousands separators, currency and percent signs."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulewright.tables.grid import has, has_byte

_CURRENCY = "(?:[$€£¥₹₽₩₺]|US\\$|R\\$|USD|EUR|GBP|CHF)"
_SPACE = "[ \u00a0\u202f\u2009]"
_DECORATION = f"^([+-]?){_SPACE}*{_CURRENCY}{_SPACE}*|{_SPACE}*(?:{_CURRENCY}|%)$"
_GROUPING = " \u00a0\u202f\u2009'’"
# One mark before exactly three digits, as in 72.401, can be either kind.
_EITHER = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"
_LEADING_ZERO = r"^\s*0\d+\s*$"
_RESEMBLES_NUMBER = re.compile(rf"\W*{_CURRENCY}?\W*\d[\d\W]*([eE][\d\W]+)?{_CURRENCY}?")
_GLANCE = 64


class Numbers(NamedTuple):
    """A column of text, read with one decimal mark."""

    values: NDArray[np.float64]
    # The cells that are neither numbers nor missing, if there are any.
    unread: NDArray[np.bool_] | None = None

    @property
    def n_unread(self) -> int:
        return 0 if self.unread is None else int(self.unread.sum())


def resembles_number(cell: str) -> bool:
    return bool(_RESEMBLES_NUMBER.fullmatch(cell))


def plain_numbers(text: pa.ChunkedArray) -> NDArray[np.float64] | None:
    """The values, if every cell is null or is written as a program would write it."""
    try:
        # A cast goes through every cell before it fails.
        text.slice(0, _GLANCE).cast(pa.float64())
        return text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def spelled_numbers(text: pa.ChunkedArray, decimal: str) -> Numbers:
    """`text` is trimmed, with nulls for missing values. 12% is 0.12, and (5) is -5 as in accounts."""
    thousands = "," if decimal == "." else "."
    if decimal == "," and not has(text, "."):
        values = plain_numbers(pc.replace_substring(text, ",", "."))
        if values is not None:
            return Numbers(values)
    percent = pc.ends_with(text, "%").fill_null(False).to_numpy()
    bare = pc.replace_substring_regex(pc.replace_substring(text, "−", "-"), r"^\((.*\d.*)\)$|^(.*\d)-$", r"-\1\2")
    bare = pc.replace_substring_regex(bare, _DECORATION, r"\1")
    group = f"[{thousands}{_GROUPING}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    pattern = rf"^[+-]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
    readable = pc.match_substring_regex(bare, pattern)
    digits = pc.replace_substring_regex(pc.if_else(readable, bare, None), group, "")
    values = pc.replace_substring(digits, decimal, ".").cast(pa.float64()).to_numpy()
    unread = ~readable.fill_null(True).to_numpy()
    if percent.any():
        # Beside 12%, a bare 12 could be either that or 1200%.
        unread |= ~percent & (np.abs(values) > 1) & (percent.sum() > 1)
        values = np.where(unread, np.nan, np.where(percent, np.round(values / 100, 14), values))
    return Numbers(values, unread if unread.any() else None)


def shows_decimal_point(text: pa.ChunkedArray) -> bool | None:
    """Of plain numbers: True if some point must be a decimal one, False if all could group thousands, None if none."""
    if not has_byte(text, "."):
        return None
    for part in (text.slice(0, _GLANCE), text):
        pointed = part.filter(pc.match_substring(part, "."))
        if len(pointed) and not pc.all(pc.match_substring_regex(pointed, _EITHER)).as_py():
            return True
    return False if len(pointed) else None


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
    try:
        return text.cast(pa.int64()).to_numpy()  # A float has lost their last digits.
    except pa.ArrowInvalid:
        return values
