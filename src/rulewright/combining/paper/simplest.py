"""Evolved rules in the simplest form that gives the same answers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from math import exp, gcd

from msgspec.structs import astuple, replace

from rulewright.model.combiner_rules import Average, Blend, BlendRule, Gate
from rulewright.model.sets import Gaussian

# Two narrow bells that lie far apart would leave a certainty too small for a double.
_LEAST_LOG = -200.0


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


def _one_bell(gates: Sequence[Gate]) -> tuple[Gate, float]:
    """Bells on one signal multiply to a lower and narrower bell. It comes with the logarithm of its height."""
    if len(gates) == 1:
        return gates[0], 0.0
    bells = [gate.set for gate in gates if isinstance(gate.set, Gaussian)]
    sharpness = sum(bell.width**-2 for bell in bells)
    centre, width = sum(bell.centre / bell.width**2 for bell in bells) / sharpness, sharpness**-0.5
    height = -sum(((centre - bell.centre) / bell.width) ** 2 for bell in bells)
    name = gates[0].name if len({gate.name for gate in gates}) == 1 else ""
    return Gate(gates[0].signal, Gaussian(centre, width), name), height


def simplest(rules: Sequence[BlendRule]) -> tuple[BlendRule, ...]:
    """Twin rules become one, and those with one blend stand together.

    The gates are bells, which never reach 0, so those that every rule has cancel.
    """
    gates = [Counter(rule.gates) for rule in rules]
    shared = Counter({gate: min(each[gate] for each in gates) for gate in gates[0]})
    by_blend: dict[Blend, Counter[tuple[Gate, ...]]] = defaultdict(Counter)
    for rule, own in zip(rules, gates, strict=True):
        by_signal = groupby(sorted((own - shared).elements(), key=str), lambda gate: gate.signal)
        bells = [_one_bell(list(alike)) for _, alike in by_signal]
        certainty = rule.certainty * exp(max(sum(height for _, height in bells), _LEAST_LOG))
        by_blend[_simplest_blend(rule.blend)].update({tuple(gate for gate, _ in bells): certainty})
    if len(by_blend) == 1:
        return (BlendRule((), next(iter(by_blend))),)
    return tuple(
        BlendRule(premise, blend, certainty)
        for blend, premises in by_blend.items()
        for premise, certainty in premises.items()
    )


def rounded(rules: Sequence[BlendRule], round_value: Callable[[float], float]) -> tuple[BlendRule, ...]:
    """Merging leaves long numbers."""

    def short(gate: Gate) -> Gate:
        return replace(gate, set=Gaussian(*map(round_value, astuple(gate.set))))

    return tuple(
        replace(rule, gates=tuple(map(short, rule.gates)), certainty=float(f"{rule.certainty:.4g}")) for rule in rules
    )
