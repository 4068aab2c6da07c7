"""The loss of a draft, and its gradient with respect to weights and ramps."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, summing_helper
from rulewright.learning.additive.columns import Records
from rulewright.learning.additive.drafts import RAMP, apply_ramp, length, ramp_ends, width_penalty
from rulewright.learning.additive.lanes import dot
from rulewright.learning.additive.vectors import (
    ONE,
    ZERO,
    Singles,
    add_scaled,
    fill,
    logarithm,
    negative_exp,
)

BLOCK = 1024
# In regression, of the target's variance: residuals below this are not worth another condition.
_NOISE_FLOOR = 1e-4


class Goal(NamedTuple):
    """Two classes have one output, the later class's log odds. A number is standardised."""

    target: Singles  # (outputs, rows)
    weights: Singles  # (rows,)
    total_weight: float
    regression: bool
    weight_scale: float  # Brings squared weights to the one scale on which recipes state the ridge.
    ridge: float = 0.0
    pull: float = 0.0


@summing_helper
def _squared_error(scores: Singles, target: Singles, weights: Singles, curvature: Singles) -> float:
    total = 0.0
    for row in range(len(scores)):
        error = scores[row] - target[row]
        total += np.float64(weights[row] * error * error)
        scores[row], curvature[row] = weights[row] * error, weights[row]
    return total


@summing_helper
def _logistic_loss(scores: Singles, target: Singles, weights: Singles, curvature: Singles) -> float:
    total = 0.0
    for row in range(len(scores)):
        score = scores[row]
        odds = negative_exp(abs(score))
        likelier = ONE / (ONE + odds)
        total += np.float64(
            weights[row] * (logarithm(ONE + odds) + ((score if score > 0 else ZERO) - score * target[row]))
        )
        scores[row] = weights[row] * ((likelier if score > 0 else odds * likelier) - target[row])
        curvature[row] = weights[row] * odds * likelier * likelier
    return total


@summing_helper
def _softmax_loss(goal: Goal, first: int, stop: int, slopes: Singles, scratch: Singles) -> float:
    weights, highest, sums = goal.weights[first:stop], scratch[0][: stop - first], scratch[1][: stop - first]
    fill(highest, -np.inf)
    fill(sums, 0.0)
    for output in range(len(goal.target)):
        scores = slopes[0, output][first:stop]
        for row in range(len(scores)):
            highest[row] = scores[row] if scores[row] > highest[row] else highest[row]
    total = 0.0
    for output in range(len(goal.target)):
        scores, target = slopes[0, output][first:stop], goal.target[output][first:stop]
        for row in range(len(scores)):
            behind = highest[row] - scores[row]
            total += np.float64(weights[row] * target[row] * behind)
            scores[row] = negative_exp(behind)
            sums[row] += scores[row]
    for row in range(len(sums)):
        total += np.float64(weights[row] * logarithm(sums[row]))
        sums[row] = ONE / sums[row]
    for output in range(len(goal.target)):
        scores, target = slopes[0, output][first:stop], goal.target[output][first:stop]
        curvature = slopes[1, output][first:stop]
        for row in range(len(scores)):
            share = scores[row] * sums[row]
            scores[row], curvature[row] = weights[row] * (share - target[row]), weights[row] * share * (ONE - share)
    return total


@summing_helper
def _ramp_gradient(pressure: Singles, fits: Singles, cells: Singles, start: float, end: float) -> tuple[float, float]:
    """The loss's slope at the ramp's two ends, given its slope `pressure` in the rule's fit."""
    low, slope = np.float32(start), np.float32(1 / (end - start))
    level = tilted = 0.0
    for row in range(len(cells)):
        height = (cells[row] - low) * slope
        inside = (height > np.float32(1e-6)) & (height < np.float32(1 - 1e-6))
        part = pressure[row] * fits[row] if inside else ZERO
        level += np.float64(part / (height if inside else ONE))
        tilted += np.float64(part)
    return (tilted - level) / (end - start), -tilted / (end - start)


