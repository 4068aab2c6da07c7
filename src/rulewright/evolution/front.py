"""The front of loss against size, both of which are better when lower."""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key")
# The loss of an invalid individual. It is finite because JSON has no infinity.
WORST = sys.float_info.max


class Scored(NamedTuple, Generic[Key]):
    key: Key
    loss: float
    size: float


def front_of(candidates: Iterable[Scored[Key]]) -> list[Scored[Key]]:
    """Those that no other matches in both loss and size, smallest first. Of equals, the earliest stays."""
    front: list[Scored[Key]] = []
    for candidate in sorted(candidates, key=lambda scored: (scored.size, scored.loss)):
        if candidate.loss < (front[-1].loss if front else WORST):
            front.append(candidate)
    return front


def front_order(scores: Sequence[tuple[float, float]]) -> list[int]:
    """Positions of (loss, size) pairs, best first: front by front, and within one the least crowded first."""
    remaining = {position: Scored(position, *score) for position, score in enumerate(scores)}
    order: list[int] = []
    while layer := front_of(remaining.values()):
        order += _spread_order(layer)
        for scored in layer:
            del remaining[scored.key]
    return order + list(remaining)


def _spread_order(layer: list[Scored[int]]) -> list[int]:
    """From the lowest loss, always the one whose size is furthest, as a ratio, from all those taken."""
    places = {scored.key: math.log1p(scored.size) for scored in reversed(layer)}
    gaps = dict.fromkeys(places, math.inf)
    order = []
    while gaps:
        order.append(max(gaps, key=gaps.__getitem__))
        gaps = {key: min(gap, abs(places[key] - places[order[-1]])) for key, gap in gaps.items() if key != order[-1]}
    return order
