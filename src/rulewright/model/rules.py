"""Conditions, and rules that give each class a weight."""

import msgspec

from rulewright.model.sets import FuzzySet


class Condition(msgspec.Struct, frozen=True, omit_defaults=True):
    column: str
    set: FuzzySet
    # The membership of a missing value, from 0 to 1.
    gap: float = 0.0
    # The set's name, such as "medium" or a user's "feverish". Without one it is named after its shape.
    name: str = ""


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    conditions: tuple[Condition, ...]
    # One per class, or one in all for regression: what the rule adds, its vote, or in a list its class shares.
    weights: tuple[float, ...]
    # For stretching: the certainty factor of the first condition, the first two, and so on.
    prefix_certainties: tuple[float, ...] = ()
    # On the training rows: the mean firing strength, and the share of it in the class with the largest weight.
    coverage: float | None = None
    precision: float | None = None


def sway(rule: Rule) -> float:
    """The span of its weights times sqrt(c (1 - c)) for coverage c: if it is sharp, the deviation of what it adds."""
    span = max(rule.weights) - min(rule.weights) if len(rule.weights) > 1 else abs(rule.weights[0])
    coverage = 0.5 if rule.coverage is None else min(rule.coverage, 1)
    return span * (coverage * (1 - coverage)) ** 0.5
