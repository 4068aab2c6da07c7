"""Changes worth weighing: new rules, and present ones extended, varied, shortened or dropped."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, allocating_helper, as_int, summing_helper
from rulewright.learning.additive.columns import ALL_BINS, Records, Table
from rulewright.learning.additive.cuts import Scoring, best_conditions, fill_histogram
from rulewright.learning.additive.drafts import (
    CONDITION,
    GIVEN,
    SLOTS,
    append_condition,
    columns_tested,
    complement,
    copy_rule,
    length,
    weight_sign,
    write_fits,
)
from rulewright.learning.additive.lanes import dot
from rulewright.learning.additive.vectors import TINY, Singles, add_scaled, fill, inner, largest

# A change's own numbers: the rule that it replaces (or 0), the output that it was sought for, and how many more
# times it is to be extended.
REPLACED, OUTPUT, DEPTH = range(3)
# With more outputs, a round looks only at those that promised most when last tried.
OUTPUTS_PER_ROUND, _OUTPUTS_WHEN_THOROUGH = 2, 12
_CARRIED = 4


class Breadth(NamedTuple):
    """How widely a round looks; see `AdditiveRecipe`."""

    length: int
    beam: int
    shortlist: int
    branches: int
    revisit: int
    reweighting: bool


class Changes(NamedTuple):
    rules: Records  # (changes, SLOTS): the new rule, which is empty if one is only dropped
    notes: np.ndarray  # (changes, 3)


@summing_helper
def _note(changes: Changes, place: int, rule: Records, without: int, replaced: int, output: int, depth: int) -> int:
    copy_rule(changes.rules[place], rule, without)
    changes.notes[place, REPLACED], changes.notes[place, OUTPUT], changes.notes[place, DEPTH] = replaced, output, depth
    return place + 1


@summing_helper
def _main_output(weights: Floats) -> int:
    top = 0
    for output in range(len(weights)):
        top = output if abs(weights[output]) > abs(weights[top]) else top
    return top


@allocating_helper
def shortenings(rules: Records, weights: Floats) -> Changes:
    """Each learned rule without each of its conditions."""
    changes = Changes(np.zeros((rules.size, SLOTS), CONDITION), np.empty((rules.size, 3), np.int64))
    count = none = as_int(0)
    for rule in range(1, len(rules)):
        for slot in range(length(rules[rule]) if rules[rule, 0].kind != GIVEN else 0):
            count = _note(changes, count, rules[rule], slot, rule, _main_output(weights[rule]), none)
    return Changes(changes.rules[:count], changes.notes[:count])


@summing_helper
def _starts(
    breadth: Breadth, columns: Records, rules: Records, weights: Floats, turn: int, promise: Floats, partials: Changes
) -> int:
    """The partial rules to extend. Present rules take turns; if `turn` is negative, everything is due."""
    count = none = as_int(0)
    present, once, thorough = len(rules) - 1, none + 1, turn < 0
    for _ in range(min(len(promise), _OUTPUTS_WHEN_THOROUGH if thorough else OUTPUTS_PER_ROUND)):
        output = largest(promise)
        promise[output] = -np.inf
        count = _note(partials, count, rules[0], none, none, output, breadth.length)
    for step in range(present if thorough and breadth.revisit else min(breadth.revisit, present)):
        rule = 1 + (turn * breadth.revisit + step) % present
        for slot in range(length(rules[rule]) + 1 if rules[rule, 0].kind != GIVEN else 0):
            count = _note(partials, count, rules[rule], slot, rule, _main_output(weights[rule]), once)
    for step in range(2 * present if thorough and breadth.branches else min(breadth.branches, 2 * present)):
        rule, side = divmod((turn * breadth.branches + step) % (2 * present) + 2, 2)
        size = length(rules[rule])
        if rules[rule, 0].kind != GIVEN:
            whole = size == 1 or (side == 0 and size < breadth.length)
            without = size if whole else (side + turn) % size
            count = _note(partials, count, rules[rule], without, none, _main_output(weights[rule]), once)
            if length(partials.rules[count - 1]) == 1 and (side if size == 1 else turn // 2 % 2):
                complement(partials.rules[count - 1, 0], columns)
    return count


@summing_helper
def _aim(slopes: Singles, weights: Floats, fits: Singles, stiffness: float, slope: Singles, curvature: Singles) -> None:
    """The gradient and curvature along a rule's `weights`, as they would be without the rule."""
    size = np.sqrt(inner(weights, weights)) + TINY
    for output in range(len(weights)):
        share = weights[output] / size if len(weights) > 1 else 1.0
        add_scaled(slope, slopes[0, output], share)
        add_scaled(curvature, slopes[1, output], share * share * stiffness)
    strength = np.float32(size if len(weights) > 1 else weights[0])
    for row in range(len(slope)):
        slope[row] -= strength * curvature[row] * fits[row]


