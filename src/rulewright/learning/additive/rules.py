"""Rules while they are being learned: their layout, their memberships and their penalties.

Rules are an array of conditions, (rules, POSITIONS), beside an array of weights, (rules, outputs). Rule 0 is the
intercept: it has no conditions, and always applies. A weight of exactly 0 means that the rule does not serve that
output, and stays 0.

Every condition is a rising ramp over its *input*: a scaled column, negated if the condition falls, or 0 and 1 for a
subset. A row's membership of a rule is the product of the ramps' heights.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rulewright.compiled import as_int, brief_kernel, summing_helper
from rulewright.learning.additive.binning import ALL_BINS, EXTREME, MISSING_BIN, Bins, Records
from rulewright.learning.vectors import ONE, ZERO, Singles, clip_to_unit, fill

POSITIONS = 11  # Those in use come first. The last is never used, so that every rule has an end.
INTERCEPT = 0
# A condition's kind. The membership of a user's NAMED set or GIVEN rule is an extra column of the table.
UNUSED, RAMP, SUBSET, NAMED, GIVEN = range(5)

CONDITION = np.dtype(
    [
        ("kind", "i8"),
        ("column", "i8"),
        ("sign", "f8"),  # The input is sign × the scaled column: 1 rises, -1 falls.
        # The ramp is centre ± width / 2, cut off at `lowest` and `highest`. All are on the input's scale.
        ("centre", "f8"),
        ("log_width", "f8"),
        ("log_usual_width", "f8"),  # Where the width penalty is 0.
        ("lowest", "f8"),
        ("highest", "f8"),
        ("or_missing", "?"),
        ("fixed", "?"),  # The tuner leaves the ramp where it is.
        ("surcharge", "f8"),  # Added to the penalty for a condition.
        ("weight_sign", "f8"),  # What a monotone column demands of the rule's weight, or 0.
        ("members", "u1", ALL_BINS),  # Whether each bin is in a subset.
    ],
    align=True,
)

CHANGE = np.dtype(
    [
        ("replaced", "i8"),  # The rule that goes. INTERCEPT, which never does, stands for none.
        ("output", "i8"),  # The output that the new rule was sought for.
        ("depth", "i8"),  # How many more times it is to be extended.
        # These are set by `estimate_gains`.
        ("gain", "f8"),  # The estimated fall in the loss, less all penalties.
        ("cost", "f8"),  # The rise in the penalty for conditions.
        ("growth", "i8"),  # The rise in the number of conditions.
    ],
    align=True,
)


class Candidates(NamedTuple):
    """Changes to the rules, each of which adds one, drops one, or does both."""

    rules: Records  # (candidates, POSITIONS): the new rule, which is empty if one is only dropped
    changes: Records  # (candidates,) of CHANGE


class Penalties(NamedTuple):
    """In the units of the loss. The optimiser sees the first two; the others decide which rules there are."""

    ridge: float  # On half of each squared weight.
    width: float = 0.0  # A factor on `width_penalty`.
    log_softness: float = 0.0  # The log of a ramp's usual width over its column's spread.
    condition: float = 0.0
    join: float = 0.0  # More for each condition after a rule's first, which was picked from many more candidates.
    category: float = 0.0  # More for each category beyond two that a subset was chosen from.
    name: float = 0.0  # What a category must gain for its place on a list.
    fee: float = 0.0  # A factor on the fees of invented columns.
    operator: float = 0.0  # More for each operator of a derived column, which counts as a condition as well.
    noise: float = 0.0  # More for each time that the rows which a change moves are noisier than the loss assumes.
    # What no gain can pay for.
    least_rows: float = 0.0  # A rule holds for at least so many rows, and fails for as many.
    most_alike: float = 0.95  # Two rules whose memberships have a squared correlation above this say the same.
    most_names: int = ALL_BINS  # The categories that a condition lists.


def given_rules(signs: Sequence[float], first_column: int) -> Records:
    """The intercept, then a rule for each of the columns from `first_column` on, which hold ready-made memberships."""
    rules = np.zeros((len(signs) + 1, POSITIONS), CONDITION)
    first = rules[1:, 0]
    first["kind"], first["sign"], first["weight_sign"] = GIVEN, 1.0, signs
    first["column"] = np.arange(first_column, first_column + len(signs))
    return rules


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
    for position in range(length(rule)):
        fresh = rule[position].kind != GIVEN
        for earlier in range(position):
            fresh &= rule[earlier].column != rule[position].column
        count += fresh
    return count


@summing_helper
def size_penalty(rule: Records, penalties: Penalties) -> float:
    """The second edge of an interval costs half."""
    size = length(rule)
    total = penalties.condition * (columns_tested(rule) + size) / 2 + penalties.join * max(size - 1, 0)
    for position in range(size):
        total += rule[position].surcharge
    return total


@summing_helper
def width_penalty(excess: float) -> tuple[float, float]:
    """For a log width `excess` above the usual, with its derivative. It is linear far out, to let sharp edges be."""
    root = np.sqrt(1 + excess * excess)
    return root - 1, excess / root


@summing_helper
def weight_sign(rule: Records) -> float:
    """The sign that the rule's weight must have, or 0 if it is free."""
    for position in range(length(rule)):
        if rule[position].weight_sign != 0:
            return rule[position].weight_sign
    return 0.0


