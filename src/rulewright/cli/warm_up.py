"""Compiles a command's kernels on several cores. Numba compiles on one thread, so that takes several processes.

A family's search kernel takes as long as all its others. So each family has two halves, whose steps go over a small
table: one reaches the search without the kernels before it, and the other those after it without the search.
"""

import gc
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np

from rulewright.compiled import CancelFlag, cancel_flag, is_worth_sharing
from rulewright.data.dataset import Dataset, make_dataset
from rulewright.data.folds import fold_table
from rulewright.evaluation.cross_validation import PlanContender
from rulewright.learning.additive.fit import prepared_table
from rulewright.learning.additive.growing import Draft, grow_or_prune
from rulewright.learning.additive.recipe import AdditiveRecipe, carried_by
from rulewright.learning.additive.rules import given_rules
from rulewright.learning.additive.search import Search
from rulewright.learning.covering.fit import covered, finished
from rulewright.learning.covering.loop import cover
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.family import Recipe
from rulewright.learning.objectives import Derivatives
from rulewright.learning.plan import Plan
from rulewright.learning.training import Fit, Training
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule
from rulewright.model.sets import Rising
from rulewright.parallel.aside import end_with_parent, running_aside
from rulewright.parallel.workers import thread_count


def compile_ahead(methods: Iterable[Recipe | RuleModel], jobs: int | None) -> None:
    """Only a head start: whatever this leaves out, or fails to cache, is compiled when it is first called."""
    used = {type(method) for method in methods if not carried_by(method)}
    missing = [halves for family, (search, halves) in _FAMILIES.items() if family in used and is_worth_sharing(search)]
    if not missing or (cores := thread_count(jobs)) == 1:
        return
    own, *others = chain(*missing) if cores >= 2 * len(missing) else _BOTH_FAMILIES_IN_TWO
    with ExitStack() as stack:
        for steps in others:
            stack.enter_context(running_aside(__name__, *(step.__name__ for step in steps)))
        for step in own:
            step(_small_table())
    gc.freeze()  # The compiler's objects live to the end, and to search them for cycles takes a second.


def _small_table() -> Dataset:
    values = np.random.default_rng(0).random((200, 3))
    return make_dataset(values, values.sum(axis=1) > 1.5, "classification")


def _untuned(dataset: Dataset) -> tuple[Search, Draft]:
    recipe = AdditiveRecipe(plain=True)
    sample, columns = prepared_table(recipe, Training(dataset), deep=False)
    search = Search(recipe, sample.rows.objective, sample.rows.targets, columns.table, cancel_flag(), 1.0)
    rules, flat = given_rules([], len(dataset.schema.columns)), np.zeros((1, len(search.targets.weights)), np.float32)
    return search, Draft(rules, np.zeros((1, 1)), Derivatives(flat, flat), 0.0, 0)


def _grow(dataset: Dataset) -> None:
    """By the time that the compiler reaches the search's call of the tuner, the other step has compiled that."""
    search, draft = _untuned(dataset)
    search.pruned(draft, 1.0, 0)


def _refit(dataset: Dataset) -> None:
    search, draft = _untuned(dataset)
    search.finished(search.polished(draft))
    rule = Rule((Condition(dataset.schema.columns[0].name, Rising(0.0, 1.0)),), (1.0,))
    _validate(RuleModel(dataset.schema, (rule,), (0.0,), "add", "product"), dataset)


def _cover(dataset: Dataset) -> None:
    covered(CoveringRecipe(), Training(dataset), cancel_flag())


class _OnlyFinishing(CoveringRecipe, frozen=True):
    def fit(self, training: Training, cancel: CancelFlag) -> Fit:
        return finished(self, training, np.zeros(1, np.int32).tobytes(), cancel)


def _finish(dataset: Dataset) -> None:
    _validate(_OnlyFinishing(fuzzify=True, post_prune="rules"), dataset)


def _prune(dataset: Dataset) -> None:
    _validate(_OnlyFinishing(post_prune="conditions"), dataset)


def _validate(method: Recipe | RuleModel, dataset: Dataset) -> None:
    table = fold_table("", dataset, 2, 0)
    PlanContender(Plan(method))(table, table.folds[0], cancel_flag())


_Steps = list[Callable[[Dataset], None]]
# Each family's search kernel, and its halves.
_FAMILIES: dict[type, tuple[Any, list[_Steps]]] = {
    AdditiveRecipe: (grow_or_prune, [[_grow], [_refit]]),
    CoveringRecipe: (cover, [[_cover], [_finish, _prune]]),
}
# These take about equally long.
_BOTH_FAMILIES_IN_TWO: list[_Steps] = [[_refit, _grow, _prune], [_finish, _cover]]

if __name__ == "__main__":
    end_with_parent()
    named = {step.__name__: step for step in chain(*_BOTH_FAMILIES_IN_TWO)}
    for name in sys.argv[1:]:
        named[name](_small_table())
    gc.freeze()  # As above: the command is waiting for this process to end.
