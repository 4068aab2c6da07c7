"""A quadratic model of the loss in the rules' weights, which estimates a change's gain beside the present rules.

Adding a rule is a bordered Newton step, and dropping one is Optimal Brain Surgeon. Each output has a model of its own.
"""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, allocating_helper, summing_helper
from rulewright.learning.additive.binning import Records, Table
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
    write_membership,
)
from rulewright.learning.objectives import Derivatives
from rulewright.learning.vectors import ONE, TINY, ZERO, Singles, dot, inner, multiply

# The gain of a shortening that is unsound. It is finite, since pruning to a budget must be able to take it.
_LAST_RESORT = -1e30
# A true effect looks like noise until it has its rule, so only so much excess counts against a change.
_MOST_NOISE = 15.0
_MANY_OUTPUTS, _MANY_ROWS = 12, 2048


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


@allocating_helper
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
    rows, block = np.empty((count + 3, len(table.bins)), np.float32), np.empty((6, outputs, count))
    memberships, membership, workspace = rows[:count], rows[count], rows[count + 1 :]
    weighted, lanes = workspace[0], workspace[1]
    inverse = np.empty((outputs, count, count))
    models = QuadraticModels(inverse, block[0], block[1], block[2], block[3], block[4], block[5])
    after = np.empty((len(candidates.rules), outputs, count + 1))
    for rule in range(count):
        write_membership(rules[rule], table.scaled, table.bins, memberships[rule], weighted)
    all_rows = dot(memberships[INTERCEPT], table.counts, lanes)
    # With many outputs it pays to visit only the rules that each row fits, and all outputs at once.
    by_rows = outputs >= _MANY_OUTPUTS and len(membership) >= _MANY_ROWS
    fitting = np.empty((len(membership) if by_rows else 0, outputs + 2 * count + 1), np.float32)
    products = np.empty((count + 1 if by_rows else 0, count, outputs))
    _list_fitting_rules(memberships, derivatives.hessian, fitting)
    for rule in range(count if by_rows else 0):
        _sum_products(memberships[rule], fitting, products[rule])
    for output in range(outputs):
        _build_model(
            models, output, memberships, products, weights, derivatives, hessian_factor, penalties.ridge, workspace
        )
    for index in range(len(candidates.rules)):
        new, change = candidates.rules[index], candidates.changes[index]
        old = rules[change.replaced]
        operators = _own_operators(new, rules, change.replaced, table.columns)
        operators -= _own_operators(old, rules, change.replaced, table.columns)
        change.cost = size_penalty(new, penalties) - size_penalty(old, penalties)
        change.cost += (penalties.condition + penalties.operator) * operators
        change.growth = columns_tested(new) - columns_tested(old) + operators
        gain = penalties.width * (_width_penalties(old) - _width_penalties(new)) - change.cost
        write_membership(new, table.scaled, table.bins, membership, weighted)
        if penalties.noise > 0 and length(new) >= length(old):
            excess = (
                _noise_ratio(
                    membership, memberships[change.replaced], change.replaced != INTERCEPT, table.counts, derivatives
                )
                - 1
            )
            surcharge = penalties.noise * min(max(excess, 0.0), _MOST_NOISE) * max(change.growth, 0.5)
            gain, change.cost = gain - surcharge, change.cost + surcharge
        if penalties.least_rows > 0 and length(new) > 0:
            covered = dot(membership, table.counts, lanes)
            if min(covered, all_rows - covered) < penalties.least_rows:
                gain = np.nan
        if by_rows and length(new) > 0:
            _sum_products(membership, fitting, products[count])
        for output in range(outputs):
            served = length(new) > 0 and (shared_rules or output == change.output)
            gradient = hessian = 0.0
            if served:
                multiply(weighted, derivatives.hessian[output], membership)
                gradient = dot(derivatives.gradient[output], membership, lanes)
                hessian = hessian_factor * dot(weighted, membership, lanes)
            for rule in range(count):
                entry = 0.0
                if served and weights[rule, output] != 0:
                    entry = products[count, rule, output] if by_rows else dot(weighted, memberships[rule], lanes)
                models.border[output, rule] = hessian_factor * entry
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
def _list_fitting_rules(memberships: Singles, hessian: Singles, fitting: Singles) -> None:
    """Each row of `fitting` gets its hessians, then a number and a membership for each rule that it fits, then -1."""
    for row in range(len(fitting)):
        line, place = fitting[row], len(hessian)
        for output in range(len(hessian)):
            line[output] = hessian[output, row]
        for rule in range(len(memberships)):
            line[place], line[place + 1] = rule, memberships[rule, row]
            place += 2 * (memberships[rule, row] > 0)
        line[place] = -1


