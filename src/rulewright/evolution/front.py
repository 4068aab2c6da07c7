"""The front of loss against size, both of which are better when lower."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key")
# The loss of an invalid individual. It is finite because JSON has no infinity.
WORST = sys.float_info.max
_BANDS_PER_DOUBLING = 2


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


def front_order(scores: Sequence[tuple[float, float]], reach: float) -> list[int]:
    """Positions of (loss, size) pairs, best first, such that the leaders spread along the useful part of the front.

    Sizes fall into bands. A pair loses one place for each better pair in its band, for each `reach` of loss behind the
    best of all, and for each band by which it is larger than that best. Sorting by dominance alone would spend most of
    a population where the front is steep: on tiny individuals that nobody would use.
    """
    by_loss = sorted(range(len(scores)), key=scores.__getitem__)
    bands = [int(_BANDS_PER_DOUBLING * math.log2(max(size, 1))) for _, size in scores]
    best_loss, best_band = scores[by_loss[0]][0], bands[by_loss[0]]
    ahead: Counter[int] = Counter()
    places = {}
    for position in by_loss:
        band = bands[position]
        places[position] = ahead[band] + (scores[position][0] - best_loss) / reach + max(0, band - best_band)
        ahead[band] += 1
    return sorted(by_loss, key=places.__getitem__)
