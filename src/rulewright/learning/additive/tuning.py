"""L-BFGS on all of a draft's weights, ramp centres and log widths together."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, kernel, summing_helper
from rulewright.learning.additive.columns import Records
from rulewright.learning.additive.drafts import RAMP, apply_ramp, length, ramp_ends, weight_sign
from rulewright.learning.additive.loss import BLOCK, Goal, penalised_loss
from rulewright.learning.additive.vectors import TINY, ZERO, Singles, add_scaled, fill, inner, moments

ALL_RULES = -1
_MEMORY = 8


class Effort(NamedTuple):
    steps: int
    tolerance: float  # A step that gains less ends the descent.
    ramps: bool  # Tune ramps as well as weights.
    rule: int  # The one rule to tune, beside rule 0; or ALL_RULES.


@summing_helper
def _ramp_moments(curvature: Singles, fits: Singles, cells: Singles, start: float, end: float) -> tuple[float, float]:
    """The moments of how fast each row's fit falls as the ramp moves up."""
    low, slope = np.float32(start), np.float32(1 / (end - start))
    first = second = 0.0
    for row in range(len(cells)):
        height = (cells[row] - low) * slope
        others = fits[row] / height if (height > np.float32(1e-6)) & (height < np.float32(1 + 1e-6)) else ZERO
        first += np.float64(curvature[row] * others)
        second += np.float64(curvature[row] * others * others)
    return first / (end - start), second / ((end - start) * (end - start))


@summing_helper
def _measure_scales(
    goal: Goal, rules: Records, weights: Floats, cells: Singles, curvature: Singles, scratch: Singles, scales: Floats
) -> None:
    """For each parameter: [0] the inverse of its curvature, and [1] the mean score that it adds.

    Rule 0 takes that mean back with each step. Otherwise every parameter would fight with it.
    """
    outputs, index = len(goal.target), 0
    fits, along, totals = scratch[0], scratch[1], scales[2]
    for rule in range(len(rules)):
        fill(fits, 1.0)
        fill(along, 0.0)
        for slot in range(length(rules[rule])):
            start, end = ramp_ends(rules[rule, slot])
            apply_ramp(fits, cells[index + slot], start, end)
        total, ridge = TINY, goal.ridge * goal.weight_scale if rule else 0.0
        for output in range(outputs):
            weight, place = weights[rule, output], rule * outputs + output
            if weight != 0:
                first, second = moments(curvature[output], fits)
                totals[output] = totals[output] if rule else first + 0.01
                scales[1, place] = first / totals[output] if rule else 0.0
                scales[0, place] = 1 / (max(second - first * scales[1, place], 0.0) + ridge + 0.01)
                add_scaled(along, curvature[output], weight * weight)
                total += totals[output] * weight * weight
        for slot in range(length(rules[rule])):
            condition, place = rules[rule, slot], weights.size + 2 * index
            if condition.kind == RAMP:
                start, end = ramp_ends(condition)
                first, second = _ramp_moments(along, fits, cells[index], start, end)
                square = (end - start) * (end - start)
                scales[1, place] = -first / total
                scales[0, place] = 1 / (max(second - first * first / total, 0.1 * second) + 2 / square)
                scales[0, place + 1] = 1 / (second * square / 12 + goal.pull + 0.5)
            index += 1


@summing_helper
def _precondition(rules: Records, weights: Floats, scales: Floats, vector: Floats) -> None:
    outputs, shifts = weights.shape[1], scales[2]
    for output in range(outputs):
        shifts[output] = 0.0
    place = weights.size
    for rule in range(1, len(rules)):
        base_slope = inner(vector[:outputs], weights[rule])
        ramp_shift = 0.0
        for _ in range(2 * length(rules[rule])):
            vector[place] = scales[0, place] * (vector[place] - scales[1, place] * base_slope)
            ramp_shift += scales[1, place] * vector[place]
            place += 1
        for output in range(outputs):
            index = rule * outputs + output
            vector[index] = scales[0, index] * (vector[index] - scales[1, index] * vector[output])
            shifts[output] += scales[1, index] * vector[index] + ramp_shift * weights[rule, output]
    for output in range(outputs):
        vector[output] = scales[0, output] * vector[output] - shifts[output]


@summing_helper
def _combine(target: Floats, left: Floats, factor: float, right: Floats) -> None:
    for index in range(len(target)):
        target[index] = left[index] + factor * right[index]


