"""Ramps on whole numbers get whole ends: two bathrooms to three, and not 1.84 to 2.74."""

from itertools import product
from math import ceil, dist, floor
from typing import Any

import numpy as np

from rulewright.learning.additive.binning import Records
from rulewright.learning.additive.rules import RAMP, ramp_ends

# Ordinary rounding gives a ramp that is wider than this whole ends.
_WIDE = 17


def has_whole_ends(start: float, end: float) -> bool:
    """Whether a ramp is as `fix_whole_ends` leaves one."""
    return start == round(start) and end == round(end) and end - start < _WIDE


def fix_whole_ends(rules: Records, columns: Records, share: float) -> bool:
    """Give this `share` of the narrow ramps that are not yet fixed the whole ends that change them least, and fix them.

    Those that change least go first, so that tuning can move the others to make up for it. Gives whether there was any.
    """
    loose = (rules["kind"] == RAMP) & ~rules["fixed"]
    loose[loose] = columns["whole"][rules["column"][loose]]
    moves: list[tuple[Any, ...]] = []
    for rule, position in np.argwhere(loose).tolist():
        condition = rules[rule, position]
        column, sign = columns[condition["column"]], float(condition["sign"])
        origin, spread = sign * float(column["origin"]), float(column["spread"])
        start, end = (origin + spread * edge for edge in ramp_ends(condition))
        if end - start < _WIDE and abs(origin) < 1e12:
            # An interval's two ramps meet at `highest`, which both must round alike.
            top = sign * floor(sign * (origin + spread * float(condition["highest"])) + 0.5001)
            change, *ends = _whole_ends(start, end, top)
            moves.append((change, rule, position, *((edge - origin) / spread for edge in (*ends, top))))
    for _, rule, position, low, high, highest in sorted(moves)[: ceil(share * len(moves))]:
        condition = rules[rule, position]
        condition["lowest"], condition["highest"], condition["fixed"] = min(condition["lowest"], low), highest, True
        condition["centre"], condition["log_width"] = (low + high) / 2, np.log(high - low)
    return bool(moves)


def _whole_ends(start: float, end: float, top: float) -> tuple[float, float, float]:
    """The change in the memberships of the whole numbers, and the new ends, which stay at or below `top`."""
    values = range(floor(start), ceil(end) + 1)
    near = product({floor(start + 1e-6), ceil(start - 1e-6)}, {floor(end + 1e-6), ceil(end - 1e-6)})
    last = min(top, values[-1])
    choices: list[tuple[float, float]] = [(low, high) for low, high in near if low < high <= top] or [(last - 1, last)]
    before = _heights(values, start, end)
    return min((dist(_heights(values, *ends), before), *ends) for ends in choices)


def _heights(values: range, start: float, end: float) -> list[float]:
    return [0 if value <= start else 1 if value >= end else (value - start) / (end - start) for value in values]
