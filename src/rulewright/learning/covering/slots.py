"""Sorts each column's values into slots: one for each category, or for each value or run of values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, Ints, inner_kernel


class Slots(NamedTuple):
    of_cells: NDArray[np.uint32]  # (rows, groups)
    group_start: Ints
    extremes: (
        Floats  # (2, slots): the least and the greatest value in each; NaN for a group's last, which has the gaps.
    )


@inner_kernel
def _fill_slots(columns: Floats, order: NDArray[np.intp], most: Ints, slots: Slots) -> None:
    slot = 0
    for group in range(len(columns)):
        values, rows, known, distinct = columns[group], order[group], 0, 0
        slots.group_start[group] = slot
        while known < len(rows) and not np.isnan(values[rows[known]]):
            distinct += known == 0 or values[rows[known]] != values[rows[known - 1]]
            known += 1
        share = known / most[group] if distinct > most[group] else 0.0
        start = 0
        while start < known:
            # A slot runs to the next multiple of the share, and on to the end of a run of equal values.
            stop = min(known, max(start + 1, int((int((start + 1) / share) + 1) * share))) if share else start + 1
            while stop < known and values[rows[stop]] == values[rows[stop - 1]]:
                stop += 1
            if stop == known and start == 0 and distinct > 1:
                while values[rows[stop - 1]] == values[rows[known - 1]]:
                    stop -= 1
            for index in range(start, stop):
                slots.of_cells[rows[index], group] = slot
            slots.extremes[0, slot], slots.extremes[1, slot] = values[rows[start]], values[rows[stop - 1]]
            slot, start = slot + 1, stop
        for index in range(known, len(rows)):
            slots.of_cells[rows[index], group] = slot
        slots.extremes[0, slot], slots.extremes[1, slot] = np.nan, np.nan
        slot += 1
    slots.group_start[len(columns)] = slot


def make_slots(values: Floats, chosen: Ints, most: Ints) -> Slots:
    """Slots for the `chosen` columns. One with more than `most` distinct values gets that many, of equal count."""
    columns = np.ascontiguousarray(values.T[chosen])
    room = int(np.minimum(most, len(values)).sum()) + 2 * len(chosen)
    slots = Slots(
        np.empty((len(values), len(chosen)), np.uint32), np.empty(len(chosen) + 1, np.int32), np.empty((2, room))
    )
    _fill_slots(columns, np.argsort(columns, axis=1), most, slots)
    return slots._replace(extremes=slots.extremes[:, : slots.group_start[-1]].copy())
