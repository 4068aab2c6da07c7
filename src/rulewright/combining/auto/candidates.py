"""Always-on blends under weak to strong shrinkage, for validation to choose among."""

from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from rulewright.combining.auto.stack import Stack, Units, penalised_fit
from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.evaluation.metrics import likelihood_losses

# Each ridge, in rows' worth of evidence for a pool of 20 models, with its log odds before validation.
# Validation on a small table is noisy, and there these odds decide.
_RIDGES = {0.3: -3.0, 2.0: -2.0, 10.0: -1.0, 40.0: 0.0, 160.0: 0.0, 800.0: -1.0}
_USUAL_RIDGE = 60.0
_EQUAL_ODDS, _SINGLE_ODDS, _CONVEX_ODDS, _RECALIBRATED_ODDS = -2.0, -1.0, -2.5, -1.5
# Pulls, in rows' worth: of convex weights toward equal ones, of the offset toward 0, and of the scale toward 1.
_CONVEX_PULL, _OFFSET_PULL, _SCALE_PULL = 5.0, 3.0, 1000.0
# A row counts half when its squared error, or the models' variance on it, is this many times the usual one.
_OUTLYING = 5.0
# A model looks like junk if its correlation with the truth is within so many standard errors of 0, and under this
# share of the best model's. Its ridge is then so many times stiffer, which enough rows can still overcome.
_JUNK_ERRORS, _JUNK_SHARE, _JUNK_STIFFNESS = 3.0, 0.4, 100.0
_LEAST_NOISE = 1e-12
# A first fit, on at most so many rows, only finds the wild ones.
_PILOT_ROWS = 10_000
_CHUNK = 512

_LOG_FLOORS = (0.0001, 0.003, 0.03, 0.3)


class Candidates(NamedTuple):
    coefficients: Floats  # (candidates, members + outputs)
    log_odds: Floats
    curvature: Floats  # Of the loss in the coefficients, in units of the noise.
    noise: float


def best_units(table: PredictionTable) -> Units:
    if not table.schema.classes:
        spread = float(table.target.std()) or float(np.nanstd(table.predictions)) or 1.0
        return Units(float(table.target.mean()), spread)

    def loss(units: Units) -> float:
        stack = units.stack(table)
        return float(stack.losses(stack.totals(_class_blend(stack)[0])).mean())

    # Every floor has as many weights, so their training losses compare fairly.
    return min((Units(log_floor=floor) for floor in _LOG_FLOORS), key=loss)


def candidates(stack: Stack) -> Candidates:
    return _number_candidates(stack) if stack.n_outputs == 1 else _class_candidates(stack)


def _class_candidates(stack: Stack) -> Candidates:
    """Log-linear pools shrunk toward the convex blend, and the best model. Each fit starts the next, weaker one."""
    ridges = sorted(_RIDGES, reverse=True)
    fits, change = [], None
    for ridge in ridges:
        coefficients, change, curvature = _class_blend(stack, ridge, change)
        fits.append(coefficients)
    best = likelihood_losses(stack.predictions, stack.target).mean(axis=0).argmin()
    fits.append(_stretch(stack) * np.eye(len(curvature))[best])
    return Candidates(np.array(fits), np.array([*(_RIDGES[ridge] for ridge in ridges), _SINGLE_ODDS]), curvature, 1.0)


def _stretch(stack: Stack) -> float:
    """A floor flattens the logs, so weights must be that much larger to say the same."""
    return 1 + 3 * (stack.units.log_floor or 0.0)


