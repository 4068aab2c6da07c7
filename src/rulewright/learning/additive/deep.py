"""The deep search, for tables with rows enough to tell long rules and derived columns from chance.

1. A probe with the recipe's usual settings tells whether there is more to find than a few weak effects.
2. Rules grow in stages on part of the rows, with new columns on offer at each. Held-out rows say when to stop, whether
   a lower price pays, and how firm the ridge should be.
3. On more rows, the rules grow past the limit and are pruned back, in cycles, so that first choices can be undone.
"""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rulewright.compiled import Floats
from rulewright.learning.additive.binning import Records, table_rows
from rulewright.learning.additive.growing import Draft
from rulewright.learning.additive.hard_rows import grown_on_hard_rows
from rulewright.learning.additive.invention import Columns, Inventor
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.sampling import SEARCH_ROWS, Sample
from rulewright.learning.additive.search import Search
from rulewright.learning.objectives import Targets

PROGRESS = logging.getLogger("rulewright.progress")

# A probe that ends short of so many conditions, and gains less than so much for each row, has found all there is.
_PROBE, _STRONG = 18, 0.25
# So many rows are probed whole: to go on from a probe of most of them would cost more.
_WHOLE_PROBE = 1.25 * SEARCH_ROWS
# Tidying may take so many conditions from a probe that had reached its limit.
_TIDIED = 3
# One that gains less than the first for each row, and less than this share of the loss, has found only faint effects.
_FAINT, _FAINT_SHARE = 0.125, 0.4
# Whoever allows more conditions than this gets the deep search for a noisy outcome too.
_ONE_SCREEN = 40
_MORE_SHORTLIST, _MORE_REVISITS, _MORE_STEPS, _FEW_OUTPUTS = 2, 2, 2, 10
# Up to so many rows, widths are pulled as the recipe says.
_PULL_ROWS = 500
# In conditions. Each stage doubles the last, but adds no more than the longest does.
_FIRST_STAGE, _LONGEST_STAGE = 10, 50
_HELD_SHARE, _FEWEST_HELD = 0.2, 500
# Changes in the held-out loss: a lower price or another ridge must gain the first, and the second lowers the budget.
_CLEAR_GAIN, _CLEAR_LOSS = 0.5, 10.0
# The share of the price that is left when it is lowered.
_BARGAIN = 0.6
_RIDGE_STEP = 3.0
# Huge factors that cancel on the training rows multiply into wild answers on others, so they start with a firm ridge.
_ROWS_PER_MULTIPLYING_RIDGE = 4000
# A model with this share of its budget is held back by the limit. It gains little from more rows than these.
_NEARLY, _ROWS_PER_CONDITION = 0.9, 400
# A light search keeps so many of the probe's conditions, and tunes for so many steps.
_LIGHT_START, _LIGHT_STEPS = 8, 4
# Every other cycle first prunes to this share of the budget.
_CUT_BACK = 0.6
# For each row. Cycles end when they have gained less than this on average, the first not counted.
_WORTH_A_CYCLE = 0.002


def deepened(recipe: AdditiveOptions, rows: float, outputs: int) -> AdditiveOptions:
    """The recipe's settings for a deep search. Many rows speak for themselves, so widths are pulled less."""
    recipe = replace(recipe, length=recipe.deep_length, shortlist=recipe.shortlist + _MORE_SHORTLIST)
    if outputs > _FEW_OUTPUTS:
        # Tuning costs as many times more as there are outputs, and proposals do not. Each output has few rows, so
        # ramps are kept wide.
        return replace(
            recipe,
            length=min(recipe.length, 3),
            covering="reweighting",
            shortlist=recipe.shortlist + 1,
            revisit=recipe.revisit + 1,
            branches=recipe.branches + 3,
            softness=1.35 * recipe.softness,
            pull=2.5 * recipe.pull,
            steps=min(recipe.steps, 5),
            patience=1,
            invented=0,
            bargains=0,
            cycles=0,
        )
    pull = recipe.pull * min(max(_PULL_ROWS / rows, 0.1), 1)
    return replace(recipe, pull=pull, revisit=recipe.revisit + _MORE_REVISITS, steps=recipe.steps + _MORE_STEPS)


class _State(NamedTuple):
    draft: Draft
    columns: Columns
    ridge: float
    discount: float  # The share of the recipe's price that a condition must gain.