@allocating_helper
def extensions(
    breadth: Breadth,
    scoring: Scoring,
    table: Table,
    rules: Records,
    weights: Floats,
    slopes: Singles,
    stiffness: float,
    turn: int,
    promise: Floats,
    earlier: Changes,
    earlier_gains: Floats,
) -> tuple[Changes, float]:
    """The best ways to add a condition to each of this round's partial rules, and the work that it took.

    The best new rules of the `earlier` round are offered again, since finding them cost more than weighing them.
    """
    columns, last = table.columns, table.columns[-1]
    visits = min(len(rules), breadth.revisit if turn >= 0 else len(rules)) * SLOTS * (breadth.revisit > 0)
    most = min(len(promise), _OUTPUTS_WHEN_THOROUGH) * (1 + 2 * breadth.beam * breadth.length) + 2 * len(rules) + visits
    partials = Changes(np.zeros((most, SLOTS), CONDITION), np.empty((most, 3), np.int64))
    most = most * breadth.shortlist + _CARRIED
    changes = Changes(np.empty((most + 1, SLOTS), CONDITION), np.empty((most + 1, 3), np.int64))
    rows = np.empty((4, slopes.shape[2]), np.float32)
    fit, cells, slope, curvature = rows[0], rows[1], rows[2], rows[3]
    histogram, sums = np.empty((last.first_bin + last.bins, 4), np.float32), np.empty((5, ALL_BINS), np.float32)
    found, gains = np.zeros((1, len(columns)), CONDITION)[0], np.empty((1, len(columns)))[0]
    first_bins = np.empty((1, len(columns)), np.int64)[0]
    for index in range(len(columns)):
        first_bins[index] = columns[index].first_bin
    pending = _starts(breadth, columns, rules, weights, turn, promise, partials)
    done = count = as_int(0)
    work = 0.0
    unused = np.empty((1, len(earlier_gains)))[0]
    for place in range(len(unused)):
        unused[place] = earlier_gains[place]
    for _ in range(min(_CARRIED, len(unused))):
        top = largest(unused)
        if unused[top] > 0 and not earlier.notes[top, REPLACED]:
            count = _note(
                changes, count, earlier.rules[top], len(earlier.rules[top]), done, earlier.notes[top, OUTPUT], done
            )
        unused[top] = -np.inf
    while done < pending:
        partial, replaced, output = partials.rules[done], partials.notes[done, REPLACED], partials.notes[done, OUTPUT]
        depth, size, done = partials.notes[done, DEPTH] - 1, length(partial), done + 1
        if replaced:
            fill(slope, 0.0)
            fill(curvature, 0.0)
            write_fits(rules[replaced], table.scaled, table.bins, fit, cells)
            _aim(slopes, weights[replaced], fit, stiffness, slope, curvature)
        else:
            for row in range(len(slope)):
                slope[row] = slopes[0, output, row]
                curvature[row] = abs(slopes[0, output, row]) if breadth.reweighting else slopes[1, output, row]
        fill(fit, 1.0)
        totals = dot(slope, fit), dot(curvature, fit) + TINY, weight_sign(partial)
        write_fits(partial, table.scaled, table.bins, fit, cells)
        visited = fill_histogram(first_bins, table.bins, fit, slope, curvature, histogram)
        best_conditions(
            columns, partial, columns_tested(partial) < breadth.length, histogram, scoring, totals, sums, found, gains
        )
        work += 0.5 * visited * len(columns) + 15 * len(histogram) + 2 * len(fit)
        for rank in range(max(breadth.shortlist, breadth.beam) if size < SLOTS - 1 else 0):
            top = largest(gains)
            if gains[top] == -np.inf:
                break
            gains[top], rule = -np.inf, changes.rules[count]
            _note(changes, count, partial, size, replaced, output, depth)
            append_condition(rule, found[top])
            count += rank < breadth.shortlist
            # A first condition's opposite is as good alone, but another start for a longer rule.
            for opposite in range(0 if not depth else (rank == 0) if size else 2 * (rank < breadth.beam)):
                pending = _note(partials, pending, rule, size + 1, replaced, output, depth)
                if opposite:
                    complement(partials.rules[pending - 1, 0], columns)
    return Changes(changes.rules[:count], changes.notes[:count]), work
