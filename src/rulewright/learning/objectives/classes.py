"""The losses for classes."""

from math import exp

import numpy as np

from rulewright.compiled import Ints
from rulewright.data.dataset import Dataset
from rulewright.learning.objectives.kernels import LOGISTIC, SOFTMAX
from rulewright.learning.objectives.objective import (
    Objective,
    Published,
    Solution,
    TargetScale,
    padded_rows,
    round_factors,
    rounded,
)
from rulewright.learning.vectors import Singles, padded
from rulewright.model.links import class_weights, log_odds_of
from rulewright.model.rounding import roundest

# In log odds: how far rounding may move the starting risk, and how far from even that may be.
_START_LEEWAY, _SUREST_START = 0.004, 25.0


class Softmax(Objective):
    """One score for each class."""

    name, kernel = "softmax", SOFTMAX

    def outputs(self, dataset: Dataset) -> int:
        return len(dataset.schema.classes)

    def strata(self, dataset: Dataset) -> Ints:
        return dataset.target

    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        one_hot = np.zeros((self.outputs(dataset), padded(len(dataset))), np.float32)
        one_hot[dataset.target, np.arange(len(dataset))] = 1
        return one_hot

    def publish(self, solution: Solution, dataset: Dataset, scale: TargetScale) -> Published:
        """Only differences between classes count, so the least intercept is made 0."""
        weights = np.vstack([solution.weights[0] - solution.weights[0].min(), solution.weights[1:]])
        return Published(rounded(weights, 0.1 if dataset.weights.sum() < 20_000 else 0.01))


class Logistic(Objective):
    """Two classes with one score, the later class's log odds. It is published as a starting risk and odds ratios."""

    name, kernel = "logistic", LOGISTIC
    weight_scale = 0.5  # Log odds w are two class weights ±w/2.

    def strata(self, dataset: Dataset) -> Ints:
        return dataset.target

    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        return padded_rows(dataset.target)

    def publish(self, solution: Solution, dataset: Dataset, scale: TargetScale) -> Published:
        """The start takes up the rounding of the rules, so that the expected number of events stays as fitted."""
        positive = dataset.with_positive().schema.positive_index
        toward, rows = 1.0 if positive else -1.0, len(dataset)
        weights = round_factors(solution, toward)
        moved = solution.totals(toward * solution.weights[1:, 0] - weights, rows)
        start = toward * solution.weights[0, 0] + np.average(moved, weights=solution.hessian[0, :rows] + 1e-30)
        risk = 1 / (1 + exp(-min(max(start, -_SUREST_START), _SUREST_START)))
        percent = roundest(100 * risk, 100 * _START_LEEWAY * risk * (1 - risk))
        log_odds = [log_odds_of(percent), *weights.tolist()]
        return Published(np.array([class_weights(each, positive) for each in log_odds]), "odds")
