"""The covering loop, with RIPPER's optimisation passes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Ints, as_int, helper, inner_kernel
from rulewright.learning.covering.coverage import copy_rows, find_coverage, take_rows, weigh_rows
from rulewright.learning.covering.description_length import SURPLUS_BITS, error_bits, rule_bits, shortest_description
from rulewright.learning.covering.pruning import hold_out, prune
from rulewright.learning.covering.search import search
from rulewright.learning.covering.state import (
    ACCEPT_ALL,
    ACCEPT_SHORT,
    COVERAGE,
    DROP_FINAL_RUN,
    GROWING,
    HELD_OUT,
    IN_PLAY,
    KEEP_WHOLE,
    LEAST_P,
    NONE,
    REMAINING,
    TOLERANCE,
    Bits,
    Candidates,
    Gathered,
    Rule,
    Rules,
    Settings,
    Table,
    copy_rule,
)
from rulewright.linking import borrow

# A class gets at most this many rules. Otherwise noise in a large table would take a rule for each row.
MOST_RULES = 500
# A seeded search gives up on a class after this many seeds in a row that lead to no rule.
BARREN_SEEDS = 4

# One covering loop. Each of its rules is the best for any class from the first up to the stop.
GOAL = np.dtype([("first_class", np.int64), ("stop_class", np.int64), ("prior", np.float64)])
# A pass's weight in play and weight covered, its rules' bits, and its lowest description length so far.
LEDGER = np.dtype([(name, np.float64) for name in ("total_p", "total_n", "p", "n", "rules_bits", "shortest")])
Goal = Any


class Task(NamedTuple):
    table: Table
    settings: Settings
    room: Gathered
    candidates: Candidates
    seeds: Ints  # Rows in the order that they serve as seeds; empty for no seeds.
    rule_rows: Bits  # (rules, words): in a pass that revises, the rows in play that each rule covers.
    trials: Rules  # Two.
    ledger: NDArray[np.void]  # One.


@helper
def _next_seed(task: Task, target: int, skipped: int) -> int:
    seeds, rows, members = task.seeds, task.room.sets[GROWING], task.table.class_rows[target]
    for index in range(len(seeds)):
        word = np.uint32(seeds[index] >> 6)
        skipped -= ((rows[word] & members[word]) >> (seeds[index] & 63)) & 1
        if skipped < 0:
            return as_int(seeds[index])
    return NONE


@helper
def _split(task: Task, later_rows: Bits, target: int, held_out: bool) -> None:
    """Choose the rows to grow on and to prune on. A rule is not pruned on rows that later rules take care of."""
    if not held_out:
        copy_rows(task.room.sets[REMAINING], task.room.sets[GROWING])
        return
    hold_out(task.table, task.room, target)
    held = task.room.sets[HELD_OUT]
    for index in range(len(later_rows)):
        for word in range(len(held)):
            held[word] &= ~later_rows[index, word]


@helper
def _note_rows(task: Task, rules: Rules, position: int) -> None:
    find_coverage(task.table, task.room, rules[position], task.room.sets[IN_PLAY])
    copy_rows(task.room.sets[COVERAGE], task.rule_rows[position])


@helper
def _try_variant(task: Task, goal: Goal, rules: Rules, position: int, shortest: float) -> float:
    """Put the trial in the rule's position if that shortens the description. Returns the description's length.

    `shortest` is that length as it stands, or NaN if that is not yet known.
    """
    trial, present = task.trials[0], task.trials[1]
    copy_rule(rules[position], present)
    for is_trial in range(0 if np.isnan(shortest) else 1, 2):
        copy_rule(trial if is_trial else present, rules[position])
        _note_rows(task, rules, position)
        bits = shortest_description(task.table, task.room, rules, task.rule_rows, goal.prior, position + 1, 1)
        if not is_trial:
            shortest = bits
        elif bits < shortest - TOLERANCE:
            return bits
    copy_rule(present, rules[position])
    _note_rows(task, rules, position)
    return shortest


@helper
def _open_weight(task: Task, goal: Goal) -> float:
    """The weight of the remaining rows that there are rules to find for."""
    positive, negative = weigh_rows(task.table, task.room.sets[REMAINING], goal.first_class)
    return positive if goal.stop_class == goal.first_class + 1 else positive + negative


@helper
def _open_ledger(task: Task, goal: Goal) -> None:
    ledger = task.ledger[0]
    copy_rows(task.room.sets[IN_PLAY], task.room.sets[REMAINING])
    ledger.total_p, ledger.total_n = weigh_rows(task.table, task.room.sets[IN_PLAY], goal.first_class)
    ledger.p, ledger.n, ledger.rules_bits = 0.0, 0.0, 0.0
    ledger.shortest = error_bits(0.0, 0.0, ledger.total_p, ledger.total_n, goal.prior)


@helper
def _least_p(task: Task, weight: float, rules_left: int) -> float:
    """Crisp rules must be big enough to cover `weight` within the limit, unless description length ends the covering.

    Fuzzy rules need not: they reach the rows that are left from beyond their alpha cuts.
    """
    needed = weight / rules_left
    if needed <= 2 or task.table.terms or task.settings.accept == ACCEPT_SHORT:
        return task.settings.min_cover
    return max(task.settings.min_cover, needed)


@helper
def _accept(task: Task, goal: Goal, rule: Rule, is_new: bool) -> bool:
    """Enter a rule in the ledger and set its rows aside, unless it is new and fails the recipe's test."""
    table, room, ledger, test = task.table, task.room, task.ledger[0], task.settings.accept
    find_coverage(table, room, rule, room.sets[REMAINING])
    p, n = weigh_rows(table, room.sets[COVERAGE], rule.target)
    rules_bits = ledger.rules_bits + rule_bits(rule.length, float(table.selectors.choices))
    bits = rules_bits + error_bits(ledger.p + p, ledger.n + n, ledger.total_p, ledger.total_n, goal.prior)
    too_long = test == ACCEPT_SHORT and bits > ledger.shortest + SURPLUS_BITS
    if is_new and (too_long or p <= (0 if test == ACCEPT_ALL else n)):
        return False
    ledger.p, ledger.n, ledger.rules_bits = ledger.p + p, ledger.n + n, rules_bits
    ledger.shortest = min(ledger.shortest, bits)
    take_rows(table, room, rule, room.sets[REMAINING], task.settings.remove_negatives)
    return True


