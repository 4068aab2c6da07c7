"""Poisson, Tweedie and gamma deviance: the variance grows with a power of the mean, and rules multiply."""

from dataclasses import dataclass

import numpy as np

from rulewright.compiled import Floats, Ints
from rulewright.data.dataset import Dataset
from rulewright.errors import InputError
from rulewright.learning.objectives.ceilings import published_product, top_of
from rulewright.learning.objectives.kernels import TWEEDIE, Targets
from rulewright.learning.objectives.objective import (
    Objective,
    Published,
    Solution,
    TargetScale,
    padded_rows,
    round_factors,
)
from rulewright.learning.vectors import Singles

POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
# Where under this share of the rows have an event, the others are thinned, which adds the second share to the variance.
_RARE, _ADDED_VARIANCE, _LEAST_CHANCE = 0.25, 0.2, 0.02


def tweedie_losses(rates: Floats, means: Floats | float, power: float) -> Floats:
    """Half of each row's deviance, but for a term that the mean does not change."""
    means = np.maximum(means, 1e-100)
    expected = np.log(means) if power == 2 else means ** (2 - power) / (2 - power)
    return expected - rates * (np.log(means) if power == 1 else means ** (1 - power) / (1 - power))


def deviances(rates: Floats, means: Floats | float, power: float) -> Floats:
    return 2 * (tweedie_losses(rates, means, power) - tweedie_losses(rates, rates, power))


def _check_target(dataset: Dataset, loss: str) -> None:
    name, least = dataset.schema.target, dataset.target.min()
    if least < 0:
        raise InputError(f"The {loss} loss needs a target that is never negative, but {name!r} has {least:g}.")
    if least == 0 and loss == "gamma":
        raise InputError(f"The gamma loss needs a target above 0, but {name!r} has zeros. The tweedie loss takes them.")


@dataclass(frozen=True)
class Deviance(Objective):
    """A quasi-likelihood, so that counts which vary more than Poisson's need more evidence for a condition."""

    name: str

    kernel = TWEEDIE
    price_share, weight_scale = 0.4, 3.0
    deep_gain = 0.4  # Below this, most of the outcome is left unexplained.

    def outcomes(self, dataset: Dataset) -> list[np.ndarray]:
        return [*dataset.rates()]

    def strata(self, dataset: Dataset) -> Ints:
        return (dataset.target > 0).astype(np.int32)

    def thinning(self, dataset: Dataset) -> Floats | None:
        """A row that expects m events adds m to a gradient's variance. To keep it by a chance p adds m²(1/p - 1)."""
        events, exposure = dataset.target > 0, dataset.rates()[1] * dataset.weights
        if not 0 < events.mean() < _RARE:
            return None
        expected = exposure * (dataset.weights[events].sum() / exposure.sum())
        return np.where(events, 1.0, np.maximum(expected / (expected + _ADDED_VARIANCE), _LEAST_CHANCE))

    def scale(self, dataset: Dataset) -> TargetScale:
        _check_target(dataset, self.name)
        mean = self._best_factor(np.ones(len(dataset)), dataset)
        return TargetScale(mean, mean)

    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        """Rates and exposures with means of 1."""
        rates, exposure = dataset.rates()
        rates, exposure = rates / scale.centre, exposure / np.average(exposure, weights=dataset.weights)
        return padded_rows(rates, exposure, tweedie_losses(rates, rates, POWERS[self.name]))

    def targets(self, dataset: Dataset, scale: TargetScale) -> Targets:
        """The mean deviance misjudges the dispersion of rare or skewed outcomes. The gradient's variance does not."""
        targets, power = super().targets(dataset, scale), POWERS[self.name]
        rates, exposure, least = targets.values[:, : len(dataset)].astype(np.float64)
        variance = (dataset.weights * (exposure * (rates - 1)) ** 2).sum()
        deviance = 2 * (dataset.weights * exposure * (tweedie_losses(rates, 1.0, power) - least)).sum()
        return targets._replace(parameter=power, dispersion_factor=float((variance + 1e-6) / (deviance + 1e-6)))

    def highest_score(self, dataset: Dataset, scale: TargetScale) -> float:
        return float(np.log(top_of(dataset.rates()[0]) / scale.centre))

    def publish(self, solution: Solution, dataset: Dataset, scale: TargetScale) -> Published:
        weights, (rates, exposure) = round_factors(solution), dataset.rates()
        return published_product(
            weights,
            np.exp(solution.totals(weights, len(dataset))),
            rates,
            lambda means: self._best_factor(means, dataset),
            lambda means: (dataset.weights * exposure * tweedie_losses(rates, means, POWERS[self.name])).sum(),
        )

    def _best_factor(self, products: Floats, dataset: Dataset) -> float:
        rates, exposure = dataset.rates()
        weights = dataset.weights * exposure * products ** (1 - POWERS[self.name])
        # A fold may hold no event at all.
        return max(float((weights * rates).sum() / ((weights * products).sum() or 1.0)), 1e-30)
