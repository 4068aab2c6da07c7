"""Which rows a rule covers, how much they weigh, and how that weight falls among the terms and bins.

Indices are cast to unsigned where a loop is hot, which spares Numba's test for a negative one.
"""

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, as_int, helper, hot_helper, inlined
from rulewright.learning.covering.workspace import (
    CACHED_SELECTORS,
    COVERAGE,
    FULL_MEMBERSHIP,
    NEGATIVES,
    NONE,
    POSITIVES,
    WORK,
    Bins,
    Bits,
    Classes,
    Histogram,
    Rule,
    Table,
    Workspace,
)

_Bytes = NDArray[np.uint8]
_Listed = NDArray[np.uint32]

# This many bytes add up within 16 bits.
_BLOCK_ROWS = 256
# Fewer negatives than this are quicker to count again than to keep.
_WORTH_KEEPING = 8


@helper
def _count_bits(bits: int) -> int:
    count = 0
    while bits:  # The compiler knows this loop as one instruction.
        bits &= bits - 1
        count += 1
    return count


@helper
def trailing_zeros(bits: int) -> int:
    return _count_bits(~bits & (bits - 1))


@helper
def copy_rows(source: Bits, into: Bits) -> None:
    """A loop, since assigning to a slice takes Numba seconds to compile."""
    for word in range(len(into)):
        into[word] = source[word]


@helper
def weigh_rows(classes: Classes, rows: Bits, target: int) -> tuple[float, float]:
    """The weight of the rows in the class, and of the others."""
    members = classes.rows[target]
    if classes.unweighted:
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
            weight, is_member = classes.weights[64 * word + bit], (members[word] >> bit) & 1
            p, n, bits = p + weight * is_member, n + weight * (1 - is_member), bits & (bits - 1)
    return p, n


@helper
def list_rows(among: Bits, members: Bits, side: int, rows: NDArray[np.uint32], count: int) -> int:
    """Append the members among these rows, or if `side` is NEGATIVES, the others. Returns the new count."""
    for word in range(len(among)):
        bits = among[word] & (members[word] if side == POSITIVES else ~members[word])
        while bits:
            rows[np.uint64(count)] = 64 * word + trailing_zeros(bits)
            count += 1
            bits &= bits - 1
    return count


@helper
def bin_range(bins: Bins, crisp: int) -> tuple[int, int, int]:
    """A crisp selector, counted from the first, holds the bins from one result to the next, except the third."""
    bin, side = crisp >> 1, crisp & 1
    group = bins.group[bin]
    first, missing = as_int(bins.group_start[group]), bins.group_start[group + 1] - 1
    if bin < missing and bins.group_ordered[group]:
        return (bin, missing - 1, NONE) if side else (first, bin, NONE)
    return (first, missing - 1, bin) if side else (bin, bin, NONE)


@helper
def locate(bins: Bins, terms: int, workspace: Workspace, selector: np.int32) -> np.uint64:
    """The place in `workspace.selector_rows` that holds a selector's rows, until the next call."""
    if selector < terms:
        return np.uint64(selector)
    place = (selector - terms) % CACHED_SELECTORS
    if workspace.cached_selector[place] != selector:
        workspace.cached_selector[place] = selector
        low, high, skipped = bin_range(bins, as_int(selector - terms))
        cells, covered = bins.by_group[bins.group[low]], workspace.selector_rows[terms + place]
        for word in range(len(covered)):
            bits, block = 0, cells[64 * word :]
            for bit in range(min(64, len(block))):
                bin = as_int(block[bit])
                bits |= as_int((low <= bin) & (bin <= high) & (bin != skipped)) << bit
            covered[word] = bits
        workspace.counters[WORK] += len(cells) // 4
    return np.uint64(terms + place)


