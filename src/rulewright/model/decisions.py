"""The threshold from which the positive one of two classes is predicted."""

from collections.abc import Mapping
from math import inf

from rulewright.errors import InputError, suggestion

MISTAKES = ("missed", "false_alarm")


def threshold_of(costs: Mapping[str, float]) -> float:
    """The risk at which the two mistakes cost the same. A mistake that is not listed costs 1."""
    for name, cost in costs.items():
        if name not in MISTAKES:
            raise InputError(f"The mistakes are missed and false_alarm, not {name!r}.{suggestion(name, MISTAKES)}")
        if not 0 < cost < inf:
            raise InputError(f"A mistake's cost must be above 0, not {cost:g}.")
    missed, false_alarm = (costs.get(name, 1.0) for name in MISTAKES)
    return false_alarm / (missed + false_alarm)


def least_reaching(threshold: float) -> float:
    """A risk that equals the threshold but for rounding errors has reached it."""
    return threshold * (1 - 1e-9)
