"""A learner with the user's requirements: all that it takes to make a model from any rows of one table."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from rulewright.compiled import CancelFlag, read_only
from rulewright.data.dataset import Dataset, with_class_weights
from rulewright.data.evidence import as_evidence
from rulewright.errors import InputError
from rulewright.learning.engine import learn, refit
from rulewright.learning.family import Recipe
from rulewright.learning.guidance import column_named
from rulewright.learning.publishing import published
from rulewright.learning.training import Guidance, Training
from rulewright.model.rule_model import RuleModel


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

    def learn(self, dataset: Dataset, cancel: CancelFlag | None = None) -> RuleModel:
        weighted = dataset if self.class_weight is None else with_class_weights(dataset, self.class_weight)
        if isinstance(self.method, RuleModel):
            rows = as_evidence(weighted)
            return published(refit(self.method, rows), rows, dataset, self.method.rules)
        training = Training(self._without_forbidden(weighted), self.seed, self.guidance)
        return published(learn(self.method, training, cancel), training.dataset, dataset, self.guidance.initial_rules)

    def _without_forbidden(self, dataset: Dataset) -> Dataset:
        schema = dataset.schema
        forbidden = {column_named(column, schema) for column in self.forbidden}
        if not forbidden:
            return dataset
        guided = {condition.column for rule in self.guidance.initial_rules for condition in rule.conditions}
        if both := forbidden & {*guided, *self.guidance.monotone, *self.guidance.fuzzy_sets}:
            raise InputError(f"The column {min(both)!r} is forbidden, yet has an initial rule, a direction or a set.")
        kept = [position for position, column in enumerate(schema.columns) if column.name not in forbidden]
        if not kept:
            raise InputError("Every column is forbidden, so there is nothing to learn from.")
        narrowed = msgspec.structs.replace(schema, columns=tuple(schema.columns[position] for position in kept))
        return replace(dataset, schema=narrowed, values=read_only(dataset.values[:, kept]))
