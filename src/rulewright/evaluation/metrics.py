"""What a fit on one fold is measured by."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, Ints, brief_kernel
from rulewright.model.inference import probabilities, winners

# The columns of a fold's result. For regression, ERROR is the squared error as a share of the table's variance.
ERROR, BALANCED_ERROR, LOG_LOSS, CONDITIONS, WORK = range(5)
_LEAST_PROBABILITY = 1e-6


class Metric(NamedTuple):
    label: str
    weights: tuple[float, float, float]  # Of ERROR, BALANCED_ERROR and LOG_LOSS in its loss.
    rising: bool = True  # The score is 1 - loss. Otherwise it is the loss.
    regression: bool = False

    def losses(self, results: Floats) -> Floats:
        return (results[..., :CONDITIONS] * self.weights).sum(axis=-1)

    def score(self, loss: float) -> float:
        return float(1 - loss if self.rising else loss)


METRICS = {
    "accuracy": Metric("accuracy", (1, 0, 0)),
    "balanced_accuracy": Metric("balanced accuracy", (0, 1, 0)),
    "log_loss": Metric("log loss", (0, 0, 1), rising=False),
    # Log loss moves with every row, so this separates close candidates with less noise than accuracy alone.
    "blend": Metric("blend", (0.75, 0.25, 0.25)),
    "r2": Metric("R²", (1, 0, 0), regression=True),
}


@brief_kernel
def class_losses(scores: Floats, inference: int, target: Ints, shares: Floats) -> tuple[float, float, float]:
    """ERROR, BALANCED_ERROR and LOG_LOSS. `shares` is (rows, 2): each row's part in a plain and a balanced mean."""
    predicted, chances = winners(scores), probabilities(scores, inference)
    error = balanced_error = log_loss = 0.0
    for row in range(len(target)):
        if predicted[row] != target[row]:
            error += shares[row, 0]
            balanced_error += shares[row, 1]
        log_loss -= shares[row, 0] * np.log(max(chances[row, target[row]], _LEAST_PROBABILITY))
    return error, balanced_error, log_loss
