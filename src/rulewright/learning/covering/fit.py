"""Runs a covering recipe: cover each class, polish the rules, and weigh them."""

from collections.abc import Sequence

import msgspec
import numpy as np

from rulewright.compiled import CancelFlag
from rulewright.learning.covering.budget import within_limit
from rulewright.learning.covering.classes import covered_rules
from rulewright.learning.covering.fuzzification import fuzzify
from rulewright.learning.covering.packing import pack
from rulewright.learning.covering.preparation import Prepared, prepare
from rulewright.learning.covering.pruning import tidy
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.covering.state import NONE, RULE, WORK, Rules
from rulewright.learning.covering.vocabulary import fuzzy_sets, name_set
from rulewright.learning.covering.votes import Firings, Premises, fire, needed_rules, weigh
from rulewright.learning.covering.workspace import room_to_gather
from rulewright.learning.training import Fit, Training
from rulewright.model.packed import FIRST_MATCH, MAX_VOTE, SUM_VOTE, PackedRules, count_conditions
from rulewright.model.rules import Condition

# The work of a fit outside the kernels.
_OVERHEAD = 60_000


def fit_covering(recipe: CoveringRecipe, training: Training, cancel: CancelFlag) -> Fit:
    """Once `cancel` is set, this returns at once, with no rules."""
    prepared, limit = prepare(recipe, training), training.guidance.max_conditions
    room, spare = room_to_gather(recipe, prepared, training.seed), np.empty(2, RULE)
    held, rows = (prepared.table, room), prepared.every_row

    rules = covered_rules(recipe, training, prepared, room, cancel)
    rules = rules[: tidy(held, rows, rules, spare, recipe.is_list, recipe.post_prune == "conditions", cancel)]
    rules["ramp_ends"] = NONE
    if recipe.fuzzify:
        fuzzify(held, prepared.meanings.extremes, rows, rules, spare, cancel)
    if cancel[0]:
        rules = rules[:0]
    packed, firings = _weighed(recipe, prepared, rules)
    work = _OVERHEAD + int(room.counters[WORK]) + 2 * len(rules) * len(prepared.values)
    if recipe.post_prune == "rules":
        rules = rules[needed_rules(packed, firings, prepared.labels)]
        packed, _ = _weighed(recipe, prepared, rules)
    if limit is not None and count_conditions(packed.conditions) > limit:
        rules = within_limit(prepared, rules, packed.inference, packed.conditions.product, limit, cancel)
        # The limit may leave a class to the base, whose rows stretching would hand to other classes.
        packed, _ = _weighed(msgspec.structs.replace(recipe, stretch=False), prepared, rules)
    return Fit(packed, work)


def _weighed(recipe: CoveringRecipe, prepared: Prepared, rules: Rules) -> tuple[PackedRules, Firings]:
    # Stretching cuts a rule between its conditions, so an interval's two bounds keep their own places.
    conditions = pack(prepared.meanings, rules, recipe.conjunction == "product", split_intervals=recipe.stretch)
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


def name_sets(
    recipe: CoveringRecipe, training: Training, conditions: Sequence[Sequence[Condition]]
) -> list[tuple[Condition, ...]]:
    """Each rule's conditions, with "low", "medium" or the user's names on their fuzzy sets."""
    columns = training.dataset.schema.columns
    sets = {columns[position].name: each for position, each in fuzzy_sets(recipe, training).items()}
    return [
        tuple(name_set(each, sets[each.column]) if each.column in sets else each for each in rule)
        for rule in conditions
    ]
