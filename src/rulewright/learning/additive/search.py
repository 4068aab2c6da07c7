"""The loop that grows and prunes a draft: foresee what changes would gain, tune the best, keep it if it pays."""

from dataclasses import dataclass, field
from math import log
from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats
from rulewright.learning.additive.candidates import (
    OUTPUTS_PER_ROUND,
    REPLACED,
    Breadth,
    Changes,
    extensions,
    shortenings,
)
from rulewright.learning.additive.columns import Records, Table
from rulewright.learning.additive.cuts import Scoring
from rulewright.learning.additive.drafts import Prices, all_cells, changed
from rulewright.learning.additive.foresight import foresee
from rulewright.learning.additive.loss import Goal
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.additive.tuning import ALL_RULES, Effort, tune
from rulewright.learning.additive.vectors import Singles

# The first rules are grown at this many times the price. Their weights say how strong the table's effects are.
_PILOT_PRICE = 3.0
# The mean squared weight at which the recipe's ridge applies as it stands.
_USUAL_STRENGTH = 7.0
# Shared rules are foreseen one class at a time, which would count most confusions twice without this.
_SHARED_STIFFNESS = 1.7


class Draft(NamedTuple):
    rules: Records
    weights: Floats
    slopes: Singles  # (2, outputs, rows): each row's gradient and curvature
    loss: float
    conditions: int


@dataclass
class Search:
    recipe: AdditiveRecipe
    goal: Goal
    table: Table
    cancel: CancelFlag
    work: float = field(default=0.0, init=False)

    def run(self, rules: Records, weights: Floats, limit: int) -> Draft:
        """Learn at most `limit` conditions beside those in `rules`."""
        recipe = self.recipe
        price = recipe.price * (self.goal.total_weight / 500) ** recipe.price_growth
        draft = self._tuned(rules, weights, 0, Effort(20, 0.01, False, ALL_RULES))
        if recipe.adapt:
            draft = self._improve(draft, price * _PILOT_PRICE, limit, growing=True)
            self._adapt_ridge(draft.weights[1:])
            draft = self._polished(draft)
        if not recipe.prunings:
            draft = self._improve(draft, price, limit, growing=True)
        for _ in range(recipe.prunings):
            draft = self._improve(draft, price * recipe.discount, limit + limit // 8 + 1, growing=True)
            draft = self._improve(draft, price, limit, growing=False)
        return self._polished(draft)

    def _adapt_ridge(self, weights: Floats) -> None:
        """Weak effects are mostly noise and want a firm ridge; strong ones want room."""
        if len(weights):
            differences = weights - weights.mean(axis=1, keepdims=True) if weights.shape[1] > 1 else weights
            strength = self.goal.weight_scale * float((differences**2).sum()) / len(weights) + 1e-9
            factor = min(max((_USUAL_STRENGTH / strength) ** self.recipe.adapt, 0.1), 10.0)
            self.goal = self.goal._replace(ridge=self.goal.ridge * factor)

    def _tuned(self, rules: Records, weights: Floats, conditions: int, effort: Effort) -> Draft:
        cells = all_cells(rules, self.table.scaled, self.table.bins)
        slopes, loss, work = tune(self.goal, rules, weights, cells, effort)
        self.work += work
        return Draft(rules, weights, slopes, loss, conditions)

    def _polished(self, draft: Draft) -> Draft:
        effort = Effort(2 * self.recipe.steps, 0.003, self.recipe.refit == "ramps", ALL_RULES)
        return self._tuned(draft.rules, draft.weights, draft.conditions, effort)

    def _improve(self, draft: Draft, price: float, limit: int, *, growing: bool) -> Draft:
        """Grow up to `limit` conditions while that pays; or prune while that pays, and at least down to `limit`."""
        recipe, goal, table = self.recipe, self.goal, self.table
        outputs, ridge = len(goal.target), goal.ridge * goal.weight_scale
        stiffness = _SHARED_STIFFNESS if outputs > 1 and recipe.shared_rules else 1.0
        prices = Prices(price, float(recipe.join_price), goal.pull, ridge, stiffness, recipe.shared_rules)
        scoring = Scoring(ridge, goal.pull, log(recipe.softness), float(recipe.category_price))
        branches, reweighting = recipe.branches * (recipe.length > 1), recipe.covering == "reweighting"
        breadth = Breadth(recipe.length, recipe.beam, recipe.shortlist, branches, recipe.revisit, reweighting)
        partial_rounds = growing and (outputs > OUTPUTS_PER_ROUND or branches or recipe.revisit)
        promise, thorough = np.zeros(outputs), True
        for turn in range(4 * max(limit, draft.conditions) + 20):
            if self.cancel[0] or (growing and draft.conditions >= limit and not recipe.revisit):
                break
            if growing:
                turn = -1 - turn if thorough else turn
                changes, work = extensions(breadth, scoring, table, *draft[:3], stiffness, turn, promise)
                self.work += work
            else:
                changes = shortenings(draft.rules, draft.weights)
            better = self._first_that_pays(draft, changes, prices, limit, promise)
            if better is None and (thorough or not partial_rounds):
                break
            draft, thorough = better or draft, better is None
        return draft

    def _first_that_pays(
        self, draft: Draft, changes: Changes, prices: Prices, limit: int, promise: Floats
    ) -> Draft | None:
        verdicts, after = foresee(changes, self.table.scaled, self.table.bins, *draft[:3], prices, promise)
        self.work += 0.05 * draft.slopes.size * (len(draft.rules) + 3) * (len(draft.rules) / 2 + len(verdicts))
        room, price = limit - draft.conditions, prices.condition
        # Rounding makes one candidate of a change that was reached twice, and settles ties by order.
        ranked = {
            round(gain, 3): (place, cost, int(growth))
            for place, (gain, cost, growth) in reversed(list(enumerate(verdicts.tolist())))
            if (growth < 0 if room < 0 else growth <= room and gain > -price)
        }
        for gain in sorted(ranked, reverse=True)[: self.recipe.patience]:
            place, cost, growth = ranked[gain]
            refit_all = self.recipe.refit != "newest"
            replaced = changes.notes[place, REPLACED]
            rules, weights = changed(
                draft.rules, draft.weights, changes.rules[place], replaced, after[place], refit_all
            )
            effort = Effort(
                self.recipe.steps, price / 40, self.recipe.refit == "ramps", ALL_RULES if refit_all else len(rules) - 1
            )
            trial = self._tuned(rules, weights, draft.conditions + growth, effort)
            # A change that is free must gain more than the further tuning that comes with it would.
            if room < 0 or draft.loss - trial.loss > (cost if cost < -price / 4 else max(cost, price / 4)):
                return trial
        return None
