"""L-BFGS on all the rules' weights and ramps together. `penalised_loss` says how the parameters are laid out."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, kernel, summing_helper
from rulewright.learning.additive.binning import Records
from rulewright.learning.additive.penalised_loss import penalised_loss
from rulewright.learning.additive.rules import (
    INTERCEPT,
    RAMP,
    Penalties,
    apply_ramp,
    length,
    ramp_ends,
    weight_sign,
)
from rulewright.learning.objectives import Derivatives, Targets
from rulewright.learning.vectors import (
    TINY,
    ZERO,
    Singles,
    add_scaled,
    fill,
    inner,
    moments,
)

# Rows are taken so many at a time, so that their memberships stay in the CPU's cache from scores to gradient.
BLOCK = 1024
_MEMORY = 8
_BACKTRACKS = 4


class TunerSettings(NamedTuple):
    steps: int
    tolerance: float  # A step that gains less ends the descent.
    ramps: bool  # Tune ramps as well as weights.
    newest_only: bool  # Of the weights, tune only the intercept's and the last rule's.


# For the loss and its derivatives where the parameters stand.
NO_STEPS = TunerSettings(0, 0.0, ramps=False, newest_only=False)


class Preconditioner(NamedTuple):
    """A diagonal hessian for centred parameters.

    The intercept takes back the mean score that a step adds. Otherwise every parameter would fight with it.
    """

    inverse_hessian: Floats  # (parameters,); 0 freezes one
    mean_score: Floats  # (parameters,): what a unit of each adds
    workspace: Floats  # (outputs,)


class History(NamedTuple):
    """L-BFGS's last steps, in a ring. The letters are Nocedal and Wright's."""

    steps: Floats  # s: (_MEMORY, parameters)
    gradient_changes: Floats  # y: (_MEMORY, parameters)
    curvatures: Floats  # s·y: (_MEMORY,)
    alphas: Floats  # (_MEMORY,)
    next_change: Floats  # (parameters,): minus the gradient before a step, to which that after it is added


@kernel
def tune(
    targets: Targets, penalties: Penalties, rules: Records, weights: Floats, inputs: Singles, settings: TunerSettings
) -> tuple[Derivatives, float, float]:
    """Improve `rules` and `weights` in place. Gives each row's derivatives, the penalised loss and the work done."""
    outputs, rows, size = targets.outputs, len(targets.weights), weights.size + 2 * len(inputs)
    # Vectors are cut from a few matrices: each allocation takes time to compile, and to run.
    per_row = np.empty((2 * outputs + 2, rows), np.float32)
    derivatives, row_workspace = Derivatives(per_row[:outputs], per_row[outputs:-2]), per_row[-2:]
    block_workspace = np.empty((len(rules) + 2, BLOCK if targets.separable else rows), np.float32)
    vectors, ring, scalars = np.empty((6, size)), np.empty((2 * _MEMORY, size)), np.empty((2, _MEMORY))
    gradient, step = vectors[0], vectors[1]
    preconditioner = Preconditioner(vectors[3], vectors[4], vectors[5][:outputs])
    history = History(ring[:_MEMORY], ring[_MEMORY:], scalars[0], scalars[1], vectors[2])

    loss = penalised_loss(
        targets, penalties, rules, weights, inputs, settings.ramps, gradient, derivatives, block_workspace
    )
    _measure(preconditioner, penalties, rules, weights, inputs, settings, derivatives.hessian, row_workspace)
    evaluations, stored, gamma = 1, 0, 0.5
    while evaluations <= settings.steps:
        descent = _write_direction(rules, weights, preconditioner, history, stored, gamma, gradient, step)
        if not descent < -settings.tolerance:  # Written so that NaN stops it too.
            break
        step_length = _trusted_length(rules, weights, step)
        _move(rules, weights, step, step_length)
        for attempt in range(_BACKTRACKS + 1):
            trial = penalised_loss(
                targets, penalties, rules, weights, inputs, settings.ramps, gradient, derivatives, block_workspace
            )
            evaluations += 1
            if trial < loss or attempt == _BACKTRACKS:
                break
            retreat = step_length if attempt == _BACKTRACKS - 1 else 0.7 * step_length  # At last, all the way.
            _move(rules, weights, step, -retreat)
            step_length -= retreat
        gain, loss = loss - trial, trial
        if not gain > settings.tolerance:
            break
        stored, gamma = _remember(rules, weights, preconditioner, history, stored, gamma, gradient, step, step_length)
    work = (evaluations + 2) * (0.25 * inputs.size + (0.4 + 0.1 * len(rules)) * (2 * outputs * rows))
    return derivatives, loss, work


