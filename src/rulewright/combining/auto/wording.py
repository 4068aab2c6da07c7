"""From fitted arrays to rules with round numbers in the user's units."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from rulewright.combining.auto.gating import Gating
from rulewright.combining.auto.limits import MAX_MODELS_PER_RULE
from rulewright.combining.auto.pruning import Adjustable
from rulewright.combining.auto.ramps import Ramps
from rulewright.combining.auto.stack import Stack
from rulewright.compiled import Floats
from rulewright.model.combiner_rules import Average, BlendRule, Gate, Linear
from rulewright.model.rounding import rounded_to_grain
from rulewright.model.sets import Falling, Rising

# Rounding one weight, or an offset, may move the answer by about this share of a usual error.
_WEIGHT_GRAIN, _OFFSET_GRAIN = 0.1, 0.02


class Wording:
    """Rounds as finely as the errors on `stack` call for."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        sample = stack.inputs[:: ceil(len(stack) / 1000)]
        spreads = np.maximum(sample.std(axis=(0, 1)), 1e-12)
        self._decimals = np.maximum(np.ceil(np.log10(spreads / (_WEIGHT_GRAIN * np.sqrt(stack.noise)))), 2).astype(int)

    def rounded(self, blends: Adjustable, parts: int = 1) -> Floats:
        """(blends, coefficients), with weights that are round when a blend is dealt among `parts` rules."""
        width = self.stack.n_members + self.stack.n_outputs
        steps = 10.0**-self._decimals / parts
        firsts = range(0, len(blends.values), width)
        blends.round({first + member: step for first in firsts for member, step in enumerate(steps)})
        return blends.values.reshape(-1, width)

    def linear(self, coefficients: Floats, names: Sequence[str]) -> Linear:
        stack, units = self.stack, self.stack.units
        weights, offsets = coefficients[: stack.n_members], coefficients[stack.n_members :]
        offsets = units.centre * (1 - weights.sum()) + units.scale * offsets
        if stack.n_outputs > 1:
            offsets = offsets - offsets[0]  # Only their differences count.
        grain = _OFFSET_GRAIN * units.scale * np.sqrt(stack.noise)
        order = [member for member in np.argsort(-weights, kind="stable") if weights[member]]
        return Linear(
            tuple(names[member] for member in order),
            tuple(round(float(weights[member]), int(self._decimals[member])) for member in order),
            tuple(rounded_to_grain(offset, grain) for offset in offsets.tolist()),
        )

    def always_on(self, blend: Adjustable, members: Sequence[int], names: Sequence[str]) -> list[BlendRule]:
        """As many rules as it takes to name the blend's models. Their mean is the blend."""
        count = ceil(len(members) / MAX_MODELS_PER_RULE)
        coefficients = self.rounded(blend, count)[0]
        parts = np.zeros((count, len(coefficients)))
        for member in sorted(members, key=lambda member: -abs(coefficients[member])):
            # Sums near 1 let each rule be read as a blend in its own right.
            sums = parts.sum(axis=1) * np.sign(coefficients[member])
            sums[np.count_nonzero(parts, axis=1) >= MAX_MODELS_PER_RULE] = np.inf
            parts[sums.argmin(), member] = count * coefficients[member]
        parts[:, self.stack.n_members :] = coefficients[self.stack.n_members :]
        return [BlendRule((), self.linear(part, names)) for part in parts]


def mean_rules(names: Sequence[str]) -> list[BlendRule]:
    """Certainties in proportion to their sizes make the means of the parts add up to the mean of all."""
    count = ceil(len(names) / MAX_MODELS_PER_RULE)
    parts = [tuple(names[first::count]) for first in range(count)]
    even = len(names) % count == 0
    return [BlendRule((), Average("mean", part), 1.0 if even else len(part) / 10) for part in parts]


def rounded_gates(gating: Gating, ramps: Ramps, names: list[str]) -> tuple[Ramps, list[tuple[Gate, ...]]]:
    """The ramps with round ends, as arrays and as each rule's gates."""
    means, spreads = gating.means[ramps.signal], gating.spreads[ramps.signal]
    centres, widths = means + spreads * ramps.centre, spreads * np.exp(ramps.log_width)
    gates: list[tuple[Gate, ...]] = [()] * ramps.n_rules
    for index, rule in enumerate(ramps.rule):
        grain = widths[index] / 20
        start, end = (rounded_to_grain(float(centres[index] + side * widths[index]), grain) for side in (-0.5, 0.5))
        centres[index], widths[index] = (start + end) / 2, end - start
        shape = Rising if ramps.direction[index] > 0 else Falling
        gates[rule] += (Gate(gating.sources[ramps.signal[index]].signal(names), shape(start, end)),)
    return replace(ramps, centre=(centres - means) / spreads, log_width=np.log(widths / spreads)), gates
