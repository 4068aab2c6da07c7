"""The rounds that grow or prune rules: propose changes, estimate their gains, tune the best, keep it if it pays."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats, allocating_helper, helper, kernel, summing_helper
from rulewright.learning.additive.binning import Records, Table
from rulewright.learning.additive.optimiser import TunerSettings, tune
from rulewright.learning.additive.proposals import (
    OUTPUTS_PER_ROUND,
    RoundSettings,
    Turn,
    empty_candidates,
    extensions,
    partial_rules,
    shortenings,
)
from rulewright.learning.additive.quadratic import estimate_gains
from rulewright.learning.additive.rules import (
    CONDITION,
    INTERCEPT,
    POSITIONS,
    Penalties,
    copy_rule,
    length,
    ramp_inputs,
    weight_sign,
)
from rulewright.learning.additive.splits import SplitWorkspace
from rulewright.learning.objectives import Derivatives, Targets
from rulewright.learning.objectives.kernels import COX, SQUARED_ERROR, TWEEDIE
from rulewright.learning.vectors import TINY

_UNTRIED = 1e30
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


@kernel
def grow_or_prune(
    settings: RoundSettings,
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
    partial_rounds = growing and (targets.outputs > OUTPUTS_PER_ROUND or settings.branches + settings.revisit > 0)
    output_gains = np.empty((1, targets.outputs))[0]  # Each kind of allocation is compiled, so no 1-D one is used.
    for output in range(targets.outputs):
        output_gains[output] = _UNTRIED
    candidates, thorough = empty_candidates(0), True
    for number in range(settings.rounds if growing else rules.size):
        spare = budget - conditions
        if cancel[0] or (growing and conditions >= budget and not settings.revisit):
            break
        if growing:
            # Thorough rounds and the others rotate in opposite ways.
            turn = Turn(thorough, settings.first_round + (-1 - number if thorough else number))
            partials, pending = partial_rules(settings, table.columns, rules, weights, turn, output_gains)
            candidates, spent = extensions(
                settings, penalties, table, workspace, rules, weights, derivatives, partials, pending, candidates
            )
            work += spent
        else:
            candidates = shortenings(rules, weights, settings.overhead > 0)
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
        accepted, ceiling, record = False, np.inf, -np.inf
        present = Draft(rules, weights, derivatives, loss, conditions)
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
