"""Lists the rules that are one step from a given rule, with the weight that each covers."""

import numpy as np

from rulewright.learning.covering.coverage import list_rows, locate
from rulewright.learning.covering.recipe import LONGEST_RULE
from rulewright.learning.covering.scoring import put_candidate
from rulewright.learning.covering.state import (
    COVERAGE,
    FAILING_ONE,
    FAILING_THREE,
    FAILING_TWO,
    FULL_FIT,
    NONE,
    TOLERANCE,
    WORK,
    Bits,
    Candidates,
    Gathered,
    Rule,
    Selectors,
    Settings,
    Table,
    helper,
)

# Above the rounding of float32 sums: a refinement that keeps more than this share of the negatives sheds none.
_NEARLY_ALL = 1 - 1e-5


@helper
def _is_useful(p: float, n: float, parent: Rule, min_cover: float) -> bool:
    """Whether a specialisation keeps enough positives, sheds negatives, and is no less pure than its parent."""
    return (
        (p > max(min_cover - 1e-6, TOLERANCE))
        & (n < parent.n * _NEARLY_ALL)
        & (p * parent.n >= n * parent.p * _NEARLY_ALL)
    )


@helper
def list_inclusions(
    table: Table, settings: Settings, room: Gathered, candidates: Candidates, parent: Rule, seed: int, count: int
) -> int:
    """Append the useful selectors that keep the seed, if any, from `room.counts`. Returns the new count."""
    selectors, terms = table.selectors, table.terms
    for term in range(terms):
        p, n = room.counts[0, term], room.counts[1, term]
        put_candidate(candidates, count, p, n, parent.length + 1, term)
        keeps_seed = seed == NONE or selectors.term_fits[seed, term] >= table.alpha
        count += _is_useful(p, n, parent, settings.min_cover) & keeps_seed
    for group in range(len(selectors.group_ordered)):
        # From here on, slots are counted as `room.counts` has them: after the terms.
        first, gap = terms + selectors.group_start[group], terms + selectors.group_start[group + 1] - 1
        seed_slot = NONE if seed == NONE else terms + np.int64(selectors.slots[seed, group])
        known_p, known_n = parent.p - room.counts[0, gap], parent.n - room.counts[1, gap]
        if selectors.group_ordered[group] and seed_slot != gap:
            count = _list_cuts(settings, room, candidates, parent, first, gap, terms, seed_slot, count)
        for slot in range(gap if selectors.group_ordered[group] else first, gap + 1):
            p, n, selector = room.counts[0, slot], room.counts[1, slot], 2 * slot - terms
            if (settings.equals or slot == gap) and (seed == NONE or seed_slot == slot):
                put_candidate(candidates, count, p, n, parent.length + 1, selector)
                count += _is_useful(p, n, parent, settings.min_cover)
            if (settings.differs or slot == gap) and p + n > 0 and seed_slot != slot and seed_slot != gap:
                p, n = (known_p, known_n) if slot == gap else (known_p - p, known_n - n)
                put_candidate(candidates, count, p, max(n, 0.0), parent.length + 1, selector + 1)
                count += _is_useful(p, n, parent, settings.min_cover)
    return count


@helper
def _list_cuts(
    settings: Settings,
    room: Gathered,
    candidates: Candidates,
    parent: Rule,
    first: int,
    gap: int,
    terms: int,
    seed_slot: int,
    count: int,
) -> int:
    """Only a cut whose last slot holds a positive, and that cannot take more without a negative, can be best."""
    positives, negatives = room.counts[0], room.counts[1]
    known_p, known_n = parent.p - positives[gap], parent.n - negatives[gap]
    below_p, below_n = 0.0, 0.0
    last_low, last_low_n, last_high_n = NONE, -1.0, -1.0
    for slot in range(first, gap):
        p, n = positives[np.uint64(slot)], negatives[np.uint64(slot)]
        if p > 0 and slot > first and below_n != last_high_n and (seed_slot == NONE or slot <= seed_slot):
            last_high_n, above_p, above_n = below_n, known_p - below_p, max(known_n - below_n, 0.0)
            put_candidate(candidates, count, above_p, above_n, parent.length + 1, 2 * slot - terms + 1)
            count += _is_useful(above_p, above_n, parent, settings.min_cover)
        below_p += p
        below_n += n
        if p > 0 and slot < gap - 1 and slot >= seed_slot and _is_useful(below_p, below_n, parent, settings.min_cover):
            if below_n != last_low_n:
                last_low, last_low_n = count, below_n
                count += 1
            put_candidate(candidates, last_low, below_p, below_n, parent.length + 1, 2 * slot - terms)
    return count


