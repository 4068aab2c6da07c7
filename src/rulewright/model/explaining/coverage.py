"""How much of a table each rule covers, and how often it is right there."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.model.inference import rule_fits
from rulewright.model.packed import PackedRules
from rulewright.model.rule_base import RuleBase
from rulewright.model.rules import Rule

# Rows are taken in chunks whose strengths stay in the processor's cache.
_CHUNK_CELLS, _LEAST_ROWS = 1 << 17, 1024


def coverage_and_precision(
    rules: PackedRules, values: Floats, truth: NDArray[Any] | None, weights: Floats
) -> list[tuple[float, float | None]]:
    """Each rule's mean firing strength, and the share of it in the class that it favours. Missing `truth` is NaN."""
    favoured = rules.weights.argmax(axis=1)[:, None]
    firing, labelled, right = np.zeros((3, len(favoured)))
    step = max(_LEAST_ROWS, _CHUNK_CELLS // max(len(favoured), 8))
    for first in range(0, len(values), step):
        rows = slice(first, first + step)
        strengths = rule_fits(rules.conditions, values[rows])
        strengths *= weights[rows]
        firing += strengths.sum(axis=1)
        if truth is not None:
            labelled += np.einsum("rn,n->r", strengths, truth[rows] == truth[rows])
            right += np.einsum("rn,rn->r", strengths, truth[rows] == favoured)
    total = float(weights.sum())
    sums = zip(firing.tolist(), labelled.tolist(), right.tolist(), strict=True)
    return [(round(fired / total, 6), round(hits / known, 6) if known else None) for fired, known, hits in sums]


def measured_rules(model: RuleBase, values: Floats, truth: Floats | None) -> tuple[Rule, ...]:
    """`truth` holds class indices, with NaN for a missing one."""
    if not len(values) or (truth is not None and len(truth) != len(values)):
        raise InputError("Measuring rules needs at least one row, and one label for each row if labels are given.")
    if truth is not None and not (truth >= 0).any():
        raise InputError(f"No label is one of the model's classes, such as {model.schema.classes[0]!r}.")
    measures = coverage_and_precision(model.packed, values, truth, np.ones(len(values)))
    return tuple(
        replace(rule, coverage=coverage, precision=precision)
        for rule, (coverage, precision) in zip(model.rules, measures, strict=True)
    )
