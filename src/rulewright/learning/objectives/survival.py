"""Cox's proportional hazards, for the time to an event that may not have come yet."""

import numpy as np

from rulewright.compiled import Floats, Ints
from rulewright.data.dataset import Dataset
from rulewright.learning.objectives.kernels import COX
from rulewright.learning.objectives.objective import (
    Objective,
    Published,
    Solution,
    TargetScale,
    padded_rows,
    round_factors,
)
from rulewright.learning.vectors import Singles, padded
from rulewright.model.rounding import roundest

# The baseline is stored at about so many times, with equally many events between them.
_KNOTS = 16
# Rounding may move the cumulative hazard by this share.
_HAZARD_LEEWAY = 0.004


class ProportionalHazards(Objective):
    name, kernel, separable = "cox", COX, False
    price_share, join_surcharge, weight_scale = 0.4, 3.0, 8.0  # Few studies have the events to show an interaction.

    def outcomes(self, dataset: Dataset) -> list[np.ndarray]:
        return [dataset.target, _events(dataset)]

    def strata(self, dataset: Dataset) -> Ints:
        return _events(dataset).astype(np.int32)

    def encode(self, dataset: Dataset, scale: TargetScale) -> Singles:
        order = np.argsort(dataset.target, kind="stable")
        values = padded_rows(_events(dataset), order, np.diff(dataset.target[order], prepend=-1.0) > 0)
        values[1, len(dataset) :] = np.arange(len(dataset), padded(len(dataset)))
        return values

    def publish(self, solution: Solution, dataset: Dataset, scale: TargetScale) -> Published:
        weights = round_factors(solution)
        survival = _baseline(dataset, np.exp(solution.totals(weights, len(dataset))))
        return Published(np.r_[0.0, weights][:, None], "hazard", {"survival": survival})


def _events(dataset: Dataset) -> np.ndarray:
    assert dataset.event is not None
    return dataset.event


def breslow(times: Floats, events: np.ndarray, weights: Floats, ratios: Floats) -> tuple[Floats, Floats, Floats]:
    """The distinct times, the weight of the events at each, and the cumulative hazard by then at a ratio of 1."""
    distinct, place = np.unique(times, return_inverse=True)
    failed = np.bincount(place, weights * events).astype(np.float64)
    return distinct, failed, (failed / np.bincount(place, weights * ratios)[::-1].cumsum()[::-1]).cumsum()


def _baseline(dataset: Dataset, ratios: Floats) -> tuple[tuple[float, float], ...]:
    """For a row that no rule fits, as (time, the share without the event by then)."""
    times, failed, hazards = breslow(dataset.target, _events(dataset), dataset.weights, ratios)
    hazards = np.r_[0, hazards]
    knots = times[failed > 0]
    if len(knots) > _KNOTS:
        # The hazard changes most at the two ends, which get a further knot each.
        shares = np.r_[0.25, 1:_KNOTS, _KNOTS - 0.25] / _KNOTS
        knots = times[failed.cumsum().searchsorted(shares * failed.sum())]
        knots = np.array([time and roundest(time, 0.03 * time) for time in knots.tolist()])
    knots = np.unique(np.r_[knots[knots < times[-1]], times[-1]])
    survival, last = [], 1.0
    for time, hazard in zip(knots.tolist(), hazards[times.searchsorted(knots, "right")].clip(0, 200), strict=True):
        share = float(np.exp(-hazard))
        last = min(last, roundest(share, _HAZARD_LEEWAY * share * min(float(hazard), 10.0)) if hazard else 1.0)
        survival.append((time, last))
    return tuple(survival)