@helper
def find_coverage(bins: Bins, terms: int, workspace: Workspace, rule: Rule, within: Bits) -> None:
    """Set the COVERAGE to the rows of `within` that reach the alpha cut of every selector."""
    coverage = workspace.sets[COVERAGE]
    copy_rows(within, coverage)
    for position in range(rule.length):
        covered = workspace.selector_rows[locate(bins, terms, workspace, rule.selectors[position])]
        for word in range(len(coverage)):
            coverage[word] &= covered[word]
    workspace.counters[WORK] += (rule.length + 1) * (len(coverage) // 4 + 8)


@helper
def gather(table: Table, workspace: Workspace, rule: Rule, within: Bits, negatives_too: bool) -> tuple[int, int]:
    """List the covered rows and their memberships in the workspace, positives first. AND is the minimum.

    Returns the count of positives, and of all.
    """
    find_coverage(table.bins, table.terms, workspace, rule, within)
    coverage = workspace.sets[COVERAGE]
    rows, memberships, members = workspace.rows, workspace.memberships, table.classes.rows[rule.target]
    positives = count = list_rows(coverage, members, POSITIVES, rows, 0)
    if negatives_too:
        count = list_rows(coverage, members, NEGATIVES, rows, count)
    for index in range(count):
        memberships[index] = FULL_MEMBERSHIP
    for position in range(rule.length):
        term = np.uint32(rule.selectors[position])
        if term < table.terms:
            for index in range(count):
                memberships[index] = min(memberships[index], table.memberships[rows[index], term])
    workspace.counters[WORK] += count * (2 + rule.length // 2) + 4 * len(coverage)
    return positives, count


@helper
def measure(table: Table, workspace: Workspace, rule: Rule, within: Bits) -> tuple[float, float]:
    """The sigma counts p and n: weight times membership, summed over the covered rows."""
    if table.terms == 0 or rule.length == 0:
        find_coverage(table.bins, table.terms, workspace, rule, within)
        return weigh_rows(table.classes, workspace.sets[COVERAGE], rule.target)
    positives, count = gather(table, workspace, rule, within, True)
    p, n = 0.0, 0.0
    for index in range(count):
        amount = table.classes.weights[workspace.rows[index]] * workspace.memberships[index]
        if index < positives:
            p += amount
        else:
            n += amount
    return p / FULL_MEMBERSHIP, n / FULL_MEMBERSHIP


@helper
def take_rows(table: Table, workspace: Workspace, rule: Rule, rows: Bits, negatives_too: bool) -> None:
    """Take out of `rows` what the rule covers, and record the weight of that as the rule's p and n."""
    find_coverage(table.bins, table.terms, workspace, rule, rows)
    covered = workspace.sets[COVERAGE]
    rule.p, rule.n = weigh_rows(table.classes, covered, rule.target)
    for word in range(len(rows)):
        rows[word] &= ~(covered[word] if negatives_too else covered[word] & table.classes.rows[rule.target, word])


@helper
def _and_term(of_term: np.uint8, of_rule: np.uint8, alpha: np.uint8) -> np.uint8:
    return min(of_term, of_rule) if of_term >= alpha else np.uint8(0)


@hot_helper
def _sum_terms(of_terms: _Bytes, alpha: np.uint8, rows: _Listed, of_rule: _Bytes, sums: NDArray[np.uint16]) -> None:
    """Four rows at a time, in integers. The last row stands in, with no membership, for those past the end."""
    last = len(rows) - 1
    for term in range(len(sums)):
        sums[term] = 0
    for first in range(0, len(rows), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        row_1, row_2, row_3, row_4 = rows[first], rows[second], rows[third], rows[fourth]
        held_1, held_2 = of_rule[first], np.uint8(of_rule[second] * (second - first))
        held_3, held_4 = np.uint8(of_rule[third] * (third - second)), np.uint8(of_rule[fourth] * (fourth - third))
        for term in range(len(sums)):
            sums[term] += (
                _and_term(of_terms[row_1, term], held_1, alpha)
                + _and_term(of_terms[row_2, term], held_2, alpha)
                + _and_term(of_terms[row_3, term], held_3, alpha)
                + _and_term(of_terms[row_4, term], held_4, alpha)
            )


@inlined
def _count_unweighted(table: Table, histogram: Histogram, rows: _Listed, memberships: _Bytes, counts: Floats) -> None:
    """In integers, which the processor adds to one cell again and again much faster."""
    term_sums, bin_sums, bin_counts = histogram.term_sums, histogram.bin_sums, counts[table.terms :]
    if table.terms:
        for term in range(table.terms):
            counts[term] = 0.0
        for first in range(0, len(rows), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            _sum_terms(table.memberships, np.uint8(table.alpha), rows[block], memberships[block], term_sums)
            for term in range(table.terms):
                counts[term] += term_sums[term] * (1 / FULL_MEMBERSHIP)
    if len(bin_sums):
        for index in range(len(rows)):
            cells, amount = table.row_bins[rows[index]], np.int32(memberships[index] if table.terms else 1)
            for group in range(len(cells)):
                bin_sums[cells[group]] += amount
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
            counts[term] += share * _and_term(table.memberships[row, term], membership, alpha)
        for group in range(table.row_bins.shape[1]):
            bin_counts[table.row_bins[row, group]] += amount


@helper
def _rule_hash(rule: Rule) -> int:
    """Odd, and the same in any order of the selectors."""
    total = rule.target * 0x2545F4914F6CDD1D
    for position in range(rule.length):
        mixed = (rule.selectors[position] + 1) * 0x5851F42D4C957F2D
        total += (mixed ^ (mixed >> 29)) * 0x14057B7EF767814F
    return (total & 0x7FFFFFFFFFFFFFFF) | 1


@helper
def tally(table: Table, workspace: Workspace, histogram: Histogram, rule: Rule, within: Bits) -> None:
    """Set the histogram: for each term, the rule's sigma counts once it is added; then the rule's in each bin.

    Successive searches start with much the same rules. While negatives stay, theirs are counted only once.
    """
    key, places, size = _rule_hash(rule), len(histogram.kept_rule), histogram.counts.shape[1]
    place = (key >> 31) % places if places and rule.n >= _WORTH_KEEPING else NONE
    is_kept = place != NONE and histogram.kept_rule[place] == key
    positives, count = gather(table, workspace, rule, within, not is_kept)
    for side in range(1 if is_kept else 2):
        listed = slice(0, positives) if side == POSITIVES else slice(positives, count)
        rows, memberships = workspace.rows[listed], workspace.memberships[listed]
        if table.classes.unweighted:
            _count_unweighted(table, histogram, rows, memberships, histogram.counts[side])
        else:
            _count_weighted(table, rows, memberships, histogram.counts[side])
    if place != NONE:
        histogram.kept_rule[place] = key
        kept, negatives = histogram.kept_negatives[place], histogram.counts[NEGATIVES]
        source, into = (kept, negatives) if is_kept else (negatives, kept)
        for index in range(size):
            into[index] = source[index]
    workspace.counters[WORK] += count * (table.terms // 48 + table.row_bins.shape[1] // 2 + 1) + size