@helper
def _delete_unprofitable(task: Task, goal: Goal, rules: Rules) -> int:
    """From last to first. Closes up the rules that stay, notes the rows that they leave, and returns their count."""
    room, kept = task.room, 0
    shortest_description(task.table, room, rules, task.rule_rows, goal.prior, len(rules) - 1, -1)
    copy_rows(room.sets[IN_PLAY], room.sets[REMAINING])
    for index in range(len(rules)):
        if rules[index].p > 0:
            take_rows(task.table, room, rules[index], room.sets[REMAINING], task.settings.remove_negatives)
            rules[kept] = rules[index]
            kept += 1
    return kept


@helper
def _make_pass(task: Task, goal: Goal, rules: Rules, count: int, revising: bool) -> int:
    """Revise the first `count` rules, then cover what they leave. Returns how many rules there then are."""
    table, settings, room, trial = task.table, task.settings, task.room, task.trials[0]
    _open_ledger(task, goal)
    enough = (1 - settings.cover + TOLERANCE) * _open_weight(task, goal)
    most = MOST_RULES * (goal.stop_class - goal.first_class)
    for index in range(count):
        _note_rows(task, rules, index)
    position, skipped, barren = 0, 0, 0
    while position < len(rules) and barren < (BARREN_SEEDS if len(task.seeds) else 1) and not task.candidates.cancel[0]:
        rule, is_new, weight = rules[position], position == count, _open_weight(task, goal)
        if is_new and weight <= enough:
            break
        task.candidates.variables[LEAST_P] = _least_p(task, weight, most - position)
        method, found, bits = settings.prune if is_new else DROP_FINAL_RUN, not is_new, np.nan
        # A new rule is sought for each of the goal's classes. An old one gets a revision, then a replacement.
        for attempt in range(goal.stop_class - goal.first_class if is_new else 2):
            copy_rule(rule, trial)
            trial.target, trial.length = goal.first_class + attempt * is_new, 0 if is_new or attempt else rule.length
            if is_new or attempt == 0:
                _split(task, task.rule_rows[position + 1 : count], trial.target, method != KEEP_WHOLE)
            seed = NONE if trial.length else _next_seed(task, trial.target, skipped * is_new)
            if not search(table, settings, room, task.candidates, room.sets[GROWING], seed, trial):
                continue
            spare, held = task.trials[1], room.sets[HELD_OUT]
            helps = method == KEEP_WHOLE or prune(table, room, trial, spare, held, method, not is_new)
            if not is_new:
                bits = _try_variant(task, goal, rules[:count], position, bits)
            elif helps and (not found or trial.value > rule.value + TOLERANCE):
                found = True
                copy_rule(trial, rule)
        if found and _accept(task, goal, rule, is_new):
            if revising:
                _note_rows(task, rules, position)
            position, count, barren = position + 1, count + is_new, 0
        else:
            skipped, barren = skipped + 1, barren + 1
    return _delete_unprofitable(task, goal, rules[:count]) if revising and count else count


@inner_kernel
def cover(held: Task, goals: NDArray[np.void], passes: int, is_list: bool, rules: Rules) -> int:
    """Fill `rules` for each goal in turn, starting on the rows in play. Returns their count."""
    task, total = borrow(held), 0
    for index in range(len(goals)):
        goal: Goal = goals[index]
        space, count = rules[total : total + MOST_RULES * (goal.stop_class - goal.first_class)], 0
        for done in range(1 + passes):
            count = _make_pass(task, goal, space, count, done > 0)
        total += count
        for word in range(task.room.sets.shape[1] if is_list else 0):
            task.room.sets[IN_PLAY, word] = task.room.sets[REMAINING, word]
    return total
