"""What a learner knows of a loss, and the rounding that the losses share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import log
from typing import Any, NamedTuple

import numpy as np

from rulewright.compiled import Floats, Ints
from rulewright.data.dataset import Dataset
from rulewright.learning.objectives.kernels import Targets
from rulewright.learning.vectors import Singles, padded
from rulewright.model.rounding import rounded_to_grain, roundest

# Rounding the base may move the training rows' total by this share.
BALANCE = 0.002
# Rounding moves a factor by a quarter of its standard error, but within these shares of it.
_FACTOR_LEEWAY = (1e-4, 0.03)


class TargetScale(NamedTuple):
    """A small score of s in the search stands for a prediction of centre + spread × s."""

    centre: float = 0.0
    spread: float = 1.0


class Solution(NamedTuple):
    """The end of a fit, on the search's scale."""

    weights: Floats  # (1 + rules, outputs), the intercept first
    memberships: Singles  # (rules, padded rows)
    hessian: Singles  # (outputs, padded rows)

    def totals(self, weights: Floats, rows: int) -> Floats:
        """What the rules add up to for each row, if they have these `weights`, (rules,)."""
        return np.einsum("r,rn->n", weights, self.memberships[:, :rows], dtype=np.float64)

    def standard_errors(self) -> Floats:
        """Of each rule's weight for the first output, were it the only rule."""
        hessian, memberships = self.hessian[0], self.memberships
        first = np.einsum("rn,n->r", memberships, hessian, dtype=np.float64)
        second = np.einsum("rn,rn,n->r", memberships, memberships, hessian, dtype=np.float64)
        return np.maximum(second - first**2 / (hessian.sum(dtype=np.float64) + 1e-30), 1e-9) ** -0.5


class Published(NamedTuple):
    """A solution as the model states it."""

    weights: Floats  # (1 + rules, the model's outputs), rounded to about what the rows can tell apart
    link: str | None = None  # None is the usual one.
    details: Mapping[str, Any] = {}  # Further fields of the `RuleModel`.


class Objective(ABC):
    """All that a learner knows of a loss. A loss is a negative log likelihood, summed over rows."""

    name: str
    kernel: int  # Its branch in `block_loss`.
    separable = True  # The loss is a sum of one term for each row.
    dispersion_factor = 0.0  # See `Targets`.
    surcharge = 0.0  # Added to the recipe's penalty for a condition.
    price_share = 1.0  # Of that penalty and a list's. Where every effect is weak, it pays to keep more of them.
    join_surcharge = 0.0  # Added for each condition after a rule's first.
    # If set, a deep search is made only where the first rules gain this much for each row. Noisy outcomes gain little
    # from it, for twice the conditions and many times the time.
    deep_gain = 0.0
    light = False  # The deep search is a light one, unless more than a screen of rules is allowed.
    weight_scale = 1.0  # Brings squared weights to the one scale on which recipes state the ridge.

    def outputs(self, dataset: Dataset) -> int:
        return 1

    def outcomes(self, dataset: Dataset) -> list[np.ndarray]:
        """Every array that `encode` reads. Rows that agree in these and in their columns may be merged."""
        return [dataset.target]

    def strata(self, dataset: Dataset) -> Ints:
        """A group for each row, numbered from 0. A sample keeps enough rows of each."""
        return np.zeros(len(dataset), np.int32)

    def thinning(self, dataset: Dataset) -> Floats | None:
        """For each row, a chance with which a search may keep it and lose little, if many rows say little."""
        return None

    def scale(self, dataset: Dataset) -> TargetScale:
        """The search starts at scores of 0 and takes steps of a few units, so this should bring the target there."""
        return TargetScale()

    @abstractmethod
    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        """What the kernel needs to know of each row: (any, padded rows)."""

    @abstractmethod
    def publish(self, solution: Solution, dataset: Dataset, scale: TargetScale) -> Published:
        """`dataset` holds the rows that the solution was fitted to."""

    def chance_gain(self, targets: Targets) -> float:
        """What a rule gains on noise, over what it would under the outcome's true likelihood."""
        return 1.0

    def may_multiply(self, dataset: Dataset) -> bool:
        """Whether the rules for this number could multiply, where they might also add."""
        return False

    def highest_score(self, dataset: Dataset, scale: TargetScale) -> float:
        """That at the ceiling which these rows' outcomes would give a model, if its rules multiply."""
        return np.inf

    def revised(self, solution: Solution, dataset: Dataset, ridge: float) -> "Objective | None":
        """With the parameters that its kernel holds still fitted anew, if it has any. It may rescale the weights."""
        return None

    def targets(self, dataset: Dataset, scale: TargetScale) -> Targets:
        return Targets(
            self.kernel,
            self.separable,
            self.outputs(dataset),
            self.encode(dataset, scale),
            padded_rows(dataset.weights)[0],
            float(dataset.weights.sum()),
            dispersion_factor=self.dispersion_factor,
        )


def padded_rows(*arrays: np.ndarray) -> Singles:
    rows = np.zeros((len(arrays), padded(len(arrays[0]))), np.float32)
    for row, array in zip(rows, arrays, strict=True):
        row[: len(array)] = array
    return rows


def rounded(weights: Floats, grain: float) -> Floats:
    return np.array([rounded_to_grain(weight, grain) for weight in weights.ravel().tolist()]).reshape(weights.shape)


def with_round_factor(weight: float, leeway: float) -> float:
    """A weight within about `leeway` whose exp() is a round number."""
    factor = float(np.exp(np.clip(weight, -600, 600)))
    return log(roundest(factor, leeway * factor))


def round_factors(solution: Solution, unit: float = 1.0) -> Floats:
    """The rules' weights times `unit`, as logarithms of round factors: (rules,)."""
    leeways = np.clip(abs(unit) * solution.standard_errors() / 4, *_FACTOR_LEEWAY)
    return np.array([*map(with_round_factor, (unit * solution.weights[1:, 0]).tolist(), leeways.tolist())])
