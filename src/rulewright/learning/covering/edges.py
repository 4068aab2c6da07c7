"""Round numbers for cuts and ramps, clear of the training values.

As a float32 or an SQL REAL, 0.2 is a little above 0.2. An edge on such a value would put it on the other side there.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, exact_kernel, helper
from rulewright.model.rounding import shortest_decimal

# Rounding may move each end of a ramp inwards by this share of its width, or twice that to get clear of a value.
RAMP_SLACK = 0.1
# Two steps of a float32, as a share of the number: one for the value's rounding and one for the edge's.
_CLEARANCE = 2.0**-22
# A float32 holds every whole number up to this.
_LARGEST_EXACT = 2.0**24


class SortedValues(NamedTuple):
    values: Floats  # (groups, rows), with missing ones last and infinite.
    exact: NDArray[np.bool_]  # For each group, whether all are whole numbers that a float32 holds.


def sorted_values(columns: Floats) -> SortedValues:
    """Sorts `columns` in place."""
    columns.sort(axis=1)
    exact = np.empty(len(columns), np.bool_)
    _mark_exact(columns, exact)
    return SortedValues(columns, exact)


@exact_kernel
def _mark_exact(columns: Floats, exact: NDArray[np.bool_]) -> None:
    for group in range(len(columns)):
        exact[group] = True
        for row in range(columns.shape[1]):
            size = abs(columns[group, row])
            if size != np.floor(size) or _LARGEST_EXACT < size < np.inf:
                exact[group] = False
                break


@helper
def _between(one: float, other: float) -> float:
    """The roundest number that is clear of both; of several, the middle one."""
    low, high = min(one, other), max(one, other)
    margin = min(_CLEARANCE * max(-low, high), high / 4 - low / 4)
    least, greatest = shortest_decimal(low + margin, high - margin), shortest_decimal(high - margin, low + margin)
    return shortest_decimal(least + 0.499 * (greatest - least), greatest)


@helper
def cut_edge(below: float, above: float, exact: bool, rising: int) -> float:
    """Both sides of one cut get the same number, and the side that must not hold it ends one float short."""
    edge = shortest_decimal(below, above) if exact else _between(below, above)
    return np.nextafter(edge, np.inf if rising else -np.inf) if (edge == above) != rising else edge


@helper
def _count_below(values: Floats, limit: float) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < limit else (low, middle)
    return low


@helper
def ramp_end(values: Floats, exact: bool, end: float, other_end: float) -> float:
    """`end`, rounded towards the other end. `values` are the column's, sorted."""
    slack = RAMP_SLACK * other_end - RAMP_SLACK * end
    rounded = shortest_decimal(end, end + slack)
    margin = _CLEARANCE * abs(rounded)
    first, stop = _count_below(values, rounded - margin), _count_below(values, np.nextafter(rounded + margin, np.inf))
    if exact or first == stop:
        return rounded
    neighbour, limit = stop if slack > 0 else first - 1, end + 2 * slack
    if 0 <= neighbour < len(values) and abs(values[neighbour] - end) < abs(2 * slack):
        limit = values[neighbour]
    return _between(rounded, limit)
