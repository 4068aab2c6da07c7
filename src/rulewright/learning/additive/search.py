"""The phases of the search for rules, as a recipe orders them."""

from dataclasses import dataclass, field
from math import log

from rulewright.compiled import CancelFlag, Floats
from rulewright.learning.additive.candidates import Breadth
from rulewright.learning.additive.columns import Records, Table
from rulewright.learning.additive.cuts import Scoring
from rulewright.learning.additive.drafts import Prices, all_cells
from rulewright.learning.additive.loss import Goal
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.additive.rounds import Draft, Manner, improve
from rulewright.learning.additive.tuning import ALL_RULES, Effort, tune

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
            draft = self._improved(draft, price * _PILOT_PRICE, limit)
            self._adapt_ridge(draft.weights[1:])
            draft = self._polished(draft)
        if not recipe.prunings:
            draft = self._improved(draft, price, limit)
        for _ in range(recipe.prunings):
            draft = self._improved(draft, price * recipe.discount, limit + limit // 8 + 1)
            draft = self._improved(draft, price, limit, growing=False)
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

    def _improved(self, draft: Draft, price: float, limit: int, *, growing: bool = True) -> Draft:
        recipe, goal = self.recipe, self.goal
        ridge = goal.ridge * goal.weight_scale
        stiffness = _SHARED_STIFFNESS if len(goal.target) > 1 and recipe.shared_rules else 1.0
        branches = recipe.branches + len(goal.weights) // _ROWS_PER_BRANCH if recipe.length > 1 else 0
        reweighting = recipe.covering == "reweighting"
        manner = Manner(
            Breadth(recipe.length, recipe.beam, recipe.shortlist, branches, recipe.revisit, reweighting),
            Scoring(ridge, goal.pull, log(recipe.softness), float(recipe.category_price)),
            Prices(price, float(recipe.join_price), goal.pull, ridge, stiffness, recipe.shared_rules),
            recipe.patience,
            recipe.steps,
            tune_ramps=recipe.refit == "ramps",
            refit_all=recipe.refit != "newest",
        )
        draft, self.work = improve(manner, goal, self.table, draft, growing, limit, self.work, self.cancel)
        return draft
