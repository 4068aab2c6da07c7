"""The inference kernels. Prediction, explanation and fitness all go through these."""

import numpy as np

from rulewright.compiled import Floats, Ints, helper, inner_kernel, kernel
from rulewright.model.packed import (
    ADD,
    CATEGORIES,
    FIRST_MATCH,
    GAUSSIAN,
    MAX_VOTE,
    PackedConditions,
    PackedRules,
)

# In an ordered list, the first rule that fits at least this well decides.
MATCH_LEVEL = 0.5
# The first class within this of the highest score wins, so that the order of a sum decides nothing.
TIE_TOLERANCE = 1e-9
# Rows are taken in blocks that stay in the first-level cache.
_BLOCK = 256


@kernel
def trapezoid_fit(value: float, start: float, top_start: float, top_end: float, end: float) -> float:
    rising = value < top_start
    height = (value - start if rising else end - value) / (top_start - start if rising else end - top_end)
    return 1.0 if (value >= top_start) & (value <= top_end) else (height if height > 0 else 0.0)


@kernel
def gaussian_log_fit(value: float, centre: float, width: float) -> float:
    return -(((value - centre) / width) ** 2)


@inner_kernel
def condition_fits(conditions: PackedConditions, index: int, cells: Floats, count: int, fits: Floats) -> None:
    numbers, shape = conditions.numbers, conditions.shape[index]
    first, stop = conditions.number_start[index], conditions.number_start[index + 1]
    if shape == CATEGORIES:
        for row in range(count):
            fits[row] = numbers[first + 1 + int(cells[row])] if 0 <= cells[row] < stop - first - 1 else numbers[first]
    elif shape == GAUSSIAN:
        for row in range(count):
            fits[row] = np.exp(gaussian_log_fit(cells[row], numbers[first], numbers[first + 1]))
    else:
        for row in range(count):
            fits[row] = 0.0
        for part in range(first, stop, 4):
            start, top_start, top_end, end = numbers[part], numbers[part + 1], numbers[part + 2], numbers[part + 3]
            for row in range(count):
                fit = trapezoid_fit(cells[row], start, top_start, top_end, end)
                fits[row] = fit if fit > fits[row] else fits[row]
    gap = conditions.gap[index]
    for row in range(count):
        fits[row] = gap if np.isnan(cells[row]) else fits[row]


@helper
def _block_strengths(conditions: PackedConditions, values: Floats, rule: int, prefixes: bool, scratch: Floats) -> None:
    """Leave each row's fit in `scratch[0]`; with `prefixes`, also [1] its leading conditions above 0, [2] their fit."""
    strength, kept, kept_strength, cells, fits = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    count = len(values)
    for row in range(count):
        strength[row] = 1.0
    for row in range(count if prefixes else 0):
        kept[row] = kept_strength[row] = 0.0
    for index in range(conditions.rule_start[rule], conditions.rule_start[rule + 1]):
        column = np.uint64(conditions.column[index])
        for row in range(count):
            cells[row] = values[row, column]
        condition_fits(conditions, index, cells, count, fits)
        for row in range(count):
            lower = fits[row] if fits[row] < strength[row] else strength[row]
            strength[row] = strength[row] * fits[row] if conditions.product else lower
        for row in range(count if prefixes else 0):
            kept[row] += 1.0 if strength[row] > 0 else 0.0
            kept_strength[row] = strength[row] if strength[row] > 0 else kept_strength[row]


@kernel
def rule_fits(conditions: PackedConditions, values: Floats) -> Floats:
    """How well each row fits each rule, as (rules, rows)."""
    fits = np.empty((len(conditions.rule_start) - 1, len(values)))
    scratch = np.empty((5, _BLOCK))
    for first in range(0, len(values), _BLOCK):
        block = values[first : first + _BLOCK]
        for rule in range(len(fits)):
            _block_strengths(conditions, block, rule, False, scratch)
            for row in range(len(block)):
                fits[rule, first + row] = scratch[0, row]
    return fits


