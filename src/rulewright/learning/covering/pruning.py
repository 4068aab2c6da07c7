"""Cutting rules back, on held-out rows or on all, and deleting them by RIPPER's description length."""

import numpy as np

from rulewright.compiled import CancelFlag, as_int, exact_kernel, helper
from rulewright.learning.covering.coverage import (
    bin_range,
    copy_rows,
    focus_on,
    measure,
    take_rows,
    take_weight,
    weigh_rows,
)
from rulewright.learning.covering.formulas import TINY, log2
from rulewright.learning.covering.workspace import (
    COVERAGE,
    DROP_ANY,
    DROP_LAST,
    GROWING,
    HELD_OUT,
    IN_PLAY,
    LEFT,
    POSITIVES,
    RANDOM,
    REMAINING,
    TOLERANCE,
    WORK,
    Bins,
    Bits,
    Classes,
    Rule,
    Rules,
    Table,
    Workspace,
    copy_rule,
    remove_selectors,
)


@helper
def hold_out(classes: Classes, sets: Bits, counters: Bits, target: int) -> None:
    """Split the remaining rows: of every three of the class, and of the others, one at random is held out."""
    remaining, held, members, state = sets[REMAINING], sets[HELD_OUT], classes.rows[target], counters[RANDOM]
    for word in range(len(held)):
        held[word] = 0
    for side in range(2):
        place, chosen = 0, 0
        for word in range(len(held)):
            bits, taken = remaining[word] & (members[word] if side == POSITIVES else ~members[word]), 0
            while bits:
                if place == 0:
                    state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
                    chosen = 3 * state >> 32
                taken |= (bits & -bits) * (place == chosen)  # The lowest bit, with no branch to mispredict.
                bits &= bits - 1
                place = 0 if place == 2 else place + 1
            held[word] |= taken
    for word in range(len(held)):
        sets[GROWING, word] = remaining[word] & ~held[word]
    counters[RANDOM] = state
    counters[WORK] += 2 * len(classes.weights)


@helper
def prune(
    table: Table, workspace: Workspace, rule: Rule, spare: Rule, rows: Bits, method: int, whole_set: bool
) -> bool:
    """Drop selectors while the rule is worth no less on `rows`. False if it is then no better than having none.

    A rule is worth its Laplace accuracy; or with `whole_set`, the share of all the rows that it gets right.
    """
    total_p, total_n = weigh_rows(table.classes, rows, rule.target)
    highest = -np.inf
    if table.terms:
        focus_on(rows, table.classes.rows[rule.target], workspace.dense)
    while True:
        length, best_positions = rule.length, 0
        # Option 0 is the rule as it stands; the others drop more and more, or an ever earlier selector.
        options = length
        if method == DROP_LAST:
            options = min(2, length)
        elif method == DROP_ANY and length > 1:
            options = length + 1
        for option in range(options):
            first = length - option
            positions = 1 << first if method == DROP_ANY and option else (1 << length) - (1 << first)
            copy_rule(rule, spare)
            remove_selectors(spare, positions)
            p, n = measure(table, workspace, spare, rows)
            worth = (p + total_n - n) / (total_p + total_n + TOLERANCE) if whole_set else (p + 1) / (p + n + 2)
            if worth >= highest - TOLERANCE:
                highest, best_positions = worth, positions
        helps = highest > (total_p + 1) / (total_p + total_n + 2) + TOLERANCE
        if helps:
            remove_selectors(rule, best_positions)
        if method != DROP_ANY or rule.length == length:
            return helps


@helper
def _drop_implied(bins: Bins, terms: int, rule: Rule) -> None:
    """Where one crisp selector implies another, the tighter stays, in the earlier one's position."""
    for later in range(rule.length - 1, 0, -1):
        for earlier in range(later):
            one, other = as_int(rule.selectors[earlier]), as_int(rule.selectors[later])
            if one < terms or other < terms:
                continue
            low, high, skipped = bin_range(bins, one - terms)
            other_low, other_high, other_skipped = bin_range(bins, other - terms)
            inside = low <= other_low and other_high <= high and not other_low <= skipped <= other_high
            around = other_low <= low and high <= other_high and not low <= other_skipped <= high
            if inside or around or one == other:
                rule.selectors[earlier] = other if inside else one
                remove_selectors(rule, 1 << later)
                break


