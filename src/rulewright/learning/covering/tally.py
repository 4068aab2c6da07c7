"""Counts, in one pass over a rule's rows, what it would cover with each selector added."""

import numpy as np

from rulewright.compiled import Floats, helper
from rulewright.learning.covering.coverage import gather
from rulewright.learning.covering.state import FULL_FIT, NONE, WORK, Bits, Gathered, Rule, Table

# This many bytes add up within 16 bits.
_BLOCK_ROWS = 256
# Fewer negatives than this are quicker to count again than to keep.
_WORTH_KEEPING = 8


@helper
def _fit_with(term_fit: np.uint8, rule_fit: np.uint8, alpha: np.uint8) -> np.uint8:
    return min(term_fit, rule_fit) if term_fit >= alpha else np.uint8(0)


@helper
def _add_terms(table: Table, room: Gathered, start: int, stop: int, counts: Floats) -> None:
    """Four rows at a time, in integers. The last row stands in, at no fit, for those past the end."""
    sums, fits, alpha = room.term_sums, table.selectors.term_fits, np.uint8(table.alpha)
    for term in range(len(sums)):
        sums[term] = 0
    for first in range(start, stop, 4):
        second, third, fourth = min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)
        rows = room.rows[first], room.rows[second], room.rows[third], room.rows[fourth]
        rule_fits = (
            room.fits[first],
            np.uint8(room.fits[second] * (second - first)),
            np.uint8(room.fits[third] * (third - second)),
            np.uint8(room.fits[fourth] * (fourth - third)),
        )
        for term in range(len(sums)):
            sums[term] += (
                _fit_with(fits[rows[0], term], rule_fits[0], alpha)
                + _fit_with(fits[rows[1], term], rule_fits[1], alpha)
                + _fit_with(fits[rows[2], term], rule_fits[2], alpha)
                + _fit_with(fits[rows[3], term], rule_fits[3], alpha)
            )
    for term in range(len(sums)):
        counts[term] += sums[term] * (1 / FULL_FIT)


@helper
def _count_unweighted(table: Table, room: Gathered, start: int, stop: int, counts: Floats) -> None:
    """In integers, which the processor adds to one cell again and again much faster."""
    slots, sums, histogram = table.selectors.slots, room.slot_sums, counts[table.terms :]
    rows, fits, unit = room.rows[start:stop], room.fits[start:stop], 1 / FULL_FIT if table.terms else 1.0
    for term in range(table.terms):
        counts[term] = 0.0
    for first in range(start, stop if table.terms else 0, _BLOCK_ROWS):
        _add_terms(table, room, first, min(first + _BLOCK_ROWS, stop), counts)
    for index in range(len(rows) if len(sums) else 0):
        cells, amount = slots[rows[index]], np.int32(fits[index] if table.terms else 1)
        for group in range(len(cells)):
            sums[cells[group]] += amount
    for slot in range(len(sums)):
        histogram[slot], sums[slot] = sums[slot] * unit, 0


@helper
def _count_weighted(table: Table, room: Gathered, start: int, stop: int, counts: Floats) -> None:
    slots, fits, histogram = table.selectors.slots, table.selectors.term_fits, counts[table.terms :]
    for index in range(len(counts)):
        counts[index] = 0.0
    for index in range(start, stop):
        row, fit, alpha = room.rows[index], room.fits[index], np.uint8(table.alpha)
        share, amount = table.weights[row] / FULL_FIT, table.weights[row] * (fit / FULL_FIT)
        for term in range(table.terms):
            counts[term] += share * _fit_with(fits[row, term], fit, alpha)
        for group in range(slots.shape[1]):
            histogram[slots[row, group]] += amount


@helper
def _rule_hash(rule: Rule) -> int:
    """Odd, and the same in any order of the selectors."""
    total = rule.target * 0x2545F4914F6CDD1D
    for position in range(rule.length):
        mixed = (rule.selectors[position] + 1) * 0x5851F42D4C957F2D
        total += (mixed ^ (mixed >> 29)) * 0x14057B7EF767814F
    return (total & 0x7FFFFFFFFFFFFFFF) | 1


@helper
def tally(table: Table, room: Gathered, rule: Rule, within: Bits) -> None:
    """Set `room.counts`: for each term, the rule's sigma counts once it is added; then the rule's in each slot.

    Successive searches start with much the same rules. While negatives stay, theirs are counted only once.
    """
    key = _rule_hash(rule)
    place = (key >> 31) % len(room.known_rule) if len(room.known_rule) and rule.n >= _WORTH_KEEPING else NONE
    known, size = place != NONE and room.known_rule[place] == key, room.counts.shape[1]
    positives, count = gather(table, room, rule, within, 2 - known)
    for side in range(2 - known):
        start, stop = (positives, count) if side else (0, positives)
        if table.unweighted:
            _count_unweighted(table, room, start, stop, room.counts[side])
        else:
            _count_weighted(table, room, start, stop, room.counts[side])
    if place != NONE:
        room.known_rule[place] = key
        source = room.known_counts[place] if known else room.counts[1]
        into = room.counts[1] if known else room.known_counts[place]
        for index in range(size):
            into[index] = source[index]
    room.counters[WORK] += count * (table.terms // 48 + table.selectors.slots.shape[1] // 2 + 1) + size
