"""The last fit: weights for fixed, rounded conditions, on all the rows."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset
from rulewright.learning.additive.columns import padded
from rulewright.learning.additive.drafts import CONDITION, GIVEN, SLOTS
from rulewright.learning.additive.goals import TargetScale
from rulewright.learning.additive.loss import Goal
from rulewright.learning.additive.tuning import ALL_RULES, Effort, tune
from rulewright.learning.additive.vectors import Singles
from rulewright.model.inference import rule_fits
from rulewright.model.packed import PackedConditions
from rulewright.model.rounding import rounded_to_grain

_CHUNK = 16384
# Of a rule's weights, so many are tried as the one to make 0.
_PIVOTS = 16


def fit_matrix(conditions: PackedConditions, dataset: Dataset) -> Singles:
    """Each rule's fit to each row, as prediction computes it: (rules, padded rows)."""
    fits = np.zeros((len(conditions.rule_start) - 1, padded(len(dataset))), np.float32)
    for first in range(0, len(dataset), _CHUNK):
        chunk = dataset.values[first : first + _CHUNK]
        fits[:, first : first + len(chunk)] = rule_fits(conditions, chunk)
    return fits


def given_rules(signs: Sequence[float], first_column: int) -> np.ndarray:
    """Rule 0, then a rule for each of the columns from `first_column` on, which hold ready-made fits."""
    rules = np.zeros((len(signs) + 1, SLOTS), CONDITION)
    first = rules[1:, 0]
    first["kind"], first["sign"], first["weight_sign"] = GIVEN, 1.0, signs
    first["column"] = np.arange(first_column, first_column + len(signs))
    return rules


def settle(goal: Goal, fits: Singles, signs: Sequence[float], weights: Floats, steps: int) -> tuple[Singles, int]:
    """Fit `weights` in place. Gives each row's curvature, (outputs, rows), and the work done."""
    slopes, _, work = tune(goal, given_rules(signs, 0), weights, fits, Effort(steps, 0.003, False, ALL_RULES))
    return slopes[1], int(work)


def sparse_weights(weights: Floats, fits: Singles, curvature: Singles, ridge: float, price: float) -> None:
    """Adding one number to all of a rule's weights changes nothing: use that to make most 0, and drop the weak."""
    stride = 1 + fits.shape[1] // _CHUNK
    curvature = curvature[:, ::stride].astype(np.float64) * stride
    fits, totals = fits[:, ::stride], curvature.sum(axis=1) + 1e-9
    means = np.einsum("rn,kn->rk", fits, curvature) / totals
    stiffness = np.einsum("rn,kn->rk", fits * fits, curvature) - means**2 * totals + ridge
    classes = weights.shape[1]
    zeros = weights[1:] if classes <= _PIVOTS else np.sort(weights[1:])[:, :: ceil(classes / _PIVOTS)]
    shifted = weights[1:, None, :] - zeros[:, :, None]  # (rules, the weight that is made 0, classes)
    worth = shifted**2 * stiffness[:, None, :] / 2
    # Among equals, prefer small weights, then positive ones.
    pivots = (np.minimum(worth, price) + 1e-3 * np.abs(shifted) - 1e-4 * shifted).sum(axis=2).argmin(axis=1)
    shifted, worth = shifted[np.arange(len(fits)), pivots], worth[np.arange(len(fits)), pivots]
    weights[1:] = np.where(worth >= np.minimum(price, worth.max(axis=1, keepdims=True)), shifted, 0.0)
    weights[0] += ((shifted - weights[1:]) * means).sum(axis=0)


def published_weights(weights: Floats, goal: Goal, curvature: Singles, scale: TargetScale, classes: int) -> Floats:
    """One weight per class or in the target's units, rounded to about what the rows can tell apart."""
    if goal.regression:
        noise = scale.deviation / np.sqrt(curvature.sum(dtype=np.float64) / goal.total_weight)
        grain = noise / 20
    else:
        grain = 0.1 if goal.total_weight < 20_000 else 0.01
    if classes == 2:
        weights = np.hstack([np.maximum(-weights, 0), np.maximum(weights, 0)])
    weights = weights * scale.deviation
    weights[0] += scale.mean if goal.regression else -weights[0].min()
    return np.array([[rounded_to_grain(weight, grain) for weight in rule] for rule in weights.tolist()])
