"""Fixed blends, from the median outward: the mean, weights by skill, the best convex blend, and free weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from rulewright.combining.auto.stack import LEAST_NOISE, Stack, penalised_fit
from rulewright.compiled import Floats
from rulewright.evaluation.metrics import Outcomes, likelihood_losses, pinball
from rulewright.model.combiner_inference import equal_weights

# A weight by skill is (the model's loss / the median's) to minus one of these. Forecasters share most of their error,
# so that a few percent of loss is a large difference in the part that is their own.
_POWERS = (10, 25, 60)
# A model's record starts with so many rows as good as the median's.
_PRIOR_ROWS = 10
# With gaps, so much of the weight is spread evenly, for the rows that lack the best models.
_EVEN_SHARE = 0.03
# Ridges in rows' worth of evidence, for a pool of 20 models.
_FREE_RIDGES, _AFFINE_RIDGE, _CLASS_RIDGES = (10.0, 100.0, 1000.0), 40.0, (800.0, 160.0, 40.0, 10.0, 2.0)
# In rows' worth: on convex weights for leaving those by skill, and on the offset for leaving 0.
_CONVEX_PENALTY, _OFFSET_PENALTY = 5.0, 3.0
# A model looks like junk if its correlation with the truth is within so many standard errors of 0, and under this
# share of the best model's. It is then held so many times harder, which enough rows can still overcome.
_JUNK_ERRORS, _JUNK_SHARE, _JUNK_PENALTY = 3.0, 0.4, 100.0
# Errors beyond so many usual ones count by their size rather than by its square.
_OUTLYING = 2.0
# Where recent rows count more, a row's weight halves over this share of the history.
_HALF_LIFE = 0.25
# Log odds before validation, of: the median and the mean; weights by skill; convex, affine and free weights. Where new
# rows are like the old, what fits them best is trusted. Over time, weights below 0 and offsets seldom last.
_ODDS = (-3.0, -3.0, -2.0, -1.0, -1.0, -1.0, 0.0, 0.0, 0.0, -1.0)
_ODDS_OVER_TIME = (0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0, -2.0, -2.0, -2.0)
_RECENT_ODDS = -1.5


class Candidates(NamedTuple):
    """The first is the median."""

    coefficients: Floats  # (candidates, inputs + outputs)
    log_odds: Floats
    hessian: Floats  # Of the loss in the coefficients, in units of the noise.


def candidates(stack: Stack) -> Candidates:
    fit = _number_candidates if stack.n_outputs == 1 else _class_candidates
    fitted = fit(stack)
    median = np.eye(len(fitted.hessian))[stack.n_inputs - 1]
    mean = np.append(equal_weights(stack.inputs.shape[2] - 1), np.zeros(stack.n_outputs))
    blends = [stretch(stack) * median, stretch(stack) * mean, *fitted.coefficients]
    odds = [*(_ODDS if stack.time is None else _ODDS_OVER_TIME)[:2], *fitted.log_odds]
    if stack.time is not None:
        ages = (stack.time.max() - stack.time) / max(np.ptp(stack.time), 1)
        weights = stack.weights * 0.5 ** (ages / _HALF_LIFE)
        recent = fit(replace(stack, weights=weights / weights.mean()))
        blends, odds = [*blends, *recent.coefficients], [*odds, *recent.log_odds + _RECENT_ODDS]
    return Candidates(np.array(blends), np.array(odds), fitted.hessian)


def _skill_weights(stack: Stack, losses: Floats) -> list[Floats]:
    """`losses` is (rows, inputs). Each model is set against the median on the rows where it was present."""
    prior = _PRIOR_ROWS * losses[:, -1].mean() + LEAST_NOISE
    ratios = ((losses.sum(axis=0, where=stack.present) + prior) / (losses[:, -1] @ stack.present + prior))[:-1]
    even = _EVEN_SHARE * stack.has_gaps
    sharpened = ((ratios.min() / ratios) ** power for power in _POWERS)
    return [np.append((1 - even) * weights / weights.sum() + even / len(weights), 0.0) for weights in sharpened]


def _convex_weights(misses: Floats, penalty: Floats | float, prior: Floats) -> Floats:
    """Weights of at least 0 that add up to 1 and minimise |misses·w|² + penalty·|w - prior|².

    Scaled, this is non-negative least squares.
    """
    departures = np.eye(len(prior)) - prior[:, None]
    gram = misses.T @ misses + (penalty * departures.T) @ departures
    factor = np.linalg.cholesky(gram + np.diag(1e-9 * np.diag(gram) + LEAST_NOISE))
    weights = nnls(factor.T, solve_triangular(factor, np.ones(len(gram)), lower=True), maxiter=30 * len(gram))[0]
    return weights / weights.sum()


def _effective_inputs(stack: Stack, inputs: Floats, weights: Floats) -> Floats:
    """Inputs without gaps, in which a blend that shares out the weights of the missing is linear near `weights`."""
    if not stack.has_gaps:
        return inputs
    present = stack.present[:, None]
    known, share = np.where(present, inputs, 0), np.maximum(present @ weights, 1e-3)[..., None]
    blend = (known @ weights + (share[..., 0] - present @ weights) * known[..., -1])[..., None] / share
    return blend + present * (known - blend) / share


def _robust_weights(stack: Stack, errors: Floats) -> Floats:
    if stack.levels is not None:
        return stack.row_weights(errors)
    sizes = np.abs(errors / stack.scales)
    return stack.row_weights(errors) / np.hypot(1, sizes / (_OUTLYING * sizes.mean() + LEAST_NOISE))


def _junk(stack: Stack) -> NDArray[np.bool_]:
    """Which inputs say nothing of the truth. Among many such, some would earn a weight by luck."""
    inputs = np.where(stack.present, stack.inputs[:, 0], stack.inputs[:, 0, -1:])
    inputs, truth = inputs - inputs.mean(axis=0), stack.target - stack.target.mean()
    sizes = np.sqrt(np.einsum("ri,ri->i", inputs, inputs) * (truth @ truth)) + LEAST_NOISE
    correlations = np.abs(truth @ inputs) / sizes
    return correlations < min(_JUNK_ERRORS / np.sqrt(len(truth)), _JUNK_SHARE * correlations.max())


def _recentred(stack: Stack, errors: Floats) -> float:
    """The shift of all answers that has the least pinball loss. Smoothing misses a far quantile by a little."""
    if stack.levels is None:
        return 0.0
    order, weights = np.argsort(errors), stack.weights / np.sqrt(stack.scales)
    return float(errors[order][min(int(weights[order].cumsum().searchsorted(weights @ stack.levels)), len(errors) - 1)])


def _number_candidates(stack: Stack) -> Candidates:
    inputs, truth = stack.inputs[:, 0], stack.target
    alone = pinball(0.5 if stack.levels is None else stack.levels).row_losses(Outcomes(truth, inputs, truth, inputs.T))
    by_skill = _skill_weights(stack, (alone * stack.weights / np.sqrt(stack.scales)).T)
    convex, holds = by_skill[0], np.where(_junk(stack), _JUNK_PENALTY, 1.0)
    for step in (0.8, 0.8, 1.0):  # Short steps keep some weight on the models that only some rows depend on.
        effective = _effective_inputs(stack, stack.inputs, convex)[:, 0]
        errors = truth - effective @ convex
        weights = _robust_weights(stack, errors)
        noise = max(float(np.mean(weights * errors**2)), LEAST_NOISE)
        misses = (effective - truth[:, None]) * np.sqrt(weights)[:, None]
        convex = convex + step * (_convex_weights(misses, _CONVEX_PENALTY * noise * holds, by_skill[0]) - convex)
    freed, hessian = _freed(stack, effective, convex, holds)
    odds = (_ODDS if stack.time is None else _ODDS_OVER_TIME)[2:]
    blends = [*(np.append(each, 0.0) for each in (*by_skill, convex)), *freed]
    return Candidates(np.array(blends), np.array(odds), hessian)


def _freed(stack: Stack, inputs: Floats, convex: Floats, holds: Floats) -> tuple[list[Floats], Floats]:
    """Ridge regressions toward the convex blend: one whose weights add up to 1, and then free ones with an offset."""
    start, design = np.append(convex, 0.0), np.column_stack([inputs, np.ones(len(inputs))])
    blend = inputs @ convex
    errors = stack.target - blend
    weights = _robust_weights(stack, errors)
    noise = max(float(np.mean(weights * errors**2)), LEAST_NOISE)
    # A model that strays far from the blend moves it more, and is held harder. Part of the blend's own error is added,
    # or the weight of a model that is nearly the blend would be free.
    departures = inputs - blend[:, None]
    strays = (departures.T * weights) @ departures
    sizes = np.diag(strays) / len(inputs) + 0.1 * noise
    unit_penalty = sizes / np.median(sizes[holds == 1]) * len(sizes) / 20 * holds
    change = np.linalg.solve(strays + np.diag(_AFFINE_RIDGE * noise * unit_penalty), (weights * errors) @ departures)
    blends = [start + np.append(change - convex * change.sum(), 0.0)]

    def hessian(ridge: float) -> Floats:
        # The relative term keeps copies of one model apart when the noise is near 0.
        return gram + np.diag(
            np.append(ridge * noise * unit_penalty, _OFFSET_PENALTY * weights.mean()) + 1e-11 * np.diag(gram)
        )

    # A shared bias, or a quantile far from the models', changes which errors are large: the weights must follow.
    for _ in range(1 if stack.levels is None else 12):
        gram = (design.T * weights) @ design
        change = np.linalg.solve(hessian(_FREE_RIDGES[1]), (weights * errors) @ design)
        weights = _robust_weights(stack, left := errors - design @ change)
        noise = max(float(np.mean(weights * left**2)), LEAST_NOISE)
    gram = (design.T * weights) @ design
    blends += [start + np.linalg.solve(hessian(ridge), (weights * errors) @ design) for ridge in _FREE_RIDGES]
    for free in blends[1:]:
        free[-1] += _recentred(stack, stack.target - design @ free)
    return blends, hessian(1.0) / noise


def stretch(stack: Stack) -> float:
    """A floor flattens the logs of probabilities, so weights must be that much larger to say the same."""
    return 1 + 3 * (stack.units.log_floor or 0.0) * (stack.n_outputs > 1)


def _class_start(stack: Stack) -> tuple[Floats, Floats]:
    """Log-linear pools with the sharpest weights by skill, and with the convex weights of least Brier score."""
    by_skill = _skill_weights(stack, likelihood_losses(stack.columns, stack.target) * stack.weights[:, None])
    misses = _effective_inputs(stack, stack.columns, by_skill[0]) - np.eye(stack.n_outputs)[stack.target][:, :, None]
    misses = (misses * np.sqrt(stack.weights)[:, None, None]).reshape(-1, stack.n_inputs)
    convex = _convex_weights(misses, _CONVEX_PENALTY * float(np.mean(misses**2)) * stack.n_outputs, by_skill[0])
    sharpest, best = (np.append(stretch(stack) * each, np.zeros(stack.n_outputs)) for each in (by_skill[-1], convex))
    return sharpest, best


def _class_candidates(stack: Stack, ridges: tuple[float, ...] = _CLASS_RIDGES) -> Candidates:
    """Each fit starts the next, weaker one."""
    sharpest, convex = _class_start(stack)
    whole, count = stack.filled(convex), stack.n_inputs
    unit_penalty = np.diag(np.append(np.full(count, count / 20 / stretch(stack) ** 2), np.ones(stack.n_outputs)))
    blends, change = [sharpest], None
    for ridge in ridges:
        change, hessian = penalised_fit(
            whole, np.ones((1, len(stack))), whole.totals(convex), ridge * unit_penalty, change
        )
        blends.append(convex + change[0])
    return Candidates(np.array(blends), np.zeros(len(blends)), hessian)


def usual_class_loss(stack: Stack) -> float:
    """On the training rows, of a pool under a middling ridge."""
    return float(stack.losses(stack.blended(_class_candidates(stack, (60.0,)).coefficients[-1])).mean())
