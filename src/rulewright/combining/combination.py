"""What fitting a combiner gives."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rulewright.combining.table import PredictionTable
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_rules import Average, Blend, BlendRule, Linear
from rulewright.model.summaries.standings import summary_of

_COVERAGE_ROWS = 10_000


class Combination(NamedTuple):
    model: CombinerModel
    # A sentence on what was chosen, and why.
    verdict: str
    # If the model has conditions and was fitted by `auto`: what it would have been without them.
    fixed: CombinerModel | None = None


def median_of(table: PredictionTable) -> CombinerModel:
    return table.weighing([BlendRule((), Linear((), (), (0.0,) * table.schema.n_outputs, 1.0))])


def mean_of(table: PredictionTable) -> CombinerModel:
    count = len(table.members)
    weights = (1 / count,) * count
    return table.weighing([BlendRule((), Linear(tuple(table.names), weights, (0.0,) * table.schema.n_outputs))])


def with_coverage(model: CombinerModel, table: PredictionTable) -> CombinerModel:
    if model.shares_missing and model.n_rules == 1:
        return model
    coverages = np.mean(table.sample(_COVERAGE_ROWS, seed=0).trace(model).shares, axis=1)
    rules = (replace(rule, coverage=round(float(each), 3)) for rule, each in zip(model.rules, coverages, strict=True))
    return replace(model, rules=tuple(rules))


def with_summary(model: CombinerModel, table: PredictionTable) -> CombinerModel:
    sample = table.sample(_COVERAGE_ROWS, seed=0)
    predictions = sample.predictions.take([table.names.index(name) for name in model.positions], axis=2)
    return replace(model, summary=summary_of(model, predictions, sample.answers_of(model)))


def count_nodes(model: CombinerModel) -> int:
    """The size of the model as a tree, which is how the PROFESS paper gives sizes."""
    nodes = model.n_rules - 1 + sum(_blend_nodes(rule.blend) for rule in model.rules)
    # RULE, its certainty and THEN; IF with a signal, a set and two numbers; AND between gates.
    return nodes + sum(2 + 6 * (len(rule.gates) + len(rule.conditions)) for rule in model.rules if rule.is_gated)


def _blend_nodes(blend: Blend | str) -> int:
    if isinstance(blend, Linear):
        return 1 + 2 * (len(blend.models) + bool(blend.median)) + len(blend.offsets)
    return 1 + sum(map(_blend_nodes, blend.parts)) if isinstance(blend, Average) else 1
