"""Lists the selectors that a rule could take on, with the weight that it would then cover."""

import numpy as np

from rulewright.compiled import Floats, as_int, helper
from rulewright.learning.covering.scoring import put_candidate
from rulewright.learning.covering.state import (
    LEAST_P,
    NONE,
    TOLERANCE,
    Candidates,
    Gathered,
    Rule,
    Selectors,
    Settings,
    Table,
)
from rulewright.linking import trailing_zeros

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
    selectors, terms, min_cover, cuts = table.selectors, table.terms, candidates.variables[LEAST_P], 1
    positives, negatives = room.counts[0][terms:], room.counts[1][terms:]
    count = _list_terms(table, room, candidates, parent, min_cover, seed, count)
    for group in range(len(selectors.group_ordered)):
        first, gap = as_int(selectors.group_start[group]), selectors.group_start[group + 1] - 1
        seed_slot = NONE if seed == NONE else as_int(selectors.slots[seed, group])
        known_p, known_n = parent.p - positives[gap], parent.n - negatives[gap]
        if selectors.group_ordered[group]:
            if seed_slot != gap:
                own = slice(first, gap)
                cuts = _sum_cuts(positives[own], negatives[own], known_p, known_n, first, seed_slot, candidates, cuts)
            first = gap
        for slot in range(first, gap + (positives[gap] + negatives[gap] > 0)):
            p, n, selector = positives[slot], negatives[slot], terms + 2 * slot
            if (settings.equals or slot == gap) and (seed == NONE or seed_slot == slot):
                put_candidate(candidates, count, p, n, parent.length + 1, selector)
                count += _is_useful(p, n, parent, min_cover)
            if (settings.differs or slot == gap) and p + n > 0 and seed_slot != slot and seed_slot != gap:
                p, n = (known_p, known_n) if slot == gap else (known_p - p, known_n - n)
                put_candidate(candidates, count, p, max(n, 0.0), parent.length + 1, selector + 1)
                count += _is_useful(p, n, parent, min_cover)
    return _list_cuts(candidates, cuts, terms, parent, min_cover, count)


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
def _sum_cuts(
    positives: Floats,
    negatives: Floats,
    p: float,
    n: float,
    first: int,
    seed_slot: int,
    candidates: Candidates,
    at: int,
) -> int:
    """Append a column's running sums to `candidates.cuts`, with no branch to mispredict. Returns the new count.

    A cut that takes the whole column, or loses the seed, gets a p of 0. An entry of NaN parts one column from the next.
    """
    cuts, slots, below_p, below_n, start = candidates.cuts, candidates.cut_slots, 0.0, 0.0, at
    for slot in range(len(positives)):
        here = np.uint64(at)
        cuts[2, here], cuts[3, here], slots[here] = p - below_p, n - below_n, first + slot
        below_p, below_n = below_p + positives[slot], below_n + negatives[slot]
        cuts[0, here], cuts[1, here] = below_p, below_n
        at += positives[slot] > 0
    if at > start:
        cuts[2, start] *= slots[start] > first
        cuts[0, at - 1] *= slots[at - 1] < first + len(positives) - 1
    for index in range(start, start if seed_slot == NONE else at):
        cuts[0, index] *= slots[index] >= seed_slot
        cuts[2, index] *= slots[index] <= seed_slot
    cuts[1, at] = cuts[3, at] = np.nan
    return at + 1


@helper
def _list_cuts(candidates: Candidates, total: int, terms: int, parent: Rule, min_cover: float, count: int) -> int:
    """A cut can be best only if it could not take in the next positive without a negative."""
    cuts = candidates.cuts
    for first in range(1, total - 1, 64):
        low_p, low_n, high_p, high_n = cuts[0][first:], cuts[1][first:], cuts[2][first:], cuts[3][first - 1 :]
        lows, highs = 0, 0
        for at in range(min(64, total - 1 - first)):
            lows |= as_int(_is_useful(low_p[at], low_n[at], parent, min_cover) & (low_n[at] != low_n[at + 1])) << at
            high = _is_useful(high_p[at], high_n[at + 1], parent, min_cover) & (high_n[at + 1] != high_n[at])
            highs |= as_int(high) << at
        either = lows | highs
        while either:
            at, either = trailing_zeros(either), either & (either - 1)
            selector = terms + 2 * candidates.cut_slots[first + at]
            put_candidate(candidates, count, high_p[at], max(high_n[at + 1], 0.0), parent.length + 1, selector + 1)
            count += (highs >> at) & 1
            put_candidate(candidates, count, low_p[at], low_n[at], parent.length + 1, selector)
            count += (lows >> at) & 1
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
