"""Which rows a rule covers, and how much they weigh."""

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, as_int, helper
from rulewright.learning.covering.state import (
    CACHED_SELECTORS,
    COVERAGE,
    FULL_FIT,
    NONE,
    WORK,
    Bits,
    Gathered,
    Rule,
    Selectors,
    Table,
)
from rulewright.linking import trailing_zeros


@helper
def slot_range(selectors: Selectors, selector: int) -> tuple[int, int, int]:
    """A crisp selector holds the slots from the first result to the second, except the third."""
    slot, side = (selector - len(selectors.term_column)) >> 1, (selector - len(selectors.term_column)) & 1
    group = selectors.slot_group[slot]
    first, gap = as_int(selectors.group_start[group]), as_int(selectors.group_start[group + 1] - 1)
    if slot < gap and selectors.group_ordered[group]:
        return (slot, gap - 1, NONE) if side else (first, slot, NONE)
    return (first, gap - 1, slot) if side else (slot, slot, NONE)


@helper
def _load(selectors: Selectors, selector: int, covered: Bits) -> None:
    low, high, skipped = slot_range(selectors, selector)
    cells = selectors.slots_by_group[selectors.slot_group[low]]
    for word in range(len(covered)):
        bits, slots = 0, cells[64 * word :]
        for bit in range(min(64, len(slots))):
            slot = as_int(slots[bit])
            bits |= as_int((low <= slot) & (slot <= high) & (slot != skipped)) << bit
        covered[word] = bits


@helper
def locate(table: Table, room: Gathered, selector: np.int32) -> np.uint64:
    """The place in `room.selector_rows` that holds a selector's rows, until the next call."""
    if selector < table.terms:
        return np.uint64(selector)
    place = (selector - table.terms) % CACHED_SELECTORS
    if room.cached_selector[place] != selector:
        room.cached_selector[place] = selector
        _load(table.selectors, as_int(selector), room.selector_rows[table.terms + place])
        room.counters[WORK] += len(table.weights) // 4
    return np.uint64(table.terms + place)


@helper
def copy_rows(source: Bits, into: Bits) -> None:
    for word in range(len(into)):
        into[word] = source[word]


@helper
def find_coverage(table: Table, room: Gathered, rule: Rule, within: Bits) -> None:
    """Set the coverage to the rows of `within` that reach the alpha cut of every selector."""
    coverage = room.sets[COVERAGE]
    copy_rows(within, coverage)
    for position in range(rule.length):
        covered = room.selector_rows[locate(table, room, rule.selectors[position])]
        for word in range(len(coverage)):
            coverage[word] &= covered[word]
    room.counters[WORK] += (rule.length + 1) * (len(coverage) // 4 + 8)


@helper
def _count_bits(bits: int) -> int:
    count = 0
    while bits:  # The compiler knows this loop as one instruction.
        bits &= bits - 1
        count += 1
    return count


@helper
def _weigh_rows(rows: Bits, members: Bits, weights: Floats, unweighted: bool) -> tuple[float, float]:
    if unweighted:
        positives, count = 0, 0
        for word in range(len(rows)):
            positives += _count_bits(rows[word] & members[word])
            count += _count_bits(rows[word])
        return float(positives), float(count - positives)
    p, n = 0.0, 0.0
    for word in range(len(rows)):
        bits = rows[word]
        while bits:
            bit = trailing_zeros(bits)
            weight, is_member = weights[64 * word + bit], (members[word] >> bit) & 1
            p, n, bits = p + weight * is_member, n + weight * (1 - is_member), bits & (bits - 1)
    return p, n


@helper
def weigh_rows(table: Table, rows: Bits, target: int) -> tuple[float, float]:
    """The weight of the rows in the class, and of the others."""
    return _weigh_rows(rows, table.class_rows[target], table.weights, table.unweighted)


@helper
def list_rows(among: Bits, members: Bits, side: int, rows: NDArray[np.uint32], count: int) -> int:
    """Append the members among these rows, or if `side` is 1, the others. Returns the new count."""
    for word in range(len(among)):
        bits = among[word] & (members[word] ^ -side)
        while bits:
            rows[np.uint64(count)] = 64 * word + trailing_zeros(bits)
            count += 1
            bits &= bits - 1
    return count


@helper
def gather(table: Table, room: Gathered, rule: Rule, within: Bits, sides: int) -> tuple[int, int]:
    """List the covered rows and their fits in `room`: the positives, then if `sides` is 2, the negatives.

    AND is the minimum. Returns the count of positives, and of all.
    """
    find_coverage(table, room, rule, within)
    coverage, members, positives, count = room.sets[COVERAGE], table.class_rows[rule.target], 0, 0
    rows, fits, term_fits = room.rows, room.fits, table.selectors.term_fits
    for side in range(sides):
        count = list_rows(coverage, members, side, rows, count)
        positives = positives if side else count
    for index in range(count):
        fits[index] = FULL_FIT
    for position in range(rule.length):
        term = np.uint32(rule.selectors[position])
        if term < table.terms:
            for index in range(count):
                fits[index] = min(fits[index], term_fits[rows[index], term])
    room.counters[WORK] += count * (2 + rule.length // 2) + 4 * len(coverage)
    return positives, count


@helper
def measure(table: Table, room: Gathered, rule: Rule, within: Bits) -> tuple[float, float]:
    """The sigma counts p and n: weight times fit, summed over the covered rows."""
    if table.terms == 0 or rule.length == 0:
        find_coverage(table, room, rule, within)
        return weigh_rows(table, room.sets[COVERAGE], rule.target)
    positives, count = gather(table, room, rule, within, 2)
    p, n = 0.0, 0.0
    for index in range(count):
        amount = table.weights[room.rows[index]] * room.fits[index]
        p += amount if index < positives else 0.0
        n += 0.0 if index < positives else amount
    return p / FULL_FIT, n / FULL_FIT


@helper
def take_rows(table: Table, room: Gathered, rule: Rule, rows: Bits, negatives_too: bool) -> None:
    """Take out of `rows` what the rule covers, and record the weight of that as the rule's p and n."""
    find_coverage(table, room, rule, rows)
    covered = room.sets[COVERAGE]
    rule.p, rule.n = weigh_rows(table, covered, rule.target)
    for word in range(len(rows)):
        rows[word] &= ~(covered[word] & (-1 if negatives_too else table.class_rows[rule.target, word]))
