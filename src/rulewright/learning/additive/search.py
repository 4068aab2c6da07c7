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
from rulewright.learning.additive.foresight import GAIN, foresee
from rulewright.learning.additive.loss import Goal
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.additive.tuning import ALL_RULES, Effort, tune
from rulewright.learning.additive.vectors import Singles

# A number says more about a row than a class does, so at one price its models would be much larger.
_REGRESSION_SURCHARGE = 2.5
# The first rules are grown at this many times the price. Their weights say how strong the table's effects are.
_PILOT_PRICE = 3.0
# The mean squared weight at which the recipe's ridge applies as it stands.
_USUAL_STRENGTH = 7.0
# Shared rules are foreseen one class at a time, which would count most confusions twice without this.
_SHARED_STIFFNESS = 1.7
# Large tables can tell interactions that no single column hints at, so they branch more.
_ROWS_PER_BRANCH = 7000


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
        price = recipe.price + _REGRESSION_SURCHARGE * self.goal.regression
        price *= (self.goal.total_weight / 500) ** recipe.price_growth
        draft = self._tuned(rules, weights, 0, Effort(20, 0.01, False, ALL_RULES))
        if recipe.adapt:
            draft = self._grow(draft, price * _PILOT_PRICE, limit)
            self._adapt_ridge(draft.weights[1:])
            draft = self._polished(draft)
        if not recipe.prunings:
            draft = self._grow(draft, price, limit)
        for _ in range(recipe.prunings):
            draft = self._grow(draft, price * recipe.discount, limit + limit // 8 + 1)
            draft = self._prune(draft, price, limit)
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

    def _prices(self, price: float) -> Prices:
        shared, goal = self.recipe.shared_rules, self.goal
        stiffness = _SHARED_STIFFNESS if len(goal.target) > 1 and shared else 1.0
        return Prices(
            price, float(self.recipe.join_price), goal.pull, goal.ridge * goal.weight_scale, stiffness, shared
        )

    def _breadth(self) -> Breadth:
        recipe = self.recipe
        branches = recipe.branches + len(self.goal.weights) // _ROWS_PER_BRANCH if recipe.length > 1 else 0
        reweighting = recipe.covering == "reweighting"
        return Breadth(recipe.length, recipe.beam, recipe.shortlist, branches, recipe.revisit, reweighting)

    def _grow(self, draft: Draft, price: float, limit: int) -> Draft:
        """Rounds look at part of what could be tried. Growing ends when a thorough one finds nothing that pays."""
        prices, breadth, outputs = self._prices(price), self._breadth(), len(self.goal.target)
        scoring = Scoring(prices.ridge, prices.pull, log(self.recipe.softness), float(self.recipe.category_price))
        always_thorough = outputs <= OUTPUTS_PER_ROUND and not breadth.branches and not breadth.revisit
        promise, thorough = np.full(outputs, 1e30), True  # Outputs not yet tried come first.
        changes, gains = shortenings(draft.rules[:1], draft.weights), np.empty(0)
        for turn in range(4 * limit + 20):
            if self.cancel[0] or (draft.conditions >= limit and not breadth.revisit):
                break
            due = -1 - turn if thorough else turn
            changes, work = extensions(
                breadth, scoring, self.table, *draft[:3], prices.stiffness, due, promise, changes, gains
            )
            self.work += work
            better, gains = self._first_that_pays(draft, changes, prices, limit - draft.conditions, promise)
            if better is None and (thorough or always_thorough):
                break
            draft, thorough = better or draft, better is None
        return draft

    def _prune(self, draft: Draft, price: float, limit: int) -> Draft:
        """Drop conditions while that pays, and at least down to `limit`."""
        prices, promise = self._prices(price), np.zeros(len(self.goal.target))
        while not self.cancel[0]:
            changes = shortenings(draft.rules, draft.weights)
            better, _ = self._first_that_pays(draft, changes, prices, limit - draft.conditions, promise)
            if better is None:
                break
            draft = better
        return draft

    def _first_that_pays(
        self, draft: Draft, changes: Changes, prices: Prices, room: int, promise: Floats
    ) -> tuple[Draft | None, Floats]:
        """The draft after the most promising change that pays once tuned, and the gains foreseen for all of them.

        With no `room` left, the best of the changes is taken whatever it costs.
        """
        verdicts, after = foresee(changes, self.table.scaled, self.table.bins, *draft[:3], prices, promise)
        self.work += 0.03 * draft.slopes.size * (len(draft.rules) + 3) * (len(draft.rules) / 2 + len(verdicts))
        price, refit, gains = prices.condition, self.recipe.refit, verdicts[:, GAIN].copy()
        # Rounding makes one candidate of a change that was reached twice, and settles ties by order.
        ranked = {
            round(gain, 3): (place, cost, int(growth))
            for place, (gain, cost, growth) in reversed(list(enumerate(verdicts.tolist())))
            if room < 0 or (growth <= room and gain > -price)
        }
        for gain in sorted(ranked, reverse=True)[: self.recipe.patience]:
            place, cost, growth = ranked[gain]
            new, replaced = changes.rules[place], changes.notes[place, REPLACED]
            rules, weights = changed(draft.rules, draft.weights, new, replaced, after[place], refit != "newest")
            effort = Effort(
                self.recipe.steps, price / 40, refit == "ramps", len(rules) - 1 if refit == "newest" else ALL_RULES
            )
            trial = self._tuned(rules, weights, draft.conditions + growth, effort)
            # A change that is free must gain more than the further tuning that comes with it would.
            if room < 0 or draft.loss - trial.loss > (cost if cost < -price / 4 else max(cost, price / 4)):
                return trial, gains
        return None, gains