@summing_helper
def _sum_products(membership: Singles, fitting: Singles, sums: Floats) -> None:
    """Write Σ h·m·m' for each rule's m' and each output's h: (rules, outputs)."""
    outputs = sums.shape[1]
    for rule in range(len(sums)):
        for output in range(outputs):
            sums[rule, output] = 0.0
    for row in range(len(fitting)):
        line, place = fitting[row], outputs
        while membership[row] > 0 and line[place] >= 0:
            totals, both = sums[int(line[place])], membership[row] * line[place + 1]
            for output in range(outputs):
                totals[output] += both * line[output]
            place += 2


@summing_helper
def _noise_ratio(new: Singles, old: Singles, replacing: bool, counts: Singles, derivatives: Derivatives) -> float:
    """The variance of the first output's gradient over its hessian, among the rows whose membership changes.

    It is 1 if the loss is a true likelihood. Where errors are larger than that, so are the gains that chance gives.
    """
    gradient, hessian, share = derivatives.gradient[0], derivatives.hessian[0], ONE if replacing else ZERO
    variance = curvature = 0.0
    for row in range(len(new)):
        moved = (new[row] - share * old[row]) * (new[row] - share * old[row])
        variance += np.float64(moved * gradient[row] * gradient[row] / (counts[row] + np.float32(1e-6)))
        curvature += np.float64(moved * hessian[row])
    return variance / (curvature + TINY)


@summing_helper
def _own_operators(rule: Records, rules: Records, replaced: int, columns: Records) -> int:
    """Those of the derived columns that `rule` tests, and that none of `rules` but `replaced` does."""
    total = 0
    for position in range(length(rule)):
        source = columns[rule[position].column].source
        own = columns[source].operators > 0
        for earlier in range(position):
            own &= rule[earlier].column != rule[position].column
        for other in range(len(rules) if own else 0):
            for place in range(length(rules[other]) if other != replaced else 0):
                own &= rules[other, place].kind == GIVEN or columns[rules[other, place].column].source != source
        total += columns[source].operators if own else 0
    return total


@summing_helper
def _build_model(
    models: QuadraticModels,
    output: int,
    memberships: Singles,
    products: Floats,
    weights: Floats,
    derivatives: Derivatives,
    hessian_factor: float,
    ridge: float,
    workspace: Singles,
) -> None:
    """`memberships` is (rules, padded rows), and `workspace` (2, padded rows). `products` is H, or else empty."""
    matrix, gradient = models.inverse[output], models.gradient[output]
    weighted, lanes = workspace[0], workspace[1]
    for rule in range(len(memberships)):
        weight, penalty = weights[rule, output], 0.0 if rule == INTERCEPT else ridge
        multiply(weighted, derivatives.hessian[output], memberships[rule])
        for other in range(rule + 1):
            entry = 0.0
            if weight != 0 and weights[other, output] != 0:
                entry = products[rule, other, output] if len(products) else dot(weighted, memberships[other], lanes)
            matrix[rule, other] = matrix[other, rule] = hessian_factor * entry
        models.intercept_row[output, rule], models.diagonal[output, rule] = matrix[rule, INTERCEPT], matrix[rule, rule]
        matrix[rule, rule] += penalty + 1e-3
        gradient[rule] = 0.0
        if weight != 0:
            gradient[rule] = dot(derivatives.gradient[output], memberships[rule], lanes) + penalty * weight
    _invert(matrix)
    for rule in range(len(memberships)):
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
