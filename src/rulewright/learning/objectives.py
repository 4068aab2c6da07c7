"""The losses that additive rules minimise: one `Objective` each, with the kernel for its gradient and hessian.

A learner sees only scores (sums of weight × membership) and the derivatives of the loss by them. To add a loss, write
its kernel, give it a code and a branch in `block_loss`, subclass `Objective`, list it in `OBJECTIVES`, and let
`objective_for` choose it. The code is a value and not a type, so the search is compiled once for all losses.

- Anything known for each row (an offset, an event flag, a sort order) is one more row of what `encode` gives.
- A constant (a quantile, a Tweedie power) goes in `parameters`.
- A loss that ties rows together (Cox) sets `separable = False`, and its kernel gets all rows as one block.
- A nuisance parameter is profiled out: a dispersion in `profile_dispersion`, any other (ordinal thresholds) inside a
  kernel that is not separable. At its optimum it adds nothing to the gradient.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, Ints, summing_helper
from rulewright.data.dataset import Dataset
from rulewright.learning.vectors import ONE, ZERO, Singles, fill, logarithm, negative_exp, padded
from rulewright.model.rounding import rounded_to_grain

_SQUARED_ERROR, _LOGISTIC, _SOFTMAX = range(3)
# Of the target's variance: residuals below this are not worth another condition.
_NOISE_FLOOR = 1e-4


class Targets(NamedTuple):
    """An objective and a table's outcomes, as kernels take them. Threads share it, so kernels must not write to it."""

    kernel: int
    separable: bool
    outputs: int  # Scores for each row.
    values: Singles  # (any, padded rows), from `Objective.encode`
    weights: Singles  # (padded rows,); 0 in the padding, where the loss must still be finite
    total_weight: float
    parameters: Floats


class Derivatives(NamedTuple):
    """Of the weighted loss, by each score. Both are (outputs, padded rows)."""

    gradient: Singles
    hessian: Singles  # The diagonal, or a stand-in for it. Never negative.


class TargetScale(NamedTuple):
    """A score of s in the search stands for centre + spread × s in the model."""

    centre: float = 0.0
    spread: float = 1.0


class Solution(NamedTuple):
    """The end of a fit, on the search's scale."""

    weights: Floats  # (1 + rules, outputs), the intercept first
    memberships: Singles  # (rules, padded rows)
    hessian: Singles  # (outputs, padded rows)


class Objective(ABC):
    """All that a learner knows of a loss. A loss is a negative log likelihood, summed over rows."""

    name: str
    link: str  # What turns the published model's totals into predictions.
    metric: str  # What such a model is usually judged by.
    kernel: int  # Its branch in `block_loss`.
    separable = True  # The loss is a sum of one term for each row.
    parameters: tuple[float, ...] = ()
    surcharge = 0.0  # Added to the recipe's penalty for a condition.
    weight_scale = 1.0  # Brings squared weights to the one scale on which recipes state the ridge.

    def outputs(self, dataset: Dataset) -> int:
        return 1

    def outcomes(self, dataset: Dataset) -> list[np.ndarray]:
        """Every array that `encode` reads. Rows that agree in these and in their columns may be merged."""
        return [dataset.target]

    def strata(self, dataset: Dataset) -> Ints:
        """A group for each row, numbered from 0. A sample keeps enough rows of each."""
        return np.zeros(len(dataset), np.int32)

    def scale(self, dataset: Dataset) -> TargetScale:
        """The search starts at scores of 0 and takes steps of a few units, so this should bring the target there."""
        return TargetScale()

    @abstractmethod
    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        """What the kernel needs to know of each row: (any, padded rows)."""

    @abstractmethod
    def publish(self, solution: Solution, targets: Targets, scale: TargetScale) -> Floats:
        """The model's weights, (1 + rules, the model's outputs), rounded to about what the rows can tell apart."""

    def targets(self, dataset: Dataset, scale: TargetScale) -> Targets:
        return Targets(
            self.kernel,
            self.separable,
            self.outputs(dataset),
            self.encode(dataset, scale),
            _padded_rows(dataset.weights)[0],
            float(dataset.weights.sum()),
            np.array(self.parameters, np.float64),
        )


