"""Lists the rules that are one step from a given rule, with the weight that each covers."""

import numpy as np

from rulewright.learning.covering.coverage import locate, measure, weigh_rows
from rulewright.learning.covering.helpers import as_int, helper, trailing_zeros
from rulewright.learning.covering.scoring import put_candidate
from rulewright.learning.covering.state import (
    COVERAGE,
    FAILING_ONE,
    FAILING_TWO,
    FULL_FIT,
    NONE,
    REGAINED,
    SCORE,
    TOLERANCE,
    WORK,
    Bits,
    Candidates,
    Gathered,
    N,
    P,
    Rule,
    Selectors,
    Settings,
    Table,
    copy_rule,
)

# Sums in different orders round differently, so a refinement that keeps this share of the negatives sheds none.
_NEARLY_ALL = 1 - 1e-9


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
    count = _list_terms(table, room, candidates, parent, settings.min_cover, seed, count)
    for group in range(len(selectors.group_ordered)):
        # From here on, slots are counted as `room.counts` has them: after the terms.
        first, gap = terms + selectors.group_start[group], terms + selectors.group_start[group + 1] - 1
        seed_slot = NONE if seed == NONE else terms + as_int(selectors.slots[seed, group])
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
def _list_terms(
    table: Table, room: Gathered, candidates: Candidates, parent: Rule, min_cover: float, seed: int, count: int
) -> int:
    """Few terms are useful, so they are marked 64 at a time in a loop that vectorises."""
    for first in range(0, table.terms, 64):
        p, n, seed_fits = (
            room.counts[0][first:],
            room.counts[1][first:],
            table.selectors.term_fits[max(seed, 0)][first:],
        )
        useful, least_fit = 0, 0 if seed == NONE else table.alpha
        for term in range(min(64, table.terms - first)):
            useful |= as_int(_is_useful(p[term], n[term], parent, min_cover) & (seed_fits[term] >= least_fit)) << term
        while useful:
            term = trailing_zeros(useful)
            put_candidate(candidates, count, p[term], n[term], parent.length + 1, first + term)
            count, useful = count + 1, useful & (useful - 1)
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
def _count_failures(table: Table, room: Gathered, rule: Rule, within: Bits) -> None:
    """Find the rows that the rule covers, and those that fail exactly one of its selectors, or exactly two."""
    none, one, two = room.sets[COVERAGE], room.sets[FAILING_ONE], room.sets[FAILING_TWO]
    for word in range(len(within)):
        none[word], one[word], two[word] = within[word], 0, 0
    for position in range(rule.length):
        covered = room.selector_rows[locate(table, room, rule.selectors[position])]
        for word in range(len(within)):
            two[word] = (two[word] & covered[word]) | (one[word] & ~covered[word])
            one[word] = (one[word] & covered[word]) | (none[word] & ~covered[word])
            none[word] &= covered[word]


@helper
def _keep_failing(table: Table, room: Gathered, selector: np.int32, rows: Bits, into: Bits) -> None:
    covered = room.selector_rows[locate(table, room, selector)]
    for word in range(len(rows)):
        into[word] = rows[word] & ~covered[word]


@helper
def list_removals(table: Table, room: Gathered, candidates: Candidates, rule: Rule, within: Bits, most: int) -> int:
    """List each removal of up to `most` selectors that leaves one, later selectors first.

    Counting bits is enough for crisp rules. For fuzzy ones it gives each removal's best case: that every positive fits
    fully, and that the negatives which it lets in just reach the alpha cut.
    """
    _count_failures(table, room, rule, within)
    covered_p, _ = weigh_rows(table, room.sets[COVERAGE], rule.target)
    regained, failing = room.sets[REGAINED], room.sets[COVERAGE]
    least_fit, length, count = table.alpha / FULL_FIT if table.terms else 1.0, rule.length, 0
    for one in range(length - 1, -1, -1):
        _keep_failing(table, room, rule.selectors[one], room.sets[FAILING_ONE], regained)
        p, n = weigh_rows(table, regained, rule.target)
        put_candidate(candidates, count, covered_p + p, rule.n + least_fit * n, length - 1, -(1 << one))
        count += 1
    for one in range(length - 1 if most == 2 and length > 2 else 0, 0, -1):
        _keep_failing(table, room, rule.selectors[one], room.sets[FAILING_TWO], failing)
        for other in range(one - 1, -1, -1):
            _keep_failing(table, room, rule.selectors[other], failing, regained)
            p, n = weigh_rows(table, regained, rule.target)
            p += candidates.measures[P, length - 1 - one] + candidates.measures[P, length - 1 - other] - covered_p
            n *= least_fit
            n += candidates.measures[N, length - 1 - one] + candidates.measures[N, length - 1 - other] - rule.n
            put_candidate(candidates, count, p, n, length - 2, -(1 << one | 1 << other))
            count += 1
    room.counters[WORK] += (count + length) * (10 + len(within))
    return count


@helper
def measure_removals(
    table: Table, room: Gathered, candidates: Candidates, rule: Rule, within: Bits, count: int, least_score: float
) -> int:
    """Keep the removals whose best case reaches `least_score`, with their true counts. Returns how many."""
    trial, kept = candidates.trial[0], 0
    for index in range(count):
        if candidates.measures[SCORE, index] >= least_score:
            copy_rule(rule, trial)
            apply_move(trial, candidates.moves[index])
            p, n = measure(table, room, trial, within)
            put_candidate(candidates, kept, p, n, trial.length, candidates.moves[index])
            kept += 1
    return kept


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
