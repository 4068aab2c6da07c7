"""The loss of a prediction, and how sure a mean of losses is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.data.folds import Indices
from rulewright.model.combiner_inference import LEAST_PROBABILITY


def row_losses(answers: Floats, target: NDArray[Any]) -> Floats:
    """Squared error or log loss, from (rows, outputs) answers. Further axes, such as one of models, are kept."""
    if answers.shape[1] == 1:
        return (answers[:, 0].T - target).T ** 2
    return -np.log(np.maximum(answers[np.arange(len(target)), target], LEAST_PROBABILITY))


def standard_error(values: Floats, clusters: Indices) -> float:
    """Of the mean of `values`, where rows of one cluster may err together. Infinite if there is only one."""
    count = np.count_nonzero(np.bincount(clusters))
    if count < 2:
        return np.inf
    sums = np.bincount(clusters, values - values.mean())
    return float(np.sqrt(sums @ sums * count / (count - 1)) / len(values))


def significance(differences: Floats, clusters: Indices) -> float:
    """The mean of `differences` in standard errors."""
    return float(differences.mean() / (standard_error(differences, clusters) + 1e-300))
