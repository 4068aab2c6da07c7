"""Changes worth trying on a draft: new rules, and present ones extended, varied, shortened or dropped."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, inner_kernel, kernel
from rulewright.learning.additive.columns import ALL_BINS, Records, Table
from rulewright.learning.additive.cuts import Scoring, best_conditions, fill_histogram
from rulewright.learning.additive.drafts import (
    CONDITION,
    GIVEN,
    RAMP,
    SLOTS,
    SUBSET,
    columns_tested,
    copy_rule,
    length,
    rule_price,
    weight_sign,
    width_penalty,
    write_fits,
)
from rulewright.learning.additive.outlook import Outlook, foresee, survey
from rulewright.learning.additive.tuning import TINY
from rulewright.learning.additive.vectors import Singles, add_scaled, dot, fill


class Settings(NamedTuple):
    """A recipe, as kernels take it."""

    length: int
    beam: int
    shortlist: int
    revisit: int
    patience: int
    steps: int
    shared_rules: bool
    reweighting: bool
    tune_ramps: bool
    refit_all: bool
    pull: float
    log_softness: float
    category_price: float


class Proposals(NamedTuple):
    """The most promising changes so far. The last entry of each array is scratch."""

    rules: Records  # (kept + 1, SLOTS): the new rule, empty if one is only dropped
    replaced: Floats  # The rule that goes, or 0.
    gains: Floats  # Foreseen, after prices.
    weights: Floats  # (kept + 1, rules + 1, outputs): foreseen, the new rule's last
    price: float
    room: int  # How many conditions may still be added.
    work: Floats  # One element: cells visited.


class _Bench(NamedTuple):
    rows: Singles  # 0: a candidate's fit; 1: scratch; 2 and 3: the gradient and curvature that are searched
    histogram: Singles
    sums: Singles
    found: Records
    spare: Floats


@inner_kernel
def _burden(rule: Records, price: float, pull: float) -> float:
    total = rule_price(rule, price)
    for slot in range(length(rule)):
        if rule[slot].kind == RAMP:
            total += pull * width_penalty(rule[slot].log_width - rule[slot].log_usual_width)[0]
    return total


@inner_kernel
def _weigh(
    settings: Settings, outlook: Outlook, rules: Records, replaced: int, served: int, bench: _Bench, best: Proposals
) -> None:
    """Keep the candidate, in `best.rules[-1]` with its fit in the bench, if it is among the most promising."""
    candidate, after = best.rules[-1], best.weights[-1]
    if columns_tested(candidate) - columns_tested(rules[replaced]) > best.room:
        return
    gain = _burden(rules[replaced], best.price, settings.pull) - _burden(candidate, best.price, settings.pull)
    for output in range(after.shape[1]):
        unserved = length(candidate) == 0 or not (settings.shared_rules or output == served)
        gain += foresee(outlook, bench.rows[0], unserved, replaced, output, bench.rows[1], bench.spare, after)
        best.work[0] += 0.0 if unserved else 0.1 * outlook.fits.size
        if not unserved and after[-1, output] == 0:
            after[-1, output] = TINY
    worst = 0
    for place in range(len(best.gains)):
        if abs(best.gains[place] - gain) < 1e-3 and best.replaced[place] == replaced:
            return  # The same change, reached another way.
        worst = place if best.gains[place] < best.gains[worst] else worst
    if gain > best.gains[worst] and after[-1, 0] * weight_sign(candidate) >= 0:
        best.gains[worst], best.replaced[worst] = gain, replaced
        copy_rule(best.rules[worst], candidate, SLOTS + replaced)
        for rule in range(len(after)):
            for output in range(after.shape[1]):
                best.weights[worst, rule, output] = after[rule, output]


@inner_kernel
def _aim(settings: Settings, outlook: Outlook, rule: int, output: int, bench: _Bench) -> float:
    """Set the bench to search for `output`; or, given a `rule`, for something to do its job better. Gives the ridge."""
    slope, curvature, weights = bench.rows[2], bench.rows[3], outlook.weights[rule]
    fill(slope, 0.0)
    fill(curvature, 0.0)
    size = 0.0
    for other in range(len(weights)):
        size += weights[other] * weights[other]
    size = np.sqrt(size) + TINY
    for other in range(len(weights)):
        share = (1.0 if len(weights) == 1 else weights[other] / size) if rule else 1.0 * (other == output)
        add_scaled(slope, outlook.slopes[0, other], share)
        add_scaled(curvature, outlook.slopes[1, other], share * share * (outlook.stiffness if rule else 1.0))
    if rule:
        fits, strength = outlook.fits[rule], np.float32(weights[0] if len(weights) == 1 else size)
        for row in range(len(slope)):
            slope[row] -= strength * curvature[row] * fits[row]
    elif settings.reweighting:
        for row in range(len(slope)):
            curvature[row] = abs(slope[row])
    return outlook.ridge


@inner_kernel
def _extend(
    settings: Settings,
    table: Table,
    directions: Floats,
    outlook: Outlook,
    rules: Records,
    partial: Records,
    replaced: int,
    served: int,
    bench: _Bench,
    best: Proposals,
    leaders: Records,
) -> int:
    """Weigh the best extensions of `partial`, and leave the very best in `leaders`. Gives how many those are."""
    fit, slope, curvature, gains = bench.rows[0], bench.rows[2], bench.rows[3], bench.spare[2][: len(bench.found)]
    fill(fit, 1.0)
    scoring = Scoring(
        outlook.ridge,
        settings.pull,
        settings.log_softness,
        settings.category_price,
        dot(slope, fit),
        dot(curvature, fit) + TINY,
        weight_sign(partial),
    )
    write_fits(partial, table.scaled, table.bins, fit, bench.rows[1])
    visited = fill_histogram(table.columns, table.bins, fit, slope, curvature, bench.histogram)
    may_lengthen = columns_tested(partial) < settings.length
    best_conditions(
        table.columns, directions, partial, may_lengthen, bench.histogram, scoring, bench.sums, bench.found, gains
    )
    best.work[0] += visited * len(gains) + 30 * len(bench.histogram) + 2 * len(fit)
    candidate, count = best.rules[-1], 0
    for rank in range(max(settings.shortlist, len(leaders))):
        top = 0
        for index in range(len(gains)):
            top = index if gains[index] > gains[top] + 1e-4 * abs(gains[index]) else top
        if gains[top] == -np.inf or length(partial) == SLOTS - 1:
            break
        gains[top] = -np.inf
        copy_rule(candidate, partial, SLOTS + rank)
        candidate[length(partial)] = bench.found[top]
        if rank < len(leaders):
            copy_rule(leaders[rank], candidate, SLOTS + rank)
            count += 1
        if rank < settings.shortlist:
            write_fits(candidate, table.scaled, table.bins, fit, bench.rows[1])
            _weigh(settings, outlook, rules, replaced, served, bench, best)
    return count


@inner_kernel
def _complement(rule: Records, table: Table) -> None:
    """Turn a one-condition rule into its opposite, which is as good alone but another start for a longer rule."""
    condition = rule[0]
    column = table.columns[condition.column]
    if condition.kind == SUBSET:
        for place in range(0 if column.has_gaps else 1, column.bins):
            condition.members[place] = not condition.members[place]
    else:
        condition.sign, condition.centre, condition.weight_sign = (
            -condition.sign,
            -condition.centre,
            -condition.weight_sign,
        )
        condition.lowest, condition.highest = -condition.highest, -condition.lowest
        condition.gap = column.has_gaps and not condition.gap


@inner_kernel
def _served(weights: Floats) -> int:
    top = 0
    for output in range(len(weights)):
        top = output if abs(weights[output]) > abs(weights[top]) else top
    return top


@kernel
def propose(
    settings: Settings,
    table: Table,
    directions: Floats,
    outlook: Outlook,
    rules: Records,
    growing: bool,
    turn: int,
    revisit: int,
    best: Proposals,
) -> None:
    """Fill `best` with ways to grow the draft, or to prune it. `turn` says which `revisit` present rules are due."""
    rows, outputs, last = outlook.fits.shape[1], outlook.weights.shape[1], table.columns[-1]
    bench = _Bench(
        np.empty((4, rows), np.float32),
        np.empty((last.first_bin + last.bins, 4), np.float32),
        np.empty((5, ALL_BINS), np.float32),
        np.zeros((1, len(table.columns)), CONDITION)[0],
        np.empty((3, len(rules) + len(table.columns))),
    )
    partials = np.zeros((2 * settings.beam + 1, SLOTS), CONDITION)
    starts, partial, nothing = partials[: settings.beam], partials[-1:], partials[:0]
    for rule in range(len(rules)):
        write_fits(rules[rule], table.scaled, table.bins, outlook.fits[rule], bench.rows[1])
    survey(outlook, bench.rows[1], bench.spare[0])
    best.work[0] += 0.05 * outlook.fits.size * outlook.weights.size
    none = np.int64(0)
    for step in range(min(revisit, len(rules) - 1) if growing else len(rules) - 1):
        rule = 1 + (turn + step) % (len(rules) - 1)
        served, size = _served(outlook.weights[rule]), length(rules[rule])
        if rules[rule, 0].kind == GIVEN:
            continue
        if growing:
            _aim(settings, outlook, rule, served, bench)
        for slot in range(size + growing):
            copy_rule(partial[0], rules[rule], slot)
            if growing:
                _extend(settings, table, directions, outlook, rules, partial[0], rule, served, bench, best, nothing)
            else:
                copy_rule(best.rules[-1], rules[rule], slot)
                write_fits(partial[0], table.scaled, table.bins, bench.rows[0], bench.rows[1])
                _weigh(settings, outlook, rules, rule, served, bench, best)
        if growing and len(rules[rule]):
            _aim(settings, outlook, none, served, bench)
            copy_rule(partial[0], rules[rule], turn % size if size >= settings.length else size)
            if length(partial[0]):
                _extend(settings, table, directions, outlook, rules, partial[0], none, served, bench, best, nothing)
    for output in range(outputs if growing else 0):
        _aim(settings, outlook, none, output, bench)
        count = _extend(settings, table, directions, outlook, rules, rules[0], none, output, bench, best, starts)
        for start in range(2 * count if settings.length > 1 else 0):
            copy_rule(partial[0], starts[start // 2], SLOTS + start)
            if start % 2:
                _complement(partial[0], table)
            for _ in range(settings.length - 1):
                if not _extend(
                    settings, table, directions, outlook, rules, partial[0], none, output, bench, best, partials[-2:-1]
                ):
                    break
                copy_rule(partial[0], partials[-2], SLOTS + start)
