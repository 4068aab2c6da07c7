"""RIPPER's description length, in bits: of the rules for one class, and of the errors that they make."""

from rulewright.compiled import helper
from rulewright.learning.covering.coverage import copy_rows, weigh_rows
from rulewright.learning.covering.scoring import TINY, log2
from rulewright.learning.covering.state import COVERAGE, IN_PLAY, LEFT, WORK, Bits, Gathered, Rules, Table

# Covering stops once the description is this many bits longer than its shortest.
SURPLUS_BITS = 64.0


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
    table: Table, room: Gathered, rules: Rules, rule_rows: Bits, prior: float, first: int, step: int
) -> float:
    """The length of the rules' description of the rows in play, after deleting those that do not pay.

    Deletion is tried from `first` on, forwards or backwards by `step`, and assumes that no other rule takes the rows.
    A deleted rule is marked by a p of -1. `rule_rows` has the rows that each rule covers.
    """
    left, own_rows, selectors = room.sets[LEFT], room.sets[COVERAGE], float(table.selectors.choices)
    rows, p, n, bits = room.sets[IN_PLAY], 0.0, 0.0, 0.0
    total_p, total_n = weigh_rows(table, rows, rules[0].target)
    copy_rows(rows, left)
    for index in range(len(rules)):
        for word in range(len(left)):
            own_rows[word] = left[word] & rule_rows[index, word]
            left[word] ^= own_rows[word]
        rules[index].p, rules[index].n = weigh_rows(table, own_rows, rules[index].target)
        p, n, bits = p + rules[index].p, n + rules[index].n, bits + rule_bits(rules[index].length, selectors)
    errors = error_bits(p, n, total_p, total_n, prior)
    for index in range(first, len(rules) if step > 0 else -1, step):
        rule = rules[index]
        own, errors_without = (
            rule_bits(rule.length, selectors),
            error_bits(p - rule.p, n - rule.n, total_p, total_n, prior),
        )
        if own + errors >= errors_without or rule.n >= rule.p:
            p, n, bits, errors = p - rule.p, n - rule.n, bits - own, errors_without
            rule.p = -1.0
    room.counters[WORK] += len(rules) * (60 + len(left) // 2)
    return bits + errors
