"""Cutting a rule back, on held-out rows or on all."""

import numpy as np

from rulewright.compiled import CancelFlag, as_int, helper, inner_kernel
from rulewright.learning.covering.coverage import copy_rows, measure, slot_range, take_rows, weigh_rows
from rulewright.learning.covering.state import (
    DROP_ANY,
    DROP_FINAL_RUN,
    GROWING,
    HELD_OUT,
    RANDOM,
    REMAINING,
    TOLERANCE,
    WORK,
    Bits,
    Gathered,
    Rule,
    Rules,
    Selectors,
    Table,
    apply_move,
    copy_rule,
)
from rulewright.linking import borrow


@helper
def hold_out(table: Table, room: Gathered, target: int) -> None:
    """Split the remaining rows: of every three of the class, and of the others, one at random is held out."""
    remaining, held, state = room.sets[REMAINING], room.sets[HELD_OUT], room.counters[RANDOM]
    for word in range(len(held)):
        held[word] = 0
    for side in range(2):
        place, chosen = 0, 0
        for word in range(len(held)):
            bits, taken = remaining[word] & (table.class_rows[target, word] ^ -side), 0
            while bits:
                if place == 0:
                    state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
                    chosen = 3 * state >> 32
                taken |= bits & -bits & -as_int(place == chosen)
                bits &= bits - 1
                place = 0 if place == 2 else place + 1
            held[word] |= taken
    for word in range(len(held)):
        room.sets[GROWING, word] = remaining[word] & ~held[word]
    room.counters[RANDOM] = state
    room.counters[WORK] += 2 * len(table.weights)


@helper
def prune(table: Table, room: Gathered, rule: Rule, trial: Rule, rows: Bits, method: int, whole_set: bool) -> bool:
    """Drop selectors while the rule is worth no less on `rows`. False if it is then no better than having none.

    A rule is worth its Laplace accuracy; or with `whole_set`, the share of all the rows that it gets right.
    """
    total_p, total_n = weigh_rows(table, rows, rule.target)
    highest, again = -np.inf, True
    while again:
        length, best_move = rule.length, 0
        # Option 0 is the rule as it stands; the others drop more and more, or an ever earlier selector.
        for option in range(
            length + (method == DROP_ANY and length > 1) if method >= DROP_FINAL_RUN else min(2, length)
        ):
            first = length - option
            move = -(1 << first) if method == DROP_ANY else (1 << first) - (1 << length)
            copy_rule(rule, trial)
            if option:
                apply_move(trial, move)
            p, n = measure(table, room, trial, rows)
            worth = (p + total_n - n) / (total_p + total_n + TOLERANCE) if whole_set else (p + 1) / (p + n + 2)
            if worth >= highest - TOLERANCE:
                highest, best_move = worth, move if option else 0
        helps = highest > (total_p + 1) / (total_p + total_n + 2) + TOLERANCE
        if best_move and helps:
            apply_move(rule, best_move)
        again = method == DROP_ANY and rule.length < length
    return helps


@helper
def _drop_implied(selectors: Selectors, rule: Rule) -> None:
    """Where one crisp selector implies another, the tighter stays, in the earlier one's position."""
    terms = len(selectors.term_column)
    for later in range(rule.length - 1, 0, -1):
        for earlier in range(later):
            one, other = as_int(rule.selectors[earlier]), as_int(rule.selectors[later])
            if one < terms or other < terms:
                continue
            low, high, skipped = slot_range(selectors, one)
            other_low, other_high, other_skipped = slot_range(selectors, other)
            inside = low <= other_low and other_high <= high and not other_low <= skipped <= other_high
            around = other_low <= low and high <= other_high and not low <= other_skipped <= high
            if inside or around or one == other:
                rule.selectors[earlier] = other if inside else one
                apply_move(rule, -(1 << later))
                break


@inner_kernel
def tidy(
    held: tuple[Table, Gathered],
    rows: Bits,
    rules: Rules,
    spare: Rules,
    is_list: bool,
    drop_conditions: bool,
    cancel: CancelFlag,
) -> int:
    """Take needless selectors out of finished rules, and close up those that still cover a positive of their own.

    Returns their count. Each rule of a list is judged on the rows that reach it.
    """
    table, room = borrow(held[0]), borrow(held[1])
    remaining, kept = room.sets[REMAINING], 0
    copy_rows(rows, remaining)
    for index in range(len(rules)):
        if cancel[0]:
            break
        rule = rules[index]
        if drop_conditions:
            prune(table, room, rule, spare[0], remaining if is_list else rows, DROP_ANY, False)
        _drop_implied(table.selectors, rule)
        take_rows(table, room, rule, remaining, is_list)
        if rule.p > 0:
            rules[kept] = rule
            kept += 1
    return kept