@kernel
def stretched_vote(rules: PackedRules, rule: int, kept: int, fit: float) -> float:
    """FURIA's vote for a rule cut to its first `kept` conditions, which the row fits by `fit`."""
    first, stop = rules.conditions.rule_start[rule], rules.conditions.rule_start[rule + 1]
    return rules.prefix_certainties[first + kept - 1] * (kept + 1) / (stop - first + 2) * fit if kept else 0.0


@helper
def _block_scores(rules: PackedRules, block: Floats, scratch: Floats, scores: Floats, stretched: Floats) -> None:
    """Add each rule's part to `scores` and `stretched`, both (outputs, block)."""
    count, strength, unmatched = len(block), scratch[0], scratch[5]
    stretching = len(rules.prefix_certainties) > 0
    for row in range(count):
        unmatched[row] = 1.0
    for rule in range(len(rules.weights)):
        _block_strengths(rules.conditions, block, rule, stretching, scratch)
        if rules.inference == FIRST_MATCH:
            for row in range(count):
                strength[row] = unmatched[row] if strength[row] >= MATCH_LEVEL else 0.0
                unmatched[row] -= strength[row]
        for output in range(len(scores)):
            weight, score = rules.weights[rule, output], scores[output]
            if weight == 0:
                continue
            if rules.inference == MAX_VOTE:
                for row in range(count):
                    score[row] = max(score[row], weight * strength[row])
            else:
                for row in range(count):
                    score[row] += weight * strength[row]
            if stretching:
                for row in range(count):
                    vote = stretched_vote(rules, rule, int(scratch[1, row]), scratch[2, row])
                    stretched[output, row] = max(stretched[output, row], vote)


@kernel
def class_scores(rules: PackedRules, values: Floats) -> Floats:
    """(rows, outputs): the totals of an adding model; otherwise votes, else stretched votes, else the base."""
    outputs = len(rules.base)
    result = np.empty((len(values), outputs))
    scratch, scores, stretched = np.empty((6, _BLOCK)), np.empty((outputs, _BLOCK)), np.empty((outputs, _BLOCK))
    for first in range(0, len(values), _BLOCK):
        block = values[first : first + _BLOCK]
        for output in range(outputs):
            for row in range(len(block)):
                scores[output, row] = rules.base[output] if rules.inference == ADD else 0.0
                stretched[output, row] = 0.0
        _block_scores(rules, block, scratch, scores, stretched)
        for row in range(len(block)):
            decided, reached = rules.inference == ADD, False
            for output in range(outputs):
                decided |= scores[output, row] > 0
                reached |= stretched[output, row] > 0
            for output in range(outputs):
                fallback = stretched[output, row] if reached else rules.base[output]
                result[first + row, output] = scores[output, row] if decided else fallback
    return result


@kernel
def winners(scores: Floats) -> Ints:
    result = np.zeros(len(scores), np.int32)
    for row in range(len(scores)):
        highest = scores[row, 0]
        for output in range(1, scores.shape[1]):
            highest = max(highest, scores[row, output])
        for output in range(scores.shape[1] - 1, -1, -1):
            result[row] = output if scores[row, output] >= highest - TIE_TOLERANCE else result[row]
    return result


@kernel
def probabilities(scores: Floats, inference: int) -> Floats:
    """The softmax of totals, or each class's share of the votes."""
    result = np.empty(scores.shape)
    for row in range(len(scores)):
        highest, total = scores[row, 0], 0.0
        for output in range(1, scores.shape[1]):
            highest = max(highest, scores[row, output])
        for output in range(scores.shape[1]):
            result[row, output] = np.exp(scores[row, output] - highest) if inference == ADD else scores[row, output]
            total += result[row, output]
        for output in range(scores.shape[1]):
            result[row, output] /= total
    return result
