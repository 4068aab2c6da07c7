"""The loop that grows and prunes a draft: propose changes, tune the most promising, keep it if it pays."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats, kernel
from rulewright.learning.additive.columns import Records, Table
from rulewright.learning.additive.drafts import (
    CONDITION,
    SLOTS,
    columns_tested,
    copy_rule,
    length,
    rule_price,
    weight_sign,
    write_cells,
)
from rulewright.learning.additive.loss import Goal
from rulewright.learning.additive.outlook import Outlook
from rulewright.learning.additive.proposals import Proposals, Settings, propose
from rulewright.learning.additive.tuning import TINY, tune
from rulewright.learning.additive.vectors import Singles


class Draft(NamedTuple):
    rules: Records
    weights: Floats
    slopes: Singles
    loss: float


@kernel
def tuned(
    settings: Settings, goal: Goal, table: Table, rules: Records, weights: Floats, only: int, work: Floats
) -> Draft:
    """The draft made of `rules` and `weights`, which are tuned in place."""
    count = 0
    for rule in rules:
        count += length(rule)
    cells = np.empty((count, len(goal.weights)), np.float32)
    count = 0
    for rule in rules:
        for slot in range(length(rule)):
            write_cells(rule[slot], table.scaled, table.bins, cells[count])
            count += 1
    slopes = np.empty((2, len(goal.target), len(goal.weights)), np.float32)
    only = -1 if settings.refit_all else only
    loss, evaluations = tune(goal, rules, weights, cells, settings.steps, settings.tune_ramps, only, slopes)
    work[0] += (evaluations + 2) * (0.35 * cells.size + 0.1 * len(rules) * slopes.size + 0.4 * slopes.size)
    return Draft(rules, weights, slopes, loss)


@kernel
def _changed(draft: Draft, best: Proposals, place: int, refit_all: bool) -> tuple[Records, Floats]:
    """The draft's rules and weights after one of the proposals. A new rule goes last."""
    replaced, added, count = int(best.replaced[place]), length(best.rules[place]) > 0, len(draft.rules)
    rules = np.zeros((count + added - (replaced > 0), SLOTS), CONDITION)
    weights = np.empty((len(rules), draft.weights.shape[1]))
    for rule in range(len(rules)):
        source = rule + (0 < replaced <= rule)
        copy_rule(rules[rule], draft.rules[source] if source < count else best.rules[place], SLOTS + rule)
        for output in range(weights.shape[1]):
            kept = 0 < source < count and not refit_all
            weights[rule, output] = draft.weights[source, output] if kept else best.weights[place, source, output]
        if weights[rule, 0] * weight_sign(rules[rule]) < 0:
            weights[rule, 0] = TINY * weight_sign(rules[rule])
    return rules, weights


@kernel
def improve(
    settings: Settings,
    goal: Goal,
    table: Table,
    directions: Floats,
    draft: Draft,
    growing: bool,
    price: float,
    limit: int,
    work: Floats,
    cancel: CancelFlag,
) -> Draft:
    """Grow up to `limit` conditions while that pays `price` each; or prune while that pays, and at least to `limit`."""
    outputs, rows = goal.target.shape
    stiffness = 1.7 if outputs > 1 and settings.shared_rules else 1.0
    turn, revisit = 0, settings.revisit
    for _ in range(4 * limit + 100):
        count, room = len(draft.rules), limit
        for rule in draft.rules:
            room -= columns_tested(rule)
        if cancel[0] or (count == 1 and not growing):
            break
        outlook = Outlook(
            np.empty((count, rows), np.float32),
            draft.weights,
            draft.slopes,
            np.empty((outputs, count, count)),
            np.empty((outputs, count)),
            goal.ridge,
            stiffness,
        )
        kept = settings.patience
        ranking = np.zeros((2, kept))
        for place in range(kept):
            ranking[1, place] = -np.inf
        best = Proposals(
            np.zeros((kept + 1, SLOTS), CONDITION),
            ranking[0],
            ranking[1],
            np.empty((kept + 1, count + 1, outputs)),
            price,
            max(room, 0),
            work,
        )
        propose(settings, table, directions, outlook, draft.rules, growing, turn, revisit, best)
        turn += revisit
        accepted = False
        while not accepted:
            top = 0
            for place in range(kept):
                top = place if best.gains[place] > best.gains[top] else top
            if best.gains[top] == -np.inf or (room >= 0 and best.gains[top] < -price):
                break
            best.gains[top] = -np.inf
            rules, weights = _changed(draft, best, top, settings.refit_all)
            trial = tuned(settings, goal, table, rules, weights, len(rules) - 1, work)
            extra = rule_price(best.rules[top], price) - rule_price(draft.rules[int(best.replaced[top])], price)
            # A change of no size must gain something real, and not just the further tuning that came with it.
            accepted = room < 0 or draft.loss - trial.loss > (extra if extra < -price / 4 else max(extra, price / 4))
            if accepted:
                draft = trial
        if not accepted and (not growing or revisit >= count - 1 or revisit == 0):
            break
        revisit = settings.revisit if accepted else count
    return draft
