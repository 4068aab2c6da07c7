"""Runs a covering recipe: cover each class, polish the rules, and weigh them."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulewright.compiled import CancelFlag, Ints
from rulewright.learning.covering.budget import within_budget
from rulewright.learning.covering.conditions import fuzzify, pack
from rulewright.learning.covering.fuzzy_sets import fuzzy_sets, name_set
from rulewright.learning.covering.loop import LOOP, Task, cover
from rulewright.learning.covering.options import CoveringOptions
from rulewright.learning.covering.preparation import Prepared, prepare, seed_order
from rulewright.learning.covering.pruning import tidy
from rulewright.learning.covering.searches import past_searches, recipe_key
from rulewright.learning.covering.votes import Firings, Premises, fire, needed_rules, weigh
from rulewright.learning.covering.workspace import (
    IN_PLAY,
    LARGE_TABLE,
    NONE,
    RULE,
    WORK,
    Rules,
    Workspace,
    new_search,
    new_workspace,
    settings_of,
)
from rulewright.learning.training import Fit, Training
from rulewright.model.packed import FIRST_MATCH, MAX_VOTE, SUM_VOTE, PackedRules, count_conditions
from rulewright.model.rule_base import count_operators
from rulewright.model.rules import Condition

# A class gets at most this many rules. Otherwise noise in a large table would take a rule for each row.
MOST_RULES = 500
# A list of the best rules of any class searches every class for each rule, and its first rules chase noise. So on a
# large table its limit shrinks as the rows grow, down to this, and its rules must be larger.
_FEWEST_RULES = 100
# The work of a fit outside the kernels.
_OVERHEAD = 60_000
# Results kept for each training set: enough for the parents of a population.
_REMEMBERED = 300


def fit_covering(recipe: CoveringOptions, training: Training, cancel: CancelFlag) -> Fit:
    """Once `cancel` is set, this returns at once, with no rules."""
    guidance, derived = training.guidance, training.dataset.schema.derived_columns
    recipe = replace(recipe, max_length=min(recipe.max_length, guidance.max_rule_length or recipe.max_length))
    prepared, limit = prepare(recipe, training), guidance.max_conditions
    limit = limit and max(limit - count_operators(derived), 0)  # Any of them may come to be used.
    table, rows = prepared.table, prepared.every_row
    workspace = new_workspace(table, prepared.term_rows, training.seed)

    rules = covered_rules(recipe, training, prepared, workspace, cancel)
    spare = np.empty(1, RULE) if recipe.post_prune == "conditions" else None
    rules = rules[: tidy(table, workspace, rows, rules, spare, recipe.is_list, cancel)]
    rules["ramp_ends"] = NONE
    if recipe.fuzzify:
        fuzzify(table, workspace, prepared.selectors.extremes, rows, rules, cancel)
    if cancel[0]:
        rules = rules[:0]
    packed, firings = _weighed(recipe, prepared, rules)
    work = _OVERHEAD + int(workspace.counters[WORK]) + 2 * len(rules) * len(prepared.values)
    if recipe.post_prune == "rules":
        rules = rules[needed_rules(packed, firings, prepared.labels)]
        packed, _ = _weighed(recipe, prepared, rules)
    if limit is not None and count_conditions(packed.conditions) > limit:
        rules = within_budget(prepared, rules, packed.inference, packed.conditions.product, limit, cancel)
        # The limit may leave a class to the base, whose rows stretching would hand to other classes.
        packed, _ = _weighed(msgspec.structs.replace(recipe, stretch=False), prepared, rules)
    return Fit(packed, work)


def _weighed(recipe: CoveringOptions, prepared: Prepared, rules: Rules) -> tuple[PackedRules, Firings]:
    # Stretching cuts a rule between its conditions, so an interval's two bounds keep their own places.
    conditions = pack(prepared.selectors, rules, recipe.conjunction == "product", split_intervals=recipe.stretch)
    labels, classes = prepared.labels, rules["target"].astype(np.int32)
    firings = fire(Premises(conditions, rules, prepared.term_support, recipe.stretch), prepared.values, labels)
    packed = PackedRules(
        conditions,
        np.zeros((len(rules), len(labels.priors))),
        np.zeros(len(labels.priors)),
        firings.prefix_certainties if recipe.stretch else np.empty(0),
        FIRST_MATCH if recipe.is_list else SUM_VOTE if recipe.vote == "sum" else MAX_VOTE,
    )
    weigh(firings, classes, labels, np.ones(len(labels.target), np.bool_), packed)
    return packed, firings


class _Covered(NamedTuple):
    """Rules without their working fields."""

    selectors: Ints
    lengths: NDArray[np.int64]
    targets: NDArray[np.int64]
    work: int


def covered_rules(
    recipe: CoveringOptions, training: Training, prepared: Prepared, workspace: Workspace, cancel: CancelFlag
) -> Rules:
    """The rules as covering leaves them. Recipes that differ only in later stages share them, and count equal work."""
    remembered: OrderedDict[CoveringOptions, _Covered] = training.shared("covered", OrderedDict)
    key = _early_stages(recipe)
    covered = remembered.pop(key, None)
    if covered is None:
        rules = _cover_classes(key, training, prepared, workspace, cancel)
        lengths, targets = rules["length"].copy(), rules["target"].copy()
        selectors = rules["selectors"][:, : max(lengths.tolist(), default=0)].copy()
        covered = _Covered(selectors, lengths, targets, int(workspace.counters[WORK]))
    else:
        rules = np.empty(len(covered.targets), RULE)
        rules["selectors"][:, : covered.selectors.shape[1]] = covered.selectors
        rules["length"], rules["target"], workspace.counters[WORK] = covered.lengths, covered.targets, covered.work
    if not cancel[0]:
        remembered[key] = covered
    if len(remembered) > _REMEMBERED:
        remembered.popitem(last=False)
    return rules


@lru_cache(maxsize=256)
def _early_stages(recipe: CoveringOptions) -> CoveringOptions:
    return msgspec.structs.replace(
        recipe.canonical(), post_prune="none", fuzzify=False, conjunction="minimum", vote="sum", stretch=False
    )


def _loops(recipe: CoveringOptions, prepared: Prepared) -> NDArray[np.void]:
    priors = prepared.labels.priors.tolist()
    if recipe.order == "best_first":
        crisp_limit = min(MOST_RULES, max(_FEWEST_RULES, MOST_RULES * LARGE_TABLE // len(prepared.values)))
        spans = [(0, len(priors), priors[0], len(priors) * (MOST_RULES if prepared.table.terms else crisp_limit))]
    else:
        classes = sorted(range(len(priors)), key=priors.__getitem__)[:-1] if recipe.is_list else range(len(priors))
        spans = [(target, target + 1, priors[target], MOST_RULES) for target in classes if priors[target] > 0]
    return np.array([span + (0,) * (len(LOOP.descr) - len(span)) for span in spans], LOOP)


def _cover_classes(
    recipe: CoveringOptions, training: Training, prepared: Prepared, workspace: Workspace, cancel: CancelFlag
) -> Rules:
    table, settings = prepared.table, settings_of(recipe)
    workspace.sets[IN_PLAY] = prepared.every_row
    rules = np.empty(min(len(prepared.values), MOST_RULES * len(prepared.labels.priors)), RULE)
    with past_searches(training) as searches:
        task = Task(
            table,
            prepared.selectors.terms,
            settings,
            workspace,
            new_search(table, settings, cancel),
            seeds=seed_order(recipe.seed, training),
            rule_rows=np.empty((MOST_RULES if recipe.passes else 0, len(prepared.every_row)), np.int64),
            spares=np.empty(2, RULE),
            searches=searches,
            recipe_key=recipe_key(recipe),
        )
        return rules[: cover(task, _loops(recipe, prepared), rules)]


def name_sets(
    recipe: CoveringOptions, training: Training, conditions: Sequence[Sequence[Condition]]
) -> list[tuple[Condition, ...]]:
    """Each rule's conditions, with "low", "medium" or the user's names on their fuzzy sets."""
    columns = training.dataset.schema.columns
    sets = {columns[position].name: each for position, each in fuzzy_sets(recipe, training).items()}
    return [
        tuple(name_set(each, sets[each.column]) if each.column in sets else each for each in rule)
        for rule in conditions
    ]
