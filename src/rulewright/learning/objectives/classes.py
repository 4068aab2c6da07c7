"""The losses for classes."""

import numpy as np

from rulewright.compiled import Floats, Ints
from rulewright.data.dataset import Dataset
from rulewright.learning.objectives.kernels import LOGISTIC, SOFTMAX
from rulewright.learning.objectives.objective import Objective, Published, Solution, TargetScale, padded_rows, rounded
from rulewright.learning.vectors import Singles, padded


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
        return _class_weights(solution.weights, dataset)


class Logistic(Objective):
    """Two classes with one score, the later class's log odds. It is published as a weight for each class."""

    name, kernel = "logistic", LOGISTIC
    weight_scale = 0.5  # Log odds w are two class weights ±w/2.

    def strata(self, dataset: Dataset) -> Ints:
        return dataset.target

    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        return padded_rows(dataset.target)

    def publish(self, solution: Solution, dataset: Dataset, scale: TargetScale) -> Published:
        log_odds = solution.weights
        return _class_weights(np.hstack([np.maximum(-log_odds, 0), np.maximum(log_odds, 0)]), dataset)


def _class_weights(weights: Floats, dataset: Dataset) -> Published:
    """Only differences between classes count, so the least intercept is made 0."""
    weights = np.vstack([weights[0] - weights[0].min(), weights[1:]])
    return Published(rounded(weights, 0.1 if dataset.weights.sum() < 20_000 else 0.01))
