"""Each loss with its gradient and hessian, compiled."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import summing_helper
from rulewright.learning.vectors import HALF, ONE, ZERO, Singles, fill, logarithm, negative_exp

SQUARED_ERROR, LOGISTIC, SOFTMAX, TWEEDIE, PINBALL, ORDINAL, COX = range(7)
# Of the target's variance: residuals below this are not worth another condition.
_NOISE_FLOOR = 1e-4
# Of the target's spread: the pinball loss's corner is rounded over about this.
SMOOTHING = 0.02
# Squares of exp() of this still fit in float32.
_LARGEST_EXPONENT = np.float32(20)


class Targets(NamedTuple):
    """An objective and a table's outcomes, as kernels take them. Threads share it, so kernels must not write to it."""

    kernel: int
    separable: bool
    outputs: int  # Scores for each row.
    values: Singles  # (any, padded rows), from `Objective.encode`
    weights: Singles  # (padded rows,); 0 in the padding, where the loss must still be finite
    total_weight: float
    parameter: float = 0.0
    # If not 0, the kernel is given (exp(growth × score) - 1) / growth in place of the score: a log link.
    growth: float = 0.0
    # If not 0, the kernel gives a deviance, and the dispersion is so many times its mean.
    dispersion_factor: float = 0.0
    # Scores stop here, as a model's do at its ceiling. The derivatives ignore that, so it is for held-out rows alone.
    highest: float = np.inf


class Derivatives(NamedTuple):
    """Of the weighted loss, by each score. Both are (outputs, padded rows)."""

    gradient: Singles
    hessian: Singles  # The diagonal, or a stand-in for it. Never negative.


@summing_helper
def block_loss(targets: Targets, first: int, stop: int, derivatives: Derivatives, workspace: Singles) -> float:
    """The loss of the rows from `first` up to `stop`, whose `derivatives` it writes.

    On entry `derivatives.gradient` holds those rows' scores: working in place keeps a block in the CPU's cache.
    `workspace` is (2, at least stop - first).
    """
    if targets.kernel == SOFTMAX:
        return _softmax(targets, first, stop, derivatives, workspace)
    scores, hessian = derivatives.gradient[0][first:stop], derivatives.hessian[0][first:stop]
    truth, weights = targets.values[0][first:stop], targets.weights[first:stop]
    for row in range(len(scores) if targets.highest < np.inf else 0):
        scores[row] = min(scores[row], np.float32(targets.highest))
    if targets.kernel == LOGISTIC:
        return _logistic(scores, truth, weights, hessian)
    if targets.kernel == TWEEDIE:
        exposure, least = targets.values[1][first:stop], targets.values[2][first:stop]
        return _tweedie(scores, truth, weights, exposure, least, targets.parameter, hessian)
    if targets.kernel == ORDINAL:
        return _ordinal(scores, truth, targets.values[1][first:stop], weights, hessian)
    if targets.kernel == COX:
        return _cox(scores, truth, weights, targets.values[1], targets.values[2], hessian, workspace[0])
    slopes = workspace[0][: stop - first]
    if targets.growth:
        _grow(scores, targets.growth, slopes)
    if targets.kernel == PINBALL:
        total = _pinball(scores, truth, weights, targets.parameter, hessian)
    else:
        total = _squared_error(scores, truth, weights, hessian)
    if targets.growth:
        for row in range(len(scores)):  # The chain rule, with Gauss and Newton's hessian.
            scores[row] *= slopes[row]
            hessian[row] *= slopes[row] * slopes[row]
    return total


@summing_helper
def profile_dispersion(targets: Targets, total: float) -> tuple[float, float]:
    """From the sum of `block_loss` over all blocks: the loss, and the dispersion by which to divide its derivatives.

    A deviance, such as squared error, is measured against its own mean, so that one penalty suits noisy and exact
    targets.
    """
    if targets.dispersion_factor:
        variance = total / targets.total_weight + _NOISE_FLOOR
        return targets.total_weight * np.log(
            variance
        ) / 2 / targets.dispersion_factor, targets.dispersion_factor * variance
    return total, 1.0


@summing_helper
def _exp(value: np.float32) -> np.float32:
    return negative_exp(-value if value < _LARGEST_EXPONENT else -_LARGEST_EXPONENT)


@summing_helper
def _grow(scores: Singles, growth: float, slopes: Singles) -> None:
    rate, inverse = np.float32(growth), np.float32(1 / growth)
    for row in range(len(scores)):
        slopes[row] = _exp(rate * scores[row])
        scores[row] = (slopes[row] - ONE) * inverse


@summing_helper
def _squared_error(scores: Singles, truth: Singles, weights: Singles, hessian: Singles) -> float:
    """The sum of squares, with the derivatives of half of it."""
    total = 0.0
    for row in range(len(scores)):
        error = scores[row] - truth[row]
        total += np.float64(weights[row] * error * error)
        scores[row], hessian[row] = weights[row] * error, weights[row]
    return total


