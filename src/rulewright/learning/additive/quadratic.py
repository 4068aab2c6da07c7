"""A quadratic model of the loss in the rules' weights, which estimates a change's gain beside the present rules.

Adding a rule is a bordered Newton step, and dropping one is Optimal Brain Surgeon. Each output has a model of its own.
"""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, inlined, summing_helper
from rulewright.learning.additive.binning import Records, Table
from rulewright.learning.additive.row_sums import RowSums, sum_rows
from rulewright.learning.additive.rules import (
    GIVEN,
    INTERCEPT,
    RAMP,
    Candidates,
    Penalties,
    columns_tested,
    length,
    size_penalty,
    weight_sign,
    width_penalty,
)
from rulewright.learning.objectives import Derivatives
from rulewright.learning.vectors import TINY, inner

# The gain of a shortening that is unsound. It is finite, since pruning to a budget must be able to take it.
_LAST_RESORT = -1e30
# A true effect looks like noise until it has its rule, so only so much excess counts against a change.
_MOST_NOISE = 15.0


class QuadraticModels(NamedTuple):
    """H is the hessian of the loss by the weights of one output. All but the first are (outputs, rules)."""

    inverse: Floats  # (outputs, rules, rules): (H + ridge)⁻¹
    gradient: Floats
    newton: Floats  # inverse × gradient
    intercept_row: Floats  # Of H: Σ h·m.
    diagonal: Floats  # Of H: Σ h·m².
    # For the candidate at hand: the row that it would add to H, and inverse × that.
    border: Floats
    projection: Floats


@inlined
def estimate_gains(
    candidates: Candidates,
    table: Table,
    rules: Records,
    weights: Floats,
    derivatives: Derivatives,
    penalties: Penalties,
    hessian_factor: float,
    shared_rules: bool,
) -> Floats:
    """Set each change's gain, cost and growth.

    Gives the weights that would follow each: (candidates, outputs, rules + 1), the new rule's last.
    """
    count, outputs = weights.shape
    sums, block = sum_rows(candidates, table, rules, derivatives, penalties.noise > 0), np.empty((6, outputs, count))
    inverse = np.empty((outputs, count, count))
    models = QuadraticModels(inverse, block[0], block[1], block[2], block[3], block[4], block[5])
    after = np.empty((len(candidates.rules), outputs, count + 1))
    for output in range(outputs):
        _build_model(models, output, sums, weights, hessian_factor, penalties.ridge)
    for index in range(len(candidates.rules)):
        new, change = candidates.rules[index], candidates.changes[index]
        old, place = rules[change.replaced], count + index
        operators, fee = _own_operators(new, rules, change.replaced, table.columns)
        old_operators, old_fee = _own_operators(old, rules, change.replaced, table.columns)
        operators -= old_operators
        change.cost = size_penalty(new, penalties) - size_penalty(old, penalties)
        change.cost += (penalties.condition + penalties.operator) * operators
        change.cost += penalties.fee * (fee - old_fee) * sums.covered[INTERCEPT]
        change.growth = columns_tested(new) - columns_tested(old) + operators
        gain = penalties.width * (_width_penalties(old) - _width_penalties(new)) - change.cost
        if penalties.noise > 0 and length(new) >= length(old):
            # The ratio is 1 if the loss is a true likelihood. Where errors are larger, so are the gains of chance.
            excess = sums.moved_variance[place] / (sums.moved_hessian[place] + TINY) - 1
            surcharge = penalties.noise * min(max(excess, 0.0), _MOST_NOISE) * max(change.growth, 0.5)
            gain, change.cost = gain - surcharge, change.cost + surcharge
        covered = sums.covered[place]
        if length(new) > 0 and min(covered, sums.covered[INTERCEPT] - covered) + 1e-3 < penalties.least_rows:
            gain = np.nan
        for output in range(outputs):
            served = length(new) > 0 and (shared_rules or output == change.output)
            factor = hessian_factor if served else 0.0
            gradient, hessian = sums.gradient[output, place] if served else 0.0, factor * sums.square[output, place]
            for rule in range(count):
                models.border[output, rule] = factor * sums.product[output, place, rule] * (weights[rule, output] != 0)
            result = after[index, output]
            gain += _swap(models, output, weights, gradient, hessian + penalties.ridge, change.replaced, result)
            judged = served and output == change.output and length(new) >= length(old)
            if judged and _repeats(models, output, hessian, change.replaced, penalties.most_alike):
                gain = -np.inf
            if served and result[count] == 0:
                result[count] = TINY
        if after[index, 0, count] * weight_sign(new) < 0 or np.isnan(gain):
            gain = -np.inf if change.growth >= 0 else _LAST_RESORT
        change.gain = gain
    return after


