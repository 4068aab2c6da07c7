"""Running a recipe on a table."""

import msgspec
import numpy as np

from rulewright.compiled import CancelFlag, cancel_flag
from rulewright.data.dataset import Dataset, sampled_rows
from rulewright.learning.additive.fit import fit_weights
from rulewright.learning.family import Recipe
from rulewright.learning.training import Fit, Guidance, Loss, Training
from rulewright.model.explaining.coverage import coverage_and_precision
from rulewright.model.packed import INFERENCES
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule

# Derived columns need a copy of the rows, so the rules' coverage is then measured on no more than these.
_ROWS_TO_WIDEN = 250_000


def learn(recipe: Recipe, training: Training, cancel: CancelFlag | None = None) -> RuleModel:
    return learn_with_work(recipe, training, cancel)[0]


def learn_with_work(recipe: Recipe, training: Training, cancel: CancelFlag | None = None) -> tuple[RuleModel, int]:
    training = training.on(training.dataset.with_positive())
    fit = recipe.fit(training, cancel_flag() if cancel is None else cancel)
    rows = training.dataset
    if fit.derived and len(rows) > _ROWS_TO_WIDEN:
        rows = rows.take(sampled_rows(len(rows), _ROWS_TO_WIDEN, 0))
    widened = training.on(rows.with_derived(fit.derived))
    model = _model(fit, recipe.premises(widened, fit), widened.dataset)
    return msgspec.structs.replace(model, rules=recipe.arranged(training, model.rules)), fit.work


def refit(model: RuleModel, dataset: Dataset) -> RuleModel:
    """The same conditions, with weights fitted to `dataset`. Votes become weights that add up."""
    dataset = dataset.with_positive()
    loss = Loss(model.loss or ("auto" if dataset.exposure is None else "poisson"), model.quantile, model.link == "log")
    training = Training(dataset, guidance=Guidance(initial_rules=model.rules, loss=loss))
    fit = fit_weights(training, product=model.conjunction == "product")
    return _model(fit, [rule.conditions for rule in model.rules], dataset)


def _model(fit: Fit, premises: list[tuple[Condition, ...]], dataset: Dataset) -> RuleModel:
    packed, schema = fit.rules, dataset.schema
    truth = dataset.target if packed.weights.shape[1] > 1 else None
    # Of rows and not of weights, like the columns' profiles: drift compares it with tables that have no weights.
    measures = coverage_and_precision(packed, dataset.values, truth, np.ones(len(dataset)))
    starts, certainties = packed.conditions.rule_start.tolist(), packed.prefix_certainties.tolist()
    rules = tuple(
        Rule(premise, tuple(weights), tuple(certainties[start:stop]), *measure)
        for premise, weights, start, stop, measure in zip(
            premises, packed.weights.tolist(), starts, starts[1:], measures, strict=False
        )
    )
    return RuleModel(
        schema,
        rules,
        tuple(packed.base.tolist()),
        INFERENCES[packed.inference],
        "product" if packed.conditions.product else "minimum",
        link=fit.link,
        **fit.details,
    )
