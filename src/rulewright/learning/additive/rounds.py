"""The loop that grows or prunes a draft: foresee what changes would gain, tune the best, keep it if it pays."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats, helper, kernel
from rulewright.learning.additive.candidates import OUTPUTS_PER_ROUND, REPLACED, Breadth, extensions, shortenings
from rulewright.learning.additive.columns import Records, Table
from rulewright.learning.additive.cuts import Scoring
from rulewright.learning.additive.drafts import Prices, all_cells, changed
from rulewright.learning.additive.foresight import COST, GAIN, GROWTH, foresee
from rulewright.learning.additive.loss import Goal
from rulewright.learning.additive.tuning import ALL_RULES, Effort, tune
from rulewright.learning.additive.vectors import Singles


class Draft(NamedTuple):
    rules: Records
    weights: Floats
    slopes: Singles  # (2, outputs, rows): each row's gradient and curvature
    loss: float
    conditions: int


class Manner(NamedTuple):
    breadth: Breadth
    scoring: Scoring
    prices: Prices
    patience: int
    steps: int
    tune_ramps: bool
    refit_all: bool


@helper
def _next_best(verdicts: Floats, price: float, room: int, below: float) -> tuple[int, float]:
    """The most promising change under the gain `below`, or -1. With no `room` left, any change will do.

    Rounding makes one candidate of a change that was reached twice, and settles ties by order.
    """
    best, record = -1, -np.inf
    for place in range(len(verdicts)):
        gain = np.rint(1000 * verdicts[place, GAIN])
        eligible = room < 0 or (verdicts[place, GROWTH] <= room and verdicts[place, GAIN] > -price)
        if eligible and gain < below and (best < 0 or gain > record):
            best, record = place, gain
    return best, record


@kernel
def improve(
    manner: Manner, goal: Goal, table: Table, draft: Draft, growing: bool, limit: int, work: float, cancel: CancelFlag
) -> tuple[Draft, float]:
    """Grow up to `limit` conditions while that pays; or prune while that pays, and at least down to `limit`.

    A round looks at part of what could be grown, so growing ends only when a thorough one finds nothing.
    """
    breadth, scoring, prices, patience, steps, tune_ramps, refit_all = manner
    rules, weights, slopes, loss, conditions = draft
    price, outputs = prices.condition, len(goal.target)
    partial_rounds = growing and (outputs > OUTPUTS_PER_ROUND or breadth.branches + breadth.revisit > 0)
    promise, thorough = np.empty((1, outputs))[0], True
    for output in range(outputs):
        promise[output] = 1e30  # Outputs not yet tried come first.
    changes, verdicts = shortenings(rules[:1], weights), np.empty((0, 3))
    for turn in range(4 * limit + 20 if growing else rules.size):
        room = limit - conditions
        if cancel[0] or (growing and room <= 0 and not breadth.revisit):
            break
        if growing:
            due = -1 - turn if thorough else turn
            changes, spent = extensions(
                breadth,
                scoring,
                table,
                rules,
                weights,
                slopes,
                prices.stiffness,
                due,
                promise,
                changes,
                verdicts[:, GAIN],
            )
            work += spent
        else:
            changes = shortenings(rules, weights)
        verdicts, after = foresee(changes, table.scaled, table.bins, rules, weights, slopes, prices, promise)
        work += 0.03 * slopes.size * (len(rules) + 3) * (len(rules) / 2 + len(verdicts))
        accepted, gain = False, np.inf
        for _ in range(patience):
            place, gain = _next_best(verdicts, price, room, gain)
            if place < 0:
                break
            replaced, cost = changes.notes[place, REPLACED], verdicts[place, COST]
            new_rules, new_weights = changed(rules, weights, changes.rules[place], replaced, after[place], refit_all)
            effort = Effort(steps, price / 40, tune_ramps, ALL_RULES if refit_all else len(new_rules) - 1)
            cells = all_cells(new_rules, table.scaled, table.bins)
            new_slopes, new_loss, spent = tune(goal, new_rules, new_weights, cells, effort)
            work += spent
            # A change that is free must gain more than the further tuning that comes with it would.
            accepted = room < 0 or loss - new_loss > (cost if cost < -price / 4 else max(cost, price / 4))
            if accepted:
                rules, weights, slopes, loss = new_rules, new_weights, new_slopes, new_loss
                conditions += int(verdicts[place, GROWTH])
                break
        if not accepted and (thorough or not partial_rounds):
            break
        thorough = not accepted
    return Draft(rules, weights, slopes, loss, conditions), work
