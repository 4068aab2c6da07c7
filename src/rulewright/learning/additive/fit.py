"""One fit of an additive recipe.

A row's score is the sum over rules of weight × membership, and an `Objective` turns scores into a loss. A fit:

1. samples the rows (`sampling`) and bins the columns, with candidate ramps for each (`binning`, `guidance`);
2. grows and prunes rules, one change a round, in the phases of `_Search.run`. A round (`growing`)
   - proposes conditions from histograms of the loss's gradient and hessian (`splits`),
   - estimates each proposal's gain beside the present rules by a quadratic model of the loss (`quadratic`),
   - tunes the weights and ramps of the best by L-BFGS (`optimiser`), and keeps it if it gains more than its penalty;
3. rounds the conditions to numbers that people read (`readable`);
4. refits the weights of the rounded conditions on all rows (`refit`), so that the printed model is the model.

`rules` says how rules are held meanwhile. `work` counts the cells visited, as a clock that repeats exactly.
"""

from dataclasses import dataclass, field
from math import log

import numpy as np

from rulewright.compiled import CancelFlag, Floats
from rulewright.learning.additive.binning import Records, Table
from rulewright.learning.additive.growing import Draft, SearchSettings, grow_or_prune
from rulewright.learning.additive.guidance import condition_budget, guided_table, named_conditions
from rulewright.learning.additive.optimiser import TunerSettings, tune
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.readable import Premise, readable_rule, turn_to_minority, without_repeats
from rulewright.learning.additive.refit import demanded_signs, refit
from rulewright.learning.additive.rules import Penalties, given_rules, ramp_inputs
from rulewright.learning.additive.sampling import REFIT_ROWS, SEARCH_ROWS, training_sample
from rulewright.learning.additive.splits import split_workspace
from rulewright.learning.objectives import Objective, Targets
from rulewright.learning.training import Fit, Training
from rulewright.learning.vectors import TINY

# The first rules are grown at this many times the penalty. Their weights say how strong the table's effects are.
_PILOT_PENALTY = 3.0
# The mean squared weight at which the recipe's ridge applies as it stands.
_USUAL_STRENGTH = 7.0
# A shared rule's gain is estimated one class at a time, which would count most confusions twice without this.
_SHARED_HESSIAN_FACTOR = 1.7
# Large tables can tell interactions that no single column hints at, so they branch more.
_ROWS_PER_BRANCH = 7000


def fit_additive(recipe: AdditiveOptions, training: Training, cancel: CancelFlag) -> Fit:
    dataset, objective, targets, _ = training_sample(training, SEARCH_ROWS)
    guidance, crisp = training.guidance, recipe.cuts == "crisp"
    table = training.shared(("additive table", recipe.cuts), lambda: guided_table(dataset, guidance, recipe.cuts))
    given, signs, start = _given(training, targets.outputs)

    search = _Search(recipe, objective, targets, table, cancel, float(recipe.ridge))
    draft = search.run(given_rules(signs, len(table.columns)), start, condition_budget(training))

    turn_to_minority(draft.rules, draft.weights, table, dataset.weights)
    columns, named, first_learned = dataset.schema.columns, named_conditions(guidance), len(start)
    learned = [readable_rule(rule, table.columns, columns, named, crisp) for rule in draft.rules[first_learned:]]
    learned, merged = without_repeats(learned, draft.weights[first_learned:])
    weights = np.vstack([draft.weights[:first_learned], *merged])

    weight_penalty = recipe.weight_price if recipe.shared_rules else None
    fit = refit(training, given + learned, weights, search.ridge, weight_penalty, product=True, steps=20)
    return fit._replace(work=fit.work + int(search.work))


def fit_weights(training: Training, *, product: bool) -> Fit:
    """Weights for the initial rules, and no other rules."""
    given, _, start = _given(training, training_sample(training, REFIT_ROWS).targets.outputs)
    plain = AdditiveOptions()
    return refit(training, given, start, plain.ridge, plain.weight_price, product=product, steps=200)


