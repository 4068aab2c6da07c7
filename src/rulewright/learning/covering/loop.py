"""The covering loop. One call makes one pass: it revises the rules that it is given, then covers what they leave."""

from typing import NamedTuple

from rulewright.compiled import Ints, inner_kernel
from rulewright.learning.covering.coverage import copy_rows, find_coverage, take_rows, weigh_rows
from rulewright.learning.covering.description_length import (
    SURPLUS_BITS,
    error_bits,
    rule_bits,
    shortest_description,
)
from rulewright.learning.covering.helpers import as_int, borrow, helper
from rulewright.learning.covering.pruning import hold_out, prune
from rulewright.learning.covering.search import search
from rulewright.learning.covering.state import (
    ACCEPT_ALL,
    ACCEPT_SHORT,
    COVERAGE,
    DROP_FINAL_RUN,
    GROWING,
    HELD_OUT,
    KEEP_WHOLE,
    NONE,
    REMAINING,
    TOLERANCE,
    Bits,
    Candidates,
    Gathered,
    Rules,
    Settings,
    Table,
    copy_rule,
)

# A seeded search gives up on a class after this many seeds in a row that lead to no rule.
BARREN_SEEDS = 4


class Task(NamedTuple):
    table: Table
    settings: Settings
    room: Gathered
    candidates: Candidates


class Goal(NamedTuple):
    """What one pass covers."""

    rows: Bits  # The rows in play.
    first_class: int  # Each rule is the best for any class from this one...
    stop_class: int  # ...up to this one.
    prior: float
    selector_count: float
    seeds: Ints  # Rows in the order that they serve as seeds; empty for no seeds.
    revising: bool


@helper
def _next_seed(table: Table, goal: Goal, rows: Bits, target: int, skipped: int) -> int:
    for index in range(len(goal.seeds)):
        row = goal.seeds[index]
        skipped -= ((rows[row >> 6] & table.class_rows[target, row >> 6]) >> (row & 63)) & 1
        if skipped < 0:
            return as_int(row)
    return NONE


@helper
def _split(table: Table, room: Gathered, later_rules: Rules, target: int, held_out: bool) -> None:
    """Choose the rows to grow on and to prune on. A rule is not pruned on rows that later rules take care of."""
    if not held_out:
        copy_rows(room.sets[REMAINING], room.sets[GROWING])
        return
    hold_out(table, room, target)
    for index in range(len(later_rules)):
        take_rows(table, room, later_rules[index], room.sets[HELD_OUT], True)


@helper
def _keep_shorter(table: Table, room: Gathered, goal: Goal, rules: Rules, position: int, trials: Rules) -> None:
    """Put the trial in the rule's position if that shortens the description."""
    copy_rule(rules[position], trials[1])
    saving = 0.0
    for option in range(2):
        copy_rule(trials[option], rules[position])
        saving += (2 * option - 1) * shortest_description(
            table, room, rules, goal.rows, goal.prior, goal.selector_count, position + 1, 1
        )
    if saving > TOLERANCE:
        copy_rule(trials[0], rules[position])


@helper
def _open_weight(table: Table, goal: Goal, rows: Bits) -> float:
    """The weight of the rows that there are still rules to find for."""
    positive, negative = weigh_rows(table, rows, goal.first_class)
    return positive if goal.stop_class == goal.first_class + 1 else positive + negative


@helper
def _delete_unprofitable(table: Table, settings: Settings, room: Gathered, goal: Goal, rules: Rules) -> int:
    """From last to first. Closes up the rules that stay, notes the rows that they leave, and returns their count."""
    remaining, kept = room.sets[REMAINING], 0
    shortest_description(table, room, rules, goal.rows, goal.prior, goal.selector_count, len(rules) - 1, -1)
    copy_rows(goal.rows, remaining)
    for index in range(len(rules)):
        if rules[index].p > 0:
            take_rows(table, room, rules[index], remaining, settings.remove_negatives)
            rules[kept] = rules[index]
            kept += 1
    return kept


@inner_kernel
def cover(task: Task, goal_held: Goal, rules: Rules, count: int) -> int:
    """Revise and extend the first `count` rules, and return how many there then are. The last two are working room."""
    held, goal = borrow(task), borrow(goal_held)
    table, settings, room, candidates = held.table, held.settings, held.room, held.candidates
    remaining, growing, trials = room.sets[REMAINING], room.sets[GROWING], rules[len(rules) - 2 :]
    trial = trials[0]
    copy_rows(goal.rows, remaining)
    total_p, total_n = weigh_rows(table, goal.rows, goal.first_class)
    enough = (1 - settings.cover + TOLERANCE) * _open_weight(table, goal, goal.rows)
    p, n, rules_bits, shortest = 0.0, 0.0, 0.0, error_bits(0.0, 0.0, total_p, total_n, goal.prior)
    position, skipped, barren = 0, 0, 0
    while position < len(rules) - 2 and not candidates.cancel[0]:
        rule, is_new, found = rules[position], position == count, False
        if is_new and _open_weight(table, goal, remaining) <= enough:
            break
        method = settings.prune if is_new else DROP_FINAL_RUN
        # A new rule is tried for each class. An old one gets a revision, then a replacement.
        for attempt in range(goal.stop_class - goal.first_class if is_new else 2):
            target = goal.first_class + attempt * is_new
            if is_new or attempt == 0:
                _split(table, room, rules[position + 1 : count], target, method != KEEP_WHOLE)
                copy_rule(rule, trial)
            trial.target, trial.length = target, 0 if is_new or attempt else rule.length
            seed = NONE if trial.length else _next_seed(table, goal, growing, target, skipped * is_new)
            if not search(table, settings, room, candidates, growing, seed, trial):
                continue
            helps = method == KEEP_WHOLE or prune(
                table, room, trial, trials[1], room.sets[HELD_OUT], method, not is_new
            )
            if not is_new:
                _keep_shorter(table, room, goal, rules[:count], position, trials)
            elif helps and (not found or trial.value > rule.value + TOLERANCE):
                found = True
                copy_rule(trial, rule)
        if found or not is_new:
            find_coverage(table, room, rule, remaining)
            rule_p, rule_n = weigh_rows(table, room.sets[COVERAGE], rule.target)
            own_bits = rule_bits(rule.length, goal.selector_count)
            bits = rules_bits + own_bits + error_bits(p + rule_p, n + rule_n, total_p, total_n, goal.prior)
            found = rule_p > (0 if settings.accept == ACCEPT_ALL else rule_n)
            found &= settings.accept != ACCEPT_SHORT or bits <= shortest + SURPLUS_BITS
            if found or not is_new:
                p, n, rules_bits, shortest = p + rule_p, n + rule_n, rules_bits + own_bits, min(shortest, bits)
                take_rows(table, room, rule, remaining, settings.remove_negatives)
                position, count, barren = position + 1, count + is_new, 0
                continue
        skipped, barren = skipped + 1, barren + 1
        if barren == BARREN_SEEDS or len(goal.seeds) == 0:
            break
    return _delete_unprofitable(table, settings, room, goal, rules[:count]) if goal.revising and count else count
