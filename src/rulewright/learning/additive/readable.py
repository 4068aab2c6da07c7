"""A tuned draft's conditions as people read them: round numbers in the user's units, and categories by name."""

from collections.abc import Mapping
from itertools import pairwise
from math import ceil, floor
from typing import Any

import numpy as np
from msgspec.structs import replace

from rulewright.compiled import Floats
from rulewright.learning.additive.binning import MISSING_BIN, RARE_BIN, Records, Table
from rulewright.learning.additive.derived import Values
from rulewright.learning.additive.rules import NAMED, RAMP, SUBSET, UNUSED, complement, ramp_ends, ramp_inputs
from rulewright.learning.additive.search import MOST_NAMES
from rulewright.model.rounding import roundest
from rulewright.model.rules import Condition
from rulewright.model.schema import Column
from rulewright.model.sets import AnyOf, Categories, Falling, FuzzySet, Known, Missing, Rising, Trapezoid

# How far rounding may move a ramp's end, as a share of its width.
_LEEWAY = 0.03

Premise = tuple[Condition, ...]


def turn_to_minority(rules: Records, weights: Floats, table: Table, row_weights: Floats) -> None:
    """Restate each one-condition rule that holds for most rows by its opposite, so that rules name the exceptions."""
    inputs = ramp_inputs(rules, table.scaled, table.bins)
    first = 0
    for rule, size in enumerate((rules["kind"] != UNUSED).argmin(axis=1).tolist()):
        condition, first = rules[rule, 0], first + size
        if size == 1 and condition["kind"] in (RAMP, SUBSET) and not table.columns[condition["column"]]["listed"]:
            start, end = ramp_ends(condition)
            inside = inputs[first - 1, : len(row_weights)] > (start + end) / 2
            if row_weights[inside].sum() > 0.55 * row_weights.sum():
                complement(condition, table.columns)
                weights[0] += weights[rule]
                weights[rule] *= -1


def readable_rule(
    rule: Records,
    prepared: Records,
    columns: Mapping[int, Column | Values],
    named: Mapping[int, Condition],
    crisp: bool,
    plain: bool,
) -> Premise:
    """By their places in `prepared`: `columns` holds what each column is, and `named` the user's sets."""
    conditions = []
    for condition in rule[: rule["kind"].tolist().index(UNUSED)]:
        index = condition["column"]
        if condition["kind"] == NAMED:
            conditions.append(named[index])
            continue
        column = columns[index]
        if isinstance(column, Values):
            fuzzy_set, or_missing = _listed(condition, prepared[index], column), condition["members"][MISSING_BIN]
        elif condition["kind"] == SUBSET:
            fuzzy_set, or_missing = (
                _subset(condition, prepared[index], column, plain),
                condition["members"][MISSING_BIN],
            )
        else:
            fuzzy_set, or_missing = _ramp(condition, prepared[index], crisp), condition["or_missing"]
            fuzzy_set = _between_categories(fuzzy_set) if column.ordered else fuzzy_set
        conditions.append(Condition(column.name, fuzzy_set, float(or_missing)))
    return _tidy(conditions)


def without_repeats(premises: list[Premise], weights: Floats) -> tuple[list[Premise], list[Floats]]:
    """Pruning and rounding can leave two rules alike. They become one, with the sum of their weights."""
    merged: dict[frozenset[Condition], tuple[Premise, Floats]] = {}
    for premise, own in zip(premises, weights, strict=True):
        first, others = merged.get(frozenset(premise), (premise, 0.0))
        merged[frozenset(premise)] = first, own + others
    return [premise for premise, _ in merged.values()], [total for _, total in merged.values()]


def _subset(condition: Any, prepared: Any, column: Column, plain: bool) -> FuzzySet:
    members = condition["members"][1 : prepared["bins"]].tolist()
    if not any(members) or all(members):
        return Known() if members[0] else Missing()
    # The shorter list is the one to print, unless rare categories, which cannot be named, settle it.
    negated = bool(members[-1]) if len(members) == RARE_BIN else 2 * sum(members) > len(members) + 1
    negated |= plain and sum(members) > MOST_NAMES
    named = zip(prepared["bin_category"][1:RARE_BIN].tolist(), members, strict=False)
    codes = sorted(code for code, member in named if member != negated)
    return Categories(tuple(column.categories[code] for code in codes), negated)


def _listed(condition: Any, prepared: Any, column: Values) -> FuzzySet:
    """Whole numbers that follow one another become one run."""
    members = np.flatnonzero(condition["members"][1 : min(prepared["bins"], RARE_BIN)]) + 1
    runs: list[list[float]] = []
    for value in sorted(column.values[code] for code in prepared["bin_category"][members].tolist()):
        if runs and column.whole and value == runs[-1][-1] + 1:
            runs[-1].append(value)
        else:
            runs.append([value])
    parts = tuple(Trapezoid(run[0], run[0], run[-1], run[-1]) for run in runs)
    return AnyOf(parts) if len(parts) > 1 else parts[0] if parts else Missing()


def _ramp(condition: Any, prepared: Any, crisp: bool) -> Rising | Falling:
    sign, origin, spread = float(condition["sign"]), float(prepared["origin"]), float(prepared["spread"])
    start, end = sorted(origin + spread * sign * edge for edge in ramp_ends(condition))
    width = max(end - start, 1e-12 * abs(end), 1e-300)
    if crisp:
        start = end = roundest((start + end) / 2, 0.45 * width)
    elif condition["fixed"]:
        start, end = float(round(start)), float(round(end))
    else:
        start, end = roundest(start, _LEEWAY * width), roundest(end, _LEEWAY * width)
    if prepared["whole"] and start < end and ceil(end) - floor(start) == 1:  # No value can lie on the ramp.
        start = end = float(ceil(end) if sign > 0 else floor(start))
    return Rising(start, end) if sign > 0 else Falling(start, end)


def _between_categories(ramp: Rising | Falling) -> Rising | Falling:
    """On an ordered column, each end must be a category, to have a name."""
    start, end = float(round(ramp.start)), float(round(ramp.end))
    if end - start < 2:
        middle = (ramp.start + ramp.end) / 2
        start = end = float(ceil(middle) if isinstance(ramp, Rising) else floor(middle))
    return type(ramp)(start, end)


def _tidy(conditions: list[Condition]) -> Premise:
    """Put an interval's two edges side by side, the lower first, and undo any overlap that rounding made."""
    order = [condition.column for condition in conditions]
    conditions.sort(key=lambda each: (order.index(each.column), isinstance(each.set, Falling)))
    for place, (lower, upper) in enumerate(pairwise(conditions)):
        match lower.set, upper.set:
            case Rising(start, end), Falling(top, _) if lower.column == upper.column and start <= top < end:
                conditions[place] = replace(lower, set=Rising(start, top))
            case Rising(_, end), Falling(top, bottom) if lower.column == upper.column and top < end <= bottom:
                conditions[place + 1] = replace(upper, set=Falling(end, bottom))
    return tuple(conditions)