@exact_kernel
def tidy(
    table: Table, workspace: Workspace, rows: Bits, rules: Rules, spare: Rules | None, is_list: bool, cancel: CancelFlag
) -> int:
    """Take needless selectors out of finished rules, and close up those that still cover a positive of their own.

    Returns their count. Given a spare rule, it also prunes each, in a list on the rows that reach it. Numba leaves out
    a branch on an argument that is None, so recipes that do not prune here do not wait for that to compile.
    """
    remaining, kept = workspace.sets[REMAINING], 0
    copy_rows(rows, remaining)
    for index in range(len(rules)):
        if cancel[0]:
            break
        rule = rules[index]
        if spare is not None:
            prune(table, workspace, rule, spare[0], remaining if is_list else rows, DROP_ANY, False)
        _drop_implied(table.bins, table.terms, rule)
        take_rows(table, workspace, rule, remaining, is_list)
        if rule.p > 0:
            rules[kept] = rule
            kept += 1
    return kept


@helper
def subset_bits(size: float, chosen: float, chance: float) -> float:
    """The cost of naming `chosen` out of `size` things, each expected with this chance."""
    return -chosen * log2(max(chance, TINY)) - (size - chosen) * log2(max(1 - chance, TINY))


@helper
def rule_bits(length: int, selectors: float) -> float:
    """Halved, since selectors are redundant."""
    if length == 0:
        return 0.0
    bits = log2(float(length))
    if length > 1:
        bits += 2 * log2(bits)
    return 0.5 * (bits + subset_bits(selectors, float(length), length / selectors))


@helper
def error_bits(p: float, n: float, total_p: float, total_n: float, prior: float) -> float:
    """The cost of the exceptions, when the rules cover p of the positives and n of the negatives."""
    covered, uncovered, missed = p + n, total_p + total_n - p - n, total_p - p
    errors = n + missed
    wrong_chance = (prior * errors if covered > uncovered else n) / max(covered, TINY)
    missed_chance = (missed if covered > uncovered else (1 - prior) * errors) / max(uncovered, TINY)
    return (
        log2(covered + uncovered + 1)
        + subset_bits(covered, n, wrong_chance)
        + subset_bits(uncovered, missed, missed_chance)
    )


@helper
def shortest_description(
    classes: Classes,
    choices: int,
    sets: Bits,
    counters: Bits,
    rules: Rules,
    rule_rows: Bits,
    prior: float,
    first: int,
    step: int,
) -> float:
    """The bits that describe the rows in play by one class's rules, once those that do not pay are marked deleted.

    Deletion is tried from `first` on, forwards or backwards by `step`, and assumes that no other rule takes the rows.
    `rule_rows` has the rows that each rule covers.
    """
    left, own_rows, p, n, bits = sets[LEFT], sets[COVERAGE], 0.0, 0.0, 0.0
    copy_rows(sets[IN_PLAY], left)
    total_p, total_n = weigh_rows(classes, left, rules[0].target)
    for index in range(len(rules)):
        rule = rules[index]
        rule.p, rule.n = take_weight(classes, rule_rows[index], rule.target, left, own_rows)
        rule.deleted = False
        p, n, bits = p + rule.p, n + rule.n, bits + rule_bits(rule.length, float(choices))
    errors = error_bits(p, n, total_p, total_n, prior)
    for index in range(first, len(rules) if step > 0 else -1, step):
        rule = rules[index]
        own = rule_bits(rule.length, float(choices))
        errors_without = error_bits(p - rule.p, n - rule.n, total_p, total_n, prior)
        if own + errors >= errors_without or rule.n >= rule.p:
            p, n, bits, errors = p - rule.p, n - rule.n, bits - own, errors_without
            rule.deleted = True
    counters[WORK] += len(rules) * (60 + len(left) // 2)
    return bits + errors
