"""Fuzzy sets, in the user's units. A ramp of no width is a crisp edge, and the edge belongs to the set."""

import msgspec


class _Set(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="shape", tag=str.lower):
    pass


class Rising(_Set, frozen=True):
    """0 up to `start`, 1 from `end`."""

    start: float
    end: float


class Falling(_Set, frozen=True):
    """1 up to `start`, 0 from `end`."""

    start: float
    end: float


class Trapezoid(_Set, frozen=True):
    """0 up to `start`, 1 from `top_start` to `top_end`, 0 from `end`. Triangles and intervals are trapezoids."""

    start: float
    top_start: float
    top_end: float
    end: float


class Gaussian(_Set, frozen=True):
    """exp(-((x - centre) / width)²)."""

    centre: float
    width: float


class AnyOf(_Set, frozen=True):
    """The largest membership among `parts`."""

    parts: tuple[Rising | Falling | Trapezoid, ...]


class Categories(_Set, frozen=True):
    """One of `values`; or, if `negated`, anything else, unseen categories included."""

    values: tuple[str, ...]
    negated: bool = False


class Missing(_Set, frozen=True):
    """Holds no value, so that only a missing one can belong."""


class Known(_Set, frozen=True):
    """Holds every value."""


FuzzySet = Rising | Falling | Trapezoid | Gaussian | AnyOf | Categories | Missing | Known
