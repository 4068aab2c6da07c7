"""Rules as their readers expect them: intervals as one condition, words that are true, and like beside like."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from msgspec.structs import replace

from rulewright.data.dataset import Dataset
from rulewright.learning.additive.readable import Premise
from rulewright.model.packed import corners
from rulewright.model.rules import Condition, Rule, sway
from rulewright.model.sets import Falling, Rising, Trapezoid

_ROWS_FOR_WORDS = 100_000


def is_flag(column: Any) -> bool:
    """Whether a prepared column has two whole values, one apart. A monotone one needs a direction in its rules."""
    span = column["spread"] * (column["highest"] - column["lowest"])
    return bool(column["whole"] and round(span) == 1 and not column["monotone"])


def plain_premise(premise: Premise, flags: Collection[str]) -> Premise:
    """An interval's two edges become one condition, and an edge on one of the `flags` names its value."""
    conditions = []
    for name, group in groupby(premise, lambda condition: condition.column):
        match edges := list(group):
            case [Condition(_, Rising(start, top), gap, ""), Condition(_, Falling(fall, end), other_gap, "")] if (
                top <= fall
            ):
                edges = [Condition(name, Trapezoid(start, top, fall, end), gap * other_gap)]
            case [Condition(_, Rising(start, end) | Falling(start, end), gap, "")] if name in flags and start == end:
                edges = [Condition(name, Trapezoid(start, start, end, end), gap)]
        conditions += edges
    return tuple(conditions)


def with_true_words(premises: Sequence[Premise], dataset: Dataset) -> list[Premise]:
    """A ramp that fits most rows is called `above` or `below`, so that no value is both `high` and `low`."""
    stride = 1 + len(dataset) // _ROWS_FOR_WORDS
    values, weights = dataset.values[::stride], dataset.weights[::stride]

    def worded(condition: Condition) -> Condition:
        ramp = condition.set
        if condition.name or not isinstance(ramp, Rising | Falling) or ramp.start == ramp.end:
            return condition
        beyond = values[:, dataset.schema.positions[condition.column]] - (ramp.start + ramp.end) / 2
        beyond = beyond if isinstance(ramp, Rising) else -beyond
        most = weights @ (beyond > 0) > weights @ (beyond < 0)  # A value that half fits counts for neither.
        return replace(condition, name="above" if isinstance(ramp, Rising) else "below") if most else condition

    return [tuple(map(worded, premise)) for premise in premises]


def by_column(rules: Sequence[Rule]) -> list[Rule]:
    """Each rule opens with its column that matters most, and those that open alike stand together, shortest first."""
    matters: Counter[str] = Counter()
    for rule in rules:
        for condition in rule.conditions:
            matters[condition.column] += sway(rule) / len(rule.conditions)  # type: ignore[assignment]
    rank = {name: place for place, (name, _) in enumerate(matters.most_common())}

    def order(rule: Rule) -> tuple[int, int, float]:
        first = rule.conditions[0]
        edges = corners(first.set) if isinstance(first.set, Rising | Falling | Trapezoid) else ()
        return rank[first.column], len(rule.conditions) > 1, next(filter(np.isfinite, edges), np.inf)

    opened = (
        replace(rule, conditions=tuple(sorted(rule.conditions, key=lambda each: rank[each.column]))) for rule in rules
    )
    return sorted(opened, key=order)
