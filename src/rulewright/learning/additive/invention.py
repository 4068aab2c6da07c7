"""The search's table as columns come and go: many are screened on a few rows, and the best are offered on all."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset
from rulewright.learning.additive.binning import (
    Records,
    Table,
    joined,
    on_other_rows,
    table_columns,
    table_rows,
    withhold,
)
from rulewright.learning.additive.derived import Extra, Values, extra_table, pairings, value_codes, value_list
from rulewright.learning.additive.growing import Draft
from rulewright.learning.additive.guidance import membership_matrix, named_conditions
from rulewright.learning.additive.rules import UNUSED
from rulewright.learning.additive.search import Search
from rulewright.learning.monotone import cells_by_name, direction_through
from rulewright.learning.objectives import Derivatives
from rulewright.learning.training import Guidance
from rulewright.model.expressions import Expression, Operation, evaluate, sources
from rulewright.model.packed import pack_conditions

_SCREENING_ROWS = 4096
# The most useful columns, of which each pair is screened.
_OPERANDS = 10
_SCREENING_SHORTLIST = 4
# Offers on the same columns are much alike.
_OFFERS_PER_PAIR = 2
# Nanoseconds to work out and bin one cell.
_WORK_PER_CELL = 35


@dataclass(frozen=True)
class Columns:
    """The table of all the search's rows: the dataset's own columns, and then `extras`."""

    dataset: Dataset
    guidance: Guidance
    own: Table
    table: Table
    extras: tuple[Extra, ...] = ()

    @property
    def first_extra(self) -> int:
        return len(self.own.scaled)

    def uses(self, rules: Records) -> np.ndarray:
        """How many conditions test each row of `table.scaled`."""
        return np.bincount(rules["column"][rules["kind"] != UNUSED], minlength=len(self.table.scaled))

    def without_unused(self, draft: Draft) -> tuple["Columns", Draft]:
        first, uses = self.first_extra, self.uses(draft.rules)
        if uses[first:].all():
            return self, draft
        kept = [*range(first), *(first + np.flatnonzero(uses[first:])).tolist()]
        places = np.zeros(len(uses), np.int64)
        places[kept] = np.arange(len(kept))
        table, rules = table_columns(self.table, kept), draft.rules.copy()
        table.columns["source"] = places[table.columns["source"]]
        rules["column"] = places[np.where(rules["kind"] == UNUSED, 0, rules["column"])]
        extras = tuple(self.extras[place - first] for place in kept[first:])
        return replace(self, table=table, extras=extras), draft._replace(rules=rules)

    def on_rows(self, dataset: Dataset, rules: Records) -> Table:
        """What `rules` test, for other rows. Their `dataset` may lack the derived columns."""
        own, cells = self.dataset.schema.columns, cells_by_name(dataset)
        premises = [*zip(named_conditions(self.guidance)), *(rule.conditions for rule in self.guidance.initial_rules)]

        def named(name: str) -> Floats:
            return (
                cells[name]
                if name in cells
                else evaluate(own[self.dataset.schema.positions[name]].expression or name, cells)
            )

        def at(place: int) -> Floats:
            if place < len(own):
                return named(own[place].name)
            if place < self.first_extra:
                conditions = pack_conditions([premises[place - len(own)]], dataset.schema.columns, True)
                return membership_matrix(conditions, dataset)[0, : len(dataset)].astype(np.float64)
            extra = self.extras[place - self.first_extra]
            return value_codes(extra, named(extra.name)) if isinstance(extra, Values) else evaluate(extra, cells)

        return on_other_rows(
            self.table, ((place, at(place)) for place in np.flatnonzero(self.uses(rules)).tolist()), dataset.weights
        )

    def direction(self, extra: Extra) -> int | None:
        if isinstance(extra, Values) or not self.guidance.monotone.keys() & sources(extra).keys():
            return 0
        cells = cells_by_name(self.dataset)
        return direction_through(extra, self.guidance.monotone, cells)

    def extended(self, extras: list[Extra], rows: int, cuts: str) -> Table:
        """The first `rows` of the table, with more columns."""
        directions = [self.direction(each) or 0 for each in extras]
        added = extra_table(extras, self.dataset, rows, cuts, len(self.table.scaled), directions)
        return joined(table_rows(self.table, 0, rows), added)


@dataclass
class Inventor:
    search: Search
    dataset: Dataset
    guidance: Guidance

    def offered(self, columns: Columns, draft: Draft) -> tuple[Columns, Draft]:
        """With the most promising extra columns in place of those that no rule tests."""
        columns, draft = columns.without_unused(draft)
        pool = [each for each in self.pool(columns, draft) if each not in columns.extras]
        pool = [each for each in pool if columns.direction(each) is not None]
        chosen = self._most_promising(pool, columns, draft) if pool else []
        if not chosen:
            return columns, draft
        table = columns.extended(chosen, len(self.dataset), self.search.recipe.cuts)
        self.search.work += _WORK_PER_CELL * len(chosen) * len(self.dataset) + 2 * table.scaled.size
        return replace(columns, table=table, extras=(*columns.extras, *chosen)), draft

    @cached_property
    def _numbers(self) -> dict[int, str]:
        """By place, the columns that may be used. One that has the user's own sets is described by those alone."""
        return {
            place: column.name
            for place, column in enumerate(self.dataset.schema.columns)
            if column.kind == "number" and column.name not in self.guidance.fuzzy_sets
        }

    @cached_property
    def _lists(self) -> dict[int, Values | None]:
        return {}

    def pool(self, columns: Columns, draft: Draft) -> list[Extra]:
        own, first, schema = len(columns.own.columns), columns.first_extra, self.dataset.schema
        usefulness, promise = columns.uses(draft.rules).astype(np.float64), self.search.promise[:own]
        usefulness[: len(promise)] += 0.9 * promise / (promise.max(initial=0) + 1e-9)
        operands: dict[int, Expression] = {
            place: name for place, name in self._numbers.items() if name in schema.source_positions
        }
        operands |= {place: each for place, each in enumerate(columns.extras, first) if isinstance(each, Operation)}
        records, ranked = columns.table.columns, np.argsort(-usefulness, kind="stable").tolist()
        best = sorted([place for place in ranked if place in operands and records[place]["bins"] > 6][:_OPERANDS])
        lowest = records["origin"] + records["spread"] * records["lowest"]
        lowest[np.abs(lowest) < 1e-9 * records["spread"]] = 0
        cells = cells_by_name(self.dataset, _SCREENING_ROWS // 2)
        pool: list[Extra] = [*pairings({operands[place]: lowest[place] for place in best}, cells)]
        if self.guidance.max_rule_length == 1:  # Each column's effect is to be read by itself.
            pool = []
        for place in [place for place in ranked if place in self._numbers][:_OPERANDS]:
            if place not in self._lists and self._numbers[place] not in self.guidance.monotone:
                self._lists[place] = value_list(self._numbers[place], self.dataset.values[:, place])
            pool += filter(None, [self._lists.get(place)])
        return pool

    def _most_promising(self, pool: list[Extra], columns: Columns, draft: Draft) -> list[Extra]:
        """One thorough round on a few rows, in which only the pool offers conditions and nothing is changed."""
        search, first = self.search, len(columns.table.scaled)
        rows = min(_SCREENING_ROWS, (len(search.targets.weights) - 1) // 64 * 64)
        if not rows:
            return []
        table, share = columns.extended(pool, rows, search.recipe.cuts), rows / len(search.targets.weights)
        withhold(table.columns, slice(first))
        penalties = search.penalties(search.price() * share / 2)
        penalties = penalties._replace(
            ridge=penalties.ridge * share, width=penalties.width * share, category=penalties.category * share
        )
        settings = search.settings(1)._replace(last_patience=0, shortlist=_SCREENING_SHORTLIST)
        few = draft._replace(derivatives=Derivatives(*(each[:, :rows].copy() for each in draft.derivatives)))
        screening = replace(search, table=table)
        screening.changed(few, settings, penalties, draft.conditions + 100, growing=True)
        search.work += screening.work + _WORK_PER_CELL * len(pool) * rows
        promise, chosen, pairs = screening.promise[first:], [], Counter[frozenset[str]]()
        for index in np.argsort(-promise, kind="stable")[: np.count_nonzero(promise > 0)].tolist():
            extra = pool[index]
            pairs[pair := frozenset([extra.name] if isinstance(extra, Values) else sources(extra))] += 1
            chosen += [extra] * (pairs[pair] <= _OFFERS_PER_PAIR)
        return chosen[: search.recipe.invented]
