"""The covering loop, with RIPPER's optimisation passes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Ints, as_int, exact_kernel, helper, inlined
from rulewright.learning.covering.codes import write_codes
from rulewright.learning.covering.coverage import copy_rows, find_coverage, take_rows, weigh_rows
from rulewright.learning.covering.past_searches import recall, remember, search_key
from rulewright.learning.covering.pruning import error_bits, hold_out, prune, rule_bits, shortest_description
from rulewright.learning.covering.search import find_rule
from rulewright.learning.covering.workspace import (
    ACCEPT_ALL,
    ACCEPT_SHORT,
    COVERAGE,
    DROP_FINAL_RUN,
    GROWING,
    HELD_OUT,
    IN_PLAY,
    KEEP_WHOLE,
    NONE,
    REMAINING,
    TOLERANCE,
    WORK,
    Bins,
    Bits,
    Classes,
    Rule,
    Rules,
    Search,
    Settings,
    Table,
    Terms,
    Workspace,
    copy_rule,
)

# A seeded search gives up on a class after this many seeds in a row that lead to no rule.
BARREN_SEEDS = 4
# Covering stops once the description is this many bits longer than its shortest.
SURPLUS_BITS = 64.0

# One covering loop. Each of its rules is the best for any class from the first up to the stop.
LOOP = np.dtype(
    [
        ("first_class", np.int64),
        ("stop_class", np.int64),
        ("prior", np.float64),
        ("most_rules", np.int64),
        # In the present pass: the weight in play and the weight covered, the rules' bits, and the shortest description.
        *((name, np.float64) for name in ("total_p", "total_n", "p", "n", "rules_bits", "shortest")),
    ]
)
Loop = Any  # A record of LOOP.


class Task(NamedTuple):
    table: Table
    terms: Terms
    settings: Settings
    workspace: Workspace
    search: Search
    seeds: Ints  # Rows in the order that they serve as seeds; empty for no seeds.
    rule_rows: Bits  # (rules, words): in a pass that revises, the rows in play that each rule covers.
    spares: Rules  # Named below.
    searches: NDArray[np.void]  # Of SEARCH.
    recipe_key: int


TRIAL, SPARE = range(2)


@helper
def _next_seed(seeds: Ints, rows: Bits, members: Bits, skipped: int) -> int:
    for index in range(len(seeds)):
        word = np.uint32(seeds[index] >> 6)
        skipped -= ((rows[word] & members[word]) >> (seeds[index] & 63)) & 1
        if skipped < 0:
            return as_int(seeds[index])
    return NONE


@helper
def _open_pass(classes: Classes, sets: Bits, loop: Loop) -> None:
    copy_rows(sets[IN_PLAY], sets[REMAINING])
    loop.total_p, loop.total_n = weigh_rows(classes, sets[REMAINING], loop.first_class)
    loop.p, loop.n, loop.rules_bits = 0.0, 0.0, 0.0
    loop.shortest = error_bits(0.0, 0.0, loop.total_p, loop.total_n, loop.prior)


@helper
def _open_weight(classes: Classes, remaining: Bits, loop: Loop) -> float:
    """The weight of the remaining rows that there are rules to find for."""
    positive, negative = weigh_rows(classes, remaining, loop.first_class)
    return positive if loop.stop_class == loop.first_class + 1 else positive + negative


@helper
def _least_p(settings: Settings, is_fuzzy: bool, weight: float, rules_left: int) -> float:
    """Crisp rules must be big enough to cover `weight` within the limit, unless description length ends the covering.

    Fuzzy rules need not: they reach the rows that are left from beyond their alpha cuts.
    """
    needed = weight / rules_left
    if needed <= 2 or is_fuzzy or settings.accept == ACCEPT_SHORT:
        return settings.min_cover
    return max(settings.min_cover, needed)


@helper
def _accept(table: Table, workspace: Workspace, loop: Loop, test: int, rule: Rule, is_new: bool) -> bool:
    """Enter a rule in the pass's totals, unless it is new and fails the recipe's test."""
    find_coverage(table.bins, table.terms, workspace, rule, workspace.sets[REMAINING])
    p, n = weigh_rows(table.classes, workspace.sets[COVERAGE], rule.target)
    rules_bits = loop.rules_bits + rule_bits(rule.length, float(table.choices))
    bits = rules_bits + error_bits(loop.p + p, loop.n + n, loop.total_p, loop.total_n, loop.prior)
    too_long = test == ACCEPT_SHORT and bits > loop.shortest + SURPLUS_BITS
    if is_new and (too_long or p <= (0 if test == ACCEPT_ALL else n)):
        return False
    loop.p, loop.n, loop.rules_bits, loop.shortest = loop.p + p, loop.n + n, rules_bits, min(loop.shortest, bits)
    return True


@helper
def _note_rows(bins: Bins, terms: int, workspace: Workspace, rule: Rule, into: Bits) -> None:
    find_coverage(bins, terms, workspace, rule, workspace.sets[IN_PLAY])
    copy_rows(workspace.sets[COVERAGE], into)


@helper
def _is_same(one: Rule, other: Rule) -> bool:
    same = one.length == other.length
    for position in range(one.length if same else 0):
        same &= one.selectors[position] == other.selectors[position]
    return same


@inlined
def _new_rule(task: Task, loop: Loop, rule: Rule, least_p: float, skipped: int) -> bool:
    """Grow and prune a rule for each of the loop's classes, and put the best in `rule`. False if there is none."""
    table, terms, settings, workspace, search, seeds, _, spares, searches, recipe_key = task
    sets, trial, spare, found = workspace.sets, spares[TRIAL], spares[SPARE], False
    for target in range(loop.first_class, loop.stop_class):
        trial.target, trial.length = target, 0
        if settings.prune == KEEP_WHOLE:
            copy_rows(sets[REMAINING], sets[GROWING])
        else:
            hold_out(table.classes, sets, workspace.counters, target)
        seed = _next_seed(seeds, sets[GROWING], table.classes.rows[target], skipped)
        key, work = search_key(recipe_key, sets[GROWING], target, seed, least_p), workspace.counters[WORK]
        entry = searches[(key >> 32) * len(searches) >> 31]
        if entry.key == key:
            grown = recall(entry, trial)
            workspace.counters[WORK] += entry.work
        else:
            grown = find_rule(table, terms, settings, workspace, search, least_p, seed, trial, spare)
            if not search.cancel[0]:
                remember(entry, key, trial, grown, workspace.counters[WORK] - work)
        if not grown:
            continue
        if settings.prune != KEEP_WHOLE and not prune(
            table, workspace, trial, spare, sets[HELD_OUT], settings.prune, False
        ):
            continue
        if not found or trial.value > rule.value + TOLERANCE:
            found = True
            copy_rule(trial, rule)
    return found


