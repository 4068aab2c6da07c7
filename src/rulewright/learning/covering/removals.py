"""Lists the selectors that a rule could do without, with the weight that it would then cover."""

import numpy as np

from rulewright.compiled import helper
from rulewright.learning.covering.coverage import locate, measure, weigh_rows
from rulewright.learning.covering.scoring import put_candidate
from rulewright.learning.covering.state import (
    COVERAGE,
    FAILING_ONE,
    FAILING_TWO,
    FULL_FIT,
    REGAINED,
    SCORE,
    WORK,
    Bits,
    Candidates,
    Gathered,
    N,
    P,
    Rule,
    Table,
    apply_move,
    copy_rule,
)


@helper
def _count_failures(table: Table, room: Gathered, rule: Rule, within: Bits) -> None:
    """Find the rows that the rule covers, and those that fail exactly one of its selectors, or exactly two."""
    none, one, two = room.sets[COVERAGE], room.sets[FAILING_ONE], room.sets[FAILING_TWO]
    for word in range(len(within)):
        none[word], one[word], two[word] = within[word], 0, 0
    for position in range(rule.length):
        covered = room.selector_rows[locate(table, room, rule.selectors[position])]
        for word in range(len(within)):
            two[word] = (two[word] & covered[word]) | (one[word] & ~covered[word])
            one[word] = (one[word] & covered[word]) | (none[word] & ~covered[word])
            none[word] &= covered[word]


@helper
def _keep_failing(table: Table, room: Gathered, selector: np.int32, rows: Bits, into: Bits) -> None:
    covered = room.selector_rows[locate(table, room, selector)]
    for word in range(len(rows)):
        into[word] = rows[word] & ~covered[word]


@helper
def list_removals(table: Table, room: Gathered, candidates: Candidates, rule: Rule, within: Bits, most: int) -> int:
    """List each removal of up to `most` selectors that leaves one, later selectors first.

    Counting bits is enough for crisp rules. For fuzzy ones it gives each removal's best case: that every positive fits
    fully, and that the negatives which it lets in just reach the alpha cut.
    """
    _count_failures(table, room, rule, within)
    covered_p, _ = weigh_rows(table, room.sets[COVERAGE], rule.target)
    regained, failing = room.sets[REGAINED], room.sets[COVERAGE]
    least_fit, length, count = table.alpha / FULL_FIT if table.terms else 1.0, rule.length, 0
    for one in range(length - 1, -1, -1):
        _keep_failing(table, room, rule.selectors[one], room.sets[FAILING_ONE], regained)
        p, n = weigh_rows(table, regained, rule.target)
        put_candidate(candidates, count, covered_p + p, rule.n + least_fit * n, length - 1, -(1 << one))
        count += 1
    for one in range(length - 1 if most == 2 and length > 2 else 0, 0, -1):
        _keep_failing(table, room, rule.selectors[one], room.sets[FAILING_TWO], failing)
        for other in range(one - 1, -1, -1):
            _keep_failing(table, room, rule.selectors[other], failing, regained)
            p, n = weigh_rows(table, regained, rule.target)
            p += candidates.measures[P, length - 1 - one] + candidates.measures[P, length - 1 - other] - covered_p
            n *= least_fit
            n += candidates.measures[N, length - 1 - one] + candidates.measures[N, length - 1 - other] - rule.n
            put_candidate(candidates, count, p, n, length - 2, -(1 << one | 1 << other))
            count += 1
    room.counters[WORK] += (count + length) * (10 + len(within))
    return count


@helper
def measure_removals(
    table: Table, room: Gathered, candidates: Candidates, rule: Rule, within: Bits, count: int, least_score: float
) -> int:
    """Keep the removals whose best case reaches `least_score`, with their true counts. Returns how many."""
    trial, kept = candidates.trial[0], 0
    for index in range(count):
        if candidates.measures[SCORE, index] >= least_score:
            copy_rule(rule, trial)
            apply_move(trial, candidates.moves[index])
            p, n = measure(table, room, trial, within)
            put_candidate(candidates, kept, p, n, trial.length, candidates.moves[index])
            kept += 1
    return kept
