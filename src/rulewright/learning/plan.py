"""A learner with the user's requirements: all that it takes to make a model from any rows of one table."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import msgspec

from rulewright.compiled import CancelFlag, read_only
from rulewright.data.dataset import Dataset, with_class_weights
from rulewright.data.evidence import as_evidence
from rulewright.errors import InputError, option
from rulewright.learning.additive.carried_rules import unsuited, with_carried_categories
from rulewright.learning.additive.recipe import as_on_all, carried_by
from rulewright.learning.engine import learn_with_work, refit
from rulewright.learning.family import Recipe
from rulewright.learning.guidance import column_named
from rulewright.learning.guided_rows import with_users_columns, without_missing
from rulewright.learning.publishing import published
from rulewright.learning.training import Guidance, Loss, Training
from rulewright.model.decisions import threshold_of
from rulewright.model.expressions import sources
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import Schema


@dataclass(frozen=True)
class Plan:
    # A learner's recipe, or a model whose rules stay as they are while their weights are fitted again.
    method: Recipe | RuleModel
    seed: int = 0
    guidance: Guidance = field(default_factory=Guidance)
    # Names, or positions from 0.
    forbidden: Iterable[str | int] = ()
    # Applied here, so that "balanced" counts a fold's training rows alone.
    class_weight: Any = None
    # For two classes: the probability from which the positive one is predicted, or the costs of the mistakes.
    threshold: float | None = None
    costs: tuple[tuple[str, float], ...] = ()

    def learn(self, dataset: Dataset, cancel: CancelFlag | None = None) -> RuleModel:
        return self.learn_with_work(dataset, cancel)[0]

    def learn_with_work(self, dataset: Dataset, cancel: CancelFlag | None = None) -> tuple[RuleModel, int]:
        """The model, and the work of the search for its rules, as `Fit` counts it."""
        decision = self.decision(dataset.schema)
        model, work = self._learn(self.with_positive(dataset), cancel)
        return msgspec.structs.replace(model, **decision) if decision else model, work

    def for_part(self, part: Dataset, whole: Dataset) -> "Plan":
        """The plan by which a part of a table gets the kind of search that the whole would."""
        share = part.weights.sum() / whole.weights.sum()
        return self if isinstance(self.method, RuleModel) else replace(self, method=as_on_all(self.method, share))

    def flattery(self, dataset: Dataset) -> str:
        """Why a figure from held-out rows of this table could be too good, or nothing if it would be fair."""
        carried = carried_by(self.method)
        return "" if not carried or unsuited(carried.model, dataset, self.loss) else carried.doubt(dataset)

    def with_positive(self, dataset: Dataset) -> Dataset:
        """Unless the table names its positive class, a model that is refitted or built on keeps its own."""
        own = self.method.schema.positive if isinstance(self.method, RuleModel) else self.guidance.positive
        schema = dataset.schema
        kept = schema.positive is None and len(schema.classes) == 2 and own in schema.classes
        return dataset.with_positive(own if kept else None)

    @property
    def loss(self) -> Loss:
        return Loss.of(self.method) if isinstance(self.method, RuleModel) else self.guidance.loss

    def decision(self, schema: Schema) -> dict[str, Any]:
        """As the fields of a model. One that is refitted keeps its own, unless another is given."""
        threshold, costs = self.threshold, self.costs
        if threshold is not None and costs:
            raise InputError(f"Costs set the threshold, so give {option('threshold')} or {option('cost')}, not both.")
        if threshold is None and not costs and isinstance(self.method, RuleModel):
            threshold, costs = self.method.threshold, self.method.costs
            turned = schema.positive is not None and len(schema.classes) == 2
            if threshold is not None and turned and schema.positive_index != self.method.schema.positive_index:
                # The same decision, stated for the other class.
                other = {"missed": "false_alarm", "false_alarm": "missed"}
                threshold, costs = round(1 - threshold, 12), tuple((other[name], cost) for name, cost in costs)
        elif costs:
            threshold = float(f"{threshold_of(dict(costs)):.6g}")
        if threshold is None:
            return {}
        if len(schema.classes) != 2:
            raise InputError(f"A threshold is for two classes, and {schema.target!r} is not two classes.")
        if not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
            raise InputError(f"A threshold is a probability between 0 and 1, such as 0.1, and not {threshold!r}.")
        return {"threshold": float(threshold), "costs": costs}

    def _learn(self, dataset: Dataset, cancel: CancelFlag | None) -> tuple[RuleModel, int]:
        if (carried := carried_by(self.method)) and not unsuited(carried.model, dataset, self.loss):
            dataset = with_carried_categories(carried.model, dataset)
        weighted = dataset if self.class_weight is None else with_class_weights(dataset, self.class_weight)
        if isinstance(self.method, RuleModel):
            rows = as_evidence(weighted).with_derived(self.method.derived_columns)
            return published(refit(self.method, rows), rows, dataset, self.method.rules), 0
        training = with_users_columns(Training(self._without_forbidden(weighted), self.seed, self.guidance))
        observed = training.dataset
        training = training if self.guidance.missing_rules else training.on(without_missing(observed, self.seed))
        model, work = learn_with_work(self.method, training, cancel)
        return published(model, training.dataset, dataset, self.guidance.initial_rules, observed), work

    def _without_forbidden(self, dataset: Dataset) -> Dataset:
        schema = dataset.schema
        forbidden = {column_named(column, schema) for column in self.forbidden}
        if not forbidden:
            return dataset
        guided = {condition.column for rule in self.guidance.initial_rules for condition in rule.conditions}
        if both := forbidden & {*guided, *self.guidance.monotone, *self.guidance.fuzzy_sets}:
            raise InputError(f"The column {min(both)!r} is forbidden, yet has an initial rule, a direction or a set.")
        for column in self.guidance.derived:
            if column.expression and (both := forbidden & sources(column.expression).keys()):
                raise InputError(
                    f"The column {min(both)!r} is forbidden, so {column.name!r} cannot be derived from it."
                )
        kept = [position for position, column in enumerate(schema.columns) if column.name not in forbidden]
        if not kept:
            raise InputError("Every column is forbidden, so there is nothing to learn from.")
        narrowed = msgspec.structs.replace(schema, columns=tuple(schema.columns[position] for position in kept))
        return replace(dataset, schema=narrowed, values=read_only(dataset.values[:, kept]))