@inlined
def _revise_rule(task: Task, loop: Loop, rules: Rules, position: int, least_p: float) -> None:
    """Try the rule grown further, then one grown afresh. Each takes its place if that shortens the description."""
    table, terms, settings, workspace, search, seeds, rule_rows, spares, _, _ = task
    rule, trial, spare, held_out = rules[position], spares[TRIAL], spares[SPARE], workspace.sets[HELD_OUT]
    hold_out(table.classes, workspace.sets, workspace.counters, rule.target)
    # A rule is not pruned on rows that later rules take care of.
    for later in range(position + 1, len(rules)):
        for word in range(len(held_out)):
            held_out[word] &= ~rule_rows[later, word]
    shortest = np.nan
    for afresh in range(2):
        copy_rule(rule, trial)
        seed = NONE
        if afresh:
            trial.length = 0
            seed = _next_seed(seeds, workspace.sets[GROWING], table.classes.rows[rule.target], 0)
        if find_rule(table, terms, settings, workspace, search, least_p, seed, trial, spare):
            prune(table, workspace, trial, spare, held_out, DROP_FINAL_RUN, True)
            if not _is_same(trial, rule):
                shortest = _try_variant(table, workspace, rules, rule_rows, spares, loop.prior, position, shortest)


@inlined
def _try_variant(
    table: Table,
    workspace: Workspace,
    rules: Rules,
    rule_rows: Bits,
    spares: Rules,
    prior: float,
    position: int,
    shortest: float,
) -> float:
    """Put the trial in the rule's position if that shortens the description. Returns the description's length.

    `shortest` is that length as it stands, or NaN if that is not yet known.
    """
    rule, present, sets, counters = rules[position], spares[SPARE], workspace.sets, workspace.counters
    copy_rule(rule, present)
    if np.isnan(shortest):
        _note_rows(table.bins, table.terms, workspace, rule, rule_rows[position])
        shortest = shortest_description(
            table.classes, table.choices, sets, counters, rules, rule_rows, prior, position + 1, 1
        )
    copy_rule(spares[TRIAL], rule)
    _note_rows(table.bins, table.terms, workspace, rule, rule_rows[position])
    bits = shortest_description(table.classes, table.choices, sets, counters, rules, rule_rows, prior, position + 1, 1)
    if bits < shortest - TOLERANCE:
        return bits
    copy_rule(present, rule)
    _note_rows(table.bins, table.terms, workspace, rule, rule_rows[position])
    return shortest


