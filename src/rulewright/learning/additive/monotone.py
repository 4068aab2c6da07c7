"""What monotone columns demand of a rule's weight."""

from collections.abc import Mapping, Sequence

from rulewright.errors import InputError
from rulewright.model.rules import Condition
from rulewright.model.sets import Falling, Known, Missing, Rising


def demanded_sign(conditions: Sequence[Condition], monotone: Mapping[str, int]) -> float:
    """1 or -1 if the rule keeps its columns monotone only with a weight of that sign, 0 if with any."""
    signs = set()
    for condition in conditions:
        direction = monotone.get(condition.column, 0)
        if direction and not isinstance(condition.set, Known | Missing):
            signs |= {Rising: {direction}, Falling: {-direction}}.get(type(condition.set), {1, -1})
        if len(signs) > 1:
            raise InputError(
                f"A given rule cannot keep {condition.column!r} monotone: with any weight it would both raise and "
                "lower the outcome. Change the rule or drop the constraint."
            )
    return float(sum(signs))
