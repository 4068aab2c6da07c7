"""A rule model's rules as a frame, and its columns by importance."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from msgspec.structs import replace

from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.model.coverage import coverage_and_precision
from rulewright.model.rules import Rule, sway
from rulewright.model.text.conditions import premise_text
from rulewright.model.text.printing import outcome_text

if TYPE_CHECKING:
    from rulewright.model.rule_model import RuleModel


def measured_rules(model: "RuleModel", values: Floats, truth: Floats | None) -> tuple[Rule, ...]:
    """`truth` holds class indices, with NaN for a gap."""
    if not len(values) or (truth is not None and len(truth) != len(values)):
        raise InputError("Measuring rules needs at least one row, and one label for each row if labels are given.")
    if truth is not None and not (truth >= 0).any():
        raise InputError(f"No label is one of the model's classes, such as {model.schema.classes[0]!r}.")
    measures = coverage_and_precision(model.packed, values, truth, np.ones(len(values)))
    return tuple(
        replace(rule, coverage=coverage, precision=precision)
        for rule, (coverage, precision) in zip(model.rules, measures, strict=True)
    )


def rules_frame(model: "RuleModel") -> pd.DataFrame:
    columns, weights, classes = model.schema.by_name(), model.packed.weights, model.schema.classes
    frame = pd.DataFrame(
        {
            "conditions": [premise_text(rule.conditions, columns) for rule in model.rules],
            "outcome": [outcome_text(model, rule.weights) for rule in model.rules],
            "class": np.array(classes or [model.schema.target])[weights.argmax(axis=1)],
            "weight": weights.max(axis=1),
            "coverage": np.array([rule.coverage for rule in model.rules], float),
            "precision": np.array([rule.precision for rule in model.rules], float),
        },
        index=pd.RangeIndex(1, model.n_rules + 1, name="rule"),
    )
    return frame if classes else frame.drop(columns=["class", "precision"])


def column_importances(model: "RuleModel") -> "pd.Series[float]":
    """Each rule's sway is shared equally among its columns."""
    totals = dict.fromkeys(model.schema.by_name(), 0.0)
    for rule in model.rules:
        tested = {condition.column for condition in rule.conditions}
        for name in tested:
            totals[name] += sway(rule) / len(tested)
    importances = pd.Series(totals, dtype=float, name="importance")
    return importances / (importances.sum() or 1)
