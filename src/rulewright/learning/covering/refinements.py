"""Lists the selectors that a rule could take on or do without, with the weight that it would then cover."""

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, as_int, helper, hot_helper, inlined
from rulewright.learning.covering.coverage import locate, measure, trailing_zeros, weigh_rows
from rulewright.learning.covering.formulas import LENGTH, SCORE, N, P
from rulewright.learning.covering.workspace import (
    COVERAGE,
    FAILING_ONE,
    FAILING_TWO,
    FULL_MEMBERSHIP,
    HIGH_N,
    HIGH_P,
    LOW_N,
    LOW_P,
    NONE,
    REGAINED,
    TOLERANCE,
    WORK,
    Bits,
    Candidates,
    Cuts,
    Rule,
    Settings,
    Table,
    Terms,
    Workspace,
    copy_rule,
    remove_selectors,
)

# Sums in different orders round differently, so a refinement that keeps this share of the negatives sheds none.
_NEARLY_ALL = 1 - 1e-9


@helper
def put_candidate(measures: Floats, moves: Bits, index: int, p: float, n: float, length: int, move: int) -> None:
    at = np.uint64(index)
    measures[P, at], measures[N, at], measures[LENGTH, at], moves[at] = p, n, length, move


@helper
def _is_useful(p: float, n: float, parent: Rule, least_p: float) -> bool:
    """Whether a specialisation keeps enough positives, sheds negatives, and is no less pure than its parent.

    No branch can predict this, so callers write every candidate and count only the useful ones.
    """
    return (
        (p > max(least_p - 1e-6, TOLERANCE))
        & (n < parent.n * _NEARLY_ALL)
        & (p * parent.n >= n * parent.p * _NEARLY_ALL)
    )


@hot_helper
def _list_terms(
    positives: Floats,
    negatives: Floats,
    of_seed: NDArray[np.uint8],
    alpha: int,
    candidates: Candidates,
    parent: Rule,
    least_p: float,
    count: int,
) -> int:
    """Of the terms that the seed meets by `alpha`. Few are useful, so they are marked in a loop that vectorises."""
    measures, moves = candidates.measures, candidates.moves
    for first in range(0, len(of_seed), 64):
        p, n, memberships, useful = positives[first:], negatives[first:], of_seed[first:], 0
        for term in range(min(64, len(memberships))):
            useful |= as_int(_is_useful(p[term], n[term], parent, least_p) & (memberships[term] >= alpha)) << term
        while useful:
            term = trailing_zeros(useful)
            put_candidate(measures, moves, count, p[term], n[term], parent.length + 1, first + term)
            count, useful = count + 1, useful & (useful - 1)
    return count


@helper
def _sum_cuts(
    positives: Floats, negatives: Floats, p: float, n: float, first: int, seed_bin: int, cuts: Cuts, at: int
) -> int:
    """Append a column's running sums to `cuts`, with no branch to mispredict. Returns the new count.

    A cut that takes the whole column, or loses the seed, gets a p of 0. An entry of NaN parts one column from the next.
    """
    sums, below_p, below_n, start = cuts.sums, 0.0, 0.0, at
    for bin in range(len(positives)):
        here = np.uint64(at)
        sums[HIGH_P, here], sums[HIGH_N, here], cuts.bin[here] = p - below_p, n - below_n, first + bin
        below_p, below_n = below_p + positives[bin], below_n + negatives[bin]
        sums[LOW_P, here], sums[LOW_N, here] = below_p, below_n
        at += positives[bin] > 0
    if at > start and cuts.bin[start] == first:
        sums[HIGH_P, start] = 0.0
    if at > start and cuts.bin[at - 1] == first + len(positives) - 1:
        sums[LOW_P, at - 1] = 0.0
    if seed_bin != NONE:
        for index in range(start, at):
            if cuts.bin[index] != seed_bin:
                sums[LOW_P if cuts.bin[index] < seed_bin else HIGH_P, index] = 0.0
    sums[LOW_N, at] = sums[HIGH_N, at] = np.nan
    return at + 1