@summing_helper
def copy_rule(target: Records, source: Records, without: int) -> None:
    """Copy all conditions but the one at position `without`. With POSITIONS, none is left out."""
    count = 0
    for position in range(length(source)):
        if position != without:
            target[count] = source[position]
            count += 1
    for position in range(count, len(target)):
        target[position].kind = UNUSED


@brief_kernel
def ramp_ends(condition: Any) -> tuple[float, float]:
    """The inputs at which membership leaves 0 and reaches 1."""
    if condition.kind != RAMP:
        return 0.0, 1.0
    half = np.exp(condition.log_width) / 2
    start = min(max(condition.centre - half, condition.lowest), condition.highest - 1e-6)
    return start, max(min(condition.centre + half, condition.highest), start + 1e-6)


@summing_helper
def append_condition(rule: Records, condition: Any) -> None:
    """If it closes an interval, keep the two ramps apart from now on, so that its middle has full membership."""
    size = length(rule)
    rule[size] = condition
    rule[size + 1].kind = UNUSED
    for position in range(size):
        old, new = rule[position], rule[size]
        if old.column == condition.column:
            # The two have opposite signs, so x on one's scale is -x on the other's.
            (start, end), (new_start, new_end) = ramp_ends(old), ramp_ends(condition)
            peak, margin = (end - new_end) / 2, (-new_start - start) / 8
            if end > -new_end:
                peak = min(max(peak, start + margin), -new_start - margin)
            old.highest, new.highest = peak, -peak
            old.centre, new.centre = min(old.centre, peak), min(new.centre, -peak)


@brief_kernel
def complement(condition: Any, columns: Records) -> None:
    """Turn a condition into its opposite. A user's set has none, nor has a list of numbers."""
    column = columns[condition.column]
    if condition.kind == SUBSET and not column.listed:
        for bin in range(column.bins):
            if bin != MISSING_BIN or column.has_missing:
                condition.members[bin] = not condition.members[bin]
    elif condition.kind == RAMP:
        condition.sign, condition.centre = -condition.sign, -condition.centre
        condition.lowest, condition.highest = -condition.highest, -condition.lowest
        condition.or_missing = column.has_missing and not condition.or_missing
        condition.weight_sign = -condition.weight_sign


@summing_helper
def _write_inputs(condition: Any, scaled: Singles, bins: Bins, inputs: Singles) -> None:
    if condition.kind == SUBSET:
        members, column = condition.members, bins[:, condition.column]
        for row in range(len(inputs)):
            inputs[row] = members[column[row]]
        return
    values, sign = scaled[condition.column], np.float32(condition.sign)
    missing = np.float32(2 * EXTREME if condition.or_missing else -2 * EXTREME)  # Beyond either end of any ramp.
    for row in range(len(inputs)):
        inputs[row] = sign * values[row] if values[row] == values[row] else missing


@summing_helper
def apply_ramp(membership: Singles, inputs: Singles, start: float, end: float) -> None:
    """Multiply `membership` by the ramp's height at `inputs`."""
    low, slope = np.float32(start), np.float32(1 / (end - start))
    for row in range(len(membership)):
        membership[row] *= clip_to_unit((inputs[row] - low) * slope)


@summing_helper
def write_membership(rule: Records, scaled: Singles, bins: Bins, first: int, membership: Singles) -> None:
    """The membership of `rule` for as many rows as `membership` holds, from row `first` on."""
    fill(membership, 1.0)
    for position in range(length(rule)):
        condition = rule[position]
        if condition.kind == SUBSET:
            members, column = condition.members, bins[first:, condition.column]
            for row in range(len(membership)):
                membership[row] *= np.float32(members[column[row]])
            continue
        start, end = ramp_ends(condition)
        low, slope = np.float32(condition.sign * start), np.float32(condition.sign / (end - start))
        values, missing = scaled[condition.column][first:], ONE if condition.or_missing else ZERO
        for row in range(len(membership)):
            membership[row] *= clip_to_unit((values[row] - low) * slope) if values[row] == values[row] else missing


@brief_kernel
def memberships_of(rules: Records, scaled: Singles, bins: Bins) -> Singles:
    """Each row's membership of each rule: (rules, padded rows)."""
    memberships = np.empty((len(rules), scaled.shape[1]), np.float32)
    for rule in range(len(rules)):
        write_membership(rules[rule], scaled, bins, as_int(0), memberships[rule])
    return memberships


@brief_kernel
def ramp_inputs(rules: Records, scaled: Singles, bins: Bins) -> Singles:
    """The input of each condition in use, rule by rule: (conditions, padded rows)."""
    count = 0
    for rule in range(len(rules)):
        count += length(rules[rule])
    inputs = np.empty((count, scaled.shape[1]), np.float32)
    count = 0
    for rule in range(len(rules)):
        for position in range(length(rules[rule])):
            _write_inputs(rules[rule, position], scaled, bins, inputs[count])
            count += 1
    return inputs
