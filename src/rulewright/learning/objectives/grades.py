"""Proportional odds: one score for ordered classes, which cutpoints divide into grades."""

from dataclasses import dataclass

import numpy as np

from rulewright.compiled import Floats, Ints
from rulewright.data.dataset import Dataset
from rulewright.learning.objectives.kernels import ORDINAL
from rulewright.learning.objectives.objective import (
    Objective,
    Published,
    Solution,
    TargetScale,
    padded_rows,
    round_factors,
)
from rulewright.learning.vectors import Singles
from rulewright.model.links import between_cutpoints
from rulewright.model.rounding import roundest

# Stands for the cutpoints below the first grade and above the last.
_FAR = 1000.0
# The weight of a made-up row of a grade that the rows lack, which keeps its cutpoints apart.
_ABSENT = 0.1
_SHARE_LEEWAY = 0.003
_NEWTON_STEPS = 30


@dataclass(frozen=True)
class ProportionalOdds(Objective):
    # For the search to hold still. Without any, those that suit a model of no rules.
    cutpoints: tuple[float, ...] = ()

    name, kernel = "proportional_odds", ORDINAL
    weight_scale = 1.0

    def strata(self, dataset: Dataset) -> Ints:
        return dataset.target

    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        ranks, edges = _ranks(dataset), np.r_[-_FAR, self.cutpoints or _marginal_cutpoints(dataset), _FAR]
        return padded_rows(edges[ranks], edges[ranks + 1])

    def revised(self, solution: Solution, dataset: Dataset, ridge: float) -> "ProportionalOdds":
        """The weights' common scale is fitted along with the cutpoints, or each would hold the other back."""
        weights = solution.weights[:, 0]
        totals = solution.totals(weights[1:], len(dataset))
        cutpoints, slope = self._fitted(totals, weights[0], dataset, ridge * float(weights[1:] @ weights[1:]))
        weights *= slope
        return ProportionalOdds(tuple((cutpoints + weights[0]).tolist()))

    def publish(self, solution: Solution, dataset: Dataset, scale: TargetScale) -> Published:
        weights = round_factors(solution)
        cutpoints, _ = self._fitted(solution.totals(weights, len(dataset)), solution.weights[0, 0], dataset, None)
        shares = np.maximum(between_cutpoints(np.zeros((1, 1)), cutpoints)[0], 1e-100).tolist()
        start = zip(dataset.schema.grades, (roundest(each, _SHARE_LEEWAY * each) for each in shares), strict=True)
        return Published(np.r_[0.0, weights][:, None], "ordinal", {"start": tuple(start)})

    def _fitted(self, totals: Floats, intercept: float, dataset: Dataset, ridge: float | None) -> tuple[Floats, float]:
        """Cutpoints for slope × totals, and the slope, by Newton's method. Without a `ridge` the slope stays 1."""
        ranks, count = _ranks(dataset), len(dataset.schema.grades)
        absent = np.flatnonzero(np.bincount(ranks, minlength=count) == 0)
        rows = np.r_[ranks, absent], np.r_[totals, [totals.mean()] * len(absent)]
        weights = np.r_[dataset.weights, [_ABSENT] * len(absent)]
        point = np.r_[np.array(self.cutpoints or _marginal_cutpoints(dataset)) - intercept, 1.0]
        free = slice(None) if ridge else slice(-1)
        loss, gradient, hessian = _likelihood(point, *rows, weights, ridge or 0.0)
        for _ in range(_NEWTON_STEPS):
            step = np.zeros(count)
            step[free] = np.linalg.solve((hessian + 1e-9 * np.eye(count))[free, free], gradient[free])
            while step @ gradient > 1e-4:
                moved = point - step
                in_order = (np.diff(moved[:-1]) > 0).all() and moved[-1] > 0
                if in_order and (trial := _likelihood(moved, *rows, weights, ridge or 0.0))[0] < loss:
                    point, (loss, gradient, hessian) = moved, trial
                    break
                step /= 2
            else:
                break
        return point[:-1], float(point[-1])


def _ranks(dataset: Dataset) -> Ints:
    return np.array(dataset.schema.ranks, np.int32)[dataset.target]


def _marginal_cutpoints(dataset: Dataset) -> Floats:
    counts = np.bincount(_ranks(dataset), dataset.weights, len(dataset.schema.grades))
    below = np.where(counts > 0, counts, _ABSENT).cumsum()
    return np.log(below[:-1] / (below[-1] - below[:-1]))


def _likelihood(
    point: Floats, ranks: Ints, totals: Floats, weights: Floats, ridge: float
) -> tuple[float, Floats, Floats]:
    """The loss at `point`, which is the cutpoints and then the slope, with its gradient and hessian."""
    count, slope, edges = len(point), point[-1], np.r_[-_FAR, point[:-1], _FAR]
    under, over = edges[ranks] - slope * totals, slope * totals - edges[ranks + 1]
    p_under, p_over = (1 / (1 + np.exp(-each.clip(-30, 30))) for each in (under, over))
    h_under, h_over = p_under * (1 - p_under), p_over * (1 - p_over)

    def by_grade(values: Floats | float) -> Floats:
        return np.bincount(ranks, weights * values, count).astype(np.float64)

    # A grade's width enters as -log(1 - exp(-width)), whichever row has the grade.
    sizes, apart = by_grade(1.0), 1 / np.expm1(np.minimum(np.diff(edges), 100))
    loss = (sizes * np.log1p(apart)).sum() - by_grade(np.log((1 - p_under) * (1 - p_over))).sum()
    by_lower, by_upper = by_grade(p_under) + sizes * apart, -by_grade(p_over) - sizes * apart
    gradient = np.r_[by_lower[1:] + by_upper[:-1], by_grade((p_over - p_under) * totals).sum() + ridge * slope]
    ties = sizes * apart * (1 + apart)
    diagonal = (by_grade(h_under) + ties)[1:] + (by_grade(h_over) + ties)[:-1]
    hessian = np.diag(np.r_[diagonal, by_grade((h_under + h_over) * totals**2).sum() + ridge])
    hessian[:-1, :-1] -= np.diag(ties[1:-1], 1) + np.diag(ties[1:-1], -1)
    hessian[-1, :-1] = hessian[:-1, -1] = -by_grade(h_under * totals)[1:] - by_grade(h_over * totals)[:-1]
    return float(loss + ridge * slope**2 / 2), gradient, hessian