@hot_helper
def _list_cuts(
    cuts: Cuts, total: int, terms: int, candidates: Candidates, parent: Rule, least_p: float, count: int
) -> int:
    """A cut can be best only if it could not take in the next positive without a negative."""
    measures, moves, length = candidates.measures, candidates.moves, parent.length + 1
    for first in range(1, total - 1, 64):
        low_p, low_n = cuts.sums[LOW_P][first:], cuts.sums[LOW_N][first:]
        # The second starts one early, so that no index is negative.
        high_p, high_n = cuts.sums[HIGH_P][first:], cuts.sums[HIGH_N][first - 1 :]
        lows, highs = 0, 0
        for at in range(min(64, total - 1 - first)):
            lows |= as_int(_is_useful(low_p[at], low_n[at], parent, least_p) & (low_n[at] != low_n[at + 1])) << at
            high = _is_useful(high_p[at], high_n[at + 1], parent, least_p) & (high_n[at + 1] != high_n[at])
            highs |= as_int(high) << at
        either = lows | highs
        while either:
            at, either = trailing_zeros(either), either & (either - 1)
            selector = terms + 2 * cuts.bin[first + at]
            put_candidate(measures, moves, count, high_p[at], max(high_n[at + 1], 0.0), length, selector + 1)
            count += (highs >> at) & 1
            put_candidate(measures, moves, count, low_p[at], low_n[at], length, selector)
            count += (lows >> at) & 1
    return count


@hot_helper
def list_inclusions(
    table: Table,
    settings: Settings,
    positives: Floats,
    negatives: Floats,
    cuts: Cuts,
    candidates: Candidates,
    parent: Rule,
    least_p: float,
    seed: int,
    count: int,
) -> int:
    """Append the useful selectors that keep the seed, if any, from the parent's histogram. Returns the new count."""
    bins, terms, measures, moves, cut_count = table.bins, table.terms, candidates.measures, candidates.moves, 1
    seed_row, alpha = (0, 0) if seed == NONE else (seed, table.alpha)
    count = _list_terms(
        positives, negatives, table.memberships[seed_row][:terms], alpha, candidates, parent, least_p, count
    )
    positives, negatives = positives[terms:], negatives[terms:]
    cuts.sums[HIGH_N, 0] = np.nan
    for group in range(len(bins.group_ordered)):
        first, missing = as_int(bins.group_start[group]), bins.group_start[group + 1] - 1
        seed_bin = NONE if seed == NONE else as_int(bins.row_bins[seed, group])
        known_p, known_n = parent.p - positives[missing], parent.n - negatives[missing]
        if bins.group_ordered[group]:
            if seed_bin != missing:
                own = slice(first, missing)
                cut_count = _sum_cuts(
                    positives[own], negatives[own], known_p, known_n, first, seed_bin, cuts, cut_count
                )
            first = missing
        has_missing = positives[missing] + negatives[missing] > 0
        for bin in range(first, missing + 1 if has_missing else missing):
            p, n, selector = positives[bin], negatives[bin], terms + 2 * bin
            if (settings.equals or bin == missing) and (seed == NONE or seed_bin == bin):
                put_candidate(measures, moves, count, p, n, parent.length + 1, selector)
                count += _is_useful(p, n, parent, least_p)
            if (settings.differs or bin == missing) and p + n > 0 and seed_bin != bin and seed_bin != missing:
                p, n = (known_p, known_n) if bin == missing else (known_p - p, known_n - n)
                put_candidate(measures, moves, count, p, max(n, 0.0), parent.length + 1, selector + 1)
                count += _is_useful(p, n, parent, least_p)
    return _list_cuts(cuts, cut_count, terms, candidates, parent, least_p, count)


