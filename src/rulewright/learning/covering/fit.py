"""Runs a covering recipe: cover each class, polish the rules, and weigh them."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache, partial
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulewright.compiled import CancelFlag
from rulewright.learning.covering.budget import within_budget
from rulewright.learning.covering.codes import empty_codes, rules_of
from rulewright.learning.covering.conditions import fuzzify, pack
from rulewright.learning.covering.formulas import simplest_alike
from rulewright.learning.covering.fuzzy_sets import fuzzy_sets, name_set
from rulewright.learning.covering.loop import LOOP, Task, cover
from rulewright.learning.covering.options import CoveringOptions
from rulewright.learning.covering.past_searches import past_searches, recipe_key
from rulewright.learning.covering.preparation import Prepared, prepare, seed_order
from rulewright.learning.covering.pruning import tidy
from rulewright.learning.covering.votes import Firings, Premises, fire, needed_rules, weigh
from rulewright.learning.covering.workspace import (
    IN_PLAY,
    LARGE_TABLE,
    RULE,
    WORK,
    Rules,
    new_search,
    new_workspace,
    settings_of,
)
from rulewright.learning.family import Begun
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
# Coverings kept for each training set: enough for the parents of a population.
_REMEMBERED = 600
_FINISHING_OPTIONS = ("post_prune", "fuzzify", "conjunction", "vote", "stretch")
_SHARED_OPTIONS = ("order", "sets", "placement", "terms", "alpha", "selectors", "passes")


class _Stages(NamedTuple):
    """A recipe in two parts, each with the defaults for the options that only the other reads."""

    covering: CoveringOptions
    finishing: CoveringOptions


def fit_covering(recipe: CoveringOptions, training: Training, cancel: CancelFlag) -> Fit:
    """Once `cancel` is set, this returns at once, with no rules."""
    begun = begin_covering(recipe, training, cancel)
    fit = begun.finish()
    return Fit(fit.rules, begun.work + fit.work)


def begin_covering(recipe: CoveringOptions, training: Training, cancel: CancelFlag) -> Begun:
    """Recipes that differ only in finishing share their covering, and count equal work."""
    covering, finishing = _stages(recipe, len(training.dataset.schema.classes), training.guidance.max_rule_length)
    remembered: OrderedDict[CoveringOptions, tuple[bytes, int]] = training.shared("covered", OrderedDict)
    codes, work = result = remembered.pop(covering, None) or covered(covering, training, cancel)
    if not cancel[0]:
        remembered[covering] = result
    if len(remembered) > _REMEMBERED:
        remembered.popitem(last=False)
    return Begun(
        partial(finished, finishing, training, codes, cancel),
        work,
        (finishing, blake2b(codes, digest_size=16).digest()),
    )


@lru_cache(maxsize=512)
def _stages(recipe: CoveringOptions, classes: int, longest: int | None) -> _Stages:
    late = {name: getattr(recipe, name) for name in _FINISHING_OPTIONS}
    covering = replace(recipe.canonical(), **{name: getattr(CoveringOptions(), name) for name in late})
    covering = replace(covering, max_length=min(recipe.max_length, longest or recipe.max_length))
    # Scores that order one class's rules alike need not agree between classes, or once they are inverted.
    if covering.order != "best_first" and not covering.inverted:
        covering = replace(covering, score=simplest_alike(covering.score, classes))
    return _Stages(covering, CoveringOptions(**late, **{name: getattr(covering, name) for name in _SHARED_OPTIONS}))


def finished(recipe: CoveringOptions, training: Training, codes: bytes, cancel: CancelFlag) -> Fit:
    """Tidy, prune and weigh the rules that covering left."""
    prepared, limit, work = prepare(recipe, training), training.guidance.max_conditions, _OVERHEAD
    table, rows, rules = prepared.table, prepared.every_row, rules_of(codes)
    # One pass over fuzzy terms leaves no rule and no selector that others make needless.
    if recipe.post_prune == "conditions" or recipe.passes or len(table.bins.group):
        workspace = new_workspace(table, prepared.term_rows, training.seed)
        spare = np.empty(1, RULE) if recipe.post_prune == "conditions" else None
        rules = rules[: tidy(table, workspace, rows, rules, spare, recipe.is_list, cancel)]
        if recipe.fuzzify:
            fuzzify(table, workspace, prepared.selectors.extremes, rows, rules, cancel)
        work += int(workspace.counters[WORK])
    if cancel[0]:
        rules = rules[:0]
    packed, firings = _weighed(recipe, prepared, rules)
    work += 2 * len(rules) * len(prepared.labels.target)
    if recipe.post_prune == "rules":
        rules = rules[needed_rules(packed, firings, prepared.labels)]
        packed, _ = _weighed(recipe, prepared, rules)
    # Any derived column may come to be used.
    limit = limit and max(limit - count_operators(training.dataset.schema.derived_columns), 0)
    if limit is not None and count_conditions(packed.conditions) > limit:
        rules = within_budget(prepared, rules, packed.inference, packed.conditions.product, limit, cancel)
        # The limit may leave a class to the base, whose rows stretching would hand to other classes.
        packed, _ = _weighed(replace(recipe, stretch=False), prepared, rules)
    return Fit(packed, work)


def _weighed(recipe: CoveringOptions, prepared: Prepared, rules: Rules) -> tuple[PackedRules, Firings]:
    # Stretching cuts a rule between its conditions, so an interval's two bounds keep their own places.
    conditions = pack(prepared.selectors, rules, recipe.conjunction == "product", split_intervals=recipe.stretch)
    labels = prepared.labels
    firings = fire(Premises(conditions, rules, prepared.term_support, recipe.stretch), prepared.columns, labels)
    packed = PackedRules(
        conditions,
        np.zeros((len(rules), len(labels.priors))),
        np.zeros(len(labels.priors)),
        firings.prefix_certainties if recipe.stretch else np.empty(0),
        FIRST_MATCH if recipe.is_list else SUM_VOTE if recipe.vote == "sum" else MAX_VOTE,
    )
    weigh(firings, rules, labels, np.zeros(len(labels.target), np.bool_), packed)
    return packed, firings


def _loops(recipe: CoveringOptions, prepared: Prepared) -> NDArray[np.void]:
    priors = prepared.labels.priors.tolist()
    if recipe.order == "best_first":
        crisp_limit = min(MOST_RULES, max(_FEWEST_RULES, MOST_RULES * LARGE_TABLE // len(prepared.labels.target)))
        spans = [(0, len(priors), priors[0], len(priors) * (MOST_RULES if prepared.table.terms else crisp_limit))]
    else:
        classes = sorted(range(len(priors)), key=priors.__getitem__)[:-1] if recipe.is_list else range(len(priors))
        spans = [(target, target + 1, priors[target], MOST_RULES) for target in classes if priors[target] > 0]
    return np.array([span + (0,) * (len(LOOP.descr) - len(span)) for span in spans], LOOP)


def covered(recipe: CoveringOptions, training: Training, cancel: CancelFlag) -> tuple[bytes, int]:
    """The codes of the rules as covering leaves them, and its work."""
    prepared = prepare(recipe, training)
    table, settings = prepared.table, settings_of(recipe)
    workspace = new_workspace(table, prepared.term_rows, training.seed)
    workspace.sets[IN_PLAY] = prepared.every_row
    loops = training.shared(("loops", recipe.order, not table.terms), lambda: _loops(recipe, prepared))
    rules = np.empty(min(len(prepared.labels.target), MOST_RULES * len(prepared.labels.priors)), RULE)
    codes = empty_codes(len(rules))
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
        length = cover(task, loops.copy(), rules, codes)
    return codes[:length].tobytes(), int(workspace.counters[WORK])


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
