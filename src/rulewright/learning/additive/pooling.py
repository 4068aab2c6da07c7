"""From the rows of several sites to the rules that a learner carries.

Each site has an offset of its own while the rules are sought, so that they tell what holds within a site, and not how
the sites differ. How they differ is estimated afterwards, as the spreads of a prior.
"""

from dataclasses import replace as with_fields

import numpy as np
from msgspec.structs import replace

from rulewright.compiled import CancelFlag, Floats, read_only
from rulewright.data.dataset import Dataset, Rows
from rulewright.learning.additive.carried_fit import site_differences
from rulewright.learning.additive.recipe import AdditiveRecipe, bare
from rulewright.learning.carried import Carried, Spreads, traces_of
from rulewright.learning.named import named_learners
from rulewright.learning.objectives.objective import with_round_factor
from rulewright.learning.plan import Plan
from rulewright.learning.training import Guidance, Training
from rulewright.model.links import class_weights, log_odds_of
from rulewright.model.rounding import roundest
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule
from rulewright.model.schema import Column
from rulewright.model.sets import Trapezoid

# No table has a column of this name.
SITE = "\0site"
# A site drops what it does not need, so the family's model is larger and its conditions cheaper than `default`'s.
_ROWS_PER_CONDITION, _FEWEST_CONDITIONS, _MOST_CONDITIONS = 60, 40, 80
# The price falls from so many rows on, to this share of it.
_FULL_PRICE_ROWS, _LEAST_PRICE = 1000, 0.5
# Beyond so many, sites with like outcomes share an offset.
_MOST_OFFSETS = 64
# A ridge shrinks the offsets too, and leaves a part of them to the rules. That tells where the sites are many.
_MANY_OFFSETS, _LOOSE_RIDGE = 24, 0.05
# The spreads come from so many of the largest sites, and from so many rows of each.
_MOST_SITES, _MOST_ROWS = 24, 2000
# The usual spreads count as so many sites.
_USUAL_SITES = 2.0
_ROUNDS = 2


def pooled(rows: Dataset, sites: Rows, guidance: Guidance, seed: int, cancel: CancelFlag) -> Carried:
    """`sites` has a number for each row. Of the `guidance`, the loss and the limit on conditions count."""
    sites = np.unique(sites, return_inverse=True)[1]
    model = _within_sites(rows, _offset_groups(rows, sites), guidance, seed, cancel)
    carried = Carried(bare(model), traces_of(model, rows), sites=int(sites.max()) + 1)
    largest = np.argsort(-np.bincount(sites), kind="stable")[:_MOST_SITES]
    samples = (rows.take(np.flatnonzero(sites == site)).sample(_MOST_ROWS, seed) for site in largest)
    trainings = [Training(each, seed, Guidance(loss=guidance.loss)) for each in samples if can_teach(each)]
    for _ in range(_ROUNDS * (len(trainings) > 1 and model.n_rules > 0 and not cancel[0])):
        carried = replace(carried, spreads=_spreads(carried, trainings))
    return carried


def can_teach(site: Dataset) -> bool:
    """Whether its outcome varies."""
    return bool(np.ptp(site.target) and (site.event is None or site.event.any()))


def with_site_column(rows: Dataset, column: Column, codes: Rows) -> Dataset:
    schema = replace(rows.schema, columns=(*rows.schema.columns, column))
    return with_fields(rows, schema=schema, values=read_only(np.column_stack([rows.values, codes])))


def _offset_groups(rows: Dataset, sites: Rows) -> Rows:
    if sites.max() < _MOST_OFFSETS:
        return sites
    outcome = np.array(rows.schema.ranks)[rows.target] if rows.schema.grades else rows.rates()[0]
    means = np.bincount(sites, outcome) / np.bincount(sites)
    return (means.argsort(kind="stable").argsort() * _MOST_OFFSETS // len(means))[sites]


def _within_sites(rows: Dataset, groups: Rows, guidance: Guidance, seed: int, cancel: CancelFlag) -> RuleModel:
    """The offsets are given rules on a column that has no sets, so that no other rule can test it."""
    count, most = int(groups.max()) + 1, guidance.max_conditions
    offsets = tuple(Rule((Condition(SITE, Trapezoid(*[float(group)] * 4)),), ()) for group in range(count))
    limit = most or min(max(len(rows) // _ROWS_PER_CONDITION, _FEWEST_CONDITIONS), _MOST_CONDITIONS)
    recipe = named_learners()["default"]
    assert isinstance(recipe, AdditiveRecipe)
    discount = min(max((_FULL_PRICE_ROWS / len(rows)) ** 0.5, _LEAST_PRICE), 1)
    recipe = replace(recipe, limit=limit, price=discount * recipe.price)
    if count > _MANY_OFFSETS:
        recipe = replace(recipe, ridge=_LOOSE_RIDGE, adapt=0.0)
    guidance = Guidance(initial_rules=offsets, fuzzy_sets={SITE: {}}, loss=guidance.loss)
    model = Plan(recipe, seed, guidance).learn(with_site_column(rows, Column(SITE), groups), cancel)
    base = model.packed.base + model.packed.weights[:count].mean(axis=0)
    schema = replace(model.schema, columns=tuple(column for column in model.schema.columns if column.name != SITE))
    return replace(model, schema=schema, rules=model.rules[count:], base=_rounded_base(model, base))


def _rounded_base(model: RuleModel, base: Floats) -> tuple[float, ...]:
    """As a model with its link would state it. Grades and hazards have none."""
    if model.link in ("ordinal", "hazard"):
        return model.base
    if model.link == "odds":
        positive = model.schema.positive_index
        percent = 100 / (1 + np.exp(np.clip(base[1 - positive] - base[positive], -25, 25)))
        return class_weights(log_odds_of(roundest(percent, 0.004 * percent * (1 - percent / 100))), positive)
    if model.link == "log":
        return (with_round_factor(float(base[0]), 0.002),)
    return tuple(float(f"{each:.5g}") for each in base - (base.min() if len(base) > 1 else 0))


def _spreads(carried: Carried, trainings: list[Training]) -> Spreads | None:
    """MacKay's update of each variance. The rules were fitted to these sites, which uses up one of them."""
    found = [each for training in trainings if (each := site_differences(carried, training)) is not None]
    if len(found) < 2:
        return None
    squares, shares, usual = np.sum(found, axis=0)
    sites = shares * (1 - 1 / len(found))
    variances = (squares + _USUAL_SITES * usual / len(found)) / (sites + _USUAL_SITES)
    shift, slope, *weights = (float(f"{each:.2g}") for each in np.sqrt(variances))
    return Spreads(shift, slope, tuple(weights))
