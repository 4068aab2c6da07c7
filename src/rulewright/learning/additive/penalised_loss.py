"""The penalised loss of a set of rules, and its gradient by their weights, ramp centres and log widths.

A vector of parameters holds the weights, rule by rule, and then a centre and a log width for each condition in use.
`inputs` is always (conditions, padded rows), as `ramp_inputs` gives it.
"""

import numpy as np

from rulewright.compiled import Floats, as_int, summing_helper
from rulewright.learning.additive.binning import Records
from rulewright.learning.additive.rules import (
    INTERCEPT,
    RAMP,
    Penalties,
    apply_ramp,
    length,
    ramp_ends,
    width_penalty,
)
from rulewright.learning.objectives import Derivatives, Targets, block_loss, profile_dispersion
from rulewright.learning.vectors import (
    ONE,
    TINY,
    ZERO,
    Singles,
    absolute_sum,
    combine,
    dot,
    fill,
)

# What the sizes of a block's gradients by a membership add up to at most, when they are taken as whole numbers.
_WHOLE_TOTAL = 2e9


@summing_helper
def penalised_loss(
    targets: Targets,
    penalties: Penalties,
    rules: Records,
    weights: Floats,
    inputs: Singles,
    tune_ramps: bool,
    gradient: Floats,
    derivatives: Derivatives,
    workspace: Singles,
) -> float:
    """The objective's loss, with the penalties on weights and widths. Writes `gradient` and `derivatives`.

    `gradient` is (parameters,). `workspace` is (rules + 2, the rows in a block).
    """
    rows, block, total = len(targets.weights), workspace.shape[1], 0.0
    memberships, spare = workspace[: len(rules)], workspace[len(rules) :]
    for parameter in range(len(gradient)):
        gradient[parameter] = 0.0
    for first in range(0, rows, block):
        stop = min(first + block, rows)
        _forward(rules, weights, inputs, first, stop, memberships, derivatives.gradient)
        total += block_loss(targets, first, stop, derivatives, spare)
        _backward(rules, weights, inputs, first, stop, memberships, derivatives.gradient, tune_ramps, spare, gradient)
    total, dispersion = profile_dispersion(targets, total)
    if dispersion != 1:
        for parameter in range(len(gradient)):
            gradient[parameter] /= dispersion
        precision = np.float32(1 / dispersion)
        for output in range(targets.outputs):
            for row in range(rows):
                derivatives.gradient[output, row] *= precision
                derivatives.hessian[output, row] *= precision
    return total + _add_penalties(penalties, rules, weights, gradient)


@summing_helper
def _forward(
    rules: Records, weights: Floats, inputs: Singles, first: int, stop: int, memberships: Singles, scores: Singles
) -> None:
    """Write a block's `memberships`, (rules, the rows in a block), and its part of `scores`, (outputs, padded rows)."""
    index = 0
    for rule in range(len(rules)):
        membership = memberships[rule][: stop - first]
        fill(membership, 1.0)
        for position in range(length(rules[rule])):
            start, end = ramp_ends(rules[rule, position])
            apply_ramp(membership, inputs[index][first:stop], start, end)
            index += 1
    for output in range(len(scores)):
        combine(scores[output][first:stop], memberships, as_int(0), weights[:, output], 1.0)


@summing_helper
def _backward(
    rules: Records,
    weights: Floats,
    inputs: Singles,
    first: int,
    stop: int,
    memberships: Singles,
    by_score: Singles,
    tune_ramps: bool,
    workspace: Singles,
    gradient: Floats,
) -> None:
    """Add a block's part to `gradient`, by the chain rule from the gradient `by_score`, (outputs, padded rows).

    `workspace` is (2, the rows in a block).
    """
    outputs, index, by_membership, size = len(by_score), 0, workspace[0][: stop - first], TINY
    for output in range(outputs if tune_ramps else 0):
        size += absolute_sum(by_score[output][first:stop])
    for rule in range(len(rules)):
        membership, unit = memberships[rule][: stop - first], TINY
        moving = tune_ramps and rule != INTERCEPT
        if moving:
            for output in range(outputs):
                unit = max(unit, abs(weights[rule, output]) * size / _WHOLE_TOTAL)
            combine(by_membership, by_score, first, weights[rule], 1 / unit)
        for output in range(outputs):
            if weights[rule, output] != 0:
                gradient[rule * outputs + output] += dot(by_score[output][first:stop], membership, workspace[1])
        for position in range(length(rules[rule])):
            condition, centre = rules[rule, position], weights.size + 2 * index
            if moving and condition.kind == RAMP:
                start, end = ramp_ends(condition)
                by_start, by_end = _ramp_gradient(by_membership, membership, inputs[index][first:stop], start, end)
                # An end that is cut off at the data's range does not move.
                by_start = by_start * unit if start > condition.lowest else 0.0
                by_end = by_end * unit if end < condition.highest else 0.0
                gradient[centre] += by_start + by_end
                gradient[centre + 1] += (by_end - by_start) * np.exp(condition.log_width) / 2
            index += 1


@summing_helper
def _ramp_gradient(
    by_membership: Singles, membership: Singles, inputs: Singles, start: float, end: float
) -> tuple[float, float]:
    """The loss's gradient by a ramp's start and end, from that by each row's membership of the rule.

    That is in units so small that the sums can be whole numbers: as exact in any order as float64, and twice as quick.
    """
    low, slope = np.float32(start), np.float32(1 / (end - start))
    by_height = times_height = np.int32(0)
    for row in range(len(inputs)):
        height = (inputs[row] - low) * slope
        on_ramp = (height > np.float32(1e-6)) & (height < np.float32(1 - 1e-6))  # `and` would not vectorise.
        part = by_membership[row] * membership[row] if on_ramp else ZERO
        by_height = np.int32(by_height + np.int32(part / (height if on_ramp else ONE)))
        times_height = np.int32(times_height + np.int32(part))
    return (np.float64(times_height) - by_height) / (end - start), -times_height / (end - start)


@summing_helper
def _add_penalties(penalties: Penalties, rules: Records, weights: Floats, gradient: Floats) -> float:
    """The penalties on weights and widths, whose gradient it adds to `gradient`."""
    total, outputs, centre = 0.0, weights.shape[1], weights.size
    for rule in range(1, len(rules)):
        mean = 0.0
        if outputs > 1:  # Among several classes only the differences of weights count.
            for output in range(outputs):
                mean += weights[rule, output] / outputs
        for output in range(outputs):
            difference = weights[rule, output] - mean
            total += penalties.ridge * difference * difference / 2
            gradient[rule * outputs + output] += penalties.ridge * difference
        for position in range(length(rules[rule])):
            condition = rules[rule, position]
            if condition.kind == RAMP:
                penalty, derivative = width_penalty(condition.log_width - condition.log_usual_width)
                total += penalties.width * penalty
                gradient[centre + 1] += penalties.width * derivative
            centre += 2
    return total
