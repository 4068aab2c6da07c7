"""Which rows a rule covers, and how much they weigh.

Indices are cast to unsigned where a loop is hot, which spares Numba's test for a negative one.
"""

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import as_int, helper, hot_helper
from rulewright.learning.covering.workspace import (
    AT_ONCE,
    BLOCK_ROWS,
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
    Rule,
    Table,
    Workspace,
)

_Bytes = NDArray[np.uint8]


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
def find_coverage_inline(bins: Bins, terms: int, workspace: Workspace, rule: Rule, within: Bits) -> None:
    """`find_coverage`, copied into its caller. Each copy is compiled again, so only the hottest loop takes one."""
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
    find_coverage_inline(bins, terms, workspace, rule, within)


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
def and_term(of_term: np.uint8, of_rule: np.uint8, alpha: np.uint8) -> np.uint8:
    """A row's membership in the rule once the term is added."""
    return min(of_term, of_rule) if of_term >= alpha else np.uint8(0)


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
            block_p = np.uint16(block_p + and_term(least, positive[place], alpha))
            block_n = np.uint16(block_n + and_term(least, negative[place], alpha))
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
