"""Runs the covering loop over the classes. Recipes that differ only in later stages share the result."""

from collections import OrderedDict
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from rulewright.compiled import CancelFlag, Ints
from rulewright.learning.covering.loop import Goal, Task, cover
from rulewright.learning.covering.preparation import Prepared
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.covering.seeds import seed_order
from rulewright.learning.covering.state import NONE, REMAINING, RULE, WORK, Gathered, Rules, Table
from rulewright.learning.covering.workspace import room_for_candidates, settings_of
from rulewright.learning.training import Training

# Covering a class stops at this many rules. Without it, noise in a large table would take a rule for each row.
MOST_RULES = 500
# Results kept for each training set: enough for the parents of a population.
_REMEMBERED = 300


class _Covered(NamedTuple):
    rules: Ints  # For each rule, its class, its length and its selectors.
    work: int


def covered_rules(
    recipe: CoveringRecipe, training: Training, prepared: Prepared, room: Gathered, cancel: CancelFlag
) -> Rules:
    """The rules as covering leaves them. The work counted in `room` is the same whether or not they were remembered."""
    remembered: OrderedDict[CoveringRecipe, _Covered] = training.shared("covered", OrderedDict)
    key = _early_stages(recipe)
    covered = remembered.pop(key, None)
    if covered is None:
        found = _cover_classes(recipe, training, prepared, room, cancel)
        selectors = found["selectors"][:, : found["length"].max(initial=0)]
        covered = _Covered(
            np.column_stack([found["target"], found["length"], selectors]).astype(np.int32), int(room.counters[WORK])
        )
    if not cancel[0]:
        remembered[key] = covered
    if len(remembered) > _REMEMBERED:
        remembered.popitem(last=False)
    # Later stages count the crisp selectors that they load, so they must find the room the same either way.
    room.counters[WORK], room.cached_selector[:] = covered.work, NONE
    rules = np.empty(len(covered.rules), RULE)
    rules["target"], rules["length"] = covered.rules[:, 0], covered.rules[:, 1]
    rules["selectors"][:, : covered.rules.shape[1] - 2] = covered.rules[:, 2:]
    return rules


@lru_cache(maxsize=256)
def _early_stages(recipe: CoveringRecipe) -> CoveringRecipe:
    return msgspec.structs.replace(
        recipe, post_prune="none", fuzzify=False, conjunction="minimum", vote="sum", stretch=False
    )


def _class_ranges(recipe: CoveringRecipe, priors: list[float]) -> list[tuple[int, int]]:
    """For each covering loop, the classes that it learns rules for."""
    if recipe.order == "best_first":
        return [(0, len(priors))]
    classes = sorted(range(len(priors)), key=priors.__getitem__)[:-1] if recipe.is_list else range(len(priors))
    return [(target, target + 1) for target in classes if priors[target] > 0]


def _selector_count(table: Table) -> float:
    """For description length: each term and category once, and each value of a number twice."""
    selectors = table.selectors
    crisp = (np.diff(selectors.group_start) - 1) @ (1 + selectors.group_ordered)
    return float(max(2, np.count_nonzero(selectors.term_mask) + crisp))


def _cover_classes(
    recipe: CoveringRecipe, training: Training, prepared: Prepared, room: Gathered, cancel: CancelFlag
) -> Rules:
    table, rows, shares = prepared.table, prepared.every_row, prepared.labels.priors.tolist()
    settings, seeds = settings_of(recipe), seed_order(recipe.seed, training)
    task = Task(table, settings, room, room_for_candidates(table, settings, cancel))
    selector_count = _selector_count(table) if recipe.passes or recipe.accept == "description_length" else 1.0
    rules, total = np.empty(min(len(table.weights), MOST_RULES * len(shares)) + 2, RULE), 0
    for first, stop in _class_ranges(recipe, shares):
        space, count = rules[total : total + MOST_RULES * (stop - first) + 2], 0
        for index in range(1 + recipe.passes):
            goal = Goal(rows, first, stop, shares[first], selector_count, seeds, revising=index > 0)
            count = cover(task, goal, space, count)
        total += count
        if recipe.is_list:
            rows = room.sets[REMAINING].copy()
    return rules[:total]
