"""Rules while they are being learned.

A draft is an array of conditions, (rules, SLOTS), beside an array of weights, (rules, outputs). Rule 0 has no
conditions and always applies. A weight of exactly 0 means that the rule does not serve that class, and stays 0.
"""

from typing import Any, NamedTuple

import numpy as np

from rulewright.compiled import Floats, allocating_helper, brief_kernel, summing_helper
from rulewright.learning.additive.columns import ALL_BINS, EXTREME, Records
from rulewright.learning.additive.vectors import TINY, Singles, clip_to_unit, fill

SLOTS = 7  # The last is never used, so that every rule has an end.
# A condition's kind. The slots in use come first. The fit of a user's NAMED set or GIVEN rule is an extra column.
UNUSED, RAMP, SUBSET, NAMED, GIVEN = range(5)

CONDITION = np.dtype(
    [
        ("kind", "i8"),
        ("column", "i8"),
        # Every condition rises from `start` to `end` over its cells: a falling ramp's cells are negated, and a
        # subset's are 0 or 1. The ramp is centre ± width / 2, cut off at the data's range.
        ("sign", "f8"),
        ("centre", "f8"),
        ("log_width", "f8"),
        ("log_usual_width", "f8"),
        ("lowest", "f8"),
        ("highest", "f8"),
        ("gap", "?"),
        ("surcharge", "f8"),  # Added to the price of a condition.
        ("weight_sign", "f8"),  # What a monotone column demands of the rule's weight, or 0.
        ("members", "u1", ALL_BINS),
    ],
    align=True,
)


class Prices(NamedTuple):
    condition: float
    join: float  # More for each condition after a rule's first, which was picked from many more candidates.
    pull: float
    ridge: float
    stiffness: float  # A factor on the curvature.
    shared: bool  # A new rule serves every output.


@summing_helper
def length(rule: Records) -> int:
    count = 0
    while rule[count].kind != UNUSED:
        count += 1
    return count


@summing_helper
def columns_tested(rule: Records) -> int:
    """An interval on one column counts once. A user's rule is counted elsewhere."""
    count = 0
    for slot in range(length(rule)):
        fresh = rule[slot].kind != GIVEN
        for earlier in range(slot):
            fresh &= rule[earlier].column != rule[slot].column
        count += fresh
    return count


@summing_helper
def rule_price(rule: Records, prices: Prices) -> float:
    """The second edge of an interval costs half."""
    total = prices.condition * (columns_tested(rule) + length(rule)) / 2 + prices.join * max(length(rule) - 1, 0)
    for slot in range(length(rule)):
        total += rule[slot].surcharge
    return total


@summing_helper
def weight_sign(rule: Records) -> float:
    for slot in range(length(rule)):
        if rule[slot].weight_sign != 0:
            return rule[slot].weight_sign
    return 0.0


@summing_helper
def copy_rule(target: Records, source: Records, without: int) -> None:
    """Copy all conditions but the one in slot `without`."""
    count = 0
    for slot in range(length(source)):
        if slot != without:
            target[count] = source[slot]
            count += 1
    for slot in range(count, len(target)):
        target[slot].kind = UNUSED


@brief_kernel
def ramp_ends(condition: Any) -> tuple[float, float]:
    if condition.kind != RAMP:
        return 0.0, 1.0
    half = np.exp(condition.log_width) / 2
    start = min(max(condition.centre - half, condition.lowest), condition.highest - 1e-6)
    return start, max(min(condition.centre + half, condition.highest), start + 1e-6)


