"""The numbers behind ranges such as `<real[-1,1]>`. Each is a finite grid, so sentences stay short and can recur."""

import math
from collections.abc import Sequence

# About evenly spaced on a log scale, and round.
_DECADE = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)


def range_values(kind: str, bounds: Sequence[float], limit: int) -> Sequence[float]:
    """In rising order. Bounds that make no sense, or give more than `limit` values, are a ValueError."""
    if not all(map(math.isfinite, bounds)):
        raise ValueError("its bounds must be finite")
    values: Sequence[float]
    match kind, bounds:
        case "index", [count]:
            values = _grid(0, int(count) - 1, 1, limit)
        case "int", [low, high]:
            values = _grid(math.ceil(low), math.floor(high), 1, limit)
        case "real", [low, high] if low < high:
            values = _grid(low, high, 10.0 ** math.floor(math.log10(high - low) - 2), limit)
        case "real", [low, high, step] if step > 0:
            values = _grid(low, high, step, limit)
        case "log", [low, high] if 0 < low <= high:
            powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
            series = (float(f"{digits}e{power}") for power in powers for digits in _DECADE)
            values = sorted({low, high, *(value for value in series if low <= value <= high)})
        case _:
            raise ValueError("write int[low,high], real[low,high], real[low,high,step], log[low,high] or index[count]")
    if not values:
        raise ValueError("it is empty")
    return values


def _grid(low: float, high: float, step: float, limit: int) -> list[float]:
    steps = (high - low) / step + 1e-9
    if steps >= limit:
        raise ValueError("it has too many values")
    digits = 9 - math.floor(math.log10(step))
    return [round(low + index * step, digits) + 0 for index in range(math.floor(steps) + 1)]
