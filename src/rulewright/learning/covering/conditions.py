"""From selectors to conditions in the user's units: cuts become ramps, and a rule's selectors on one column merge."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats, Ints, as_int, exact_kernel, helper, hot_helper, inlined
from rulewright.learning.covering.binning import GREATEST, LEAST
from rulewright.learning.covering.coverage import find_coverage, gather, trailing_zeros
from rulewright.learning.covering.edges import SortedValues, cut_edge, ramp_end
from rulewright.learning.covering.options import LONGEST_RULE
from rulewright.learning.covering.workspace import (
    FULL_MEMBERSHIP,
    NONE,
    POSITIVES,
    RULE,
    TOLERANCE,
    WORK,
    Bins,
    Bits,
    Rule,
    Rules,
    Table,
    Terms,
    Workspace,
    copy_rule,
    remove_selectors,
)
from rulewright.model.packed import CATEGORIES, TRAPEZOIDS, PackedConditions

# In a term's mask, the bit for a missing value. The bits below stand for the column's fuzzy sets.
MISSING_BIT = 62
# The weight in each bin, of the rule's class and of all.
_OWN, _TOTAL = range(2)


class SelectorTable(NamedTuple):
    """What selectors stand for."""

    terms: Terms
    set_start: Ints  # For each column, where its fuzzy sets start in `corners`.
    corners: Floats  # (fuzzy sets, 4)
    bin_column: Ints
    bin_group: Ints
    ordered: SortedValues
    extremes: Floats  # (2, bins): the least and the greatest value in each; NaN for missing values.
    categories: Ints  # For each column, how many it has; -1 for numbers.
    most_numbers: int  # In any one condition.


@helper
def _purest_ramp(
    own: Floats, total: Floats, extremes: Floats, first: int, missing: int, bin: int, rising: int
) -> tuple[float, int]:
    """The best purity of a ramp from a cut at `bin`, and the bin where it ends. Wider ramps win ties."""
    # A row at distance d on a ramp of width w has the membership 1 - d / w, so two running sums give each purity.
    step, p, weight, p_distance, distance = -1 if rising else 1, 0.0, TOLERANCE, 0.0, 0.0
    for each in range(bin if rising else first, missing if rising else bin + 1):
        p, weight = p + own[each], weight + total[each]
    inner_end, outer_end = (LEAST, GREATEST) if rising else (GREATEST, LEAST)
    best, end = p / weight, bin + step
    for each in range(bin + step, first - 1 if rising else missing, step):
        if total[each] > 0:
            width = abs(extremes[outer_end, each] - extremes[inner_end, bin])
            purity = (p - p_distance / width) / (weight - distance / width)
            if purity >= best - TOLERANCE:
                best, end = purity, each
            p, weight = p + own[each], weight + total[each]
            middle = width + (extremes[GREATEST, each] - extremes[LEAST, each]) / 2
            p_distance, distance = p_distance + own[each] * middle, distance + total[each] * middle
    return best, end


@helper
def _best_ramp(
    table: Table, workspace: Workspace, extremes: Floats, counts: Floats, rows: Bits, others: Rule, cut: int
) -> tuple[float, int]:
    """A cut's purest ramp, on the rows that the rule's other selectors cover."""
    group, own, total = table.bins.group[cut >> 1], counts[_OWN], counts[_TOTAL]
    first, missing = as_int(table.bins.group_start[group]), table.bins.group_start[group + 1] - 1
    for each in range(first, missing + 1):
        total[each] = 0.0
    find_coverage(table.bins, table.terms, workspace, others, rows)
    cells, listed = table.bins.by_group[group], workspace.rows
    for side in range(2):
        count = gather(table, workspace, others, side)
        for index in range(count):
            amount = table.classes.weights[listed[index]] * (workspace.memberships[index] / FULL_MEMBERSHIP)
            total[first + cells[listed[index] & 15, listed[index] >> 4]] += amount
        for each in range(first, missing + 1 if side == POSITIVES else first):
            own[each] = total[each]
        workspace.counters[WORK] += (4 + others.length // 2) * count + 2 * (missing - first + len(rows))
    return _purest_ramp(own, total, extremes, first, missing, cut >> 1, cut & 1)


@helper
def _start_ramps(bins: Bins, terms: int, rule: Rule) -> int:
    """End each cut's ramp at the next bin. Returns the cuts' positions, as a bit mask."""
    cuts = 0
    for position in range(rule.length):
        if rule.selectors[position] >= terms:
            bin, rising = (rule.selectors[position] - terms) >> 1, (rule.selectors[position] - terms) & 1
            if bins.group_ordered[bins.group[bin]] and bin < bins.group_start[bins.group[bin] + 1] - 1:
                rule.ramp_ends[position] = bin - 1 if rising else bin + 1
                cuts |= 1 << position
    return cuts


@exact_kernel
def _fuzzify(
    table: Table,
    workspace: Workspace,
    extremes: Floats,
    counts: Floats,
    rows: Bits,
    rules: Rules,
    spares: Rules,
    cancel: CancelFlag,
) -> None:
    terms, support, others = table.terms, spares[0], spares[1]
    for index in range(len(rules)):
        rule, last_purity = rules[index], 0.0
        copy_rule(rule, support)
        still_open = _start_ramps(table.bins, terms, rule)
        while still_open and not cancel[0]:
            best, chosen, chosen_end = -1.0, 0, 0
            for position in range(rule.length):
                if (still_open >> position) & 1:
                    copy_rule(support, others)
                    remove_selectors(others, 1 << position)
                    cut = as_int(rule.selectors[position] - terms)
                    purity, end = _best_ramp(table, workspace, extremes, counts, rows, others, cut)
                    if not purity <= best + TOLERANCE:
                        best, chosen, chosen_end = purity, position, end
            still_open &= ~(1 << chosen)
            if best >= last_purity - TOLERANCE:
                rising = (rule.selectors[chosen] - terms) & 1
                rule.ramp_ends[chosen], last_purity = chosen_end, best
                support.selectors[chosen] = terms + 2 * (chosen_end + 1 if rising else chosen_end - 1) + rising


def fuzzify(table: Table, workspace: Workspace, extremes: Floats, rows: Bits, rules: Rules, cancel: CancelFlag) -> None:
    """FURIA's fuzzification: set the `ramp_ends`, so that each cut becomes the ramp that keeps its rule purest."""
    _fuzzify(table, workspace, extremes, np.empty((2, extremes.shape[1])), rows, rules, np.empty(2, RULE), cancel)


