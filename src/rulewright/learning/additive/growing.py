"""The rounds that grow or prune rules: propose changes, estimate their gains, tune the best, keep it if it pays."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats, allocating_helper, as_int, helper, inlined, kernel, summing_helper
from rulewright.learning.additive.binning import Records, Table
from rulewright.learning.additive.optimiser import TunerSettings, tune
from rulewright.learning.additive.quadratic import estimate_gains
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
    ramp_inputs,
    weight_sign,
    write_membership,
)
from rulewright.learning.additive.splits import SplitWorkspace, Totals, best_conditions, fill_histogram
from rulewright.learning.objectives import Derivatives, Targets
from rulewright.learning.objectives.kernels import COX, SQUARED_ERROR, TWEEDIE
from rulewright.learning.vectors import TINY, Singles, add_scaled, clearly_above, dot, fill, inner, largest

# With more outputs, a round looks only at those whose new rules had the best estimated gain when last tried.
_OUTPUTS_PER_ROUND, _OUTPUTS_WHEN_THOROUGH = 2, 12
_UNTRIED = 1e30
# So many of a round's best new rules are offered again, since finding them costs more than estimating their gain.
_CARRIED = 4
_WILD_WEIGHT, _TAME_WEIGHT, _STEEP = 50.0, 10.0, 3.0
# The share by which an estimated gain is marked down, when it is set against one that has been measured.
_DOUBT = 0.3


class Draft(NamedTuple):
    """Tuned rules, and where they leave the loss."""

    rules: Records  # (rules, POSITIONS)
    weights: Floats  # (rules, outputs)
    derivatives: Derivatives
    loss: float  # With the penalties on weights and widths.
    conditions: int  # Those that were learned.


class SearchSettings(NamedTuple):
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


class Round(NamedTuple):
    thorough: bool  # Many present rules are revisited and branched from, and not only those whose turn it is.
    rotation: int  # Whose turn it is, modulo the number of choices.


@kernel
def grow_or_prune(
    settings: SearchSettings,
    penalties: Penalties,
    targets: Targets,
    table: Table,
    workspace: SplitWorkspace,
    draft: Draft,
    growing: bool,
    budget: int,
    work: float,
    cancel: CancelFlag,
) -> tuple[Draft, float]:
    """Grow up to `budget` conditions while that pays; or prune while that pays, and at least down to `budget`.

    A round looks at part of what could be grown, so growing ends only when a thorough one finds nothing.
    """
    rules, weights, derivatives, loss, conditions = draft
    tuner = TunerSettings(settings.steps, penalties.condition / 40, settings.tune_ramps, settings.newest_only)
    partial_rounds = growing and (targets.outputs > _OUTPUTS_PER_ROUND or settings.branches + settings.revisit > 0)
    output_gains = np.empty((1, targets.outputs))[0]  # Each kind of allocation is compiled, so no 1-D one is used.
    for output in range(targets.outputs):
        output_gains[output] = _UNTRIED
    candidates, thorough = _allocate(0), True
    for number in range(settings.rounds if growing else rules.size):
        spare = budget - conditions
        if cancel[0] or (growing and conditions >= budget and not settings.revisit):
            break
        if growing:
            turn = Round(
                thorough, settings.first_round + (-1 - number if thorough else number)
            )  # The two kinds rotate in opposite ways.
            partials, pending = _partial_rules(settings, table.columns, rules, weights, turn, output_gains)
            candidates, spent = _extensions(
                settings, penalties, table, workspace, rules, weights, derivatives, partials, pending, candidates
            )
            work += spent
        else:
            candidates = _shortenings(rules, weights, settings.overhead > 0)
        changes = candidates.changes
        estimated_weights = estimate_gains(
            candidates, table, rules, weights, derivatives, penalties, settings.hessian_factor, settings.shared_rules
        )
        work += 0.02 * derivatives.gradient.size * (len(rules) + 20) * (len(rules) / 2 + len(changes))
        for index in range(len(changes)):
            if changes[index].replaced == INTERCEPT:
                output_gains[changes[index].output] = max(output_gains[changes[index].output], changes[index].gain)
            if growing:
                column = candidates.rules[index, length(candidates.rules[index]) - 1].column
                workspace.promise[column] = max(workspace.promise[column], changes[index].gain)
        accepted, ceiling, record, present = (
            False,
            np.inf,
            -np.inf,
            Draft(rules, weights, derivatives, loss, conditions),
        )
        for _ in range(settings.last_patience if thorough else settings.patience):
            found, best, ceiling = _next_best(changes, penalties.condition, settings.overhead, spare, ceiling)
            # A change that has paid stands, unless the next might well do better. Estimates are mostly too hopeful.
            if not found or (accepted and 1000 * record >= ceiling - _DOUBT * abs(ceiling)):
                break
            change = changes[best]
            if targets.kernel != SQUARED_ERROR or targets.growth != 0:
                of_rates = targets.kernel == TWEEDIE or targets.kernel == COX
                _rein_in(estimated_weights[best], present.weights, of_rates and change.replaced == INTERCEPT)
            new_rules, new_weights = _apply_change(
                present.rules,
                present.weights,
                candidates.rules[best],
                change.replaced,
                estimated_weights[best],
                settings.newest_only,
            )
            inputs = ramp_inputs(new_rules, table.scaled, table.bins)
            new_derivatives, new_loss, spent = tune(targets, penalties, new_rules, new_weights, inputs, tuner)
            work += spent
            # A change that is free must gain more than the further tuning that comes with it would.
            margin, fall = penalties.condition / 4, present.loss - new_loss
            pays = spare < 0 or fall > (change.cost if change.cost < -margin else max(change.cost, margin))
            merit = _merit(fall - change.cost, change.growth, settings.overhead, spare)
            if pays and (not accepted or merit > record):
                rules, weights, derivatives, loss = new_rules, new_weights, new_derivatives, new_loss
                accepted, record, conditions = True, merit, present.conditions + change.growth
            if accepted and settings.overhead == 0:
                break
            if growing and not pays and settings.overhead > 0 and change.replaced != INTERCEPT:
                for index in range(len(changes)):  # The estimates for one rule's variants tend to err together.
                    if changes[index].replaced == change.replaced:
                        changes[index].gain = -np.inf
        if not accepted and (thorough or not partial_rounds):
            break
        thorough = not (accepted and growing)
    return Draft(rules, weights, derivatives, loss, conditions), work


@helper
def _merit(gain: float, growth: int, overhead: float, spare: int) -> float:
    """With an `overhead`, the gain for each condition that is added, or over budget the loss for each that is freed."""
    if overhead > 0 and gain > 0:
        return gain / (max(growth, 0) + overhead)
    return gain / max(-growth, 0.01) if overhead > 0 and spare < 0 else gain


@helper
def _next_best(
    changes: Records, penalty: float, overhead: float, spare: int, ceiling: float
) -> tuple[bool, int, float]:
    """Whether a change ranks below `ceiling`, the best that does, and its rank. Over budget, any change will do.

    The rank is the rounded merit: a change that was reached twice then counts once, and ties go by order.
    """
    found, best, record = False, 0, -np.inf
    for index in range(len(changes)):
        change = changes[index]
        rank = np.rint(1000 * _merit(change.gain, change.growth, overhead, spare))
        eligible = spare < 0 or (change.growth <= spare and change.gain > -penalty)
        if eligible and rank < ceiling and (not found or rank > record):
            found, best, record = True, index, rank
    return found, best, record


@summing_helper
def _rein_in(estimated: Floats, weights: Floats, new_factor: bool) -> None:
    """Shorten a Newton step that overshoots further than tuning could undo, as one toward a very rare class does.

    Toward a `new_factor` on a rate, a step of s stands for a factor of 1 + s, and not of exp(s).
    """
    for output in range(len(estimated)):
        new = abs(estimated[output, len(weights)])
        if new > (_STEEP if new_factor else _WILD_WEIGHT):
            share = (np.log(1 + new) if new_factor else _TAME_WEIGHT) / new
            estimated[output, len(weights)] *= share
            for rule in range(len(weights)):
                estimated[output, rule] += (1 - share) * (weights[rule, output] - estimated[output, rule])


@allocating_helper
def _apply_change(
    rules: Records, weights: Floats, new: Records, replaced: int, estimated: Floats, newest_only: bool
) -> tuple[Records, Floats]:
    """The rules without `replaced` and with `new` last, and their first weights. `estimated`: (outputs, rules + 1)."""
    dropping = replaced != INTERCEPT
    result = np.empty((len(rules) + (length(new) > 0) - dropping, POSITIONS), CONDITION)
    start = np.empty((len(result), weights.shape[1]))
    for rule in range(len(result)):
        source = rule + 1 if dropping and rule >= replaced else rule
        is_new = source == len(rules)
        copy_rule(result[rule], new if is_new else rules[source], POSITIONS)
        frozen = newest_only and source != INTERCEPT and not is_new
        for output in range(weights.shape[1]):
            start[rule, output] = weights[source, output] if frozen else estimated[output, source]
        if start[rule, 0] * weight_sign(result[rule]) < 0:
            start[rule, 0] = TINY * weight_sign(result[rule])
    return result, start


@allocating_helper
def _allocate(capacity: int) -> Candidates:
    return Candidates(np.empty((capacity, POSITIONS), CONDITION), np.empty(capacity, CHANGE))


# This and `_carry_over` allocate nothing, but Numba compiles a helper again for each kind of helper that calls it.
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
def _shortenings(rules: Records, weights: Floats, whole_rules: bool) -> Candidates:
    """Each learned rule without each of its conditions; with `whole_rules`, also without all of them."""
    candidates, count = _allocate(rules.size), 0
    for rule in range(1, len(rules)):
        if rules[rule, 0].kind != GIVEN:
            for position in range(length(rules[rule])):
                count = _put(candidates, count, rules[rule], position, rule, _main_output(weights[rule]), 0)
            if whole_rules and length(rules[rule]) > 1:
                count = _put(candidates, count, rules[INTERCEPT], POSITIONS, rule, _main_output(weights[rule]), 0)
    return Candidates(candidates.rules[:count], candidates.changes[:count])


@allocating_helper
def _partial_rules(
    settings: SearchSettings, columns: Records, rules: Records, weights: Floats, turn: Round, output_gains: Floats
) -> tuple[Candidates, int]:
    """The rules that this round extends, and their number. The arrays have capacity for those that grow from them.

    An output that gets its turn has its entry in `output_gains` cleared, for this round to set again.
    """
    present = len(rules) - 1
    outputs = min(len(output_gains), _OUTPUTS_WHEN_THOROUGH if turn.thorough else _OUTPUTS_PER_ROUND)
    swept = min(present, settings.sweep)
    revisits = swept if turn.thorough and settings.revisit else min(settings.revisit, present)
    branches = 2 * swept if turn.thorough and settings.branches else min(settings.branches, 2 * present)
    rotation = turn.rotation * swept if turn.thorough and swept < present else turn.rotation
    partials = _allocate(outputs * (1 + 2 * settings.beam * settings.length) + revisits * POSITIONS + branches)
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
def _extensions(
    settings: SearchSettings,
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
    candidates = _allocate(len(partials.rules) * settings.shortlist + _CARRIED + 1)
    count, done, work = _carry_over(earlier, candidates), 0, 0.0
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
def _carry_over(earlier: Candidates, candidates: Candidates) -> int:
    """Of the best `earlier` changes, whose gains this uses up, copy those that add a rule. Gives their number."""
    changes, count = earlier.changes, 0
    for _ in range(min(_CARRIED, len(changes))):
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
