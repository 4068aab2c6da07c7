"""From fitted arrays to rules with round numbers in the user's units."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, log10

import numpy as np

from rulewright.combining.auto.gating import Gating
from rulewright.combining.auto.ramps import Ramps
from rulewright.combining.auto.signals import Context
from rulewright.combining.auto.stack import Stack, usual_size
from rulewright.compiled import Floats
from rulewright.model.combiner_rules import Gate, Linear
from rulewright.model.rounding import rounded_to_grain
from rulewright.model.rules import Condition
from rulewright.model.sets import Falling, Rising, Trapezoid

# Rounding one weight, or an offset, may move the answer by about this share of a usual error.
_WEIGHT_GRAIN, _OFFSET_GRAIN = 0.1, 0.02
_MOST_DECIMALS = 6
_SAMPLE = 2000

Premise = tuple[tuple[Gate, ...], tuple[Condition, ...]]


def _decimals(size: float, error: float, least: int) -> int:
    return min(max(ceil(log10(size / (_WEIGHT_GRAIN * error) + 1e-300)), least), _MOST_DECIMALS)


def rounded_blend(stack: Stack, coefficients: Floats, shares: Floats, names: Sequence[str]) -> Linear:
    """As finely as the errors call for, on the rows where the rule has `shares`.

    The largest weight takes up what rounding the others leaves, since the sum of the weights matters most.
    """
    rows = slice(None, None, ceil(len(stack) / _SAMPLE))
    # With gaps, a small weight may be all that some rows have; and many small weights add up.
    least = 3 if stack.has_gaps or np.count_nonzero(coefficients) > 12 else 2
    stack, shares, units = stack.take(rows).filled(coefficients), shares[rows] + 1e-9, stack.units
    exact, offsets = np.split(coefficients, [stack.n_inputs])
    error = 1.0 if stack.n_outputs > 1 else usual_size(stack.target - stack.totals(coefficients)[:, 0]) or 1.0
    inputs = np.average(stack.inputs, axis=0, weights=shares)
    weights = exact.round(_decimals(usual_size(stack.inputs - stack.inputs[:, :, -1:]), error, least))
    decimals = _decimals(usual_size(stack.inputs[:, :, -1] - inputs[:, -1]), error, least)
    weights[np.abs(exact).argmax()] += round(exact.sum(), decimals) - weights.sum()
    weights = weights.round(_MOST_DECIMALS) + 0.0
    if offsets.any() or abs(exact.sum() - 1) > 1e-9:
        offsets = units.centre * (1 - weights.sum()) + units.scale * (offsets + inputs @ (exact - weights))
    if stack.n_outputs > 1:
        offsets = offsets - offsets[0]  # Only their differences count.
    used = np.flatnonzero(weights[:-1]).tolist()
    return Linear(
        tuple(names[member] for member in used),
        tuple(weights[used].tolist()),
        tuple(rounded_to_grain(offset, _OFFSET_GRAIN * units.scale * error) for offset in offsets.tolist()),
        float(weights[-1]),
    )


def _joined(conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
    """A rise and then a fall on one column are one interval."""
    if len(conditions) == 2 and conditions[0].column == conditions[1].column:
        for rise, fall in ((first.set, second.set) for first, second in (conditions, conditions[::-1])):
            if isinstance(rise, Rising) and isinstance(fall, Falling) and rise.end <= fall.start:
                return (Condition(conditions[0].column, Trapezoid(rise.start, rise.end, fall.start, fall.end)),)
    return conditions


def premises_of(gating: Gating, ramps: Ramps, names: list[str]) -> tuple[Ramps, list[Premise]]:
    """The ramps with round ends, as arrays and as each rule's gates and conditions."""
    spreads = np.nan_to_num(gating.spreads[ramps.signal], posinf=1.0)
    means = gating.means[ramps.signal]
    centres, widths = means + spreads * ramps.centre, spreads * np.exp(ramps.log_width)
    gates: list[tuple[Gate, ...]] = [()] * ramps.n_rules
    conditions: list[tuple[Condition, ...]] = [()] * ramps.n_rules
    for index, rule in enumerate(ramps.rule):
        source, rising = gating.sources[ramps.signal[index]], ramps.direction[index] > 0
        if isinstance(source, Context) and source.is_crisp:
            conditions[rule] += (Condition(source.column.name, source.crisp_set(bool(rising))),)
            continue
        grain = widths[index] / 10
        start, end = (rounded_to_grain(float(centres[index] + side * widths[index]), grain) for side in (-0.5, 0.5))
        centres[index], widths[index] = (start + end) / 2, end - start
        ramp = Rising(start, end) if rising else Falling(start, end)
        if isinstance(source, Context):
            conditions[rule] += (Condition(source.column.name, ramp),)
        else:
            gates[rule] += (Gate(source.signal(names), ramp),)
    rounded = replace(ramps, centre=(centres - means) / spreads, log_width=np.log(widths / spreads))
    return rounded, list(zip(gates, map(_joined, conditions), strict=True))
