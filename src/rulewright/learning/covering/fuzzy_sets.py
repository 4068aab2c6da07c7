"""The fuzzy sets of each numeric column, and their names: the user's own, or automatic ones that sum to 1."""

from collections.abc import Mapping
from itertools import pairwise
from math import inf
from typing import NamedTuple

import msgspec
import numpy as np

from rulewright.compiled import Floats, Ints
from rulewright.errors import InputError
from rulewright.learning.covering.conditions import MISSING_BIT
from rulewright.learning.covering.options import CoveringOptions
from rulewright.learning.training import Training
from rulewright.model.packed import corners
from rulewright.model.rounding import shortest_decimal
from rulewright.model.rules import Condition
from rulewright.model.schema import find_column
from rulewright.model.sets import AnyOf, Falling, Rising, Trapezoid

Corners = tuple[float, float, float, float]

# A column is summarised by this many of its quantiles, so that placing sets costs the same at any size.
_POINTS = 64
_CLUSTER_ROUNDS = 12
# No centre lies among so many outermost rows, since one that an outlier has to itself would state its value.
_OUTERMOST, _FEWEST_ROWS = 2, 20
# Rounding may move a corner by this share of the distance between neighbouring centres.
_SLACK = 0.06
# The distances between larger values may overflow, so their columns are cut.
_LARGEST = 1e300
_NAMES = {
    2: ("low", "high"),
    4: ("very low", "low", "high", "very high"),
    6: ("very low", "low", "fairly low", "fairly high", "high", "very high"),
    8: ("extremely low", "very low", "low", "fairly low", "fairly high", "high", "very high", "extremely high"),
}


class ColumnSets(NamedTuple):
    names: tuple[str, ...]
    corners: list[Corners]
    automatic: bool  # Automatic sets sum to 1, so neighbours can be united.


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
        weights = np.square(nearness / nearness.sum(axis=1, keepdims=True))
        centres = (weights * scaled[:, None, :]).sum(axis=2) / weights.sum(axis=2)
    return low + span * np.sort(centres, axis=1)


def _corner(value: float, slack: float) -> float:
    """`roundest`, but for ties, which are common at quantiles: stored learners rely on where these fall."""
    down, up = shortest_decimal(value, value - slack), shortest_decimal(value, value + slack)
    return min(shortest_decimal(down, up), shortest_decimal(up, down), key=lambda number: abs(number - value))


def partition(centres: list[float], flat_topped: bool) -> list[Corners]:
    """A set around each distinct centre. Triangles cross from centre to centre; trapezoids over the middle half."""
    least_step = 1e-3 * (centres[-1] - centres[0])
    centres = centres[:1] + [high for low, high in pairwise(centres) if high - low > least_step]
    steps = [high - low for low, high in pairwise(centres)]
    if flat_topped:
        ramps = [
            (_corner(centre + step / 4, _SLACK * step), _corner(centre + 3 * step / 4, _SLACK * step))
            for centre, step in zip(centres, steps, strict=False)
        ]
    else:
        nearest = map(min, [inf, *steps], [*steps, inf])
        ramps = (
            list(pairwise(_corner(centre, _SLACK * step) for centre, step in zip(centres, nearest, strict=True)))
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


def category_counts(training: Training) -> Ints:
    """For each column; -1 for numbers and dates."""
    columns = training.dataset.schema.columns
    counts = (len(column.categories) if column.kind == "category" else -1 for column in columns)
    return training.shared("category counts", lambda: np.fromiter(counts, np.int32))


def _own_sets(training: Training) -> dict[int, ColumnSets]:
    if not training.guidance.fuzzy_sets:
        return {}
    positions = {column.name: position for position, column in enumerate(training.dataset.schema.columns)}
    own = {}
    for name, sets in training.guidance.fuzzy_sets.items():
        position = positions[find_column(name, positions)]
        if category_counts(training)[position] >= 0:
            raise InputError(f"The column {name!r} holds categories, and fuzzy sets need numbers.")
        if not 0 < len(sets) <= MISSING_BIT:
            raise InputError(f"The column {name!r} has {len(sets)} fuzzy sets, and may have from 1 to {MISSING_BIT}.")
        own[position] = ColumnSets(tuple(sets), [corners(each) for each in sets.values()], automatic=False)
    return own


def _summaries(training: Training) -> tuple[list[int], Floats, Floats]:
    """The numeric columns that have three values or more, their quantiles, and how far out a centre may lie.

    The others need only a cut.
    """
    positions, points, limits = [], [], []
    for position in np.flatnonzero(category_counts(training) < 0).tolist():
        cells = training.dataset.values[:, position]
        ordered = np.sort(cells[~np.isnan(cells)])
        if np.count_nonzero(ordered[1:] != ordered[:-1]) >= 2 and max(-ordered[0], ordered[-1]) < _LARGEST:
            positions.append(position)
            points.append(summarise(ordered))
            limits.append(ordered[[_OUTERMOST, -1 - _OUTERMOST] if len(ordered) >= _FEWEST_ROWS else [0, -1]])
    return positions, np.array(points), np.array(limits)


def _automatic_sets(recipe: CoveringOptions, training: Training) -> dict[int, ColumnSets]:
    positions, points, limits = training.shared("summaries", lambda: _summaries(training))
    if not positions:
        return {}
    place = quantile_centres if recipe.placement == "quantiles" else cluster_centres
    centres = training.shared(("centres", recipe.placement, recipe.terms), lambda: place(points, recipe.terms))
    centres = np.clip(centres, limits[:, :1], limits[:, 1:])
    partitions = (partition(each, recipe.sets == "trapezoids") for each in centres.tolist())
    return {
        position: ColumnSets(set_names(len(sets)), sets, automatic=True)
        for position, sets in zip(positions, partitions, strict=True)
        if len(sets) > 1
    }


def sets_key(recipe: CoveringOptions) -> tuple[str, str, int]:
    return recipe.sets, recipe.placement, recipe.terms


def fuzzy_sets(recipe: CoveringOptions, training: Training) -> Mapping[int, ColumnSets]:
    """The columns that have fuzzy sets, by position."""

    def prepare() -> dict[int, ColumnSets]:
        automatic = _automatic_sets(recipe, training) if recipe.has_terms else {}
        return dict(sorted((automatic | _own_sets(training)).items()))

    return training.shared(("fuzzy sets", sets_key(recipe)), prepare)


def name_set(condition: Condition, sets: ColumnSets) -> Condition:
    """The condition with the name of the set, or of the union of sets, that it tests."""
    if not isinstance(condition.set, Rising | Falling | Trapezoid | AnyOf):
        return condition
    parts = [corners(part) for part in (condition.set.parts if isinstance(condition.set, AnyOf) else (condition.set,))]
    if not sets.automatic:
        return msgspec.structs.replace(condition, name=sets.names[sets.corners.index(parts[0])])
    members = [index for index, own in enumerate(sets.corners) if any(part[1] <= own[1] <= part[2] for part in parts)]
    return msgspec.structs.replace(condition, name=union_name(sets.names, members))
