"""How the weight that a rule covers falls among the terms and bins: one pass scores all its refinements.

As in `coverage`, indices are cast to unsigned where a loop is hot.
"""

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, Ints, helper, hot_helper, inlined
from rulewright.learning.covering.coverage import and_term, find_coverage_inline, gather
from rulewright.learning.covering.workspace import (
    AT_ONCE,
    BLOCK_ROWS,
    FIRST_KEPT,
    FULL_MEMBERSHIP,
    NEGATIVES,
    POSITIVES,
    REGAINED,
    SAMPLED_ROWS,
    WORK,
    Bits,
    Histogram,
    Rule,
    Table,
    Workspace,
)

_Bytes = NDArray[np.uint8]
_Listed = NDArray[np.uint32]

# Fewer negatives than this are quicker to count again than to keep.
_WORTH_KEEPING = 8


@hot_helper
def _sum_terms(
    of_terms: _Bytes, alpha: np.uint8, rows: _Listed, of_rule: _Bytes, start: int, stop: int, sums: NDArray[np.uint16]
) -> None:
    """Add AT_ONCE rows at a time, in integers. That reads on into what `gather` fills its list up with."""
    for first in range(start, stop, AT_ONCE):
        one, two, three, four = np.uint64(first), np.uint64(first + 1), np.uint64(first + 2), np.uint64(first + 3)
        row_1, row_2, row_3, row_4 = rows[one], rows[two], rows[three], rows[four]
        held_1, held_2, held_3, held_4 = of_rule[one], of_rule[two], of_rule[three], of_rule[four]
        for term in range(len(sums)):
            sums[term] += (
                and_term(of_terms[row_1, term], held_1, alpha)
                + and_term(of_terms[row_2, term], held_2, alpha)
                + and_term(of_terms[row_3, term], held_3, alpha)
                + and_term(of_terms[row_4, term], held_4, alpha)
            )


@helper
def _sum_bins(row_bins: _Listed, rows: _Listed, of_rule: _Bytes, is_fuzzy: bool, sums: Ints) -> None:
    """The first and last groups go ahead in a short loop, so that the processor fetches many rows at once."""
    last = row_bins.shape[1] - 1
    for first in range(0, len(rows), 64):
        block, memberships = rows[first : first + 64], of_rule[first:]
        for index in range(len(block)):
            cells, amount = row_bins[block[index]], np.int32(memberships[index] if is_fuzzy else 1)
            sums[cells[0]] += amount
            sums[cells[np.uint64(last)]] += amount if last else 0
        for index in range(len(block)):
            cells, amount = row_bins[block[index]][1:last], np.int32(memberships[index] if is_fuzzy else 1)
            for group in range(len(cells)):
                sums[cells[group]] += amount


@inlined
def _count_unweighted(
    table: Table, histogram: Histogram, rows: _Listed, memberships: _Bytes, count: int, counts: Floats
) -> None:
    """In integers, which the processor adds to one cell again and again much faster."""
    term_sums, bin_sums, bin_counts = histogram.term_sums, histogram.bin_sums, counts[table.terms :]
    for first in range(0, max(count, 1) if table.terms else 0, BLOCK_ROWS):
        stop = min(first + BLOCK_ROWS, count)
        _sum_terms(table.memberships, np.uint8(table.alpha), rows, memberships, first, stop, term_sums)
        for term in range(table.terms):
            counts[term] = (counts[term] if first else 0.0) + term_sums[term] * (1 / FULL_MEMBERSHIP)
            term_sums[term] = 0
    if len(bin_sums):
        _sum_bins(table.bins.row_bins, rows[:count], memberships, table.terms > 0, bin_sums)
        unit = 1 / FULL_MEMBERSHIP if table.terms else 1.0
        for bin in range(len(bin_sums)):
            bin_counts[bin], bin_sums[bin] = bin_sums[bin] * unit, 0


