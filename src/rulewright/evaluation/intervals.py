"""Figures with their 95% intervals: any metric's, and those by which a model of a risk is signed off."""

from math import exp, inf, log, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.data.dataset import Rows
from rulewright.evaluation.metrics import LEAST_PROBABILITY, Metric, Outcomes
from rulewright.evaluation.verdict import score_error, standard_error

_DEVIATE = 1.959964
_NEWTON_STEPS = 50


class Estimate(NamedTuple):
    """What the rows cannot tell is NaN."""

    value: float = nan
    lower: float = nan
    upper: float = nan


def _spread(size: float, error: float) -> float:
    """The factor from a positive `size` to its bounds. An interval of logarithms leans as such figures' errors do."""
    return exp(min(_DEVIATE * error / size, 100.0)) if size > 0 and 1e-12 * size < error < inf else nan


def _r2_error(outcomes: Outcomes, clusters: Rows) -> float:
    """Of a ratio: a row with a large error mostly adds to the truth's variance as well."""
    truth, _, weights, predicted, _ = outcomes
    errors, spreads = (weights * (truth - each) ** 2 for each in (predicted, np.average(truth, weights=weights)))
    return standard_error((errors - spreads * errors.sum() / spreads.sum()) / spreads.mean(), clusters)


def estimate(metric: Metric, outcomes: Outcomes, clusters: Rows) -> Estimate:
    value = metric.score(outcomes)
    error = _r2_error(outcomes, clusters) if metric.name == "r2" else score_error(metric, outcomes, clusters)
    if not metric.higher_is_better:
        factor = _spread(value, error)
        return Estimate(value, value / factor, value * factor)
    if metric.name in ("r2", "blend") or not 0 < value < 1:
        factor = _spread(1 - value, error)
        return Estimate(value, 1 - (1 - value) * factor, 1 - (1 - value) / factor)
    return _by_odds(value, error)


def _by_odds(share: float, error: float) -> Estimate:
    if not 0 < share < 1:
        return Estimate(share)
    odds, factor = share / (1 - share), _spread(share * (1 - share), error)
    return Estimate(share, odds / (odds + factor), odds / (odds + 1 / factor))


def share_of(happened: NDArray[Any], weights: Floats, clusters: Rows) -> Estimate:
    share = float(np.average(happened, weights=weights))
    return _by_odds(share, standard_error(weights * (happened - share) / weights.mean(), clusters))


def _around(value: float, influences: Floats, clusters: Rows) -> Estimate:
    margin = _DEVIATE * standard_error(len(influences) * influences, clusters)
    return Estimate(value, value - margin, value + margin) if 0 < margin < inf else Estimate(value)


def separation(happened: Floats, risks: Floats, weights: Floats, clusters: Rows) -> Estimate:
    """Kolmogorov and Smirnov's statistic: at the best cut, the share of events above it less that of the others."""
    events, others = weights * happened, weights * (1 - happened)
    events, others = events / events.sum(), others / others.sum()
    cuts, position = np.unique(risks, return_inverse=True)
    above = risks > cuts[np.bincount(position, others - events).cumsum().argmax()]
    caught, alarmed = float(events @ above), float(others @ above)
    value, lower, upper = _around(caught - alarmed, events * (above - caught) - others * (above - alarmed), clusters)
    return Estimate(value, max(lower, 0.0), min(upper, 1.0))


def observed_over_expected(observed: Floats, expected: Floats, weights: Floats, clusters: Rows) -> Estimate:
    total = float(weights @ expected)
    if not total > 0:
        return Estimate()
    ratio = float(weights @ observed) / total
    factor = _spread(ratio, standard_error(len(weights) * weights * (observed - ratio * expected) / total, clusters))
    return Estimate(ratio, ratio / factor, ratio * factor)


def calibration_slope(happened: Floats, risks: Floats, weights: Floats, clusters: Rows) -> Estimate:
    """Of a logistic regression on the model's log odds. Below 1 its risks are too extreme, and above 1 too timid."""
    bounded = risks.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    log_odds = np.log(bounded / (1 - bounded))
    events, others = log_odds[happened > 0], log_odds[happened == 0]
    if events.min() >= others.max() or events.max() <= others.min():
        return Estimate()  # No finite slope fits classes that do not overlap.
    design = np.column_stack([np.ones(len(risks)), log_odds - log_odds.mean()])

    def loss(coefficients: Floats) -> float:
        totals = design @ coefficients
        return float(weights @ (np.logaddexp(0, totals) - happened * totals))

    coefficients = np.array([log(weights @ happened / (weights @ (1 - happened))), 0.0])
    now = loss(coefficients)
    for _ in range(_NEWTON_STEPS):
        fitted = (1 + np.tanh(design @ coefficients / 2)) / 2
        inverse = np.linalg.pinv(design.T @ (design * (weights * fitted * (1 - fitted))[:, None]))
        influences = (design * (weights * (happened - fitted))[:, None]) @ inverse
        step, before = influences.sum(axis=0), now
        if np.abs(step).max() < 1e-7:
            return _around(float(coefficients[1]), influences[:, 1], clusters)
        while (now := loss(coefficients + step)) > before * (1 + 1e-12):
            step /= 2
        coefficients += step
    return Estimate()
