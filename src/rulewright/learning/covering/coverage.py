"""Which rows a rule covers, how much they weigh, and how that weight falls among the terms and bins.

Indices are cast to unsigned where a loop is hot, which spares Numba's test for a negative one.
"""

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, Ints, as_int, helper, hot_helper, inlined
from rulewright.learning.covering.workspace import (
    AT_ONCE,
    BLOCK_ROWS,
    CACHED_SELECTORS,
    COVERAGE,
    FIRST_KEPT,
    FULL_MEMBERSHIP,
    NEGATIVES,
    NONE,
    POSITIVES,
    REGAINED,
    SAMPLED_ROWS,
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
def take_weight(classes: Classes, covered: Bits, target: int, left: Bits, spare: Bits) -> tuple[float, float]:
    """Take the covered rows out of those `left`, and weigh them. Without weights, that is one pass."""
    if not classes.unweighted:
        for word in range(len(left)):
            spare[word], left[word] = left[word] & covered[word], left[word] & ~covered[word]
        return weigh_rows(classes, spare, target)
    members, positives, count = classes.rows[target], 0, 0
    for word in range(len(left)):
        taken = left[word] & covered[word]
        left[word] ^= taken
        positives, count = positives + _count_bits(taken & members[word]), count + _count_bits(taken)
    return float(positives), float(count - positives)


@hot_helper
def list_rows(among: Bits, members: Bits, side: int, rows: NDArray[np.uint32]) -> int:
    """List the members among these rows, or if `side` is NEGATIVES, the others. Returns their count.

    It writes up to AT_ONCE entries past them, as a loop that ends at each word's last row would be mispredicted.
    """
    count = 0
    for word in range(len(among)):
        bits = among[word] & (members[word] ^ -side)
        at, count = count, count + _count_bits(bits)
        while True:
            for offset in range(AT_ONCE):
                rows[np.uint64(at + offset)] = 64 * word + trailing_zeros(bits)
                bits &= bits - 1
            at += AT_ONCE
            if not bits:
                break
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
def _load_selector(bins: Bins, crisp: int, covered: Bits) -> None:
    low, high, skipped = bin_range(bins, crisp)
    group = bins.group[low]
    first, cells, quarters = bins.group_start[group], bins.by_group[group], covered.view(np.uint16)
    start, span, hole = (
        np.uint16(low - first),
        np.uint16(high - low),
        np.uint16(skipped - first if skipped >= 0 else -1),
    )
    for quarter in range(len(quarters)):
        bits = np.uint16(0)
        for bit in range(16):
            bin = cells[bit, quarter]
            bits = np.uint16(bits | ((np.uint16(bin - start) <= span) & (bin != hole)) << bit)
        quarters[quarter] = bits
    if bins.group_start[group + 1] - first >= 1 << 16:  # More categories than 16 bits tell apart.
        for row in range(len(bins.row_bins)):
            holds = low <= bins.row_bins[row, group] <= high and bins.row_bins[row, group] != skipped
            covered[row >> 6] = covered[row >> 6] & ~(1 << (row & 63)) | as_int(holds) << (row & 63)


@hot_helper
def locate(bins: Bins, terms: int, workspace: Workspace, selector: np.int32) -> np.uint64:
    """The place in `workspace.selector_rows` that holds a selector's rows, until the next call."""
    if selector < terms:
        return np.uint64(selector)
    place = (selector - terms) % CACHED_SELECTORS
    if workspace.cached_selector[place] != selector + 1:
        workspace.cached_selector[place] = selector + 1
        _load_selector(bins, as_int(selector - terms), workspace.selector_rows[terms + place])
    return np.uint64(terms + place)


@hot_helper
def _find_coverage(bins: Bins, terms: int, workspace: Workspace, rule: Rule, within: Bits) -> None:
    coverage = workspace.sets[COVERAGE]
    copy_rows(within, coverage)
    for position in range(rule.length):
        covered = workspace.selector_rows[locate(bins, terms, workspace, rule.selectors[position])]
        for word in range(len(coverage)):
            coverage[word] &= covered[word]
    workspace.counters[WORK] += (rule.length + 1) * (len(coverage) // 4 + 8)


@helper
def find_coverage(bins: Bins, terms: int, workspace: Workspace, rule: Rule, within: Bits) -> None:
    """Set the COVERAGE to the rows of `within` that reach the alpha cut of every selector."""
    _find_coverage(bins, terms, workspace, rule, within)


@hot_helper
def gather(table: Table, workspace: Workspace, rule: Rule, side: int) -> int:
    """List one side of the COVERAGE, and its memberships in the rule. AND is the minimum. Returns the count of rows.

    The list is filled up to a multiple of AT_ONCE with rows that have no membership.
    """
    rows, into = workspace.rows, workspace.memberships
    count = list_rows(workspace.sets[COVERAGE], table.classes.rows[rule.target], side, rows)
    for index in range(count):
        into[index] = FULL_MEMBERSHIP
    for position in range(rule.length):
        term = np.uint32(rule.selectors[position])
        if term < table.terms:
            for index in range(count):
                into[index] = min(into[index], table.memberships[rows[index], term])
    for offset in range(AT_ONCE):
        rows[np.uint64(count + offset)], into[np.uint64(count + offset)] = 0, 0
    return count


@helper
def focus_on(rows: Bits, members: Bits, dense: _Bytes) -> None:
    """Spread a class's positives and negatives among `rows` from bits to bytes, for `measure`."""
    for side in range(2):
        mask = dense[side]
        for word in range(len(rows)):
            bits = rows[word] & (members[word] if side == POSITIVES else ~members[word])
            for bit in range(64):
                mask[np.uint64(64 * word + bit)] = FULL_MEMBERSHIP if bits & (1 << bit) else 0


@helper
def _measure_densely(by_term: _Bytes, alpha: np.uint8, dense: _Bytes, rule: Rule) -> tuple[float, float]:
    """A vector takes dozens of rows at once, so to read every row is quicker than to list the covered ones."""
    positive, negative, so_far, last = dense[POSITIVES], dense[NEGATIVES], by_term[len(by_term) - 1], rule.length - 1
    for at in range(0, rule.length - 3, 3):
        one, two, three = by_term[rule.selectors[at]], by_term[rule.selectors[at + 1]], by_term[rule.selectors[at + 2]]
        into = dense[2 + (at & 1)]  # By turns, since a loop that may write what it reads is not vectorised.
        for row in range(len(into)):
            into[row] = min(min(one[row], two[row]), min(three[row], so_far[row]))
        so_far = into
    one, two = by_term[rule.selectors[last]], by_term[rule.selectors[max(last - 1, 0)]]
    three, p, n = by_term[rule.selectors[max(last - 2, 0)]], 0, 0
    for first in range(0, len(so_far), BLOCK_ROWS):
        block_p, block_n = np.uint16(0), np.uint16(0)
        for offset in range(BLOCK_ROWS):
            place = np.uint64(first + offset)
            least = min(min(one[place], two[place]), min(three[place], so_far[place]))
            block_p = np.uint16(block_p + _and_term(least, positive[place], alpha))
            block_n = np.uint16(block_n + _and_term(least, negative[place], alpha))
        p, n = p + as_int(block_p), n + as_int(block_n)
    return p / FULL_MEMBERSHIP, n / FULL_MEMBERSHIP


@hot_helper
def measure(table: Table, workspace: Workspace, rule: Rule, within: Bits) -> tuple[float, float]:
    """The sigma counts p and n: weight times membership, summed over the covered rows.

    With fuzzy terms, `focus_on` must have been given `within` and the rule's class.
    """
    terms_only = table.classes.unweighted and rule.length > 0
    for position in range(rule.length):
        terms_only &= rule.selectors[position] < table.terms
    if not terms_only:
        return _measure_sparsely(table, workspace, rule, within)
    workspace.counters[WORK] += 20 + (rule.length + 4) * len(within) // 2
    return _measure_densely(table.by_term, np.uint8(table.alpha), workspace.dense, rule)


@helper
def _measure_sparsely(table: Table, workspace: Workspace, rule: Rule, within: Bits) -> tuple[float, float]:
    find_coverage(table.bins, table.terms, workspace, rule, within)
    coverage, rows, memberships = workspace.sets[COVERAGE], workspace.rows, workspace.memberships
    if table.terms == 0 or rule.length == 0:
        return weigh_rows(table.classes, coverage, rule.target)
    p, n = 0.0, 0.0
    for side in range(2):
        count = gather(table, workspace, rule, side)
        workspace.counters[WORK] += count * (2 + rule.length // 2) + 2 * len(within)
        total = 0.0
        for index in range(count):
            total += table.classes.weights[rows[index]] * memberships[index]
        p, n = (total, n) if side == POSITIVES else (p, total)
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
                _and_term(of_terms[row_1, term], held_1, alpha)
                + _and_term(of_terms[row_2, term], held_2, alpha)
                + _and_term(of_terms[row_3, term], held_3, alpha)
                + _and_term(of_terms[row_4, term], held_4, alpha)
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
            counts[term] += share * _and_term(table.memberships[row, term], membership, alpha)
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
    _find_coverage(table.bins, table.terms, workspace, rule, workspace.sets[REGAINED] if is_sample else within)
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
