"""The base and the ceiling of a number whose rules multiply.

Large factors may cancel on every training row, and rules that never met there may meet on a new one. Their product is
then wild, so predictions stop at a ceiling.
"""

from collections.abc import Callable
from math import isfinite

import numpy as np

from rulewright.compiled import Floats
from rulewright.learning.objectives.objective import BALANCE, Published, with_round_factor
from rulewright.model.rounding import roundest
from rulewright.model.summaries.profiles import EXTREMES, FEWEST_ROWS

# A new row may be given so many times the top of the training rows' predictions.
_MARGIN = 2.0
# Rounding may raise a ceiling by twice this share.
_LEEWAY = 0.05
_BALANCING_STEPS = 30


def top_of(values: Floats) -> float:
    """About the most that such values come to, and infinite if too few are above 0.

    The extremes are single rows' own, so it goes on from the 20th largest through the 5th, twice as far again by
    ratio. Values that pile up at a bound give that bound, and a long tail gives a wide margin.
    """
    if len(values) < FEWEST_ROWS:
        return np.inf
    lower, upper = np.partition(values, [-FEWEST_ROWS, -1 - EXTREMES])[[-FEWEST_ROWS, -1 - EXTREMES]].tolist()
    top = upper * min(upper / lower, 1e6) ** 2 if lower > 0 else np.inf
    # A little is taken off, so that a round bound stays as it is.
    return roundest(top * (1 + _LEEWAY - 1e-9), top * _LEEWAY) if isfinite(2 * top) else np.inf


def published_product(
    weights: Floats,
    products: Floats,
    truths: Floats,
    best_factor: Callable[[Floats], float],
    loss: Callable[[Floats], float],
) -> Published:
    """`weights` are the rules', and `products` what they make of each row. Both functions take rows' predictions.

    The ceiling is the top of the `truths`, if that does the training rows no harm. Noisy truths and rates lie far
    above any mean, so it is at most a margin over the predictions. One that no row could reach is left out.
    """
    factor = best_factor(products)
    fitted = factor * products
    ceiling, bound = top_of(_MARGIN * fitted), top_of(truths)
    while ceiling < fitted.max():  # The rules single out a few rows, and their factors say so already.
        ceiling *= 2
    if fitted.max() <= bound:
        ceiling = min(ceiling, bound)
    elif (raised := _raised(fitted, bound, best_factor)) and loss(np.minimum(raised * fitted, bound)) <= loss(fitted):
        factor, ceiling = factor * raised, bound
    base = with_round_factor(np.log(factor), BALANCE)
    reachable = base + weights[weights > 0].sum() > np.log(ceiling)
    return Published(np.r_[base, weights][:, None], "log", {"ceiling": ceiling} if reachable else {})


def _raised(fitted: Floats, ceiling: float, best_factor: Callable[[Floats], float]) -> float | None:
    """The factor that makes up for what the ceiling takes, if one does."""
    factor = 1.0
    for _ in range(_BALANCING_STEPS):
        step = best_factor(np.minimum(factor * fitted, ceiling))
        if abs(step - 1) < BALANCE / 2:
            return factor
        factor *= step
    return None