@inlined
def _delete_unprofitable(task: Task, prior: float, rules: Rules) -> int:
    """From last to first. Closes up the rules that stay, notes the rows that they leave, and returns their count."""
    table, workspace, sets, kept = task.table, task.workspace, task.workspace.sets, 0
    shortest_description(
        table.classes, table.choices, sets, workspace.counters, rules, task.rule_rows, prior, len(rules) - 1, -1
    )
    copy_rows(sets[IN_PLAY], sets[REMAINING])
    for index in range(len(rules)):
        if not rules[index].deleted:
            take_rows(table, workspace, rules[index], sets[REMAINING], task.settings.remove_negatives)
            rules[kept] = rules[index]
            kept += 1
    return kept


@inlined
def _make_pass(task: Task, loop: Loop, rules: Rules, count: int, revising: bool) -> int:
    """Revise the first `count` rules, then cover what they leave. Returns how many rules there then are."""
    table, settings, workspace, remaining = task.table, task.settings, task.workspace, task.workspace.sets[REMAINING]
    _open_pass(table.classes, workspace.sets, loop)
    enough = (1 - settings.cover + TOLERANCE) * _open_weight(table.classes, remaining, loop)
    for index in range(count):
        _note_rows(table.bins, table.terms, workspace, rules[index], task.rule_rows[index])
    position, skipped, barren = 0, 0, 0
    while position < len(rules) and barren < (BARREN_SEEDS if len(task.seeds) else 1) and not task.search.cancel[0]:
        rule, is_new, weight = rules[position], position == count, _open_weight(table.classes, remaining, loop)
        if is_new and weight <= enough:
            break
        least_p, found = _least_p(settings, table.terms > 0, weight, loop.most_rules - position), True
        if is_new:
            found = _new_rule(task, loop, rule, least_p, skipped)
        else:
            _revise_rule(task, loop, rules[:count], position, least_p)
        if found and _accept(table, workspace, loop, settings.accept, rule, is_new):
            take_rows(table, workspace, rule, remaining, settings.remove_negatives)
            if revising:
                _note_rows(table.bins, table.terms, workspace, rule, task.rule_rows[position])
            position, count, barren = position + 1, count + is_new, 0
        else:
            skipped, barren = skipped + 1, barren + 1
    return count


@exact_kernel
def cover(task: Task, loops: NDArray[np.void], rules: Rules, codes: Ints) -> int:
    """Fill `rules` by each loop in turn, starting on the rows in play. Returns the length of their `codes`."""
    total = 0
    for index in range(len(loops)):
        loop: Loop = loops[index]
        own, count = rules[total : total + loop.most_rules], 0
        for done in range(1 + task.settings.passes):
            count = _make_pass(task, loop, own, count, done > 0)
            if done and count:
                count = _delete_unprofitable(task, loop.prior, own[:count])
        total += count
        if task.settings.is_list:
            copy_rows(task.workspace.sets[REMAINING], task.workspace.sets[IN_PLAY])
    return write_codes(rules[:total], codes)