@hot_helper
def _condition_key(selectors: SelectorTable, selector: int, split_intervals: bool) -> int:
    """Twice the column, plus 1 for an interval's lower bound if that is to be a condition of its own."""
    crisp = selector - len(selectors.terms.column)
    if crisp < 0:
        return 2 * selectors.terms.column[selector]
    column = selectors.bin_column[crisp >> 1]
    return 2 * column + (crisp & 1 if split_intervals and selectors.categories[column] < 0 else 0)


@helper
def _write_union(corners: Floats, mask: int, numbers: Floats) -> int:
    """One trapezoid for each run of neighbouring sets. Returns the count of numbers."""
    count, mask = 0, mask & ((1 << len(corners)) - 1)
    while mask:
        past = mask + (mask & -mask)  # The carry clears the lowest run, and stops at the bit above it.
        first, last = corners[trailing_zeros(mask)], corners[trailing_zeros(past) - 1]
        numbers[count], numbers[count + 1], numbers[count + 2], numbers[count + 3] = (
            first[0],
            first[1],
            last[2],
            last[3],
        )
        count, mask = count + 4, mask & past
    return count


@helper
def _edge(extremes: Floats, values: Floats, exact: bool, bin: int, rising: int, end_bin: int) -> tuple[float, float]:
    """Where a cut's membership leaves 1, and where it reaches 0."""
    if end_bin == NONE:
        edge = cut_edge(extremes[GREATEST, bin - rising], extremes[LEAST, bin + 1 - rising], exact, rising)
        return edge, edge
    inner, outer = extremes[LEAST if rising else GREATEST, bin], extremes[GREATEST if rising else LEAST, end_bin]
    return ramp_end(values, exact, inner, outer), ramp_end(values, exact, outer, inner)


