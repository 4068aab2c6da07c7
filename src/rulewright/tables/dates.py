"""A column of text as dates: which order and century it is written in."""

import re
from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rulewright.model.inputs.notation import DATE_ORDERS, read_date
from rulewright.tables.grid import per_distinct

Moments = NDArray[np.datetime64]

_VERSION = re.compile(r"\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d")
_FARTHEST_YEARS = 20


def resembles_dates(sample: Sequence[str]) -> bool:
    dated = (cell for cell in sample[:40] if any(read_date(cell, order) for order in DATE_ORDERS))
    return sum(not _VERSION.fullmatch(cell) for cell in dated) > min(len(sample), 40) / 2


def spelled_dates(text: pa.ChunkedArray, order: str, first_year: int) -> Moments:
    """NaT for a cell that is null or no date. `text` is trimmed."""
    return per_distinct(text, lambda cell: read_date(cell, order, first_year), pa.timestamp("us")).to_numpy()


def likely_orders(sample: Sequence[str]) -> list[str]:
    """24/02/01 starts with the year only if the other orders scatter the column over far more time."""
    read = {order: [moment for cell in sample if (moment := read_date(cell, order))] for order in DATE_ORDERS}
    spans = {order: max(each) - min(each) for order, each in read.items() if len(each) > 0.6 * len(sample)}
    year_first = spans.pop("ymd", None)
    tighter = year_first is not None and all(span > 2 * year_first for span in spans.values())
    return [order for order in DATE_ORDERS if tighter or order != "ymd"]


def first_year_of(text: pa.ChunkedArray, order: str, moments: Moments) -> int:
    """Where the hundred years start that two digits stand for, or 0 if the column's years have four.

    They keep the column's years together, and put none of them far in the future.
    """
    if not any(read_date(cell, order, 1700) != read_date(cell, order) for cell in text.drop_null()[:100].to_pylist()):
        return 0
    digits = np.unique(moments[~np.isnat(moments)].astype("datetime64[Y]").astype(np.int64)) + 1970
    now = date.today().year

    def misfit(last: int) -> tuple[int, ...]:
        years = last - (last - digits) % 100
        # Of equals, the one that leaves as much room after the column's years as before them.
        return int(np.ptp(years)), -int(years.max()), abs(last - max(now, int(years.min() + years.max() + 99) // 2))

    return min(range(now - _FARTHEST_YEARS, now + _FARTHEST_YEARS + 1), key=misfit) - 99