@dataclass
class DeepSearch:
    """The sample's rows are in random order, so that any run of them stands for all."""

    search: Search
    sample: Sample
    columns: Columns
    rows: int = field(default=0, init=False)  # The first so many are learned from.

    def __post_init__(self) -> None:
        self.inventor = Inventor(self.search, self.columns.dataset, self.columns.guidance)

    def run(self, rules: Records, weights: Floats, budget: int) -> Draft:
        """Leaves the search on all the sample's rows."""
        search, total = self.search, len(self.sample.dataset)
        self._learn_from(total if total <= _WHOLE_PROBE else SEARCH_ROWS)
        search.hasty = search.objective.deep_gain > 0 and budget <= _ONE_SCREEN
        start = search.given(rules.copy(), weights.copy())
        draft = search.run(start.rules, start.weights.copy(), min(budget, _PROBE))
        explained = (start.loss - draft.loss) / search.targets.total_weight
        noisy = search.hasty and 0 <= explained < search.objective.deep_gain
        # Where a class is rare there is little loss to explain, so its share counts too.
        faint = (
            _FAINT
            if search.objective.surcharge
            else min(_FAINT, _FAINT_SHARE * start.loss / search.targets.total_weight)
        )
        stalled = draft.conditions < min(budget, _PROBE) - _TIDIED
        if noisy or explained < (_STRONG if stalled else faint):
            budget = min(budget, _PROBE) if noisy and total <= 2 * self.rows else budget
            if total > self.rows or not (stalled or noisy):
                self._learn_from(total)
                draft = search.finished(search.polished(search.grown(search.polished(draft), search.price(), budget)))
                draft = search.unless_chance(draft, search.given(start.rules, start.weights))
            return draft
        if search.hasty and search.objective.light:
            return self._lightly(draft, budget)
        search.recipe = deepened(search.recipe, self.sample.targets.total_weight, search.targets.outputs)
        search.deep, search.hasty, search.ridge = True, False, float(search.recipe.ridge)
        return self._searched(start.rules, start.weights, budget)

    def _lightly(self, probe: Draft, budget: int) -> Draft:
        """From the best of the probe: two stages with new columns and long rules, the last a little past the limit."""
        search, total = self.search, len(self.sample.dataset)
        recipe = deepened(search.recipe, self.sample.targets.total_weight, 1)
        search.recipe, search.deep = replace(recipe, revisit=0, steps=_LIGHT_STEPS, patience=2), True
        draft = search.polished(probe)
        draft.rules["fixed"] = False
        draft = search.pruned(draft, search.price(), min(_LIGHT_START, budget))
        for size in (budget // 2, budget + budget // 8):
            draft = search.polished(self._grown(draft, search.price(), size))
        self.columns, draft = self.columns.without_unused(search.pruned(draft, search.price(), budget))
        self._learn_from(total)
        return search.finished(search.polished(draft))

    def _searched(self, rules: Records, weights: Floats, budget: int) -> Draft:
        search, total = self.search, len(self.sample.dataset)
        holding = search.recipe.bargains > 0 and total * _HELD_SHARE >= _FEWEST_HELD
        self._learn_from(min(int(total * (1 - _HELD_SHARE)) // 64 * 64 if holding else total, SEARCH_ROWS))
        draft = search.started(rules, weights, min(budget, _FIRST_STAGE))
        if search.targets.growth:
            search.ridge = max(search.ridge, search.targets.total_weight / _ROWS_PER_MULTIPLYING_RIDGE)
            draft = search.polished(draft)
        state, budget = self._staged(
            draft, budget, self.sample.held_out(self.rows, min(total, self.rows + SEARCH_ROWS)) if holding else None
        )
        draft, self.columns, search.ridge = state.draft, state.columns, state.ridge
        learned = self.rows
        full = draft.conditions >= _NEARLY * budget
        self._learn_from(min(total, max(SEARCH_ROWS, _ROWS_PER_CONDITION * budget // 64 * 64)) if full else total)
        draft, price = search.polished(draft), search.price() * state.discount
        if not full:
            draft = search.pruned(
                (self._grown if total > 2 * learned else search.grown)(draft, price, budget), price, budget
            )
        if draft.conditions >= _NEARLY * budget and (full or total <= SEARCH_ROWS):
            draft = self._cycled(draft, price, budget)
        self.columns, draft = self.columns.without_unused(draft)
        self._learn_from(total)
        return search.finished(search.polished(draft))

    def _learn_from(self, rows: int) -> None:
        if rows != self.rows:
            self.rows, self.search.targets = rows, self.sample.targets_of(0, rows)
        self.search.table = table_rows(self.columns.table, 0, rows)

    def _grown(self, draft: Draft, price: float, budget: int) -> Draft:
        if self.search.recipe.invented and not self.search.cancel[0]:
            self.columns, draft = self.inventor.offered(self.columns, draft)
            self._learn_from(self.rows)
        if self.search.targets.outputs > _FEW_OUTPUTS:
            draft = grown_on_hard_rows(self.search, self.sample, self.rows, draft, price, budget)
        else:
            draft = self.search.grown(draft, price, budget)
        PROGRESS.debug("%d conditions so far", draft.conditions)
        return draft

    def _held_out_loss(self, draft: Draft, held: Targets) -> float:
        table = table_rows(self.columns.table, self.rows, self.rows + len(held.weights))
        return self.search.loss_on(draft, table, held)

    def _staged(self, draft: Draft, budget: int, held: Targets | None) -> tuple[_State, int]:
        """Grow by stages. Gives the best of them, and the budget, which is less if held-out rows say so."""
        search, discount, bargains = self.search, 1.0, self.search.recipe.bargains
        best, record = _State(draft, self.columns, search.ridge, discount), np.inf
        while not search.cancel[0]:
            size = min(2 * max(draft.conditions, _FIRST_STAGE), draft.conditions + _LONGEST_STAGE, budget)
            before, grown = draft.conditions, self._grown(draft, search.price() * discount, size)
            draft, loss = search.polished(grown), -np.inf
            draft = search.finished(draft) if search.targets.outputs <= _FEW_OUTPUTS else draft
            stalled = grown.conditions < size - 1 or (size < budget and draft.conditions <= before)
            if held is not None:
                draft, loss = self._with_best_ridge(draft, held)
                if loss > record + (-_CLEAR_GAIN if discount < best.discount else _CLEAR_LOSS):
                    return best, budget if discount < best.discount else min(budget, 2 * best.draft.conditions)
            best, record = _State(draft, self.columns, search.ridge, discount), loss
            if (held is None or not bargains) if stalled else size == budget:
                break
            if stalled:
                discount, bargains = discount * _BARGAIN, bargains - 1
        return best, budget

    def _with_best_ridge(self, draft: Draft, held: Targets) -> tuple[Draft, float]:
        """The ridge moves by one step at most. All three choices get the same tuning, which itself lowers the loss."""
        search, ridge, trials = self.search, self.search.ridge, []
        for factor in (1.0, _RIDGE_STEP, 1 / _RIDGE_STEP):
            search.ridge = ridge * factor
            trial = search.polished(draft)
            trials.append((self._held_out_loss(trial, held), factor, trial))
        loss, factor, draft = min(trials, key=lambda each: each[0] + _CLEAR_GAIN * (each[1] != 1))
        search.ridge = ridge * factor
        return draft, loss

    def _cycled(self, draft: Draft, price: float, budget: int) -> Draft:
        """Each cycle goes on from the last, better or not: to go back to the best finds less in the same time."""
        search, recipe = self.search, self.search.recipe
        best, best_columns, gained = search.finished(draft), self.columns, 0.0
        # So near an optimum, one well-tuned trial is worth more than several hasty ones.
        search.recipe = replace(recipe, steps=recipe.steps * (2 if search.targets.outputs == 1 else 1), patience=1)
        draft = draft._replace(rules=draft.rules.copy())
        draft.rules["fixed"] = False
        for cycle in range(recipe.cycles):
            excess = min(budget * (recipe.overshoot - 1), _LONGEST_STAGE)
            if cycle % 2:  # Pruning deeply first lets the rules grow another way.
                draft = search.pruned(draft, price, max(int(_CUT_BACK * budget), budget - _LONGEST_STAGE))
                excess /= 3
            draft = search.tidied(self._grown(draft, price * _BARGAIN, budget + int(excess) + 1))
            draft = search.tidied(search.polished(search.pruned(draft, price, budget)))
            if draft.conditions < budget:
                draft = search.tidied(search.grown(draft, price, budget))
            finished = search.finished(draft)
            gain = best.loss - finished.loss + price * (best.conditions - finished.conditions)
            if gain > 0:
                best, best_columns, gained = finished, self.columns, gained + gain
            if search.cancel[0] or gained < _WORTH_A_CYCLE * cycle * search.targets.total_weight:
                break
        self.columns, search.recipe = best_columns, recipe
        return best
