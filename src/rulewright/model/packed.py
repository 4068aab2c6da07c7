"""Rules as flat arrays: what learners' kernels write and the inference kernel reads."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import inf
from typing import Final, NamedTuple, assert_never

import numpy as np

from rulewright.compiled import Floats, Ints, brief_kernel
from rulewright.model.rules import Condition
from rulewright.model.schema import Column
from rulewright.model.sets import AnyOf, Categories, Falling, FuzzySet, Gaussian, Known, Missing, Rising, Trapezoid

# What a condition's `numbers` are.
TRAPEZOIDS = 0  # Four corners for each part of a union; a shoulder's outer corners are infinite.
CATEGORIES = 1  # 0 or 1 for an unseen category, then for each category in the schema's order.
GAUSSIAN = 2  # Centre and width.

INFERENCES: Final = ("add", "sum_vote", "max_vote", "first_match")
ADD, SUM_VOTE, MAX_VOTE, FIRST_MATCH = range(len(INFERENCES))


class PackedConditions(NamedTuple):
    """Rule r has the conditions from rule_start[r] up to rule_start[r + 1]; `number_start` works likewise."""

    rule_start: Ints
    column: Ints
    shape: Ints
    gap: Floats  # The membership of a missing value.
    number_start: Ints
    numbers: Floats
    product: bool  # AND is the product; otherwise the minimum.


class PackedRules(NamedTuple):
    conditions: PackedConditions
    weights: Floats  # (rules, outputs)
    base: Floats  # (outputs,) What is always added, or the class shares when no rule fires.
    prefix_certainties: Floats  # One per condition with stretching, otherwise empty.
    inference: int


def count_conditions(conditions: PackedConditions) -> int:
    """Columns tested, summed over rules: an interval on one column counts once."""
    return _count_columns(conditions.rule_start, conditions.column)


@brief_kernel
def _count_columns(rule_start: Ints, column: Ints) -> int:
    count = 0
    for rule in range(len(rule_start) - 1):
        for index in range(rule_start[rule], rule_start[rule + 1]):
            is_first = True
            for earlier in range(rule_start[rule], index):
                is_first &= column[earlier] != column[index]
            count += is_first
    return count


def corners(fuzzy_set: Rising | Falling | Trapezoid) -> tuple[float, float, float, float]:
    match fuzzy_set:
        case Rising(start, end):
            return start, end, inf, inf
        case Falling(start, end):
            return -inf, -inf, start, end
    return fuzzy_set.start, fuzzy_set.top_start, fuzzy_set.top_end, fuzzy_set.end


def _pack_set(fuzzy_set: FuzzySet, column: Column) -> tuple[int, Sequence[float]]:
    match fuzzy_set:
        case Rising() | Falling() | Trapezoid():
            return TRAPEZOIDS, corners(fuzzy_set)
        case AnyOf(parts):
            return TRAPEZOIDS, [corner for part in parts for corner in corners(part)]
        case Missing():
            return TRAPEZOIDS, ()
        case Known():
            return TRAPEZOIDS, (-inf, -inf, inf, inf)
        case Gaussian(centre, width):
            return GAUSSIAN, (centre, width)
        case Categories(values, negated):
            listed = set(values)
            return CATEGORIES, [negated, *((category in listed) != negated for category in column.categories)]
    assert_never(fuzzy_set)


def pack_conditions(rules: Iterable[Sequence[Condition]], columns: Sequence[Column], product: bool) -> PackedConditions:
    """Pack each rule's conditions, for a matrix whose columns are `columns`."""
    positions = {column.name: position for position, column in enumerate(columns)}
    rules = list(rules)
    flat = [condition for rule in rules for condition in rule]
    sets = [_pack_set(condition.set, columns[positions[condition.column]]) for condition in flat]
    return PackedConditions(
        rule_start=np.cumsum([0, *map(len, rules)], dtype=np.int32),
        column=np.array([positions[condition.column] for condition in flat], np.int32),
        shape=np.array([shape for shape, _ in sets], np.int32),
        gap=np.array([condition.gap for condition in flat], np.float64),
        number_start=np.cumsum([0, *(len(numbers) for _, numbers in sets)], dtype=np.int32),
        numbers=np.array([number for _, numbers in sets for number in numbers], np.float64),
        product=product,
    )


def _unpack_part(start: float, top_start: float, top_end: float, end: float) -> Rising | Falling | Trapezoid:
    if top_end == inf:
        return Rising(start, top_start)
    return Falling(top_end, end) if top_start == -inf else Trapezoid(start, top_start, top_end, end)


def _unpack_set(shape: int, numbers: list[float], column: Column) -> FuzzySet:
    if shape == GAUSSIAN:
        return Gaussian(*numbers)
    if shape == CATEGORIES:
        negated = numbers[0] > 0
        listed = (name for name, member in zip(column.categories, numbers[1:], strict=True) if (member > 0) != negated)
        return Categories(tuple(listed), negated)
    if not numbers:
        return Missing()
    if numbers == [-inf, -inf, inf, inf]:
        return Known()
    parts = tuple(_unpack_part(*numbers[first : first + 4]) for first in range(0, len(numbers), 4))
    return parts[0] if len(parts) == 1 else AnyOf(parts)


def unpack_conditions(packed: PackedConditions, columns: Sequence[Column]) -> list[tuple[Condition, ...]]:
    numbers = packed.numbers.tolist()
    flat = [
        Condition(columns[position].name, _unpack_set(shape, numbers[start:stop], columns[position]), if_missing)
        for position, shape, if_missing, (start, stop) in zip(
            packed.column.tolist(),
            packed.shape.tolist(),
            packed.gap.tolist(),
            pairwise(packed.number_start.tolist()),
            strict=True,
        )
    ]
    return [tuple(flat[start:stop]) for start, stop in pairwise(packed.rule_start.tolist())]