@summing_helper
def _measure(
    preconditioner: Preconditioner,
    penalties: Penalties,
    rules: Records,
    weights: Floats,
    inputs: Singles,
    settings: TunerSettings,
    hessian: Singles,
    workspace: Singles,
) -> None:
    """Fill `preconditioner`, from the rows' `hessian`, (outputs, padded rows). `workspace` is (2, padded rows)."""
    inverse_hessian, mean_score, totals = preconditioner
    outputs, index = len(hessian), 0
    membership, by_membership = workspace[0], workspace[1]
    for parameter in range(len(mean_score)):
        inverse_hessian[parameter] = mean_score[parameter] = 0.0
    for rule in range(len(rules)):
        fill(membership, 1.0)
        fill(by_membership, 0.0)
        for position in range(length(rules[rule])):
            start, end = ramp_ends(rules[rule, position])
            apply_ramp(membership, inputs[index + position], start, end)
        total, ridge = TINY, 0.0 if rule == INTERCEPT else penalties.ridge
        frozen = settings.newest_only and INTERCEPT < rule < len(rules) - 1
        for output in range(outputs):
            weight, parameter = weights[rule, output], rule * outputs + output
            if weight != 0 or rule == INTERCEPT:
                first, second = moments(hessian[output], membership)
                if rule == INTERCEPT:
                    totals[output] = first + 0.01
                else:
                    mean_score[parameter] = first / totals[output]
                if not frozen:
                    inverse_hessian[parameter] = 1 / (max(second - first * mean_score[parameter], 0.0) + ridge + 0.01)
                add_scaled(by_membership, hessian[output], weight * weight)
                total += totals[output] * weight * weight
        for position in range(length(rules[rule])):
            condition, centre = rules[rule, position], weights.size + 2 * index
            if settings.ramps and condition.kind == RAMP and not condition.fixed:
                start, end = ramp_ends(condition)
                first, second = _ramp_moments(by_membership, membership, inputs[index], start, end)
                square = (end - start) * (end - start)
                mean_score[centre] = -first / total
                inverse_hessian[centre] = 1 / (max(second - first * first / total, 0.1 * second) + 2 / square)
                inverse_hessian[centre + 1] = 1 / (second * square / 12 + penalties.width + 0.5)
            index += 1


@summing_helper
def _ramp_moments(
    hessian: Singles, membership: Singles, inputs: Singles, start: float, end: float
) -> tuple[float, float]:
    """The moments, weighted by `hessian`, of how fast each row's membership falls as the ramp moves up."""
    low, slope = np.float32(start), np.float32(1 / (end - start))
    first = second = 0.0
    for row in range(len(inputs)):
        height = (inputs[row] - low) * slope
        others = membership[row] / height if (height > np.float32(1e-6)) & (height < np.float32(1 + 1e-6)) else ZERO
        first += np.float64(hessian[row] * others)
        second += np.float64(hessian[row] * others * others)
    return first / (end - start), second / ((end - start) * (end - start))


@summing_helper
def _precondition(rules: Records, weights: Floats, preconditioner: Preconditioner, vector: Floats) -> None:
    """Multiply `vector`, whose first entries are the intercept's, by the inverse hessian in place."""
    inverse_hessian, mean_score, shifts = preconditioner
    outputs, ramp = weights.shape[1], weights.size
    for output in range(outputs):
        shifts[output] = 0.0
    for rule in range(1, len(rules)):
        along_intercept = inner(vector[:outputs], weights[rule])
        ramp_shift = 0.0
        for _ in range(2 * length(rules[rule])):
            vector[ramp] = inverse_hessian[ramp] * (vector[ramp] - mean_score[ramp] * along_intercept)
            ramp_shift += mean_score[ramp] * vector[ramp]
            ramp += 1
        for output in range(outputs):
            index = rule * outputs + output
            vector[index] = inverse_hessian[index] * (vector[index] - mean_score[index] * vector[output])
            shifts[output] += mean_score[index] * vector[index] + ramp_shift * weights[rule, output]
    for output in range(outputs):
        vector[output] = inverse_hessian[output] * vector[output] - shifts[output]


