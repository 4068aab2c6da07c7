"""FURIA's fuzzification: each cut of a finished rule becomes the ramp that keeps the rule purest."""

from rulewright.compiled import CancelFlag, Floats, as_int, helper, inner_kernel
from rulewright.learning.covering.coverage import gather
from rulewright.learning.covering.state import (
    FULL_FIT,
    NONE,
    TOLERANCE,
    WORK,
    Bits,
    Gathered,
    Rule,
    Rules,
    Table,
    apply_move,
    copy_rule,
)
from rulewright.linking import borrow


@helper
def _purest_ramp(
    table: Table, room: Gathered, extremes: Floats, rows: Bits, others: Rule, slot: int, rising: int
) -> tuple[float, int]:
    """The best purity on the rows that `others` covers, and the slot where that ramp ends. Wider ramps win ties."""
    group = table.selectors.slot_group[slot]
    first, gap = table.selectors.group_start[group], table.selectors.group_start[group + 1] - 1
    own, total = room.counts[0], room.counts[1]
    for each in range(first, gap + 1):
        own[each], total[each] = 0.0, 0.0
    positives, count = gather(table, room, others, rows, 2)
    for index in range(count):
        row = room.rows[index]
        amount = table.weights[row] * (room.fits[index] / FULL_FIT)
        own[table.selectors.slots[row, group]] += amount if index < positives else 0.0
        total[table.selectors.slots[row, group]] += amount
    room.counters[WORK] += 2 * count + 4 * (gap - first)

    # A row at distance d on a ramp of width w fits by 1 - d / w, so two running sums give each ramp's purity.
    step, p, weight, p_distance, distance = -1 if rising else 1, 0.0, TOLERANCE, 0.0, 0.0
    for each in range(slot if rising else first, gap if rising else slot + 1):
        p, weight = p + own[each], weight + total[each]
    best, end = p / weight, slot + step
    for each in range(slot + step, first - 1 if rising else gap, step):
        if total[each] > 0:
            width = abs(extremes[rising, each] - extremes[1 - rising, slot])
            purity = (p - p_distance / width) / (weight - distance / width)
            if purity >= best - TOLERANCE:
                best, end = purity, each
            p, weight = p + own[each], weight + total[each]
            middle = width + (extremes[1, each] - extremes[0, each]) / 2
            p_distance, distance = p_distance + own[each] * middle, distance + total[each] * middle
    return best, end


@inner_kernel
def fuzzify(
    held: tuple[Table, Gathered], extremes: Floats, rows: Bits, rules: Rules, spare: Rules, cancel: CancelFlag
) -> None:
    """Set the rules' `ramp_ends`. `extremes` is (2, slots): each slot's least and greatest value."""
    table, room = borrow(held[0]), borrow(held[1])
    selectors, terms, support, others = table.selectors, table.terms, spare[0], spare[1]
    for index in range(len(rules)):
        rule, still_open, last_purity = rules[index], 0, 0.0
        copy_rule(rule, support)
        for position in range(rule.length):
            slot, rising = (rule.selectors[position] - terms) >> 1, (rule.selectors[position] - terms) & 1
            group = selectors.slot_group[slot] if slot >= 0 else NONE
            if slot >= 0 and selectors.group_ordered[group] and slot < selectors.group_start[group + 1] - 1:
                rule.ramp_ends[position] = slot + 1 - 2 * rising
                still_open |= 1 << position
        while still_open and not cancel[0]:
            best, chosen, chosen_end = -1.0, 0, 0
            for position in range(rule.length):
                if (still_open >> position) & 1:
                    copy_rule(support, others)
                    apply_move(others, -(1 << position))
                    cut = as_int(rule.selectors[position] - terms)
                    purity, end = _purest_ramp(table, room, extremes, rows, others, cut >> 1, cut & 1)
                    if not purity <= best + TOLERANCE:
                        best, chosen, chosen_end = purity, position, end
            still_open &= ~(1 << chosen)
            if best >= last_purity - TOLERANCE:
                rising = (rule.selectors[chosen] - terms) & 1
                rule.ramp_ends[chosen], last_purity = chosen_end, best
                support.selectors[chosen] = terms + 2 * (chosen_end + 2 * rising - 1) + rising
