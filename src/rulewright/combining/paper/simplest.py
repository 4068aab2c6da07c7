"""Evolved rules in the simplest form that gives the same answers."""

from collections import Counter
from collections.abc import Sequence
from math import gcd

from rulewright.model.combiner_rules import Average, Blend, BlendRule, Gate


def _simplest_average(average: Average) -> Average | str:
    """Repeats stand together, and are as few as their proportions allow."""
    counts = Counter(part if isinstance(part, str) else _simplest_average(part) for part in average.parts)
    function, (commonest, most) = average.function, counts.most_common(1)[0]
    if (function == "median" and 2 * most > counts.total()) or (function == "mean" and len(counts) == 1):
        return commonest
    if function == "median" and len(counts) == 2:  # Neither has a majority, so the middle lies between them.
        function = "mean"
    divisor = gcd(*counts.values())
    ordered = sorted(counts, key=lambda part: (not isinstance(part, str), str(part)))
    return Average(function, tuple(part for part in ordered for _ in range(counts[part] // divisor)))


def _simplest_blend(blend: Blend) -> Blend:
    simple = _simplest_average(blend) if isinstance(blend, Average) else blend
    return Average("mean", (simple,)) if isinstance(simple, str) else simple


def simplest(rules: Sequence[BlendRule]) -> tuple[BlendRule, ...]:
    """Twin rules become one. The gates are bells, which never reach 0, so those that every rule has cancel."""
    gates = [Counter(rule.gates) for rule in rules]
    shared = Counter({gate: min(each[gate] for each in gates) for gate in gates[0]})
    certainties: dict[tuple[tuple[Gate, ...], Blend], float] = {}
    for rule, own in zip(rules, gates, strict=True):
        key = tuple(sorted((own - shared).elements(), key=str)), _simplest_blend(rule.blend)
        certainties[key] = round(certainties.get(key, 0) + rule.certainty, 10)
    if len(blends := {blend for _, blend in certainties}) == 1:
        return (BlendRule((), blends.pop()),)
    return tuple(BlendRule(*key, certainty) for key, certainty in certainties.items())
