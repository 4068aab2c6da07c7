"""The losses for a number whose rules may add or multiply."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset
from rulewright.data.targets import weighted_quantile
from rulewright.errors import InputError
from rulewright.learning.objectives.ceilings import published_product, top_of
from rulewright.learning.objectives.kernels import PINBALL, SQUARED_ERROR, Targets
from rulewright.learning.objectives.objective import (
    BALANCE,
    Objective,
    Published,
    Solution,
    TargetScale,
    padded_rows,
    round_factors,
    rounded,
)
from rulewright.learning.vectors import Singles
from rulewright.model.rounding import roundest

# What a learned rule is worth in free parameters, with its choice of columns and its ramps.
_FREEDOM_OF_A_RULE = 6


@dataclass(frozen=True)
class Amount(Objective):
    """A loss of the standardised error. The base is fitted last, so that it takes up the rounding of the rules."""

    multiplies: bool = False

    surcharge = 2.5  # A number says more about a row than a class does, so its models would be much larger.
    weight_scale = 8.0  # A standardised number takes far smaller weights than log odds do.

    @abstractmethod
    def standardisation(self, dataset: Dataset) -> TargetScale:
        """The best constant, and the usual distance from it."""

    @abstractmethod
    def losses(self, errors: Floats) -> Floats:
        """Of each truth less its prediction."""

    @abstractmethod
    def best_shift(self, totals: Floats, dataset: Dataset, floored: bool) -> float:
        """What to add to `totals`. If they are `floored`, one below 0 predicts 0."""

    @abstractmethod
    def best_factor(self, products: Floats, dataset: Dataset) -> float:
        """What to multiply `products` by."""

    def may_multiply(self, dataset: Dataset) -> bool:
        return bool(dataset.target.min() >= 0 and self.standardisation(dataset).centre > 0)

    def scale(self, dataset: Dataset) -> TargetScale:
        centre, spread = self.standardisation(dataset)
        if self.multiplies and centre <= 0:
            raise InputError(f"Rules that multiply predict above 0, which {dataset.schema.target!r} mostly is not.")
        return TargetScale(centre, min(spread, centre) if self.multiplies else spread)

    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        return padded_rows((dataset.target - scale.centre) / scale.spread)

    def targets(self, dataset: Dataset, scale: TargetScale) -> Targets:
        return super().targets(dataset, scale)._replace(growth=scale.spread / scale.centre if self.multiplies else 0.0)

    def highest_score(self, dataset: Dataset, scale: TargetScale) -> float:
        top = top_of(dataset.target) if self.multiplies else np.inf
        return float(np.log(top / scale.centre) * scale.centre / scale.spread) if top < np.inf else np.inf

    def publish(self, solution: Solution, dataset: Dataset, scale: TargetScale) -> Published:
        if self.multiplies:
            weights = round_factors(solution, scale.spread / scale.centre)
            return published_product(
                weights,
                np.exp(solution.totals(weights, len(dataset))),
                dataset.target,
                lambda predicted: self.best_factor(predicted, dataset),
                lambda predicted: (dataset.weights * self.losses((dataset.target - predicted) / scale.spread)).sum(),
            )
        grain = scale.spread / np.sqrt(solution.hessian.sum(dtype=np.float64) / dataset.weights.sum()) / 20
        weights, floored = rounded(solution.weights[1:, 0] * scale.spread, grain), bool(dataset.target.min() >= 0)
        leeway = min(grain / 2, max(BALANCE * abs(scale.centre), grain / 1000))
        base = roundest(self.best_shift(solution.totals(weights, len(dataset)), dataset, floored), leeway)
        can_fall_below = floored and base + weights[weights < 0].sum() < 1e-9 * abs(base)
        return Published(np.r_[base, weights][:, None], "floored" if can_fall_below else None)


class SquaredError(Amount):
    """A Gaussian likelihood with its variance profiled out. The training rows' predictions add up to their total."""

    name, kernel, dispersion_factor = "squared_error", SQUARED_ERROR, 1.0

    def standardisation(self, dataset: Dataset) -> TargetScale:
        mean = float(np.average(dataset.target, weights=dataset.weights))
        largest = float(np.abs(dataset.target - mean).max())
        if largest <= 1e-14 * abs(mean):
            return TargetScale(mean, abs(mean) or 1.0)
        variance = np.average(((dataset.target - mean) / largest) ** 2, weights=dataset.weights)
        return TargetScale(mean, largest * float(np.sqrt(variance)))

    def losses(self, errors: Floats) -> Floats:
        return errors**2

    def best_shift(self, totals: Floats, dataset: Dataset, floored: bool) -> float:
        shares = dataset.weights / dataset.weights.sum()
        mean = float((shares * dataset.target).sum())
        shift = mean - float((shares * totals).sum())
        # Newton's method. The mean prediction is convex in the shift, so the steps never overshoot.
        while floored and (excess := (shares * np.maximum(totals + shift, 0)).sum() - mean) > 1e-5 * mean > 0:
            shift -= float(excess / shares[totals + shift > 0].sum())
        return shift

    def best_factor(self, products: Floats, dataset: Dataset) -> float:
        return float((dataset.weights * dataset.target).sum() / (dataset.weights * products).sum())


@dataclass(frozen=True)
class Pinball(Amount):
    """An asymmetric Laplace likelihood with its scale profiled out. At the median it is absolute error."""

    quantile: float = 0.5

    name, kernel, dispersion_factor = "quantile", PINBALL, 0.5
    deep_gain = 0.55  # More than for a rate, since a few large values make an outer quantile's gain look larger.
    light = True  # Quantiles are fitted several at a time, so each has to be quick.

    def standardisation(self, dataset: Dataset) -> TargetScale:
        centre = weighted_quantile(dataset.target, dataset.weights, self.quantile)
        distance = float(np.average(np.abs(dataset.target - centre), weights=dataset.weights))
        return TargetScale(centre, distance or abs(centre) or 1.0)

    def targets(self, dataset: Dataset, scale: TargetScale) -> Targets:
        return super().targets(dataset, scale)._replace(parameter=float(self.quantile))

    def chance_gain(self, targets: Targets) -> float:
        """Koenker and Machado's factor: the sparser the targets are at the quantile, the more it moves by chance."""
        level, values, weights = self.quantile, targets.values[0].astype(np.float64), targets.weights.astype(np.float64)
        half = min(level, 1 - level) / 2
        low, high = (weighted_quantile(values, weights, level + step) for step in (-half, half))
        loss = float(np.average(self.losses(values), weights=weights))
        return max(level * (1 - level) * (high - low) / (2 * half * loss), 1.0) if loss else 1.0

    def publish(self, solution: Solution, dataset: Dataset, scale: TargetScale) -> Published:
        """New rows err more than training rows do, which pulls their cover toward a half. So the base aims beyond."""
        level, freedom = self.quantile, _FREEDOM_OF_A_RULE * len(solution.memberships) / dataset.weights.sum()
        aim = float(np.clip(level + (level - 0.5) * freedom, level / 2, (1 + level) / 2))
        return Amount.publish(replace(self, quantile=aim), solution, dataset, scale)

    def losses(self, errors: Floats) -> Floats:
        return np.maximum(self.quantile * errors, (self.quantile - 1) * errors)

    def best_shift(self, totals: Floats, dataset: Dataset, floored: bool) -> float:
        return weighted_quantile(dataset.target - totals, dataset.weights, self.quantile)

    def best_factor(self, products: Floats, dataset: Dataset) -> float:
        return max(weighted_quantile(dataset.target / products, dataset.weights, self.quantile), 1e-30)
