"""From selectors to conditions in the user's units. A rule's selectors on one column become one condition."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, Ints, as_int, helper, inner_kernel
from rulewright.learning.covering.recipe import LONGEST_RULE
from rulewright.learning.covering.state import NONE, Bits, Rule, Rules
from rulewright.linking import borrow
from rulewright.model.packed import CATEGORIES, TRAPEZOIDS, PackedConditions
from rulewright.model.rounding import shortest_decimal

# In a term's mask, the bit for a gap. The bits below stand for the column's fuzzy sets.
GAP_BIT = 62
# Rounding may move each end of a ramp inwards by this share of its width.
RAMP_SLACK = 0.1


class Meanings(NamedTuple):
    """What selectors stand for."""

    term_column: Ints
    term_mask: Bits
    set_start: Ints  # For each column, where its fuzzy sets start in `corners`.
    corners: Floats  # (fuzzy sets, 4)
    slot_column: Ints
    extremes: Floats  # (2, slots): the least and the greatest value in each; NaN for gaps.
    categories: Ints  # For each column, how many it has; -1 for numbers.
    most_numbers: int  # In any one condition.


@helper
def _condition_key(meanings: Meanings, selector: int, split_intervals: bool) -> int:
    """Twice the column, plus 1 for an interval's lower bound if that is to be a condition of its own."""
    crisp = selector - len(meanings.term_column)
    if crisp < 0:
        return 2 * meanings.term_column[selector]
    column = meanings.slot_column[crisp >> 1]
    return 2 * column + (crisp & 1 if split_intervals and meanings.categories[column] < 0 else 0)


@helper
def _write_union(meanings: Meanings, column: int, mask: int, numbers: Floats) -> int:
    """One trapezoid for each run of neighbouring sets. Returns the count of numbers."""
    count, first = 0, meanings.set_start[column]
    for bit in range(meanings.set_start[column + 1] - first):
        if (mask >> bit) & 1:
            if not (mask << 1 >> bit) & 1:
                numbers[count], numbers[count + 1] = meanings.corners[first + bit, 0], meanings.corners[first + bit, 1]
                count += 4
            numbers[count - 2], numbers[count - 1] = meanings.corners[first + bit, 2], meanings.corners[first + bit, 3]
    return count


@helper
def _edge(extremes: Floats, slot: int, rising: int, ramp_end: int) -> tuple[float, float]:
    """Where a cut's fit leaves 1, and where it reaches 0."""
    inner = extremes[1 - rising, slot]
    if ramp_end != NONE:
        outer = extremes[rising, ramp_end]
        slack = RAMP_SLACK * outer - RAMP_SLACK * inner
        return shortest_decimal(inner, inner + slack), shortest_decimal(outer, outer - slack)
    # Both sides of one cut get the same number, and the side that must not hold it ends one float short.
    below, above = extremes[1, slot - rising], extremes[0, slot + 1 - rising]
    edge = shortest_decimal(below, above)
    if (edge == above) != rising:
        edge = np.nextafter(edge, np.inf if rising else -np.inf)
    return edge, edge


@helper
def _write_condition(meanings: Meanings, rule: Rule, keys: Ints, key: int, numbers: Floats) -> tuple[int, float]:
    """Write the condition made by the rule's selectors with this key. Returns its count of numbers and a gap's fit."""
    column, terms, mask = key >> 1, len(meanings.term_column), -1
    numeric = meanings.categories[column] < 0
    count = 4 if numeric else 1 + meanings.categories[column]
    for index in range(count):
        numbers[index] = (-np.inf if index < 2 else np.inf) if numeric else 1.0
    for position in range(rule.length):
        if keys[position] != key:
            continue
        selector = rule.selectors[position]
        slot, side = (selector - terms) >> 1, (selector - terms) & 1
        if selector < terms:
            mask &= meanings.term_mask[selector]
        elif np.isnan(meanings.extremes[0, slot]):
            if side == 0:
                return 0, 1.0
        elif numeric:
            top, foot = _edge(meanings.extremes, slot, side, as_int(rule.ramp_ends[position]))
            numbers[2 - side], numbers[3 - 3 * side] = top, foot
        else:
            for index in range(0 if side else count):
                numbers[index] = 0.0
            numbers[1 + int(meanings.extremes[0, slot])] = 1 - side
    if mask != -1:
        return _write_union(meanings, column, mask, numbers), float(mask >> GAP_BIT)
    return count, 0.0


@inner_kernel
def _write_conditions(held: Meanings, rules: Rules, split_intervals: bool, keys: Ints, packed: PackedConditions) -> int:
    """Fill `packed`, whose arrays are long enough, and return the count of conditions."""
    meanings, count = borrow(held), 0
    packed.rule_start[0], packed.number_start[0] = 0, 0
    for index in range(len(rules)):
        rule = rules[index]
        for position in range(rule.length):
            keys[position] = _condition_key(meanings, as_int(rule.selectors[position]), split_intervals)
        for position in range(rule.length):
            key, is_first = as_int(keys[position]), True
            for earlier in range(position):
                is_first &= keys[earlier] != key
            if is_first:
                start = packed.number_start[count]
                written, packed.gap[count] = _write_condition(meanings, rule, keys, key, packed.numbers[start:])
                packed.column[count] = key >> 1
                packed.shape[count] = TRAPEZOIDS if meanings.categories[key >> 1] < 0 or written == 0 else CATEGORIES
                count += 1
                packed.number_start[count] = start + written
        packed.rule_start[index + 1] = count
    return count


def pack(meanings: Meanings, rules: Rules, product: bool = False, split_intervals: bool = False) -> PackedConditions:
    most = int(rules["length"].sum())
    packed = PackedConditions(
        rule_start=np.empty(len(rules) + 1, np.int32),
        column=np.empty(most, np.int32),
        shape=np.empty(most, np.int32),
        gap=np.empty(most),
        number_start=np.empty(most + 1, np.int32),
        numbers=np.empty(most * meanings.most_numbers),
        product=product,
    )
    count = _write_conditions(meanings, rules, split_intervals, np.empty(LONGEST_RULE, np.int32), packed)
    rule_start, column, shape, gap, number_start, numbers, _ = packed
    return PackedConditions(
        rule_start,
        column[:count],
        shape[:count],
        gap[:count],
        number_start[: count + 1],
        numbers[: number_start[count]],
        product,
    )