def _given(training: Training, outputs: int) -> tuple[list[Premise], list[float], Floats]:
    """The given rules, the signs that their weights must have, and weights to start from: (1 + rules, outputs)."""
    premises = [rule.conditions for rule in training.guidance.initial_rules]
    signs = demanded_signs(premises, training)
    return premises, signs, np.array([[TINY * (sign or 1)] * outputs for sign in (0, *signs)])


@dataclass
class _Search:
    """The phases of the search for rules, as a recipe orders them."""

    recipe: AdditiveOptions
    objective: Objective
    targets: Targets
    table: Table
    cancel: CancelFlag
    ridge: float  # On the recipe's scale.
    work: float = field(default=0.0, init=False)

    def run(self, rules: Records, weights: Floats, budget: int) -> Draft:
        """Learn at most `budget` conditions beside those in `rules`."""
        recipe = self.recipe
        penalty = (recipe.price + self.objective.surcharge) * (self.targets.total_weight / 500) ** recipe.price_growth
        draft = self._tuned(rules, weights, 0, TunerSettings(20, 0.01, ramps=False, newest_only=False))
        if recipe.adapt:
            draft = self._changed(draft, penalty * _PILOT_PENALTY, budget, growing=True)
            self._adapt_ridge(draft.weights[1:])
            draft = self._polished(draft)
        if not recipe.prunings:
            draft = self._changed(draft, penalty, budget, growing=True)
        for _ in range(recipe.prunings):
            draft = self._changed(draft, penalty * recipe.discount, budget + budget // 8 + 1, growing=True)
            draft = self._changed(draft, penalty, budget, growing=False)
        return self._polished(draft)

    def _adapt_ridge(self, weights: Floats) -> None:
        """Weak effects are mostly noise and want a firm ridge; strong ones want a loose one."""
        if len(weights):
            differences = weights - weights.mean(axis=1, keepdims=True) if weights.shape[1] > 1 else weights
            strength = self.objective.weight_scale * float((differences**2).sum()) / len(weights) + 1e-9
            self.ridge *= min(max((_USUAL_STRENGTH / strength) ** self.recipe.adapt, 0.1), 10.0)

    def _changed(self, draft: Draft, penalty: float, budget: int, *, growing: bool) -> Draft:
        settings, penalties, workspace = self._settings(), self._penalties(penalty), split_workspace(self.table)
        draft, self.work = grow_or_prune(
            settings, penalties, self.targets, self.table, workspace, draft, growing, budget, self.work, self.cancel
        )
        return draft

    def _polished(self, draft: Draft) -> Draft:
        settings = TunerSettings(2 * self.recipe.steps, 0.003, ramps=self.recipe.refit == "ramps", newest_only=False)
        return self._tuned(draft.rules, draft.weights, draft.conditions, settings)

    def _tuned(self, rules: Records, weights: Floats, conditions: int, settings: TunerSettings) -> Draft:
        inputs = ramp_inputs(rules, self.table.scaled, self.table.bins)
        derivatives, loss, work = tune(self.targets, self._penalties(0.0), rules, weights, inputs, settings)
        self.work += work
        return Draft(rules, weights, derivatives, loss, conditions)

    def _penalties(self, condition: float) -> Penalties:
        recipe = self.recipe
        return Penalties(  # All floats: an int in a recipe would have the kernels compiled again.
            ridge=self.ridge * self.objective.weight_scale,
            width=0.0 if recipe.cuts == "crisp" else float(recipe.pull),
            log_softness=log(recipe.softness),
            condition=condition,
            join=float(recipe.join_price),
            category=float(recipe.category_price),
        )

    def _settings(self) -> SearchSettings:
        recipe, targets = self.recipe, self.targets
        return SearchSettings(
            length=recipe.length,
            beam=recipe.beam,
            shortlist=recipe.shortlist,
            branches=recipe.branches + len(targets.weights) // _ROWS_PER_BRANCH if recipe.length > 1 else 0,
            revisit=recipe.revisit,
            reweighting=recipe.covering == "reweighting",
            shared_rules=recipe.shared_rules,
            hessian_factor=_SHARED_HESSIAN_FACTOR if targets.outputs > 1 and recipe.shared_rules else 1.0,
            patience=recipe.patience,
            steps=recipe.steps,
            tune_ramps=recipe.refit == "ramps",
            newest_only=recipe.refit == "newest",
        )