@summing_helper
def append_condition(rule: Records, condition: Any) -> None:
    """If it closes an interval, keep the two ramps apart from now on, so that its middle fits fully."""
    size = length(rule)
    rule[size] = condition
    rule[size + 1].kind = UNUSED
    for slot in range(size):
        if rule[slot].column == condition.column:
            (start, end), (other_start, other_end) = ramp_ends(rule[slot]), ramp_ends(condition)
            peak, margin = (end - other_end) / 2, (-other_start - start) / 8
            peak = min(max(peak, start + margin), -other_start - margin) if end > -other_end else peak
            rule[slot].highest, rule[size].highest = peak, -peak
            rule[slot].centre, rule[size].centre = min(rule[slot].centre, peak), min(rule[size].centre, -peak)


@brief_kernel
def complement(condition: Any, columns: Records) -> None:
    """Turn a condition into its opposite. A user's set has none."""
    column = columns[condition.column]
    if condition.kind == SUBSET:
        for place in range(0 if column.has_gaps else 1, column.bins):
            condition.members[place] = not condition.members[place]
    elif condition.kind == RAMP:
        condition.sign, condition.centre = -condition.sign, -condition.centre
        condition.lowest, condition.highest = -condition.highest, -condition.lowest
        condition.gap, condition.weight_sign = column.has_gaps and not condition.gap, -condition.weight_sign


@summing_helper
def width_penalty(excess: float) -> tuple[float, float]:
    """The pull on a log width `excess` above the usual, and its slope. It is linear far out, to let sharp edges be."""
    root = np.sqrt(1 + excess * excess)
    return root - 1, excess / root


@summing_helper
def write_cells(condition: Any, scaled: Singles, bins: Any, cells: Singles) -> None:
    if condition.kind == SUBSET:
        for row in range(len(cells)):
            cells[row] = condition.members[bins[row, condition.column]]
        return
    values, sign = scaled[condition.column], np.float32(condition.sign)
    gap = np.float32(2 * EXTREME if condition.gap else -2 * EXTREME)
    for row in range(len(cells)):
        cells[row] = sign * values[row] if values[row] == values[row] else gap


@summing_helper
def apply_ramp(fits: Singles, cells: Singles, start: float, end: float) -> None:
    """Multiply `fits` by the ramp."""
    low, slope = np.float32(start), np.float32(1 / (end - start))
    for row in range(len(fits)):
        fits[row] *= clip_to_unit((cells[row] - low) * slope)


@summing_helper
def write_fits(rule: Records, scaled: Singles, bins: Any, fits: Singles, cells: Singles) -> None:
    """How well each row fits `rule`. `cells` is scratch."""
    fill(fits, 1.0)
    for slot in range(length(rule)):
        write_cells(rule[slot], scaled, bins, cells)
        start, end = ramp_ends(rule[slot])
        apply_ramp(fits, cells, start, end)


@brief_kernel
def all_cells(rules: Records, scaled: Singles, bins: Any) -> Singles:
    """A row of cells for each condition in use."""
    count = 0
    for rule in rules:
        count += length(rule)
    cells = np.empty((count, scaled.shape[1]), np.float32)
    count = 0
    for rule in rules:
        for slot in range(length(rule)):
            write_cells(rule[slot], scaled, bins, cells[count])
            count += 1
    return cells


@allocating_helper
def changed(
    rules: Records, weights: Floats, new: Records, replaced: int, foreseen: Floats, refit_all: bool
) -> tuple[Records, Floats]:
    """A draft without rule `replaced` (unless 0) and with `new` (unless empty) last, at its `foreseen` weights."""
    result = np.zeros((len(rules) + (length(new) > 0) - (replaced > 0), SLOTS), CONDITION)
    start = np.empty((len(result), weights.shape[1]))
    for rule in range(len(result)):
        source = rule + (0 < replaced <= rule)
        copy_rule(result[rule], rules[source] if source < len(rules) else new, len(new))
        for output in range(weights.shape[1]):
            kept = 0 < source < len(rules) and not refit_all
            start[rule, output] = weights[source, output] if kept else foreseen[output, source]
        if start[rule, 0] * weight_sign(result[rule]) < 0:
            start[rule, 0] = TINY * weight_sign(result[rule])
    return result, start
