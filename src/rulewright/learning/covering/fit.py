"""Runs a covering recipe: cover each class, polish the rules, and weigh them."""

from collections.abc import Sequence

import msgspec
import numpy as np

from rulewright.compiled import CancelFlag, Floats
from rulewright.learning.covering.budget import within_limit
from rulewright.learning.covering.classes import covered_rules
from rulewright.learning.covering.fuzzification import fuzzify
from rulewright.learning.covering.packing import Meanings, pack
from rulewright.learning.covering.partitions import union_name
from rulewright.learning.covering.pruning import tidy
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.covering.state import NONE, RULE, WORK, Rules
from rulewright.learning.covering.vocabulary import ColumnSets, fuzzy_sets, prepare_table
from rulewright.learning.covering.votes import Firings, Labels, fire, needed_rules, weigh
from rulewright.learning.covering.workspace import room_to_gather
from rulewright.learning.training import Fit, Training
from rulewright.model.packed import FIRST_MATCH, MAX_VOTE, SUM_VOTE, PackedRules, corners, count_conditions
from rulewright.model.rules import Condition
from rulewright.model.sets import AnyOf, Falling, Rising, Trapezoid

# The time that a fit spends outside the kernels.
_OVERHEAD = 60_000


def fit_covering(recipe: CoveringRecipe, training: Training, cancel: CancelFlag) -> Fit:
    """Once `cancel` is set, this returns early with the rules that it has."""
    table, meanings, term_rows = prepare_table(recipe, training)
    labels = training.shared("labels", lambda: _labels(training, table.weights))
    values, limit = training.dataset.values, training.guidance.max_conditions
    room = room_to_gather(recipe, table, term_rows, training.seed)
    every_row = np.bitwise_or.reduce(table.class_rows)

    rules, spare = covered_rules(recipe, training, table, room, every_row, labels.priors, cancel), np.empty(2, RULE)
    rules = rules[: tidy((table, room), every_row, rules, spare, recipe.is_list, recipe.post_prune == "conditions")]
    rules["ramp_ends"] = NONE
    if recipe.fuzzify:
        fuzzify((table, room), meanings.extremes, every_row, rules, spare, cancel)
    packed, firings = _weighed(recipe, meanings, rules, values, labels)
    work = _OVERHEAD + int(room.counters[WORK]) + 5 * len(rules) * len(values)
    if recipe.post_prune == "rules":
        rules = rules[needed_rules(packed, firings, labels)]
        packed, _ = _weighed(recipe, meanings, rules, values, labels)
    if limit is not None and count_conditions(packed.conditions) > limit:
        rules = within_limit(meanings, rules, values, labels, packed.inference, packed.conditions.product, limit)
        # The limit may leave a class to the base, whose rows stretching would hand to other classes.
        packed, _ = _weighed(msgspec.structs.replace(recipe, stretch=False), meanings, rules, values, labels)
    return Fit(packed, work)


def _labels(training: Training, weights: Floats) -> Labels:
    totals = np.bincount(training.dataset.target, weights, training.dataset.schema.n_outputs)
    return Labels(training.dataset.target, weights, totals / totals.sum())


def _weighed(
    recipe: CoveringRecipe, meanings: Meanings, rules: Rules, values: Floats, labels: Labels
) -> tuple[PackedRules, Firings]:
    # Stretching cuts a rule between its conditions, so an interval's two bounds keep their own places.
    conditions = pack(meanings, rules, recipe.conjunction == "product", split_intervals=recipe.stretch)
    classes, outputs = rules["target"].astype(np.int32), len(labels.priors)
    firings = fire(conditions, classes, values, labels, recipe.stretch)
    packed = PackedRules(
        conditions,
        np.zeros((len(rules), outputs)),
        np.zeros(outputs),
        firings.prefix_certainties if recipe.stretch else np.empty(0),
        FIRST_MATCH if recipe.is_list else SUM_VOTE if recipe.vote == "sum" else MAX_VOTE,
    )
    weigh(firings, classes, labels, np.ones(len(values), np.bool_), packed)
    return packed, firings


def name_sets(
    recipe: CoveringRecipe, training: Training, conditions: Sequence[Sequence[Condition]]
) -> list[tuple[Condition, ...]]:
    """Each rule's conditions, with "low", "medium" or the user's names on their fuzzy sets."""
    columns = training.dataset.schema.columns
    sets = {columns[position].name: each for position, each in fuzzy_sets(recipe, training).items()}
    return [
        tuple(_named(each, sets[each.column]) if each.column in sets else each for each in rule) for rule in conditions
    ]


def _named(condition: Condition, sets: ColumnSets) -> Condition:
    if not isinstance(condition.set, Rising | Falling | Trapezoid | AnyOf):
        return condition
    parts = [corners(part) for part in (condition.set.parts if isinstance(condition.set, AnyOf) else (condition.set,))]
    if not sets.automatic:
        return msgspec.structs.replace(condition, name=sets.names[sets.corners.index(parts[0])])
    members = [index for index, own in enumerate(sets.corners) if any(part[1] <= own[1] <= part[2] for part in parts)]
    return msgspec.structs.replace(condition, name=union_name(sets.names, members))
