"""Weights for fixed conditions under a Gaussian prior, by Newton's method, with Laplace's estimate of the evidence.

Weights are (outputs, 1 + rules) here, the intercept first, and on the search's scale. Outputs are independent in the
prior, and the hessian ignores what ties them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats
from rulewright.learning.additive.guidance import membership_matrix
from rulewright.learning.additive.optimiser import NO_STEPS, tune
from rulewright.learning.additive.readable import Premise
from rulewright.learning.additive.rules import Penalties, given_rules
from rulewright.learning.additive.sampling import Sample
from rulewright.learning.objectives import Derivatives, Solution
from rulewright.learning.objectives.amounts import Amount
from rulewright.learning.objectives.grades import ProportionalOdds
from rulewright.learning.objectives.rates import Deviance
from rulewright.model.packed import pack_conditions
from rulewright.model.schema import Column

_STEPS, _HALVINGS = 40, 12
# In log likelihood: a step that promises less is not taken.
_TOLERANCE = 0.003
_CHUNK = 16384


class Prior(NamedTuple):
    mean: Floats  # (outputs, 1 + rules)
    covariance: Floats  # (outputs, 1 + rules, 1 + rules)


class Point(NamedTuple):
    """The likelihood at some weights."""

    weights: Floats
    loss: float
    gradient: Floats  # Like the weights.
    hessian: Floats  # Like a prior's covariance.
    by_row: Derivatives


class Posterior(NamedTuple):
    mode: Point
    covariance: Floats
    surprise: float  # Minus the log of the evidence.


class Likelihood:
    """Of one table's rows, given the weights of these premises."""

    def __init__(self, sample: Sample, premises: Sequence[Premise], derived: Sequence[Column]) -> None:
        self.dataset, self.objective, self.targets, self.scale = sample
        conditions = pack_conditions(premises, (*self.dataset.schema.columns, *derived), True)
        self.memberships = membership_matrix(conditions, self.dataset, derived)
        self._rules = given_rules([0.0] * len(premises), 0)
        self.work = 2.0 * self.memberships.size

    @property
    def units(self) -> tuple[float, float]:
        """A model's total is the first plus the second times the search's score."""
        centre, spread = self.scale
        if isinstance(self.objective, Deviance):
            return float(np.log(centre)), 1.0
        if isinstance(self.objective, Amount) and self.objective.multiplies:
            return float(np.log(centre)), spread / centre
        return centre, spread

    def coverage(self) -> Floats:
        return (self.memberships * self.targets.weights).sum(axis=1, dtype=np.float64) / self.targets.total_weight

    def at(self, weights: Floats) -> Point:
        (by_score, row_hessian), loss, work = tune(
            self.targets, Penalties(0.0), self._rules, weights.T.copy(), self.memberships, NO_STEPS
        )
        gradient, hessian = np.zeros(weights.shape), np.zeros((*weights.shape, weights.shape[1]))
        for first in range(0, self.memberships.shape[1], _CHUNK):
            rows = slice(first, first + _CHUNK)
            inputs = np.vstack([np.ones(by_score[0, rows].shape), self.memberships[:, rows]])
            gradient += by_score[:, rows] @ inputs.T
            for output, each in enumerate(row_hessian):
                hessian[output] += (inputs * each[rows]) @ inputs.T
        self.work += work + 0.1 * hessian.size * (by_score.shape[1] + 10 * weights.shape[1]) + 1e5
        return Point(weights, loss + self._constant(), gradient, hessian, Derivatives(by_score, row_hessian))

    def _constant(self) -> float:
        """What the kernels leave out of the loss, and two fits of one table may differ in."""
        if isinstance(self.objective, ProportionalOdds):
            lower, upper = self.targets.values[:, : len(self.dataset)].astype(np.float64)
            return -float(self.dataset.weights @ np.log(-np.expm1(np.minimum(lower - upper, -1e-6))))
        return self.targets.total_weight * float(np.log(self.scale.spread)) * isinstance(self.objective, Amount)

    def solution(self, point: Point) -> Solution:
        return Solution(point.weights.T.copy(), self.memberships, point.by_row.hessian)

    def revised(self, point: Point) -> Point | None:
        """The same weights, once the objective has fitted the parameters that its kernel holds still, if it has any."""
        objective = self.objective.revised(self.solution(point), self.dataset, 0.0)
        if objective is None:
            return None
        self.objective, self.targets = objective, objective.targets(self.dataset, self.scale)
        return self.at(point.weights)

    def posterior(self, prior: Prior, start: Point, used: np.ndarray) -> Posterior:
        """Only the `used` weights are fitted, and the others are 0."""
        block, point = among(used), start
        mean, precision = prior.mean[:, used], np.linalg.inv(prior.covariance[block])
        if np.delete(start.weights, used, axis=1).any():
            point = self.at(start.weights * np.isin(np.arange(start.weights.shape[1]), used))

        def penalised(point: Point) -> tuple[float, Floats]:
            pull = np.einsum("kij,kj->ki", precision, away := point.weights[:, used] - mean)
            return point.loss + float(np.vdot(away, pull)) / 2, point.gradient[:, used] + pull

        loss, gradient = penalised(point)
        for _ in range(_STEPS):
            step = np.zeros_like(point.weights)
            step[:, used] = np.linalg.solve(point.hessian[block] + precision, gradient[..., None])[..., 0]
            if not np.vdot(step[:, used], gradient) > 2 * _TOLERANCE:
                break
            trials = (self.at(point.weights - step / 2**halvings) for halvings in range(_HALVINGS))
            if (better := next((each for each in trials if penalised(each)[0] < loss), None)) is None:
                break
            point, (loss, gradient) = better, penalised(better)
        curvature = point.hessian[block] + precision
        volume = np.linalg.slogdet(curvature)[1].sum() - np.linalg.slogdet(precision)[1].sum()
        return Posterior(point, np.linalg.inv(curvature), loss + float(volume) / 2)


def among(used: np.ndarray) -> tuple[slice, np.ndarray, np.ndarray]:
    """An index for the part of a hessian or covariance that concerns these weights."""
    return slice(None), used[:, None], used
