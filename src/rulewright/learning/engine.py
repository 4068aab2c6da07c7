"""Running a recipe on a table."""

import msgspec

from rulewright.compiled import CancelFlag, cancel_flag
from rulewright.data.dataset import Dataset
from rulewright.errors import InputError
from rulewright.learning.additive.fit import fit_additive, fit_weights
from rulewright.learning.additive.guidance import named_conditions
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.covering.fit import fit_covering, name_sets
from rulewright.learning.recipe import Recipe
from rulewright.learning.training import Fit, Guidance, Training
from rulewright.model.coverage import coverage_and_precision
from rulewright.model.fingerprint import fingerprint
from rulewright.model.packed import INFERENCES, PackedRules, unpack_conditions
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule, sway


def fit(recipe: Recipe, training: Training, cancel: CancelFlag) -> Fit:
    """The learned rules as arrays, which is all that fitness needs."""
    if isinstance(recipe, AdditiveRecipe):
        return fit_additive(recipe, training, cancel)
    needs = {
        "predict a number": not training.dataset.schema.classes,
        "keep a column monotone": any(training.guidance.monotone.values()),
        "start from given rules": training.guidance.initial_rules,
    }
    for need in filter(needs.get, needs):
        raise InputError(f"A covering learner cannot {need}. Use one whose rules add up, such as 'default'.")
    return fit_covering(recipe, training, cancel)


def learn(recipe: Recipe, training: Training, cancel: CancelFlag | None = None) -> RuleModel:
    rules = fit(recipe, training, cancel_flag() if cancel is None else cancel).rules
    premises = unpack_conditions(rules.conditions, training.dataset.schema.columns)
    if not isinstance(recipe, AdditiveRecipe):
        return _model(rules, name_sets(recipe, training, premises), training.dataset)
    given = [rule.conditions for rule in training.guidance.initial_rules]
    named = {msgspec.structs.replace(each, name=""): each for each in named_conditions(training.guidance)}
    learned = [tuple(named.get(each, each) for each in premise) for premise in premises[len(given) :]]
    model = _model(rules, given + learned, training.dataset)
    return msgspec.structs.replace(
        model, rules=model.rules[: len(given)] + tuple(sorted(model.rules[len(given) :], key=sway, reverse=True))
    )


def refit(model: RuleModel, dataset: Dataset) -> RuleModel:
    """The same conditions, with weights fitted to `dataset`. The rules of the result add up."""
    training = Training(dataset, guidance=Guidance(initial_rules=model.rules))
    rules = fit_weights(training, product=model.conjunction == "product").rules
    return _model(rules, [rule.conditions for rule in model.rules], dataset)


def _model(packed: PackedRules, premises: list[tuple[Condition, ...]], dataset: Dataset) -> RuleModel:
    truth = dataset.target if dataset.schema.classes else None
    measures = coverage_and_precision(packed, dataset.values, truth, dataset.weights)
    starts, certainties = packed.conditions.rule_start.tolist(), packed.prefix_certainties.tolist()
    rules = tuple(
        Rule(premise, tuple(weights), tuple(certainties[start:stop]), *measure)
        for premise, weights, start, stop, measure in zip(
            premises, packed.weights.tolist(), starts, starts[1:], measures, strict=False
        )
    )
    return RuleModel(
        dataset.schema,
        rules,
        tuple(packed.base.tolist()),
        INFERENCES[packed.inference],
        "product" if packed.conditions.product else "minimum",
        trained_on=fingerprint(dataset.values),
    )