@summing_helper
def _write_direction(
    rules: Records,
    weights: Floats,
    preconditioner: Preconditioner,
    history: History,
    stored: int,
    gamma: float,
    gradient: Floats,
    step: Floats,
) -> float:
    """Write `step` by the two-loop recursion, from `gamma` × the preconditioner. Gives the loss's derivative along it.

    A weight that is held at its bound loses its gradient.
    """
    for rule in range(len(rules)):
        parameter = rule * weights.shape[1]
        if weight_sign(rules[rule]) * gradient[parameter] > 0 and abs(weights[rule, 0]) <= 2 * TINY:
            gradient[parameter] = 0.0
    steps, gradient_changes, curvatures, alphas, next_change = history
    _assign(next_change, -1.0, gradient)
    oldest = max(stored - _MEMORY, 0)
    _assign(step, -1.0, gradient)
    for number in range(stored - 1, oldest - 1, -1):
        entry = number % _MEMORY
        alphas[entry] = inner(step, steps[entry]) / curvatures[entry]
        _add(step, -alphas[entry], gradient_changes[entry])
    _precondition(rules, weights, preconditioner, step)
    _scale(step, gamma)
    for number in range(oldest, stored):
        entry = number % _MEMORY
        _add(step, alphas[entry] - inner(step, gradient_changes[entry]) / curvatures[entry], steps[entry])
    return inner(step, gradient)


@summing_helper
def _remember(
    rules: Records,
    weights: Floats,
    preconditioner: Preconditioner,
    history: History,
    stored: int,
    gamma: float,
    gradient: Floats,
    step: Floats,
    step_length: float,
) -> tuple[int, float]:
    """Store the step just taken, if the loss curved upward along it. Gives `stored` and `gamma` as they then are."""
    change, newest = history.next_change, stored % _MEMORY
    _add(change, 1.0, gradient)
    curvature = step_length * inner(step, change)
    if not curvature > 1e-9:
        return stored, gamma
    _assign(history.steps[newest], 1.0, step)
    _scale(history.steps[newest], step_length)
    _assign(history.gradient_changes[newest], 1.0, change)
    history.curvatures[newest] = curvature
    _precondition(rules, weights, preconditioner, change)
    return stored + 1, curvature / inner(change, history.gradient_changes[newest])


@summing_helper
def _trusted_length(rules: Records, weights: Floats, step: Floats) -> float:
    """The share of `step` that moves no weight by over 6, no centre by over its width, and no log width by over 1."""
    largest, centre = 1.0, weights.size
    for parameter in range(weights.size):
        largest = max(largest, abs(step[parameter]) / 6)
    for rule in range(len(rules)):
        for position in range(length(rules[rule])):
            largest = max(largest, abs(step[centre]) / np.exp(rules[rule, position].log_width))
            largest = max(largest, abs(step[centre + 1]))
            centre += 2
    return 1 / largest


@summing_helper
def _move(rules: Records, weights: Floats, step: Floats, factor: float) -> None:
    """Add `factor` × `step`, which is cut to keep centres within the data, and weights on their demanded side."""
    outputs, centre = weights.shape[1], weights.size
    for rule in range(len(rules)):
        sign = weight_sign(rules[rule])
        for output in range(outputs):
            index, weight = rule * outputs + output, weights[rule, output]
            if sign != 0 and weight != 0 and (weight + factor * step[index]) * sign < TINY:
                step[index] = (sign * TINY - weight) / factor
            weights[rule, output] += factor * step[index]
        for position in range(length(rules[rule])):
            condition = rules[rule, position]
            if step[centre] != 0:
                moved = min(max(condition.centre + factor * step[centre], condition.lowest), condition.highest)
                condition.centre, step[centre] = moved, (moved - condition.centre) / factor
            condition.log_width += factor * step[centre + 1]
            centre += 2


@summing_helper
def _assign(target: Floats, factor: float, source: Floats) -> None:
    for index in range(len(target)):
        target[index] = factor * source[index]


@summing_helper
def _scale(target: Floats, factor: float) -> None:
    """A plain product would round otherwise in the last bit, which is enough to change the largest models."""
    for index in range(len(target)):
        target[index] += (factor - 1) * target[index]


@summing_helper
def _add(target: Floats, factor: float, source: Floats) -> None:
    for index in range(len(target)):
        target[index] += factor * source[index]
