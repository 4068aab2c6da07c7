"""Runs the covering loop over the classes. Recipes that differ only in later stages share the result."""

from collections import OrderedDict
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import CancelFlag, Ints
from rulewright.learning.covering.loop import GOAL, LEDGER, MOST_RULES, Task, cover
from rulewright.learning.covering.preparation import Prepared
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.covering.seeds import seed_order
from rulewright.learning.covering.state import IN_PLAY, NONE, RULE, WORK, Gathered, Rules
from rulewright.learning.covering.workspace import room_for_candidates, settings_of
from rulewright.learning.training import Training

# Results kept for each training set: enough for the parents of a population.
_REMEMBERED = 300


class _Covered(NamedTuple):
    """Rules without their working fields."""

    selectors: Ints
    lengths: NDArray[np.int64]
    targets: NDArray[np.int64]
    work: int


def covered_rules(
    recipe: CoveringRecipe, training: Training, prepared: Prepared, room: Gathered, cancel: CancelFlag
) -> Rules:
    """The rules as covering leaves them. The work counted in `room` is the same whether or not they were remembered."""
    remembered: OrderedDict[CoveringRecipe, _Covered] = training.shared("covered", OrderedDict)
    key = _early_stages(recipe)
    covered = remembered.pop(key, None)
    if covered is None:
        rules = _cover_classes(key, training, prepared, room, cancel)
        lengths, targets = rules["length"].copy(), rules["target"].copy()
        selectors = rules["selectors"][:, : max(lengths.tolist(), default=0)].copy()
        covered = _Covered(selectors, lengths, targets, int(room.counters[WORK]))
    else:
        rules = np.empty(len(covered.targets), RULE)
        rules["selectors"][:, : covered.selectors.shape[1]], rules["length"], rules["target"], room.counters[WORK] = (
            covered
        )
    if not cancel[0]:
        remembered[key] = covered
    if len(remembered) > _REMEMBERED:
        remembered.popitem(last=False)
    # Later stages count the crisp selectors that they load, so they must find the room the same either way.
    room.cached_selector.fill(NONE)
    return rules


@lru_cache(maxsize=256)
def _early_stages(recipe: CoveringRecipe) -> CoveringRecipe:
    return msgspec.structs.replace(
        recipe.canonical(), post_prune="none", fuzzify=False, conjunction="minimum", vote="sum", stretch=False
    )


def _goals(recipe: CoveringRecipe, priors: list[float]) -> list[tuple[int, int, float]]:
    if recipe.order == "best_first":
        return [(0, len(priors), priors[0])]
    classes = sorted(range(len(priors)), key=priors.__getitem__)[:-1] if recipe.is_list else range(len(priors))
    return [(target, target + 1, priors[target]) for target in classes if priors[target] > 0]


def _cover_classes(
    recipe: CoveringRecipe, training: Training, prepared: Prepared, room: Gathered, cancel: CancelFlag
) -> Rules:
    table, priors, settings = prepared.table, prepared.labels.priors.tolist(), settings_of(recipe)
    room.sets[IN_PLAY] = prepared.every_row
    task = Task(
        table,
        settings,
        room,
        room_for_candidates(table, settings, cancel),
        seeds=seed_order(recipe.seed, training),
        rule_rows=np.empty((MOST_RULES if recipe.passes else 0, len(prepared.every_row)), np.int64),
        trials=np.empty(2, RULE),
        ledger=np.empty(1, LEDGER),
    )
    rules = np.empty(min(len(table.weights), MOST_RULES * len(priors)), RULE)
    return rules[: cover(task, np.array(_goals(recipe, priors), GOAL), recipe.passes, recipe.is_list, rules)]
