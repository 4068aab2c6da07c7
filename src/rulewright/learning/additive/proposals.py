"""The changes that a round considers: rules with a condition more, another in place of one, or one fewer."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, allocating_helper, as_int, inlined, summing_helper
from rulewright.learning.additive.binning import Records, Table
from rulewright.learning.additive.rules import (
    CHANGE,
    CONDITION,
    GIVEN,
    INTERCEPT,
    POSITIONS,
    Candidates,
    Penalties,
    append_condition,
    columns_tested,
    complement,
    copy_rule,
    length,
    weight_sign,
    write_membership,
)
from rulewright.learning.additive.splits import SplitWorkspace, Totals, best_conditions, fill_histogram
from rulewright.learning.objectives import Derivatives
from rulewright.learning.vectors import TINY, Singles, add_scaled, clearly_above, dot, fill, inner, largest

# With more outputs, a round looks only at those whose new rules had the best estimated gain when last tried.
OUTPUTS_PER_ROUND, _OUTPUTS_WHEN_THOROUGH = 2, 12
# So many of a round's best new rules are offered again, since finding them costs more than estimating their gain.
_OFFERED_AGAIN = 4


class RoundSettings(NamedTuple):
    """`AdditiveOptions` explains those that are not explained here."""

    length: int
    beam: int
    shortlist: int
    branches: int
    revisit: int
    reweighting: bool
    shared_rules: bool
    hessian_factor: float  # Gains are estimated as if the hessian were so many times as large.
    patience: int
    steps: int
    tune_ramps: bool
    newest_only: bool  # After a change, only the changed rule's weights and the intercept are fitted again.
    overhead: float  # If above 0, changes rank by their gain for each condition, counting so many more for each change.
    last_patience: int  # The patience of a thorough round, after which growing would end.
    edges: int  # The most conditions in a rule, where an interval counts as two.
    sweep: int  # The most present rules that a thorough round looks at.
    first_round: int  # Where the rotation starts.
    rounds: int  # At most, when growing.


class Turn(NamedTuple):
    thorough: bool  # Many present rules are revisited and branched from, and not only those whose turn it is.
    rotation: int  # Whose turn it is, modulo the number of choices.


@allocating_helper
def empty_candidates(capacity: int) -> Candidates:
    return Candidates(np.empty((capacity, POSITIONS), CONDITION), np.empty(capacity, CHANGE))


# This and `_offer_again` allocate nothing, but Numba compiles a helper again for each kind of helper that calls it.
@allocating_helper
def _put(
    candidates: Candidates, index: int, rule: Records, without: int, replaced: int, output: int, depth: int
) -> int:
    """Write `rule`, less its condition at position `without`, as candidate `index`. Gives the next index."""
    copy_rule(candidates.rules[index], rule, without)
    change = candidates.changes[index]
    change.replaced, change.output, change.depth = replaced, output, depth
    return index + 1


@summing_helper
def _main_output(weights: Floats) -> int:
    top = 0
    for output in range(len(weights)):
        if abs(weights[output]) > abs(weights[top]):
            top = output
    return top


@allocating_helper
def shortenings(rules: Records, weights: Floats, whole_rules: bool) -> Candidates:
    """Each learned rule without each of its conditions; with `whole_rules`, also without all of them."""
    candidates, count = empty_candidates(rules.size), 0
    for rule in range(1, len(rules)):
        if rules[rule, 0].kind != GIVEN:
            for position in range(length(rules[rule])):
                count = _put(candidates, count, rules[rule], position, rule, _main_output(weights[rule]), 0)
            if whole_rules and length(rules[rule]) > 1:
                count = _put(candidates, count, rules[INTERCEPT], POSITIONS, rule, _main_output(weights[rule]), 0)
    return Candidates(candidates.rules[:count], candidates.changes[:count])


@allocating_helper
def partial_rules(
    settings: RoundSettings, columns: Records, rules: Records, weights: Floats, turn: Turn, output_gains: Floats
) -> tuple[Candidates, int]:
    """The rules that this round extends, and their number. The arrays have capacity for those that grow from them.

    An output that gets its turn has its entry in `output_gains` cleared, for this round to set again.
    """
    present = len(rules) - 1
    outputs = min(len(output_gains), _OUTPUTS_WHEN_THOROUGH if turn.thorough else OUTPUTS_PER_ROUND)
    swept = min(present, settings.sweep)
    revisits = swept if turn.thorough and settings.revisit else min(settings.revisit, present)
    branches = 2 * swept if turn.thorough and settings.branches else min(settings.branches, 2 * present)
    rotation = turn.rotation * swept if turn.thorough and swept < present else turn.rotation
    partials = empty_candidates(outputs * (1 + 2 * settings.beam * settings.length) + revisits * POSITIONS + branches)
    count = 0
    for _ in range(outputs):  # New rules start from nothing.
        output = largest(output_gains)
        output_gains[output] = -np.inf
        count = _put(partials, count, rules[INTERCEPT], POSITIONS, INTERCEPT, output, settings.length)
    for step in range(revisits):  # A present rule gets another condition in place of one, or one more.
        rule = 1 + (rotation * settings.revisit + step) % present
        if rules[rule, 0].kind != GIVEN:
            for position in range(length(rules[rule]) + 1):
                count = _put(partials, count, rules[rule], position, rule, _main_output(weights[rule]), 1)
    for step in range(branches):  # A new rule starts from a present one or a part of it, which has two turns.
        choice = (rotation * settings.branches + step) % (2 * present)
        rule, second_turn = 1 + choice // 2, choice % 2
        if rules[rule, 0].kind != GIVEN:
            size = length(rules[rule])
            whole = size == 1 or (not second_turn and size < settings.length)
            without = POSITIONS if whole else (second_turn + turn.rotation) % size
            count = _put(partials, count, rules[rule], without, INTERCEPT, _main_output(weights[rule]), 1)
            opposite = second_turn if size == 1 else turn.rotation // 2 % 2
            if opposite and length(partials.rules[count - 1]) == 1:
                complement(partials.rules[count - 1, 0], columns)
    return partials, count


@inlined
def extensions(
    settings: RoundSettings,
    penalties: Penalties,
    table: Table,
    workspace: SplitWorkspace,
    rules: Records,
    weights: Floats,
    derivatives: Derivatives,
    partials: Candidates,
    pending: int,
    earlier: Candidates,
) -> tuple[Candidates, float]:
    """The best ways to add a condition to each of the first `pending` partial rules, and the work that it took.

    `partials` is a queue, which the best extensions join while they have depth left. The best new rules of the
    `earlier` round come first in the result.
    """
    gradient, hessian, membership, gains = workspace.gradient, workspace.hessian, workspace.membership, workspace.gains
    # One more than can be kept, since an extension is written before it is known to make the shortlist.
    candidates = empty_candidates(len(partials.rules) * settings.shortlist + _OFFERED_AGAIN + 1)
    count, done, work = _offer_again(earlier, candidates), 0, 0.0
    while done < pending:
        partial, origin = partials.rules[done], partials.changes[done]
        replaced, output, depth, size = origin.replaced, origin.output, origin.depth - 1, length(partial)
        done += 1
        if replaced == INTERCEPT:
            _along_output(derivatives, output, settings.reweighting, gradient, hessian)
        else:
            write_membership(rules[replaced], table.scaled, table.bins, as_int(0), membership)
            _along_rule(derivatives, weights[replaced], membership, settings.hessian_factor, gradient, hessian)
        fill(membership, 1.0)
        all_gradient, all_hessian = (
            dot(gradient, membership, workspace.spare),
            dot(hessian, membership, workspace.spare),
        )
        totals = Totals(all_gradient, all_hessian + TINY, weight_sign(partial))
        write_membership(partial, table.scaled, table.bins, as_int(0), membership)
        visited = fill_histogram(table, workspace)
        best_conditions(table, partial, columns_tested(partial) < settings.length, penalties, totals, workspace)
        work += 0.25 * visited * len(gains) + 10 * len(workspace.histogram) + 2 * len(membership)
        if size >= settings.edges:
            continue
        for rank in range(max(settings.shortlist, settings.beam)):
            column = largest(gains)
            if gains[column] == -np.inf:
                break
            gains[column], extended = -np.inf, candidates.rules[count]
            _put(candidates, count, partial, POSITIONS, replaced, output, depth)
            append_condition(extended, workspace.conditions[column])
            if rank < settings.shortlist:
                count += 1
            if depth > 0 and rank < (settings.beam if size == 0 else 1):
                pending = _put(partials, pending, extended, POSITIONS, replaced, output, depth)
                if size == 0:  # A first condition's opposite is as good alone, but another start for a longer rule.
                    pending = _put(partials, pending, extended, POSITIONS, replaced, output, depth)
                    complement(partials.rules[pending - 1, 0], table.columns)
    return Candidates(candidates.rules[:count], candidates.changes[:count]), work


@allocating_helper
def _offer_again(earlier: Candidates, candidates: Candidates) -> int:
    """Of the best `earlier` changes, whose gains this uses up, copy those that add a rule. Gives their number."""
    changes, count = earlier.changes, 0
    for _ in range(min(_OFFERED_AGAIN, len(changes))):
        top = 0
        for index in range(len(changes)):
            if clearly_above(changes[index].gain, changes[top].gain):
                top = index
        if changes[top].gain > 0 and changes[top].replaced == INTERCEPT:
            count = _put(candidates, count, earlier.rules[top], POSITIONS, INTERCEPT, changes[top].output, 0)
        changes[top].gain = -np.inf
    return count


@summing_helper
def _along_output(
    derivatives: Derivatives, output: int, reweighting: bool, gradient: Singles, hessian: Singles
) -> None:
    """Write one output's gradient and hessian. With `reweighting`, a row's error stands in for its hessian."""
    for row in range(len(gradient)):
        gradient[row] = derivatives.gradient[output, row]
        hessian[row] = abs(gradient[row]) if reweighting else derivatives.hessian[output, row]


@summing_helper
def _along_rule(
    derivatives: Derivatives,
    weights: Floats,
    membership: Singles,
    hessian_factor: float,
    gradient: Singles,
    hessian: Singles,
) -> None:
    """Write the gradient and hessian in the direction of a rule's `weights`, as they would be without the rule."""
    fill(gradient, 0.0)
    fill(hessian, 0.0)
    norm = np.sqrt(inner(weights, weights)) + TINY if len(weights) > 1 else weights[0]
    for output in range(len(weights)):
        share = weights[output] / norm if len(weights) > 1 else 1.0
        add_scaled(gradient, derivatives.gradient[output], share)
        add_scaled(hessian, derivatives.hessian[output], share * share * hessian_factor)
    strength = np.float32(norm)
    for row in range(len(gradient)):
        gradient[row] -= strength * hessian[row] * membership[row]