def _class_blend(
    stack: Stack, ridge: float = _USUAL_RIDGE, start: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    """The coefficients, their change from the convex weights, and the curvature."""
    count, outputs, stretch = stack.n_members, stack.n_outputs, _stretch(stack)
    misses = (stack.predictions - np.eye(outputs)[stack.target][:, :, None]).reshape(-1, count)
    convex = _convex_weights(misses.T @ misses, len(stack))
    centre = np.concatenate([stretch * convex, np.zeros(outputs)])
    penalty = ridge * np.diag(np.concatenate([np.full(count, count / 20 / stretch**2), np.ones(outputs)]))
    change, curvature = penalised_fit(stack, np.ones((1, len(stack))), stack.totals(centre), penalty, start)
    return centre + change[0], change, curvature


class _Moments:
    """Weighted sums of products of the predictions, a constant and the truth: all that least squares needs."""

    def __init__(self, inputs: Floats, truth: Floats, weights: Floats) -> None:
        self.rows, self.count = inputs.shape
        roots = np.sqrt(weights / weights.mean())
        sums = np.zeros((self.count + 2, self.count + 2))
        for start in range(0, self.rows, _CHUNK):
            rows = slice(start, start + _CHUNK)
            block = np.column_stack([inputs[rows], np.ones(len(truth[rows])), truth[rows]])
            block *= roots[rows, None]
            sums += block.T @ block
        self.gram, self.cross = sums[:-1, :-1], sums[:-1, -1]
        cross = self.cross[:-1]
        errors = self.gram[:-1, :-1] - cross - cross[:, None] + sums[-1, -1]
        self.best = int(np.diag(errors).argmin())
        telling = _telling(sums)
        self.convex = np.zeros(self.count + 1)
        self.convex[:-1][telling] = _convex_weights(errors[np.ix_(telling, telling)], self.rows)
        self.stiffness = _stiffness(errors, self.convex[:-1], telling)

    def curvature(self, ridge: float, noise: float) -> Floats:
        # The relative term keeps copies of one model apart when the noise is near 0.
        pulls = np.append(ridge * noise * self.stiffness, _OFFSET_PULL)
        return self.gram + np.diag(pulls + 1e-11 * np.diag(self.gram))

    def freed(self, ridge: float, noise: float) -> Floats:
        """Ridge regression toward the convex blend: weights may be negative, and add up to anything."""
        return self.convex + np.linalg.solve(self.curvature(ridge, noise), self.cross - self.gram @ self.convex)


def _convex_weights(errors: Floats, rows: int) -> Floats:
    """Non-negative weights that add up to 1 and minimise w'·errors·w. Scaled, this is non-negative least squares."""
    sizes = np.diag(errors)
    pull = _CONVEX_PULL * max(sizes.min() / rows, _LEAST_NOISE)
    factor = np.linalg.cholesky(errors + np.diag(pull + 1e-9 * np.abs(sizes)))
    weights = nnls(factor.T, solve_triangular(factor, np.ones(len(errors)), lower=True), maxiter=30 * len(errors))[0]
    return weights / weights.sum()


def _telling(sums: Floats) -> NDArray[np.bool_]:
    """Which models say something of the truth. Among many that do not, some would earn a weight by luck."""
    rows = sums[-2, -2]
    covariances = sums - np.outer(sums[-2], sums[-2]) / rows
    spreads = np.sqrt(np.maximum(np.diag(covariances), 1e-12 * np.diag(sums) + _LEAST_NOISE))
    correlations = np.abs(covariances[-1, :-2]) / (spreads[-1] * spreads[:-2])
    return correlations >= min(_JUNK_ERRORS / np.sqrt(rows), _JUNK_SHARE * correlations.max())


def _stiffness(errors: Floats, convex: Floats, telling: NDArray[np.bool_]) -> Floats:
    """Each weight's multiple of the ridge. A model that strays far from the blend moves it more, and is held harder."""
    shared = errors @ convex
    departures = np.maximum(np.diag(errors) - 2 * shared + convex @ shared, 0)
    # Part of the blend's own error is added, or the weight of a model that is nearly the blend would be free.
    sizes = departures + 0.1 * max(float(convex @ shared), _LEAST_NOISE)
    return sizes / np.median(sizes[telling]) * len(sizes) / 20 * np.where(telling, 1, _JUNK_STIFFNESS)


def _number_candidates(stack: Stack) -> Candidates:
    """Rows with a wild error, or on which the models disagree wildly, count less: they would decide every weight."""
    inputs, truth, count = stack.inputs[:, 0], stack.target, stack.n_members
    variances = np.maximum(np.einsum("rm,rm->r", inputs, inputs) / count - inputs.mean(axis=1) ** 2, 0)
    usual = np.median(variances)
    calm = 1 / (1 + variances / (_OUTLYING * usual)) if usual > _LEAST_NOISE else np.ones(len(truth))
    pilot = slice(None, None, ceil(len(truth) / _PILOT_ROWS))
    moments = _Moments(inputs[pilot], truth[pilot], calm[pilot])
    noise = _noise(truth[pilot] - inputs[pilot] @ moments.convex[:-1], calm[pilot])
    errors = truth - stack.totals(moments.freed(_USUAL_RIDGE, noise))[:, 0]
    weights = calm / (1 + errors**2 / (_OUTLYING * max(errors.var(), _LEAST_NOISE)))
    moments, noise = _Moments(inputs, truth, weights), _noise(errors, weights)
    freed = [_recalibrated(stack, moments.freed(ridge, noise), noise) for ridge in _RIDGES]
    equal = np.append(np.full(count, 1 / count), 0.0)
    return Candidates(
        np.array(
            [
                equal,
                np.eye(count + 1)[moments.best],
                moments.convex,
                _recalibrated(stack, moments.convex, noise),
                *freed,
            ]
        ),
        np.array([_EQUAL_ODDS, _SINGLE_ODDS, _CONVEX_ODDS, _RECALIBRATED_ODDS, *_RIDGES.values()]),
        moments.curvature(1.0, noise) / noise,
        noise,
    )


def _noise(errors: Floats, weights: Floats) -> float:
    return max(float(np.average(errors**2, weights=weights)), _LEAST_NOISE)


def _recalibrated(stack: Stack, coefficients: Floats, noise: float) -> Floats:
    """Refit the scale and the offset with every row counting alike. Uneven weights would bias a skewed target."""
    blend = stack.totals(coefficients)[:, 0]
    design = np.array([blend, np.ones(len(blend))])
    pulls = np.diag([_SCALE_PULL * noise, _OFFSET_PULL])
    stretch, shift = np.linalg.solve(design @ design.T + pulls, design @ (stack.target - blend))
    result = coefficients * (1 + stretch)
    result[-1] += shift
    return result