@inlined
def _count_weighted(table: Table, rows: _Listed, memberships: _Bytes, counts: Floats) -> None:
    bin_counts, weights, alpha = counts[table.terms :], table.classes.weights, np.uint8(table.alpha)
    for index in range(len(counts)):
        counts[index] = 0.0
    for index in range(len(rows)):
        row, membership = rows[index], memberships[index]
        share, amount = weights[row] / FULL_MEMBERSHIP, weights[row] * (membership / FULL_MEMBERSHIP)
        for term in range(table.terms):
            counts[term] += share * and_term(table.memberships[row, term], membership, alpha)
        for group in range(table.bins.row_bins.shape[1]):
            bin_counts[table.bins.row_bins[row, group]] += amount


@helper
def _rule_hash(rule: Rule) -> int:
    """Odd, and the same in any order of the selectors."""
    total = rule.target * 0x2545F4914F6CDD1D
    for position in range(rule.length):
        mixed = (rule.selectors[position] + 1) * 0x5851F42D4C957F2D
        total += (mixed ^ (mixed >> 29)) * 0x14057B7EF767814F
    return (total & 0x7FFFFFFFFFFFFFFF) | 1


@helper
def is_estimated(sampled: bool, rule: Rule) -> bool:
    """Whether the rule's histogram comes from a sample of its rows."""
    return sampled and max(rule.p, rule.n) > SAMPLED_ROWS


@helper
def _sample_rows(rows: Bits, members: Bits, rule: Rule, into: Bits) -> None:
    """Whole words, by multiples of the golden ratio: they spread evenly, and fall in step with no period."""
    positive_share, negative_share = SAMPLED_ROWS / max(rule.p, 1.0), SAMPLED_ROWS / max(rule.n, 1.0)
    for word in range(len(rows)):
        draw = (word * 0x9E3779B9 & 0xFFFFFFFF) / 2.0**32
        positives, negatives = members[word] * (draw < positive_share), ~members[word] * (draw < negative_share)
        into[word] = rows[word] & (positives | negatives)


@hot_helper
def tally(table: Table, workspace: Workspace, histogram: Histogram, rule: Rule, within: Bits) -> int:
    """Set the histogram: for each term, the rule's sigma counts once it is added; then the rule's in each bin.

    Successive searches start with much the same rules. While negatives stay, theirs are counted only once. So this
    returns the row of the histogram's counts that has them.
    """
    places, size, members = len(histogram.kept_rule), histogram.counts.shape[1], table.classes.rows[rule.target]
    negatives, is_kept, is_sample = NEGATIVES, False, is_estimated(histogram.sampled, rule)
    if places and rule.n >= _WORTH_KEEPING:
        key = _rule_hash(rule)
        place = (key >> 31) * places >> 32
        negatives, is_kept, histogram.kept_rule[place] = FIRST_KEPT + place, histogram.kept_rule[place] == key, key
    if is_sample:
        _sample_rows(within, members, rule, workspace.sets[REGAINED])
    find_coverage_inline(table.bins, table.terms, workspace, rule, workspace.sets[REGAINED] if is_sample else within)
    rows, memberships, counted = workspace.rows, workspace.memberships, 0
    for side in range(1 if is_kept else 2):
        count = gather(table, workspace, rule, side)
        counts = histogram.counts[POSITIVES if side == POSITIVES else negatives]
        if table.classes.unweighted:
            _count_unweighted(table, histogram, rows, memberships, count, counts)
        else:
            _count_weighted(table, rows[:count], memberships, counts)
        if is_sample:
            scale = (rule.p if side == POSITIVES else rule.n) / max(count, 1)
            for index in range(size):
                counts[index] *= scale
        # Work must not depend on what happens to be kept, so negatives that may be count as many as positives.
        counted += count if negatives == NEGATIVES else 2 * count * (side == POSITIVES)
    groups = table.bins.row_bins.shape[1]
    row_work = table.terms // 48 + groups // 2 + rule.length // 2 + 3
    workspace.counters[WORK] += counted * row_work + size + len(within) * (12 if groups else 4)
    return negatives
