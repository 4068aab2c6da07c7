"""Sorts each column's values into slots: one for each category, or for each value or run of values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, Ints, as_int, helper, inner_kernel

# A column with at most this many values has a slot for each. In any other, neighbours of one class share a slot, since
# a cut between them is never the best.
FEW_VALUES = 32
MOST_SLOTS = 256
_MIXED = -1


class Slots(NamedTuple):
    by_row: NDArray[np.uint32]  # (rows, groups)
    by_group: NDArray[np.uint32]  # (groups, rows)
    group_start: Ints
    group: Ints  # Of each slot.
    extremes: Floats  # (2, slots): the least and the greatest value in each; NaN for a group's last, its gaps.


@helper
def _find_values(values: Floats, order: NDArray[np.intp], starts: Ints) -> int:
    """Put where each distinct value starts in the order, then where the gaps do. Returns the count of values."""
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
    count = min(kept, MOST_SLOTS)
    for slot in range(count if kept > count else 0):
        starts[slot] = starts[slot * kept // count]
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


@inner_kernel
def _fill_slots(
    columns: Floats,
    orders: NDArray[np.intp],
    categories: Ints,
    target: Ints,
    intervals: int,
    starts: Ints,
    slots: Slots,
) -> int:
    """`orders` sorts each column whose count of categories is -1. Returns the count of values that a test can name."""
    first, sorted_count, choices = 0, 0, 0
    for group in range(len(columns)):
        values, cells, count = columns[group], slots.by_group[group], as_int(categories[group])
        if count >= 0:
            choices += count
            for row in range(len(values)):
                cells[row] = first + int(min(values[row], count))
            for slot in range(count):
                slots.extremes[0, first + slot] = slots.extremes[1, first + slot] = slot
        else:
            order, sorted_count = orders[sorted_count], sorted_count + 1
            count = _find_values(values, order, starts)
            if 0 < intervals < count:
                count = _merge_evenly(starts, count, intervals)
            choices += 2 * count
            if count > FEW_VALUES:
                count = _merge_alike(target, order, starts, count)
            for slot in range(count + 1):
                for index in range(starts[slot], starts[slot + 1] if slot < count else len(order)):
                    cells[np.uint64(order[np.uint64(index)])] = first + slot
            for slot in range(count):
                slots.extremes[0, first + slot] = values[order[starts[slot]]]
                slots.extremes[1, first + slot] = values[order[starts[slot + 1] - 1]]
        slots.extremes[0, first + count] = slots.extremes[1, first + count] = np.nan
        for slot in range(first, first + count + 1):
            slots.group[slot] = group
        for row in range(len(values)):
            slots.by_row[row, group] = cells[row]
        slots.group_start[group], first = first, first + count + 1
    slots.group_start[len(columns)] = first
    return choices


def make_slots(values: Floats, chosen: Ints, categories: Ints, target: Ints, intervals: int) -> tuple[Slots, int]:
    """Slots for the `chosen` columns, and how many tests there are: each category once and each number twice.

    `categories` has each chosen column's count, or -1 for numbers. Unless `intervals` is 0, numbers get that many.
    """
    # Gaps become infinite, which no value is: NaN would put NumPy's sort on its slow path.
    columns, rows = np.fmin(values.T[chosen], np.inf, order="C"), len(values)
    room = int(categories.sum()) + len(chosen) * (min(rows, MOST_SLOTS) + 2)
    slots = Slots(
        np.empty((rows, len(chosen)), np.uint32),
        np.empty((len(chosen), rows), np.uint32),
        np.empty(len(chosen) + 1, np.int32),
        np.empty(room, np.int32),
        np.empty((2, room)),
    )
    orders = columns[categories < 0].argsort(axis=1)
    choices = _fill_slots(columns, orders, categories, target, intervals, np.empty(rows + 1, np.int32), slots)
    used = slots.group_start[-1]
    return Slots(*slots[:3], slots.group[:used], slots.extremes[:, :used].copy()), choices
