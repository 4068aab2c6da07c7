"""One fit of an additive recipe: search on a sample, round the conditions, settle the weights on all rows."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.dataset import Dataset
from rulewright.learning.additive.finishing import Premise, readable_rule, turn_to_minority, without_repeats
from rulewright.learning.additive.goals import TargetScale, counted, plain_goal, sample, target_scale
from rulewright.learning.additive.guidance import demanded_sign, guided_table, named_conditions, room
from rulewright.learning.additive.loss import Goal
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.additive.search import Search
from rulewright.learning.additive.settling import fit_matrix, given_rules, published_weights, settle, sparse_weights
from rulewright.learning.additive.vectors import TINY
from rulewright.learning.training import Fit, Training
from rulewright.model.packed import ADD, PackedRules, pack_conditions

SEARCH_ROWS = 16_000
SETTLING_ROWS = 1_000_000
# Rows × classes, of which several arrays are held.
_MOST_SCORES = 20_000_000


class _Rows(NamedTuple):
    dataset: Dataset
    goal: Goal
    scale: TargetScale


def fit_additive(recipe: AdditiveRecipe, training: Training, cancel: CancelFlag) -> Fit:
    dataset, goal, _ = _rows(training, SEARCH_ROWS)
    guidance, crisp = training.guidance, recipe.cuts == "crisp"
    table = training.shared(("additive table", recipe.cuts), lambda: guided_table(dataset, guidance, recipe.cuts))
    goal = goal._replace(ridge=float(recipe.ridge), pull=0.0 if crisp else float(recipe.pull))
    premises, signs, weights = _given(training, len(goal.target))
    search = Search(recipe, goal, table, cancel)
    draft = search.run(given_rules(signs, len(table.columns)), weights, room(training))
    turn_to_minority(draft.rules, draft.weights, table, dataset.weights)
    columns, named = dataset.schema.columns, named_conditions(guidance)
    learned = [readable_rule(rule, table.columns, columns, named, crisp) for rule in draft.rules[len(weights) :]]
    learned, merged = without_repeats(learned, draft.weights[len(weights) :])
    weights = np.vstack([draft.weights[: len(weights)], *merged])
    weight_price = recipe.weight_price if recipe.shared_rules else None
    fit = _finish(training, premises + learned, weights, search.goal.ridge, weight_price, product=True, steps=20)
    return fit._replace(work=fit.work + int(search.work))


def fit_weights(training: Training, *, product: bool) -> Fit:
    """Weights for the initial rules, and no other rules."""
    premises, _, weights = _given(training, len(_rows(training, SETTLING_ROWS).goal.target))
    plain = AdditiveRecipe()
    return _finish(training, premises, weights, plain.ridge, plain.weight_price, product=product, steps=200)


def _rows(training: Training, most: int) -> _Rows:
    most = min(most, _MOST_SCORES // training.dataset.schema.n_outputs)

    def prepare() -> _Rows:
        dataset = counted(sample(training.dataset, most, training.seed))
        scale = target_scale(dataset if len(training.dataset) <= SEARCH_ROWS else training.dataset)
        return _Rows(dataset, plain_goal(dataset, scale), scale)

    return training.shared(("additive rows", min(most, len(training.dataset))), prepare)


def _given(training: Training, outputs: int) -> tuple[list[Premise], list[float], Floats]:
    """The given rules, the signs that their weights must have, and weights to start from."""
    premises = [rule.conditions for rule in training.guidance.initial_rules]
    signs = [demanded_sign(premise, training.guidance.monotone) for premise in premises]
    return premises, signs, np.array([[TINY * (sign or 1)] * outputs for sign in (0, *signs)])


def _finish(
    training: Training,
    premises: list[Premise],
    weights: Floats,
    ridge: float,
    weight_price: float | None,
    *,
    product: bool,
    steps: int,
) -> Fit:
    dataset, goal, scale = _rows(training, SETTLING_ROWS)
    goal, columns = goal._replace(ridge=ridge), dataset.schema.columns
    conditions = pack_conditions(premises, columns, product)
    fits = fit_matrix(conditions, dataset)
    signs = [demanded_sign(premise, training.guidance.monotone) for premise in premises]
    curvature, work = settle(goal, fits, signs, weights, steps)
    if len(goal.target) > 1 and weight_price is not None:
        sparse_weights(weights, fits, curvature, ridge, weight_price)
        work += settle(goal, fits, signs, weights, steps)[1]
    weights = published_weights(weights, goal, curvature, scale, len(dataset.schema.classes))
    useful = np.count_nonzero(weights[1:], axis=1) > 0
    useful[: len(training.guidance.initial_rules)] = True
    if not useful.all():
        conditions = pack_conditions(compress(premises, useful), columns, product)
    return Fit(PackedRules(conditions, weights[1:][useful], weights[0], np.empty(0), ADD), work + 2 * fits.size)
