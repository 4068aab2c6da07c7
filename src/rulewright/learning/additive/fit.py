"""One fit of an additive recipe: search on a sample, round the conditions, settle the weights on all rows."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats
from rulewright.errors import InputError
from rulewright.learning.additive.columns import Table, prepare_table
from rulewright.learning.additive.finishing import readable_rule
from rulewright.learning.additive.goals import TargetScale, plain_goal, sample, target_scale
from rulewright.learning.additive.loss import Goal
from rulewright.learning.additive.monotone import demanded_sign
from rulewright.learning.additive.proposals import Settings
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.additive.search import Draft, improve, tuned
from rulewright.learning.additive.settling import fit_matrix, given_rules, published_weights, settle, sparse_weights
from rulewright.learning.additive.tuning import TINY
from rulewright.learning.training import Fit, Training
from rulewright.model.packed import ADD, PackedRules, count_conditions, pack_conditions
from rulewright.model.rules import Condition
from rulewright.tables.dataset import Dataset

SEARCH_ROWS = 16_000
SETTLING_ROWS = 1_000_000
# Without `max_conditions`: more than this is not a model that anyone reads.
MOST_CONDITIONS = 120
_SETTLING_STEPS = 20


class _Rows(NamedTuple):
    dataset: Dataset
    goal: Goal
    scale: TargetScale


def _rows(training: Training, most: int) -> _Rows:
    def prepare() -> _Rows:
        dataset, scale = sample(training.dataset, most, training.seed), target_scale(training.dataset)
        return _Rows(dataset, plain_goal(dataset, scale), scale)

    return training.shared(("additive rows", min(most, len(training.dataset))), prepare)


def _table(training: Training, dataset: Dataset, cuts: str) -> Table:
    columns, given = dataset.schema.columns, training.guidance.initial_rules
    categories = [max(len(column.categories), column.kind == "category") for column in columns]
    table = prepare_table(dataset.values, dataset.weights, categories, cuts)
    if not given:
        return table
    fits = fit_matrix(pack_conditions((rule.conditions for rule in given), columns, True), dataset)
    return table._replace(scaled=np.vstack([table.scaled, fits]))


def _penalised(goal: Goal, recipe: AdditiveRecipe) -> Goal:
    # Log odds w are the two class weights ±w/2, whose squares add up to w²/2.
    two_classes = len(goal.target) == 1 and not goal.regression
    return goal._replace(
        ridge=recipe.ridge / (1 + two_classes), pull=0.0 if recipe.cuts == "crisp" else float(recipe.pull)
    )


def _settings(recipe: AdditiveRecipe, goal: Goal) -> Settings:
    return Settings(
        length=recipe.length,
        beam=recipe.beam,
        shortlist=recipe.shortlist,
        revisit=recipe.revisit,
        patience=recipe.patience,
        steps=recipe.steps,
        shared_rules=recipe.shared_rules,
        reweighting=recipe.covering == "reweighting",
        tune_ramps=recipe.refit == "ramps",
        refit_all=recipe.refit != "newest",
        pull=goal.pull,
        log_softness=log(recipe.softness),
        category_price=float(recipe.category_price),
    )


def _room(training: Training) -> int:
    """The conditions that may be learned beside the user's own."""
    guidance = training.guidance
    if guidance.max_conditions is None:
        return MOST_CONDITIONS
    rules = (rule.conditions for rule in guidance.initial_rules)
    given = count_conditions(pack_conditions(rules, training.dataset.schema.columns, True))
    if given > guidance.max_conditions:
        raise InputError(f"The given rules have {given} conditions, more than the limit of {guidance.max_conditions}.")
    return guidance.max_conditions - given


def _search(
    recipe: AdditiveRecipe, training: Training, goal: Goal, table: Table, work: Floats, cancel: CancelFlag
) -> Draft:
    guidance, settings, limit = training.guidance, _settings(recipe, goal), _room(training)
    directions = np.array([guidance.monotone.get(column.name, 0) for column in training.dataset.schema.columns], float)
    signs = [demanded_sign(rule.conditions, guidance.monotone) for rule in guidance.initial_rules]
    start = given_rules(signs, len(table.columns)), _first_weights(signs, len(goal.target))
    draft = tuned(settings._replace(steps=_SETTLING_STEPS, refit_all=True), goal, table, *start, 0, work)
    price = recipe.price * (goal.total_weight / 500) ** recipe.price_growth
    phases = [(True, price * recipe.discount, limit + limit // 8 + 1), (False, price, limit)] * recipe.prunings
    for growing, each, most in phases or [(True, price, limit)]:
        draft = improve(settings, goal, table, directions, draft, growing, each, most, work, cancel)
    return tuned(settings._replace(steps=2 * recipe.steps), goal, table, draft.rules, draft.weights, 0, work)


def _first_weights(signs: Sequence[float], outputs: int) -> Floats:
    return np.array([[TINY * (sign or 1)] * outputs for sign in (0, *signs)])


def _finish(
    recipe: AdditiveRecipe,
    training: Training,
    rules: list[tuple[Condition, ...]],
    weights: Floats,
    product: bool,
    steps: int,
) -> Fit:
    dataset, goal, scale = _rows(training, SETTLING_ROWS)
    goal, columns = _penalised(goal, recipe), dataset.schema.columns
    conditions = pack_conditions(rules, columns, product)
    fits = fit_matrix(conditions, dataset)
    signs = [demanded_sign(rule, training.guidance.monotone) for rule in rules]
    curvature, work = settle(goal, fits, signs, weights, steps)
    if len(goal.target) > 1 and recipe.shared_rules:
        sparse_weights(weights, fits, curvature, goal.ridge, recipe.weight_price)
        work += settle(goal, fits, signs, weights, steps)[1]
    weights = published_weights(weights, goal, curvature, scale, len(dataset.schema.classes))
    useful = weights[1:].any(axis=1)
    useful[: len(training.guidance.initial_rules)] = True
    if not useful.all():
        conditions = pack_conditions((rule for rule, kept in zip(rules, useful, strict=True) if kept), columns, product)
    return Fit(PackedRules(conditions, weights[1:][useful], weights[0], np.empty(0), ADD), work + 2 * fits.size)


def fit_additive(recipe: AdditiveRecipe, training: Training, cancel: CancelFlag) -> Fit:
    dataset, goal, _ = _rows(training, SEARCH_ROWS)
    table = training.shared(("additive table", recipe.cuts), lambda: _table(training, dataset, recipe.cuts))
    work = np.zeros(1)
    draft = _search(recipe, training, _penalised(goal, recipe), table, work, cancel)
    rules = [rule.conditions for rule in training.guidance.initial_rules]
    columns, crisp = dataset.schema.columns, recipe.cuts == "crisp"
    rules += [readable_rule(rule, table.columns, columns, crisp) for rule in draft.rules[1 + len(rules) :]]
    fit = _finish(recipe, training, rules, draft.weights, True, _SETTLING_STEPS)
    return fit._replace(work=fit.work + int(work[0]))


def fit_weights(recipe: AdditiveRecipe, training: Training, product: bool) -> Fit:
    """Weights for the initial rules, and no other rules."""
    rules = [rule.conditions for rule in training.guidance.initial_rules]
    signs = [demanded_sign(rule, training.guidance.monotone) for rule in rules]
    outputs = len(_rows(training, SETTLING_ROWS).goal.target)
    return _finish(recipe, training, rules, _first_weights(signs, outputs), product, 10 * _SETTLING_STEPS)