@inlined
def _write_condition(selectors: SelectorTable, rule: Rule, keys: Ints, key: int, numbers: Floats) -> tuple[int, float]:
    """Write the condition made by the rule's selectors with this key.

    Returns its count of numbers, and the membership of a missing value.
    """
    column, terms, mask = key >> 1, len(selectors.terms.column), -1
    numeric = selectors.categories[column] < 0
    count = 4 if numeric else 1 + selectors.categories[column]
    for index in range(count):
        numbers[index] = (-np.inf if index < 2 else np.inf) if numeric else 1.0
    for position in range(rule.length):
        if keys[position] != key:
            continue
        selector = rule.selectors[position]
        bin, side = (selector - terms) >> 1, (selector - terms) & 1
        if selector < terms:
            mask &= selectors.terms.mask[selector]
        elif np.isnan(selectors.extremes[LEAST, bin]):
            if side == 0:
                return 0, 1.0
        elif numeric:
            group, end_bin = selectors.bin_group[bin], as_int(rule.ramp_ends[position])
            values, exact = selectors.ordered.values[group], selectors.ordered.exact[group]
            top, foot = _edge(selectors.extremes, values, exact, bin, side, end_bin)
            if side:
                numbers[0], numbers[1] = foot, top
            else:
                numbers[2], numbers[3] = top, foot
        else:
            if side == 0:
                for index in range(count):
                    numbers[index] = 0.0
            numbers[1 + int(selectors.extremes[LEAST, bin])] = 1 - side
    if mask != -1:
        corners = selectors.corners[selectors.set_start[column] : selectors.set_start[column + 1]]
        return _write_union(corners, mask, numbers), float(mask >> MISSING_BIT)
    return count, 0.0


@exact_kernel
def _write_conditions(
    selectors: SelectorTable, rules: Rules, split_intervals: bool, keys: Ints, packed: PackedConditions
) -> int:
    """Fill `packed`, whose arrays are long enough, and return the count of conditions."""
    count = 0
    packed.rule_start[0], packed.number_start[0] = 0, 0
    for index in range(len(rules)):
        rule = rules[index]
        for position in range(rule.length):
            keys[position] = _condition_key(selectors, as_int(rule.selectors[position]), split_intervals)
        for position in range(rule.length):
            key, is_first = as_int(keys[position]), True
            for earlier in range(position):
                is_first &= keys[earlier] != key
            if is_first:
                start = packed.number_start[count]
                written, packed.gap[count] = _write_condition(selectors, rule, keys, key, packed.numbers[start:])
                packed.column[count] = key >> 1
                packed.shape[count] = TRAPEZOIDS if selectors.categories[key >> 1] < 0 or written == 0 else CATEGORIES
                count += 1
                packed.number_start[count] = start + written
        packed.rule_start[index + 1] = count
    return count


def pack(
    selectors: SelectorTable, rules: Rules, product: bool = False, split_intervals: bool = False
) -> PackedConditions:
    most = sum(rules["length"].tolist())
    packed = PackedConditions(
        rule_start=np.empty(len(rules) + 1, np.int32),
        column=np.empty(most, np.int32),
        shape=np.empty(most, np.int32),
        gap=np.empty(most),
        number_start=np.empty(most + 1, np.int32),
        numbers=np.empty(most * selectors.most_numbers),
        product=product,
    )
    count = _write_conditions(selectors, rules, split_intervals, np.empty(LONGEST_RULE, np.int32), packed)
    rule_start, column, shape, gap, number_start, numbers, _ = packed
    return PackedConditions(
        rule_start,
        column[:count],
        shape[:count],
        gap[:count],
        number_start[: count + 1],
        numbers[: number_start[count]],
        product,
    )