@summing_helper
def _move(rules: Records, weights: Floats, step: Floats, factor: float) -> None:
    """Add `factor` × `step`, keeping centres within the data and weights on the side that monotone columns demand."""
    outputs, place = weights.shape[1], weights.size
    for rule in range(len(rules)):
        sign = weight_sign(rules[rule])
        for output in range(outputs):
            index, weight = rule * outputs + output, weights[rule, output]
            if sign != 0 and weight != 0 and (weight + factor * step[index]) * sign < TINY:
                step[index] = (sign * TINY - weight) / factor
            weights[rule, output] += factor * step[index]
        for slot in range(length(rules[rule])):
            condition = rules[rule, slot]
            if step[place] != 0:
                centre = min(max(condition.centre + factor * step[place], condition.lowest), condition.highest)
                condition.centre, step[place] = centre, (centre - condition.centre) / factor
            condition.log_width += factor * step[place + 1]
            place += 2


@summing_helper
def _safe_share(rules: Records, weights: Floats, step: Floats) -> float:
    """How much of `step` keeps the curvature's estimate credible."""
    largest, place = 1.0, weights.size
    for index in range(weights.size):
        largest = max(largest, abs(step[index]) / 6)
    for rule in range(len(rules)):
        for slot in range(length(rules[rule])):
            largest = max(largest, abs(step[place]) / np.exp(rules[rule, slot].log_width))
            largest = max(largest, abs(step[place + 1]))
            place += 2
    return 1 / largest


@kernel
def tune(goal: Goal, rules: Records, weights: Floats, cells: Singles, effort: Effort) -> tuple[Singles, float, float]:
    """Improve the draft in place. Gives its slopes and loss, as `penalised_loss` does, and the work done."""
    steps, tolerance, ramps, only = effort
    slopes = np.empty((2, len(goal.target), len(goal.weights)), np.float32)
    size, outputs = weights.size + 2 * len(cells), weights.shape[1]
    vectors = np.zeros((2 * _MEMORY + 8, size + _MEMORY))
    moves, changes, scales = vectors[:_MEMORY], vectors[_MEMORY : 2 * _MEMORY], vectors[-8:-5]
    gradient, previous, step, shares, agreements = (
        vectors[-5][:size],
        vectors[-4][:size],
        vectors[-3][:size],
        vectors[-2],
        vectors[-1],
    )
    fits, scratch = np.empty((len(rules) + 2, BLOCK), np.float32), np.empty((2, len(goal.weights)), np.float32)
    loss = penalised_loss(goal, rules, weights, cells, ramps, gradient, slopes, fits)
    _measure_scales(goal, rules, weights, cells, slopes[1], scratch, scales)
    for index in range(outputs, size):
        if (not ramps) if index >= weights.size else (only >= 0 and index // outputs != only):
            scales[0, index] = 0.0
    evaluations, stored, stretch = 1, 0, 0.5
    while evaluations <= steps:
        for rule in range(len(rules)):
            sign = weight_sign(rules[rule])
            if sign * gradient[rule * outputs] > 0 and abs(weights[rule, 0]) <= 2 * TINY:
                gradient[rule * outputs] = 0.0
        _combine(step, gradient, -2.0, gradient)
        for age in range(stored - 1, max(stored - _MEMORY, 0) - 1, -1):
            shares[age % _MEMORY] = inner(step, moves[age % _MEMORY]) / agreements[age % _MEMORY]
            _combine(step, step, -shares[age % _MEMORY], changes[age % _MEMORY])
        _precondition(rules, weights, scales, step)
        _combine(step, step, stretch - 1, step)
        for age in range(max(stored - _MEMORY, 0), stored):
            excess = shares[age % _MEMORY] - inner(step, changes[age % _MEMORY]) / agreements[age % _MEMORY]
            _combine(step, step, excess, moves[age % _MEMORY])
        if not inner(step, gradient) < -tolerance:
            break
        _combine(previous, gradient, 0.0, gradient)
        share = _safe_share(rules, weights, step)
        _move(rules, weights, step, share)
        for attempt in range(5):
            trial = penalised_loss(goal, rules, weights, cells, ramps, gradient, slopes, fits)
            evaluations += 1
            if trial < loss or attempt == 4:
                break
            retreat = share if attempt == 3 else 0.7 * share
            _move(rules, weights, step, -retreat)
            share -= retreat
        gain, loss = loss - trial, trial
        if not gain > tolerance:
            break
        _combine(previous, gradient, -1.0, previous)
        agreement = share * inner(step, previous)
        if agreement > 1e-9:
            newest = stored % _MEMORY
            _combine(moves[newest][:size], step, share - 1, step)
            _combine(changes[newest][:size], previous, 0.0, previous)
            _precondition(rules, weights, scales, previous)
            agreements[newest], stretch = agreement, agreement / inner(previous, changes[newest])
            stored += 1
    return slopes, loss, (evaluations + 2) * (0.35 * cells.size + (0.4 + 0.1 * len(rules)) * slopes.size)
