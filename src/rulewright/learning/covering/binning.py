"""Sorts each column's values into bins: one for each category, or for each value or run of values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, Ints, as_int, exact_kernel, helper
from rulewright.learning.covering.edges import SortedValues, sorted_values

# A column with at most this many values has a bin for each. In any other, neighbours of one class share a bin, since
# a cut between them is never the best.
FEW_VALUES = 32
MOST_BINS = 256
_MIXED = -1


class Binning(NamedTuple):
    by_row: NDArray[np.uint32]  # (rows, groups)
    by_group: NDArray[np.uint16]  # As `Bins` has it.
    group_start: Ints
    group: Ints  # Of each bin.
    extremes: Floats  # (2, bins): the least and the greatest value in each; NaN for the missing values' bin.


LEAST, GREATEST = range(2)


@helper
def _find_values(values: Floats, order: NDArray[np.intp], starts: Ints) -> int:
    """Put where each distinct value starts in the order, then where missing ones do. Returns their count."""
    count, known, last = 0, 0, np.inf
    while known < len(order) and values[np.uint64(order[known])] < np.inf:
        value = values[np.uint64(order[known])]
        starts[np.uint64(count)] = known
        count, known, last = count + (value != last), known + 1, value
    starts[count] = known
    return count


@helper
def _merge_alike(target: Ints, order: NDArray[np.intp], starts: Ints, count: int) -> int:
    """Merge neighbouring values whose rows are all of one class, then thin the rest evenly. Returns the new count."""
    kept, last, known = 0, _MIXED, starts[count]
    for value in range(count):
        label = as_int(target[order[starts[value]]])
        for index in range(starts[value] + 1, starts[value + 1]):
            if target[order[index]] != label:
                label = _MIXED
                break
        starts[kept] = starts[value]
        kept, last = kept + ((label != last) | (label == _MIXED)), label
    count = min(kept, MOST_BINS)
    if kept > count:
        for bin in range(count):
            starts[bin] = starts[bin * kept // count]
    starts[count] = known
    return count


@helper
def _merge_evenly(starts: Ints, count: int, intervals: int) -> int:
    """Keep the boundary nearest to each quantile. Returns the new count."""
    kept, known, value, taken = 1, starts[count], 1, 0
    for interval in range(1, intervals):
        while value < count - 1 and (starts[value] + starts[value + 1]) * intervals < 2 * interval * known:
            value += 1
        if value > taken:
            starts[kept], kept, taken = starts[value], kept + 1, value
    starts[kept] = known
    return kept


@exact_kernel
def _fill_bins(
    columns: Floats,
    orders: NDArray[np.intp],
    categories: Ints,
    target: Ints,
    intervals: int,
    scratch: Ints,
    bins: Binning,
) -> int:
    """`orders` sorts each column whose count of categories is -1. Returns the count of values that a test can name."""
    first, sorted_count, choices, starts, cells = 0, 0, 0, scratch[0], scratch[1]
    for group in range(len(columns)):
        values, count = columns[group], as_int(categories[group])
        if count >= 0:
            choices += count
            for row in range(len(values)):
                cells[row] = int(min(values[row], count))
            for bin in range(count):
                bins.extremes[LEAST, first + bin] = bins.extremes[GREATEST, first + bin] = bin
        else:
            order, sorted_count = orders[sorted_count], sorted_count + 1
            count = _find_values(values, order, starts)
            if 0 < intervals < count:
                count = _merge_evenly(starts, count, intervals)
            choices += 2 * count
            if count > FEW_VALUES:
                count = _merge_alike(target, order, starts, count)
            for bin in range(count + 1):
                for index in range(starts[bin], starts[bin + 1] if bin < count else len(order)):
                    cells[np.uint64(order[np.uint64(index)])] = bin
            for bin in range(count):
                bins.extremes[LEAST, first + bin] = values[order[starts[bin]]]
                bins.extremes[GREATEST, first + bin] = values[order[starts[bin + 1] - 1]]
        bins.extremes[LEAST, first + count] = bins.extremes[GREATEST, first + count] = np.nan
        for bin in range(first, first + count + 1):
            bins.group[bin] = group
        for row in range(len(values)):
            bins.by_row[row, group], bins.by_group[group, row & 15, row >> 4] = first + cells[row], cells[row]
        bins.group_start[group], first = first, first + count + 1
    bins.group_start[len(columns)] = first
    return choices


def make_bins(
    values: Floats, chosen: Ints, categories: Ints, target: Ints, intervals: int
) -> tuple[Binning, SortedValues, int]:
    """Bins for the `chosen` columns, their values, and how many tests there are: a category once and a number twice.

    `categories` has each chosen column's count, or -1 for numbers. Unless `intervals` is 0, numbers get that many.
    """
    # Missing values become infinite, which no other is: NaN would put NumPy's sort on its slow path.
    columns, rows = np.ascontiguousarray(values.T[chosen]), len(values)
    np.fmin(columns, np.inf, out=columns)
    capacity = int(categories.sum()) + len(chosen) * (min(rows, MOST_BINS) + 2)
    bins = Binning(
        np.empty((rows, len(chosen)), np.uint32),
        np.zeros((len(chosen), 16, (rows + -rows % 64) // 16), np.uint16),
        np.empty(len(chosen) + 1, np.int32),
        np.empty(capacity, np.int32),
        np.empty((2, capacity)),
    )
    orders = (columns[categories < 0] if categories.max(initial=-1) >= 0 else columns).argsort(axis=1)
    choices = _fill_bins(columns, orders, categories, target, intervals, np.empty((2, rows + 1), np.int32), bins)
    used = bins.group_start[-1]
    return Binning(*bins[:3], bins.group[:used], bins.extremes[:, :used].copy()), sorted_values(columns), choices
