"""Automatic fuzzy sets: for each numeric column, sets that sum to 1 everywhere, and their names."""

from itertools import pairwise
from math import inf

import numpy as np

from rulewright.compiled import Floats
from rulewright.model.rounding import shortest_decimal

Corners = tuple[float, float, float, float]

# A column is summarised by this many of its quantiles, so that placing sets costs the same at any size.
_POINTS = 64
_CLUSTER_ROUNDS = 12
# Rounding may move a corner by this share of the distance between neighbouring centres.
_SLACK = 0.06
_NAMES = {
    2: ("low", "high"),
    4: ("very low", "low", "high", "very high"),
    6: ("very low", "low", "fairly low", "fairly high", "high", "very high"),
    8: ("extremely low", "very low", "low", "fairly low", "fairly high", "high", "very high", "extremely high"),
}


def summarise(ordered: Floats) -> Floats:
    """Evenly spaced quantiles of a column's sorted values, which are not all equal."""
    points = ordered[(2 * np.arange(_POINTS) + 1) * len(ordered) // (2 * _POINTS)]
    if points[_POINTS // 8] < points[-1 - _POINTS // 8]:
        return points
    # Where one value fills the column, what matters is how the rest differ from it.
    distinct = np.unique(ordered)
    return distinct[(2 * np.arange(_POINTS) + 1) * len(distinct) // (2 * _POINTS)]


def quantile_centres(points: Floats, count: int) -> Floats:
    """The middles of `count` equal shares of each column. `points` is (columns, quantiles)."""
    return points[:, (2 * np.arange(count) + 1) * points.shape[1] // (2 * count)]


def cluster_centres(points: Floats, count: int) -> Floats:
    """Fuzzy c-means with the usual exponent of 2, on each column by itself."""
    low, span = points[:, :1], points[:, -1:] - points[:, :1]
    scaled = (points - low) / span
    # Quantiles alone may coincide, and centres that start together stay together.
    centres = 0.8 * quantile_centres(scaled, count) + 0.2 * np.linspace(0, 1, count)
    for _ in range(_CLUSTER_ROUNDS):
        nearness = 1 / (np.square(scaled[:, None, :] - centres[:, :, None]) + 1e-12)
        pull = np.square(nearness / nearness.sum(axis=1, keepdims=True))
        centres = (pull * scaled[:, None, :]).sum(axis=2) / pull.sum(axis=2)
    return low + span * np.sort(centres, axis=1)


def _rounded(value: float, slack: float) -> float:
    down, up = shortest_decimal(value, value - slack), shortest_decimal(value, value + slack)
    roundest = shortest_decimal(down, up), shortest_decimal(up, down)
    return min(roundest, key=lambda number: abs(number - value))


def partition(centres: list[float], flat_topped: bool) -> list[Corners]:
    """A set around each distinct centre. Triangles cross from centre to centre; trapezoids over the middle half."""
    least_step = 1e-3 * (centres[-1] - centres[0])
    centres = centres[:1] + [high for low, high in pairwise(centres) if high - low > least_step]
    steps = [high - low for low, high in pairwise(centres)]
    if flat_topped:
        ramps = [
            (_rounded(centre + step / 4, _SLACK * step), _rounded(centre + 3 * step / 4, _SLACK * step))
            for centre, step in zip(centres, steps, strict=False)
        ]
    else:
        room = map(min, [inf, *steps], [*steps, inf])
        ramps = (
            list(pairwise(_rounded(centre, _SLACK * step) for centre, step in zip(centres, room, strict=True)))
            if steps
            else []
        )
    return [(*rise, *fall) for rise, fall in pairwise([(-inf, -inf), *ramps, (inf, inf)])]


def set_names(count: int) -> tuple[str, ...]:
    names = _NAMES[count - count % 2]
    return (*names[: count // 2], "medium", *names[count // 2 :]) if count % 2 else names


def union_name(names: tuple[str, ...], members: list[int]) -> str:
    """What to call some of a column's sets together. `members` is in order."""
    if len(members) == 1:
        return names[members[0]]
    left_out = [name for index, name in enumerate(names) if index not in members]
    if len(left_out) == 1:
        return f"not {left_out[0]}"
    if len(members) == 2 or members[-1] - members[0] >= len(members):
        return " or ".join(names[member] for member in members)
    if members[0] == 0:
        return f"at most {names[members[-1]]}"
    return (
        f"at least {names[members[0]]}"
        if members[-1] == len(names) - 1
        else f"{names[members[0]]} to {names[members[-1]]}"
    )