@helper
def narrows(terms: Terms, rule: Rule, selector: int) -> bool:
    """False for a term that contradicts the rule's terms on its column, or that they imply."""
    if selector >= len(terms.column):
        return True
    allowed = -1
    for position in range(rule.length):
        term = rule.selectors[position]
        if term < len(terms.column) and terms.column[term] == terms.column[selector]:
            allowed &= terms.mask[term]
    narrowed = allowed & terms.mask[selector]
    return narrowed != 0 and narrowed != allowed


@helper
def _count_failure(covered: Bits, none: Bits, one: Bits, two: Bits) -> None:
    """With one more selector, update the rows that fail none of them, exactly one, and exactly two."""
    for word in range(len(covered)):
        two[word] = (two[word] & covered[word]) | (one[word] & ~covered[word])
        one[word] = (one[word] & covered[word]) | (none[word] & ~covered[word])
        none[word] &= covered[word]


@helper
def _keep_failing(covered: Bits, rows: Bits, into: Bits) -> None:
    for word in range(len(rows)):
        into[word] = rows[word] & ~covered[word]


@hot_helper
def list_removals(
    table: Table, workspace: Workspace, candidates: Candidates, rule: Rule, within: Bits, most: int
) -> int:
    """List each removal of up to `most` selectors that leaves one, later selectors first.

    Counting bits is enough for crisp rules. For fuzzy ones it gives each removal's best case: that every positive is a
    full member, and that the negatives which it lets in just reach the alpha cut.
    """
    bins, terms, measures, moves, sets = table.bins, table.terms, candidates.measures, candidates.moves, workspace.sets
    coverage, failing_one, failing_two, regained = sets[COVERAGE], sets[FAILING_ONE], sets[FAILING_TWO], sets[REGAINED]
    least_membership, length, count = table.alpha / FULL_MEMBERSHIP if terms else 1.0, rule.length, 0
    covered = workspace.selector_rows
    for word in range(len(within)):
        coverage[word], failing_one[word], failing_two[word] = within[word], 0, 0
    for one in range(length):
        _count_failure(covered[locate(bins, terms, workspace, rule.selectors[one])], coverage, failing_one, failing_two)
    covered_p, _ = weigh_rows(table.classes, coverage, rule.target)
    for one in range(length - 1, -1, -1):
        _keep_failing(covered[locate(bins, terms, workspace, rule.selectors[one])], failing_one, regained)
        p, n = weigh_rows(table.classes, regained, rule.target)
        put_candidate(measures, moves, count, covered_p + p, rule.n + least_membership * n, length - 1, 1 << one)
        count += 1
    if most == 2 and length > 2:
        failing = coverage  # Which is done with.
        for one in range(length - 1, 0, -1):
            _keep_failing(covered[locate(bins, terms, workspace, rule.selectors[one])], failing_two, failing)
            for other in range(one - 1, -1, -1):
                _keep_failing(covered[locate(bins, terms, workspace, rule.selectors[other])], failing, regained)
                p, n = weigh_rows(table.classes, regained, rule.target)
                p += measures[P, length - 1 - one] + measures[P, length - 1 - other] - covered_p
                n *= least_membership
                n += measures[N, length - 1 - one] + measures[N, length - 1 - other] - rule.n
                put_candidate(measures, moves, count, p, n, length - 2, 1 << one | 1 << other)
                count += 1
    workspace.counters[WORK] += (count + length) * (10 + len(within))
    return count


@inlined
def measure_removals(
    table: Table,
    workspace: Workspace,
    candidates: Candidates,
    rule: Rule,
    spare: Rule,
    within: Bits,
    count: int,
    least_score: float,
) -> int:
    """Keep the removals whose best case reaches `least_score`, with their true counts. Returns how many."""
    measures, moves, kept = candidates.measures, candidates.moves, 0
    for index in range(count):
        if measures[SCORE, index] >= least_score:
            copy_rule(rule, spare)
            remove_selectors(spare, moves[index])
            p, n = measure(table, workspace, spare, within)
            put_candidate(measures, moves, kept, p, n, spare.length, moves[index])
            kept += 1
    return kept