@summing_helper
def _block_loss(goal: Goal, weights: Floats, fits: Singles, first: int, stop: int, slopes: Singles) -> float:
    for output in range(len(goal.target)):
        scores = slopes[0, output][first:stop]
        fill(scores, 0.0)
        for rule in range(len(weights)):
            if weights[rule, output] != 0:
                add_scaled(scores, fits[rule][: stop - first], weights[rule, output])
    if len(goal.target) > 1:
        return _softmax_loss(goal, first, stop, slopes, fits[len(weights) :])
    rows = slopes[0, 0][first:stop], goal.target[0][first:stop], goal.weights[first:stop], slopes[1, 0][first:stop]
    return _squared_error(*rows) if goal.regression else _logistic_loss(*rows)


@summing_helper
def penalised_loss(
    goal: Goal,
    rules: Records,
    weights: Floats,
    cells: Singles,
    tune_ramps: bool,
    gradient: Floats,
    slopes: Singles,
    fits: Singles,
) -> float:
    """The negative log likelihood, with the ridge on weights and the pull on widths.

    `cells` has a row for each condition in use. `gradient` receives the weights' slopes, then each condition's by
    centre and log width. `slopes`, (2, outputs, rows), receives each row's gradient and curvature. `fits` is
    scratch, (rules + 2, BLOCK).
    """
    outputs, total = len(goal.target), 0.0
    ramps = gradient[weights.size :]
    for index in range(len(gradient)):
        gradient[index] = 0.0
    for first in range(0, len(goal.weights), BLOCK):
        stop = min(first + BLOCK, len(goal.weights))
        index = 0
        for rule in range(len(rules)):
            fit = fits[rule][: stop - first]
            fill(fit, 1.0)
            for slot in range(length(rules[rule])):
                start, end = ramp_ends(rules[rule, slot])
                apply_ramp(fit, cells[index][first:stop], start, end)
                index += 1
        total += _block_loss(goal, weights, fits, first, stop, slopes)
        index, pressure = 0, fits[len(rules)][: stop - first]
        for rule in range(len(rules)):
            fit = fits[rule][: stop - first]
            fill(pressure, 0.0)
            for output in range(outputs):
                if weights[rule, output] != 0:
                    gradient[rule * outputs + output] += dot(slopes[0, output][first:stop], fit)
                    add_scaled(pressure, slopes[0, output][first:stop], weights[rule, output])
            for slot in range(length(rules[rule])):
                condition = rules[rule, slot]
                if tune_ramps and condition.kind == RAMP:
                    start, end = ramp_ends(condition)
                    at_start, at_end = _ramp_gradient(pressure, fit, cells[index][first:stop], start, end)
                    at_start *= start > condition.lowest
                    at_end *= end < condition.highest
                    ramps[2 * index] += at_start + at_end
                    ramps[2 * index + 1] += (at_end - at_start) * np.exp(condition.log_width) / 2
                index += 1
    if goal.regression:
        total = _profile_variance(goal, total, gradient, slopes)
    return total + _penalties(goal, rules, weights, gradient)


@summing_helper
def _profile_variance(goal: Goal, squares: float, gradient: Floats, slopes: Singles) -> float:
    """Measure squared error against the residual variance, so that one price suits noisy and exact targets."""
    variance = squares / goal.total_weight + _NOISE_FLOOR
    for index in range(len(gradient)):
        gradient[index] /= variance
    precision = np.float32(1 / variance)
    for order in range(2):
        for row in range(len(goal.weights)):
            slopes[order, 0, row] *= precision
    return goal.total_weight * np.log(variance) / 2


@summing_helper
def _penalties(goal: Goal, rules: Records, weights: Floats, gradient: Floats) -> float:
    total, index, outputs, ridge = 0.0, weights.size, len(goal.target), goal.ridge * goal.weight_scale
    for rule in range(1, len(rules)):
        # Among several classes only the differences of weights count.
        centre = 0.0
        for output in range(outputs if outputs > 1 else 0):
            centre += weights[rule, output] / outputs
        for output in range(outputs):
            difference = weights[rule, output] - centre
            total += ridge * difference * difference / 2
            gradient[rule * outputs + output] += ridge * difference
        for slot in range(length(rules[rule])):
            condition = rules[rule, slot]
            if condition.kind == RAMP:
                penalty, slope = width_penalty(condition.log_width - condition.log_usual_width)
                total += goal.pull * penalty
                gradient[index + 1] += goal.pull * slope
            index += 2
    return total
