"""A table set up for breeding, and rule sets as they are stored between generations and as they are worked on."""

from collections import Counter
from dataclasses import replace as with_fields
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from rulewright.compiled import CancelFlag, Floats, cancel_flag
from rulewright.design.formulas.forms import leaves
from rulewright.design.rule_sets.quantities import Quantities
from rulewright.learning.additive.binning import table_rows
from rulewright.learning.additive.carried_fit import linked
from rulewright.learning.additive.drafting import WEIGHTS_ALONE, Found, drafted, made_deep
from rulewright.learning.additive.fit import prepared_table, readable_rules
from rulewright.learning.additive.growing import Draft
from rulewright.learning.additive.guidance import condition_budget
from rulewright.learning.additive.invention import Columns
from rulewright.learning.additive.optimiser import NO_STEPS
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.pilots import after_pilots
from rulewright.learning.additive.readable import Premise
from rulewright.learning.additive.rules import CONDITION, UNUSED, given_rules
from rulewright.learning.additive.sampling import SEARCH_ROWS, without_wild_rows
from rulewright.learning.additive.search import Search
from rulewright.learning.additive.weighting import for_search
from rulewright.learning.named import SHIPPED
from rulewright.learning.objectives import objective_for
from rulewright.learning.training import Training
from rulewright.learning.vectors import TINY
from rulewright.model.expressions import Operation, operations
from rulewright.model.schema import Column

# Formulas are screened on so many rows. A sample has as many, or enough for its rarest class.
_FEW_ROWS, _FEWEST_OF_A_CLASS, _SAVING = 4096, 200, 1.4


class RuleSet(msgspec.Struct, frozen=True):
    premises: tuple[Premise, ...] = ()
    derived: tuple[Column, ...] = ()
    # On the search's scale: the intercept's, and then each rule's. Without any, they are fitted anew.
    weights: tuple[tuple[float, ...], ...] = ()
    multiplies: bool = False

    @property
    def shape(self) -> str:
        """The same for two that test the same columns in the same rules."""
        return repr((sorted(self._tested), self.multiplies))

    def overlap(self, other: "RuleSet") -> float:
        """The share of the larger one's conditions that stand in rules which both have, whatever their sets."""
        own, others = Counter(self._tested), Counter(other._tested)
        shared, *sizes = (sum(map(len, each.elements())) for each in (own & others, own, others))
        return shared / max(sizes) if any(sizes) else 1.0

    @property
    def _tested(self) -> list[tuple[str, ...]]:
        return [tuple(sorted({each.column for each in premise})) for premise in self.premises]


class Specimen(NamedTuple):
    """A rule set on the bench."""

    columns: Columns
    draft: Draft


