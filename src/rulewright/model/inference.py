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

# In an ordered list, the first rule that fires at least this strongly decides.
MATCH_LEVEL = 0.5
# The first class within this of the highest score wins, so that the order of a sum decides nothing.
TIE_TOLERANCE = 1e-9
# Rows are taken in blocks that stay in the first-level cache.
_BLOCK = 256
# The rows of a block's scratch array.
_SCRATCH_ROWS = 6
_STRENGTH, _KEPT, _KEPT_STRENGTH, _CELLS, _MEMBERSHIPS, _UNMATCHED = range(_SCRATCH_ROWS)


@kernel
def trapezoid_fit(value: float, start: float, top_start: float, top_end: float, end: float) -> float:
    rising = value < top_start
    height = (value - start if rising else end - value) / (top_start - start if rising else end - top_end)
    return 1.0 if (value >= top_start) & (value <= top_end) else (height if height > 0 else 0.0)


@kernel
def gaussian_log_membership(value: float, centre: float, width: float) -> float:
    return -(((value - centre) / width) ** 2)


@inner_kernel
def condition_fits(conditions: PackedConditions, index: int, cells: Floats, count: int, memberships: Floats) -> None:
    numbers, shape = conditions.numbers, conditions.shape[index]
    first, stop = conditions.number_start[index], conditions.number_start[index + 1]
    if shape == CATEGORIES:
        for row in range(count):
            seen = 0 <= cells[row] < stop - first - 1
            memberships[row] = numbers[first + 1 + int(cells[row])] if seen else numbers[first]
    elif shape == GAUSSIAN:
        for row in range(count):
            memberships[row] = np.exp(gaussian_log_membership(cells[row], numbers[first], numbers[first + 1]))
    else:
        for row in range(count):
            memberships[row] = 0.0
        for part in range(first, stop, 4):
            start, top_start, top_end, end = numbers[part], numbers[part + 1], numbers[part + 2], numbers[part + 3]
            for row in range(count):
                height = trapezoid_fit(cells[row], start, top_start, top_end, end)
                memberships[row] = height if height > memberships[row] else memberships[row]
    if_missing = conditions.gap[index]
    for row in range(count):
        memberships[row] = if_missing if np.isnan(cells[row]) else memberships[row]


@helper
def _block_strengths(conditions: PackedConditions, values: Floats, rule: int, prefixes: bool, scratch: Floats) -> None:
    """Leave each row's firing strength in `scratch`; with `prefixes`, also its leading run above 0, and that run's."""
    strength, kept, kept_strength = scratch[_STRENGTH], scratch[_KEPT], scratch[_KEPT_STRENGTH]
    cells, memberships, count = scratch[_CELLS], scratch[_MEMBERSHIPS], len(values)
    for row in range(count):
        strength[row] = 1.0
    for row in range(count if prefixes else 0):
        kept[row] = kept_strength[row] = 0.0
    for index in range(conditions.rule_start[rule], conditions.rule_start[rule + 1]):
        column = np.uint64(conditions.column[index])
        for row in range(count):
            cells[row] = values[row, column]
        condition_fits(conditions, index, cells, count, memberships)
        for row in range(count):
            lower = memberships[row] if memberships[row] < strength[row] else strength[row]
            strength[row] = strength[row] * memberships[row] if conditions.product else lower
        for row in range(count if prefixes else 0):
            kept[row] += 1.0 if strength[row] > 0 else 0.0
            kept_strength[row] = strength[row] if strength[row] > 0 else kept_strength[row]


@kernel
def rule_fits(conditions: PackedConditions, values: Floats) -> Floats:
    """Each rule's firing strength on each row, as (rules, rows)."""
    strengths = np.empty((len(conditions.rule_start) - 1, len(values)))
    scratch = np.empty((_SCRATCH_ROWS, _BLOCK))
    for first in range(0, len(values), _BLOCK):
        block = values[first : first + _BLOCK]
        for rule in range(len(strengths)):
            _block_strengths(conditions, block, rule, False, scratch)
            for row in range(len(block)):
                strengths[rule, first + row] = scratch[_STRENGTH, row]
    return strengths


@helper
def stretched_vote(rules: PackedRules, rule: int, kept: int, strength: float) -> float:
    """FURIA's vote for a rule cut to its first `kept` conditions, which fire with `strength`. Exports call it too."""
    first, stop = rules.conditions.rule_start[rule], rules.conditions.rule_start[rule + 1]
    return rules.prefix_certainties[first + kept - 1] * (kept + 1) / (stop - first + 2) * strength if kept else 0.0


@kernel
def stretched_votes(rules: PackedRules, values: Floats) -> Floats:
    """(rules, rows): each rule's vote once cut before its first condition that fails."""
    votes = np.empty((len(rules.weights), len(values)))
    scratch = np.empty((_SCRATCH_ROWS, _BLOCK))
    for first in range(0, len(values), _BLOCK):
        block = values[first : first + _BLOCK]
        for rule in range(len(votes)):
            _block_strengths(rules.conditions, block, rule, True, scratch)
            for row in range(len(block)):
                vote = stretched_vote(rules, rule, int(scratch[_KEPT, row]), scratch[_KEPT_STRENGTH, row])
                votes[rule, first + row] = vote
    return votes


@helper
def _block_scores(rules: PackedRules, block: Floats, scratch: Floats, scores: Floats, stretched: Floats) -> None:
    """Add each rule's part to `scores` and `stretched`, both (outputs, block)."""
    count, strength, unmatched = len(block), scratch[_STRENGTH], scratch[_UNMATCHED]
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
                    vote = stretched_vote(rules, rule, int(scratch[_KEPT, row]), scratch[_KEPT_STRENGTH, row])
                    stretched[output, row] = max(stretched[output, row], vote)


@kernel
def class_scores(rules: PackedRules, values: Floats) -> Floats:
    """(rows, outputs): the totals of an adding model; otherwise votes, else stretched votes, else the base."""
    outputs = len(rules.base)
    result = np.empty((len(values), outputs))
    scratch = np.empty((_SCRATCH_ROWS, _BLOCK))
    scores, stretched = np.empty((outputs, _BLOCK)), np.empty((outputs, _BLOCK))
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