@summing_helper
def _pinball(scores: Singles, truth: Singles, weights: Singles, quantile: float, hessian: Singles) -> float:
    """Twice the loss, with the derivatives of the loss. The hessian is that of reweighted least squares."""
    tilt, corner = np.float32(1 - 2 * quantile), np.float32(SMOOTHING * SMOOTHING)
    total = 0.0
    for row in range(len(scores)):
        error = scores[row] - truth[row]
        size, half = np.sqrt(error * error + corner), HALF * weights[row]
        total += np.float64(weights[row] * (size + tilt * error))
        scores[row], hessian[row] = half * (error / size + tilt), half * HALF / size
    return total


@summing_helper
def _ordinal(scores: Singles, lower: Singles, upper: Singles, weights: Singles, hessian: Singles) -> float:
    """With the cutpoints held still, this is two logistic losses: for lying above one, and below the other."""
    total = 0.0
    for row in range(len(scores)):
        under, over = _exp(lower[row] - scores[row]), _exp(scores[row] - upper[row])
        not_under, not_over = ONE / (ONE + under), ONE / (ONE + over)
        total += np.float64(weights[row] * logarithm((ONE + under) * (ONE + over)))
        scores[row] = weights[row] * (over * not_over - under * not_under)
        hessian[row] = weights[row] * (over * not_over * not_over + under * not_under * not_under)
    return total


@summing_helper
def _cox(
    scores: Singles, events: Singles, weights: Singles, order: Singles, opens: Singles, hessian: Singles, jumps: Singles
) -> float:
    """Breslow's partial likelihood. `order` lists the rows by time, and `opens` marks in it the first of each time.

    The hessian holds the baseline hazard still. The intercept, which the loss ignores, then takes up its moves.
    """
    total = at_risk = failed = hazard = 0.0
    for row in range(len(scores)):
        total -= np.float64(weights[row] * events[row] * scores[row])
        scores[row], hessian[row] = weights[row] * events[row], weights[row] * _exp(scores[row])
    for place in range(len(scores) - 1, -1, -1):
        row, jumps[place] = int(order[place]), 0
        at_risk += hessian[row]
        failed += scores[row]
        if opens[place] * failed > 0:
            total += failed * np.log(at_risk)
            jumps[place], failed = failed / at_risk, 0.0
    for place in range(len(scores)):
        row = int(order[place])
        hazard += jumps[place]
        hessian[row] *= hazard
        scores[row] = hessian[row] - scores[row]
    return total


@summing_helper
def _tweedie(
    scores: Singles, rates: Singles, weights: Singles, exposure: Singles, least: Singles, power: float, hessian: Singles
) -> float:
    """The deviance, with the derivatives of half of it. `least` is each row's loss if it is predicted exactly.

    The loss is mean^(2 - p) / (2 - p) + rate × mean^(1 - p) / (p - 1). A term whose exponent is 0 becomes a logarithm.
    """
    up, down = np.float32(2 - power), np.float32(1 - power)
    per_up, per_down = ONE / up if up else ZERO, ONE / down if down else ZERO
    total = 0.0
    for row in range(len(scores)):
        score, weight = scores[row], weights[row] * exposure[row]
        expected, observed = _exp(up * score), rates[row] * _exp(down * score)
        loss = (expected * per_up if up else score) - (observed * per_down if down else observed * score)
        total += np.float64(weight * (loss - least[row]))
        scores[row], hessian[row] = weight * (expected - observed), weight * expected  # Fisher's information.
    return 2 * total


@summing_helper
def _logistic(scores: Singles, truth: Singles, weights: Singles, hessian: Singles) -> float:
    total = 0.0
    for row in range(len(scores)):
        score = scores[row]
        odds = negative_exp(abs(score))  # Of the less likely class, so that nothing overflows.
        likelier = ONE / (ONE + odds)
        total += np.float64(
            weights[row] * (logarithm(ONE + odds) + ((score if score > 0 else ZERO) - score * truth[row]))
        )
        scores[row] = weights[row] * ((likelier if score > 0 else odds * likelier) - truth[row])
        hessian[row] = weights[row] * odds * likelier * likelier
    return total


@summing_helper
def _softmax(targets: Targets, first: int, stop: int, derivatives: Derivatives, workspace: Singles) -> float:
    """Rows are the inner loop of every pass, so that it vectorises."""
    weights, highest, sums = targets.weights[first:stop], workspace[0][: stop - first], workspace[1][: stop - first]
    fill(highest, -np.inf)
    fill(sums, 0.0)
    for output in range(targets.outputs):
        scores = derivatives.gradient[output][first:stop]
        for row in range(len(scores)):
            highest[row] = scores[row] if scores[row] > highest[row] else highest[row]
    total = 0.0
    for output in range(targets.outputs):
        scores, truth = derivatives.gradient[output][first:stop], targets.values[output][first:stop]
        for row in range(len(scores)):
            behind = highest[row] - scores[row]
            total += np.float64(weights[row] * truth[row] * behind)
            scores[row] = negative_exp(behind)
            sums[row] += scores[row]
    for row in range(len(sums)):
        total += np.float64(weights[row] * logarithm(sums[row]))
        sums[row] = ONE / sums[row]
    for output in range(targets.outputs):
        scores, truth = derivatives.gradient[output][first:stop], targets.values[output][first:stop]
        hessian = derivatives.hessian[output][first:stop]
        for row in range(len(scores)):
            share = scores[row] * sums[row]
            scores[row], hessian[row] = weights[row] * (share - truth[row]), weights[row] * share * (ONE - share)
    return total