class Bench:
    """Rules are fitted on the first `rows`, which are in random order. Any others only help to judge them."""

    def __init__(self, training: Training, recipe: AdditiveOptions) -> None:
        self.training, (self.sample, self.columns) = training, prepared_table(recipe, training, deep=True)
        (_, objective, _, scale), total = self.sample.rows, len(self.columns.dataset)
        self.budget = condition_budget(training, recipe.limit, recipe.per_class)
        self.rows, self.few = min(total, SEARCH_ROWS), min(total, _FEW_ROWS)
        self.targets, self.few_targets = (
            self.sample.rows.targets_of(0, self.rows),
            self.sample.rows.targets_of(0, self.few),
        )
        self._others = self.sample.rows.held_out(self.rows, total) if total > self.rows else None
        table = table_rows(self.columns.table, 0, self.rows)
        self._search = Search(recipe, objective, self.targets, table, cancel_flag(), float(recipe.ridge))
        made_deep(self._search, given_rules([], 0), np.full((1, self.targets.outputs), TINY), self.budget)
        self._given_recipe, self.recipe = recipe, self._search.recipe
        # The loss is that of a standardised target, whose unit depends on the link.
        self._for_unit = float(self.columns.dataset.weights.sum() * np.log(scale.spread))

    @cached_property
    def quantities(self) -> Quantities:
        return Quantities(self.columns, self.few)

    def on_sample(self, number: int) -> "Bench":
        """For a sample of the rows, if they are many enough for that to save work."""
        rows = self.training.dataset
        rarest = np.bincount(rows.target).min() if rows.schema.task == "classification" else len(rows)
        size = max(_FEW_ROWS, int(len(rows) * _FEWEST_OF_A_CLASS / max(rarest, 1)))
        if len(rows) < _SAVING * size or size >= self.rows:
            return self
        return self.training.shared(
            ("bench on a sample", number),
            lambda: Bench(self.training.on(rows.sample(size, number)), self._given_recipe),
        )

    def search(self, cancel: CancelFlag) -> Search:
        return with_fields(self._search, cancel=cancel)

    def on(self, search: Search, columns: Columns) -> Search:
        """Point the search at these columns."""
        search.table = table_rows(columns.table, 0, self.rows)
        return search

    def specimen(self, search: Search, *parents: RuleSet) -> Specimen:
        """The rules of all the parents, which at first share the scores equally."""
        columns, outputs, multiplies = self.columns, self.targets.outputs, bool(self.training.guidance.loss.multiplies)
        rules, intercept, weights = [given_rules([], 0)], np.full(outputs, TINY), []
        known = [bool(each.weights) and each.multiplies == multiplies for each in parents]
        for parent, has_weights in zip(parents, known, strict=True):
            columns, own, held = drafted(Found(parent.premises, parent.derived), columns, self.recipe)
            start: Floats = (
                np.array(parent.weights) / sum(known) if has_weights else np.zeros((len(parent.premises) + 1, outputs))
            )
            rules.append(own)
            weights.append(np.where(start[1:][held] == 0, TINY, start[1:][held]))
            intercept += start[0]
        records = np.concatenate(rules, dtype=CONDITION)
        self.on(search, columns)
        settings = NO_STEPS if all(known) and parents else WEIGHTS_ALONE
        draft = search.tuned(records, np.vstack([intercept, *weights]), search.count(records), settings)
        return Specimen(columns, search.polished(draft))

    def rule_set(self, specimen: Specimen) -> RuleSet:
        premises, tested = readable_rules(self.recipe, specimen.draft.rules[1:], specimen.columns)
        own = self.training.dataset.schema.positions
        return RuleSet(
            tuple(premises),
            tuple(column for column in tested if column.name not in own),
            tuple(map(tuple, specimen.draft.weights.tolist())),
            bool(self.training.guidance.loss.multiplies),
        )

    def cost(self, search: Search, specimen: Specimen) -> float:
        """The loss on all the rows, with a price for each edge, list and operator, and each column that one adds."""
        columns, draft = specimen
        formulas = [each for each in columns.extras if isinstance(each, Operation)]
        conditions = draft.rules[draft.rules["kind"] != UNUSED]
        size = len(conditions) + sum(len([*operations(each)]) + leaves(each) - 1 for each in formulas)
        loss = draft.loss + self._for_unit + search.price() * size + float(conditions["surcharge"].sum())
        if self._others is not None:
            table = table_rows(columns.table, self.rows, len(columns.dataset))
            loss += search.loss_on(draft, table, self._others)
        return loss


def _settled(training: Training) -> Training:
    return after_pilots(without_wild_rows(for_search(training)))[0]


def links_of(training: Training) -> list[bool]:
    """Whether a number's rules multiply: as `default` would have it, and then the other way, if that is possible."""
    rows, loss = _settled(training).dataset, _settled(training).guidance.loss
    return [bool(loss.multiplies), not loss.multiplies][: 1 + objective_for(rows, loss).may_multiply(rows)]


def bench_for(training: Training, multiplies: bool) -> Bench:
    return training.shared(
        ("bench", multiplies),
        lambda: Bench(linked(_settled(training), "log" if multiplies else None), SHIPPED["default"]),
    )