@summing_helper
def _own_operators(rule: Records, rules: Records, replaced: int, columns: Records) -> tuple[int, float]:
    """Those of the derived columns that `rule` tests, and that none of `rules` but `replaced` does; and their fees."""
    total, fees = 0, 0.0
    for position in range(length(rule)):
        source = columns[rule[position].column].source
        own = columns[source].operators > 0
        for earlier in range(position):
            own &= rule[earlier].column != rule[position].column
        for other in range(len(rules) if own else 0):
            for place in range(length(rules[other]) if other != replaced else 0):
                own &= rules[other, place].kind == GIVEN or columns[rules[other, place].column].source != source
        if own:
            total, fees = total + columns[source].operators, fees + columns[source].fee
    return total, fees


@summing_helper
def _build_model(
    models: QuadraticModels, output: int, sums: RowSums, weights: Floats, hessian_factor: float, ridge: float
) -> None:
    matrix, gradient = models.inverse[output], models.gradient[output]
    for rule in range(len(weights)):
        weight, penalty = weights[rule, output], 0.0 if rule == INTERCEPT else ridge
        for other in range(rule + 1):
            entry = sums.product[output, rule, other] if weight != 0 and weights[other, output] != 0 else 0.0
            matrix[rule, other] = matrix[other, rule] = hessian_factor * entry
        models.intercept_row[output, rule], models.diagonal[output, rule] = matrix[rule, INTERCEPT], matrix[rule, rule]
        matrix[rule, rule] += penalty + 1e-3
        gradient[rule] = sums.gradient[output, rule] + penalty * weight if weight != 0 else 0.0
    _invert(matrix)
    for rule in range(len(weights)):
        models.newton[output, rule] = inner(matrix[rule], gradient)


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
def _swap(
    models: QuadraticModels, output: int, weights: Floats, gradient: float, hessian: float, replaced: int, after: Floats
) -> float:
    """One output's fall in loss when the candidate is added and rule `replaced` goes.

    `gradient` and `hessian` are by the candidate's own weight. `after`, (rules + 1,), receives the weights that follow.
    """
    inverse, border, projection = models.inverse[output], models.border[output], models.projection[output]
    count = len(border)
    for rule in range(count):
        projection[rule] = inner(inverse[rule], border)
    unexplained = max(hessian - inner(border, projection), 1e-3)  # The Schur complement.
    weight = (inner(border, models.newton[output]) - gradient) / unexplained
    gain = weight * weight * unexplained / 2
    for rule in range(count):
        after[rule] = weights[rule, output] - projection[rule] * weight
    after[count] = weight
    if replaced != INTERCEPT:
        leaving, share = after[replaced], projection[replaced] / unexplained
        multiplier = leaving / (inverse[replaced, replaced] + projection[replaced] * share)
        for rule in range(count):
            after[rule] -= multiplier * (inverse[replaced, rule] + projection[rule] * share)
        after[count] += multiplier * share
        gain -= multiplier * leaving / 2
    return gain


@summing_helper
def _repeats(models: QuadraticModels, output: int, hessian: float, replaced: int, most_alike: float) -> bool:
    """Whether the candidate all but equals another rule, or its opposite. A ridge rewards that; a reader does not."""
    border, sums, squares = models.border[output], models.intercept_row[output], models.diagonal[output]
    total = squares[INTERCEPT] + TINY
    mean = border[INTERCEPT] / total
    for rule in range(1, len(border)):
        covariance = border[rule] - mean * sums[rule]
        variances = (hessian - mean * border[INTERCEPT]) * (squares[rule] - sums[rule] * sums[rule] / total)
        if rule != replaced and variances > 0 and covariance * covariance > most_alike * variances:
            return True
    return False


@summing_helper
def _width_penalties(rule: Records) -> float:
    total = 0.0
    for position in range(length(rule)):
        if rule[position].kind == RAMP:
            total += width_penalty(rule[position].log_width - rule[position].log_usual_width)[0]
    return total
