"""A quadratic picture of the loss around a draft, which says what a change is worth beside the rules already there."""

import numpy as np

from rulewright.compiled import Floats, allocating_helper, summing_helper
from rulewright.learning.additive.candidates import OUTPUT, REPLACED, Changes
from rulewright.learning.additive.columns import Records
from rulewright.learning.additive.drafts import (
    RAMP,
    Prices,
    columns_tested,
    length,
    rule_price,
    weight_sign,
    width_penalty,
    write_fits,
)
from rulewright.learning.additive.lanes import dot
from rulewright.learning.additive.vectors import TINY, Singles, inner, multiply

# Columns of the verdicts: the foreseen gain after prices, the change in price, and the change in conditions.
GAIN, COST, GROWTH = range(3)
# Two rules whose fits have a squared correlation above this say the same.
_SAME = 0.95


@summing_helper
def _invert(matrix: Floats) -> None:
    """Gauss-Jordan in place; the ridge makes pivoting needless."""
    for pivot in range(len(matrix)):
        line = matrix[pivot]
        scale, line[pivot] = 1 / max(line[pivot], TINY), 1.0
        for column in range(len(line)):
            line[column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                other = matrix[row]
                factor, other[pivot] = other[pivot], 0.0
                for column in range(len(line)):
                    other[column] -= factor * line[column]


@summing_helper
def _survey(
    fits: Singles, slope: Singles, curvature: Singles, stiffness: float, ridge: float, scratch: Singles, picture: Floats
) -> None:
    """Draw one output's `picture`, whose last row holds its weights.

    Its other rows: the inverse Hessian, Newton's step, two of scratch, and the Hessian's first row and diagonal.
    """
    count = len(fits)
    inverse, newton, gradient, weights = picture[:count], picture[count], picture[count + 1], picture[-1]
    for rule in range(count):
        served, penalty = weights[rule] != 0, ridge if rule else 0.0
        multiply(scratch, curvature, fits[rule])
        for other in range(rule + 1):
            overlap = stiffness * dot(scratch, fits[other]) if served and weights[other] != 0 else 0.0
            inverse[rule, other] = inverse[other, rule] = overlap
        picture[count + 3, rule], picture[count + 4, rule] = inverse[rule, 0], inverse[rule, rule]
        inverse[rule, rule] += penalty + 1e-3
        gradient[rule] = dot(slope, fits[rule]) + penalty * weights[rule] if served else 0.0
    _invert(inverse)
    for rule in range(count):
        newton[rule] = inner(inverse[rule], gradient)


@summing_helper
def _foresee(picture: Floats, pressure: float, square: float, replaced: int, after: Floats) -> float:
    """One output's fall in loss when a rule is added and `replaced` (unless 0) goes.

    The new rule's overlaps with the others are in `picture`, after Newton's step. `pressure` and `square` are its
    own gradient and curvature. `after` receives the weights that would follow, the new rule's last.
    """
    count = picture.shape[1]
    newton, overlap, explained, weights = picture[count], picture[count + 1], picture[count + 2], picture[-1]
    for rule in range(count):
        explained[rule] = inner(picture[rule], overlap)
    unexplained = max(square - inner(overlap, explained), 1e-3)
    weight = (inner(overlap, newton) - pressure) / unexplained
    gain = weight * weight * unexplained / 2
    for rule in range(count):
        after[rule] = weights[rule] - explained[rule] * weight
    after[count] = weight
    if replaced:
        leaving, share = after[replaced], explained[replaced] / unexplained
        push = leaving / (picture[replaced, replaced] + explained[replaced] * share)
        for rule in range(count):
            after[rule] -= push * (picture[replaced, rule] + explained[rule] * share)
        after[count] += push * share
        gain -= push * leaving / 2
    return gain


@summing_helper
def _pull_on(rule: Records) -> float:
    total = 0.0
    for slot in range(length(rule)):
        if rule[slot].kind == RAMP:
            total += width_penalty(rule[slot].log_width - rule[slot].log_usual_width)[0]
    return total


@summing_helper
def _repeats(picture: Floats, square: float, replaced: int) -> bool:
    """Whether the new rule all but equals another, or its opposite. A ridge rewards that, and a reader does not."""
    count = picture.shape[1]
    overlap, means, squares = picture[count + 1], picture[count + 3], picture[count + 4]
    share = overlap[0] / (squares[0] + TINY)
    for rule in range(1, count):
        joint = overlap[rule] - share * means[rule]
        spreads = (square - share * overlap[0]) * (squares[rule] - means[rule] * means[rule] / (squares[0] + TINY))
        if rule != replaced and spreads > 0 and joint * joint > _SAME * spreads:
            return True
    return False


@allocating_helper
def foresee(
    changes: Changes,
    scaled: Singles,
    bins: np.ndarray,
    rules: Records,
    weights: Floats,
    slopes: Singles,
    prices: Prices,
    promise: Floats,
) -> tuple[Floats, Floats]:
    """A verdict on each change, and the weights that would follow it: (changes, outputs, rules + 1).

    `promise` is raised to the best gain of a new rule for each output.
    """
    count, outputs, rows = len(rules), weights.shape[1], np.empty((len(rules) + 2, slopes.shape[2]), np.float32)
    fits, fit, scratch = rows[:count], rows[count], rows[count + 1]
    pictures, after = np.empty((outputs, count + 6, count)), np.empty((len(changes.rules), outputs, count + 1))
    verdicts = np.empty((len(changes.rules), 3))
    for rule in range(count):
        write_fits(rules[rule], scaled, bins, fits[rule], scratch)
    for output in range(outputs):
        for rule in range(count):
            pictures[output, -1, rule] = weights[rule, output]
        _survey(fits, slopes[0, output], slopes[1, output], prices.stiffness, prices.ridge, scratch, pictures[output])
    for change in range(len(verdicts)):
        new, replaced, sought = changes.rules[change], changes.notes[change, REPLACED], changes.notes[change, OUTPUT]
        cost = rule_price(new, prices) - rule_price(rules[replaced], prices)
        gain = prices.pull * (_pull_on(rules[replaced]) - _pull_on(new)) - cost
        write_fits(new, scaled, bins, fit, scratch)
        for output in range(outputs):
            served, picture = length(new) > 0 and (prices.shared or output == sought), pictures[output]
            multiply(scratch, slopes[1, output], fit)
            for rule in range(count):
                both = served and weights[rule, output] != 0
                picture[count + 1, rule] = prices.stiffness * dot(scratch, fits[rule]) if both else 0.0
            pressure, square = (dot(slopes[0, output], fit), dot(scratch, fit)) if served else (0.0, 0.0)
            gain += _foresee(
                picture, pressure, prices.stiffness * square + prices.ridge, replaced, after[change, output]
            )
            if served and output == sought and length(new) >= length(rules[replaced]):
                gain = -np.inf if _repeats(picture, prices.stiffness * square, replaced) else gain
            if served and after[change, output, count] == 0:
                after[change, output, count] = TINY
        growth = columns_tested(new) - columns_tested(rules[replaced])
        if after[change, 0, count] * weight_sign(new) < 0 or np.isnan(gain):
            gain = -np.inf if growth >= 0 else -1e30
        verdicts[change, GAIN], verdicts[change, COST], verdicts[change, GROWTH] = gain, cost, growth
        promise[sought] = promise[sought] if replaced else max(promise[sought], gain)
    return verdicts, after