class SquaredError(Objective):
    """A Gaussian likelihood of the standardised target, with its variance profiled out."""

    name, link, metric, kernel = "squared_error", "identity", "rmse", _SQUARED_ERROR
    surcharge = 2.5  # A number says more about a row than a class does, so its models would be much larger.
    weight_scale = 8.0  # A standardised number takes far smaller weights than log odds do.

    def scale(self, dataset: Dataset) -> TargetScale:
        mean = float(np.average(dataset.target, weights=dataset.weights))
        largest = float(np.abs(dataset.target - mean).max())
        if largest <= 1e-14 * abs(mean):
            return TargetScale(mean, abs(mean) or 1.0)
        variance = np.average(((dataset.target - mean) / largest) ** 2, weights=dataset.weights)
        return TargetScale(mean, largest * float(np.sqrt(variance)))

    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        return _padded_rows((dataset.target - scale.centre) / scale.spread)

    def publish(self, solution: Solution, targets: Targets, scale: TargetScale) -> Floats:
        noise = scale.spread / np.sqrt(solution.hessian.sum(dtype=np.float64) / targets.total_weight)
        weights = solution.weights * scale.spread
        weights[0] += scale.centre
        return _rounded(weights, noise / 20)


class Softmax(Objective):
    """One score for each class."""

    name, link, metric, kernel = "softmax", "softmax", "log_loss", _SOFTMAX

    def outputs(self, dataset: Dataset) -> int:
        return len(dataset.schema.classes)

    def strata(self, dataset: Dataset) -> Ints:
        return dataset.target

    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        one_hot = np.zeros((self.outputs(dataset), padded(len(dataset))), np.float32)
        one_hot[dataset.target, np.arange(len(dataset))] = 1
        return one_hot

    def publish(self, solution: Solution, targets: Targets, scale: TargetScale) -> Floats:
        return _class_weights(solution.weights, targets)


class Logistic(Objective):
    """Two classes with one score, the later class's log odds. It is published as a weight for each class."""

    name, link, metric, kernel = "logistic", "softmax", "log_loss", _LOGISTIC
    weight_scale = 0.5  # Log odds w are two class weights ±w/2.

    def strata(self, dataset: Dataset) -> Ints:
        return dataset.target

    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        return _padded_rows(dataset.target)

    def publish(self, solution: Solution, targets: Targets, scale: TargetScale) -> Floats:
        log_odds = solution.weights
        return _class_weights(np.hstack([np.maximum(-log_odds, 0), np.maximum(log_odds, 0)]), targets)


OBJECTIVES = {objective.name: objective for objective in (SquaredError(), Logistic(), Softmax())}


def objective_for(dataset: Dataset) -> Objective:
    classes = len(dataset.schema.classes)
    if not classes:
        return OBJECTIVES["squared_error"]
    return OBJECTIVES["logistic" if classes == 2 else "softmax"]


def _padded_rows(*arrays: np.ndarray) -> Singles:
    rows = np.zeros((len(arrays), padded(len(arrays[0]))), np.float32)
    for row, array in zip(rows, arrays, strict=True):
        row[: len(array)] = array
    return rows


def _class_weights(weights: Floats, targets: Targets) -> Floats:
    """Only differences between classes count, so the least intercept is made 0."""
    weights = np.vstack([weights[0] - weights[0].min(), weights[1:]])
    return _rounded(weights, 0.1 if targets.total_weight < 20_000 else 0.01)


def _rounded(weights: Floats, grain: float) -> Floats:
    return np.array([[rounded_to_grain(weight, grain) for weight in rule] for rule in weights.tolist()])


@summing_helper
def block_loss(targets: Targets, first: int, stop: int, derivatives: Derivatives, workspace: Singles) -> float:
    """The loss of the rows from `first` up to `stop`, whose `derivatives` it writes.

    On entry `derivatives.gradient` holds those rows' scores: working in place keeps a block in the CPU's cache.
    `workspace` is (2, at least stop - first).
    """
    if targets.kernel == _SOFTMAX:
        return _softmax(targets, first, stop, derivatives, workspace)
    scores, hessian = derivatives.gradient[0][first:stop], derivatives.hessian[0][first:stop]
    truth, weights = targets.values[0][first:stop], targets.weights[first:stop]
    if targets.kernel == _LOGISTIC:
        return _logistic(scores, truth, weights, hessian)
    return _squared_error(scores, truth, weights, hessian)


@summing_helper
def profile_dispersion(targets: Targets, total: float) -> tuple[float, float]:
    """From the sum of `block_loss` over all blocks: the loss, and the dispersion by which to divide its derivatives.

    Squared error is measured against the residual variance, so that one penalty suits noisy and exact targets.
    """
    if targets.kernel == _SQUARED_ERROR:
        variance = total / targets.total_weight + _NOISE_FLOOR
        return targets.total_weight * np.log(variance) / 2, variance
    return total, 1.0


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