@helper
def narrows(selectors: Selectors, rule: Rule, selector: int) -> bool:
    """False for a term that contradicts the rule's terms on its column, or that they imply."""
    if selector >= len(selectors.term_column):
        return True
    allowed = -1
    for position in range(rule.length):
        term = rule.selectors[position]
        if term < len(selectors.term_column) and selectors.term_column[term] == selectors.term_column[selector]:
            allowed &= selectors.term_mask[term]
    narrowed = allowed & selectors.term_mask[selector]
    return narrowed != 0 and narrowed != allowed


@helper
def _find_near_coverage(table: Table, room: Gathered, rule: Rule, within: Bits, misses: int) -> None:
    """Set the coverage to the rows that fail at most `misses` selectors, which is 1 or 2."""
    one, two, three = room.sets[FAILING_ONE], room.sets[FAILING_TWO], room.sets[FAILING_THREE]
    for word in range(len(within)):
        one[word], two[word], three[word] = 0, 0, 0
    for position in range(rule.length):
        covered = room.selector_rows[locate(table, room, np.int64(rule.selectors[position]))]
        for word in range(len(within)):
            three[word] |= two[word] & ~covered[word]
            two[word] |= one[word] & ~covered[word]
            one[word] |= ~covered[word]
    near, too_many = room.sets[COVERAGE], two if misses == 1 else three
    for word in range(len(within)):
        near[word] = within[word] & ~too_many[word]


@helper
def _find_weakest(table: Table, room: Gathered, rule: Rule, count: int) -> None:
    """For each listed row, put its three worst-fitting selectors in `room.fits`, as fit × LONGEST_RULE + position."""
    lowest, second, third = room.fits[0], room.fits[1], room.fits[2]
    for index in range(count):
        lowest[index] = second[index] = third[index] = FULL_FIT * LONGEST_RULE
    for position in range(rule.length):
        selector = np.int64(rule.selectors[position])
        covered, is_term = room.selector_rows[locate(table, room, selector)], selector < table.terms
        for index in range(count):
            row = room.rows[index]
            fit = np.int64(table.selectors.term_fits[row, np.uint64(selector)]) if is_term else FULL_FIT
            key = fit * ((covered[np.uint32(row >> 6)] >> (row & 63)) & 1) * LONGEST_RULE + position
            third[index] = min(third[index], max(second[index], key))
            second[index] = min(second[index], max(lowest[index], key))
            lowest[index] = min(lowest[index], key)
    room.counters[WORK] += (2 * count + len(room.sets[0]) + 16) * rule.length


@helper
def list_removals(table: Table, room: Gathered, candidates: Candidates, rule: Rule, within: Bits, most: int) -> int:
    """List each removal of up to `most` selectors that leaves one, pairs and later selectors first.

    A row's fit rises only when its weakest selector goes, and again only when the second weakest goes too.
    """
    _find_near_coverage(table, room, rule, within, most)
    positives, rows = list_rows(table, room, rule.target)
    _find_weakest(table, room, rule, rows)
    regained, length = candidates.regained, rule.length
    for one in range(length):
        for other in range(length):
            regained[0, one, other], regained[1, one, other] = 0.0, 0.0
    for index in range(rows):
        side, weight = np.uint8(index >= positives), table.weights[room.rows[index]] / FULL_FIT
        lowest, second, third = np.uint32(room.fits[0, index]), np.uint32(room.fits[1, index]), room.fits[2, index]
        weakest, next_weakest = lowest % LONGEST_RULE, second % LONGEST_RULE
        regained[side, weakest, weakest] += weight * (second // LONGEST_RULE - lowest // LONGEST_RULE)
        regained[side, weakest, next_weakest] += weight * (third // LONGEST_RULE - second // LONGEST_RULE)
    count = 0
    for removed in range(min(most, length - 1), 0, -1):
        for one in range(length - 1, -1, -1):
            for other in range(one if removed == 2 else 1):
                p, n, mask = rule.p + regained[0, one, one], rule.n + regained[1, one, one], 1 << one
                if removed == 2:
                    p += regained[0, other, other] + regained[0, one, other] + regained[0, other, one]
                    n += regained[1, other, other] + regained[1, one, other] + regained[1, other, one]
                    mask |= 1 << other
                put_candidate(candidates, count, p, n, length - removed, -mask)
                count += 1
    return count


@helper
def apply_move(rule: Rule, move: int) -> None:
    if move >= 0:
        rule.selectors[rule.length] = move
        rule.length += 1
        return
    kept = 0
    for position in range(rule.length):
        rule.selectors[kept] = rule.selectors[position]
        kept += 1 - ((-move >> position) & 1)
    rule.length = kept
