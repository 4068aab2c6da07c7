"""Which rows a rule covers, and how much they weigh."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from rulewright.learning.covering.state import (
    COVERAGE,
    FULL_FIT,
    NONE,
    WORK,
    Bits,
    Gathered,
    Rule,
    Selectors,
    Table,
    helper,
)

# Sums of bytes stay exact in float32 for this many rows of unit weight.
_EXACT_ROWS = 4096


@helper
def slot_range(selectors: Selectors, selector: int) -> tuple[int, int, int]:
    """A crisp selector holds the slots from the first result to the second, except the third."""
    slot, side = (selector - len(selectors.term_column)) >> 1, (selector - len(selectors.term_column)) & 1
    group = selectors.slot_group[slot]
    first, gap = np.int64(selectors.group_start[group]), np.int64(selectors.group_start[group + 1] - 1)
    if slot < gap and selectors.group_ordered[group]:
        return (slot, gap - 1, NONE) if side else (first, slot, NONE)
    return (first, gap - 1, slot) if side else (slot, slot, NONE)


@helper
def locate(table: Table, room: Gathered, selector: int) -> int:
    """The place in `room.selector_rows` that holds a selector's rows, until the next call."""
    if selector < table.terms:
        return selector
    place = selector % len(room.cached_selector)
    covered = room.selector_rows[table.terms + place]
    if room.cached_selector[place] != selector:
        room.cached_selector[place] = selector
        low, high, skipped = slot_range(table.selectors, selector)
        slots, group = table.selectors.slots, np.uint32(table.selectors.slot_group[low])
        for word in range(len(covered)):
            bits = 0
            for bit in range(min(64, len(slots) - 64 * word)):
                slot = np.int64(slots[np.uint64(64 * word + bit), group])
                bits |= np.int64((low <= slot) & (slot <= high) & (slot != skipped)) << bit
            covered[word] = bits
        room.counters[WORK] += len(slots)
    return table.terms + place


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
        covered = room.selector_rows[locate(table, room, np.int64(rule.selectors[position]))]
        for word in range(len(coverage)):
            coverage[word] &= covered[word]
    room.counters[WORK] += (rule.length + 1) * (len(coverage) // 4 + 8)


@helper
def weigh_rows(table: Table, rows: Bits, target: int) -> tuple[float, float]:
    """The weight of the rows in the class, and of the others."""
    members, positive, total = table.class_rows[target], 0.0, 0.0
    for word in range(len(rows)):
        positive += _weigh_word(table, rows[word] & members[word], word)
        total += _weigh_word(table, rows[word], word)
    return positive, total - positive


@helper
def _weigh_word(table: Table, bits: int, word: int) -> float:
    if table.unweighted:
        count = 0
        while bits:  # The compiler knows this loop as one instruction.
            bits &= bits - 1
            count += 1
        return float(count)
    total = 0.0
    while bits:
        total += table.weights[64 * word + trailing_zeros(bits)]
        bits &= bits - 1
    return total


@helper
def list_rows(table: Table, room: Gathered, target: int) -> tuple[int, int]:
    """Put the coverage in `room.rows`, the class's own first. Returns how many those are, and how many in all."""
    rows, members, positives, count = room.sets[COVERAGE], table.class_rows[target], 0, 0
    for side in range(2):
        positives = count
        for word in range(len(rows)):
            bits = rows[word] & (members[word] ^ -side)
            while bits:
                room.rows[np.uint64(count)] = 64 * word + trailing_zeros(bits)
                count += 1
                bits &= bits - 1
    room.counters[WORK] += 2 * count + 4 * len(rows)
    return positives, count


@helper
def gather(table: Table, room: Gathered, rule: Rule, within: Bits) -> tuple[int, int]:
    """As `list_rows` for the rows that the rule covers, with their fits in `room.fits[0]`. AND is the minimum."""
    find_coverage(table, room, rule, within)
    positives, count = list_rows(table, room, rule.target)
    fits = room.fits[0]
    for index in range(count):
        fits[index] = FULL_FIT
    for position in range(rule.length):
        term = np.uint32(rule.selectors[position])
        if term < table.terms:
            for index in range(count):
                fits[index] = min(fits[index], np.int32(table.selectors.term_fits[room.rows[index], term]))
    return positives, count


@helper
def measure(table: Table, room: Gathered, rule: Rule, within: Bits) -> tuple[float, float]:
    """The sigma counts p and n: weight times fit, summed over the covered rows."""
    if table.terms == 0 or rule.length == 0:
        find_coverage(table, room, rule, within)
        return weigh_rows(table, room.sets[COVERAGE], rule.target)
    positives, count = gather(table, room, rule, within)
    p, n = 0.0, 0.0
    for index in range(count):
        amount = table.weights[room.rows[index]] * room.fits[0, index]
        p += amount if index < positives else 0.0
        n += 0.0 if index < positives else amount
    return p / FULL_FIT, n / FULL_FIT


@helper
def tally(table: Table, room: Gathered, positives: int, count: int) -> None:
    """Set `room.counts` from the gathered rows: for each term, the sigma counts once it is added; then each slot's."""
    terms, slots = table.terms, table.selectors.slots
    for side in range(2):
        start, stop = (positives, count) if side else (0, positives)
        counts = room.counts[side]
        for index in range(len(counts)):
            counts[index] = 0.0
        for first in range(start, stop if terms else 0, _EXACT_ROWS):
            _sum_terms(table, room, first, min(first + _EXACT_ROWS, stop))
            for term in range(terms):
                counts[term] += room.term_sums[term] * (1 / FULL_FIT)
        histogram = counts[terms:]
        for index in range(start, stop if slots.shape[1] else 0):
            row = room.rows[index]
            amount = table.weights[row] * (room.fits[0, index] / FULL_FIT)
            for group in range(slots.shape[1]):
                histogram[slots[row, group]] += amount
    room.counters[WORK] += count * (terms // 24 + slots.shape[1] // 2 + 2) + room.counts.shape[1]


@helper
def _sum_terms(table: Table, room: Gathered, start: int, stop: int) -> None:
    sums, fits, alpha = room.term_sums, table.selectors.term_fits, np.uint8(table.alpha)
    for term in range(len(sums)):
        sums[term] = 0.0
    # Two rows at a time halve the traffic to the sums. An odd row out is paired with itself at no weight.
    for index in range(start, stop, 2):
        other = min(index + 1, stop - 1)
        row, other_row = room.rows[index], room.rows[other]
        weight, other_weight = np.float32(table.weights[row]), np.float32(table.weights[other_row] * (other - index))
        fit, other_fit = np.uint8(room.fits[0, index]), np.uint8(room.fits[0, other])
        for term in range(len(sums)):
            first, second = fits[row, term], fits[other_row, term]
            first = min(first, fit) if first >= alpha else np.uint8(0)
            second = min(second, other_fit) if second >= alpha else np.uint8(0)
            sums[term] += weight * np.float32(first) + other_weight * np.float32(second)
